//! `compare` and `pack` on the bundled example, which is real model output.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::program::Program;

pub fn example() -> Program {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../example");
    ["reference", "baseline", "correct", "bug"]
        .iter()
        .fold(Program::new(), |program, name| {
            program.with_file(name, std::fs::read(folder.join(format!("{name}.safetensors"))).unwrap())
        })
}

#[test]
fn the_example_shows_noise_and_a_bug() {
    let program = example();
    program.run("compare reference reference").exits(0).says("IDENTICAL");
    for flags in ["", "--baseline baseline"] {
        program
            .run(&format!("compare reference correct {flags}"))
            .exits(0)
            .says("NOISE");
        program
            .run(&format!("compare reference bug {flags}"))
            .exits(1)
            .says("DIVERGED  clean up to position 63");
    }
}

#[test]
fn a_golden_needs_nothing_else() {
    let program = example();
    program
        .run("pack reference --baseline baseline --precision bf16 -o golden")
        .exits(0);
    program
        .run("compare golden correct")
        .exits(0)
        .says("the measured bf16 noise");
    assert_eq!(
        program.run("compare golden bug --json -").exits(1).json()["findings"][0]["first_position"],
        64
    );
    program
        .run("compare golden correct --max-kl 0.1")
        .exits(2)
        .says("--max-kl cannot be checked");
    program
        .run("pack golden -o again")
        .exits(2)
        .says("it is a golden already");
}

#[test]
fn maxtexts_spellings_mean_the_same() {
    let program = example();
    let ours = "--max-kl 0.5 --skip-first-token --token-size 70 --clip-logits-epsilon 1e-6";
    let theirs = "--max_kl_div=0.5 --skip_first_token --token_size=70 --clip_logits_epsilon=1e-6";
    let [ours, theirs] =
        [ours, theirs].map(|flags| program.run(&format!("compare {flags} reference bug --json -")).json());
    assert_eq!(ours, theirs);
    assert_eq!(ours["metrics"]["positions"], 2 * 69);
}

#[test]
fn every_report_is_written_and_the_terminal_still_gets_its_own() {
    let program = example();
    let outcome = program
        .run("compare reference bug --json j --html h --markdown m --junit x --positions p")
        .exits(1);
    assert!(outcome.stdout.starts_with("DIVERGED") && !outcome.stdout.contains('\x1b') && outcome.stderr.is_empty());
    for (name, start) in [
        ("j", "{"),
        ("h", "<!doctype html>"),
        ("m", "### logitdiff: diverged"),
        ("x", "<?xml"),
    ] {
        assert!(program.read(name).starts_with(start), "{name}");
    }
    assert_eq!(program.lines("p").len(), 192);
}

#[test]
fn bad_usage_writes_nothing() {
    let program = example();
    program
        .run("compare reference missing --json out")
        .exits(2)
        .says("missing");
    program
        .run("compare reference bug --json out --html nowhere/page")
        .exits(2)
        .says("Create its folder");
    program
        .run("compare reference bug --json out --atol -1")
        .exits(2)
        .says("--atol is -1");
    program
        .run("compare reference bug --json out --precision fp7")
        .exits(2)
        .says("Give fp32");
    program
        .run("compare reference bug --json - --html -")
        .exits(2)
        .says("two reports");
    program
        .run("compare some/model bug")
        .exits(2)
        .says("write hf:some/model");
    program
        .run("compare reference 127.0.0.1:1/v1")
        .exits(2)
        .says("write http://127.0.0.1:1/v1");
    assert!(!program.has("out"));
    program
        .run("compare reference bug --json bug")
        .exits(2)
        .says("would destroy it");
}

#[test]
fn a_closed_pipe_keeps_the_exit_code() {
    let program = example();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(env!("CARGO_BIN_EXE_logitdiff"));
    command
        .args(["compare", "reference", "bug"])
        .current_dir(&program.folder)
        .stdout(Stdio::from(writer));
    assert_eq!(command.status().unwrap().code(), Some(1));
}

#[test]
fn completions_know_the_flags() {
    Program::new().run("completions bash").exits(0).says("--baseline");
}
