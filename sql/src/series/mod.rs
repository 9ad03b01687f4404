//! Series as tables: one stream, or a fleet that is joined by its columns' names.

mod cells;
mod filter;
mod fleet;
mod job;
mod latest;
mod outlines;
mod scan;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use ripplestream_series::Bound;

pub(crate) use self::cells::{LABEL_TYPE, labels, widen};
pub(crate) use self::filter::{Filter, is_on_stream};
pub(crate) use self::fleet::{Fleet, STREAM};
pub(crate) use self::latest::Latest;
use self::scan::Scan;
pub(crate) use self::scan::bounds_in;
use crate::error::to_engine;
use crate::leaf::Leaf;
use crate::tables::Notices;

/// What a column of the table has. All but the first two are of one of the fleet's columns, by its place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Content {
    Stream,
    /// How many stored rows the row stands for. Where that is more than one, its `Value`s are those of the latest.
    Rows,
    Of(usize, Aspect),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Aspect {
    Value,
    /// How far the value may be from what was written, and the ends of that interval.
    Bound,
    Low,
    High,
    /// The figures of the rows that the row stands for. `Total` is the sum as a float.
    Count,
    Sum,
    Total,
    Min,
    Max,
}

/// One mention of a series or a fleet in a query. The query's plan may [give it more columns](Self::with).
#[derive(Clone, Debug)]
pub(crate) struct SeriesTable {
    pub fleet: Arc<Fleet>,
    pub contents: Vec<Content>,
    schema: SchemaRef,
    /// Whether one row may stand for all of a block's, where the query's filters pass them all.
    pub may_outline: bool,
    /// Set if only the latest rows matter.
    pub latest: Option<Latest>,
    is_exact: bool,
    notices: Arc<Notices>,
    /// What has been planned of it, under any columns.
    scans: Arc<Mutex<Vec<Arc<Scan>>>>,
}

impl SeriesTable {
    pub fn new(fleet: Fleet, is_exact: bool, notices: Arc<Notices>) -> Self {
        let values = (0..fleet.columns.len()).map(|column| Content::Of(column, Aspect::Value));
        let contents = fleet.has_labels.then_some(Content::Stream).into_iter().chain(values).collect();
        let (schema, fleet, scans) = (fleet.schema(), Arc::new(fleet), Arc::default());
        Self { fleet, contents, schema, may_outline: false, latest: None, is_exact, notices, scans }
    }

    /// The same table with one more column.
    pub fn with(mut self, name: &str, content: Content) -> Self {
        let field = Arc::new(Field::new(name, self.fleet.type_of(content), true));
        self.schema =
            Arc::new(Schema::new(Vec::from_iter(self.schema.fields().iter().cloned().chain([field]))));
        self.contents.push(content);
        self
    }

    /// The fleet's column that one of the table's has the values of.
    pub fn value_at(&self, place: usize) -> Option<usize> {
        match self.contents[place] {
            Content::Of(column, Aspect::Value) => Some(column),
            _ => None,
        }
    }

    /// The bounds of each of the fleet's columns, in the streams and the time range that have been planned to be read.
    pub fn bounds(&self) -> ripplestream_errors::Result<BTreeMap<usize, Vec<Bound>>> {
        let mut all = BTreeMap::new();
        let scans = self.scans.lock().unwrap_or_else(PoisonError::into_inner);
        scans.iter().try_for_each(|scan| scan.add_bounds(&mut all)).map(|()| all)
    }
}

impl Fleet {
    fn type_of(&self, content: Content) -> DataType {
        match content {
            Content::Stream => cells::LABEL_TYPE,
            Content::Rows | Content::Of(_, Aspect::Count) => DataType::Int64,
            Content::Of(_, Aspect::Bound | Aspect::Low | Aspect::High | Aspect::Total) => DataType::Float64,
            Content::Of(column, Aspect::Sum) if self.columns[column].kind.is_floating() => DataType::Float64,
            Content::Of(column, _) => self.columns[column].kind.clone(),
        }
    }
}

#[async_trait]
impl TableProvider for SeriesTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(filters.iter().map(|filter| self.fleet.support_for(filter)).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let places = projection.map_or_else(|| (0..self.contents.len()).collect(), <[usize]>::to_vec);
        let schema = Arc::new(self.schema.project(&places)?);
        let contents = Vec::from_iter(places.iter().map(|&place| self.contents[place]));
        let filter = Filter::new(&self.fleet, filters, session)?;
        self.fleet.check(&filter.members, &contents, &self.notices).map_err(to_engine)?;
        let scan = Arc::new(Scan {
            fleet: self.fleet.clone(),
            pruner: outlines::Pruner::new(&self.fleet, &filter.others, session),
            filter,
            contents,
            schema: schema.clone(),
            may_outline: self.may_outline,
            latest: self.latest.clone(),
            is_exact: self.is_exact,
            limit,
        });
        self.scans.lock().unwrap_or_else(PoisonError::into_inner).push(scan.clone());
        Ok(Leaf::plan(schema, scan.to_string(), scan.likely_rows(), move || {
            scan.clone().open().map_err(to_engine)
        }))
    }
}
