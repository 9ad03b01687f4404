use std::path::PathBuf;

use ripplestream_video::{Preset, Ratio, Rule};

use super::timeline::Moment;
use crate::{Error, Result, Stats};

const DEFAULT_FPS: f64 = 10.0;
const DEFAULT_CRF: u8 = 23;
const MAX_CRF: u8 = 51;

/// How footage is deduplicated and stored.
///
/// By default it is kept exactly, and only exact duplicates are shared. A preset asks for loss, and so does a
/// check of the rule or a CRF other than 0 and the default.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// When one frame may stand in for another.
    pub rule: Rule,
    /// The detector's ONNX file. By default `RIPPLESTREAM_DETECTOR` names it, or else it is downloaded.
    pub detector: Option<PathBuf>,
    /// The quality of frames that a preset keeps: x264's constant rate factor, from 0 (lossless) to 51.
    pub crf: u8,
    /// The rate of images and of frames from memory. By default `timestamps.txt` gives their times, or else
    /// there are 10 a second.
    pub fps: Option<f64>,
    /// The time of the first frame: a date and time, or seconds after the stream's first frame. By default a
    /// recording follows the one before.
    pub start: Option<String>,
    /// Globs for the writer's other streams whose representatives may stand in for this one's frames.
    pub share_with: Vec<String>,
    /// A JSON Lines file with an [`Annotation`](super::Annotation) for each frame.
    pub annotations: Option<PathBuf>,
    /// Under a preset, also keeps the original files and frames, in the exact layer.
    pub keep_exact: bool,
    /// The dictionary's memory cap, in bytes.
    pub memory: usize,
    /// Where dictionaries wait between runs. By default `RIPPLESTREAM_CACHE`, or else the user's cache.
    pub cache: Option<PathBuf>,
    /// The server whose workers compute signatures. These options, and their clones, stay joined to it between
    /// recordings.
    #[cfg(feature = "cluster")]
    pub cluster: Option<crate::cluster::Server>,
    /// Which of the cluster's devices may be used.
    #[cfg(feature = "cluster")]
    pub policies: Vec<crate::cluster::Policy>,
    /// Names the devices, under its task `detect`, or `gist` if no model is needed.
    #[cfg(feature = "cluster")]
    pub plan: Option<crate::cluster::Plan>,
    /// Takes the workers' word for signatures and objects. Otherwise both ends of a link are measured again here.
    #[cfg(feature = "cluster")]
    pub trust_workers: bool,
    #[cfg(feature = "cluster")]
    pub(crate) standby: super::offload::Standby,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            rule: Rule::default(),
            detector: None,
            crf: DEFAULT_CRF,
            fps: None,
            start: None,
            share_with: Vec::new(),
            annotations: None,
            keep_exact: false,
            memory: 128 << 20,
            cache: None,
            #[cfg(feature = "cluster")]
            cluster: None,
            #[cfg(feature = "cluster")]
            policies: Vec::new(),
            #[cfg(feature = "cluster")]
            plan: None,
            #[cfg(feature = "cluster")]
            trust_workers: false,
            #[cfg(feature = "cluster")]
            standby: Default::default(),
        }
    }
}

impl Options {
    /// Sets the CRF as a user's choice. Any but 0 asks for loss, and so stands for `guarded` if no preset is named.
    pub fn choose_crf(&mut self, crf: u8) {
        self.crf = crf;
        if crf > 0 {
            self.name_a_preset();
        }
    }

    /// Makes the preset `guarded`, unless there is one.
    pub(crate) fn name_a_preset(&mut self) {
        if self.rule.preset == Preset::Unnamed {
            self.rule.preset = Preset::Guarded;
        }
    }

    pub(crate) fn is_exact(&self) -> bool {
        !self.rule.allows_loss() && [0, DEFAULT_CRF].contains(&self.crf)
    }

    /// Adds to a write's figures how its footage could have been smaller.
    pub(crate) fn advise(&self, mut stats: Stats) -> Stats {
        if self.is_exact() && stats.streams.iter().any(|stream| stream.kind == super::KIND) {
            let advice = "footage is kept exactly; --preset guarded or semantic saves more, by replacing similar frames";
            stats.advice = Some(advice.into());
        }
        stats
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.rule.check()?;
        self.period()?;
        self.start()?;
        #[cfg(feature = "cluster")]
        if self.cluster.is_none() && (self.plan.is_some() || !self.policies.is_empty()) {
            return Err(Error::Usage("a policy or a plan needs --cluster".into()));
        }
        check_crf(self.crf)
    }

    pub(super) fn period(&self) -> Result<Ratio> {
        Ok(Ratio::period_of(self.fps.unwrap_or(DEFAULT_FPS))?)
    }

    pub(super) fn start(&self) -> Result<Option<Moment>> {
        self.start.as_deref().map(str::parse).transpose()
    }

    pub(super) fn default_rate_notice() -> String {
        format!("the frames have no times, so they are taken as {DEFAULT_FPS} a second; --fps sets the rate")
    }
}

/// How a stream of frames is exported.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// Writes the input files to the folder, under their names and byte for byte.
    pub files: bool,
    /// Writes only the representatives to the folder, with the frames that each stands for and its objects.
    pub representatives: bool,
    /// Finds the objects of representatives that were stored without any. By default, the model that
    /// `RIPPLESTREAM_DETECTOR` names does, if it names one.
    pub detector: Option<PathBuf>,
    /// In a video file, fades from each replaced run into the picture after it.
    pub smooth: bool,
    /// Leaves the sound out of a video file.
    pub no_sound: bool,
    /// The quality of a video file, as x264's constant rate factor. By default 18.
    pub crf: Option<u8>,
}

pub(super) fn check_crf(crf: u8) -> Result<()> {
    match crf {
        ..=MAX_CRF => Ok(()),
        _ => Err(Error::Usage(format!("the CRF must be from 0 to {MAX_CRF}, not {crf}"))),
    }
}
