//! A checkpoint that Trainer, accelerate or Lightning saved as shards, read as if it were one file.

mod fixes;
mod folder;

use firstfault_python::Site;

use super::Symptom::Rule;
use super::{Check, Stage};
use crate::catalogue::RuleId;
use crate::evidence::checkpoints::Checkpoints;
use crate::evidence::source::SourceIndex;
use crate::evidence::source::facts::{Format, Load};
use crate::evidence::source::path_pattern::{Likeness, PathPattern};
use crate::evidence::source::trainers::configs::Configs;
use crate::evidence::source::trainers::{Choice, SaveKind, ShardLayout, TrainerSave};
use crate::inputs::Inputs;
use crate::investigation::{Diagnosis, Failure, Investigation, place};
use crate::terms::{Category, LocationRole};
use folder::{Holds, Wanted};

pub const CHECK: Check = Check {
    stage: Stage::Configuring,
    explains: &[
        Rule(RuleId::SaveOnlyModelSharded),
        // The path is a folder of shards, or one of the shards.
        Rule(RuleId::DcpDirectoryReadAsFile),
        Rule(RuleId::CheckpointFolderReadAsFile),
        Rule(RuleId::PathIsAFolder),
        Rule(RuleId::NotAStateDict),
        // The checkpoint lacks the file that the loader wants.
        Rule(RuleId::PretrainedWeightsNotFound),
        Rule(RuleId::PretrainedConfigMissing),
        Rule(NOTHING_THERE[0]),
        Rule(NOTHING_THERE[1]),
        Rule(NOTHING_THERE[2]),
        Rule(NOTHING_THERE[3]),
    ],
    detect: |investigation| match &investigation.failure {
        Some(failure) => explain(failure, investigation).into_iter().collect(),
        None => in_source(investigation),
    },
    ..Check::NOTHING
};

/// There is nothing at the path. `from_pretrained` then takes it for a name on the hub.
const NOTHING_THERE: [RuleId; 4] =
    [RuleId::CheckpointNotFound, RuleId::FileNotFound, RuleId::ModelPathNotFound, RuleId::HubUnreachable];
/// A project that says one of these turns its shards into one file before it loads them.
const MERGERS: [&str; 4] = ["merge-weights", "merge_fsdp_weights", "consolidate", "dcp_to_torch"];

/// A load of sharded weights, and what is known of their save.
struct ShardedRead<'a> {
    /// The call that reads, or its line.
    reader: Option<&'a Site>,
    load: Option<&'a Load>,
    wanted: Wanted,
    save: Option<&'a TrainerSave>,
    /// Several when the workspace does not show which of them the job used.
    choices: Vec<Choice>,
    layout: ShardLayout,
    /// The checkpoint that holds the shards.
    shards: String,
    is_on_disk: bool,
}

/// With no log: the loads that are sure to meet shards.
fn in_source(investigation: &Investigation<'_>) -> Vec<Diagnosis> {
    let (index, inputs) = (investigation.source(), investigation.inputs);
    let is_sure = |save: &TrainerSave| is_sharded(save) && save.setup.is_certain && !save.is_conditional;
    if !index.facts.trainer_saves.iter().any(is_sure) || MERGERS.iter().any(|merger| inputs.sources.mentions(merger)) {
        return Vec::new();
    }
    let mut found: Vec<Diagnosis> = Vec::new();
    for load in index.facts.loads.iter().filter(|load| load.format != Format::Dcp && !load.is_lenient) {
        let Some(wanted) = Wanted::by(&load.path) else { continue };
        let (saves, likeness) = writers(index, &wanted.folder);
        let is_rooted = |path: &PathPattern| path.glob().is_some_and(|glob| !glob.starts_with('*'));
        let is_same = |save: &&TrainerSave| {
            likeness == Likeness::Same
                || (likeness == Likeness::Probable && is_rooted(&save.path) && is_rooted(&load.path))
        };
        let is_new = found.iter().all(|other| other.anchor != load.call.span());
        let is_sole_writer =
            saves.iter().all(|save| is_sure(save) && is_same(save)) && !has_plain_save(index, load, &saves);
        let Some(save) = saves.first().filter(|_| is_new && is_sole_writer) else { continue };
        let disk = investigation.checkpoints(Some(&load.context.script));
        let misread = ShardedRead::new(Some(&load.call), Some(load), wanted, Some(save), &disk, inputs);
        found.extend(misread.map(|misread| misread.diagnosis(index)));
    }
    found
}

