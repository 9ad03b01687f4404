//! The object detector: SSD-MobileNet-v1 through ONNX Runtime.

mod labels;
mod network;
mod runtime;
mod zoo;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{env, fs};

use image::RgbImage;
use network::Network;
pub(crate) use network::{MAX_OBJECTS, SIDE};
pub use runtime::use_runtime;

use crate::objects::is_same_class;
use crate::{Error, Notice, Object, Picture, Result};

/// Finds objects of COCO's classes. Clones share the model, which is not touched until it is needed.
#[derive(Clone)]
pub struct Detector(Arc<Shared>, Option<Arc<Memory>>);

/// The objects that were found, by the digest of the pixels, their width and the least score.
type Memory = Mutex<HashMap<(blake3::Hash, u32, u32), Vec<Object>>>;

struct Shared {
    named: Option<PathBuf>,
    model: OnceLock<Result<Model>>,
    /// Each runs on one thread: a frame to a core is faster than two cores to a frame, and the results do
    /// not depend on how many cores there are.
    idle: Mutex<Vec<Network>>,
}

struct Model {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Model {
    fn unusable(&self, fault: String) -> Error {
        Error::Detector(format!("{}: {fault}", self.path.display()))
    }
}

impl Detector {
    /// Uses the ONNX file `model`, or else the one that `RIPPLESTREAM_DETECTOR` names, or else the ONNX Model
    /// Zoo's, which is downloaded into the user's cache once.
    pub fn new(model: Option<PathBuf>) -> Self {
        let from_environment = || env::var_os("RIPPLESTREAM_DETECTOR").filter(|path| !path.is_empty());
        let named = model.or_else(|| from_environment().map(PathBuf::from));
        Self(Arc::new(Shared { named, model: OnceLock::new(), idle: Mutex::default() }), None)
    }

    /// Keeps what it finds in every picture, for a few that are shown to it again and again.
    pub fn remembering(self) -> Self {
        Self(self.0, Some(Arc::default()))
    }

    /// Whether the model is a file that the user named, so that using it downloads nothing.
    pub fn is_named(&self) -> bool {
        self.0.named.is_some()
    }

    /// The objects in a picture that score at least `score`, best first.
    pub fn detect(&self, picture: &Picture, score: f32, notice: Notice) -> Result<Vec<Object>> {
        self.model(notice)?;
        self.detect_in(&*picture.to_rgb()?, score)
    }

    /// Finds the model and the runtime, and returns the model's digest.
    pub(crate) fn prepare(&self, notice: Notice) -> Result<[u8; 32]> {
        Ok(blake3::hash(&self.model(notice)?.bytes).into())
    }

    pub(crate) fn detect_in(&self, image: &RgbImage, score: f32) -> Result<Vec<Object>> {
        let Some(memory) = &self.1 else { return self.run(image, score) };
        let memory = || memory.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (blake3::hash(image), image.width(), score.to_bits());
        let known = memory().get(&key).cloned();
        let objects = known.map_or_else(|| self.run(image, score), Ok)?;
        Ok(memory().entry(key).or_insert(objects).clone())
    }

    fn run(&self, image: &RgbImage, score: f32) -> Result<Vec<Object>> {
        let model = self.model(&|_| ())?;
        let unusable = |fault| model.unusable(fault);
        let idle = || self.0.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = idle().pop();
        let mut network = match spare {
            Some(network) => network,
            None => Network::load(runtime::environment()?, &model.bytes).map_err(unusable)?,
        };
        let objects = network.run(image, score).map_err(unusable);
        idle().push(network);
        objects
    }

    pub(crate) fn is_label(label: &str) -> bool {
        labels::all().any(|known| known == label)
    }

    pub(crate) fn check_label(label: &str) -> Result<()> {
        if labels::all().any(|known| is_same_class(known, label)) {
            return Ok(());
        }
        let known: Vec<&str> = labels::all().collect();
        Err(Error::Setting(format!("the detector has no class {label:?}; it has {}", known.join(", "))))
    }

    fn model(&self, notice: Notice) -> Result<&Model> {
        let find = || {
            let environment = runtime::environment()?;
            let path = self.0.named.clone().map_or_else(|| zoo::model(notice), Ok)?;
            let unreadable =
                |error| Error::Detector(format!("the model {} cannot be read: {error}", path.display()));
            let model = Model { bytes: fs::read(&path).map_err(unreadable)?, path };
            // A model that cannot run shows here, once, and not on every thread that has a frame.
            let mut network =
                Network::load(environment, &model.bytes).map_err(|fault| model.unusable(fault))?;
            network.run(&RgbImage::new(1, 1), 1.0).map_err(|fault| model.unusable(fault))?;
            self.0.idle.lock().unwrap_or_else(PoisonError::into_inner).push(network);
            Ok(model)
        };
        self.0.model.get_or_init(find).as_ref().map_err(Error::clone)
    }
}
