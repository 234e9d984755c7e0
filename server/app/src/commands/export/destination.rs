//! Where an export goes. It is written in a hidden folder beside that place and then renamed, so it is there whole or not
//! at all.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use firstfault_engine::checkpoint::export::{Export, is_model_file};
use firstfault_engine::checkpoint::wording::{bytes, some_of};
use tempfile::TempDir;

use crate::render::printable;

pub struct Destination {
    pub path: PathBuf,
    pub is_folder: bool,
    may_replace: bool,
}

/// Removes all that was written when dropped.
pub struct Staged<'a> {
    destination: &'a Destination,
    folder: TempDir,
}

impl Destination {
    pub fn new(path: PathBuf, may_replace: bool) -> anyhow::Result<Self> {
        let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
        let destination = Self { is_folder: extension != "safetensors", may_replace, path: path.clone() };
        ensure!(
            !matches!(extension, "pt" | "pth" | "bin" | "ckpt"),
            "cannot write {}: an export is a .safetensors file, or a folder",
            path.display()
        );
        destination.check_vacant()?;
        Ok(destination)
    }

    /// Even when told to replace it, only what an export could have written is replaced.
    fn check_vacant(&self) -> anyhow::Result<()> {
        let (shown, Ok(metadata)) = (self.path.display(), fs::symlink_metadata(&self.path)) else { return Ok(()) };
        if metadata.is_symlink() && self.path.is_dir() {
            bail!("{shown} is a link to a folder: name that folder, or a new one inside it");
        }
        if !metadata.is_dir() {
            ensure!(!self.is_folder, "{shown} exists, and is not a folder");
            ensure!(self.may_replace, "{shown} exists: --force replaces it");
            return Ok(());
        }
        ensure!(self.is_folder, "{shown} is a folder");
        // It could not be renamed, which would show only once all was written.
        #[cfg(unix)]
        if let Ok(parent) = fs::metadata(self.path.join("..")) {
            use std::os::unix::fs::MetadataExt;
            ensure!(parent.dev() == metadata.dev(), "{shown} is a mount point: name a new folder inside it");
        }
        let entries = fs::read_dir(&self.path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let entries = entries.with_context(|| format!("cannot read {shown}"))?;
        let names =
            entries.iter().map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path().is_dir()));
        let foreign =
            some_of(names.filter(|(name, is_folder)| *is_folder || !is_model_file(name)).map(|(name, _)| name));
        ensure!(
            foreign.is_empty(),
            "{shown} holds {}, which an export does not replace: name a new folder",
            printable(&foreign)
        );
        ensure!(entries.is_empty() || self.may_replace, "{shown} exists: --force replaces it");
        Ok(())
    }

    pub fn check_against(&self, export: &Export, base_model: Option<&Path>) -> anyhow::Result<()> {
        let (shown, place) = (self.path.display(), place_of(&self.path));
        for input in export.inputs().iter().map(PathBuf::as_path).chain(base_model) {
            let places = [place_of(input), input.canonicalize().unwrap_or_default()];
            ensure!(!places.iter().any(|input| input.starts_with(&place)), "writing {shown} would replace the input");
        }
        // A new file there would change what the checkpoint is taken for.
        let folders = [export.source(), &export.checkpoint.path]
            .map(|path| path.canonicalize().unwrap_or_else(|_| path.to_owned()));
        ensure!(
            !folders.iter().any(|folder| place.starts_with(folder)),
            "{shown} is inside the checkpoint: name a place outside it"
        );
        Ok(())
    }

    pub fn stage(&self, len: u64) -> anyhow::Result<Staged<'_>> {
        let cannot_write = || format!("cannot write {}", self.path.display());
        let (parent, name) = self.path.parent().zip(self.path.file_name()).with_context(cannot_write)?;
        if let Some(free) = parent.ancestors().find_map(free_bytes).filter(|&free| free < len) {
            bail!("{}: it takes {}, and only {} are free", cannot_write(), bytes(len), bytes(free));
        }
        fs::create_dir_all(parent).with_context(cannot_write)?;
        let prefix = format!(".{}.partial-", name.to_string_lossy().chars().take(48).collect::<String>());
        let folder = tempfile::Builder::new().prefix(&prefix).tempdir_in(parent).with_context(cannot_write)?;
        let staged = Staged { destination: self, folder };
        if self.is_folder {
            fs::create_dir(staged.path_of("")).with_context(cannot_write)?;
        }
        Ok(staged)
    }
}

impl Staged<'_> {
    /// With no name, the file or folder that is the whole export.
    pub fn path_of(&self, name: &str) -> PathBuf {
        let whole = self.folder.path().join("new");
        if name.is_empty() { whole } else { whole.join(name) }
    }

    pub fn commit(self) -> anyhow::Result<()> {
        // Something may have come to be there meanwhile.
        self.destination.check_vacant()?;
        let (path, old) = (&self.destination.path, self.folder.path().join("old"));
        let cannot_write = || format!("cannot write {}", path.display());
        if path.is_dir() {
            fs::rename(path, &old).with_context(cannot_write)?;
        }
        let outcome = fs::rename(self.path_of(""), path);
        if outcome.is_err() && old.exists() {
            let _ = fs::rename(&old, path);
        }
        outcome.with_context(cannot_write)
    }
}

/// A network file system tells of a full disk or quota only once the data has been sent, so this waits for that. A local
/// one tells at the write, and is left to flush in its own time, as after `cp`.
pub fn confirm(file: &fs::File) -> std::io::Result<()> {
    if is_local(file) { Ok(()) } else { file.sync_data() }
}

#[cfg(target_os = "linux")]
fn is_local(file: &fs::File) -> bool {
    // ext4, XFS, Btrfs, ZFS, tmpfs and overlayfs.
    const KINDS: [u32; 6] = [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0x0102_1994, 0x794c_7630];
    rustix::fs::fstatfs(file).is_ok_and(|system| KINDS.contains(&(system.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
fn is_local(_: &fs::File) -> bool {
    false
}

/// The path with the links in its folders resolved, as far as those exist.
fn place_of(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path
        .ancestors()
        .skip(1)
        .find_map(|folder| Some(folder.canonicalize().ok()?.join(path.strip_prefix(folder).ok()?)));
    resolved.unwrap_or(path)
}

#[cfg(unix)]
fn free_bytes(folder: &Path) -> Option<u64> {
    let system = rustix::fs::statvfs(folder).ok()?;
    // A mounted object store reports no blocks at all.
    Some(if system.f_blocks == 0 { u64::MAX } else { system.f_bavail.saturating_mul(system.f_frsize) })
}

#[cfg(not(unix))]
fn free_bytes(_: &Path) -> Option<u64> {
    None
}
