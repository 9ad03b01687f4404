//! Latencies in constant memory.

/// A bucket is the exponent of an `f32` and its first 10 bits, so it is at most 0.1% wide.
const DROPPED_BITS: u32 = 13;

pub(crate) struct Histogram {
    buckets: Vec<u32>,
    pub count: u64,
    sum: f64,
    pub max: f64,
}

impl Histogram {
    pub fn new() -> Self {
        Self { buckets: vec![0; 1 << (31 - DROPPED_BITS)], count: 0, sum: 0.0, max: 0.0 }
    }

    pub fn add(&mut self, seconds: f64) {
        self.buckets[((seconds.abs() as f32).to_bits() >> DROPPED_BITS) as usize] += 1;
        (self.count, self.sum, self.max) = (self.count + 1, self.sum + seconds, self.max.max(seconds));
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count as f64
    }

    /// The latency that this share of the events do not exceed, rounded up.
    pub fn quantile(&self, share: f64) -> f64 {
        let (wanted, mut seen) = (share * self.count as f64, 0.0);
        let bucket = self.buckets.iter().position(|&count| {
            seen += f64::from(count);
            seen >= wanted
        });
        bucket.map_or(self.max, |it| f64::from(f32::from_bits((it as u32 + 1) << DROPPED_BITS)).min(self.max))
    }
}
