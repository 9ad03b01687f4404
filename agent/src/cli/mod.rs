//! The `ripplestream` command: its flags, and what it prints.

mod export;
mod ingest;
mod inspect;
mod series;
mod terminal;
#[cfg(feature = "video")]
mod video;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use serde_json::json;

pub use self::terminal::progress_style;
use self::terminal::{Reply, Terminal};
use crate::stats::size;
use crate::{Error, Result, Store, default_writer};

/// Deduplicates time series and video within a limit that you set, and stores the result.
#[derive(Parser)]
#[command(name = "ripplestream", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 900)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Add tables, videos or folders to a store
    Ingest(Box<ingest::Ingest>),
    /// Write a stream to a file or folder
    Export(Box<export::Export>),
    /// Show what each stream holds, costs and has lost
    Stats {
        /// The store's folder
        store: PathBuf,
    },
    /// Check every byte of a store against its checksums
    Verify {
        /// The store's folder
        store: PathBuf,
    },
    /// Remove a stream, and delete the files that no other stream needs
    Remove {
        /// The store's folder
        store: PathBuf,
        /// The stream to remove
        #[arg(long, value_name = "NAME")]
        stream: String,
        #[command(flatten)]
        writer: Writer,
    },
}

#[derive(Args)]
struct Writer {
    /// The name to write under [default: $RIPPLESTREAM_WRITER, or the host's name]
    #[arg(long, value_name = "NAME")]
    writer: Option<String>,
}

impl Writer {
    fn open(self, store: &std::path::Path) -> Result<Store> {
        Ok(Store::open_as(store, &self.writer.unwrap_or_else(default_writer))?)
    }
}

/// Runs the command with these arguments, the program's name first.
///
/// Returns the exit status: 0 for success, 1 for bad data or a failed operation, 2 for bad usage.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let terminal = Terminal::new(cli.json);
    let reply = match cli.command {
        Command::Ingest(ingest) => ingest.run(&terminal),
        Command::Export(export) => export.run(&terminal),
        Command::Stats { store } => inspect::stats(&store, &terminal),
        Command::Verify { store } => inspect::verify(&store, &terminal),
        Command::Remove { store, stream, writer } => remove(store, &stream, writer),
    };
    terminal.finish(reply)
}

fn remove(store: PathBuf, stream: &str, writer: Writer) -> Result<Reply> {
    if !store.exists() {
        return Err(Error::Store(ripplestream_store::Error::NoStore(store)));
    }
    let freed = writer.open(&store)?.remove(stream)?;
    let text = match freed {
        0 => format!("removed {stream}; its bytes stay, in files that other streams need"),
        _ => format!("removed {stream}, which freed {}", size(freed)),
    };
    Ok(Reply::new(text, &json!({ "removed": stream, "bytes_freed": freed })))
}
