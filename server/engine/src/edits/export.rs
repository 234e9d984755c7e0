//! Points a `torch.load` at the one file that `firstfault export` makes of a DCP checkpoint.

use std::path::PathBuf;

use firstfault_python::{Editor, string_literal};
use firstfault_text::{Because, Withheld, require};

use super::dcp::{Misread, SavedShape, folder_read_by, name_for_state, outer_keys, replace_load, unless_a_file};
use super::syntax::{call_at, nest};
use super::{Fix, Proposal};
use crate::evidence::checkpoints::{Checkpoints, StoredCheckpoint};
use crate::evidence::source::facts::{Form, Target};
use crate::wording::shell_word;

const EXTENSION: &str = ".safetensors";

/// What has to be written before a fix's edits work.
#[derive(Clone, Debug, PartialEq)]
pub struct Export {
    pub checkpoint: PathBuf,
    pub output: PathBuf,
    /// The entry to take, where the checkpoint holds several models.
    pub under: Option<String>,
    /// The same, as it is typed in the working directory.
    pub command: String,
}

/// `None` where the edit would not be right: the rule's advice then says how to do it by hand.
pub fn export_weights(misread: &Misread<'_>, stored: &StoredCheckpoint, checkpoints: &Checkpoints<'_>) -> Option<Fix> {
    let shape = misread.shape.as_ref().filter(|shape| stored.weight_nestings().contains(&shape.keys))?;
    let checkpoint = stored.checkpoint.path.clone();
    let output = checkpoint.with_file_name(format!("{}{EXTENSION}", checkpoint.file_name()?.to_str()?));
    let under = (stored.weight_nestings().len() > 1 && !shape.keys.is_empty()).then(|| shape.keys.join("."));

    let [from, to] = [&checkpoint, &output].map(|path| shell_word(&checkpoints.show(path)));
    let mut command = format!("firstfault export {} --output {}", from?, to?);
    if let Some(key) = &under {
        command += &format!(" --under {}", shell_word(key)?);
    }
    let detail = format!(
        "First `{command}` joins the shards, with no Python and little memory. The load then reads that file with the \
safetensors package. It is a copy: export again after each new save."
    );
    let fix = Proposal::new("Export the weights", detail).edit(|editor| read_exported(editor, misread, shape));
    // A backtick would break out of the code span around the command.
    let is_offered = fix.withheld.is_none() && !command.contains('`');
    is_offered.then_some(Fix { export: Some(Export { checkpoint, output, under, command }), ..fix })
}

fn read_exported(editor: &mut Editor, misread: &Misread<'_>, shape: &SavedShape<'_>) -> Result<(), Withheld> {
    let load = misread.load;
    let [apply] = &load.applies[..] else {
        return Err(Withheld::new("the checkpoint is not applied to exactly one model"));
    };
    require(call_at(&load.call)?.name() == "load", "Lightning needs more of its checkpoint than the weights")?;
    require(
        load.keys_read.iter().all(|key| apply.keys.first() == Some(key)),
        "the program reads more from the checkpoint than the weights",
    )?;
    outer_keys(shape, apply)?;
    let model = &apply.model;
    let is_wrapped = !model.wrappers.is_empty() || model.has_dtensors || model.has_compiled_parts || model.is_uncertain;
    let takes_plain_keys = !is_wrapped && (model.is_known() || shape.prefix.is_empty());
    require(
        apply.target == Target::Model && !apply.is_rewritten && takes_plain_keys,
        "the export has the keys of a model with no wrapper",
    )?;
    require(matches!(apply.setting.form, Form::Full | Form::Unknown), "the model expects shards")?;
    require(call_at(&apply.call)?.argument(2, "assign").is_none(), "the model would take the file's device")?;

    let folder = folder_read_by(editor, load)?;
    let file = match literal_text(&folder) {
        Some(text) => {
            let text = text.trim_end_matches('/');
            text.rsplit('/')
                .next()
                .filter(|name| !matches!(*name, "" | "." | ".."))
                .because("the folder has no name")?;
            string_literal(&format!("{text}{EXTENSION}"))
        }
        None => {
            let os = editor.module(&load.call, "os", None);
            format!("{os}.path.abspath({folder}) + {}", string_literal(EXTENSION))
        }
    };
    let state = nest(&apply.keys, &format!("{}({file})", editor.member(&load.call, "safetensors.torch", "load_file")));
    if !misread.also_reads_files {
        editor.replace(&load.call, state);
        return Ok(());
    }

    let name = name_for_state(load);
    let lines = unless_a_file(editor, load, &folder, &[format!("{name} = {state}")], &name)?;
    replace_load(editor, load, &name, &lines)
}

/// What is between the quotes, if the code is one string with nothing to unescape.
fn literal_text(code: &str) -> Option<&str> {
    let text = ['"', '\''].into_iter().find_map(|quote| code.strip_prefix(quote)?.strip_suffix(quote))?;
    (!text.contains(['"', '\'', '\\'])).then_some(text)
}
