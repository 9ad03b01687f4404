//! The record that says what a block's columns are, and under which bounds they were stored.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use ripplestream_cells::is_the_time_name;
use serde::{Deserialize, Serialize};

use super::Slice;
use super::cells::Cells;
use super::draft::seconds_of;
use crate::bound::Fitness;
use crate::column_type::ColumnType;
use crate::error::ensure;
use crate::rule::Rule;
use crate::schema::{field, is_measured, own_metadata, time_column};
use crate::{Bound, Bounds, MAX_COLUMNS, MAX_WINDOW, Result, Streamlets};

/// A block holds about this many values, and no more rows than `MAX_ROWS`.
const BLOCK_CELLS: usize = 1 << 20;
pub(super) const MAX_ROWS: usize = 1 << 18;

/// The columns of a block and their bounds. Blocks that have the same layout share one record of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub(super) columns: Vec<Column>,
    pub(super) window: usize,
    /// The bits of the values that mean "missing".
    sentinels: Vec<u64>,
    metadata: Vec<(String, String)>,
    /// Whether values are to stay as they are, since they have been rounded within their bounds before.
    #[serde(skip)]
    is_verbatim: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Column {
    pub name: String,
    pub column_type: ColumnType,
    bound: Option<Bound>,
    metadata: Vec<(String, String)>,
}

impl Layout {
    /// `schema` comes from [`unify`](crate::schema::unify).
    pub fn new(schema: &Schema, bounds: &Bounds, sentinels: &[f64], streamlets: &Streamlets) -> Result<Self> {
        streamlets.check()?;
        let column_types = schema
            .fields()
            .iter()
            .map(|field| ColumnType::of(field.name(), field.data_type()))
            .collect::<Result<Vec<_>>>()?;
        let has_time = time_column(schema).is_some();
        let fitness = schema.fields().iter().zip(&column_types).map(|(field, column_type)| {
            let fitness = match column_type.fitness() {
                _ if !is_measured(field) => Fitness::Other,
                Fitness::Number if !has_time && is_the_time_name(field.name()) => Fitness::Time,
                fitness => fitness,
            };
            (field.name().as_str(), fitness)
        });
        let bounds = bounds.resolve(&fitness.collect::<Vec<_>>())?;
        let columns =
            schema.fields().iter().zip(column_types).zip(bounds).map(|((field, column_type), bound)| {
                let bound = Some(bound).filter(|bound| !bound.is_exact());
                Column {
                    name: field.name().clone(),
                    column_type,
                    bound,
                    metadata: own_metadata(field.metadata()),
                }
            });
        let sentinels = sentinels.iter().map(|sentinel| sentinel.to_bits()).collect();
        Ok(Self {
            columns: columns.collect(),
            window: streamlets.window,
            sentinels,
            metadata: own_metadata(schema.metadata()),
            is_verbatim: false,
        })
    }

    /// The same layout for an encoder that is given rows which were read from its blocks. It changes no value.
    pub fn verbatim(&self) -> Self {
        Self { is_verbatim: true, ..self.clone() }
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// The bytes of the layout's record.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(self)?)
    }

    /// Reads a layout's record.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let layout: Self = postcard::from_bytes(bytes)?;
        ensure((1..=MAX_COLUMNS).contains(&layout.columns.len()), "it has too many columns, or none")?;
        ensure((1..=MAX_WINDOW).contains(&layout.window), "its window is out of range")?;
        Ok(layout)
    }

    /// The schema of the rows.
    pub fn schema(&self) -> SchemaRef {
        let fields: Vec<_> = self
            .columns
            .iter()
            .map(|column| field(&column.name, &column.column_type, column.metadata.clone()))
            .collect();
        Arc::new(Schema::new_with_metadata(fields, HashMap::from_iter(self.metadata.clone())))
    }

    /// The most rows to put in one block: a whole number of streamlets.
    pub fn block_rows(&self) -> usize {
        let rows = (BLOCK_CELLS / self.columns.len()).min(MAX_ROWS);
        (rows - rows % self.window).max(self.window)
    }

    /// The columns that have a bound, by name.
    pub fn bounds(&self) -> impl Iterator<Item = (&str, Bound)> {
        self.columns.iter().filter_map(|column| Some((column.name.as_str(), column.bound?)))
    }

    /// The values that mean "missing".
    pub fn sentinels(&self) -> Vec<f64> {
        self.sentinels.iter().copied().map(f64::from_bits).collect()
    }

    /// The places of the columns whose values may move.
    pub fn bounded_columns(&self) -> Vec<usize> {
        (0..self.columns.len()).filter(|&column| self.columns[column].bound.is_some()).collect()
    }

    /// The least and greatest time of some rows in this layout, in whole seconds.
    pub fn seconds(&self, rows: &[RecordBatch]) -> Result<Option<(i64, i64)>> {
        let Some(time) = self.time() else { return Ok(None) };
        let (column_type, slice) = (&self.columns[time].column_type, Slice::new(rows.into()));
        Ok(seconds_of(column_type, &Cells::gather(column_type, time, &[slice])?.words))
    }

    pub(super) fn time(&self) -> Option<usize> {
        time_column(&self.schema())
    }

    pub(super) fn rule(&self, column: &Column) -> Rule {
        let sentinels = if column.column_type.is_number() { self.sentinels() } else { Vec::new() };
        let rule = Rule::new(column.column_type.domain(), column.bound.unwrap_or_default(), &sentinels);
        if self.is_verbatim { Rule { spent: rule.bound, ..rule.with_bound(Bound::EXACT) } } else { rule }
    }
}
