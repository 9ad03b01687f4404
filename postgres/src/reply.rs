//! Sending a query's rows as they come, and the other answers.

use std::sync::Arc;

use futures_util::{Sink, SinkExt};
use pgwire::api::portal::Format;
use pgwire::api::results::{FieldInfo, Tag};
use pgwire::api::{ClientInfo, ConnectionHandle};
use pgwire::error::{ErrorInfo, PgWireError, PgWireResult};
use pgwire::messages::PgWireBackendMessage as Message;
use pgwire::messages::data::{DataRow, RowDescription};
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::TransactionStatus;
use ripplestream_errors::{Error, Spelling, StoreError};
use ripplestream_sql::dialect::Running;

use crate::statement::Statement;
use crate::values;

/// The other end of a connection.
pub(crate) trait Client: ClientInfo + Sink<Message, Error: Into<PgWireError>> + Unpin + Send {}

impl<C: ClientInfo + Sink<Message, Error: Into<PgWireError>> + Unpin + Send> Client for C {}

async fn feed(client: &mut impl Client, message: Message) -> PgWireResult<()> {
    client.feed(message).await.map_err(Into::into)
}

/// A query's answer, of which some rows may have been sent.
pub(crate) struct Rows {
    /// It is dropped once it has given its last.
    running: Option<Running>,
    fields: Arc<Vec<FieldInfo>>,
    waiting: Box<dyn Iterator<Item = PgWireResult<DataRow>> + Send>,
}

impl Rows {
    pub fn new(running: Running) -> Self {
        Self { running: Some(running), fields: Arc::default(), waiting: Box::new(std::iter::empty()) }
    }

    pub fn has_ended(&self) -> bool {
        self.running.is_none()
    }

    /// Waits until the query has been planned, and returns its columns.
    pub async fn open(
        &mut self,
        client: &mut impl Client,
        formats: &Format,
    ) -> PgWireResult<Arc<Vec<FieldInfo>>> {
        if let Some(running) = &mut self.running
            && let Some(first) =
                unless_cancelled(handle_of(client), async { running.next().await.map_err(fault) }).await?
        {
            self.fields = Arc::new(values::fields(first.schema_ref(), formats).map_err(fault)?);
        }
        Ok(self.fields.clone())
    }

    /// Sends up to so many rows, and then says whether there may be more.
    pub async fn send(&mut self, client: &mut impl Client, most: usize) -> PgWireResult<()> {
        unless_cancelled(handle_of(client), async {
            let mut sent = 0;
            while sent < most {
                if let Some(row) = self.waiting.next() {
                    feed(client, Message::DataRow(row?)).await?;
                    sent += 1;
                } else if !self.take_batch(client).await? {
                    return feed(client, Message::CommandComplete(Tag::new("SELECT").with_rows(sent).into()))
                        .await;
                }
            }
            feed(client, Message::PortalSuspended(PortalSuspended::new())).await
        })
        .await
    }

    /// Returns whether there was one.
    async fn take_batch(&mut self, client: &mut impl Client) -> PgWireResult<bool> {
        let Some(running) = &mut self.running else { return Ok(false) };
        let batch = running.next().await.map_err(fault)?;
        for notice in running.notices() {
            feed(
                client,
                Message::NoticeResponse(ErrorInfo::new("NOTICE".into(), "01000".into(), notice).into()),
            )
            .await?;
        }
        match &batch {
            Some(batch) => self.waiting = Box::new(values::rows(batch, &self.fields).map_err(fault)?),
            None => self.running = None,
        }
        Ok(batch.is_some())
    }
}

fn handle_of(client: &impl Client) -> Option<Arc<ConnectionHandle>> {
    client.session_extensions().get::<Arc<ConnectionHandle>>().as_deref().cloned()
}

async fn unless_cancelled<T>(
    handle: Option<Arc<ConnectionHandle>>,
    work: impl Future<Output = PgWireResult<T>>,
) -> PgWireResult<T> {
    let Some(handle) = handle else { return work.await };
    let cancelled = handle.start_query().await;
    tokio::select! {
        outcome = work => outcome,
        _ = cancelled => Err(PgWireError::QueryCanceled),
    }
}

pub(crate) async fn describe(client: &mut impl Client, fields: &[FieldInfo]) -> PgWireResult<()> {
    feed(client, Message::RowDescription(RowDescription::new(fields.iter().map(Into::into).collect()))).await
}

/// Answers a statement that gives no rows.
pub(crate) async fn acknowledge(client: &mut impl Client, statement: &Statement) -> PgWireResult<()> {
    let (tag, status) = match *statement {
        Statement::Begin => ("BEGIN", TransactionStatus::Transaction),
        Statement::End(tag) => (tag, TransactionStatus::Idle),
        Statement::Ignored(tag) => (tag, client.transaction_status()),
        Statement::Query(..) => ("SELECT", client.transaction_status()),
    };
    client.set_transaction_status(status);
    feed(client, Message::CommandComplete(Tag::new(tag).into())).await
}

pub(crate) fn error(code: &str, message: String) -> PgWireError {
    // The protocol ends a text at its first zero byte.
    PgWireError::UserError(Box::new(ErrorInfo::new(
        "ERROR".into(),
        code.into(),
        message.replace('\0', "\\0"),
    )))
}

/// One of our errors under the nearest of PostgreSQL's codes.
pub(crate) fn fault(cause: Error) -> PgWireError {
    let code = match &cause {
        Error::Store(StoreError::NoStream { .. }) => "42P01",
        Error::Usage(_) | Error::Store(StoreError::AmbiguousStream { .. } | StoreError::WrongKind { .. }) => {
            "42000"
        }
        Error::Data(message) if message.contains("--timeout") => "57014",
        Error::Data(message) if message.contains("--memory") => "53200",
        Error::Data(_) => "22000",
        _ => "58000",
    };
    error(code, cause.spelled(Spelling::Flag))
}
