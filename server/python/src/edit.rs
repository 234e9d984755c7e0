//! Builds one change across files, in each file's own indentation, line ends and import style.
//!
//! Methods return `None` where the source has a shape that they cannot edit safely, and so does [`Editor::finish`] if
//! the result would not parse. Code passed in is separated by `\n` and indented by `\t`.

use std::ops::Range;
use std::sync::Arc;

use ruff_text_size::Ranged;

use crate::imports;
use crate::layout::{has_long_string, indent_of, indent_unit, lay_out, leading_space, line_end, newline};
use crate::module::Module;
use crate::site::{CallSyntax, Site, Statement};

#[derive(Clone, Debug, PartialEq)]
pub struct Replacement {
    pub site: Site,
    pub text: String,
}

#[derive(Default)]
pub struct Editor {
    replacements: Vec<Replacement>,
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
        let replacement = Replacement { site: site.clone(), text: text.into() };
        if replacement.text != site.text() && !self.replacements.contains(&replacement) {
            self.replacements.push(replacement);
        }
    }

    fn insert(&mut self, module: &Arc<Module>, offset: usize, text: String) {
        self.replace(&Site::new(module, offset..offset), text);
    }

    /// Adds `name=value` as the last argument, or changes the one that is there.
    pub fn set_keyword(&mut self, call: &CallSyntax, name: &str, value: &str) -> Option<()> {
        if let Some(existing) = call.keyword(name) {
            self.replace(existing, value);
            return Some(());
        }
        self.add_argument(call, &format!("{name}={value}"))
    }

    pub fn add_argument(&mut self, call: &CallSyntax, argument: &str) -> Option<()> {
        let module = &call.site.module;
        let values = call.positional.iter().chain(call.keywords.iter().map(|(_, value)| value));
        let Some(last) = values.max_by_key(|value| value.range.end) else {
            self.insert(module, call.site.range.end - 1, argument.to_owned());
            return Some(());
        };
        // Brackets around the last argument are not part of its range.
        let tail = &module.text()[last.range.end..call.site.range.end - 1];
        if call.keyword("").is_some() || tail.split('#').next()?.contains(')') {
            return None;
        }
        let is_one_per_line = tail.starts_with(',') && tail.contains('\n');
        if is_one_per_line {
            let indent = leading_space(module.text(), last.range.start);
            self.insert(
                module,
                line_end(module.text(), last.range.end),
                format!("{}{indent}{argument},", newline(module)),
            );
        } else {
            self.insert(module, last.range.end, format!(", {argument}"));
        }
        Some(())
    }

    pub fn insert_before(&mut self, statement: &Site, code: &str) -> Option<()> {
        let text = format!("{}{}{}", lay_out(statement, code)?, newline(&statement.module), indent_of(statement)?);
        self.insert(&statement.module, statement.range.start, text);
        Some(())
    }

    /// After the statement's last line, so that its comment stays with it.
    pub fn insert_after(&mut self, statement: &Site, code: &str) -> Option<()> {
        let text = format!("{}{}{}", newline(&statement.module), indent_of(statement)?, lay_out(statement, code)?);
        self.insert(&statement.module, line_end(statement.module.text(), statement.range.end), text);
        Some(())
    }

    pub fn replace_statement(&mut self, statement: &Site, code: &str) -> Option<()> {
        self.replace(statement, lay_out(statement, code)?);
        Some(())
    }

    /// Keeps a comment on its line. The caller makes sure that the block does not become empty.
    pub fn delete_statement(&mut self, statement: &Site) -> Option<()> {
        let text: &str = statement.module.text();
        let (start, end) = (statement.range.start - indent_of(statement)?.len(), line_end(text, statement.range.end));
        let rest = &text[statement.range.end..end];
        let range = match rest.trim_start().chars().next() {
            None => start..text[end..].find('\n').map_or(end, |newline| end + newline + 1),
            Some('#') => statement.range.start..end - rest.trim_start().len(),
            Some(_) => return None,
        };
        self.replace(&Site::new(&statement.module, range), "");
        Some(())
    }

    /// Moves a statement into a new block, such as `with lock:`.
    pub fn wrap(&mut self, statement: &Site, header: &str) -> Option<()> {
        let (module, unit) = (&statement.module, indent_unit(&statement.module));
        let indent = indent_of(statement).filter(|_| !has_long_string(statement.text()))?;
        self.insert(
            module,
            statement.range.start,
            format!("{}{}{indent}{unit}", lay_out(statement, header)?, newline(module)),
        );
        for (offset, _) in statement.text().match_indices('\n') {
            self.insert(module, statement.range.start + offset + 1, unit.to_owned());
        }
        Some(())
    }

    /// Replaces a block by its body.
    pub fn unwrap(&mut self, block: &Statement) -> Option<()> {
        let (first, last) = (block.body.first()?, block.body.last()?);
        let (text, outer, inner) = (first.module.text(), indent_of(&block.site)?, indent_of(first)?);
        let body = text[line_end(text, block.site.range.start)..last.range.end].trim_start();
        if last.range.end != block.site.range.end || has_long_string(body) {
            return None;
        }
        self.replace(&block.site, body.replace(&format!("\n{inner}"), &format!("\n{outer}")));
        Some(())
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

    /// The replacements, sorted and disjoint, with imports added and those that are left unused removed.
    pub fn finish(mut self) -> Option<Vec<Replacement>> {
        let mut modules: Vec<Arc<Module>> = self.replacements.iter().map(|edit| edit.site.module.clone()).collect();
        modules.sort_by(|a, b| a.path().cmp(b.path()));
        modules.dedup_by(|a, b| a.path() == b.path());
        let mut all = Vec::new();
        for module in &modules {
            // An import goes before other new code that starts at the same place.
            let code = std::mem::take(&mut self.replacements);
            self.write_imports(module)?;
            self.replacements.extend(code);
            self.remove_orphaned_imports(module);
            let replacements = self.replacements_in(module)?;
            let edited = Module::new(module.path().to_owned(), apply(module.text(), &replacements).into());
            if edited.problem().is_some() {
                return None;
            }
            all.extend(replacements);
        }
        Some(all).filter(|all| !all.is_empty())
    }

    /// Touching replacements are joined, so that their order does not depend on who applies them.
    fn replacements_in(&self, module: &Arc<Module>) -> Option<Vec<Replacement>> {
        let mut own: Vec<&Replacement> =
            self.replacements.iter().filter(|it| it.site.module.path() == module.path()).collect();
        own.sort_by_key(|replacement| (replacement.site.range.start, replacement.site.range.end));
        let mut joined: Vec<Replacement> = Vec::new();
        for next in own {
            match joined.last_mut() {
                Some(last) if last.site.range.end > next.site.range.start => return None,
                Some(last) if last.site.range.end == next.site.range.start => {
                    last.site.range.end = next.site.range.end;
                    last.text.push_str(&next.text);
                }
                _ => joined.push(next.clone()),
            }
        }
        Some(joined)
    }

    fn write_imports(&mut self, module: &Arc<Module>) -> Option<()> {
        let mut own: Vec<_> = self.imports.extract_if(.., |(at, ..)| at.module.path() == module.path()).collect();
        own.sort_by_key(|(_, source, what)| (matches!(what, Imported::Member(_)), source.clone()));
        for group in
            own.chunk_by(|a, b| a.1 == b.1 && matches!((&a.2, &b.2), (Imported::Member(_), Imported::Member(_))))
        {
            let (at, source, what) = group.iter().min_by_key(|(at, ..)| at.range.start)?;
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
                let is_top_level = indent_of(&binding.statement) == Some("");
                binding.from.as_ref() == Some(source) && is_top_level && !binding.statement.text().contains(['\n', '*'])
            };
            let existing = imports::visible_at(at).into_iter().rfind(is_extensible).filter(|_| !members.is_empty());
            match (existing, imports::place_for(at, source.split('.').next()?, !members.is_empty())) {
                (Some(last), _) => self.insert(module, last.alias.range.end, format!(", {}", members.join(", "))),
                (None, Some(neighbour)) => {
                    // At the start of the next line, so that the neighbour can still be removed.
                    let next_line = neighbour.range.end + module.text()[neighbour.range.end..].find('\n')? + 1;
                    self.insert(module, next_line, format!("{line}{}", newline(module)));
                }
                (None, None) => {
                    let first = usize::from(module.body().first()?.start());
                    let import = Replacement {
                        site: Site::new(module, first..first),
                        text: format!("{line}{}", newline(module)),
                    };
                    self.replacements.insert(0, import);
                }
            }
        }
        Some(())
    }

    /// Only one-name statements: another module may rely on what a longer one binds.
    fn remove_orphaned_imports(&mut self, module: &Arc<Module>) {
        let Some(replacements) = self.replacements_in(module) else { return };
        let edited = Arc::new(Module::new(module.path().to_owned(), apply(module.text(), &replacements).into()));
        let [before, after] = [module, &edited].map(|module| Site::new(module, 0..module.text().len()).names());
        let end = module.text().len();
        for binding in imports::visible_at(&Site::new(module, end..end)) {
            let is_used = |names: &[(Site, bool)]| names.iter().any(|(name, _)| name.text() == binding.spelling);
            let is_edited = replacements.iter().any(|edit| {
                binding.statement.contains(&edit.site) && edit.site.range.start > binding.statement.range.start
            });
            if is_used(&before) && !is_used(&after) && !is_edited && !binding.statement.text().contains(',') {
                self.delete_statement(&binding.statement);
            }
        }
    }
}

fn apply(text: &str, replacements: &[Replacement]) -> String {
    let mut edited = text.to_owned();
    for Replacement { site, text } in replacements.iter().rev() {
        edited.replace_range::<Range<usize>>(site.range.clone(), text);
    }
    edited
}

fn is_taken(at: &Site, name: &str) -> bool {
    let whole = Site::new(&at.module, 0..at.module.text().len());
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
