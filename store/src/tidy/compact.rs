use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::Serialize;

use super::{Scope, index, keep_spares, sweep};
use crate::files::bundle::FULL;
use crate::files::pack::LARGE;
use crate::files::{Cargo, Name};
use crate::folder::Folder;
use crate::{Chain, Layer, Observer, Result, Store};

/// What [`Store::compact`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Compacted {
    /// The number of files that the store had.
    pub files_before: u64,
    /// The number that it has now.
    pub files: u64,
    /// Their size before.
    pub bytes_before: u64,
    /// Their size now.
    pub bytes: u64,
}

/// Files that are to become one bundle.
struct Group {
    commits: RangeInclusive<u64>,
    files: Vec<Name>,
    bytes: u64,
    has_bundle: bool,
}

impl Store {
    /// Gathers small commits into few files. The commits stay the same, byte for byte, so readers go on
    /// and nothing is replicated again. A chain that another process is writing is left, with a notice.
    pub fn compact(&mut self, observer: &dyn Observer) -> Result<Compacted> {
        self.despite_damage(observer, |store| store.compact_once(observer))
    }

    fn compact_once(&mut self, observer: &dyn Observer) -> Result<Compacted> {
        let (writers, _locks) = self.lock_all(observer)?;
        let (files_before, bytes_before) = (self.files(), self.bytes()?);
        for chain in writers.iter().map(|writer| &self.chains[writer]) {
            index(chain)?;
            sweep(chain, Scope::Dropped)?;
            keep_spares(chain, |_| true)?;
            for group in [Cargo::Commits, Cargo::Exact].into_iter().map(|cargo| groups(chain, cargo)) {
                for Group { files, .. } in group?.into_iter().filter(Group::is_worth_writing) {
                    observer.step(0)?;
                    chain.shelf.repack(&files, |_| true)?;
                }
            }
        }
        Ok(Compacted { files_before, files: self.files(), bytes_before, bytes: self.bytes()? })
    }

    /// The number of the store's files.
    pub fn files(&self) -> u64 {
        self.chains().map(|chain| chain.shelf.listing().names.len() as u64).sum()
    }
}

/// A bundle joins the next only once that has grown to half its size. So a byte is rewritten a logarithmic
/// number of times, and only a logarithmic number of bundles are small.
fn groups(chain: &Chain, cargo: Cargo) -> Result<Vec<Group>> {
    let mut runs: Vec<Group> = Vec::new();
    for next in pieces(chain, cargo)? {
        let joins = |last: &&mut Group| last.overlaps(&next) || (!last.has_bundle && last.fits(&next, cargo));
        match runs.last_mut().filter(joins) {
            Some(last) => last.absorb(next),
            None => runs.push(next),
        }
    }
    let mut groups: Vec<Group> = Vec::new();
    for mut next in runs {
        while let Some(mut last) =
            groups.pop_if(|last| last.fits(&next, cargo) && last.bytes <= 2 * next.bytes)
        {
            last.absorb(next);
            next = last;
        }
        groups.push(next);
    }
    Ok(groups)
}

/// Each bundle, and each commit's small files, in order. The last commit stays a file of its own: a push learns
/// from it where the chain has got to, and a clone's next commit collides with the one after it.
fn pieces(chain: &Chain, cargo: Cargo) -> Result<Vec<Group>> {
    let (listing, all) = (chain.shelf.listing(), 1..=chain.commits().saturating_sub(1));
    let layer = if cargo == Cargo::Exact { Layer::Exact } else { Layer::View };
    let commits = listing.commits(all.clone()).filter(|_| layer == Layer::View).map(Name::Commit);
    let bundles = listing.bundles(cargo, all.clone()).map(Name::Bundle);
    let mut pieces = BTreeMap::new();
    for name in commits.chain(listing.packs(layer, all).copied()).chain(bundles) {
        let bytes = chain.directory.length(&name.to_string())?.unwrap_or(0);
        let (commits, has_bundle) = match name {
            Name::Bundle(bundle) => (bundle.commits(), true),
            Name::Pack(..) if bytes >= LARGE => continue,
            _ if !chain.runs.shows(name.commit()) => continue,
            _ => (name.commit()..=name.commit(), false),
        };
        let key = (*commits.start(), has_bundle.then_some(name));
        let piece = pieces.entry(key).or_insert(Group { commits, files: Vec::new(), bytes: 0, has_bundle });
        piece.files.push(name);
        piece.bytes += bytes;
    }
    Ok(pieces.into_values().collect())
}

impl Group {
    /// As after a compaction that was cut off, or in a copy that rsync has brought old and new files to.
    fn overlaps(&self, next: &Self) -> bool {
        next.commits.start() <= self.commits.end()
    }

    fn fits(&self, next: &Self, cargo: Cargo) -> bool {
        let follows = cargo == Cargo::Exact || *next.commits.start() == self.commits.end() + 1;
        follows && self.bytes + next.bytes <= FULL
    }

    fn absorb(&mut self, next: Self) {
        self.commits = *self.commits.start()..=*self.commits.end().max(next.commits.end());
        self.files.extend(next.files);
        self.bytes += next.bytes;
        self.has_bundle |= next.has_bundle;
    }

    fn is_worth_writing(&self) -> bool {
        self.files.len() > 1 && (self.has_bundle || self.commits.start() < self.commits.end())
    }
}
