//! Decoded pictures in FFmpeg's own layouts, and conversions between those.
#![allow(
    unsafe_code,
    reason = "ffmpeg-next exposes neither frame references nor the scaler's colour settings"
)]

use std::cell::RefCell;
use std::ptr::null_mut;

use ffmpeg_next::format::Pixel;
use ffmpeg_next::software::scaling;
use ffmpeg_next::{ffi, frame};
use image::RgbImage;

use crate::error::Context;
use crate::{Result, Standard};

const UNSPECIFIED: i32 = 2;
const BT601: i32 = 6;
const LIMITED: i32 = 1;
const FULL: i32 = 2;

/// How a raster's bytes are to be understood.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Layout {
    pub size: (u32, u32),
    pub(super) format: Pixel,
    pub(super) pixel_aspect: (i32, i32),
    /// Primaries, transfer, matrix and range, numbered as in [`Codec`](super::Codec).
    pub(super) colour: [i32; 4],
}

impl Layout {
    fn rgb(size: (u32, u32)) -> Self {
        Self { size, format: Pixel::RGB24, pixel_aspect: (1, 1), colour: [UNSPECIFIED, UNSPECIFIED, 0, FULL] }
    }

    /// The nearest layout that x264 takes. It keeps the colours, and all of the chroma.
    pub fn encodable(self) -> Self {
        let (width, height) = self.size;
        let chroma =
            self.format.descriptor().map(|it| (it.nb_components(), it.log2_chroma_w(), it.log2_chroma_h()));
        match chroma {
            _ if self.is_rgb() || width % 2 == 1 => self.planar(0, 0),
            Some((1 | 2, ..) | (_, 1.., 1..)) if height % 2 == 0 => self.planar(1, 1),
            Some((_, 1.., 0)) => self.planar(1, 0),
            _ => self.planar(0, 0),
        }
    }

    /// The nearest layout that a standard's encoder takes, if it takes the size.
    pub fn for_standard(self, standard: Standard) -> Option<Self> {
        let (width, height) = self.size;
        let is_large = width.min(height) >= 64;
        match standard {
            Standard::H264 => Some(self.encodable()),
            Standard::Hevc => is_large.then(|| self.encodable().with_plain_name()),
            Standard::Av1 => {
                (is_large && width % 2 == 0 && height % 2 == 0).then(|| self.planar(1, 1).with_plain_name())
            }
        }
    }

    /// Only x264 knows the names that decoders give 8-bit full-range formats.
    pub(super) fn with_plain_name(self) -> Self {
        let format = match self.format {
            Pixel::YUVJ444P => Pixel::YUV444P,
            Pixel::YUVJ422P => Pixel::YUV422P,
            Pixel::YUVJ420P => Pixel::YUV420P,
            other => other,
        };
        Self { format, ..self }
    }

    /// 4:2:0, which every player takes, unless the size rules it out.
    pub fn playable(self) -> Self {
        let halving = u8::from(self.size.0.is_multiple_of(2) && self.size.1.is_multiple_of(2));
        self.planar(halving, halving)
    }

    /// An encodable layout that can be transposed.
    pub(super) fn with_square_chroma(self) -> Self {
        let is_square = self.format.descriptor().is_some_and(|it| it.log2_chroma_w() == it.log2_chroma_h());
        if is_square { self } else { self.planar(0, 0) }
    }

    fn planar(mut self, halving_x: u8, halving_y: u8) -> Self {
        if self.is_rgb() {
            self.colour[2..].copy_from_slice(&[BT601, LIMITED]);
        }
        // Decoders name 8-bit full-range formats apart. Using the same names saves a conversion.
        let formats = match (self.is_deep(), self.colour[3] == FULL) {
            (true, _) => [Pixel::YUV444P10LE, Pixel::YUV422P10LE, Pixel::YUV420P10LE],
            (false, true) => [Pixel::YUVJ444P, Pixel::YUVJ422P, Pixel::YUVJ420P],
            (false, false) => [Pixel::YUV444P, Pixel::YUV422P, Pixel::YUV420P],
        };
        Self { format: formats[usize::from(halving_x + halving_y)], ..self }
    }

    /// Whether a sample has more than 8 bits.
    pub(super) fn is_deep(&self) -> bool {
        // SAFETY: descriptors are static.
        self.format.descriptor().is_some_and(|it| unsafe { (*it.as_ptr()).comp[0].depth > 8 })
    }

    /// Whether it has transparency or more than 10 bits, which x264 would drop.
    pub fn is_beyond_encoder(&self) -> bool {
        // SAFETY: descriptors are static.
        let is_beyond = |it: ffmpeg_next::format::pixel::Descriptor| unsafe {
            (*it.as_ptr()).comp[0].depth > 10 || (*it.as_ptr()).flags & ffi::AV_PIX_FMT_FLAG_ALPHA as u64 != 0
        };
        self.format.descriptor().is_some_and(is_beyond)
    }

