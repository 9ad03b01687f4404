//! When one frame may stand in for another.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use image::{Rgb, RgbImage};
use ripplestream_settings::{Fault, Given, Options, Value};
use serde::Serialize;

use crate::{Error, Picture, Result};

/// The limit of the picture check, unless the rule has its own.
pub(crate) const BLOCK_LIMIT: u8 = 24;

/// The checks that a [`Rule`] starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Preset {
    /// None was named. A store then keeps footage exactly, unless another setting asks for loss. Wherever
    /// frames are compared, it is the same as `Guarded`.
    #[default]
    Unnamed,
    /// The picture check decides. It needs no model.
    Guarded,
    /// The same objects, and GIST within a threshold. It can lose what the detector does not see.
    Semantic,
    /// Frames link to the same place on another trip, whatever else differs. Within a trip, both the picture check and
    /// GIST decide.
    Places,
}

impl FromStr for Preset {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "guarded" => Ok(Self::Guarded),
            "semantic" => Ok(Self::Semantic),
            "places" => Ok(Self::Places),
            _ => Err(Error::Setting(format!("the preset must be guarded, semantic or places, not {name:?}"))),
        }
    }
}

/// The checks that a link must pass. Setting a check that the preset lacks adds it.
#[derive(Clone, Debug, PartialEq, Serialize, Options)]
#[options(heading = "Video")]
#[non_exhaustive]
pub struct Rule {
    /// Replace similar frames: `guarded` keeps whatever stands out from the noise, `semantic` compares objects and GIST and saves
    /// more, and `places` links to the same place in the streams that are shared with, and loses what differs
    /// between the trips. Without one, ingest keeps footage exactly, unless a check or a CRF implies `guarded`.
    pub preset: Preset,
    /// How far the mean of any 8x8 block may move in R, G or B, out of 255. It is 24 under `guarded`. The least
    /// change that counts as more than noise goes with it.
    #[option(value = "LEVELS")]
    pub block_limit: Option<u8>,
    /// The greatest distance between two frames' signatures, which have unit length. It is 0.15 under `semantic`.
    #[option(value = "DISTANCE")]
    pub threshold: Option<f32>,
    /// The score from which a detection counts. The default is 0.5.
    #[option(heading = "Objects in video")]
    pub score: f32,
    /// How much lower the same object may score in the other frame, which damps flicker. The default is 0.2.
    #[option(value = "MARGIN", heading = "Objects in video")]
    pub score_margin: f32,
    /// Compare only these classes, and not all.
    #[option(value = "CLASS,...", commas, heading = "Objects in video")]
    pub classes: Vec<String>,
    /// Compare how many objects there are of each class too.
    #[option(heading = "Objects in video")]
    pub match_counts: bool,
    /// How much an object's boxes in two frames must overlap, as a share of their union. By default they need not.
    #[option(value = "SHARE", heading = "Objects in video")]
    pub box_overlap: Option<f32>,
    /// Never replace a frame that shows one of these classes.
    #[option(value = "CLASS,...", commas, heading = "Objects in video")]
    pub always_keep: Vec<String>,
    /// A region that no check looks at, such as a burnt-in clock, in pixels.
    #[option(key = "mask", value = "X,Y,WIDTH,HEIGHT", set = Self::set_masks)]
    pub masks: Vec<Mask>,
    /// The most seconds by which a representative may be older than a frame that it stands in for.
    #[option(value = "SECONDS")]
    pub max_age: Option<f64>,
    /// The model that made your embeddings, so that they can be compared with earlier recordings'.
    #[option(value = "NAME", heading = "Objects in video")]
    pub embedding_model: Option<String>,
}

impl Default for Rule {
    fn default() -> Self {
        Self {
            preset: Preset::Unnamed,
            block_limit: None,
            threshold: None,
            score: 0.5,
            score_margin: 0.2,
            classes: Vec::new(),
            match_counts: false,
            box_overlap: None,
            always_keep: Vec::new(),
            masks: Vec::new(),
            max_age: None,
            embedding_model: None,
        }
    }
}

impl Rule {
    /// Fails if a setting is out of range.
    pub fn check(&self) -> Result<()> {
        let within = |name: &str, value: Option<f64>, most: f64| match value {
            Some(value) if !(0.0..=most).contains(&value) => {
                Err(Error::Setting(format!("{name} must be from 0 to {most}, not {}", value as f32)))
            }
            _ => Ok(()),
        };
        if let Some(mask) = self.masks.iter().find(|mask| mask.width == 0 || mask.height == 0) {
            return Err(Error::Setting(format!("the mask {mask} is empty")));
        }
        within("the threshold", self.threshold.map(f64::from), 2.0)?;
        within("the score", Some(self.score.into()), 1.0)?;
        within("the score margin", Some(self.score_margin.into()), 1.0)?;
        within("the overlap of boxes", self.box_overlap.map(f64::from), 1.0)?;
        within("the maximum age", self.max_age, 1e9)
    }

