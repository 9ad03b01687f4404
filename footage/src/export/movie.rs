//! A file that plays, with the original times and sound.

use std::collections::BTreeMap;
use std::path::Path;

use ripplestream_errors::{Result, unless_lost};
use ripplestream_store::{Chain, Observer, RecordId};
use ripplestream_video::{Movie, MovieOptions, Picture, Ratio, Sound};

use crate::ExportOptions;
use crate::read::{Frames, Selection};
use crate::records::{Place, SnippetRecord, SoundRef};

const DEFAULT_CRF: u8 = 18;
/// A longer run is written in pieces, so that memory stays flat and progress shows.
const MAX_RUN: usize = 512;

/// What must be known of the selected frames before the first is written.
struct Survey {
    /// The stream time at which the file starts.
    start: i64,
    /// The stream time at which the last frame ends.
    end: i64,
    frames: u64,
    options: MovieOptions,
    tracks: BTreeMap<u32, SoundRef>,
    /// The snippets whose sound is wanted, last first, each with the time from which it is.
    with_sound: Vec<(i64, RecordId)>,
}

/// Frames in a row that show one picture, each as its time in the file and its duration.
struct Run {
    place: Place,
    picture: Picture,
    frames: Vec<(i64, i64)>,
}

pub(super) fn write(
    selection: &Selection,
    path: &Path,
    options: &ExportOptions,
    observer: &dyn Observer,
) -> Result<u64> {
    let chain = selection.stream.chain();
    let mut survey = Survey::of(selection, options, observer)?;
    observer.expect(survey.frames);
    let mut frames = Frames::of(selection);
    let Some((first, shown)) = frames.next_entry()? else { return Ok(0) };
    let tracks = survey.tracks.values().map(|sound| sound.read(chain)).collect::<Result<_>>()?;
    let mut movie = Movie::create(path, &shown.picture, tracks, survey.options, &|text| observer.tell(text))?;

    let mut run = Run {
        place: first.place,
        picture: shown.picture,
        frames: vec![(first.time - survey.start, first.duration)],
    };
    while let Some((frame, shown)) = frames.next_entry()? {
        let time = frame.time - survey.start;
        // A frame stays up through any gap between recordings.
        run.frames.last_mut().into_iter().for_each(|(start, duration)| *duration = time - *start);
        if frame.place != run.place || run.frames.len() >= MAX_RUN {
            survey.add_sound(frame.time, selection, chain, &mut movie)?;
            let fade_to = (options.smooth && frame.place != run.place).then_some(&shown.picture);
            movie.add_run(&run.picture, &run.frames, fade_to)?;
            observer.step(run.frames.len() as u64)?;
            run = Run { place: frame.place, picture: shown.picture, frames: Vec::new() };
        }
        run.frames.push((time, frame.duration));
    }
    survey.add_sound(i64::MAX, selection, chain, &mut movie)?;
    movie.add_run(&run.picture, &run.frames, None)?;
    movie.finish()?;
    Ok(survey.frames)
}

impl Survey {
    fn of(selection: &Selection, options: &ExportOptions, observer: &dyn Observer) -> Result<Self> {
        let mut survey: Option<Self> = None;
        let mut previous_start = i64::MIN;
        let (crf, is_exact) = (options.crf.unwrap_or(DEFAULT_CRF), selection.exact);
        for snippet in selection.snippets() {
            let (record, snippet) = snippet?;
            let (period, tick) = (snippet.timing.period, fine_tick(snippet.timing.tick));
            let survey = survey.get_or_insert_with(|| Self {
                start: snippet.first().time - snippet.lead.unwrap_or(0),
                end: 0,
                frames: 0,
                options: MovieOptions { crf, is_exact, period, tick },
                tracks: BTreeMap::new(),
                with_sound: Vec::new(),
            });
            if survey.options.tick != tick {
                survey.options.tick = Ratio(1, 90_000);
            }
            survey.end = snippet.last().time.saturating_add(snippet.last().duration);
            survey.frames += snippet.frames.len() as u64;
            if !options.no_sound {
                snippet.sound.iter().for_each(|sound| _ = survey.tracks.entry(sound.track).or_insert(*sound));
                // Containers interleave loosely, so a snippet's sound may go with the frames of the one before.
                survey
                    .with_sound
                    .push((std::mem::replace(&mut previous_start, snippet.first().time), record));
            }
        }
        let mut survey = survey.expect("the selection is not empty");
        survey.add_neighbours(selection, observer)?;
        survey.with_sound.reverse();
        Ok(survey)
    }

    /// The snippets on either side of a time range may hold some of its sound. Damage there costs only that.
    fn add_neighbours(&mut self, selection: &Selection, observer: &dyn Observer) -> Result<()> {
        let Some((&(_, first), &(time, last))) = self.with_sound.first().zip(self.with_sound.last()) else {
            return Ok(());
        };
        let chain = selection.stream.chain();
        let records: Vec<RecordId> = selection.stream.track(0).flatten().map(|it| it.record).collect();
        let before = records.windows(2).find(|pair| pair[1] == first).map(|pair| (0, i64::MIN, pair[0]));
        let after = records.windows(2).find(|pair| pair[0] == last);
        let after = after.map(|pair| (self.with_sound.len(), time, pair[1]));
        for (place, time, record) in after.into_iter().chain(before) {
            let read = SnippetRecord::read(chain, record)
                .and_then(|snippet| snippet.sound.iter().try_for_each(|sound| sound.read(chain).map(drop)));
            if unless_lost(read)?.is_some() {
                self.with_sound.insert(place, (time, record));
            } else if !self.tracks.is_empty() {
                observer
                    .tell("the store is damaged beside this range, so some sound may be missing at that end");
            }
        }
        Ok(())
    }

    /// Gives the movie all sound that frames before the stream time `until` may need.
    fn add_sound(
        &mut self,
        until: i64,
        selection: &Selection,
        chain: &Chain,
        movie: &mut Movie,
    ) -> Result<()> {
        while let Some((_, record)) = self.with_sound.pop_if(|(from, _)| *from <= until) {
            let snippet = SnippetRecord::read(chain, record)?;
            let (mut from, to) = (self.start, selection.to.map_or(i64::MAX, |_| self.end));
            let first = snippet.first().time;
            if snippet.lead.is_some() && first > self.start + snippet.lead.unwrap_or(0) {
                // Two recordings' sound must not overlap, or players would fall behind.
                movie.cut_sound(first - self.start);
                from = first;
            } else if snippet.lead.is_some() && selection.from.is_none() {
                from = i64::MIN;
            }
            for sound in snippet.sound.iter().filter(|sound| self.tracks.contains_key(&sound.track)) {
                let mut sound = within(sound.read(chain)?, from..to);
                sound.origin -= self.start;
                if !sound.packets.is_empty() {
                    movie.add_sound(sound)?;
                }
            }
        }
        Ok(())
    }
}

/// The packets whose middle lies in a range of stream time.
fn within(mut sound: Sound, range: std::ops::Range<i64>) -> Sound {
    let mut packets = std::mem::take(&mut sound.packets);
    packets.retain(|packet| {
        let (start, duration) = sound.span(packet);
        range.contains(&(start + duration / 2))
    });
    Sound { packets, ..sound }
}

/// A tick that divides the source's, is fine enough for a start between two of those, and fits MP4's counters.
fn fine_tick(Ratio(_, per_second): Ratio) -> Ratio {
    match per_second {
        1..=1_000_000 => Ratio(1, per_second * (1 + 9_999 / per_second)),
        _ => Ratio(1, 90_000),
    }
}
