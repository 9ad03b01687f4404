//! Lists of integers that go with the values, such as lengths and positions, stored without loss.

use serde::{Deserialize, Serialize};

use super::{Job, Part, Sequence, encode};
use crate::Result;
use crate::error::ensure;
use crate::rule::{Domain, Rule};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Integers {
    Plain(Vec<i64>),
    /// With their number.
    Coded(usize, Sequence),
}

impl Integers {
    pub fn encode(values: &[i64]) -> Self {
        if values.len() <= 4 {
            return Self::Plain(values.into());
        }
        let (parts, rule) = (Part::alone(values.len()), Rule::exact(Domain::I64));
        Self::Coded(values.len(), encode(Job::new(values, &parts, &rule)).0)
    }

    pub fn of_flags(flags: &[bool]) -> Self {
        Self::encode(&flags.iter().map(|&flag| flag.into()).collect::<Vec<_>>())
    }

    /// Refuses more than `most`, before it allocates anything.
    pub fn decode(&self, most: usize) -> Result<Vec<i64>> {
        match self {
            Self::Plain(values) => {
                ensure(values.len() <= most, "a list is too long").map(|()| values.clone())
            }
            Self::Coded(length, sequence) => {
                ensure(*length <= most, "a list is too long")?;
                sequence.decode_alone(Domain::I64, *length)
            }
        }
    }

    pub fn decode_exactly(&self, length: usize) -> Result<Vec<i64>> {
        let values = self.decode(length)?;
        ensure(values.len() == length, "a list is too short").map(|()| values)
    }
}