    /// Whether it names a preset, or has a setting that means nothing unless frames are replaced.
    pub fn allows_loss(&self) -> bool {
        self.preset != Preset::Unnamed
            || self.block_limit.is_some()
            || self.threshold.is_some()
            || self.max_age.is_some()
            || !self.masks.is_empty()
            || self.names_objects()
    }

    /// A picture as the checks and the models see it.
    pub fn masked(&self, picture: &Picture) -> Result<Arc<RgbImage>> {
        masked(picture, &self.masks)
    }

    pub(crate) fn block_limit(&self) -> Option<u8> {
        self.block_limit.or((self.preset != Preset::Semantic).then_some(BLOCK_LIMIT))
    }

    /// What the codec keeps to, whether or not links do.
    pub(crate) fn coding_limit(&self) -> u8 {
        self.block_limit.unwrap_or(BLOCK_LIMIT)
    }

    pub(crate) fn threshold(&self) -> Option<f32> {
        self.threshold.or(matches!(self.preset, Preset::Semantic | Preset::Places).then_some(0.15))
    }

    fn set_masks(&mut self, given: Given) -> ripplestream_settings::Result<()> {
        Mask::list(given).map(|masks| self.masks = masks)
    }

    /// Whether any setting speaks of objects.
    pub(crate) fn names_objects(&self) -> bool {
        self.compares_objects() || !self.always_keep.is_empty()
    }

    /// Whether any setting says how they are compared.
    pub(crate) fn compares_objects(&self) -> bool {
        self.match_counts || !self.classes.is_empty() || self.box_overlap.is_some()
    }

    /// The lowest score that bears on any decision. Below a tenth, a detector sees everything everywhere.
    pub(crate) fn faint_score(&self) -> f32 {
        (self.score - self.score_margin).max(self.score.min(0.1))
    }
}

pub(crate) fn masked(picture: &Picture, masks: &[Mask]) -> Result<Arc<RgbImage>> {
    let mut image = picture.to_rgb()?;
    masks.iter().for_each(|mask| mask.paint(Arc::make_mut(&mut image)));
    Ok(image)
}

/// A rectangle of the upright frame, in pixels from its top left corner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Mask {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
}

impl Mask {
    /// The level that it is painted in.
    pub(crate) const GREY: u8 = 128;

    /// Reads an option. A mask is text or four numbers, and there may be a list of either.
    pub fn list(given: Given) -> ripplestream_settings::Result<Vec<Self>> {
        let read = |mask: Given| {
            let parts: Vec<&str> =
                mask.items().map(Given::text).collect::<ripplestream_settings::Result<_>>()?;
            parts.join(",").parse().map_err(Fault::new)
        };
        if given.items().any(|item| matches!(item.value, Value::Number(_))) {
            return Ok(vec![read(given)?]);
        }
        given.items().map(read).collect()
    }

    /// Whether it has any pixel of a square.
    pub(crate) fn touches(&self, left: u32, top: u32, side: u32) -> bool {
        self.covers(self.x.clamp(left, left + side - 1), self.y.clamp(top, top + side - 1))
    }

    pub(crate) fn covers(&self, x: u32, y: u32) -> bool {
        x >= self.x && x - self.x < self.width && y >= self.y && y - self.y < self.height
    }

    pub(crate) fn paint(&self, image: &mut RgbImage) {
        for y in self.y..self.y.saturating_add(self.height).min(image.height()) {
            for x in self.x..self.x.saturating_add(self.width).min(image.width()) {
                image.put_pixel(x, y, Rgb([Self::GREY; 3]));
            }
        }
    }
}

impl fmt::Display for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{},{},{}", self.x, self.y, self.width, self.height)
    }
}

/// `X,Y,WIDTH,HEIGHT`.
impl FromStr for Mask {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers: Option<Vec<u32>> = text.split(',').map(|number| number.trim().parse().ok()).collect();
        match numbers.as_deref() {
            Some(&[x, y, width, height]) => Ok(Self { x, y, width, height }),
            _ => Err(Error::Setting(format!("a mask is X,Y,WIDTH,HEIGHT in pixels, not {text:?}"))),
        }
    }
}
