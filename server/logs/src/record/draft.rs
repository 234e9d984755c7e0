//! One writer's unfinished record.

use std::sync::Arc;

use super::frame::{self, RichBox};
use super::message::{self, Message};
use super::shape::{self, Shape};
use super::{Exception, Frame, Kind, Lead, Owner, Record, overlap};
use crate::line::{Line, Writer};
use crate::text::{indent, number, skip_one_space};

/// Other processes' lines that may fall inside a stack, and between the links of a chain.
const MOST_STRAYS_IN_STACK: u32 = 50;
const MOST_STRAYS_AFTER: u32 = 3;
const MOST_FRAMES: usize = 4000;
const MOST_EXCEPTIONS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Taken {
    Yes,
    /// The line is another process's, and the record may go on.
    No,
    /// The record ended before the line.
    Closed,
}

#[derive(Clone, Debug)]
enum Phase {
    /// Reading frames, until the exception that ends them.
    Stack,
    Message(Message),
    /// Reading frames that follow their message. A crash lists every thread, and only the current one counts.
    Trailer {
        wanted: bool,
        has_current_thread: bool,
    },
    /// After a message, where only a link can continue the record.
    Ended,
    /// A further traceback was announced.
    Linked,
}

#[derive(Clone, Debug)]
enum Style {
    Python,
    /// An exception group, drawn with a gutter.
    Group,
    Notebook,
    Rich(RichBox),
}

#[derive(Clone, Debug)]
pub(super) struct Draft {
    record: Record,
    first_line: u64,
    phase: Phase,
    style: Style,
    /// The frames of the exception being read, or of all of them once the record is garbled.
    frames: Vec<Frame>,
    frame_indent: usize,
    expects_source: bool,
    parent: Option<usize>,
    owner: Owner,
    /// The tracebacks that have begun and not ended. More than one means that processes overlap.
    unfinished: u32,
    strays: u32,
}

impl Draft {
    pub(super) fn open(line: &Line<'_>, text: &str, shape: &Shape<'_>, lead: impl Fn() -> Lead) -> Option<Self> {
        let lead = match shape {
            // faulthandler's frames without their message are a dump on request, not a failure.
            Shape::Frame(frame) if !frame.function.is_empty() && !text.contains(", in ") => return None,
            Shape::Header { .. } | Shape::Frame(_) => lead(),
            Shape::Opener(kind) => Lead::of(line, *kind),
            Shape::Other => Lead::of(line, Kind::Line),
            Shape::Blank | Shape::Link | Shape::Owner(_) | Shape::Native => return None,
        };
        let mut draft = Self::new(line, lead);
        match (shape, lead.kind) {
            (Shape::Header { before, after }, _) => draft.start_stack(before, after),
            (Shape::Frame(frame), _) => draft.push_frame(frame.clone(), text),
            (_, Kind::Line) => draft.start_message(line, text, text.trim()),
            (_, Kind::Abort) => draft.start_abort(line, text),
            _ => {
                let start = text.find("Fatal Python error").unwrap_or(0);
                draft.start_message(line, text, text[start..].trim());
                draft.phase = Phase::Trailer { wanted: true, has_current_thread: false };
            }
        }
        Some(draft)
    }

    fn new(line: &Line<'_>, lead: Lead) -> Self {
        Self {
            record: Record::new(line.writer.clone(), lead),
            first_line: line.at.line,
            phase: Phase::Stack,
            style: Style::Python,
            frames: Vec::new(),
            frame_indent: 0,
            expects_source: false,
            parent: None,
            owner: Owner::Writer,
            unfinished: 1,
            strays: 0,
        }
    }

    pub(super) fn is_line(&self) -> bool {
        self.record.kind == Kind::Line
    }

    pub(super) fn is_idle_since(&self, line: u64) -> bool {
        !matches!(self.phase, Phase::Stack) && self.record.exceptions.last().is_some_and(|last| last.end_line < line)
    }

    pub(super) fn order(&self) -> (u64, &Writer) {
        (self.first_line, &self.record.writer)
    }

