//! What only tests and benchmarks need: servers on loopback, and finding the real data and the model.
//!
//! Where one is absent the test prints why and returns early, except under `CI=true`, where it fails.

pub mod line;
pub mod nats;
pub mod proxy;
pub mod replicas;
pub mod servers;

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;

/// The folder of the data set with this name, under `RIPPLESTREAM_DATA`.
pub fn data(name: &str) -> Option<PathBuf> {
    let folder = env::var_os("RIPPLESTREAM_DATA").map(|root| PathBuf::from(root).join(name));
    require(folder, &format!("RIPPLESTREAM_DATA does not name a folder with {name} in it"))
}

/// The model that `RIPPLESTREAM_DETECTOR` names.
pub fn detector() -> Option<PathBuf> {
    require(
        env::var_os("RIPPLESTREAM_DETECTOR").map(PathBuf::from),
        "RIPPLESTREAM_DETECTOR does not name a model",
    )
}

/// A program that a test runs, such as a server.
pub fn program(name: &str) -> Option<PathBuf> {
    require(servers::find_program(name), &format!("{name} is not installed; `make servers` installs it"))
}

/// The `python3` on the path, if it has these packages.
pub fn python(packages: &[&str]) -> Option<PathBuf> {
    let look = "import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))";
    let has_them = |python: &PathBuf| {
        Command::new(python).args(["-c", look]).args(packages).status().is_ok_and(|status| status.success())
    };
    require(
        servers::find_program("python3").filter(has_them),
        &format!("python3 lacks one of {packages:?}; `make setup` installs them"),
    )
}

/// Says why a test ends early. Only what no machine can be made to install, such as a privilege, is skipped this way.
pub fn skip(reason: &str) {
    // Unlike `eprintln!`, this gets past the test harness, which hides the output of tests that pass.
    let _ = writeln!(io::stderr(), "skipped {}: {reason}", std::thread::current().name().unwrap_or("a test"));
}

fn require(path: Option<PathBuf>, reason: &str) -> Option<PathBuf> {
    let path = path.filter(|path| path.exists());
    if path.is_none() {
        assert!(env::var("CI").as_deref() != Ok("true"), "{reason}");
        skip(reason);
    }
    path
}
