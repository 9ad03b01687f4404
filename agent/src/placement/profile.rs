//! Measuring our own stages on a recording, and writing a model of them.
//!
//! It reads the recording twice. `look-up` passes on the share of frames that a real ingest kept, and `encode` is
//! timed on up to 240 of those. `push` is timed to a folder, so without TLS.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs};

use ripplestream_errors::{Error, Result};
use ripplestream_footage::time_stages;
use ripplestream_store::{Observer, resolve};
use ripplestream_streams::output::{Output, scratch};
use ripplestream_streams::text::{count, grouped, size};
use serde::Serialize;

use super::Table;

/// Stands in where the system does not tell. Cycles are times multiplied by it, so it cancels on this machine.
const USUAL_CLOCK: f64 = 2e9;

/// The options of the command `profile`.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[non_exhaustive]
pub struct ProfileOptions {
    /// Overwrite the output if it exists.
    pub force: bool,
    /// How the footage would be stored. All of it is measured on this machine.
    #[option(flatten, without = "keep_exact cluster policy plan trust_workers")]
    pub video: ripplestream_footage::Options,
}

/// What deduplicating one recording costs on this machine.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// Where the model was written.
    pub path: PathBuf,
    /// The recording's frames.
    pub frames: u64,
    /// How many of them became links.
    pub linked: u64,
    /// Their mean rate.
    pub frames_per_second: f64,
    /// Their mean size in the source.
    pub bytes_per_frame: u64,
    /// This machine's clock, in hertz.
    pub clock: f64,
    /// In order. `detect` is there only if the settings need the detector.
    pub stages: Vec<Stage>,
}

/// One stage of a [`Profile`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stage {
    /// decode, detect, gist, look-up, encode or push.
    pub name: &'static str,
    /// The processor time for each frame that reaches it.
    pub ms: f64,
    /// That time at the machine's clock.
    pub cycles: u64,
    /// The share of its frames that it passes on.
    pub selectivity: f64,
    /// The size of each of those.
    pub bytes: u64,
}

/// Measures each stage on a video file or a folder of frames, and writes a model to `output`.
///
/// Other work of this process, at the same time, is counted as decoding, encoding or pushing.
pub fn profile(
    input: &Path,
    output: &Path,
    force: bool,
    options: &ripplestream_footage::Options,
    observer: &dyn Observer,
) -> Result<Profile> {
    if resolve(output)? == resolve(input)? || output.is_dir() {
        return Err(Error::Usage(format!("{}: give the name of a TOML file to write", output.display())));
    }
    let (file, scratch) = (Output::new(output, force)?, scratch()?);
    let (stats, times) = time_stages(input, scratch.path(), options, observer)?;
    let (frames, linked, clock) = (stats.total.items, stats.total.linked, clock().unwrap_or(USUAL_CLOCK));
    let (raw, stored) = ((3.0 * times.pixels) as u64, stats.total.bytes_stored.div_ceil(frames - linked));
    let stage = |name, time: Duration, selectivity, bytes| {
        let (ms, cycles) = (1e3 * time.as_secs_f64(), (time.as_secs_f64() * clock) as u64);
        Some(Stage { name, ms, cycles, selectivity, bytes })
    };
    let stages = [
        stage("decode", times.decode, 1.0, raw),
        times.detect.and_then(|time| stage("detect", time, 1.0, raw)),
        stage("gist", times.gist, 1.0, raw),
        stage("look-up", times.look_up, (frames - linked) as f64 / frames as f64, raw),
        stage("encode", times.encode, 1.0, stored),
        stage("push", times.push, 1.0, stored),
    ];
    let profile = Profile {
        path: output.into(),
        frames,
        linked,
        frames_per_second: times.frames_per_second,
        bytes_per_frame: stats.total.bytes_in.div_ceil(frames),
        clock,
        stages: stages.into_iter().flatten().collect(),
    };
    file.write(profile.model())?;
    Ok(profile)
}

/// The processor's top clock or, in a virtual machine, its present one.
fn clock() -> Option<f64> {
    let number = |text: &str| text.trim().parse::<f64>().ok().filter(|number| *number > 0.0);
    let top = fs::read_to_string("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq").unwrap_or_default();
    let megahertz = number(&top).map(|kilohertz| kilohertz / 1e3).or_else(|| {
        let info = fs::read_to_string("/proc/cpuinfo").ok()?;
        number(info.lines().find(|line| line.starts_with("cpu MHz"))?.split_once(':')?.1)
    });
    megahertz.map(|megahertz| megahertz.round() * 1e6)
}

impl Profile {
    /// What was measured, and where the model is.
    pub fn summary(&self) -> String {
        let (frames, linked) = (count(self.frames, "frame"), grouped(self.linked));
        let (rate, path) = (self.frames_per_second, self.path.display());
        format!(
            "{frames} at {rate:.1} a second, {linked} linked; wrote {path}, whose link and cloud are assumed"
        )
    }

    /// The stages, with the share of a core that each takes to keep up.
    pub fn table(&self) -> Table {
        let rows = self.stages.iter().scan(self.frames_per_second, |rate, stage| {
            let cores = format!("{:.1}%", *rate * stage.ms / 10.0);
            *rate *= stage.selectivity;
            let passed = format!("{:.1}%", 100.0 * stage.selectivity);
            Some([stage.name.into(), format!("{:.3} ms", stage.ms), cores, passed, size(stage.bytes)])
        });
        Table::new(["stage", "for a frame", "of a core", "passes on", "each of"], rows)
    }

    fn model(&self) -> String {
        let (mut operators, mut input) = (String::new(), "camera");
        for Stage { name, ms, cycles, selectivity, bytes } in &self.stages {
            operators += &format!("[[operator]]\nname = \"{name}\"\ninput = \"{input}\"\n");
            operators += &format!("cycles = {cycles}  # {ms:.3} ms\n");
            operators += &match *name {
                "decode" | "encode" => format!("size = \"{bytes} B\"\n\n"),
                "look-up" => format!(
                    "selectivity = {selectivity:.6}  # {} of {} frames became links\n\n",
                    self.linked, self.frames
                ),
                _ => "\n".into(),
            };
            input = name;
        }
        format!(
            include_str!("profile.toml.in"),
            megahertz = self.clock / 1e6,
            cores = std::thread::available_parallelism().map_or(1, usize::from),
            rate = self.frames_per_second,
            size = self.bytes_per_frame,
            operators = operators,
        )
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n\n{}", self.table(), self.summary())
    }
}
