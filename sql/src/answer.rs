//! A query while it runs, and its rows as they come.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::SchemaRef;
use futures_util::TryStreamExt;
use ripplestream_errors::{Error, Result, StoreError, unless_folded};
use ripplestream_store::Observer;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::{Instant, timeout, timeout_at};

use crate::Query;
use crate::error::from_engine;
use crate::session::runtime;
use crate::tables::{Notices, Tables};

/// How often a caller who waits looks whether to stop.
const GLANCE: Duration = Duration::from_millis(50);

/// A query on the threads of the engine. It stops when this is dropped.
pub struct Running {
    /// First a batch without rows, which gives the schema. `None` says that the last has been sent.
    batches: Receiver<Result<Option<RecordBatch>>>,
    deadline: Option<(Instant, Duration)>,
    notices: Arc<Notices>,
    has_ended: bool,
}

impl Running {
    pub(crate) fn start(query: Query, tables: Tables) -> Self {
        let (sender, batches) = mpsc::channel(2);
        let deadline =
            tables.options.timeout.and_then(|limit| Some((Instant::now().checked_add(limit)?, limit)));
        let notices = tables.notices.clone();
        // Planning reads the store and never yields, so each query is led by a thread of its own.
        runtime().spawn_blocking(move || {
            runtime().handle().block_on(async {
                let work =
                    async { sender.send(produce(&query, &tables, &sender).await.map(|()| None)).await };
                tokio::select! {
                    _ = before(deadline, work) => {}
                    () = sender.closed() => {}
                }
            });
        });
        Self { batches, deadline, notices, has_ended: false }
    }

    /// The next batch. The first has no rows, and the schema of all.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        if self.has_ended {
            return Ok(None);
        }
        let next = match before(self.deadline, self.batches.recv()).await {
            Some(Some(next)) => next,
            _ => match self.deadline.filter(|(deadline, _)| *deadline <= Instant::now()) {
                Some((_, limit)) => {
                    Err(Error::Data(format!("the query took longer than its --timeout of {limit:?}")))
                }
                None => Err(Error::Data("the query engine failed on this query; please report it".into())),
            },
        };
        self.has_ended = !matches!(next, Ok(Some(_)));
        next
    }

    /// What the user should know of the answer so far, and has not been told.
    pub fn notices(&self) -> Vec<String> {
        self.notices.take()
    }
}

async fn before<T>(deadline: Option<(Instant, Duration)>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some((deadline, _)) => timeout_at(deadline, work).await.ok(),
        None => Some(work.await),
    }
}

async fn produce(query: &Query, tables: &Tables, sender: &Sender<Result<Option<RecordBatch>>>) -> Result<()> {
    let (schema, mut batches) = match unless_folded(query.execute(tables).await)? {
        Some(started) => started,
        None => query.execute(tables).await?,
    };
    let mut is_wanted = sender.send(Ok(Some(RecordBatch::new_empty(schema.clone())))).await.is_ok();
    let mut may_start_over = true;
    while is_wanted {
        let batch = match batches.try_next().await.map_err(from_engine) {
            // Compaction has moved what a table other than a series was reading, and none of the answer has been given yet.
            Err(Error::Store(StoreError::Folded { .. })) if std::mem::take(&mut may_start_over) => {
                batches = query.execute(tables).await?.1;
                continue;
            }
            Ok(Some(batch)) if batch.num_rows() == 0 => continue,
            next => next?,
        };
        let Some(batch) = batch else { break };
        may_start_over = false;
        let columns = batch
            .columns()
            .iter()
            .zip(schema.fields())
            .map(|(column, field)| cast(column, field.data_type()));
        let count = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let columns = columns.collect::<std::result::Result<_, _>>()?;
        let batch = RecordBatch::try_new_with_options(schema.clone(), columns, &count)?;
        is_wanted = sender.send(Ok(Some(batch))).await.is_ok();
    }
    Ok(())
}

impl Drop for Running {
    fn drop(&mut self) {
        self.notices.cancel();
    }
}

/// The rows of a query, in batches that are never empty. The query runs only a little ahead of its reader.
///
/// A column that was stored within a bound has that in its metadata, under `ripplestream.bound`. The schema's
/// `ripplestream.bounds` has those of all the stored columns that the query has read, as a JSON object.
pub struct Answer {
    running: Running,
    schema: SchemaRef,
}

impl Answer {
    pub(crate) fn wait_for(mut running: Running, observer: &dyn Observer) -> Result<Self> {
        let first = wait(&mut running, observer)?.expect("a query that has not failed has a schema");
        Ok(Self { running, schema: first.schema() })
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// As [`next`](Iterator::next), with an observer who gets the notices, and may stop the query.
    pub fn next_batch(&mut self, observer: &dyn Observer) -> Result<Option<RecordBatch>> {
        wait(&mut self.running, observer)
    }
}

impl Iterator for Answer {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch(&()).transpose()
    }
}

fn wait(running: &mut Running, observer: &dyn Observer) -> Result<Option<RecordBatch>> {
    let _timers = runtime().enter();
    loop {
        observer.step(0)?;
        let next = futures_executor::block_on(timeout(GLANCE, running.next()));
        running.notices().iter().for_each(|notice| observer.tell(notice));
        if let Ok(next) = next {
            return next;
        }
    }
}
