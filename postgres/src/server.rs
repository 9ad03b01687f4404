//! Listening, and what all connections share.

use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pgwire::api::auth::StartupHandler;
use pgwire::api::cancel::{CancelHandler, DefaultCancelHandler};
use pgwire::api::query::{ExtendedQueryHandler, SimpleQueryHandler};
use pgwire::api::{ConnectionManager, PgWireServerHandlers};
use ripplestream_errors::{At, Error, Result};
use ripplestream_sql::dialect::runtime;
use ripplestream_sql::{Catalog, Options};
use ripplestream_store::{Observer, Replica};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::ServeOptions;
use crate::access::{Access, Door};
use crate::connection::Connection;

/// How often it looks whether to stop.
const GLANCE: Duration = Duration::from_millis(100);

/// A server that has its address, and answers once it [runs](Self::run).
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    access: Arc<Access>,
    source: Arc<Source>,
    seats: Arc<Semaphore>,
}

/// What queries run on.
pub(crate) struct Source {
    replica: Mutex<Replica>,
    pub options: Options,
}

impl Source {
    /// The streams at each writer's newest commit. It blocks.
    pub fn catalog(&self) -> Result<Catalog> {
        Catalog::of_replica(&mut self.replica.lock().unwrap_or_else(PoisonError::into_inner), &())
    }
}

impl Server {
    /// Checks the settings and the store, which may be any directory or bucket, and takes the address.
    pub fn bind(mut replica: Replica, options: &ServeOptions, observer: &dyn Observer) -> Result<Self> {
        let access = Arc::new(Access::new(options)?);
        if options.connections == 0 || options.timeout.is_zero() || options.memory == 0 {
            return Err(Error::Usage(
                "--connections, --timeout and --memory must each be more than 0".into(),
            ));
        }
        Catalog::of_replica(&mut replica, observer)?;
        let place = options.listen.to_string();
        let listener = TcpListener::bind(options.listen).at(Path::new(&place))?;
        let address =
            listener.set_nonblocking(true).and_then(|()| listener.local_addr()).at(Path::new(&place))?;

        let mut limits = Options::default();
        limits.exact = options.exact;
        limits.memory = Some(options.memory);
        limits.timeout = Some(options.timeout);
        limits.is_confined = true;
        limits.skips_bounds = true;
        // A client would wait out every retry, and so would all that come after it.
        let source = Arc::new(Source { replica: replica.with_retries(1).into(), options: limits });
        let seats = Arc::new(Semaphore::new(options.connections.min(Semaphore::MAX_PERMITS)));
        Ok(Self { listener, address, access, source, seats })
    }

    /// Where it listens, with the port that the system chose if that was 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers clients until the observer cancels it.
    pub fn run(self, observer: &dyn Observer) -> Result<()> {
        runtime().block_on(async {
            let listener =
                tokio::net::TcpListener::from_std(self.listener).at(self.address.to_string().as_ref())?;
            let (manager, mut clients) = (Arc::new(ConnectionManager::new()), JoinSet::new());
            while !observer.is_cancelled() {
                while clients.try_join_next().is_some() {}
                match tokio::time::timeout(GLANCE, listener.accept()).await {
                    Ok(Ok((socket, _))) => {
                        let handlers = Handlers {
                            door: Arc::new(Door::new(self.access.clone(), self.seats.clone(), &manager)),
                            connection: Arc::new(Connection::new(self.source.clone())),
                            canceller: Arc::new(DefaultCancelHandler::new(manager.clone())),
                        };
                        clients.spawn(pgwire::tokio::process_socket(
                            socket,
                            self.access.tls.clone(),
                            handlers,
                        ));
                    }
                    Ok(Err(error)) => {
                        tracing::warn!(%error, "a client could not be accepted");
                        tokio::time::sleep(GLANCE).await;
                    }
                    Err(_) => {}
                }
            }
            Ok(())
        })
    }
}

/// Those of one client.
struct Handlers {
    door: Arc<Door>,
    connection: Arc<Connection>,
    canceller: Arc<DefaultCancelHandler>,
}

impl PgWireServerHandlers for Handlers {
    fn startup_handler(&self) -> Arc<impl StartupHandler> {
        self.door.clone()
    }

    fn simple_query_handler(&self) -> Arc<impl SimpleQueryHandler> {
        self.connection.clone()
    }

    fn extended_query_handler(&self) -> Arc<impl ExtendedQueryHandler> {
        self.connection.clone()
    }

    fn cancel_handler(&self) -> Arc<impl CancelHandler> {
        self.canceller.clone()
    }
}
