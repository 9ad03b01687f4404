//! Checks FFmpeg's release, and lists its functions for `src/av/loader.rs`.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

const LIBRARIES: [&str; 4] = ["libavcodec", "libavformat", "libavutil", "libswscale"];
/// That of FFmpeg 5.1, which brought the channel layouts that we store.
const OLDEST_AVCODEC: &str = "59.37";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rustc-check-cfg=cfg(loads_ffmpeg)");
    let mut search = pkg_config::Config::new();
    if search.cargo_metadata(false).atleast_version(OLDEST_AVCODEC).probe("libavcodec").is_err() {
        println!(
            "cargo::error=video needs the headers of FFmpeg 5.1 or later, and pkg-config finds none. Ubuntu 22.04's \
             are too old. Name a newer FFmpeg's in PKG_CONFIG_PATH, or build without the feature `video`."
        );
    } else if env::var("TARGET")? == "x86_64-unknown-linux-gnu" {
        let mut stubs = String::new();
        for library in LIBRARIES {
            stubs.extend(functions_of(library)?.iter().map(|name| format!("ffmpeg_stub {name}\n")));
        }
        fs::write(Path::new(&env::var("OUT_DIR")?).join("stubs.s"), stubs)?;
        println!("cargo::rustc-cfg=loads_ffmpeg");
    }
    Ok(())
}

fn functions_of(library: &str) -> Result<Vec<String>, Box<dyn Error>> {
    let file = format!("{}/{library}.so", pkg_config::get_variable(library, "libdir")?);
    println!("cargo::rerun-if-changed={file}");
    let listing = Command::new("nm").args(["--dynamic", "--format=posix", &file]).output()?.stdout;
    let function = |line: &str| Some(line.split_once(" T ")?.0.split('@').next()?.to_owned());
    let functions = String::from_utf8(listing)?.lines().filter_map(function).collect::<Vec<_>>();
    Ok(functions.into_iter().filter(|name| name.starts_with("av") || name.starts_with("sws_")).collect())
}
