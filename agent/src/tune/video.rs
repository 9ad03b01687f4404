//! Trials of a preset's limit on the start of some recordings.

use super::sweep::{Scope, Subject};
use super::{Deviation, Options, Settings};
use crate::inputs::Feed;
use crate::series::Bound;
use crate::stats::rounded;
use crate::video::{self, Clips, Footage, Preset};
use crate::{Error, Figures, Observer, Result, Store};

/// The usual size of a sample.
const FRAMES: u64 = 720;
const BLOCK_LIMITS: [f64; 7] = [0.0, 8.0, 16.0, 24.0, 32.0, 48.0, 64.0];
const THRESHOLDS: [f64; 6] = [0.0, 0.05, 0.1, 0.15, 0.2, 0.3];

pub(super) struct Recordings<'a> {
    clips: Clips,
    options: &'a video::Options,
    limits: Vec<f64>,
}

impl<'a> Recordings<'a> {
    pub fn of_files(feeds: Vec<Feed>, options: &'a Options) -> Result<Self> {
        let limits = limits(options)?;
        let clips = Clips::of_feeds(feeds, options.sample.unwrap_or(FRAMES));
        Ok(Self { clips, options: &options.ingest.video, limits })
    }

    pub fn of(footage: Footage, options: &'a Options) -> Result<Self> {
        let limits = limits(options)?;
        let clips = Clips::of(footage, options.sample.unwrap_or(FRAMES))?;
        Ok(Self { clips, options: &options.ingest.video, limits })
    }

    fn setting(&self, limit: f64) -> Settings {
        match self.options.rule.preset {
            Preset::Semantic => Settings { threshold: Some(limit), ..Settings::default() },
            _ => Settings { block_limit: Some(limit as u8), ..Settings::default() },
        }
    }
}

/// The limits to try. One that the options have of their own is among them.
fn limits(options: &Options) -> Result<Vec<f64>> {
    let rule = &options.ingest.video.rule;
    options.ingest.video.check()?;
    if !options.columns.is_empty() || !options.windows.is_empty() {
        return Err(Error::Usage("footage has no columns or windows to try".into()));
    }
    let (usual, own, valid) = match rule.preset {
        Preset::Semantic => {
            (&THRESHOLDS[..], rule.threshold.map(|it| rounded(it.into(), 6)), "thresholds from 0 to 2")
        }
        _ => (&BLOCK_LIMITS[..], rule.block_limit.map(f64::from), "whole block limits from 0 to 255"),
    };
    let limit = |bound: &Bound| match (*bound, rule.preset) {
        (Bound::Absolute(limit @ ..=2.0), Preset::Semantic) => Ok(limit),
        (Bound::Absolute(limit @ ..=255.0), Preset::Guarded | Preset::Unnamed) if limit.fract() == 0.0 => {
            Ok(limit)
        }
        _ => Err(Error::Usage(format!(
            "under this preset the bounds to try are {valid}, and {bound} is not one"
        ))),
    };
    let mut limits = options.bounds.iter().map(limit).collect::<Result<Vec<_>>>()?;
    if limits.is_empty() {
        limits.extend(usual);
    }
    limits.extend(own);
    limits.sort_by(f64::total_cmp);
    limits.dedup();
    Ok(limits)
}

impl Subject for Recordings<'_> {
    fn ladder(&self) -> Vec<Settings> {
        self.limits.iter().map(|&limit| self.setting(limit)).collect()
    }

    /// A trial takes seconds, so limits are not refined past steps of 2, nor thresholds past 0.01.
    fn between(&self, tight: &Settings, loose: &Settings) -> Option<Settings> {
        let middle = match (tight.block_limit.zip(loose.block_limit), tight.threshold.zip(loose.threshold)) {
            (Some((tight, loose)), _) if loose - tight > 2 => tight.midpoint(loose).into(),
            (_, Some((tight, loose))) if loose - tight > 0.015 => (50.0 * (tight + loose)).round() / 100.0,
            _ => return None,
        };
        Some(self.setting(middle))
    }

    fn write(
        &self,
        setting: Option<&Settings>,
        store: &mut Store,
        observer: &dyn Observer,
    ) -> Result<Figures> {
        let mut options = self.options.clone();
        options.cache = Some(store.path().with_file_name("cache"));
        options.name_a_preset();
        options.keep_exact |= setting.is_none();
        if let Some(Settings { block_limit, threshold, .. }) = setting {
            options.rule.block_limit = block_limit.or(options.rule.block_limit);
            options.rule.threshold = threshold.map(|it| it as f32).or(options.rule.threshold);
        }
        self.clips.write(store, &options, observer)
    }

    fn errors(
        &self,
        _: &Settings,
        store: &Store,
        observer: &dyn Observer,
    ) -> Result<Vec<(String, Deviation)>> {
        Ok(vec![("block mean".into(), self.clips.compare(store, self.options, observer)?)])
    }

    fn scope(&self, first: &Figures) -> Scope {
        let bytes_in = self.clips.bytes_in();
        let share = bytes_in.map(|all| (first.bytes_in as f64 / all as f64).min(1.0));
        Scope {
            noun: "frame",
            bytes_in: bytes_in.unwrap_or(first.bytes_in),
            share,
            scale: 1.0 / share.unwrap_or(1.0),
        }
    }
}
