//! Rows to and from Python through Arrow's C stream interface, without a copy.

use std::ffi::CStr;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::SchemaRef;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::raise;

const CAPSULE: &CStr = c"arrow_array_stream";

/// Takes the stream of anything that has `__arrow_c_stream__`.
#[allow(unsafe_code, reason = "the interface hands over a C struct")]
pub fn import(table: &Bound<PyAny>) -> PyResult<RecordBatchStreamReader> {
    let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(CAPSULE))?.cast();
    // SAFETY: Arrow's PyCapsule interface says that a capsule of this name holds a valid stream, which the
    // consumer may move out. The capsule outlives the call.
    unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr()) }.map_err(raise)
}

/// Rows that `pyarrow.table` accepts.
#[pyclass(frozen)]
pub struct Batches {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

#[pymethods]
impl Batches {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface lets a producer ignore the request.
        drop(requested_schema);
        let reader = RecordBatchIterator::new(self.batches.clone().into_iter().map(Ok), self.schema.clone());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), CAPSULE)
    }
}
