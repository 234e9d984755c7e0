//! Recognition: streams one log's bytes into a compact summary, in bounded memory.
//!
//! A [`LoggedError`] is an error with the rule that knows it. A [`Fact`] is what a launcher or NCCL said about the job.
//! Nothing here decides what failed: a late line can change that, so it is left to attribution.

mod collectives;
mod complaint;
mod error;
mod facts;
mod fragment;
mod last_words;
mod launchers;
mod outline;
mod pace;
mod store;

use std::sync::Arc;

use firstfault_logs::{
    Assembler, FileLines, Form, FormReader, Line, Reader, Record, TRACEBACK_LITERALS, Triggers, Unreadable,
};
use firstfault_logs::{DUMP_LITERALS, Dump, DumpReader};

use crate::catalogue::Catalogue;
use crate::curves::{CurveScan, LogCurves};
use complaint::ComplaintWatch;
use facts::FactReader;
use fragment::Fragment;
use last_words::LastWordsReader;
use store::Store;

pub(crate) use collectives::Work;
pub(crate) use complaint::Complaint;
pub(crate) use error::{LoggedError, subject_frames};
pub(crate) use facts::{Fact, LoggedFact};
pub(crate) use last_words::{LastWords, SaidLine};
pub(crate) use launchers::{Exit, Launcher};
pub(crate) use outline::Outline;

/// Steps after an error that show that the job went on. One more step may already have been under way.
pub(crate) const STEPS_TO_SURVIVE: u64 = 2;

/// Starts the line with which `run --stop-on` notes that it ends the job. The rule's id follows.
pub const STOP_MARK: &str = "firstfault run: ending the job on ";

/// All that attribution needs from one log.
#[derive(Clone, Debug, Default)]
pub struct LogSummary {
    /// In the order of their lines, as are the facts.
    pub(crate) errors: Vec<LoggedError>,
    pub(crate) facts: Vec<LoggedFact>,
    pub(crate) outline: Outline,
    pub(crate) curves: LogCurves,
    /// In the order of their lines.
    pub(crate) last_words: Vec<LastWords>,
    /// The stacks that were taken while the job lived, oldest first.
    pub(crate) dumps: Vec<Dump>,
    /// The rule on which `run` ended the job. What the job printed as it was ended is not read.
    pub(crate) stopped_on: Option<String>,
    /// A few pasted lines, not a job's output.
    pub(crate) is_fragment: bool,
    /// The lines where a line or a message was too long to keep whole.
    pub(crate) cut_lines: Vec<u64>,
    /// How many distinct errors were forgotten to bound memory.
    pub(crate) forgotten: u64,
    pub(crate) file_lines: FileLines,
    pub(crate) unreadable: Option<Unreadable>,
}

/// Takes raw bytes, already decompressed, in chunks of any size. Handles UTF-16 and byte-order marks itself.
#[derive(Clone, Debug)]
pub struct LogScan {
    reader: Reader,
    form: FormReader,
    collector: Collector,
    complaint_watch: ComplaintWatch,
    curves: CurveScan,
}

impl LogScan {
    pub fn new(catalogue: Arc<Catalogue>) -> Self {
        Self {
            reader: Reader::new(triggers_for(&catalogue)),
            form: FormReader::default(),
            collector: Collector::new(catalogue),
            complaint_watch: ComplaintWatch::default(),
            curves: CurveScan::default(),
        }
    }

    /// Like [`Self::feed`] for the rest of a log, on two threads. Each half is to be given every byte. The revision
    /// does not follow them.
    pub fn halves(&mut self) -> (impl FnMut(&[u8]), impl FnMut(&[u8]) + Send) {
        let Self { reader, form, collector, curves, .. } = self;
        let feed_lines = |bytes: &[u8]| {
            reader.feed(bytes, &mut |line| collector.read(line));
            form.feed(bytes);
        };
        (feed_lines, |bytes: &[u8]| curves.feed(bytes))
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.curves.feed(bytes);
        self.reader.feed(bytes, &mut |line| self.collector.read(line));
        self.form.feed(bytes);
        // A shell's bare `Killed` is no trigger for the line itself, so reading it moves no revision.
        let may_matter = self.complaint_watch.has_news(bytes)
            || self.form.is_keeping_all()
            || self.reader.has_pending_trigger()
            || bytes.trim_ascii_end().ends_with(b"Killed")
            || self.collector.dumps.is_undecided(self.collector.outline.end)
            || self.collector.is_undecided();
        self.collector.revision += u64::from(!bytes.is_empty() && may_matter);
    }

    /// Whether any further line may change the curves, and with them the verdict.
    pub fn may_have_curve(&self) -> bool {
        self.curves.may_have_curve()
    }

    /// Changes whenever the errors could give another verdict, so followers can skip needless analyses.
    pub fn revision(&self) -> u64 {
        self.collector.revision
    }

    /// The summary if the log ended here. More bytes may still be fed.
    pub fn snapshot(&self) -> LogSummary {
        self.clone().finish()
    }

