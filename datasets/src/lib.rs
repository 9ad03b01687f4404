//! Seeded generators of series and footage.

pub mod footage;
pub mod series;
