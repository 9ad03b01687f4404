use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::bookmark::Holder;
use crate::{Bookmark, Error, Result, Store, Stream};

/// Reads a stream as it grows, by whole commits, while a writer or a transfer goes on.
///
/// ```no_run
/// let mut follower = ripplestream_store::Follower::new("core", "boiler").named("dashboard");
/// loop {
///     match follower.poll()? {
///         Some((offsets, _new_items)) => println!("{offsets:?} have arrived"),
///         None => std::thread::sleep(std::time::Duration::from_millis(200)),
///     }
/// }
/// # Ok::<(), ripplestream_store::Error>(())
/// ```
#[derive(Debug)]
pub struct Follower {
    root: PathBuf,
    name: String,
    consumer: Option<String>,
    /// The next item to give, unless that is the first that is there.
    offset: Option<u64>,
    store: Option<Store>,
    /// The stream as it was last seen.
    stream: Option<Stream>,
    /// What has been given, for the consumer's bookmark.
    given: Option<Bookmark>,
}

impl Follower {
    /// Starts at the first item that is there. Neither the store nor the stream need exist yet.
    pub fn new(store: impl AsRef<Path>, stream: &str) -> Self {
        let (root, name) = (store.as_ref().into(), stream.into());
        Self { root, name, consumer: None, offset: None, store: None, stream: None, given: None }
    }

    /// Starts at this row, frame or other item, counted from the first that was ever written.
    pub fn from(self, offset: u64) -> Self {
        Self { offset: Some(offset), ..self }
    }

    /// Keeps its place in the store under this name. It goes on from there the next time, unless it is given
    /// an offset, and `prune` leaves what it has yet to read.
    pub fn named(self, consumer: &str) -> Self {
        Self { consumer: Some(consumer.into()), ..self }
    }

    /// The new items, with their offsets, or nothing if there are none yet. It never waits.
    ///
    /// Polling again says that the last items have been dealt with, as [`save`](Self::save) does. After
    /// [`Error::PrunedOffset`] it goes on from the next item that is there.
    pub fn poll(&mut self) -> Result<Option<(Range<u64>, Stream)>> {
        self.save()?;
        let Some(stream) = self.look_up()? else { return Ok(None) };
        let (offsets, new) = match stream.since(self.offset) {
            Err(error @ Error::PrunedOffset { next, .. }) => {
                self.offset = Some(next);
                return Err(error);
            }
            found => found?,
        };
        self.offset = Some(offsets.end);
        // Before a gap, the later commits have not been read.
        let commit = if offsets.end < stream.items() { 0 } else { stream.chain().commits() };
        self.given = Some(Bookmark { commit, position: offsets.end });
        Ok((!offsets.is_empty()).then_some((offsets, new)))
    }

    /// Notes, under the consumer's name, that all items so far have been dealt with.
    pub fn save(&mut self) -> Result<()> {
        match (&self.consumer, &self.stream, self.given.take()) {
            (Some(consumer), Some(stream), Some(given)) => save(stream, consumer, given),
            _ => Ok(()),
        }
    }

    fn look_up(&mut self) -> Result<Option<Stream>> {
        let (Some(store), Some(known)) = (&mut self.store, &self.stream) else { return self.start() };
        let (writer, identity) = (known.chain().writer().to_owned(), known.chain().identity());
        store.reload(&writer)?;
        let chain = &store.chains[&writer];
        if chain.commits() < known.chain().commits() && (chain.commits() == 0 || chain.identity() == identity)
        {
            // A copy that is being repaired or filled again is behind for a while.
            return Ok(None);
        } else if chain.identity() != identity || !chain.index.is_live(known.id()) {
            return Err(Error::Replaced(self.name.clone()));
        }
        Ok(Some(self.stream.insert(Stream::new(chain, known.id())).clone()))
    }

    fn start(&mut self) -> Result<Option<Stream>> {
        let found = match &mut self.store {
            Some(store) => store.refresh().and_then(|()| store.stream(&self.name)),
            None => Store::open(&self.root).and_then(|store| self.store.insert(store).stream(&self.name)),
        };
        let stream = match found {
            Err(Error::NoStore(_) | Error::NoStream { .. }) => return Ok(None),
            found => found?,
        };
        if let Some(consumer) = &self.consumer {
            let saved = stream
                .chain()
                .held_by(Holder::Follower(stream.id()), consumer, "")?
                .map(|held| held.bookmark);
            let commit = saved.filter(|_| self.offset.is_none()).map_or(0, |saved| saved.commit);
            self.offset = self.offset.or(saved.map(|saved| saved.position));
            let position = self.offset.map_or_else(|| stream.since(None).map(|(all, _)| all.start), Ok)?;
            save(&stream, consumer, Bookmark { commit, position })?;
        }
        Ok(Some(self.stream.insert(stream).clone()))
    }
}

/// A stream that is replaced has a new number, and so is read from its start.
fn save(stream: &Stream, consumer: &str, bookmark: Bookmark) -> Result<()> {
    stream.chain().move_bookmark(Holder::Follower(stream.id()), consumer, "", bookmark, Default::default())
}
