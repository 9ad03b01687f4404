//! Noticing when files from different places go into one stream, only because they have one name.
//!
//! A small record that is pinned to the stream says where its last input was. So it is gone with the stream.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

use ripplestream_errors::{Result, unless_lost, without_secrets};
use ripplestream_store::{Observer, RecordId, Stream, StreamId, Transaction};
use ripplestream_streams::inputs::Feed;
use ripplestream_streams::tally::to_bytes;
use ripplestream_streams::text::count;
use ripplestream_streams::{Kind, Kinds};
use serde::{Deserialize, Serialize};

/// The track that the record is pinned to, and its role, in a stream of any kind.
const ORIGIN: u8 = u8::MAX;

/// A path as it was typed, without the name that it gave its stream, so that a folder's streams share one record.
#[derive(Serialize, Deserialize)]
struct Origin {
    before: String,
    /// What follows the name, if the path has it.
    after: Option<String>,
    /// If the path is relative, a digest of the folder that it starts at.
    base: Option<[u8; 4]>,
}

impl Origin {
    fn new(path: &str, name: &str) -> Self {
        let folder = std::env::current_dir().ok().filter(|_| Path::new(path).is_relative());
        let base = folder.and_then(|folder| {
            blake3::hash(folder.as_os_str().as_encoded_bytes()).as_bytes().first_chunk().copied()
        });
        match path.rsplit_once(name) {
            Some((before, after)) => Self { before: before.into(), after: Some(after.into()), base },
            None => Self { before: path.into(), after: None, base },
        }
    }

    fn path(&self, name: &str) -> String {
        match &self.after {
            Some(after) => format!("{}{name}{after}", self.before),
            None => self.before.clone(),
        }
    }
}

/// The folder of a file that shares its stream with others, above any that is named after a date or a number.
fn archive_of(file: &Path, kind: &dyn Kind) -> Option<PathBuf> {
    kind.stream_in_folder(file)?;
    let is_named = |folder: &Path| {
        folder.file_name().is_none_or(|name| name.to_string_lossy().contains(char::is_alphabetic))
    };
    file.parent()?.ancestors().find(|folder| folder.ancestors().take(4).all(is_named)).map(PathBuf::from)
}

/// Notes where the streams that a transaction has written to came from, and tells of those that came from elsewhere
/// before. The feeds must have been named after their paths.
pub(crate) fn note(
    transaction: &mut Transaction,
    feeds: &[Feed],
    kinds: &Kinds,
    observer: &dyn Observer,
) -> Result<()> {
    let written = Written::all(transaction);
    let mut records = HashMap::<Vec<u8>, RecordId>::new();
    let mut mixed = Vec::new();
    let names: HashSet<&String> = feeds.iter().map(|feed| &feed.stream).collect();
    for feed in feeds {
        let Feed { stream: name, sources, .. } = feed;
        // With a key, a table goes to the streams below its name.
        let below =
            written.range(format!("{name}/")..format!("{name}0")).filter(|(name, _)| !names.contains(name));
        let own: Vec<&Written> =
            written.get(name).map_or_else(|| below.map(|(_, written)| written).collect(), |own| vec![own]);
        let mut typed: PathBuf =
            sources[0].path.components().filter(|part| *part != Component::CurDir).collect();
        if let Some(folder) = archive_of(&typed, kinds.of(&feed.kind).as_ref()) {
            typed = folder;
        }
        let path = without_secrets(&typed.to_string_lossy()).into_owned();
        let origin = Origin::new(&path, name);
        let bytes = to_bytes(&origin);

        let items: u64 = own.iter().map(|written| written.items).sum();
        let has_only_grown = own.iter().any(|written| written.covered > items);
        let mut earlier = None;
        for written in &own {
            let pinned = written.origin.map(|record| unless_lost(transaction.chain().read(record)));
            let pinned = pinned.transpose()?.flatten();
            if pinned.as_ref() == Some(&bytes) {
                continue;
            }
            earlier = earlier.or(pinned.and_then(|bytes| postcard::from_bytes::<Origin>(&bytes).ok()));
            let record = match records.entry(bytes.clone()) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => *new.insert(transaction.put(ORIGIN, &bytes, &[], &[])?),
            };
            transaction.pin(written.id, ORIGIN, record)?;
        }
        let Some(earlier) = earlier.filter(|_| !has_only_grown) else { continue };
        let other = earlier.path(name);
        if earlier.base.zip(origin.base).is_some_and(|(then, now)| then != now) {
            mixed.push(format!(
                "{path} was added to stream {name:?}, which came from {other} in another folder"
            ));
        } else if !is_same_file(other.as_ref(), &typed) {
            mixed.push(format!("{path} was added to stream {name:?}, which came from {other}"));
        }
    }
    if let Some(first) = mixed.first() {
        let others = match mixed.len() as u64 - 1 {
            0 => String::new(),
            others => format!(", and likewise for {}", count(others, "other stream")),
        };
        observer.tell(&format!(
            "{first}{others}; to keep such inputs apart, name them with --stream, or ingest a folder that holds both"
        ));
    }
    Ok(())
}

/// What a transaction has added to one stream.
struct Written {
    id: StreamId,
    origin: Option<RecordId>,
    items: u64,
    /// The items of its input, with those that were stored already.
    covered: u64,
}

impl Written {
    /// By the streams' names.
    fn all(transaction: &Transaction) -> BTreeMap<String, Self> {
        let mut counts = HashMap::<StreamId, (u64, u64)>::new();
        for (stream, input) in transaction.changes().inputs() {
            let (_, covered) = counts.entry(*stream).or_default();
            *covered = input.items.max(*covered);
        }
        for (stream, segment) in
            transaction.changes().segments().iter().filter(|(_, segment)| segment.track == 0)
        {
            counts.entry(*stream).and_modify(|(items, _)| *items += segment.items);
        }
        let written = |stream: Stream| {
            let (items, covered) = *counts.get(&stream.id())?;
            Some((
                stream.name().to_owned(),
                Self { id: stream.id(), origin: stream.pinned(ORIGIN), items, covered },
            ))
        };
        transaction.streams().filter_map(written).collect()
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