    pub(super) fn is_rgb(&self) -> bool {
        let mask = (ffi::AV_PIX_FMT_FLAG_RGB | ffi::AV_PIX_FMT_FLAG_PAL) as u64;
        // SAFETY: descriptors are static.
        self.format.descriptor().is_some_and(|it| unsafe { (*it.as_ptr()).flags & mask != 0 })
    }

    /// Packed RGB in place of any other RGB layout, for lossless coding.
    pub fn lossless(self) -> Self {
        if self.is_rgb() && !self.is_deep() {
            Self { format: Pixel::RGB24, ..self }
        } else {
            self.encodable()
        }
    }
}

/// A picture in one of FFmpeg's buffers.
pub(crate) struct Raster {
    pub(super) frame: frame::Video,
}

thread_local! {
    /// Making a scaler costs more than running it, and a stream needs the same few again and again.
    static SCALERS: RefCell<Vec<((Layout, Layout), scaling::Context)>> = const { RefCell::new(Vec::new()) };
}

impl Raster {
    /// A raster whose pixels are yet to be written.
    pub(super) fn new(layout: &Layout) -> Self {
        let mut frame = frame::Video::new(layout.format, layout.size.0, layout.size.1);
        // SAFETY: the frame is new and ours.
        unsafe {
            let raw = frame.as_mut_ptr();
            (*raw).sample_aspect_ratio =
                ffi::AVRational { num: layout.pixel_aspect.0, den: layout.pixel_aspect.1 };
            colour_fields(raw).into_iter().zip(layout.colour).for_each(|(field, value)| *field = value);
        }
        Self { frame }
    }

    pub fn from_rgb(image: &RgbImage) -> Result<Self> {
        super::prepare()?;
        let mut raster = Self::new(&Layout::rgb(image.dimensions()));
        for (target, source) in raster.rows_mut(0).zip(image.chunks_exact(3 * image.width() as usize)) {
            target[..source.len()].copy_from_slice(source);
        }
        Ok(raster)
    }

    pub fn layout(&self) -> Layout {
        let aspect = self.frame.aspect_ratio();
        // SAFETY: the frame is live, and the fields are only read.
        let colour = unsafe { colour_fields(self.frame.as_ptr().cast_mut()).map(|field| *field) };
        Layout {
            size: (self.frame.width(), self.frame.height()),
            format: self.frame.format(),
            pixel_aspect: if aspect.0 > 0 && aspect.1 > 0 { (aspect.0, aspect.1) } else { (1, 1) },
            colour,
        }
    }

    /// Another handle on the same pixels, which must not be written through.
    pub fn share(&self) -> Self {
        // SAFETY: the frame is live, and the clone holds its own reference to the buffers.
        let clone = unsafe { ffi::av_frame_clone(self.frame.as_ptr()) };
        assert!(!clone.is_null(), "out of memory");
        // SAFETY: the clone is ours to free.
        Self { frame: unsafe { frame::Video::wrap(clone) } }
    }

    /// Makes the pixels its own, so that they can be written.
    pub(super) fn own(&mut self) -> Result<()> {
        // SAFETY: the frame is live and ours.
        let status = unsafe { ffi::av_frame_make_writable(self.frame.as_mut_ptr()) };
        if status < 0 {
            Err(ffmpeg_next::Error::from(status)).context("a picture cannot be copied")
        } else {
            Ok(())
        }
    }

    /// This runs for every frame, so it writes straight into an ordinary buffer. One of FFmpeg's would have
    /// to be copied, and their alignment leaves holes in glibc's heap that are never used again.
    pub fn to_rgb(&self) -> Result<RgbImage> {
        let from = self.layout();
        let (width, height) = (from.size.0 as usize, from.size.1 as usize);
        // The scaler writes whole vectors of pixels, and may run over the end of a row.
        let stride = 3 * width.next_multiple_of(16);
        let mut pixels = vec![0; stride * height + 128];
        with_scaler(from, Layout::rgb(from.size), |scaler| {
            let planes = [pixels.as_mut_ptr(), null_mut(), null_mut(), null_mut()];
            let strides = [stride as i32, 0, 0, 0];
            // SAFETY: the frame is live, the scaler was made for its layout, and the buffer holds every row.
            let rows = unsafe {
                let source = &*self.frame.as_ptr();
                let (data, lines) = (source.data.as_ptr().cast(), source.linesize.as_ptr());
                ffi::sws_scale(
                    scaler.as_mut_ptr(),
                    data,
                    lines,
                    0,
                    height as i32,
                    planes.as_ptr(),
                    strides.as_ptr(),
                )
            };
            if rows < 0 { Err(rows.into()) } else { Ok(()) }
        })?;
        if stride > 3 * width {
            (1..height)
                .for_each(|row| pixels.copy_within(row * stride..row * stride + 3 * width, row * 3 * width));
        }
        pixels.truncate(3 * width * height);
        Ok(RgbImage::from_raw(from.size.0, from.size.1, pixels).expect("every row was written"))
    }

