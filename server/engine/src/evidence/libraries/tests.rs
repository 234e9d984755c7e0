use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use firstfault_checkpoint::{EntryKind, ReadSeek, Storage};
use firstfault_logs::Frame;

use super::*;
use crate::knowledge::api_history::Kind;

struct Disk(BTreeMap<PathBuf, String>);

impl Storage for Disk {
    fn kind(&self, path: &Path) -> io::Result<EntryKind> {
        match self.0.get(path) {
            Some(text) => Ok(EntryKind::File { len: text.len() as u64, modified: None }),
            None if self.0.keys().any(|file| file.starts_with(path)) => Ok(EntryKind::Directory),
            None => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn ReadSeek + '_>> {
        Ok(Box::new(io::Cursor::new(self.0.get(path).ok_or(io::ErrorKind::NotFound)?)))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<PathBuf>> {
        let child = |file: &PathBuf| Some(directory.join(file.strip_prefix(directory).ok()?.iter().next()?));
        Ok(self.0.keys().filter_map(child).collect::<BTreeSet<_>>().into_iter().collect())
    }
}

fn root() -> PathBuf {
    PathBuf::from(if cfg!(windows) { "C:/p" } else { "/p" })
}

fn store() -> PathBuf {
    root().join(".venv/lib/python3.12/site-packages")
}

fn disk() -> Disk {
    let installed = [
        ("kit/__init__.py", "from .core import Job"),
        (
            "kit/core.py",
            "class Job:\n    @deprecate_kwarg('rate', new_name='speed')\n    def __init__(self, speed, epochs):\n        run()",
        ),
        (
            "kit-1.2.0.dist-info/METADATA",
            "Name: kit\nRequires-Dist: base-lib (<3,>=2.5)\nRequires-Dist: old>=9; extra == 'x'\n",
        ),
        ("base_lib.py", ""),
        ("base_lib-2.5.0a0+nv.dist-info/METADATA", ""),
    ];
    let files = installed.map(|(name, text)| (store().join(name), text.to_owned()));
    Disk(files.into_iter().chain([(root().join("train.py"), String::new())]).collect())
}

fn frame(path: PathBuf, line: u32, source: &str) -> Frame {
    Frame { path: path.display().to_string(), line, function: "f".into(), source: Some(source.into()) }
}

fn with_environment<T>(frames: &[Frame], hints: &EnvironmentHints, then: impl Fn(Option<Environment>) -> T) -> T {
    then(Environment::find(Search { storage: &disk(), hints, roots: &[root()], frames }, "kit"))
}

fn fit(frame: Frame) -> Option<Fit> {
    with_environment(&[frame], &EnvironmentHints::default(), |found| found.map(|environment| environment.fit))
}

#[test]
fn only_the_named_files_with_the_echoed_lines_are_what_ran() {
    let elsewhere = PathBuf::from("/opt/lib/python3.12/site-packages/kit/core.py");
    assert_eq!(fit(frame(store().join("kit/core.py"), 4, "run()")), Some(Fit::Ran));
    assert_eq!(fit(frame(store().join("kit/core.py"), 3, "run()")), None);
    assert_eq!(fit(frame(elsewhere.clone(), 4, "run()")), Some(Fit::Plausible));
    assert_eq!(fit(frame(elsewhere, 4, "walk()")), None);
}

#[test]
fn without_library_frames_the_job_must_have_run_here_or_the_user_must_say_so() {
    let remote = frame("/scratch/train.py".into(), 1, "Job()");
    assert_eq!(fit(frame(root().join("train.py"), 1, "Job()")), Some(Fit::Plausible));
    assert_eq!(fit(remote.clone()), None);
    let hints = EnvironmentHints { configured: Some(root().join(".venv")), ..EnvironmentHints::default() };
    assert!(with_environment(&[remote], &hints, |found| found.is_some()));
}

#[test]
fn signatures_versions_and_requirements_are_read() {
    with_environment(&[frame(store().join("kit/core.py"), 4, "run()")], &EnvironmentHints::default(), |found| {
        let environment = found.unwrap();
        assert_eq!(environment.distribution("kit").unwrap().version, "1.2.0");
        let requirement = environment.requirement("kit", "base_lib").unwrap();
        assert_eq!((requirement.range.as_str(), requirement.is_met), ("<3,>=2.5", true));

        let mut api = Api::of_path(Kind::Call, "kit.Job.__init__", Some(&environment));
        assert_eq!(["rate", "epoch"].map(|name| api.standing(name)), [Standing::Accepted, Standing::Rejected]);
        assert_eq!(api.lack("epoch"), Lack::Misspelt("epochs".into()));
        assert!(api.is_proven());
        api.saw_rejected("speed");
        assert!(!api.is_proven() && api.environment().is_none());
    });
}

#[test]
fn one_rejected_keyword_settles_others() {
    let mut api = Api::of_path(Kind::Call, "trl.SFTConfig.__init__", None);
    assert_eq!(api.standing("evaluation_strategy"), Standing::Depends);
    api.saw_rejected("overwrite_output_dir");
    assert_eq!(api.standing("evaluation_strategy"), Standing::Rejected);
    assert_eq!(api.standing("max_seq_length"), Standing::Depends);
    assert!(api.can_rename("evaluation_strategy", "eval_strategy"));
}

#[test]
fn a_slip_is_one_that_is_near_a_single_name() {
    let names = ["bf16", "lr", "weight_decay", "save_steps", "eval_steps", "_encode_plus"];
    assert_eq!(
        ["wieght_decay", "weightDecay"].map(|name| crate::knowledge::spelling::slip_for(name, names)),
        [Some("weight_decay"); 2]
    );
    assert_eq!(
        ["bf32", "wd", "test_steps", "encode_plus"].map(|name| crate::knowledge::spelling::slip_for(name, names)),
        [None; 4]
    );
}
