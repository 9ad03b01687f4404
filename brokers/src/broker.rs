//! Where a broker is, and how to get in.

use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use crate::{Consumer, Error, Past, Publisher, Result, Tls};

/// A scheme, its protocol, whether it means TLS, and its usual port.
const SCHEMES: [(&str, Protocol, bool, u16); 6] = [
    ("mqtt", Protocol::Mqtt, false, 1883),
    ("mqtts", Protocol::Mqtt, true, 8883),
    ("kafka", Protocol::Kafka, false, 9092),
    ("kafkas", Protocol::Kafka, true, 9093),
    ("nats", Protocol::Nats, false, 4222),
    ("natss", Protocol::Nats, true, 4222),
];

/// What a broker speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Protocol {
    Mqtt,
    Kafka,
    Nats,
}

impl Protocol {
    /// The protocol of a URL's scheme, if that is a broker's.
    pub fn of(url: &str) -> Option<Self> {
        scheme_of(url).map(|(_, protocol, ..)| protocol)
    }
}

fn scheme_of(url: &str) -> Option<(&'static str, Protocol, bool, u16)> {
    let (scheme, _) = url.trim().split_once("://")?;
    SCHEMES.into_iter().find(|(name, ..)| name.eq_ignore_ascii_case(scheme))
}

/// Text that does not show when it is printed.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// The text.
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

/// A broker. It parses from a URL such as `mqtts://user:password@host:8883`, and displays without credentials.
#[derive(Clone, Debug)]
pub struct Broker {
    scheme: &'static str,
    protocol: Protocol,
    /// Hosts and ports. Kafka and NATS may have several.
    pub(crate) servers: Vec<(String, u16)>,
    /// The user's name. In NATS, one without a password is a token.
    pub username: Option<Secret>,
    /// The password. In NATS, one without a user's name is a token.
    pub password: Option<Secret>,
    /// Present if the scheme asks for TLS.
    pub tls: Option<Tls>,
    /// Kafka's SASL mechanism: `PLAIN`, the default, `SCRAM-SHA-256` or `SCRAM-SHA-512`.
    pub mechanism: Option<String>,
}

impl Broker {
    /// What it speaks.
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Connects, and resumes the subscription that the broker keeps under the name `client`, or starts it.
    pub fn subscribe(&self, filter: &str, client: &str) -> Result<Box<dyn Consumer>> {
        self.resume(filter, client, Past::default())
    }

    /// As [`subscribe`](Self::subscribe), for a caller that has kept its [`News`](crate::News).
    pub fn resume(&self, filter: &str, client: &str, past: Past) -> Result<Box<dyn Consumer>> {
        match self.protocol {
            #[cfg(feature = "mqtt")]
            Protocol::Mqtt => Ok(Box::new(crate::mqtt::Subscription::new(self, filter, client, past)?)),
            #[cfg(feature = "kafka")]
            Protocol::Kafka => Ok(Box::new(crate::kafka::Subscription::new(self, filter, client, past)?)),
            #[cfg(feature = "nats")]
            Protocol::Nats => Ok(Box::new(crate::nats::Subscription::new(self, filter, client, past)?)),
            #[cfg(not(all(feature = "mqtt", feature = "kafka", feature = "nats")))]
            _ => Err(self.protocol.absent()),
        }
    }

    /// Connects for sending, under the name `client`.
    pub fn publisher(&self, client: &str) -> Result<Box<dyn Publisher>> {
        match self.protocol {
            #[cfg(feature = "mqtt")]
            Protocol::Mqtt => Ok(Box::new(crate::mqtt::Sender::new(self, client)?)),
            #[cfg(feature = "kafka")]
            Protocol::Kafka => Ok(Box::new(crate::kafka::Sender::new(self, client)?)),
            #[cfg(feature = "nats")]
            Protocol::Nats => Ok(Box::new(crate::nats::Sender::new(self, client)?)),
            #[cfg(not(all(feature = "mqtt", feature = "kafka", feature = "nats")))]
            _ => Err(self.protocol.absent()),
        }
    }

    /// Whether two URLs, read on one machine, have a server in common.
    pub fn shares_server(&self, other: &Self) -> bool {
        let theirs = other.sockets();
        self.protocol == other.protocol && self.sockets().iter().any(|socket| theirs.contains(socket))
    }

    fn sockets(&self) -> Vec<SocketAddr> {
        self.servers.iter().filter_map(|server| server.to_socket_addrs().ok()).flatten().collect()
    }

    /// Each server as `HOST:PORT`.
    pub(crate) fn addresses(&self) -> Vec<String> {
        let address = |(host, port): &(String, u16)| match host.contains(':') {
            true => format!("[{host}]:{port}"),
            false => format!("{host}:{port}"),
        };
        self.servers.iter().map(address).collect()
    }
}

impl Protocol {
    fn is_built(self) -> bool {
        match self {
            Self::Mqtt => cfg!(feature = "mqtt"),
            Self::Kafka => cfg!(feature = "kafka"),
            Self::Nats => cfg!(feature = "nats"),
        }
    }

    fn absent(self) -> Error {
        Error::of(format!("this build lacks the cargo feature `{}`", format!("{self:?}").to_lowercase()))
    }
}

/// No message quotes the URL, since a mistyped one may have its password anywhere.
impl FromStr for Broker {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        let unknown = "a broker's URL starts with mqtt://, kafka:// or nats://, or for TLS with mqtts://, \
                       kafkas:// or natss://";
        let (scheme, protocol, has_tls, usual_port) = scheme_of(url).ok_or(Error::of(unknown))?;
        if !protocol.is_built() {
            return Err(protocol.absent());
        }
        let rest = &url.trim()[scheme.len() + 3..];
        let (login, hosts) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (username, password) = login.split_once(':').unwrap_or((login, ""));
        let secret = |text: &str| {
            (!text.is_empty()).then(|| Secret(percent_decode_str(text).decode_utf8_lossy().into_owned()))
        };
        let hosts = hosts.trim_end_matches('/');
        if hosts.contains(['/', '?', '#']) {
            return Err(Error::of("a broker's URL ends after its port; a topic is given apart from it"));
        }
        let servers =
            hosts.split(',').map(|text| server(text.trim(), usual_port)).collect::<Option<Vec<_>>>();
        let servers = servers.ok_or_else(|| {
            Error::of(format!(
                "a broker's URL has a host and perhaps a port, as in {scheme}://localhost:{usual_port}"
            ))
        })?;
        if protocol == Protocol::Mqtt && servers.len() > 1 {
            return Err(Error::of("an MQTT URL has one host"));
        }
        let (username, password, tls) = (secret(username), secret(password), has_tls.then(Tls::default));
        Ok(Self { scheme, protocol, servers, username, password, tls, mechanism: None })
    }
}

fn server(text: &str, usual_port: u16) -> Option<(String, u16)> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok().filter(|&port| port > 0)?),
        None => (text, usual_port),
    };
    let host = match host.strip_prefix('[') {
        Some(inner) => inner.strip_suffix(']')?.parse::<std::net::Ipv6Addr>().ok()?.to_string(),
        None if host.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) => host.to_lowercase(),
        None => return None,
    };
    (!host.is_empty()).then_some((host, port))
}

impl fmt::Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.addresses().join(","))
    }
}
