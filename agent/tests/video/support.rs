use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;

use image::{Rgb, RgbImage};
use ripplestream::video::{self, Footage, Frames, Options, Picture, Preset, StoredFrame};
use ripplestream::{Figures, Mode, Store};
use ripplestream_datasets::footage::Street;
use serde_json::Value;

pub use crate::common::{Desk, notices};

pub type Row = HashMap<String, String>;

impl Desk {
    pub fn ffmpeg(&self, arguments: &str) -> Vec<u8> {
        let output = self.command("ffmpeg", &format!("-v error -y {arguments}")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    /// Encodes frames, 10 a second. `arguments` ends with the file's name.
    pub fn clip(&self, frames: &[RgbImage], arguments: &str) {
        let (width, height) = frames[0].dimensions();
        let input = format!("-v error -y -f rawvideo -pix_fmt rgb24 -s {width}x{height} -r 10 -i -");
        let mut child =
            self.command("ffmpeg", &format!("{input} {arguments}")).stdin(Stdio::piped()).spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();
        frames.iter().for_each(|frame| pipe.write_all(frame).unwrap());
        drop(pipe);
        assert!(child.wait().unwrap().success());
    }

    /// What `ffprobe` says about a file's streams and packets, or its frames.
    pub fn probe(&self, arguments: &str) -> Value {
        let output = self.command("ffprobe", &format!("-v error -of json {arguments}")).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// When a player shows each frame of a file, and when the last one ends.
    pub fn times(&self, file: &str) -> Vec<f64> {
        let probed = self.probe(&format!("-select_streams v -show_frames {file}"));
        let frames = probed["frames"].as_array().unwrap();
        let mut times: Vec<f64> =
            frames.iter().map(|frame| number(&frame["best_effort_timestamp_time"])).collect();
        let last = frames.last().unwrap();
        let duration = last.get("duration_time").or(last.get("pkt_duration_time"));
        times.push(times.last().unwrap() + duration.map_or(0.0, number));
        times
    }

    /// The frames of a file as a player shows them.
    pub fn play(&self, file: &str) -> Vec<RgbImage> {
        let first = self.ffmpeg(&format!("-i {file} -frames:v 1 -c:v bmp -f image2pipe -"));
        let (width, height) = image::load_from_memory(&first).unwrap().into_rgb8().dimensions();
        let pixels = self.ffmpeg(&format!("-i {file} -vsync passthrough -pix_fmt rgb24 -f rawvideo -"));
        let frames = pixels.chunks(3 * (width * height) as usize);
        frames.map(|frame| RgbImage::from_raw(width, height, frame.into()).unwrap()).collect()
    }

    pub fn save(&self, name: &str, image: &RgbImage) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        image.save(self.path(name)).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn manifest(&self, folder: &str) -> Vec<Row> {
        let mut reader = csv::Reader::from_path(self.path(folder).join("manifest.csv")).unwrap();
        reader.deserialize().map(Result::unwrap).collect()
    }

    /// Every file under a folder, by its path there.
    pub fn files(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let root = self.path(folder);
        let entries = walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap);
        let files = entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path());
        files.map(|path| (path.strip_prefix(&root).unwrap().into(), fs::read(path).unwrap())).collect()
    }

    /// What `export --files` writes, given a store and more flags.
    #[track_caller]
    pub fn exported(&self, arguments: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let _ = fs::remove_dir_all(self.path("exported"));
        self.run(&format!("export {arguments} --files -o exported"));
        self.files("exported")
    }

    /// Makes every byte of the store's nth pack of the view wrong.
    pub fn spoil_pack(&self, number: usize) {
        let is_pack = |path: &PathBuf| path.extension().is_some_and(|it| it == "pack");
        let (name, bytes) =
            self.files("store").into_iter().filter(|(path, _)| is_pack(path)).nth(number).unwrap();
        fs::write(self.path("store").join(name), Vec::from_iter(bytes.iter().map(|byte| !byte))).unwrap();
    }

    /// A desk whose cache has the models that all tests share, so that only the first one downloads them.
    pub fn with_models() -> Self {
        let (desk, shared) = (Self::new(), PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("models"));
        [&shared, &desk.path("cache")].map(fs::create_dir_all).into_iter().for_each(Result::unwrap);
        desk.link("cache/models", &shared);
        desk
    }

    /// The preset `guarded`, with the desk's own cache.
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.rule.preset = Preset::Guarded;
        options.cache = Some(self.path("cache"));
        options
    }

    /// Appends frames from memory to the stream `camera`.
    pub fn write(&self, frames: &[RgbImage], options: &Options) -> Figures {
        let mut store = Store::open_as(self.path("store"), "edge").unwrap();
        video::write(&mut store, "camera", footage(frames), Mode::Append, options, &()).unwrap().total
    }

    pub fn read(&self, stream: &str) -> Vec<StoredFrame> {
        let stream = Store::open(self.path("store")).unwrap().stream(stream).unwrap();
        Frames::new(stream, None, None).unwrap().map(Result::unwrap).collect()
    }

    pub fn pictures(&self, stream: &str) -> Vec<RgbImage> {
        self.read(stream).iter().map(|frame| (*frame.picture.to_rgb().unwrap()).clone()).collect()
    }
}

pub fn footage(frames: &[RgbImage]) -> Footage<'_> {
    Footage::pictures(
        frames.iter().map(|frame| Ok(Picture::from_rgb(frame.width(), frame.height(), frame.to_vec())?)),
    )
}

pub fn links(frames: &[RgbImage], options: &Options) -> Vec<u64> {
    video::dedup(footage(frames), options, &()).unwrap().links
}

pub fn street(seed: u64, frames: u64) -> Vec<RgbImage> {
    let street = Street::new(seed, 160, 96);
    (0..frames).map(|number| street.frame(number)).collect()
}

pub fn flat(colour: [u8; 3]) -> RgbImage {
    RgbImage::from_pixel(64, 48, Rgb(colour))
}

/// A number in JSON, which `ffprobe` writes as text.
pub fn number(value: &Value) -> f64 {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).unwrap_or_else(|| panic!("{value} is no number"))
}

/// The picture check, written plainly: the greatest change to any 8x8 block's mean in R, G or B.
pub fn block_change(a: &RgbImage, b: &RgbImage) -> f64 {
    assert_eq!(a.dimensions(), b.dimensions());
    let across = a.width().div_ceil(8);
    let mut blocks = vec![([0i32; 3], 0); (across * a.height().div_ceil(8)) as usize];
    for ((x, y, a), b) in a.enumerate_pixels().zip(b.pixels()) {
        let (sums, pixels) = &mut blocks[(y / 8 * across + x / 8) as usize];
        (0..3).for_each(|channel| sums[channel] += i32::from(a[channel]) - i32::from(b[channel]));
        *pixels += 1;
    }
    let changes =
        blocks.iter().flat_map(|(sums, pixels)| sums.map(|sum| f64::from(sum.abs()) / f64::from(*pixels)));
    changes.fold(0.0, f64::max)
}

pub fn worst_change(a: &[RgbImage], b: &[RgbImage]) -> f64 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| block_change(a, b)).fold(0.0, f64::max)
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(actual.len() == expected.len() && is_close, "{actual:?} is not {expected:?}");
}

/// Text as PowerShell writes it.
pub fn utf16(text: &str) -> Vec<u8> {
    "\u{FEFF}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}
