//! What a block's outline spares: ruling a piece out, or standing for it as one row.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, UInt64Array,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::Expr;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use datafusion::scalar::ScalarValue;
use ripplestream_errors::Result;
use ripplestream_timeseries::block::{ColumnOutline, Outline, Sum};

use super::cells::{labels, widen};
use super::{Aspect, Content, Fleet};

/// The places of a column's values in its outline.
const LEAST: usize = 0;
const GREATEST: usize = 1;
const LATEST: usize = 2;

/// The outline of one member's piece, in the fleet's columns.
pub(super) struct Outlined<'a> {
    pub fleet: &'a Fleet,
    pub member: usize,
    pub outline: &'a Outline,
}

impl Outlined<'_> {
    fn column(&self, column: usize) -> Result<ColumnOutline> {
        let stored = self.fleet.shape(self.member).name_of(column).map(|name| self.outline.column(name));
        Ok(stored.transpose()?.flatten().unwrap_or(ColumnOutline {
            count: 0,
            values: None,
            sum: Sum::Integer(0),
        }))
    }

    /// Whether every row has a value in a column.
    pub fn is_full(&self, column: usize) -> Result<bool> {
        Ok(self.column(column)?.count == self.outline.rows)
    }

    /// The least and the greatest value of a column, unless they are not known.
    pub fn extremes(&self, column: usize) -> Result<Option<(ArrayRef, ArrayRef)>> {
        Ok(self.value(column, LEAST)?.zip(self.value(column, GREATEST)?))
    }

    /// The cell of the one row that stands for all, unless the outline does not tell it.
    pub fn cell(&self, content: Content) -> Result<Option<ArrayRef>> {
        let count = |count: u64| Ok(Some(Arc::new(Int64Array::from(vec![count as i64])) as ArrayRef));
        match content {
            Content::Stream => {
                Ok(Some(labels([(self.fleet.members[self.member].name.as_str(), 1)].into_iter())))
            }
            Content::Rows => count(self.outline.rows),
            Content::Of(column, Aspect::Count) => count(self.column(column)?.count),
            Content::Of(column, Aspect::Value) => self.value(column, LATEST),
            Content::Of(column, Aspect::Min) => self.value(column, LEAST),
            Content::Of(column, Aspect::Max) => self.value(column, GREATEST),
            Content::Of(column, Aspect::Sum | Aspect::Total) => {
                self.sum(column, &self.fleet.type_of(content))
            }
            Content::Of(_, Aspect::Bound | Aspect::Low | Aspect::High) => Ok(None),
        }
    }

    fn value(&self, column: usize, place: usize) -> Result<Option<ArrayRef>> {
        let (ColumnOutline { count, values, .. }, described) =
            (self.column(column)?, &self.fleet.columns[column]);
        if count > 0 && values.is_none() {
            return Ok(None);
        }
        widen(values.map(|values| values.slice(place, 1)), &described.name, &described.kind, 1).map(Some)
    }

    fn sum(&self, column: usize, kind: &DataType) -> Result<Option<ArrayRef>> {
        let ColumnOutline { count, sum, .. } = self.column(column)?;
        Ok(Some(match (sum, kind) {
            _ if count == 0 => widen(None, "", kind, 1)?,
            (Sum::Integer(sum), DataType::Int64) if let Ok(sum) = i64::try_from(sum) => {
                Arc::new(Int64Array::from(vec![sum]))
            }
            (Sum::Integer(sum), DataType::UInt64) if let Ok(sum) = u64::try_from(sum) => {
                Arc::new(UInt64Array::from(vec![sum]))
            }
            (Sum::Integer(sum), DataType::Float64) => Arc::new(Float64Array::from(vec![sum as f64])),
            (Sum::Float(sum), DataType::Float64) => Arc::new(Float64Array::from(vec![sum])),
            _ => return Ok(None),
        }))
    }

    fn extreme(&self, column: &Column, place: usize) -> Option<ArrayRef> {
        let value = self.value(self.fleet.place_of(&column.name)?, place).ok()??;
        // An outline does not tell the two zeros apart, and a comparison of floats may.
        let number = cast(&value, &DataType::Float64).ok().filter(|_| value.data_type().is_floating());
        if number
            .is_none_or(|number| number.is_null(0) || number.as_primitive::<Float64Type>().value(0) != 0.0)
        {
            return Some(value);
        }
        let zero = ScalarValue::from(if place == LEAST { -0.0 } else { 0.0 });
        zero.cast_to(value.data_type()).ok()?.to_array().ok()
    }
}

impl PruningStatistics for Outlined<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.extreme(column, LEAST)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.extreme(column, GREATEST)
    }

    fn num_containers(&self) -> usize {
        1
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let count = self.column(self.fleet.place_of(&column.name)?).ok()?.count;
        Some(Arc::new(UInt64Array::from(vec![self.outline.rows - count])))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from(vec![self.outline.rows])))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

/// Conditions on values, as they apply to a piece's extremes.
#[derive(Debug)]
pub(super) struct Pruner(Arc<PruningPredicate>);

impl Pruner {
    /// There is none unless the conditions can rule a piece out.
    pub fn new(fleet: &Fleet, conditions: &[Expr], session: &dyn Session) -> Option<Self> {
        let (condition, schema) = (conditions.iter().cloned().reduce(Expr::and)?, fleet.schema());
        let test = session.create_physical_expr(condition, &DFSchema::try_from(schema.clone()).ok()?).ok()?;
        PruningPredicateBuilder::new().with_file_schema(schema).build(test).map(Self)
    }

    pub fn rules_out(&self, piece: &Outlined) -> bool {
        self.0.prune(piece).is_ok_and(|may_pass| may_pass == [false])
    }
}
