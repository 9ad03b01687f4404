//! The `ripplestream` command: its flags, and what it prints.

mod agent;
#[cfg(feature = "cluster")]
mod cluster;
#[cfg(feature = "datasets")]
mod download;
mod export;
mod flags;
mod follow;
#[cfg(feature = "video")]
mod footage;
mod ingest;
mod inspect;
mod placement;
#[cfg(feature = "video")]
mod profile;
mod reader;
mod relay;
mod replicate;
mod report;
mod request;
mod search;
mod service;
mod snapshot;
#[cfg(feature = "sql")]
mod sql;
mod terminal;
mod tune;
mod upkeep;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use clap::{Args, CommandFactory, Parser, Subcommand};
use ripplestream_engine::Engine;
use ripplestream_errors::{Error, Result};
use ripplestream_store::Store;

use self::terminal::{Reply, Terminal};
use crate::open_to_write;

pub use self::terminal::progress_style;

/// Deduplicates time series and video within a limit that you set, and stores the result.
#[derive(Parser)]
#[command(name = "ripplestream", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    /// Register this Python plugin as a kind of stream
    #[arg(long, global = true, value_name = "MODULE:CLASS", display_order = 901)]
    plugin: Vec<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Add tables, videos, a plugin's items or folders to a store
    Ingest(Box<ingest::Ingest>),
    /// Write streams to a file, a folder or standard output
    Export(Box<export::Export>),
    /// Show what each stream holds, costs and has lost
    Stats {
        /// The store's folder
        store: PathBuf,
    },
    /// Answer a query in SQL over any of a store's streams
    #[cfg(feature = "sql")]
    Sql(Box<sql::Sql>),
    /// Answer SQL over PostgreSQL's protocol, for Grafana, psql and other tools
    #[cfg(feature = "sql")]
    Serve(Box<sql::Serve>),
    /// Find the stretches that are nearest to a pattern, or the frames that are nearest to an image
    Similar(Box<search::Similar>),
    /// Rank the stretches or frames that are least like any other
    Unusual(Box<search::Unusual>),
    /// List the times at which cameras saw motion, or a class such as person
    #[cfg(feature = "video")]
    Find(Box<footage::Find>),
    /// Find edited copies in sets of images, and leaks from one set to another
    #[cfg(feature = "video")]
    Duplicates(Box<footage::Duplicates>),
    /// Try bounds on a sample of some inputs, and show what each saves and changes
    Tune(Box<tune::Tune>),
    /// Write a web page that shows what a store has saved and changed
    Report(report::Report),
    /// Check every byte of a store against its checksums
    Verify {
        /// The store's folder
        store: PathBuf,
        /// First restore what is damaged, from the store's replicas, and go on without what none of them has
        #[arg(long)]
        repair: bool,
    },
    /// Delete the rows of a time range from a series, or some of their values
    Delete(upkeep::Delete),
    /// Remove a stream from this copy of a store, and delete its bytes
    Remove(upkeep::Remove),
    /// Send a replica what it lacks
    Push(Box<replicate::Push>),
    /// Fetch what a store lacks from a replica, and repair it
    Pull(Box<replicate::Pull>),
    /// Print a stream's rows or items as they arrive
    Follow(follow::Follow),
    /// Keep reading brokers, folders and cameras into a store, and pushing that to a core
    Agent(agent::Run),
    /// Publish a store's rows to a broker as they arrive
    Relay(Box<relay::Relay>),
    /// Ask an edge for other bounds, a budget or the exact layer
    Request(Box<request::Request>),
    /// Show which bounds each stretch of a series was stored with
    Bounds {
        /// The store's folder
        store: PathBuf,
        /// The series
        #[arg(long, value_name = "NAME")]
        stream: String,
    },
    /// Store a folder as it is now, such as a broker's log, adding only its new chunks
    Snapshot(snapshot::Snapshot),
    /// Write a snapshot to a folder
    Restore(snapshot::Restore),
    /// Delete old commits from this copy of a store
    Prune(upkeep::Prune),
    /// Code small commits again as large blocks, and purge what has been deleted, replaced or removed
    Compact {
        /// The store's folder, or s3://BUCKET/PREFIX
        store: PathBuf,
    },
    /// Fetch a public data set
    #[cfg(feature = "datasets")]
    Download(download::Download),
    /// Give a writer another name, as a clone of a machine needs
    Rename {
        /// The store's folder
        store: PathBuf,
        /// The writer's name now
        old: String,
        /// Its new name
        new: String,
    },
    /// Lend this device's processor to a cluster
    #[cfg(feature = "cluster")]
    Worker(Box<cluster::Worker>),
    /// List a cluster's devices, their round trips and their work
    #[cfg(feature = "cluster")]
    Devices(cluster::Devices),
    /// Plan which stages run at the edge and which in the cloud
    Plan(placement::PlanCommand),
    /// Simulate the plan, beside running everything at the edge or in the cloud
    Simulate(placement::Planning),
    /// Measure each stage on a recording, and write a model for plan and simulate
    #[cfg(feature = "video")]
    Profile(Box<profile::Profile>),
    /// Print the script that makes a shell complete this command
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
struct Writer {
    /// The name to write under [default: $RIPPLESTREAM_WRITER, or the host's name at its first write]
    #[arg(long, value_name = "NAME")]
    writer: Option<String>,
}