    pub(super) fn close(mut self, done: &mut Vec<Record>) {
        if self.record.garbled {
            let mut exceptions = std::mem::take(&mut self.record.exceptions);
            overlap::deal_frames(&self.frames, &mut exceptions);
            done.extend(exceptions.into_iter().map(|one| Record { exceptions: vec![one], ..self.record.clone() }));
            return;
        }
        self.merge_repeat();
        let Some(last) = self.record.exceptions.last_mut() else { return };
        if matches!(self.phase, Phase::Trailer { .. }) {
            if self.record.kind != Kind::ForwardStack {
                self.frames.reverse();
            }
            last.frames = self.frames.into();
        }
        done.push(self.record);
    }

    pub(super) fn take(&mut self, line: &Line<'_>, mut text: &str) -> Taken {
        if matches!(self.style, Style::Group) {
            let trimmed = text.trim_start();
            if trimmed.starts_with("+-") {
                self.cross_group_rule(trimmed);
                return Taken::Yes;
            }
            text = trimmed.strip_prefix('|').map_or(text, skip_one_space);
        }
        let shape = Shape::of(text);
        let taken = match self.phase {
            Phase::Stack => self.take_in_stack(line, text, shape),
            Phase::Trailer { .. } => self.take_in_trailer(text, shape),
            Phase::Message(_) => self.take_in_message(line, text, shape),
            Phase::Ended | Phase::Linked => self.take_between(text, shape),
        };
        if taken != Taken::No {
            self.strays = 0;
            return taken;
        }
        self.strays += 1;
        self.expects_source = false;
        let most = if matches!(self.phase, Phase::Stack) { MOST_STRAYS_IN_STACK } else { MOST_STRAYS_AFTER };
        if self.strays > most { Taken::Closed } else { Taken::No }
    }

    fn take_in_stack(&mut self, line: &Line<'_>, text: &str, shape: Shape<'_>) -> Taken {
        match shape {
            Shape::Blank => {}
            Shape::Frame(frame) => self.push_frame(frame, text),
            Shape::Header { .. } if self.record.writer.rank.is_some() || self.strays > MOST_STRAYS_AFTER => {
                return Taken::Closed;
            }
            Shape::Header { .. } => {
                self.unfinished += 1;
                self.record.garbled = true;
            }
            Shape::Link if self.record.garbled => {}
            Shape::Other => return self.take_stack_text(line, text),
            _ => return Taken::No,
        }
        Taken::Yes
    }

    fn take_stack_text(&mut self, line: &Line<'_>, text: &str) -> Taken {
        if self.read_styled_frame(text) {
            return Taken::Yes;
        }
        let is_indented = indent(text) > self.frame_indent;
        if self.record.garbled {
            return self.take_garbled(line, text, is_indented);
        }
        let trimmed = text.trim();
        let is_exception = match self.strays {
            0 if !self.frames.is_empty() && !line.advances => shape::split_any_exception(trimmed).is_some(),
            _ => shape::split_exception(trimmed).is_some(),
        };
        if is_exception
            && (!is_indented || self.frames.is_empty() || text.len() < line.text.len() && trimmed.contains(": "))
        {
            self.start_message(line, text, trimmed);
        } else if std::mem::take(&mut self.expects_source) && (is_indented || self.frame_indent == 0) {
            if let Some(frame) = self.frames.last_mut() {
                frame.source = Some(trimmed.to_owned());
            }
        } else if let Some(start) = shape::find_exception(text).filter(|_| text.contains("%|")) {
            self.start_message(line, &text[start..], text[start..].trim());
        } else if !is_indented {
            return Taken::No;
        }
        Taken::Yes
    }

    fn read_styled_frame(&mut self, text: &str) -> bool {
        match &mut self.style {
            Style::Rich(rich) => rich.read(text, &mut self.frames),
            Style::Notebook => {
                if let Some(((line, source), frame)) = frame::arrow(text).zip(self.frames.last_mut()) {
                    (frame.line, frame.source) = (line, Some(source.to_owned()));
                    return true;
                }
                frame::notebook(text).map(|frame| self.frames.push(frame)).is_some()
            }
            Style::Python | Style::Group => false,
        }
    }

