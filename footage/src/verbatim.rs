//! One snippet's pictures when nothing may be lost: the source's packets, or each image that is new to the store.

use std::sync::Arc;

use ripplestream_errors::Result;
use ripplestream_store::{RecordId, Transaction};
use ripplestream_video::source::Snippet;
use ripplestream_video::{Coded, Frame, Identity, Lossless, Reel};

use super::draft::UNPLACED;
use super::recall::Recall;
use super::records::{Digest, Entry, Found, Place, ReelLabel, digest};

pub(super) struct Verbatim {
    packets: Option<Arc<Coded>>,
    /// The reels whose packets these continue.
    earlier: Vec<RecordId>,
    lossless: Lossless,
    /// How many pictures the reel has so far, and their digests unless they are a video's.
    pictures: usize,
    digests: Vec<Digest>,
    found: Found,
}

impl Verbatim {
    pub fn new(snippet: &Snippet, earlier: Vec<RecordId>, found: Found) -> Self {
        Self {
            packets: snippet.packets.clone(),
            earlier,
            lossless: Lossless::new(snippet.timing.period),
            pictures: 0,
            digests: Vec::new(),
            found,
        }
    }

    /// Returns the frame's place, and whether that is another frame's.
    pub fn add(&mut self, frame: &Frame, identity: Identity, recall: &Recall) -> Result<(Place, bool)> {
        if let Some(digest) = identity.digest.map(|hash| digest(&hash)) {
            let own = self.digests.iter().position(|other| *other == digest);
            let own = own.map(|picture| Place { picture, ..UNPLACED });
            if let Some(place) = own.or_else(|| recall.picture(digest)) {
                return Ok((place, true));
            }
            self.lossless.add(&frame.picture).map_err(|error| error.at(frame))?;
            self.digests.push(digest);
        }
        self.found.objects.extend(identity.objects.map(Some));
        self.pictures += 1;
        Ok((Place { picture: self.pictures - 1, ..UNPLACED }, false))
    }

    /// Puts the reel, unless every frame is a duplicate, and gives the frames their places in it.
    pub fn store(
        self,
        frames: &mut [Entry],
        stream: &str,
        recall: &Recall,
        transaction: &mut Transaction,
    ) -> Result<()> {
        let Some(reel) = self.packets.map(Reel::Coded).or(self.lossless.finish()?) else { return Ok(()) };
        let found = Some(self.found).filter(|found| !found.objects.is_empty());
        let reel =
            ReelLabel::of(stream, frames, found).put(&reel, &self.earlier, &self.digests, transaction)?;
        recall.add_pictures(&self.digests, reel);
        for frame in frames.iter_mut().filter(|frame| frame.place.reel == UNPLACED.reel) {
            frame.place.reel = reel;
        }
        Ok(())
    }
}
