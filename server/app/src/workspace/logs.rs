//! Streams a log's bytes into the engine, decompressing on the way.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use firstfault_engine::attribution::Log;
use firstfault_engine::catalogue::Catalogue;
use firstfault_engine::evidence::logs::LogScan;

use super::archive::{self, Member};
use super::compression::decompressed;
use super::fan_out::{fan_out, read_some};
use super::{Disk, is_log, run_info};

const CHUNK_BYTES: usize = 128 << 10;
/// A short log is done before a thread would pay for itself.
const BYTES_ON_ONE_THREAD: usize = 256 << 10;

pub struct ScannedLog {
    pub log: Log,
    /// Why reading stopped early. What came before it was scanned.
    pub cut_short: Option<io::Error>,
}

/// The log's bytes, decompressed.
pub fn open_log(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(Box::new(decompressed(Disk::open_regular(path)?)?))
}

/// Scans the file as it is now, or each log in it if it is an archive, and advances `progress` by its stored bytes.
pub fn scan_file(
    path: &Path,
    catalogue: &Arc<Catalogue>,
    progress: &indicatif::ProgressBar,
) -> io::Result<Vec<ScannedLog>> {
    let file = Disk::open_regular(path)?;
    let metadata = file.metadata()?;
    if !is_log(path) && archive::is_archive(path) {
        let scanned = scan_archive(path, catalogue);
        progress.inc(metadata.len());
        return scanned;
    }
    // A job that is still running could otherwise keep us reading for ever.
    let mut scanned = scan_stream(path, progress.wrap_read(file.take(metadata.len())), catalogue)?;
    scanned.log.modified = metadata.modified().ok();
    scanned.log.created = metadata.created().ok();
    scanned.log.run = run_info(path);
    Ok(vec![scanned])
}

fn scan_archive(archive: &Path, catalogue: &Arc<Catalogue>) -> io::Result<Vec<ScannedLog>> {
    let mut logs = Vec::new();
    let mut chunk = vec![0; CHUNK_BYTES];
    let outcome = archive::each_log(archive, &mut |Member { path, modified, mut bytes }| {
        let mut scan = LogScan::new(Arc::clone(catalogue));
        let cut_short = loop {
            match read_some(&mut bytes, &mut chunk) {
                Ok(len @ 1..) => scan.feed(&chunk[..len]),
                end => break end.err(),
            }
        };
        let log = Log { path, modified, created: None, summary: Arc::new(scan.finish()), run: None };
        logs.push(ScannedLog { log, cut_short });
        Ok(())
    });
    match (outcome, logs.last_mut()) {
        (Err(error), None) => return Err(error),
        (Err(error), Some(last)) => last.cut_short = Some(error),
        (Ok(()), _) => {}
    }
    Ok(logs)
}

/// Scans a stream to its end.
pub fn scan_stream(name: &Path, stream: impl Read + Send, catalogue: &Arc<Catalogue>) -> io::Result<ScannedLog> {
    let mut text = decompressed(stream)?;
    let mut scan = LogScan::new(Arc::clone(catalogue));
    let cut_short = feed(&mut text, &mut scan).err();
    let summary = Arc::new(scan.finish());
    let log = Log { path: name.to_owned(), modified: Some(SystemTime::now()), created: None, summary, run: None };
    Ok(ScannedLog { log, cut_short })
}

fn feed(text: &mut (impl Read + Send), scan: &mut LogScan) -> io::Result<()> {
    let (mut chunk, mut fed) = (vec![0; CHUNK_BYTES], 0);
    while fed < BYTES_ON_ONE_THREAD {
        let len @ 1.. = read_some(text, &mut chunk)? else { return Ok(()) };
        scan.feed(&chunk[..len]);
        fed += len;
    }
    let (lines, curves) = scan.halves();
    fan_out(text, lines, curves)
}
