//! A bucket as a [`Disk`], so that it is pruned and compacted as a folder is.
//!
//! A bucket has no locks. Upkeep holds a lease instead, which keeps other upkeep out. Pushes go on beside it, and
//! [look again](super::copy::Copy::recheck_needs) for what their commits need.

use std::collections::HashMap;
use std::fmt::Debug;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::bucket::{Bucket, BucketFolder};
use crate::Disk;
use crate::folder::{Folder, STAGED};
use crate::shelf::locked;

/// The object that says when upkeep was last at work, in seconds since 1970. It sorts after every commit.
pub(super) const LEASE: &str = "upkeep";
/// After this long, its holder is taken to have been killed.
const EXPIRY: Duration = Duration::from_secs(3600);
const RENEWAL: Duration = Duration::from_secs(300);

fn now() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |age| age.as_secs())
}

pub(super) fn is_current(lease: &[u8]) -> bool {
    let time = str::from_utf8(lease).ok().and_then(|text| text.parse::<u64>().ok());
    time.is_some_and(|time| now().abs_diff(time) < EXPIRY.as_secs())
}

#[derive(Debug)]
pub(super) struct BucketDisk {
    bucket: Bucket,
    root: PathBuf,
    writers: Mutex<HashMap<String, Arc<Writer>>>,
    /// The files that have no names yet.
    staged: Mutex<HashMap<PathBuf, Vec<u8>>>,
}

#[derive(Debug)]
struct Writer {
    folder: BucketFolder,
    /// When the lease was last written, while it is held.
    leased: Mutex<Option<Instant>>,
}

impl Writer {
    /// The folder, for a change. It fails if the lease may have run out.
    fn leased_folder(&self) -> io::Result<&BucketFolder> {
        if let Some(since) = locked(&self.leased).as_mut().filter(|since| since.elapsed() > RENEWAL) {
            if since.elapsed() > EXPIRY - RENEWAL {
                return Err(io::Error::new(ErrorKind::TimedOut, "the lease on the bucket has run out"));
            }
            self.folder.put(LEASE, now().to_string().as_bytes(), true).map_err(io::Error::other)?;
            *since = Instant::now();
        }
        Ok(&self.folder)
    }
}

#[derive(Debug)]
struct Lease(Arc<Writer>);

impl Drop for Lease {
    fn drop(&mut self) {
        // It expires if this fails.
        let _ = self.0.leased_folder().map(|folder| folder.delete(LEASE));
        *locked(&self.0.leased) = None;
    }
}

enum Place {
    /// The store's own folder, or one above it.
    Root,
    Folder(Arc<Writer>),
    File(Arc<Writer>, String),
}

impl BucketDisk {
    pub fn new(bucket: Bucket) -> Self {
        Self { root: bucket.to_string().into(), bucket, writers: Mutex::default(), staged: Mutex::default() }
    }

    fn place(&self, path: &Path) -> Place {
        let inside = path.strip_prefix(&self.root).unwrap_or(Path::new(""));
        let mut parts = inside.iter().map(|part| part.to_string_lossy().into_owned());
        let Some(name) = parts.next() else { return Place::Root };
        let new =
            |name: &String| Arc::new(Writer { folder: self.bucket.folder(name), leased: Mutex::default() });
        let writer = locked(&self.writers).entry(name).or_insert_with_key(new).clone();
        match parts.next() {
            Some(file) => Place::File(writer, file),
            None => Place::Folder(writer),
        }
    }

    fn file(&self, path: &Path) -> io::Result<(Arc<Writer>, String)> {
        match self.place(path) {
            Place::File(writer, name) => Ok((writer, name)),
            _ => Err(ErrorKind::IsADirectory.into()),
        }
    }
}

fn found<T>(result: crate::Result<Option<T>>) -> io::Result<T> {
    result.map_err(io::Error::other)?.ok_or(ErrorKind::NotFound.into())
}

impl Disk for BucketDisk {
    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let names = match self.place(folder) {
            Place::Root => self.bucket.writers(),
            Place::Folder(writer) => writer.folder.list("").map(|(names, _)| names),
            Place::File(..) => return Err(ErrorKind::NotADirectory.into()),
        };
        names.map_err(io::Error::other)
    }

    fn length(&self, file: &Path) -> io::Result<u64> {
        match self.place(file) {
            Place::File(writer, name) => found(writer.folder.length(&name)),
            _ => Ok(0),
        }
    }

    fn read(&self, file: &Path, position: u64, length: u64) -> io::Result<Vec<u8>> {
        let (writer, name) = self.file(file)?;
        found(writer.leased_folder()?.read(&name, position, length))
    }

    /// Only a staged file is added to more than once.
    fn append(&self, file: &Path, bytes: &[u8]) -> io::Result<()> {
        let (writer, name) = self.file(file)?;
        if name.starts_with(STAGED) {
            locked(&self.staged).entry(file.into()).or_default().extend(bytes);
            return Ok(());
        }
        writer.leased_folder()?.put(&name, bytes, true).map(drop).map_err(io::Error::other)
    }

    fn sync(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        let (writer, name) = self.file(to)?;
        let bytes = locked(&self.staged).remove(from).ok_or(ErrorKind::Unsupported)?;
        let is_new = writer.leased_folder()?.put(&name, &bytes, replace).map_err(io::Error::other)?;
        if is_new { Ok(()) } else { Err(ErrorKind::AlreadyExists.into()) }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        match self.place(path) {
            Place::File(_, name) if name.starts_with(STAGED) => _ = locked(&self.staged).remove(path),
            Place::File(writer, name) => writer.leased_folder()?.delete(&name).map_err(io::Error::other)?,
            _ => {}
        }
        Ok(())
    }

    fn create_folder(&self, _: &Path, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn lock(&self, folder: &Path) -> io::Result<Box<dyn Debug + Send + Sync>> {
        let Place::Folder(writer) = self.place(folder) else { return Err(ErrorKind::NotADirectory.into()) };
        let take = || match writer.folder.read(LEASE, 0, u64::MAX)? {
            Some(lease) if is_current(&lease) => Ok(false),
            expired => writer.folder.put(LEASE, now().to_string().as_bytes(), expired.is_some()),
        };
        if !take().map_err(io::Error::other)? {
            return Err(ErrorKind::WouldBlock.into());
        }
        *locked(&writer.leased) = Some(Instant::now());
        Ok(Box::new(Lease(writer)))
    }

    fn birthmark(&self, folder: &Path) -> io::Result<String> {
        Ok(folder.to_string_lossy().into())
    }

    fn device(&self, _: &Path) -> io::Result<u64> {
        Ok(0)
    }
}
