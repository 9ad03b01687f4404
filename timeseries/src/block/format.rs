//! A block's bytes. Postcard encodes these types, so the order of their fields and variants is the format.

use std::io::Read;

use serde::{Deserialize, Serialize};

use super::guide::Guide;
use super::layout::MAX_ROWS;
use crate::coding::{Integers, Patches, Sequence};
use crate::error::ensure;
use crate::{Error, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct Block {
    /// The record of the layout.
    pub layout: u64,
    /// The number of rows in each part, negated if they have been purged.
    pub parts: Integers,
    /// Only in format 1: the block whose snapshots this one carries on from, and each part's stream's part in
    /// it, or −1.
    pub parent: Option<(u64, Integers)>,
    /// The earlier blocks that links point into.
    pub sources: Vec<u64>,
    pub columns: Vec<Column>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Column {
    /// A link to this other column, which is not itself a link.
    Same(usize),
    Own(Box<Values>),
    /// The values of the rows that have not been purged. A redacted block has these in place of `Own`.
    /// No link may point into one that is not linkable.
    Redacted(Box<Values>, Option<Box<Linkable>>),
    /// As `Own`, where the coarse values count from what other columns predict, or some values are patched once the links
    /// have been followed.
    Amended {
        values: Box<Values>,
        guide: Option<Guide>,
        patches: Option<Box<Patches>>,
    },
    /// As `Redacted`, with such patches.
    RedactedAndPatched(Box<Values>, Option<Box<Linkable>>, Box<Patches>),
}

impl Column {
    pub fn is_redacted(&self) -> bool {
        matches!(self, Self::Redacted(..) | Self::RedactedAndPatched(..))
    }

    /// The other columns of its block that decoding it takes.
    pub fn needs(&self) -> Vec<usize> {
        match self {
            Self::Same(other) => vec![*other],
            Self::Amended { guide: Some(guide), .. } => guide.columns(),
            _ => Vec::new(),
        }
    }
}

/// The block that a block carries on from, read from the start of its bytes.
pub fn parent_of(bytes: &[u8]) -> Result<Option<u64>> {
    let (_layout, _parts, parent): (u64, Integers, Option<u64>) = postcard::from_bytes(bytes)?;
    Ok(parent)
}

#[derive(Serialize, Deserialize)]
pub(super) struct Linkable {
    /// How many values of purged rows follow the coarse values, and the fine ones, because they are linked to.
    pub borrowed: [usize; 2],
    /// For each stretch of the kept values: the offset that it had in the original block, and its length.
    pub moves: [Integers; 2],
}

/// Consecutive kept values of a redacted block, which links name by the offset that they had before.
#[derive(Clone, Copy)]
pub(super) struct Move {
    pub offset: usize,
    pub place: usize,
    pub length: usize,
}

impl Move {
    /// Takes the original offset of each kept value.
    pub fn encode(offsets: impl Iterator<Item = usize>) -> [Integers; 2] {
        let offsets: Vec<i64> = offsets.map(|offset| offset as i64).collect();
        let stretches =
            offsets.chunk_by(|a, b| a + 1 == *b).map(|stretch| (stretch[0], stretch.len() as i64));
        let (starts, lengths): (Vec<i64>, Vec<i64>) = stretches.unzip();
        [Integers::encode(&starts), Integers::encode(&lengths)]
    }

    /// The moves of so many kept values, in order of their offsets.
    pub fn decode([offsets, lengths]: &[Integers; 2], values: usize) -> Result<Vec<Self>> {
        let mut moves = Vec::new();
        let mut place = 0;
        for (offset, length) in offsets.decode(values)?.into_iter().zip(lengths.decode(values)?) {
            let offset = offset as usize;
            let length = length as usize;
            ensure(offset <= MAX_ROWS && length <= values - place, "its moves do not add up")?;
            moves.push(Self { offset, place, length });
            place += length;
        }
        moves.sort_by_key(|moved| moved.offset);
        ensure(place == values, "its moves do not add up").map(|()| moves)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Values {
    /// 1 for each row that has a value and 0 for each that has none, unless all have.
    pub present: Option<Integers>,
    /// The distinct texts: this many of the parent block's, and then these.
    pub texts: Option<(usize, Texts)>,
    /// The origin and the length of each run, and the offset of each that is a link. Without them, all
    /// values are coarse.
    pub runs: Option<[Integers; 3]>,
    /// The kept values that use the whole bound, in parts.
    pub coarse: Sequence,
    /// The kept values that use a quarter of it, so that they can stand for others.
    pub fine: Option<Sequence>,
}

/// Consecutive values of a column that have one origin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Run {
    pub origin: Origin,
    pub length: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    /// The next of the coarse values.
    Coarse,
    /// The next of the fine values.
    Fine,
    /// A copy of kept values, which are a block's coarse ones and then its fine ones. Block 0 is this one,
    /// and the others are its sources, from 1.
    Link { block: usize, offset: usize },
}

impl Run {
    /// The place among the block's sources of the one that it links into.
    pub fn source(&self) -> Option<usize> {
        match self.origin {
            Origin::Link { block, .. } => block.checked_sub(1),
            Origin::Coarse | Origin::Fine => None,
        }
    }

    pub fn encode(runs: &[Self]) -> Option<[Integers; 3]> {
        let (mut origins, mut lengths, mut offsets) = (Vec::new(), Vec::new(), Vec::new());
        for run in runs {
            lengths.push(run.length as i64);
            origins.push(match run.origin {
                Origin::Coarse => 0,
                Origin::Fine => 1,
                Origin::Link { block, offset } => {
                    offsets.push(offset as i64);
                    2 + block as i64
                }
            });
        }
        origins
            .iter()
            .any(|&origin| origin != 0)
            .then(|| [origins, lengths, offsets].map(|list| Integers::encode(&list)))
    }

    /// The runs of a column of `length` values.
    pub fn decode(lists: Option<&[Integers; 3]>, length: usize) -> Result<Vec<Self>> {
        let Some([origins, lengths, offsets]) = lists else {
            return Ok(vec![Self { origin: Origin::Coarse, length }]);
        };
        let mut offsets = offsets.decode(length)?.into_iter();
        let runs =
            origins.decode(length)?.into_iter().zip(lengths.decode(length)?).map(|(origin, run_length)| {
                let origin = match origin as usize {
                    0 => Origin::Coarse,
                    1 => Origin::Fine,
                    link => Origin::Link { block: link - 2, offset: offsets.next().unwrap_or(-1) as usize },
                };
                Self { origin, length: (run_length as usize).min(length + 1) }
            });
        let runs: Vec<Self> = runs.collect();
        ensure(runs.iter().map(|run| run.length).sum::<usize>() == length, "its runs do not add up")
            .map(|()| runs)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Texts {
    Plain(Vec<String>),
    /// The same list, compressed by zstd.
    Packed(Vec<u8>),
}

impl Texts {
    pub fn encode(texts: &[String]) -> Result<Self> {
        let plain = postcard::to_stdvec(texts)?;
        Ok(if plain.len() < 64 {
            Self::Plain(texts.into())
        } else {
            Self::Packed(zstd::bulk::compress(&plain, 6)?)
        })
    }

    pub fn decode(&self) -> Result<Vec<String>> {
        match self {
            Self::Plain(texts) => Ok(texts.clone()),
            Self::Packed(packed) => {
                let mut plain = Vec::new();
                let read = zstd::Decoder::with_buffer(&packed[..])?.take(1 << 31).read_to_end(&mut plain);
                read.map_err(|_| Error::Corrupt("its texts are invalid"))?;
                Ok(postcard::from_bytes(&plain)?)
            }
        }
    }
}
