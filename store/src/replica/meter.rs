//! How fast bytes may cross to a replica, and how many have.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use crate::shelf::locked;

const GLANCE: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub(crate) struct Meter {
    /// In bytes a second, or 0 for none.
    pub limit: AtomicU64,
    pub bytes: AtomicU64,
    pub is_cancelled: AtomicBool,
    /// When the bytes so far will have crossed at the limit.
    free_at: Mutex<Option<Instant>>,
}

impl Meter {
    /// How many bytes to move at a time, so that even a tenth of a second keeps to the limit.
    pub fn stride(&self) -> usize {
        match self.limit.load(Relaxed) {
            0 => 1 << 20,
            limit => (limit / 20).clamp(64, 1 << 20) as usize,
        }
    }

    /// Counts some bytes, and waits for as long as they take at the limit.
    pub fn pass(&self, bytes: usize) -> io::Result<()> {
        self.bytes.fetch_add(bytes as u64, Relaxed);
        let (now, limit) = (Instant::now(), self.limit.load(Relaxed));
        let takes =
            if limit == 0 { Duration::ZERO } else { Duration::from_secs_f64(bytes as f64 / limit as f64) };
        let mut free_at = locked(&self.free_at);
        // Time in which nothing moved is not made up for later, but for that of moving the last bytes.
        let start = free_at.filter(|at| *at + GLANCE > now).unwrap_or(now);
        self.wait_until(*free_at.insert(start + takes))
    }

    /// Fails as soon as the transfer is cancelled.
    pub fn wait_until(&self, then: Instant) -> io::Result<()> {
        loop {
            match then.checked_duration_since(Instant::now()) {
                _ if self.is_cancelled.load(Relaxed) => return Err(io::Error::other("cancelled")),
                Some(left) if !left.is_zero() => thread::sleep(left.min(GLANCE)),
                _ => return Ok(()),
            }
        }
    }
}
