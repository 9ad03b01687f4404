//! Checking a configuration, wherever it came from, and settling what it leaves open.

use std::fmt::{self, Display};
use std::net::SocketAddr;
use std::num::NonZero;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use ripplestream_brokers::Protocol;
use ripplestream_engine::{Engine, IngestOptions};
use ripplestream_errors::{Error, Result, Spelling};
use ripplestream_store::{Replica, Unreplicated, check_stream, check_writer, resolve};
use ripplestream_streams::messages::Clock;
use ripplestream_streams::text::size;

use super::{Config, Origin, Source};
use crate::agent::home::usual_writer;
use crate::agent::limits::Limits;
use crate::requests::is_requests;

const MAX_SOURCES: usize = 256;
/// Metrics name topics and have no password, so they stay on this machine.
pub(super) const LOOPBACK: &str =
    r#"give a port, or a loopback address and a port, such as "127.0.0.1:9464""#;

/// A [`Config`] that has been checked.
#[derive(Clone, Debug)]
pub(crate) struct Setup {
    pub store: PathBuf,
    pub push: Option<String>,
    pub interval: Duration,
    pub writer: String,
    /// Whether that is the user's choice.
    pub names_writer: bool,
    pub quota: u64,
    pub keep: Option<Duration>,
    pub discard: Unreplicated,
    pub bandwidth: Option<NonZero<u64>>,
    pub compacts_core: bool,
    pub metrics: Option<SocketAddr>,
    pub sources: Vec<Inlet>,
    pub engine: Engine,
}

/// A [`Source`] that has been checked.
#[derive(Clone, Debug)]
pub(crate) struct Inlet {
    /// What logs, metrics and the agent's own files call it. It has no secrets.
    pub name: String,
    pub origin: Origin,
    pub limits: Limits,
    pub clock: Clock,
    /// Its bounds are in the limits instead.
    pub options: IngestOptions,
}

/// What is wrong with one key.
pub(super) struct Misfit {
    /// The place of the source that has it.
    pub source: Option<usize>,
    pub key: &'static str,
    pub fault: String,
}

type Checked<T> = std::result::Result<T, Misfit>;

fn misfit(key: &'static str, fault: impl Display) -> Misfit {
    Misfit { source: None, key, fault: Spelling::Key.of(&fault.to_string()) }
}

fn require(holds: bool, key: &'static str, fault: impl Display) -> Checked<()> {
    if holds { Ok(()) } else { Err(misfit(key, fault)) }
}

impl Config {
    pub(in crate::agent) fn setup(&self) -> Result<Setup> {
        self.checked().map_err(|Misfit { source, key, fault }| {
            let place = source.map_or(String::new(), |place| format!("source {place}: "));
            Error::Usage(format!("{place}`{key}`: {fault}"))
        })
    }