    fn take_garbled(&mut self, line: &Line<'_>, text: &str, is_indented: bool) -> Taken {
        let exception = overlap::exception_text(text).filter(|_| !text.contains("raise "));
        let Some(text) = exception.filter(|_| self.record.exceptions.len() < MOST_EXCEPTIONS) else {
            let is_over = line.from_torch && !self.record.exceptions.is_empty();
            return if is_over {
                Taken::Closed
            } else if is_indented && !line.triggered {
                Taken::Yes
            } else {
                Taken::No
            };
        };
        self.push_exception(line, text, Vec::new());
        self.unfinished -= 1;
        if self.unfinished == 0 {
            self.phase = Phase::Message(Message::new(line, line.text, self.record.kind));
        }
        Taken::Yes
    }

    fn take_in_trailer(&mut self, text: &str, shape: Shape<'_>) -> Taken {
        let Phase::Trailer { wanted, has_current_thread } = &mut self.phase else { return Taken::Closed };
        let trimmed = text.trim();
        match shape {
            Shape::Blank => {}
            Shape::Frame(_) if !*wanted => {}
            Shape::Frame(_) if self.record.kind == Kind::Crash && text.contains(", in ") => return Taken::Closed,
            Shape::Frame(frame) => self.push_frame(frame, text),
            Shape::Other if trimmed.ends_with("(most recent call first):") => {
                *wanted = !*has_current_thread;
                *has_current_thread |= !trimmed.starts_with("Thread ");
                if *wanted {
                    self.frames.clear();
                }
            }
            Shape::Other if indent(text) > self.frame_indent => {
                if let Some(frame) = self.frames.last_mut().filter(|_| self.expects_source) {
                    frame.source = Some(trimmed.to_owned());
                }
                self.expects_source = false;
            }
            Shape::Other => match frame::collective(trimmed) {
                Some(frame) => self.push_frame(frame, text),
                None => return Taken::No,
            },
            _ => return Taken::Closed,
        }
        Taken::Yes
    }

    fn take_in_message(&mut self, line: &Line<'_>, text: &str, shape: Shape<'_>) -> Taken {
        let (Phase::Message(message), Some(last)) = (&mut self.phase, self.record.exceptions.last_mut()) else {
            return Taken::Closed;
        };
        let is_traceback = self.record.kind != Kind::Line;
        match shape {
            Shape::Blank => message.note_blank(),
            Shape::Opener(Kind::Abort) if last.text.starts_with("terminate called") && text.contains("what(): ") => {
                self.start_abort(line, text);
            }
            Shape::Header { before, after } if before.ends_with("Original ") || after.contains("(RANK ") => {
                self.enter_last();
                self.start_stack(before, after);
            }
            Shape::Frame(frame) if shape::ray_worker(&last.text).is_some() => {
                self.owner = shape::ray_worker(&last.text).unwrap_or_default();
                self.parent = Some(self.record.exceptions.len() - 1);
                self.start_stack("", "");
                self.push_frame(frame, text);
            }
            // torch.compile names the user's line inside its message.
            Shape::Frame(frame) if is_traceback && last.text.contains("from user code:") => {
                message.append(last, line, text);
                last.frames = last.frames.iter().cloned().chain([frame]).collect();
                self.expects_source = true;
            }
            Shape::Frame(_) if is_traceback && line.hooked => message.append(last, line, text),
            Shape::Other if message.extend(last, line, text) => {
                if std::mem::take(&mut self.expects_source)
                    && let Some(frame) = Arc::make_mut(&mut last.frames).last_mut()
                {
                    frame.source = Some(text.trim().to_owned());
                }
                if matches!(self.style, Style::Rich(_)) {
                    unwrap_last_line(&mut last.text);
                }
                self.record.cut |= message::cut(&mut last.text);
            }
            _ => {
                self.phase = Phase::Ended;
                return self.take_between(text, shape);
            }
        }
        Taken::Yes
    }

    fn take_between(&mut self, text: &str, shape: Shape<'_>) -> Taken {
        let is_linked = matches!(self.phase, Phase::Linked);
        match shape {
            _ if self.record.garbled => return Taken::Closed,
            Shape::Blank | Shape::Native => {}
            Shape::Link => self.phase = Phase::Linked,
            Shape::Owner(owner) => {
                self.enter_last();
                self.owner = owner;
                self.phase = Phase::Linked;
            }
            Shape::Header { before, after } if is_linked || after.contains("(RANK ") => self.start_stack(before, after),
            Shape::Frame(frame) if is_linked => {
                self.start_stack("", "");
                self.push_frame(frame, text);
            }
            Shape::Other if is_linked || !self.is_line() && shape::find_exception(text).is_none() => return Taken::No,
            _ => return Taken::Closed,
        }
        Taken::Yes
    }

