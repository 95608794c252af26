//! A run's activations, for the search for the first wrong op.

use std::sync::Arc;

use logitdiff_core::internal::{
    self, Dump, OwnState, is_named_as_a_copy, is_named_as_an_input, layer_in_name, name_in_any_layer,
};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::error::input_error;

/// One sequence of a call, given by its place in that call.
#[pyclass(frozen, name = "Dump")]
pub struct PyDump(pub Arc<Dump>, pub usize);

/// One tensor of a dump, with what its name says.
#[pyclass(frozen, get_all)]
pub struct DumpedTensor {
    name: String,
    shape: Vec<usize>,
    dtype: String,
    layer: Option<usize>,
    name_in_any_layer: String,
    is_named_as_a_copy_or_input: bool,
    /// Whether it is `layers.N`, under which `capture` stores a block's output once more.
    is_a_whole_block: bool,
}

#[pymethods]
impl PyDump {
    fn tensors(&self) -> Vec<DumpedTensor> {
        let mut tensors = Vec::new();
        for (name, tensor) in &self.0.tensors {
            tensors.push(DumpedTensor {
                name: name.clone(),
                shape: tensor.shape().to_vec(),
                dtype: tensor.element().to_string(),
                layer: layer_in_name(name),
                name_in_any_layer: name_in_any_layer(name),
                is_named_as_a_copy_or_input: is_named_as_a_copy(name) || is_named_as_an_input(name),
                is_a_whole_block: OwnState::of(name) == Some(OwnState::Block),
            });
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
