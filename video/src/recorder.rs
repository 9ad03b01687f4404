//! Making the cheapest reel of one snippet, and measuring what a reader of it will get.

use std::collections::VecDeque;
use std::sync::Arc;

use similarity_core::{Decision, Id};

use crate::blocks::{Blocks, Envelope};
use crate::encoding::{Encoding, Output};
use crate::picture::Form;
use crate::source::Snippet;
use crate::{Analyser, Codec, Coded, Features, Matcher, Packet, Picture, Ratio, Reel, Result};

/// The worst changes to the mean of any 8x8 block, in levels of 255.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Changes {
    /// From a replaced frame to its representative, as that was when the link was checked.
    pub link: f32,
    /// From a kept frame to its encoded copy.
    pub codec: f32,
    /// From any frame to what is read back for it.
    pub total: f32,
    /// Whether any frame was replaced by other than a copy of its own file.
    pub has_substitutes: bool,
}

/// What is to be stored of a snippet.
pub enum Recorded {
    /// The source's own packets were the cheaper. They hold every frame, so none is replaced.
    Source(Reel),
    /// The kept frames, if there are any, in order.
    Kept(Option<Reel>, Changes),
}

/// Takes a snippet's frames with the decisions about them.
///
/// Image files are kept as they are. Other pictures are encoded at the nominal rate, whatever their times,
/// because x264 would spend more on a frame that is shown for longer. The packets are decoded again at once.
pub struct Recorder {
    analyser: Analyser,
    crf: u8,
    period: Ratio,
    /// The source's packets, and their size.
    source: Option<(Arc<Coded>, usize)>,
    files: Vec<Arc<[u8]>>,
    encoding: Option<Encoding>,
    packets: Vec<Packet>,
    bytes: usize,
    kept: Vec<Id>,
    /// Kept frames that have not come back from the encoder, each with the frames it stands for so far.
    in_encoder: VecDeque<(Id, Blocks, Option<Envelope>)>,
    changes: Changes,
}

impl Recorder {
    /// Starts on a snippet. `crf` is x264's constant rate factor, where 0 is lossless.
    pub fn new(snippet: &Snippet, analyser: &Analyser, crf: u8) -> Self {
        Self {
            analyser: analyser.clone(),
            crf,
            period: snippet.timing.period,
            source: snippet.lone_packets().map(|coded| (coded.clone(), coded.bytes())),
            files: Vec::new(),
            encoding: None,
            packets: Vec::new(),
            bytes: 0,
            kept: Vec::new(),
            in_encoder: VecDeque::new(),
            changes: Changes::default(),
        }
    }

    /// Offers the next frame to the matcher, and records it if it is kept.
    pub fn offer(&mut self, picture: &Picture, frame: &Features, matcher: &mut Matcher) -> Result<Decision> {
        // Neither the check nor the encoder would see all of such a picture, so the source's packets are kept.
        if let (Form::Decoded(raster), Some((_, bytes))) = (&picture.form, &mut self.source)
            && raster.layout().is_beyond_encoder()
        {
            *bytes = 0;
        }
        let id = matcher.next_id();
        let decision = matcher.offer(frame);
        match (decision, picture.file()) {
            _ if self.is_source_cheaper() => {}
            (Decision::Link(to), _) => self.measure_link(frame, to, matcher),
            (Decision::Keep, Some(file)) => self.files.push(file.clone()),
            (Decision::Keep, None) => self.encode(id, picture, frame, matcher)?,
        }
        Ok(decision)
    }

    /// Ends the snippet.
    pub fn finish(mut self, matcher: &mut Matcher) -> Result<Recorded> {
        if !self.is_source_cheaper() {
            self.flush(matcher)?;
        }
        if self.is_source_cheaper()
            && let Some((coded, _)) = self.source
        {
            for id in self.kept {
                matcher.representative_mut(id).into_iter().for_each(|kept| kept.stored_blocks = None);
            }
            return Ok(Recorded::Source(Reel::Coded(coded)));
        }
        let reel = match (self.files.is_empty(), self.packets.is_empty()) {
            (true, true) => None,
            (false, _) => Some(Reel::Files(self.files)),
            (true, false) => {
                Some(Reel::Coded(Arc::new(Coded { codec: Codec::h264(), packets: self.packets })))
            }
        };
        Ok(Recorded::Kept(reel, self.changes))
    }

    /// Once true it stays true, so the encoder need not go on.
    fn is_source_cheaper(&self) -> bool {
        self.source.as_ref().is_some_and(|(_, bytes)| *bytes <= self.bytes)
    }

    fn measure_link(&mut self, frame: &Features, to: Id, matcher: &Matcher) {
        let Some(kept) = matcher.representative(to) else { return };
        let change = matcher.last_change();
        self.changes.has_substitutes |= frame.file.is_none() || frame.file != kept.file;
        self.changes.link = self.changes.link.max(change);
        match self.in_encoder.iter_mut().find(|(id, ..)| *id == to) {
            Some((.., Some(envelope))) => envelope.include(&frame.blocks),
            Some((.., envelope)) => *envelope = Some(Envelope::of(&frame.blocks)),
            None => {
                let total = kept.stored_blocks.as_ref().map_or(change, |stored| frame.blocks.change(stored));
                self.changes.total = self.changes.total.max(total);
            }
        }
    }

    fn encode(&mut self, id: Id, picture: &Picture, frame: &Features, matcher: &mut Matcher) -> Result<()> {
        let raster = picture.to_raster()?;
        let layout = if self.crf == 0 { raster.layout().lossless() } else { raster.layout().encodable() };
        if self.encoding.as_ref().is_some_and(|encoding| encoding.layout != layout) {
            self.flush(matcher)?;
        }
        let encoding =
            self.encoding.take().map_or_else(|| Encoding::start(layout, self.crf, self.period), Ok)?;
        self.kept.push(id);
        self.in_encoder.push_back((id, frame.blocks.clone(), None));
        encoding.add(raster).try_for_each(|output| self.accept(output?, matcher))?;
        self.encoding = Some(encoding);
        Ok(())
    }

    fn flush(&mut self, matcher: &mut Matcher) -> Result<()> {
        let Some(encoding) = self.encoding.take() else { return Ok(()) };
        encoding.finish().try_for_each(|output| self.accept(output?, matcher))?;
        match self.in_encoder.is_empty() {
            true => Ok(()),
            false => Err(crate::Error::Footage("a picture that x264 encoded cannot be decoded".into())),
        }
    }

    fn accept(&mut self, output: Output, matcher: &mut Matcher) -> Result<()> {
        match output {
            Output::Packet(packet) => {
                self.bytes += packet.data.len();
                self.packets.push(packet);
                Ok(())
            }
            Output::Picture(raster) => self.measure_codec(&Picture::of_raster(raster), matcher),
        }
    }

    fn measure_codec(&mut self, decoded: &Picture, matcher: &mut Matcher) -> Result<()> {
        let Some((id, original, replaced)) = self.in_encoder.pop_front() else { return Ok(()) };
        let stored = self.analyser.blocks(decoded)?;
        let change = stored.change(&original);
        let replaced = replaced.map_or(0.0, |envelope| envelope.change(&stored));
        self.changes.codec = self.changes.codec.max(change);
        self.changes.total = self.changes.total.max(change).max(replaced);
        if let Some(kept) = matcher.representative_mut(id) {
            kept.stored_blocks = Some(stored);
        }
        Ok(())
    }
}
