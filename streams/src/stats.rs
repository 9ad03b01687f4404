//! What streams hold and what they cost.

use std::collections::BTreeMap;
use std::fmt;

use ripplestream_store::Stream;
use serde::Serialize;

use crate::text::{count, grouped, percent, rounded, saved, size};

/// The figures of a store, or of one write to it. It displays as a short summary.
#[derive(Clone, Debug, Default, PartialEq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Stats {
    /// All streams together. Its `bytes_stored` is the exact size of the files.
    #[serde(flatten)]
    pub total: Figures,
    /// Each stream.
    pub streams: Vec<StreamStats>,
    /// What a write did with items that their streams had already.
    #[serde(flatten)]
    pub merged: Merged,
    /// How a write could have saved more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    #[serde(skip)]
    nouns: Nouns,
}

/// What a write did with items whose times their streams had already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Merged {
    /// Those that it left out, as repeats, as deleted, or in favour of the stored ones.
    pub skipped: u64,
    /// Those that had other values than the stored ones.
    pub conflicts: u64,
    /// The stored items that it changed.
    pub corrected: u64,
}

impl std::ops::AddAssign for Merged {
    fn add_assign(&mut self, other: Self) {
        self.skipped += other.skipped;
        self.conflicts += other.conflicts;
        self.corrected += other.corrected;
    }
}

/// What figures call the things that they count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Nouns {
    /// What a stream is made of, such as "row".
    pub item: &'static str,
    /// What may become a link, such as "streamlet".
    pub unit: &'static str,
}

impl Default for Nouns {
    fn default() -> Self {
        Self { item: "item", unit: "item" }
    }
}

/// One stream's figures. Where streams share a record, its links and bytes are divided by their rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct StreamStats {
    /// The stream's name, without the writer's.
    pub name: String,
    /// The writer's name.
    pub writer: String,
    /// `series`, `video`, `files`, or a plugin's own kind.
    pub kind: String,
    /// The number of items that it has had and that are not here, because they were pruned or lost.
    pub pruned: u64,
    /// The number that were deleted. Its `items` leaves those out too.
    pub deleted: u64,
    /// The least time of a series in ISO 8601, rounded down to the second.
    pub first_time: Option<String>,
    /// The greatest.
    pub last_time: Option<String>,
    /// The unit of each column that has one.
    pub units: BTreeMap<String, String>,
    /// Its tags.
    pub tags: BTreeMap<String, String>,
    /// Its `bytes_stored` leaves out the commit files.
    #[serde(flatten)]
    pub figures: Figures,
}

/// What was written, what that costs, and what was lost.
#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Figures {
    /// Rows, frames or a plugin's items.
    pub items: u64,
    /// Streamlets, frames or items that could have become links.
    pub decided: u64,
    /// Those that did.
    pub linked: u64,
    /// The size of the input files, or of the data in memory.
    pub bytes_in: u64,
    /// The size in the store.
    pub bytes_stored: u64,
    /// How much of that is the exact layer.
    pub bytes_exact: u64,
    /// The worst error of each column, or each measure of a frame, that has any.
    pub worst_error: BTreeMap<String, f64>,
    /// How far the total of each such column has moved, where that is known.
    #[serde(default)]
    pub totals: BTreeMap<String, Total>,
    /// Whether the original values, frames and files of footage can be read back from the store.
    pub recoverable: bool,
    /// The least and greatest second of the items, as their kind counts them.
    #[serde(skip)]
    pub seconds: Option<(i64, i64)>,
}

/// How far a column's total has moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Total {
    /// The sum of what is read, less that of what was written.
    pub moved: f64,
    /// The sum of the magnitudes that were written, in the blocks where any value moved.
    pub magnitude: f64,
    /// Whether some of those blocks have other streams too. Their figures are then divided by the rows.
    pub shared: bool,
}

impl Total {
    fn add(&mut self, other: Self) {
        self.moved += other.moved;
        self.magnitude += other.magnitude;
        self.shared |= other.shared;
    }

    /// The move as a share of the magnitudes, such as `+0.31%`.
    pub fn describe(&self) -> String {
        let share = if self.magnitude > 0.0 { 100.0 * self.moved / self.magnitude } else { 0.0 };
        if self.moved == 0.0 || share.abs() >= 0.0005 {
            format!("{}{}%", if share > 0.0 { "+" } else { "" }, rounded(share, 2))
        } else {
            "under 0.001%".into()
        }
    }
}

impl Default for Figures {
    fn default() -> Self {
        let worst_error = BTreeMap::new();
        Self {
            items: 0,
            decided: 0,
            linked: 0,
            bytes_in: 0,
            bytes_stored: 0,
            bytes_exact: 0,
            worst_error,
            totals: BTreeMap::new(),
            recoverable: true,
            seconds: None,
        }
    }
}

impl StreamStats {
    /// Those of a stream that has had nothing besides these figures.
    pub fn new(stream: &Stream, figures: Figures) -> Self {
        let (name, writer, kind) =
            (stream.name().into(), stream.chain().writer().into(), stream.kind().into());
        Self { name, writer, kind, figures, ..Self::default() }
    }
}

