//! What holds for every command: inputs survive, and names stay text.

use crate::program::Program;

const RUN: &str = r#"{"tokens": [1, 2], "logprobs": [null, -1]}"#;

#[test]
fn no_output_replaces_an_input() {
    let files = ["a", "runs/0.jsonl", "other", "model/tokenizer.json", "x.reply.json", "x.request.json"];
    let program = files.iter().fold(Program::new(), |program, name| program.with_file(name, RUN));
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

#[test]
fn a_report_may_lie_among_the_runs() {
    let program = Program::new().with_file("runs/0.jsonl", RUN).with_file("runs/report.html", "old");
    assert_ne!(program.run("compare runs runs --html runs/report.html").code, 2);
    assert!(program.read("runs/report.html").starts_with("<!doctype html>"));
}

#[test]
fn two_outputs_cannot_share_a_file() {
    let program = Program::new().with_file("a", RUN);
    program.run("compare a a --json out --html ./out").exits(2).says("two reports");
    program.run("audit a --tokenizer model --repair out --json out").exits(2).says("two reports");
    assert!(!program.has("out"));
}

#[test]
fn a_files_name_cannot_act_on_the_terminal() {
    let (name, shown) = ("a\u{1b}[2J\u{202e}b", r"a\u{1b}[2J\u{202e}b");
    Program::new().run(&format!("inspect {name}")).exits(2).says(shown);
    let program = Program::new().with_file("run", RUN);
    program.run(&format!("pack run -o {name}")).exits(0).says(shown);
}
