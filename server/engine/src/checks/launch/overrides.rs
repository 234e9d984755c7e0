//! Overrides that Hydra refuses: a key that the configuration lacks, an option that a group lacks, a value left at `???`.

use std::path::{Path, PathBuf};

use firstfault_launch::shell::{self, Word};

use super::{Related, finding, listed};
use crate::catalogue::RuleId;
use crate::edits::Proposal;
use crate::evidence::launches::hydra::Composition;
use crate::evidence::launches::{Launches, Layout, Program, is_relative, join};
use crate::investigation::{Diagnosis, only};
use crate::knowledge::spelling::slip_for;

const FLAGS: &str = "--help --hydra-help --version --cfg --resolve --package --run --multirun --shell-completion \
    --config-path --config-name --config-dir --experimental-rerun --info";

/// `key=value`, or with a sign before it.
struct Override {
    key: Word,
    value: Word,
    is_plain: bool,
}

struct Line<'a, 'w> {
    layout: &'a Layout<'a>,
    launches: &'a Launches<'w>,
    folder: PathBuf,
    composition: Composition,
    /// Code may store options that no file has.
    has_store: bool,
}

pub fn find(layout: &Layout<'_>, program: &Program, launches: &Launches<'_>) -> Vec<Diagnosis> {
    let Some(main) = &program.hydra else { return Vec::new() };
    let arguments = &layout.launch.arguments;
    let is_foreign = |flag: &shell::Flag| {
        flag.name.is_literal() && !FLAGS.split_whitespace().any(|it| it.starts_with(flag.name.text()))
    };
    let mut found: Vec<Diagnosis> = shell::flags(arguments)
        .into_iter()
        .filter(is_foreign)
        .map(|flag| {
            let why =
                format!("{} is a Hydra program, which takes `key=value` and no flags of its own.", program.name());
            let diagnosis = finding(RuleId::FlagUnknown, &flag.name.span(), "Hydra takes key=value").caused_by(why);
            diagnosis.with_value("program", program.name()).with_value("name", flag.name.text())
        })
        .collect();

    let option = |names: &[&str]| shell::option(arguments, names);
    let folder = match option(&["--config-path", "-cp"]) {
        Some(path) if is_relative(path.text()) => {
            program.script().path().parent().map(|it| join(it, Path::new(path.text())))
        }
        Some(_) => None,
        None => main.folder.clone().or_else(|| program.script().path().parent().map(Path::to_owned)),
    };
    let named = option(&["--config-name", "-cn"]);
    let name = named.as_ref().map(|name| name.text().to_owned()).or(main.name.clone());
    let (Some(folder), Some(name), None) = (folder, name, option(&["--config-dir", "-cd"])) else { return found };
    let overrides: Vec<Override> = arguments.iter().filter_map(Override::read).collect();
    let has_store = program.mentions("ConfigStore") || program.mentions("hydra_zen");
    let is_group = |it: &&Override| launches.files.exists(&folder.join(it.group()));
    let choices: Vec<(String, String)> = (overrides.iter().filter(is_group))
        .flat_map(|it| it.options().map(|option| (it.key.text().to_owned(), option.to_owned())))
        .collect();
    let Some(composition) = main.compose(&folder, &name, &choices, launches) else {
        let is_absent = |name: &Word| {
            is_relative(name.text()) && !has_file(&folder, name.text(), launches) && launches.files.exists(&folder)
        };
        found.extend(
            named
                .filter(|name| is_absent(name) && !has_store)
                .map(|name| no_such_option(&name, "", &folder, layout, launches)),
        );
        return found;
    };
    let line = Line { layout, launches, folder: folder.clone(), composition, has_store };
    // A choice that is not in sight may bring in any key.
    let is_computed = |it: &Override| is_group(&it) && !has_options(it, &folder, launches);
    let may_hide = |word: &Word| {
        word.text().starts_with(['$', '`']) || word.text().split('=').next().is_some_and(|key| key.contains('$'))
    };
    let hidden: Vec<&str> = overrides.iter().filter(|it| is_computed(it)).map(|it| it.key.text()).collect();
    for each in overrides.iter().filter(|it| it.key.text().split(['.', '/']).next() != Some("hydra")) {
        if is_group(&each) {
            found.extend(line.refused_choice(each));
        } else if each.is_plain && hidden.iter().all(|group| line.is_apart(group, each.key.text())) {
            found.extend(line.unknown_key(each));
        }
    }
    if !arguments.iter().any(may_hide) && !layout.launch.command.may_have_more && hidden.is_empty() && found.is_empty()
    {
        found.extend(line.left_open(&overrides, program));
    }
    found
}

