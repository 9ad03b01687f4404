//! The loaders, the generators and the download.

use std::fs;
use std::path::PathBuf;

use arrow_array::RecordBatch;
use numpy::{IntoPyArray, PyArray3, PyArrayMethods};
use pyo3::exceptions::PyFileNotFoundError;
use pyo3::prelude::*;
use ripplestream::video::Picture;
use ripplestream::{Error, Observer};
use ripplestream_datasets::footage::Street;
use ripplestream_datasets::{self as datasets, DownloadOptions, Drive, Frames, Label, Sensor, Set};
use serde_json::json;

use crate::arrow::Batches;
use crate::error::raise;
use crate::work;

pub fn add_to(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(read_sensors, module)?)?;
    module.add_function(wrap_pyfunction!(list_frames, module)?)?;
    module.add_function(wrap_pyfunction!(find_drive, module)?)?;
    module.add_function(wrap_pyfunction!(read_picture, module)?)?;
    module.add_function(wrap_pyfunction!(pump_rows, module)?)?;
    module.add_function(wrap_pyfunction!(street_frame, module)?)?;
    module.add_function(wrap_pyfunction!(download, module)?)
}

/// As [`work::run`], where a set that is absent is a `FileNotFoundError`.
fn run<T: Send>(
    py: Python,
    work: impl FnOnce(&dyn Observer) -> datasets::Result<T> + Send,
) -> PyResult<(T, Vec<String>)> {
    match work::run(py, |observer| Ok(work(observer)))? {
        (Ok(result), notices) => Ok((result, notices)),
        (Err(datasets::Error::Absent(message)), _) => {
            Err(PyFileNotFoundError::new_err(ripplestream::without_secrets(&message).into_owned()))
        }
        (Err(error), _) => Err(raise(error)),
    }
}

type NamedRows = Vec<(String, Batches)>;

/// The rows of the `first` of the `wanted` sensors, from so many `files` of each.
#[pyfunction]
fn read_sensors(
    py: Python,
    name: &str,
    path: Option<PathBuf>,
    wanted: Option<Vec<String>>,
    first: Option<usize>,
    files: Option<usize>,
) -> PyResult<(NamedRows, Vec<String>)> {
    run(py, |observer| {
        let mut sensors = name.parse::<Set>()?.sensors(path.as_deref())?;
        if let Some(wanted) = wanted {
            sensors = Sensor::choose(&sensors, &wanted)?;
        }
        sensors.truncate(first.unwrap_or(usize::MAX));
        sensors.iter_mut().for_each(|sensor| sensor.files.truncate(files.unwrap_or(usize::MAX)));
        observer.expect(sensors.iter().map(Sensor::bytes).sum());
        sensors.iter().map(|sensor| Ok((sensor.name.clone(), batches(sensor.read(observer)?)))).collect()
    })
}

fn batches(rows: RecordBatch) -> Batches {
    Batches { schema: rows.schema(), batches: vec![rows] }
}

/// The folder, its files, their times as text, and their labels as JSON.
type Listing = (PathBuf, Vec<PathBuf>, Option<Vec<String>>, String);

fn listing(frames: Frames, labels: Option<Vec<Vec<Label>>>) -> Listing {
    let times = frames.times.map(|times| times.iter().map(ToString::to_string).collect());
    let fields =
        |labels: Vec<Label>| Vec::from_iter(labels.into_iter().map(|it| (it.tracklet, it.label, it.bounds)));
    let labels = labels.map(|labels| Vec::from_iter(labels.into_iter().map(fields)));
    (frames.folder, frames.files, times, json!(labels).to_string())
}

#[pyfunction]
fn list_frames(py: Python, folder: PathBuf) -> PyResult<Listing> {
    Ok(run(py, |_| Ok(listing(Frames::open(&folder)?, None)))?.0)
}

#[pyfunction]
fn find_drive(py: Python, path: Option<PathBuf>, name: Option<String>, camera: u8) -> PyResult<Listing> {
    let (listing, _) = run(py, |_| {
        let drives = Drive::all(path.as_deref(), camera)?;
        let drive = name.map_or_else(|| Ok(drives[0].clone()), |name| Drive::choose(&drives, &name))?;
        Ok(listing(drive.frames()?, drive.labels()?))
    })?;
    Ok(listing)
}

#[pyfunction]
fn read_picture(py: Python, file: PathBuf) -> PyResult<Bound<PyArray3<u8>>> {
    let decode = || {
        let bytes = fs::read(&file).map_err(|source| Error::Io { path: file.clone(), source })?;
        let image = Picture::from_file(bytes.into()).and_then(|picture| picture.to_rgb());
        image.map_err(|error| Error::Data(format!("{}: {error}", file.display())))
    };
    let image = py.detach(decode).map_err(raise)?;
    image.to_vec().into_pyarray(py).reshape([image.height() as usize, image.width() as usize, 3])
}

#[pyfunction]
fn pump_rows(py: Python, number: u32, days: u16) -> Batches {
    batches(py.detach(|| datasets::series::pump(number, days)))
}

#[pyfunction]
fn street_frame(
    py: Python,
    seed: u64,
    width: u32,
    height: u32,
    number: u64,
) -> PyResult<Bound<PyArray3<u8>>> {
    let image = py.detach(|| Street::new(seed, width, height).frame(number));
    image.into_raw().into_pyarray(py).reshape([height as usize, width as usize, 3])
}

#[pyfunction]
fn download(
    py: Python,
    name: &str,
    data: Option<PathBuf>,
    url: Option<String>,
    force: bool,
) -> PyResult<(PathBuf, Vec<String>)> {
    let mut options = DownloadOptions::default();
    options.data = data;
    options.url = url;
    options.force = force;
    run(py, |observer| datasets::download(name.parse()?, &options, observer))
}
