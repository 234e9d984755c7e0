//! A shell or sbatch script as the commands that it runs. Nothing is executed.
//!
//! Variables and arrays that the script sets are expanded, and so is the string of `bash -c`. Each word remembers where
//! it was written, so in `ARGS="--lr 1"; python train.py $ARGS` the flag's span lies in the assignment.

mod breaks;
mod directives;
mod expansion;
mod reader;
#[cfg(test)]
mod tests;
mod word;

use std::path::Path;

use firstfault_text::{Because, Patch, SourceText, Span, Withheld, require};

use crate::Problem;
use crate::command::{self, Command};
pub use breaks::{Break, BreakKind};
pub use word::Word;

const EXTENSIONS: [&str; 9] = ["sh", "bash", "sbatch", "sb", "slurm", "slrm", "job", "sub", "pbs"];

/// Programs that are given a script's name and do not run it.
const NOT_LAUNCHERS: [&str; 12] =
    ["echo", "printf", "cp", "mv", "cat", "ls", "chmod", "git", "rsync", "scp", "grep", "pkill"];

#[derive(Clone, Debug)]
pub struct Script {
    pub file: SourceText,
    /// In the order written, those in functions, branches and substitutions too.
    pub commands: Vec<ShellCommand>,
    /// Every `NAME=value`, exported or not, but for those that apply to one command.
    pub assignments: Vec<Assignment>,
    /// The words of the `#SBATCH` lines that Slurm reads: those before the first command.
    pub directives: Vec<Word>,
    /// The `#SBATCH` lines that follow it.
    pub late_directives: Vec<Span>,
    pub breaks: Vec<Break>,
    /// Where it exits on every run.
    exit: Option<usize>,
    /// The commands around a syntax error are still read.
    pub problem: Option<Problem>,
}

#[derive(Clone, Debug)]
pub struct ShellCommand {
    pub span: Span,
    /// The assignments that stand before it.
    pub environment: Vec<Assignment>,
    /// The program and its arguments, without redirections.
    pub words: Vec<Word>,
    /// What starts the shell that runs it: `srun -l` for a command in `srun -l bash -c "..."`.
    pub outer: Vec<Word>,
    /// Further arguments may stand among its redirections.
    pub may_have_more: bool,
}

#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: String,
    pub value: Word,
}

/// `--name`, `--name value` or `--name=value`.
#[derive(Clone, Debug)]
pub struct Flag {
    /// With its dashes.
    pub name: Word,
    pub value: Option<Word>,
}

impl Script {
    pub fn is_script(path: &Path) -> bool {
        path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|shell| extension == *shell))
    }

    fn empty(file: &SourceText) -> Self {
        let (commands, assignments, directives, late_directives, breaks) = Default::default();
        Self {
            file: file.clone(),
            commands,
            assignments,
            directives,
            late_directives,
            breaks,
            exit: None,
            problem: None,
        }
    }

    pub fn parse(file: &SourceText) -> Self {
        reader::read(file)
    }

    /// With the commands that its author meant: those that one of its `breaks` cuts in two are whole.
    pub fn parse_as_meant(file: &SourceText) -> Self {
        reader::read_as_meant(file)
    }

    /// What lies beyond this offset never runs, or may have been misread.
    pub fn understood_up_to(&self) -> usize {
        let problem = self.problem.as_ref().map(|problem| problem.span.range.start);
        problem.into_iter().chain(self.exit).min().unwrap_or(self.file.text.len())
    }

    /// The value of an `#SBATCH` option, by any of its names: `&["--nodes", "-N"]`. The last one wins.
    pub fn directive(&self, names: &[&str]) -> Option<Word> {
        option(&self.directives, names)
    }

    /// Renames a flag of one command. Both names have their dashes.
    pub fn rename_flag(&self, command: &ShellCommand, old: &str, new: &str) -> Result<Patch, Withheld> {
        let flags = flags(&command.words);
        require(flags.iter().all(|flag| flag.name.text() != new), &format!("`{new}` is given too"))?;
        let mut patch = Patch::default();
        for flag in flags.iter().filter(|flag| flag.name.text() == old) {
            patch.replace(self.own_span(command, &flag.name)?, new);
        }
        Ok(patch)
    }

    /// Removes a flag of one command with its value, and its line if that holds nothing else.
    pub fn remove_flag(&self, command: &ShellCommand, name: &str) -> Result<Patch, Withheld> {
        let (text, mut patch) = (&self.file.text, Patch::default());
        for flag in flags(&command.words).iter().filter(|flag| flag.name.text() == name) {
            let mut range = self.own_span(command, &flag.name)?.range;
            if let Some(value) = &flag.value {
                let is_attached = text[range.end..].starts_with('=');
                require(is_attached || value.is_known(), "the variable after it may hold other arguments")?;
                let value = self.own_span(command, value)?.range;
                require(
                    matches!(text.get(range.end..value.start), Some(" " | "=")),
                    "its value is written apart from it",
                )?;
                range.end = value.end;
            }
            let before = text[..range.start].trim_end_matches([' ', '\t']);
            let continued = before.strip_suffix('\n').and_then(|line| line.trim_end_matches('\r').strip_suffix('\\'));
            let start = continued.map_or(before, |line| line.trim_end_matches(' ')).len();
            require(start < range.start, "it is the first word of a variable")?;
            patch.replace(self.file.span(start..range.end), "");
        }
        Ok(patch)
    }

    /// Replaces a word of one command, or a part of one.
    pub fn replace_word(&self, command: &ShellCommand, word: &Word, new: &str) -> Result<Patch, Withheld> {
        let span = self.own_span(command, word)?;
        let uses = command.words.iter().filter(|other| other.is_written_at(span.range.start));
        require(uses.count() <= 1, "it is in a variable that the command uses twice")?;
        let mut patch = Patch::default();
        patch.replace(span, new);
        Ok(patch)
    }

    /// Where a word is written, if an edit there changes it and no other command's.
    fn own_span(&self, command: &ShellCommand, word: &Word) -> Result<Span, Withheld> {
        require(self.problem.is_none(), "the script could not be read whole")?;
        let span = word.exact_span().because("it is put together from several parts")?;
        let mut others = self.commands.iter().filter(|other| other.span != command.span && !other.only_prints());
        let is_shared = others.any(|other| other.words.iter().any(|word| word.is_written_at(span.range.start)));
        require(!is_shared, "it is in a variable that another command uses too")?;
        Ok(span)
    }
}

