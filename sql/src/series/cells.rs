//! A table's columns, made from decoded rows.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringViewArray, UInt32Array,
    new_null_array,
};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, Schema};
use ripplestream_errors::Result;
use ripplestream_series::Bound;
use ripplestream_timeseries::schema::conform;

use super::Aspect;

pub(crate) const LABEL_TYPE: DataType = DataType::Utf8View;

/// Each name, so many times.
pub(crate) fn labels<'a>(runs: impl Iterator<Item = (&'a str, usize)> + Clone) -> ArrayRef {
    let names = StringViewArray::from_iter_values(runs.clone().map(|(name, _)| name));
    let mut places = Vec::new();
    runs.zip(0..).for_each(|((_, rows), place)| places.resize(places.len() + rows, place));
    take(&names, &UInt32Array::from(places), None).expect("each place is that of a name")
}

/// A stored column in the type that its table has. It fails if a value would change.
pub(crate) fn widen(column: Option<ArrayRef>, name: &str, kind: &DataType, rows: usize) -> Result<ArrayRef> {
    match column {
        Some(column) if column.data_type() == kind => Ok(column),
        Some(column) => {
            let schema = Arc::new(Schema::new(vec![Field::new(name, kind.clone(), true)]));
            Ok(conform(&RecordBatch::try_from_iter([(name, column)])?, &schema)?.column(0).clone())
        }
        None => Ok(new_null_array(kind, rows)),
    }
}

/// One aspect of each row of a column, as a `kind`. The values were stored within one of the `bounds`.
pub(super) fn aspect(
    values: &ArrayRef,
    aspect: Aspect,
    kind: &DataType,
    bounds: &[Bound],
) -> Result<ArrayRef> {
    let side = match aspect {
        Aspect::Value | Aspect::Min | Aspect::Max | Aspect::Sum | Aspect::Total => {
            return Ok(cast(values, kind)?);
        }
        Aspect::Count => {
            let counts = (0..values.len()).map(|row| i64::from(values.is_valid(row)));
            return Ok(Arc::new(Int64Array::from_iter_values(counts)));
        }
        Aspect::Bound => None,
        Aspect::Low => Some(-1.0),
        Aspect::High => Some(1.0),
    };
    let is_whole = values.data_type().is_integer();
    let numbers = cast(values, &DataType::Float64)?;
    let ends: Float64Array = numbers.as_primitive::<Float64Type>().unary(|value| {
        let Some(side) = side else { return reach(value, -1.0, bounds).max(reach(value, 1.0, bounds)) };
        let reach = reach(value, side, bounds);
        // A whole number was one before, and a float's end must not be rounded inward.
        match value + side * reach {
            _ if is_whole && value.abs() < 1e15 => value + side * (reach * (1.0 + 1e-12)).floor(),
            end if reach == 0.0 && !is_whole => end,
            end => end + side * (value.abs() + reach) * 4.0 * f64::EPSILON,
        }
    });
    Ok(Arc::new(ends))
}

/// How far to one side of a value, given as 1 or −1, the value that was written may be.
fn reach(value: f64, side: f64, bounds: &[Bound]) -> f64 {
    let reach = |bound: &Bound| match *bound {
        _ if !value.is_finite() => 0.0,
        Bound::Absolute(error) => error,
        // The share is of the value that was written, which is the larger one on the side away from zero.
        Bound::Relative(share) => value.abs() * share / (1.0 - share * side * value.signum()),
        _ => f64::INFINITY,
    };
    bounds.iter().map(reach).fold(0.0, f64::max)
}
