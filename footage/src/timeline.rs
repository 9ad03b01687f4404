//! Where recordings lie in a stream's time, which counts nanoseconds from the first frame that it was given.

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

/// Places the recordings of one write.
pub(super) struct Timeline {
    /// The stream's latest frame.
    pub last: Option<Entry>,
    /// The number of the next frame. Frames are numbered as they arrive.
    pub next_number: u64,
    /// Whether no recording may lie before the latest frame, as none of a live camera can.
    pub is_in_order: bool,
    /// The user's word for the first recording.
    start: Option<Moment>,
    /// The first recording's own date and the user's, by which those of the others are put right too.
    correction: Option<(Timestamp, Timestamp)>,
}

impl Timeline {
    pub fn new(last: Option<Entry>, frames: u64, start: Option<Moment>) -> Self {
        let next_number = frames.max(last.as_ref().map_or(0, |last| last.number + 1));
        Self { last, next_number, is_in_order: false, start, correction: None }
    }

    /// Notes the last frame of a snippet, and returns whether it is the latest.
    pub fn add(&mut self, frame: &Entry) -> bool {
        self.next_number = frame.number + 1;
        let is_latest = self.last.as_ref().is_none_or(|last| last.time <= frame.time);
        if is_latest {
            self.last = Some(frame.clone());
        }
        is_latest
    }

    /// The stream time and the date of the first frame of a recording, which may have a date of its `own`.
    ///
    /// Two recordings cannot start at one instant, so a time and date that `is_taken` is a clock that stands still.
    pub fn place(
        &mut self,
        own: Option<Timestamp>,
        is_taken: impl Fn(i64, Timestamp) -> bool,
        observer: &dyn Observer,
    ) -> Result<(i64, Option<Timestamp>)> {
        let start = self.start.take();
        let date = match (start, self.correction) {
            (Some(Moment::Date(date)), _) => {
                self.correction = own.map(|own| (own, date));
                Some(date)
            }
            (_, Some((wrong, right))) => own.map(|own| later(right, own.nanoseconds - wrong.nanoseconds)),
            _ => own,
        };
        let Some(last) = &self.last else {
            return match start {
                Some(Moment::Offset(1..)) => Err(Error::Usage(
                    "a stream's seconds count from its first frame; give its start as a date".into(),
                )),
                _ => Ok((0, date)),
            };
        };
        let gap = match (start, date.zip(last.date)) {
            (Some(start @ Moment::Offset(_)), _) | (Some(start), Some(_)) => {
                start.since(last.time, last.date)?
            }
            (None, Some((own, then))) => {
                let has_place = |gap: &i64| {
                    *gap > 0 || !(self.is_in_order || is_taken(last.time.saturating_add(*gap), own))
                };
                difference(own, then).filter(has_place).unwrap_or_else(|| {
                    observer
                        .tell(&format!("frames from {own} are stored after the stream's last, from {then}"));
                    last.duration
                })
            }
            (_, None) => last.duration,
        };
        if self.is_in_order && start.is_some() && gap <= 0 {
            return Err(Error::Usage("the start must be after the stream's last frame".into()));
        }
        Ok((last.time.saturating_add(gap), date.or(last.date.map(|then| later(then, gap)))))
    }
}
