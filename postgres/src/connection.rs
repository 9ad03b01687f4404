//! Answering one client, in the simple protocol and in the extended one.

use std::fmt::Debug;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures_util::{Sink, SinkExt};
use pgwire::api::portal::{Format, Portal};
use pgwire::api::query::{ExtendedQueryHandler, SimpleQueryHandler, send_ready_for_query};
use pgwire::api::results::{DescribePortalResponse, DescribeStatementResponse, FieldInfo, Response};
use pgwire::api::stmt::{QueryParser, StoredStatement};
use pgwire::api::store::{Entry, PortalStore};
use pgwire::api::{ClientInfo, ClientPortalStore, DEFAULT_NAME, Type};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::extendedquery::Execute;
use pgwire::messages::response::EmptyQueryResponse;
use pgwire::messages::{PgWireBackendMessage, simplequery};
use ripplestream_errors::{Error, Result};
use ripplestream_sql::{Parameter, Query};
use tokio::sync::Mutex;

use crate::reply::{self, Rows, fault};
use crate::server::Source;
use crate::statement::Statement;
use crate::{parameters, values};

/// A client may leave so many portals half read. Each has a query that is running.
const MAX_SUSPENDED: usize = 4;

pub(crate) struct Connection {
    source: Arc<Source>,
    /// The portals that have been started, by name, the latest last.
    started: Mutex<Vec<(Arc<Portal<Prepared>>, Rows)>>,
}

#[derive(Clone)]
pub(crate) struct Prepared {
    statement: Statement,
    /// The types of its parameters and of its columns, once the client has been told them.
    told: Arc<OnceLock<(Vec<Type>, Vec<Type>)>>,
}

impl Connection {
    pub fn new(source: Arc<Source>) -> Self {
        Self { source, started: Mutex::default() }
    }

    /// Does work that reads the store on a thread that may block.
    async fn with_source<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Source) -> Result<T> + Send + 'static,
    ) -> PgWireResult<T> {
        let source = self.source.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&source)).await;
        outcome.map_err(|error| PgWireError::ApiError(error.into()))?.map_err(fault)
    }

    async fn start(&self, query: Query) -> PgWireResult<Rows> {
        self.with_source(move |source| Ok(Rows::new(query.start(&source.catalog()?, &source.options)))).await
    }

    async fn describe(&self, query: Query, formats: Format) -> PgWireResult<Vec<FieldInfo>> {
        self.with_source(move |source| {
            values::fields(&*query.schema(&source.catalog()?, &source.options)?, &formats)
        })
        .await
    }
}

/// The types that the client has given its parameters, or has been told.
fn parameter_types(stored: &StoredStatement<Prepared>) -> Vec<Option<Type>> {
    if let Some((told, _)) = stored.statement.told.get() {
        return told.iter().cloned().map(Some).collect();
    }
    let given = stored.parameter_types.iter().map(|kind| kind.clone().filter(|kind| *kind != Type::UNKNOWN));
    let mut types = Vec::from_iter(given);
    if let Statement::Query(_, arrays) = &stored.statement.statement {
        for &number in arrays.iter().filter(|&&number| (1..=u16::MAX.into()).contains(&number)) {
            types.resize(types.len().max(number), None);
            types[number - 1].get_or_insert(Type::TEXT_ARRAY);
        }
    }
    types
}

fn with_values(query: &Query, values: impl IntoIterator<Item = Parameter>) -> Query {
    values.into_iter().fold(query.clone(), Query::bind)
}

/// A portal's query with its values, unless it is another kind of statement.
fn query_of(portal: &Portal<Prepared>) -> PgWireResult<Option<Query>> {
    let Statement::Query(query, _) = &portal.statement.statement.statement else { return Ok(None) };
    let values = parameters::bound(portal, &parameter_types(&portal.statement)).map_err(fault)?;
    Ok(Some(with_values(query, values)))
}

// pgwire's own way to run a statement gathers all of its rows in memory, and cannot be cancelled while it sends them.
// So both protocols are answered here, and `do_query` is never called.

#[async_trait]
impl SimpleQueryHandler for Connection {
    async fn on_query<C>(&self, client: &mut C, message: simplequery::Query) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let statements = Statement::all(&message.query).map_err(fault)?;
        if statements.is_empty() {
            client.feed(PgWireBackendMessage::EmptyQueryResponse(EmptyQueryResponse::new())).await?;
        }
        for statement in statements {
            match statement {
                Statement::Query(query, _) => {
                    let mut rows = self.start(query).await?;
                    let fields = rows.open(client, &Format::UnifiedText).await?;
                    reply::describe(client, &fields).await?;
                    rows.send(client, usize::MAX).await?;
                }
                other => reply::acknowledge(client, &other).await?,
            }
        }
        send_ready_for_query(client, client.transaction_status()).await
    }

    async fn do_query<C>(&self, _: &mut C, _: &str) -> PgWireResult<Vec<Response>> {
        Err(PgWireError::NotReadyForQuery)
    }
}

