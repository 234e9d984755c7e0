//! Random access to the lines of a log that was streamed: a sparse index, built as the bytes pass.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use firstfault_engine::display_line;
use memchr::{memchr_iter, memmem, memrchr};

use super::origin::Origin;
use crate::threads::lock;

/// The distance between index entries, which bounds what finding one line costs.
const MARK_BYTES: usize = 32 << 10;
/// How much of each end of the text is remembered, to tell a file that grew from one that was rewritten.
const FINGERPRINT_BYTES: usize = 512;
/// A document holds a log up to this size whole, and of a longer one the lines around its failures.
const WHOLE_DOCUMENT_BYTES: u64 = 8 << 20;
const CONTEXT_LINES: u64 = 500;
const DOCUMENT_LINE_BYTES: usize = 64 << 10;

/// One line as it stands in the log, colour codes and redraws included. Of a very long one, only the end.
#[derive(Debug, PartialEq)]
pub struct LogLine {
    pub text: String,
    /// The carriage returns before `text` that no line feed follows. Some editors start a new line at each.
    pub returns_before: u64,
}

/// What lies before one offset.
#[derive(Clone, Copy, Default)]
struct Mark {
    offset: u64,
    newlines: u64,
    lone_returns: u64,
    ends_in_return: bool,
}

impl Mark {
    fn after(self, bytes: &[u8]) -> Self {
        let Some(&last) = bytes.last() else { return self };
        let returns = memchr_iter(b'\r', bytes).count();
        let split_pair = self.ends_in_return && bytes[0] == b'\n';
        let pairs = if returns == 0 { 0 } else { memmem::find_iter(bytes, b"\r\n").count() };
        Self {
            offset: self.offset + bytes.len() as u64,
            newlines: self.newlines + memchr_iter(b'\n', bytes).count() as u64,
            lone_returns: self.lone_returns + (returns - pairs) as u64 - u64::from(split_pair),
            ends_in_return: last == b'\r',
        }
    }
}

#[derive(Default)]
struct Index {
    marks: Vec<Mark>,
    end: Mark,
    head: Vec<u8>,
    tail: Vec<u8>,
    finished_lines: HashMap<u64, Arc<LogLine>>,
}

/// The part of a log that has been read. A log that starts over gets a new one.
pub struct LogText {
    origin: Origin,
    index: Mutex<Index>,
}

