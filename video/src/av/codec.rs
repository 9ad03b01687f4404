#![allow(unsafe_code, reason = "ffmpeg-next has no accessors for most of a track's parameters")]

use std::ffi::{CStr, CString};

use ffmpeg_next::codec::Parameters;
use ffmpeg_next::ffi;
use serde::{Deserialize, Serialize};

use super::orientation::Orientation;
use crate::{Error, Result};

/// All that it takes to decode a track's packets, in terms that do not change between FFmpeg's releases.
///
/// The order and types of the fields are part of the store's format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Codec {
    pub(crate) name: String,
    tag: u32,
    pub(crate) header: Vec<u8>,
    /// The name of the pixel format or the sample format.
    format: String,
    bits_per_sample: (i32, i32),
    pub(super) size: (i32, i32),
    pub(super) pixel_aspect: (i32, i32),
    /// Primaries, transfer and matrix as ITU-T H.273 numbers them, then the range: 1 limited, 2 full.
    colour: [u8; 4],
    pub(super) orientation: Orientation,
    reorder_delay: i32,
    pub(super) sample_rate: i32,
    pub(super) channels: i32,
    channel_mask: u64,
    block_align: i32,
    frame_size: i32,
    initial_padding: i32,
    seek_preroll: i32,
    bit_rate: i64,
}

impl Codec {
    /// Whether packets of the two can follow one another in one sound track.
    pub(crate) fn continues(&self, other: &Self) -> bool {
        (&self.name, &self.header, self.sample_rate, self.channels)
            == (&other.name, &other.header, other.sample_rate, other.channels)
    }

    /// Whether players would show its packets as we do, were they copied into a file. Unless they must be `exact`,
    /// that takes the colours that all players have.
    pub fn can_be_copied(&self, is_exact: bool) -> bool {
        ["h264", "hevc", "av1", "vp9"].contains(&&*self.name)
            && (!self.header.is_empty() || self.name == "vp9")
            && self.orientation == Orientation::default()
            && (is_exact || self.format.contains("420p"))
    }

