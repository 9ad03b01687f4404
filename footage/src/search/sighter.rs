//! Telling which stored frames show some classes: by their stored objects, or else by a detector.

use std::collections::{BTreeMap, BTreeSet};

use ripplestream_errors::Result;
use ripplestream_store::{Observer, Stream};
use ripplestream_video::{Detector, Object, Picture, Rule, Shots};

use super::FindOptions;
use crate::models::{Told, remembered_detector};
use crate::pictures::Pictures;
use crate::records::{Entry, ReelLabel};
use crate::survey::{Surveys, digest_of, survey};

/// Objects are kept in the cache from this score on, so that another `--score` needs no model.
pub(super) const FAINTEST: f32 = 0.1;

pub(super) struct Sighter<'a> {
    stream: &'a Stream,
    classes: &'a [&'a str],
    /// For frames whose ingest had none that is still here.
    detector: &'a Detector,
    options: &'a FindOptions,
    observer: &'a dyn Observer,
    /// The model that is used, and what it has found, once a frame has needed it.
    model: Option<(Detector, Surveys<Vec<Object>>)>,
}

impl<'a> Sighter<'a> {
    pub fn new(
        stream: &'a Stream,
        classes: &'a [&'a str],
        detector: &'a Detector,
        options: &'a FindOptions,
        observer: &'a dyn Observer,
    ) -> Self {
        Self { stream, classes, detector, options, observer, model: None }
    }

    /// Whether each of a snippet's frames shows any of the classes.
    pub fn which_show(&mut self, frames: &[Entry], pictures: &mut Pictures) -> Result<Vec<bool>> {
        let Self { classes, options, .. } = *self;
        let counts = |it: &Object| it.score >= options.score && classes.iter().any(|class| it.is(class));
        Ok(self.objects(frames, pictures)?.iter().map(|objects| objects.iter().any(counts)).collect())
    }

    /// The objects in each of a snippet's frames, faint ones included.
    pub fn objects(&mut self, frames: &[Entry], pictures: &mut Pictures) -> Result<Vec<Vec<Object>>> {
        let Self { stream, options, observer, .. } = *self;
        let (mut stored, key) = stored_objects(stream, frames)?;
        if self.is_model_chosen() || !options.masks.is_empty() {
            stored.fill(None);
        }
        let (numbers, rest): (Vec<usize>, Vec<Entry>) =
            frames.iter().cloned().enumerate().filter(|(number, _)| stored[*number].is_none()).unzip();
        let mut seen = Vec::from_iter(stored.into_iter().map(Option::unwrap_or_default));
        if rest.is_empty() {
            return Ok(seen);
        }
        let model = self.model.take().map_or_else(|| self.start(key), Ok)?;
        let (detector, surveys) = self.model.insert(model);
        let mut rule = Rule::default();
        rule.masks = options.masks.clone();
        let detect =
            |picture: &Picture| Ok(detector.detect(&Picture::of_image(rule.masked(picture)?), FAINTEST)?);
        let digest = digest_of(stream, rest.iter().map(|frame| frame.place))?;
        let shots =
            surveys.get(digest, || survey(&rest, pictures, &mut Shots::default(), observer, detect))?;
        for (place, number) in numbers.into_iter().enumerate() {
            seen[number] = shots[shots.partition_point(|(first, _)| *first <= place) - 1].1.clone();
        }
        Ok(seen)
    }

    /// Leaves what the model has found in the cache.
    pub fn finish(self, is_whole: bool) {
        self.model.iter().for_each(|(_, surveys)| surveys.save(is_whole, self.observer));
    }

    fn is_model_chosen(&self) -> bool {
        self.options.detector.is_some() || self.options.plugins.detector.is_some()
    }

    /// `key` is that of the objects that the ingest stored, if it had a detector.
    fn start(&self, key: Option<[u8; 8]>) -> Result<(Detector, Surveys<Vec<Object>>)> {
        let cache = self.options.cache.as_deref();
        let of_ingest =
            key.filter(|_| !self.is_model_chosen()).and_then(|key| remembered_detector(cache, key));
        let detector = of_ingest.unwrap_or_else(|| self.detector.clone());
        let key = ("objects", detector.prepare(&Told(self.observer))?, &self.options.masks);
        self.classes.iter().try_for_each(|class| detector.check_class(class))?;
        Ok((detector, Surveys::open(cache, self.stream, &key)))
    }
}

/// The objects of each frame whose picture the ingest examined.
type Stored = Vec<Option<Vec<Object>>>;

/// Also gives the key of the ingest's detector, if it had one.
pub(super) fn stored_objects(stream: &Stream, frames: &[Entry]) -> Result<(Stored, Option<[u8; 8]>)> {
    let read = |reel| Ok((reel, ReelLabel::read(stream.chain(), reel)?.0));
    let reels = BTreeSet::from_iter(frames.iter().map(|frame| frame.place.reel));
    let labels: BTreeMap<_, _> = reels.into_iter().map(read).collect::<Result<_>>()?;
    let objects =
        frames.iter().map(|Entry { place, .. }| labels[&place.reel].objects(place.picture).cloned());
    Ok((objects.collect(), labels.values().rev().find_map(|label| Some(label.found.as_ref()?.key))))
}
