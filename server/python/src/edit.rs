//! Builds one change across files, in each file's own indentation, line ends and import style.
//!
//! A method gives the reason where the source has a shape that it cannot edit safely, and so does [`Editor::finish`] if
//! the result would not compile. Code passed in is separated by `\n` and indented by `\t`.

use std::sync::Arc;

use firstfault_text::{Because, Edit, Patch, Span, Withheld, lines, require};
use ruff_text_size::Ranged;

use crate::excerpt::Excerpt;
use crate::imports;
use crate::layout::{has_long_string, indent_of, indent_unit, lay_out};
use crate::module::Module;
use crate::site::{CallSyntax, Site, Statement};
use crate::validity::refused_constructs;

const LONG_STRING: &str = "indenting a string of several lines would change it";

#[derive(Default)]
pub struct Editor {
    patch: Patch,
    /// The Python files that the patch changes.
    modules: Vec<Arc<Module>>,
    touches_f_string: bool,
    /// Where each is needed, the module, and the name taken from it or else its alias.
    imports: Vec<(Site, String, Imported)>,
}

#[derive(PartialEq)]
enum Imported {
    Member(String),
    Module { alias: Option<String> },
}

/// A Python string literal with this value.
pub fn string_literal(value: &str) -> String {
    let escaped = value.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if character.is_control() => format!("\\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

impl Editor {
    pub fn replace(&mut self, site: &Site, text: impl Into<String>) {
        if self.modules.iter().all(|module| module.path() != site.module.path()) {
            self.modules.push(site.module.clone());
        }
        self.touches_f_string |= site.enclosing_f_string().is_some();
        self.patch.replace(site.span(), text);
    }

    /// For a file of another language, which must change along with the code.
    pub fn replace_text(&mut self, span: &Span, text: impl Into<String>) {
        self.patch.replace(span.clone(), text);
    }

    /// Adds code straight after an expression, which other edits may still change.
    pub fn append(&mut self, expression: &Site, text: impl Into<String>) {
        self.insert(&expression.module, expression.range.end, text.into());
    }

    fn insert(&mut self, module: &Arc<Module>, offset: usize, text: String) {
        self.replace(&Site::new(module, offset..offset), text);
    }

    /// Adds `name=value` as the last argument, or changes the one that is there.
    pub fn set_keyword(&mut self, call: &CallSyntax, name: &str, value: &str) -> Result<(), Withheld> {
        if let Some(existing) = call.keyword(name) {
            self.replace(existing, value);
            return Ok(());
        }
        self.add_argument(call, &format!("{name}={value}"))
    }

    pub fn add_argument(&mut self, call: &CallSyntax, argument: &str) -> Result<(), Withheld> {
        let module = &call.site.module;
        require(module.problem().is_none(), "the file has a syntax error")?;
        let values = call.positional.iter().chain(call.keywords.iter().map(|(_, value)| value));
        let Some(last) = values.max_by_key(|value| value.range.end) else {
            self.insert(module, call.site.range.end - 1, argument.to_owned());
            return Ok(());
        };
        // Brackets around the last argument are not part of its range.
        let tail = &module.text()[last.range.end..call.site.range.end - 1];
        require(call.keyword("").is_none(), "the call takes `**` arguments, which may set this too")?;
        require(!tail.split('#').next().unwrap_or(tail).contains(')'), "the call's last argument is in brackets")?;
        let is_one_per_line = tail.starts_with(',') && tail.contains('\n');
        if is_one_per_line {
            let indent = lines::indent_at(module.text(), last.range.start);
            self.insert(
                module,
                lines::end_at(module.text(), last.range.end),
                format!("{}{indent}{argument},", lines::newline(module.text())),
            );
        } else {
            self.insert(module, last.range.end, format!(", {argument}"));
        }
        Ok(())
    }

    pub fn insert_before(&mut self, statement: &Site, code: &str) -> Result<(), Withheld> {
        let text = format!(
            "{}{}{}",
            lay_out(statement, code)?,
            lines::newline(statement.module.text()),
            indent_of(statement)?
        );
        self.insert(&statement.module, statement.range.start, text);
        Ok(())
    }

    /// After the statement's last line, so that its comment stays with it.
    pub fn insert_after(&mut self, statement: &Site, code: &str) -> Result<(), Withheld> {
        let text = format!(
            "{}{}{}",
            lines::newline(statement.module.text()),
            indent_of(statement)?,
            lay_out(statement, code)?
        );
        self.insert(&statement.module, lines::end_at(statement.module.text(), statement.range.end), text);
        Ok(())
    }

    pub fn replace_statement(&mut self, statement: &Site, code: &str) -> Result<(), Withheld> {
        self.replace(statement, lay_out(statement, code)?);
        Ok(())
    }

    /// Keeps a comment on its line. The caller makes sure that the block does not become empty.
    pub fn delete_statement(&mut self, statement: &Site) -> Result<(), Withheld> {
        let text: &str = statement.module.text();
        let (start, end) =
            (statement.range.start - indent_of(statement)?.len(), lines::end_at(text, statement.range.end));
        let rest = &text[statement.range.end..end];
        let range = match rest.trim_start().chars().next() {
            None => start..text[end..].find('\n').map_or(end, |newline| end + newline + 1),
            Some('#') => statement.range.start..end - rest.trim_start().len(),
            Some(_) => return Err(Withheld::new("the statement shares its line with another")),
        };
        self.replace(&Site::new(&statement.module, range), "");
        Ok(())
    }

    /// Moves a statement into a new block, such as `with lock:`.
    pub fn wrap(&mut self, statement: &Site, header: &str) -> Result<(), Withheld> {
        let (module, unit) = (&statement.module, indent_unit(&statement.module));
        require(!has_long_string(statement.text()), LONG_STRING)?;
        let indent = indent_of(statement)?;
        self.insert(
            module,
            statement.range.start,
            format!("{}{}{indent}{unit}", lay_out(statement, header)?, lines::newline(module.text())),
        );
        for (offset, _) in statement.text().match_indices('\n') {
            self.insert(module, statement.range.start + offset + 1, unit.to_owned());
        }
        Ok(())
    }

    /// Replaces a block by its body.
    pub fn unwrap(&mut self, block: &Statement) -> Result<(), Withheld> {
        let (first, last) = block.body.first().zip(block.body.last()).because("the block is empty")?;
        let (text, outer, inner) = (first.module.text(), indent_of(&block.site)?, indent_of(first)?);
        let body = text[lines::end_at(text, block.site.range.start)..last.range.end].trim_start();
        require(last.range.end == block.site.range.end, "the block has further branches")?;
        require(!has_long_string(body), LONG_STRING)?;
        require(
            !text[block.site.range.start..first.range.start].lines().nth(1).is_some_and(is_code),
            "the test runs over several lines",
        )?;
        self.replace(&block.site, body.replace(&format!("\n{inner}"), &format!("\n{outer}")));
        Ok(())
    }

    /// How to spell a module at a site. Imports it under `alias` if the file has no name for it.
    pub fn module(&mut self, at: &Site, dotted: &str, alias: Option<&str>) -> String {
        let bindings = imports::visible_at(at);
        let is_plain_parent = |binding: &imports::Binding| {
            binding.spelling.strip_prefix(dotted).is_some_and(|rest| rest.starts_with('.'))
        };
        match bindings.iter().find(|binding| binding.dotted == dotted) {
            Some(binding) => binding.spelling.clone(),
            None if bindings.iter().any(is_plain_parent) => dotted.to_owned(),
            None => {
                let alias = alias.filter(|alias| !is_taken(at, alias));
                self.import(at, dotted, Imported::Module { alias: alias.map(str::to_owned) });
                alias.unwrap_or(dotted).to_owned()
            }
        }
    }

    /// How to spell a module's member at a site. Imports it if the file has a name for neither.
    pub fn member(&mut self, at: &Site, module: &str, name: &str) -> String {
        let (bindings, dotted) = (imports::visible_at(at), format!("{module}.{name}"));
        if let Some(binding) = bindings.iter().find(|binding| binding.dotted == dotted) {
            return binding.spelling.clone();
        }
        if is_taken(at, name) || bindings.iter().any(|binding| binding.dotted == module) {
            return format!("{}.{name}", self.module(at, module, None));
        }
        self.import(at, module, Imported::Member(name.to_owned()));
        name.to_owned()
    }

    fn import(&mut self, at: &Site, module: &str, what: Imported) {
        if !self.imports.iter().any(|other| other.0.is_in_file_of(at) && other.1 == module && other.2 == what) {
            self.imports.push((at.clone(), module.to_owned(), what));
        }
    }

    /// A variable name that shadows nothing in the scope of a site.
    pub fn fresh_name(at: &Site, preferred: &str) -> String {
        let (scope, bindings) = (at.scope(), imports::visible_at(at));
        let is_free =
            |name: &String| !has_word(scope.text(), name) && bindings.iter().all(|binding| binding.spelling != *name);
        let numbered = (2..).map(|number| format!("{preferred}_{number}"));
        std::iter::once(preferred.to_owned()).chain(numbered).find(is_free).unwrap_or_default()
    }

    /// The edits, sorted and disjoint, with imports added and those that are left unused removed.
    pub fn finish(mut self) -> Result<Vec<Edit>, Withheld> {
        require(!self.touches_f_string, "the code stands inside an f-string")?;
        for module in &self.modules.clone() {
            // An import goes before other new code that starts at the same place.
            let code = std::mem::take(&mut self.patch);
            self.write_imports(module)?;
            self.patch.append(code);
            self.remove_orphaned_imports(module)?;
            let Excerpt { before, after, .. } = Excerpt::new(module, &self.patch.edits_in(module.path())?);
            require(module.problem().is_none(), "the file has a syntax error")?;
            let compiles =
                after.problem().is_none() && refused_constructs(after.text()) <= refused_constructs(before.text());
            require(compiles, "the result would not compile on every version of Python")?;
        }
        let edits = self.patch.finish()?;
        require(!edits.is_empty(), "the code already does this")?;
        Ok(edits)
    }

    fn write_imports(&mut self, module: &Arc<Module>) -> Result<(), Withheld> {
        let mut own: Vec<_> = self.imports.extract_if(.., |(at, ..)| at.module.path() == module.path()).collect();
        own.sort_by_key(|(_, source, what)| (matches!(what, Imported::Member(_)), source.clone()));
        for group in
            own.chunk_by(|a, b| a.1 == b.1 && matches!((&a.2, &b.2), (Imported::Member(_), Imported::Member(_))))
        {
            let Some((at, source, what)) = group.iter().min_by_key(|(at, ..)| at.range.start) else { continue };
            let mut members: Vec<&str> = group
                .iter()
                .filter_map(|(.., what)| if let Imported::Member(name) = what { Some(name.as_str()) } else { None })
                .collect();
            members.sort_unstable();
            let line = match what {
                Imported::Member(_) => format!("from {source} import {}", members.join(", ")),
                Imported::Module { alias: Some(alias) } => format!("import {source} as {alias}"),
                Imported::Module { alias: None } => format!("import {source}"),
            };
            let is_extensible = |binding: &imports::Binding| {
                let is_top_level = indent_of(&binding.statement) == Ok("");
                binding.from.as_ref() == Some(source) && is_top_level && !binding.statement.text().contains(['\n', '*'])
            };
            let existing = imports::visible_at(at).into_iter().rfind(is_extensible).filter(|_| !members.is_empty());
            match (existing, imports::place_for(at, source.split('.').next().unwrap_or(source), !members.is_empty())) {
                (Some(last), _) => self.insert(module, last.alias.range.end, format!(", {}", members.join(", "))),
                (None, Some(neighbour)) => {
                    // At the start of the next line, so that the neighbour can still be removed.
                    let rest_of_line = module.text()[neighbour.range.end..]
                        .find('\n')
                        .filter(|length| neighbour.range.end + length < at.range.start);
                    let next_line =
                        neighbour.range.end + rest_of_line.because("the imports share a line with the code")? + 1;
                    self.insert(module, next_line, format!("{line}{}", lines::newline(module.text())));
                }
                (None, None) => {
                    let first = module.body().first().map_or(0, |statement| statement.start().into());
                    self.insert(module, first, format!("{line}{}", lines::newline(module.text())));
                }
            }
        }
        Ok(())
    }

    /// Only one-name statements: another module may rely on what a longer one binds.
    fn remove_orphaned_imports(&mut self, module: &Arc<Module>) -> Result<(), Withheld> {
        let edits = self.patch.edits_in(module.path())?;
        let excerpt = Excerpt::new(module, &edits);
        let [before, after] = [&excerpt.before, &excerpt.after].map(|module| Site::whole(module).names());
        let end = module.text().len();
        for binding in imports::visible_at(&Site::new(module, end..end)) {
            let is_used = |names: &[(Site, bool)]| names.iter().any(|(name, _)| name.text() == binding.spelling);
            let statement = &binding.statement.range;
            let is_edited =
                edits.iter().any(|edit| statement.start < edit.range.start && edit.range.end <= statement.end);
            let is_orphaned = is_used(&before) && !is_used(&after) && !excerpt.is_used_elsewhere(&binding.spelling);
            if is_orphaned && !is_edited && !binding.statement.text().contains(',') {
                // An import that shares its line does no harm where it is.
                self.delete_statement(&binding.statement).ok();
            }
        }
        Ok(())
    }
}

fn is_code(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

fn is_taken(at: &Site, name: &str) -> bool {
    let whole = Site::whole(&at.module);
    whole.names().iter().any(|(mention, _)| mention.text() == name)
        || imports::visible_at(at).iter().any(|binding| binding.spelling == name)
        || has_word(at.module.text(), &format!("def {name}"))
}

fn has_word(text: &str, word: &str) -> bool {
    let is_name_part = |character: char| character.is_alphanumeric() || character == '_';
    text.match_indices(word).any(|(start, _)| {
        !text[..start].ends_with(|character| is_name_part(character) || character == '.')
            && !text[start + word.len()..].starts_with(is_name_part)
    })
}
