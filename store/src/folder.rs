//! Where one writer's files are: a directory, or a prefix in a bucket.

use std::fmt::Debug;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::disk::Disk;
use crate::error::{At, refuse_login, repeatable};
use crate::files::Name;
use crate::replica::Meter;
use crate::{Error, Result};

/// Starts the name of a file that is being written. Such a file is no part of the store.
pub(crate) const STAGED: &str = ".staged-";

/// Named files that appear whole.
pub(crate) trait Folder: Debug + Send + Sync {
    /// What to call a file in messages.
    fn path(&self, name: &str) -> PathBuf;

    /// The names. Those that sort before `after` may be left out, and then the flag is false.
    fn list(&self, after: &str) -> Result<(Vec<String>, bool)>;

    /// A file's size, if it is there.
    fn length(&self, name: &str) -> Result<Option<u64>>;

    /// Up to `length` bytes of a file, if it is there.
    fn read(&self, name: &str, position: u64, length: u64) -> Result<Option<Vec<u8>>>;

    /// Writes a file. Returns false if the name is taken, unless it may `replace` that file.
    fn put(&self, name: &str, bytes: &[u8], replace: bool) -> Result<bool>;

    /// Takes a file out of the listing. One that is gone already is no failure.
    fn remove(&self, name: &str) -> Result<()>;

    /// Makes the files that have been put durable.
    fn sync(&self) -> Result<()>;

    /// Whether a server's checksum shows that a file has the `expected` bytes or, if those are not known, the
    /// ones that it was put with. If it does not, only reading the file tells.
    fn vouches_for(&self, _name: &str, _expected: &dyn Fn() -> Option<Vec<u8>>) -> Result<bool> {
        Ok(false)
    }

    /// A server's checksum of a file, if it has been listed.
    fn md5(&self, _name: &str) -> Option<u128> {
        None
    }

    /// Whether another program is pruning or compacting it now, where no lock keeps that apart from a push.
    fn is_in_upkeep(&self) -> Result<bool> {
        Ok(false)
    }
}

/// A folder on a disk.
#[derive(Clone, Debug)]
pub(crate) struct Directory {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
    /// Whether it is a store's own folder, and not a writer's in one.
    is_root: bool,
    /// What the bytes cross, if the directory is a replica's.
    pub meter: Option<Arc<Meter>>,
}

/// The kernel's lock on a writer's folder. It ends with the process, so it is never stale.
#[derive(Debug)]
pub(crate) struct Lock {
    directory: Directory,
    _held: Box<dyn Debug + Send + Sync>,
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Only an empty folder goes: a writer that committed nothing leaves no trace.
        let _ = self.directory.disk.remove(&self.directory.path);
    }
}

