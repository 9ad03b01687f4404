use std::collections::BTreeMap;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use crate::disk::{self, Lock};
use crate::error::At;
use crate::layout::{self, Layout};
use crate::load::load;
use crate::{Chain, Error, Problem, Result, Stream, Transaction};

/// A directory of streams, open for reading or as one of its writers.
#[derive(Debug)]
pub struct Store {
    root: PathBuf,
    chains: BTreeMap<String, Arc<Chain>>,
    writer: Option<(String, Lock)>,
}

impl Store {
    /// Opens a store for reading, at each writer's last whole commit. It creates and locks nothing.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        let root = root.as_ref();
        if !root.exists() {
            return Err(Error::NoStore(root.into()));
        }
        let mut store = Self { root: path::absolute(root).at(root)?, chains: BTreeMap::new(), writer: None };
        store.refresh()?;
        Ok(store)
    }

    /// Opens or creates a store as the writer of this name, and locks that writer's chain.
    pub fn open_as(root: impl AsRef<Path>, writer: &str) -> Result<Self> {
        let root = path::absolute(&root).at(root.as_ref())?;
        let layout = Layout::new(&root, writer)?;
        layout::writers(&root)?;
        let lock = Lock::take(&layout)?;
        disk::create_folder(&layout.commits())?;
        disk::create_folder(&layout.packs())?;

        let chain = load(writer, &layout)?;
        // What a killed writer left: files that never got their names, and packs that it was deleting.
        let _ = fs::remove_dir_all(layout.staging());
        chain.delete_dropped_packs();

        let chains = BTreeMap::from([(writer.into(), Arc::new(chain))]);
        let mut store = Self { root, chains, writer: Some((writer.into(), lock)) };
        store.refresh()?;
        Ok(store)
    }

    /// Catches up with the commits of other writers.
    pub fn refresh(&mut self) -> Result<()> {
        for writer in layout::writers(&self.root)? {
            let layout = Layout::new(&self.root, &writer)?;
            let last_commit = layout.last_commit()?;
            let is_current = |chain: &Arc<Chain>| chain.commits == last_commit && chain.problem.is_none();
            if self.writer() != Some(&writer) && !self.chains.get(&writer).is_some_and(is_current) {
                self.chains.insert(writer.clone(), Arc::new(load(&writer, &layout)?));
            }
        }
        Ok(())
    }

    /// The store's directory, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.root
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
        let chain = self.writer.as_ref().and_then(|(name, _)| self.chains.get_mut(name));
        Transaction::begin(chain.ok_or(Error::ReadOnly)?)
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
