use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use ripplestream_timeseries::table::{self, Format};
use serde_json::json;

use super::reader::Reader;
use super::terminal::{Reply, Terminal};
use crate::error::At;
use crate::series::{Selection, read_stream};
use crate::{Error, Follower, Observer, Result, Store, StoreError, Stream};

const POLL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub(super) struct Follow {
    /// The store's folder
    store: PathBuf,
    /// The stream, as NAME or WRITER/NAME. A series is printed as JSON Lines, and any other as ranges of offsets
    #[arg(long, value_name = "NAME")]
    stream: String,
    /// Start at this row, frame or snapshot, counted from 0 [default: the first that is there]
    #[arg(long, value_name = "N")]
    offset: Option<u64>,
    /// Keep the place in the store under this name, and go on from there; prune then waits for it
    #[arg(long, value_name = "NAME")]
    consumer: Option<String>,
    /// Stop at the end of what is there now
    #[arg(long)]
    once: bool,
}

impl Follow {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        match Store::open(&self.store).and_then(|store| store.stream(&self.stream)) {
            Err(error @ (StoreError::NoStore(_) | StoreError::NoStream { .. })) if !self.once => {
                terminal.notice(&format!("waiting, because {error}"));
            }
            found => drop(found?),
        }
        let mut follower = Follower::new(&self.store, &self.stream);
        follower = self.offset.into_iter().fold(follower, Follower::from);
        follower = self.consumer.iter().fold(follower, |follower, name| follower.named(name));
        match self.pass_on(follower) {
            // A reader that has seen enough, such as `head`, is no failure.
            Err(Error::Io { source, .. }) if source.kind() == io::ErrorKind::BrokenPipe => {}
            outcome => outcome?,
        }
        Ok(Reply::new(String::new(), &()))
    }

    fn pass_on(&self, mut follower: Follower) -> Result<()> {
        let output = Path::new("standard output");
        let mut reader = self.consumer.as_ref().map(|_| Reader::new()).transpose().at(output)?;
        loop {
            match (follower.poll()?, &mut reader) {
                (Some((offsets, new)), Some(reader)) => {
                    print(offsets, new, |lines| reader.write(lines).at(output))?;
                    reader.confirm().at(output)?;
                    follower.save()?;
                    if !reader.go_on() {
                        return Ok(());
                    }
                }
                (Some((offsets, new)), None) => print(offsets, new, |lines| {
                    io::stdout().write_all(lines).and_then(|()| io::stdout().flush()).at(output)
                })?,
                (None, _) if self.once => return Ok(follower.save()?),
                (None, _) => std::thread::sleep(POLL),
            }
        }
    }
}

fn print(offsets: Range<u64>, new: Stream, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    if new.kind() != "series" {
        return write(
            format!("{}\n", json!({ "offset": offsets.start, "items": offsets.end - offsets.start }))
                .as_bytes(),
        );
    }
    for rows in read_stream(new, &Selection::default())? {
        let (rows, mut lines) = (rows?, Vec::new());
        table::write(&mut lines, Format::JsonLines, &rows.schema(), [rows].into_iter())?;
        write(&lines)?;
    }
    Ok(())
}