    pub fn convert(&self, to: &Layout) -> Result<Self> {
        let from = self.layout();
        // A flipped picture has a negative stride, which only the scaler can follow.
        if from == *to && self.frame.stride(0) as isize > 0 {
            return Ok(self.share());
        }
        let mut target = Self::new(to);
        with_scaler(from, *to, |scaler| scaler.run(&self.frame, &mut target.frame))?;
        Ok(target)
    }

    /// This picture, moved toward another of the same encodable layout by a share from 0 to 1.
    pub fn blend(&self, other: &Self, share: f32) -> Self {
        let layout = self.layout();
        let mut target = Self::new(&layout);
        let mix = |a: u16, b: u16| (f32::from(a) + share * (f32::from(b) - f32::from(a)) + 0.5) as u16;
        for plane in 0..3 {
            let [a, b] =
                [self, other].map(|raster| raster.frame.data(plane).chunks(raster.frame.stride(plane)));
            for ((row, a), b) in target.rows_mut(plane).zip(a).zip(b) {
                if layout.is_deep() {
                    let samples = row.as_chunks_mut().0.iter_mut().zip(a.as_chunks().0).zip(b.as_chunks().0);
                    for ((sample, a), b) in samples {
                        *sample = mix(u16::from_le_bytes(*a), u16::from_le_bytes(*b)).to_le_bytes();
                    }
                } else {
                    for ((sample, a), b) in row.iter_mut().zip(a).zip(b) {
                        *sample = mix((*a).into(), (*b).into()) as u8;
                    }
                }
            }
        }
        target
    }

    /// The rows of a plane, with their padding.
    pub(super) fn rows_mut(&mut self, plane: usize) -> impl Iterator<Item = &mut [u8]> {
        let stride = self.frame.stride(plane);
        self.frame.data_mut(plane).chunks_mut(stride)
    }
}

fn with_scaler(
    from: Layout,
    to: Layout,
    run: impl FnOnce(&mut scaling::Context) -> std::result::Result<(), ffmpeg_next::Error>,
) -> Result<()> {
    SCALERS.with_borrow_mut(|scalers| {
        let mut entry = match scalers.iter().position(|(layouts, _)| *layouts == (from, to)) {
            Some(index) => scalers.remove(index),
            None => ((from, to), scaler(&from, &to)?),
        };
        run(&mut entry.1).context("a picture cannot be converted")?;
        scalers.truncate(3);
        scalers.insert(0, entry);
        Ok(())
    })
}

fn scaler(from: &Layout, to: &Layout) -> Result<scaling::Context> {
    let flags = scaling::Flags::BICUBIC;
    let made =
        scaling::Context::get(from.format, from.size.0, from.size.1, to.format, to.size.0, to.size.1, flags);
    let mut scaler = made.context("this pixel format cannot be converted")?;
    // An RGB side has no matrix of its own, and the scaler wants the other side's on both.
    let matrix = |side: &Layout, other: &Layout| if side.is_rgb() { other.colour[2] } else { side.colour[2] };
    let is_full = |side: &Layout| {
        let is_grey = side.format.descriptor().is_some_and(|it| it.nb_components() < 3);
        i32::from(side.colour[3] == FULL || (is_grey && side.colour[3] != LIMITED))
    };
    // SAFETY: the scaler is live, and the tables are static; a matrix that FFmpeg does not know gives BT.601.
    unsafe {
        let (input, output) =
            (ffi::sws_getCoefficients(matrix(from, to)), ffi::sws_getCoefficients(matrix(to, from)));
        let unity = 1 << 16;
        ffi::sws_setColorspaceDetails(
            scaler.as_mut_ptr(),
            input,
            is_full(from),
            output,
            is_full(to),
            0,
            unity,
            unity,
        );
    }
    Ok(scaler)
}

/// As integers, because a file can hold numbers that the Rust enums do not list.
///
/// # Safety
/// `raw` must point at a live frame.
unsafe fn colour_fields(raw: *mut ffi::AVFrame) -> [*mut i32; 4] {
    // SAFETY: the caller vouches for the pointer, and nothing is read.
    unsafe {
        [
            (&raw mut (*raw).color_primaries).cast(),
            (&raw mut (*raw).color_trc).cast(),
            (&raw mut (*raw).colorspace).cast(),
            (&raw mut (*raw).color_range).cast(),
        ]
    }
}
