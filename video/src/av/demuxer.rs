//! Reading a container's packets.

use std::path::{Path, PathBuf};

use ffmpeg_next::format::context::Input;
use ffmpeg_next::format::stream::{Disposition, Stream};
use ffmpeg_next::media::Type;
use ffmpeg_next::packet::side_data;
use ffmpeg_next::{Dictionary, ffi, format};

use super::ending::is_matroska_cut;
use super::orientation::Orientation;
use super::{Codec, Packet, Ratio, Sound, file_url, prepare};
use crate::image_file::has_jpeg_end;
use crate::picture::check_size;
use crate::{Error, Result, SECOND};

/// Formats that only name other files, whose content the input's digest would not cover.
const PLAYLISTS: [&str; 4] = ["concat", "dash", "hls", "imf"];

/// A transport stream's clock wraps after 26 hours, so FFmpeg takes a step back for a leap of over half of that.
const WRAPPED: i64 = 13 * 3600 * SECOND;
/// The formats with such a clock. Their stated duration is only the difference of two of its readings.
const WRAPPING: [&str; 2] = ["mpegts", "mpeg"];

/// An open video file: its main picture track and its sound tracks.
pub(crate) struct Demuxer {
    input: Input,
    path: PathBuf,
    /// By stream index.
    tracks: Vec<Option<Track>>,
    pub codec: Codec,
    pub tick: Ratio,
    /// The nominal time between frames.
    pub period: Ratio,
    /// When the header says that the pictures end, in nanoseconds.
    pub stated_end: Option<i64>,
    /// Each sound track, without packets.
    pub sounds: Vec<Sound>,
    /// The number and kind of each track that is not read.
    pub other_tracks: Vec<String>,
    /// What the user should be told about the file.
    pub warnings: Vec<String>,
    /// Set at the end of a file whose last picture packet, already read, is probably incomplete.
    pub ends_in_stump: bool,
    /// The latest time that any packet has reached, in nanoseconds.
    reached: i64,
    /// Where in the file the latest packet ends.
    reached_byte: i64,
    /// A damaged packet. It is passed on only if another follows, since otherwise it is the stump of a cut.
    withheld: Option<Read>,
    ready: Option<Read>,
    has_ended: bool,
}

pub(crate) enum Read {
    Picture(Packet),
    /// With its place in `sounds`.
    Sound(usize, Packet),
}

struct Track {
    sound: Option<usize>,
    tick: Ratio,
    /// The decoding time and duration of the previous packet, after the shift.
    previous: Option<(i64, i64)>,
    /// Added to every time, since the track's clock last stepped back.
    shift: i64,
    /// How much later than its time of decoding the first packet is said to be shown.
    late: Option<i64>,
    /// Where in the file the previous packet ends.
    next_byte: u64,
}

impl Demuxer {
    pub const CUT_SHORT: &str = "it is cut short; the frames before the cut are kept";

