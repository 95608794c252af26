//! The version of our own layouts of runs.

use std::collections::BTreeMap;

use logitdiff_files::{Error, Result};

/// The newest version that this release reads, and the one that it writes.
pub const RUN_VERSION: u64 = 1;

/// What to store beside a run's tensors.
pub fn run_metadata(mut provenance: BTreeMap<String, String>) -> BTreeMap<String, String> {
    provenance.insert("logitdiff_format".to_owned(), "run".to_owned());
    provenance.insert("logitdiff_version".to_owned(), RUN_VERSION.to_string());
    provenance
}

/// Checks what [`run_metadata`] added, and leaves the provenance.
pub fn take_format(metadata: &mut BTreeMap<String, String>) -> Result<()> {
    if let Some(format) = metadata.remove("logitdiff_format").filter(|format| format != "run") {
        return Err(Error::new(
            format!("this release does not know the layout {format:?}"),
            "Upgrade logitdiff.",
        ));
    }
    metadata
        .remove("logitdiff_version")
        .map_or(Ok(()), |version| check_version(&version))
}

pub fn check_version(version: &str) -> Result<()> {
    if version
        .parse()
        .is_ok_and(|version| (1..=RUN_VERSION).contains(&version))
    {
        return Ok(());
    }
    Err(Error::new(
        format!(
            "the run is in version {} of its format, and this release reads up to {RUN_VERSION}",
            version.escape_debug()
        ),
        "Upgrade logitdiff.",
    ))
}
