//! Files as people have them give the same report as clean ones.

use std::io::Write;

use super::*;
use crate::support::Output;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(unit).collect()
}

/// The report, with the log's name taken out.
fn report_on(name: &str, log: &[u8], script: &[u8]) -> String {
    let report = Project::new().write(name, log).write("train.py", script).check();
    assert_eq!(marked_line(&report).split(':').next(), Some("train.py"));
    format!("{report:#}").replace(name, "LOG")
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    let (log, clean) = (FAILURE.as_bytes(), report_on("train.log", FAILURE.as_bytes(), SCRIPT.as_bytes()));
    for (name, bytes) in [
        ("crlf.log", FAILURE.replace('\n', "\r\n").into_bytes()),
        ("bom.log", format!("\u{feff}{FAILURE}").into_bytes()),
        ("powershell.log", utf16(FAILURE, u16::to_le_bytes)),
        ("big-endian.log", utf16(FAILURE, u16::to_be_bytes)),
        ("latin-1.log", [b"d\xe9but ", log].concat()),
        ("nul-first.log", [&[0; 70_000], log].concat()),
        ("nul-within.log", FAILURE.replace("Traceback", &format!("{}Traceback", "\0".repeat(4096))).into_bytes()),
        ("nul-last.log", [log, &[0; 4096]].concat()),
        ("unended.log", FAILURE.trim_end().into()),
        ("cut.log", format!("{FAILURE}srun: erro").into_bytes()),
        ("train.log.gz", gzip(log)),
        ("appended.log.gz", [gzip(&log[..50]), gzip(&log[50..])].concat()),
        ("misnamed.log", gzip(log)),
        ("train.log.zst", zstd::encode_all(log, 0).unwrap()),
        ("train.log.1", log.into()),
        ("my runs/実験 #1 [lr=0.1]/café.log", log.into()),
    ] {
        assert_eq!(report_on(name, &bytes, SCRIPT.as_bytes()), clean, "{name}");
    }
}

#[test]
fn a_script_is_marked_the_same_however_it_was_saved() {
    let clean = report_on("train.log", FAILURE.as_bytes(), SCRIPT.as_bytes());
    for script in [
        SCRIPT.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{SCRIPT}").into_bytes(),
        SCRIPT.trim_end().into(),
        [SCRIPT.as_bytes(), b"# caf\xe9\n"].concat(),
        utf16(SCRIPT, u16::to_le_bytes),
    ] {
        assert_eq!(report_on("train.log", FAILURE.as_bytes(), &script), clean, "{script:?}");
    }
}

#[test]
fn tabs_and_a_declared_encoding_are_understood() {
    let script = b"def mean(losses):\n\treturn sum(losses) / len(losses)\n\n\nprint(mean([]))\n";
    assert_eq!(marked_line(&failed_project().write("train.py", script).check()), "train.py:2");

    let declared =
        b"# -*- coding: shift_jis -*-\ndef mean(losses):\n    return sum(losses) / len(losses)  # \x95\xbd\x8b\xcf\n";
    let log = FAILURE.replace("line 2,", "line 3,").replace("len(losses)", "len(losses)  # 平均");
    assert_says(&Project::new().write("train.py", declared).write("train.log", log).run(&["check"]).stdout, "# 平均");
}

#[test]
fn compressed_input_can_be_piped() {
    let output = Output::of(&mut Project::new().command(&["check", "-"]), &gzip(FAILURE.as_bytes()));
    assert_says(&output.stdout, "ZeroDivisionError");
}

#[test]
fn an_archive_that_was_cut_short_is_read_as_far_as_it_goes() {
    let steps: String = (0..20_000).map(|step| format!("saving {step}\n")).collect();
    let archive = gzip(format!("{FAILURE}{steps}").as_bytes());
    let report = Project::new().write("train.log.gz", &archive[..archive.len() / 2]).check();
    assert_says(notice_about(&report, "train.log.gz"), "read only in part");
    assert_eq!(failed_logs(&report), ["train.log.gz"]);
}

#[test]
fn a_checkpoint_given_as_a_log_points_to_inspect() {
    let output = Project::new().write("model.pt", b"PK\x03\x04...").run(&["check", "model.pt"]);
    assert_eq!(output.code, 2);
    assert_says(&output.stderr, "firstfault inspect");
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_that_is_not_utf8_is_read() {
    use std::os::unix::ffi::OsStrExt;
    let report = Project::new().write(std::ffi::OsStr::from_bytes(b"caf\xe9.log"), FAILURE).check();
    assert_eq!(failed_logs(&report), ["caf\u{fffd}.log"]);
}
