//! A file that plays.

use std::collections::VecDeque;
use std::path::Path;

use image::{RgbImage, imageops};

use crate::av::{Encoder, Layout, Raster};
use crate::picture::{Form, resize};
use crate::source::Timing;
use crate::{Container, Error, Notice, Packet, Picture, Ratio, Result, Sound};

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

/// An H.264 video in MP4 or Matroska. Times are in nanoseconds.
///
/// The first picture sets the size and the colours. Pictures of other sizes are fitted inside it.
pub struct Movie {
    encoder: Encoder,
    /// It takes the sound.
    pub container: Container,
    tick: Ratio,
    is_exact: bool,
    last_tick: Option<i64>,
    /// The time and duration of each picture that is still in the encoder.
    in_encoder: VecDeque<(i64, i64)>,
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
        let timing = Timing { period: options.period, tick: options.tick };
        let container = Container::create(path, &encoder.codec(), timing, tracks, notice)?;
        Ok(Self {
            encoder,
            container,
            tick: options.tick,
            is_exact: options.is_exact,
            last_tick: None,
            in_encoder: VecDeque::new(),
        })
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
            let packets = self.encoder.encode(blended.as_ref().unwrap_or(&raster), tick, None)?;
            self.write(packets)?;
        }
        Ok(())
    }

    /// Completes the file.
    pub fn finish(mut self) -> Result<()> {
        let packets = self.encoder.finish()?;
        self.write(packets)?;
        self.container.finish(None)
    }

    fn write(&mut self, packets: Vec<Packet>) -> Result<()> {
        for packet in packets {
            let (time, duration) = self.in_encoder.pop_front().expect("x264 gives one packet for a picture");
            self.container.add_picture(&packet, time, time, duration)?;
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
    Raster::from_rgb(&canvas)?.convert(layout)
}
