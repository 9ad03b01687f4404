//! Who the agent is to its brokers, and what it tells the core about that.
//!
//! Postcard encodes the file `subscriber` and the memos, so the order and types of their fields are a format.

use std::ffi::OsString;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ripplestream_brokers::Broker;
use ripplestream_engine::writer::SUBSCRIBER;
use ripplestream_errors::Result;
use ripplestream_store::{Chain, Transaction};
use ripplestream_streams::tally::to_bytes;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::config::{Inlet, Origin};
use super::frames;

/// With this, a gateway that takes over the chain takes over the subscriptions too.
const SUFFIX_MEMO: &str = "agent subscriber";
const TOPICS_MEMO: &str = "agent topics";

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Subscriber {
    /// Sets this store's subscriptions apart from those of others whose writer has the same name. One that began in
    /// format 1 has none.
    suffix: String,
    /// Where the agent's folder was when it last ran.
    folder: Vec<u8>,
}

impl Subscriber {
    /// `has_run` says whether an agent has had this folder or this chain before.
    pub fn open(folder: &Path, chain: Option<&Chain>, has_run: bool) -> Result<Self> {
        let saved = load(folder)?;
        let inherited = chain.and_then(|chain| postcard::from_bytes(chain.memos().get(SUFFIX_MEMO)?).ok());
        let suffix = match (&saved, inherited) {
            (Some(saved), _) if saved.has_original_apart_from(folder) => {
                warn!(original = ?saved.path(), "the store is a copy, so it gets subscriptions of its own");
                new_suffix(folder)
            }
            (Some(saved), _) => saved.suffix.clone(),
            (None, Some(inherited)) => inherited,
            (None, None) if has_run => String::new(),
            (None, None) => new_suffix(folder),
        };
        let folder_bytes = ripplestream_store::resolve(folder)?.into_os_string().into_encoded_bytes();
        let subscriber = Self { suffix, folder: folder_bytes };
        if saved.as_ref() != Some(&subscriber) {
            let outcome = frames::replace(&folder.join(SUBSCRIBER), &subscriber);
            // Only a new name has to be on disk. Without one, the agent can start on a full disk, and prune it.
            if subscriber.suffix != saved.map(|saved| saved.suffix).unwrap_or_default() {
                outcome?;
            }
        }
        Ok(subscriber)
    }

    /// The name of the MQTT session, Kafka group or JetStream consumer of a source that has no `client_id`.
    pub fn client(&self, writer: &str, filter: &str) -> String {
        let topic = blake3::hash(filter.as_bytes()).to_hex();
        format!("ripplestream-{}-{}{}", writer.replace('.', "_"), &topic[..8], self.suffix)
    }

    /// Notes in a commit what a successor and a relay have to know.
    pub fn note(&self, transaction: &mut Transaction, sources: &[Inlet]) {
        let topic = |source: &Inlet| match &source.origin {
            Origin::Broker { broker, filter, .. } => Some((broker.to_string(), filter.clone())),
            _ => None,
        };
        let topics = Topics { machine: this_boot(), filters: sources.iter().filter_map(topic).collect() };
        transaction.set_memo(SUFFIX_MEMO, &to_bytes(&self.suffix));
        transaction
            .set_memo(TOPICS_MEMO, &if topics.filters.is_empty() { Vec::new() } else { to_bytes(&topics) });
    }

    /// A folder that has been moved has none.
    fn has_original_apart_from(&self, folder: &Path) -> bool {
        let file = |folder: &Path| fs::metadata(folder).ok().map(|it| (it.dev(), it.ino()));
        file(&self.path()) != file(folder) && load(&self.path()).is_ok_and(|it| it.as_ref() == Some(self))
    }

    fn path(&self) -> PathBuf {
        OsString::from_vec(self.folder.clone()).into()
    }
}

fn load(folder: &Path) -> Result<Option<Subscriber>> {
    Ok(frames::load(&folder.join(SUBSCRIBER))?.pop())
}

fn new_suffix(folder: &Path) -> String {
    format!("-{:08x}", RandomState::new().hash_one(folder) as u32)
}

/// What an agent reads.
#[derive(Serialize, Deserialize)]
struct Topics {
    /// An address such as 127.0.0.1 means one broker here, and another elsewhere.
    machine: [u8; 8],
    /// Each after its broker's URL, which has no secrets.
    filters: Vec<(String, String)>,
}

/// The topic filters with which a chain's agent reads this broker, if that agent is on this machine.
pub(crate) fn filters_at(chain: &Chain, broker: &Broker) -> Vec<String> {
    let topics = chain.memos().get(TOPICS_MEMO).and_then(|memo| postcard::from_bytes::<Topics>(memo).ok());
    let filters = topics.filter(|topics| topics.machine == this_boot()).into_iter().flat_map(|it| it.filters);
    let is_there = |url: &str| url.parse().is_ok_and(|theirs| broker.shares_server(&theirs));
    filters.filter(|(url, _)| is_there(url)).map(|(_, filter)| filter).collect()
}

/// The number that a relay puts on a chain's messages, by which its agent knows them if they come back.
pub(crate) fn origin_of(chain: &Chain) -> u64 {
    u128::from_le_bytes(chain.identity()) as u64
}

/// It differs even between the clones of a disk image.
fn this_boot() -> [u8; 8] {
    let mut bytes = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    bytes.extend(gethostname::gethostname().into_encoded_bytes());
    frames::hash(&bytes)
}
