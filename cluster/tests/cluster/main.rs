//! The cluster, with a real `nats-server`, and workers that are threads or processes.
#![allow(clippy::unwrap_used, reason = "a helper that fails is a test that fails")]

mod churn;
mod items;
mod large;
mod mapping;
mod reach;
mod support;