    pub fn open(path: &Path) -> Result<Self> {
        let input = open_input(path)?;
        let is_picture = |stream: &Stream| !stream.disposition().contains(Disposition::ATTACHED_PIC);
        let video = input.streams().best(Type::Video).filter(is_picture);
        let video = video.ok_or_else(|| Error::Footage("it has no video track".into()))?;
        let codec = picture_codec(&video)?;
        let tick = Ratio::of(video.time_base()).unwrap_or(Ratio(1, 90_000));
        let rates = [video.avg_frame_rate(), video.rate()].map(|rate| Ratio::of(rate.invert()));
        let period = rates.into_iter().flatten().find(|period| period.nanoseconds(1) >= SECOND / 500);
        let is_stated = video.start_time() != ffi::AV_NOPTS_VALUE && video.duration() > 0;
        let stated_end =
            is_stated.then(|| tick.nanoseconds(video.start_time().saturating_add(video.duration())));

        let (mut sounds, mut other_tracks) = (Vec::new(), Vec::new());
        let mut track = |stream: Stream| {
            let tick = Ratio::of(stream.time_base()).unwrap_or(tick);
            let sound = match stream.parameters().medium() {
                _ if stream.index() == video.index() => None,
                Type::Audio if Codec::of(&stream.parameters()).sample_rate > 0 => {
                    let (track, codec) = (sounds.len(), Codec::of(&stream.parameters()));
                    sounds.push(Sound { track: track as u32, codec, tick, origin: 0, packets: Vec::new() });
                    Some(track)
                }
                medium => {
                    other_tracks.push(format!("track {} ({medium:?})", stream.index()).to_lowercase());
                    return None;
                }
            };
            Some(Track { sound, tick, previous: None, shift: 0, late: None, next_byte: 0 })
        };
        let tracks = input.streams().map(&mut track).collect();
        let period = period.unwrap_or(Ratio(1, 25));
        let (reached, withheld, ready, has_ended) = (i64::MIN, None, None, false);
        Ok(Self {
            input,
            path: path.into(),
            tracks,
            codec,
            tick,
            period,
            stated_end,
            sounds,
            other_tracks,
            warnings: Vec::new(),
            ends_in_stump: false,
            reached,
            reached_byte: 0,
            withheld,
            ready,
            has_ended,
        })
    }

    /// When the file says that it was made.
    pub fn created(&self) -> Option<String> {
        self.input.metadata().get("creation_time").map(String::from)
    }

    /// The next packet, in the file's order.
    pub fn read(&mut self) -> Result<Option<Read>> {
        while self.ready.is_none() && !self.has_ended {
            let mut packet = ffmpeg_next::Packet::empty();
            match packet.read(&mut self.input) {
                Ok(()) => {
                    let Some(read) = self.classify(&packet) else { continue };
                    let earlier = self.withheld.take();
                    self.reached_byte = (packet.position() as i64).saturating_add(packet.size() as i64);
                    let is_cut_jpeg = |it: &Packet| {
                        self.input.format().name().contains("jpeg")
                            && self.codec.name == "mjpeg"
                            && !has_jpeg_end(&it.data)
                    };
                    let is_damaged =
                        packet.is_corrupt() || matches!(&read, Read::Picture(it) if is_cut_jpeg(it));
                    *if is_damaged { &mut self.withheld } else { &mut self.ready } = Some(read);
                    if earlier.is_some() {
                        return Ok(earlier);
                    }
                }
                Err(ffmpeg_next::Error::Eof) => self.end(false),
                Err(ffmpeg_next::Error::InvalidData) => self.end(true),
                Err(error) => return Err(Error::Footage(format!("it cannot be read to its end ({error})"))),
            }
        }
        Ok(self.ready.take())
    }

    fn classify(&mut self, raw: &ffmpeg_next::Packet) -> Option<Read> {
        let (wraps, is_avi) =
            (WRAPPING.contains(&self.input.format().name()), self.input.format().name() == "avi");
        let track = self.tracks.get_mut(raw.stream())?.as_mut().filter(|_| raw.size() > 0)?;
        let mut packet = Packet::from_av(raw);
        packet.position = raw.position().try_into().unwrap_or(track.next_byte);
        track.next_byte = packet.position.saturating_add(raw.size() as u64);
        let expected = track.previous.map(|(time, duration)| time.saturating_add(duration));
        let mut decoded_at = raw.dts().map(|time| time.saturating_add(track.shift));
        if let (Some(now), Some(expected)) = (decoded_at, expected)
            && let back = track.tick.nanoseconds(expected.saturating_sub(now))
            && (back > SECOND / 2 || (wraps && back < -WRAPPED))
        {
            track.shift = track.shift.saturating_add(expected.saturating_sub(now));
            decoded_at = Some(expected);
            let warning = "its clock steps back; what comes after is stored as following on".to_owned();
            self.warnings.extend((!self.warnings.contains(&warning)).then_some(warning));
        }
        track.previous = decoded_at
            .or(expected)
            .map(|time| (time, packet.duration.clamp(1, track.tick.ticks(SECOND / 4).max(1))));
        // AVI has only times of decoding, and those that FFmpeg makes up for showing its pictures are late.
        if is_avi && track.sound.is_none() {
            let late = *track
                .late
                .get_or_insert_with(|| raw.pts().zip(raw.dts()).map_or(0, |(a, b)| a.saturating_sub(b)));
            packet.time = packet.time.map(|time| time.saturating_sub(late));
        }
        packet.time = packet.time.map(|time| time.saturating_add(track.shift));
        if let Some(time) = packet.time.or(decoded_at) {
            self.reached = self.reached.max(track.tick.nanoseconds(time.saturating_add(packet.duration)));
        }
        Some(match track.sound {
            None => Read::Picture(packet),
            Some(sound) => {
                Read::Sound(sound, Packet { time: packet.time.or(expected).or(Some(0)), ..packet })
            }
        })
    }

