//! A file system in memory that keeps written and synced apart, and fails when it is told to.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use ripplestream_store::Disk;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// One operation fails, and the program goes on.
    Error,
    /// From one operation on, nothing can be written, whatever is deleted.
    Full,
    /// The process dies, and the system keeps all that it wrote.
    Kill,
    /// All that was not synced is lost.
    PowerCut,
    /// Of what was not synced, any names survive, and any start of each file.
    TornPowerCut,
}

pub const FAULTS: [Fault; 5] = [Fault::Error, Fault::Full, Fault::Kill, Fault::PowerCut, Fault::TornPowerCut];

/// Names that come or go together, as in a rename.
type Change = Vec<(String, Option<usize>)>;

#[derive(Clone, Debug)]
enum Node {
    File { bytes: Arc<Vec<u8>>, synced: usize },
    Folder { names: BTreeMap<String, usize>, synced: BTreeMap<String, usize>, pending: Vec<Change> },
}

#[derive(Clone, Debug)]
struct State {
    nodes: Vec<Node>,
    locks: BTreeSet<usize>,
    operations: u64,
    fault: Option<(u64, Fault)>,
}

#[derive(Clone, Debug)]
pub struct Simulated(Arc<Mutex<State>>);

#[derive(Debug)]
struct Held(Simulated, usize);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.state().locks.remove(&self.1);
    }
}

fn folder() -> Node {
    Node::Folder { names: BTreeMap::new(), synced: BTreeMap::new(), pending: Vec::new() }
}

fn apply(names: &mut BTreeMap<String, usize>, change: &Change) {
    for (name, node) in change {
        match node {
            Some(node) => names.insert(name.clone(), *node),
            None => names.remove(name),
        };
    }
}

