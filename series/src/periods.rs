//! Finding the period of a stream's summaries, also after damage.

use ripplestream_errors::{Error, Result, unless_lost};
use ripplestream_store::Stream;
use ripplestream_timeseries::block::{Decoder, Layout};
use ripplestream_timeseries::summary::{self, Period};

use super::{SUMMARIES, blocks};

/// Whether a stream has summaries.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Summaries {
    None,
    Every(Period),
    /// It has had some, and nothing that tells their period can be read.
    Unknown,
    /// Rows were appended while the period was unknown. A layout without a period is pinned to say so.
    Ended,
}

impl Summaries {
    pub fn of(stream: &Stream, decoder: &mut Decoder) -> Result<Self> {
        if let Some((_, layout)) = blocks::last_layout(stream, SUMMARIES, decoder)? {
            return Ok(summary::period_of(&layout.schema()).map_or(Self::Ended, Self::Every));
        }
        let Some(pinned) = stream.pinned(SUMMARIES) else {
            return Ok(if stream.has_track(SUMMARIES) { Self::Unknown } else { Self::None });
        };
        let record = unless_lost(stream.chain().record(pinned))?;
        let noted = record.and_then(|record| str::from_utf8(&record.note).ok()?.parse().ok());
        Ok(noted.map_or(Self::Unknown, Self::Every))
    }

    pub fn period(self) -> Option<Period> {
        match self {
            Self::Every(period) => Some(period),
            _ => None,
        }
    }

    /// Fails unless there are summaries to read. `advice` is for a stream that never had any.
    pub fn require(self, stream: &Stream, advice: &str) -> Result<()> {
        let name = stream.name();
        match self {
            Self::None => Err(Error::Data(format!("stream {name:?} has no summaries{advice}"))),
            Self::Ended => Err(Error::Data(format!("the summaries of stream {name:?} were lost to damage"))),
            Self::Every(_) | Self::Unknown => Ok(()),
        }
    }
}

/// The note of a layout's record. That of summaries repeats their period, so that they can go on without the record.
pub(super) fn note(layout: &Layout) -> Vec<u8> {
    summary::period_of(&layout.schema()).map(|period| period.to_string().into()).unwrap_or_default()
}
