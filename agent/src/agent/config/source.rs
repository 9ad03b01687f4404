//! One source, as a user describes it.

use std::path::PathBuf;

use ripplestream_brokers::{Broker, Secret};
use ripplestream_engine::IngestOptions;
use ripplestream_errors::{Error, Result};
use ripplestream_series::Bounds;
use ripplestream_settings::Options;
use ripplestream_streams::messages::Clock;

/// Something that an agent reads, and how that is stored.
#[derive(Clone, Debug, Default, Options)]
#[non_exhaustive]
pub struct Source {
    /// Where its data comes from.
    #[option(skip)]
    pub origin: Origin,
    /// The options of an ingest, less those that describe one input. Messages are rows unless `kind` names a plugin.
    #[option(flatten, without = "again start annotations share_with")]
    pub options: IngestOptions,
    /// The tightest bounds that the core may ask for. By default it may not move them.
    #[option(with = Bounds::read)]
    pub min_error: Bounds,
    /// The loosest.
    #[option(with = Bounds::read)]
    pub max_error: Bounds,
    /// Where messages have their time.
    #[option(flatten)]
    pub clock: Clock,
}

/// Where a source's data comes from.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Origin {
    /// One subscription.
    Broker {
        /// The broker, with its credentials.
        broker: Box<Broker>,
        /// The topics, in the broker's own syntax.
        filter: String,
        /// The name of its session, group or consumer. By default the store has one of its own.
        client: Option<String>,
    },
    /// A folder whose files are ingested as they appear and grow.
    Folder(PathBuf),
    /// The URL of a live stream. The options name the stream that it goes to.
    Camera(Secret),
    /// What [`Agent::submit`](crate::agent::Agent::submit) is given.
    #[default]
    Embedded,
}

impl Source {
    /// The topics of a broker that match a filter. The URL may have a login.
    pub fn broker(url: &str, filter: impl Into<String>) -> Result<Self> {
        let broker = url.parse::<Broker>().map_err(|fault| Error::Usage(fault.to_string()))?;
        Ok(Self::of(Origin::Broker { broker: Box::new(broker), filter: filter.into(), client: None }))
    }

    /// A folder to watch.
    pub fn folder(path: impl Into<PathBuf>) -> Self {
        Self::of(Origin::Folder(path.into()))
    }

    /// A camera, and the name of its stream.
    pub fn camera(url: &str, stream: impl Into<String>) -> Self {
        let mut source = Self::of(Origin::Camera(url.trim().to_owned().into()));
        source.options.stream = Some(stream.into());
        source
    }

    /// The messages that the program itself submits.
    pub fn embedded() -> Self {
        Self::default()
    }

    fn of(origin: Origin) -> Self {
        Self { origin, ..Self::default() }
    }
}

impl Origin {
    /// The key that gives it in the agent's file.
    pub(super) fn key(&self) -> &'static str {
        match self {
            Self::Broker { .. } => "url",
            Self::Folder(_) => "folder",
            Self::Camera(_) => "camera",
            Self::Embedded => "embedded",
        }
    }
}
