//! Who is let in: TLS, the password, and the number of clients.

use std::fmt::Debug;
use std::fs;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures_util::Sink;
use pgwire::api::auth::noop::NoopStartupHandler;
use pgwire::api::auth::sasl::SASLAuthStartupHandler;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramAuth, gen_salted_password};
use pgwire::api::auth::{AuthSource, DefaultServerParameterProvider, LoginInfo, Password, StartupHandler};
use pgwire::api::{ClientInfo, ConnectionManager, PgWireConnectionState};
use pgwire::error::{ErrorInfo, PgWireError, PgWireResult};
use pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use pgwire::tokio::TlsAcceptor;
use ripplestream_errors::{At, Error, Result};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::ServeOptions;

pub(crate) struct Access {
    pub tls: Option<TlsAcceptor>,
    secret: Option<Arc<Secret>>,
}

/// The password, as SCRAM-SHA-256 keeps it.
struct Secret {
    salt: [u8; 16],
    salted: Vec<u8>,
}

impl Access {
    pub fn new(options: &ServeOptions) -> Result<Self> {
        let ServeOptions { listen, password_file, cert_file, key_file, .. } = options;
        if cert_file.is_some() != key_file.is_some() {
            return Err(Error::Usage("--cert-file and --key-file go together".into()));
        } else if !listen.ip().to_canonical().is_loopback()
            && (password_file.is_none() || cert_file.is_none())
        {
            return Err(Error::Usage(format!(
                "other machines can reach {listen}, so it needs a password and TLS; give --password-file, --cert-file and --key-file"
            )));
        }
        let tls = cert_file.as_ref().zip(key_file.as_ref()).map(|(cert, key)| tls(cert, key)).transpose()?;
        Ok(Self { tls, secret: password_file.as_deref().map(Secret::read).transpose()?.map(Arc::new) })
    }
}

fn tls(cert_file: &Path, key_file: &Path) -> Result<TlsAcceptor> {
    let (cert, key) = (fs::read(cert_file).at(cert_file)?, fs::read(key_file).at(key_file)?);
    let chain = CertificateDer::pem_slice_iter(&cert).collect::<std::result::Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| Error::in_file(cert_file, "it has no certificate in PEM"))?;
    let key = PrivateKeyDer::from_pem_slice(&key);
    let key = key.map_err(|_| Error::in_file(key_file, "it has no unencrypted key in PEM"))?;
    let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = builder
        .with_safe_default_protocol_versions()
        .and_then(|it| it.with_no_client_auth().with_single_cert(chain, key));
    let mut config = config.map_err(|error| {
        Error::in_file(cert_file, format_args!("it cannot be used with its key: {error}"))
    })?;
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok(Arc::new(config).into())
}

impl Secret {
    fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).at(path)?;
        let password = text.trim_start_matches('\u{feff}').lines().next().filter(|line| !line.is_empty());
        let password = password.ok_or_else(|| Error::in_file(path, "its first line has no password"))?;
        let salt: [u8; 16] = rand::random();
        Ok(Self { salt, salted: gen_salted_password(password, &salt, SCRAM_ITERATIONS) })
    }
}

impl Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret")
    }
}

#[async_trait]
impl AuthSource for Secret {
    async fn get_password(&self, _: &LoginInfo) -> PgWireResult<Password> {
        Ok(Password::new(Some(self.salt.into()), self.salted.clone()))
    }
}

/// One client's way in.
pub(crate) struct Door {
    access: Arc<Access>,
    seats: Arc<Semaphore>,
    seat: OnceLock<OwnedSemaphorePermit>,
    open: Open,
    locked: Option<SASLAuthStartupHandler<DefaultServerParameterProvider>>,
}

/// The way in where there is no password.
struct Open(Arc<ConnectionManager>);

impl NoopStartupHandler for Open {
    fn connection_manager(&self) -> Option<Arc<ConnectionManager>> {
        Some(self.0.clone())
    }
}

impl Door {
    pub fn new(access: Arc<Access>, seats: Arc<Semaphore>, manager: &Arc<ConnectionManager>) -> Self {
        let locked = access.secret.clone().map(|secret| {
            let handler =
                SASLAuthStartupHandler::new(Arc::default()).with_connection_manager(manager.clone());
            handler.with_scram(ScramAuth::new(secret))
        });
        Self { access, seats, seat: OnceLock::new(), open: Open(manager.clone()), locked }
    }
}

fn refusal(code: &str, message: &str) -> PgWireError {
    PgWireError::UserError(Box::new(ErrorInfo::new("FATAL".into(), code.into(), message.into())))
}

#[async_trait]
impl StartupHandler for Door {
    async fn on_startup<C>(&self, client: &mut C, message: PgWireFrontendMessage) -> PgWireResult<()>
    where
        C: ClientInfo + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::Error: Debug,
        PgWireError: From<C::Error>,
    {
        let outcome = match &self.locked {
            _ if self.access.tls.is_some() && !client.is_secure() => {
                Err(refusal("28000", "this server needs TLS"))
            }
            _ if self.seats.available_permits() == 0 => Err(too_many()),
            Some(locked) => locked.on_startup(client, message).await,
            None => self.open.on_startup(client, message).await,
        };
        // After an error that is not fatal, pgwire would take queries from a client that it has not let in.
        if let Err(error) = outcome {
            let ErrorInfo { code, message, .. } = error.into();
            tracing::warn!(client = %client.socket_addr(), reason = message.escape_debug().to_string(), "refused");
            return Err(refusal(&code, &message));
        }
        // Only a client that has given the password takes a seat, so that strangers cannot fill them.
        if matches!(client.state(), PgWireConnectionState::ReadyForQuery) {
            let _ = self.seat.set(self.seats.clone().try_acquire_owned().map_err(|_| too_many())?);
        }
        Ok(())
    }
}

fn too_many() -> PgWireError {
    refusal("53300", "the server has as many clients as its --connections allows")
}
