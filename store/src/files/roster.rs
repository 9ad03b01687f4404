//! A fold's roster: what it remembers of each of its commits, so that it can be read from or up to any of them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::index::{Fingerprint, UNKNOWN, fingerprint};
use super::seal::Sealed;
use crate::{Commit, StreamId};

/// The fingerprint of every so many commits is kept, by which a copy that is far behind is known.
pub(crate) const CHECKPOINT_EVERY: u64 = 256;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Roster {
    /// When each commit was made, as the step from the one before, or from 0.
    second_steps: Vec<i64>,
    checkpoints: BTreeMap<u64, Fingerprint>,
    /// By the numbers of the stream and the track.
    tracks: BTreeMap<(usize, u8), Counts>,
    first: u64,
    /// When the last commit was made.
    latest: u64,
}

impl Sealed for Roster {
    const MAGIC: &[u8; 4] = b"RPLO";

    fn has_additions(&self) -> bool {
        true
    }
}

/// The items that each commit gave to one track, as varints. A 0 is followed by a number of commits that gave none.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Counts {
    bytes: Vec<u8>,
    /// How many commits those tell of.
    commits: u64,
}

impl Counts {
    fn push(&mut self, place: u64, items: u64) {
        if place > self.commits {
            self.push_number(0);
            self.push_number(place - self.commits);
        }
        self.push_number(items);
        self.commits = place + 1;
    }

    fn push_number(&mut self, number: u64) {
        let mut room = [0; 10];
        self.bytes.extend_from_slice(postcard::to_slice(&number, &mut room).expect("a varint fits"));
    }

    /// The place of each commit that gave any items, and how many.
    fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        let (mut rest, mut place) = (&self.bytes[..], 0u64);
        let mut number = move || {
            let number: u64;
            (number, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(number)
        };
        std::iter::from_fn(move || {
            let mut items = number()?;
            if items == 0 {
                place = place.checked_add(number()?)?;
                items = number()?;
            }
            place = place.checked_add(1)?;
            Some((place - 1, items))
        })
    }
}

impl Roster {
    pub fn starting_at(first: u64) -> Self {
        Self { first, ..Self::default() }
    }

    /// Adds the next commit, which has at most one segment with items on each track.
    pub fn add_commit(&mut self, commit: &Commit) {
        self.add_time(commit.unix_seconds);
        if commit.number.is_multiple_of(CHECKPOINT_EVERY) {
            self.checkpoints.insert(commit.number, fingerprint(commit.digest));
        }
        for (stream, segment) in commit.segments.iter().filter(|(_, segment)| segment.items > 0) {
            let counts = self.tracks.entry((stream.0, segment.track)).or_default();
            counts.push(commit.number - self.first, segment.items);
        }
    }

    /// Adds the next commits from the roster of another fold.
    pub fn add_part(&mut self, other: &Self, commits: &RangeInclusive<u64>) {
        other
            .times()
            .filter(|(commit, _)| commits.contains(commit))
            .for_each(|(_, time)| self.add_time(time));
        self.checkpoints.extend(other.checkpoints.range(commits.clone()));
        for &(stream, track) in other.tracks.keys() {
            let counts = self.tracks.entry((stream, track)).or_default();
            let own = other.counts(StreamId(stream), track).filter(|(commit, _)| commits.contains(commit));
            own.for_each(|(commit, items)| counts.push(commit - self.first, items));
        }
    }

    /// Each commit, and when it was made.
    pub fn times(&self) -> impl Iterator<Item = (u64, u64)> {
        let times = self.second_steps.iter().scan(0u64, |time, step| {
            *time = time.wrapping_add_signed(*step);
            Some(*time)
        });
        (self.first..).zip(times)
    }

    pub fn time_of(&self, commit: u64) -> Option<u64> {
        self.times().find(|(number, _)| *number == commit).map(|(_, time)| time)
    }

    pub fn fingerprint_of(&self, commit: u64) -> Option<Fingerprint> {
        self.checkpoints.get(&commit).copied().filter(|print| *print != UNKNOWN)
    }

    /// Each commit that gave a track any items, and how many.
    pub fn counts(&self, stream: StreamId, track: u8) -> impl Iterator<Item = (u64, u64)> {
        let counts = self.tracks.get(&(stream.0, track)).into_iter().flat_map(Counts::iter);
        counts.map(|(place, items)| (self.first.saturating_add(place), items))
    }

    /// How many of those there are, of all tracks.
    pub fn entries(&self) -> u64 {
        self.tracks.values().map(|counts| counts.iter().count() as u64).sum()
    }

    fn add_time(&mut self, time: u64) {
        self.second_steps.push(time.wrapping_sub(self.latest) as i64);
        self.latest = time;
    }
}