    /// Whether the pictures of the two can be one track.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.name, &self.header, self.size, self.colour, self.orientation)
            == (&other.name, &other.header, other.size, other.colour, other.orientation)
    }

    /// A tag means something only in the container that it came from. Apple's players want HEVC under one of two.
    pub(super) fn for_container(&self, is_mp4: bool) -> Self {
        let tag = if is_mp4 && self.name == "hevc" { u32::from_le_bytes(*b"hvc1") } else { 0 };
        Self { tag, ..self.clone() }
    }

    /// Hashes what bears on the pictures. The bit rate does not, and differs between cuts of one recording.
    pub(crate) fn hash_into(&self, hasher: &mut blake3::Hasher) {
        hasher.update(&crate::to_bytes(&Self { bit_rate: 0, ..self.clone() }));
    }

    pub(super) fn of(parameters: &Parameters) -> Self {
        // SAFETY: the parameters are live, and their header has the length that they state. The names that
        // FFmpeg returns are null or static. Enums are read as the integers that they are in C.
        unsafe {
            let raw = parameters.as_ptr();
            let text = |name: *const std::ffi::c_char| match name.is_null() {
                true => String::new(),
                false => CStr::from_ptr(name).to_string_lossy().into_owned(),
            };
            let format = match (*raw).codec_type {
                _ if (*raw).format < 0 => std::ptr::null(),
                ffi::AVMediaType::AVMEDIA_TYPE_VIDEO => {
                    ffi::av_get_pix_fmt_name(std::mem::transmute::<i32, ffi::AVPixelFormat>((*raw).format))
                }
                _ => ffi::av_get_sample_fmt_name(std::mem::transmute::<i32, ffi::AVSampleFormat>(
                    (*raw).format,
                )),
            };
            let header = match (*raw).extradata.is_null() {
                true => &[][..],
                false => std::slice::from_raw_parts((*raw).extradata, (*raw).extradata_size as usize),
            };
            let layout = &(*raw).ch_layout;
            let is_mask = layout.order == ffi::AVChannelOrder::AV_CHANNEL_ORDER_NATIVE;
            Self {
                name: text(ffi::avcodec_get_name((*raw).codec_id)),
                tag: (*raw).codec_tag,
                header: header.into(),
                format: text(format),
                bits_per_sample: ((*raw).bits_per_coded_sample, (*raw).bits_per_raw_sample),
                size: ((*raw).width, (*raw).height),
                pixel_aspect: ((*raw).sample_aspect_ratio.num, (*raw).sample_aspect_ratio.den),
                colour: colour_fields(raw.cast_mut()).map(|field| *field as u8),
                orientation: Orientation::default(),
                reorder_delay: (*raw).video_delay,
                sample_rate: (*raw).sample_rate,
                channels: layout.nb_channels,
                channel_mask: if is_mask { layout.u.mask } else { 0 },
                block_align: (*raw).block_align,
                frame_size: (*raw).frame_size,
                initial_padding: (*raw).initial_padding,
                seek_preroll: (*raw).seek_preroll,
                bit_rate: (*raw).bit_rate,
            }
        }
    }

    pub(super) fn to_parameters(&self) -> Result<Parameters> {
        let [name, format] = [&self.name, &self.format].map(|text| CString::new(&**text).unwrap_or_default());
        let mut parameters = Parameters::new();
        // SAFETY: the parameters are new and ours. They free the header, which therefore comes from FFmpeg's
        // allocator, with the padding that decoders may read.
        unsafe {
            let Some(descriptor) = ffi::avcodec_descriptor_get_by_name(name.as_ptr()).as_ref() else {
                return Err(Error::Footage(format!("this FFmpeg does not know the codec {:?}", self.name)));
            };
            let raw = parameters.as_mut_ptr();
            ((*raw).codec_type, (*raw).codec_id, (*raw).codec_tag) =
                (descriptor.type_, descriptor.id, self.tag);
            // An empty header is not the same as none to FFmpeg, which would try to read it.
            let length = self.header.len() + ffi::AV_INPUT_BUFFER_PADDING_SIZE as usize;
            let header = if self.header.is_empty() { std::ptr::null_mut() } else { ffi::av_mallocz(length) };
            if !header.is_null() {
                header.cast::<u8>().copy_from_nonoverlapping(self.header.as_ptr(), self.header.len());
                ((*raw).extradata, (*raw).extradata_size) = (header.cast(), self.header.len() as i32);
            }
            (*raw).format = match descriptor.type_ {
                ffi::AVMediaType::AVMEDIA_TYPE_VIDEO => ffi::av_get_pix_fmt(format.as_ptr()) as i32,
                _ => ffi::av_get_sample_fmt(format.as_ptr()) as i32,
            };
            ((*raw).bits_per_coded_sample, (*raw).bits_per_raw_sample) = self.bits_per_sample;
            ((*raw).width, (*raw).height) = self.size;
            (*raw).sample_aspect_ratio =
                ffi::AVRational { num: self.pixel_aspect.0, den: self.pixel_aspect.1 };
            for (field, value) in colour_fields(raw).into_iter().zip(self.colour) {
                *field = value.into();
            }
            if ffi::av_channel_layout_from_mask(&raw mut (*raw).ch_layout, self.channel_mask) < 0 {
                (*raw).ch_layout.nb_channels = self.channels;
            }
            ((*raw).video_delay, (*raw).sample_rate) = (self.reorder_delay, self.sample_rate);
            ((*raw).block_align, (*raw).frame_size) = (self.block_align, self.frame_size);
            ((*raw).initial_padding, (*raw).seek_preroll) = (self.initial_padding, self.seek_preroll);
            (*raw).bit_rate = self.bit_rate;
        }
        Ok(parameters)
    }
}

/// As integers, because a file can hold numbers that the Rust enums do not list.
///
/// # Safety
/// `raw` must point at live parameters.
unsafe fn colour_fields(raw: *mut ffi::AVCodecParameters) -> [*mut i32; 4] {
    // SAFETY: the caller vouches for the pointer, and nothing is read.
    unsafe {
        [
            (&raw mut (*raw).color_primaries).cast(),
            (&raw mut (*raw).color_trc).cast(),
            (&raw mut (*raw).color_space).cast(),
            (&raw mut (*raw).color_range).cast(),
        ]
    }
}
