//! Files that Python writes: whole or not at all, and tensors piece by piece.

use std::collections::BTreeMap;
use std::path::PathBuf;

use logitdiff_core::internal::run_metadata;
use logitdiff_files::atomic::AtomicFile;
use logitdiff_files::formats::TensorWriter;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::input_error;
use crate::run::view;

/// It holds nothing once it is committed or discarded.
#[pyclass(name = "AtomicFile")]
pub struct PyAtomicFile(Option<AtomicFile>);

#[pymethods]
impl PyAtomicFile {
    #[new]
    fn new(path: PathBuf) -> PyResult<Self> {
        Ok(Self(Some(AtomicFile::create_regular(path).map_err(input_error)?)))
    }

    fn unfinished_path(&mut self) -> PyResult<PathBuf> {
        Ok(self.open_file()?.unfinished_path().to_owned())
    }

    fn write(&mut self, bytes: &[u8]) -> PyResult<()> {
        self.open_file()?.append(bytes).map_err(input_error)
    }

    fn commit(&mut self, py: Python<'_>) -> PyResult<()> {
        let file = self.0.take().ok_or_else(closed)?;
        py.detach(|| file.commit()).map_err(input_error)
    }

    fn discard(&mut self) {
        self.0 = None;
    }
}

impl PyAtomicFile {
    fn open_file(&mut self) -> PyResult<&mut AtomicFile> {
        self.0.as_mut().ok_or_else(closed)
    }
}

fn closed() -> PyErr {
    PyValueError::new_err("the file is closed")
}

/// Writes a run's tensors to a file.
#[pyclass(name = "TensorWriter")]
pub struct PyTensorWriter {
    file: Py<PyAtomicFile>,
    writer: TensorWriter,
}

#[pymethods]
impl PyTensorWriter {
    #[new]
    fn new(file: Py<PyAtomicFile>, names: Vec<String>, provenance: BTreeMap<String, String>) -> Self {
        Self {
            file,
            writer: TensorWriter::new(&names, &run_metadata(provenance)),
        }
    }

    fn append(
        &mut self,
        py: Python<'_>,
        name: &str,
        piece: (Bound<'_, PyAny>, String),
        whole_shape: Vec<usize>,
    ) -> PyResult<()> {
        let (array, dtype) = piece;
        let piece = view(name, &array, &dtype)?;
        let mut file = self.file.borrow_mut(py);
        let file = file.open_file()?;
        py.detach(|| self.writer.append(file, name, &piece, &whole_shape))
            .map_err(input_error)
    }

    fn put_rows(
        &mut self,
        py: Python<'_>,
        name: &str,
        rows: (Bound<'_, PyAny>, String),
        whole_shape: [usize; 2],
        first_row: usize,
    ) -> PyResult<()> {
        let rows = view(name, &rows.0, &rows.1)?;
        let offset = (first_row * whole_shape[1] * rows.element().size()) as u64;
        let mut file = self.file.borrow_mut(py);
        let file = file.open_file()?;
        py.detach(|| self.writer.put(file, name, &rows, &whole_shape, offset))
            .map_err(input_error)
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        self.writer
            .finish(self.file.borrow_mut(py).open_file()?)
            .map_err(input_error)
    }
}
