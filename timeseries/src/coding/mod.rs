//! Coding a run of values within a bound.
//!
//! Each value is given a level on a [lattice](lattice). Where the bound allows several, the
//! [trellis](trellis) picks. The levels are then coded without loss, by our [model](model) or by pcodec,
//! and any value that the rule does not accept after all is stored beside them as an exception.

mod candidates;
mod contexts;
mod encode;
mod entropy;
mod fit;
mod integers;
mod lattice;
mod linear;
mod model;
mod recode;
mod spelling;
mod steps;
mod trellis;
mod wavelet;

use serde::{Deserialize, Serialize};

pub(crate) use self::encode::{Job, encode, encode_wavelet};
pub(crate) use self::integers::Integers;
pub(crate) use self::lattice::Lattice;
use self::lattice::Levels;
use self::model::{Model, Predictor};
pub(crate) use self::recode::recode;
use crate::error::ensure;
use crate::rule::{Domain, Value};
use crate::{Error, MAX_WINDOW, Result};

/// One stream's share of a run of values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    pub length: usize,
    /// The same stream's part in the parent, if a block of format 1 carries on from one.
    pub anchor: Option<usize>,
}

impl Part {
    pub fn alone(length: usize) -> [Self; 1] {
        [Self { length, anchor: None }]
    }

    pub fn total(parts: &[Self]) -> usize {
        parts.iter().map(|part| part.length).sum()
    }

    pub fn slices<'a, T>(parts: &[Self], mut all: &'a [T]) -> impl Iterator<Item = &'a [T]> {
        parts.iter().map(move |part| all.split_off(..part.length).unwrap_or_default())
    }
}

/// A run of values, as stored. Its length is known from elsewhere.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sequence {
    method: Method,
    /// The positions and words of the values that their levels do not stand for.
    exceptions: Option<Box<(Integers, Integers)>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Method {
    /// Every value is this word.
    Constant(i64),
    /// Levels by pcodec. On the raw lattice it is given floats as floats.
    Pco(Lattice, Vec<u8>),
    /// Levels by a new model.
    Modelled(Lattice, Predictor, Vec<u8>),
    /// Levels by the parent block's lattice and model, as that block left them. Only format 1 has it.
    Continued(Vec<u8>),
    /// The Haar coefficients of the levels, in streamlets of `2^scales`. Details are given as running sums,
    /// whose steps the model codes.
    Wavelet { lattice: Lattice, scales: u8, means: Box<Integers>, details: Box<Integers> },
}

/// What a coder has learned by the end of a block. A later block of format 1 may carry on from it.
#[derive(Clone)]
pub(crate) struct Snapshot {
    lattice: Lattice,
    model: Model,
}

impl Snapshot {
    pub fn bytes(&self) -> usize {
        self.model.bytes()
    }
}

/// Values as a reader gets them.
pub(crate) struct Decoded {
    pub words: Vec<i64>,
    pub lattice: Lattice,
    pub snapshot: Option<Snapshot>,
}

impl Sequence {
    pub fn size(&self) -> usize {
        postcard::experimental::serialized_size(self).unwrap_or(usize::MAX)
    }

    pub fn decode(&self, domain: Domain, parts: &[Part], parent: Option<&Snapshot>) -> Result<Decoded> {
        let length = Part::total(parts);
        let modelled = |lattice, mut model: Model, bytes| {
            let levels = model.read(bytes, parts)?;
            Ok::<_, Error>((lattice, Some(Snapshot { lattice, model }), levels))
        };
        let (lattice, snapshot, mut words) = match &self.method {
            Method::Constant(word) => (Lattice::RAW, None, vec![*word; length]),
            Method::Pco(lattice, bytes) => (*lattice, None, unpco(bytes, *lattice, domain, length)?),
            Method::Modelled(lattice, predictor, bytes) => modelled(*lattice, Model::new(*predictor), bytes)?,
            Method::Continued(bytes) => {
                let parent = parent.ok_or(Error::Corrupt("it carries on from a model that is absent"))?;
                modelled(parent.lattice, parent.model.clone(), bytes)?
            }
            Method::Wavelet { lattice, scales, means, details } => {
                ensure(u32::from(*scales) <= MAX_WINDOW.ilog2(), "its streamlets are too long")?;
                let (window, streamlets) = (1 << scales, length.div_ceil(1 << scales));
                let (mut coefficients, mut last) = (means.decode_exactly(streamlets)?, 0);
                let sums = details.decode_exactly(streamlets * (window - 1))?;
                coefficients
                    .extend(sums.into_iter().map(|sum| sum.wrapping_sub(std::mem::replace(&mut last, sum))));
                (*lattice, None, wavelet::inverse(&coefficients, window, length))
            }
        };
        if lattice != Lattice::RAW {
            Levels::new(lattice, domain).replace_with_words(&mut words);
        }
        if let Some((positions, exceptions)) = self.exceptions.as_deref() {
            for (position, word) in positions.decode(length)?.into_iter().zip(exceptions.decode(length)?) {
                *words.get_mut(position as usize).ok_or(Error::Corrupt("an exception is out of range"))? =
                    word;
            }
        }
        Ok(Decoded { words, lattice, snapshot })
    }
}

fn pco(levels: &[i64], lattice: Lattice, domain: Domain) -> Vec<u8> {
    fn compress<T: Value + pco::data_types::Number>(words: &[i64]) -> Vec<u8> {
        let values: Vec<T> = words.iter().map(|&word| T::from_word(word)).collect();
        pco::standalone::simple_compress(&values, &pco::ChunkConfig::default())
            .expect("the default settings are valid")
    }
    match domain {
        Domain::F32 if lattice == Lattice::RAW => compress::<f32>(levels),
        Domain::F64 if lattice == Lattice::RAW => compress::<f64>(levels),
        _ => compress::<i64>(levels),
    }
}

fn unpco(bytes: &[u8], lattice: Lattice, domain: Domain, length: usize) -> Result<Vec<i64>> {
    fn decompress<T: Value + pco::data_types::Number>(bytes: &[u8], length: usize) -> Result<Vec<i64>> {
        let mut values = vec![T::from_word(0); length];
        let progress = pco::standalone::simple_decompress_into(bytes, &mut values);
        ensure(
            progress.is_ok_and(|progress| progress.n_processed == length),
            "its pcodec values are invalid",
        )?;
        Ok(values.into_iter().map(T::word).collect())
    }
    match domain {
        Domain::F32 if lattice == Lattice::RAW => decompress::<f32>(bytes, length),
        Domain::F64 if lattice == Lattice::RAW => decompress::<f64>(bytes, length),
        _ => decompress::<i64>(bytes, length),
    }
}
