//! Trials of a preset's limit on the start of some recordings.

use ripplestream_errors::{Error, Result};
use ripplestream_settings::Value;
use ripplestream_store::{Observer, Store};
use ripplestream_streams::inputs::Feed;
use ripplestream_streams::text::rounded;
use ripplestream_streams::tune::{Request, Scope, Settings, Subject};
use ripplestream_streams::{Deviation, Figures};

use crate::clip::Clips;
use crate::draft::TOTAL;
use crate::{Effort, Footage, NOUNS, Options, Preset, Standard};

/// The usual size of a sample.
const FRAMES: u64 = 720;
const BLOCK_LIMITS: [f64; 7] = [0.0, 8.0, 16.0, 24.0, 32.0, 48.0, 64.0];
const THRESHOLDS: [f64; 6] = [0.0, 0.05, 0.1, 0.15, 0.2, 0.3];

/// A sample of one recording, on which a sweep can try limits.
pub fn sample_of_footage(footage: Footage, request: &Request) -> Result<Box<dyn Subject>> {
    Ok(Box::new(Recordings::new(request, |frames| Clips::of(footage, frames))?))
}

pub(crate) struct Recordings {
    clips: Clips,
    options: Options,
    limits: Vec<f64>,
    /// Whether the user has left it to us what to try.
    is_open: bool,
}

impl Recordings {
    pub fn of_files(feeds: Vec<Feed>, request: &Request) -> Result<Self> {
        Self::new(request, |frames| Ok(Clips::of_feeds(feeds, frames)))
    }

    fn new(request: &Request, clips: impl FnOnce(u64) -> Result<Clips>) -> Result<Self> {
        let mut options: Options = request.options.get();
        options.name_a_preset();
        options.check()?;
        if options.rule.preset == Preset::Places {
            return Err(Error::Usage("places has no limit to tune; try guarded or semantic".into()));
        }
        let limits = limits(&options, request.plain_limits("footage")?)?;
        Ok(Self {
            clips: clips(request.sample.unwrap_or(FRAMES))?,
            options,
            limits,
            is_open: request.limits.is_empty(),
        })
    }

    fn setting(&self, limit: f64) -> Settings {
        match self.options.rule.preset {
            Preset::Semantic => Settings::default()
                .with("preset", Value::text("semantic"))
                .with("threshold", Value::number(limit)),
            _ => Settings::default().with("block_limit", Value::number(limit)),
        }
    }
}

/// The limits to try. One that the options have of their own is among them.
fn limits(Options { rule, .. }: &Options, listed: &[f64]) -> Result<Vec<f64>> {
    let (usual, own, valid) = match rule.preset {
        Preset::Semantic => {
            (&THRESHOLDS[..], rule.threshold.map(|it| rounded(it.into(), 6)), "thresholds from 0 to 2")
        }
        _ => (&BLOCK_LIMITS[..], rule.block_limit.map(f64::from), "whole block limits from 0 to 255"),
    };
    let is_valid = |limit: f64| match rule.preset {
        Preset::Semantic => limit <= 2.0,
        _ => limit <= 255.0 && limit.fract() == 0.0,
    };
    if let Some(limit) = listed.iter().find(|limit| !is_valid(**limit)) {
        return Err(Error::Usage(format!(
            "under this preset the bounds to try are {valid}, and {limit} is not one"
        )));
    }
    let mut limits = if listed.is_empty() { usual } else { listed }.to_vec();
    limits.extend(own);
    limits.sort_by(f64::total_cmp);
    limits.dedup();
    Ok(limits)
}

impl Subject for Recordings {
    fn ladder(&self) -> Vec<Settings> {
        self.limits.iter().map(|&limit| self.setting(limit)).collect()
    }

    /// A trial takes seconds, so limits are not refined past steps of 2, nor thresholds past 0.01.
    fn between(&self, tight: &Settings, loose: &Settings) -> Option<Settings> {
        let ends = |key| tight.number(key).zip(loose.number(key));
        let middle = match (ends("block_limit"), ends("threshold")) {
            (Some((tight, loose)), _) if loose - tight > 2.0 => tight.midpoint(loose).floor(),
            (_, Some((tight, loose))) if loose - tight > 0.015 => (50.0 * (tight + loose)).round() / 100.0,
            _ => return None,
        };
        Some(self.setting(middle))
    }

    /// Each effort of the chosen codec, and each other codec at the chosen effort.
    fn alternatives(&self) -> Vec<Settings> {
        let Options { codec, effort, .. } = self.options;
        let others = Standard::ALL.into_iter().filter(|other| *other != codec).map(|other| (other, effort));
        let choices = Effort::ALL.map(|effort| (codec, effort)).into_iter().chain(others);
        let settings = choices.map(|(codec, effort)| {
            Settings::default()
                .with("codec", Value::text(codec.name()))
                .with("effort", Value::text(effort.name()))
        });
        let has_choice = self.clips.are_coded() && !self.options.coding().is_lossless(&self.options.rule);
        settings.filter(|_| has_choice && self.is_open).collect()
    }

    fn write(
        &self,
        setting: Option<&Settings>,
        store: &mut Store,
        observer: &dyn Observer,
    ) -> Result<Figures> {
        let mut options = self.options.clone();
        options.cache = Some(store.path().with_file_name("cache"));
        match setting {
            Some(setting) => setting.apply(&mut options)?,
            None => options.keep_exact = true,
        }
        self.clips.write(store, &options, observer)
    }

    fn errors(
        &self,
        _: &Settings,
        store: &Store,
        observer: &dyn Observer,
    ) -> Result<Vec<(String, Deviation)>> {
        Ok(vec![(TOTAL.into(), self.clips.compare(store, &self.options, observer)?)])
    }

    fn scope(&self, first: &Figures) -> Scope {
        let note = "errors are of the means of 8x8 blocks, out of 255, and include the codec's";
        Scope::by_bytes(NOUNS.item, note, first.bytes_in, self.clips.bytes_in())
    }
}
