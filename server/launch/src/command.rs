//! What a command line runs. [`parse`] takes a line as it was typed, and [`Command::from_words`] takes words that are
//! already split.
//!
//! `cd exp && nohup torchrun --nproc-per-node 2 train.py --lr 3 2>&1 | tee out.log` is one command: in `exp`, through the
//! runners `nohup` and `torchrun`, the script `train.py` with two arguments, whose output reaches `out.log`.

pub(crate) mod runners;
#[cfg(test)]
mod tests;
mod tokens;

use std::ops::Range;
use std::path::{Path, PathBuf};

use self::tokens::Token;

/// `bash -c "bash -c ..."` is followed this deep.
const MOST_NESTED_SHELLS: usize = 4;

/// A word without its quotes. Variables are left as they were written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Word {
    pub text: String,
    /// Its bytes in the line, quotes included.
    pub span: Range<usize>,
}

impl Word {
    /// A word that comes from no text, such as a process's argument.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), span: 0..0 }
    }
}

/// What is run in the end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A Python file.
    Script(Word),
    /// `python -m NAME`.
    Module(Word),
    /// `python -c CODE`.
    Code(Word),
    /// An interpreter or a shell that reads from its standard input.
    Prompt,
    /// `bash run.sh`, `./run.sh` or `sbatch job.sh`.
    ShellScript(Word),
    /// `bash -c LINE` or `sbatch --wrap LINE`. [`parse`] gives the line's own commands in its place.
    ShellLine(Word),
    Executable(Word),
}

impl Target {
    pub fn word(&self) -> Option<&Word> {
        match self {
            Self::Script(word)
            | Self::Module(word)
            | Self::Code(word)
            | Self::ShellScript(word)
            | Self::ShellLine(word)
            | Self::Executable(word) => Some(word),
            Self::Prompt => None,
        }
    }
}

/// A program that only starts another: an interpreter, a launcher such as `torchrun`, or a wrapper such as `nohup`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Runner {
    /// Its usual name. `python3.11` is `python`, and `-m torch.distributed.run` is `torchrun`.
    pub name: &'static str,
    pub options: Vec<Word>,
}

impl Runner {
    /// The value of the last of these options, as `--name value` or `--name=value`.
    pub fn value_of(&self, spellings: &[&str]) -> Option<&str> {
        value_of(&self.options, spellings)
    }
}

/// A file that receives a command's output, by redirection or through `tee`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub path: Word,
    pub appends: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    /// Where the line's earlier `cd` commands lead, from where it started. Empty without one.
    pub directory: PathBuf,
    /// Each is `NAME=value`.
    pub assignments: Vec<Word>,
    /// Outermost first.
    pub runners: Vec<Runner>,
    pub target: Target,
    pub arguments: Vec<Word>,
    pub outputs: Vec<Output>,
    /// A prompt follows the target, as with `python -i`.
    pub is_interactive: bool,
    /// The line does not wait for it, because of `&`.
    pub is_in_background: bool,
    /// Its output goes into a pipe, so the line's exit code is another command's.
    pub is_piped: bool,
}

impl Command {
    /// `None` when the words run nothing, as with assignments alone.
    pub fn from_words(words: &[Word]) -> Option<Self> {
        runners::unwrap(words)
    }

    pub fn runner(&self, name: &str) -> Option<&Runner> {
        self.runners.iter().find(|runner| runner.name == name)
    }

    /// The value of the last of these among the target's own arguments.
    pub fn value_of(&self, spellings: &[&str]) -> Option<&str> {
        value_of(&self.arguments, spellings)
    }

    /// The file name of a target that is an executable.
    pub fn executable(&self) -> Option<&str> {
        match &self.target {
            Target::Executable(word) => Some(runners::program_name(&word.text)),
            _ => None,
        }
    }

    /// It only prints its usage or its version.
    pub fn asks_for_help(&self) -> bool {
        let is_help = |word: &Word| matches!(word.text.as_str(), "-h" | "--help" | "--version");
        self.arguments.iter().any(is_help) || self.runners.iter().any(|runner| runner.options.iter().any(is_help))
    }
}

fn value_of<'a>(words: &'a [Word], spellings: &[&str]) -> Option<&'a str> {
    words.iter().enumerate().rev().find_map(|(index, word)| match word.text.split_once('=') {
        Some((name, value)) if spellings.contains(&name) => Some(value),
        None if spellings.contains(&word.text.as_str()) => Some(words.get(index + 1)?.text.as_str()),
        _ => None,
    })
}

