//! What every kind of write starts and ends with.

use std::str::FromStr;

use ripplestream_errors::{Error, Result};
use ripplestream_store::{StreamId, Transaction};

use crate::{Figures, Stats, StreamStats, Sums, cache};

/// What a write does with a stream that already exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Refuse, so that running the same code twice does not double the data.
    #[default]
    Create,
    /// Add to its end.
    Append,
    /// Remove it and start again, in one commit. Rows that were read from it keep their errors, which count toward
    /// those of the new stream.
    Replace,
    /// Add only what it does not hold yet. Only a series with times can.
    Merge,
}

impl Mode {
    /// Opens the stream that a write goes to.
    pub fn open(self, transaction: &mut Transaction, name: &str, kind: &str) -> Result<StreamId> {
        let existing = transaction.stream(name).map(|stream| (stream.id(), stream.name().to_owned()));
        match (self, existing) {
            (Self::Merge, _) => {
                Err(Error::Usage(format!("streams of {kind} cannot be merged; append to it")))
            }
            (Self::Create, Some(_)) => {
                let advice = r#"write with mode "append" to add to it, or "replace" to start it again"#;
                Err(Error::Usage(format!("stream {name:?} exists; {advice}")))
            }
            (Self::Replace, Some((id, bare))) => {
                transaction.stream(name).iter().try_for_each(|old| cache::forget(None, old, |_, _| false))?;
                transaction.remove(id)?;
                Ok(transaction.create_stream(&bare, kind)?)
            }
            _ => Ok(transaction.open_stream(name, kind)?),
        }
    }
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "create" => Ok(Self::Create),
            "append" => Ok(Self::Append),
            "merge" => Ok(Self::Merge),
            "replace" => Ok(Self::Replace),
            _ => {
                Err(Error::Usage(format!("{name:?} is not a mode; choose create, append, merge or replace")))
            }
        }
    }
}

/// Commits, and returns the figures of what the commit added.
pub fn commit(transaction: Transaction) -> Result<Stats> {
    let mut sums = Sums::default();
    sums.add(transaction.chain(), transaction.changes(), |record| transaction.is_new(record))?;
    let mut stats = Stats::default();
    transaction
        .streams()
        .filter(|stream| sums.has(stream))
        .for_each(|stream| stats.add(StreamStats::new(&stream, sums.of(&stream))));
    stats.total.bytes_stored = transaction.commit()?.bytes_added;
    Ok(stats)
}

/// As [`commit`], without the figures of each stream, which take more memory than a wide commit itself.
pub fn commit_pooled(transaction: Transaction) -> Result<Figures> {
    let figures = Sums::pooled(&transaction)?;
    Ok(Figures { bytes_stored: transaction.commit()?.bytes_added, ..figures })
}
