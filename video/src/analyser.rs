//! Measuring frames: all the work on one frame that needs no other, and so can be done on any thread.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use crate::ahead::{ahead, on_wanted};
use crate::blocks::Blocks;
use crate::forecast::forecast;
use crate::lossless::hash_pixels;
use crate::picture::Form;
use crate::unseen::Unseen;
use crate::{
    Detector, Embedder, Error, Frame, Listener, Measurer, Object, Picture, Preset, Request, Result, Rule,
    Shape, Sighting, Sketch, gist, to_bytes,
};

pub(crate) const UNEVEN_DETECTIONS: &str = "only some of the frames have detections";

/// What the plugin knows of a frame.
pub struct Features {
    pub(crate) shape: Shape,
    pub(crate) blocks: Blocks,
    pub(crate) unseen: Option<Unseen>,
    /// The encoded request, for as long as the signature is only a worker's answer to it.
    pub(crate) unconfirmed: Option<Arc<[u8]>>,
    /// A digest of the image file.
    pub(crate) file: Option<[u8; 32]>,
    /// It is empty unless the rule has a threshold.
    pub(crate) signature: Vec<f32>,
    /// The times of the representatives that would take playback backwards.
    pub(crate) behind: Range<i64>,
    /// Whether it is from a video file. A link to a picture in other light would make that flicker.
    pub(crate) is_video: bool,
    /// What is in the frame, if the rule looks at objects.
    pub sighting: Option<Sighting>,
    /// The frame's time in its stream, in nanoseconds.
    pub time: i64,
}

/// Where a recording's objects come from.
#[derive(Clone)]
enum Objects {
    Nowhere,
    Caller,
    Model(Detector),
}

/// Makes the [`Features`] that a rule needs. Cloning it is cheap.
#[derive(Clone)]
pub struct Analyser {
    rule: Arc<Rule>,
    objects: Objects,
    /// What makes the signatures, in place of GIST.
    embedder: Option<Embedder>,
    /// The length of the caller's embeddings.
    embedding: Option<usize>,
    /// Stands for the model of either.
    embedding_key: Option<[u8; 8]>,
    objects_key: [u8; 8],
}

impl Analyser {
    /// An analyser for frames that bring what `first` brings: detections, an embedding, both or neither.
    ///
    /// An `embedder` takes the place of GIST. If the rule needs a model, this finds it or fails.
    pub fn new(
        rule: &Rule,
        detector: &Detector,
        embedder: Option<&Embedder>,
        first: &Frame,
        listener: &dyn Listener,
    ) -> Result<Self> {
        rule.check()?;
        let (width, height) = first.picture.size().map_err(|error| error.at(first))?;
        if let Some(mask) = rule.masks.iter().find(|mask| mask.x >= width || mask.y >= height) {
            return Err(Error::Setting(format!(
                "{first}: the mask {mask} lies outside its {width}x{height}"
            )));
        }
        let embedding = first.embedding.as_ref().map(Vec::len);
        let needs_model = rule.names_objects() || (rule.preset == Preset::Semantic && embedding.is_none());
        let (objects, source) = match first.objects {
            Some(_) => (Objects::Caller, [1; 32]),
            None if needs_model => {
                let model = detector.prepare(listener)?;
                rule.classes
                    .iter()
                    .chain(&rule.always_keep)
                    .try_for_each(|class| detector.check_class(class))?;
                (Objects::Model(detector.clone()), model)
            }
            None => (Objects::Nowhere, [0; 32]),
        };
        let objects_key = key(&(source, rule.faint_score(), &rule.masks));
        let embedder = embedder.filter(|_| embedding.is_none() && rule.threshold().is_some()).cloned();
        let embedding_key = match (&first.embedding, &rule.embedding_model) {
            (None, _) => embedder.as_ref().map(|it| it.prepare(listener)).transpose()?.as_ref().map(key),
            (Some(values), Some(model)) => Some(key(&(model, values.len()))),
            // A model that has no name is known only by what it makes of the first picture.
            (Some(values), None) => {
                let image = first.picture.to_rgb().map_err(|error| error.at(first))?;
                Some(key(&(hash_pixels(&image).as_bytes(), values)))
            }
        };
        Ok(Self { rule: Arc::new(rule.clone()), objects, embedder, embedding, embedding_key, objects_key })
    }

