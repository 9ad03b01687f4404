//! Running the trials, and finding the one that meets a goal.

use std::path::Path;
use std::time::Instant;

use ripplestream_errors::{Error, Result};
use ripplestream_store::{Observer, Store};
use tempfile::TempDir;

use super::progress::Stages;
use super::{Alternative, Judge, Request, Settings, Size, Trial, Tuning};
use crate::{Deviation, Figures, output};

/// How often the gap between a setting that meets the goal and one that does not is halved.
const REFINEMENTS: usize = 4;
/// About how many trials there will be, for the progress bar, before the data has been seen.
const USUAL_TRIALS: usize = 7;

/// A sample of one kind of data.
pub trait Subject {
    /// The settings to try, from the tightest to the loosest.
    fn ladder(&self) -> Vec<Settings>;

    /// A setting halfway between two, unless they are too close for one.
    fn between(&self, tight: &Settings, loose: &Settings) -> Option<Settings>;

    /// Ways to carry out a setting, which differ in their `window`. The cheapest counts, and the first is the usual one.
    fn variants(&self, setting: &Settings) -> Vec<Settings> {
        vec![setting.clone()]
    }

    /// Other ways to store the sample under its own limit, which trade time for bytes.
    fn alternatives(&self) -> Vec<Settings> {
        Vec::new()
    }

    /// Writes the sample with a setting or, without one, so that an exact read gives it back.
    fn write(
        &self,
        setting: Option<&Settings>,
        store: &mut Store,
        observer: &dyn Observer,
    ) -> Result<Figures>;

    /// Compares a store with the sample.
    fn errors(
        &self,
        setting: &Settings,
        store: &Store,
        observer: &dyn Observer,
    ) -> Result<Vec<(String, Deviation)>>;

    /// How the sample relates to the whole, given the figures of the ladder's first trial.
    fn scope(&self, first: &Figures) -> Scope;
}

/// What a sample stands for.
pub struct Scope {
    /// What its items are called.
    pub noun: &'static str,
    /// What a reader of the table must know about its errors.
    pub note: Option<&'static str>,
    /// The size of all of the input, or of the sample if that is not known.
    pub bytes_in: u64,
    /// The sample's share of the input, if that is known.
    pub share: Option<f64>,
    /// What the sample's stored bytes are multiplied by.
    pub scale: f64,
}

impl Scope {
    /// That of a sample which took so many bytes of the input, out of `all` if that is known.
    pub fn by_bytes(noun: &'static str, note: &'static str, taken: u64, all: Option<u64>) -> Self {
        let share = all.map(|all| (taken as f64 / all as f64).min(1.0));
        Self {
            noun,
            note: Some(note),
            bytes_in: all.unwrap_or(taken),
            share,
            scale: 1.0 / share.unwrap_or(1.0),
        }
    }
}

/// One run of trials.
pub struct Sweep<'a> {
    /// What is asked for.
    pub request: &'a Request<'a>,
    stages: Stages<'a>,
    folder: TempDir,
}

/// A store that is deleted when it is dropped.
pub struct Scratch {
    /// The store.
    pub store: Store,
    _folder: TempDir,
}

impl<'a> Sweep<'a> {
    /// Makes a private folder for the trials' stores.
    pub fn new(request: &'a Request<'a>, observer: &'a dyn Observer) -> Result<Self> {
        let stages = Stages::new(observer);
        stages.plan(1 + USUAL_TRIALS);
        Ok(Self { request, stages, folder: output::scratch()? })
    }

    /// What the work of taking a sample is reported to.
    pub fn observer(&self) -> &dyn Observer {
        &self.stages
    }

    /// The folder of the trials' stores.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A new store.
    pub fn scratch(&self) -> Result<Scratch> {
        let folder = output::scratch_in(self.folder())?;
        Ok(Scratch { store: Store::open_as(folder.path().join("store"), "tune")?, _folder: folder })
    }

