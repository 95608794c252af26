//! `logitdiff inspect`.

use crate::program::Program;

fn inspect(contents: &str, choice: &str) -> crate::program::Outcome {
    Program::new()
        .with_file("run", contents)
        .run(&format!("inspect run{choice}"))
}

#[test]
fn it_shows_the_tensors_the_sequences_and_the_guesses() {
    inspect(r#"{"tokens": [5, 9, 2, 7], "logits": [[1, -2, NaN], [3, 4, 5]]}"#, "")
        .exits(0)
        .says("logits  float32 [2, 3]")
        .says("0: positions 2 to 3; 4 tokens: 5 9 2 7")
        .says("from -2.0000 to 1.0000, with 1 NaN")
        .says("Guessed\n  There are fewer rows than tokens");
}

#[test]
fn it_says_how_to_choose_among_tensors() {
    let both = r#"{"eager_logits": [[1, 2]], "graph_logits": [[3, 4]]}"#;
    inspect(both, "")
        .exits(0)
        .says("graph_logits")
        .says("'run#eager_logits'");
    inspect(both, "#graph_logits").exits(0).says("from 3.0000 to 4.0000");
}

#[test]
fn it_lists_the_tensors_of_a_file_that_makes_no_run() {
    inspect(r#"{"tokens": [5], "logits": [[1], [2]]}"#, "")
        .exits(2)
        .says("logits  float32 [2, 1]")
        .says("do not fit");
}

#[test]
fn a_files_text_cannot_act_on_the_terminal() {
    let line = r#"{"tokens": ["\u001b[2J", "a"], "logprobs": [null, -1], "provenance": {"model": "\u0007\u202e"}}"#;
    let outcome = inspect(line, "")
        .exits(0)
        .says(r#""\u{1b}[2J" "a""#)
        .says(r"model: \u{7}\u{202e}");
    assert!(outcome.stdout.is_ascii());
}
