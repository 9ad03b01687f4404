//! Measuring frames: all the work on one frame that needs no other, and so can be done on any thread.

use std::ops::Range;
use std::sync::Arc;

use image::{ImageFormat, RgbImage};
use serde::{Deserialize, Serialize};

use crate::ahead::ahead;
use crate::blocks::Blocks;
use crate::lossless::hash_pixels;
use crate::picture::Form;
use crate::unseen::Unseen;
use crate::{
    Detector, Error, Frame, Measurer, Notice, Object, Picture, Preset, Request, Result, Rule, Sketch, gist,
    to_bytes,
};

pub(crate) const UNEVEN_DETECTIONS: &str = "only some of the frames have detections";

/// What the plugin knows of a frame.
pub struct Features {
    pub(crate) shape: Shape,
    pub(crate) blocks: Blocks,
    pub(crate) unseen: Option<Unseen>,
    /// The encoded request, for as long as the signature and the objects are only a worker's answer to it.
    pub(crate) unconfirmed: Option<Arc<[u8]>>,
    /// A digest of the image file.
    pub(crate) file: Option<[u8; 32]>,
    /// It is empty unless the rule has a threshold.
    pub(crate) signature: Vec<f32>,
    /// The times of the representatives that would take playback backwards.
    pub(crate) behind: Range<i64>,
    /// Whether it is from a video file. A link to a picture in other light would make that flicker.
    pub(crate) is_video: bool,
    /// What is in the frame, faint detections included, if the rule looks at objects.
    pub objects: Option<Vec<Object>>,
    /// The frame's time in its stream, in nanoseconds.
    pub time: i64,
}

/// Only frames of one shape stand in for each other, so that an exported file has the size that its labels
/// were made for and the format that its name says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shape {
    size: (u32, u32),
    /// The image file's format. Video has none.
    pub format: Option<String>,
}

impl Features {
    /// Whether its signature and objects are only a worker's word.
    pub fn is_unconfirmed(&self) -> bool {
        self.unconfirmed.is_some()
    }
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
    /// The length of the caller's embeddings.
    embedding: Option<usize>,
    /// Stands for the model that made them.
    embedding_key: Option<[u8; 8]>,
    objects_key: [u8; 8],
}

