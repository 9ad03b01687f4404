//! How a query reads, and what it may use.

use std::time::Duration;

use ripplestream_settings::Given;

/// How a query is run.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[non_exhaustive]
pub struct Options {
    /// Read the values as they were written, from the exact layer.
    pub exact: bool,
    /// Stop a query that needs more memory than this, such as 2GB. By default, what is sorted or grouped moves to
    /// temporary files once it is large, and a join takes what it needs.
    #[option(value = "SIZE", with = Given::size)]
    pub memory: Option<u64>,
    /// Stop a query that takes longer than this.
    #[option(value = "DURATION", with = Given::duration)]
    pub timeout: Option<Duration>,
    /// The query is a stranger's. It writes no file, runs no model, and lacks the functions that make values of any size.
    #[option(skip)]
    pub is_confined: bool,
    /// Leaves the bounds out of the answer's metadata. Finding them takes reading every commit in the query's time range.
    #[option(skip)]
    pub skips_bounds: bool,
}
