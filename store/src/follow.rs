use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::bookmark::{Holder, Witness};
use crate::disk::{Disk, RealDisk};
use crate::files::index::{UNKNOWN, fingerprint};
use crate::{Bookmark, CORRECTIONS, Chain, Error, Result, Store, Stream};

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
    disk: Arc<dyn Disk>,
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
    /// The [`recounts`] that its offset allows for, unless that is as of whenever it starts.
    recounts: Option<u32>,
    /// The last commit whose corrections it has been told of, if that is known.
    told: Option<u64>,
}

impl Follower {
    /// Starts at the first item that is there. Neither the store nor the stream need exist yet.
    pub fn new(store: impl AsRef<Path>, stream: &str) -> Self {
        let (root, name) = (store.as_ref().into(), stream.into());
        Self {
            disk: Arc::new(RealDisk),
            root,
            name,
            consumer: None,
            offset: None,
            store: None,
            stream: None,
            given: None,
            recounts: None,
            told: None,
        }
    }

    /// Finds the store on another file system.
    pub fn on(self, disk: Arc<dyn Disk>) -> Self {
        Self { disk, ..self }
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

    /// The new items, with their offsets, or nothing if there are none yet. It never waits. The offsets are empty
    /// if only [corrections](Stream::new_corrections) have arrived.
    ///
    /// Polling again says that the last items have been dealt with, as [`save`](Self::save) does. After
    /// [`Error::PrunedOffset`] it goes on from the next item that is there.
    pub fn poll(&mut self) -> Result<Option<(Range<u64>, Stream)>> {
        self.save()?;
        let Some(stream) = self.look_up()? else { return Ok(None) };
        self.allow_for_recounts(&stream)?;
        let (offsets, new) = match stream.since(self.offset) {
            Err(error @ Error::PrunedOffset { next, .. }) => {
                self.offset = Some(next);
                return Err(error);
            }
            found => found?,
        };
        let new = new.told_up_to(self.told.unwrap_or_else(|| self.surely_told(&stream)));
        self.offset = Some(offsets.end);
        self.told = Some(stream.chain().commits());
        // Before a gap, the later commits have not been read.
        let commit = if offsets.end < stream.items() { 0 } else { stream.chain().commits() };
        self.given = Some(Bookmark { commit, position: offsets.end });
        let has_news = !offsets.is_empty() || new.new_corrections().next().is_some();
        Ok(has_news.then_some((offsets, new)))
    }

    /// A follower that has only an offset got its last item with the corrections of that item's commit.
    fn surely_told(&self, stream: &Stream) -> u64 {
        match self.offset {
            Some(offset @ 1..) if stream.has_track(CORRECTIONS) => stream.commit_of(offset - 1),
            _ => stream.chain().commits(),
        }
    }

    /// Notes, under the consumer's name, that all items so far have been dealt with.
    pub fn save(&mut self) -> Result<()> {
        match (&self.consumer, &self.stream, self.given.take()) {
            (Some(consumer), Some(stream), Some(given)) => save(stream, consumer, given),
            _ => Ok(()),
        }
    }

    /// Offsets have fallen if the chain has been counted without a lost commit, so it reads again from there.
    fn allow_for_recounts(&mut self, stream: &Stream) -> Result<()> {
        let now = recounts(stream.chain());
        let before = self.recounts.replace(now).unwrap_or(now);
        if let Some(gap) = stream.chain().gaps().next().filter(|_| now > before) {
            let items =
                stream.chain().items_at(gap.start - 1)?.and_then(|all| all.get(&stream.id()).copied());
            self.offset = self.offset.map(|offset| offset.min(items.unwrap_or(0)));
        }
        Ok(())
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
        } else if !goes_on_from(chain, known.chain()) || !chain.has_stream(known.id()) {
            return Err(Error::Replaced(self.name.clone()));
        }
        // A stream that the writer has removed is read to its end before its successor is announced.
        let stream = Stream::new(chain, known.id());
        let has_successor = stream.name() != stream.written_name() && !self.name.ends_with(stream.name());
        if has_successor && self.offset.is_some_and(|offset| offset >= stream.items()) {
            return Err(Error::Replaced(self.name.clone()));
        }
        Ok(Some(self.stream.insert(stream).clone()))
    }

    /// The stream, in its chain as far as that is whole: past damage that awaits a repair, offsets are unknown.
    fn find(&mut self) -> Result<Option<Stream>> {
        let store = match &mut self.store {
            Some(store) => store.refresh().map(|()| store)?,
            none => none.insert(Store::open_on(self.disk.clone(), &self.root, None)?),
        };
        let found = store.stream(&self.name)?;
        let chain = &store.chains[found.chain().writer()];
        Ok(chain.has_stream(found.id()).then(|| Stream::new(chain, found.id())))
    }

    fn start(&mut self) -> Result<Option<Stream>> {
        let mut stream = match self.find() {
            Ok(None) | Err(Error::NoStore(_) | Error::NoStream { .. }) => return Ok(None),
            Ok(Some(stream)) => stream,
            Err(error) => return Err(error),
        };
        let mut saved = None;
        if let Some(consumer) = self.consumer.as_ref().filter(|_| self.offset.is_none()) {
            stream = unfinished_predecessor(&stream, consumer)?.unwrap_or(stream);
            saved = stream.chain().held_by(Holder::Follower(stream.id()), consumer, "")?;
        }
        if let Some(saved) = saved {
            self.offset = Some(saved.bookmark.position);
            self.told = Some(saved.bookmark.commit).filter(|commit| *commit > 0);
            self.recounts = Some(u32::from_be_bytes(saved.witness.fingerprint));
        } else {
            let first = self.offset.map_or_else(|| stream.first_offset(), |offset| Ok(Some(offset)))?;
            // Items that are lost, or whose offsets cannot be told, are not passed over in silence.
            if first.is_none() || !stream.chain().losses().is_empty() {
                self.offset = first.or(Some(0));
            }
            let bookmark = Bookmark { commit: 0, position: first.unwrap_or(0) };
            self.consumer.iter().try_for_each(|consumer| save(&stream, consumer, bookmark))?;
        }
        Ok(Some(self.stream.insert(stream).clone()))
    }
}

/// How many gaps a chain's offsets may leave out.
fn recounts(chain: &Chain) -> u32 {
    if chain.index.is_guessed() { chain.gaps().count() as u32 } else { 0 }
}

/// Whether a chain has the commits that it had before.
fn goes_on_from(now: &Chain, before: &Chain) -> bool {
    let prints = [now.index.fingerprint_of(before.commits()).unwrap_or(UNKNOWN), fingerprint(before.head())];
    let is_same = prints[0] == prints[1] || prints.contains(&UNKNOWN);
    now.identity() == before.identity() && is_same
}

/// The oldest stream that had this one's name before it, and that a consumer has not read to its end.
fn unfinished_predecessor(stream: &Stream, consumer: &str) -> Result<Option<Stream>> {
    for earlier in stream.predecessors() {
        let held = stream.chain().held_by(Holder::Follower(earlier.id()), consumer, "")?;
        if held.is_some_and(|held| held.bookmark.position < earlier.items()) {
            return Ok(Some(earlier));
        }
    }
    Ok(None)
}

/// A stream that is replaced has a new number, and so is read from its start.
fn save(stream: &Stream, consumer: &str, bookmark: Bookmark) -> Result<()> {
    let witness = Witness { fingerprint: recounts(stream.chain()).to_be_bytes(), mount: None };
    stream.chain().move_bookmark(Holder::Follower(stream.id()), consumer, "", bookmark, witness)
}
