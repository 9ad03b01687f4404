//! What streams hold and what they cost.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use bytesize::ByteSize;
use ripplestream_store::{Chain, Input, RecordId, Segment};
use serde::Serialize;

use crate::tally::Tally;
use crate::{Result, Store, Stream};

/// The figures of a store, or of one write to it. It displays as a short summary.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// All streams together. Its `bytes_stored` is the exact size of the files.
    #[serde(flatten)]
    pub total: Figures,
    /// Each stream.
    pub streams: Vec<StreamStats>,
}

/// One stream's figures. Where streams share a record, its links and bytes are divided by their rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StreamStats {
    /// The stream's name, without the writer's.
    pub name: String,
    /// The writer's name.
    pub writer: String,
    /// `series`, `video`, or a plugin's own kind.
    pub kind: String,
    /// Its `bytes_stored` leaves out the commit files.
    #[serde(flatten)]
    pub figures: Figures,
}

/// What was written, what that costs, and what was lost.
#[derive(Clone, Debug, PartialEq, Serialize)]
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
    /// The worst error of each column, or each measure of a frame, that has any.
    pub worst_error: BTreeMap<String, f64>,
    /// Whether the original values and pictures can be read back from the store.
    pub recoverable: bool,
}

impl Default for Figures {
    fn default() -> Self {
        let worst_error = BTreeMap::new();
        Self { items: 0, decided: 0, linked: 0, bytes_in: 0, bytes_stored: 0, worst_error, recoverable: true }
    }
}

/// The figures of every stream in a store. It reads no records, so it is quick.
pub fn stats(store: &Store) -> Result<Stats> {
    let mut stats = Stats::default();
    let mut counted = BTreeMap::<String, HashSet<RecordId>>::new();
    for stream in store.streams() {
        let counted = counted.entry(stream.chain().writer().into()).or_default();
        stats.add(&stream, stream.segments(), stream.inputs(), |record| counted.insert(record))?;
    }
    stats.total.bytes_stored = store.chains().map(Chain::bytes).sum();
    Ok(stats)
}

impl Stats {
    /// Adds some of a stream's segments and inputs. `claim` says whether a record that has no rows of
    /// its own to divide by counts toward this stream.
    pub(crate) fn add(
        &mut self,
        stream: &Stream,
        segments: &[Segment],
        inputs: &[Input],
        mut claim: impl FnMut(RecordId) -> bool,
    ) -> Result<()> {
        let chain = stream.chain();
        let length = |id| chain.record(id).map_or(0, |record| record.length);
        let mut figures =
            Figures { bytes_in: inputs.iter().map(|input| input.bytes).sum(), ..Figures::default() };
        for segment in segments {
            let needs = chain.record(segment.record).into_iter().flat_map(|record| &record.needs);
            figures.bytes_stored += needs.filter(|&&id| claim(id)).map(|&id| length(id)).sum::<u64>();
            claim(segment.record);
            let tally = Tally::of(chain, segment.record)?;
            // Rounding at both ends makes the shares of a record add up to the whole.
            let up_to =
                |total: u64, item: u64| u128::from(total) * u128::from(item) / u128::from(tally.items.max(1));
            let share =
                |total| (up_to(total, segment.offset + segment.items) - up_to(total, segment.offset)) as u64;
            if segment.track != 0 {
                figures.bytes_stored += share(length(segment.record));
                continue;
            }
            figures.add(&Figures {
                items: segment.items,
                decided: share(tally.decided),
                linked: share(tally.linked),
                bytes_in: 0,
                bytes_stored: share(length(segment.record)),
                recoverable: !tally.altered,
                worst_error: tally.errors.into_iter().collect(),
            });
        }
        self.total.add(&figures);
        let (name, writer, kind) = (stream.name().into(), chain.writer().into(), stream.kind().into());
        self.streams.push(StreamStats { name, writer, kind, figures });
        Ok(())
    }

    /// What to call the streams' items, and what is decided about, when the streams are of one kind.
    fn nouns(&self) -> (&str, &str) {
        let all = |kind: &str| self.streams.iter().all(|stream| stream.kind == kind);
        match (all("series"), all("video")) {
            (true, false) => ("row", "streamlet"),
            (false, true) => ("frame", "frame"),
            _ => ("item", "item"),
        }
    }
}

impl Figures {
    fn add(&mut self, other: &Self) {
        self.items += other.items;
        self.decided += other.decided;
        self.linked += other.linked;
        self.bytes_in += other.bytes_in;
        self.bytes_stored += other.bytes_stored;
        self.recoverable &= other.recoverable;
        for (name, &error) in &other.worst_error {
            let worst = self.worst_error.entry(name.clone()).or_default();
            *worst = worst.max(error);
        }
    }

    /// The worst errors in a line.
    pub(crate) fn describe_errors(&self) -> String {
        const SHOWN: usize = 6;
        let describe = |(name, error): (&String, &f64)| {
            let rounded: f64 = format!("{error:.3e}").parse().unwrap_or(*error);
            format!("{rounded} in {name}")
        };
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
        let percent = |part: u64, whole: u64| 100.0 * part as f64 / whole.max(1) as f64;
        writeln!(f, "{} in {}", count(items, item), count(self.streams.len() as u64, "stream"))?;
        writeln!(
            f,
            "  linked       {} of {} ({:.1}%)",
            grouped(linked),
            count(decided, unit),
            percent(linked, decided)
        )?;
        writeln!(f, "  bytes in     {}", size(bytes_in))?;
        write!(f, "  bytes stored {}", size(bytes_stored))?;
        if bytes_stored < bytes_in {
            // Rounded down, so that it never claims 100%.
            write!(
                f,
                " ({:.2}% saved)",
                (percent(bytes_in - bytes_stored, bytes_in) * 100.0).floor() / 100.0
            )?;
        }
        writeln!(f, "\n  worst error  {}", self.total.describe_errors())?;
        write!(f, "  originals    {} be recovered from the store", if recoverable { "can" } else { "cannot" })
    }
}

pub(crate) fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

/// "1 row", "1,200 rows".
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub(crate) fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}
