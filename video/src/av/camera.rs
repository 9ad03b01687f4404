//! Copying a live stream's pictures into files, without decoding them.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use ffmpeg_next::format::context::{Input, Output};
use ffmpeg_next::media::Type;
use ffmpeg_next::{Dictionary, Packet, codec, encoder, format};

use super::{Codec, Decoder, Ratio, file_url, prepare};
use crate::error::Context;
use crate::{Error, Result, SECOND};

/// A camera that sends no picture for this long is taken to be gone.
const PATIENCE: Duration = Duration::from_secs(15);
/// How far the camera's clock may stray from ours before a recording takes its start from ours.
const MAX_DRIFT: Duration = Duration::from_secs(10);
const TICK: Ratio = Ratio(1, 90_000);
const FAILURE: &str = "the recording cannot be written";

/// A connection to a live stream, at any URL that FFmpeg opens. No error quotes the URL.
pub struct Camera {
    input: Input,
    track: usize,
    tick: Ratio,
    /// Motion JPEG and bare streams have no times, though FFmpeg makes some up.
    has_clock: bool,
    opened: Instant,
    last_picture: Arc<Mutex<Instant>>,
    /// A time on the camera's clock, in nanoseconds, and what ours read then.
    anchor: (Option<i64>, SystemTime),
    last_decoded: Option<i64>,
    /// The key frame that starts the next recording.
    next: Option<Timed>,
}

/// A packet with its times of display and of decoding, in nanoseconds.
struct Timed {
    packet: Packet,
    shown: i64,
    decoded: i64,
}

impl Camera {
    /// Connects. Once `is_stopped` is true, whatever waits for the camera fails.
    pub fn open(url: &str, is_stopped: impl Fn() -> bool + Send + 'static) -> Result<Self> {
        prepare()?;
        format::network::init();
        if url.contains('\0') {
            return Err(Error::Setting("a camera's URL cannot hold a NUL character".into()));
        }
        let (now, last_picture) = (SystemTime::now(), Arc::new(Mutex::new(Instant::now())));
        let watched = last_picture.clone();
        let gives_up = move || {
            is_stopped() || watched.lock().unwrap_or_else(PoisonError::into_inner).elapsed() > PATIENCE
        };
        let options = Dictionary::from_iter([("rtsp_flags", "prefer_tcp"), ("analyzeduration", "1000000")]);
        let input =
            format::input_with_interrupt_and_dictionary(url, gives_up, options).map_err(unreachable)?;
        let video = input.streams().best(Type::Video);
        let video = video.ok_or_else(|| Error::Footage("the stream has no video track".into()))?;
        let (track, tick) = (video.index(), Ratio::of(video.time_base()).unwrap_or(TICK));
        let has_clock = !["mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"].contains(&input.format().name());
        Ok(Self {
            input,
            track,
            tick,
            has_clock,
            opened: Instant::now(),
            last_picture,
            anchor: (None, now),
            last_decoded: None,
            next: None,
        })
    }

    /// Waits for a key frame, and returns when it was taken. The next recording starts with it.
    pub fn start(&mut self) -> Result<SystemTime> {
        let first = loop {
            match self.next.take().map_or_else(|| self.read(), Ok)? {
                key if key.packet.is_key() => break self.next.insert(key).shown,
                _ => {}
            }
        };
        let (then, date) = (*self.anchor.0.get_or_insert(first), self.anchor.1);
        let (now, date) =
            (SystemTime::now(), u64::try_from(first - then).map(|ns| date + Duration::from_nanos(ns)));
        let drift = |date: &SystemTime| now.duration_since(*date).unwrap_or_else(|ahead| ahead.duration());
        self.anchor = (Some(first), date.ok().filter(|date| drift(date) < MAX_DRIFT).unwrap_or(now));
        Ok(self.anchor.1)
    }

    /// Writes a NUT file up to the first key frame after `length`, or until the camera's clock jumps.
    ///
    /// After an error, or a kill, the file is good as far as it goes.
    pub fn record(&mut self, path: &Path, length: Duration) -> Result<()> {
        let mut timed =
            self.next.take().ok_or_else(|| Error::Footage("no recording has been started".into()))?;
        let mut output = self.create(path, &timed.packet)?;
        let tick = output.stream(0).and_then(|stream| Ratio::of(stream.time_base())).unwrap_or(TICK);
        let (origin, first, mut last) = (timed.decoded, timed.shown, -1);
        let outcome = loop {
            let Timed { mut packet, shown, decoded } = timed;
            last = tick.ticks(decoded - origin).max(last + 1);
            packet.set_stream(0);
            packet.set_dts(Some(last));
            packet.set_pts(Some(tick.ticks(shown - origin).max(last)));
            packet.set_duration(0);
            if let Err(error) = packet.write(&mut output) {
                break Err(error).context(FAILURE);
            }
            timed = match self.read() {
                Ok(timed) => timed,
                Err(error) => break Err(error),
            };
            let has_jumped = !(-SECOND..60 * SECOND).contains(&(timed.decoded - decoded));
            if has_jumped
                || (timed.packet.is_key() && i128::from(timed.shown - first) >= length.as_nanos() as i128)
            {
                self.next = Some(timed);
                break Ok(());
            }
        };
        outcome.and(output.write_trailer().context(FAILURE))
    }

    fn create(&self, path: &Path, key: &Packet) -> Result<Output> {
        let mut output = format::output_as(&file_url(path)?, "nut").context(FAILURE)?;
        let source = self.input.stream(self.track).ok_or_else(|| Error::Footage(FAILURE.into()))?;
        let mut stream = output.add_stream(encoder::find(codec::Id::None)).context(FAILURE)?;
        let mut codec = Codec::of(&source.parameters()).for_container(false);
        // FFmpeg does not know the size if no key frame came while it was probing the stream.
        if codec.size.0 == 0 {
            let mut decoder = Decoder::new(&codec)?;
            decoder.send(Some(&super::Packet::from_av(key)));
            decoder.send(None);
            let (width, height) = decoder.receive()?.map_or((0, 0), |first| first.raster.layout().size);
            codec.size = (width as i32, height as i32);
        }
        stream.set_parameters(codec.to_parameters()?);
        stream.set_time_base(TICK.rational());
        if self.has_clock {
            stream.set_avg_frame_rate(source.avg_frame_rate());
        }
        output.write_header_with(Dictionary::from_iter([("flush_packets", "1")])).context(FAILURE)?;
        Ok(output)
    }

    fn read(&mut self) -> Result<Timed> {
        loop {
            let mut packet = Packet::empty();
            packet.read(&mut self.input).map_err(unreachable)?;
            if packet.stream() != self.track || packet.size() == 0 {
                continue;
            }
            *self.last_picture.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
            let [shown, decoded] = match self.has_clock {
                true => [packet.pts(), packet.dts()].map(|time| time.map(|it| self.tick.nanoseconds(it))),
                false => [Some(self.opened.elapsed().as_nanos() as i64); 2],
            };
            // RTSP gives its first picture no time. Where pictures are reordered, the next few have none of decoding.
            let shown = shown.or(decoded).unwrap_or(0);
            let decoded = decoded.or(self.last_decoded).unwrap_or(shown).min(shown);
            self.last_decoded = Some(decoded);
            return Ok(Timed { packet, shown, decoded });
        }
    }
}

fn unreachable(error: ffmpeg_next::Error) -> Error {
    Error::Footage(match error {
        ffmpeg_next::Error::Eof => "the stream has ended".into(),
        ffmpeg_next::Error::Exit => "the camera sends no pictures".into(),
        other => format!("the camera cannot be read ({other})"),
    })
}
