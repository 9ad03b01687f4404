//! Coding a snippet's kept pictures in a closed loop: each is decoded again, checked, and corrected where it fails.

use std::collections::VecDeque;
use std::sync::Arc;

use similarity_core::Id;

use crate::av::{Layout, Offsets, Raster};
use crate::blocks::{Blocks, Envelope, Means};
use crate::demand::Demand;
use crate::encoding::{Encoding, Output};
use crate::noise::ROUNDING;
use crate::regions::{Regions, prolong, tighten};
use crate::{
    Analyser, Background, Codec, Coded, Coding, Correction, Error, Features, Key, Picture, Ratio, Result,
    Standard,
};

/// A few corrections at the start of a snippet say nothing about the rest, so it counts as having these bytes more.
const GRACE_BYTES: usize = 16 << 10;

pub(crate) struct Coder {
    analyser: Analyser,
    coding: Coding,
    period: Ratio,
    key: Option<Arc<Key>>,
    /// Whether the packets start from the key.
    pub uses_key: bool,
    open: Option<(Encoding, Regions)>,
    /// The last picture waits until it is known for how many frames it stands.
    waiting: Option<(Kept, Offsets)>,
    in_encoder: VecDeque<Kept>,
    coded: Option<Coded>,
    pictures: usize,
    /// About the size of what has been coded.
    pub bytes: usize,
    /// How many of those are corrections.
    corrected_bytes: usize,
}

/// A kept picture that has not come back from the encoder.
struct Kept {
    id: Id,
    /// In the encoder's layout.
    raster: Raster,
    blocks: Blocks,
    demand: Demand,
    /// The frames that it stands in for so far, and how many those are.
    replaced: Option<Envelope>,
    links: u32,
}

/// What a reader will get for a kept picture.
pub(crate) struct Checked {
    pub id: Id,
    pub means: Means,
    /// The worst change to a block's mean from the picture itself, and from any frame that it stands in for so far.
    pub change: f32,
    pub change_to_replaced: f32,
}

impl Coder {
    pub fn new(analyser: &Analyser, coding: Coding, period: Ratio, key: Option<Arc<Key>>) -> Self {
        Self {
            analyser: analyser.clone(),
            coding: coding.within(analyser.rule()),
            period,
            key,
            uses_key: false,
            open: None,
            waiting: None,
            in_encoder: VecDeque::new(),
            coded: None,
            pictures: 0,
            bytes: 0,
            corrected_bytes: 0,
        }
    }

    /// Adds a kept picture, and returns earlier ones that have come back.
    pub fn add(
        &mut self,
        id: Id,
        picture: &Picture,
        frame: &Features,
        background: &mut Background,
    ) -> Result<Vec<Checked>> {
        let raster = picture.to_raster()?;
        let layout = self.layout_for(raster.layout())?;
        let is_other = self.open.as_ref().is_some_and(|(encoding, _)| encoding.layout != layout);
        let checked = if is_other { self.flush()? } else { self.send_waiting()? };
        let open = self.open.take().map_or_else(|| self.start(layout, &frame.blocks), Ok)?;
        let objects = frame.sighting.as_ref().and_then(|sighting| sighting.objects());
        let objects = objects.iter().flatten().filter(|object| self.analyser.rule().counts(object));
        let (_, regions) = self.open.insert(open);
        let (offsets, demand) = regions.next(&frame.blocks, &Vec::from_iter(objects), background);
        let raster = raster.convert(&layout)?;
        let kept = Kept { id, raster, blocks: frame.blocks.clone(), demand, replaced: None, links: 0 };
        self.waiting = Some((kept, offsets));
        Ok(checked)
    }

    /// Whether a frame is so near the limit from a picture which is yet to come back that no correction might do.
    pub fn may_fail(&self, id: Id, frame: &Means) -> bool {
        let mut pending = self.waiting.iter().map(|(kept, _)| kept).chain(self.in_encoder.iter().rev());
        let limit = self.analyser.rule().block_limit().filter(|_| self.coding.crf > 0);
        let kept = pending.find(|kept| kept.id == id);
        kept.zip(limit).is_some_and(|(kept, limit)| !frame.is_within(&kept.blocks.means, limit - ROUNDING))
    }

    /// Notes that a frame links to a picture. Returns false unless that is yet to come back.
    pub fn link(&mut self, to: Id, frame: &Means) -> bool {
        let mut pending =
            self.waiting.iter_mut().map(|(kept, _)| kept).chain(self.in_encoder.iter_mut().rev());
        let Some(kept) = pending.find(|kept| kept.id == to) else { return false };
        kept.replaced.get_or_insert_with(|| Envelope::of(frame)).include(frame);
        kept.links += 1;
        true
    }

