//! Fetching the ONNX Model Zoo's detector.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use crate::{Error, Notice, Result};

const ZOO: Download = Download {
    url: "https://huggingface.co/onnxmodelzoo/ssd_mobilenet_v1_12/resolve/\
          019281f3fcb151a90e491f3b2f0273f9f31bd6be/ssd_mobilenet_v1_12.onnx",
    bytes: 29_461_455,
    sha256: "b8fba5e404077d4048d27fcd1667e85e27e192eb9bf51e696c46a3acd7d21058",
};

struct Download<'a> {
    url: &'a str,
    bytes: u64,
    sha256: &'a str,
}

/// The model's place in the user's cache, once it is there and whole.
pub(super) fn model(notice: Notice) -> Result<PathBuf> {
    ZOO.fetch(&crate::cache_folder().join("models/ssd_mobilenet_v1_12.onnx"), notice)
}

impl Download<'_> {
    fn fetch(&self, path: &Path, notice: Notice) -> Result<PathBuf> {
        if !fs::read(path).is_ok_and(|bytes| self.is_genuine(&bytes)) {
            notice(&format!(
                "downloading the detector ({} MB) to {}",
                self.bytes / 1_000_000,
                path.display()
            ));
            self.download(path).map_err(|cause| {
                Error::Detector(format!(
                    "the detector could not be downloaded from {} ({cause}); get an SSD-MobileNet ONNX file \
                     another way, and name it with --detector or RIPPLESTREAM_DETECTOR",
                    self.url
                ))
            })?;
        }
        Ok(path.into())
    }

    fn download(&self, path: &Path) -> std::result::Result<(), Box<dyn std::error::Error>> {
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_connect(Some(Duration::from_secs(20)))
            .timeout_recv_response(Some(Duration::from_secs(60)))
            .timeout_recv_body(Some(Duration::from_secs(1800)));
        let mut response = Agent::from(config.build()).get(self.url).call()?;
        let bytes = response.body_mut().with_config().limit(self.bytes + 1).read_to_vec()?;
        if !self.is_genuine(&bytes) {
            return Err("what arrived does not have the expected SHA-256".into());
        }
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let staged = tempfile::NamedTempFile::new_in(folder)?;
        fs::write(&staged, bytes)?;
        staged.persist(path)?;
        Ok(())
    }

    fn is_genuine(&self, bytes: &[u8]) -> bool {
        Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect::<String>() == self.sha256
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    /// The SHA-256 of "abc", from FIPS 180.
    const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    /// Fetches from a server on loopback that answers one request.
    fn fetch(status: &'static str, body: &'static str, path: &Path) -> Result<PathBuf> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/model.onnx", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        });
        Download { url: &url, bytes: 3, sha256: ABC }.fetch(path, &|_| ())
    }

    #[test]
    fn the_model_is_downloaded_once_and_again_if_it_is_damaged() {
        let cache = tempfile::tempdir().unwrap();
        let path = cache.path().join("models/model.onnx");
        assert_eq!(fs::read(fetch("200 OK", "abc", &path).unwrap()).unwrap(), b"abc");
        fetch("403 Forbidden", "", &path).unwrap();
        fs::write(&path, "ab").unwrap();
        assert_eq!(fs::read(fetch("200 OK", "abc", &path).unwrap()).unwrap(), b"abc");
    }

    #[test]
    fn a_failed_download_leaves_nothing_and_says_how_to_name_a_file() {
        let cache = tempfile::tempdir().unwrap();
        let path = cache.path().join("model.onnx");
        for (status, body, cause) in [("200 OK", "abd", "SHA-256"), ("403 Forbidden", "", "403")] {
            let message = fetch(status, body, &path).unwrap_err().to_string();
            assert!(message.contains(cause) && message.contains("--detector"), "{message}");
            assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 0);
        }
    }
}
