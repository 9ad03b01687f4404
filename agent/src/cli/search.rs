//! `similar` and `unusual`.

use std::path::PathBuf;

use clap::Args;
use ripplestream_engine::Engine;
use ripplestream_errors::{Error, Result};
use ripplestream_streams::text::{aligned, short};

use super::flags::Flags;
use super::terminal::{Reply, Terminal};
use crate::{Like, Match, Matches, SearchOptions};

/// The streams that a question is about.
#[derive(Args)]
pub(super) struct Streams {
    /// The store's folder
    pub store: PathBuf,
    /// A stream, or a glob of streams
    #[arg(long, value_name = "NAME", default_value = "*")]
    pub stream: String,
}

#[derive(Args)]
pub(super) struct Similar {
    #[command(flatten)]
    streams: Streams,
    /// An image, a table with the pattern, or the pattern's values between commas
    #[arg(long, value_name = "FILE|VALUES", allow_hyphen_values = true)]
    like: PathBuf,
    #[command(flatten)]
    flags: Flags<SearchOptions>,
}

#[derive(Args)]
pub(super) struct Unusual {
    #[command(flatten)]
    streams: Streams,
    /// The rows of a stretch; or, for video, how many frames away another must be to count
    #[arg(long, value_name = "N")]
    window: usize,
    #[command(flatten)]
    flags: Flags<SearchOptions>,
}

impl Similar {
    pub fn run(self, engine: &Engine, terminal: &Terminal) -> Result<Reply> {
        let (options, text) = (self.flags.options()?, self.like.to_string_lossy());
        let like = match text.split(',').map(|value| value.trim().parse()).collect() {
            _ if self.like.exists() => Like::File(self.like),
            Ok(values) => Like::Values(values, None),
            Err(_) => {
                return Err(Error::Usage(format!(
                    "--like: {text:?} is neither a file nor numbers between commas"
                )));
            }
        };
        let store = terminal.open(&self.streams.store)?;
        Ok(reply(&engine.similar(
            &store,
            &self.streams.stream,
            &like,
            &options,
            terminal.catching_signals()?,
        )?))
    }
}

impl Unusual {
    pub fn run(self, engine: &Engine, terminal: &Terminal) -> Result<Reply> {
        let (options, store) = (self.flags.options()?, terminal.open(&self.streams.store)?);
        Ok(reply(&engine.unusual(
            &store,
            &self.streams.stream,
            self.window,
            &options,
            terminal.catching_signals()?,
        )?))
    }
}

fn reply(found: &Matches) -> Reply {
    let row = |Match { stream, offset, time, distance }: &Match| {
        [
            stream.clone(),
            offset.to_string(),
            time.as_ref().map_or(String::new(), ToString::to_string),
            short(*distance, 4),
        ]
    };
    let text = table(["stream", "offset", "time", "distance"], found.matches.iter().map(row), 1);
    Reply::new(text.unwrap_or("nothing is long enough to compare".into()), found)
}

/// Some rows under their titles, unless there are none. The first few columns hold `names`, and the others figures.
pub(super) fn table<const N: usize>(
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
    names: usize,
) -> Option<String> {
    let lines = Vec::from_iter([titles.map(String::from)].into_iter().chain(rows).map(Vec::from));
    (lines.len() > 1).then(|| aligned(&lines, |place| place < names).join("\n"))
}
