//! Asking a store where else something occurs, and what occurs nowhere else.

use ripplestream_errors::{Error, Result};
use ripplestream_settings::Options;
use ripplestream_store::{Observer, Store};
use ripplestream_streams::search::{Like, Matches, Question, Search};

use crate::Engine;
use crate::patterns::named;

/// How streams are searched.
#[derive(Clone, Debug, Options)]
#[non_exhaustive]
pub struct SearchOptions {
    /// How many matches to give. The default is 5.
    #[option(alias = "top", value = "N")]
    pub k: usize,
    /// How series are searched.
    #[option(flatten)]
    pub series: ripplestream_series::SearchOptions,
    /// How frames are searched.
    #[cfg(feature = "video")]
    #[option(flatten)]
    pub video: ripplestream_footage::SearchOptions,
}

impl Default for SearchOptions {
    fn default() -> Self {
        Self {
            k: 5,
            series: Default::default(),
            #[cfg(feature = "video")]
            video: Default::default(),
        }
    }
}

impl Engine {
    /// The stretches that are nearest to a pattern, or the frames that are nearest to an image, in the streams of a name or a glob.
    pub fn similar(
        &self,
        store: &Store,
        streams: &str,
        like: &Like,
        options: &SearchOptions,
        observer: &dyn Observer,
    ) -> Result<Matches> {
        self.search(store, streams, Question::Similar(like), options, observer)
    }

    /// The stretches of `window` rows that are least like any other, or the frames that are least like any that is
    /// `window` frames away or more.
    pub fn unusual(
        &self,
        store: &Store,
        streams: &str,
        window: usize,
        options: &SearchOptions,
        observer: &dyn Observer,
    ) -> Result<Matches> {
        if window == 0 {
            return Err(Error::Usage("the window must be at least 1".into()));
        }
        self.search(store, streams, Question::Unusual(window), options, observer)
    }

    fn search(
        &self,
        store: &Store,
        name: &str,
        question: Question,
        options: &SearchOptions,
        observer: &dyn Observer,
    ) -> Result<Matches> {
        if options.k == 0 {
            return Err(Error::Usage("--k must be at least 1".into()));
        }
        let mut streams = named(store, name)?;
        let mut present =
            self.kinds.iter().filter(|kind| streams.iter().any(|(_, stream)| kind.holds(stream)));
        let fitting = present.find(|kind| kind.answers(question)).map(|kind| kind.name().to_owned());
        let chosen = fitting.unwrap_or_else(|| streams[0].1.kind().into());
        streams.retain(|(_, stream)| stream.kind() == chosen);
        self.kinds
            .of(&chosen)
            .search(&Search { streams: &streams, question, k: options.k, options }, observer)
    }
}

/// The times at which the cameras of a name or a glob saw `motion`, or an object of a class such as `person`.
#[cfg(feature = "video")]
pub fn find(
    store: &Store,
    streams: &str,
    what: &str,
    options: &ripplestream_footage::FindOptions,
    observer: &dyn Observer,
) -> Result<Vec<ripplestream_footage::Event>> {
    ripplestream_footage::find(&named(store, streams)?, what, options, observer)
}
