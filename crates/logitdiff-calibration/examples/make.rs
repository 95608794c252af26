//! Makes the calibration data again: `make NAME=ZOO...`. benchmarks/zoo/calibrate runs it.

use std::path::Path;

use logitdiff_calibration::{Result, measure_zoo, save};

fn main() -> Result<()> {
    let mut cases = Vec::new();
    for argument in std::env::args().skip(1) {
        let (name, zoo) = argument.split_once('=').ok_or("give each zoo as NAME=FOLDER")?;
        cases.extend(measure_zoo(name, Path::new(zoo))?);
    }
    if cases.is_empty() {
        return Err("no case was found: run benchmarks/zoo/calibrate".into());
    }
    save(cases, &Path::new(env!("CARGO_MANIFEST_DIR")).join("data"))
}
