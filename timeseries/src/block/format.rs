//! A block's bytes. Postcard encodes these types, so the order of their fields and variants is the format.

use std::io::Read;

use serde::{Deserialize, Serialize};

use crate::coding::{Integers, Sequence};
use crate::error::ensure;
use crate::{Error, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct Block {
    /// The record of the layout.
    pub layout: u64,
    /// The number of rows in each part.
    pub parts: Integers,
    /// The block whose snapshots this one carries on from, and each part's stream's part in it, or −1.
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

    pub fn decode(self) -> Result<Vec<String>> {
        match self {
            Self::Plain(texts) => Ok(texts),
            Self::Packed(packed) => {
                let mut plain = Vec::new();
                let read = zstd::Decoder::with_buffer(&packed[..])?.take(1 << 31).read_to_end(&mut plain);
                read.map_err(|_| Error::Corrupt("its texts are invalid"))?;
                Ok(postcard::from_bytes(&plain)?)
            }
        }
    }
}
