//! Finding and starting ONNX Runtime, which is loaded when it is first needed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use ort::environment::Environment;
use ort::logging::LogLevel;

use crate::{Error, Result};

const ADVICE: &str = "install it with `pip install onnxruntime`, or set ORT_DYLIB_PATH to its library";

static PACKAGE: OnceLock<PathBuf> = OnceLock::new();

/// Names the folder of the `onnxruntime` Python package whose library the models are to use, unless
/// `ORT_DYLIB_PATH` names another. Only the first call counts.
pub fn use_runtime(package: PathBuf) {
    let _ = PACKAGE.set(package);
}

/// A process may only ever have one environment. A failure is not kept, so that a notebook can install the
/// runtime and try again.
pub(super) fn environment() -> Result<&'static Environment> {
    static ENVIRONMENT: OnceLock<Result<Environment>> = OnceLock::new();
    let started = match ENVIRONMENT.get() {
        Some(started) => started,
        None => {
            let missing = || Error::Model(format!("a model needs ONNX Runtime; {ADVICE}"));
            let library = find_library().ok_or_else(missing)?;
            ENVIRONMENT.get_or_init(|| start(&library))
        }
    };
    started.as_ref().map_err(Error::clone)
}

fn start(library: &Path) -> Result<Environment> {
    let failed = |cause: String| {
        Error::Model(format!("ONNX Runtime cannot be loaded from {} ({cause}); {ADVICE}", library.display()))
    };
    let builder = ort::init_from(library).map_err(|error| failed(error.to_string()))?;
    let environment = builder.with_telemetry(false).build().map_err(|error| failed(error.to_string()))?;
    environment.set_log_level(LogLevel::Fatal);
    Ok(environment)
}

fn find_library() -> Option<PathBuf> {
    let named = env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()).map(PathBuf::from);
    named
        .or_else(|| library_in(PACKAGE.get()?))
        .or_else(|| library_in(&package_beside_program()?))
        .or_else(|| library_in(&package_of_python()?))
}

fn library_in(package: &Path) -> Option<PathBuf> {
    let is_library = |name: &str| name.starts_with("libonnxruntime.") || name == "onnxruntime.dll";
    children(&package.join("capi"))
        .find(|path| path.file_name().and_then(|name| name.to_str()).is_some_and(is_library))
}

/// The package in the virtual environment whose `bin` holds this program.
fn package_beside_program() -> Option<PathBuf> {
    let libraries = env::current_exe().ok()?.parent()?.with_file_name("lib");
    children(&libraries).map(|python| python.join("site-packages/onnxruntime")).find(|path| path.is_dir())
}

/// The package that `python3` would import. The current folder is left off its search path.
fn package_of_python() -> Option<PathBuf> {
    let script = "import sys; sys.path = [p for p in sys.path if p]; import importlib.util as u; \
                  print(u.find_spec('onnxruntime').submodule_search_locations[0])";
    let output = Command::new("python3").args(["-c", script]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end().into())
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
