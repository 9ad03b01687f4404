//! The video plugin of RippleStream: decoding, object sets, GIST, the picture check and encoding.
//!
//! A [`source`] yields frames. An [`Analyser`] turns each into [`Features`], on any thread, and a
//! [`Matcher`] decides about them in order under a [`Rule`]. A [`Recorder`] makes the cheapest [`Reel`] of a
//! snippet's pictures, or [`Lossless`] an exact one. A [`Player`] reads a reel back, a [`Patch`] turns
//! packets back into their file, and a [`Movie`] is a file that plays. This crate knows nothing of the store.
//!
//! ```
//! use ripplestream_video::{Analyser, Detector, Frame, Matcher, Picture, Rule};
//! use similarity_core::Decision;
//!
//! let grey = |level| Picture::from_rgb(64, 48, vec![level; 64 * 48 * 3]).map(Frame::new);
//! let analyser = Analyser::new(&Rule::default(), &Detector::new(None), None, &grey(0)?, &())?;
//! let mut matcher = Matcher::new(&Rule::default(), 1 << 20);
//! assert_eq!(matcher.offer(&analyser.analyse(&grey(100)?)?), Decision::Keep);
//! assert_eq!(matcher.offer(&analyser.analyse(&grey(120)?)?), Decision::Link(0));
//! assert_eq!(matcher.offer(&analyser.analyse(&grey(140)?)?), Decision::Keep);
//! # Ok::<(), ripplestream_video::Error>(())
//! ```

mod ahead;
mod analyser;
mod av;
mod background;
mod blocks;
mod coder;
mod coding;
mod container;
mod copies;
mod demand;
mod difference;
mod encoding;
mod environment;
mod error;
mod forecast;
pub mod gist;
mod grid;
mod identity;
mod image_file;
mod key;
mod lossless;
mod matcher;
mod models;
mod movie;
mod noise;
mod objects;
mod patch;
mod picture;
mod places;
mod playback;
mod plugin;
mod recorder;
mod reel;
mod regions;
mod remote;
mod rule;
mod shape;
mod shots;
mod sighting;
pub mod source;
mod unseen;
mod vectors;

pub use analyser::{Analyser, Features};
pub use av::{Camera, Codec, Correction, Packet, Ratio, Setup, Sound};
pub use background::Background;
pub use coding::{Coding, Standard};
pub use container::Container;
pub use copies::Miniature;
pub use difference::Difference;
pub use error::{Error, Result};
pub use identity::Identity;
pub use image::RgbImage;
pub use image_file::is_image;
pub use key::Key;
pub use lossless::Lossless;
pub use matcher::Matcher;
pub use models::{Answer, Detect, Detector, Embed, Embedder, Embedding, Listener, Progress, use_runtime};
pub use movie::{Movie, MovieOptions};
pub use objects::Object;
pub use patch::{Base, Patch, Step};
pub use picture::{MAX_PIXELS, MAX_SIDE, Picture};
pub use places::{Route, Spot, Traveller};
pub use plugin::{FramePlugin, Representative};
pub use recorder::{Changes, Recorded, Recorder};
pub use reel::{Coded, Order, Player, Reel};
pub use remote::{Measurer, Request, Sketch};
pub use ripplestream_settings::Effort;
pub use rule::{Mask, Preset, Rule};
pub use shape::Shape;
pub use shots::Shots;
pub use sighting::Sighting;
pub use source::Frame;
pub use vectors::Direction;

/// Times are whole nanoseconds, and this many make a second.
pub const SECOND: i64 = 1_000_000_000;

/// Where things that the user should know are sent, such as that a recording was cut short.
pub type Notice<'a> = &'a (dyn Fn(&str) + Sync);

/// Encodes one of our own types, in order to hash it.
fn to_bytes(value: &impl serde::Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always encodes")
}
