//! A fault in a log, joined to the source: its lines, and the load or save that it happened in.

use super::diagnosis::{mark, with_transfer};
use super::frames::{Link, LinkedFrame, Linker};
use std::path::Path;

use firstfault_python::{Site, Statement, StatementKind, WithItem};

use super::{Diagnosis, Location, place};
use crate::attribution::{Fault, Job};
use crate::catalogue::RuleId;
use crate::edits::{Fix, hoist};
use crate::evidence::source::SourceIndex;
use crate::evidence::source::facts::{CallContext, Format, Load, Save};
use crate::evidence::source::path_pattern::Likeness;
use crate::evidence::source::program::Program;
use crate::inputs::Inputs;
use crate::keys::Mismatch;
use crate::terms::{Category, LocationRole};

pub struct Failure<'a> {
    pub(super) inputs: Inputs<'a>,
    pub job: &'a Job,
    pub fault: &'a Fault,
    /// The keys and shapes that the message lists.
    pub mismatch: Mismatch,
    /// The user's lines in the traceback, innermost first.
    frames: Vec<LinkedFrame>,
    /// The file that failed is here, and its line is not.
    pub is_line_gone: bool,
    /// Its name and the line, when that file is surely the same one.
    pub lost_line: Option<(String, String)>,
    pub load: Option<&'a Load>,
    /// The saves that fit `load` best, and how well. Without a load, the save that failed.
    pub saves: Vec<&'a Save>,
    pub likeness: Likeness,
}

impl<'a> Failure<'a> {
    pub(super) fn link(
        job: &'a Job,
        fault: &'a Fault,
        inputs: Inputs<'a>,
        source: impl FnOnce() -> &'a SourceIndex,
    ) -> Self {
        let mut failure = Self {
            inputs,
            job,
            fault,
            mismatch: Mismatch::parse(&fault.root.text),
            frames: Vec::new(),
            is_line_gone: false,
            lost_line: None,
            load: None,
            saves: Vec::new(),
            likeness: Likeness::Different,
        };
        let linker = Linker { inputs, job, frames: &fault.frames };
        for frame in fault.frames.iter().rev() {
            match linker.link(frame) {
                Link::Found(found) => failure.frames.push(found),
                Link::Gone { module, is_same_file } if failure.frames.is_empty() => {
                    let name = module.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
                    failure.lost_line = is_same_file.then(|| (name, frame.source.clone().unwrap_or_default()));
                    failure.is_line_gone = true;
                    return failure;
                }
                _ => {}
            }
        }
        if let Some(line) = failure.line().cloned() {
            failure.find_transfer(&line, source());
        }
        failure
    }

    fn find_transfer(&mut self, line: &Site, source: &'a SourceIndex) {
        let mut loads: Vec<&Load> = source.facts.loads.iter().filter(|load| is_at(load, line)).collect();
        // Of the files that one line may be given, that which the project is seen to write.
        loads
            .sort_by_cached_key(|load| !source.facts.saves.iter().any(|save| SourceIndex::has_the_entries(save, load)));
        self.load = self.best_by_callers(loads.into_iter(), |load| &load.context);
        if let Some(load) = self.load {
            // A line that has changed since may no longer read the path in the log.
            (self.saves, self.likeness) = source.saves_for(load, self.path().filter(|_| self.is_confirmed()));
        } else {
            let saves = source.facts.saves.iter().filter(|save| save.conversion.is_none() && save.call.overlaps(line));
            self.saves.extend(self.best_by_callers(saves, |save| &save.context));
        }
    }

    /// The deepest line of the user's.
    pub fn line(&self) -> Option<&Site> {
        self.frames.first().map(|frame| &frame.line)
    }

    /// The user's lines, innermost first, up to the first that has changed since.
    pub fn confirmed_lines(&self) -> impl Iterator<Item = &Site> {
        self.frames.iter().take_while(|frame| frame.is_confirmed).map(|frame| &frame.line)
    }

    /// The outermost of the user's files in the traceback.
    pub fn script(&self) -> Option<&Path> {
        self.frames.last().map(|frame| frame.line.module.path())
    }

    /// All the user's lines in the traceback, innermost first.
    pub fn lines(&self) -> impl Iterator<Item = &Site> {
        self.frames.iter().map(|frame| &frame.line)
    }

    /// Whether that line is still the one that the traceback echoes.
    pub fn is_confirmed(&self) -> bool {
        self.frames.first().is_some_and(|frame| frame.is_confirmed)
    }

    /// Whether the message was taken for this rule's, at first or in the end.
    pub fn is(&self, rule: RuleId) -> bool {
        self.fault.matched == Some(rule) || self.fault.explanation.rule.is(rule)
    }

    pub fn is_of_curve(&self) -> bool {
        self.fault.matched.is_some_and(crate::curves::is_curve_rule)
    }

    pub fn category(&self) -> Category {
        self.fault.explanation.rule.category
    }

