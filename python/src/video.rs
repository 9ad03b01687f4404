//! Frames in and out.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use numpy::{IntoPyArray, PyArray1, PyArray3, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray3};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator};
use ripplestream::video::{self, Annotation, Footage, Frames, Object, Picture};
use ripplestream::{Error, Observer, Result};

use crate::cluster;
use crate::error::raise;
use crate::options::{apply, mode, parse, several};
use crate::store::Store;
use crate::work::{self, Caller};

pub fn set_video(options: &mut video::Options, name: &str, value: &Bound<PyAny>) -> PyResult<bool> {
    let rule = &mut options.rule;
    match name {
        "preset" => rule.preset = parse(value)?,
        "block_limit" => rule.block_limit = Some(value.extract()?),
        "threshold" => rule.threshold = Some(value.extract()?),
        "mask" => rule.masks = masks(value)?,
        "max_age" => rule.max_age = Some(value.extract()?),
        "embedding_model" => rule.embedding_model = Some(value.extract()?),
        "score" => rule.score = value.extract()?,
        "score_margin" => rule.score_margin = value.extract()?,
        "classes" => rule.classes = several(value)?,
        "match_counts" => rule.match_counts = value.is_truthy()?,
        "always_keep" => rule.always_keep = several(value)?,
        "detector" => options.detector = Some(value.extract()?),
        "annotations" => options.annotations = Some(value.extract()?),
        "fps" => options.fps = Some(value.extract()?),
        "video_memory" => options.memory = value.extract()?,
        _ => return Ok(false),
    }
    Ok(true)
}

/// The settings of [`set_video`], and where the frames are measured.
fn set_offloaded_video(options: &mut video::Options, name: &str, value: &Bound<PyAny>) -> PyResult<bool> {
    match name {
        "cluster" => options.cluster = Some(parse(value)?),
        "policy" => options.policies = cluster::policies(value)?,
        "plan" => options.plan = Some(cluster::plan(value)?),
        "trust_workers" => options.trust_workers = value.is_truthy()?,
        _ => return set_video(options, name, value),
    }
    Ok(true)
}

/// The settings of [`set_offloaded_video`], and those that only a store has a use for.
pub fn set_stored_video(options: &mut video::Options, name: &str, value: &Bound<PyAny>) -> PyResult<bool> {
    match name {
        "crf" => options.choose_crf(value.extract()?),
        "start" => options.start = Some(value.str()?.to_cow()?.into()),
        "keep_exact" => options.keep_exact = value.is_truthy()?,
        "share_with" => options.share_with = several(value)?,
        _ => return set_offloaded_video(options, name, value),
    }
    Ok(true)
}

pub fn set_export(options: &mut video::ExportOptions, name: &str, value: &Bound<PyAny>) -> PyResult<bool> {
    match name {
        "files" => options.files = value.is_truthy()?,
        "representatives" => options.representatives = value.is_truthy()?,
        "detector" => options.detector = Some(value.extract()?),
        "smooth" => options.smooth = value.is_truthy()?,
        "no_sound" => options.no_sound = value.is_truthy()?,
        "crf" => options.crf = Some(value.extract()?),
        _ => return Ok(false),
    }
    Ok(true)
}

/// One `(x, y, width, height)`, or several.
fn masks(value: &Bound<PyAny>) -> PyResult<Vec<video::Mask>> {
    let masks = value.extract().map(|one| vec![one]).or_else(|_| several::<[u32; 4]>(value))?;
    Ok(masks.into_iter().map(|[x, y, width, height]| video::Mask { x, y, width, height }).collect())
}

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

fn picture(array: Bound<PyAny>) -> PyResult<Picture> {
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
    let (py, mut options) = (keywords.py(), video::Options::default());
    apply(keywords, |name, value| set_offloaded_video(&mut options, name, value))?;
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
    mode_name: &str,
    keywords: &Bound<PyDict>,
) -> PyResult<String> {
    let (mode, mut options) = (mode(mode_name)?, video::Options::default());
    apply(keywords, |name, value| set_stored_video(&mut options, name, value))?;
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
