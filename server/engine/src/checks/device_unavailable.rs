//! A load that returns tensors to a GPU which is absent or full.

use firstfault_python::{CallSyntax, Site};
use firstfault_text::require;

use super::Symptom::Rule;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::evidence::source::program::LibraryCall;
use crate::investigation::{Diagnosis, Failure};
use crate::knowledge::calls::Api;

pub const CHECK: Check = Check {
    stage: Stage::Running,
    explains: &[Rule(RuleId::CheckpointDeviceUnavailable)],
    detect: |investigation| investigation.at_failure(find),
    ..Check::NOTHING
};

fn find(failure: &Failure<'_>) -> Option<Diagnosis> {
    let (line, program) = (failure.line()?, failure.program(&["load"]));
    let is_load = |call: &LibraryCall| {
        matches!(call.api(), Some(Api::TorchLoad | Api::TorchJitLoad)) || call.last_name() == "load_from_checkpoint"
    };
    let loads: Vec<&CallSyntax> = program
        .calls
        .iter()
        .filter(|call| is_load(call) && call.syntax.site.overlaps(line))
        .map(|call| &call.syntax)
        .collect();
    let [load] = loads[..] else { return None };
    let given = load.argument(1, "map_location");
    if given.and_then(Site::string).is_some_and(|device| device == "cpu") {
        return None;
    }
    let is_only_copied = load.site.calls().iter().any(|outer| {
        outer.callee.text().ends_with("model.load_state_dict")
            && outer.positional == [load.site.clone()]
            && outer.keyword("assign").is_none()
    });
    let detail = "The tensors are read into host memory, and load_state_dict copies each to its parameter's device. Move \
 any tensor that the program uses directly.";
    let fix = Proposal::new("Load with map_location=\"cpu\"", detail).safe_if(is_only_copied).edit(|editor| {
        let Some(given) = given else { return editor.set_keyword(load, "map_location", "\"cpu\"") };
        let is_fixed = given.text() == "None" || given.string().is_some_and(|name| name.starts_with("cuda"));
        require(
            is_fixed,
            "the program computes the device and uses it elsewhere too, so change it where it is chosen",
        )?;
        editor.replace(given, "\"cpu\"");
        Ok(())
    });
    Some(failure.cured_at(RuleId::CheckpointDeviceUnavailable, &load.site, "loads onto the device that saved", fix))
}
