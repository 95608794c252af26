//! Keeps the JSON Schemas in the docs equal to the reports' types. Only a feature derives them, which spares every
//! build.

use std::fs;
use std::path::Path;

use logitdiff_chat::ChatReport;
use logitdiff_check::CheckReport;
use logitdiff_core::Report;
use logitdiff_rollouts::RolloutReport;
use logitdiff_weights::WeightsReport;

#[test]
fn the_committed_schemas_are_current() {
    for (name, schema) in [
        ("chat", ChatReport::schema()),
        ("check", CheckReport::schema()),
        ("report", Report::schema()),
        ("rollouts", RolloutReport::schema()),
        ("weights", WeightsReport::schema()),
    ] {
        let schema = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../docs/{name}.schema.json"));
        if std::env::var_os("UPDATE_SCHEMA").is_some() {
            fs::write(&path, &schema).unwrap();
        }
        assert!(
            fs::read_to_string(path).unwrap() == schema,
            "run this test with UPDATE_SCHEMA=1"
        );
    }
}
