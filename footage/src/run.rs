//! One write of footage, which may go to several streams.

use ripplestream_errors::Result;
use ripplestream_store::{Observer, Transaction};
use ripplestream_streams::tally::to_bytes;
use ripplestream_video::source::Snippet;
use ripplestream_video::{Analyser, Frame};

use super::Options;
use super::draft::Measure;
use super::models::Models;
use super::recall::Recall;
use super::records::{Digest, digest};
use super::routes::Routes;

/// What all streams of one write have in common.
pub(super) struct Run<'a> {
    pub options: &'a Options,
    pub models: Models,
    pub observer: &'a dyn Observer,
    pub recall: Recall<'a>,
}

type Measured<'a> = Box<dyn Iterator<Item = Result<(Frame, Option<Measure>)>> + 'a>;

impl<'a> Run<'a> {
    pub fn new(transaction: &Transaction, options: &'a Options, observer: &'a dyn Observer) -> Result<Self> {
        Ok(Self { options, models: options.models(), observer, recall: Recall::new(transaction, observer)? })
    }

    /// As [`new`](Self::new). Exact duplicates are then shared with the writer's other streams too.
    pub fn across_streams(
        transaction: &Transaction,
        options: &'a Options,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let run = Self::new(transaction, options, observer)?;
        if options.is_exact() {
            run.recall.learn_recent(transaction);
        }
        Ok(run)
    }

    /// The frames in order, each with its measure if it is wanted. They are looked for on any `routes`.
    pub fn measured<'b>(
        &'b self,
        analyser: &'b Analyser,
        frames: impl Iterator<Item = Result<Frame>> + 'b,
        is_wanted: impl FnMut(&Frame) -> bool + 'b,
        routes: Option<&Routes>,
    ) -> Result<Measured<'b>> {
        if self.options.is_exact() {
            let frames = analyser.identify_ahead(frames, is_wanted);
            return Ok(Box::new(
                frames.map(|next| next.map(|(frame, it)| (frame, it.map(Measure::Identity)))),
            ));
        }
        let frames = super::analysed(analyser, frames, is_wanted, self.options, self.observer)?;
        let Some(routes) = routes else {
            let measure = |features| Measure::Features(features, None);
            return Ok(Box::new(frames.map(move |next| next.map(|(frame, it)| (frame, it.map(measure))))));
        };
        let frames = analyser.locate_ahead(frames, &self.models.embedder, routes.traveller());
        let measure = |(features, spot)| Measure::Features(features, spot);
        Ok(Box::new(frames.map(move |next| next.map(|(frame, it)| (frame, it.map(measure))))))
    }

    /// What a later snippet must have in common with this one to show the same pictures.
    pub fn key_of(&self, snippet: &Snippet, links_key: Option<[u8; 8]>) -> Option<Digest> {
        let (content, links_key) = snippet.digest.zip(links_key)?;
        if self.options.is_exact() {
            // Images are shared one by one.
            return snippet.packets.is_some().then(|| digest(&content));
        }
        Some(digest(&to_bytes(&(content, links_key, self.options.coding()))))
    }
}
