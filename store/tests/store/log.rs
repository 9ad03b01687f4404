//! A stream `s` whose every item can be told from its offset, and that needs what real streams need: a pinned
//! first record, the records before, and an exact layer.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ripplestream_store::{Exact, Layer, PruneOptions, Pruned, PullOptions, PushOptions, Replica, Result};
use ripplestream_store::{Segment, Store, Stream, Transferred, Unreplicated};

const EXACT: u8 = 2;

/// Appends one commit. The item says its own offset.
pub fn append(store: &mut Store, padding: usize) -> Result<()> {
    let mut transaction = store.begin()?;
    let id = transaction.open_stream("s", "log")?;
    let stream = transaction.stream("s").unwrap();
    let (offset, pinned) = (stream.items(), stream.pinned(0));
    let earlier = |track| -> Result<Vec<_>> {
        let recent = stream.track(track).rev().take(offset as usize % 3).map(|segment| Ok(segment?.record));
        let here = recent
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .map(|id| Ok(stream.chain().holds(id)?.then_some(id)));
        here.filter_map(Result::transpose).collect()
    };
    let needs = [earlier(0)?, earlier(EXACT)?];
    drop(stream);
    let heading = match pinned {
        Some(heading) => heading,
        None => transaction.put(1, b"heading", &[], &[])?,
    };
    if pinned.is_none() {
        transaction.pin(id, 0, heading)?;
    }
    for ((layer, track), needs) in [(Layer::View, 0), (Layer::Exact, EXACT)].into_iter().zip(needs) {
        let bytes = format!("{offset:padding$}");
        let record =
            transaction.put_in(layer, 0, bytes.as_bytes(), &[&[heading], &needs[..]].concat(), &[])?;
        let seconds = Some((offset as i64, offset as i64));
        transaction.append(id, Segment { track, seconds, ..Segment::whole(record, 1) })?;
    }
    transaction.commit().map(drop)
}

pub fn grow(store: &mut Store, commits: u64) {
    (0..commits).for_each(|_| append(store, 1).unwrap());
}

/// The items of a track. All that they need is read too.
pub fn items(stream: &Stream, track: u8) -> Result<Vec<u64>> {
    let item = |segment: Result<Segment>| {
        let (chain, record) = (stream.chain(), segment?.record);
        chain.record(record)?.needs.iter().try_for_each(|need| chain.read(*need).map(drop))?;
        Ok(String::from_utf8(chain.read(record)?).unwrap().trim().parse().unwrap())
    };
    stream.track(track).map(item).collect()
}

#[track_caller]
pub fn view(store: &Store) -> Vec<u64> {
    store
        .streams()
        .find(|stream| stream.name() == "s")
        .map_or(Vec::new(), |stream| items(&stream, 0).unwrap())
}

pub fn exact(store: &Store) -> Result<Vec<u64>> {
    items(&store.stream("s")?, EXACT)
}

/// The view of a store that must be sound.
#[track_caller]
pub fn sound(root: impl AsRef<Path>) -> Vec<u64> {
    let store = Store::open(root).unwrap();
    assert_eq!(store.verify(&()).unwrap().problems, []);
    view(&store)
}

pub fn all(offsets: std::ops::Range<u64>) -> Vec<u64> {
    offsets.collect()
}

pub fn pushing(exact: Exact) -> PushOptions {
    let mut options = PushOptions::default();
    options.exact = exact;
    options
}

pub fn pulling(exact: Exact) -> PullOptions {
    let mut options = PullOptions::default();
    (options.exact, options.verify) = (exact, true);
    options
}

pub fn push(store: &Store, to: impl AsRef<Path>, exact: Exact) -> Result<Transferred> {
    Replica::open(to)?.push(&Store::open(store.path())?, &pushing(exact), &())
}

pub fn pull(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<Transferred> {
    Replica::open(from)?.pull(&mut Store::create(to)?, &pulling(Exact::All), &())
}

/// Prunes all that may go.
pub fn pruning(discard: Unreplicated) -> PruneOptions {
    let mut options = PruneOptions::default();
    (options.older_than, options.discard) = (Some(Duration::ZERO), discard);
    options
}

/// Prunes the commits up to this one, by having a reader stand there.
pub fn prune_to(store: &mut Store, commit: u64) -> Result<Pruned> {
    let bookmark = ripplestream_store::Bookmark { commit, position: 0 };
    store.chains().try_for_each(|chain| chain.set_bookmark("limit", "", bookmark))?;
    let pruned = store.prune(&pruning(Unreplicated::All), &())?;
    store.forget("limit").map(|()| pruned)
}

/// The files in a folder and below, but for hidden ones.
pub fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap());
    let paths = entries
        .filter(|entry| !entry.file_name().to_str().unwrap().starts_with('.'))
        .map(|entry| entry.path());
    paths
        .flat_map(
            |path| {
                if path.is_dir() { files(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() }
            },
        )
        .collect()
}

/// Copies what `to` lacks, as rsync does.
pub fn copy(from: &Path, to: &Path) {
    for (path, bytes) in files(from) {
        let path = to.join(path.strip_prefix(from).unwrap());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

/// Folders in memory if there is such a place, since these tests sync thousands of times.
pub struct Site(tempfile::TempDir);

impl Site {
    pub fn new() -> Self {
        Self(tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap())
    }

    pub fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The store `edge`, with this many more commits.
    pub fn edge(&self, commits: u64) -> Store {
        let mut store = Store::open_as(self.at("edge"), "edge").unwrap();
        grow(&mut store, commits);
        store
    }
}