    /// Returns all pictures that have not come back yet.
    pub fn flush(&mut self) -> Result<Vec<Checked>> {
        let mut checked = self.send_waiting()?;
        if let Some((encoding, _)) = self.open.take() {
            let codec = encoding.codec.clone();
            for output in encoding.finish() {
                checked.extend(self.accept(&codec, output?)?);
            }
        }
        if !self.in_encoder.is_empty() {
            return Err(undecodable());
        }
        Ok(checked)
    }

    /// The packets and their corrections, once it has been flushed.
    pub fn finish(self) -> Option<Coded> {
        self.coded
    }

    fn layout_for(&self, layout: Layout) -> Result<Layout> {
        if self.coding.crf == 0 {
            return Ok(layout.lossless());
        }
        layout.for_standard(self.coding.standard).ok_or_else(|| {
            let ((width, height), codec) = (layout.size, self.coding.standard.name());
            Error::Setting(format!(
                "{codec} cannot code pictures of {width}x{height}; give --codec={}",
                Standard::H264.name()
            ))
        })
    }

    fn start(&mut self, layout: Layout, first: &Blocks) -> Result<(Encoding, Regions)> {
        let limit = self.analyser.rule().coding_limit();
        let mut encoding = Encoding::start(layout, self.coding, self.period)?;
        let key =
            self.key.take().filter(|key| self.coding.crf > 0 && key.suits(&encoding.codec, first, limit));
        let regions = Regions::new(first, key.as_ref().map(|key| &key.blocks), limit);
        if let Some(key) = key {
            encoding.start_from(key.picture.share(), key.packet.clone())?;
            self.uses_key = true;
        }
        Ok((encoding, regions))
    }

    /// How much finer than usual to code. Corrections cost far more than the codec would for the same, so once they
    /// have two fifths of the bytes it takes over.
    fn tightening(&self) -> i8 {
        let tenths = 10 * self.corrected_bytes / (self.bytes + GRACE_BYTES);
        self.coding.head_start(self.analyser.rule()) + 4 * tenths.saturating_sub(3).min(2) as i8
    }

    fn send_waiting(&mut self) -> Result<Vec<Checked>> {
        let tightening = self.tightening();
        let (Some((kept, mut offsets)), Some((encoding, _))) = (self.waiting.take(), &mut self.open) else {
            return Ok(Vec::new());
        };
        prolong(&mut offsets, 1 + kept.links);
        tighten(&mut offsets, tightening);
        let codec = encoding.codec.clone();
        let output = encoding.add(kept.raster.share(), (self.coding.crf > 0).then_some(offsets))?;
        self.in_encoder.push_back(kept);
        self.accept(&codec, output)
    }

    fn accept(&mut self, codec: &Codec, output: Output) -> Result<Vec<Checked>> {
        self.bytes += output.packets.iter().map(|packet| packet.data.len()).sum::<usize>();
        Coded::extend(&mut self.coded, codec, output.packets);
        let mut checked = Vec::new();
        for decoded in output.pictures {
            let kept = self.in_encoder.pop_front().ok_or_else(undecodable)?;
            let (means, corrections) = self.correct(&kept, decoded)?;
            if let Some((_, regions)) = &mut self.open {
                corrections.iter().for_each(|correction| regions.refine(correction.block));
            }
            let bytes: usize = corrections.iter().map(Correction::bytes).sum();
            self.bytes += bytes;
            self.corrected_bytes += bytes;
            if let Some(coded) = self.coded.as_mut().filter(|_| !corrections.is_empty()) {
                coded.corrections.insert(self.pictures, corrections);
            }
            self.pictures += 1;
            checked.push(Checked {
                id: kept.id,
                change: means.change(&kept.blocks.means),
                change_to_replaced: kept.replaced.map_or(0.0, |replaced| replaced.change(&means)),
                means,
            });
        }
        Ok(checked)
    }

    /// Codes each block that fails a check again: roughly at first, and then exactly. Returns what a reader gets then.
    fn correct(&self, kept: &Kept, mut decoded: Raster) -> Result<(Means, Vec<Correction>)> {
        let rule = self.analyser.rule();
        let replaced = kept.replaced.as_ref().filter(|_| rule.block_limit().is_some());
        let measure = |raster: &Raster| self.analyser.blocks(&Picture::of_raster(raster.share()));
        let (mut blocks, mut all) = (measure(&decoded)?, Vec::new());
        let steps = if self.coding.crf == 0 { &[][..] } else { &[u16::from(rule.coding_limit()) / 3, 0] };
        for &step in steps {
            let faults = kept.demand.faults(&kept.blocks, replaced, &blocks);
            if faults.is_empty() {
                break;
            }
            let corrections =
                Vec::from_iter(faults.into_iter().map(|block| decoded.correction(&kept.raster, block, step)));
            decoded.correct(&corrections)?;
            all.extend(corrections);
            blocks = measure(&decoded)?;
        }
        Ok((blocks.means, all))
    }
}

fn undecodable() -> Error {
    Error::Footage("a picture that was encoded cannot be decoded".into())
}
