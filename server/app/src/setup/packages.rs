//! The versions of the job's packages, from the names of their `dist-info` folders.

use std::env;
use std::path::{Path, PathBuf};

use firstfault_engine::Storage;
use firstfault_engine::attribution::RunInfo;
use firstfault_engine::evidence::libraries::stores_of;
use firstfault_engine::evidence::runs::Packages;
use firstfault_launch::command::Command;

use crate::workspace::{Disk, absolute, activated};

/// Each lies in the `bin` folder of the environment that it runs.
const LAUNCHERS: [&str; 4] = ["python", "torchrun", "accelerate", "deepspeed"];

pub fn of(run: &RunInfo, commands: &[Command], root: &Path, chosen: Option<&Path>) -> Option<Packages> {
    let (interpreter, is_guessed) = interpreter(run, commands, root, chosen)?;
    let mut packages = Packages { stores: stores(&interpreter), is_guessed, ..Packages::default() };
    for store in packages.stores.clone() {
        for entry in Disk.list(&store).unwrap_or_default() {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            let stem = name.strip_suffix(".dist-info").or_else(|| name.strip_suffix(".egg-info"));
            let mut parts = stem.unwrap_or_default().split('-');
            // pip leaves `~orch-2.1.dist-info` behind when it is interrupted.
            if let (Some(name), Some(version), false) = (parts.next(), parts.next(), name.starts_with('~')) {
                packages.add(name, version);
            }
        }
        if let Some(version) = python_version(store.parent().unwrap_or(&store)) {
            packages.add("python", version);
        }
    }
    (!packages.stores.is_empty()).then_some(packages)
}

/// With whether it is a guess: a shell script or `uv run` may choose another, and a terminal has its own `PATH`.
fn interpreter(run: &RunInfo, commands: &[Command], root: &Path, chosen: Option<&Path>) -> Option<(PathBuf, bool)> {
    let words = shlex::split(&run.command).unwrap_or_default();
    let is_launcher = |word: &&String| {
        let name = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
        LAUNCHERS.contains(&name.trim_end_matches(".exe").trim_end_matches(|it: char| it.is_ascii_digit() || it == '.'))
    };
    let named = words.iter().find(is_launcher);
    if let Some(path) = named.filter(|word| word.contains('/')) {
        let folder = run.directory.as_ref()?.join(&commands.last()?.directory);
        return Some((absolute(&folder.join(path)), false));
    }
    let name = format!("{}{}", named.map_or("python", String::as_str), env::consts::EXE_SUFFIX);
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = |name: &str| env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file());
    let on_path = on_path(&name).or_else(|| on_path("python3")).map(|file| absolute(&file));
    if !run.is_from_terminal && named.is_some() && named == words.first() {
        return Some((on_path?, false));
    }
    let own = [".venv", "venv"].map(|name| root.join(name));
    let mut guesses = chosen.map(Path::to_owned).into_iter().chain(activated()).chain(own).chain(on_path);
    Some((guesses.find(|place| place.exists())?, true))
}

/// In the order of Python's path. Outside a virtual environment, the user's own packages come first.
fn stores(interpreter: &Path) -> Vec<PathBuf> {
    let own = stores_of(interpreter, &Disk);
    if interpreter.ancestors().take(3).any(|folder| folder.join("pyvenv.cfg").exists()) {
        return own;
    }
    let local = interpreter.starts_with("/usr/bin").then(|| PathBuf::from("/usr/local"));
    let others = env::home_dir().map(|home| home.join(".local")).into_iter().chain(local);
    let real = interpreter.canonicalize().unwrap_or_default();
    let wanted = python_version(&real).or_else(|| python_version(own.first()?.parent()?)).map(str::to_owned);
    let mut stores: Vec<PathBuf> = others.flat_map(|prefix| stores_of(&prefix, &Disk)).chain(own).collect();
    stores.retain(|store| store.parent().and_then(python_version).is_none_or(|it| Some(it) == wanted.as_deref()));
    stores
}

/// `3.11` for a file or folder called `python3.11`.
fn python_version(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.strip_prefix("python").filter(|version| version.contains('.'))
}
