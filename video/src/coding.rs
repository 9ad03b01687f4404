//! The choice of encoder, and its settings.

use std::str::FromStr;

use ripplestream_settings::Effort;
use serde::Serialize;

use crate::rule::BLOCK_LIMIT;
use crate::{Error, Result, Rule};

/// The CRF that the regions' quantisers are made for, under the usual limit.
const USUAL_CRF: f32 = 28.0;
/// Further past that, the corrections cost more than the codec saves.
const MAX_EXCESS: u8 = 4;

/// The standard that kept frames are coded in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Standard {
    /// By x264. It plays everywhere.
    #[default]
    H264,
    /// By x265.
    Hevc,
    /// By SVT-AV1.
    Av1,
}

/// How kept frames are coded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Coding {
    /// Which encoder does it.
    pub standard: Standard,
    /// How hard that works.
    pub effort: Effort,
    /// The quality of what changes, on the scale of x264's constant rate factor. 0 is lossless.
    pub crf: u8,
}

impl Coding {
    pub(crate) const LOSSLESS: Self = Self { standard: Standard::H264, effort: Effort::Low, crf: 0 };

    /// Whether pictures are coded without loss, as they are under a limit that leaves no room for any.
    pub fn is_lossless(&self, rule: &Rule) -> bool {
        self.crf == 0 || rule.coding_limit() < 2 * crate::noise::ROUNDING
    }

    /// The same, but fine enough that few blocks will pass a rule's limit.
    pub(crate) fn within(self, rule: &Rule) -> Self {
        if self.is_lossless(rule) {
            return Self::LOSSLESS;
        }
        Self { crf: self.crf.min(usual_crf(rule) + MAX_EXCESS), ..self }
    }

    /// By how many steps coarse regions must be finer than usual to keep to a rule's limit. The quickest search misses
    /// more, and a higher CRF is for what moves alone.
    pub(crate) fn head_start(&self, rule: &Rule) -> i8 {
        let excess = self.crf.saturating_sub(usual_crf(rule)).min(MAX_EXCESS) as i8;
        excess + if self.effort == Effort::Low { 4 } else { 0 }
    }

    /// FFmpeg's options for the encoder, for pictures of so many pixels.
    ///
    /// The CRF is moved to where each encoder gives about the same quality. Psychovisual tuning is off, since it spends
    /// bits on the look of noise. Adaptive quantisation is all but off, but without it the encoders ignore regions.
    /// Their output depends on their threads, so those are fixed.
    pub fn options(&self, pixels: usize) -> Vec<(&'static str, String)> {
        let effort = self.effort as usize;
        let crf = i32::from(self.crf);
        // Each picture that an encoder looks ahead is held by it and by us.
        let ahead = [8, (16_000_000 / pixels).clamp(12, 24), (50_000_000 / pixels).clamp(12, 50)][effort];
        let (preset, crf, key, settings) = match self.standard {
            _ if crf == 0 => ("veryfast", 0, "x264-params", String::new()),
            Standard::H264 => {
                let settings = format!(
                    "psy=0:aq-strength=0.1:keyint=infinite:stitchable=1:rc-lookahead={ahead}:sync-lookahead=1"
                );
                (["veryfast", "medium", "slower"][effort], crf, "x264-params", settings)
            }
            Standard::Hevc => {
                let settings = format!(
                    "psy-rd=0:psy-rdoq=0:aq-mode=1:aq-strength=0.1:qg-size=16:keyint=-1:rc-lookahead={}:\
                     frame-threads=2:info=0:log-level=none",
                    ahead.max(9)
                );
                (["superfast", "veryfast", "medium"][effort], (crf - 3).max(1), "x265-params", settings)
            }
            // AV1's scale runs to 63, and gives the same quality higher up.
            Standard::Av1 => (
                ["12", "10", "6"][effort],
                (2 * crf - 16).clamp(1, 63),
                "svtav1-params",
                "keyint=10000:lp=2".into(),
            ),
        };
        vec![("preset", preset.into()), ("crf", crf.to_string()), ("threads", "3".into()), (key, settings)]
    }
}

/// Six steps double a quantiser, and so the errors.
fn usual_crf(rule: &Rule) -> u8 {
    (USUAL_CRF + 6.0 * (f32::from(rule.coding_limit()) / f32::from(BLOCK_LIMIT)).log2()) as u8
}

impl Standard {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::H264, Self::Hevc, Self::Av1];

    /// What a user calls it.
    pub fn name(self) -> &'static str {
        ["h264", "hevc", "av1"][self as usize]
    }

    /// What FFmpeg calls its encoder.
    pub fn encoder(self) -> &'static str {
        ["libx264", "libx265", "libsvtav1"][self as usize]
    }
}

impl FromStr for Standard {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.to_lowercase().replace('.', "") {
            "h264" | "avc" | "x264" => Ok(Self::H264),
            "hevc" | "h265" | "x265" => Ok(Self::Hevc),
            "av1" => Ok(Self::Av1),
            _ => Err(Error::Setting(format!("the codec must be h264, hevc or av1, not {name:?}"))),
        }
    }
}
