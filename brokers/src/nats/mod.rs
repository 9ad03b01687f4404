//! NATS: a durable JetStream consumer, and a publisher that uses JetStream where a stream listens.

mod pulls;
mod sender;
mod subscription;
mod tracker;

use std::pin::pin;

use async_nats::connection::State;
use async_nats::jetstream::response::Response;
use async_nats::jetstream::{self, Context, ErrorCode};
use async_nats::{Client, ConnectOptions, Event};
use futures_util::future::{Either, select};
use serde::Deserialize;
use serde_json::json;
use tokio::runtime::{self, Runtime};
use tokio::sync::{Mutex, mpsc};
use tokio::time::timeout;

pub(crate) use self::sender::Sender;
pub(crate) use self::subscription::Subscription;
use crate::{Broker, Error, PATIENCE, Result};

/// The client makes progress only inside `run`.
struct Connection {
    client: Client,
    jetstream: Context,
    objections: Mutex<mpsc::Receiver<String>>,
    runtime: Runtime,
}

impl Connection {
    fn open(broker: &Broker, name: &str) -> Result<Self> {
        // A request fails before `run` gives up on it, so that the error says which it was.
        let mut options = ConnectOptions::new()
            .request_timeout(Some(PATIENCE * 3 / 4))
            .name(name)
            .require_tls(broker.tls.is_some());
        // A server that insists on TLS gets it even where the URL does not ask.
        match broker.tls.clone().unwrap_or_default().client() {
            Ok(tls) if broker.tls.is_some() => options = options.tls_client_config(tls),
            Ok(tls) => options = options.tls_client_config(tls).tls_optional(),
            Err(error) if broker.tls.is_some() => return Err(error),
            Err(_) => {}
        }
        options =
            match [&broker.username, &broker.password].map(|it| it.as_ref().map(|it| it.reveal().into())) {
                [Some(username), Some(password)] => options.user_and_password(username, password),
                [Some(token), None] | [None, Some(token)] => options.token(token),
                [None, None] => options,
            };
        // The first objection is all that matters.
        let (objector, objections) = mpsc::channel(1);
        options = options.event_callback(move |event| {
            if let Event::ServerError(error) = event {
                let _ = objector.try_send(error.to_string());
            }
            async {}
        });
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (client, jetstream) = runtime.block_on(async {
            let client = options.connect(broker.addresses()).await.map_err(Error::of)?;
            Ok::<_, Error>((client.clone(), jetstream::new(client)))
        })?;
        Ok(Self { client, jetstream, objections: Mutex::new(objections), runtime })
    }

    /// Fails if the connection has broken meanwhile, since what was sent on it may be lost.
    fn run<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| Error::of("the server does not answer");
        let result = self.runtime.block_on(async { timeout(PATIENCE, work).await.map_err(late)? })?;
        let connections = self.client.statistics().connects.load(std::sync::atomic::Ordering::Relaxed);
        match self.client.connection_state() {
            State::Connected if connections <= 1 => Ok(result),
            _ => Err(Error::of("the connection has broken")),
        }
    }

    /// As `run`, for work with JetStream. A request that the user may not make gets no answer, but an objection.
    fn ask<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.run(async {
            match select(pin!(self.objection()), pin!(work)).await {
                Either::Left((objection, _)) if objection.contains("Permissions Violation") => Err(Error::of(format!(
                    "{objection}; to use JetStream, the user must be allowed to publish to $JS.API.> and $JS.ACK.>, \
                     and to subscribe to _INBOX.>"
                ))),
                Either::Left((objection, _)) => Err(Error::of(objection)),
                Either::Right((outcome, _)) => outcome,
            }
        })
    }

    /// Waits for the server to report an error, such as a subject that the user may not publish to.
    async fn objection(&self) -> String {
        self.objections.lock().await.recv().await.unwrap_or_else(|| "the connection has broken".into())
    }
}

/// The streams that hold any of these subjects.
async fn streams_of(jetstream: &Context, subject: &str) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Names {
        streams: Option<Vec<String>>,
    }
    let absent = [ErrorCode::JETSTREAM_NOT_ENABLED, ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT];
    match jetstream.request("STREAM.NAMES", &json!({ "subject": subject })).await {
        Ok(Response::Ok(Names { streams })) => Ok(streams.unwrap_or_default()),
        Ok(Response::Err { error }) if absent.contains(&error.error_code()) => Ok(Vec::new()),
        Ok(Response::Err { error }) => Err(Error::of(format!("JetStream cannot list its streams: {error}"))),
        Err(error) => Err(Error::of(format!("JetStream does not answer: {error}"))),
    }
}
