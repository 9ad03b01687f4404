//! `push` and `pull`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use ripplestream_engine::{Engine, Pulling, Pushing, TransferOptions};
use ripplestream_errors::{Error, Result, StoreError};
use ripplestream_store::{Observer, Replica, Store, Transferred};
use ripplestream_streams::text::{count, size};

use super::flags::Flags;
use super::terminal::{Reply, Terminal};
use crate::Stretch;
use crate::pace::Pace;
use crate::units::parse_duration;

#[derive(Args)]
pub(super) struct Push {
    /// The store's folder
    store: PathBuf,
    /// A directory, or s3://BUCKET/PREFIX with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL
    #[arg(value_name = "DEST")]
    replica: PathBuf,
    #[command(flatten)]
    flags: Flags<Pushing>,
    #[command(flatten)]
    rounds: Rounds,
}

#[derive(Args)]
pub(super) struct Pull {
    /// A directory, or s3://BUCKET/PREFIX with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL
    #[arg(value_name = "SOURCE")]
    replica: PathBuf,
    /// The store's folder, which is created if absent
    store: PathBuf,
    #[command(flatten)]
    flags: Flags<Pulling>,
    #[command(flatten)]
    rounds: Rounds,
}

#[derive(Args)]
struct Rounds {
    /// Keep going, at this interval, such as 10s
    #[arg(long, value_name = "INTERVAL", value_parser = parse_duration)]
    every: Option<Duration>,
}

impl Push {
    pub fn run(self, engine: &Engine, terminal: &Terminal) -> Result<Reply> {
        let given = self.flags.options()?;
        let mut options = given.of_store();
        let mut store = Store::open(&self.store)?;
        let mut pace = None;
        self.rounds.run("sent", &self.replica, &given.transfer, terminal, |replica, exact, is_first| {
            if !is_first {
                store.refresh()?;
            }
            options.must_remain = !is_first;
            options.verify = is_first && given.verify;
            let moved = engine.push(&store, replica, &options, exact, terminal)?;
            let Some(every) = self.rounds.every else { return Ok(moved) };
            let pace = pace.get_or_insert_with(|| Pace::for_replica(replica, every));
            Ok(moved + pace.run(|| heal(&mut store, replica, terminal)).transpose()?.unwrap_or_default())
        })
    }
}

/// Checks both copies, and repairs each from the other.
fn heal(store: &mut Store, replica: &mut Replica, terminal: &Terminal) -> Result<Transferred> {
    let mut repaired = 0;
    if store.verify(terminal)?.problems.iter().any(|problem| !problem.is_lost) {
        store.use_replica(replica.clone());
        repaired = store.repair(terminal)?.files;
    }
    let mut moved = replica.check(store, terminal)?;
    moved.repaired += repaired;
    Ok(moved)
}

impl Pull {
    pub fn run(self, engine: &Engine, terminal: &Terminal) -> Result<Reply> {
        let given = self.flags.options()?;
        let mut options = given.of_store();
        if given.take_over
            && (options.writers.is_empty() || given.transfer.exact || self.rounds.every.is_some())
        {
            return Err(Error::Usage(
                "--take-over needs --writer, and goes with neither --exact nor --every".into(),
            ));
        }
        let existed = self.store.exists();
        let mut store = None;
        let mut pace = Pace::new(self.rounds.every.unwrap_or_default());
        let reply =
            self.rounds.run("fetched", &self.replica, &given.transfer, terminal, |replica, exact, _| {
                let store = match &mut store {
                    Some(store) => store,
                    None => store.insert(Store::create(&self.store)?),
                };
                let mut pull = |verify| {
                    options.verify = verify;
                    engine.pull(replica, store, &options, exact, terminal)
                };
                let moved = pace.run(|| pull(given.verify)).unwrap_or_else(|| pull(false))?;
                let has = |writer: &&String| store.chains().any(|chain| chain.writer() == *writer);
                match options
                    .writers
                    .iter()
                    .find(|writer| !has(writer))
                    .filter(|_| self.rounds.every.is_none())
                {
                    Some(absent) => Err(Error::Data(format!("{} has no writer {absent:?}", replica.name()))),
                    None => Ok(moved),
                }
            });
        if reply.is_err() && !existed {
            let _ = std::fs::remove_dir(&self.store);
        }
        reply
    }
}

impl Rounds {
    /// Makes one transfer or, with `--every`, one after another for good. `once` is told if it is the first.
    fn run(
        &self,
        verb: &str,
        location: &Path,
        options: &TransferOptions,
        terminal: &Terminal,
        mut once: impl FnMut(&mut Replica, Option<&Stretch>, bool) -> Result<Transferred>,
    ) -> Result<Reply> {
        let mut replica = options.replica(location)?;
        let mut is_first = true;
        loop {
            let started = Instant::now();
            let moved = once(&mut replica, options.exact(), std::mem::take(&mut is_first));
            let Some(every) = self.every else { return Ok(describe(verb, &moved?)) };
            match moved {
                Ok(moved) if moved.files == 0 && moved.repaired == 0 => {}
                Ok(moved) => terminal.report(&describe(verb, &moved)),
                Err(error @ (Error::Usage(_) | Error::Store(StoreError::WriterName(_)))) => {
                    return Err(error);
                }
                Err(error) => terminal.tell(&error.message()),
            }
            std::thread::sleep(every.saturating_sub(started.elapsed()).max(Duration::from_millis(10)));
        }
    }
}

fn describe(verb: &str, moved: &Transferred) -> Reply {
    let mut text = match moved.files {
        0 if moved.lost > 0 => format!("{verb} nothing"),
        0 => "up to date".into(),
        files => format!(
            "{verb} {} in {}, {}",
            count(moved.commits, "commit"),
            count(files, "file"),
            size(moved.bytes)
        ),
    };
    if moved.exact_bytes > 0 {
        text += &format!(", of which {} is the exact layer", size(moved.exact_bytes));
    }
    if moved.repaired > 0 {
        text += &format!("\nrepaired {}", count(moved.repaired, "file"));
    }
    if moved.exact_files_absent > 0 {
        text += &format!("\nneither side has {} of the exact layer", count(moved.exact_files_absent, "file"));
    }
    if moved.lost > 0 {
        text += &format!(
            "\nneither side has a sound copy of {}; `verify` at the replica says what is lost",
            count(moved.lost, "damaged file")
        );
    }
    let mut reply = Reply::new(text, moved);
    reply.status = u8::from(moved.lost > 0);
    reply
}
