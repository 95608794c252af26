//! Our JSON Lines layout.

use logitdiff_core::internal::Logprob::{AtMost, Exact};
use logitdiff_core::internal::{Start, UNKNOWN_TOKEN, json_line, spelled_token};

use super::*;

#[test]
fn version_1_reads_and_writes_as_it_was_released() {
    let run = open("own/lines-v1.jsonl");
    let [ids, spelled] = &run.sequences[..] else {
        panic!("not two sequences")
    };
    assert_eq!(
        (ids.tokens.as_deref(), ids.start, ids.generated_from),
        (Some(&[5, 9, 2, 7][..]), Start::At(1), Some(3))
    );
    let rows: Vec<_> = partial(ids).into_iter().map(|row| (row.actual, row.top)).collect();
    assert_eq!(
        rows,
        [
            (Some(Exact(-0.25)), vec![(2, -0.25), (4, -2.0)]),
            (Some(AtMost(-9999.0)), vec![])
        ]
    );
    assert_eq!(
        spelled.tokens,
        Some(vec![
            UNKNOWN_TOKEN,
            spelled_token("é".as_bytes()),
            spelled_token(b"\xe2\x80")
        ])
    );

    let written: String = run
        .sequences
        .iter()
        .map(|sequence| json_line(&run, sequence).unwrap())
        .collect();
    assert_eq!(written, std::fs::read_to_string(fixture("own/lines-v1.jsonl")).unwrap());
}

#[test]
fn logprobs_are_lined_up_with_tokens_and_guesses_are_noted() {
    for (line, tokens, start, is_guess) in [
        (r#""logprobs": [null, -1, -2]"#, None, 0, false),
        (r#""logprobs": [-1, -2]"#, None, 0, false),
        (
            r#""tokens": [5, 9, 2], "logprobs": [null, -1, -2], "time": 17981659860000000001"#,
            Some(vec![5, 9, 2]),
            0,
            false,
        ),
        (
            r#""input_ids": [5, 9, 2], "logprobs": [-1, -2]"#,
            Some(vec![5, 9, 2]),
            0,
            false,
        ),
        (
            r#""tokens": [5, 9], "logprobs": [null, -1, -2]"#,
            Some(vec![5, 9]),
            0,
            false,
        ),
        (
            r#""tokens": [5, 9, 2], "logprobs": [0.0, -1, -2]"#,
            Some(vec![5, 9, 2]),
            0,
            true,
        ),
        (
            r#""tokens": [9, 2], "logprobs": [-1, -2]"#,
            Some(vec![UNKNOWN_TOKEN, 9, 2]),
            0,
            true,
        ),
        (
            r#""tokens": [4, 5, 9, 2], "logprobs": [-1, -2]"#,
            Some(vec![4, 5, 9, 2]),
            1,
            true,
        ),
    ] {
        let run = from_bytes(format!("{{{line}}}")).unwrap();
        let sequence = &run.sequences[0];
        assert_eq!(
            (&sequence.tokens, sequence.start, !run.notes.is_empty()),
            (&tokens, Start::At(start), is_guess),
            "{line}"
        );
        assert!(
            partial(sequence)
                .iter()
                .map(|row| row.actual)
                .eq([Some(Exact(-1.0)), Some(Exact(-2.0))]),
            "{line}"
        );
    }
    assert_refused(
        from_bytes(r#"{"tokens": [1, 2, 3, 4], "logprobs": [null, -1]}"#),
        "4 tokens and 2 logprobs",
    );
}

#[test]
fn floors_are_bounds_and_are_left_out_of_the_top() {
    let line = r#"{"logprobs": [null, -Infinity, -100, -1000, -99], "top_logprobs": [null, {"3": -1, "4": -9999}, [], [], []]}"#;
    let rows = partial(&from_bytes(line).unwrap().sequences[0]);
    assert!(rows.iter().map(|row| row.actual.unwrap()).eq([
        AtMost(-9999.0),
        AtMost(-100.0),
        AtMost(-1000.0),
        Exact(-99.0)
    ]));
    assert_eq!(rows[0].top, [(3, -1.0)]);
}