impl LogText {
    pub fn new(origin: Origin) -> Self {
        Self { origin, index: Mutex::default() }
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn size(&self) -> u64 {
        lock(&self.index).end.offset
    }

    /// Takes note of the log's next bytes.
    pub fn record(&self, bytes: &[u8]) {
        let index = &mut *lock(&self.index);
        for piece in bytes.chunks(MARK_BYTES) {
            if index.marks.last().is_none_or(|mark| index.end.offset - mark.offset >= MARK_BYTES as u64) {
                index.marks.push(index.end);
            }
            index.end = index.end.after(piece);
        }
        index.head.extend(bytes.iter().take(FINGERPRINT_BYTES - index.head.len()));
        keep_last(&mut index.tail, bytes, FINGERPRINT_BYTES);
    }

    /// Whether the log still begins with the bytes that were recorded, judged by both their ends.
    pub fn is_intact(&self) -> io::Result<bool> {
        let (head, tail, size) = {
            let index = lock(&self.index);
            (index.head.clone(), index.tail.clone(), index.end.offset)
        };
        Ok(self.origin.read_at(0, head.len() as u64)? == head
            && self.origin.read_at(size - tail.len() as u64, tail.len() as u64)? == tail)
    }

    /// Counts from 1. `None` when the line is gone, or when its bytes say nothing about an editor's columns.
    pub fn line(&self, number: u64) -> Option<Arc<LogLine>> {
        let (start, end) = {
            let index = lock(&self.index);
            if let Some(line) = index.finished_lines.get(&number) {
                return Some(line.clone());
            }
            let is_utf16 = index.head.starts_with(b"\xff\xfe") || index.head.starts_with(b"\xfe\xff");
            if is_utf16 || self.origin.is_compressed() {
                return None;
            }
            // The line ends between two marks. One mark further back shows its start too, unless it is very long.
            let next = index.marks.partition_point(|mark| mark.newlines < number);
            (*index.marks.get(next.saturating_sub(2))?, *index.marks.get(next).unwrap_or(&index.end))
        };
        let window = self.origin.read_at(start.offset, end.offset - start.offset).ok()?;
        let newline = memchr_iter(b'\n', &window).nth(number.checked_sub(start.newlines + 1)? as usize);
        let line_end = newline.unwrap_or(window.len());
        let line_start = memrchr(b'\n', &window[..line_end]).map_or(0, |at| at + 1);
        let text = String::from_utf8_lossy(&window[line_start..line_end]);
        let line = Arc::new(LogLine {
            text: text.trim_start_matches('\u{feff}').trim_end_matches('\r').to_owned(),
            returns_before: start.after(&window[..line_start]).lone_returns,
        });
        if newline.is_some() {
            lock(&self.index).finished_lines.insert(number, line.clone());
        }
        Some(line)
    }

    /// The log as people would read it. Lines that are left out stay as blank ones, so that line numbers hold.
    pub fn document(&self, lines_of_interest: &[u64]) -> io::Result<String> {
        let end = lock(&self.index).end;
        let last = end.newlines + 1;
        let mut centres = [&[1, last], lines_of_interest].concat();
        centres.sort_unstable();
        let reach = if end.offset <= WHOLE_DOCUMENT_BYTES { last } else { CONTEXT_LINES };

        let mut document = String::new();
        let mut next = 1;
        for centre in centres {
            let lines = centre.saturating_sub(reach).max(next)..=(centre + reach).min(last);
            if lines.is_empty() {
                continue;
            }
            if *lines.start() > next {
                document += &format!("[lines {next} to {} are left out]", lines.start() - 1);
                document += &"\n".repeat((lines.start() - next) as usize);
            }
            next = lines.end() + 1;
            self.append_lines(lines, &mut document)?;
        }
        document.pop();
        Ok(document)
    }

    fn append_lines(&self, lines: RangeInclusive<u64>, document: &mut String) -> io::Result<()> {
        let start = {
            let marks = &lock(&self.index).marks;
            let next = marks.partition_point(|mark| mark.newlines + 1 < *lines.start());
            marks.get(next.saturating_sub(1)).copied().unwrap_or_default()
        };
        let mut reader = BufReader::new(self.origin.open_at(start.offset)?);
        for _ in start.newlines + 1..*lines.start() {
            reader.skip_until(b'\n')?;
        }
        for _ in lines {
            *document += &display_line(&read_line_end(&mut reader)?);
            document.push('\n');
        }
        Ok(())
    }
}

/// A progress bar can make one line of gigabytes, and what matters is at its end.
fn read_line_end(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut line, mut piece) = (Vec::new(), Vec::new());
    while reader.take(DOCUMENT_LINE_BYTES as u64).read_until(b'\n', &mut piece)? > 0 {
        let is_finished = piece.pop_if(|byte| *byte == b'\n').is_some();
        keep_last(&mut line, &piece, DOCUMENT_LINE_BYTES);
        piece.clear();
        if is_finished {
            break;
        }
    }
    Ok(line)
}

fn keep_last(kept: &mut Vec<u8>, more: &[u8], limit: usize) {
    kept.extend_from_slice(&more[more.len().saturating_sub(limit)..]);
    kept.drain(..kept.len().saturating_sub(limit));
}

#[cfg(test)]
mod tests {
    use super::super::origin::Spool;
    use super::*;

    fn text_of(bytes: &[u8], chunk: usize) -> LogText {
        let spool = Spool::new();
        spool.append(bytes).unwrap();
        let text = LogText::new(Origin::Stream(spool));
        bytes.chunks(chunk).for_each(|piece| text.record(piece));
        text
    }

    #[test]
    fn finds_lines_and_counts_lone_returns_however_the_bytes_came() {
        let log: String = (1..=20_000).map(|number| format!("10%\rline {number}\r\n")).collect();
        for chunk in [1, 4099, log.len()] {
            let text = text_of(log.as_bytes(), chunk);
            for number in [1, 2, 2_255, 19_999, 20_000] {
                let expected = LogLine { text: format!("10%\rline {number}"), returns_before: number - 1 };
                assert_eq!(*text.line(number).unwrap(), expected);
            }
        }
    }

    #[test]
    fn keeps_the_end_of_an_endless_line() {
        let text = text_of(format!("start\n{}ValueError: x", "42%\r".repeat(100_000)).as_bytes(), 1 << 16);
        let line = text.line(2).unwrap();
        assert!(line.text.ends_with("\rValueError: x") && line.text.len() <= 4 * MARK_BYTES);
        assert_eq!(line.returns_before + line.text.matches('\r').count() as u64, 100_000);
        assert_eq!(text.document(&[]).unwrap(), "start\nValueError: x");
    }

    #[test]
    fn a_long_document_keeps_its_line_numbers() {
        let log: String = (1..=90_000).map(|number| format!("\x1b[31m{number:>100}\x1b[0m\n")).collect();
        let document = text_of(log.as_bytes(), 1 << 16).document(&[40_000]).unwrap();
        let lines: Vec<_> = document.lines().map(str::trim).collect();
        assert_eq!((lines[0], lines[39_999], lines[89_999]), ("1", "40000", "90000"));
        assert_eq!((lines[501], lines[502]), ("[lines 502 to 39499 are left out]", ""));
    }
}