/// The commands of a line, in order. `cd` and `tee` are not among them: they show in the others' `directory` and `outputs`.
/// Any text is taken, and an unclosed quote runs to its end.
pub fn parse(line: &str) -> Vec<Command> {
    parse_nested(line, 0)
}

/// The commands of a process's arguments: one, unless they hand a line to a shell.
pub fn parse_words(words: &[Word]) -> Vec<Command> {
    Command::from_words(words).map_or_else(Vec::new, |command| with_inner_commands(command, 0))
}

fn parse_nested(line: &str, depth: usize) -> Vec<Command> {
    let mut line_so_far = Line { depth, ..Line::default() };
    let (mut words, mut outputs) = (Vec::new(), Vec::new());
    for token in tokens::split(line).into_iter().chain([Token::End]) {
        match token {
            Token::Word(word) => words.push(word),
            Token::Output(output) => outputs.push(output),
            Token::Pipe | Token::Background | Token::End => {
                line_so_far.add(&std::mem::take(&mut words), std::mem::take(&mut outputs), &token);
            }
        }
    }
    line_so_far.commands
}

#[derive(Default)]
struct Line {
    commands: Vec<Command>,
    directory: PathBuf,
    /// The index of the first command of the pipeline that is being read.
    pipeline_start: usize,
    depth: usize,
}

impl Line {
    fn add(&mut self, words: &[Word], mut outputs: Vec<Output>, ending: &Token) {
        if let Some(mut command) = Command::from_words(words) {
            let is_option = |word: &&Word| word.text.starts_with('-');
            let operands = || command.arguments.iter().filter(|word| !is_option(word));
            match command.executable() {
                Some("cd" | "pushd") => self.directory.push(operands().next().map_or("~", |word| &word.text)),
                Some("tee") => {
                    let appends = command.arguments.iter().filter(is_option).any(|option| {
                        option.text == "--append" || (!option.text.starts_with("--") && option.text.contains('a'))
                    });
                    outputs.extend(operands().map(|path| Output { path: path.clone(), appends }));
                }
                _ => {
                    command.directory.clone_from(&self.directory);
                    command.is_piped = *ending == Token::Pipe;
                    self.commands.extend(with_inner_commands(command, self.depth));
                }
            }
        }
        for command in &mut self.commands[self.pipeline_start..] {
            command.outputs.extend(outputs.iter().cloned());
            command.is_in_background |= *ending == Token::Background;
        }
        if *ending != Token::Pipe {
            self.pipeline_start = self.commands.len();
        }
    }
}

/// The commands of a shell's `-c` line, or else the command itself.
fn with_inner_commands(outer: Command, depth: usize) -> Vec<Command> {
    let Target::ShellLine(line) = &outer.target else { return vec![outer] };
    if depth >= MOST_NESTED_SHELLS {
        return vec![outer];
    }
    let mut commands = parse_nested(&line.text, depth + 1);
    for inner in &mut commands {
        inner.set_spans(&line.span);
        inner.directory = join(&outer.directory, &inner.directory);
        inner.assignments.splice(0..0, outer.assignments.iter().cloned());
        inner.runners.splice(0..0, outer.runners.iter().cloned());
        inner.is_piped |= outer.is_piped;
    }
    commands
}

fn join(outer: &Path, inner: &Path) -> PathBuf {
    outer.components().chain(inner.components()).collect()
}

impl Command {
    /// The words of a quoted line have no bytes of their own, so each gets those of the whole.
    fn set_spans(&mut self, span: &Range<usize>) {
        let target = match &mut self.target {
            Target::Script(word)
            | Target::Module(word)
            | Target::Code(word)
            | Target::ShellScript(word)
            | Target::ShellLine(word)
            | Target::Executable(word) => Some(word),
            Target::Prompt => None,
        };
        let options = self.runners.iter_mut().flat_map(|runner| &mut runner.options);
        let outputs = self.outputs.iter_mut().map(|output| &mut output.path);
        for word in self.assignments.iter_mut().chain(&mut self.arguments).chain(options).chain(outputs).chain(target) {
            word.span = span.clone();
        }
    }
}