    pub(super) fn checked(&self) -> Checked<Setup> {
        require(
            self.sources.len() <= MAX_SOURCES,
            "source",
            format!("there are more than {MAX_SOURCES}; use wildcards"),
        )?;
        let mut sources = Vec::new();
        for (place, source) in self.sources.iter().enumerate() {
            let inlet = Inlet::new(source, &sources, &self.engine);
            sources.push(inlet.map_err(|misfit| Misfit { source: Some(place), ..misfit })?);
        }
        let store = path::absolute(&self.store)
            .map_err(|_| misfit("store", r#"it is missing; name a folder, as in store = "edge""#))?;
        require(!sources.is_empty(), "source", "there is none; add a [[source]]")?;
        let intervals = Duration::from_millis(100)..=Duration::from_secs(86_400);
        require(intervals.contains(&self.interval), "interval", "give from 100ms to 1d")?;
        require(self.quota >= 1 << 16, "quota", "give at least 64 KiB")?;
        require(self.metrics.is_none_or(|address| address.ip().is_loopback()), "metrics", LOOPBACK)?;
        let push = self.push.as_deref().map(|place| core(place, &store)).transpose()?;
        require(
            self.keep.is_none() || push.is_some(),
            "keep",
            "only what the core has is pruned, so it needs `push`",
        )?;
        self.writer
            .iter()
            .try_for_each(|name| check_writer(name))
            .map_err(|fault| misfit("writer", fault))?;
        let writer = self.writer.clone().unwrap_or_else(|| usual_writer(&store));
        require(!is_requests(&writer), "writer", "such names are those of the core's requests")?;
        Ok(Setup {
            store,
            push,
            interval: self.interval,
            writer,
            names_writer: self.writer.is_some(),
            quota: self.quota,
            keep: self.keep,
            discard: self.when_full,
            bandwidth: self.bandwidth,
            compacts_core: self.compact_core,
            metrics: self.metrics,
            sources,
            engine: self.engine.clone(),
        })
    }
}

/// The name of the core, as its replica has it.
fn core(place: &str, store: &Path) -> Checked<String> {
    let advice = "give a folder, or s3://bucket/prefix";
    if let Some((scheme, rest)) = place.split_once("://") {
        require(scheme == "s3" && !rest.is_empty() && !rest.starts_with('/'), "push", advice)?;
        require(!rest.contains('@'), "push", "give S3's keys in the environment, and not in the URL")?;
        return Ok(place.into());
    }
    let replica =
        Replica::open(place).map_err(|_| misfit("push", format!("{advice}; for another host, mount it")))?;
    let own = resolve(store).map_err(|fault| misfit("store", fault))?;
    let folder = Path::new(replica.name());
    let is_apart = !folder.starts_with(&own) && !own.starts_with(folder);
    require(is_apart, "push", "it and the store must be apart, and neither inside the other")?;
    Ok(replica.name().into())
}

/// Fails if the kind that the options name is unknown, or if the options cannot work for a kind that may get them.
pub(super) fn check_options(options: &IngestOptions, engine: &Engine) -> Result<()> {
    match &options.kind {
        Some(name) => engine.kinds().named(name)?.check(options),
        None => engine.kinds().iter().try_for_each(|kind| kind.check(options)),
    }
}

impl Inlet {
    fn new(source: &Source, earlier: &[Self], engine: &Engine) -> Checked<Self> {
        let Source { origin, mut options, min_error, max_error, clock } = source.clone();
        check_options(&options, engine).map_err(|fault| misfit(origin.key(), fault))?;
        if let Some(name) = &options.kind {
            options.check_limit_for(&*engine.kinds().of(name)).map_err(|fault| misfit("error", fault))?;
        }
        options
            .stream
            .iter()
            .try_for_each(|name| check_stream(name))
            .map_err(|fault| misfit("stream", fault))?;
        options
            .include
            .iter()
            .try_for_each(|glob| globset::Glob::new(glob).map(drop))
            .map_err(|it| misfit("include", it))?;
        let limits =
            Limits { error: std::mem::take(&mut options.series.error), least: min_error, most: max_error };
        limits.check().map_err(|(key, fault)| misfit(key, fault))?;
        let origin = match origin {
            Origin::Folder(folder) => {
                Origin::Folder(path::absolute(folder).map_err(|fault| misfit("folder", fault))?)
            }
            other => other,
        };
        let name = [name_of(&origin, &options)?]
            .into_iter()
            .chain(options.include.clone())
            .collect::<Vec<_>>()
            .join(" ");
        let is_new = earlier.iter().all(|other| other.name != name && !other.is_same_client(&origin));
        require(is_new, origin.key(), "an earlier source reads the same, or has the same `client_id`")?;
        Ok(Self { name, origin, limits, clock, options })
    }

    fn is_same_client(&self, other: &Origin) -> bool {
        match (&self.origin, other) {
            (Origin::Broker { broker, client, .. }, Origin::Broker { broker: theirs, client: name, .. }) => {
                client.is_some() && client == name && broker.to_string() == theirs.to_string()
            }
            _ => false,
        }
    }
}

/// What a source is called, if its origin is sound.
fn name_of(origin: &Origin, options: &IngestOptions) -> Checked<String> {
    match origin {
        Origin::Broker { broker, filter, client } => {
            broker.protocol().check_filter(filter).map_err(|fault| misfit("topic", fault))?;
            let is_plain = |name: &String| {
                (1..=128).contains(&name.len())
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
            };
            require(client.iter().all(is_plain), "client_id", "give up to 128 letters, digits, '_' and '-'")?;
            let has_login =
                broker.protocol() == Protocol::Nats || broker.password.is_none() || broker.username.is_some();
            require(has_login, "username", "it is missing, and a password needs one")?;
            Ok(format!("{broker} {filter}"))
        }
        Origin::Folder(folder) => Ok(format!("folder {}", folder.display())),
        Origin::Camera(url) => {
            require(cfg!(feature = "video"), "camera", "this build lacks the cargo feature `video`")?;
            let scheme = url.reveal().split_once("://").map(|(scheme, _)| scheme);
            let is_live =
                scheme.is_some_and(|scheme| scheme != "file") && Protocol::of(url.reveal()).is_none();
            let advice =
                "give the URL of a live stream, such as rtsp://host/path; recordings go in a `folder`";
            require(is_live, "camera", advice)?;
            let stream = options
                .stream
                .as_ref()
                .ok_or_else(|| misfit("stream", "it is missing; name the camera's stream"))?;
            Ok(format!("camera {stream}"))
        }
        Origin::Embedded => Ok("embedded".into()),
    }
}

impl Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { writer, store, .. } = self;
        let interval = jiff::SignedDuration::try_from(self.interval).unwrap_or_default();
        write!(f, "{writer} writes to {} every {interval:#}, within {}", store.display(), size(self.quota))?;
        write!(
            f,
            ", and pushes {}",
            self.push.as_ref().map_or("nowhere".into(), |push| format!("to {push}"))
        )?;
        for Inlet { name, limits, .. } in &self.sources {
            match limits.error.to_string() {
                error if error.is_empty() => write!(f, "\n  {name}")?,
                error => write!(f, "\n  {name}, within {error}")?,
            }
        }
        Ok(())
    }
}
