//! A small reply for each fault that people have reported, and for each check.

use logitdiff_text::Reply;
use serde_json::{Value, json};

use crate::replies::*;
use crate::tokenizers::{byte_level, sentencepiece};

#[test]
fn first_token_off_by_one() {
    let reply = echo("\n1. Carol has", &["<s>", "", "\n", "1", ".", "\n Carol", "\n\n has"]);
    let findings = parse(&reply).audit(None).findings;
    assert_eq!(summary(&findings), "text@5 text@6");
    assert_eq!(
        (&*findings[1].expected, &*findings[1].actual),
        (r#"" has""#, r#""\n\n has""#)
    );

    let by_id = prompt_logprobs(0, &[&[(5, " Carol")], &[(6, "\n\n has")]]);
    assert_eq!(found_by(&sentencepiece(), &by_id), "ids@2");
}

#[test]
fn a_scored_first_token() {
    assert_eq!(
        found(&with_usage(completion("a b c", &["a", " b", " c"]), 2, 1)),
        "first-entry@0"
    );
}

#[test]
fn cached_prefix_unscored() {
    let request = json!({"prompt": [1, 2, 3, 4], "echo": true, "logprobs": 1, "max_tokens": 0});
    assert_eq!(found_for(&request, &echo("a b c d", &[" c", " d"])), "text@0 count@2");
    assert_eq!(
        found(&with(
            echo("a b c", &["a", " b", " c"]),
            "token_logprobs/1",
            Value::Null
        )),
        "missing-value@1"
    );
    assert_eq!(
        found(&with_usage(prompt_logprobs(0, &[&[(5, " Carol")]]), 5, 1)),
        "count@2"
    );
}

#[test]
fn fragments_become_replacement_characters() {
    let replaced = ("\u{fffd}", "\u{fffd}".as_bytes());
    assert_eq!(
        found(&chat("你!", &[replaced, replaced, ("!", b"!")])),
        "replaced-bytes@0 replaced-bytes@1"
    );
}

#[test]
fn alternatives_decoded_as_a_sequence() {
    let reply = |second| prompt_logprobs(0, &[&[(5, " Carol")], &[(6, " has"), (7, second), (9, " a")]]);
    assert_eq!(found_by(&sentencepiece(), &reply(" The")), "");
    assert_eq!(found_by(&sentencepiece(), &reply(" has The")), "ids@2");

    let with_top = |top| parse(&with(completion("a", &["a"]), "top_logprobs/0", top));
    let (more, fewer) = (
        with_top(json!({"a": -1.0, " b": -2.0, "c": -3.0})),
        with_top(json!({"a": -1.0, "b": -2.0})),
    );
    assert_eq!(summary(&more.differences(&fewer)), "differs@0");
}

#[test]
fn leading_space_lost() {
    assert_eq!(
        found(&completion("a big dog", &["a", "big", "dog"])),
        "lost-space@1 lost-space@2"
    );
    assert_eq!(found(&chat(" a", &[("a", b" a")])), "lost-space@0");
    assert_eq!(
        found_by(&sentencepiece(), &prompt_logprobs(5, &[&[(6, "has")]])),
        "lost-space@1"
    );
}

#[test]
fn minus_infinity_in_json() {
    for stand_in in [
        json!(null),
        json!(-100),
        json!(-1000.0),
        json!(-9999),
        json!("-Infinity"),
        json!(-3.4e38),
    ] {
        assert_eq!(
            found(&with(completion("a", &["a"]), "top_logprobs/0/other", stand_in)),
            "stand-in?@0"
        );
    }
}

#[test]
fn bos_twice() {
    assert_eq!(found(&echo("a", &["<s>", "<s>", "a"])), "doubled-bos?@1");
    let request = json!({"prompt": [0, 5], "prompt_logprobs": 1});
    assert_eq!(
        found_for(&request, &prompt_logprobs(0, &[&[(0, "<s>")], &[(5, " Carol")]])),
        "doubled-bos@1 count@2"
    );
}

#[test]
fn logprobs_after_temperature() {
    let at = |scale: f64| {
        parse(&with(
            completion("a", &["a"]),
            "top_logprobs/0",
            json!({"a": -1.0, "b": -1.0 - scale, "c": -1.0 - 2.5 * scale}),
        ))
    };
    assert_eq!(summary(&at(1.0).differences(&at(2.0))), "temperature?@0");
    assert_eq!(summary(&at(1.0).differences(&at(1.05))), "");
}

#[test]
fn the_last_row_of_a_chunk_scores_the_wrong_token() {
    let request = json!({"prompt": [0, 5, 6], "prompt_logprobs": 1});
    assert_eq!(
        found_for(&request, &prompt_logprobs(0, &[&[(5, " Carol")], &[(7, " The")]])),
        "wrong-token@2"
    );
}

#[test]
fn raw_spellings() {
    assert_eq!(
        found(&completion("a b\n", &["a", "Ġb", "Ċ"])),
        "raw-spelling@1 raw-spelling@2"
    );
    assert_eq!(
        found(&completion("a b\n", &["a", "▁b", "<0x0A>"])),
        "raw-spelling@1 raw-spelling@2"
    );
    assert_eq!(found(&completion("playing", &["play", "##ing"])), "raw-spelling@1");
    assert_eq!(
        found_by(&byte_level(), &prompt_logprobs(1, &[&[(3, "ä½")]])),
        "raw-spelling@1"
    );
}

#[test]
fn values_that_are_no_logprobs() {
    let top = |value| found(&with(completion("a", &["a"]), "top_logprobs/0/other", value));
    assert_eq!(top(json!(3.5)), "positive@0");
    assert_eq!(top(json!(-0.1)), "mass@0");
    assert_eq!(top(json!("NaN")), "not-a-number@0");
    assert_eq!(
        found(&with(completion("a", &["a"]), "token_logprobs/0", json!(-1.5))),
        "own-value@0"
    );
    assert_eq!(
        found(&with(completion("a", &["a"]), "top_logprobs/0", json!({"b": -3.0}))),
        "own-value@0"
    );
}

#[test]
fn colliding_keys() {
    let fragments = with(completion("你", &["", "你"]), "top_logprobs/0", json!({"": -0.7}));
    assert_eq!(found(&fragments), "colliding-keys@0");
    let twice = completion("a", &["a"])
        .to_string()
        .replace("\"other\":-2.0", "\"b\":-2.0,\"b\":-3.0");
    assert_eq!(
        summary(&Reply::parse(twice.as_bytes()).unwrap().audit(None).findings),
        "colliding-keys@0"
    );
}

#[test]
fn counts_and_offsets() {
    let reply = || completion("a b c", &["a", " b", " c"]);
    assert_eq!(found(&with(reply(), "text_offset", json!([0, 2, 4]))), "offset@1");
    assert_eq!(found(&with(reply(), "text_offset", json!([0, 1]))), "count@2");
    assert_eq!(found(&with_usage(reply(), 9, 4)), "count@3");
    assert_eq!(found(&with_usage(reply(), 9, 2)), "count@2");
    assert_eq!(found(&completion("a b c", &["a", " b"])), "text@2");
    assert_eq!(found(&completion("a b", &["a", " b", " c"])), "text@2");
    assert_eq!(
        found(&with(completion("é!", &["é", "!"]), "text_offset", json!([0, 2]))),
        "offset?@1"
    );
}

#[test]
fn ignored_parameters() {
    let reply = || with_usage(completion(" b", &[" b"]), 1, 1);
    assert_eq!(
        found_for(&json!({"prompt": "a", "echo": true, "logprobs": 1}), &reply()),
        "ignored-parameter@0"
    );
    assert_eq!(
        found_for(&json!({"prompt": "a", "prompt_logprobs": 1, "logprobs": 1}), &reply()),
        "ignored-parameter@0"
    );
    assert_eq!(
        found_for(&json!({"prompt": "a", "logprobs": 5}), &reply()),
        "alternatives@0"
    );
    let one_short = with(completion("a b", &["a", " b"]), "top_logprobs/1", json!({" b": -1.0}));
    assert_eq!(
        found_for(&json!({"prompt": "a", "logprobs": 2}), &one_short),
        "alternatives?@1"
    );
    assert_eq!(
        found_for(
            &json!({"messages": [], "logprobs": true, "top_logprobs": 5}),
            &chat("a", &[("a", b"a")])
        ),
        "ignored-parameter@0"
    );
}

#[test]
fn a_stream_that_breaks_off() {
    let mut chunk = completion("a", &["a"]);
    chunk["choices"][0]["finish_reason"] = Value::Null;
    let after = |ending: &str| {
        summary(
            &Reply::parse(format!("data: {chunk}\n\n{ending}").as_bytes())
                .unwrap()
                .audit(None)
                .findings,
        )
    };
    assert_eq!(after("data: [DONE]\n\n"), "");
    assert_eq!(after(""), "cut-stream@1");
    assert_eq!(after("data: {\"choices\": [{\"te"), "cut-stream@1");
    assert_eq!(
        after("data: {\"error\": {\"message\": \"out of memory\"}}\n\ndata: [DONE]\n\n"),
        "server-error@1"
    );
}

#[test]
fn two_replies_may_part_at_a_near_tie_and_nowhere_else() {
    let first = |runner_up: f64| {
        parse(&with(
            completion("a", &["a"]),
            "top_logprobs/0",
            json!({"a": -1.0, "b": runner_up}),
        ))
    };
    let second = parse(&completion("b", &["b"]));
    assert_eq!(summary(&first(-1.05).differences(&second)), "");
    assert_eq!(summary(&first(-6.0).differences(&second)), "differs@0");
    assert_eq!(
        summary(&second.differences(&parse(&with(completion("b", &["b"]), "token_logprobs/0", json!(-4.0))))),
        "differs@0"
    );
}
