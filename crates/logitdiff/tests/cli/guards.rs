//! What holds for every command: inputs survive, and names stay text.

use crate::compare::example;
use crate::program::Program;

const RUN: &str = r#"{"tokens": [1, 2], "logprobs": [null, -1]}"#;

#[test]
fn no_output_replaces_an_input() {
    let files = [
        "a",
        "runs/0.jsonl",
        "other",
        "model/tokenizer.json",
        "x.reply.json",
        "x.request.json",
    ];
    let program = files
        .iter()
        .fold(Program::new(), |program, name| program.with_file(name, RUN));
    for line in [
        "compare a#logits a#other --json a",
        "compare a runs --html runs/../runs/0.jsonl",
        "compare a a --waivers other --test t --junit other",
        "compare a hf:model --prompts other --json other",
        "compare a a --tokenizer model --json model/tokenizer.json",
        "pack a#logits -o a",
        "pack a --baseline runs -o runs/0.jsonl",
        "record a -o ./a",
        "record hf:model --like a -o a",
        "record hf:model --prompts other -o other",
        "audit a --json a",
        "audit a --tokenizer model --repair a",
        "audit a --request other --json other",
        "audit x.reply.json --json x.request.json",
    ] {
        program.run(line).exits(2).says("would destroy it");
    }
    assert!(files.iter().all(|name| program.read(name) == RUN));
}

const MODEL_FILES: [&str; 6] = [
    "model/config.json",
    "model/model-00001-of-00002.safetensors",
    "model/model-00002-of-00002.safetensors",
    "model/1_Pooling/config.json",
    "adapter/adapter_model.safetensors",
    "hf/hub/models--maker--name/snapshots/main/model.safetensors",
];

fn with_a_model() -> Program {
    let index = r#"{"weight_map": {"a": "model-00002-of-00002.safetensors"}}"#;
    let mut program = Program::new()
        .with_file("a", RUN)
        .with_file("model/model.safetensors.index.json", index);
    for name in MODEL_FILES {
        program = program.with_file(name, "the model's");
    }
    program
}

#[test]
fn no_output_replaces_a_file_of_a_model() {
    let program = with_a_model();
    let [config, first, second, pooling, adapter, on_the_hub] = MODEL_FILES;
    for line in [
        format!("record hf:model -o {first}"),
        format!("record hf:model,precision=bf16 -o {pooling}"),
        format!("record hf:other,adapter=adapter -o {adapter}"),
        format!("record hf:maker/name -o {on_the_hub}"),
        format!("record http://127.0.0.1:1,tokenizer=model -o {config}"),
        format!("compare hf:model a --json {config}"),
        format!("compare hf:other a --checkpoint {first} --json {second}"),
        format!("diagnose hf:model a --html {second}"),
        format!("diagnose hf:other a --checkpoint model --json {config}"),
        format!("weights a model --json {config}"),
        format!("weights hf:model a --junit {first}"),
        format!("weights a {first} --junit {second}"),
        format!("weights a {first} --json {config}"),
        format!("weights a model/model.safetensors.index.json --junit {second}"),
    ] {
        program.run(&line).exits(2).says("would destroy it");
    }
    assert!(MODEL_FILES.iter().all(|name| program.read(name) == "the model's"));
}

#[test]
fn a_recording_beside_a_model_may_be_written_again() {
    let program = with_a_model();
    program.run("record a -o model/run.jsonl").exits(0);
    // With no Python on the PATH, this is as far as it gets.
    program
        .run("record hf:model --like a -o model/run.jsonl")
        .exits(2)
        .says("needs the logitdiff Python package");
}

#[test]
fn a_report_may_lie_among_the_runs() {
    let program = Program::new()
        .with_file("runs/0.jsonl", RUN)
        .with_file("runs/report.html", "old");
    assert_ne!(program.run("compare runs runs --html runs/report.html").code, 2);
    assert!(program.read("runs/report.html").starts_with("<!doctype html>"));
}

#[test]
fn two_outputs_cannot_share_a_file() {
    let program = Program::new().with_file("a", RUN);
    program
        .run("compare a a --json out --html ./out")
        .exits(2)
        .says("two reports");
    program
        .run("audit a --tokenizer model --repair out --json out")
        .exits(2)
        .says("two reports");
    assert!(!program.has("out"));
}

#[test]
fn a_files_name_cannot_act_on_the_terminal() {
    let (name, shown) = ("a\u{1b}[2J\u{202e}b", r"a\u{1b}[2J\u{202e}b");
    Program::new().run(&format!("inspect {name}")).exits(2).says(shown);
    let program = Program::new().with_file("run", RUN);
    program.run(&format!("pack run -o {name}")).exits(0).says(shown);
}

#[test]
fn no_report_becomes_part_of_a_run() {
    let program = Program::new().with_file("runs/0.jsonl", RUN);
    program
        .run("compare runs runs --json runs/report.json")
        .exits(2)
        .says("is read as a run");
    assert!(!program.has("runs/report.json"));
}

#[test]
fn no_old_report_outlives_a_failure_to_judge() {
    const REPORTS: &str = "--json j --html=h --markdown m --junit x --positions p";
    let program = example();
    for mistake in [
        "reference missing",
        "reference correct --precision fp7",
        "reference",
        "reference correct --atol -1",
    ] {
        program.run(&format!("compare reference correct {REPORTS}")).exits(0);
        program.run(&format!("compare {mistake} {REPORTS}")).exits(2);
        assert!(
            !["j", "h", "m", "x", "p"].iter().any(|name| program.has(name)),
            "{mistake}"
        );
    }
    let program = program.with_file("run.json", RUN);
    program.run("compare reference --json run.json").exits(2);
    assert_eq!(program.read("run.json"), RUN);
}

#[cfg(unix)]
#[test]
fn an_interrupted_command_leaves_no_unfinished_file() {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Stdio};

    for (name, number) in [("-INT", 2), ("-TERM", 15)] {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_logitdiff"));
        // It waits for its input, with its report begun.
        command
            .args(["compare", "/dev/stdin", "other", "--json", "report"])
            .current_dir(&folder)
            .stdin(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let _input = child.stdin.take();
        while folder.path().read_dir().unwrap().count() == 0 {
            assert_eq!(child.try_wait().unwrap(), None);
            std::thread::yield_now();
        }
        Command::new("sh")
            .args(["-c", &format!("kill {name} {}", child.id())])
            .status()
            .unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(number));
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