impl Stats {
    /// Adds a stream.
    pub fn add(&mut self, stream: StreamStats) {
        self.total.add(&stream.figures);
        self.streams.push(stream);
    }

    /// The same figures, of items that are called so.
    #[must_use]
    pub fn of(self, nouns: Nouns) -> Self {
        Self { nouns, ..self }
    }

    /// What its items are called.
    pub fn nouns(&self) -> Nouns {
        self.nouns
    }
}

/// The figures of several writes as those of one. They must be writes to different streams.
impl std::iter::Sum for Stats {
    fn sum<I: Iterator<Item = Self>>(writes: I) -> Self {
        writes.fold(Self::default(), |mut sum, write| {
            sum.total.add(&write.total);
            sum.streams.extend(write.streams);
            sum.merged += write.merged;
            sum.nouns = write.nouns;
            sum.advice = sum.advice.or(write.advice);
            sum
        })
    }
}

impl Figures {
    pub(crate) fn add(&mut self, other: &Self) {
        self.items += other.items;
        self.decided += other.decided;
        self.linked += other.linked;
        self.bytes_in += other.bytes_in;
        self.bytes_stored += other.bytes_stored;
        self.bytes_exact += other.bytes_exact;
        self.recoverable &= other.recoverable;
        self.seconds =
            self.seconds.into_iter().chain(other.seconds).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        for (name, error) in &other.worst_error {
            // A total is known only if it is for each part.
            let is_known = !self.worst_error.contains_key(name) || self.totals.contains_key(name);
            match other.totals.get(name).filter(|_| is_known) {
                Some(total) => self.totals.entry(name.clone()).or_default().add(*total),
                None => _ = self.totals.remove(name),
            }
            self.add_error(name, *error);
        }
    }

    /// Makes the worst error of a column or a measure at least this.
    pub fn add_error(&mut self, name: &str, error: f64) {
        match self.worst_error.get_mut(name) {
            Some(worst) => *worst = worst.max(error),
            None => _ = self.worst_error.insert(name.into(), error),
        }
    }

    /// The share of what was decided about that became links, from 0 to 1.
    pub fn linked_share(&self) -> f64 {
        self.linked as f64 / self.decided.max(1) as f64
    }

    /// The worst errors in a line.
    pub fn describe_errors(&self) -> String {
        match self.worst_error.len() {
            0 if self.recoverable => "0".into(),
            0 => "not measured".into(),
            _ => listed(
                self.worst_error.iter().map(|(name, error)| format!("{} in {name}", rounded(*error, 4))),
            ),
        }
    }

    /// How far the totals moved, in a line. It is empty if none is known to have.
    pub fn describe_totals(&self) -> String {
        listed(self.totals.iter().map(|(name, total)| format!("{} in {name}", total.describe())))
    }
}

fn listed(all: impl ExactSizeIterator<Item = String>) -> String {
    const SHOWN: usize = 6;
    let more = all.len().checked_sub(SHOWN).filter(|&more| more > 0).map(|more| format!("and {more} more"));
    all.take(SHOWN).chain(more).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Figures { items, decided, linked, bytes_in, bytes_stored, recoverable, .. } = self.total;
        let Nouns { item, unit } = self.nouns;
        writeln!(f, "{} in {}", count(items, item), count(self.streams.len() as u64, "stream"))?;
        writeln!(
            f,
            "  linked       {} of {} ({})",
            grouped(linked),
            count(decided, unit),
            percent(self.total.linked_share())
        )?;
        writeln!(f, "  bytes in     {}", size(bytes_in))?;
        write!(f, "  bytes stored {}", size(bytes_stored))?;
        if bytes_stored < bytes_in {
            write!(f, " ({} saved)", saved(bytes_in, bytes_stored))?;
        }
        if self.total.bytes_exact > 0 {
            write!(f, "\n  exact layer  {} of those", size(self.total.bytes_exact))?;
        }
        if let pruned @ 1.. = self.streams.iter().map(|stream| stream.pruned).sum() {
            write!(f, "\n  pruned       {}", count(pruned, item))?;
        }
        if let deleted @ 1.. = self.streams.iter().map(|stream| stream.deleted).sum() {
            write!(f, "\n  deleted      {}", count(deleted, item))?;
        }
        writeln!(f, "\n  worst error  {}", self.total.describe_errors())?;
        if !self.total.totals.is_empty() {
            let is_shared = self.streams.len() == 1 && self.total.totals.values().any(|total| total.shared);
            let others = if is_shared { ", counting the streams that share its blocks" } else { "" };
            writeln!(f, "  totals moved {}{others}", self.total.describe_totals())?;
        }
        write!(
            f,
            "  originals    {} be recovered from the store",
            if recoverable { "can" } else { "cannot" }
        )?;
        self.advice.iter().try_for_each(|advice| write!(f, "\n{advice}"))
    }
}
