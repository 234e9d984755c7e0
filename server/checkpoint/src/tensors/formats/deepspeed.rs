//! DeepSpeed. Under ZeRO, the weights are the optimizer's float32 copies, which each rank holds as flat vectors.
//!
//! In stages 1 and 2, a group's parameters lie one after another in the ranks' joined vectors. In stage 3, each parameter
//! takes an equal run from every rank. Buffers, frozen parameters and aliases come from the model states.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::pickled;
use super::torch::File;
use crate::deepspeed::{MODEL_STATES, OPTIMIZER_STATES, partition_count};
use crate::pickle::Value;
use crate::storage::name_of;
use crate::tensors::Located;
use crate::tensors::pieces::{Piece, Place, View, row_major};
use crate::torch::tensor::shape;
use crate::{Problem, Storage, Tensor, elements};

/// A rank's flat vector, or a run of one.
#[derive(Clone)]
struct Run {
    view: View,
    len: u64,
    dtype: String,
}

type Shapes<'a> = Vec<(&'a str, Vec<u64>)>;

pub(super) fn locate(storage: &dyn Storage, folder: &Path) -> Result<Vec<Located>, Problem> {
    let entries = storage.list(folder)?;
    let (model_files, optimizer_files) = (by_rank(&entries, MODEL_STATES), by_rank(&entries, OPTIMIZER_STATES));
    let first = model_files.first().ok_or_else(|| Problem::incomplete(format!("it has no *{MODEL_STATES}")))?;
    let model = open(storage, first)?;
    let root = model.pickle.root();
    check_data_parallel(root)?;

    let groups = root.get("param_shapes").into_iter().flat_map(Value::items);
    let mut shapes_left = model.pickle.node_count();
    let groups: Vec<Shapes<'_>> = groups.map(|group| shapes(group, &mut shapes_left)).collect::<Result<_, _>>()?;
    let mut parameters = if groups.is_empty() {
        Vec::new()
    } else if optimizer_files.is_empty() {
        universal(storage, &folder.join("zero"), &groups)?
    } else {
        partitioned(storage, &optimizer_files, &groups)?
    };
    if let Some(frozen) = root.get("frozen_param_shapes") {
        parameters.extend(fragmented(storage, &model_files, &shapes(frozen, &mut shapes_left)?)?);
    }
    let is_stage_3 = name_of(first).contains("zero_pp_rank_");
    in_module_order(&model, parameters, is_stage_3).map_err(|problem| problem.within(name_of(first)))
}

fn open(storage: &dyn Storage, path: &Path) -> Result<File, Problem> {
    File::open(storage, path).map_err(|problem| problem.within(name_of(path)))
}

fn by_rank<'a>(entries: &'a [PathBuf], ending: &str) -> Vec<&'a Path> {
    let is_wanted = |name: &str| name.ends_with(ending) && name.contains("mp_rank_") && !name.contains("expert_");
    let mut files: Vec<&Path> = entries.iter().map(PathBuf::as_path).filter(|path| is_wanted(name_of(path))).collect();
    // The names differ only in the rank, so the shorter is the lower.
    files.sort_by_key(|path| (name_of(path).len(), name_of(path)));
    files
}

fn check_data_parallel(root: Value<'_>) -> Result<(), Problem> {
    let has_items = |name| root.get(name).is_some_and(|list| list.items().len() > 0);
    let kind = if root.get("module").is_none_or(|module| !module.is_dict()) {
        "pipeline parallelism"
    } else if root.get("mp_world_size").and_then(Value::as_size).is_some_and(|ranks| ranks > 1) {
        "tensor parallelism"
    } else if has_items("num_experts") || has_items("ds_autoep_layers") || has_items("autoep_layers") {
        "expert parallelism"
    } else {
        return Ok(());
    };
    Err(Problem::unsupported(format!("it was saved with {kind}, and only ZeRO's partitions can be joined")))
}

fn shapes<'a>(group: Value<'a>, left: &mut usize) -> Result<Shapes<'a>, Problem> {
    *left = left.checked_sub(group.entries().len() + 1).ok_or(crate::pickle::Error::TooRepetitive)?;
    let shapes = group.entries().map(|(name, size)| name.as_str().zip(shape(size)));
    shapes.collect::<Option<_>>().ok_or_else(|| Problem::corrupt("its list of parameters is malformed"))
}