    /// Differs between two analysers if they may find different objects in one picture.
    pub fn objects_key(&self) -> [u8; 8] {
        self.objects_key
    }

    /// Differs between two analysers if they may give one frame different features.
    pub fn features_key(&self) -> [u8; 8] {
        key(&(self.objects_key, self.embedding_key, self.rule.threshold().is_some()))
    }

    /// Differs between two analysers if links that suit one may not suit the other. There is none where
    /// links depend on more than the pictures.
    pub fn links_key(&self) -> Option<[u8; 8]> {
        let is_pictures_alone =
            !self.has_callers_objects() && self.embedding.is_none() && self.rule.max_age.is_none();
        is_pictures_alone.then(|| key(&(self.objects_key, self.embedding_key, &*self.rule)))
    }

    /// Whether the detections are the caller's own.
    pub fn has_callers_objects(&self) -> bool {
        matches!(self.objects, Objects::Caller)
    }

    /// A stored picture as a frame to analyse, given the objects that were stored with it under this
    /// analyser's key. There is none if that takes something that only the caller had.
    pub fn recall(&self, picture: Picture, objects: Option<Vec<Object>>) -> Option<Frame> {
        let is_possible = self.embedding.is_none() && (objects.is_some() || !self.has_callers_objects());
        let mut frame = Frame::new(picture);
        frame.objects = objects;
        is_possible.then_some(frame)
    }

    /// Measures one frame. The detector is left until a decision needs it.
    pub fn analyse(&self, frame: &Frame) -> Result<Features> {
        Ok(self.measure(frame, false)?.features)
    }

    /// Measures one frame, and asks this analyser's [`measurer`](Self::measurer) for its objects, or else for GIST.
    pub fn sketch(&self, frame: &Frame) -> Result<Sketch> {
        let Sketch { features, request } = self.measure(frame, self.offloads_gist())?;
        Ok(Sketch { request: request.or_else(|| features.sighting.as_ref()?.request()), features })
    }

    /// What answers the requests of its sketches, unless there is nothing to ask.
    pub fn measurer(&self) -> Result<Option<Measurer>> {
        let has_requests = self.offloads_gist() || self.detector().is_some();
        has_requests.then(|| Measurer::new(self.detector(), &())).transpose()
    }

    /// Beside a detector GIST is cheap, and it tells which frames need none.
    fn offloads_gist(&self) -> bool {
        self.rule.threshold().is_some() && self.embedding_key.is_none() && self.detector().is_none()
    }

    fn measure(&self, frame: &Frame, defers_gist: bool) -> Result<Sketch> {
        let image = self.rule.masked(&frame.picture).map_err(|error| error.at(frame))?;
        let sighting = match (&self.objects, &frame.objects) {
            (Objects::Nowhere, None) => None,
            (Objects::Model(detector), None) => {
                Some(Sighting::asking(Request::for_objects(&image, detector, self.rule.faint_score())?))
            }
            (Objects::Caller | Objects::Model(_), Some(objects)) => {
                Some(Sighting::of(self.checked_objects(objects).map_err(|error| error.at(frame))?))
            }
            _ => return Err(Error::Footage(UNEVEN_DETECTIONS.into()).at(frame)),
        };
        let signature =
            match (self.checked_embedding(frame).map_err(|error| error.at(frame))?, &self.embedder) {
                (Some(embedding), _) => embedding,
                (None, Some(embedder)) => embedder.embed(&image)?.content,
                (None, None) if self.rule.threshold().is_some() && !defers_gist => gist::of_image(&image),
                (None, None) => Vec::new(),
            };
        let features = Features {
            shape: frame.picture.shape().map_err(|error| error.at(frame))?,
            blocks: Blocks::of(&image),
            unseen: frame.picture.unseen(&self.rule.masks).map_err(|error| error.at(frame))?,
            unconfirmed: None,
            file: frame.picture.file().map(|file| blake3::hash(file).into()),
            signature,
            behind: 0..0,
            is_video: matches!(frame.picture.form, Form::Decoded(_)),
            sighting,
            time: frame.time,
        };
        Ok(Sketch { features, request: defers_gist.then(|| Request::for_signature(&image).into()) })
    }

