//! Where a cluster's server is, and how to be let in.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use async_nats::{Client, ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;
use ripplestream_brokers::{Secret, Tls};
use ripplestream_settings::resolve;
use ripplestream_settings::units::parse_duration;

use crate::{Error, Result, failed};

const PASSWORD: &str = "RIPPLESTREAM_CLUSTER_PASSWORD";
const DEFAULT_LEASE: Duration = Duration::from_secs(2);
const CONNECT_TIME: Duration = Duration::from_secs(5);

/// A NATS server with JetStream. It parses from a URL, and displays without credentials.
///
/// The URL is `SCHEME://[USER:PASSWORD@|TOKEN@]HOST[:PORT][?KEY=VALUE&...]`. The scheme is `nats` or `ws`, or for TLS
/// `natss` or `wss`. The keys are `creds_file`, `ca_file`, `cert_file`, `key_file` and `lease`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    shown: String,
    address: ServerAddr,
    username: Option<Secret>,
    password: Option<Secret>,
    creds: Option<PathBuf>,
    /// Present if the scheme asks for TLS.
    tls: Option<Tls>,
    /// What the cluster's lease will be if this node is its first.
    pub(crate) lease: Duration,
}

impl Server {
    /// Parses a URL in which relative paths start at `folder`.
    ///
    /// No message quotes the URL, since a mistyped one may have its password anywhere.
    pub fn parse_in(url: &str, folder: &Path) -> Result<Self> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        let scheme = scheme.to_lowercase();
        let (spoken, has_tls) = match scheme.as_str() {
            "nats" => ("nats", false),
            "natss" | "tls" => ("tls", true),
            "ws" => ("ws", false),
            "wss" => ("wss", true),
            _ => return Err(fault("starts with nats:// or ws://, or for TLS with natss:// or wss://")),
        };
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        if login.contains(['/', '?']) {
            return Err(fault("has %2F for / and %3F for ? in its password, and %40 for @ in a path"));
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let address = format!("{spoken}://{place}").parse::<ServerAddr>().ok();
        let address = address
            .filter(|_| place.starts_with(|c: char| c.is_alphanumeric() || c == '[') && !place.contains(','))
            .filter(|address| address.is_websocket() || !place.trim_end_matches('/').contains('/'))
            .ok_or_else(|| fault("has one host and perhaps a port, as in nats://localhost:4222"))?;
        let (username, password) = login.split_once(':').unwrap_or((login, ""));
        let secret = |text: &str| (!text.is_empty()).then(|| Secret::from(decoded(text)));
        let mut server = Self {
            shown: format!("{scheme}://{place}"),
            address,
            username: secret(username),
            password: secret(password)
                .or_else(|| std::env::var(PASSWORD).ok().filter(|text| !text.is_empty()).map(Secret::from)),
            creds: None,
            tls: has_tls.then(Tls::default),
            lease: DEFAULT_LEASE,
        };
        server.read_query(query, folder).map(|()| server)
    }

    fn read_query(&mut self, query: &str, folder: &Path) -> Result<()> {
        let (mut ca, mut certificate, mut key) = (None, None, None);
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let file = || match resolve(folder, &decoded(value)) {
                Ok(path) if path.is_file() => Ok(Some(path)),
                _ => Err(fault(&format!("has a {name} that is not the path of a file"))),
            };
            match name {
                "creds_file" => self.creds = file()?,
                "ca_file" => ca = file()?,
                "cert_file" => certificate = file()?,
                "key_file" => key = file()?,
                "lease" => {
                    let is_fit = |lease: &Duration| (250..=60_000).contains(&lease.as_millis());
                    let lease = parse_duration(value).ok().filter(is_fit);
                    self.lease = lease.ok_or_else(|| fault("may have a lease from 250ms to 60s"))?;
                }
                _ => {
                    return Err(fault(
                        "may have the keys creds_file, ca_file, cert_file, key_file and lease",
                    ));
                }
            }
        }
        if certificate.is_some() != key.is_some() {
            return Err(fault("has both cert_file and key_file, or neither"));
        }
        match (&mut self.tls, ca, certificate.zip(key)) {
            (_, None, None) => Ok(()),
            (None, ..) => Err(fault("starts with natss:// or wss:// if it names certificates")),
            (Some(tls), ca, identity) => {
                *tls = Tls { ca, identity };
                tls.check().map_err(|error| Error::Usage(error.to_string()))
            }
        }
    }

    /// A connection that breaks is not mended: its node starts afresh.
    pub(crate) async fn connect(&self) -> Result<Client> {
        let mut options = ConnectOptions::new()
            .name("ripplestream")
            .require_tls(self.tls.is_some())
            .connection_timeout(CONNECT_TIME)
            .request_timeout(None)
            .ignore_discovered_servers()
            .max_reconnects(1);
        match &self.tls {
            Some(tls) => options = options.tls_client_config(tls.client().map_err(failed)?),
            // A server that insists on TLS gets it even where the URL does not ask.
            None if !self.address.is_websocket()
                && let Ok(tls) = Tls::default().client() =>
            {
                options = options.tls_client_config(tls).tls_optional();
            }
            None => {}
        }
        options = match [&self.username, &self.password].map(|it| it.as_ref().map(|it| it.reveal().into())) {
            [Some(username), Some(password)] => options.user_and_password(username, password),
            [Some(token), None] | [None, Some(token)] => options.token(token),
            [None, None] => options,
        };
        if let Some(path) = &self.creds {
            let text =
                std::fs::read_to_string(path).map_err(|it| failed(format!("{}: {it}", path.display())))?;
            options = match text.trim() {
                seed if seed.starts_with("SU") => options.nkey(seed.into()),
                // The parser's own message may quote the seed.
                _ => options.credentials(&text).map_err(|_| {
                    failed(format!(
                        "{}: this is neither a .creds file nor a user's NKey seed",
                        path.display()
                    ))
                })?,
            };
        }
        options.connect(self.address.clone()).await.map_err(|error| failed(format!("{self}: {error}")))
    }
}

fn fault(rule: &str) -> Error {
    Error::Usage(format!("a cluster's URL {rule}"))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

impl FromStr for Server {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        Self::parse_in(url, Path::new(""))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}
