//! Columns as plain numbers, and what each way of rewriting makes of them.

use std::sync::Arc;

use anyhow::{Context, Result};
use ripplestream::series::arrow_array::cast::AsArray;
use ripplestream::series::arrow_array::types::Float64Type;
use ripplestream::series::arrow_array::{ArrayRef, Float64Array, RecordBatch};
use ripplestream::series::arrow_schema::DataType;
use ripplestream::series::{self, Bound, DedupOptions, Deduplicated, Options, Selection};
use ripplestream::{Mode, Store};

use crate::Bench;

/// A column's values, with NaN for those that are missing.
pub fn floats(rows: &RecordBatch, column: &str) -> Result<Vec<f64>> {
    let column = rows.column_by_name(column).with_context(|| format!("there is no column {column}"))?;
    let floats = arrow_cast::cast(column, &DataType::Float64)?;
    Ok(floats.as_primitive::<Float64Type>().iter().map(|value| value.unwrap_or(f64::NAN)).collect())
}

/// A table whose one column is called `value`.
pub fn table_of(values: &[f64]) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter([("value", Arc::new(Float64Array::from(values.to_vec())) as ArrayRef)])?)
}

/// Links streamlets by their signatures alone, as the paper does. The threshold is the least that admits
/// every pair of streamlets within `error` of each other.
pub fn by_the_papers_rule(values: &[f64], error: f64) -> Result<Deduplicated<f64>> {
    let mut options = DedupOptions::default();
    (options.error, options.unchecked) = (Bound::Absolute(error), true);
    Ok(series::dedup_series(values, &options)?)
}

/// How many of the items that these are the links of are copies.
pub fn copies(links: &[usize]) -> usize {
    links.iter().enumerate().filter(|(own, source)| own != *source).count()
}

impl Bench {
    /// Makes a new `store` whose one stream, `case`, has these rows.
    pub fn store(&self, rows: &RecordBatch, options: &Options) -> Result<ripplestream::Figures> {
        self.clear()?;
        let mut store = Store::open_as(self.path("store"), "bench")?;
        Ok(series::write(&mut store, "case", &rows.schema(), [Ok(rows.clone())], Mode::Create, options, &())?
            .total)
    }

    /// A column of what [`store`](Self::store) wrote.
    pub fn read_back(&self, column: &str) -> Result<Vec<f64>> {
        let mut values = Vec::new();
        for rows in series::read(&Store::open(self.path("store"))?, "case", &Selection::default())? {
            values.extend(floats(&rows?, column)?);
        }
        Ok(values)
    }
}

/// The default settings, with this bound on a table's one column.
pub fn within(error: f64) -> Options {
    let mut options = Options::default();
    options.error = Bound::Absolute(error).into();
    options
}
