//! Committed means safe: what a store does with crashes, damage, copies and several writers.
#![allow(clippy::unwrap_used)]

mod commits;
mod crashes;
mod damage;
mod disk;
mod following;
mod forgetting;
mod gaps;
mod head;
mod log;
mod logins;
mod replication;
mod retention;
mod simulation;
mod wandering;
