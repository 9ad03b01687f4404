//! Seeded generators of series and footage, and the whereabouts of the public data sets.

pub mod footage;
pub mod nats;
pub mod proxy;
pub mod replicas;
pub mod series;
pub mod servers;
pub mod testing;