#[async_trait]
impl ExtendedQueryHandler for Connection {
    type Statement = Prepared;
    type QueryParser = Parser;

    fn query_parser(&self) -> Arc<Parser> {
        Arc::new(Parser)
    }

    async fn do_describe_statement<C>(
        &self,
        _: &mut C,
        stored: &StoredStatement<Prepared>,
    ) -> PgWireResult<DescribeStatementResponse>
    where
        C: Send,
    {
        let Statement::Query(query, _) = stored.statement.statement.clone() else {
            return Ok(DescribeStatementResponse::new(Vec::new(), Vec::new()));
        };
        let (given, own) = (parameter_types(stored), query.clone());
        let shown =
            self.with_source(move |source| own.parameter_types(&source.catalog()?, &source.options)).await?;
        let kind = |place: usize| {
            let shown = || shown.get(place)?.as_ref().map(values::type_of);
            given.get(place).cloned().flatten().or_else(shown).unwrap_or(Type::TEXT)
        };
        let types = Vec::from_iter((0..given.len().max(shown.len())).map(kind));
        let fields = self
            .describe(with_values(&query, types.iter().map(parameters::null)), Format::UnifiedText)
            .await?;
        let _ = stored
            .statement
            .told
            .set((types.clone(), fields.iter().map(|it| it.datatype().clone()).collect()));
        Ok(DescribeStatementResponse::new(types, fields))
    }

    async fn do_describe_portal<C>(
        &self,
        _: &mut C,
        portal: &Portal<Prepared>,
    ) -> PgWireResult<DescribePortalResponse>
    where
        C: Send,
    {
        Ok(DescribePortalResponse::new(match query_of(portal)? {
            Some(query) => self.describe(query, portal.result_column_format.clone()).await?,
            None => Vec::new(),
        }))
    }

    async fn on_execute<C>(&self, client: &mut C, message: Execute) -> PgWireResult<()>
    where
        C: ClientInfo + ClientPortalStore + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::PortalStore: PortalStore<Statement = Prepared>,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let name = message.name.as_deref().unwrap_or(DEFAULT_NAME);
        let entry = client.portal_store().get_portal(name);
        let portal = match entry {
            Some(Entry::Value(portal)) => portal,
            Some(Entry::Empty) => {
                return Ok(client
                    .feed(PgWireBackendMessage::EmptyQueryResponse(EmptyQueryResponse::new()))
                    .await?);
            }
            None => return Err(PgWireError::PortalNotFound(name.into())),
        };
        let Some(query) = query_of(&portal)? else {
            return reply::acknowledge(client, &portal.statement.statement.statement).await;
        };

        let mut started = self.started.lock().await;
        // A portal that the client has closed or bound again is held by nothing else.
        started.retain(|(own, _)| Arc::strong_count(own) > 1);
        let place = started.iter().position(|(own, _)| Arc::ptr_eq(own, &portal));
        let mut rows = match place {
            Some(place) => started.remove(place).1,
            None if started.iter().filter(|(_, rows)| !rows.has_ended()).count() >= MAX_SUSPENDED => {
                return Err(fault(Error::Usage(format!(
                    "a client may leave only {MAX_SUSPENDED} answers half read"
                ))));
            }
            None => {
                let mut rows = self.start(query).await?;
                let fields = rows.open(client, &portal.result_column_format).await?;
                if portal
                    .statement
                    .statement
                    .told
                    .get()
                    .is_some_and(|(_, told)| !fields.iter().map(FieldInfo::datatype).eq(told))
                {
                    return Err(reply::error("0A000", "cached plan must not change result type".into()));
                }
                rows
            }
        };
        rows.send(
            client,
            usize::try_from(message.max_rows).ok().filter(|most| *most > 0).unwrap_or(usize::MAX),
        )
        .await?;
        started.push((portal, rows));
        Ok(())
    }

    async fn do_query<C>(&self, _: &mut C, _: &Portal<Prepared>, _: usize) -> PgWireResult<Response> {
        Err(PgWireError::NotReadyForQuery)
    }
}

/// Only reads a statement. Describing one takes the store, which the connection has.
pub(crate) struct Parser;

#[async_trait]
impl QueryParser for Parser {
    type Statement = Prepared;

    async fn parse_sql<C>(&self, _: &C, text: &str, _: &[Option<Type>]) -> PgWireResult<Option<Prepared>>
    where
        C: Sync,
    {
        let mut statements = Statement::all(text).map_err(fault)?;
        if statements.len() > 1 {
            return Err(fault(Error::Usage("a prepared statement is one statement".into())));
        }
        Ok(statements.pop().map(|statement| Prepared { statement, told: Arc::default() }))
    }

    fn get_parameter_types(&self, _: &Prepared) -> PgWireResult<Vec<Type>> {
        Ok(Vec::new())
    }

    fn get_result_schema(&self, _: &Prepared, _: Option<&Format>) -> PgWireResult<Vec<FieldInfo>> {
        Ok(Vec::new())
    }
}
