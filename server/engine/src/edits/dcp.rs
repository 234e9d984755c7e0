//! Rewrites that read a checkpoint with `torch.distributed.checkpoint` in the place of `torch.load`.

use std::sync::LazyLock;

use firstfault_python::{Editor, Expression, Site, Statement, StatementKind, WithItem, string_literal};
use firstfault_text::{Because, Withheld, require};
use regex::Regex;

use super::syntax::{
    argument_of, assignment_of, between, call_at, joined_path, nest, reassigns, receiver_of, simple_statement,
    standalone, subscripts,
};
use super::{Fix, Proposal, rename};
use crate::evidence::environment::Versions;
use crate::evidence::source::facts::{Apply, Content, Form, Format, Load, Ranks, Save, Target};
use crate::evidence::source::path_pattern::PathPattern;
use crate::knowledge::calls;
use crate::knowledge::calls::DCP;
use crate::knowledge::nesting::COUNTERS;

/// Where a DCP checkpoint keeps its weights.
#[derive(Clone)]
pub struct SavedShape<'a> {
    pub keys: Vec<String>,
    /// What each of their names begins with.
    pub prefix: String,
    /// What the source shows of the other entries.
    pub content: Option<&'a Content>,
}

/// A `torch.load` that meets a DCP checkpoint.
pub struct Misread<'a> {
    pub load: &'a Load,
    pub shape: Option<SavedShape<'a>>,
    /// The same line reads single files on other runs, and must go on doing so.
    pub also_reads_files: bool,
    pub versions: Versions,
}

impl<'a> SavedShape<'a> {
    /// Of several models in one save, the one that the load picks.
    pub fn of(save: &'a Save, load: &Load) -> Option<Self> {
        let all = save.content.weights();
        let is_picked = |keys: &[String]| load.model_applies().any(|apply| apply.keys == keys);
        let (keys, weights) =
            all.iter().find(|(keys, _)| is_picked(keys)).or(all.first().filter(|_| all.len() == 1))?;
        (weights.setting.form != Form::Local).then(|| Self {
            keys: keys.clone(),
            prefix: weights.prefix(),
            content: Some(&save.content),
        })
    }
}

pub fn use_dcp_load(misread: &Misread<'_>) -> Fix {
    let mut filling =
        "dcp.load fills the model's own state dict from the shards, at any world size and with no process group."
            .to_owned();
    if let Some(shape) = misread.shape.as_ref().filter(|shape| shape.keys.len() > 1) {
        filling += &format!(" The weights are at {}.", subscripts(&shape.keys));
    }
    let converting = "dcp.load needs a template for everything that this code reads, so dcp_to_torch_save first joins the shards \
in a temporary file. Each process needs the checkpoint's size in memory and in TMPDIR.";
    let filled = Proposal::new("Use DCP load", filling).edit(|editor| {
        let folder = folder_read_by(editor, misread.load)?;
        fill_in_place(editor, misread, &folder)
    });
    filled.or_else(|| Proposal::new("Use DCP load", converting).edit(|editor| convert_first(editor, misread)))
}

/// The expression for the DCP folder that a `torch.load` aims at, whole or by one of its shards.
pub fn folder_read_by(editor: &mut Editor, load: &Load) -> Result<String, Withheld> {
    let path = path_argument(load)?;
    if !load.path.ends_with(".distcp") {
        return Ok(path.text().to_owned());
    }
    let folder = match (path.expression(), path.call()) {
        (Some(Expression::String(file)), _) => file.rsplit_once('/').map(|(folder, _)| string_literal(folder)),
        (Some(Expression::Binary { operator: "/", left, right }), _)
            if right.string().is_some_and(|name| !name.contains('/')) =>
        {
            Some(left.text().to_owned())
        }
        (_, Some(call))
            if call.name() == "join"
                && call.positional.len() == 2
                && call.positional[1].string().is_some_and(|name| !name.contains('/')) =>
        {
            Some(call.positional[0].text().to_owned())
        }
        _ => None,
    };
    Ok(folder.unwrap_or_else(|| format!("{}.path.dirname({})", editor.module(&load.call, "os", None), path.text())))
}

