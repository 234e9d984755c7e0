//! `inspect --values`, `diff --values`, and the bounded look that a diagnosis takes.

use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use firstfault_engine::checkpoint::{EntryKind, Finiteness, ReadSeek, Storage, finite_weights};
use serde_json::{Value, json};

use super::{fixtures, vectors};
use crate::support::Project;

fn with_values(project: &Project, args: &[&str], code: i32) -> Value {
    let output = project.run(&[args, &["--values", "--format", "json"]].concat());
    assert_eq!(output.code, code, "{output:#?}");
    output.json()
}

#[test]
fn nan_infinity_and_zeros_are_named() {
    let project = Project::new();
    let spoilt = [f32::NAN, 1.0, f32::INFINITY, f32::NEG_INFINITY];
    project
        .write("a.safetensors", vectors(&[("a.weight", &spoilt), ("b.weight", &[0.0, -0.0]), ("c.weight", &[1e-45])]));

    let report = with_values(&project, &["inspect", "a.safetensors"], 1);
    let not_finite = json!([{"name": "a.weight", "nan": 1, "infinite": 2}]);
    assert_eq!(
        report["values"],
        json!({"tensors_read": 3, "not_finite": not_finite, "all_zero": ["b.weight"], "unread": []})
    );
    assert_eq!((&report["status"], &report["resume"]["answer"]), (&json!("corrupt"), &json!("no")));
    assert!(project.run(&["inspect", "a.safetensors", "--values"]).stdout.contains("a.weight  1 NaN, 2 infinite"));
    assert!(project.run(&["inspect", "a.safetensors"]).stdout.contains("values: not read"));
}

#[test]
fn a_step_that_is_not_finite_is_passed_over_and_a_mask_is_not() {
    let project = Project::new();
    for (step, value) in [(1, 1.0), (2, 2.0), (3, f32::INFINITY), (4, f32::NAN)] {
        let file = vectors(&[("a.weight", &[value]), ("causal_mask", &[f32::NEG_INFINITY])]);
        project.write(format!("run/step-{step}/model.safetensors"), file);
    }
    assert_eq!(project.run(&["inspect", "run", "--format", "json"]).json()["steps"]["newest_whole"], "run/step-4");
    let report = with_values(&project, &["inspect", "run"], 0);
    assert_eq!(report["steps"]["newest_whole"], "run/step-2");
    assert_eq!(report["steps"]["passed_over"][1]["problem"], "NaN or infinity in 1 tensor: a.weight");
    assert_eq!(report["values"]["not_finite"], json!([{"name": "causal_mask", "nan": 0, "infinite": 1}]));
}

#[test]
fn every_format_is_read_and_what_is_not_is_named() {
    let project = fixtures();
    for path in [
        "dcp",
        "dcp-per-rank",
        "dtensors",
        "sharded-tensors",
        "training.pt",
        "legacy.pt",
        "pretrained",
        "zero2",
        "zero3",
    ] {
        let report = with_values(&project, &["inspect", path], 0);
        assert_eq!(report["values"]["tensors_read"], report["tensors"].as_array().unwrap().len(), "{path}");
    }
    let unread = with_values(&project, &["inspect", "kinds.pt"], 0)["values"]["unread"].clone();
    let names: Vec<&Value> = unread.as_array().unwrap().iter().map(|tensor| &tensor["name"]).collect();
    assert_eq!(names, ["sparse", "compressed", "quantised"]);
}

#[test]
fn diff_says_which_tensors_differ_and_by_how_much() {
    let project = fixtures();
    assert_eq!(with_values(&project, &["diff", "sharded-tensors", "dtensors"], 0)["values"]["equal"], 7);

    let nan = f32::NAN;
    project.write("a.safetensors", vectors(&[("same", &[nan, 0.0]), ("moved", &[3.0, 4.0]), ("spoilt", &[1.0])]));
    project.write("b.safetensors", vectors(&[("same", &[nan, -0.0]), ("moved", &[3.0, 3.0]), ("spoilt", &[nan])]));
    let different = json!([
        {"name": "moved", "max_absolute": 1.0, "relative": 0.2},
        {"name": "spoilt", "max_absolute": null, "relative": null},
    ]);
    let values = &with_values(&project, &["diff", "a.safetensors", "b.safetensors"], 1)["values"];
    assert_eq!(*values, json!({"equal": 1, "different": different, "unread": []}));
    assert_eq!(project.run(&["diff", "a.safetensors", "b.safetensors"]).code, 0);
}

/// One file, and a count of the bytes that were read from it.
struct Counted(Vec<u8>, AtomicU64);

struct CountedFile<'a>(Cursor<&'a [u8]>, &'a AtomicU64);

impl Storage for Counted {
    fn kind(&self, _: &Path) -> io::Result<EntryKind> {
        Ok(EntryKind::File { len: self.0.len() as u64, modified: None })
    }

    fn open(&self, _: &Path) -> io::Result<Box<dyn ReadSeek + '_>> {
        Ok(Box::new(CountedFile(Cursor::new(&self.0), &self.1)))
    }

    fn list(&self, _: &Path) -> io::Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
}

impl Read for CountedFile<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(bytes)?;
        self.1.fetch_add(len as u64, Relaxed);
        Ok(len)
    }
}

impl Seek for CountedFile<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.0.seek(position)
    }
}

#[test]
fn the_bounded_look_keeps_to_its_budget_and_claims_only_what_it_read() {
    let look = |nan_at: Option<usize>, budget| {
        let mut last = vec![1.0; 100_000];
        nan_at.into_iter().for_each(|index| last[index] = f32::NAN);
        let storage = Counted(vectors(&[("a.weight", &vec![1.0; 100_000]), ("b.weight", &last)]), AtomicU64::new(0));
        let answer = finite_weights(&storage, Path::new("/model.safetensors"), budget);
        assert!(storage.1.into_inner() <= budget);
        answer
    };
    let spoilt = Finiteness::NotFinite("b.weight".to_owned());
    assert_eq!(look(None, 2_000_000), Finiteness::Finite);
    assert_eq!(look(Some(99_999), 2_000_000), spoilt);
    assert_eq!(look(Some(0), 200_000), spoilt);
    assert_eq!(look(Some(99_999), 200_000), Finiteness::FiniteInSamples);
    assert_eq!(look(Some(0), 5_000), Finiteness::Unknown);
}

#[test]
fn a_compressed_chunk_that_cannot_be_decoded_is_corruption() {
    let project = Project::copy_of("tests/export/saved");
    let mut shard = std::fs::read(project.path("zstd/__0_0.distcp")).unwrap();
    shard[0] ^= 1;
    project.write("zstd/__0_0.distcp", shard);
    assert_eq!(with_values(&project, &["inspect", "zstd"], 1)["status"], "corrupt");
}
