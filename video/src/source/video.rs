//! Frames from a video file.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::cutter::{Cut, Cutter, End};
use super::known::{Known, Skipper};
use super::{Frame, Snippet, Timestamp, Timing};
use crate::av::{Decoded, Demuxer};
use crate::reel::Feed;
use crate::{Coded, Error, Notice, Picture, Result};

/// The frames of a video file, upright, with the container's times.
///
/// Each snippet is decoded afresh, exactly as it will be if the store keeps its packets.
pub struct VideoFile<'a> {
    path: Arc<Path>,
    notice: Notice<'a>,
    cutter: Cutter,
    current: Option<Current>,
    /// Waits for its first frame.
    snippet: Option<Snippet>,
    /// The time and duration of the previous frame, in ticks.
    previous: Option<(i64, i64)>,
    skipper: Option<Skipper>,
    frames: u64,
    faults: u64,
    has_ended: bool,
}

/// The snippet that is being decoded.
struct Current {
    feed: Feed,
    end: End,
    /// Each packet's duration, by its time.
    durations: HashMap<i64, i64>,
    bytes_per_frame: u64,
    /// Decoding stays a picture ahead, to know which is the last.
    ahead: Option<Decoded>,
}

impl<'a> VideoFile<'a> {
    /// Opens the file. `notice` hears of damage.
    pub fn open(path: &Path, notice: Notice<'a>) -> Result<Self> {
        let cutter = Cutter::new(Demuxer::open(path).map_err(|error| error.at(path.display()))?);
        let (current, snippet, previous) = (None, None, None);
        Ok(Self {
            path: path.into(),
            notice,
            cutter,
            current,
            snippet,
            previous,
            skipper: None,
            frames: 0,
            faults: 0,
            has_ended: false,
        })
    }

    /// Leaves out the frames that the file gave before it grew. Returns the time of the first of those.
    pub fn resume(&mut self, known: Known) -> Result<i64> {
        let origin = VideoFile::open(&self.path, &|_| ())?.next().transpose()?.map_or(0, |first| first.time);
        self.skipper = Some(Skipper { known, origin, packets: 0 });
        Ok(origin)
    }

    /// When the container says that the file was made.
    pub fn created(&self) -> Option<Timestamp> {
        self.cutter.demuxer.created()?.parse().ok()
    }

    /// The tracks that give neither the frames nor sound, each as its number and kind.
    pub fn other_tracks(&self) -> &[String] {
        &self.cutter.demuxer.other_tracks
    }

    fn next_frame(&mut self) -> Result<Option<Frame>> {
        loop {
            let Some(current) = &mut self.current else {
                self.start_snippet(None)?;
                continue;
            };
            let following = current.next_picture(&mut self.cutter.demuxer.warnings)?;
            match (std::mem::replace(&mut current.ahead, following), current.ahead.is_some()) {
                (Some(_), false) if current.end == End::Shared => {}
                (Some(picture), _) => return Ok(Some(self.frame_of(picture))),
                (None, true) => {}
                (None, false) => {
                    self.faults += std::mem::take(&mut current.feed.decoder.faults);
                    if current.end == End::Last {
                        return self.finish();
                    }
                    // A snippet that gave no frame is not stored, so nothing can continue it.
                    let gave_frames = self.snippet.is_none();
                    let unfinished = self.current.take().filter(|it| it.end == End::Forced && gave_frames);
                    self.start_snippet(unfinished.map(|current| current.feed))?;
                }
            }
        }
    }

    fn start_snippet(&mut self, unfinished: Option<Feed>) -> Result<()> {
        let Cut { mut coded, mut sound, end } = self.cutter.next()?;
        if let Some(skipper) = &mut self.skipper {
            skipper.hide(&mut coded.packets, &mut sound, self.cutter.demuxer.tick);
            if end != End::Forced && coded.packets.iter().all(|packet| packet.is_hidden) {
                coded.packets.clear();
            }
        }
        let coded = Arc::new(coded);
        let continues = unfinished.is_some();
        let is_continued = end == End::Forced;
        let mut feed = match unfinished {
            Some(feed) => Feed { coded: coded.clone(), sent: 0, ..feed },
            None => Feed::new(coded.clone())?,
        };
        feed.drains = !is_continued;
        let durations =
            coded.packets.iter().filter_map(|packet| Some((packet.time?, packet.duration))).collect();
        let bytes_per_frame = (coded.bytes() / coded.packets.len().max(1)) as u64;
        self.current = Some(Current { feed, end, durations, bytes_per_frame, ahead: None });

        // A snippet that gave no frame hands its sound on.
        let mut all_sound = self.snippet.take().map_or(Vec::new(), |snippet| snippet.sound);
        all_sound.extend(sound);
        let Demuxer { period, tick, .. } = self.cutter.demuxer;
        self.snippet = Some(Snippet {
            timing: Timing { period, tick },
            digest: (!continues && !is_continued).then(|| digest(&coded, end)),
            packets: Some(coded),
            continues,
            is_continued,
            sound: all_sound,
        });
        Ok(())
    }

