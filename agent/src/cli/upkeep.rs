//! The commands that change what a store has: `prune`, `delete`, `remove`, `compact` and `rename`.

use std::path::{Path, PathBuf};

use clap::Args;
use ripplestream_engine::{Engine, Retention};
use ripplestream_errors::{Result, Spelling};
use ripplestream_series::DeleteOptions;
use ripplestream_store::{Compacted, Exact, PushOptions, Replica, Store, Unreplicated};
use ripplestream_streams::text::{count, size};
use serde_json::json;

use super::Writer;
use super::flags::Flags;
use super::terminal::{Reply, Terminal};
use crate::Reach;

#[derive(Args)]
pub(super) struct Prune {
    /// The store's folder, or s3://BUCKET/PREFIX
    store: PathBuf,
    /// The folder of the core that pulls this bucket. It is brought up to date, and only what it holds is pruned
    #[arg(long, value_name = "STORE")]
    core: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags<Retention>,
}

impl Prune {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let retention = self.flags.options()?;
        let mut store = open(&self.store)?;
        if let Some(core) = &self.core {
            let mut options = PushOptions::default();
            options.exact =
                if retention.discard == Unreplicated::Nothing { Exact::All } else { Exact::Nothing };
            // A path that is mistyped must not become a new core.
            Store::open(core)?;
            Replica::open(core)?.push(&store, &options, terminal)?;
        }
        let mut pruned = retention.apply(&mut store, terminal)?;
        if !retention.has_limit() {
            let names: Vec<_> = retention.forget.iter().map(|name| name.to_string_lossy()).collect();
            return Ok(Reply::new(format!("forgot {}", names.join(", ")), &json!({ "forgot": names })));
        }
        pruned.held_back.iter_mut().for_each(|reason| *reason = Spelling::Flag.of(reason));
        let what =
            if retention.only_exact { "the exact layer".into() } else { count(pruned.commits, "commit") };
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
pub(super) struct Delete {
    /// The store's folder
    store: PathBuf,
    /// The series
    #[arg(long, value_name = "NAME")]
    stream: String,
    #[command(flatten)]
    flags: Flags<DeleteOptions>,
    #[command(flatten)]
    writer: Writer,
}

impl Delete {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let options = self.flags.options()?;
        // Opening it to write would create it.
        Store::open(&self.store)?.stream(&self.stream)?;
        let rows = ripplestream_series::delete(
            &mut self.writer.open(&self.store)?,
            &self.stream,
            &options,
            terminal,
        )?;
        let values = if options.columns.is_empty() { "" } else { "values of " };
        let text = match rows {
            0 => "this copy has nothing to delete in that range".into(),
            _ => format!(
                "deleted {values}{} from {}; replicas follow at the next push, and `compact` purges the bytes",
                count(rows, "row"),
                self.stream
            ),
        };
        Ok(Reply::new(text, &json!({ "deleted": rows })))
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
    pub fn run(self, engine: &Engine, terminal: &Terminal) -> Result<Reply> {
        // Opening it to write would create it.
        let is_archived =
            Store::open(&self.store)?.stream(&self.stream).is_ok_and(|stream| stream.is_archived());
        let reach = if self.everywhere { Reach::Everywhere } else { Reach::Here };
        let stream = self.stream;
        let freed = engine.remove(&mut self.writer.open(&self.store)?, &stream, reach, terminal)?;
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

pub(super) fn compact(engine: &Engine, store: &Path, terminal: &Terminal) -> Result<Reply> {
    let compacted = engine.compact(&mut open(store)?, terminal)?;
    let Compacted { files_before, files, bytes_before, bytes, .. } = compacted;
    let [before, now] = [(bytes_before, files_before), (bytes, files)]
        .map(|(bytes, files)| format!("{} in {}", size(bytes), count(files, "file")));
    Ok(Reply::new(format!("the store had {before}, and has {now}"), &compacted))
}

/// A store in a folder or in a bucket.
fn open(store: &Path) -> Result<Store> {
    let is_bucket = store.iter().next().is_some_and(|scheme| scheme.eq_ignore_ascii_case("s3:"));
    Ok(if is_bucket { Replica::open(store)?.as_store()? } else { Store::open(store)? })
}

pub(super) fn rename(store: &Path, old: &str, new: &str) -> Result<Reply> {
    Store::open(store)?.rename_writer(old, new)?;
    let text = format!(
        "renamed {old} to {new}; write with --writer {new}, or set RIPPLESTREAM_WRITER or the host's name"
    );
    Ok(Reply::new(text, &json!({ "old": old, "new": new })))
}
