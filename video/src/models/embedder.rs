//! The embedding model that is used, whichever that is.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use image::RgbImage;

use super::description::{self, Description};
use super::embedding::{Gist, OnnxEmbedder};
use super::{Embed, Embedding, Listener, dinov2, hub, named, runtime};
use crate::vectors::to_unit_length;
use crate::{Error, Result};

/// Describes pictures. Clones share the model, which is not touched until it is needed.
#[derive(Clone)]
pub struct Embedder {
    named: Option<PathBuf>,
    model: Arc<OnceLock<Result<Arc<dyn Embed>>>>,
    /// Those of the first embedding, which every other must have.
    lengths: Arc<OnceLock<[usize; 2]>>,
}

impl Embedder {
    /// Uses `model`, which is an ONNX model's description, a folder with DINOv2's weights, or `gist`. Without it,
    /// `RIPPLESTREAM_EMBEDDER` names one, or else DINOv2 is downloaded into the user's cache once.
    pub fn new(model: Option<PathBuf>) -> Self {
        Self { named: named(model, "RIPPLESTREAM_EMBEDDER"), model: Arc::default(), lengths: Arc::default() }
    }

    /// Uses a plugin.
    pub fn of(model: impl Embed + 'static) -> Self {
        let model: Arc<dyn Embed> = Arc::new(model);
        Self { model: Arc::new(Ok(model).into()), ..Self::new(Some("the embedding model".into())) }
    }

    /// Finds the model and the runtime, and returns a digest of the model's fingerprint.
    pub fn prepare(&self, listener: &dyn Listener) -> Result<[u8; 32]> {
        Ok(blake3::hash(self.model(listener)?.fingerprint().as_bytes()).into())
    }

    /// A picture's embedding, with both vectors at unit length unless they are all zeros.
    pub fn embed(&self, image: &RgbImage) -> Result<Embedding> {
        let Embedding { mut content, mut layout } =
            self.model(&())?.embed(image).map_err(|fault| self.unusable(fault))?;
        let lengths = [content.len(), layout.len()];
        if content.is_empty() || lengths != *self.lengths.get_or_init(|| lengths) {
            return Err(self.unusable("its embeddings are empty, or differ in length"));
        } else if !content.iter().chain(&layout).all(|value| value.is_finite()) {
            return Err(self.unusable("its embedding has a value that is not finite"));
        }
        to_unit_length(&mut content);
        to_unit_length(&mut layout);
        Ok(Embedding { layout: if layout.is_empty() { content.clone() } else { layout }, content })
    }

    fn model(&self, listener: &dyn Listener) -> Result<&dyn Embed> {
        self.model.get_or_init(|| self.load(listener)).as_deref().map_err(Error::clone)
    }

    fn load(&self, listener: &dyn Listener) -> Result<Arc<dyn Embed>> {
        if self.named.as_ref().is_some_and(|name| name == "gist") {
            return Ok(Arc::new(Gist));
        }
        runtime::environment()?;
        let model = match &self.named {
            Some(path) if Description::is_one(path) => {
                let (path, description) = Description::read(path)?;
                OnnxEmbedder::load(description::read(&path)?, description)
            }
            Some(path) if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("onnx")) => {
                Err("describe this model's input in a .toml file, and name that".into())
            }
            Some(path) => dinov2::load(&hub::DINOV2.read_from(path)?),
            None => dinov2::load(&description::read(&hub::DINOV2.fetch(listener)?)?),
        };
        let model = model.map_err(|fault| self.unusable(fault))?;
        // A model that cannot run shows here, once, and not on every thread that has a frame.
        model.embed(&RgbImage::new(1, 1)).map_err(|fault| self.unusable(fault))?;
        Ok(Arc::new(model))
    }

    fn unusable(&self, fault: impl fmt::Display) -> Error {
        Error::Model(format!("{self:?}: {fault}"))
    }
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.named {
            Some(path) => write!(f, "{}", path.display()),
            None => f.write_str(hub::DINOV2.name),
        }
    }
}
