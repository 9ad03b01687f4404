//! Frames in and out.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use numpy::{IntoPyArray, PyArray1, PyArray3, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray3};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator};
use ripplestream::video::{self, Annotation, Footage, Frames, Object, Picture};
use ripplestream::{Error, Observer, Result};

use crate::error::raise;
use crate::options::{parse, read, read_without};
use crate::store::Store;
use crate::work::{self, Caller};

/// Says where the `onnxruntime` package is.
#[pyfunction]
pub fn use_runtime(package: PathBuf) {
    video::use_runtime(package);
}

#[derive(FromPyObject)]
pub enum Origin {
    Path(PathBuf),
    Arrays(Py<PyIterator>),
    /// With how many there are.
    Counted(Py<PyIterator>, usize),
}

pub fn footage<'a>(origin: Origin, annotations: Option<Py<PyIterator>>, caller: &'a Caller) -> Footage<'a> {
    let footage = match origin {
        Origin::Path(path) => Footage::path(path),
        Origin::Arrays(arrays) => {
            // Progress is counted in bytes, and the first frame is taken for the size of all.
            let mut count = Python::attach(|py| arrays.bind(py).size_hint().0 as u64);
            Footage::pictures(pull(arrays, caller, picture).inspect(move |picture| {
                let bytes = picture.as_ref().map_or(0, |picture| 3 * picture.pixels() as u64);
                caller.expect(bytes.saturating_mul(std::mem::take(&mut count)));
            }))
        }
        Origin::Counted(arrays, count) => {
            let mut pictures = pull(arrays, caller, picture);
            let lacking = || Err(Error::Data("there are fewer frames than their len() says".into()));
            Footage::pictures((0..count).map(move |_| pictures.next().unwrap_or_else(lacking)))
        }
    };
    match annotations {
        Some(annotations) => footage.annotated(pull(annotations, caller, annotation)),
        None => footage,
    }
}

/// A Python iterator's items, converted.
fn pull<T>(
    items: Py<PyIterator>,
    caller: &Caller,
    convert: fn(Bound<PyAny>) -> PyResult<T>,
) -> impl Iterator<Item = Result<T>> {
    std::iter::from_fn(move || {
        caller.call(|py| items.bind(py).clone().next().transpose()?.map(convert).transpose()).transpose()
    })
}

pub fn picture(array: Bound<PyAny>) -> PyResult<Picture> {
    let array: PyReadonlyArray3<u8> = array.extract()?;
    let (height, width, _) = array.as_array().dim();
    let [width, height] = [width, height].map(|side| side.try_into().unwrap_or(u32::MAX));
    Picture::from_rgb(width, height, array.to_vec()?).map_err(raise)
}

fn annotation(fields: Bound<PyAny>) -> PyResult<Annotation> {
    type Objects = Vec<(String, f32, Option<[f32; 4]>)>;
    let (objects, embedding, seconds): (Option<Objects>, Option<PyReadonlyArray1<f32>>, _) =
        fields.extract()?;
    let object = |(label, score, bounds)| Object { label, score, bounds };
    let mut annotation = Annotation::default();
    annotation.objects = objects.map(|objects| objects.into_iter().map(object).collect());
    annotation.embedding = embedding.map(|embedding| embedding.as_array().to_vec());
    annotation.seconds = seconds;
    Ok(annotation)
}

/// Each frame's link and change, and the notices.
type Decisions<'py> = (Bound<'py, PyArray1<i64>>, Bound<'py, PyArray1<f32>>, Vec<String>);

#[pyfunction]
pub fn dedup_frames<'py>(
    origin: Origin,
    annotations: Option<Py<PyIterator>>,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Decisions<'py>> {
    let py = keywords.py();
    let options = read_without(keywords, &["crf", "start", "keep_exact", "share_with"])?;
    let (result, notices) =
        work::run_here(py, |caller| video::dedup(footage(origin, annotations, caller), &options, caller))?;
    let links = PyArray1::from_iter(py, result.links.into_iter().map(|link| link as i64));
    Ok((links, result.changes.into_pyarray(py), notices))
}

#[pyfunction]
pub fn write_video(
    store: &Store,
    stream: &str,
    origin: Origin,
    annotations: Option<Py<PyIterator>>,
    mode: &Bound<PyAny>,
    keywords: &Bound<PyDict>,
) -> PyResult<String> {
    let mode = parse(mode)?;
    let options = read(keywords)?;
    store.write_here(keywords.py(), |store, caller| {
        video::write(store, stream, footage(origin, annotations, caller), mode, &options, caller)
    })
}

/// Yields each frame's seconds and pixels.
#[pyclass(frozen)]
pub struct FrameReader(pub Mutex<Frames>);

#[pymethods]
impl FrameReader {
    #[new]
    fn new(
        py: Python,
        store: &Store,
        stream: &str,
        start: Option<&str>,
        stop: Option<&str>,
        exact: bool,
    ) -> PyResult<Self> {
        let open = if exact { Frames::exact } else { Frames::new };
        let frames = py.detach(|| store.read(|store| open(store.stream(stream)?, start, stop)));
        Ok(Self(Mutex::new(frames.map_err(raise)?)))
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<(f64, Bound<'py, PyArray3<u8>>)>> {
        let decode = || {
            let frame = self.0.lock().unwrap_or_else(PoisonError::into_inner).next().transpose()?;
            frame.map(|frame| Ok::<_, Error>((frame.time, frame.picture.to_rgb()?))).transpose()
        };
        let Some((nanoseconds, image)) = py.detach(decode).map_err(raise)? else { return Ok(None) };
        let shape = [image.height() as usize, image.width() as usize, 3];
        let pixels = std::sync::Arc::unwrap_or_clone(image).into_raw();
        Ok(Some((nanoseconds as f64 / 1e9, pixels.into_pyarray(py).reshape(shape)?)))
    }
}
