//! Runs from paths, from arrays and from readers written in Python.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use logitdiff_core::internal::{ReadOptions, append, excerpts, open_storage, run_from_tensors, state_rows, token_ids};
use logitdiff_core::{Error, Run};
use logitdiff_files::storage::Storage;
use logitdiff_files::tensor::{Element, Tensor, Tensors};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyDict;

use crate::dump::PyDump;
use crate::error::input_error;
use crate::interrupt::interruptible;

#[pyclass(frozen, from_py_object, name = "Run")]
#[derive(Clone)]
pub struct PyRun(pub Run);

#[pymethods]
impl PyRun {
    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        interruptible(py, |_| Run::open(path).map(Self))
    }

    #[staticmethod]
    fn from_arrays(name: &str, arrays: Bound<'_, PyDict>, metadata: BTreeMap<String, String>) -> PyResult<Self> {
        let mut tensors = Tensors {
            metadata,
            ..Tensors::default()
        };
        for (key, value) in arrays {
            let (array, dtype): (Bound<'_, PyAny>, String) = value.extract()?;
            tensors.push(key.extract()?, view(name, &array, &dtype)?);
        }
        run_from_tensors(name, tensors, &ReadOptions::default())
            .map(Self)
            .map_err(input_error)
    }

    #[staticmethod]
    fn from_reader(py: Python<'_>, name: String, size: u64, read: Py<PyAny>, select: Option<String>) -> PyResult<Self> {
        let storage = Arc::new(Reader { size, read });
        interruptible(py, move |_| {
            open_storage(&name, storage, &ReadOptions { select }).map(Self)
        })
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, name: String, contents: Vec<u8>) -> PyResult<Self> {
        interruptible(py, move |_| {
            open_storage(&name, Arc::new(contents), &ReadOptions::default()).map(Self)
        })
    }

    fn named(&self, name: String) -> Self {
        Self(Run { name, ..self.0.clone() })
    }

    fn tokens(&self) -> PyResult<Vec<Vec<u32>>> {
        token_ids(&self.0).map_err(input_error)
    }

    /// For each sequence its first position, its number of columns, and its ids and values as native bytes.
    #[allow(clippy::type_complexity)]
    fn excerpts(&self, py: Python<'_>, vocabulary: usize) -> PyResult<Vec<(usize, usize, Vec<u8>, Vec<u8>)>> {
        let excerpts = py.detach(|| excerpts(&self.0, vocabulary)).map_err(input_error)?;
        let as_bytes = excerpts.into_iter().map(|excerpt| {
            let ids = excerpt.ids.iter().flat_map(|id| id.to_ne_bytes()).collect();
            (
                excerpt.first_position,
                excerpt.columns,
                ids,
                float_bytes(&excerpt.values),
            )
        });
        Ok(as_bytes.collect())
    }

    fn state(&self, py: Python<'_>, sequence: usize, name: &str) -> PyResult<Option<Vec<u8>>> {
        Ok(py
            .detach(|| state_rows(&self.0, sequence, name))
            .map_err(input_error)?
            .as_deref()
            .map(float_bytes))
    }

    fn dump(&self, sequence: usize) -> Option<PyDump> {
        self.0
            .dump_of(sequence)
            .map(|(dump, place)| PyDump(Arc::clone(dump), place))
    }

    #[staticmethod]
    fn join(name: &str, parts: Vec<Self>) -> PyResult<Self> {
        let mut whole = Run {
            name: name.to_owned(),
            ..Run::default()
        };
        let joined = parts.into_iter().try_for_each(|part| append(&mut whole, part.0));
        joined
            .map(|()| Self(whole))
            .map_err(|error| input_error(error.in_file(name)))
    }
}

fn float_bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_ne_bytes()).collect()
}

/// Borrows the memory of a numpy array whose elements are of the type `dtype`.
pub fn view(name: &str, array: &Bound<'_, PyAny>, dtype: &str) -> PyResult<Tensor> {
    let element = Element::from_name(dtype);
    assert_eq!(
        element.size(),
        array.getattr("itemsize")?.extract::<usize>()?,
        "the size of {dtype}"
    );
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
        let fill = |py: Python<'_>| {
            let reply = self
                .read
                .call1(py, (offset, out.len()))
                .and_then(|reply| Ok(reply.extract::<PyBackedBytes>(py)?));
            let bytes = reply.map_err(|error| {
                let cause = error.value(py).to_string();
                io::Error::other(Error::new(cause, "Check the path and your access to the store."))
            })?;
            out.copy_from_slice(bytes.get(..out.len()).ok_or(ErrorKind::UnexpectedEof)?);
            Ok(())
        };
        // Interrupted work can outlive the interpreter.
        Python::try_attach(fill).unwrap_or_else(|| Err(ErrorKind::BrokenPipe.into()))
    }
}