impl ShellCommand {
    fn new(span: Span, environment: Vec<Assignment>, words: Vec<Word>) -> Self {
        Self { span, environment, words, outer: Vec::new(), may_have_more: false }
    }

    /// What it runs, and through which launchers. [`Self::word`] leads from each of its words back to the script.
    pub fn command(&self) -> Option<Command> {
        let numbered =
            |(index, word): (usize, &Word)| command::Word { text: word.text().into(), span: index..index + 1 };
        Command::from_words(&self.words.iter().enumerate().map(numbered).collect::<Vec<_>>())
    }

    pub fn word(&self, of_command: &command::Word) -> Option<&Word> {
        self.words.get(of_command.span.clone())?.first()
    }

    /// The words after the script's name, if this runs the script. The launcher may be unknown, or in a variable.
    pub fn arguments_to(&self, script: &Path) -> Option<&[Word]> {
        let place = self.words.iter().position(|word| may_name(word.text(), script))?;
        let is_run = place == 0
            || !self.words[0].is_known()
            || self.command().is_some_and(|command| match &command.target {
                command::Target::Executable(_) => {
                    command.executable().is_some_and(|name| !NOT_LAUNCHERS.contains(&name))
                }
                _ => true,
            });
        is_run.then(|| &self.words[place + 1..])
    }

    pub fn texts(&self) -> Vec<String> {
        self.words.iter().map(|word| word.text().to_owned()).collect()
    }

    pub fn only_prints(&self) -> bool {
        self.words.first().is_some_and(|program| ["echo", "printf"].contains(&program.text()))
    }
}

/// Whether a path in a job script may be this file. What precedes a variable or `..` is unknown, and so is the root of
/// another machine.
fn may_name(written: &str, file: &Path) -> bool {
    let parts = written.rsplit('/').filter(|part| *part != ".").take_while(|part| !part.contains('$') && *part != "..");
    let known: Vec<&str> = parts.take(if written.starts_with(['/', '~']) { 1 } else { usize::MAX }).collect();
    !known.is_empty() && file.iter().rev().take(known.len()).eq(known.iter().map(std::ffi::OsStr::new))
}

/// The value of an option as `getopt` reads it, by any of its names. The last one wins.
pub fn option(words: &[Word], names: &[&str]) -> Option<Word> {
    let value_at = |index: usize, word: &Word, name: &str| match word.text().strip_prefix(name)? {
        "" => words.get(index + 1).filter(|next| !next.text().starts_with('-')).cloned(),
        rest if rest.starts_with('=') => Some(word.slice(name.len() + 1..word.text().len())),
        _ => (!name.starts_with("--")).then(|| word.slice(name.len()..word.text().len())),
    };
    words.iter().enumerate().rev().find_map(|(index, word)| names.iter().find_map(|name| value_at(index, word, name)))
}

/// The long options among some words. A word that follows one, and is not one itself, counts as its value.
pub fn flags(words: &[Word]) -> Vec<Flag> {
    let is_flag = |word: &Word| word.text().starts_with("--");
    let flag_at = |(index, word): (usize, &Word)| match word.text().find('=') {
        Some(sign) => Flag { name: word.slice(0..sign), value: Some(word.slice(sign + 1..word.text().len())) },
        None => Flag { name: word.clone(), value: words.get(index + 1).filter(|next| !is_flag(next)).cloned() },
    };
    words.iter().enumerate().filter(|(_, word)| is_flag(word) && word.text() != "--").map(flag_at).collect()
}
