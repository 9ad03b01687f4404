//! The agent's configuration, which `docs/agent.md` describes.

mod bounds;
mod source;

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ripplestream_settings::{Document, resolve, spelled, utf8};
use ripplestream_store::{Replica, Unreplicated, check_writer};
use toml::de::DeValue;

pub(super) use self::source::{Origin, Source};
use super::home::usual_writer;
use crate::error::At;
use crate::units::{parse_duration, parse_rate, parse_size};
use crate::{Result, default_writer};

const TOP_KEYS: [&str; 10] = [
    "store",
    "push",
    "interval",
    "writer",
    "quota",
    "keep",
    "when_full",
    "bandwidth",
    "compact_core",
    "metrics",
];
const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
const DEFAULT_QUOTA: u64 = 4 << 30;
const MAX_SOURCES: usize = 256;

/// What an agent reads, where it keeps that, and where it sends it. It displays as a summary without secrets.
#[derive(Clone, Debug)]
pub struct Config {
    pub(super) store: PathBuf,
    /// A directory, or an `s3://` URL.
    pub(super) push: Option<String>,
    pub(super) interval: Duration,
    pub(super) writer: String,
    /// Whether that is the user's choice.
    pub(super) names_writer: bool,
    pub(super) quota: u64,
    pub(super) keep: Option<Duration>,
    /// What a full store may cost, though the core lacks it.
    pub(super) discard: Unreplicated,
    /// In bytes a second.
    pub(super) bandwidth: Option<NonZero<u64>>,
    pub(super) compacts_core: bool,
    pub(super) metrics: Option<SocketAddr>,
    pub(super) sources: Vec<Source>,
}

impl Config {
    /// Reads a TOML file. Relative paths in it start at its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.display().to_string();
        let text = utf8(std::fs::read(path).at(path)?, &name)?;
        let whole = std::path::absolute(path).at(path)?;
        Self::read(Document {
            text: &text,
            name: &name,
            folder: whole.parent().unwrap_or(&whole),
            top_keys: &TOP_KEYS,
        })
    }

    /// Reads TOML. Relative paths in it start at the current folder.
    pub fn parse(text: &str) -> Result<Self> {
        let folder = std::env::current_dir().at(Path::new("."))?;
        Self::read(Document { text, name: "the configuration", folder: &folder, top_keys: &TOP_KEYS })
    }

    /// Whether it has no folder and no camera.
    pub(crate) fn reads_only_messages(&self) -> bool {
        self.sources.iter().all(|source| matches!(source.origin, Origin::Broker { .. } | Origin::Embedded))
    }

    fn read(document: Document) -> Result<Self> {
        let mut top = document.root()?;
        let store = top.path("store")?;
        let push = top.parsed("push", |place| destination(place, document.folder))?;
        let interval = top.get("interval", duration)?.unwrap_or(DEFAULT_INTERVAL);
        let writer = top.parsed("writer", |name| check_writer(name).map(|()| name.to_owned()))?;
        let names_writer = writer.is_some();
        let writer = writer.unwrap_or_else(|| store.as_deref().map_or_else(default_writer, usual_writer));
        if crate::requests::is_requests(&writer) {
            return Err(top.fault("writer", "such names are those of the core's requests").into());
        }
        let quota = top.get("quota", size)?.unwrap_or(DEFAULT_QUOTA);
        let keep = top.get("keep", duration)?;
        let discard = top.parsed("when_full", |choice| match choice {
            "wait" => Ok(Unreplicated::Nothing),
            "drop-exact" => Ok(Unreplicated::Exact),
            "drop" => Ok(Unreplicated::All),
            _ => Err(r#"choose "wait", "drop-exact" or "drop""#),
        })?;
        let (bandwidth, metrics) = (top.parsed("bandwidth", parse_rate)?, top.get("metrics", loopback)?);
        let compacts_core = top.flag("compact_core")?.unwrap_or(true);
        let sections = top.sections("source")?;
        top.finish("at the top")?;

        let mut sources = Vec::new();
        for section in sections {
            Source::read(section, &mut sources)?;
            if sources.len() > MAX_SOURCES {
                return Err(top
                    .fault("source", format!("there are more than {MAX_SOURCES}; use wildcards"))
                    .into());
            }
        }
        let store = store
            .ok_or_else(|| top.fault("store", r#"it is missing; name a folder, as in store = "edge""#))?;
        if sources.is_empty() {
            return Err(top.fault("source", "there is none; add a [[source]]").into());
        }
        if !(Duration::from_millis(100)..=Duration::from_secs(86_400)).contains(&interval) {
            return Err(top.fault("interval", "give from 100ms to 1d").into());
        }
        if quota < 1 << 16 {
            return Err(top.fault("quota", "give at least 64 KiB").into());
        }
        let own = ripplestream_store::resolve(&store)?;
        if push.as_ref().map(Path::new).is_some_and(|push| push.starts_with(&own) || own.starts_with(push)) {
            return Err(top
                .fault("push", "it and the store must be apart, and neither inside the other")
                .into());
        }
        if keep.is_some() && push.is_none() {
            return Err(top.fault("keep", "only what the core has is pruned, so it needs `push`").into());
        }
        Ok(Self {
            store,
            push,
            interval,
            writer,
            names_writer,
            quota,
            keep,
            discard: discard.unwrap_or_default(),
            bandwidth,
            compacts_core,
            metrics,
            sources,
        })
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (store, interval) =
            (self.store.display(), jiff::SignedDuration::try_from(self.interval).unwrap_or_default());
        write!(
            f,
            "{} writes to {store} every {interval:#}, within {}",
            self.writer,
            crate::stats::size(self.quota)
        )?;
        match &self.push {
            Some(push) => write!(f, ", and pushes to {push}")?,
            None => write!(f, ", and pushes nowhere")?,
        }
        for Source { name, limits, .. } in &self.sources {
            match limits.error.to_string() {
                error if error.is_empty() => write!(f, "\n  {name}")?,
                error => write!(f, "\n  {name}, within {error}")?,
            }
        }
        Ok(())
    }
}

fn destination(place: &str, folder: &Path) -> std::result::Result<String, &'static str> {
    match place.split_once("://") {
        Some(("s3", rest)) if rest.contains('@') => {
            Err("give S3's keys in the environment, and not in the URL")
        }
        Some(("s3", rest)) if !rest.is_empty() && !rest.starts_with('/') => Ok(place.into()),
        Some(_) => Err("give a folder, or s3://bucket/prefix"),
        None => {
            let replica = Replica::open(place).and(Replica::open(resolve(folder, place)?));
            Ok(replica
                .map_err(|_| "give a folder, or s3://bucket/prefix; for another host, mount it")?
                .name()
                .into())
        }
    }
}

fn duration(value: &DeValue) -> std::result::Result<Duration, String> {
    let text =
        value.as_str().ok_or(r#"give a length of time with its unit, in quotes, such as "30s" or "7d""#)?;
    parse_duration(text).map_err(|error| error.to_string())
}

fn size(value: &DeValue) -> std::result::Result<u64, String> {
    parse_size(&spelled(value)?).map_err(|error| error.to_string())
}

/// Metrics name topics and have no password, so they stay on this machine.
fn loopback(value: &DeValue) -> std::result::Result<SocketAddr, &'static str> {
    let advice = r#"give a port, or a loopback address and a port, such as "127.0.0.1:9464""#;
    let text = spelled(value).map_err(|_| advice)?;
    let port = text.strip_prefix("localhost:").unwrap_or(&text).parse::<u16>();
    let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse::<SocketAddr>());
    address.ok().filter(|address| address.ip().is_loopback()).ok_or(advice)
}
