//! Fetching the default models from their publishers.

use std::path::{Path, PathBuf};

use ripplestream_fetch::Download;

use super::{Listener, description};
use crate::{Error, Result};

pub(super) struct Published<'a> {
    pub name: &'a str,
    download: Download<'a>,
    /// Its name in the cache.
    file: &'a str,
    /// What to do if it cannot be downloaded.
    advice: &'a str,
}

pub(super) const SSD: Published = Published {
    name: "the detector",
    download: Download {
        url: "https://huggingface.co/onnxmodelzoo/ssd_mobilenet_v1_12/resolve/\
              019281f3fcb151a90e491f3b2f0273f9f31bd6be/ssd_mobilenet_v1_12.onnx",
        max_bytes: 29_461_455,
        sha256: Some("b8fba5e404077d4048d27fcd1667e85e27e192eb9bf51e696c46a3acd7d21058"),
    },
    file: "ssd_mobilenet_v1_12.onnx",
    advice: "get an SSD-MobileNet ONNX file another way, and name it with --detector or RIPPLESTREAM_DETECTOR",
};

pub(super) const DINOV2: Published = Published {
    name: "DINOv2-small",
    download: Download {
        url: "https://huggingface.co/facebook/dinov2-small/resolve/\
              ed25f3a31f01632728cabb09d1542f84ab7b0056/model.safetensors",
        max_bytes: 88_249_960,
        sha256: Some("ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"),
    },
    file: "dinov2-small/model.safetensors",
    advice: "get that file another way, and name its folder with --embedder or RIPPLESTREAM_EMBEDDER",
};

impl Published<'_> {
    /// Its place in the user's cache.
    pub fn path(&self) -> PathBuf {
        ripplestream_settings::cache_folder().join("models").join(self.file)
    }

    /// That place, once it is there and whole.
    pub fn fetch(&self, listener: &dyn Listener) -> Result<PathBuf> {
        self.fetch_to(&self.path(), listener)
    }

    /// Reads the user's own copy, given that or its folder.
    pub fn read_from(&self, path: &Path) -> Result<Vec<u8>> {
        let name = Path::new(self.file).file_name().unwrap_or_default();
        let path = if path.is_dir() { path.join(name) } else { path.into() };
        let bytes = description::read(&path)?;
        if !self.download.is_at(&path) {
            let (path, name, url) = (path.display(), self.name, self.download.url);
            return Err(Error::Model(format!(
                "{path}: this does not have the SHA-256 of {name}, which is at {url}"
            )));
        }
        Ok(bytes)
    }

    fn fetch_to(&self, path: &Path, listener: &dyn Listener) -> Result<PathBuf> {
        let Self { name, download, advice, .. } = self;
        if !download.is_at(path) {
            let megabytes = download.max_bytes / 1_000_000;
            listener.notice(&format!("downloading {name} ({megabytes} MB) to {}", path.display()));
            download.save(path, |progress| listener.download(progress)).map_err(|cause| match cause {
                ripplestream_fetch::Error::Cancelled => Error::Cancelled,
                _ => Error::Model(format!(
                    "{name} could not be downloaded from {} ({cause}); {advice}",
                    download.url
                )),
            })?;
        }
        Ok(path.into())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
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
        Published { download: Download { url: &url, max_bytes: 3, sha256: Some(ABC) }, ..SSD }
            .fetch_to(path, &())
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
