//! Cameras. A thread for each copies the stream into short recordings, which wait in a folder for their commit.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use ripplestream_brokers::Secret;
use ripplestream_errors::{At, Error, Result};
use ripplestream_footage::{Camera, Options, Rule, append_piece};
use ripplestream_store::{Observer, Store};
use ripplestream_streams::Stats;
use tracing::{info, warn};

use super::config::Inlet;
use super::metrics::{BYTES_IN, MESSAGES, SOURCE_UP};
use super::signal::Retry;
use super::{Shared, frames, room};

const LONGEST_RECORDING: Duration = Duration::from_secs(60);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// A recording is named by the nanosecond at which it starts, and has the first extension until it ends.
const OPEN: &str = "part";
const CLOSED: &str = "nut";

/// Creates a camera's folder, and closes what a kill left open in it.
pub(super) fn prepare(shared: &Shared, source: &Inlet) -> Result<()> {
    frames::create_folder(&shared.path_for(source))?;
    recordings(shared, source, OPEN).iter().try_for_each(|path| close(path).map(drop))
}

/// Records until the agent stops.
pub(super) fn follow(shared: &Arc<Shared>, source: &Inlet, url: &Secret) {
    let (name, mut retry) = (source.name.as_str(), Retry::up_to(LONGEST_RETRY));
    while shared.wait_for_room(retry.pause()) {
        let mut record = || {
            let watched = shared.clone();
            let mut camera = Camera::open(url.reveal(), move || !watched.has_room())?;
            shared.metrics.set(SOURCE_UP, name, true);
            info!(source = name, "connected");
            while shared.has_room() {
                let start = Timestamp::try_from(camera.start()?).unwrap_or_default().as_nanosecond();
                let path = shared.path_for(source).join(format!("{start:020}.{OPEN}"));
                // The recorder keeps the mode of a file that exists.
                frames::create(&path)?;
                let outcome = camera.record(&path, shared.config.interval.min(LONGEST_RECORDING));
                let bytes = close(&path)?;
                shared.metrics.add(BYTES_IN, name, bytes);
                shared.metrics.add(MESSAGES, name, 1);
                outcome?;
                retry.succeed();
                // The next recording must not take the room that the commits need.
                if room::for_log(&shared.folder, shared.log.backlog().0)? < bytes {
                    shared.room.want(bytes);
                    shared.work.raise();
                }
            }
            Ok::<(), Error>(())
        };
        let outcome = record();
        shared.metrics.set(SOURCE_UP, name, false);
        if let Err(error) = outcome
            && shared.has_room()
            && retry.fail(&error)
        {
            warn!(source = name, error = error.to_string(), "cannot read the source; trying again");
        }
    }
}

/// The recordings that are ready to be stored, each with its start, oldest first.
pub(super) fn waiting(shared: &Shared, source: &Inlet) -> Vec<(Timestamp, PathBuf)> {
    let start = |path: &Path| Timestamp::from_nanosecond(path.file_stem()?.to_str()?.parse().ok()?).ok();
    recordings(shared, source, CLOSED).into_iter().filter_map(|path| Some((start(&path)?, path))).collect()
}

/// Adds a recording to the camera's stream, unless a run that was killed has done so.
pub(super) fn store(
    store: &mut Store,
    source: &Inlet,
    start: Timestamp,
    path: &Path,
    observer: &dyn Observer,
) -> Result<Stats> {
    let (stream, start) = (source.options.stream.as_deref().unwrap_or_default(), start.to_string());
    let mut append = |options: Options| {
        let mut transaction = store.begin()?;
        if transaction.chain().memos().get(&source.name).is_none_or(|last| last != start.as_bytes()) {
            append_piece(&mut transaction, stream, path, &options, observer)?;
            transaction.set_memo(&source.name, start.as_bytes());
        }
        ripplestream_streams::commit(transaction)
    };
    let mut options = source.options.video.clone();
    options.start = Some(start.clone());
    let mut outcome = append(options.clone());
    if let Err(Error::Usage(_)) = outcome {
        // A clock has stepped back, so the recording can only follow the one before.
        options.start = None;
        outcome = append(options.clone());
    }
    // There is no other copy, so footage must not be lost to a missing model or a mask that does not fit.
    if let Err(fault @ (Error::Data(_) | Error::Usage(_) | Error::Unavailable(_))) = &outcome
        && !options.is_exact()
    {
        warn!(
            source = source.name,
            error = fault.to_string(),
            "trying a recording again, to keep it exactly"
        );
        options.rule = Rule::default();
        options.crf = 0;
        outcome = append(options);
    }
    outcome
}

fn recordings(shared: &Shared, source: &Inlet, extension: &str) -> Vec<PathBuf> {
    let paths =
        fs::read_dir(shared.path_for(source)).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut paths: Vec<PathBuf> =
        paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect();
    paths.sort();
    paths
}

/// Returns the recording's size.
fn close(path: &Path) -> Result<u64> {
    let bytes = path.metadata().map_or(0, |file| file.len());
    if bytes == 0 {
        let _ = fs::remove_file(path);
        return Ok(0);
    }
    frames::sync(path)?;
    fs::rename(path, path.with_extension(CLOSED)).at(path).map(|()| bytes)
}