pub fn path_argument(load: &Load) -> Result<Site, Withheld> {
    require(load.format == Format::Torch, "another load of this checkpoint does not use torch.load")?;
    let path = argument_of(&load.call, 0, "f")?;
    let opens_it = |item: &WithItem| item.target.as_ref().is_some_and(|target| target.text() == path.text());
    let is_bound = |it: &Statement| matches!(&it.kind, StatementKind::With { items } if items.iter().any(opens_it));
    let is_handle =
        load.call.statements().iter().any(is_bound) || path.calls_within().iter().any(|call| call.name() == "open");
    require(!is_handle, "the load is given an open file, and not a path")?;
    Ok(path)
}

fn fill_in_place(editor: &mut Editor, misread: &Misread<'_>, folder: &str) -> Result<(), Withheld> {
    let load = misread.load;
    let [apply] = &load.applies[..] else {
        return Err(Withheld::new("the checkpoint is not applied to exactly one model"));
    };
    require(
        apply.target == Target::Model && !apply.is_rewritten,
        "the program changes the state before it applies it",
    )?;
    let is_gathered_alone = matches!(load.context.ranks, Ranks::One(_)) && apply.setting.call.is_some();
    require(!apply.setting.is_rank0_only && !is_gathered_alone, "only one rank would have a state dict to fill")?;
    let shape =
        misread.shape.as_ref().because("neither the source nor a checkpoint here shows how the weights are nested")?;
    let receiver = receiver_of(&apply.call)?;
    let way = rename::way_inside(&apply.model, &shape.prefix)
        .because("the saved keys have a prefix that this model's lack")?;
    let weights = format!("{}{way}.state_dict()", receiver.text());

    let (read_at, applied_at) = (simple_statement(&load.call)?, simple_statement(&apply.call)?);
    let (assigned, name) = (assignment_of(&load.call), name_for_state(load));
    let outer = outer_keys(shape, apply)?;
    let template = nest(outer, &template(load, shape, outer, &weights)?);
    let mut lines = vec![format!("{name} = {template}"), load_call(editor, misread, &name, folder)];
    let mut in_place_of_load = name.clone();
    if assigned.is_none() && !misread.also_reads_files {
        in_place_of_load += &subscripts(outer);
    } else if !outer.is_empty() {
        lines.push(format!("{name} = {name}{}", subscripts(outer)));
    }
    if misread.also_reads_files {
        require(way.is_empty(), "the same line loads single files too, whose keys have the wrapper's prefix")?;
        lines = unless_a_file(editor, load, folder, &lines, &name)?;
    }
    editor.append(&receiver, way);
    let code = lines.join("\n");

    let gap = between(read_at.range.end, &applied_at);
    let is_in_reach = read_at.statements().iter().skip(1).all(|block| block.site.contains(&applied_at));
    require(
        read_at.scope() == applied_at.scope() && is_in_reach,
        "the model is not at hand where the checkpoint is read",
    )?;
    if reassigns(&gap, &receiver) || apply.setting.call.as_ref().is_some_and(|setting| gap.contains(setting)) {
        // The template needs the model as it will be, so the read moves down to it.
        let is_unused = assigned.is_some() && gap.names().iter().all(|(used, _)| used.text() != name);
        require(is_unused && !reassigns(&gap, &load.call), "the checkpoint is needed before the model exists")?;
        editor.delete_statement(&read_at)?;
        editor.insert_before(&applied_at, &code)
    } else if assigned.is_some() {
        editor.replace_statement(&read_at, &code)
    } else {
        editor.replace(&load.call, in_place_of_load);
        editor.insert_before(&read_at, &code)
    }
}

/// The keys of the checkpoint that lie above what the program takes for its top.
pub(super) fn outer_keys<'a>(shape: &'a SavedShape<'_>, apply: &Apply) -> Result<&'a [String], Withheld> {
    shape
        .keys
        .strip_suffix(&apply.keys[..])
        .because("the program looks for the weights under other keys than the saved ones")
}