impl Simulated {
    pub fn new() -> Self {
        let state = State { nodes: vec![folder()], locks: BTreeSet::new(), operations: 0, fault: None };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn shared(&self) -> Arc<dyn Disk> {
        Arc::new(self.clone())
    }

    /// Another disk with the same content.
    pub fn fork(&self) -> Self {
        Self(Arc::new(Mutex::new(State { operations: 0, fault: None, ..self.state().clone() })))
    }

    /// The files of a store's writers.
    pub fn files(&self, root: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let disk = self.fork();
        let inside =
            |folder: PathBuf| disk.list(&folder).into_iter().flatten().map(move |name| folder.join(name));
        let paths = inside(root.into()).flat_map(inside);
        paths.map(|path| (path.clone(), disk.read(&path, 0, u64::MAX).unwrap())).collect()
    }

    /// Puts other files in their place, durably.
    pub fn set_files(&self, root: &str, files: &BTreeMap<PathBuf, Vec<u8>>) {
        let old = self.files(root);
        for path in old.keys().filter(|path| old.get(*path) != files.get(*path)) {
            self.remove(path).and_then(|()| self.sync(path.parent().unwrap())).unwrap();
        }
        for (path, bytes) in files.iter().filter(|(path, bytes)| old.get(*path) != Some(bytes)) {
            let _ = self.create_folder(path.parent().unwrap(), false);
            self.append(path, bytes).unwrap();
            path.ancestors().try_for_each(|path| self.sync(path)).unwrap();
        }
    }

    pub fn operations(&self) -> u64 {
        self.state().operations
    }

    pub fn fail_at(&self, operation: u64, fault: Fault) {
        self.state().fault = Some((operation, fault));
    }

    /// Ends the fault, and loses what it loses.
    pub fn recover(&self) {
        let fault = self.state().fault.take();
        match fault {
            Some((_, Fault::PowerCut)) => self.cut_power(None),
            Some((seed, Fault::TornPowerCut)) => self.cut_power(Some(StdRng::seed_from_u64(seed))),
            _ => {}
        }
    }

    pub fn cut_power(&self, mut luck: Option<StdRng>) {
        for node in &mut self.state().nodes {
            match node {
                Node::File { bytes, synced } => {
                    *synced = luck.as_mut().map_or(*synced, |luck| luck.random_range(*synced..=bytes.len()));
                    *bytes = Arc::new(bytes[..*synced].into());
                }
                Node::Folder { names, synced, pending } => {
                    let lucky = pending.drain(..).filter(|_| luck.as_mut().is_some_and(|luck| luck.random()));
                    lucky.for_each(|change| apply(synced, &change));
                    *names = synced.clone();
                }
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Counts an operation, and fails if it is to.
    fn begin(&self, takes_space: bool) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        state.operations += 1;
        match state.fault.filter(|(from, _)| state.operations > *from) {
            Some((from, Fault::Error)) if state.operations > from + 1 => Ok(state),
            Some((_, Fault::Full)) if takes_space => Err(ErrorKind::StorageFull.into()),
            None | Some((_, Fault::Full)) => Ok(state),
            Some(_) => Err(io::Error::other("the disk has failed")),
        }
    }
}

impl State {
    fn find(&self, path: &Path) -> io::Result<usize> {
        path.iter().skip(1).try_fold(0, |node, name| match &self.nodes[node] {
            Node::Folder { names, .. } => {
                names.get(name.to_str().unwrap()).copied().ok_or(ErrorKind::NotFound.into())
            }
            Node::File { .. } => Err(ErrorKind::NotADirectory.into()),
        })
    }

    /// Every change is within one folder.
    fn change(&mut self, paths: &[(&Path, Option<usize>)]) -> io::Result<()> {
        let parent = self.find(paths[0].0.parent().unwrap())?;
        let change = paths
            .iter()
            .map(|(path, node)| (path.file_name().unwrap().to_str().unwrap().into(), *node))
            .collect();
        let Node::Folder { names, pending, .. } = &mut self.nodes[parent] else { panic!("{paths:?}") };
        apply(names, &change);
        pending.push(change);
        Ok(())
    }

    fn create(&mut self, path: &Path, node: Node) -> io::Result<usize> {
        self.change(&[(path, Some(self.nodes.len()))])?;
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }

    fn bytes(&self, path: &Path) -> io::Result<&[u8]> {
        Ok(if let Node::File { bytes, .. } = &self.nodes[self.find(path)?] { bytes } else { &[] })
    }
}

impl Disk for Simulated {
    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let state = self.begin(false)?;
        match &state.nodes[state.find(folder)?] {
            Node::Folder { names, .. } => Ok(names.keys().rev().cloned().collect()),
            Node::File { .. } => Err(ErrorKind::NotADirectory.into()),
        }
    }

    fn length(&self, file: &Path) -> io::Result<u64> {
        Ok(self.begin(false)?.bytes(file)?.len() as u64)
    }

    fn read(&self, file: &Path, position: u64, length: u64) -> io::Result<Vec<u8>> {
        Ok(self
            .begin(false)?
            .bytes(file)?
            .iter()
            .skip(position as usize)
            .take(length as usize)
            .copied()
            .collect())
    }

    fn append(&self, file: &Path, more: &[u8]) -> io::Result<()> {
        let mut state = self.begin(!more.is_empty())?;
        let node = state
            .find(file)
            .or_else(|_| state.create(file, Node::File { bytes: Arc::default(), synced: 0 }))?;
        let Node::File { bytes, .. } = &mut state.nodes[node] else { panic!("{file:?}") };
        Arc::make_mut(bytes).extend(more);
        Ok(())
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        let mut state = self.begin(false)?;
        let node = state.find(path)?;
        match &mut state.nodes[node] {
            Node::File { bytes, synced } => *synced = bytes.len(),
            Node::Folder { synced, pending, .. } => {
                pending.drain(..).for_each(|change| apply(synced, &change))
            }
        }
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        let mut state = self.begin(false)?;
        match (state.find(from)?, state.find(to)) {
            (_, Ok(_)) if !replace => Err(ErrorKind::AlreadyExists.into()),
            (node, _) => state.change(&[(from, None), (to, Some(node))]),
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.begin(false)?;
        match &state.nodes[state.find(path)?] {
            Node::Folder { names, .. } if !names.is_empty() => Err(ErrorKind::DirectoryNotEmpty.into()),
            _ => state.change(&[(path, None)]),
        }
    }

    fn create_folder(&self, path: &Path, _: bool) -> io::Result<()> {
        let mut state = self.begin(true)?;
        if state.find(path).is_ok() {
            Err(ErrorKind::AlreadyExists.into())
        } else {
            state.create(path, folder()).map(drop)
        }
    }

    fn lock(&self, folder: &Path) -> io::Result<Box<dyn Debug + Send + Sync>> {
        let mut state = self.begin(false)?;
        let node = state.find(folder)?;
        if state.locks.insert(node) {
            Ok(Box::new(Held(self.clone(), node)))
        } else {
            Err(ErrorKind::WouldBlock.into())
        }
    }

    fn birthmark(&self, folder: &Path) -> io::Result<String> {
        Ok(self.begin(false)?.find(folder)?.to_string())
    }

    fn device(&self, path: &Path) -> io::Result<u64> {
        self.state().find(path).map(|_| 0)
    }
}
