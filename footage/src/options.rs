use std::path::PathBuf;

use ripplestream_errors::{Error, Result};
use ripplestream_settings::Given;
use ripplestream_store::Observer;
use ripplestream_video::{Analyser, Coding, Effort, Frame, Preset, Ratio, Rule, Standard};

use super::models::{Models, Plugins, Told};
#[cfg(feature = "cluster")]
use super::offload;
use super::timeline::Moment;

const DEFAULT_FPS: f64 = 10.0;
const DEFAULT_CRF: u8 = 28;
const MAX_CRF: u8 = 51;

/// How footage is deduplicated and stored.
///
/// By default it is kept exactly, and only exact duplicates are shared. A preset asks for loss, and so does a
/// check of the rule or a CRF other than 0 and the default.
#[derive(Clone, Debug, ripplestream_settings::Options)]
#[options(heading = "Video")]
#[non_exhaustive]
pub struct Options {
    /// When one frame may stand in for another.
    #[option(flatten)]
    pub rule: Rule,
    /// An SSD-MobileNet in ONNX, or the .toml description of another model. By default `RIPPLESTREAM_DETECTOR` names
    /// it, or else it is downloaded.
    #[option(value = "MODEL", heading = "Objects in video")]
    pub detector: Option<PathBuf>,
    /// The .toml description of an embedding model, or a folder with DINOv2's weights. It recognises places, and
    /// under other presets it takes the place of GIST.
    #[option(value = "MODEL")]
    pub embedder: Option<PathBuf>,
    /// Models of your own.
    #[option(skip)]
    pub plugins: Plugins,
    /// The quality of what changes in a video under a preset, as x264's constant rate factor from 0 (lossless) to 51.
    /// The default is 28. One that is too coarse for the block limit is lowered.
    #[option(set = Self::read_crf)]
    pub crf: u8,
    /// What a preset codes video in: h264, which is the default and plays everywhere, hevc or av1.
    pub codec: Standard,
    /// How much time the coder spends on size: low, normal or high. The default is normal.
    #[option(heading = "Options")]
    pub effort: Effort,
    /// Where video files' times come from: a pattern of their paths such as `%d.%m.%Y/*_%H%M%S`, or `container`, or
    /// `none`. By default a date and time in the path counts, and else the container's.
    #[option(value = "PATTERN")]
    pub time_pattern: Option<String>,
    /// Leave out the images that cannot be decoded, and name them.
    pub skip_bad: bool,
    /// The frame rate of images and of frames from memory. By default `timestamps.txt` gives their times, or else
    /// there are 10 a second.
    pub fps: Option<f64>,
    /// When the recording starts: ISO 8601, or seconds into the stream. By default it has its own time, or follows the
    /// one before.
    #[option(value = "TIME")]
    pub start: Option<String>,
    /// Also link to the frames of the writer's other streams that match.
    #[option(value = "GLOB")]
    pub share_with: Vec<String>,
    /// Your own detections or embeddings, a line of JSON for each frame, in place of the model's.
    ///
    /// Each line is an [`Annotation`](super::Annotation).
    #[option(value = "FILE", heading = "Objects in video")]
    pub annotations: Option<PathBuf>,
    /// Under a preset, also keep the original files and frames, in the exact layer.
    pub keep_exact: bool,
    /// The memory cap of the dictionary of frames. The default is 48 MiB.
    #[option(key = "video_memory", value = "SIZE", with = Given::size)]
    pub memory: usize,
    /// Where dictionaries wait between runs. By default `RIPPLESTREAM_CACHE`, or else the user's cache.
    #[option(skip)]
    pub cache: Option<PathBuf>,
    /// Have the workers of this NATS server compute the frames' signatures; see `worker --help`.
    ///
    /// These options, and their clones, stay joined to it between recordings.
    #[cfg(feature = "cluster")]
    #[option(value = "URL", heading = "Cluster", with = offload::server)]
    pub cluster: Option<ripplestream_cluster::Server>,
    /// Use only the devices that meet these policies.
    #[cfg(feature = "cluster")]
    #[option(key = "policy", value = "FILE.json", heading = "Cluster", set = offload::set_policies)]
    pub policies: Vec<ripplestream_cluster::Policy>,
    /// Use the devices that this output of `plan --json` names, under its task `detect`, or `gist` if no model is needed.
    #[cfg(feature = "cluster")]
    #[option(value = "FILE.json", heading = "Cluster", with = offload::plan)]
    pub plan: Option<ripplestream_cluster::TaskHosts>,
    /// Take the workers' word for signatures and objects, and do not measure both ends of each link again here.
    #[cfg(feature = "cluster")]
    #[option(heading = "Cluster")]
    pub trust_workers: bool,
    #[cfg(feature = "cluster")]
    #[option(skip)]
    pub(crate) standby: offload::Standby,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            rule: Rule::default(),
            detector: None,
            embedder: None,
            plugins: Plugins::default(),
            crf: DEFAULT_CRF,
            codec: Standard::default(),
            effort: Effort::default(),
            time_pattern: None,
            skip_bad: false,
            fps: None,
            start: None,
            share_with: Vec::new(),
            annotations: None,
            keep_exact: false,
            memory: 48 << 20,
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