/// Runs `lines` for a folder, and the load as it was for anything else.
pub(super) fn unless_a_file(
    editor: &mut Editor,
    load: &Load,
    folder: &str,
    lines: &[String],
    name: &str,
) -> Result<Vec<String>, Withheld> {
    let is_repeatable = path_argument(load)?.calls_within().iter().all(|call| calls::is_harmless(call.name()));
    require(is_repeatable, "the path comes from a call, which would be made twice")?;
    let test = format!("if {}.path.isdir({folder}):", editor.module(&load.call, "os", None));
    let otherwise = ["else:".to_owned(), format!("\t{name} = {}", load.call.text())];
    Ok([test].into_iter().chain(lines.iter().map(|line| format!("\t{line}"))).chain(otherwise).collect())
}

/// DCP reads only the keys that it is given, so each one that the program goes on to use needs a place.
fn template(load: &Load, shape: &SavedShape<'_>, outer: &[String], weights: &str) -> Result<String, Withheld> {
    const READS_MORE: &str = "the program reads more from the checkpoint than the weights";
    let Some((first, rest)) = shape.keys[outer.len()..].split_first() else {
        require(load.keys_read.is_empty(), READS_MORE)?;
        return Ok(weights.to_owned());
    };
    let mut entries = vec![format!("{}: {}", string_literal(first), nest(rest, weights))];
    for key in load.keys_read.iter().filter(|key| *key != first) {
        let is_number = match shape.content.and_then(|content| content.at(outer)?.at(std::slice::from_ref(key))) {
            Some(Content::Scalar) => true,
            Some(Content::Opaque) => COUNTERS.iter().any(|word| key.contains(word)),
            _ => false,
        };
        require(is_number, READS_MORE)?;
        entries.push(format!("{}: None", string_literal(key)));
    }
    Ok(format!("{{{}}}", entries.join(", ")))
}

fn load_call(editor: &mut Editor, misread: &Misread<'_>, state: &str, folder: &str) -> String {
    let (context, torch) = (&misread.load.context, misread.versions.torch);
    let dcp = editor.module(&misread.load.call, DCP, Some("dcp"));
    let is_alone = context.is_distributed && matches!(context.ranks, Ranks::One(_));
    // `checkpoint_id` came in 2.3, which also began to do without a process group. `load` lost `no_dist` for a while.
    if !torch.is_at_least(2, 3) || (is_alone && !torch.is_at_least(2, 8)) {
        let no_dist = if is_alone || !context.is_distributed { ", no_dist=True" } else { "" };
        return format!("{dcp}.load_state_dict({state}, {dcp}.FileSystemReader({folder}){no_dist})");
    }
    format!("{dcp}.load({state}, checkpoint_id={folder}{})", if is_alone { ", no_dist=True" } else { "" })
}

/// Each process converts for itself, so the edit is right whichever ranks reach it.
fn convert_first(editor: &mut Editor, misread: &Misread<'_>) -> Result<(), Withheld> {
    let load = misread.load;
    require(misread.versions.torch.is_at_least(2, 3), "dcp_to_torch_save needs PyTorch 2.3")?;
    require(call_at(&load.call)?.name() == "load", "Lightning needs more of its checkpoint than DCP holds")?;
    let shape =
        misread.shape.as_ref().because("neither the source nor a checkpoint here shows how the weights are nested")?;
    let first = load.model_applies().next().because("the source does not show where the weights go")?;
    let outer = outer_keys(shape, first)?;
    for apply in load.model_applies() {
        require(
            !matches!(apply.setting.form, Form::Sharded | Form::Local | Form::DTensors),
            "the model expects shards",
        )?;
        require(
            apply.is_rewritten || shape.prefix == apply.model.prefix(),
            "the saved keys and the model's differ in a prefix",
        )?;
    }
    simple_statement(&load.call)?;
    let (path, folder, name) = (path_argument(load)?, folder_read_by(editor, load)?, name_for_state(load));
    let [scratch, file] = ["scratch", "consolidated"].map(|name| Editor::fresh_name(&load.call, name));
    let convert = editor.member(&load.call, &format!("{DCP}.format_utils"), "dcp_to_torch_save");
    let (call, offset) = (load.call.text(), load.call.range.start);
    let (before, after) = (&call[..path.range.start - offset], &call[path.range.end - offset..]);
    let mut lines = vec![
        format!("with {}.TemporaryDirectory() as {scratch}:", editor.module(&load.call, "tempfile", None)),
        format!("\t{file} = {}", joined_path(editor, &load.call, &scratch, "consolidated.pt")),
        format!("\t{convert}({folder}, {file})"),
        format!("\t{name} = {before}{file}{after}{}", subscripts(outer)),
    ];
    if misread.also_reads_files {
        lines = unless_a_file(editor, load, &folder, &lines, &name)?;
    }
    replace_load(editor, load, &name, &lines)
}

