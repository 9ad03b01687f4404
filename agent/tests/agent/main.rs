//! The agent, the relay and the core's requests, against real servers on loopback.

#![allow(clippy::unwrap_used, reason = "this is all test code")]

mod brokers;
#[cfg(feature = "video")]
mod camera;
mod cells;
mod changes;
mod cluster;
#[path = "../common/mod.rs"]
#[allow(dead_code, reason = "other tests use the rest")]
mod common;
mod config;
mod devices;
mod feedback;
mod folder;
mod follow;
mod gaps;
#[path = "../../examples/geo_tracks.rs"]
#[allow(dead_code, reason = "its `main` is the example's")]
mod geo_tracks;
mod healing;
mod identity;
mod kills;
mod messages;
mod metrics;
mod plugins;
mod quota;
mod redelivery;
mod refusals;
mod relay;
mod support;
mod unit;