impl Analyser {
    /// An analyser for frames that bring what `first` brings: detections, an embedding, both or neither.
    ///
    /// If the rule needs the model, this finds it or fails.
    pub fn new(rule: &Rule, detector: &Detector, first: &Frame, notice: Notice) -> Result<Self> {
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
                rule.classes
                    .iter()
                    .chain(&rule.always_keep)
                    .try_for_each(|label| Detector::check_label(label))?;
                (Objects::Model(detector.clone()), detector.prepare(notice)?)
            }
            None => (Objects::Nowhere, [0; 32]),
        };
        let objects_key = key(&(source, rule.faint_score(), &rule.masks));
        let embedding_key = match (&first.embedding, &rule.embedding_model) {
            (None, _) => None,
            (Some(values), Some(model)) => Some(key(&(model, values.len()))),
            // A model that has no name is known only by what it makes of the first picture.
            (Some(values), None) => {
                let image = first.picture.to_rgb().map_err(|error| error.at(first))?;
                Some(key(&(hash_pixels(&image).as_bytes(), values)))
            }
        };
        Ok(Self { rule: Arc::new(rule.clone()), objects, embedding, embedding_key, objects_key })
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
        is_pictures_alone.then(|| key(&(self.objects_key, &*self.rule)))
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

    /// Measures one frame.
    pub fn analyse(&self, frame: &Frame) -> Result<Features> {
        Ok(self.measure(frame, false)?.features)
    }

    /// Measures one frame, but leaves GIST and the detector to this analyser's [`measurer`](Self::measurer).
    pub fn sketch(&self, frame: &Frame) -> Result<Sketch> {
        let skips_model = matches!(self.objects, Objects::Model(_)) && frame.objects.is_some();
        self.measure(frame, self.embedding.is_none() && !skips_model)
    }

    /// What answers the requests of its sketches.
    pub fn measurer(&self) -> Result<Measurer> {
        Measurer::new(self.detector(), &|_| ())
    }

    fn measure(&self, frame: &Frame, defers: bool) -> Result<Sketch> {
        let image = self.masked(&frame.picture).map_err(|error| error.at(frame))?;
        let least_score = matches!(self.objects, Objects::Model(_)).then(|| self.rule.faint_score());
        let request = defers.then(|| Request::encode(&image, least_score));
        let objects = match (&self.objects, &frame.objects) {
            (Objects::Model(_), None) if defers => None,
            (Objects::Nowhere, None) => None,
            (Objects::Model(detector), None) => Some(detector.detect_in(&image, self.rule.faint_score())?),
            (Objects::Caller | Objects::Model(_), Some(objects)) => {
                Some(self.checked_objects(objects).map_err(|error| error.at(frame))?)
            }
            _ => return Err(Error::Footage(UNEVEN_DETECTIONS.into()).at(frame)),
        };
        let signature = match self.checked_embedding(frame).map_err(|error| error.at(frame))? {
            None => self.rule.threshold().filter(|_| !defers).map(|_| gist::of_image(&image)),
            embedding => embedding,
        };
        let format = match &frame.picture.form {
            Form::File(_, format) => Some(ImageFormat::to_mime_type(format).into()),
            _ => None,
        };
        let features = Features {
            shape: Shape { size: image.dimensions(), format },
            blocks: Blocks::of(&image),
            unseen: frame.picture.unseen(&self.rule.masks).map_err(|error| error.at(frame))?,
            unconfirmed: None,
            file: frame.picture.file().map(|file| blake3::hash(file).into()),
            signature: signature.unwrap_or_default(),
            behind: 0..0,
            is_video: matches!(frame.picture.form, Form::Decoded(_)),
            objects,
            time: frame.time,
        };
        Ok(Sketch { features, request })
    }

    /// Analyses frames ahead of the caller, on rayon's threads, and yields them in order.
    ///
    /// `frames` is read on the caller's thread. Those for which `is_wanted` is false pass unanalysed.
    pub fn analyse_ahead<E: From<Error>>(
        &self,
        frames: impl Iterator<Item = std::result::Result<Frame, E>>,
        is_wanted: impl FnMut(&Frame) -> bool,
    ) -> impl Iterator<Item = std::result::Result<(Frame, Option<Features>), E>> {
        ahead(self, frames, is_wanted, Self::analyse)
    }

    /// As [`analyse_ahead`](Self::analyse_ahead), for [`sketch`](Self::sketch).
    pub fn sketch_ahead<E: From<Error>>(
        &self,
        frames: impl Iterator<Item = std::result::Result<Frame, E>>,
        is_wanted: impl FnMut(&Frame) -> bool,
    ) -> impl Iterator<Item = std::result::Result<(Frame, Option<Sketch>), E>> {
        ahead(self, frames, is_wanted, Self::sketch)
    }

    /// Whether a link rests on anything that a worker measures.
    pub fn rests_on_workers(&self) -> bool {
        self.rule.threshold().is_some() || self.detector().is_some()
    }

    pub(crate) fn rule(&self) -> &Rule {
        &self.rule
    }

    pub(crate) fn detector(&self) -> Option<&Detector> {
        if let Objects::Model(detector) = &self.objects { Some(detector) } else { None }
    }

    pub(crate) fn blocks(&self, picture: &Picture) -> Result<Blocks> {
        Ok(Blocks::of(&*self.masked(picture)?))
    }

    fn masked(&self, picture: &Picture) -> Result<Arc<RgbImage>> {
        let mut image = picture.to_rgb()?;
        self.rule.masks.iter().for_each(|mask| mask.paint(Arc::make_mut(&mut image)));
        Ok(image)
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
