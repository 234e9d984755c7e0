//! The config and the tokenizer, which go into a Hugging Face folder beside the weights.

use std::io::Read;
use std::path::Path;

use super::{Content, OutputFile, Refusal, Request, unreadable};
use crate::huggingface::{self, ADAPTER_CONFIG, CONFIG};
use crate::storage::name_of;
use crate::{Checkpoint, EntryKind, Format, Storage, file};

const LONGEST_CONFIG: u64 = 16 << 20;
/// Starts and parts of the names of a model's own files, which tell them from a run's settings and results.
const STARTS: [&str; 5] = ["config.", "config_sentence", "configuration.", "dict.", "quant"];
const NAMES: [&str; 18] = [
    "generation_config",
    "adapter_config",
    "bert_config",
    "tokenizer",
    "special_tokens",
    "added_tokens",
    "tiktoken",
    "vocab",
    "merges",
    "piece",
    "spm",
    "template",
    "processor",
    "normalizer",
    "modules",
    "bpe",
    "tekken",
    "feature_extractor",
];
const EXTENSIONS: [&str; 8] = ["json", "txt", "model", "jinja", "spm", "codes", "tiktoken", "vocab"];
const FLOAT_TYPES: [&str; 4] = ["float64", "float32", "bfloat16", "float16"];

/// Whether an export could have written a file of this name into a folder.
pub fn is_model_file(name: &str) -> bool {
    is_companion(name) || huggingface::is_member(name)
}

fn is_companion(name: &str) -> bool {
    let has_extension = name.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension));
    has_extension
        && (STARTS.iter().any(|start| name.starts_with(start)) || NAMES.iter().any(|word| name.contains(word)))
        && !name.starts_with('.')
        && !huggingface::is_index(name)
}

/// A folder's config as text, since Python writes `Infinity` in some, which is not JSON.
pub(super) fn config(storage: &dyn Storage, folder: &Path) -> Result<String, Refusal> {
    let (path, mut text) = (folder.join(CONFIG), String::new());
    let read = file::open(storage, &path).and_then(|(reader, _)| reader.take(LONGEST_CONFIG).read_to_string(&mut text));
    read.map_err(|error| unreadable(&path, error))?;
    Ok(text)
}

/// Those of the base model, or else those that were saved with the checkpoint.
pub(super) fn find(
    storage: &dyn Storage,
    checkpoint: &Checkpoint,
    request: &Request<'_>,
) -> Result<Vec<OutputFile>, Refusal> {
    let is_adapter = checkpoint.format == Format::PeftAdapter && request.like.is_none();
    let saved_with =
        [Some(checkpoint.path.clone()), checkpoint.source.parent().map(|folder| folder.join("huggingface"))];
    let is_model = |folder: &&Path| {
        let is_of_library = |text: String| text.contains("\"model_type\"") || text.contains("\"_diffusers_version\"");
        (is_adapter && storage.kind(&folder.join(ADAPTER_CONFIG)).is_ok())
            || config(storage, folder).is_ok_and(is_of_library)
    };
    // A file's neighbours count only if its folder was asked for.
    let around = checkpoint.source.parent().filter(|folder| folder.starts_with(request.checkpoint));
    let mut candidates = saved_with.iter().flatten().map(|folder| folder.as_path()).chain(around);
    let Some(folder) = request.like.or_else(|| candidates.find(is_model)) else { return Ok(Vec::new()) };

    let config = config(storage, folder).unwrap_or_default();
    let has_own_code = config.contains("\"auto_map\"");
    let mut files = Vec::new();
    for path in storage.list(folder).map_err(|error| unreadable(folder, error))? {
        let name = name_of(&path).to_owned();
        if !(is_companion(&name) || (has_own_code && name.ends_with(".py"))) {
            continue;
        }
        match (storage.kind(&path).map_err(|error| unreadable(&path, error))?, request.dtype) {
            (_, Some(dtype)) if name == CONFIG => files.push(OutputFile::text(name, with_dtype(&config, dtype.name()))),
            (EntryKind::File { len, .. }, _) => files.push(OutputFile { name, len, content: Content::Copy(path) }),
            _ => {}
        }
    }
    Ok(files)
}

/// `from_pretrained` casts the weights to the type in the config.
fn with_dtype(config: &str, dtype: &str) -> String {
    let mut pieces: Vec<&str> = config.split('"').collect();
    for at in 2..pieces.len() {
        if matches!(pieces[at - 2], "dtype" | "torch_dtype")
            && pieces[at - 1].trim() == ":"
            && FLOAT_TYPES.contains(&pieces[at])
        {
            pieces[at] = dtype;
        }
    }
    pieces.join("\"")
}
