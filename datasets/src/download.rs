//! Fetching a set, so that its folder appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use crate::archive;
use crate::error::{at, in_file, step};
use crate::set::{KITTI_ADVICE, data_folder};
use crate::{Error, Observer, Result, Set};

/// A server that sends nothing for this long is given up.
const PATIENCE: Duration = Duration::from_secs(120);

/// Where [`download`] fetches from and to.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DownloadOptions {
    /// The folder in which the set gets one of its own. The default is `RIPPLESTREAM_DATA`.
    pub data: Option<PathBuf>,
    /// The address of a `.tar.gz` or `.zip` file, in place of the publisher's.
    pub url: Option<String>,
    /// Replaces the set's folder if it exists.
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
    let check = || match is_taken() && !options.force {
        true => Err(in_file(&target, "it exists; use --force to replace it")),
        false => Ok(()),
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
    fetch(url, &packed, observer)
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

enum Arrival {
    Length(u64),
    Bytes(Vec<u8>),
    End(io::Result<()>),
}

/// Another thread reads the socket, so that this one can be cancelled while the server is silent.
fn fetch(url: &str, path: &Path, observer: &dyn Observer) -> Result<()> {
    let mut file = File::create(path).map_err(at(path))?;
    let ((sender, arrivals), url) = (mpsc::sync_channel(16), url.to_owned());
    thread::spawn(move || _ = sender.send(Arrival::End(receive(&url, &sender))));
    let (mut heard, mut length) = (Instant::now(), 0);
    let failed = |cause: &dyn std::fmt::Display| Error::Data(format!("the download failed ({cause})"));
    loop {
        match arrivals.recv_timeout(Duration::from_millis(100)) {
            Ok(Arrival::Length(length)) => archive::check_size(length).map(|()| observer.expect(length))?,
            Ok(Arrival::Bytes(bytes)) => {
                (heard, length) = (Instant::now(), length + bytes.len() as u64);
                archive::check_size(length)?;
                file.write_all(&bytes).map_err(at(path))?;
                step(observer, bytes.len() as u64)?;
            }
            Ok(Arrival::End(outcome)) => return outcome.map_err(|error| failed(&error)),
            Err(RecvTimeoutError::Timeout) if heard.elapsed() < PATIENCE => step(observer, 0)?,
            Err(_) => return Err(failed(&"the server has stopped sending")),
        }
    }
}

fn receive(url: &str, sender: &SyncSender<Arrival>) -> io::Result<()> {
    let send = |arrival| sender.send(arrival).map_err(|_| io::Error::from(io::ErrorKind::Interrupted));
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let agent = Agent::from(Agent::config_builder().tls_config(tls).build());
    let body = agent.get(url).call().map_err(ureq::Error::into_io)?.into_body();
    send(Arrival::Length(body.content_length().unwrap_or(0)))?;
    let (mut body, mut buffer) = (body.into_reader(), vec![0; 1 << 16]);
    loop {
        match body.read(&mut buffer)? {
            0 => return Ok(()),
            length => send(Arrival::Bytes(buffer[..length].into()))?,
        }
    }
}
