//! Making the cheapest reel of one snippet, and measuring what a reader of it will get.

use std::sync::Arc;

use similarity_core::{Decision, Id};

use crate::coder::{Checked, Coder};
use crate::picture::Form;
use crate::source::Snippet;
use crate::{Analyser, Background, Coded, Coding, Features, Key, Matcher, Picture, Reel, Result};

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
    /// The kept frames.
    Kept {
        /// Their pictures in order, if there are any.
        reel: Option<Reel>,
        /// Whether its packets follow that of the [`Key`].
        uses_key: bool,
        /// What that changes.
        changes: Changes,
    },
}

/// Takes a snippet's frames with the decisions about them.
///
/// Image files are kept as they are. Other pictures are coded, and checked as a reader will get them.
pub struct Recorder {
    /// The source's packets, and their size.
    source: Option<(Arc<Coded>, usize)>,
    files: Vec<Arc<[u8]>>,
    coder: Coder,
    kept: Vec<Id>,
    changes: Changes,
}

impl Recorder {
    /// Starts on a snippet, whose pictures may be coded from a `key` frame that is stored already.
    pub fn new(snippet: &Snippet, analyser: &Analyser, coding: Coding, key: Option<Arc<Key>>) -> Self {
        Self {
            source: snippet.lone_packets().map(|coded| (coded.clone(), coded.bytes())),
            files: Vec::new(),
            coder: Coder::new(analyser, coding, snippet.timing.period, key),
            kept: Vec::new(),
            changes: Changes::default(),
        }
    }

    /// Offers the next frame to the matcher, and records it if it is kept.
    pub fn offer(
        &mut self,
        picture: &Picture,
        frame: &Features,
        matcher: &mut Matcher,
        background: &mut Background,
    ) -> Result<Decision> {
        // Neither the check nor the encoder would see all of such a picture, so the source's packets are kept.
        if let (Form::Decoded(raster), Some((_, bytes))) = (&picture.form, &mut self.source)
            && raster.layout().is_beyond_encoder()
        {
            *bytes = 0;
        }
        let id = matcher.next_id();
        let decision = matcher.offer_replacing(frame, |id| self.coder.may_fail(id, &frame.blocks.means));
        match (decision, picture.file()) {
            _ if self.is_source_cheaper() => {}
            (Decision::Link(to), _) => self.measure_link(frame, to, matcher),
            (Decision::Keep, Some(file)) => self.files.push(file.clone()),
            (Decision::Keep, None) => {
                self.kept.push(id);
                let checked = self.coder.add(id, picture, frame, background)?;
                self.measure_codec(checked, matcher);
            }
        }
        Ok(decision)
    }

    /// Notes a frame that shows another trip's picture, and how much that changes it.
    pub fn pass_over(&mut self, change: f32) {
        self.changes.has_substitutes = true;
        self.changes.link = self.changes.link.max(change);
        self.changes.total = self.changes.total.max(change);
    }

    /// Ends the snippet.
    pub fn finish(mut self, matcher: &mut Matcher) -> Result<Recorded> {
        if !self.is_source_cheaper() {
            let checked = self.coder.flush()?;
            self.measure_codec(checked, matcher);
        }
        if self.is_source_cheaper()
            && let Some((coded, _)) = self.source
        {
            for id in self.kept {
                matcher.representative_mut(id).into_iter().for_each(|kept| kept.stored = None);
            }
            return Ok(Recorded::Source(Reel::Coded(coded)));
        }
        let uses_key = self.coder.uses_key;
        let coded = self.coder.finish().map(|coded| Reel::Coded(coded.into()));
        let reel = if self.files.is_empty() { coded } else { Some(Reel::Files(self.files)) };
        Ok(Recorded::Kept { reel, uses_key, changes: self.changes })
    }

    /// Once true it stays true, so the encoder need not go on.
    fn is_source_cheaper(&self) -> bool {
        self.source.as_ref().is_some_and(|(_, bytes)| *bytes <= self.coder.bytes)
    }

    fn measure_link(&mut self, frame: &Features, to: Id, matcher: &Matcher) {
        let Some(kept) = matcher.representative(to) else { return };
        let (means, change) = (&frame.blocks.means, matcher.last_change());
        self.changes.has_substitutes |= frame.file.is_none() || frame.file != kept.file;
        self.changes.link = self.changes.link.max(change);
        if !self.coder.link(to, means) {
            let total = kept.stored.as_ref().map_or(change, |stored| means.change(stored));
            self.changes.total = self.changes.total.max(total);
        }
    }

    fn measure_codec(&mut self, checked: Vec<Checked>, matcher: &mut Matcher) {
        for Checked { id, means, change, change_to_replaced } in checked {
            self.changes.codec = self.changes.codec.max(change);
            self.changes.total = self.changes.total.max(change).max(change_to_replaced);
            if let Some(kept) = matcher.representative_mut(id) {
                kept.stored = Some(means);
            }
        }
    }
}
