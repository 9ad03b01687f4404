//! Stands in for `camera.rs` in a build without video, whose configuration refuses cameras.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use ripplestream_brokers::Secret;
use ripplestream_errors::Result;
use ripplestream_store::{Observer, Store};
use ripplestream_streams::Stats;

use super::Shared;
use super::config::Inlet;

pub(super) fn prepare(_: &Shared, _: &Inlet) -> Result<()> {
    Ok(())
}

pub(super) fn follow(_: &Arc<Shared>, _: &Inlet, _: &Secret) {}

pub(super) fn waiting(_: &Shared, _: &Inlet) -> Vec<(Timestamp, PathBuf)> {
    Vec::new()
}

pub(super) fn store(_: &mut Store, _: &Inlet, _: Timestamp, _: &Path, _: &dyn Observer) -> Result<Stats> {
    Ok(Stats::default())
}
