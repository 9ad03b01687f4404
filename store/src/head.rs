//! The head: a hidden second copy of the last commit, in the folder that the writer writes to.
//!
//! No later commit names the last one. If that were lost, the writer could not tell that it had been made, nor what
//! the next one has to follow, and so would fork from every copy that has it.
//!
//! The head moves only once the commit is durable, and is not synced itself. So a crash may leave it behind or without
//! its bytes, which means nothing, and never ahead.

use crate::error::At;
use crate::files::{Name, commit};
use crate::folder::Folder;
use crate::listing::Listing;
use crate::shelf::Shelf;
use crate::{Chain, Result};

const PREFIX: &str = ".head-";

fn file_name(commit: u64) -> String {
    format!("{PREFIX}{commit}")
}

impl Listing {
    /// The last commit that the head tells of.
    pub fn head(&self) -> Option<u64> {
        self.hidden.iter().filter_map(|file| file.strip_prefix(PREFIX)?.parse().ok()).max()
    }
}

impl Shelf {
    /// The head's bytes, if they are a sound copy of this file.
    pub fn in_head(&self, name: Name) -> Result<Option<Vec<u8>>> {
        let Some(head) = self.listing().head().filter(|head| name == Name::Commit(*head)) else {
            return Ok(None);
        };
        let bytes = self.folder.read(&file_name(head), 0, u64::MAX)?;
        Ok(bytes.filter(|bytes| commit::number_of(bytes) == Some(head)))
    }
}

impl Chain {
    /// Whether its commits only came here from another copy. A writer of format 1 left no sign, so it may be this one.
    pub fn is_written_elsewhere(&self) -> bool {
        self.index.additions.is_some() && self.shelf.listing().head().is_none()
    }

    /// Makes this a copy that the writer writes to, durably.
    pub(crate) fn claim(&self) -> Result<()> {
        if self.shelf.listing().head().is_some() {
            return Ok(());
        }
        self.put_hidden(file_name(self.commits()))
    }

    /// Brings a head that a crash, a pull or a prune has outdated up to the last commit. The caller holds the lock.
    pub(crate) fn renew_head(&self) -> Result<()> {
        let last = self.commits();
        if self.problem.is_some() || self.shelf.listing().head().is_none_or(|head| head > last) {
            return Ok(());
        }
        let due =
            if self.runs.shows(last) { self.shelf.sound(Name::Commit(last))? } else { Some(Vec::new()) };
        match due {
            Some(due) if self.directory.read(&file_name(last), 0, u64::MAX)?.as_ref() != Some(&due) => {
                // A killed writer may not have made the commit durable.
                self.directory.sync()?;
                self.move_head(&due)
            }
            _ => Ok(()),
        }
    }

    /// Makes the head these bytes of the last commit. It is renamed first, so that there is always one.
    pub(crate) fn move_head(&self, bytes: &[u8]) -> Result<()> {
        let directory = &self.directory;
        let new = file_name(self.commits());
        let hidden = self.shelf.listing().hidden.clone();
        for old in hidden.iter().filter(|file| file.starts_with(PREFIX) && **file != new) {
            directory.disk.rename(&directory.path(old), &directory.path(&new), true).at(&directory.path)?;
            self.shelf.note(|listing| {
                listing.hidden.retain(|file| file != old && *file != new);
                listing.hidden.push(new.clone());
            });
        }
        let staged = directory.stage();
        staged.append(bytes)?;
        staged.publish(&new, true).map(drop)
    }
}
