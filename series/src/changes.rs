//! A column's values as floats, and how far they have moved.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use ripplestream_errors::Result;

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