    fn end(&mut self, is_broken: bool) {
        self.has_ended = true;
        let stated = Ratio(1, ffi::AV_TIME_BASE).nanoseconds(self.input.duration());
        let slack = (SECOND / 2).max(2 * self.period.nanoseconds(1));
        // A transport stream does not give its pictures' lengths, so only its own length shows a cut.
        let is_ragged = |size: i64| [188, 192, 204].iter().all(|unit| size % unit != 0);
        self.ends_in_stump =
            self.input.format().name() == "mpegts" && self.input.io_size().is_some_and(is_ragged);
        let is_cut = match self.input.format().name() {
            "matroska,webm" => is_matroska_cut(&self.path),
            "yuv4mpegpipe" => self.input.io_size().is_some_and(|size| size > self.reached_byte),
            _ => self.ends_in_stump,
        };
        if is_broken || is_cut || self.withheld.take().is_some() {
            self.warnings.push(Self::CUT_SHORT.into());
        } else if (0..stated - slack).contains(&self.reached)
            && !WRAPPING.contains(&self.input.format().name())
        {
            let [reached, stated] = [self.reached, stated].map(|time| time as f64 / SECOND as f64);
            self.warnings.push(format!(
                "it ends at {reached:.2} s and its header says {stated:.2} s, so it may be cut short; \
                 the frames that are there are kept"
            ));
        }
    }
}

fn open_input(path: &Path) -> Result<Input> {
    prepare()?;
    let options = Dictionary::from_iter([("protocol_whitelist", "file"), ("fflags", "+genpts")]);
    let input = format::input_with_dictionary(&file_url(path)?, options).map_err(|_| {
        let is_mp4 = |extension: &str| ["mp4", "mov", "m4v", "3gp"].contains(&&*extension.to_lowercase());
        let hint = match path.extension().and_then(|extension| extension.to_str()).is_some_and(is_mp4) {
            true => "; an MP4 that was cut short before its index was written cannot be read",
            false => "",
        };
        // Demuxers borrow system errors for their own faults, so the text would only mislead.
        Error::Footage(format!("this is not a video that FFmpeg can open{hint}"))
    })?;
    if PLAYLISTS.contains(&input.format().name()) {
        return Err(Error::Footage("this is a playlist; give the files that it lists".into()));
    }
    Ok(input)
}

fn picture_codec(video: &Stream) -> Result<Codec> {
    let mut codec = Codec::of(&video.parameters());
    if codec.size != (0, 0) {
        check_size(codec.size.0.unsigned_abs(), codec.size.1.unsigned_abs())?;
    }
    #[allow(unsafe_code, reason = "ffmpeg-next has no accessor for the container's pixel aspect")]
    // SAFETY: the stream is live, and the field is only read.
    let aspect = unsafe { (*video.as_ptr()).sample_aspect_ratio };
    if aspect.num > 0 {
        codec.pixel_aspect = (aspect.num, aspect.den);
    }
    if let Some(matrix) = video.side_data().find(|side| side.kind() == side_data::Type::DisplayMatrix) {
        codec.orientation = Orientation::of_matrix(matrix.data())?;
    }
    Ok(codec)
}
