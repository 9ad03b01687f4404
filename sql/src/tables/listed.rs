//! A table that lists something of each of some streams, which are read one after another.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures_util::StreamExt;
use ripplestream_errors::{Error, Result};
use ripplestream_streams::text::count;

use crate::catalog::Named;
use crate::error::to_engine;
use crate::leaf::Leaf;
use crate::series::{Filter, LABEL_TYPE, STREAM, is_on_stream, labels};

/// Takes some rows of the stream at this place among those that are asked for: every column but `stream`.
pub(super) type Sink<'a> = &'a mut dyn FnMut(usize, Vec<ArrayRef>) -> Result<()>;
type Read = dyn Fn(&Request, Sink) -> Result<()> + Send + Sync;

/// What a query asks of such a table.
pub(super) struct Request {
    pub streams: Vec<Named>,
    /// The columns whose values are used. Any values will do in the others.
    pub columns: Vec<String>,
    /// Rows that fail these may be left out.
    pub conditions: Vec<Expr>,
}

pub(super) struct Listed {
    streams: Vec<Named>,
    schema: SchemaRef,
    /// Whether it has about as many rows as its streams have items, and not a few for each.
    is_long: bool,
    read: Arc<Read>,
}

impl Listed {
    pub fn new<Name: Into<String>>(
        streams: Vec<Named>,
        columns: impl IntoIterator<Item = (Name, DataType)>,
        read: impl Fn(&Request, Sink) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let fields = columns.into_iter().map(|(name, kind)| Field::new(name, kind, true));
        let schema =
            Schema::new(Vec::from_iter([Field::new(STREAM, LABEL_TYPE, false)].into_iter().chain(fields)));
        Self { streams, schema: Arc::new(schema), is_long: false, read: Arc::new(read) }
    }

    pub fn long(self) -> Self {
        Self { is_long: true, ..self }
    }
}

impl Request {
    pub fn wants(&self, column: &str) -> bool {
        self.columns.iter().any(|own| own == column)
    }
}

#[async_trait]
impl TableProvider for Listed {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let places = projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[usize]>::to_vec);
        let schema = Arc::new(self.schema.project(&places)?);
        let (on_stream, conditions): (Vec<Expr>, _) = filters.iter().cloned().partition(is_on_stream);
        let chosen = Filter::passing(self.streams.iter().map(|(name, _)| name), on_stream, session)?;
        let streams = Vec::from_iter(chosen.into_iter().map(|place| self.streams[place].clone()));
        let rows = streams.iter().map(|(_, stream)| if self.is_long { stream.items() } else { 1 }).sum();
        let description = count(streams.len() as u64, "stream");
        let columns = schema.fields().iter().map(|field| field.name().clone()).collect();
        let request = Arc::new(Request { streams, columns, conditions });

        let (whole, read) = (self.schema.clone(), self.read.clone());
        Ok(Leaf::plan(schema.clone(), description, rows, move || {
            let mut batches = RecordBatchReceiverStreamBuilder::new(schema.clone(), 2);
            let (sender, request, read) = (batches.tx(), request.clone(), read.clone());
            let (whole, places) = (whole.clone(), places.clone());
            batches.spawn_blocking(move || {
                let sink = &mut |stream: usize, mut columns: Vec<ArrayRef>| {
                    let name = request.streams[stream].0.as_str();
                    columns.insert(0, labels([(name, columns.first().map_or(0, |it| it.len()))].into_iter()));
                    let batch = RecordBatch::try_new(whole.clone(), columns)?.project(&places)?;
                    sender.blocking_send(Ok(batch)).map_err(|_| Error::Cancelled)
                };
                read(&request, sink).map_err(to_engine)
            });
            Ok(batches.build().boxed())
        }))
    }
}

impl fmt::Debug for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Listed").field(&self.schema).finish()
    }
}
