//! An MP4 or Matroska file that is being written: coded pictures, and the sound that goes with them.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::av::Muxer;
use crate::error::Context;
use crate::source::Timing;
use crate::{Codec, Error, Notice, Packet, Ratio, Result, Sound};

/// Times are in nanoseconds. Sound is copied as it was coded, unless the file cannot hold that.
pub struct Container {
    path: PathBuf,
    muxer: Muxer,
    tick: Ratio,
    tracks: Vec<Sound>,
    /// Sound that waits for the pictures to catch up: its track, time, duration and packet.
    waiting: VecDeque<(usize, i64, i64, Packet)>,
}

impl Container {
    /// Creates the file, with a sound track like each of `tracks`. The extension chooses the kind.
    pub fn create(
        path: &Path,
        video: &Codec,
        timing: Timing,
        tracks: Vec<Sound>,
        notice: Notice,
    ) -> Result<Self> {
        let muxer = Muxer::create(path, video, timing, &tracks)?;
        for (_, sound) in (1..).zip(&tracks).filter(|(track, _)| muxer.converts(*track)) {
            notice(&format!(
                "the {} sound is converted to AAC; an .mkv file keeps it as it is",
                sound.codec.name
            ));
        }
        Ok(Self { path: path.into(), muxer, tick: timing.tick, tracks, waiting: VecDeque::new() })
    }

    /// Adds sound. It should be given no later than the pictures that go with it.
    pub fn add_sound(&mut self, mut sound: Sound) -> Result<()> {
        let is_home = |track: &Sound| track.track == sound.track && track.codec.continues(&sound.codec);
        let Some(track) = self.tracks.iter().position(is_home) else {
            let advice = "export each recording's time range by itself, or without sound";
            return Err(Error::Footage(format!("the sound changes format between recordings; {advice}")));
        };
        for packet in std::mem::take(&mut sound.packets) {
            let (time, duration) = sound.span(&packet);
            self.waiting.push_back((1 + track, time, duration, packet));
        }
        self.waiting.make_contiguous().sort_by_key(|(_, time, ..)| *time);
        Ok(())
    }

    /// Leaves out the sound that has been added and mostly lies after `time`.
    pub fn cut_sound(&mut self, time: i64) {
        self.waiting.retain(|(_, start, duration, _)| start + duration / 2 < time);
    }

    /// Adds the next picture in order of decoding. An MP4 does not show one whose time is below zero.
    pub fn add_picture(&mut self, packet: &Packet, decoded: i64, shown: i64, duration: i64) -> Result<()> {
        self.write_sound(decoded)?;
        self.muxer.write_picture(packet, [decoded, shown], duration)
    }

    /// Completes the file. An MP4 then shows no picture from `end` on, if that is given.
    pub fn finish(mut self, end: Option<i64>) -> Result<()> {
        self.write_sound(i64::MAX)?;
        let end = end.filter(|_| self.muxer.is_mp4).map(|end| self.tick.ticks(end).unsigned_abs());
        self.muxer.finish()?;
        end.map_or(Ok(()), |end| trim(&self.path, end).context("the file cannot be trimmed"))
    }

    fn write_sound(&mut self, until: i64) -> Result<()> {
        while let Some((track, time, duration, packet)) = self.waiting.pop_front_if(|next| next.1 <= until) {
            self.muxer.write_sound(track, &packet, time, duration)?;
        }
        Ok(())
    }
}

/// Makes the edit list of an MP4's first track end after so many ticks. FFmpeg's muxer trims only the start.
fn trim(path: &Path, mut ticks: u64) -> io::Result<()> {
    let (file, mut head) = (File::options().read(true).write(true).open(path)?, Vec::new());
    (&file).take(1024).read_to_end(&mut head)?;
    let list = head.windows(4).position(|name| name == b"elst").ok_or(io::ErrorKind::InvalidData)? + 4;
    // After its version and flags come the number of edits, and then each one's length, start and rate.
    let Some(&[version, .., edits]) = head.get(list..list + 8) else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let width = if version == 1 { 8 } else { 4 };
    let mut edit = list + 8;
    if edits > 1 {
        let wait = head.iter().skip(edit).take(width).fold(0, |sum, byte| (sum << 8) | u64::from(*byte));
        ticks = ticks.saturating_sub(wait);
        edit += 2 * width + 4;
    }
    file.write_all_at(&ticks.to_be_bytes()[8 - width..], edit as u64)
}
