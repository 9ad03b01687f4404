//! When each selected frame is shown in a file that plays, and which sound goes with it.

use std::collections::{BTreeMap, VecDeque};

use ripplestream_errors::{Result, unless_lost};
use ripplestream_store::{Chain, Observer, RecordId};
use ripplestream_video::source::Timing;
use ripplestream_video::{Container, Ratio, Sound};

use crate::ExportOptions;
use crate::read::Selection;
use crate::records::{Place, SnippetRecord, SoundRef};

/// What must be known of the selected frames before the first is written.
pub(super) struct Schedule {
    pub timing: Timing,
    pub frames: Vec<Slot>,
    pub sound: Soundtrack,
}

/// A frame, with its time in the file. It stays up through any gap that follows it.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub place: Place,
    pub shape: Option<ripplestream_video::Shape>,
    pub time: i64,
    pub duration: i64,
}

/// The sound that is yet to be written.
pub(super) struct Soundtrack {
    tracks: BTreeMap<u32, SoundRef>,
    cues: VecDeque<Cue>,
    /// The times in the file from and before which there is sound.
    range: std::ops::Range<i64>,
}

/// A snippet whose sound is wanted.
#[derive(Clone, Copy)]
struct Cue {
    record: RecordId,
    /// What turns its stream times into the file's.
    shift: i64,
    /// It is needed by the frames from this time in the file on.
    due: i64,
    /// If it starts another recording, the time in the file of its first frame.
    start: Option<i64>,
}

impl Schedule {
    /// A recording that overlaps the one before waits for that to end, so that every frame is shown.
    pub fn of(selection: &Selection, options: &ExportOptions, observer: &dyn Observer) -> Result<Self> {
        let mut timing: Option<Timing> = None;
        let mut frames: Vec<Slot> = Vec::new();
        let mut sound = Soundtrack { tracks: BTreeMap::new(), cues: VecDeque::new(), range: 0..i64::MAX };
        let (mut origin, mut shift, mut due) = (0, 0, i64::MIN);
        for snippet in selection.snippets() {
            let (record, snippet) = snippet?;
            let (first, tick) = (snippet.first().time, fine_tick(snippet.timing.tick));
            let timing = timing.get_or_insert(Timing { tick, ..snippet.timing });
            if timing.tick != tick {
                timing.tick = Ratio(1, 90_000);
            }
            let start = match frames.last() {
                None => {
                    origin = first - snippet.lead.unwrap_or(0);
                    shift = -origin;
                    if snippet.lead.is_some() && selection.from.is_none() {
                        sound.range.start = i64::MIN;
                    }
                    None
                }
                Some(last) if snippet.lead.is_some() || first + shift > last.time + last.duration => {
                    let is_in_place = !options.skip_gaps && first - origin > last.time;
                    shift = if is_in_place { -origin } else { last.time + last.duration - first };
                    Some(first + shift)
                }
                Some(_) => None,
            };
            for frame in &snippet.frames {
                let time = frame.time + shift;
                frames.last_mut().into_iter().for_each(|last| last.duration = time - last.time);
                frames.push(Slot { place: frame.place, shape: frame.shape, time, duration: frame.duration });
            }
            if !options.no_sound {
                snippet.sound.iter().for_each(|own| _ = sound.tracks.entry(own.track).or_insert(*own));
                // Containers interleave loosely, so a snippet's sound may go with the frames of the one before.
                sound.cues.push_back(Cue {
                    record,
                    shift,
                    due: std::mem::replace(&mut due, first + shift),
                    start,
                });
            }
        }
        let schedule = Self { timing: timing.expect("the selection is not empty"), frames, sound };
        schedule.with_neighbours(selection, observer)
    }

    /// When the last frame ends.
    pub fn end(&self) -> i64 {
        self.frames.last().map_or(0, |last| last.time.saturating_add(last.duration))
    }

    /// The snippets on either side of a time range may hold some of its sound. Damage there costs only that.
    fn with_neighbours(mut self, selection: &Selection, observer: &dyn Observer) -> Result<Self> {
        self.sound.range.end = selection.to.map_or(i64::MAX, |_| self.end());
        let Soundtrack { tracks, cues, .. } = &mut self.sound;
        let Some((&first, &last)) = cues.front().zip(cues.back()).filter(|_| !tracks.is_empty()) else {
            return Ok(self);
        };
        let chain = selection.stream.chain();
        let records: Vec<RecordId> = selection.stream.track(0).flatten().map(|it| it.record).collect();
        let pairs = records.windows(2).filter(|pair| pair[1] == first.record || pair[0] == last.record);
        for &[earlier, later] in pairs.filter_map(<[RecordId]>::as_array) {
            let is_before = later == first.record;
            let record = if is_before { earlier } else { later };
            let is_same_recording = || {
                SnippetRecord::read(chain, record)?
                    .sound
                    .iter()
                    .try_for_each(|sound| sound.read(chain).map(drop))?;
                Ok::<_, ripplestream_errors::Error>(SnippetRecord::read(chain, later)?.lead.is_none())
            };
            match unless_lost(is_same_recording())? {
                Some(true) if is_before => cues.push_front(Cue { record, ..first }),
                Some(true) => cues.push_back(Cue { record, start: None, ..last }),
                Some(false) => {}
                None => observer
                    .tell("the store is damaged beside this range, so some sound may be missing at that end"),
            }
        }
        Ok(self)
    }
}

impl Soundtrack {
    /// Some sound of each track, which tells its format.
    pub fn tracks(&self, chain: &Chain) -> Result<Vec<Sound>> {
        self.tracks.values().map(|sound| sound.read(chain)).collect()
    }

    /// Gives a file all sound that its frames up to a time may need.
    pub fn add(&mut self, until: i64, chain: &Chain, file: &mut Container) -> Result<()> {
        while let Some(Cue { record, shift, start, .. }) = self.cues.pop_front_if(|cue| cue.due <= until) {
            // Two recordings' sound must not overlap, or players would fall behind.
            if let Some(start) = start {
                file.cut_sound(start);
                self.range.start = start;
            }
            for sound in SnippetRecord::read(chain, record)?.sound {
                if !self.tracks.contains_key(&sound.track) || chain.is_lost(sound.record)? {
                    continue;
                }
                let sound = sound.read(chain)?;
                let sound = within(Sound { origin: sound.origin + shift, ..sound }, &self.range);
                if !sound.packets.is_empty() {
                    file.add_sound(sound)?;
                }
            }
        }
        Ok(())
    }
}

/// The packets whose middle lies in a range of time.
fn within(mut sound: Sound, range: &std::ops::Range<i64>) -> Sound {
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
