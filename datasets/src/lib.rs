//! Seeded generators of series and footage, and the whereabouts of the public data sets.

pub mod testing;
