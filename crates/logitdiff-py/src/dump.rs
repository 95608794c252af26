//! A run's activations, for the search for the first wrong op.

use std::sync::Arc;

use logitdiff_core::internal::{self, Dump, layer_in_name};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::error::input_error;

/// One sequence of a call, given by its place in that call.
#[pyclass(frozen, name = "Dump")]
pub struct PyDump(pub Arc<Dump>, pub usize);

#[pymethods]
impl PyDump {
    /// Each tensor's name, the layer in that name, its shape and its dtype.
    fn tensors(&self) -> Vec<(&str, Option<usize>, &[usize], String)> {
        let mut tensors = Vec::new();
        for (name, tensor) in &self.0.tensors {
            tensors.push((
                &**name,
                layer_in_name(name),
                tensor.shape(),
                tensor.element().to_string(),
            ));
        }
        tensors
    }

    fn is_in_order(&self) -> bool {
        self.0.is_in_order
    }

    /// The call's rows and columns of tokens, and the sequence's own row and columns.
    fn grid(&self) -> (usize, usize, usize, &[usize]) {
        let span = &self.0.spans[self.1];
        (self.0.batch, self.0.length, span.row, &span.columns)
    }

    /// All values of one tensor, as the bytes of float32.
    fn read<'py>(&self, py: Python<'py>, tensor: usize) -> PyResult<Bound<'py, PyByteArray>> {
        let values = py.detach(|| self.0.tensors[tensor].1.floats()).map_err(input_error)?;
        Ok(PyByteArray::new(py, bytemuck::cast_slice(&values)))
    }
}

/// The rows, heads and channels in which the error stands out.
#[pyfunction]
pub fn wrong_places(by_row: Vec<f32>, by_channel: Vec<f32>, head_size: Option<usize>) -> [Vec<usize>; 3] {
    let places = internal::wrong_places(&by_row, &by_channel, head_size);
    [places.rows, places.heads, places.channels]
}
