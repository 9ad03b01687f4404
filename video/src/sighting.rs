//! A frame's objects, which the detector is asked for only once a decision needs them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::{Detector, Object, Request, Result};

/// The objects of a frame, or of some frames in a row that look the same. Clones share what is found out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sighting(Arc<Mutex<State>>);

#[derive(Debug, Serialize, Deserialize)]
struct State {
    /// Faint detections are included. While there is a request too, they are only a worker's word.
    objects: Option<Vec<Object>>,
    /// The encoded [`Request`], until it has an answer that is trusted.
    request: Option<Arc<[u8]>>,
}

impl Sighting {
    pub(crate) fn of(objects: Vec<Object>) -> Self {
        Self(Arc::new(Mutex::new(State { objects: Some(objects), request: None })))
    }

    pub(crate) fn asking(request: Vec<u8>) -> Self {
        Self(Arc::new(Mutex::new(State { objects: None, request: Some(request.into()) })))
    }

    /// The objects, if a model or the caller has told of them.
    pub fn objects(&self) -> Option<Vec<Object>> {
        self.state().objects.clone()
    }

    /// Whether they are only a worker's word.
    pub fn is_hearsay(&self) -> bool {
        let state = self.state();
        state.objects.is_some() && state.request.is_some()
    }

    pub(crate) fn request(&self) -> Option<Arc<[u8]>> {
        self.state().request.clone()
    }

    pub(crate) fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Takes the answer to its request, unless it has a better one by now.
    pub(crate) fn hear(&self, objects: Vec<Object>, is_trusted: bool) {
        let mut state = self.state();
        if state.request.is_some() {
            *state = State { objects: Some(objects), request: state.request.take().filter(|_| !is_trusted) };
        }
    }

    /// Runs the detector, unless the objects are certain.
    pub(crate) fn settle(&self, detector: Option<&Detector>) -> Result<Vec<Object>> {
        if let Some(request) = self.request() {
            self.hear(Request::decode(&request)?.objects(detector)?, true);
        }
        Ok(self.objects().unwrap_or_default())
    }

    pub(crate) fn bytes(&self) -> usize {
        let state = self.state();
        let objects = state.objects.iter().flatten().map(|object| size_of::<Object>() + object.label.len());
        objects.sum::<usize>() + state.request.as_ref().map_or(0, |request| request.len())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
