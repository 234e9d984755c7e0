//! The lines after an exception: the rest of its message, and what links or wraps the next traceback.

use std::sync::Arc;

use super::{Draft, Phase, Style, Taken};
use crate::line::Line;
use crate::record::shape::{self, Shape};
use crate::record::{Kind, Owner, message};

impl Draft {
    pub(super) fn take_in_message(&mut self, line: &Line<'_>, text: &str, shape: Shape<'_>) -> Taken {
        let (Phase::Message(message), Some(last)) = (&mut self.phase, self.record.exceptions.last_mut()) else {
            return Taken::Closed;
        };
        if let (Style::Rich(rich), Shape::Other) = (&mut self.style, &shape)
            && message.is_aligned_with(line, text)
            && let Some(joint) = rich.joint_before(text)
        {
            last.text.extend([joint, text.trim()]);
            last.end_line = line.at.line;
            self.record.cut |= message::cut(&mut last.text);
            return Taken::Yes;
        }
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
                self.record.cut |= message::cut(&mut last.text);
            }
            _ => {
                self.phase = Phase::Ended;
                return self.take_between(line, text, shape);
            }
        }
        Taken::Yes
    }

    pub(super) fn take_between(&mut self, line: &Line<'_>, text: &str, shape: Shape<'_>) -> Taken {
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
            // Ray Train has no traceback to show for a worker that died.
            Shape::Other if is_linked && matches!(self.owner, Owner::Ranks(_)) && !text.starts_with(' ') => {
                self.start_message(line, text, text.trim());
            }
            Shape::Other if is_linked || !self.is_line() && shape::find_exception(text).is_none() => return Taken::No,
            _ => return Taken::Closed,
        }
        Taken::Yes
    }

    /// `+-+--- 1 ---` opens a group's first member, `+--- 2 ---` the next, and a plain rule ends the group.
    pub(super) fn cross_group_rule(&mut self, rule: &str) {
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
}
