//! Coding a run of values within a bound.
//!
//! Each value is given a level on a [lattice](lattice). Where the bound allows several, the
//! [trellis](trellis) picks. The levels are then coded without loss, by our [adaptive](model) or [tabled](tabled) model
//! or by pcodec, and any value that a reader must not get that way is [patched](patches).

mod ans;
mod candidates;
mod choices;
mod contexts;
mod costs;
mod encode;
mod entropy;
mod fit;
mod integers;
mod job;
mod lattice;
mod linear;
mod model;
mod patches;
mod paths;
mod placed;
mod recode;
pub(crate) mod sample;
mod spelling;
mod steps;
mod tabled;
mod tables;
mod trellis;
mod wavelet;

use serde::{Deserialize, Serialize};

pub(crate) use self::encode::{encode, is_guide_worth};
pub(crate) use self::fit::solve;
pub(crate) use self::integers::Integers;
pub(crate) use self::job::{Job, Part};
pub(crate) use self::lattice::Lattice;
use self::lattice::Levels;
use self::model::{Model, Predictor};
pub(crate) use self::patches::{Patch, Patches};
pub(crate) use self::recode::recode;
use self::tabled::Tabled;
pub(crate) use self::wavelet::encode_wavelet;
use crate::balance::Balance;
use crate::error::ensure;
use crate::rule::{Domain, Value};
use crate::{Error, MAX_WINDOW, Result};

/// A run of values, as stored. Its length is known from elsewhere.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sequence {
    method: Method,
    /// Only in format 1: the positions and words of the values that their levels do not stand for.
    exceptions: Option<Box<(Integers, Integers)>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Method {
    /// Every value is this word.
    Constant(i64),
    /// Levels by pcodec. On the raw lattice it is given floats as floats.
    Pco(Lattice, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Levels by a new model.
    Modelled(Lattice, Predictor, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Levels by the parent block's lattice and model, as that block left them. Only format 1 has it.
    Continued(Vec<u8>),
    /// The Haar coefficients of the levels, in streamlets of `2^scales`. Details are given as running sums,
    /// whose steps the model codes.
    Wavelet { lattice: Lattice, scales: u8, means: Box<Integers>, details: Box<Integers> },
    /// Levels by the tabled model.
    Tabled(Lattice, Box<Tabled>),
    /// The values of another method, some of which are replaced.
    Patched(Box<Method>, Box<Patches>),
}

impl Method {
    fn size(&self) -> usize {
        postcard::experimental::serialized_size(self).unwrap_or(usize::MAX)
    }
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
    /// What each part leaves to the next rows, if the writer has worked that out.
    pub balances: Vec<Balance>,
}

impl Decoded {
    fn new(words: Vec<i64>, lattice: Lattice) -> Self {
        Self { words, lattice, snapshot: None, balances: Vec::new() }
    }
}

impl Sequence {
    fn new(method: Method) -> Self {
        Self { method, exceptions: None }
    }

    pub fn size(&self) -> usize {
        self.method.size()
    }

    fn size_of_patches(&self) -> usize {
        if let Method::Patched(method, _) = &self.method { self.size() - method.size() } else { 0 }
    }

    /// The words of a run that is one part, and depends on nothing.
    pub fn decode_alone(&self, domain: Domain, length: usize) -> Result<Vec<i64>> {
        Ok(self.decode(domain, &Part::alone(length), None, None)?.words)
    }

    /// A `guide` has the words that were expected, from whose levels those that are coded count.
    pub fn decode(
        &self,
        domain: Domain,
        parts: &[Part],
        parent: Option<&Snapshot>,
        guide: Option<&[i64]>,
    ) -> Result<Decoded> {
        let length = Part::total(parts);
        let (method, patches) = match &self.method {
            Method::Patched(method, patches) => (&**method, patches.decode(length, domain)?),
            method => (method, Vec::new()),
        };
        let modelled = |lattice, mut model: Model, bytes| {
            let levels = model.read(bytes, parts)?;
            Ok::<_, Error>((lattice, Some(Snapshot { lattice, model }), levels))
        };
        let (lattice, snapshot, mut words) = match method {
            Method::Constant(word) => (Lattice::RAW, None, vec![*word; length]),
            Method::Pco(lattice, bytes) => {
                let domain = if guide.is_some() { Domain::I64 } else { domain };
                (*lattice, None, unpco(bytes, *lattice, domain, length)?)
            }
            Method::Tabled(lattice, tabled) => (*lattice, None, tabled.read(length)?),
            Method::Patched(..) => return Err(Error::Corrupt("its patches are patched")),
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
        let levels = Levels::new(lattice, domain);
        if let Some(guide) = guide.filter(|_| !matches!(method, Method::Constant(_))) {
            let expected = levels.nearest(guide);
            words
                .iter_mut()
                .zip(expected)
                .for_each(|(level, expected)| *level = level.wrapping_add(expected));
        }
        if lattice != Lattice::RAW {
            levels.replace_with_words(&mut words);
        }
        Patch::apply(&patches, &mut words);
        if let Some((positions, exceptions)) = self.exceptions.as_deref() {
            for (position, word) in positions.decode(length)?.into_iter().zip(exceptions.decode(length)?) {
                *words.get_mut(position as usize).ok_or(Error::Corrupt("an exception is out of range"))? =
                    word;
            }
        }
        Ok(Decoded { snapshot, ..Decoded::new(words, lattice) })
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
