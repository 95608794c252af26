//! The library's errors as Python's.

use logitdiff_files::Spelling;
use pyo3::prelude::*;

pyo3::import_exception!(logitdiff._errors, InputError);

pub fn input_error(error: logitdiff_core::Error) -> PyErr {
    InputError::new_err(error.spelled(Spelling::Python))
}
