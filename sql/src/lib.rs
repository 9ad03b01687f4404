//! SQL over the streams of a store or a replica, on Apache DataFusion. `docs/sql.md` describes the tables and functions.
//!
//! A [`Catalog`] is the streams at one commit of each writer. A [`Query`] runs on it, and its [`Answer`] yields
//! Arrow's batches as they are made.

mod answer;
mod catalog;
mod context;
mod error;
mod leaf;
mod memory;
mod options;
mod output;
mod plan;
mod query;
mod series;
mod session;
mod syntax;
mod tables;

pub use datafusion::scalar::ScalarValue as Parameter;

pub use self::answer::Answer;
pub use self::catalog::Catalog;
pub use self::options::Options;
pub use self::output::OutputOptions;
pub use self::query::Query;

/// What a server needs in order to speak another database's dialect.
#[doc(hidden)]
pub mod dialect {
    pub use crate::answer::Running;
    pub use crate::session::runtime;
    pub use crate::syntax::{parse, parse_expression};
}
