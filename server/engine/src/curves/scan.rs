//! Sorts a log's readings into tracks, and boils them down at its end.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

use firstfault_logs::{FileLines, MetricReader, Milestone, MilestoneKind, Reading, Report, Writer};

use super::level::median;
use super::symptoms::{self, Finding};
use super::track::{Place, Room, Sample, Track};
use super::{Curves, Latest, Mark, MarkKind, Metric, Point, Series};

/// The first tracks are kept in detail. Those of further ranks only need to show a NaN or a slow rank.
const DETAILED_TRACKS: usize = 24;
const DETAILED: Room = Room { history: 1024, recent: 64 };
const BRIEF: Room = Room { history: 12, recent: 8 };
const MOST_TRACKS: usize = 1024;
const MOST_MILESTONES: usize = 64;
const CHART_POINTS: usize = 240;
/// Fewer make no curve: a loss in a list of settings is one reading.
const LEAST_READINGS: u64 = 3;
const READINGS_FOR_PACE: u64 = 10;

/// Takes a log's raw bytes, in chunks of any size.
#[derive(Clone, Debug, Default)]
pub struct CurveScan {
    reader: MetricReader,
    tracks: Tracks,
}

#[derive(Clone, Debug, Default)]
struct Tracks {
    all: Vec<Track>,
    places: HashMap<(u64, Writer), usize>,
    /// Of the training track that was added to last.
    last_place: Option<usize>,
    milestones: VecDeque<Milestone>,
    /// For the line of a save, the step that each of the first tracks had reached.
    steps_at_saves: HashMap<u64, Vec<Option<u64>>>,
    resumed_at: Option<u64>,
    is_reinforcement: bool,
}

/// All that is kept of one log's curves.
#[derive(Clone, Debug, Default)]
pub(crate) struct LogCurves {
    series: Vec<(Metric, String, Arc<[Point]>)>,
    /// Of the main curve.
    pub readings: u64,
    pub findings: Vec<Finding>,
    pub milestones: Vec<Milestone>,
    /// The main curve's step at each of them, which may not be among its points.
    milestone_steps: Vec<Option<u64>>,
    /// One for each writer of a training loss.
    pub paces: Vec<RankPace>,
}

#[derive(Clone, Debug)]
pub(crate) struct RankPace {
    pub writer: Writer,
    pub line: u64,
    pub text: Arc<str>,
    pub last_finite: Option<Place>,
    /// Medians, in seconds.
    pub step_time: Option<f64>,
    pub data_time: Option<f64>,
}

impl CurveScan {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.reader.feed(bytes, &mut |report| self.tracks.add(report));
    }

    /// Whether any further line may change the curves.
    pub(crate) fn may_have_curve(&self) -> bool {
        self.reader.has_met_loss()
    }

    pub(crate) fn finish(self, file_lines: &FileLines) -> LogCurves {
        let Self { reader, mut tracks } = self;
        reader.finish(&mut |report| tracks.add(report));
        tracks.all.iter_mut().for_each(Track::settle);
        let main =
            tracks.all.iter().filter(|track| track.count >= LEAST_READINGS).rev().max_by_key(|track| weight(track));
        let mut findings = symptoms::find(&tracks.all, main, tracks.is_reinforcement);
        let series = main.map(|main| series(main, &findings, file_lines)).unwrap_or_default();
        findings.iter_mut().for_each(|finding| finding.line = file_lines.of(finding.line));
        let main_place = main.and_then(|main| tracks.all.element_offset(main));
        let step_at = |milestone: &Milestone| *tracks.steps_at_saves.get(&milestone.line)?.get(main_place?)?;
        let milestone_steps = tracks.milestones.iter().map(step_at).collect();
        tracks.milestones.iter_mut().for_each(|milestone| milestone.line = file_lines.of(milestone.line));
        let is_like_main = |track: &&Track| main.is_some_and(|main| main.form.id == track.form.id);
        let paces = tracks.all.iter().filter(is_like_main).filter_map(|track| pace(track, file_lines)).collect();
        let readings = main.map_or(0, |main| main.count);
        LogCurves { series, readings, findings, milestones: tracks.milestones.into(), milestone_steps, paces }
    }
}

