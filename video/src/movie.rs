//! A file that plays.

use std::collections::VecDeque;
use std::path::Path;

use image::{RgbImage, imageops};

use crate::av::{Encoder, Layout, Muxer, Raster};
use crate::picture::{Form, resize};
use crate::{Error, Notice, Packet, Picture, Ratio, Result, Sound};

/// How a [`Movie`] is encoded.
#[derive(Clone, Copy, Debug)]
pub struct MovieOptions {
    /// x264's constant rate factor.
    pub crf: u8,
    /// Codes the pictures without loss, in place of `crf`, and refuses one that the file cannot hold as it is.
    pub is_exact: bool,
    /// The nominal time between frames.
    pub period: Ratio,
    /// The tick that frame times are rounded to.
    pub tick: Ratio,
}

/// An H.264 video in MP4 or Matroska, with its sound copied as it was coded. Times are in nanoseconds.
///
/// The first picture sets the size and the colours. Pictures of other sizes are fitted inside it.
pub struct Movie {
    encoder: Encoder,
    muxer: Muxer,
    tick: Ratio,
    is_exact: bool,
    last_tick: Option<i64>,
    /// The time and duration of each picture that is still in the encoder.
    in_encoder: VecDeque<(i64, i64)>,
    tracks: Vec<Sound>,
    /// Sound that waits for the pictures to catch up: its track, time, duration and packet.
    waiting: VecDeque<(usize, i64, i64, Packet)>,
}

impl Movie {
    /// Creates the file, with a sound track like each of `tracks`. The extension chooses the container.
    pub fn create(
        path: &Path,
        first: &Picture,
        tracks: Vec<Sound>,
        options: MovieOptions,
        notice: Notice,
    ) -> Result<Self> {
        let mut layout = first.to_raster()?.layout();
        let (width, height) = layout.size;
        // Video of an odd size was not 4:2:0 to begin with. For images, playing everywhere matters more.
        if !options.is_exact && matches!(first.form, Form::File(..)) && (width % 2 == 1 || height % 2 == 1) {
            layout.size = (width.next_multiple_of(2), height.next_multiple_of(2));
            let (wider, taller) = layout.size;
            notice(&format!("players need even sizes, so {width}x{height} is padded to {wider}x{taller}"));
        }
        let (layout, crf) =
            if options.is_exact { (layout.lossless(), 0) } else { (layout.playable(), options.crf) };
        let encoder = Encoder::for_movie(layout, crf, options.period, options.tick)?;
        let muxer = Muxer::create(path, &encoder, options.period, &tracks)?;
        let (in_encoder, waiting) = Default::default();
        Ok(Self {
            encoder,
            muxer,
            tick: options.tick,
            is_exact: options.is_exact,
            last_tick: None,
            in_encoder,
            tracks,
            waiting,
        })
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

    /// Shows one picture for a run of frames, each given as its time and duration.
    ///
    /// With `fade_to`, the frames after the first that lie in the run's last half second fade into that.
    pub fn add_run(
        &mut self,
        picture: &Picture,
        frames: &[(i64, i64)],
        fade_to: Option<&Picture>,
    ) -> Result<()> {
        const FADE: i64 = crate::SECOND / 2;
        let (Some(first), Some(last)) = (frames.first(), frames.last()) else { return Ok(()) };
        let raster = fit(picture, &self.encoder.layout)?;
        if self.is_exact
            && Picture::of_raster(raster.convert(&self.encoder.layout)?).to_rgb()? != picture.to_rgb()?
        {
            return Err(Error::Footage(
                "one video file cannot hold these frames exactly; export them to a folder".into(),
            ));
        }
        let next =
            fade_to.filter(|_| frames.len() > 1).map(|next| fit(next, &self.encoder.layout)).transpose()?;
        let end = last.0 + last.1;
        let fade_start = first.0.max(end - FADE);
        for &(time, duration) in frames {
            let share = (time - fade_start) as f32 / (end - fade_start) as f32;
            let blended = next.as_ref().filter(|_| share > 0.0).map(|next| raster.blend(next, share));
            let tick = self.tick.ticks(time).max(self.last_tick.map_or(i64::MIN, |last| last + 1));
            self.last_tick = Some(tick);
            self.in_encoder.push_back((time, duration));
            let packets = self.encoder.encode(blended.as_ref().unwrap_or(&raster), tick)?;
            self.write(packets)?;
        }
        Ok(())
    }

    /// Completes the file.
    pub fn finish(mut self) -> Result<()> {
        let packets = self.encoder.finish()?;
        self.write(packets)?;
        self.write_sound(i64::MAX)?;
        self.muxer.finish()
    }

    fn write(&mut self, packets: Vec<Packet>) -> Result<()> {
        for packet in packets {
            let (time, duration) = self.in_encoder.pop_front().expect("x264 gives one packet for a picture");
            self.write_sound(time)?;
            self.muxer.write(0, &packet, time, duration)?;
        }
        Ok(())
    }

    fn write_sound(&mut self, until: i64) -> Result<()> {
        while let Some((track, time, duration, packet)) = self.waiting.pop_front_if(|next| next.1 <= until) {
            self.muxer.write(track, &packet, time, duration)?;
        }
        Ok(())
    }
}

/// Gives a picture the movie's layout: by repeating its edge if it is a pixel short, else with black bars.
fn fit(picture: &Picture, layout: &Layout) -> Result<Raster> {
    let raster = picture.to_raster()?;
    let ((width, height), (to_width, to_height)) = (raster.layout().size, layout.size);
    if (width, height) == layout.size {
        return raster.convert(layout);
    }
    let image = raster.to_rgb()?;
    let canvas = if (width.next_multiple_of(2), height.next_multiple_of(2)) == layout.size {
        RgbImage::from_fn(to_width, to_height, |x, y| image[(x.min(width - 1), y.min(height - 1))])
    } else {
        let scale = (f64::from(to_width) / f64::from(width)).min(f64::from(to_height) / f64::from(height));
        let [width, height] = [width, height].map(|side| (f64::from(side) * scale).round().max(1.0) as u32);
        let mut canvas = RgbImage::new(to_width, to_height);
        let (left, top) = ((to_width - width) / 2, (to_height - height) / 2);
        imageops::replace(&mut canvas, &resize(&image, width, height), left.into(), top.into());
        canvas
    };
    Raster::from_rgb(&canvas).convert(layout)
}
