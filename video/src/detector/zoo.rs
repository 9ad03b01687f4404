//! Fetching the ONNX Model Zoo's detector.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use ripplestream_fetch::Download;

use crate::{Error, Notice, Result};

const ZOO: Download = Download {
    url: "https://huggingface.co/onnxmodelzoo/ssd_mobilenet_v1_12/resolve/\
          019281f3fcb151a90e491f3b2f0273f9f31bd6be/ssd_mobilenet_v1_12.onnx",
    max_bytes: 29_461_455,
    sha256: Some("b8fba5e404077d4048d27fcd1667e85e27e192eb9bf51e696c46a3acd7d21058"),
};

/// The model's place in the user's cache, once it is there and whole.
pub(super) fn model(notice: Notice) -> Result<PathBuf> {
    fetch(&ZOO, &ripplestream_settings::cache_folder().join("models/ssd_mobilenet_v1_12.onnx"), notice)
}

fn fetch(model: &Download, path: &Path, notice: Notice) -> Result<PathBuf> {
    if !model.is_at(path) {
        notice(&format!(
            "downloading the detector ({} MB) to {}",
            model.max_bytes / 1_000_000,
            path.display()
        ));
        model.save(path, |_| ControlFlow::Continue(())).map_err(|cause| {
            Error::Detector(format!(
                "the detector could not be downloaded from {} ({cause}); get an SSD-MobileNet ONNX file \
                 another way, and name it with --detector or RIPPLESTREAM_DETECTOR",
                model.url
            ))
        })?;
    }
    Ok(path.into())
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
        super::fetch(&Download { url: &url, max_bytes: 3, sha256: Some(ABC) }, path, &|_| ())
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
