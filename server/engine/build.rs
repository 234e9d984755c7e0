//! Embeds every `rules/<category>/<id>.toml` with the literals that trigger it, so that a run parses only the few
//! rules that its log could match.

#[path = "src/rules/literals.rs"]
mod literals;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Outcome<T> = Result<T, Box<dyn Error>>;

fn main() -> Outcome<()> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../rules");
    // Relative, so that a target folder stays valid when the checkout moves.
    println!("cargo::rerun-if-changed=../../rules");

    let mut entries = String::new();
    for category in sorted_children(&root)?.iter().filter(|path| path.is_dir()) {
        for file in sorted_children(category)?.iter().filter(|path| path.extension().is_some_and(|end| end == "toml")) {
            entries += &entry(category, file).map_err(|error| format!("{}: {error}", file.display()))?;
        }
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("builtin_rules.rs"), format!("&[\n{entries}]"))?;
    Ok(())
}

fn sorted_children(folder: &Path) -> Outcome<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|child| Ok(child?.path())).collect::<Outcome<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// One `Embedded` value, as Rust source.
fn entry(category: &Path, file: &Path) -> Outcome<String> {
    let text = fs::read_to_string(file)?;
    let rule: toml::Table = text.parse()?;
    let mut triggers = Vec::new();
    for matcher in rule.get("match").and_then(toml::Value::as_array).into_iter().flatten() {
        let string = |key| matcher.get(key).and_then(toml::Value::as_str);
        let syntax = literals::parse(string("pattern").ok_or("a [[match]] has no pattern")?)?;
        let on_lines = matcher.get("line").and_then(toml::Value::as_bool).unwrap_or(false);
        triggers.extend(literals::triggers(&syntax, string("literal")).into_iter().map(|literal| (literal, on_lines)));
    }
    let name = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let (folder, id) = (name(category), name(file));
    Ok(format!("Embedded {{ folder: {folder:?}, id: {id:?}, text: {text:?}, triggers: &{triggers:?} }},\n"))
}