    fn frame_of(&mut self, picture: Decoded) -> Frame {
        let Demuxer { period, tick, stated_end, .. } = self.cutter.demuxer;
        let time = match (picture.time, self.previous) {
            (Some(time), Some((previous, _))) => time.max(previous),
            (None, Some((previous, duration))) => previous.saturating_add(duration),
            (Some(time), None) => time,
            (None, None) => {
                self.skipper.as_ref().map_or(0, |it| tick.ticks(it.last() + period.nanoseconds(1)))
            }
        };
        let stated = self.current.as_ref().and_then(|current| current.durations.get(&picture.time?).copied());
        let nominal = || tick.ticks(period.nanoseconds(1)).max(1);
        let duration = stated.filter(|&ticks| ticks > 0).unwrap_or_else(nominal);
        self.previous = Some((time, duration));
        self.frames += 1;

        let (time, duration) = (tick.nanoseconds(time), tick.nanoseconds(duration));
        // The header knows best how long the last frame lasts: an edit list may end in the middle of it.
        let remaining = stated_end.map(|end| end - time).filter(|left| (1..2 * duration).contains(left));
        Frame {
            time,
            duration: remaining.unwrap_or(duration),
            number: self.frames - 1,
            path: Some(self.path.clone()),
            opens: self.snippet.take(),
            bytes: self.current.as_ref().map_or(0, |current| current.bytes_per_frame),
            ..Frame::new(Picture::of_raster(picture.raster))
        }
    }

    fn finish(&mut self) -> Result<Option<Frame>> {
        if self.frames == 0 && self.skipper.is_none() {
            return Err(Error::Footage("it has no frame that can be decoded".into()));
        }
        let mut warnings = std::mem::take(&mut self.cutter.demuxer.warnings);
        if self.faults > 0 {
            warnings
                .push(format!("it is damaged: the decoder skipped or patched {} of its frames", self.faults));
        }
        warnings.dedup();
        warnings.iter().for_each(|warning| (self.notice)(&format!("{}: {warning}", self.path.display())));
        Ok(None)
    }
}

impl Current {
    /// A damaged picture that the file's last packet completes is the stump of a cut, and ends the frames.
    fn next_picture(&mut self, warnings: &mut Vec<String>) -> Result<Option<Decoded>> {
        let picture = self.feed.next()?;
        let is_at_end = self.end == End::Last && self.feed.sent >= self.feed.coded.packets.len();
        if is_at_end && picture.as_ref().is_some_and(|picture| picture.is_damaged) {
            while self.feed.next()?.is_some() {}
            self.feed.decoder.faults = self.feed.decoder.faults.saturating_sub(1);
            warnings.push(Demuxer::CUT_SHORT.into());
            return Ok(None);
        }
        Ok(picture)
    }
}

impl Iterator for VideoFile<'_> {
    type Item = Result<Frame>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let next = self.next_frame();
        self.has_ended = !matches!(next, Ok(Some(_)));
        next.map_err(|error| error.at(self.path.display())).transpose()
    }
}

/// Covers all that decides which pictures come out, and leaves out when they are shown.
fn digest(coded: &Coded, end: End) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    coded.codec.hash_into(&mut hasher);
    hasher.update(&[end as u8]);
    for packet in &coded.packets {
        hasher
            .update(&packet.data.len().to_le_bytes())
            .update(&packet.data)
            .update(&[packet.is_hidden.into()]);
        for (_, bytes) in &packet.setup {
            hasher.update(bytes);
        }
    }
    hasher.finalize().into()
}
