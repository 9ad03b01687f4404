//! The names of a writer's files.
//!
//! As text they sort by commit, with data before the commit that names it. So a tool that copies in order
//! copies safely, and one listing of a bucket from a known commit shows all that is newer.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::{Layer, RecordId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Name {
    Commit(u64),
    /// The name depends on the content, so a commit that is abandoned and made again cannot give one name
    /// to two different files.
    Pack(PackId, u64),
    /// A record that has outlived its commit.
    Record(RecordId),
    /// What the commits up to this one add up to.
    Index(u64),
    Bundle(BundleName),
    /// What a run of small commits held, coded again.
    Fold(FoldName),
    /// An empty file that says that the commits before this one may have been pruned.
    Start(u64),
    /// An empty file that says why files of the commits from one to another may not be here.
    Mark(Mark, u64, u64),
}

/// A mark excuses a file and hides none, so it does no harm in a copy that has the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Mark {
    /// Files may be damaged or missing, and no copy at hand had them.
    Lost,
    /// Packs may have been deleted with a stream, or folded. The records that are still needed have files of their own.
    Purged,
}

impl Mark {
    fn prefix(self) -> &'static str {
        match self {
            Self::Lost => "lost-",
            Self::Purged => "purged-",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct PackId {
    pub layer: Layer,
    pub commit: u64,
    /// Its place among the commit's packs.
    pub index: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BundleName {
    pub cargo: Cargo,
    pub last: u64,
    pub first: u64,
    pub hash: u64,
}

/// A fold stands for a power of two of commits, and starts after a multiple of that. So two folds of any copies are
/// either apart, or one has all that the other has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FoldName {
    pub last: u64,
    pub first: u64,
    pub hash: u64,
}

impl FoldName {
    /// The fewest and the most commits that compaction folds. What a prune leaves of a fold may have fewer.
    pub const LEAST: u64 = 16;
    pub const MOST: u64 = 1 << 16;

    fn new(first: u64, last: u64, hash: u64) -> Option<Self> {
        let count = last.checked_sub(first)? + 1;
        let fits = count.is_power_of_two() && count <= Self::MOST;
        (fits && last.is_multiple_of(count)).then_some(Self { last, first, hash })
    }

    pub fn commits(&self) -> RangeInclusive<u64> {
        self.first..=self.last
    }

    pub fn count(&self) -> u64 {
        self.last - self.first + 1
    }

    /// The commit that its records count as being of.
    pub fn middle(&self) -> u64 {
        self.last - self.count() / 2
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.first <= other.first && other.last <= self.last
    }
}

/// What a bundle holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Cargo {
    /// Every commit of its range, and their small packs of the view.
    Commits,
    Exact,
    Records,
}

impl BundleName {
    pub fn commits(&self) -> RangeInclusive<u64> {
        self.first..=self.last
    }

    pub fn may_hold(&self, name: &Name) -> bool {
        name.cargo() == Some(self.cargo) && self.commits().contains(&name.commit())
    }
}

impl Name {
    /// Other names, such as those of rsync's unfinished files, are not the store's.
    pub fn parse(text: &str) -> Option<Self> {
        let number = |digits: &str| digits.parse().ok().filter(|number| digits.len() == 12 && *number > 0);
        let hash = |digits: &str| u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 16);
        if let Some(first) = text.strip_prefix("start-") {
            return number(first).map(Self::Start);
        }
        for mark in [Mark::Lost, Mark::Purged] {
            if let Some(range) = text.strip_prefix(mark.prefix()) {
                let (first, last) = range.split_once('-')?;
                return Some(Self::Mark(mark, number(first)?, number(last)?));
            }
        }
        let (stem, extension) = text.split_once('.')?;
        let mut parts = stem.split('-');
        let (commit, second, third) = (number(parts.next()?)?, parts.next(), parts.next());
        let pack =
            |layer| Some(Self::Pack(PackId { layer, commit, index: second?.parse().ok()? }, hash(third?)?));
        let bundle = |cargo| {
            let first = number(second?).filter(|first| *first <= commit)?;
            Some(Self::Bundle(BundleName { cargo, last: commit, first, hash: hash(third?)? }))
        };
        match (extension, second, third, parts.next()) {
            (.., Some(_)) => None,
            ("commit", None, ..) => Some(Self::Commit(commit)),
            ("index", None, ..) => Some(Self::Index(commit)),
            ("record", Some(index), None, _) => RecordId::new(commit, index.parse().ok()?).map(Self::Record),
            ("pack", ..) => pack(Layer::View),
            ("exact", ..) => pack(Layer::Exact),
            ("commits", ..) => bundle(Cargo::Commits),
            ("exacts", ..) => bundle(Cargo::Exact),
            ("records", ..) => bundle(Cargo::Records),
            ("fold", ..) => FoldName::new(number(second?)?, commit, hash(third?)?).map(Self::Fold),
            _ => None,
        }
    }

    /// The last commit that the file belongs to.
    pub fn commit(&self) -> u64 {
        match *self {
            Self::Commit(commit) | Self::Index(commit) | Self::Start(commit) => commit,
            Self::Mark(.., last) => last,
            Self::Pack(pack, _) => pack.commit,
            Self::Record(record) => record.commit(),
            Self::Bundle(bundle) => bundle.last,
            Self::Fold(fold) => fold.last,
        }
    }

    pub fn pack(&self) -> Option<PackId> {
        if let Self::Pack(pack, _) = self { Some(*pack) } else { None }
    }

    /// The kind of bundle that may hold the file.
    pub fn cargo(&self) -> Option<Cargo> {
        match self {
            Self::Commit(_) | Self::Pack(PackId { layer: Layer::View, .. }, _) => Some(Cargo::Commits),
            Self::Pack(..) => Some(Cargo::Exact),
            Self::Record(_) => Some(Cargo::Records),
            _ => None,
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Commit(commit) => write!(f, "{commit:012}.commit"),
            Self::Index(commit) => write!(f, "{commit:012}.index"),
            Self::Record(record) => write!(f, "{:012}-{}.record", record.commit(), record.index()),
            Self::Start(commit) => write!(f, "start-{commit:012}"),
            Self::Mark(mark, first, last) => write!(f, "{}{first:012}-{last:012}", mark.prefix()),
            Self::Pack(PackId { layer, commit, index }, hash) => {
                let extension = if layer == Layer::View { "pack" } else { "exact" };
                write!(f, "{commit:012}-{index}-{hash:016x}.{extension}")
            }
            Self::Fold(FoldName { last, first, hash }) => {
                write!(f, "{last:012}-{first:012}-{hash:016x}.fold")
            }
            Self::Bundle(BundleName { cargo, last, first, hash }) => {
                let extension = ["commits", "exacts", "records"][cargo as usize];
                write!(f, "{last:012}-{first:012}-{hash:016x}.{extension}")
            }
        }
    }
}
