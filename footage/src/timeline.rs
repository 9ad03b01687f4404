//! Where recordings lie in a stream's time, which counts nanoseconds from its first frame.

use std::str::FromStr;

use ripplestream_errors::{Error, Result};
use ripplestream_store::Observer;
use ripplestream_video::SECOND;
use ripplestream_video::source::Timestamp;

use super::records::Entry;

/// A time as a user gives it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Moment {
    /// Nanoseconds after the stream's first frame.
    Offset(i64),
    Date(Timestamp),
}

impl FromStr for Moment {
    type Err = Error;

    /// Seconds, `[H:]MM:SS`, or ISO 8601.
    fn from_str(text: &str) -> Result<Self> {
        let part = |part: &str| part.parse::<f64>().ok().filter(|value| *value >= 0.0);
        let seconds = text.splitn(3, ':').try_fold(0.0, |sum, next| Some(60.0 * sum + part(next)?));
        let offset =
            seconds.filter(|seconds| *seconds < 1e9).map(|seconds| (seconds * SECOND as f64).round() as i64);
        offset.map(Self::Offset).or_else(|| text.parse().ok().map(Self::Date)).ok_or_else(|| {
            let forms = "seconds into the stream (90, 1:30), or a date and time (2026-01-31T08:00:00)";
            Error::Usage(format!("{text:?} is not a time; give {forms}"))
        })
    }
}

impl Moment {
    /// Nanoseconds to this moment from a frame with this time and date. A date needs a frame that has one.
    pub fn since(self, time: i64, date: Option<Timestamp>) -> Result<i64> {
        match (self, date) {
            (Self::Offset(own), _) => Ok(own.saturating_sub(time)),
            (Self::Date(date), Some(then)) => difference(date, then).ok_or_else(|| {
                Error::Usage(format!("the stream's times, such as {then}, have no zone, and {date} has one"))
            }),
            (Self::Date(_), None) => {
                Err(Error::Usage("the frames have no dates; give seconds into the stream instead".into()))
            }
        }
    }
}

/// A time without a zone is read in the zone of the one that it is compared with.
fn difference(date: Timestamp, then: Timestamp) -> Option<i64> {
    match (date.offset, then.offset) {
        (Some(_), None) => None,
        (None, Some(offset)) => Some(date.nanoseconds - i64::from(offset) * SECOND - then.nanoseconds),
        _ => Some(date.nanoseconds - then.nanoseconds),
    }
}

pub(super) fn later(date: Timestamp, nanoseconds: i64) -> Timestamp {
    Timestamp { nanoseconds: date.nanoseconds.saturating_add(nanoseconds), ..date }
}

/// The stream time and the date of a recording's first frame.
///
/// `last` is the stream's last frame so far, `start` is the user's word, and `own` is the recording's.
pub(super) fn place(
    last: Option<&Entry>,
    start: Option<Moment>,
    own: Option<Timestamp>,
    observer: &dyn Observer,
) -> Result<(i64, Option<Timestamp>)> {
    let date = match start {
        Some(Moment::Date(date)) => Some(date),
        _ => own,
    };
    let Some(last) = last else {
        return match start {
            Some(Moment::Offset(1..)) => Err(Error::Usage(
                "a stream's seconds count from its first frame; give its start as a date".into(),
            )),
            _ => Ok((0, date)),
        };
    };
    let gap = match (start, date.zip(last.date)) {
        (Some(start @ Moment::Offset(_)), _) | (Some(start), Some(_)) => start.since(last.time, last.date)?,
        (None, Some((own, then))) => difference(own, then).filter(|gap| *gap > 0).unwrap_or_else(|| {
            observer.tell(&format!("frames from {own} are stored after the stream's last, from {then}"));
            last.duration
        }),
        (_, None) => last.duration,
    };
    if start.is_some() && gap <= 0 {
        let end =
            last.date.map_or(format!("{} s", last.time as f64 / SECOND as f64), |date| date.to_string());
        return Err(Error::Usage(format!("the start must be after the stream's last frame, at {end}")));
    }
    Ok((last.time.saturating_add(gap), date.or(last.date.map(|then| later(then, gap)))))
}