/// The variable that the load is assigned to, or else a new one.
pub(super) fn name_for_state(load: &Load) -> String {
    assignment_of(&load.call)
        .map_or_else(|| Editor::fresh_name(&load.call, "state"), |(name, _)| name.text().to_owned())
}

/// Puts lines that set `name` in place of the load.
pub(super) fn replace_load(editor: &mut Editor, load: &Load, name: &str, lines: &[String]) -> Result<(), Withheld> {
    let (statement, code) = (simple_statement(&load.call)?, lines.join("\n"));
    if assignment_of(&load.call).is_some() {
        return editor.replace_statement(&statement, &code);
    }
    editor.replace(&load.call, name);
    editor.insert_before(&statement, &code)
}

/// Replaces one pickled file per rank by a DCP folder, on both sides.
pub fn use_dcp_for_shards(save: &Save, readers: Result<Vec<&Load>, Withheld>, versions: Versions) -> Fix {
    let detail = "dcp.save records where each shard belongs, so dcp.load can reshard to any world size. To keep the \
existing files, load them once at the old world size and save them this way.";
    Proposal::new("Use DCP save and load", detail).needing_new_save().edit(|editor| {
        standalone(&save.call)?;
        require(versions.torch.is_at_least(2, 3), "dcp.save with a checkpoint_id needs PyTorch 2.3")?;
        require(
            !matches!(save.context.ranks, Ranks::One(_)) && !save.is_renamed,
            "only one rank saves, or the file is renamed",
        )?;
        let folder = without_rank(editor, &argument_of(&save.call, 1, "f")?, &save.path)?;
        let (dcp, state) = (editor.module(&save.call, DCP, Some("dcp")), argument_of(&save.call, 0, "obj")?);
        editor.replace(&save.call, format!("{dcp}.save({}, checkpoint_id={folder})", state.text()));
        readers?.into_iter().try_for_each(|load| {
            require(!load.context.is_for_files_only, "the load runs only for a single file, and DCP writes a folder")?;
            let folder = without_rank(editor, &path_argument(load)?, &load.path)?;
            fill_in_place(
                editor,
                &Misread { load, shape: SavedShape::of(save, load), also_reads_files: false, versions },
                &folder,
            )
        })
    })
}

/// The path expression with the rank taken out of its f-string, which may stand elsewhere.
fn without_rank(editor: &mut Editor, path: &Site, pattern: &PathPattern) -> Result<String, Withheld> {
    static AROUND_RANK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[-_.]?(rank|shard|part)?[-_]?\x00([-_]of[-_]\{[^}]*\})?(\.(pt|pth|bin|ckpt))?")
            .expect("a valid pattern")
    });
    const NO_RANK: &str = "the rank does not enter the path through an f-string";
    let rank = pattern.rank_piece().because(NO_RANK)?;
    let string = rank.enclosing_f_string().because(NO_RANK)?;
    let marked = string.text().replacen(rank.text(), "\0", 1);
    let is_whole_name =
        AROUND_RANK.find(&marked).is_some_and(|found| marked[..found.start()].ends_with(['"', '\'', '/']));
    let rewritten = AROUND_RANK.replace(&marked, if is_whole_name { "shards" } else { "_shards" });
    let rewritten =
        if rewritten.contains('{') { &rewritten } else { rewritten.strip_prefix('f').unwrap_or(&rewritten) };
    if path.contains(&string) {
        return Ok(path.text().replacen(string.text(), rewritten, 1));
    }
    editor.replace(&string, rewritten);
    Ok(path.text().to_owned())
}
