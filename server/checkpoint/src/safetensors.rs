//! safetensors: the length of a JSON header, that header, then every tensor's bytes with no gap between them.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use serde::Deserialize;

use crate::file::Reader;
use crate::limits::MAX_METADATA_BYTES;
use crate::tensors::Dtype;
use crate::{Checkpoint, Problem, Tensor, pickle, wording};

pub(crate) const LENGTH_BYTES: u64 = 8;

#[derive(Deserialize)]
pub(crate) struct Entry {
    pub dtype: String,
    pub shape: Vec<u64>,
    pub data_offsets: (u64, u64),
}

/// No header is near 2^48 bytes long, so the length ends in zeros, as text and other formats' magic do not.
pub(crate) fn starts(head: &[u8]) -> bool {
    head.get(6..9) == Some(b"\0\0{") && !head.starts_with(b"PK\x03\x04")
}

/// The entries in the order of their bytes, and where those start. `len` is how many bytes the reader has.
pub(crate) fn header(reader: &mut dyn Read, len: u64) -> Result<(Vec<(String, Entry)>, u64), Problem> {
    let mut length = [0; LENGTH_BYTES as usize];
    reader.read_exact(&mut length)?;
    let header_len = u64::from_le_bytes(length);
    if header_len > MAX_METADATA_BYTES {
        return Err(pickle::Error::TooLarge.into());
    }
    let data_start = LENGTH_BYTES + header_len;
    if data_start > len {
        let has = wording::bytes_of(len, data_start);
        return Err(Problem::incomplete(format!("the file is truncated inside its header: it has {has}")));
    }

    let mut header = vec![0; header_len as usize];
    reader.read_exact(&mut header)?;
    let mut entries = parse(&header).map_err(|error| Problem::corrupt(format!("the header is malformed: {error}")))?;
    entries.sort_by_key(|(_, entry)| entry.data_offsets);
    Ok((entries, data_start))
}

pub(crate) fn read(mut reader: Reader<'_>, len: u64, checkpoint: &mut Checkpoint) -> Result<(), Problem> {
    let (entries, data_start) = header(&mut reader, len)?;
    let (mut covered, mut misplaced) = (0, Vec::new());
    for (key, Entry { dtype, shape, data_offsets: (begin, end) }) in entries {
        let known = Dtype::named(&dtype).ok();
        let tensor = Tensor::new(key, shape, &known.map_or(dtype.to_lowercase(), |known| known.name.to_owned()));
        let fits = |bytes| known.is_none_or(|known| tensor.elements().saturating_mul(known.bytes as u64) == bytes);
        if begin != covered || !end.checked_sub(begin).is_some_and(fits) {
            misplaced.push(tensor.key.clone());
        }
        covered = end;
        checkpoint.tensors.push(tensor);
    }

    let expected = data_start.saturating_add(covered);
    if !misplaced.is_empty() {
        Err(Problem::corrupt(format!("the header gives the wrong bytes to {}", wording::some_of(misplaced))))
    } else if len < expected {
        Err(Problem::incomplete(format!("the file is truncated: it has {}", wording::bytes_of(len, expected))))
    } else if len > expected {
        Err(Problem::corrupt(format!("the file goes on for {} after its last tensor", wording::bytes(len - expected))))
    } else {
        Ok(())
    }
}

/// The free text that a header carries under `__metadata__`.
pub(crate) fn notes(mut reader: Reader<'_>) -> Option<BTreeMap<String, String>> {
    #[derive(Deserialize)]
    struct Header {
        #[serde(rename = "__metadata__")]
        notes: BTreeMap<String, String>,
    }
    let mut length = [0; LENGTH_BYTES as usize];
    reader.read_exact(&mut length).ok()?;
    let header = reader.take(u64::from_le_bytes(length).min(MAX_METADATA_BYTES));
    serde_json::from_reader(header).ok().map(|header: Header| header.notes)
}

/// Where DCP's writer noted that each chunk starts in its whole tensor.
pub(crate) fn chunk_offsets(reader: Reader<'_>) -> HashMap<String, Vec<u64>> {
    #[derive(Deserialize)]
    struct Place {
        saved_offsets: Vec<u64>,
    }
    let places: Option<HashMap<String, Place>> =
        notes(reader).and_then(|notes| serde_json::from_str(notes.get("DCP_SHARDING_INFO")?).ok());
    places.into_iter().flatten().map(|(key, place)| (key, place.saved_offsets)).collect()
}

pub(crate) fn parse(header: &[u8]) -> serde_json::Result<Vec<(String, Entry)>> {
    let mut entries: BTreeMap<String, serde_json::Value> = serde_json::from_slice(header)?;
    entries.remove("__metadata__");
    entries.into_iter().map(|(key, entry)| Ok((key, serde_json::from_value(entry)?))).collect()
}