fn explain(failure: &Failure<'_>, investigation: &Investigation<'_>) -> Option<Diagnosis> {
    let (index, inputs, line, load) = (investigation.source(), investigation.inputs, failure.line(), failure.load);
    if failure.is(RuleId::SaveOnlyModelSharded) {
        return refused_at_start(index, inputs);
    }
    let is_nothing_there = NOTHING_THERE.iter().any(|rule| failure.is(*rule));
    let is_a_load = load.map_or(failure.category() == Category::Checkpoint, |load| load.format != Format::Dcp);
    if !is_a_load {
        return None;
    }
    let logged = failure.path().map(PathPattern::literal);
    let wanted = Wanted::by(logged.as_ref().or(load.map(|load| &load.path))?)?;
    let (saves, likeness) = writers(index, &wanted.folder);
    let disk = investigation.checkpoints(line.map(|line| line.module.path()));
    let is_telling = wanted.has_telling_name() || Holds::at(&disk, &wanted.folder).into_shards().is_some();
    let save = saves.iter().find(|save| is_sharded(save)).or(saves.first()).copied();
    // A save to an unknown path could be any, so it is not taken for one that wrote nothing.
    let save = save.filter(|save| likeness >= Likeness::Probable || (is_telling && save.kind != SaveKind::FinalModel));
    if (save.is_none() && !is_telling) || load.is_some_and(|load| has_plain_save(index, load, &saves)) {
        return None;
    }
    let misread = ShardedRead::new(load.map(|load| &load.call).or(line), load, wanted, save, &disk, inputs)?;
    let is_missing_folder = is_nothing_there && misread.wanted.member.is_none();
    let is_proven = likeness >= Likeness::Probable && save.is_some_and(|save| save.setup.is_certain);
    let is_certain = misread.is_on_disk || (is_proven && !is_nothing_there);
    (!is_missing_folder || misread.is_final_model()).then(|| misread.diagnosis(index).proven_if(is_certain))
}

fn is_sharded(save: &TrainerSave) -> bool {
    save.kind != SaveKind::Export && save.setup.choice.as_ref().is_some_and(Choice::is_sharded)
}

/// The saves that fit a folder best, and how well.
fn writers<'a>(index: &'a SourceIndex, folder: &PathPattern) -> (Vec<&'a TrainerSave>, Likeness) {
    let saves = index.facts.trainer_saves.iter().filter(|save| save.kind != SaveKind::Gather);
    let best = saves.clone().map(|save| save.path.likeness(folder)).max().unwrap_or(Likeness::Different);
    (saves.filter(|save| best > Likeness::Different && save.path.likeness(folder) == best).collect(), best)
}

/// Whether the program's own code writes what the load reads.
fn has_plain_save(index: &SourceIndex, load: &Load, trainers: &[&TrainerSave]) -> bool {
    let (saves, likeness) = index.saves_for(load, None);
    likeness >= Likeness::Probable && saves.iter().any(|save| trainers.iter().all(|trainer| trainer.call != save.call))
}

/// Trainer checks `save_only_model` against the type before it trains, so there are no shards to merge.
fn refused_at_start(index: &SourceIndex, inputs: Inputs<'_>) -> Option<Diagnosis> {
    let in_script = index.facts.trainer_saves.iter().filter(|save| save.kind == SaveKind::Steps && is_sharded(save));
    let mut choices: Vec<Choice> = in_script.filter_map(|save| save.setup.choice.clone()).collect();
    choices.dedup_by(|a, b| a.site == b.site);
    if choices.is_empty() {
        choices = Configs::of(inputs.sources, &inputs.cache.launches).sharded_choices();
    }
    let [choice] = &choices[..] else { return None };
    let diagnosis = Diagnosis::new(RuleId::SaveOnlyModelSharded, &choice.site);
    let diagnosis = diagnosis.marking(LocationRole::Save, &choice.site, "sharded checkpoints are chosen here");
    Some(diagnosis.with_fix(fixes::switch_alone(choice)))
}

