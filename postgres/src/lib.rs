//! A server of SQL over a store or a replica, which speaks PostgreSQL's wire protocol and only reads.
//!
//! `docs/sql.md` says what clients get, and what they cannot do.

mod access;
mod catalog;
mod connection;
mod functions;
mod options;
mod parameters;
mod reply;
mod rewrite;
mod server;
mod statement;
mod values;

pub use self::options::ServeOptions;
pub use self::server::Server;