    /// Analyses frames ahead of the caller, on rayon's threads, and yields them in order. The detector is run
    /// there too, on the frames that a decision is likely to need it for.
    ///
    /// `frames` is read on the caller's thread. Those for which `is_wanted` is false pass unanalysed.
    pub fn analyse_ahead<E: From<Error>>(
        &self,
        frames: impl Iterator<Item = std::result::Result<Frame, E>>,
        is_wanted: impl FnMut(&Frame) -> bool,
    ) -> impl Iterator<Item = std::result::Result<(Frame, Option<Features>), E>> {
        let sketches = on_wanted(self, frames, is_wanted, |this, frame| this.measure(frame, false));
        let (detector, has_work) = (self.detector().cloned(), |it: &Sketch| it.request.is_some());
        ahead(forecast(self, sketches), has_work, move |_, Sketch { features, request }| {
            if let Some((sighting, _)) = features.sighting.as_ref().zip(request) {
                sighting.settle(detector.as_ref())?;
            }
            Ok(features)
        })
    }

    /// As [`analyse_ahead`](Self::analyse_ahead), with what a [`measurer`](Self::measurer) can do left as requests.
    pub fn sketch_ahead<E: From<Error>>(
        &self,
        frames: impl Iterator<Item = std::result::Result<Frame, E>>,
        is_wanted: impl FnMut(&Frame) -> bool,
    ) -> impl Iterator<Item = std::result::Result<(Frame, Option<Sketch>), E>> {
        forecast(
            self,
            on_wanted(self, frames, is_wanted, |this, frame| this.measure(frame, this.offloads_gist())),
        )
    }

    /// As [`analyse_ahead`](Self::analyse_ahead), for frames that nothing is decided about. No detector runs.
    pub fn recall_ahead<E: From<Error>>(
        &self,
        frames: impl Iterator<Item = std::result::Result<Frame, E>>,
    ) -> impl Iterator<Item = std::result::Result<(Frame, Option<Features>), E>> {
        on_wanted(self, frames, |_| true, Self::analyse)
    }

    pub(crate) fn rule(&self) -> &Rule {
        &self.rule
    }

    /// The detector, if the rule needs one.
    pub fn detector(&self) -> Option<&Detector> {
        if let Objects::Model(detector) = &self.objects { Some(detector) } else { None }
    }

    pub(crate) fn blocks(&self, picture: &Picture) -> Result<Blocks> {
        Ok(Blocks::of(&*self.rule.masked(picture)?))
    }

    pub(crate) fn checked_objects(&self, objects: &[Object]) -> Result<Vec<Object>> {
        let is_share = |value: &f32| (-0.5..=1.5).contains(value);
        if let Some(object) = objects.iter().find(|object| !(0.0..=1.0).contains(&object.score)) {
            return Err(Error::Footage(format!("a score must be from 0 to 1, not {}", object.score)));
        }
        if let Some(bounds) =
            objects.iter().filter_map(|object| object.bounds).find(|b| !b.iter().all(is_share))
        {
            return Err(Error::Footage(format!(
                "a box is given in shares of the frame, from 0 to 1, not {bounds:?}"
            )));
        }
        Ok(objects.iter().filter(|object| object.score >= self.rule.faint_score()).cloned().collect())
    }

    /// The caller's embedding at unit length.
    pub(crate) fn checked_embedding(&self, frame: &Frame) -> Result<Option<Vec<f32>>> {
        let (given, expected) = (frame.embedding.as_ref().map(Vec::len), self.embedding);
        if given != expected {
            let [given, expected] = [given, expected].map(|length| length.unwrap_or(0));
            return Err(Error::Footage(format!(
                "its embedding has {given} values, and the first has {expected}"
            )));
        }
        let Some(embedding) = &frame.embedding else { return Ok(None) };
        let length = embedding.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
        if !length.is_normal() {
            return Err(Error::Footage("an embedding must be finite, and not all zeros".into()));
        }
        Ok(Some(embedding.iter().map(|&value| (f64::from(value) / length) as f32).collect()))
    }
}

fn key(value: &impl Serialize) -> [u8; 8] {
    let hash = blake3::hash(&to_bytes(value));
    std::array::from_fn(|i| hash.as_bytes()[i])
}
