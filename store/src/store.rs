use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::disk::{Disk, RealDisk};
use crate::error::{At, repeatable};
use crate::folder::{Directory, Folder, Lock, check_writer};
use crate::{Chain, Error, Layer, Problem, Replica, Result, Stream, Transaction};

/// How long upkeep and transfers wait for each other's lock on a chain.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

/// A directory of streams, open for reading or as one of its writers.
#[derive(Debug)]
pub struct Store {
    pub(crate) root: Directory,
    pub(crate) chains: BTreeMap<String, Arc<Chain>>,
    writer: Option<(String, Lock)>,
    /// The replicas that are not to be opened by their names.
    pub(crate) replicas: Vec<Replica>,
}

impl Store {
    /// Opens a store for reading, at each writer's last whole commit. It creates and locks nothing.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        Self::open_on(Arc::new(RealDisk), root, None)
    }

    /// Opens or creates a store as the writer of this name, and locks that writer's chain.
    pub fn open_as(root: impl AsRef<Path>, writer: &str) -> Result<Self> {
        Self::open_on(Arc::new(RealDisk), root, Some(writer))
    }

    /// Opens or creates a store as no writer, to pull into.
    pub fn create(root: impl AsRef<Path>) -> Result<Self> {
        Directory::new(Arc::new(RealDisk), root.as_ref())?.create()?;
        Self::open(root)
    }

    /// As [`open`](Self::open) or [`open_as`](Self::open_as), on any file system.
    pub fn open_on(disk: Arc<dyn Disk>, root: impl AsRef<Path>, writer: Option<&str>) -> Result<Self> {
        let path = root.as_ref();
        let root = Directory::new(disk, path)?;
        if writer.is_none() && !root.exists() {
            return Err(Error::NoStore(path.into()));
        }
        Self::open_in(root, writer)
    }

    pub(crate) fn open_in(root: Directory, writer: Option<&str>) -> Result<Self> {
        let mut store = Self { root, chains: BTreeMap::new(), writer: None, replicas: Vec::new() };
        if let Some(writer) = writer {
            check_writer(writer)?;
            store.root.writers()?;
            let lock = store.root.join(writer).lock(Duration::ZERO)?;
            let chain = Chain::open(&store.root, writer)?;
            chain.delete_orphans()?;
            // A full disk must not keep the writer from making room.
            let _ = chain.renew_head();
            store.chains.insert(writer.into(), Arc::new(chain));
            store.writer = Some((writer.into(), lock));
        }
        store.refresh()?;
        Ok(store)
    }

    /// Catches up with the commits of other writers, and with what has been pruned.
    pub fn refresh(&mut self) -> Result<()> {
        let (writers, own) = (self.root.writers()?, self.writer().map(String::from));
        self.chains.retain(|name, _| writers.contains(name) || Some(name) == own.as_ref());
        writers
            .iter()
            .filter(|writer| Some(*writer) != own.as_ref())
            .try_for_each(|writer| self.reload(writer))
    }

    /// Has pruning and repairs reach a replica this way. Any other that has been pushed to is opened by its name,
    /// with the `AWS_` variables.
    pub fn use_replica(&mut self, replica: Replica) {
        self.replicas.retain(|known| known.name() != replica.name());
        self.replicas.push(replica);
    }

    /// The store's directory, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.root.path
    }

    /// The name under which the store is open for writing.
    pub fn writer(&self) -> Option<&str> {
        self.writer.as_ref().map(|(name, _)| name.as_str())
    }

    /// Each writer's chain, by name.
    pub fn chains(&self) -> impl Iterator<Item = &Chain> {
        self.chains.values().map(|chain| &**chain.shown())
    }

    /// What keeps any chain from opening whole, as in a half-finished copy.
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.chains().filter_map(Chain::problem)
    }

    /// Every stream, by writer and then by name.
    pub fn streams(&self) -> impl Iterator<Item = Stream> {
        self.chains.values().map(Chain::shown).flat_map(Stream::all)
    }

    /// Looks a stream up by `WRITER/STREAM`, or by its bare name if only one writer has it.
    pub fn stream(&self, name: &str) -> Result<Stream> {
        let qualified = name
            .split_once('/')
            .and_then(|(writer, bare)| Stream::find(self.chains.get(writer)?.shown(), bare));
        let mut found: Vec<Stream> = match qualified {
            Some(stream) => return Ok(stream),
            None => self.chains.values().filter_map(|chain| Stream::find(chain.shown(), name)).collect(),
        };
        if found.len() > 1 {
            let candidates = found.iter().map(Stream::full_name).collect();
            return Err(Error::AmbiguousStream { name: name.into(), candidates });
        }
        found.pop().ok_or_else(|| Error::NoStream { name: repeatable(name), hint: self.hint() })
    }

    /// The shortest name by which [`stream`](Self::stream) finds this stream.
    pub fn short_name(&self, stream: &Stream) -> String {
        match self.stream(stream.name()) {
            Ok(found) if found.full_name() == stream.full_name() => stream.name().into(),
            _ => stream.full_name(),
        }
    }

    /// Starts a commit. Nothing of it is visible, or left behind, unless it is committed.
    ///
    /// Files that keep the chain from opening whole are first restored, if there is another copy of them.
    pub fn begin(&mut self) -> Result<Transaction<'_>> {
        let writer = self.writer().ok_or(Error::ReadOnly)?.to_owned();
        if self.chains[&writer].problem.is_some() {
            self.reload(&writer)?;
        }
        if self.chains[&writer].require_all_pushed().is_err() {
            self.restore(&writer)?;
            self.chains[&writer].require_all_pushed()?;
        }
        let chain = self.chains.get_mut(&writer).ok_or(Error::ReadOnly)?;
        Ok(Transaction::begin(chain))
    }

    /// Removes a stream from this copy alone: replicas keep what they have of it. Returns it as it was. Its bytes
    /// stay until a [`purge`](Self::purge).
    ///
    /// Only a stream's writer can end it, in the copy that it writes to, since that takes a commit. Once it has, any
    /// copy can remove it.
    pub fn remove(&mut self, name: &str) -> Result<Stream> {
        let stream = self.stream(name)?;
        let writer = stream.chain().writer();
        if stream.is_archived() {
            let _lock = self.lock(writer)?;
            self.chains[writer].give_up(stream.id())?;
            return self.reload(writer).map(|()| stream);
        }
        self.require_own(&stream)?;
        let mut transaction = self.begin()?;
        transaction.chain().give_up(stream.id())?;
        transaction.retire(stream.id())?;
        transaction.commit().map(|_| stream)
    }

    /// As [`remove`](Self::remove), and from each replica once that gets the commit. The stream may be one that
    /// has been removed from this copy already.
    pub fn remove_everywhere(&mut self, name: &str) -> Result<Stream> {
        let stream = match self.stream(name) {
            Err(error @ Error::NoStream { .. }) => self.retired_stream(name).ok_or(error)?,
            found => found?,
        };
        self.require_own(&stream)?;
        let mut transaction = self.begin()?;
        transaction.remove(stream.id())?;
        transaction.commit().map(|_| stream)
    }

    /// A stream that may be changed from here. That takes its writer, in the copy that it writes to.
    pub fn own_stream(&self, name: &str) -> Result<Stream> {
        let stream = self.stream(name)?;
        self.require_own(&stream).map(|()| stream)
    }

    /// The last of this writer's retired streams that had this name.
    fn retired_stream(&self, name: &str) -> Option<Stream> {
        let chain = self.chains.get(self.writer()?)?;
        let retired = chain.index.retired().map(|id| Stream::new(chain, id));
        retired.filter(|stream| stream.name() == name || stream.full_name() == name).last()
    }

    fn require_own(&self, stream: &Stream) -> Result<()> {
        let owner = stream.chain().writer();
        if self.writer().is_some_and(|writer| writer != owner || stream.chain().is_written_elsewhere()) {
            return Err(Error::OtherWriter { name: stream.name().into(), owner: owner.into() });
        }
        Ok(())
    }

    /// Gives a writer's chain another name, as a clone of a machine needs. Its replicas are forgotten, and
    /// get the chain anew under that name.
    pub fn rename_writer(&mut self, old: &str, new: &str) -> Result<()> {
        check_writer(new)?;
        self.require_writer(old)?;
        if self.writer() == Some(old) {
            return Err(Error::Locked(self.root.path(old)));
        } else if self.root.join(new).exists() {
            return Err(Error::Usage(format!("the store already has a writer {new:?}")));
        }
        let _lock = self.lock(old)?;
        self.chains[old].forget_replicas()?;
        self.root.disk.rename(&self.root.path(old), &self.root.path(new), true).at(&self.root.path(new))?;
        self.root.sync()?;
        self.refresh()
    }

    pub(crate) fn require_writer(&self, name: &str) -> Result<()> {
        let known = || self.chains.keys().take(20).cloned().collect::<Vec<_>>().join(", ");
        match self.chains.contains_key(name) {
            true => Ok(()),
            false => Err(Error::Usage(format!(
                "the store has no writer {:?}; its writers are: {}",
                repeatable(name),
                known()
            ))),
        }
    }

    pub(crate) fn reload(&mut self, writer: &str) -> Result<()> {
        let chain = match self.chains.get(writer) {
            Some(chain) => chain.refreshed(&self.root)?,
            None => Chain::open(&self.root, writer)?,
        };
        self.chains.insert(writer.into(), Arc::new(chain));
        Ok(())
    }

    /// Keeps others from changing a chain, unless this store's own lock does, and catches up with it.
    pub(crate) fn lock(&mut self, writer: &str) -> Result<Option<Lock>> {
        let lock = self.hold(writer)?;
        self.reload(writer)?;
        Ok(lock)
    }

    /// As [`lock`](Self::lock), without catching up.
    pub(crate) fn hold(&self, writer: &str) -> Result<Option<Lock>> {
        (self.writer() != Some(writer)).then(|| self.root.join(writer).lock(PATIENCE)).transpose()
    }

    fn hint(&self) -> String {
        if let Some(problem) = self.problems().next() {
            return format!("it may be in a commit that cannot be opened, because {problem}");
        }
        let names: Vec<String> =
            self.streams().take(5).map(|stream| format!("{:?}", stream.name())).collect();
        match self.streams().count() - names.len() {
            _ if names.is_empty() => "the store is empty".into(),
            0 => format!("the store has {}", names.join(", ")),
            more => format!("the store has {} and {more} more", names.join(", ")),
        }
    }
}

impl Chain {
    /// Fails unless the chain is whole, and has every commit that it has pushed. The next would fork from those.
    fn require_all_pushed(&self) -> Result<()> {
        self.require_whole()?;
        self.missing_tail()?.map_or(Ok(()), |problem| Err(Error::Incomplete(problem)))
    }

    /// Deletes the packs of a commit that a killed writer did not get to make.
    fn delete_orphans(&self) -> Result<()> {
        let (listing, later) = (self.shelf.listing(), self.commits() + 1..=self.commits() + 1);
        let orphans =
            [Layer::View, Layer::Exact].into_iter().flat_map(|layer| listing.packs(layer, later.clone()));
        orphans.filter(|_| self.problem.is_none()).try_for_each(|name| self.shelf.delete(*name))
    }
}
