//! What streams hold and what they cost.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use bytesize::ByteSize;
use ripplestream_store::{Chain, Commit, Layer, Record, RecordId, Segment, StreamId};
use serde::Serialize;

use crate::tally::Tally;
use crate::{Result, Store, Stream};

/// The figures of a store, or of one write to it. It displays as a short summary.
#[derive(Clone, Debug, Default, PartialEq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Stats {
    /// All streams together. Its `bytes_stored` is the exact size of the files.
    #[serde(flatten)]
    pub total: Figures,
    /// Each stream.
    pub streams: Vec<StreamStats>,
    /// How a write could have saved more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

/// One stream's figures. Where streams share a record, its links and bytes are divided by their rows.
#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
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
    /// Whether the original values, frames and files of footage can be read back from the store.
    pub recoverable: bool,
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
            recoverable: true,
        }
    }
}

/// The figures of every stream in a store. It reads the commits, and next to no records.
pub fn stats(store: &Store) -> Result<Stats> {
    let (mut stats, mut streams) = (Stats::default(), store.streams().peekable());
    for chain in store.chains() {
        let mut sums = Sums::default();
        chain.commits_after(0).try_for_each(|commit| sums.add(chain, &*commit?, |_| true))?;
        while let Some(stream) = streams.next_if(|stream| stream.chain().writer() == chain.writer()) {
            let figures = sums.of(&stream);
            #[cfg(feature = "video")]
            let figures = figures.allowing_for_first_format(&stream);
            stats.add(&stream, figures.clone(), stream.items().saturating_sub(figures.items));
        }
    }
    stats.total.bytes_stored = store.bytes()?;
    stats.total.recoverable &= store.chains().all(|chain| chain.losses().is_empty());
    Ok(stats)
}

/// The figures of one chain's streams, added up commit by commit.
#[derive(Default)]
pub(crate) struct Sums {
    figures: BTreeMap<StreamId, Figures>,
    /// A record that has no rows of its own to divide by counts toward the first stream that needs it.
    counted: HashSet<RecordId>,
}

/// What the segments that share a record need to know of it.
struct Shared {
    record: Arc<Record>,
    tally: Tally,
    is_here: bool,
}

impl Sums {
    /// Only the records that are `is_own` count toward the bytes.
    pub fn add(&mut self, chain: &Chain, commit: &Commit, is_own: impl Fn(RecordId) -> bool) -> Result<()> {
        self.add_each(chain, commit, is_own, |_, _, _| ())
    }

    /// As [`add`](Self::add), and tells `each` what every segment of the view costs.
    pub fn add_each(
        &mut self,
        chain: &Chain,
        commit: &Commit,
        is_own: impl Fn(RecordId) -> bool,
        mut each: impl FnMut(StreamId, &Segment, u64),
    ) -> Result<()> {
        for (stream, input) in commit.inputs() {
            self.figures.entry(*stream).or_default().bytes_in += input.bytes;
        }
        // An altered segment is recoverable if the exact layer's segments follow it.
        let (mut records, mut altered) = (HashMap::new(), HashSet::new());
        for (stream, segment) in commit.segments().iter().filter(|(stream, _)| chain.has_stream(*stream)) {
            let figures = self.figures.entry(*stream).or_default();
            let before = figures.bytes_stored;
            let Shared { record, tally, is_here } = match records.entry(segment.record) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let (record, tally) = (chain.record(segment.record)?, Tally::of(chain, segment.record)?);
                    let needs = record.needs.iter().filter(|&&id| is_own(id) && self.counted.insert(id));
                    for &need in needs.take_while(|_| record.layer == Layer::View) {
                        figures.bytes_stored += chain.record(need)?.length;
                    }
                    self.counted.insert(segment.record);
                    let is_here = record.layer == Layer::View || chain.holds(segment.record)?;
                    unknown.insert(Shared { record, tally, is_here })
                }
            };
            // Rounding at both ends makes the shares of a record add up to the whole.
            let up_to =
                |total: u64, item: u64| u128::from(total) * u128::from(item) / u128::from(tally.items.max(1));
            let share =
                |total| (up_to(total, segment.offset + segment.items) - up_to(total, segment.offset)) as u64;
            let bytes = if *is_here { share(record.length) } else { 0 };
            figures.bytes_stored += bytes;
            if record.layer == Layer::Exact {
                figures.bytes_exact += bytes;
                figures.recoverable &= *is_here;
                altered.remove(stream);
            } else if segment.track == 0 {
                figures.items += segment.items;
                figures.decided += share(tally.decided);
                figures.linked += share(tally.linked);
                tally.errors.iter().for_each(|(name, error)| figures.add_error(name, *error));
                figures.recoverable &= !altered.remove(stream);
                altered.extend(tally.altered.then_some(*stream));
            } else if tally.altered {
                // An input whose file was not kept.
                tally.errors.iter().for_each(|(name, error)| figures.add_error(name, *error));
                figures.recoverable = false;
            }
            if record.layer == Layer::View {
                each(*stream, segment, figures.bytes_stored - before);
            }
        }
        altered.into_iter().for_each(|stream| self.figures.entry(stream).or_default().recoverable = false);
        Ok(())
    }

    pub fn has(&self, stream: &Stream) -> bool {
        self.figures.contains_key(&stream.id())
    }

    pub fn of(&self, stream: &Stream) -> Figures {
        self.figures.get(&stream.id()).cloned().unwrap_or_default()
    }
}

