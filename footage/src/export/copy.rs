//! A file that plays, made of the stored packets as they are.
//!
//! A range seldom starts at a key frame, and its last frames may be decoded from later ones. An MP4 holds those others
//! without showing them. Matroska cannot, so such a range is coded anew for it.

use std::path::Path;
use std::sync::Arc;

use ripplestream_errors::Result;
use ripplestream_store::{Chain, Observer, RecordId};
use ripplestream_streams::inputs::has_extension;
use ripplestream_video::{Codec, Coded, Container, Order, Packet, Reel};

use super::schedule::{Schedule, Slot};
use crate::read::Selection;
use crate::records::ReelLabel;

/// The packets to copy, in order of decoding.
pub(super) struct Plan {
    codec: Codec,
    pieces: Vec<Piece>,
}

/// Some packets in a row of one reel.
struct Piece {
    reel: RecordId,
    first: usize,
    /// For each, when it is shown and whether it is a key frame.
    packets: Vec<(i64, bool)>,
    frames: usize,
}

impl Plan {
    /// There is none unless the frames are reels' pictures one after another, and players would decode those as we do.
    pub fn of(
        selection: &Selection,
        schedule: &Schedule,
        path: &Path,
        observer: &dyn Observer,
    ) -> Result<Option<Self>> {
        let follows =
            |a: &Slot, b: &Slot| a.place.reel == b.place.reel && a.place.picture + 1 == b.place.picture;
        let runs = Vec::from_iter(schedule.frames.chunk_by(follows));
        let are_fitted = schedule.frames.iter().any(|frame| frame.shape.is_some());
        if are_fitted || runs[1..].iter().any(|run| run[0].place.picture > 0) {
            return Ok(None);
        }
        let (chain, can_hide) = (selection.stream.chain(), has_extension(path, &["mp4"]));
        let mut plan: Option<Self> = None;
        for (number, run) in runs.iter().enumerate() {
            observer.step(0)?;
            let Some(coded) = packets(chain, run[0].place.reel)? else { return Ok(None) };
            let plan = plan.get_or_insert_with(|| Self { codec: coded.codec.clone(), pieces: Vec::new() });
            let fits = coded.codec.can_be_copied(selection.exact) && coded.codec.is_like(&plan.codec);
            let order = fits.then(|| coded.order()).transpose()?.flatten();
            let hiding = [can_hide && number == 0, can_hide && number + 1 == runs.len()];
            let Some(piece) = order.and_then(|order| Piece::of(run, &order, hiding, schedule)) else {
                return Ok(None);
            };
            plan.pieces.push(piece);
        }
        Ok(plan)
    }

    pub fn write(
        self,
        chain: &Chain,
        mut schedule: Schedule,
        path: &Path,
        observer: &dyn Observer,
    ) -> Result<()> {
        let (tracks, end) = (schedule.sound.tracks(chain)?, schedule.end());
        let mut file =
            Container::create(path, &self.codec, schedule.timing, tracks, &|text| observer.tell(text))?;
        // Packets are decoded at the times at which pictures are shown, but so much earlier that none is late.
        let shown = self.pieces.iter().flat_map(|piece| &piece.packets).map(|(time, _)| *time);
        let mut times = Vec::from_iter(shown.clone());
        times.sort_unstable();
        let lead = times.iter().zip(shown).map(|(decoded, shown)| decoded - shown).max().unwrap_or(0);
        let mut decoded = times.iter().map(|time| time - lead);
        let (last, period) =
            (schedule.frames[schedule.frames.len() - 1], schedule.timing.period.nanoseconds(1));
        for piece in &self.pieces {
            let coded =
                packets(chain, piece.reel)?.ok_or_else(|| chain.undecodable(piece.reel, "it has changed"))?;
            for ((packet, &(shown, is_key)), decoded) in
                coded.packets[piece.first..].iter().zip(&piece.packets).zip(&mut decoded)
            {
                schedule.sound.add(shown, chain, &mut file)?;
                let next = times.get(times.partition_point(|time| *time <= shown));
                let duration =
                    next.map_or(if shown == last.time { last.duration } else { period }, |next| next - shown);
                file.add_picture(&Packet { is_key, ..packet.clone() }, decoded, shown, duration)?;
            }
            observer.step(piece.frames as u64)?;
        }
        schedule.sound.add(i64::MAX, chain, &mut file)?;
        Ok(file.finish(Some(end))?)
    }
}

impl Piece {
    /// The packets that some frames take. `hiding` says whether others may come before them, and after.
    fn of(frames: &[Slot], order: &[Order], [before, after]: [bool; 2], schedule: &Schedule) -> Option<Self> {
        let wanted = frames[0].place.picture..frames[0].place.picture + frames.len();
        let own = || order[wanted.clone()].iter().map(|picture| picture.packet);
        order.get(wanted.clone())?;
        let is_start = |picture: &&Order| picture.is_key && own().all(|packet| packet >= picture.packet);
        let first = order[..=wanted.start].iter().rfind(is_start).map_or(0, |key| key.packet);
        let count = own().max()? + 1 - first;

        // A packet that gives no picture is decoded before any that is shown.
        let period = schedule.timing.period.nanoseconds(1);
        let ago = |steps: usize| -period * steps as i64;
        let mut packets =
            Vec::from_iter((0..count).map(|packet| (ago(wanted.start + count - packet), packet == 0)));
        for (picture, &Order { packet, is_key }) in order.iter().enumerate() {
            let time = match picture.checked_sub(wanted.start) {
                None => ago(wanted.start - picture),
                Some(frame) if frame < frames.len() => frames[frame].time,
                Some(frame) => schedule.end() - ago(frame - frames.len()),
            };
            if let Some(slot) = packet.checked_sub(first).and_then(|place| packets.get_mut(place)) {
                *slot = (time, is_key || packet == first);
            }
        }
        let is_allowed =
            |(time, _): &(i64, bool)| (before || *time >= 0) && (after || *time < schedule.end());
        let are_times_apart = frames.iter().all(|frame| frame.duration > 0);
        (are_times_apart && packets.iter().all(is_allowed)).then_some(Self {
            reel: frames[0].place.reel,
            first,
            packets,
            frames: frames.len(),
        })
    }
}

/// A reel's packets, if they give its pictures with nothing else at hand.
fn packets(chain: &Chain, record: RecordId) -> Result<Option<Arc<Coded>>> {
    let (label, Reel::Coded(coded)) = ReelLabel::read(chain, record)? else { return Ok(None) };
    let is_alone = label.borrows_key || chain.record(record)?.needs.is_empty();
    let is_plain = coded.corrections.is_empty() && coded.packets.iter().all(|packet| packet.setup.is_empty());
    Ok((is_alone && is_plain).then_some(coded))
}
