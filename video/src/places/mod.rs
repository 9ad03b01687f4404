//! Recognising the places of an earlier trip, in other light and at another pace.
//!
//! A [`Route`] has the layouts of a stored trip's pictures. A [`Traveller`] follows a new trip along some routes, and
//! proposes a picture for each frame that is at one of their places. [`Analyser::may_show`] then has the last word.

mod route;
mod traveller;

use std::collections::VecDeque;

pub use route::Route;
pub use traveller::{Spot, Traveller};

use crate::ahead::ahead;
use crate::picture::Form;
use crate::plugin::{distance, looks_the_same};
use crate::{
    Analyser, Direction, Embedder, Error, Features, Frame, FramePlugin, Object, Picture, Result, Shots,
};

/// A frame is decided once so many later ones have been seen, or as many as have `WAITING_PIXELS`.
const LOOKAHEAD: usize = 16;
const WAITING_PIXELS: usize = 64 << 20;

/// A frame's features, and where it is on a route.
type Located = (Features, Option<Spot>);

impl Analyser {
    /// Gives each of some frames, in order, the spot on a route that shows the same place, if it has one.
    pub fn locate_ahead<E: From<Error>>(
        &self,
        frames: impl Iterator<Item = std::result::Result<(Frame, Option<Features>), E>>,
        embedder: &Embedder,
        mut traveller: Traveller,
    ) -> impl Iterator<Item = std::result::Result<(Frame, Option<Located>), E>> {
        let (analyser, embedder, mut shots) = (self.clone(), embedder.clone(), Shots::default());
        let mut marked = move |it: Features| (shots.starts_with(it.shape.size, &it.blocks), it);
        let frames = frames.map(move |next| next.map(|(frame, features)| (frame, features.map(&mut marked))));
        let embed = move |frame: &Frame, (is_new, features): (bool, Features)| {
            let layout = || {
                embedder.embed(&*analyser.rule().masked(&frame.picture)?).map(|it| Direction::of(it.layout))
            };
            Ok((is_new.then(layout).transpose()?, features))
        };
        let (mut frames, mut waiting) = (ahead(frames, |(is_new, _)| *is_new, embed), VecDeque::new());
        std::iter::from_fn(move || {
            let room = |(frame, _): &(Frame, _)| LOOKAHEAD.min(WAITING_PIXELS / frame.picture.pixels());
            while waiting.front().is_none_or(|first| waiting.len() <= room(first)) {
                match frames.next() {
                    Some(Ok((frame, embedded))) => {
                        let (layout, features) = embedded.unzip();
                        layout.into_iter().for_each(|layout| traveller.pass(layout));
                        waiting.push_back((frame, features));
                    }
                    Some(Err(error)) => return Some(Err(error)),
                    None => break,
                }
            }
            let (frame, features) = waiting.pop_front()?;
            Some(Ok((frame, features.map(|features| (features, traveller.locate())))))
        })
    }

    /// Whether a frame may show another trip's `picture` of its place, which was stored with these objects. If so, it
    /// returns the greatest change to a block's mean that a reader will get.
    ///
    /// Only the checks that the rule names apply, and none that the preset brings for frames of one trip.
    pub fn may_show(
        &self,
        frame: &Frame,
        features: &Features,
        picture: &Picture,
        objects: Option<Vec<Object>>,
    ) -> Result<Option<f32>> {
        let rule = self.rule();
        let is_deep =
            matches!(&frame.picture.form, Form::Decoded(raster) if raster.layout().is_beyond_encoder());
        if is_deep || features.unseen.is_some() || picture.unseen(&[])?.is_some() || rule.max_age.is_some() {
            return Ok(None);
        }
        let shown = picture.in_shape(features.shape)?;
        if rule.block_limit.is_none() && rule.threshold.is_none() && !rule.names_objects() {
            return Ok(Some(features.blocks.means.change(&self.blocks(&shown)?.means)));
        }
        let Some(other) = self.recall(shown, objects) else { return Ok(None) };
        let other = similarity_core::Plugin::keep(&FramePlugin(rule.clone()), &self.analyse(&other)?);
        let mut passes = (rule.block_limit.is_none() || looks_the_same(features, &other, rule))
            && rule.threshold.is_none_or(|limit| {
                features.unconfirmed.is_none() && distance(&features.signature, &other.signature) <= limit
            });
        if passes && let Some((seen, stored)) = features.sighting.as_ref().zip(other.sighting.as_ref()) {
            let (seen, stored) = (seen.settle(self.detector())?, stored.settle(self.detector())?);
            let agree = || rule.same_objects(&seen, &stored);
            passes =
                !rule.must_keep(&seen) && !rule.must_keep(&stored) && (!rule.compares_objects() || agree());
        }
        Ok(passes.then(|| features.blocks.means.change(&other.blocks.means)))
    }
}
