//! The name to write under when the user gives none.
//!
//! It starts as the host's name. A hidden file, `STORE/.writer-NAME`, then says which host and machine last used it,
//! so that the name outlasts a change of the host's. A chain that was pushed into a store has no such file.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use ripplestream_errors::{Result, StoreError};
use ripplestream_store::{Chain, Store};

const VARIABLE: &str = "RIPPLESTREAM_WRITER";
const PREFIX: &str = ".writer-";
/// The folder of a store in which each agent has one under its writer's name.
pub const AGENTS: &str = ".agent";
/// A file that an agent has in there from format 2 on.
pub const SUBSCRIBER: &str = "subscriber";

/// The name to write a new store under: `RIPPLESTREAM_WRITER`, or else the host's name.
pub fn default_writer() -> String {
    std::env::var(VARIABLE).unwrap_or_else(|_| {
        let host = gethostname::gethostname().to_string_lossy().into_owned();
        let allowed = host.chars().filter(|c| c.is_ascii_alphanumeric() || "._-".contains(*c));
        allowed.take(64).collect()
    })
}

/// Opens or creates a store as this writer, or else as the one that this machine has been in it.
pub fn open_to_write(store: impl AsRef<Path>, writer: Option<&str>) -> Result<Store> {
    let store = store.as_ref();
    if let Some(writer) = writer {
        return Ok(Store::open_as(store, writer)?);
    }
    let opened = match Store::open_as(store, &usual(store)) {
        // Its former host is still writing, as another container that shares the folder may be.
        Err(StoreError::Locked(_)) if last_used_by_host(store).is_none() => {
            Store::open_as(store, &default_writer())
        }
        opened => opened,
    }?;
    if let Some(writer) = opened.writer() {
        remember(store, writer);
    }
    Ok(opened)
}

/// The name that [`open_to_write`] would take in a store, which then remembers it.
pub fn claim_writer(store: impl AsRef<Path>) -> String {
    let writer = usual(store.as_ref());
    remember(store.as_ref(), &writer);
    writer
}

/// Whether the environment names the writer.
pub fn is_set_by_variable() -> bool {
    std::env::var_os(VARIABLE).is_some()
}

/// The name that this machine has in a store.
pub fn usual(store: &Path) -> String {
    let host = default_writer();
    if is_set_by_variable() {
        return host;
    }
    if let Some(writer) = last_used_by_host(store) {
        return writer;
    }
    if store.join(&host).is_dir() {
        return if is_replica_of(store, &host) { beside(store, &host) } else { host };
    }
    let machine = machine();
    let mut own: Vec<String> =
        uses(store).into_iter().filter(|it| it.machine == machine).map(|it| it.writer).collect();
    if own.is_empty() {
        own.extend(writer_of_format_1(store));
    }
    // Of several that shared the folder, nothing says which this one was.
    <[String; 1]>::try_from(own).map_or(host, |[only]| only)
}

/// Whether a writer's chain came to a store from another, where it may be growing. Writing to it here would fork it.
fn is_replica_of(store: &Path, writer: &str) -> bool {
    let is_copy = |chain: &Chain| chain.writer() == writer && chain.is_written_elsewhere();
    Store::open(store).is_ok_and(|store| store.chains().any(is_copy))
}

/// A name like the host's. The store's path tells it from the name in any other replica on this host.
fn beside(store: &Path, host: &str) -> String {
    let path = store.canonicalize().unwrap_or_else(|_| store.into());
    let suffix = blake3::hash(path.as_os_str().as_encoded_bytes()).to_hex();
    format!("{host:.57}-{}", &suffix[..6])
}

/// Notes that this machine writes under a name. A store that cannot take the note, as on a full disk, can still be opened.
pub fn remember(store: &Path, writer: &str) {
    let path = store.join(format!("{PREFIX}{writer}"));
    let text = format!("{} {}", default_writer(), machine());
    if is_set_by_variable() || fs::read_to_string(&path).is_ok_and(|saved| saved == text) {
        return;
    }
    let _ = store.metadata().and_then(|folder| {
        // It is written over the old one, which needs no new room.
        let mut file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(folder.mode() & 0o666)
            .open(path)?;
        file.write_all(text.as_bytes())?;
        file.set_len(text.len() as u64)?;
        file.sync_all()
    });
}

/// Lets a host go on under its own name in a store that it has pulled its chain back into.
pub(crate) fn resume(store: &Path) {
    let host = default_writer();
    if store.join(&host).is_dir() && last_used_by_host(store).is_none() {
        remember(store, &host);
    }
}

/// Deletes the folder of a store into which nothing has been written.
pub fn remove_if_unused(store: &Path) {
    if let [only] = &names_in(store)[..]
        && only.starts_with(PREFIX)
    {
        let _ = fs::remove_file(store.join(only));
    }
    let _ = fs::remove_dir(store);
}

/// The writers that agents have had in a store.
pub fn of_agents(store: &Path) -> Vec<String> {
    names_in(&store.join(AGENTS))
}

/// The name of the store's one agent, if that has only run in format 1, which notes nowhere else who wrote a store.
fn writer_of_format_1(store: &Path) -> Option<String> {
    let [only] = <[String; 1]>::try_from(of_agents(store)).ok()?;
    let has_run_since = store.join(AGENTS).join(&only).join(SUBSCRIBER).exists();
    (!has_run_since && store.join(&only).is_dir()).then_some(only)
}

/// Who last wrote under a name.
struct Use {
    writer: String,
    host: String,
    machine: String,
}

fn uses(store: &Path) -> Vec<Use> {
    let names = names_in(store);
    let read = |name: &String| {
        let writer = name.strip_prefix(PREFIX).filter(|writer| is_current(writer, store))?;
        let text = fs::read_to_string(store.join(name)).ok()?;
        let (host, machine) = text.split_once(' ')?;
        Some(Use { writer: writer.into(), host: host.into(), machine: machine.into() })
    };
    names.iter().filter_map(read).collect()
}

fn last_used_by_host(store: &Path) -> Option<String> {
    let host = default_writer();
    uses(store).into_iter().find(|it| it.host == host).map(|it| it.writer)
}

/// False once a writer's chain has been renamed. Dask's writers are called `WRITER.dask-0` and so on.
pub fn is_current(writer: &str, store: &Path) -> bool {
    let chains: Vec<String> =
        names_in(store).into_iter().filter(|name| !name.starts_with('.') && name != "lost+found").collect();
    let is_its = |chain: &String| chain == writer || chain.starts_with(&format!("{writer}.dask-"));
    chains.is_empty() || chains.iter().any(is_its)
}

fn names_in(store: &Path) -> Vec<String> {
    let entries = fs::read_dir(store).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

/// It tells apart the machines that share a folder. Containers mostly have none, and so count as one.
fn machine() -> String {
    let id = fs::read("/etc/machine-id").unwrap_or_default();
    // The identifier itself is meant to stay on its machine.
    blake3::Hash::from(blake3::derive_key("ripplestream writer", &id)).to_hex()[..16].into()
}
