//! Writing many small files as few.

use std::collections::BTreeSet;

use crate::files::bundle::{self, Member};
use crate::files::pack::LARGE;
use crate::files::{Cargo, Name};
use crate::shelf::Shelf;
use crate::{Error, Result};

/// From this many missing commits or exact packs on, they travel in bundles.
const MANY: usize = 32;

/// Takes the files of one cargo in order of their commits, and puts them on a shelf: in bundles where there are
/// enough, and otherwise each on its own. A commit appears only once its packs are durable.
pub(crate) struct Outbox<'a> {
    shelf: &'a Shelf,
    /// The fewest units that are worth a bundle.
    least: usize,
    /// Whether a file takes the place of one that is there.
    replaces: bool,
    waiting: Vec<Vec<Member>>,
    waiting_bytes: u64,
    /// The files that it has written, or found there already.
    pub written: BTreeSet<Name>,
    pub bytes: u64,
}

impl<'a> Outbox<'a> {
    /// For files that a transfer has found to be missing.
    pub fn sending(shelf: &'a Shelf) -> Self {
        Self { least: MANY, replaces: false, ..Self::repacking(shelf) }
    }

    /// For files that are on the shelf already.
    pub fn repacking(shelf: &'a Shelf) -> Self {
        Self {
            shelf,
            least: 2,
            replaces: true,
            waiting: Vec::new(),
            waiting_bytes: 0,
            written: BTreeSet::new(),
            bytes: 0,
        }
    }

    /// Adds a unit: one file, or a commit and then its small packs of the view.
    pub fn add(&mut self, unit: Vec<Member>) -> Result<()> {
        let bytes: u64 = unit.iter().map(|(_, bytes)| bytes.len() as u64).sum();
        let previous = self.waiting.last().and_then(|unit| unit.first()).map(|(name, _)| *name);
        let (follows, can_wait) = match unit.first() {
            Some((Name::Commit(commit), _)) => (previous == Some(Name::Commit(commit - 1)), true),
            Some((name, _)) => (true, name.cargo() != Some(Cargo::Commits) && bytes < LARGE),
            None => return Ok(()),
        };
        if !can_wait {
            return self.put(&unit, self.replaces);
        } else if !follows {
            self.flush()?;
        }
        self.waiting.push(unit);
        self.waiting_bytes += bytes;
        if self.waiting_bytes >= bundle::FULL { self.flush() } else { Ok(()) }
    }

    /// Writes all that is waiting, durably.
    pub fn flush(&mut self) -> Result<()> {
        let units = std::mem::take(&mut self.waiting);
        self.waiting_bytes = 0;
        match units.first().and_then(|unit| unit[0].0.cargo()).filter(|_| units.len() >= self.least) {
            Some(cargo) => self.put(
                &[bundle::make(cargo, units.into_iter().flatten().collect(), &self.shelf.folder.path(""))?],
                true,
            ),
            None => units.iter().try_for_each(|unit| self.put(unit, self.replaces)),
        }
    }

    /// Writes files at once, each on its own, last first, and each durably before the next.
    pub fn put(&mut self, files: &[Member], replace: bool) -> Result<()> {
        for (name, bytes) in files.iter().rev() {
            let is_new = self.shelf.put(*name, bytes, replace)?;
            // A commit that is there already is either this one, sent by an attempt whose answer was lost, or
            // another machine's.
            if let (false, Name::Commit(commit)) = (is_new, name)
                && self.shelf.read(*name, 0, u64::MAX)?.as_ref() != Some(bytes)
            {
                return Err(Error::Forked(*commit));
            }
            self.shelf.folder.sync()?;
            self.written.insert(*name);
            self.bytes += bytes.len() as u64;
        }
        Ok(())
    }
}
