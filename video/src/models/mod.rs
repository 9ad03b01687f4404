//! Models: the traits that a plugin implements, and those that come with RippleStream.

mod description;
mod detection;
mod detector;
mod dinov2;
mod embedder;
mod embedding;
mod graph;
mod hub;
mod labels;
mod network;
mod runtime;

use std::ops::ControlFlow;
use std::path::PathBuf;

pub use detector::Detector;
pub use embedder::Embedder;
use image::RgbImage;
pub use ripplestream_fetch::Progress;
pub use runtime::use_runtime;

use crate::Object;

/// What a model gives, or why it cannot.
pub type Answer<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A model that finds objects. Several threads may call it at once.
pub trait Detect: Send + Sync {
    /// Differs between any two models, or settings, that may find different objects.
    fn fingerprint(&self) -> String;

    /// Every label that it can give.
    fn classes(&self) -> &[String];

    /// The size to which a frame of this size is shrunk for it. A frame waits for the model, and travels to a
    /// cluster's workers, as a JPEG of that size.
    fn view(&self, size: (u32, u32)) -> (u32, u32) {
        size
    }

    /// The objects that score at least `least_score`, best first. The image may have any size.
    fn detect(&self, image: &RgbImage, least_score: f32) -> Answer<Vec<Object>>;
}

/// A model that describes pictures, so that alike ones get near vectors. Several threads may call it at once.
pub trait Embed: Send + Sync {
    /// Differs between any two models, or settings, whose embeddings cannot be compared.
    fn fingerprint(&self) -> String;

    /// The image may have any size, and the embedding must always have the same lengths.
    fn embed(&self, image: &RgbImage) -> Answer<Embedding>;
}

/// What an embedding model makes of a picture. Only the directions of the vectors count.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Embedding {
    /// What the picture shows, by which copies and similar frames are found.
    pub content: Vec<f32>,
    /// Where it shows what, by which places are recognised. If it is empty, the content serves for that too.
    pub layout: Vec<f32>,
}

/// Hears how a model is being fetched. `&()` hears nothing.
pub trait Listener {
    /// Something that the user should know.
    fn notice(&self, _message: &str) {}

    /// How a download is getting on. Breaking cancels it.
    fn download(&self, _progress: Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

impl Listener for () {}

/// The path that an option names, or else the one that an environment variable does.
fn named(option: Option<PathBuf>, variable: &str) -> Option<PathBuf> {
    option.or_else(|| std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from))
}
