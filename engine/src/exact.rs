//! Moving part of the exact layer, whatever the kind of stream.

use std::collections::BTreeMap;

use ripplestream_errors::{Error, Result};
use ripplestream_settings::Options;
use ripplestream_store::{
    Exact, Observer, PullOptions, PushOptions, RecordId, Replica, Store, Stream, Transferred,
};
use ripplestream_streams::exact::EXACT;

use crate::Engine;

/// A part of the exact layer. The default is all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Options)]
#[options(heading = "Exact layer")]
#[non_exhaustive]
pub struct Stretch {
    /// Only this stream's.
    #[option(key = "stream", value = "NAME")]
    pub streams: Vec<String>,
    /// Only from this time: ISO 8601 or, for video, seconds into the stream.
    #[option(value = "TIME")]
    pub from: Option<String>,
    /// Only before this time.
    #[option(value = "TIME")]
    pub to: Option<String>,
}

impl Stretch {
    /// The records that it takes in a store of the built-in kinds.
    pub fn resolve(&self, store: &Store, observer: &dyn Observer) -> Result<Exact> {
        Engine::default().resolve(self, store, observer)
    }
}

impl Engine {
    /// As [`Replica::push`], followed by a stretch of the exact layer if one is given.
    pub fn push(
        &self,
        store: &Store,
        replica: &mut Replica,
        options: &PushOptions,
        exact: Option<&Stretch>,
        observer: &dyn Observer,
    ) -> Result<Transferred> {
        let mut options = options.clone();
        options.exact = exact.map_or(Ok(options.exact), |stretch| self.resolve(stretch, store, observer))?;
        Ok(replica.push(store, &options, observer)?)
    }

    /// As [`Replica::pull`], followed by a stretch of the exact layer if one is given.
    pub fn pull(
        &self,
        replica: &mut Replica,
        store: &mut Store,
        options: &PullOptions,
        exact: Option<&Stretch>,
        observer: &dyn Observer,
    ) -> Result<Transferred> {
        let view = replica.pull(store, options, observer)?;
        crate::writer::resume(store.path());
        let Some(stretch) = exact else { return Ok(view) };
        // Which records a stretch takes is known only once the view is here.
        let mut options = options.clone();
        options.exact = self.resolve(stretch, store, observer)?;
        options.verify = false;
        Ok(view + replica.pull(store, &options, observer)?)
    }

    fn resolve(&self, stretch: &Stretch, store: &Store, observer: &dyn Observer) -> Result<Exact> {
        if *stretch == Stretch::default() {
            return Ok(Exact::All);
        }
        let streams: Vec<Stream> = match &stretch.streams[..] {
            [] => store.streams().filter(|stream| stream.track(EXACT).next_back().is_some()).collect(),
            named => named.iter().map(|name| store.stream(name)).collect::<std::result::Result<_, _>>()?,
        };
        let mut records = BTreeMap::<String, Vec<RecordId>>::new();
        let mut unsuited = Vec::new();
        for stream in &streams {
            match self.kinds.of(stream.kind()).exact_records(
                stream,
                stretch.from.as_deref(),
                stretch.to.as_deref(),
            ) {
                Ok(own) => records.entry(stream.chain().writer().into()).or_default().extend(own),
                Err(Error::Usage(reason)) => unsuited.push(format!("stream {:?}: {reason}", stream.name())),
                Err(error) => return Err(error),
            }
        }
        // A time may suit some streams and not others, as seconds suit only video.
        if let Some(reason) = unsuited.first().filter(|_| records.is_empty() || !stretch.streams.is_empty()) {
            return Err(Error::Usage(reason.clone()));
        }
        unsuited.iter().for_each(|reason| observer.tell(&format!("left out {reason}")));
        if records.values().all(Vec::is_empty) {
            observer.tell("there is no exact layer for those streams and times");
        }
        Ok(Exact::Records(records))
    }
}
