//! Runs from paths, from arrays and from readers written in Python.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use logitdiff_core::Run;
use logitdiff_core::internal::{Element, ReadOptions, Storage, Tensor, Tensors, open_storage, run_from_tensors};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::input_error;

#[pyclass(frozen, name = "Run")]
pub struct PyRun(pub Run);

#[pymethods]
impl PyRun {
    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| Run::open(path)).map(Self).map_err(input_error)
    }

    #[staticmethod]
    fn from_arrays(
        name: &str,
        arrays: BTreeMap<String, (Bound<'_, PyAny>, String)>,
        metadata: BTreeMap<String, String>,
    ) -> PyResult<Self> {
        let views = arrays.into_iter().map(|(key, (array, dtype))| Ok((key, view(name, &array, &dtype)?)));
        let tensors = Tensors { views: views.collect::<PyResult<_>>()?, metadata };
        run_from_tensors(name, tensors, &ReadOptions::default()).map(Self).map_err(input_error)
    }

    #[staticmethod]
    fn from_reader(py: Python<'_>, name: &str, size: u64, read: Py<PyAny>, select: Option<String>) -> PyResult<Self> {
        let storage = Arc::new(Reader { size, read });
        py.detach(|| open_storage(name, storage, &ReadOptions { select })).map(Self).map_err(input_error)
    }
}

/// Borrows the memory of a numpy array whose elements are of the type `dtype`.
fn view(name: &str, array: &Bound<'_, PyAny>, dtype: &str) -> PyResult<Tensor> {
    let element = Element::from_name(dtype);
    assert_eq!(element.size(), array.getattr("itemsize")?.extract::<usize>()?, "the size of {dtype}");
    let (address, _read_only): (usize, bool) = array.getattr("__array_interface__")?.get_item("data")?.extract()?;
    let shape: Vec<usize> = array.getattr("shape")?.extract()?;
    let strides: Vec<isize> = array.getattr("strides")?.extract()?;
    let owner = Arc::new(array.clone().unbind());
    // SAFETY: numpy vouches for the address, the shape and the strides, and neither frees nor resizes an array that is
    // referred to. That nobody writes to it during the call is a documented condition of `compare`.
    unsafe { Tensor::from_foreign(name, address as *const u8, element, &shape, &strides, owner) }.map_err(input_error)
}

/// Bytes that come from the Python function `read(offset, length)`.
struct Reader {
    size: u64,
    read: Py<PyAny>,
}

impl Storage for Reader {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        Python::attach(|py| {
            let reply =
                self.read.bind(py).call1((offset, out.len())).and_then(|reply| Ok(reply.cast_into::<PyBytes>()?));
            let bytes = reply.map_err(|error| io::Error::other(error.to_string()))?;
            out.copy_from_slice(bytes.as_bytes().get(..out.len()).ok_or(ErrorKind::UnexpectedEof)?);
            Ok(())
        })
    }
}