impl<'a> ShardedRead<'a> {
    fn new(
        reader: Option<&'a Site>,
        load: Option<&'a Load>,
        wanted: Wanted,
        save: Option<&'a TrainerSave>,
        disk: &Checkpoints<'_>,
        inputs: Inputs<'_>,
    ) -> Option<Self> {
        let final_model = save.filter(|save| save.kind == SaveKind::FinalModel);
        let found = match (Holds::at(disk, &wanted.folder), final_model) {
            (Holds::Shards(folder, layout), _) => Some((folder, layout)),
            (Holds::Weights, _) | (Holds::Neither, None) => return None,
            (_, Some(save)) => Holds::at(disk, &save.shards).into_shards(),
            (Holds::Absent, None) => None,
        };
        let is_lightning = |layout: &ShardLayout| *layout != ShardLayout::Accelerate;
        let wants_lightning =
            found.as_ref().map_or(wanted.folder.ends_with(".ckpt"), |(_, layout)| is_lightning(layout));
        let save = save.filter(|save| found.is_none() || save.kind.is_lightning() == wants_lightning);
        let mut choices: Vec<Choice> = save.and_then(|save| save.setup.choice.clone()).into_iter().collect();
        if choices.is_empty() && save.is_none_or(|save| !save.setup.is_certain) {
            choices = Configs::of(inputs.sources, &inputs.cache.launches).sharded_choices();
            choices.retain(|choice| is_lightning(&choice.layout) == wants_lightning);
        }
        choices.retain(Choice::is_sharded);
        // The steps' shards do not show which type the final save had.
        let is_on_disk = found.is_some() && (final_model.is_none() || !choices.is_empty());
        let (on_disk, layout) = found.filter(|_| is_on_disk).unzip();
        let layout = choices.first().map(|choice| choice.layout.clone()).or(layout)?;
        let shards = on_disk.unwrap_or_else(|| folder::spell(final_model.map_or(&wanted.folder, |save| &save.shards)));
        if reader.is_none() && choices.is_empty() {
            return None;
        }
        Some(Self { reader, load, wanted, save, choices, layout, shards, is_on_disk })
    }

    fn is_final_model(&self) -> bool {
        self.save.is_some_and(|save| save.kind == SaveKind::FinalModel) && !self.choices.is_empty()
    }

    fn diagnosis(&self, index: &SourceIndex) -> Diagnosis {
        let anchor = self.reader.map_or_else(|| self.choices[0].site.clone(), Site::span);
        let mut diagnosis = Diagnosis::new(RuleId::TrainerCheckpointSharded, &anchor).caused_by(self.cause());
        diagnosis.load = self.load.and_then(|load| index.facts.loads.element_offset(load));
        if let Some(reader) = self.reader {
            diagnosis = diagnosis.marking(LocationRole::Load, reader, "loaded here");
        }
        for choice in self.choices.iter().take(3) {
            diagnosis =
                diagnosis.marking(LocationRole::Save, &choice.site, "saved as SHARDED_STATE_DICT, by this setting");
        }
        if let Some(save) = self.save {
            let role = if self.choices.is_empty() { LocationRole::Save } else { LocationRole::Related };
            let label = if self.is_final_model() { "writes nothing under that type" } else { "writes the shards" };
            diagnosis = diagnosis.marking(role, &save.call, label);
        }
        diagnosis.with_fix(fixes::merge(self)).with_fix(fixes::switch(self))
    }

    fn cause(&self) -> String {
        let because = match &self.choices[..] {
            [choice] => format!("{} selects SHARDED_STATE_DICT", place(&choice.site)),
            _ => "The job ran with SHARDED_STATE_DICT".to_owned(),
        };
        let (folder, shards) = (folder::spell(&self.wanted.folder), &self.shards);
        let effect = match self.layout {
            ShardLayout::Accelerate if self.is_final_model() => format!(
                "Under it, Trainer.save_model writes nothing and raises no error, so {folder} has no model. The weights \
                 survive only as the shards of a saved step, in {shards}/{}.",
                folder::MODEL_SHARDS,
            ),
            ShardLayout::Accelerate => {
                format!("So {shards} has no weights file, only a shard from each rank in {}.", folder::MODEL_SHARDS)
            }
            ShardLayout::Lightning { .. } => {
                format!("So {shards} is a directory with a shard from each rank, and not a file.")
            }
        };
        let reader =
            self.reader.map_or_else(|| "The load".to_owned(), |reader| format!("The load at {}", place(reader)));
        format!("{because}. {effect} {reader} reads whole weights from one file.")
    }
}
