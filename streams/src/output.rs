//! Output that appears whole or not at all, and never silently in place of something else.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ripplestream_errors::{At, Error, Result};
use ripplestream_store::resolve;
use tempfile::TempDir;

/// A file or folder that is being written under a hidden name. Dropping it discards the work.
pub struct Output {
    target: PathBuf,
    workspace: TempDir,
}

impl Output {
    /// Fails if the target exists, unless it is an empty folder or may be overwritten.
    pub fn new(target: &Path, force: bool) -> Result<Self> {
        let real = resolve(target)?;
        let is_empty_folder = fs::read_dir(&real).is_ok_and(|mut entries| entries.next().is_none());
        if real.exists() && !is_empty_folder && !force {
            return Err(Error::in_file(target, "it exists; use --force to overwrite it"));
        }
        let target = real;
        if target.exists() && !target.is_file() && !target.is_dir() {
            return Err(Error::in_file(&target, "this is neither a file nor a folder"));
        }
        let parent = target.parent().unwrap_or(&target);
        fs::create_dir_all(parent).at(parent)?;
        let workspace = scratch_in(parent)?;
        Ok(Self { target, workspace })
    }

    /// Where to create the file or folder. It has the target's name, and so its extension.
    pub fn path(&self) -> PathBuf {
        self.workspace.path().join(self.target.file_name().unwrap_or("output".as_ref()))
    }

    /// Makes it a file with these bytes, and puts that in place.
    pub fn write(self, bytes: impl AsRef<[u8]>) -> Result<()> {
        fs::write(self.path(), bytes).at(&self.target)?;
        self.finish()
    }

    /// Puts the work in place. Into a folder that exists, it moves the files and deletes no others.
    pub fn finish(self) -> Result<()> {
        merge(&self.path(), &self.target)
    }
}

/// A hidden folder that only its owner can enter, and that is deleted when it is dropped.
pub fn scratch_in(parent: &Path) -> Result<TempDir> {
    let private = Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix(".ripplestream-").permissions(private).tempdir_in(parent).at(parent)
}

/// As [`scratch_in`], among the system's temporary files.
pub fn scratch() -> Result<TempDir> {
    scratch_in(&std::env::temp_dir())
}

fn merge(work: &Path, target: &Path) -> Result<()> {
    // A file that is overwritten stays as private as it was.
    if let Some(old) = target.metadata().ok().filter(|old| old.is_file() && work.is_file()) {
        fs::set_permissions(work, Permissions::from_mode(old.permissions().mode() & 0o777)).at(target)?;
    }
    if !(work.is_dir() && target.is_dir()) {
        return fs::rename(work, target).at(target);
    }
    for entry in fs::read_dir(work).at(work)? {
        let name = entry.at(work)?.file_name();
        merge(&work.join(&name), &target.join(&name))?;
    }
    Ok(())
}

/// A store's folder holds nothing but the store.
pub fn refuse_inside(store: &Path, output: &Path) -> Result<()> {
    if resolve(output)?.starts_with(resolve(store)?) {
        return Err(Error::Usage(format!("{} is inside the store; choose another place", output.display())));
    }
    Ok(())
}
