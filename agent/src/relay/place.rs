//! How far a relay has got in one chain.
//!
//! It has a bookmark for each of its patterns, so a run for some streams passes over no others. A bookmark's
//! position counts the messages sent of the next commit. Above that it has a hash of the streams that were counted.

use std::collections::HashMap;

use ripplestream_brokers::matches_stars;
use ripplestream_errors::Result;
use ripplestream_store::{Bookmark, CORRECTIONS, Chain, Commit, Stream, StreamId};

use crate::agent::REPORT_STREAMS;

const COUNT_BITS: u32 = 40;
/// Stands for the pattern of a relay that is given none. No stream's name has a line break.
const USUAL: &str = "\n";
/// Format 1 had one bookmark for all of a relay's patterns, under this topic. Its hash was of those.
const JOINT: &str = "";

pub(super) struct Place {
    name: String,
    /// By pattern.
    bookmarks: Vec<(String, Bookmark)>,
    /// The hash of those patterns, as a joint bookmark has it.
    joint_hash: u64,
    /// The joint bookmark, if this relay has taken over from it. It is moved along, or it would hold up pruning.
    joint: Option<Bookmark>,
    /// The last commit that runs with other patterns are known to have published, of each stream.
    published: HashMap<StreamId, u64>,
}

impl Place {
    /// A pattern that is new starts after the commit `start`. The place is saved at once.
    pub fn load(
        chain: &Chain,
        streams: &[Stream],
        name: &str,
        patterns: &[String],
        start: u64,
    ) -> Result<Self> {
        let joint = chain.bookmark(name, JOINT)?;
        let joint_for = |patterns: &str| joint.filter(|joint| hash_in(*joint) == hash(patterns.as_bytes()));
        let saved = |pattern: &str| -> Result<Option<Bookmark>> {
            Ok(chain.bookmark(name, pattern)?.or(joint_for(if pattern == USUAL { "" } else { pattern })))
        };
        let together = patterns.join("\0");
        let mut place = Self {
            name: name.into(),
            bookmarks: Vec::new(),
            joint_hash: hash(together.as_bytes()),
            joint: joint_for(&together).or(patterns.iter().find_map(|pattern| joint_for(pattern))),
            published: HashMap::new(),
        };
        let usual = [USUAL.to_owned()];
        let own = if patterns.is_empty() { &usual } else { patterns };
        for pattern in own.iter().filter(|pattern| *pattern != JOINT) {
            let bookmark = saved(pattern)?.or(joint_for(&together));
            let bookmark = bookmark.unwrap_or(Bookmark { commit: start, position: 0 });
            chain.set_bookmark(name, pattern, bookmark)?;
            place.bookmarks.push((pattern.clone(), bookmark));
        }
        // A bookmark can only be looked up by its pattern, so these are the ones that can be tried.
        for stream in streams {
            for pattern in [USUAL, stream.name(), &stream.full_name()] {
                if let Some(bookmark) = saved(pattern)?.filter(|_| covers(pattern, stream)) {
                    let commit = place.published.entry(stream.id()).or_default();
                    *commit = bookmark.commit.max(*commit);
                }
            }
        }
        Ok(place)
    }

    pub fn is_wanted(patterns: &[String], stream: &Stream) -> bool {
        patterns.iter().any(|pattern| covers(pattern, stream))
            || (patterns.is_empty() && covers(USUAL, stream))
    }

    /// The last commit of which nothing is left to publish.
    pub fn commit(&self) -> u64 {
        self.bookmarks.iter().map(|(_, bookmark)| bookmark.commit).min().unwrap_or(u64::MAX)
    }

    /// The last commit whose rows of a stream have been published, unless the stream is not wanted.
    pub fn commit_of(&self, stream: &Stream) -> Option<u64> {
        let own = self.bookmarks.iter().filter(|(pattern, _)| covers(pattern, stream));
        let own = own.map(|(_, bookmark)| bookmark.commit).max()?;
        Some(own.max(self.published.get(&stream.id()).copied().unwrap_or(0)))
    }

    /// How many messages have been sent of a commit, counting those of these streams.
    pub fn sent(&self, commit: u64, streams: Counted) -> u64 {
        let hashes = [streams.0, self.joint_hash];
        let counts = self.bookmarks.iter().map(|(_, bookmark)| *bookmark);
        let counts = counts.filter(|it| it.commit + 1 == commit && hashes.contains(&hash_in(*it)));
        counts.map(|it| it.position % (1 << COUNT_BITS)).min().unwrap_or(0)
    }

    pub fn save_part(&mut self, chain: &Chain, commit: u64, streams: Counted, sent: u64) -> Result<()> {
        self.advance(chain, Bookmark { commit: commit - 1, position: streams.0 << COUNT_BITS | sent })
    }

    pub fn save_whole(&mut self, chain: &Chain, commit: u64) -> Result<()> {
        self.advance(chain, Bookmark { commit, position: 0 })?;
        if let Some(joint) = self.joint.as_mut().filter(|joint| joint.commit < commit) {
            *joint = Bookmark { commit, position: hash_in(*joint) << COUNT_BITS };
            chain.set_bookmark(&self.name, JOINT, *joint)?;
        }
        Ok(())
    }

    fn advance(&mut self, chain: &Chain, to: Bookmark) -> Result<()> {
        for (pattern, bookmark) in self.bookmarks.iter_mut().filter(|(_, it)| it.commit <= to.commit) {
            chain.set_bookmark(&self.name, pattern, to)?;
            *bookmark = to;
        }
        Ok(())
    }
}

fn covers(pattern: &str, stream: &Stream) -> bool {
    if pattern == USUAL {
        return !REPORT_STREAMS.iter().any(|report| stream.name().starts_with(report));
    }
    matches_stars(pattern, stream.name()) || matches_stars(pattern, &stream.full_name())
}

fn hash(bytes: &[u8]) -> u64 {
    let [a, b, c, ..] = *blake3::hash(bytes).as_bytes();
    u32::from_le_bytes([a, b, c, 0]).into()
}

/// The hash of the streams whose messages are counted in a commit.
#[derive(Clone, Copy)]
pub(super) struct Counted(u64);

impl Counted {
    pub fn of<'a>(commit: &Commit, streams: impl Iterator<Item = &'a Stream>) -> Self {
        // A deletion changes which messages there are.
        let name = |stream: &Stream| match stream.items_on(CORRECTIONS) {
            0 => stream.name().to_owned(),
            corrections => format!("{}\t{corrections}", stream.name()),
        };
        // A fold that starts with a commit has its messages in another order.
        let fold = commit.is_folded().then(|| commit.number().to_string());
        Self(hash(streams.map(name).chain(fold).collect::<Vec<_>>().join("\n").as_bytes()))
    }
}

fn hash_in(bookmark: Bookmark) -> u64 {
    bookmark.position >> COUNT_BITS
}
