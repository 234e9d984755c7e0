//! safetensors: as a file, as the end of a DCP shard, and as the files that DCP's Hugging Face writer leaves for each rank.

use std::collections::HashMap;
use std::path::Path;

use super::open_at;
use crate::safetensors::{self, Entry};
use crate::storage::name_of;
use crate::tensors::pieces::{Block, Framing, Piece, Stream, View, row_major};
use crate::tensors::{Dtype, Joined, Located};
use crate::{Checkpoint, Problem, Storage, Tensor, rank_shards};

/// The tensors of the block that starts at `offset`.
pub(super) fn locate(storage: &dyn Storage, path: &Path, offset: u64) -> Result<Vec<Located>, Problem> {
    let (mut reader, len) = open_at(storage, path, offset)?;
    let (entries, header_len) = safetensors::header(&mut reader, len)?;
    let (stream, data_start) = (Stream::of(path), offset + header_len);
    let located = |(key, Entry { dtype, shape, data_offsets: (begin, end) })| {
        let (start, len) = (data_start.saturating_add(begin), end.saturating_sub(begin));
        let block = Block { stream: stream.clone(), start, len, framing: Framing::Bare };
        let piece = Piece::whole(&shape, View { block, offset: 0, strides: row_major(&shape) });
        let dtype = Dtype::named(&dtype).map_or(dtype.as_str(), |known| known.name);
        Located::new(Tensor::new(key, shape, dtype), Ok(vec![piece]))
    };
    Ok(entries.into_iter().map(located).collect())
}

/// As [`locate`], with each piece at the offsets that DCP noted for it. The shapes are still those of the pieces.
pub(super) fn locate_chunks(storage: &dyn Storage, path: &Path, offset: u64) -> Result<Vec<Located>, Problem> {
    let mut tensors = locate(storage, path, offset)?;
    let mut places = safetensors::chunk_offsets(open_at(storage, path, offset)?.0);
    for located in &mut tensors {
        if let (Ok([piece]), Some(place)) = (located.pieces.as_deref_mut(), places.remove(&located.tensor.key)) {
            piece.offsets = place;
        }
    }
    Ok(tensors)
}

pub(super) fn locate_rank_shards(storage: &dyn Storage, checkpoint: &Checkpoint) -> Result<Vec<Located>, Problem> {
    let shapes: HashMap<&str, &[u64]> = checkpoint.tensors.iter().map(|it| (&*it.key, &*it.shape)).collect();
    let mut joined = Joined::default();
    for path in storage.list(&checkpoint.source)?.iter().filter(|path| rank_shards::is_member(name_of(path))) {
        for mut located in locate_chunks(storage, path, 0).map_err(|problem| problem.within(name_of(path)))? {
            if let Some(whole) = shapes.get(&*located.tensor.key) {
                located.tensor.shape = whole.to_vec();
            }
            joined.add(located);
        }
    }
    if joined.tensors.is_empty() {
        return Err(Problem::unsupported("its weights are in several models' folders: name one of those"));
    }
    Ok(joined.tensors)
}
