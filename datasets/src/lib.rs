//! Seeded generators of series and footage, and the whereabouts of the public data sets.

pub mod footage;
pub mod series;
pub mod testing;
