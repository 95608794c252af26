//! Pairs of real GPU runs, from other projects' test files.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

#[test]
#[ignore = "needs the recordings in ../shared"]
fn gpu_runs_raise_no_false_alarm_and_their_bug_is_caught() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/field/gpu");
    let (mut correct, mut passed) = (0, 0);
    for line in std::fs::read_to_string(folder.join("cases.jsonl")).unwrap().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let arguments = case["run"]
            .as_array()
            .unwrap()
            .iter()
            .map(|argument| argument.as_str().unwrap());
        let output = Command::new(env!("CARGO_BIN_EXE_logitdiff"))
            .args(arguments)
            .current_dir(&folder)
            .output()
            .unwrap();
        let (code, is_bug) = (output.status.code().unwrap(), case["answer"] == "bug");
        assert!(
            if is_bug { code == 1 } else { code == 0 || code == 3 },
            "exit code {code} for {line}"
        );
        correct += usize::from(!is_bug);
        passed += usize::from(code == 0);
    }
    assert!(passed * 100 >= correct * 99, "{passed} of {correct} pass");
}
