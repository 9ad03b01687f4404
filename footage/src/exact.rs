//! A video's exact layer: reels with the originals of frames that show another picture.

use std::collections::HashMap;
use std::sync::Arc;

use ripplestream_errors::{Error, Result};
use ripplestream_store::{Chain, Layer, RecordId, Segment, StreamId, Transaction};
use ripplestream_streams::exact::EXACT;
use ripplestream_streams::tally::{Tally, to_bytes};
use ripplestream_video::source::Snippet;
use ripplestream_video::{Coded, Frame, Reel, SECOND};

use super::records::{Entry, Place, REEL, ReelLabel, steps, sums};

/// Image files wait in memory until they have this many bytes.
const REEL_BYTES: usize = 32 << 20;

/// The originals of one snippet: the source's packets, its image files, or PNGs of frames that have neither.
pub(super) struct Originals {
    stream: String,
    packets: Option<Arc<Coded>>,
    /// The reels whose packets these continue.
    earlier: Vec<RecordId>,
    files: Vec<Arc<[u8]>>,
    /// The number and time of each frame that waits.
    frames: Vec<(u64, i64)>,
    stored: Vec<Segment>,
}

impl Originals {
    pub fn new(snippet: &Snippet, earlier: &[RecordId], stream: &str) -> Self {
        Self {
            stream: stream.into(),
            packets: snippet.packets.clone(),
            earlier: earlier.into(),
            files: Vec::new(),
            frames: Vec::new(),
            stored: Vec::new(),
        }
    }

    pub fn add(&mut self, frame: &Frame, entry: &Entry, transaction: &mut Transaction) -> Result<()> {
        if !needs_original(entry) {
            return Ok(());
        }
        self.frames.push((entry.number, entry.time));
        if self.packets.is_none() {
            self.files.push(frame.picture.to_file()?);
        }
        let is_full = self.files.iter().map(|file| file.len()).sum::<usize>() >= REEL_BYTES;
        if is_full { self.put(transaction) } else { Ok(()) }
    }

    /// To be called once the snippet has been appended. Returns the last reel, which for packets is the only one.
    pub fn append(mut self, stream: StreamId, transaction: &mut Transaction) -> Result<Option<RecordId>> {
        self.put(transaction)?;
        self.stored.iter().try_for_each(|segment| transaction.append(stream, *segment))?;
        Ok(self.stored.last().map(|segment| segment.record))
    }

    fn put(&mut self, transaction: &mut Transaction) -> Result<()> {
        let (frames, times): (Vec<u64>, Vec<i64>) = self.frames.drain(..).unzip();
        let Some((&time, last)) = times.first().zip(times.last()) else { return Ok(()) };
        let reel =
            self.packets.take().map_or_else(|| Reel::Files(std::mem::take(&mut self.files)), Reel::Coded);
        // The note says which frames these are, so that a reader knows before the reel has arrived.
        let items = frames.len() as u64;
        let note =
            to_bytes(&(Tally { items, ..Tally::default() }, steps(frames.iter().map(|&frame| frame as i64))));
        let bytes = ReelLabel { stream: self.stream.clone(), frames, time, found: None, borrows_key: false }
            .into_bytes(&reel)?;
        let record = transaction.put_in(Layer::Exact, REEL, &bytes, &self.earlier, &note)?;
        let seconds = Some((time.div_euclid(SECOND), last.div_euclid(SECOND)));
        self.stored.push(Segment { track: EXACT, seconds, ..Segment::whole(record, items) });
        Ok(())
    }
}

/// An image file that is kept is in the view, byte for byte.
fn needs_original(frame: &Entry) -> bool {
    frame.is_link || frame.name.is_none()
}

/// Makes some frames of a snippet that was altered show their originals.
pub(super) fn restore(chain: &Chain, frames: &mut [Entry], exact: &[Segment]) -> Result<()> {
    let mut places = HashMap::new();
    for reel in exact.iter().map(|segment| segment.record) {
        let record = chain.record(reel)?;
        if record.role == REEL {
            let note = postcard::from_bytes::<(Tally, Vec<i64>)>(&record.note);
            let numbers = sums(note.map_err(|error| chain.undecodable(reel, error))?.1);
            places.extend(
                numbers.enumerate().map(|(picture, number)| (number as u64, Place { reel, picture })),
            );
        }
    }
    for frame in frames.iter_mut().filter(|frame| needs_original(frame)) {
        let lost = || Error::Data(format!("the original of frame {} is not in the store", frame.number));
        frame.place = *places.get(&frame.number).ok_or_else(lost)?;
        (frame.is_link, frame.shape) = (false, None);
    }
    Ok(())
}
