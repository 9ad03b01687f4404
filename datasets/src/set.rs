//! The public sets: where each is, and which of its files make a sensor.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fmt};

use crate::error::{at, unknown};
use crate::files::{files, name_of};
use crate::{Error, Result, Sensor};

/// How far below its folder a set's files are looked for.
pub(crate) const DEPTH: usize = 5;
pub(crate) const KITTI_ADVICE: &str = "KITTI needs an account, so it cannot be downloaded from here: register at \
    https://www.cvlibs.net/datasets/kitti/raw_data.php, and unpack a drive's synced data, calibration and \
    tracklets into $RIPPLESTREAM_DATA/kitti";

/// A public data set. It parses from, and shows as, the name of its folder under `RIPPLESTREAM_DATA`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Set {
    /// `citypulse-traffic`: a sensor is a stretch of road in Aarhus, such as `158324`.
    CityPulseTraffic,
    /// `citypulse-pollution`: generated air quality for the same stretches.
    CityPulsePollution,
    /// `greend`: a sensor is a house, such as `building0`, with a column for each plug.
    Greend,
    /// `tracebase`: a sensor is an appliance, such as `Lamp/72882E`.
    Tracebase,
    /// `nab`: a sensor is a file of the Numenta Anomaly Benchmark, such as `realKnownCause/nyc_taxi`.
    Nab,
    /// `kitti`: drives, and no sensors.
    Kitti,
}

impl Set {
    const ALL: [Self; 6] = [
        Self::CityPulseTraffic,
        Self::CityPulsePollution,
        Self::Greend,
        Self::Tracebase,
        Self::Nab,
        Self::Kitti,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::CityPulseTraffic => "citypulse-traffic",
            Self::CityPulsePollution => "citypulse-pollution",
            Self::Greend => "greend",
            Self::Tracebase => "tracebase",
            Self::Nab => "nab",
            Self::Kitti => "kitti",
        }
    }

    /// The set's folder. `path` is that folder, or the one that holds it under its name. Without a path it
    /// is looked for in `RIPPLESTREAM_DATA`.
    pub fn folder(self, path: Option<&Path>) -> Result<PathBuf> {
        let folder = match (path, data_folder()) {
            (Some(path), _) if !path.join(self.name()).is_dir() => path.into(),
            (Some(path), _) => path.join(self.name()),
            (None, Some(data)) => data.join(self.name()),
            (None, None) => return Err(self.absent("no path was given, and RIPPLESTREAM_DATA is not set")),
        };
        match folder.exists() {
            true => Ok(folder),
            false => Err(self.absent(format!("{} does not exist", folder.display()))),
        }
    }

    /// The set's sensors, in natural order. There is at least one. `path` is as for [`folder`](Self::folder),
    /// or any part of the set down to one file.
    pub fn sensors(self, path: Option<&Path>) -> Result<Vec<Sensor>> {
        let folder = self.folder(path)?;
        // A file's sensor may be named after its folder, which a relative path can leave out.
        let folder = std::path::absolute(&folder).map_err(at(&folder))?;
        let (mut sensors, mut places) = (Vec::new(), HashMap::new());
        for file in files(&folder, DEPTH)? {
            let Some(name) = self.sensor_of(&file) else { continue };
            let place = *places.entry(name.clone()).or_insert(sensors.len());
            if place == sensors.len() {
                sensors.push(Sensor { set: self, name, files: Vec::new() });
            }
            sensors[place].files.push(file);
        }
        sensors.sort_by(|a, b| natord::compare_ignore_case(&a.name, &b.name));
        if sensors.is_empty() { Err(self.lacking(&folder)) } else { Ok(sensors) }
    }

    fn sensor_of(self, file: &Path) -> Option<String> {
        let above = |levels| file.ancestors().nth(levels).map(name_of).unwrap_or_default();
        let name = name_of(file);
        let (stem, extension) = name.rsplit_once('.')?;
        if !["csv", "stream", "tsv", "txt"].contains(&&*extension.to_lowercase()) {
            return None;
        }
        let lower = stem.to_lowercase();
        let number_after = |word| {
            let digits = lower.strip_prefix("aarhus").unwrap_or(&lower).strip_prefix(word)?;
            digits.parse::<u64>().is_ok().then(|| digits.to_owned())
        };
        match self {
            Self::CityPulseTraffic => number_after("trafficdata"),
            Self::CityPulsePollution => number_after("pollutiondata"),
            Self::Greend => lower.starts_with("dataset_").then(|| above(1)),
            Self::Tracebase => {
                let (kind, part) = (above(1), above(2));
                let device = lower.strip_prefix("dev_").or(lower.strip_prefix("device_"));
                let device = device.and_then(|rest| Some(rest.split_once('_')?.0.to_uppercase()));
                // The publisher keeps whole days, days with gaps and padded days apart. Not all name a plug.
                match &*part {
                    "incomplete" | "synthetic" => {
                        Some(format!("{part}/{kind}/{}", device.unwrap_or(stem.into())))
                    }
                    "complete" => Some(format!("{kind}/{}", device.unwrap_or(stem.into()))),
                    _ => Some(format!("{kind}/{}", device?)),
                }
            }
            Self::Nab => (above(2) == "data").then(|| format!("{}/{stem}", above(1))),
            Self::Kitti => None,
        }
    }

    /// The error for a folder that has none of the set's files.
    pub(crate) fn lacking(self, folder: &Path) -> Error {
        self.absent(format!("{} has nothing like {}", folder.display(), self.example()))
    }

    pub(crate) fn example(self) -> &'static str {
        match self {
            Self::CityPulseTraffic => "trafficData158324.csv",
            Self::CityPulsePollution => "pollutionData158324.csv",
            Self::Greend => "building0/dataset_2013-12-07.csv",
            Self::Tracebase => "Lamp/dev_72882E_2012.05.11.csv",
            Self::Nab => "data/realKnownCause/nyc_taxi.csv",
            Self::Kitti => "2011_09_26_drive_0001_sync/image_02/data",
        }
    }

    fn absent(self, cause: impl fmt::Display) -> Error {
        let advice = match self {
            Self::Kitti => KITTI_ADVICE.into(),
            _ => format!("`ripplestream download {self}` fetches it"),
        };
        Error::Absent(format!("the set {self} was not found: {cause}; {advice}"))
    }
}

/// What `RIPPLESTREAM_DATA` names.
pub(crate) fn data_folder() -> Option<PathBuf> {
    env::var_os("RIPPLESTREAM_DATA").filter(|path| !path.is_empty()).map(PathBuf::from)
}

impl FromStr for Set {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known =
            Self::ALL.into_iter().find(|set| set.name().eq_ignore_ascii_case(&name.replace('_', "-")));
        known.ok_or_else(|| unknown("set", name, Self::ALL.into_iter().map(Self::name)))
    }
}

impl fmt::Display for Set {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
