//! Latencies in constant memory.

const NANOSECONDS_A_SECOND: f64 = 1e9;
/// A quantile is right to this many digits, which is within 0.1%.
const DIGITS: u8 = 3;

pub(crate) struct Histogram {
    nanoseconds: hdrhistogram::Histogram<u64>,
    /// These two are exact, and in seconds.
    sum: f64,
    max: f64,
}

impl Histogram {
    pub fn new() -> Self {
        let nanoseconds =
            hdrhistogram::Histogram::new_with_max(u64::MAX, DIGITS).expect("the limits are valid");
        Self { nanoseconds, sum: 0.0, max: 0.0 }
    }

    pub fn add(&mut self, seconds: f64) {
        self.nanoseconds.saturating_record((seconds * NANOSECONDS_A_SECOND).ceil() as u64);
        self.sum += seconds;
        self.max = self.max.max(seconds);
    }

    pub fn count(&self) -> u64 {
        self.nanoseconds.len()
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count() as f64
    }

    /// The latency that this share of the events do not exceed, rounded up.
    pub fn quantile(&self, share: f64) -> f64 {
        (self.nanoseconds.value_at_quantile(share) as f64 / NANOSECONDS_A_SECOND).min(self.max)
    }
}
