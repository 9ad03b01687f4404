//! How far what is read back lies from what was written.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use serde::Serialize;

use crate::Result;

/// The errors of a column's values, or of the means of the 8x8 blocks of frames, out of 255.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Deviation {
    /// The most that any value moved.
    pub worst: f64,
    /// How far values moved on average.
    pub mean: f64,
    /// How much higher they are on average. A total is off by this much for each value.
    pub bias: f64,
    #[serde(skip)]
    pub(crate) count: u64,
}

impl Deviation {
    /// Takes in one more value or frame. NaN, for a value that is missing, is left out.
    pub(crate) fn add(&mut self, worst: f64, mean: f64, bias: f64) {
        if !worst.is_nan() {
            self.count += 1;
            self.worst = self.worst.max(worst);
            self.mean += (mean - self.mean) / self.count as f64;
            self.bias += (bias - self.bias) / self.count as f64;
        }
    }

    pub(crate) fn add_changes(&mut self, changes: &[f64]) {
        changes.iter().for_each(|&change| self.add(change.abs(), change.abs(), change));
    }
}

/// A column's values, with NaN for those that are missing, infinite, or among the ones that mean "missing".
pub(crate) fn numbers(column: &ArrayRef, missing: &[f64]) -> Result<Vec<f64>> {
    let is_single = column.as_primitive_opt::<Float32Type>().is_some();
    let missing: Vec<f64> =
        missing.iter().map(|&it| if is_single { f64::from(it as f32) } else { it }).collect();
    let floats = arrow_cast::cast(column, &DataType::Float64)?;
    let number = |value: Option<f64>| value.filter(|it| it.is_finite() && !missing.contains(it));
    Ok(floats.as_primitive::<Float64Type>().iter().map(|value| number(value).unwrap_or(f64::NAN)).collect())
}

/// How far each value of a column has moved, with NaN as in [`numbers`].
pub(crate) fn changes(written: &ArrayRef, read: &ArrayRef, missing: &[f64]) -> Result<Vec<f64>> {
    let mut changes = numbers(read, missing)?;
    changes.iter_mut().zip(numbers(written, missing)?).for_each(|(read, written)| *read -= written);
    // As floats, integers past 2^53 would lose the digits in which they differ.
    let whole = |column: &dyn Array| -> Option<Vec<i128>> {
        match column.as_primitive_opt::<Int64Type>() {
            Some(signed) => Some(signed.values().iter().map(|&it| it.into()).collect()),
            None => {
                Some(column.as_primitive_opt::<UInt64Type>()?.values().iter().map(|&it| it.into()).collect())
            }
        }
    };
    if let Some((written, read)) = whole(written).zip(whole(read)) {
        let pairs =
            changes.iter_mut().zip(written.into_iter().zip(read)).filter(|(change, _)| !change.is_nan());
        pairs.for_each(|(change, (written, read))| *change = (read - written) as f64);
    }
    Ok(changes)
}
