//! The commands that change one copy of a store: `prune`, `remove`, `compact` and `rename`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgGroup, Args, ValueEnum};
use serde_json::json;

use super::Writer;
use super::terminal::{Reply, Terminal};
use crate::stats::{count, size};
use crate::units::{parse_duration, parse_size};
use crate::{PruneOptions, Reach, Result, Store, Unreplicated};

#[derive(Args)]
#[command(group(ArgGroup::new("what").args(["older_than", "max_size", "forget"]).required(true).multiple(true)))]
pub(super) struct Prune {
    /// The store's folder
    store: PathBuf,
    /// Delete what was written longer ago than this, such as 30d, whatever times its data has
    #[arg(long, value_name = "AGE", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// Delete the oldest commits until the store is this small, such as 2GB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,
    /// Delete from the exact layer alone
    #[arg(long)]
    only_exact: bool,
    /// What may go though it has not been pushed [default: nothing]
    #[arg(long, value_name = "WHAT")]
    discard: Option<Discard>,
    /// Stop waiting for this replica or consumer
    #[arg(long, value_name = "NAME")]
    forget: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Discard {
    /// The exact layer
    Exact,
    /// Anything, as at a core, which has no replica
    Unreplicated,
}

impl Prune {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let (mut store, mut options) = (Store::open(&self.store)?, PruneOptions::default());
        (options.older_than, options.max_bytes, options.only_exact) =
            (self.older_than, self.max_size, self.only_exact);
        options.discard = match self.discard {
            None => Unreplicated::Nothing,
            Some(Discard::Exact) => Unreplicated::Exact,
            Some(Discard::Unreplicated) => Unreplicated::All,
        };
        self.forget.iter().try_for_each(|name| store.forget(name))?;
        if self.older_than.is_none() && self.max_size.is_none() {
            return Ok(Reply::new(
                format!("forgot {}", self.forget.join(", ")),
                &json!({ "forgot": self.forget }),
            ));
        }
        let pruned = store.prune(&options, terminal)?;
        let what = if self.only_exact { "the exact layer".into() } else { count(pruned.commits, "commit") };
        let mut text = format!(
            "pruned {what}, which freed {}; the store has {}",
            size(pruned.bytes_freed),
            size(pruned.bytes)
        );
        pruned.held_back.iter().for_each(|reason| text += &format!("\nkept more, because {reason}"));
        Ok(Reply::new(text, &pruned))
    }
}

#[derive(Args)]
pub(super) struct Remove {
    /// The store's folder
    store: PathBuf,
    /// The stream to remove
    #[arg(long, value_name = "NAME")]
    stream: String,
    /// Remove it from each replica too, at the next push. Otherwise they keep what they have of it
    #[arg(long)]
    everywhere: bool,
    #[command(flatten)]
    writer: Writer,
}

impl Remove {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        // Opening it to write would create it.
        let is_archived =
            Store::open(&self.store)?.stream(&self.stream).is_ok_and(|stream| stream.is_archived());
        let reach = if self.everywhere { Reach::Everywhere } else { Reach::Here };
        let stream = self.stream;
        let freed = crate::remove(&mut self.writer.open(&self.store)?, &stream, reach, terminal)?;
        let rest = match reach {
            Reach::Here if is_archived => {
                "its writer had removed it already, and other copies keep what they have of it"
            }
            Reach::Here => "replicas keep what they have of it, unless you give --everywhere",
            Reach::Everywhere => "each replica drops it at the next push",
        };
        let text = format!("removed {stream}, which freed {}; {rest}", size(freed));
        Ok(Reply::new(text, &json!({ "removed": stream, "bytes_freed": freed })))
    }
}

pub(super) fn compact(store: &Path, terminal: &Terminal) -> Result<Reply> {
    let compacted = crate::compact(&mut Store::open(store)?, terminal)?;
    Ok(Reply::new(
        format!("the store had {}, and has {}", count(compacted.files_before, "file"), compacted.files),
        &compacted,
    ))
}

pub(super) fn rename(store: &Path, old: &str, new: &str) -> Result<Reply> {
    Store::open(store)?.rename_writer(old, new)?;
    let text = format!(
        "renamed {old} to {new}; write with --writer {new}, or set RIPPLESTREAM_WRITER or the host's name"
    );
    Ok(Reply::new(text, &json!({ "old": old, "new": new })))
}