    /// Tries each setting of the ladder, and then a few between the two that the goal lies between.
    pub fn run(&self, subject: &dyn Subject, mut judge: Option<Judge>) -> Result<Tuning> {
        if let Some(judge) = &mut judge {
            let mut original = self.scratch()?;
            subject.write(None, &mut original.store, &self.stages)?;
            judge(&original.store)?;
        }
        self.stages.end_stage()?;

        let ladder = subject.ladder();
        self.stages.plan(ladder.len().saturating_sub(USUAL_TRIALS));
        let (first, figures) = self.trial(subject, &ladder[0], &mut judge)?;
        let scope = subject.scope(&figures);
        let Scope { noun, bytes_in, share, scale, .. } = scope;
        let size = match self.request.size {
            Some(Size::Bytes(_)) if share.is_none() => {
                let advice = "give the size as a share of the input, such as 5%, or a larger sample";
                return Err(Error::Usage(format!(
                    "there is no telling how many {noun}s follow the sample; {advice}"
                )));
            }
            Some(Size::Bytes(bytes)) => Some(bytes),
            Some(Size::Share(share)) => Some((share * bytes_in as f64) as u64),
            None => None,
        };
        let mut tuning = Tuning::new(&scope, figures.items, size);
        tuning.trials.push(first.scaled(scale));
        for setting in &ladder[1..] {
            tuning.trials.push(self.trial(subject, setting, &mut judge)?.0.scaled(scale));
        }
        for _ in 0..if self.request.limits.is_empty() { REFINEMENTS } else { 0 } {
            let Some(loose @ 1..) = tuning.frontier() else { break };
            let pair = [loose - 1, loose].map(|place| &tuning.trials[place].settings);
            let Some(setting) = subject.between(pair[0], pair[1]) else { break };
            self.stages.plan(1);
            tuning.trials.insert(loose, self.trial(subject, &setting, &mut judge)?.0.scaled(scale));
        }
        let alternatives = subject.alternatives();
        self.stages.plan(alternatives.len());
        for settings in alternatives {
            tuning.alternatives.extend(self.alternative(subject, settings, scale)?);
        }
        Ok(tuning)
    }

    /// There is none if the settings do not suit this data or this machine.
    fn alternative(
        &self,
        subject: &dyn Subject,
        settings: Settings,
        scale: f64,
    ) -> Result<Option<Alternative>> {
        let (mut scratch, start) = (self.scratch()?, Instant::now());
        let written = subject.write(Some(&settings), &mut scratch.store, &self.stages);
        let seconds = start.elapsed().as_secs_f64() * scale;
        self.stages.end_stage()?;
        if let Err(Error::Usage(_)) = written {
            return Ok(None);
        }
        written?;
        let errors = subject.errors(&settings, &scratch.store, &self.stages)?;
        let mean_error = errors.iter().map(|(_, errors)| errors.mean).fold(0.0, f64::max);
        let bytes = (scratch.store.bytes()? as f64 * scale).round() as u64;
        Ok(Some(Alternative { settings, bytes, seconds, mean_error }))
    }

    fn trial(
        &self,
        subject: &dyn Subject,
        setting: &Settings,
        judge: &mut Option<Judge>,
    ) -> Result<(Trial, Figures)> {
        let mut best = None::<(Settings, Scratch, Figures, u64)>;
        let mut bytes_by_window = Vec::new();
        for variant in subject.variants(setting) {
            let mut scratch = self.scratch()?;
            let figures = subject.write(Some(&variant), &mut scratch.store, &self.stages)?;
            let bytes = scratch.store.bytes()?;
            bytes_by_window.extend(variant.number("window").map(|window| (window as usize, bytes)));
            // Less than 1% is no reason to leave the usual one.
            if best.as_ref().is_none_or(|(.., least)| bytes < least - least / 100) {
                best = Some((variant, scratch, figures, bytes));
            }
        }
        let (setting, scratch, figures, bytes) = best.expect("a setting has a variant");
        let trial = Trial {
            bytes,
            bytes_by_window: bytes_by_window.into_iter().collect(),
            linked: figures.linked_share(),
            is_lossless: figures.recoverable,
            errors: subject.errors(&setting, &scratch.store, &self.stages)?,
            same_answer: judge.as_mut().map(|judge| judge(&scratch.store)).transpose()?,
            settings: setting,
        };
        self.stages.end_stage()?;
        Ok((trial, figures))
    }
}