    /// Whether footage is kept exactly.
    pub fn is_exact(&self) -> bool {
        !self.rule.allows_loss() && [0, DEFAULT_CRF].contains(&self.crf)
    }

    /// How a write's footage could have been smaller, or what it has given up to be so small.
    pub(crate) fn advice(&self) -> Option<String> {
        let advice = match self.rule.preset {
            Preset::Places if self.share_with.is_empty() => {
                "to link a later trip to this one, name it in --share-with"
            }
            Preset::Places => {
                "a linked frame shows the earlier trip, so whatever differs between the trips is lost from it"
            }
            _ if self.is_exact() => {
                "footage is kept exactly; --preset=guarded or semantic saves more, by replacing similar frames"
            }
            _ => return None,
        };
        Some(advice.into())
    }

    fn read_crf(&mut self, given: Given) -> ripplestream_settings::Result<()> {
        given.parsed().map(|crf| self.choose_crf(crf))
    }

    /// Fails if a setting is out of range, or needs another.
    pub fn check(&self) -> Result<()> {
        self.rule.check()?;
        self.period()?;
        self.start()?;
        self.time_pattern.as_deref().map(super::dates::check_pattern).transpose()?;
        let compares_signatures =
            matches!(self.rule.preset, Preset::Semantic | Preset::Places) || self.rule.threshold.is_some();
        if self.embedder.is_some() && !compares_signatures {
            return Err(Error::Usage(
                "--embedder needs --preset=places, --preset=semantic or --threshold".into(),
            ));
        }
        if self.codec != Standard::default() {
            if self.is_exact() {
                return Err(Error::Usage(
                    "footage is kept as it is unless --preset asks for loss, so --codec needs one".into(),
                ));
            }
            self.codec.check()?;
        }
        #[cfg(feature = "cluster")]
        if self.cluster.is_none() && (self.plan.is_some() || !self.policies.is_empty() || self.trust_workers)
        {
            return Err(Error::Usage("a policy, a plan or --trust-workers needs --cluster".into()));
        }
        check_crf(self.crf)
    }

    pub(crate) fn models(&self) -> Models {
        Models {
            detector: self.plugins.detector_or(&self.detector),
            embedder: self.plugins.embedder_or(&self.embedder),
        }
    }

    /// The analyser for a recording that starts with this frame.
    pub(crate) fn analyser(
        &self,
        models: &Models,
        first: &Frame,
        observer: &dyn Observer,
    ) -> Result<Analyser> {
        let is_chosen = self.embedder.is_some() || self.plugins.embedder.is_some();
        let signer = (is_chosen && self.rule.preset != Preset::Places).then_some(&models.embedder);
        Ok(Analyser::new(&self.rule, &models.detector, signer, first, &Told(observer))?)
    }

    /// How the frames that a preset keeps are coded.
    pub fn coding(&self) -> Coding {
        Coding { standard: self.codec, effort: self.effort, crf: self.crf }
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
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[options(heading = "Video")]
#[non_exhaustive]
pub struct ExportOptions {
    /// Write the input files to a folder, under their names and byte for byte.
    pub files: bool,
    /// Write only the representatives to a folder, with the frames that each stands for and its objects.
    pub representatives: bool,
    /// Find the objects of representatives that were stored without any. By default the ingest's own detector does,
    /// or else the model that `RIPPLESTREAM_DETECTOR` names.
    #[option(value = "MODEL")]
    pub detector: Option<PathBuf>,
    /// In a video file, fade from each replaced run into the picture after it.
    pub smooth: bool,
    /// Leave the sound out of a video file.
    pub no_sound: bool,
    /// In a video file, leave out the time between recordings.
    pub skip_gaps: bool,
    /// Code a video file anew, at this constant rate factor of x264's from 0 to 51. By default the stored packets are
    /// copied where they can be, and else it is 18.
    pub crf: Option<u8>,
}

pub(super) fn check_crf(crf: u8) -> Result<()> {
    match crf {
        ..=MAX_CRF => Ok(()),
        _ => Err(Error::Usage(format!("the CRF must be from 0 to {MAX_CRF}, not {crf}"))),
    }
}
