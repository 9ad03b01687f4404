//! The agent's own folder, `STORE/.agent/WRITER`. It is hidden, and never replicated.
//!
//! It holds acknowledged messages, so it must not be left behind when the writer's name changes.

use std::fs;
use std::path::{Path, PathBuf};

use ripplestream_engine::writer::{self, AGENTS};
use ripplestream_errors::{At, Result};
use ripplestream_store::Store;
use tracing::{info, warn};

use super::commit::Progress;
use super::frames;
use super::subscriber::Subscriber;

pub(super) struct Home {
    pub folder: PathBuf,
    /// Tells this folder's log from that of a gateway whose chain has been taken over.
    pub identity: u64,
    pub subscriber: Subscriber,
}

/// The name under which the store's one agent has written so far, and otherwise the usual one. So a change of the
/// host's name changes nothing.
pub(super) fn usual_writer(store: &Path) -> String {
    match &writer::of_agents(store)[..] {
        [only] if writer::is_current(only, store) && !writer::is_set_by_variable() => only.clone(),
        _ => writer::usual(store),
    }
}

impl Home {
    pub fn open(store: &Store, writer: &str) -> Result<Self> {
        let agents = store.path().join(AGENTS);
        let folder = agents.join(writer);
        for former in writer::of_agents(store.path()).into_iter().filter(|former| former != writer) {
            let path = agents.join(&former);
            // Its chain has been renamed, or it never made a commit. The lock shows that it is not running.
            let has_chain = store.chains().any(|chain| chain.writer() == former);
            let Ok(_lock) = Store::open_as(store.path(), &former) else { continue };
            if !has_chain && !folder.exists() {
                fs::rename(&path, &folder).at(&path).and_then(|()| frames::sync(&agents))?;
                info!(former, "took over what waits for a commit from the writer's former name");
            } else {
                warn!(
                    former,
                    "the store has another agent's files; run as that writer once to commit and push what it has left"
                );
            }
        }
        frames::create_folder(&agents).and_then(|()| frames::create_folder(&folder))?;
        frames::make_private(&agents);
        let path = folder.join("identity");
        let chain = store.chains().find(|chain| chain.writer() == writer);
        let has_run = path.exists() || chain.is_some_and(Progress::is_in);
        let subscriber = Subscriber::open(&folder, chain, has_run)?;
        let identity = match frames::load(&path)?.pop() {
            Some(identity) => identity,
            None => {
                let identity = jiff::Timestamp::now().as_nanosecond() as u64;
                frames::replace(&path, &identity).map(|()| identity)?
            }
        };
        Ok(Self { folder, identity, subscriber })
    }
}