impl Tracks {
    fn add(&mut self, report: Report) {
        match report {
            Report::Loss(reading) => self.add_reading(reading),
            Report::Beside(writer, values) => {
                let track = self.last_place.map(|place| &mut self.all[place]).filter(|track| track.writer == writer);
                track.into_iter().for_each(|track| track.add_beside(&values));
            }
            Report::Milestone(milestone) => self.add_milestone(milestone),
            Report::Stage => self.all.iter_mut().for_each(Track::begin_stage),
            Report::Reinforcement => self.is_reinforcement = true,
        }
    }

    fn add_reading(&mut self, reading: Reading) {
        let key = (reading.form.id, reading.writer.clone());
        let most = if reading.loss.is_finite() { MOST_TRACKS } else { 2 * MOST_TRACKS };
        let place = match self.places.get(&key) {
            Some(&place) => place,
            None if self.all.len() >= most => return,
            None => {
                let is_detailed = self.all.len() < DETAILED_TRACKS
                    || self.all.len() < 4 * DETAILED_TRACKS && self.all.iter().all(|track| track.form.id != key.0);
                self.all.push(Track::new(&reading, if is_detailed { DETAILED } else { BRIEF }));
                *self.places.entry(key).or_insert(self.all.len() - 1)
            }
        };
        if !reading.form.is_validation {
            self.last_place = Some(place);
        }
        self.all[place].add(reading, self.resumed_at);
    }

    fn add_milestone(&mut self, milestone: Milestone) {
        if milestone.kind == MilestoneKind::Resume {
            self.resumed_at = Some(milestone.line);
        }
        // Each rank may say so, and one save often takes two lines.
        let is_repeat = self.milestones.back().is_some_and(|last| {
            let is_same_path = last.path == milestone.path || milestone.path.is_none();
            last.kind == milestone.kind && is_same_path && milestone.line - last.line <= 1
        });
        if !is_repeat {
            if milestone.kind == MilestoneKind::Save {
                let steps = self.all.iter().take(DETAILED_TRACKS).map(Track::current_step).collect();
                self.steps_at_saves.insert(milestone.line, steps);
            }
            self.milestones.push_back(milestone);
        }
        if self.milestones.len() > MOST_MILESTONES
            && let Some(dropped) = self.milestones.remove(self.least_needed_milestone())
        {
            self.steps_at_saves.remove(&dropped.line);
        }
    }

    /// The oldest, unless it is the last before the loss broke.
    fn least_needed_milestone(&self) -> usize {
        let training = self.all.iter().filter(|track| !track.form.is_validation);
        let onset = training.filter_map(|track| Some(track.not_finite.first.as_ref()?.line)).min();
        if onset.is_some_and(|onset| self.milestones[1].line > onset) { MOST_MILESTONES - 1 } else { 0 }
    }
}

/// The main curve is a training loss, with the most readings. Ranks have about as many each, and the first is taken.
fn weight(track: &Track) -> impl Ord + use<> {
    let numbers =
        track.last().map(|last| [last.values.learning_rate, last.values.gradient_norm].iter().flatten().count());
    let rank = track.writer.rank.or(track.writer.local_rank).or(track.writer.task);
    let size = track.count.ilog2() + u32::from(track.form.is_whole);
    (!track.form.is_validation, rank.unwrap_or(0) == 0, size, numbers, track.count)
}