    /// `+-+--- 1 ---` opens a group's first member, `+--- 2 ---` the next, and a plain rule ends the group.
    fn cross_group_rule(&mut self, rule: &str) {
        if rule.starts_with("+-+") {
            self.parent = self.record.exceptions.len().checked_sub(1);
        }
        if rule.contains(' ') {
            self.phase = Phase::Linked;
        } else {
            (self.parent, self.phase) = (None, Phase::Ended);
        }
    }

    /// Makes what follows a part of the last exception, unless that is itself one of several reports in a wrapper.
    fn enter_last(&mut self) {
        if self.owner == Owner::Writer {
            self.parent = self.record.exceptions.len().checked_sub(1);
        }
    }

    fn start_stack(&mut self, before: &str, after: &str) {
        self.merge_repeat();
        if self.is_line() {
            self.record.kind = Kind::Traceback;
        }
        if let Some((rank, _)) = after.split_once("(RANK ").and_then(|(_, rest)| number(rest)) {
            self.owner = Owner::Ranks(vec![rank]);
        }
        if before.ends_with("Exception Group ") {
            self.style = Style::Group;
        } else if before.contains('─') {
            self.style = Style::Rich(RichBox::default());
        } else if after.trim().is_empty() && before.ends_with(' ') {
            self.style = Style::Notebook;
        }
        self.phase = Phase::Stack;
    }

    fn push_frame(&mut self, frame: Frame, text: &str) {
        if self.frames.len() >= MOST_FRAMES {
            self.frames.drain(MOST_FRAMES / 4..MOST_FRAMES / 2);
        }
        self.frames.push(frame);
        self.frame_indent = indent(text);
        self.expects_source = true;
    }

    /// `terminate called after throwing an instance of 'Type'`, then `what():  message`.
    fn start_abort(&mut self, line: &Line<'_>, text: &str) {
        let Some((_, what)) = text.split_once("what(): ") else {
            let start = text.find("terminate called").unwrap_or(0);
            return self.start_message(line, text, text[start..].trim());
        };
        let heading = self.record.exceptions.pop().map(|heading| heading.text).unwrap_or_default();
        let name = heading.split('\'').nth(1).unwrap_or("std::exception");
        self.start_message(line, text.trim_start(), &format!("{name}: {}", what.trim()));
    }

    fn start_message(&mut self, line: &Line<'_>, text: &str, message: &str) {
        let frames = std::mem::take(&mut self.frames);
        self.push_exception(line, message.to_owned(), frames);
        self.record.fatal |= line.hooked && !self.is_line();
        self.record.doubtful_rank = line.doubtful_rank;
        self.expects_source = false;
        self.phase = Phase::Message(Message::new(line, text, self.record.kind));
    }

    fn push_exception(&mut self, line: &Line<'_>, text: String, frames: Vec<Frame>) {
        let exceptions = &mut self.record.exceptions;
        exceptions.truncate(MOST_EXCEPTIONS - 1);
        let parent = self.parent.filter(|&parent| parent < exceptions.len());
        exceptions.push(Exception {
            text,
            frames: frames.into(),
            at: line.at,
            end_line: line.at.line,
            parent,
            owner: self.owner.clone(),
        });
    }

    /// A distributed checkpoint's error repeats the same traceback for every rank. One copy is kept.
    fn merge_repeat(&mut self) {
        if let [.., earlier, last] = &mut self.record.exceptions[..]
            && let (Owner::Ranks(ranks), Owner::Ranks(more)) = (&mut earlier.owner, &last.owner)
            && earlier.text == last.text
        {
            ranks.extend(more);
            self.record.exceptions.pop();
        }
    }
}

/// Undoes rich's wrapping at the terminal's width, which is 80 in a file.
fn unwrap_last_line(text: &mut String) {
    let Some(end) = text.rfind('\n') else { return };
    let start = text[..end].rfind('\n').map_or(0, |start| start + 1);
    if end - start >= 60 && !text[end + 1..].starts_with([' ', '\t']) {
        text.replace_range(end..=end, " ");
    }
}
