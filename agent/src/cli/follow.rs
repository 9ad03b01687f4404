use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use ripplestream_engine::Engine;
use ripplestream_errors::{At, Error, Result, StoreError};
use ripplestream_store::{Follower, Observer, Store, Stream};
use ripplestream_streams::Lines;

use super::reader::Reader;
use super::terminal::{Reply, Terminal};

const POLL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub(super) struct Follow {
    /// The store's folder
    store: PathBuf,
    /// The stream, as NAME or WRITER/NAME. Rows and a plugin's items are printed as JSON Lines, and any other as ranges of offsets
    #[arg(long, value_name = "NAME")]
    stream: String,
    /// Start at this row, frame or snapshot, counted from 0 [default: the first that is there]
    #[arg(long, value_name = "N")]
    offset: Option<u64>,
    /// Keep the place in the store under this name, and go on from there; prune then waits for it
    #[arg(long, value_name = "NAME")]
    consumer: Option<String>,
    /// Also print how earlier rows have been replaced or deleted. Otherwise a notice says so
    #[arg(long)]
    corrections: bool,
    /// Stop at the end of what is there now
    #[arg(long)]
    once: bool,
}

impl Follow {
    pub fn run(self, engine: &Engine, terminal: &Terminal) -> Result<Reply> {
        match Store::open(&self.store).and_then(|store| store.stream(&self.stream)) {
            Err(error @ (StoreError::NoStore(_) | StoreError::NoStream { .. })) if !self.once => {
                terminal.tell(&format!("waiting, because {error}"));
            }
            found => drop(found?),
        }
        let mut follower = Follower::new(&self.store, &self.stream);
        follower = self.offset.into_iter().fold(follower, Follower::from);
        follower = self.consumer.iter().fold(follower, |follower, name| follower.named(name));
        match self.pass_on(engine, follower, terminal) {
            // A reader that has seen enough, such as `head`, is no failure.
            Err(Error::Io { source, .. }) if source.kind() == io::ErrorKind::BrokenPipe => {}
            outcome => outcome?,
        }
        Ok(Reply::new(String::new(), &()))
    }

    fn pass_on(&self, engine: &Engine, mut follower: Follower, terminal: &Terminal) -> Result<()> {
        let output = Path::new("standard output");
        let mut reader = self.consumer.as_ref().map(|_| Reader::new()).transpose().at(output)?;
        let print = |offsets: Range<u64>, new: Stream, lines: Lines| {
            let (kind, mut is_corrected) = (engine.kinds().of(new.kind()), false);
            kind.follow_corrections(&new, &offsets, &mut |text| {
                is_corrected = true;
                if self.corrections { lines(text) } else { Ok(()) }
            })?;
            if is_corrected && !self.corrections {
                terminal.tell("some earlier rows have been replaced or deleted; --corrections prints which");
            }
            if offsets.is_empty() { Ok(()) } else { kind.follow(new, offsets, lines) }
        };
        loop {
            match (follower.poll()?, &mut reader) {
                (Some((offsets, new)), Some(reader)) => {
                    print(offsets, new, &mut |lines| reader.write(lines).at(output))?;
                    reader.confirm().at(output)?;
                    follower.save()?;
                    if !reader.go_on() {
                        return Ok(());
                    }
                }
                (Some((offsets, new)), None) => print(offsets, new, &mut |lines| {
                    io::stdout().write_all(lines).and_then(|()| io::stdout().flush()).at(output)
                })?,
                (None, _) if self.once => return Ok(follower.save()?),
                (None, _) => std::thread::sleep(POLL),
            }
        }
    }
}