impl Writer {
    fn open(self, store: &std::path::Path) -> Result<Store> {
        open_to_write(store, self.writer.as_deref())
    }

    /// If the first write to a store fails, no store is left.
    fn write<T>(self, store: &std::path::Path, write: impl FnOnce(&mut Store) -> Result<T>) -> Result<T> {
        let existed = store.exists();
        let written = self.open(store).and_then(|mut store| write(&mut store));
        if written.is_err() && !existed {
            ripplestream_engine::writer::remove_if_unused(store);
        }
        written
    }
}

/// Runs the command with these arguments, the program's name first.
///
/// Returns the exit status: 0 for success, 1 for bad data or a failed operation, 2 for bad usage.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    run_with(Engine::default(), arguments)
}

/// As [`run`], for a program that has kinds of its own.
pub fn run_with(engine: Engine, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments: Vec<OsString> = arguments.into_iter().collect();
    run_loading(engine, arguments.clone(), &|_, _| Err(hand_over_to_python(&arguments)))
}

/// Only the Python package can load a plugin of Python's, so this process becomes its command. It returns if that fails.
fn hand_over_to_python(arguments: &[OsString]) -> Error {
    let beside = std::env::current_exe().ok().map(|program| program.with_file_name("python"));
    let python = beside.filter(|python| python.exists()).unwrap_or("python3".into());
    let cause = std::process::Command::new(&python)
        .args(["-m", "ripplestream"])
        .args(arguments.iter().skip(1))
        .exec();
    Error::Unsupported(format!(
        "--plugin needs the Python package, and {} cannot be run: {cause}",
        python.display()
    ))
}

/// As [`run_with`], where `load` adds the kind that a `--plugin` names.
#[doc(hidden)]
pub fn run_loading(
    engine: Engine,
    arguments: Vec<OsString>,
    load: &dyn Fn(Engine, &str) -> Result<Engine>,
) -> u8 {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(error) => return terminal::print_usage(&error),
    };
    let terminal = Terminal::new(cli.json);
    let engine = &match cli.plugin.iter().try_fold(engine, |engine, plugin| load(engine, plugin)) {
        Ok(engine) => engine,
        Err(error) => return terminal.finish(Err(error)),
    };
    let reply = match cli.command {
        Command::Ingest(ingest) => ingest.run(engine, &terminal),
        Command::Export(export) => export.run(engine, cli.json, &terminal),
        Command::Stats { store } => inspect::stats(engine, &store, &terminal),
        #[cfg(feature = "sql")]
        Command::Sql(sql) => sql.run(cli.json, &terminal),
        #[cfg(feature = "sql")]
        Command::Serve(serve) => serve.run(cli.json, &terminal),
        Command::Similar(similar) => similar.run(engine, &terminal),
        Command::Unusual(unusual) => unusual.run(engine, &terminal),
        #[cfg(feature = "video")]
        Command::Find(find) => find.run(&terminal),
        #[cfg(feature = "video")]
        Command::Duplicates(duplicates) => duplicates.run(&terminal),
        Command::Tune(tune) => tune.run(engine, &terminal),
        Command::Report(report) => report.run(engine, &terminal),
        Command::Verify { store, repair } => inspect::verify(&store, repair, &terminal),
        Command::Delete(delete) => delete.run(&terminal),
        Command::Remove(remove) => remove.run(engine, &terminal),
        Command::Push(push) => push.run(engine, &terminal),
        Command::Pull(pull) => pull.run(engine, &terminal),
        Command::Follow(follow) => follow.run(engine, &terminal),
        Command::Agent(agent) => agent.run(engine, cli.json),
        Command::Relay(relay) => relay.run(engine, cli.json),
        Command::Request(request) => request.run(&terminal),
        Command::Bounds { store, stream } => request::bounds(&store, &stream, &terminal),
        Command::Snapshot(snapshot) => snapshot.run(&terminal),
        Command::Restore(restore) => restore.run(&terminal),
        Command::Prune(prune) => prune.run(&terminal),
        Command::Compact { store } => upkeep::compact(engine, &store, &terminal),
        #[cfg(feature = "datasets")]
        Command::Download(download) => download.run(&terminal),
        Command::Rename { store, old, new } => upkeep::rename(&store, &old, &new),
        #[cfg(feature = "cluster")]
        Command::Worker(worker) => worker.run(cli.json, &terminal),
        #[cfg(feature = "cluster")]
        Command::Devices(devices) => devices.run(),
        Command::Plan(plan) => plan.run(&terminal),
        Command::Simulate(planning) => planning.simulate(&terminal),
        #[cfg(feature = "video")]
        Command::Profile(profile) => profile.run(&terminal),
        Command::Completions { shell } => Ok(completions(shell)),
    };
    terminal.finish(reply)
}

fn completions(shell: clap_complete::Shell) -> Reply {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ripplestream", &mut script);
    let script = String::from_utf8_lossy(&script).into_owned();
    Reply::new(script.clone(), &serde_json::json!({ "script": script }))
}
