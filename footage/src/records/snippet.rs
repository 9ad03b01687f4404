//! A snippet: when each of a run of frames is, and which stored picture it shows.

use std::collections::BTreeSet;

use ripplestream_errors::Result;
use ripplestream_store::{Chain, RecordId, Segment, StreamId, Transaction};
use ripplestream_streams::tally::{Tally, to_bytes};
use ripplestream_video::source::{Timestamp, Timing};
use ripplestream_video::{SECOND, Shape};
use serde::{Deserialize, Serialize};

use super::{Digest, SNIPPET, SoundRef, pack, steps, sums, unpack};
use crate::timeline::later;

/// A stored picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place {
    pub reel: RecordId,
    pub picture: usize,
}

/// One frame of a stream.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub number: u64,
    pub time: i64,
    /// Until the next frame of the same recording, or as the source stated for the last.
    pub duration: i64,
    pub date: Option<Timestamp>,
    /// The name of the image file that it was.
    pub name: Option<String>,
    pub place: Place,
    /// What the picture is made to fit, if it is another trip's and has another size or kind of file.
    pub shape: Option<Shape>,
    /// Whether the picture was stored for another frame.
    pub is_link: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct SnippetRecord {
    pub timing: Timing,
    /// Set where a recording starts: how long before its first frame its sound does.
    pub lead: Option<i64>,
    /// There is at least one.
    pub frames: Vec<Entry>,
    pub sound: Vec<SoundRef>,
}

#[derive(Serialize, Deserialize)]
struct Table {
    timing: Timing,
    lead: Option<i64>,
    first_number: u64,
    first_date: Option<Timestamp>,
    time_steps: Vec<i64>,
    last_duration: i64,
    /// One for each frame, or none.
    names: Vec<String>,
    reel_steps: Vec<i64>,
    picture_steps: Vec<i64>,
    is_link: Vec<bool>,
    sound: Vec<SoundRef>,
}

impl SnippetRecord {
    /// Appends the snippet to a stream. `key` is what a later snippet must have to reuse these links.
    pub fn put(
        &self,
        tally: &Tally,
        key: Option<Digest>,
        stream: StreamId,
        transaction: &mut Transaction,
    ) -> Result<RecordId> {
        let (first, last) = (self.first(), self.last());
        let frames = self.frames.iter();
        let table = Table {
            timing: self.timing,
            lead: self.lead,
            first_number: first.number,
            first_date: first.date,
            time_steps: steps(frames.clone().map(|frame| frame.time)),
            last_duration: last.duration,
            names: frames.clone().filter_map(|frame| frame.name.clone()).collect(),
            reel_steps: steps(frames.clone().map(|frame| frame.place.reel.0 as i64)),
            picture_steps: steps(frames.clone().map(|frame| frame.place.picture as i64)),
            is_link: frames.clone().map(|frame| frame.is_link).collect(),
            sound: self.sound.clone(),
        };
        let shapes = Vec::from_iter(frames.clone().map(|frame| frame.shape));
        let sequel = if shapes.iter().any(Option::is_some) { to_bytes(&shapes) } else { Vec::new() };
        let mut needs: BTreeSet<RecordId> = frames.map(|frame| frame.place.reel).collect();
        for reel in needs.clone() {
            needs.extend(&transaction.chain().record(reel)?.needs);
        }
        needs.extend(self.sound.iter().map(|sound| sound.record));
        let bytes = pack(&table, std::iter::once(&*sequel))?;
        let record = transaction.put(SNIPPET, &bytes, &Vec::from_iter(needs), &to_bytes(&(tally, key)))?;
        let seconds = Some((first.time.div_euclid(SECOND), last.time.div_euclid(SECOND)));
        transaction
            .append(stream, Segment { seconds, ..Segment::whole(record, self.frames.len() as u64) })?;
        Ok(record)
    }

    pub fn read(chain: &Chain, record: RecordId) -> Result<Self> {
        unpack(chain, record, |table: Table, payload| {
            let mut shapes: Vec<Option<Shape>> = Vec::new();
            if !payload.is_empty() {
                (shapes, *payload) = postcard::take_from_bytes(payload).ok()?;
            }
            let times: Vec<i64> = sums(table.time_steps).collect();
            let start = *times.first()?;
            let places = sums(table.reel_steps).zip(sums(table.picture_steps));
            let mut names = table.names.into_iter();
            let entry = |(i, ((reel, picture), is_link)): (usize, ((i64, i64), bool))| {
                let time = *times.get(i).filter(|time| time.unsigned_abs() < 1 << 62)?;
                Some(Entry {
                    number: table.first_number.checked_add(i as u64)?,
                    time,
                    duration: times.get(i + 1).map_or(table.last_duration, |next| next.saturating_sub(time)),
                    date: table.first_date.map(|date| later(date, time - start)),
                    name: names.next(),
                    place: Place { reel: RecordId(reel as u64), picture: picture as usize },
                    shape: shapes.get(i).copied().flatten(),
                    is_link,
                })
            };
            let frames: Vec<Entry> =
                places.zip(table.is_link).enumerate().map(entry).collect::<Option<_>>()?;
            let (timing, lead, sound) = (table.timing, table.lead, table.sound);
            (frames.len() == times.len()).then_some(Self { timing, lead, frames, sound })
        })
    }

    /// Leaves out the frames and the sound whose records this copy has lost.
    pub fn leave_out_lost(&mut self, chain: &Chain) -> Result<()> {
        if chain.losses().is_empty() {
            return Ok(());
        }
        let reels = self.frames.iter().map(|frame| frame.place.reel);
        for record in BTreeSet::from_iter(reels.chain(self.sound.iter().map(|sound| sound.record))) {
            if is_lost(chain, record)? {
                self.frames.retain(|frame| frame.place.reel != record);
                self.sound.retain(|sound| sound.record != record);
            }
        }
        Ok(())
    }

    pub fn first(&self) -> &Entry {
        &self.frames[0]
    }

    pub fn last(&self) -> &Entry {
        &self.frames[self.frames.len() - 1]
    }
}

/// Whether a record is lost, or one that it is decoded after.
fn is_lost(chain: &Chain, record: RecordId) -> Result<bool> {
    if chain.is_lost(record)? {
        return Ok(true);
    }
    chain.record(record)?.needs.iter().try_fold(false, |any, need| Ok(any || chain.is_lost(*need)?))
}