    pub fn finish(mut self) -> LogSummary {
        match std::mem::take(&mut self.form).finish() {
            Form::Plain => self.finish_lines(FileLines::default()),
            Form::Converted { text, lines } => {
                let mut scan = Self::new(self.collector.catalogue);
                scan.reader.feed(text.as_bytes(), &mut |line| scan.collector.read(line));
                scan.curves.feed(text.as_bytes());
                scan.finish_lines(lines)
            }
            Form::Unreadable(why) => {
                let summary = self.finish_lines(FileLines::default());
                let is_log_all_the_same = match why {
                    Unreadable::Archive | Unreadable::TooLarge => false,
                    Unreadable::Binary => !summary.errors.is_empty() || summary.outline.end.steps >= STEPS_TO_SURVIVE,
                    // A history of losses, such as `trainer_state.json`.
                    Unreadable::JsonWithoutMessages if summary.curves.readings > 0 => true,
                    // A traceback is one in any wrapping.
                    _ => summary.errors.iter().any(|error| !error.frames.is_empty()),
                };
                if is_log_all_the_same {
                    return summary;
                }
                LogSummary { unreadable: Some(why), ..LogSummary::default() }
            }
        }
    }

    fn finish_lines(self, file_lines: FileLines) -> LogSummary {
        let Self { reader, mut collector, curves, .. } = self;
        let cut_lines = reader.finish(&mut |line| collector.read(line));
        LogSummary { curves: curves.finish(&file_lines), file_lines, ..collector.finish(cut_lines) }
    }
}

#[derive(Clone, Debug)]
struct Collector {
    catalogue: Arc<Catalogue>,
    assembler: Assembler,
    completed: Vec<Record>,
    store: Store,
    facts: FactReader,
    outline: Outline,
    fragment: Fragment,
    last_words: LastWordsReader,
    dumps: DumpReader,
    stopped_on: Option<String>,
    revision: u64,
    /// The steps that had been reported at the last line with a trigger.
    steps_at_trigger: Option<u64>,
}

impl Collector {
    fn new(catalogue: Arc<Catalogue>) -> Self {
        Self {
            catalogue,
            assembler: Assembler::default(),
            completed: Vec::new(),
            store: Store::default(),
            facts: FactReader::default(),
            outline: Outline::default(),
            fragment: Fragment::default(),
            last_words: LastWordsReader::default(),
            dumps: DumpReader::default(),
            stopped_on: None,
            revision: 0,
            steps_at_trigger: None,
        }
    }

    /// Returns whether the lines after this one are wanted.
    fn read(&mut self, mut line: Line<'_>) -> bool {
        self.revision += u64::from(line.triggered || self.is_undecided() || self.fragment.is_one(&self.outline));
        if line.triggered {
            self.steps_at_trigger = Some(line.at.steps);
            self.stopped_on = self.stopped_on.take().or_else(|| line.text.strip_prefix(STOP_MARK).map(str::to_owned));
        }
        if self.stopped_on.is_some() {
            return false;
        }
        self.outline.read(&line);
        self.revision += u64::from(self.dumps.is_undecided(line.at));
        if self.dumps.read(&line) {
            return true;
        }
        self.fragment.read(&line);
        self.facts.read(&line);
        self.outline.set_world_size(self.facts.world_size());
        // torchrun's summary repeats a recorded traceback under its worker's rank.
        if let Some(rank) = self.facts.rank_of_quoted_traceback() {
            (line.writer.rank, line.hooked) = (Some(rank), true);
        }
        let in_traceback = self.assembler.push(&line, &mut self.completed);
        self.keep_completed();
        if self.facts.has_ended_worker_on(line.at.line) {
            self.last_words.part(line.at);
        } else {
            self.last_words.read(&line, in_traceback && self.assembler.is_in_traceback(&line.writer));
        }
        in_traceback
    }

    /// Whether further lines may show that the last error was survived.
    fn is_undecided(&self) -> bool {
        let may_have_error = !self.store.is_empty() || !self.assembler.is_empty();
        may_have_error && self.steps_at_trigger.is_some_and(|steps| self.outline.end.steps < steps + STEPS_TO_SURVIVE)
    }

    fn keep_completed(&mut self) {
        for record in self.completed.drain(..) {
            self.store.keep(record, &self.catalogue);
        }
    }

    fn finish(mut self, mut cut_lines: Vec<u64>) -> LogSummary {
        self.assembler.close_all(&mut self.completed);
        self.keep_completed();
        cut_lines.extend(&self.store.cut_lines);
        let forgotten = self.store.forgotten;
        let mut errors = self.store.into_errors(&self.catalogue);
        let is_fragment = self.fragment.is_one(&self.outline);
        if is_fragment && errors.iter().all(|error| error.rule.is_none()) {
            errors.extend(self.fragment.recognise(&self.catalogue));
        }
        errors.sort_by_key(|error| error.at.line);
        let last_words = self.last_words.finish(&self.catalogue);
        LogSummary {
            errors,
            facts: self.facts.finish(),
            outline: self.outline,
            last_words,
            dumps: self.dumps.finish(),
            stopped_on: self.stopped_on,
            is_fragment,
            cut_lines,
            forgotten,
            ..LogSummary::default()
        }
    }
}

fn triggers_for(catalogue: &Catalogue) -> Arc<Triggers> {
    let build = || {
        let mut literals: Vec<&str> = TRACEBACK_LITERALS.iter().copied().chain(facts::literals()).collect();
        literals.extend(catalogue.line_literals());
        literals.extend(launchers::BARE_SIGNALS);
        literals.extend(DUMP_LITERALS.into_iter().chain([STOP_MARK]));
        Arc::new(Triggers::new(literals))
    };
    Arc::clone(catalogue.log_triggers.get_or_init(build))
}
