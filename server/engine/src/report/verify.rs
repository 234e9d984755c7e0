//! Fills in the `SCRIPT` of a rule's verify command, so that it can be run as it stands.

use std::path::Path;

use firstfault_launch::command::{self, Target};

use crate::investigation::Failure;
use crate::wording::shell_word;

const PLACEHOLDER: &str = " SCRIPT";

/// The failed script or module with the arguments that it was given, as far as they are known. Each word is quoted.
pub(super) fn program_of(failure: &Failure<'_>, working_directory: &Path) -> Option<String> {
    let script = failure.script();
    let shown = script.and_then(|path| shell_word(path.strip_prefix(working_directory).unwrap_or(path).to_str()?));
    let as_launched = || {
        let [command] = <[_; 1]>::try_from(command::parse(failure.job.command.as_deref()?)).ok()?;
        let is_here = failure.job.directory.as_deref().is_none_or(|directory| directory == working_directory);
        if !is_here || !command.directory.as_os_str().is_empty() {
            return None;
        }
        let mut words = match &command.target {
            Target::Module(module) => vec!["-m".to_owned(), shell_word(&module.text)?],
            Target::Script(file) if script?.file_name() == Path::new(&file.text).file_name() => vec![shown.clone()?],
            _ => return None,
        };
        for argument in &command.arguments {
            // What the shell would have expanded means something else in quotes.
            if argument.text.contains(['$', '`', '*', '~']) {
                return None;
            }
            words.push(shlex::try_quote(&argument.text).ok()?.into_owned());
        }
        Some(words.join(" "))
    };
    as_launched().or(shown)
}

pub(super) fn with_program(command: String, program: Option<String>) -> String {
    match (command.split_once(PLACEHOLDER), program) {
        // After a quote, the word may be part of a value from the log.
        (Some((before, after)), Some(program))
            if !before.contains(['\'', '"']) && (after.is_empty() || after.starts_with([' ', ';'])) =>
        {
            format!("{before} {program}{after}")
        }
        _ => command,
    }
}
