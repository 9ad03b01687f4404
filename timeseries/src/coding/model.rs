//! An adaptive model of a series of levels. In format 1 it may carry on from one block to the next.

use serde::{Deserialize, Serialize};

use super::Part;
use super::contexts::{Contexts, Learned, NUMBERED};
use super::entropy::{Coder, Reader, Writer};
use super::linear::{self, Linear};
use super::steps;
use crate::Result;

/// The context of a stream's first level. Each predictor numbers its own below this.
pub(super) const FIRST_VALUE: usize = NUMBERED - 1;

/// What the next level is expected to be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Predictor {
    /// The last level plus this much.
    Drift(i64),
    /// The last level plus a weighted sum of earlier steps.
    Linear(Linear),
}

/// What is remembered of one stream's series. A model uses the half that is its predictor's.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct History {
    pub level: i64,
    pub steps: steps::Past,
    pub linear: linear::Past,
}

#[derive(Clone)]
pub(super) struct Model {
    predictor: Predictor,
    learned: Learned,
    /// Where each part of the last block ended.
    histories: Vec<Option<History>>,
}

impl Model {
    pub fn new(predictor: Predictor) -> Self {
        Self { predictor, learned: Learned::default(), histories: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        self.learned.bytes() + size_of_val(&self.histories[..])
    }

    /// The levels are left as they are.
    pub fn write(mut self, levels: &mut [i64], parts: &[Part]) -> Vec<u8> {
        let mut writer = Writer::default();
        self.code(&mut writer, levels, parts);
        writer.finish()
    }

    pub fn read(&mut self, bytes: &[u8], parts: &[Part]) -> Result<Vec<i64>> {
        let mut levels = vec![0; Part::total(parts)];
        let mut reader = Reader::new(bytes);
        self.code(&mut reader, &mut levels, parts);
        reader.finish().map(|()| levels)
    }

    fn history(&self, part: &Part) -> Option<History> {
        *self.histories.get(part.anchor?)?
    }

    fn code(&mut self, coder: &mut impl Coder, mut levels: &mut [i64], parts: &[Part]) {
        let memory =
            if matches!(self.predictor, Predictor::Drift(_)) { steps::MEMORY } else { linear::MEMORY };
        let (mut contexts, mut last_first) = (Contexts::new(&self.learned, memory), 0i64);
        let mut histories = Vec::with_capacity(parts.len());
        for part in parts {
            let mut own = levels.split_off_mut(..part.length).unwrap_or_default();
            let mut history = self.history(part);
            // A stream that is new here most likely starts near where the one before it did.
            if history.is_none()
                && let Some(first) = own.split_off_first_mut()
            {
                let (step, _) =
                    contexts.integer(coder, [FIRST_VALUE], (1, 0), first.wrapping_sub(last_first));
                last_first = last_first.wrapping_add(step);
                *first = last_first;
                history = Some(History { level: last_first, ..History::default() });
            }
            if let Some(history) = &mut history {
                match &self.predictor {
                    Predictor::Drift(drift) => steps::code(coder, &mut contexts, own, history, *drift),
                    Predictor::Linear(linear) => linear::code(coder, &mut contexts, own, history, linear),
                }
            }
            histories.push(history);
        }
        (self.learned, self.histories) = (contexts.learned(), histories);
    }
}
