//! How much memory a query may take, and whether it may use temporary files.

use std::fmt;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation, UnboundedMemoryPool,
};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};

use crate::Options;
use crate::session::threads;

/// Without a limit, sorting and grouping move to files past this many bytes for each thread, or for two.
const SPILLING_BYTES: usize = 96 << 20;

pub(crate) fn environment(options: &Options) -> Result<Arc<RuntimeEnv>> {
    let limit = options.memory.map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
    let pool: Arc<dyn MemoryPool> = match limit {
        Some(limit) if options.is_confined => Arc::new(GreedyMemoryPool::new(limit)),
        Some(limit) => Arc::new(FairSpillPool::new(limit)),
        None => Arc::new(Thrifty {
            spilling: FairSpillPool::new(SPILLING_BYTES * threads().max(2)),
            rest: UnboundedMemoryPool::default(),
        }),
    };
    let files = if options.is_confined { DiskManagerMode::Disabled } else { DiskManagerMode::OsTmpDirectory };
    let disk = DiskManagerBuilder::default().with_mode(files);
    RuntimeEnvBuilder::new().with_memory_pool(pool).with_disk_manager_builder(disk).build_arc()
}

/// Limits only the operators that can move to files, so that memory stays small and no query fails for lack of it.
#[derive(Debug)]
struct Thrifty {
    spilling: FairSpillPool,
    rest: UnboundedMemoryPool,
}

impl Thrifty {
    fn of(&self, consumer: &MemoryConsumer) -> &dyn MemoryPool {
        if consumer.can_spill() { &self.spilling } else { &self.rest }
    }
}

impl MemoryPool for Thrifty {
    fn name(&self) -> &str {
        "thrifty"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.of(consumer).register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.of(consumer).unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.of(reservation.consumer()).grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.of(reservation.consumer()).shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.of(reservation.consumer()).try_grow(reservation, bytes)
    }

    fn reserved(&self) -> usize {
        self.spilling.reserved() + self.rest.reserved()
    }
}

impl fmt::Display for Thrifty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
