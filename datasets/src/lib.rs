//! Loaders and downloads of public data sets, and seeded generators of series and footage.
//!
//! - [`Set::sensors`] finds the series of CityPulse, GREEND, tracebase or NAB, and a [`Sensor`] reads as Arrow.
//! - [`Drive`] is a KITTI recording with its labels, and [`Frames`] any folder of images.
//! - [`download`] fetches a set that has a public address.
//! - [`series`] and [`footage`] generate what the demo runs on.
//!
//! A set's files may lie up to five folders down, under their publishers' names. A download unpacks only plain files,
//! at most a million of them, and starts again from its beginning if it is cut off. `docs/datasets.md` has the credits.

mod archive;
mod download;
mod error;
mod files;
pub mod footage;
#[cfg(feature = "video")]
mod frames;
mod greend;
#[cfg(feature = "video")]
mod kitti;
mod sensor;
pub mod series;
mod set;
#[cfg(feature = "video")]
mod tracklets;

pub use download::{DownloadOptions, download};
pub use error::{Error, Result};
#[cfg(feature = "video")]
pub use frames::Frames;
#[cfg(feature = "video")]
pub use kitti::Drive;
pub use ripplestream_store::Observer;
pub use sensor::Sensor;
pub use set::Set;
#[cfg(feature = "video")]
pub use tracklets::Label;
