//! The detector that a rule uses, whichever model that is.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use image::RgbImage;

use super::description::{self, Description};
use super::detection::OnnxDetector;
use super::{Detect, Listener, hub, named, runtime};
use crate::objects::is_same_class;
use crate::{Error, Object, Picture, Result};

/// Finds objects. Clones share the model, which is not touched until it is needed.
#[derive(Clone)]
pub struct Detector {
    origin: Origin,
    model: Arc<OnceLock<Result<Arc<dyn Detect>>>>,
    memory: Option<Arc<Memory>>,
}

#[derive(Clone)]
enum Origin {
    Published,
    File(PathBuf),
    Plugin,
}

/// The objects that were found, by the digest of the pixels, their width and the least score.
type Memory = Mutex<HashMap<(blake3::Hash, u32, u32), Vec<Object>>>;

impl Detector {
    /// Uses `model`, which is an SSD in ONNX or any model's description. Without it, `RIPPLESTREAM_DETECTOR` names one,
    /// or else the ONNX Model Zoo's SSD is downloaded into the user's cache once.
    pub fn new(model: Option<PathBuf>) -> Self {
        let origin = named(model, "RIPPLESTREAM_DETECTOR").map_or(Origin::Published, Origin::File);
        Self { origin, model: Arc::default(), memory: None }
    }

    /// Uses a plugin.
    pub fn of(model: impl Detect + 'static) -> Self {
        let model: Arc<dyn Detect> = Arc::new(model);
        Self { origin: Origin::Plugin, model: Arc::new(Ok(model).into()), memory: None }
    }

    /// Keeps what it finds in every picture, for a few that are shown to it again and again.
    pub fn remembering(self) -> Self {
        Self { memory: Some(Arc::default()), ..self }
    }

    /// Whether the user chose the model, so that using it downloads nothing.
    pub fn is_named(&self) -> bool {
        !matches!(self.origin, Origin::Published)
    }

    /// The file from which it can be loaded again, unless it is a plugin.
    pub fn file(&self) -> Option<PathBuf> {
        match &self.origin {
            Origin::Published => Some(hub::SSD.path()),
            Origin::File(path) => Some(path.clone()),
            Origin::Plugin => None,
        }
    }

    /// Finds the model and the runtime, and returns a digest of the model's fingerprint.
    pub fn prepare(&self, listener: &dyn Listener) -> Result<[u8; 32]> {
        Ok(blake3::hash(self.model(listener)?.fingerprint().as_bytes()).into())
    }

    /// The objects in a picture that score at least `score`, best first.
    pub fn detect(&self, picture: &Picture, score: f32) -> Result<Vec<Object>> {
        let image = picture.to_rgb()?;
        let run = || self.model(&())?.detect(&image, score).map_err(|fault| self.unusable(fault));
        let Some(memory) = &self.memory else { return run() };
        let memory = || memory.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (blake3::hash(&image), image.width(), score.to_bits());
        let known = memory().get(&key).cloned();
        let objects = known.map_or_else(run, Ok)?;
        Ok(memory().entry(key).or_insert(objects).clone())
    }

    /// Fails unless the model has this class, in any letter case.
    pub fn check_class(&self, class: &str) -> Result<()> {
        let known = self.model(&())?.classes();
        if known.iter().any(|known| is_same_class(known, class)) {
            return Ok(());
        }
        Err(Error::Setting(format!("the detector has no class {class:?}; it has {}", known.join(", "))))
    }

    pub(crate) fn model(&self, listener: &dyn Listener) -> Result<&dyn Detect> {
        self.model.get_or_init(|| self.load(listener)).as_deref().map_err(Error::clone)
    }

    fn load(&self, listener: &dyn Listener) -> Result<Arc<dyn Detect>> {
        runtime::environment()?;
        let (path, description) = match &self.origin {
            Origin::File(path) if Description::is_one(path) => {
                Description::read(path).map(|(path, it)| (path, Some(it)))?
            }
            Origin::File(path) => (path.clone(), None),
            _ => (hub::SSD.fetch(listener)?, None),
        };
        let model = OnnxDetector::load(description::read(&path)?, description);
        let model = model.map_err(|fault| self.unusable(fault))?;
        // A model that cannot run shows here, once, and not on every thread that has a frame.
        model.detect(&RgbImage::new(1, 1), 1.0).map_err(|fault| self.unusable(fault))?;
        Ok(Arc::new(model))
    }

    fn unusable(&self, fault: impl fmt::Display) -> Error {
        Error::Model(format!("{self:?}: {fault}"))
    }
}

impl fmt::Debug for Detector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Origin::File(path) => write!(f, "{}", path.display()),
            _ => f.write_str(hub::SSD.name),
        }
    }
}