fn series(main: &Track, findings: &[Finding], file_lines: &FileLines) -> Vec<(Metric, String, Arc<[Point]>)> {
    let samples = main.samples();
    let span = samples.first().zip(samples.last()).map_or(0, |(first, last)| last.step.saturating_sub(first.step));
    let (gap, mut next) = (span.div_ceil(CHART_POINTS as u64).max(1), 0);
    let mut shown: Vec<&Sample> = Vec::new();
    for (at, sample) in samples.iter().enumerate() {
        let is_marked = findings.iter().any(|finding| finding.line == sample.line)
            || main.resumption.as_ref().and_then(|it| it.after.first()).is_some_and(|first| first.line == sample.line);
        if sample.step >= next || is_marked || at + 1 == samples.len() {
            next = sample.step.saturating_add(gap);
            shown.push(sample);
        }
    }
    type Pick = fn(&Sample) -> Option<f64>;
    let metrics: [(Metric, &str, Pick); 5] = [
        (Metric::Loss, &main.form.name, |sample| {
            Some(if sample.loss == 0.0 && sample.is_broken() { f64::NAN } else { sample.loss })
        }),
        (Metric::GradientNorm, "gradient norm", |sample| sample.values.gradient_norm),
        (Metric::LearningRate, "learning rate", |sample| sample.values.learning_rate),
        (Metric::StepTime, "step time", |sample| sample.values.step_time),
        (Metric::Memory, "memory", |sample| Some(sample.values.memory?.amount)),
    ];
    let is_clock = main.time_moves.are_mostly_rises();
    let all = metrics.into_iter().filter(|(metric, ..)| *metric != Metric::StepTime || !is_clock).map(
        |(metric, name, pick)| {
            let point = |sample: &&Sample| {
                Some(Point { step: sample.step, value: pick(sample)?, line: file_lines.of(sample.line) })
            };
            (metric, name.to_owned(), shown.iter().filter_map(point).collect::<Arc<[Point]>>())
        },
    );
    all.filter(|(.., points)| !points.is_empty()).collect()
}

fn pace(track: &Track, file_lines: &FileLines) -> Option<RankPace> {
    let (samples, last) = (track.samples(), track.last()?);
    let usual = |pick: fn(&Sample) -> Option<f64>| {
        let times = Vec::from_iter(samples.iter().filter_map(|sample| pick(sample)));
        Some(median(&times)).filter(|time| time.is_finite() && track.count >= READINGS_FOR_PACE)
    };
    Some(RankPace {
        writer: track.writer.clone(),
        line: file_lines.of(last.line),
        text: Arc::clone(&last.text),
        last_finite: track.last_finite().map(Sample::place),
        step_time: usual(|sample| sample.values.step_time).filter(|_| !track.time_moves.are_mostly_rises()),
        data_time: usual(|sample| sample.values.data_time),
    })
}

impl LogCurves {
    /// For a chart, with no onset marked yet.
    pub fn drawn(&self, path: &Path) -> Curves {
        let series = self.series.iter().map(|(metric, name, points)| Series {
            metric: *metric,
            name: name.clone(),
            path: path.to_owned(),
            points: Arc::clone(points),
        });
        let losses = self.series.first().map_or(&[][..], |(.., points)| points);
        let marks = self.milestones.iter().zip(&self.milestone_steps).filter_map(|(milestone, step)| {
            let Milestone { kind, line, path: named } = milestone;
            let next = losses.partition_point(|point| point.line <= *line);
            let (kind, point, word) = match kind {
                MilestoneKind::Save => (MarkKind::Checkpoint, losses.get(next.checked_sub(1)?)?, "saved"),
                MilestoneKind::Resume => (MarkKind::Resume, losses.get(next)?, "resumed"),
            };
            let label = named.as_ref().map_or_else(|| word.to_owned(), |named| format!("{word}: {named}"));
            Some(Mark { kind, step: step.unwrap_or(point.step), path: path.to_owned(), line: *line, label })
        });
        let latest = losses.last().map(|last| Latest { step: last.step, loss: last.value });
        Curves { series: series.collect(), marks: marks.collect(), latest }
    }
}
