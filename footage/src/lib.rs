//! Video: reading footage, deciding about its frames and storing them, put together once.
//!
//! ```
//! use ripplestream_footage::{self as video, Footage, Frames, Options, Picture, Preset};
//! use ripplestream_store::Store;
//! use ripplestream_streams::Mode;
//!
//! # let folder = tempfile::tempdir()?;
//! let mut store = Store::open_as(folder.path().join("store"), "edge")?;
//! let grey = |level| Ok(Picture::from_rgb(64, 48, vec![level; 64 * 48 * 3])?);
//! let footage = Footage::pictures([100, 110, 200, 100].into_iter().map(grey));
//! let mut options = Options::default();
//! options.rule.preset = Preset::Guarded;
//! options.cache = Some(folder.path().join("cache"));
//! let stats = video::write(&mut store, "camera", footage, Mode::Create, &options, &())?;
//! assert_eq!(stats.total.linked, 2);
//! assert_eq!(Frames::new(store.stream("camera")?, None, None)?.count(), 4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod annotations;
mod cache;
mod claims;
mod clip;
mod dates;
mod dedup;
mod dictionary;
mod draft;
mod duplicates;
mod exact;
mod export;
mod files;
mod footage;
mod grown;
mod held;
mod inspect;
mod key;
mod kind;
mod models;
#[cfg(feature = "cluster")]
mod offload;
mod options;
mod pictures;
mod read;
mod recall;
mod records;
mod report;
mod routes;
mod run;
mod search;
mod sifted;
mod stages;
mod survey;
mod timeline;
mod tune;
mod verbatim;
mod write;
mod writer;

pub use annotations::Annotation;
pub use dedup::{Deduplicated, dedup};
pub use duplicates::{Duplicate, Duplicates, DuplicatesOptions, find_duplicates};
pub use footage::Footage;
pub use kind::Video;
pub use models::Plugins;
#[cfg(feature = "cluster")]
pub use offload::worker;
pub use options::{ExportOptions, Options};
pub use read::{Frames, StoredFrame};
pub use ripplestream_video::{
    Answer, Camera, Detect, Detector, Effort, Embed, Embedder, Embedding, Mask, Object, Picture, Preset,
    RgbImage, Rule, Standard, use_runtime,
};
pub use search::{Event, FindOptions, ListedFrame, Listing, SearchOptions, find, list_frames};
pub use stages::{Stages, time_stages};
pub use tune::sample_of_footage;
pub use write::{append_piece, write};

use ripplestream_errors::Result;
use ripplestream_store::Observer;
use ripplestream_streams::Nouns;
use ripplestream_video::{Analyser, Features, Frame};

/// The kind of a stream of frames.
const KIND: &str = "video";
const NOUNS: Nouns = Nouns { item: "frame", unit: "frame" };

type Analysed<'a> = Box<dyn Iterator<Item = Result<(Frame, Option<Features>)>> + 'a>;

/// The frames in order, with the features of those that are wanted, from the cluster if the options name one.
#[cfg_attr(not(feature = "cluster"), allow(unused_variables))]
fn analysed<'a>(
    analyser: &'a Analyser,
    frames: impl Iterator<Item = Result<Frame>> + 'a,
    is_wanted: impl FnMut(&Frame) -> bool + 'a,
    options: &Options,
    observer: &'a dyn Observer,
) -> Result<Analysed<'a>> {
    #[cfg(feature = "cluster")]
    if let Some(server) = &options.cluster {
        if let Some(measurer) = analyser.measurer()? {
            let sketches = analyser.sketch_ahead(frames, is_wanted);
            return Ok(Box::new(offload::Offload::start(sketches, measurer, server, options, observer)?));
        }
        observer.tell("the cluster is not used, since these settings need neither GIST nor the detector");
    }
    Ok(Box::new(analyser.analyse_ahead(frames, is_wanted)))
}
