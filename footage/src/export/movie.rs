//! A file that plays, with the original times and sound.

use std::path::Path;

use ripplestream_errors::Result;
use ripplestream_store::Observer;
use ripplestream_video::source::Timing;
use ripplestream_video::{Movie, MovieOptions};

use super::copy::Plan;
use super::schedule::Schedule;
use crate::ExportOptions;
use crate::pictures::Pictures;
use crate::read::Selection;

const DEFAULT_CRF: u8 = 18;
/// So many frames are planned and written at a time, so that memory stays flat and progress shows.
const BATCH: usize = 512;

pub(super) fn write(
    selection: &Selection,
    path: &Path,
    options: &ExportOptions,
    observer: &dyn Observer,
) -> Result<u64> {
    let schedule = Schedule::of(selection, options, observer)?;
    let frames = schedule.frames.len() as u64;
    observer.expect(frames);
    let may_copy = options.crf.is_none() && !options.smooth;
    match may_copy.then(|| Plan::of(selection, &schedule, path, observer)).transpose()?.flatten() {
        Some(plan) => plan.write(selection.stream.chain(), schedule, path, observer)?,
        None => encode(selection, schedule, path, options, observer)?,
    }
    Ok(frames)
}

fn encode(
    selection: &Selection,
    schedule: Schedule,
    path: &Path,
    options: &ExportOptions,
    observer: &dyn Observer,
) -> Result<()> {
    let Schedule { timing: Timing { period, tick }, frames, mut sound } = schedule;
    let (chain, mut pictures) = (selection.stream.chain(), Pictures::new(selection.stream.clone()));
    let settings =
        MovieOptions { crf: options.crf.unwrap_or(DEFAULT_CRF), is_exact: selection.exact, period, tick };
    let runs = Vec::from_iter(frames.chunk_by(|a, b| a.place == b.place).flat_map(|run| run.chunks(BATCH)));
    let mut picture = pictures.get_as(frames[0].place, frames[0].shape)?.picture;
    let mut movie =
        Movie::create(path, &picture, sound.tracks(chain)?, settings, &|text| observer.tell(text))?;
    for (number, run) in runs.iter().enumerate() {
        if number % BATCH == 0 {
            pictures.expect(runs[number + 1..].iter().take(BATCH).map(|run| run[0].place));
        }
        let next = runs.get(number + 1).map(|next| next[0]);
        let following =
            next.map(|next| pictures.get_as(next.place, next.shape)).transpose()?.map(|shown| shown.picture);
        sound.add(next.map_or(i64::MAX, |next| next.time), chain, &mut movie.container)?;
        let fades = options.smooth && next.is_some_and(|next| next.place != run[0].place);
        let times = Vec::from_iter(run.iter().map(|frame| (frame.time, frame.duration)));
        movie.add_run(&picture, &times, following.as_ref().filter(|_| fades))?;
        observer.step(run.len() as u64)?;
        picture = following.unwrap_or(picture);
    }
    Ok(movie.finish()?)
}
