//! The exact layer, whatever the kind of stream: finding it, and moving part of it.

use std::collections::BTreeMap;

use ripplestream_store::{RecordId, Segment};

use crate::tally::Tally;
use crate::{Error, Exact, Observer, PullOptions, PushOptions, Replica, Result, Store, Stream, Transferred};

/// The track of the exact layer. Its segments follow the segment of the view that they restore.
pub(crate) const EXACT: u8 = 2;

/// A segment of the view, and those that restore it.
pub(crate) struct Layered {
    pub view: Segment,
    pub exact: Vec<Segment>,
}

/// The segments of a track that are `is_wanted`, in order.
#[cfg(feature = "video")]
pub(crate) fn layered(
    stream: &Stream,
    track: u8,
    is_wanted: impl Fn(&Segment) -> bool,
) -> Result<Vec<Layered>> {
    layered_in(stream.segments().map(|segment| Ok(segment?)), track, is_wanted)
}

/// Those of some consecutive segments of a stream that are on a track and `is_wanted`.
pub(crate) fn layered_in(
    segments: impl Iterator<Item = Result<Segment>>,
    track: u8,
    is_wanted: impl Fn(&Segment) -> bool,
) -> Result<Vec<Layered>> {
    let (mut all, mut is_open) = (Vec::<Layered>::new(), false);
    for segment in segments {
        let segment = segment?;
        if segment.track == EXACT {
            all.last_mut().filter(|_| is_open).into_iter().for_each(|last| last.exact.push(segment));
        } else {
            is_open = segment.track == track && is_wanted(&segment);
            all.extend(is_open.then(|| Layered { view: segment, exact: Vec::new() }));
        }
    }
    Ok(all)
}

impl Layered {
    /// Whether the view differs from the original. If nothing restores it, that is an error.
    pub fn needs_exact(&self, stream: &Stream) -> Result<bool> {
        match (Tally::of(stream.chain(), self.view.record)?.altered, self.exact.is_empty()) {
            (true, true) => Err(Error::Data(format!(
                "some of stream {:?} was written without --keep-exact, so its originals are gone",
                stream.name()
            ))),
            (is_altered, _) => Ok(is_altered),
        }
    }
}

/// A part of the exact layer. The default is all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stretch {
    /// Only that of these streams.
    pub streams: Vec<String>,
    /// From this time: a date and time or, for video, seconds into the stream.
    pub from: Option<String>,
    /// Until this time.
    pub to: Option<String>,
}

impl Stretch {
    /// The records that it takes in a store.
    pub fn resolve(&self, store: &Store, observer: &dyn Observer) -> Result<Exact> {
        if *self == Self::default() {
            return Ok(Exact::All);
        }
        let streams: Vec<Stream> = match &self.streams[..] {
            [] => store.streams().filter(|stream| stream.track(EXACT).next_back().is_some()).collect(),
            named => named.iter().map(|name| store.stream(name)).collect::<std::result::Result<_, _>>()?,
        };
        let (mut records, mut unsuited) = (BTreeMap::<String, Vec<RecordId>>::new(), Vec::new());
        for stream in &streams {
            match self.records_of(stream) {
                Ok(own) => records.entry(stream.chain().writer().into()).or_default().extend(own),
                Err(Error::Usage(reason)) => unsuited.push(format!("stream {:?}: {reason}", stream.name())),
                Err(error) => return Err(error),
            }
        }
        // A time may suit some streams and not others, as seconds suit only video.
        if let Some(reason) = unsuited.first().filter(|_| records.is_empty() || !self.streams.is_empty()) {
            return Err(Error::Usage(reason.clone()));
        }
        unsuited.iter().for_each(|reason| observer.notice(&format!("left out {reason}")));
        if records.values().all(Vec::is_empty) {
            observer.notice("there is no exact layer for those streams and times");
        }
        Ok(Exact::Records(records))
    }

    pub(crate) fn records_of(&self, stream: &Stream) -> Result<Vec<RecordId>> {
        match stream.kind() {
            "series" => crate::series::exact_records(stream.clone(), self.from.clone(), self.to.clone()),
            #[cfg(feature = "video")]
            "video" => crate::video::exact_records(stream.clone(), self.from.as_deref(), self.to.as_deref()),
            kind => Err(Error::Usage(format!("this build knows no exact layer of {kind}"))),
        }
    }
}

/// As [`Replica::push`], followed by a stretch of the exact layer if one is given.
pub fn push(
    store: &Store,
    replica: &mut Replica,
    options: &PushOptions,
    exact: Option<&Stretch>,
    observer: &dyn Observer,
) -> Result<Transferred> {
    let mut options = options.clone();
    options.exact = exact.map_or(Ok(options.exact), |stretch| stretch.resolve(store, observer))?;
    Ok(replica.push(store, &options, observer)?)
}

/// As [`Replica::pull`], followed by a stretch of the exact layer if one is given.
pub fn pull(
    replica: &mut Replica,
    store: &mut Store,
    options: &PullOptions,
    exact: Option<&Stretch>,
    observer: &dyn Observer,
) -> Result<Transferred> {
    let view = replica.pull(store, options, observer)?;
    let Some(stretch) = exact else { return Ok(view) };
    // Which records a stretch takes is known only once the view is here.
    let mut options = options.clone();
    (options.exact, options.verify) = (stretch.resolve(store, observer)?, false);
    Ok(view + replica.pull(store, &options, observer)?)
}
