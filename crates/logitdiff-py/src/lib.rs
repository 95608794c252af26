//! `logitdiff._native`: converts between Python's objects and the library's. It computes nothing.

mod caller;
mod decoded;
mod detokenizer;
mod dump;
mod error;
mod flows;
mod function;
mod host;
mod interrupt;
mod judging;
mod report;
mod rollouts;
mod run;
mod sources;
mod writing;

use std::collections::BTreeMap;
use std::ffi::OsString;

use logitdiff_core::internal;
use pyo3::prelude::*;

#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> i32 {
    py.detach(|| logitdiff::run(arguments))
}

#[pyfunction]
fn field_aliases() -> BTreeMap<String, &'static str> {
    internal::field_aliases()
}

#[pymodule]
mod _native {
    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const VECTORS: [&str; 4] = super::internal::VECTORS;

    #[pymodule_export]
    use crate::caller::PyLogProgress;
    #[pymodule_export]
    use crate::decoded::PyDecoded;
    #[pymodule_export]
    use crate::detokenizer::{Detokenizer, TokenEntry, Vocabulary};
    #[pymodule_export]
    use crate::dump::{DumpedTensor, PyDump, wrong_places};
    #[pymodule_export]
    use crate::flows::{chat, check, compare, diagnose, record, trusted_runs, twin, weights};
    #[pymodule_export]
    use crate::judging::{conclude, measure, pack};
    #[pymodule_export]
    use crate::report::{PyReport, PyWaivers};
    #[pymodule_export]
    use crate::sources::{audit, inspect};
    #[pymodule_export]
    use crate::writing::{PyAtomicFile, PyTensorWriter};
    #[pymodule_export]
    use crate::{field_aliases, rollouts::rollouts, run::PyRun, run_command};
}