fn has_file(folder: &Path, name: &str, launches: &Launches<'_>) -> bool {
    launches.files.exists(&join(folder, Path::new(&format!("{}.yaml", name.trim_end_matches(".yaml")))))
}

fn has_options(choice: &Override, folder: &Path, launches: &Launches<'_>) -> bool {
    choice.options().all(|option| option == "null" || has_file(&folder.join(choice.group()), option, launches))
}

impl Override {
    fn read(word: &Word) -> Option<Self> {
        let (text, sign) = (word.text(), word.text().find('=')?);
        let start = text.len() - text.trim_start_matches(['+', '~']).len();
        let is_key = start < sign
            && !text.starts_with('-')
            && text[start..sign].chars().all(|it| it.is_alphanumeric() || "._/@-".contains(it));
        is_key.then(|| Self {
            key: word.slice(start..sign),
            value: word.slice(sign + 1..text.len()),
            is_plain: start == 0,
        })
    }

    fn group(&self) -> &str {
        self.key.text().split('@').next().unwrap_or_default()
    }

    /// A sweep or a list has several.
    fn options(&self) -> impl Iterator<Item = &str> {
        self.value.text().trim_matches(['[', ']']).split(',').map(|option| option.trim_matches([' ', '"', '\'']))
    }
}

fn options_in(folder: &Path, launches: &Launches<'_>) -> Vec<String> {
    let entries = launches.inputs.storage.list(folder).unwrap_or_default();
    entries.iter().filter_map(|entry| Some(entry.file_name()?.to_str()?.strip_suffix(".yaml")?.to_owned())).collect()
}

fn no_such_option(value: &Word, group: &str, folder: &Path, layout: &Layout<'_>, launches: &Launches<'_>) -> Diagnosis {
    let (options, written) = (options_in(&folder.join(group), launches), value.text());
    let names = || options.iter().map(String::as_str);
    let label =
        super::nearest(written, names()).map_or("no such file".into(), |meant| format!("did you mean {meant}?"));
    let fix = slip_for(written, names()).map(|meant| {
        let patch = layout.job.shell.replace_word(&layout.launch.command, value, meant);
        Proposal::new("Correct the value", format!("Write `{meant}` in place of `{written}`.")).patch(patch)
    });
    let owner = if group.is_empty() { "The configuration's folder".to_owned() } else { format!("The group `{group}`") };
    let name = if group.is_empty() { written.to_owned() } else { format!("{group}={written}") };
    let why = format!("{owner} has no `{written}.yaml`. It has {}.", listed(&options));
    finding(RuleId::OverrideRefused, &value.span(), label).with_value("name", name).caused_by(why).with_fix(fix)
}

impl Line<'_, '_> {
    /// Whether no option of a group can set this key.
    fn is_apart(&self, group: &str, key: &str) -> bool {
        let folder = self.folder.join(group);
        let mut files = self.launches.inputs.sources.configs.iter().filter(|(path, _)| path.starts_with(&folder));
        !group.contains('@')
            && !key.starts_with(&group.replace('/', "."))
            && !files.any(|(_, text)| text.contains("@package") || text.contains("defaults"))
    }

    fn refused_choice(&self, choice: &Override) -> Option<Diagnosis> {
        let (group, is_closed) = (choice.group(), !self.has_store && !self.composition.has_other_sources);
        let is_name = |option: &str| is_relative(option);
        if !is_closed
            || options_in(&self.folder.join(group), self.launches).is_empty()
            || !choice.options().all(is_name)
        {
            return None;
        }
        let is_listed = self.composition.groups.contains_key(group);
        if (is_listed || !choice.is_plain) && !has_options(choice, &self.folder, self.launches) {
            let absent = choice.options().find(|option| !has_file(&self.folder.join(group), option, self.launches))?;
            let start = choice.value.text().find(absent)?;
            let value = choice.value.slice(start..start + absent.len());
            return Some(no_such_option(&value, group, &self.folder, self.layout, self.launches));
        }
        (choice.is_plain && !is_listed && !self.composition.is_open()).then(|| {
            let why =
                format!("`{group}` is in no defaults list, so there is no choice to replace. `+{group}=...` adds one.");
            let patch = self.layout.job.shell.replace_word(
                &self.layout.launch.command,
                &choice.key,
                &format!("+{}", choice.key.text()),
            );
            let fix =
                Proposal::new("Add the group with a plus", format!("Write `+{}`.", choice.key.text())).patch(patch);
            finding(RuleId::OverrideRefused, &choice.key.span(), "in no defaults list")
                .with_value("name", group)
                .caused_by(why)
                .with_fix(fix)
        })
    }