/// Fails unless a writer can have this name.
pub fn check_writer(name: &str) -> Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    match (1..=64).contains(&name.len()) && !name.starts_with('.') && name.bytes().all(allowed) {
        true => Ok(()),
        false => Err(Error::WriterName(repeatable(name))),
    }
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl Directory {
    pub fn new(disk: Arc<dyn Disk>, path: &Path) -> Result<Self> {
        if path.iter().next().is_some_and(|scheme| scheme.eq_ignore_ascii_case("s3:")) {
            return Err(Error::Usage(
                "a bucket is only pushed to, pulled from, queried, pruned and compacted; a store is a folder"
                    .into(),
            ));
        }
        refuse_login(path)?;
        Ok(Self::root(disk, std::path::absolute(path).at(path)?, None))
    }

    pub fn root(disk: Arc<dyn Disk>, path: PathBuf, meter: Option<Arc<Meter>>) -> Self {
        Self { disk, path, is_root: true, meter }
    }

    pub fn join(&self, name: &str) -> Self {
        Self { path: self.path.join(name), is_root: false, ..self.clone() }
    }

    pub fn exists(&self) -> bool {
        self.disk.length(&self.path).is_ok()
    }

    /// The writers of the store in this folder. A folder that holds only other things is not a store.
    pub fn writers(&self) -> Result<Vec<String>> {
        let names = match unless_absent(self.disk.list(&self.path)) {
            Err(error) if error.kind() == ErrorKind::NotADirectory => {
                return Err(Error::NotAStore(self.path.clone()));
            }
            names => names.at(&self.path)?.unwrap_or_default(),
        };
        let (mut writers, mut foreign) = (Vec::new(), false);
        for name in names.into_iter().filter(|name| !name.starts_with('.') && name != "lost+found") {
            match self.disk.holds_any(&self.path.join(&name)) {
                Holds::Ours if check_writer(&name).is_ok() => writers.push(name),
                holds => foreign |= holds != Holds::Nothing,
            }
        }
        writers.sort();
        if foreign && writers.is_empty() { Err(Error::NotAStore(self.path.clone())) } else { Ok(writers) }
    }

    /// How many parts the path has at which the folder's file system is mounted. That changes when a disk is
    /// unmounted, and not when it is emptied.
    pub fn mount_depth(&self) -> Option<usize> {
        let mut devices =
            self.path.ancestors().filter_map(|path| Some((path, self.disk.device(path).ok()?))).peekable();
        let own = devices.peek()?.1;
        devices.take_while(|(_, device)| *device == own).last().map(|(path, _)| path.iter().count())
    }

    /// Creates the folder and its missing parents, so that they survive a power cut. A new store is private.
    pub fn create(&self) -> Result<()> {
        let root = if self.is_root { Some(&*self.path) } else { self.path.parent() };
        let absent: Vec<&Path> =
            self.path.ancestors().take_while(|it| self.disk.length(it).is_err()).collect();
        for folder in absent.into_iter().rev() {
            match self.disk.create_folder(folder, Some(folder) == root) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => created.at(folder)?,
            }
            folder.parent().map_or(Ok(()), |parent| self.disk.sync(parent).at(parent))?;
        }
        Ok(())
    }

    /// Creates and locks the folder, waiting this long for another holder, and clears what a killed one left.
    pub fn lock(&self, patience: Duration) -> Result<Lock> {
        const PAUSE: Duration = Duration::from_millis(50);
        let mut waited = Duration::ZERO;
        let held = loop {
            self.create()?;
            match self.disk.lock(&self.path) {
                // NFS cannot lock a folder. In a replica, a commit's name still goes to only one of two machines.
                Err(error) if error.kind() != ErrorKind::WouldBlock && self.meter.is_some() => {
                    break Box::new(()) as _;
                }
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error).at(&self.path),
                Err(_) if waited >= patience => return Err(Error::Locked(self.path.clone())),
                Err(_) => thread::sleep(PAUSE),
                Ok(held) => break held,
            }
            waited += PAUSE;
        };
        let lock = Lock { directory: self.clone(), _held: held };
        let (names, _) = self.list("")?;
        if names.iter().all(|name| name.starts_with(STAGED)) {
            // Whoever created these folders may have been stopped before their names were durable.
            self.path.ancestors().skip(1).try_for_each(|parent| self.settle(parent))?;
        }
        names.iter().filter(|name| name.starts_with(STAGED)).try_for_each(|name| self.remove(name))?;
        Ok(lock)
    }

    /// Syncs a folder that others have written, if it is one that can be written and synced at all.
    pub fn settle(&self, folder: &Path) -> Result<()> {
        use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
        match self.disk.sync(folder) {
            Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | ReadOnlyFilesystem) => {
                Ok(())
            }
            synced => synced.at(folder),
        }
    }

    /// Creates an empty file. That takes no blocks, so it works on a full disk.
    pub fn mark(&self, name: &str) -> Result<()> {
        self.disk.append(&self.path(name), &[]).at(&self.path(name))?;
        self.sync()
    }

    pub fn stage(&self) -> Staged {
        Staged { directory: self.clone(), name: format!("{STAGED}{:016x}", rand::random::<u64>()) }
    }

    fn pass(&self, bytes: usize) -> io::Result<()> {
        self.meter.as_ref().map_or(Ok(()), |meter| meter.pass(bytes))
    }

    /// How many bytes to move at a time.
    fn stride(&self) -> usize {
        self.meter.as_ref().map_or(usize::MAX, |meter| meter.stride())
    }
}

