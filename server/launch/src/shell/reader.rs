//! Walks a script's syntax tree in order, keeping track of its variables.

use std::rc::Rc;

use firstfault_text::SourceText;
use tree_sitter::{Node, Parser, Tree};

use super::expansion::{Expansion, Variables};
use super::{Assignment, Script, ShellCommand, Word, breaks, directives};
use crate::{MAX_BYTES, MAX_NESTING, Problem, ProblemKind};

/// How deep `bash -c` and `eval` are followed inside each other.
const MAX_INNER_SHELLS: usize = 3;

pub fn read(file: &SourceText) -> Script {
    match Problem::if_too_large(file) {
        Some(problem) => Script { problem: Some(problem), ..Script::empty(file) },
        None => read_source(file, &Word::of_file(file)),
    }
}

/// As if every broken continuation were mended.
pub fn read_as_meant(file: &SourceText) -> Script {
    let written = read(file);
    if written.breaks.is_empty() {
        return written;
    }
    let gaps: Vec<_> = written.breaks.iter().map(|broken| broken.gap.range.clone()).collect();
    Script { breaks: written.breaks, ..read_source(file, &Word::of_file_without(file, &gaps)) }
}

fn read_source(file: &SourceText, source: &Word) -> Script {
    let script = Script { directives: directives::words(source), ..Script::empty(file) };
    let mut reader = Reader {
        script,
        variables: Variables::new(),
        changes: Vec::new(),
        budget: MAX_BYTES,
        shells: 0,
        last_statement: 0,
    };
    let Some(tree) = reader.read(source, 0) else { return reader.script };
    let (mut script, root) = (reader.script, tree.root_node());
    let is_exit = |node: &Node| source.text()[node.byte_range()].split_whitespace().next() == Some("exit");
    script.exit =
        root.children(&mut root.walk()).find(is_exit).map(|exit| source.extent(exit.byte_range()).range.start);
    if script.problem.as_ref().is_none_or(|problem| problem.kind == ProblemKind::Syntax) {
        let end = script.understood_up_to();
        script.breaks = breaks::find(source, root).into_iter().filter(|it| it.orphan.range.end <= end).collect();
        script.late_directives = directives::late(source, root).into_iter().filter(|it| it.range.end <= end).collect();
    }
    script
}

struct Reader {
    script: Script,
    variables: Variables,
    /// Each assignment's variable with the value that it had before, so that a branch can be undone.
    changes: Vec<(String, Option<Rc<[Word]>>)>,
    budget: usize,
    shells: usize,
    /// The index of the last command that is not inside another's argument.
    last_statement: usize,
}

impl Reader {
    fn read(&mut self, source: &Word, depth: usize) -> Option<Tree> {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar suits the parser");
        let tree = parser.parse(without_false_errors(source.text()), None)?;
        self.visit(source, tree.root_node(), depth);
        Some(tree)
    }

    fn visit(&mut self, source: &Word, node: Node, depth: usize) {
        let offset = || source.extent(node.byte_range()).range.start;
        if depth > MAX_NESTING {
            self.script.problem = Some(Problem::too_deep(&self.script.file, offset()));
            return;
        }
        if (node.is_error() || node.is_missing()) && self.script.problem.is_none() && self.shells == 0 {
            self.script.problem =
                Some(Problem::syntax(&self.script.file, offset(), "the shell syntax is not understood"));
        }
        match node.kind() {
            "command" => self.command(source, node, depth),
            "variable_assignment" => self.assign(source, node),
            "for_statement" => self.forget(source, node.child_by_field_name("variable").into_iter()),
            "unset_command" => self.forget(source, node.named_children(&mut node.walk())),
            "file_redirect" => self.redirect(source, node),
            "function_definition" => {
                // It runs later, when a variable may have been set again.
                let later = &source.text()[node.end_byte()..];
                self.variables.retain(|name, _| !later.contains(&format!("{name}=")));
            }
            _ => {}
        }
        let may_not_run = matches!(
            node.kind(),
            "if_statement" | "case_item" | "do_group" | "function_definition" | "subshell" | "list"
        );
        let start = self.changes.len();
        for child in node.children(&mut node.walk()) {
            if matches!(child.kind(), "elif_clause" | "else_clause") {
                self.doubt_changes_since(start);
            }
            if node.kind() != "command" || child.kind() != "variable_assignment" {
                self.visit(source, child, depth + 1);
            }
        }
        if may_not_run {
            self.doubt_changes_since(start);
        }
    }

    /// After a branch, a variable that it set is unknown. One that it only added to keeps its text, so that flags which
    /// are passed on some runs can be found.
    fn doubt_changes_since(&mut self, start: usize) {
        let joined = |words: &[Word]| words.iter().map(Word::text).collect::<String>();
        for (name, before) in &self.changes[start..] {
            let Some(now) = self.variables.remove(name) else { continue };
            let Some(before) = before else { continue };
            let (old, new) = (joined(before), joined(&now));
            let has_grown =
                now.len() > before.len() || new.get(old.len()..).is_some_and(|added| added.starts_with(' '));
            if has_grown && new.starts_with(&old) {
                let mut doubted = now.to_vec();
                doubted.iter_mut().for_each(|word| (word.is_known, word.is_doubted) = (false, true));
                self.variables.insert(name.clone(), doubted.into());
            }
        }
    }

    /// The grammar takes the arguments that follow a redirection for part of it. `<PLACEHOLDER>` reads as one too.
    fn redirect(&mut self, source: &Word, node: Node) {
        let swallows = node.children_by_field_name("destination", &mut node.walk()).count() > 1;
        if swallows || source.text()[node.byte_range()].starts_with('<') {
            let (commands, index) = (&mut self.script.commands, self.last_statement);
            commands.iter_mut().skip(index).for_each(|command| command.may_have_more = true);
        }
    }

