//! The one error of RippleStream's interface: what kind it is, whether a retry can help, and how it is worded.
//!
//! Every other crate says here how its own errors are classified, with a `From`.

mod error;
mod kind;
mod secrets;
mod spelling;
mod store;

pub use error::{At, Error, Result, unless_folded, unless_folded_again, unless_lost};
pub use kind::ErrorKind;
pub use secrets::without_secrets;
pub use spelling::Spelling;
pub use store::{Problem, StoreError};
