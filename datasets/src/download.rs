//! Fetching a set, so that its folder appears whole or not at all.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use ripplestream_fetch::{self as fetch, Download, Progress};

use crate::archive;
use crate::error::{at, in_file};
use crate::set::{KITTI_ADVICE, data_folder};
use crate::{Error, Observer, Result, Set};

/// Where [`download`] fetches from and to.
#[derive(Clone, Debug, Default, ripplestream_settings::Options)]
#[non_exhaustive]
pub struct DownloadOptions {
    /// The folder in which the set gets one of its own. The default is `RIPPLESTREAM_DATA`.
    #[option(value = "FOLDER")]
    pub data: Option<PathBuf>,
    /// The address of a `.tar.gz` or `.zip` file, in place of the publisher's.
    pub url: Option<String>,
    /// Replace the set's folder if it exists.
    pub force: bool,
}

/// Fetches and unpacks a set, and returns its folder.
pub fn download(set: Set, options: &DownloadOptions, observer: &dyn Observer) -> Result<PathBuf> {
    let published = address(set).ok_or_else(|| Error::Absent(KITTI_ADVICE.into()))?;
    let url = options.url.as_deref().unwrap_or(published);
    if !url.starts_with("http://") && !url.starts_with("https://") {
        return Err(Error::Usage(format!("{url:?} does not start with http:// or https://")));
    }
    let data = options.data.clone().or_else(data_folder);
    let data =
        data.ok_or_else(|| Error::Usage("name a folder with --data, or set RIPPLESTREAM_DATA".into()))?;
    let target = data.join(set.to_string());
    let is_taken =
        || target.symlink_metadata().is_ok() && !target.read_dir().is_ok_and(|mut all| all.next().is_none());
    let check = || {
        if is_taken() && !options.force {
            return Err(in_file(&target, "it exists; use --force to replace it"));
        }
        Ok(())
    };
    check()?;

    fs::create_dir_all(&data).map_err(at(&data))?;
    // The loaders pass over hidden folders, so they never see what a killed process leaves.
    let workspace = tempfile::Builder::new().prefix(".ripplestream-").tempdir_in(&data).map_err(at(&data))?;
    let [packed, unpacked, old] = ["archive", "new", "old"].map(|name| workspace.path().join(name));
    let about_url = |error| match error {
        Error::Data(cause) => Error::Data(format!("{url}: {cause}; --url takes another address")),
        other => other,
    };
    save_archive(url, &packed, observer)
        .and_then(|()| archive::unpack(&packed, &unpacked, observer))
        .map_err(about_url)?;
    if set.sensors(Some(&unpacked)).is_err() {
        return Err(about_url(Error::Data(format!("the archive has nothing like {}", set.example()))));
    }

    check()?;
    if target.symlink_metadata().is_ok() {
        fs::rename(&target, &old).map_err(at(&target))?;
    }
    fs::rename(&unpacked, &target).inspect_err(|_| _ = fs::rename(&old, &target)).map_err(at(&target))?;
    Ok(target)
}

fn address(set: Set) -> Option<&'static str> {
    Some(match set {
        Set::CityPulseTraffic => {
            "http://iot.ee.surrey.ac.uk:8080/datasets/traffic/traffic_feb_june/\
             citypulse_traffic_raw_data_surrey_feb_jun_2014.tar.gz"
        }
        Set::CityPulsePollution => {
            "http://iot.ee.surrey.ac.uk:8080/datasets/pollution/citypulse_pollution_csv_data_aarhus_aug_oct_2014.tar.gz"
        }
        Set::Greend => "https://downloads.sourceforge.net/project/greend/GREEND_0-1_311014.zip",
        Set::Tracebase => "https://github.com/areinhardt/tracebase/archive/HEAD.tar.gz",
        Set::Nab => "https://github.com/numenta/NAB/archive/HEAD.tar.gz",
        Set::Kitti => return None,
    })
}

fn save_archive(url: &str, path: &Path, observer: &dyn Observer) -> Result<()> {
    let tell = |progress| {
        match progress {
            Progress::Expected(bytes) => observer.expect(bytes),
            Progress::Received(bytes) if observer.step(bytes).is_err() => return ControlFlow::Break(()),
            Progress::Received(_) => {}
        }
        ControlFlow::Continue(())
    };
    let download = Download { url, max_bytes: archive::MAX_BYTES, sha256: None };
    download.save(path, tell).map_err(|error| match error {
        fetch::Error::Cancelled => Error::Cancelled,
        fetch::Error::TooLarge(_) => archive::too_large(),
        fetch::Error::Disk(source) => at(path)(source),
        cause => Error::Data(format!("the download failed ({cause})")),
    })
}