#[derive(PartialEq)]
enum Holds {
    Nothing,
    Ours,
    Other,
}

impl dyn Disk {
    fn holds_any(&self, folder: &Path) -> Holds {
        // Nearly every chain has this file, which saves listing a long one.
        if self.length(&folder.join(Name::Start(1).to_string())).is_ok() {
            return Holds::Ours;
        }
        match self.list(folder) {
            Ok(names) if names.iter().any(|name| Name::parse(name).is_some()) => Holds::Ours,
            Ok(names) if names.iter().all(|name| name.starts_with('.')) => Holds::Nothing,
            Err(error) if error.kind() == ErrorKind::NotFound => Holds::Nothing,
            _ => Holds::Other,
        }
    }
}

impl Folder for Directory {
    fn path(&self, name: &str) -> PathBuf {
        if name.is_empty() { self.path.clone() } else { self.path.join(name) }
    }

    fn list(&self, _after: &str) -> Result<(Vec<String>, bool)> {
        Ok((unless_absent(self.disk.list(&self.path)).at(&self.path)?.unwrap_or_default(), true))
    }

    fn length(&self, name: &str) -> Result<Option<u64>> {
        let path = self.path(name);
        unless_absent(self.disk.length(&path)).at(&path)
    }

    fn read(&self, name: &str, position: u64, length: u64) -> Result<Option<Vec<u8>>> {
        let path = self.path(name);
        let read = || {
            let mut bytes = Vec::new();
            loop {
                let wanted = (length - bytes.len() as u64).min(self.stride() as u64);
                let piece = self.disk.read(&path, position.saturating_add(bytes.len() as u64), wanted)?;
                self.pass(piece.len())?;
                let is_last = (piece.len() as u64) < wanted;
                if bytes.is_empty() {
                    bytes = piece
                } else {
                    bytes.extend(piece)
                }
                if is_last || bytes.len() as u64 == length {
                    return Ok(bytes);
                }
            }
        };
        unless_absent(read()).at(&path)
    }

    fn put(&self, name: &str, bytes: &[u8], replace: bool) -> Result<bool> {
        let staged = self.stage();
        staged.append(bytes)?;
        staged.sync()?;
        staged.publish(name, replace)
    }

    fn remove(&self, name: &str) -> Result<()> {
        let path = self.path(name);
        unless_absent(self.disk.remove(&path)).map(drop).at(&path)
    }

    fn sync(&self) -> Result<()> {
        self.disk.sync(&self.path).at(&self.path)
    }
}

/// A file under a hidden name. Dropping it deletes it, unless it has been published.
#[derive(Debug)]
pub(crate) struct Staged {
    directory: Directory,
    name: String,
}

impl Staged {
    /// An error names the folder, since this file's name would tell the user nothing.
    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        let (directory, path) = (&self.directory, self.directory.path(&self.name));
        let mut pieces = bytes.chunks(directory.stride()).chain(bytes.is_empty().then_some(bytes));
        pieces
            .try_for_each(|piece| {
                directory.pass(piece.len()).and_then(|()| directory.disk.append(&path, piece))
            })
            .at(&directory.path)
    }

    pub fn read(&self, position: u64, length: u64) -> Result<Vec<u8>> {
        self.directory.disk.read(&self.directory.path(&self.name), position, length).at(&self.directory.path)
    }

    pub fn sync(&self) -> Result<()> {
        self.directory.disk.sync(&self.directory.path(&self.name)).at(&self.directory.path)
    }

    /// Gives the file its name, which makes none of it durable. Returns false if that is taken.
    pub fn publish(&self, name: &str, replace: bool) -> Result<bool> {
        let to = self.directory.path(name);
        match self.directory.disk.rename(&self.directory.path(&self.name), &to, replace) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            renamed => renamed.map(|()| true).at(&to),
        }
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = self.directory.remove(&self.name);
    }
}