    fn unknown_key(&self, given: &Override) -> Option<Diagnosis> {
        let (key, keys) = (given.key.text(), &self.composition.keys);
        if self.composition.may_have(key)
            || self.composition.groups.contains_key(given.group())
            || key.contains(['/', '@'])
        {
            return None;
        }
        // Code may store a group that has no folder.
        if self.has_store && !key.contains('.') && slip_for(key, keys.keys().map(String::as_str)).is_none() {
            return None;
        }
        let (parent, last) = key.rsplit_once('.').unwrap_or(("", key));
        let is_sibling = |other: &&String| other.rsplit_once('.').map_or("", |(parent, _)| parent) == parent;
        let siblings = keys.keys().filter(is_sibling).filter_map(|other| other.rsplit('.').next());
        let whole = |name: &str| format!("{}{name}", &key[..key.len() - last.len()]);
        let slip = slip_for(last, siblings.clone())
            .map(whole)
            .or_else(|| slip_for(key, keys.keys().map(String::as_str)).map(str::to_owned));
        let elsewhere = || only(keys.keys().filter(|other| other.rsplit('.').next() == Some(last))).cloned();
        let meant = slip.clone().or_else(elsewhere).or_else(|| super::nearest(last, siblings.clone()).map(whole));
        let fix = slip.map(|meant| {
            let patch = self.layout.job.shell.replace_word(&self.layout.launch.command, &given.key, &meant);
            Proposal::new("Rename the override", format!("Write `{meant}` in place of `{key}`.")).patch(patch)
        });
        let label = meant.as_ref().map_or("not in the configuration".into(), |meant| format!("did you mean {meant}?"));
        let nearest = meant.as_ref().map(|meant| format!(" The nearest that it has is `{meant}`.")).unwrap_or_default();
        let why = format!(
            "The composed configuration has no key `{key}`, and Hydra overrides only those that it has.{nearest}"
        );
        let diagnosis = finding(RuleId::OverrideRefused, &given.key.span(), label)
            .with_value("name", key)
            .caused_by(why)
            .with_fix(fix);
        let declared = meant.and_then(|meant| keys.get(&meant)?.first());
        Some(declared.into_iter().fold(diagnosis, |it, place| it.marking(Related, place, "the configuration's key")))
    }

    /// A group that must be chosen, or a `???` that the script is seen to read.
    fn left_open(&self, overrides: &[Override], program: &Program) -> Option<Diagnosis> {
        let is_set =
            |key: &str| overrides.iter().any(|it| key == it.group() || key.starts_with(&format!("{}.", it.key.text())));
        let groups = self.composition.groups.iter().filter_map(|(group, place)| Some((group, place.as_ref()?)));
        let is_read = |key: &&String| {
            let text = program.script().text();
            let uses = text
                .match_indices(&format!(".{key}"))
                .map(|(start, used)| &text[start + used.len()..])
                .collect::<Vec<_>>();
            let reads = |rest: &&str| !rest.starts_with(|next: char| next.is_alphanumeric() || next == '_');
            uses.iter().any(reads)
                && !uses.iter().any(|rest| rest.starts_with(" = "))
                && !program.mentions("is_missing")
        };
        let keys = self.composition.mandatory.iter().filter(is_read);
        let keys = keys.filter_map(|key| Some((key, only(self.composition.keys.get(key)?)?)));
        let (name, place) = groups.chain(keys).find(|(name, _)| !is_set(name))?;
        let diagnosis =
            finding(RuleId::FlagMissing, &self.layout.launch.target.span(), format!("started without {name}="));
        Some(
            diagnosis
                .marking(Related, place, "required here")
                .with_value("program", program.name())
                .with_value("names", format!("`{name}=`")),
        )
    }
}
