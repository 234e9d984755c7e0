//! What a log's path says about the job and the process that wrote it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

const COMPRESSED: [&str; 2] = [".gz", ".zst"];
const EXTENSIONS: [&str; 6] = [".log", ".txt", ".out", ".err", ".stdout", ".stderr"];

/// A file that torchrun's `--redirects` wrote: `<run>/attempt_<K>/<local rank>/stderr.log`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Redirect<'a> {
    pub run: &'a Path,
    pub attempt: u32,
    pub local_rank: u32,
}

pub(super) fn redirect(path: &Path) -> Option<Redirect<'_>> {
    let worker = path.parent()?;
    let attempt = worker.parent()?;
    Some(Redirect {
        run: attempt.parent()?,
        attempt: attempt.file_name()?.to_str()?.strip_prefix("attempt_")?.parse().ok()?,
        local_rank: worker.file_name()?.to_str()?.parse().ok()?,
    })
}

/// The path without what tells standard output from standard error.
pub(super) fn stem(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut name = COMPRESSED.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    while let Some(shorter) = EXTENSIONS.iter().find_map(|ending| name.strip_suffix(ending)) {
        name = shorter;
    }
    let is_stream = |word: &str| matches!(word, "stdout" | "stderr" | "out" | "err" | "output" | "error");
    let words = name.split(['_', '-', '.']).map(|word| match word.strip_prefix(['o', 'e']) {
        // PBS and Grid Engine write `name.o123` and `name.e123`.
        Some(id) if !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit()) => id,
        _ if is_stream(word) => "out",
        _ => word,
    });
    path.with_file_name(format!("{}.log", words.collect::<Vec<_>>().join("-")))
}

/// Applies `change` to the file's name and its folder's, where per-process names are found.
fn map_tail(path: &Path, change: impl Fn(&str) -> String) -> PathBuf {
    let changed = |path: &Path| change(&path.file_name().unwrap_or_default().to_string_lossy());
    match path.parent().filter(|folder| folder.file_name().is_some()) {
        Some(folder) => folder.with_file_name(changed(folder)).join(changed(path)),
        None => path.with_file_name(changed(path)),
    }
}

/// The same for the stems of all files that name a rank or a node of one job, as in `train-rank3` or `node0/out`.
pub(super) fn without_process(stem: &Path) -> PathBuf {
    static PROCESS: LazyLock<Regex> = LazyLock::new(|| {
        let process = r"(?i-u)(^|[-_.])(?:(?:rank|node|worker|master|task|proc|host|algo)[-_.]?[0-9]+|master|worker)";
        Regex::new(process).expect("a valid pattern")
    });
    map_tail(stem, |name| PROCESS.replace_all(name, "$1*").into_owned())
}

/// The stem with a star for its last number, and that number. Without one in the name, the folder's is taken.
pub(super) fn split_last_number(stem: &Path) -> Option<(PathBuf, u64)> {
    let split = |path: &Path| {
        let name = path.file_name()?.to_str()?;
        let end = name.rfind(|each: char| each.is_ascii_digit())? + 1;
        let start = name[..end].trim_end_matches(|each: char| each.is_ascii_digit()).len();
        Some((path.with_file_name(format!("{}*{}", &name[..start], &name[end..])), name[start..end].parse().ok()?))
    };
    split(stem).or_else(|| {
        split(stem.parent()?).zip(stem.file_name()).map(|((folder, number), name)| (folder.join(name), number))
    })
}

/// The same for successive runs, such as `slurm-101.out` and `slurm-102.out`, or `outputs/<date>/train.log`.
pub(super) fn without_numbers(path: &Path) -> String {
    stem(path).to_string_lossy().chars().filter(|each| !each.is_ascii_digit()).collect()
}

/// The `3` of `rank3.log` or `rank_3/stderr`.
pub(super) fn rank(path: &Path) -> Option<u32> {
    let in_name = |path: &Path| {
        let name = path.file_name()?.to_str()?.to_ascii_lowercase();
        let (before, after) = name.rsplit_once("rank")?;
        let qualifier = before.trim_end_matches(['_', '-', '.']);
        let is_other_rank = ["node", "local", "machine", "lora"].iter().any(|word| qualifier.ends_with(word));
        let digits = after.trim_start_matches(['_', '-', '.']).split(|each: char| !each.is_ascii_digit()).next()?;
        digits.parse().ok().filter(|_| !is_other_rank)
    };
    in_name(path).or_else(|| in_name(path.parent()?))
}