impl Stats {
    pub(crate) fn add(&mut self, stream: &Stream, figures: Figures, pruned: u64) {
        self.total.add(&figures);
        let (name, writer, kind) =
            (stream.name().into(), stream.chain().writer().into(), stream.kind().into());
        self.streams.push(StreamStats { name, writer, kind, pruned, figures });
    }

    /// What to call the streams' items, and what is decided about, when the streams are of one kind.
    pub(crate) fn nouns(&self) -> (&str, &str) {
        let all = |kind: &str| self.streams.iter().all(|stream| stream.kind == kind);
        match (all("series"), all("video")) {
            (true, false) => ("row", "streamlet"),
            (false, true) => ("frame", "frame"),
            (false, false) if all(crate::snapshot::KIND) => ("snapshot", "chunk"),
            _ => ("item", "item"),
        }
    }
}

/// The figures of several writes as those of one. They must be writes to different streams.
impl std::iter::Sum for Stats {
    fn sum<I: Iterator<Item = Self>>(writes: I) -> Self {
        writes.fold(Self::default(), |mut sum, write| {
            sum.total.add(&write.total);
            sum.streams.extend(write.streams);
            sum.advice = sum.advice.or(write.advice);
            sum
        })
    }
}

impl Figures {
    /// The first format kept a video's frames and sound and never its file, and its commits do not say so.
    #[cfg(feature = "video")]
    fn allowing_for_first_format(mut self, stream: &Stream) -> Self {
        if self.recoverable && stream.kind() == "video" && crate::video::predates_files(stream) {
            self.recoverable = false;
            self.add_error(crate::video::TOTAL, 0.0);
        }
        self
    }

    fn add(&mut self, other: &Self) {
        self.items += other.items;
        self.decided += other.decided;
        self.linked += other.linked;
        self.bytes_in += other.bytes_in;
        self.bytes_stored += other.bytes_stored;
        self.bytes_exact += other.bytes_exact;
        self.recoverable &= other.recoverable;
        other.worst_error.iter().for_each(|(name, error)| self.add_error(name, *error));
    }

    fn add_error(&mut self, name: &str, error: f64) {
        match self.worst_error.get_mut(name) {
            Some(worst) => *worst = worst.max(error),
            None => _ = self.worst_error.insert(name.into(), error),
        }
    }

    /// The worst errors in a line.
    pub(crate) fn describe_errors(&self) -> String {
        const SHOWN: usize = 6;
        let describe = |(name, error): (&String, &f64)| format!("{} in {name}", rounded(*error, 4));
        let listed = self.worst_error.iter().take(SHOWN).map(describe).collect::<Vec<_>>().join(", ");
        match self.worst_error.len() {
            0 if self.recoverable => "0".into(),
            0 => "not measured".into(),
            1..=SHOWN => listed,
            all => format!("{listed}, and {} more", all - SHOWN),
        }
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Figures { items, decided, linked, bytes_in, bytes_stored, recoverable, .. } = self.total;
        let (item, unit) = self.nouns();
        writeln!(f, "{} in {}", count(items, item), count(self.streams.len() as u64, "stream"))?;
        writeln!(
            f,
            "  linked       {} of {} ({})",
            grouped(linked),
            count(decided, unit),
            percent(linked as f64 / decided.max(1) as f64)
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
        writeln!(f, "\n  worst error  {}", self.total.describe_errors())?;
        write!(
            f,
            "  originals    {} be recovered from the store",
            if recoverable { "can" } else { "cannot" }
        )?;
        self.advice.iter().try_for_each(|advice| write!(f, "\n{advice}"))
    }
}

pub(crate) fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

/// The share of the bytes that is saved. It is rounded down, so that it never claims 100%.
pub(crate) fn saved(bytes_in: u64, bytes_stored: u64) -> String {
    let hundredths =
        (10_000 * (i128::from(bytes_in) - i128::from(bytes_stored))).div_euclid(bytes_in.max(1).into());
    format!("{:.2}%", hundredths as f64 / 100.0)
}

/// A share from 0 to 1. Only all is 100%.
pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", if share < 1.0 { (100.0 * share).min(99.9) } else { 100.0 })
}

/// A number with this many significant digits.
pub(crate) fn rounded(number: f64, digits: usize) -> f64 {
    format!("{number:.*e}", digits - 1).parse().unwrap_or(number)
}

/// A number for people: rounded, and with an exponent if it would be long without one.
pub(crate) fn short(number: f64, digits: usize) -> String {
    match rounded(number, digits) {
        0.0 => "0".into(),
        plain if (1e-4..1e9).contains(&plain.abs()) => plain.to_string(),
        long => format!("{long:e}"),
    }
}

/// "1 row", "1,200 rows".
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub(crate) fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}