fn partitioned(storage: &dyn Storage, files: &[&Path], groups: &[Shapes<'_>]) -> Result<Vec<Located>, Problem> {
    let (mut ranks, mut is_stage_3, mut gaps) = (Vec::new(), false, None);
    for path in files {
        let file = open(storage, path)?;
        let state = file.pickle.root().get("optimizer_state_dict");
        let entry = |name| state?.get(name);
        let count = partition_count(file.pickle.root());
        if let Some(count) = count.filter(|&count| count != files.len() as u64) {
            return Err(Problem::incomplete(format!("{count} ranks saved it, and it has {} partitions", files.len())));
        }
        if let Some(listed) = entry("param_alignment_paddings").filter(|_| gaps.is_none()) {
            gaps = Some(alignment_gaps(listed, groups)?);
        }
        is_stage_3 = entry("fp32_flat_groups").is_some();
        let vectors = entry("fp32_flat_groups").or_else(|| entry("single_partition_of_fp32_groups"));
        let vectors = vectors.ok_or_else(|| Problem::incomplete("it holds no ZeRO partition").within(name_of(path)))?;
        ranks.push(vectors.items().map(|vector| Run::of(&file, vector)).collect::<Result<Vec<_>, _>>()?);
    }
    let gaps = gaps.unwrap_or_else(|| groups.iter().map(|group| vec![0; group.len()]).collect());
    if is_stage_3 { stage_3(ranks, groups) } else { stages_1_and_2(&ranks, groups, &gaps) }
}

/// The elements that `parameter_alignment` leaves unused after each parameter of each group.
fn alignment_gaps(listed: Value<'_>, groups: &[Shapes<'_>]) -> Result<Vec<Vec<u64>>, Problem> {
    let of_group = |(index, group): (usize, &Shapes<'_>)| -> Option<Vec<u64>> {
        let gaps = listed.item(index).filter(|gaps| gaps.items().len() == group.len())?;
        gaps.items().map(Value::as_size).collect()
    };
    let gaps: Option<Vec<_>> = groups.iter().enumerate().map(of_group).collect();
    gaps.ok_or_else(|| Problem::corrupt("its paddings do not fit its list of parameters"))
}

