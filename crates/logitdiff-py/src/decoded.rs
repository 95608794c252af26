//! A checkpoint's tensors, for a model that reads them as it needs them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use logitdiff_weights::Decoded;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::error::input_error;

#[pyclass(frozen, name = "Decoded")]
pub struct PyDecoded(Decoded);

#[pymethods]
impl PyDecoded {
    #[new]
    fn new(py: Python<'_>, model: PathBuf, checkpoint: Option<PathBuf>) -> PyResult<Self> {
        let decoded = py.detach(|| Decoded::open(&model, checkpoint.as_deref()));
        decoded.map(Self).map_err(input_error)
    }

    fn has_own_head(&self) -> bool {
        self.0.has_own_head()
    }

    fn tensors(&self) -> Vec<(&str, String, &[usize])> {
        let tensors = self.0.tensors();
        tensors
            .map(|(name, element, shape)| (name, element.to_string(), shape))
            .collect()
    }

    fn activation_blocks(&self) -> BTreeMap<&str, usize> {
        self.0.activation_blocks()
    }

    fn read<'py>(&self, py: Python<'py>, name: &str, start: usize, end: usize) -> PyResult<Bound<'py, PyByteArray>> {
        let part = py.detach(|| self.0.read(name, start..end)).map_err(input_error)?;
        PyByteArray::new_with(py, part.count() * part.element().size(), |bytes| {
            part.read_into(bytes).map_err(input_error)
        })
    }
}
