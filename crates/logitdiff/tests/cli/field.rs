//! Real GPU runs, goldens and replies, from other projects' test files.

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
        let (code, is_bug) = (exit_code(&folder, &case), case["answer"] == "bug");
        assert!(
            if is_bug { code == 1 } else { code == 0 || code == 3 },
            "exit code {code} for {line}"
        );
        correct += usize::from(!is_bug);
        passed += usize::from(code == 0);
    }
    assert!(passed * 100 >= correct * 99, "{passed} of {correct} pass");
}

#[test]
#[ignore = "needs the recordings in ../shared"]
fn real_files_of_other_projects_get_their_answers() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/field/files");
    let cases = std::fs::read_to_string(folder.join("cases.jsonl")).unwrap();
    for line in cases.lines().filter(|line| !line.contains("hf:")) {
        let case: Value = serde_json::from_str(line).unwrap();
        let right_codes: &[i32] = match case["answer"].as_str().unwrap() {
            "pass" | "correct" => &[0],
            "bug" => &[1],
            _ => &[1, 3],
        };
        assert!(right_codes.contains(&exit_code(&folder, &case)), "{line}");
    }
}

fn exit_code(folder: &Path, case: &Value) -> i32 {
    let arguments = case["run"].as_array().unwrap().iter();
    let mut command = Command::new(env!("CARGO_BIN_EXE_logitdiff"));
    command.args(arguments.map(|argument| argument.as_str().unwrap()));
    command.current_dir(folder).output().unwrap().status.code().unwrap()
}