    /// A value that the rule captured from the message, or worked out.
    pub fn value(&self, name: &str) -> Option<&'a str> {
        self.fault.explanation.values.get(name).map(String::as_str)
    }

    pub fn path(&self) -> Option<&'a str> {
        self.value("path")
    }

    /// Whether the exception is of this class, from whichever module.
    pub fn raised(&self, class: &str) -> bool {
        self.fault.exception.as_deref().and_then(|name| name.rsplit('.').next()) == Some(class)
    }

    pub fn passes_through(&self, library_file: &str) -> bool {
        self.fault.frames.iter().any(|frame| frame.path.replace('\\', "/").contains(library_file))
    }

    /// The library calls of the program that failed, among those whose `.name(` has one of the `words`.
    pub fn program(&self, words: &[&str]) -> Program {
        let files: Vec<_> = self.frames.iter().rev().map(|frame| &frame.line.module).collect();
        Program::behind(&files, &self.inputs.sources.project, words)
    }

    /// For a cause that the log has settled: the source is searched only for the place to edit, which may be far away.
    pub fn cured_at(&self, rule: RuleId, call: &Site, label: &str, fix: Fix) -> Diagnosis {
        let is_elsewhere = self.line().is_none_or(|line| !call.overlaps(line));
        Diagnosis::new(rule, call).unproven().related(is_elsewhere.then_some(call), label).with_fix(fix)
    }

    /// The frame, and then a check's marks. The load and its saves are added where the check has marked neither.
    pub fn marks(&self, mut own: Vec<Location>) -> Vec<Location> {
        let Some(line) = self.line() else { return own };
        let label = if self.fault.explanation.rule.silent_culprit {
            "the other ranks waited here"
        } else if self.is(RuleId::JobHung) || self.is(RuleId::HangUntilInterrupt) {
            "stuck here"
        } else if self.is(RuleId::JobBusy) || self.is(RuleId::RankLate) {
            "was here when the stacks were taken"
        } else if self.is_confirmed() {
            "raised here"
        } else if self.fault.frames.iter().all(|frame| frame.source.is_none()) {
            "the stack ends here, by its line number"
        } else {
            "probably raised here: this line differs from the one in the log"
        };
        let frame = Location {
            role: LocationRole::Frame,
            file: line.module.file().clone(),
            range: line.range.clone(),
            label: label.to_owned(),
        };
        let has_transfer = own.iter().any(|mark| matches!(mark.role, LocationRole::Load | LocationRole::Save));
        let applied = self.load.into_iter().flat_map(|load| &load.applies).find(|apply| apply.call.overlaps(line));
        if let Some(apply) = applied.filter(|_| !has_transfer) {
            mark(&mut own, LocationRole::Load, &apply.call, "applied here");
        }
        let mut rest = if has_transfer { own } else { with_transfer(own, self.load, self.likely_saves()) };
        if self.load.is_some_and(|load| !load.call.overlaps(line) && applied.is_none()) {
            mark(&mut rest, LocationRole::Load, line, "opened here");
        }
        [vec![frame], rest].concat()
    }

    /// None is marked where several fit only loosely.
    fn likely_saves(&self) -> &[&'a Save] {
        let Some(load) = self.load else { return &self.saves };
        let is_sole = |save: &&Save| {
            save.call == self.saves[0].call && (save.format == load.format || load.format == Format::Safetensors)
        };
        let is_own_with_the_keys =
            |save: &&Save| save.context.script == load.context.script && SourceIndex::has_the_entries(save, load);
        let is_sure = self.likeness >= Likeness::Probable
            || self.saves.iter().all(is_sole)
            || self.saves.iter().all(is_own_with_the_keys);
        if is_sure { &self.saves } else { &[] }
    }

    /// Names the saves that fit too loosely to be marked.
    pub fn unmarked_saves(&self) -> Option<String> {
        const MOST: usize = 5;
        let load = self.load.filter(|_| self.likely_saves().is_empty() && self.category() == Category::Checkpoint)?;
        let mut places: Vec<String> = self
            .saves
            .iter()
            .filter(|save| save.format == load.format && !save.is_data)
            .map(|save| place(&save.call))
            .collect();
        places.sort();
        places.dedup();
        let more = if places.len() > MOST { ", or another" } else { "" };
        places.truncate(MOST);
        (places.len() > 1).then(|| format!("the file may have been written at {}{more}", places.join(" or ")))
    }

    /// One call may be reached in several ways. The traceback's outer frames tell which was taken.
    fn best_by_callers<T>(
        &self,
        candidates: impl Iterator<Item = &'a T>,
        context: fn(&T) -> &CallContext,
    ) -> Option<&'a T> {
        candidates.min_by_key(|candidate| {
            let context = context(candidate);
            let is_in_traceback = |caller: &&Site| self.frames.iter().any(|frame| caller.overlaps(&frame.line));
            let is_from_script = self.script() == Some(&context.script);
            std::cmp::Reverse((is_from_script, context.callers.iter().filter(is_in_traceback).count()))
        })
    }
}

/// The line reads the file, opens it for the read, or applies what was read.
fn is_at(load: &Load, line: &Site) -> bool {
    let opens_it = |item: &WithItem| {
        // `with file as stream`, where the file opens only now.
        let is_named = item.site.text().chars().all(|letter| letter.is_alphanumeric() || "_ ".contains(letter));
        item.site.overlaps(line) && (hoist::opens_a_file(item) || is_named)
    };
    let is_in_open =
        |block: &Statement| matches!(&block.kind, StatementKind::With { items } if items.iter().any(opens_it));
    load.call.overlaps(line)
        || load.applies.iter().any(|apply| apply.call.overlaps(line))
        || (load.call.is_in_file_of(line) && load.call.statements().iter().any(is_in_open))
}
