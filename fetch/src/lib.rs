//! Downloading a file, so that it appears whole or not at all.

use std::fs;
use std::io::{self, Read, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

/// A server that takes no connection, or sends nothing, for this long is given up.
const CONNECTING_TIME: Duration = Duration::from_secs(20);
const PATIENCE: Duration = Duration::from_secs(120);
/// While the server is silent, the caller is asked this often whether to go on.
const TICK: Duration = Duration::from_millis(100);

/// A file on the web.
#[derive(Clone, Copy, Debug)]
pub struct Download<'a> {
    /// Its HTTP or HTTPS address. Redirects are followed.
    pub url: &'a str,
    /// The most bytes that it may have.
    pub max_bytes: u64,
    /// The SHA-256 that it must have, in hexadecimal.
    pub sha256: Option<&'a str>,
}

/// How a download is getting on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The server has answered, with the file's length or else 0.
    Expected(u64),
    /// This many more bytes have come. While the server is silent it is 0.
    Received(u64),
}

/// Why a download failed. No message names the URL, which may hold a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server could not be reached, refused, or broke off.
    #[error(transparent)]
    Transfer(io::Error),
    /// The file is larger than this limit.
    #[error("it is larger than the limit of {0} bytes")]
    TooLarge(u64),
    /// The file is not the one that was pinned.
    #[error("what arrived does not have the expected SHA-256")]
    WrongDigest,
    /// The file could not be written.
    #[error(transparent)]
    Disk(#[from] io::Error),
    /// The caller asked to stop.
    #[error("cancelled")]
    Cancelled,
}

enum Arrival {
    Length(u64),
    Bytes(Vec<u8>),
    End(io::Result<()>),
}

impl Download<'_> {
    /// Whether the file at `path` has the pinned SHA-256, and so need not be downloaded. Without a pin, none has.
    pub fn is_at(&self, path: &Path) -> bool {
        self.sha256.is_some() && fs::read(path).is_ok_and(|bytes| self.allows(&Sha256::digest(bytes)))
    }

    /// Downloads the file to `path`, and makes its folder. After a failure, whatever was at `path` is still there.
    ///
    /// `progress` is called several times a second at least, and cancels the download by breaking.
    pub fn save(
        &self,
        path: &Path,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut staged = NamedTempFile::new_in(folder)?;

        // Another thread reads the socket, so that this one can be cancelled while the server is silent.
        let (sender, arrivals) = mpsc::sync_channel(16);
        let url = self.url.to_owned();
        thread::spawn(move || _ = sender.send(Arrival::End(receive(&url, &sender))));

        let mut digest = Sha256::new();
        let mut received = 0;
        let mut heard = Instant::now();
        loop {
            let news = match arrivals.recv_timeout(TICK) {
                Ok(Arrival::Length(length)) => {
                    self.check_size(length)?;
                    Progress::Expected(length)
                }
                Ok(Arrival::Bytes(bytes)) => {
                    heard = Instant::now();
                    received += bytes.len() as u64;
                    self.check_size(received)?;
                    digest.update(&bytes);
                    staged.write_all(&bytes)?;
                    Progress::Received(bytes.len() as u64)
                }
                Ok(Arrival::End(outcome)) => break outcome.map_err(Error::Transfer)?,
                Err(RecvTimeoutError::Timeout) if heard.elapsed() < PATIENCE => Progress::Received(0),
                Err(_) => return Err(Error::Transfer(io::Error::other("the server has stopped sending"))),
            };
            if progress(news).is_break() {
                return Err(Error::Cancelled);
            }
        }
        if !self.allows(&digest.finalize()) {
            return Err(Error::WrongDigest);
        }
        staged.persist(path).map_err(io::Error::from)?;
        Ok(())
    }

    fn check_size(&self, bytes: u64) -> Result<(), Error> {
        if bytes > self.max_bytes { Err(Error::TooLarge(self.max_bytes)) } else { Ok(()) }
    }

    fn allows(&self, digest: &[u8]) -> bool {
        let hexadecimal: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
        self.sha256.is_none_or(|pinned| pinned.eq_ignore_ascii_case(&hexadecimal))
    }
}

fn receive(url: &str, sender: &SyncSender<Arrival>) -> io::Result<()> {
    let send = |arrival| sender.send(arrival).map_err(|_| io::Error::from(io::ErrorKind::Interrupted));
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let config = Agent::config_builder().tls_config(tls).timeout_connect(Some(CONNECTING_TIME));
    let body = Agent::from(config.build()).get(url).call().map_err(ureq::Error::into_io)?.into_body();
    send(Arrival::Length(body.content_length().unwrap_or(0)))?;
    let mut body = body.into_reader();
    let mut buffer = vec![0; 1 << 16];
    loop {
        match body.read(&mut buffer)? {
            0 => return Ok(()),
            length => send(Arrival::Bytes(buffer[..length].into()))?,
        }
    }
}
