//! What shows whether a sensor works.

use std::ops::Range;

/// When a stream had readings, and what it said last. Times are in seconds since 1970.
#[derive(Clone, Debug)]
pub struct Health {
    /// From the first to the last reading of each stretch without a gap, in order. There is at least one.
    pub stretches: Vec<Range<f64>>,
    /// The usual time between two readings, unless there is only one.
    pub step: Option<f64>,
    /// A pause that is longer than this is a gap.
    pub longest_pause: f64,
    /// Each column's last value.
    pub last_values: Vec<(String, f64)>,
    /// The columns that have had no value for long while others have, each with the time of its last.
    pub empty: Vec<(String, f64)>,
    /// Those that used to change and have not for long, each with the time of its last other value.
    pub stuck: Vec<(String, f64)>,
}

impl Health {
    /// From its first reading to its last.
    pub fn range(&self) -> Range<f64> {
        let ends = self.stretches.first().zip(self.stretches.last());
        ends.map_or(0.0..0.0, |(first, last)| first.start..last.end)
    }

    /// The length of each gap.
    pub fn gaps(&self) -> impl Iterator<Item = f64> {
        self.stretches.windows(2).map(|pair| pair[1].start - pair[0].end)
    }
}
