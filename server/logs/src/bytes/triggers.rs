//! Finds any of hundreds of literals at several gigabytes a second.
//!
//! Vectorised multi-literal searchers slow down past a few dozen literals, and the catalogue has many more. But a
//! literal of seven bytes covers a whole four-byte word of the text wherever it lies. So only every fourth position
//! is hashed, and its cost does not grow with the number of literals. Shorter literals go to `aho-corasick`.

use aho_corasick::AhoCorasick;

const WORD: usize = 4;
const SHORTEST_SAMPLED: usize = 2 * WORD - 1;
/// The table is sparse, so that few words meet an anchor by chance. Its buckets need not be.
const HASH_BITS: u32 = 18;
const BUCKET_BITS: u32 = 12;
/// Words are tested this many at a time, with one branch for all.
const BLOCK: usize = 8;

/// What healthy training logs are full of. A literal is anchored on words that this lacks, where it has any.
const EVERYDAY_TEXT: &str = "[rank0]: - train - INFO - [INFO] DEBUG WARNING step: iteration Epoch epoch: batch \
    {'loss': loss= loss: lm loss 'learning_rate': learning rate: lr= grad_norm: grad norm: accuracy memory: GiB(       \
    | tokens/s Training ReduceScatter: pretrain | elapsed time per iteration (ms): consumed samples: tokens global size: number of nan iterations: skipped it/s, \
    NCCL INFO AllReduce: AllGather: opCount sendbuff 0x7f00 recvbuff count datatype stream comm [nranks= root 0000 \
    training eval model node- to the of in for with and is ====---- ....";

/// A set of literals, none of which holds a line end but as its last byte.
#[derive(Debug)]
pub struct Triggers {
    literals: Vec<Box<[u8]>>,
    /// Whether any anchor has this hash.
    anchored: Box<[bool; 1 << HASH_BITS]>,
    /// For each bucket, the index of its first anchor.
    first_anchors: Box<[u32]>,
    /// Sorted by bucket.
    anchors: Vec<Anchor>,
    short: Option<AhoCorasick>,
}

/// Four bytes of a literal.
#[derive(Clone, Copy, Debug)]
struct Anchor {
    word: [u8; WORD],
    literal: usize,
    offset: usize,
    /// The literal's first and last byte, and its length. They rule out nearly every chance meeting with the word.
    ends: (u8, u8, usize),
}

impl Triggers {
    pub fn new<'a>(literals: impl IntoIterator<Item = &'a str>) -> Self {
        let (long, short): (Vec<_>, Vec<_>) = literals
            .into_iter()
            .map(str::as_bytes)
            .filter(|literal| !literal.is_empty())
            .partition(|literal| literal.len() >= SHORTEST_SAMPLED);

        let mut everyday = vec![false; 1 << HASH_BITS];
        EVERYDAY_TEXT.as_bytes().array_windows().for_each(|&word| everyday[hash(word)] = true);

        let mut anchored: Box<[bool; 1 << HASH_BITS]> = vec![false; 1 << HASH_BITS].try_into().expect("one length");
        let mut anchors = Vec::new();
        for (literal, bytes) in long.iter().enumerate() {
            for (offset, &word) in bytes.array_windows().enumerate().skip(rarest_window(bytes, &everyday)).take(WORD) {
                anchored[hash(word)] = true;
                anchors.push(Anchor { word, literal, offset, ends: (bytes[0], bytes[bytes.len() - 1], bytes.len()) });
            }
        }
        anchors.sort_by_key(|anchor| bucket(anchor.word));
        let mut first_anchors = vec![0; 1 << BUCKET_BITS].into_boxed_slice();
        anchors.iter().enumerate().rev().for_each(|(index, anchor)| first_anchors[bucket(anchor.word)] = index as u32);

        let short = if short.is_empty() { None } else { AhoCorasick::new(short).ok() };
        Self { literals: long.into_iter().map(Box::from).collect(), anchored, first_anchors, anchors, short }
    }

    /// A position inside a match on the first line that has one.
    pub fn find(&self, text: &[u8]) -> Option<usize> {
        let sampled = self.find_sampled(text);
        let before = &text[..sampled.unwrap_or(text.len())];
        self.short.as_ref().and_then(|short| short.find(before)).map(|found| found.start()).or(sampled)
    }

    fn find_sampled(&self, text: &[u8]) -> Option<usize> {
        let (words, _) = text.as_chunks::<WORD>();
        let (blocks, rest) = words.as_chunks::<BLOCK>();
        for (index, block) in blocks.iter().enumerate() {
            if block.iter().fold(false, |any, &word| any | self.anchored[hash(word)])
                && let Some(at) = self.confirm(text, block, index * BLOCK * WORD)
            {
                return Some(at);
            }
        }
        self.confirm(text, rest, blocks.len() * BLOCK * WORD)
    }

    /// The position of the first of `words`, which lie at `start` in `text`, that is part of a literal.
    fn confirm(&self, text: &[u8], words: &[[u8; WORD]], start: usize) -> Option<usize> {
        let is_in_literal = |at: usize, word: [u8; WORD]| {
            let alike = self.anchors[self.first_anchors[bucket(word)] as usize..].iter();
            alike.take_while(|anchor| bucket(anchor.word) == bucket(word)).any(|anchor| {
                let (first, last, length) = anchor.ends;
                let place = at.checked_sub(anchor.offset).and_then(|start| text.get(start..start + length));
                place
                    .is_some_and(|it| it[0] == first && it[length - 1] == last && *it == *self.literals[anchor.literal])
            })
        };
        let mut placed = (start..).step_by(WORD).zip(words);
        placed.find(|&(at, &word)| self.anchored[hash(word)] && is_in_literal(at, word)).map(|(at, _)| at)
    }
}

fn hash(word: [u8; WORD]) -> usize {
    (u32::from_le_bytes(word).wrapping_mul(0x9E37_79B1) >> (u32::BITS - HASH_BITS)) as usize
}

fn bucket(word: [u8; WORD]) -> usize {
    hash(word) >> (HASH_BITS - BUCKET_BITS)
}

/// Where the seven bytes start that share the fewest words with everyday text.
fn rarest_window(literal: &[u8], everyday: &[bool]) -> usize {
    let shared = |window: &[u8]| window.array_windows().filter(|&&word| everyday[hash(word)]).count();
    let windows = literal.windows(SHORTEST_SAMPLED).enumerate();
    windows.min_by_key(|(_, window)| shared(window)).map_or(0, |(start, _)| start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_every_literal_at_every_alignment() {
        let literals = ["Xid", "Error: ", "Watchdog caught collective"];
        let triggers = Triggers::new(literals);
        for literal in literals {
            for (before, after) in (0..40).flat_map(|before| (0..5).map(move |after| (before, after))) {
                let text = format!("{}{literal}{}", ".".repeat(before), ".".repeat(after));
                let found = triggers.find(text.as_bytes()).expect("a match");
                assert!((before..before + literal.len()).contains(&found), "{text}");
            }
        }
        assert_eq!(triggers.find(b"Error; Watchdog caught nothing, Xi"), None);
    }
}
