//! The agent's configuration, whose keys `packaging/agent.toml` explains.

mod file;
mod setup;
mod source;

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use ripplestream_engine::Engine;
use ripplestream_settings::{Fault, Given, Options};
use ripplestream_store::{Replica, Unreplicated};

pub(super) use self::setup::{Inlet, Setup};
pub use self::source::{Origin, Source};

/// What an agent reads, where it keeps that, and where it sends it. It displays as a summary without secrets.
///
/// Each field is the key of the same name in the agent's file. [`Agent::start`](super::Agent::start) checks them.
///
/// ```
/// use ripplestream::agent::{Config, Source};
/// use ripplestream::series::Bound;
///
/// let mut sensors = Source::broker("mqtt://127.0.0.1", "sensors/#")?;
/// sensors.options.series.error = Bound::Absolute(0.5).into();
/// let mut config = Config::new("edge");
/// config.push = Some("s3://fleet/site-1".into());
/// config.sources.push(sensors);
/// assert!(config.to_string().ends_with("sensors/#, within 0.5"));
/// # Ok::<(), ripplestream::Error>(())
/// ```
#[derive(Clone, Debug, Options)]
#[non_exhaustive]
pub struct Config {
    /// The store's folder.
    pub store: PathBuf,
    /// The core: a directory, or an `s3://` URL.
    #[option(with = destination)]
    pub push: Option<String>,
    /// How often it commits. The default is a minute.
    #[option(with = Given::duration)]
    pub interval: Duration,
    /// The name to write under. By default it is the one that the store remembers, or else the host's.
    pub writer: Option<String>,
    /// The most bytes that the store and what waits for it may take. The default is 4 GiB.
    #[option(with = Given::size)]
    pub quota: u64,
    /// How long what the core has stays here too. By default it does until the quota is reached.
    #[option(with = Given::duration)]
    pub keep: Option<Duration>,
    /// What a full store may cost, though the core lacks it.
    #[option(with = when_full)]
    pub when_full: Unreplicated,
    /// The most bytes a second that a push may send.
    #[option(with = Given::rate)]
    pub bandwidth: Option<NonZero<u64>>,
    /// Whether it compacts a core that is a directory, as it does by default.
    pub compact_core: bool,
    /// Where metrics are served. It must be a loopback address.
    #[option(with = address)]
    pub metrics: Option<SocketAddr>,
    /// What it reads.
    #[option(skip)]
    pub sources: Vec<Source>,
    /// The kinds of stream that its sources can have.
    #[option(skip)]
    pub engine: Engine,
}

impl Config {
    /// The defaults for a store, with no sources yet.
    pub fn new(store: impl Into<PathBuf>) -> Self {
        Self { store: store.into(), ..Self::default() }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            store: PathBuf::new(),
            push: None,
            interval: Duration::from_secs(60),
            writer: None,
            quota: 4 << 30,
            keep: None,
            when_full: Unreplicated::Nothing,
            bandwidth: None,
            compact_core: true,
            metrics: None,
            sources: Vec::new(),
            engine: Engine::default(),
        }
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.setup() {
            Ok(setup) => setup.fmt(f),
            Err(fault) => fault.fmt(f),
        }
    }
}

/// A folder starts where the file's other paths do.
fn destination(given: Given) -> ripplestream_settings::Result<String> {
    let place = given.text()?;
    if place.contains("://") || Replica::open(place).is_err() {
        return Ok(place.into());
    }
    Ok(given.path()?.to_string_lossy().into())
}

fn when_full(given: Given) -> ripplestream_settings::Result<Unreplicated> {
    match given.text()? {
        "wait" => Ok(Unreplicated::Nothing),
        "drop-exact" => Ok(Unreplicated::Exact),
        "drop" => Ok(Unreplicated::All),
        _ => Err(Fault::new(r#"choose "wait", "drop-exact" or "drop""#)),
    }
}

fn address(given: Given) -> ripplestream_settings::Result<SocketAddr> {
    let text = given.text().unwrap_or_default();
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    port.map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or_else(|_| text.parse())
        .map_err(|_| Fault::new(setup::LOOPBACK))
}
