use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::disk::{Disk, RealDisk};
use crate::error::At;
use crate::folder::{Directory, Folder, Lock, check_writer};
use crate::{Chain, Error, Layer, Problem, Result, Stream, Transaction};

/// How long upkeep and transfers wait for each other's lock on a chain.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

/// A directory of streams, open for reading or as one of its writers.
#[derive(Debug)]
pub struct Store {
    pub(crate) root: Directory,
    pub(crate) chains: BTreeMap<String, Arc<Chain>>,
    writer: Option<(String, Lock)>,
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
        let mut store = Self { root: Directory::new(disk, path)?, chains: BTreeMap::new(), writer: None };
        if let Some(writer) = writer {
            check_writer(writer)?;
            store.root.writers()?;
            let lock = store.root.join(writer).lock(Duration::ZERO)?;
            let chain = Chain::open(&store.root, writer)?;
            chain.delete_orphans()?;
            store.chains.insert(writer.into(), Arc::new(chain));
            store.writer = Some((writer.into(), lock));
        } else if !store.root.exists() {
            return Err(Error::NoStore(path.into()));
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
        self.chains.values().map(Arc::as_ref)
    }

    /// What keeps any chain from opening at its newest commit, as in a half-finished copy.
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.chains().filter_map(Chain::problem)
    }

    /// Every stream, by writer and then by name.
    pub fn streams(&self) -> impl Iterator<Item = Stream> {
        self.chains.values().flat_map(Stream::all)
    }

    /// Looks a stream up by `WRITER/STREAM`, or by its bare name if only one writer has it.
    pub fn stream(&self, name: &str) -> Result<Stream> {
        let qualified =
            name.split_once('/').and_then(|(writer, bare)| Stream::find(self.chains.get(writer)?, bare));
        let mut found: Vec<Stream> = match qualified {
            Some(stream) => return Ok(stream),
            None => self.chains.values().filter_map(|chain| Stream::find(chain, name)).collect(),
        };
        if found.len() > 1 {
            let candidates = found.iter().map(Stream::full_name).collect();
            return Err(Error::AmbiguousStream { name: name.into(), candidates });
        }
        found.pop().ok_or_else(|| Error::NoStream { name: name.into(), hint: self.hint() })
    }

    /// The shortest name by which [`stream`](Self::stream) finds this stream.
    pub fn short_name(&self, stream: &Stream) -> String {
        match self.stream(stream.name()) {
            Ok(found) if found.full_name() == stream.full_name() => stream.name().into(),
            _ => stream.full_name(),
        }
    }

    /// Starts a commit. Nothing of it is visible, or left behind, unless it is committed.
    pub fn begin(&mut self) -> Result<Transaction<'_>> {
        let writer = self.writer().ok_or(Error::ReadOnly)?.to_owned();
        if self.chains[&writer].problem.is_some() {
            self.reload(&writer)?;
        }
        let chain = self.chains.get_mut(&writer).ok_or(Error::ReadOnly)?;
        chain.require_whole()?;
        Ok(Transaction::begin(chain))
    }

    /// Removes one of this writer's streams in a commit of its own. Returns the bytes freed: a pack is
    /// deleted once no stream needs any record in it.
    pub fn remove(&mut self, name: &str) -> Result<u64> {
        let (owner, id) = self.stream(name).map(|stream| (stream.chain().writer.clone(), stream.id()))?;
        if self.writer().is_some_and(|writer| writer != owner) {
            return Err(Error::OtherWriter { name: name.into(), owner });
        }
        let mut transaction = self.begin()?;
        transaction.remove(id)?;
        Ok(transaction.commit()?.bytes_freed)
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
            false => {
                Err(Error::Usage(format!("the store has no writer {name:?}; its writers are: {}", known())))
            }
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

    /// Opens a chain anew, with nothing cached.
    pub(crate) fn reopen(&mut self, writer: &str) -> Result<()> {
        self.chains.insert(writer.into(), Arc::new(Chain::open(&self.root, writer)?));
        Ok(())
    }

    /// Keeps others from changing a chain, unless this store's own lock does, and catches up with it.
    pub(crate) fn lock(&mut self, writer: &str) -> Result<Option<Lock>> {
        let lock =
            (self.writer() != Some(writer)).then(|| self.root.join(writer).lock(PATIENCE)).transpose()?;
        self.reload(writer)?;
        Ok(lock)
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
    /// Deletes the packs of a commit that a killed writer did not get to make.
    fn delete_orphans(&self) -> Result<()> {
        let (listing, later) = (self.shelf.listing(), self.commits() + 1..=self.commits() + 1);
        let orphans =
            [Layer::View, Layer::Exact].into_iter().flat_map(|layer| listing.packs(layer, later.clone()));
        orphans.filter(|_| self.problem.is_none()).try_for_each(|name| self.delete(*name))
    }
}