    fn forget<'t>(&mut self, source: &Word, names: impl Iterator<Item = Node<'t>>) {
        for name in names {
            self.variables.remove(&source.text()[name.byte_range()]);
        }
    }

    fn expansion<'a>(&'a mut self, source: &'a Word) -> Expansion<'a> {
        Expansion::new(source, &self.variables, &mut self.budget)
    }

    fn assignment(&mut self, source: &Word, node: Node) -> Option<Assignment> {
        let name = source.text()[node.child_by_field_name("name")?.byte_range()].to_owned();
        let value = match node.child_by_field_name("value") {
            Some(value) => self.expansion(source).value(value),
            None => source.slice(node.end_byte()..node.end_byte()),
        };
        Some(Assignment { name, value })
    }

    fn assign(&mut self, source: &Word, node: Node) {
        let Some(assignment) = self.assignment(source, node) else { return };
        let name = assignment.name.clone();
        let before = self.variables.get(&name).cloned();
        let appends = source.text()[node.start_byte() + name.len()..].starts_with("+=");
        let mut words = before.as_deref().filter(|_| appends).unwrap_or_default().to_vec();
        self.budget = self.budget.saturating_sub(words.iter().map(|word| word.text().len() + 1).sum());
        match (node.child_by_field_name("value").filter(|value| value.kind() == "array"), words.first_mut()) {
            (Some(array), _) => {
                for element in array.named_children(&mut array.walk()).filter(|element| element.kind() != "comment") {
                    words.extend(self.expansion(source).words(element));
                }
            }
            (None, Some(first)) => first.push(&assignment.value),
            (None, None) => words.push(assignment.value.clone()),
        }
        self.script.assignments.push(assignment);
        if self.budget == 0 {
            self.variables.remove(&name);
            return;
        }
        self.variables.insert(name.clone(), words.into());
        self.changes.push((name, before));
    }

    fn command(&mut self, source: &Word, node: Node, depth: usize) {
        let (mut environment, mut words, mut last_end) = (Vec::new(), Vec::<Word>::new(), None);
        for child in node.children(&mut node.walk()) {
            match child.kind() {
                "variable_assignment" => environment.extend(self.assignment(source, child)),
                "file_redirect" | "herestring_redirect" | "comment" => {}
                _ => {
                    // The grammar parts some words that the shell does not, such as `$1_$2.yml`.
                    let between = last_end.and_then(|end| source.text().get(end..child.start_byte()));
                    let mut parts = self.expansion(source).words(child).into_iter();
                    if let (Some("" | "\\\n"), Some(last)) = (between, words.last_mut()) {
                        parts.next().iter().for_each(|rest| last.push(rest));
                    }
                    words.extend(parts);
                    last_end = Some(child.end_byte());
                }
            }
        }
        if words.first().is_some_and(|program| program.text() == "read") {
            words.iter().for_each(|name| drop(self.variables.remove(name.text())));
        }
        let span = source.extent(node.byte_range());
        if node.parent().is_none_or(|parent| parent.kind() != "command_substitution") {
            self.last_statement = self.script.commands.len();
        }
        join_for_eval(&mut words);
        let Some(inner) = inner_script(&words).filter(|_| self.shells < MAX_INNER_SHELLS) else {
            self.script.commands.push(ShellCommand::new(span, environment, words));
            return;
        };
        let outer = words[..inner].to_vec();
        self.script.commands.push(ShellCommand::new(span, environment.clone(), outer.clone()));
        let first_inner = self.script.commands.len();
        self.shells += 1;
        self.read(&words[inner], depth + 1);
        self.shells -= 1;
        for command in &mut self.script.commands[first_inner..] {
            command.environment.splice(0..0, environment.iter().cloned());
            command
                .outer
                .splice(0..0, outer.iter().take_while(|word| !is_shell(word) && word.text() != "eval").cloned());
        }
    }
}

fn is_shell(word: &Word) -> bool {
    crate::command::runners::SHELLS.contains(&word.text().rsplit('/').next().unwrap_or_default())
}

/// `eval` joins its arguments into one line.
fn join_for_eval(words: &mut Vec<Word>) {
    if words.len() > 2 && words[0].text() == "eval" {
        let blank = words[0].span().range.start;
        for word in words.split_off(2) {
            words[1].push_blank(blank);
            words[1].push(&word);
        }
    }
}

/// The index of the word that another shell is given to run.
fn inner_script(words: &[Word]) -> Option<usize> {
    if let [program, _] = words
        && program.text() == "eval"
    {
        return Some(1);
    }
    let mut at = words.iter().position(is_shell)? + 1;
    loop {
        let option = words.get(at)?.text().strip_prefix('-')?;
        let is_short = !option.starts_with('-');
        if is_short && option.ends_with('c') {
            return (at + 1 < words.len()).then_some(at + 1);
        }
        // As in `-o pipefail`.
        at += 1 + usize::from(is_short && option.ends_with(['o', 'O']));
    }
}

/// Blanks out what the shell accepts and the grammar takes for an error: `` `# a comment` `` inside a continued command,
/// and a backslash that nothing follows.
fn without_false_errors(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    if let Some(before) = text.trim_end().strip_suffix('\\').filter(|before| !before.ends_with('\\')) {
        bytes[before.len()] = b' ';
    }
    for (start, _) in text.match_indices("`#") {
        let rest = &text[start + 1..];
        if let Some(length) = rest.find(['`', '\n']).filter(|length| rest[*length..].starts_with('`')) {
            bytes[start..start + length + 2].fill(b' ');
        }
    }
    bytes
}
