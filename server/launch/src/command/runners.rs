//! Steps through the programs that only start another, to the one that does the work.

use std::path::PathBuf;

use super::{Command, Runner, Target, Word};

/// How a runner's options end and its program begins.
struct Grammar {
    name: &'static str,
    /// Other names for it, those of modules included.
    aliases: &'static [&'static str],
    /// It is only a runner before one of these words, as in `uv run`.
    subcommands: &'static [&'static str],
    /// The options that take no value. Any other takes one, unless what follows is plainly a program.
    switches: &'static [&'static str],
    /// The words between its options and its program, such as an image.
    operands: usize,
    starts: Starts,
}

#[derive(Clone, Copy, PartialEq)]
enum Starts {
    Anything,
    Python,
    ShellScript,
}

const fn wrapper(name: &'static str, switches: &'static [&'static str]) -> Grammar {
    Grammar { name, aliases: &[], subcommands: &[], switches, operands: 0, starts: Starts::Anything }
}

const fn launcher(name: &'static str, aliases: &'static [&'static str], switches: &'static [&'static str]) -> Grammar {
    Grammar { aliases, starts: Starts::Python, ..wrapper(name, switches) }
}

const RUN: &[&str] = &["run"];
const GRAMMARS: &[Grammar] = &[
    launcher("torchrun", &["torch.distributed.run", "torch.distributed.launch"], &["--standalone", "--use-env"]),
    Grammar { subcommands: &["launch"], ..launcher("accelerate", &[], &["--multi_gpu", "--cpu", "--use_fsdp"]) },
    launcher("accelerate-launch", &["accelerate.commands.launch"], &["--multi_gpu", "--cpu"]),
    launcher("deepspeed", &["deepspeed.launcher.runner"], &["--no_local_rank", "--force_multi"]),
    launcher("pdb", &["ipdb"], &[]),
    launcher("cProfile", &["profile"], &[]),
    launcher("debugpy", &[], &["--wait-for-client"]),
    Grammar { subcommands: RUN, ..launcher("coverage", &[], &[]) },
    Grammar { starts: Starts::ShellScript, ..wrapper("sbatch", &["--parsable", "--wait", "-W", "--exclusive"]) },
    Grammar { starts: Starts::ShellScript, aliases: &["."], ..wrapper("source", &[]) },
    wrapper("srun", &["-l", "--label", "-u", "--unbuffered", "--pty", "--exclusive", "--overlap", "-K"]),
    Grammar { aliases: &["mpiexec"], ..wrapper("mpirun", &["--allow-run-as-root", "--oversubscribe", "--tag-output"]) },
    wrapper("horovodrun", &["--verbose", "--gloo", "--mpi"]),
    Grammar { subcommands: RUN, ..wrapper("firstfault", &[]) },
    Grammar { subcommands: RUN, ..wrapper("uv", &["--frozen", "--locked", "--no-sync", "--active", "-q"]) },
    Grammar { subcommands: RUN, aliases: &["pdm", "pipenv", "pixi", "hatch"], ..wrapper("poetry", &[]) },
    Grammar { subcommands: RUN, aliases: &["mamba", "micromamba"], ..wrapper("conda", &["--no-capture-output"]) },
    Grammar { subcommands: &["exec"], aliases: &["singularity"], operands: 1, ..wrapper("apptainer", &["--nv", "-e"]) },
    Grammar {
        subcommands: &["run", "exec"],
        aliases: &["podman"],
        operands: 1,
        ..wrapper("docker", &["--rm", "-i", "-t", "-it", "-ti", "-d", "--init", "--privileged"])
    },
    Grammar { subcommands: &["profile"], ..wrapper("nsys", &[]) },
    Grammar { operands: 1, ..wrapper("timeout", &["--foreground", "--preserve-status", "-v"]) },
    Grammar { operands: 1, ..wrapper("taskset", &["-c", "--cpu-list", "-a"]) },
    wrapper("env", &["-i", "-"]),
    wrapper("time", &["-p", "-v", "--verbose"]),
    wrapper("sudo", &["-E", "-H"]),
    wrapper("setsid", &["-f", "-w"]),
    wrapper("stdbuf", &["-oL", "-eL", "-o0", "-e0"]),
    wrapper("numactl", &["-l", "--localalloc"]),
    wrapper("nohup", &[]),
    wrapper("nice", &[]),
    wrapper("exec", &[]),
    wrapper("unbuffer", &[]),
];

/// Words of the shell's own that may stand before a command.
const KEYWORDS: [&str; 9] = ["if", "then", "elif", "else", "while", "until", "do", "!", "{"];
const CLOSING_KEYWORDS: [&str; 4] = ["fi", "done", "esac", "}"];
pub(crate) const SHELLS: [&str; 5] = ["bash", "sh", "zsh", "dash", "ksh"];

pub fn unwrap(words: &[Word]) -> Option<Command> {
    let mut reader = Reader { rest: words, assignments: Vec::new(), runners: Vec::new(), is_interactive: false };
    while reader.take_if(|word| KEYWORDS.contains(&word) || CLOSING_KEYWORDS.contains(&word)).is_some() {}
    let mut step = Step::Start(Starts::Anything);
    let target = loop {
        step = match step {
            Step::Start(kind) => reader.program(kind)?,
            Step::Module => reader.module()?,
            Step::Found(target) => break target,
        };
    };
    Some(Command {
        directory: PathBuf::new(),
        assignments: reader.assignments,
        runners: reader.runners,
        target,
        arguments: reader.rest.to_vec(),
        outputs: Vec::new(),
        is_interactive: reader.is_interactive,
        is_in_background: false,
        is_piped: false,
    })
}

/// What the next word is.
enum Step {
    Start(Starts),
    Module,
    Found(Target),
}

struct Reader<'a> {
    rest: &'a [Word],
    assignments: Vec<Word>,
    runners: Vec<Runner>,
    is_interactive: bool,
}

impl Reader<'_> {
    fn take_if(&mut self, is_wanted: impl Fn(&str) -> bool) -> Option<Word> {
        if !is_wanted(&self.rest.first()?.text) {
            return None;
        }
        self.rest.split_off_first().cloned()
    }

    fn take(&mut self) -> Option<Word> {
        self.take_if(|_| true)
    }

    fn program(&mut self, kind: Starts) -> Option<Step> {
        while let Some(assignment) = self.take_if(is_assignment) {
            self.assignments.push(assignment);
        }
        let word = self.take()?;
        let name = program_name(&word.text);
        let target = match kind {
            Starts::ShellScript => Target::ShellScript(word),
            _ if word.text.ends_with(".py") => Target::Script(word),
            _ if is_python(name) => return Some(self.python()),
            _ if SHELLS.contains(&name) => return Some(self.shell()),
            Starts::Python => Target::Script(word),
            _ if is_shell_script(name) => Target::ShellScript(word),
            // `$PYTHON train.py`.
            _ if name.starts_with('$') && self.rest.first().is_some_and(|next| is_plainly_a_program(&next.text)) => {
                return Some(Step::Start(kind));
            }
            _ => return Some(self.runner(name).unwrap_or(Step::Found(Target::Executable(word.clone())))),
        };
        Some(Step::Found(target))
    }

    fn module(&mut self) -> Option<Step> {
        let word = self.take()?;
        Some(self.runner(&word.text).unwrap_or(Step::Found(Target::Module(word))))
    }

    /// Reads the options of the runner that has this name. `None`, with nothing read, if there is none or it starts nothing.
    fn runner(&mut self, name: &str) -> Option<Step> {
        let next = self.rest.first()?.text.as_str();
        let grammar = GRAMMARS.iter().find(|grammar| {
            (grammar.name == name || grammar.aliases.contains(&name))
                && (grammar.subcommands.is_empty() || grammar.subcommands.contains(&next))
        })?;
        let after_name = &self.rest[usize::from(!grammar.subcommands.is_empty())..];
        let (options, rest) = after_name.split_at(options_len(grammar, after_name));
        let runner = Runner { name: grammar.name, options: options.to_vec() };
        let has = |spellings: &[&str]| options.iter().any(|option| spellings.contains(&option.text.as_str()));
        let step = match runner.value_of(&["--wrap"]) {
            Some(line) => {
                Step::Found(Target::ShellLine(Word { text: line.to_owned(), span: options.last()?.span.clone() }))
            }
            None if rest.is_empty() => return None,
            None if has(&["--no-python", "--no_python"]) => Step::Start(Starts::Anything),
            None if takes_modules(grammar) && has(&["-m", "--module"]) => Step::Module,
            None => Step::Start(grammar.starts),
        };
        self.rest = rest;
        self.runners.push(runner);
        Some(step)
    }

    fn python(&mut self) -> Step {
        let mut options = Vec::new();
        let step = loop {
            let Some(option) = self.take_if(|word| word.starts_with('-')) else { break self.python_file() };
            if option.text == "-" {
                break Step::Found(Target::Prompt);
            }
            // Short options share a word, and the first that takes a value ends it: `-um pkg`, `-Wignore`.
            let letters = if option.text.starts_with("--") { "" } else { &option.text[1..] };
            let (switches, with_value) = letters.split_at(letters.find(['c', 'm', 'W', 'X']).unwrap_or(letters.len()));
            self.is_interactive |= switches.contains('i');
            let attached = with_value.get(1..).filter(|value| !value.is_empty());
            let attached = attached.map(|text| Word { text: text.to_owned(), span: option.span.clone() });
            match (with_value.chars().next(), attached) {
                (Some('c'), code) => {
                    break Step::Found(code.or_else(|| self.take()).map_or(Target::Prompt, Target::Code));
                }
                (Some('m'), None) => break Step::Module,
                (Some('m'), Some(name)) => break self.runner(&name.text).unwrap_or(Step::Found(Target::Module(name))),
                (Some(_), None) => options.extend([option].into_iter().chain(self.take())),
                _ => options.push(option),
            }
        };
        // `-mtorch.distributed.run` has added its launcher already.
        let is_inner = matches!(step, Step::Start(_)) && !self.runners.is_empty();
        self.runners.insert(self.runners.len() - usize::from(is_inner), Runner { name: "python", options });
        step
    }

    fn python_file(&mut self) -> Step {
        let Some(file) = self.take() else { return Step::Found(Target::Prompt) };
        // An editor's debugger runs `python .../debugpy/launcher PORT -- train.py`.
        let separator = self.rest.iter().position(|word| word.text == "--");
        if let Some(at) = separator.filter(|_| file.text.contains("debugpy") && file.text.ends_with("launcher")) {
            self.runners.push(Runner { name: "debugpy", options: self.rest[..at].to_vec() });
            self.rest = &self.rest[at + 1..];
            return if self.take_if(|word| word == "-m").is_some() {
                Step::Module
            } else {
                Step::Start(Starts::Python)
            };
        }
        Step::Found(Target::Script(file))
    }

    fn shell(&mut self) -> Step {
        let (mut options, mut has_line) = (Vec::new(), false);
        while let Some(option) = self.take_if(|word| word.starts_with(['-', '+'])) {
            let is_short = !option.text.starts_with("--");
            has_line |= is_short && option.text.contains('c');
            let value = if is_short && option.text.ends_with(['o', 'O']) { self.take() } else { None };
            options.extend([option].into_iter().chain(value));
        }
        self.runners.push(Runner { name: "sh", options });
        Step::Found(match self.take() {
            None => Target::Prompt,
            Some(line) if has_line => Target::ShellLine(line),
            Some(script) => Target::ShellScript(script),
        })
    }
}

fn takes_modules(grammar: &Grammar) -> bool {
    grammar.starts == Starts::Python || grammar.name == "uv"
}

/// How many of the words belong to the runner.
fn options_len(grammar: &Grammar, words: &[Word]) -> usize {
    let (mut len, mut operands) = (0, grammar.operands);
    while let Some(word) = words.get(len).map(|word| word.text.as_str()) {
        let is_last = len + 1 == words.len();
        let is_variable = word.starts_with('$') && !is_last && !is_plainly_a_program(word);
        let is_module_switch = takes_modules(grammar) && matches!(word, "-m" | "--module");
        let values = match word {
            "--" => return len + 1,
            "-mca" | "--mca" | "-genv" => 2,
            "--wrap" if !is_last => return len + 2,
            "--no-python" | "--no_python" => 0,
            _ if is_variable || is_module_switch || grammar.switches.contains(&word) => 0,
            _ if word.starts_with('-') => usize::from(!word.contains('=')),
            _ if operands > 0 => {
                operands -= 1;
                0
            }
            _ => break,
        };
        let is_value = |word: &&Word| !word.text.starts_with('-') && !is_plainly_a_program(&word.text);
        len += 1 + words[len + 1..].iter().take(values).take_while(is_value).count();
    }
    len
}

fn is_plainly_a_program(word: &str) -> bool {
    let name = program_name(word);
    name.ends_with(".py")
        || is_shell_script(name)
        || is_python(name)
        || SHELLS.contains(&name)
        || matches!(name, "torchrun" | "accelerate")
}

/// The file's name, without Windows' `.exe`.
pub fn program_name(path: &str) -> &str {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
    name.strip_suffix(".exe").unwrap_or(name)
}

fn is_python(name: &str) -> bool {
    let without_version = name.trim_end_matches(|each: char| each.is_ascii_digit() || each == '.');
    matches!(without_version, "python" | "ipython" | "pypy" | "py")
}

fn is_shell_script(name: &str) -> bool {
    name.ends_with(".zsh") || crate::shell::Script::is_script(std::path::Path::new(name))
}

fn is_assignment(word: &str) -> bool {
    let Some((name, _)) = word.split_once('=') else { return false };
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|each| each.is_ascii_alphanumeric() || each == '_')
}
