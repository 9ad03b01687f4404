//! The flags that are about video.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::video::{ExportOptions, Mask, Options, Preset, Rule};

#[derive(Args)]
#[command(next_help_heading = "Video")]
pub(super) struct VideoIn {
    /// Replace similar frames: guarded checks every 8x8 block; semantic compares objects and GIST, and saves more
    /// [default: ingest keeps footage exactly, unless a check or a CRF implies guarded]
    #[arg(long, value_parser = PossibleValuesParser::new(["guarded", "semantic"]).try_map(|name| name.parse::<Preset>()))]
    preset: Option<Preset>,
    /// How far the mean of any 8x8 block may move, out of 255 [default: 24 under guarded]
    #[arg(long, value_name = "LEVELS")]
    block_limit: Option<u8>,
    /// The greatest distance between two frames' signatures [default: 0.15 under semantic]
    #[arg(long, value_name = "DISTANCE")]
    threshold: Option<f32>,
    /// A region that no check looks at, such as a burnt-in clock, in pixels
    #[arg(long, value_name = "X,Y,WIDTH,HEIGHT")]
    mask: Vec<Mask>,
    /// The longest that one representative may stand in, counted from its own time
    #[arg(long, value_name = "SECONDS")]
    max_age: Option<f64>,
    /// The quality of the frames of a video that a preset keeps, from 0 (lossless) to 51 [default: 23]
    #[arg(long)]
    crf: Option<u8>,
    /// The frame rate of images [default: from timestamps.txt, or 10]
    #[arg(long)]
    fps: Option<f64>,
    /// When the recording starts: ISO 8601, or seconds into the stream [default: after the one before]
    #[arg(long, value_name = "TIME")]
    start: Option<String>,
    /// Also link to the frames of the streams that match
    #[arg(long, value_name = "GLOB")]
    share_with: Vec<String>,
    /// The memory for representatives that can be matched
    #[arg(long, value_name = "SIZE", default_value_t = ByteSize(Options::default().memory as u64))]
    video_memory: ByteSize,
    #[command(flatten)]
    objects: Objects,
}

#[derive(Args)]
#[command(next_help_heading = "Objects in video")]
struct Objects {
    /// An SSD-MobileNet model [default: $RIPPLESTREAM_DETECTOR, or a download]
    #[arg(long, value_name = "MODEL.onnx")]
    detector: Option<PathBuf>,
    /// Your own detections or embeddings, a line of JSON for each frame, in place of the model's
    #[arg(long, value_name = "FILE")]
    annotations: Option<PathBuf>,
    /// The model that made your embeddings, so that they can be compared with earlier recordings'
    #[arg(long, value_name = "NAME")]
    embedding_model: Option<String>,
    /// The score from which a detection counts
    #[arg(long, default_value_t = Rule::default().score)]
    score: f32,
    /// How much lower the same object may score in the other frame, which damps flicker
    #[arg(long, value_name = "MARGIN", default_value_t = Rule::default().score_margin)]
    score_margin: f32,
    /// Compare only these classes [default: all]
    #[arg(long, value_name = "CLASS,...", value_delimiter = ',')]
    classes: Vec<String>,
    /// Compare how many there are of each class too
    #[arg(long)]
    match_counts: bool,
    /// Never replace a frame that shows one of these classes
    #[arg(long, value_name = "CLASS,...", value_delimiter = ',')]
    always_keep: Vec<String>,
}

impl From<VideoIn> for Options {
    fn from(flags: VideoIn) -> Self {
        let mut rule = Rule::default();
        rule.preset = flags.preset.unwrap_or_default();
        rule.block_limit = flags.block_limit;
        rule.threshold = flags.threshold;
        rule.masks = flags.mask;
        rule.max_age = flags.max_age;
        rule.embedding_model = flags.objects.embedding_model;
        rule.score = flags.objects.score;
        rule.score_margin = flags.objects.score_margin;
        rule.classes = flags.objects.classes;
        rule.match_counts = flags.objects.match_counts;
        rule.always_keep = flags.objects.always_keep;
        let mut options = Self {
            rule,
            detector: flags.objects.detector,
            annotations: flags.objects.annotations,
            fps: flags.fps,
            start: flags.start,
            share_with: flags.share_with,
            memory: flags.video_memory.0.try_into().unwrap_or(usize::MAX),
            ..Self::default()
        };
        if let Some(crf) = flags.crf {
            options.choose_crf(crf);
        }
        options
    }
}

#[derive(Args)]
#[command(next_help_heading = "Video")]
pub(super) struct VideoOut {
    /// Write the input files to a folder, under their names and byte for byte
    #[arg(long)]
    files: bool,
    /// Write only the representatives, with the frames that each stands for and its objects
    #[arg(long)]
    representatives: bool,
    /// Find the objects of representatives that were stored without any [default: $RIPPLESTREAM_DETECTOR]
    #[arg(long, value_name = "MODEL.onnx", requires = "representatives")]
    detector: Option<PathBuf>,
    /// Fade from each replaced run into the picture after it
    #[arg(long)]
    smooth: bool,
    /// Leave out the sound
    #[arg(long)]
    no_sound: bool,
    /// The quality of a video file, from 0 to 51 [default: 18]
    #[arg(long)]
    crf: Option<u8>,
}

impl From<VideoOut> for ExportOptions {
    fn from(VideoOut { files, representatives, detector, smooth, no_sound, crf }: VideoOut) -> Self {
        Self { files, representatives, detector, smooth, no_sound, crf }
    }
}
