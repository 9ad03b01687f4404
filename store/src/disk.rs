//! All that a store asks of a file system.

use std::fmt::Debug;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use crate::error::At;

/// A file system. Tests put one in its place that fails, or loses power, at any operation.
///
/// Nothing is taken to be durable until it is synced: a file's bytes by syncing the file, and the
/// names in a folder by syncing the folder. What is created in a folder is open to no more users than that is.
pub trait Disk: Debug + Send + Sync {
    /// The names in a folder, in any order.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;

    /// The size of a file.
    fn length(&self, file: &Path) -> io::Result<u64>;

    /// Some bytes of a file: fewer than `length` only where the file ends.
    fn read(&self, file: &Path, position: u64, length: u64) -> io::Result<Vec<u8>>;

    /// Adds to the end of a file, and creates it if it is absent.
    fn append(&self, file: &Path, bytes: &[u8]) -> io::Result<()>;

    /// Makes a file's bytes, or a folder's names, durable.
    fn sync(&self, path: &Path) -> io::Result<()>;

    /// Renames a file or folder in one step. Unless it may `replace` one, it fails if the name is taken.
    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()>;

    /// Deletes a file, or a folder that is empty.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Creates a folder in one that exists. One that `is_private` is open to its owner alone.
    fn create_folder(&self, folder: &Path, is_private: bool) -> io::Result<()>;

    /// Locks a folder until the result is dropped or the process ends. Fails with `WouldBlock` if it is taken.
    fn lock(&self, folder: &Path) -> io::Result<Box<dyn Debug + Send + Sync>>;

    /// Something that stays the same when a folder is renamed, and differs in a copy of it.
    fn birthmark(&self, folder: &Path) -> io::Result<String>;

    /// The number of the file system that a file or folder is on.
    fn device(&self, path: &Path) -> io::Result<u64>;
}

/// The one name of a place that may not exist yet: an absolute path with no links and no dots.
pub fn resolve(path: &Path) -> crate::Result<PathBuf> {
    let step = |mut known: PathBuf, part| {
        match part {
            Component::ParentDir => _ = known.pop(),
            part => known.push(part),
        }
        known.canonicalize().unwrap_or(known)
    };
    Ok(std::path::absolute(path).at(path)?.components().fold(PathBuf::new(), step))
}

/// The operating system's.
#[derive(Debug)]
pub(crate) struct RealDisk;

#[derive(Debug)]
struct Flock(File);

impl Drop for Flock {
    fn drop(&mut self) {
        // Closing is not enough while a forked child still shares the handle.
        let _ = self.0.unlock();
    }
}

impl Disk for RealDisk {
    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn length(&self, file: &Path) -> io::Result<u64> {
        Ok(fs::metadata(file)?.len())
    }

    fn read(&self, file: &Path, position: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut file = File::open(file)?;
        let length = length.min(file.metadata()?.len().saturating_sub(position));
        let mut bytes = Vec::with_capacity(length as usize);
        file.seek(SeekFrom::Start(position))?;
        file.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn append(&self, file: &Path, bytes: &[u8]) -> io::Result<()> {
        let mode = mode_of_parent(file)? & 0o666;
        File::options().append(true).create(true).mode(mode).open(file)?.write_all(bytes)
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        if replace {
            return fs::rename(from, to);
        }
        let mut from = tempfile::TempPath::try_from_path(from)?;
        from.disable_cleanup(true);
        from.persist_noclobber(to).map_err(|failure| failure.error)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        if path.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }
    }

    fn create_folder(&self, folder: &Path, is_private: bool) -> io::Result<()> {
        let mode = if is_private { 0o700 } else { mode_of_parent(folder)? };
        DirBuilder::new().mode(mode).create(folder)
    }

    fn lock(&self, folder: &Path) -> io::Result<Box<dyn Debug + Send + Sync>> {
        let handle = File::open(folder)?;
        match handle.try_lock() {
            Ok(()) => Ok(Box::new(Flock(handle))),
            Err(TryLockError::WouldBlock) => Err(io::ErrorKind::WouldBlock.into()),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn birthmark(&self, folder: &Path) -> io::Result<String> {
        let metadata = fs::metadata(folder)?;
        let born = metadata.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        Ok(format!("{}.{}", metadata.ino(), born.unwrap_or_default().as_nanos()))
    }

    fn device(&self, path: &Path) -> io::Result<u64> {
        Ok(fs::metadata(path)?.dev())
    }
}

/// The process's umask still applies to it.
fn mode_of_parent(path: &Path) -> io::Result<u32> {
    Ok(fs::metadata(path.parent().unwrap_or(path))?.mode() & 0o777 | 0o700)
}
