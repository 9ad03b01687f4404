//! The steps that make a change durable, and the lock that keeps a chain to one writer.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::Path;

use crate::error::At;
use crate::layout::Layout;
use crate::{Error, Result};

/// The kernel's lock on a writer's folder. It ends with the process, so it is never stale.
#[derive(Debug)]
pub(crate) struct Lock {
    handle: File,
    layout: Layout,
}

impl Lock {
    pub fn take(layout: &Layout) -> Result<Self> {
        create_folder(&layout.folder)?;
        let handle = File::open(&layout.folder).at(&layout.folder)?;
        match handle.try_lock() {
            Ok(()) => Ok(Self { handle, layout: layout.clone() }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked(layout.folder.clone())),
            Err(TryLockError::Error(error)) => Err(error).at(&layout.folder),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Only empty folders go: a writer that committed nothing leaves no trace.
        for folder in [&self.layout.packs(), &self.layout.commits(), &self.layout.folder] {
            let _ = fs::remove_dir(folder);
        }
        // Closing is not enough while a forked child still shares the handle.
        let _ = self.handle.unlock();
    }
}

/// Creates a folder and its missing parents, so that they survive a power cut.
pub(crate) fn create_folder(folder: &Path) -> Result<()> {
    let absent: Vec<&Path> = folder.ancestors().take_while(|path| !path.exists()).collect();
    fs::create_dir_all(folder).at(folder)?;
    absent.iter().filter_map(|path| path.parent()).try_for_each(sync_folder)
}

pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    File::open(folder).and_then(|handle| handle.sync_all()).at(folder)
}

/// Gives `path` these bytes, whole or not at all, and never in place of another file.
/// The name is durable once its folder is synced.
pub(crate) fn publish(staging: &Path, path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = tempfile::Builder::new().make_in(staging, |path| File::create_new(path)).at(staging)?;
    file.write_all(bytes).and_then(|()| file.as_file().sync_all()).at(path)?;
    file.persist_noclobber(path).map_err(|failure| failure.error).at(path)?;
    Ok(())
}