fn stages_1_and_2(ranks: &[Vec<Run>], groups: &[Shapes<'_>], gaps: &[Vec<u64>]) -> Result<Vec<Located>, Problem> {
    if ranks.iter().any(|vectors| vectors.len() != groups.len()) {
        return Err(Problem::corrupt("its partitions and its list of parameters have different groups"));
    }
    let mut parameters = Vec::new();
    for (index, (group, gaps)) in groups.iter().zip(gaps).enumerate() {
        let mut vector = Vector::new(ranks.iter().map(|vectors| vectors[index].clone()).collect());
        let (stored, needed) =
            (vector.len(), total(group.iter().map(|(_, shape)| elements(shape)).chain(gaps.iter().copied())));
        let alignment = 2 * ranks.len() as u64;
        if stored < needed || stored.div_ceil(alignment) != needed.div_ceil(alignment) {
            return Err(mismatch(stored, needed));
        }
        for ((name, shape), &gap) in group.iter().zip(gaps) {
            parameters.push(joined(name, shape, vector.take(elements(shape))));
            vector.take(gap);
        }
    }
    Ok(parameters)
}

fn stage_3(ranks: Vec<Vec<Run>>, groups: &[Shapes<'_>]) -> Result<Vec<Located>, Problem> {
    let (count, mut vectors) = (ranks.len() as u64, ranks.into_iter().map(Vector::new).collect::<Vec<_>>());
    let share = |shape: &[u64]| elements(shape).div_ceil(count);
    let needed = total(groups.iter().flatten().map(|(_, shape)| share(shape)));
    if let Some(vector) = vectors.iter().find(|vector| vector.len() != needed) {
        return Err(mismatch(vector.len(), needed));
    }
    let parameter = |(name, shape): &(&str, Vec<u64>)| {
        joined(name, shape, vectors.iter_mut().flat_map(|vector| vector.take(share(shape))).collect())
    };
    Ok(groups.iter().flatten().map(parameter).collect())
}

/// Frozen parameters. Before stage 3 there is one file of model states, whose fragment is the whole.
fn fragmented(storage: &dyn Storage, files: &[&Path], shapes: &Shapes<'_>) -> Result<Vec<Located>, Problem> {
    let mut parameters: Vec<(Vec<Run>, Option<Located>)> = vec![(Vec::new(), None); shapes.len()];
    for path in files.iter().filter(|_| !shapes.is_empty()) {
        let file = open(storage, path)?;
        let fragments = file.pickle.root().get("frozen_param_fragments").into_iter().flat_map(Value::entries);
        let fragments: HashMap<_, _> = fragments.filter_map(|(name, value)| Some((name.as_str()?, value))).collect();
        for ((name, shape), (runs, whole)) in shapes.iter().zip(&mut parameters) {
            let lack = || Problem::incomplete(format!("it lacks the frozen {name}")).within(name_of(path));
            let fragment = *fragments.get(name).ok_or_else(lack)?;
            let plain = pickled::plain(fragment)?;
            if files.len() == 1 && plain.shape == *shape {
                let tensor = Tensor::new((*name).to_owned(), shape.clone(), plain.dtype);
                *whole = Some(Located::new(tensor, Ok(vec![Piece::whole(shape, file.view(&plain)?)])));
            } else {
                runs.push(Run::of(&file, fragment)?);
            }
        }
    }
    let parameters = shapes.iter().zip(parameters);
    Ok(parameters.map(|((name, shape), (runs, whole))| whole.unwrap_or_else(|| joined(name, shape, runs))).collect())
}

/// What `ds_to_universal.py` makes: a folder for each parameter.
fn universal(storage: &dyn Storage, folder: &Path, groups: &[Shapes<'_>]) -> Result<Vec<Located>, Problem> {
    if storage.kind(folder).is_err() {
        return Err(Problem::incomplete(format!(
            "it has no *{OPTIMIZER_STATES}, which hold the float32 weights. Before stage 3, the file mp_rank_00{MODEL_STATES} \
             has them in the type that they were trained in: name that file"
        )));
    }
    let parameter = |(name, shape): &(&str, Vec<u64>)| {
        let file =
            open(storage, &super::inside(folder, name)?.join("fp32.pt")).map_err(|problem| problem.within(name))?;
        let run = Run::of(&file, file.pickle.root().get("param").unwrap_or(file.pickle.root()))?;
        if run.len != elements(shape) {
            return Err(mismatch(run.len, elements(shape)).within(name));
        }
        Ok(joined(name, shape, vec![run]))
    };
    groups.iter().flatten().map(parameter).collect()
}

/// The module's own state, with the true parameters in place of its copies or placeholders.
fn in_module_order(model: &File, parameters: Vec<Located>, is_stage_3: bool) -> Result<Vec<Located>, Problem> {
    let root = model.pickle.root();
    let by_name: HashMap<&str, &Located> = parameters.iter().map(|it| (&*it.tensor.key, it)).collect();
    let aliases = root.get("shared_params").into_iter().flat_map(Value::entries);
    let aliases: HashMap<&str, &str> = aliases.filter_map(|(alias, name)| alias.as_str().zip(name.as_str())).collect();
    let buffers: HashSet<_> =
        root.get("buffer_names").into_iter().flat_map(Value::items).filter_map(Value::as_str).collect();

    let mut tensors = Vec::new();
    for stored in model.locate()?.into_iter().filter(|located| located.tensor.nesting() == "module") {
        let name = stored.tensor.name().to_owned();
        let parameter = by_name.get(&*name).or_else(|| by_name.get(aliases.get(&*name)?));
        let mut located = parameter.map_or(stored, |&parameter| parameter.clone());
        if parameter.is_none() && is_stage_3 && located.tensor.shape == [0] && !buffers.contains(&*name) {
            located.pieces = Err(Problem::incomplete("no partition holds it, as when frozen parameters are left out"));
        }
        located.tensor = Tensor::new(name, located.tensor.shape, &located.tensor.dtype);
        tensors.push(located);
    }
    let listed: HashSet<String> = tensors.iter().map(|located| located.tensor.key.clone()).collect();
    tensors.extend(parameters.into_iter().filter(|parameter| !listed.contains(&parameter.tensor.key)));
    Ok(tensors)
}

/// The parameter whose elements are these runs, without the padding after them.
fn joined(name: &str, shape: &[u64], runs: Vec<Run>) -> Located {
    let tensor = Tensor::new(name.to_owned(), shape.to_vec(), runs.first().map_or("float32", |run| &run.dtype));
    if runs.iter().any(|run| run.dtype != tensor.dtype) {
        return Located::new(tensor, Err(Problem::corrupt("its partitions differ in type")));
    }
    let (mut pieces, mut offset) = (Vec::new(), 0);
    for run in runs {
        let len = run.len.min(tensor.elements() - offset);
        pieces.push(Piece { offsets: vec![offset], sizes: vec![len], place: Place::View(run.view) });
        offset += len;
    }
    Located { is_flattened: true, ..Located::new(tensor, Ok(pieces)) }
}

fn total(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}

fn mismatch(stored: u64, needed: u64) -> Problem {
    Problem::corrupt(format!("its partitions hold {stored} elements, where its parameters call for {needed}"))
}

impl Run {
    fn of(file: &File, value: Value<'_>) -> Result<Self, Problem> {
        let plain = pickled::plain(value)?;
        let len = elements(&plain.shape);
        if len > 1 && plain.strides != row_major(&plain.shape) {
            return Err(Problem::unsupported("one of its partitions is not contiguous"));
        }
        Ok(Self { view: View { strides: vec![1], ..file.view(&plain)? }, len, dtype: plain.dtype.to_owned() })
    }
}

/// Runs that are taken from as if they were one. The next is last.
struct Vector(Vec<Run>);

impl Vector {
    fn new(mut runs: Vec<Run>) -> Self {
        runs.reverse();
        Self(runs)
    }

    fn len(&self) -> u64 {
        total(self.0.iter().map(|run| run.len))
    }

    fn take(&mut self, mut count: u64) -> Vec<Run> {
        let mut taken = Vec::new();
        while let Some(run) = self.0.pop_if(|_| count > 0) {
            if run.len > count {
                self.0.push(Run {
                    view: run.view.starting_at(&[count]),
                    len: run.len - count,
                    dtype: run.dtype.clone(),
                });
            }
            let len = run.len.min(count);
            count -= len;
            taken.push(Run { len, ..run });
        }
        taken
    }
}
