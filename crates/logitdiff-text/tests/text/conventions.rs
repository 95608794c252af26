//! What dialects do on purpose is no finding.

use logitdiff_text::Reply;
use serde_json::{Value, json};

use crate::replies::*;
use crate::tokenizers::{byte_level, sentencepiece};

#[test]
fn every_spelling_of_a_fragment() {
    for tokens in [
        ["bytes:\\xe4\\xbd", "bytes:\\xa0"],
        ["\u{fffd}", "\u{fffd}"],
        ["", "你"],
        ["\u{fffd}", "你"],
    ] {
        assert_eq!(
            found(&completion("a你你!", &["a", tokens[0], tokens[1], "你", "!"])),
            "",
            "{tokens:?}"
        );
    }
    for tokens in [["\\xe4\\xbd", "\\xa0"], ["\u{fffd}", "\u{fffd}"], ["", "你"]] {
        assert_eq!(
            found(&chat("你", &[(tokens[0], b"\xe4\xbd"), (tokens[1], b"\xa0")])),
            "",
            "{tokens:?}"
        );
    }
}

#[test]
fn text_about_escapes_and_markers_is_text() {
    assert_eq!(
        found(&completion("\\x41 ## ▁ Ġa", &["\\x41", " ", "##", " ▁", " ", "Ġa"])),
        ""
    );
}

#[test]
fn a_fragment_must_still_be_the_right_one() {
    let reply = |last| prompt_logprobs(1, &[&[(3, "")], &[(4, last), (5, "但")]]);
    assert_eq!(found_by(&byte_level(), &reply("你")), "");
    assert_eq!(found_by(&byte_level(), &reply("好")), "ids@2");
}

#[test]
fn special_tokens_and_the_first_space_are_not_in_the_text() {
    assert_eq!(found(&completion("Hello", &[" Hello", "</s>"])), "");
    assert_eq!(found(&echo("<s> Hello", &["<s>", "Hello"])), "");
    assert_eq!(
        found_by(
            &sentencepiece(),
            &prompt_logprobs(0, &[&[(5, "Carol")], &[(6, " has")]])
        ),
        ""
    );
}

#[test]
fn offsets_may_stand_still_after_a_stop_string() {
    let reply = |finish_reason: &str, offsets: [i64; 4]| {
        let mut reply = with(
            completion(" Two.", &[" Two", ".\n", "Then", " stir"]),
            "text_offset",
            json!(offsets),
        );
        reply["choices"][0]["finish_reason"] = finish_reason.into();
        found(&reply)
    };
    assert_eq!(reply("stop", [12, 16, 17, 17]), "");
    assert!(reply("stop", [12, 16, 16, 16]).contains("offset"));
    assert!(reply("length", [12, 16, 17, 17]).contains("offset"));
}

#[test]
fn offsets_start_at_the_prompt_or_at_the_completion() {
    let from = |start: i64| {
        with(
            completion(" b c", &[" b", " c"]),
            "text_offset",
            json!([start, start + 2]),
        )
    };
    let request = json!({"prompt": "aaa", "logprobs": 1});
    assert_eq!(
        [0, 3, 2].map(|start| found_for(&request, &from(start))),
        ["", "", "offset@0"]
    );
    assert_eq!(found(&with(from(0), "text_offset", json!([-1, -1]))), "");
}

#[test]
fn a_stop_string_cuts_the_text() {
    let mut reply = completion(" Pa", &[" Paris", "."]);
    reply["choices"][0]["finish_reason"] = json!("stop");
    assert_eq!(
        found_for(&json!({"prompt": "a", "logprobs": 1, "stop": ["ris."]}), &reply),
        ""
    );
    assert_eq!(found_for(&json!({"prompt": "a", "logprobs": 1}), &reply), "text@0");
}

#[test]
fn reasoning_is_not_in_the_text() {
    let mut reply = chat("b", &[("a", b"a"), ("b", b"b")]);
    reply["choices"][0]["message"]["reasoning_content"] = json!("a");
    assert_eq!(found(&reply), "");
}

#[test]
fn each_choice_has_its_own_prompt() {
    let choice = |index: usize, ids: [&str; 2]| {
        let mut choice = echo("ab", &ids)["choices"][0].take();
        choice["index"] = index.into();
        choice["logprobs"]["top_logprobs"] = Value::Null;
        choice
    };
    let reply = json!({"choices": [choice(0, ["token_id:1", "token_id:2"]), choice(1, ["token_id:3", "token_id:9"])]});
    let request = json!({"prompt": [[1, 2], [3, 4]], "echo": true, "logprobs": 0, "max_tokens": 0});
    let findings = parse(&reply)
        .with_request(request.to_string().as_bytes())
        .unwrap()
        .audit(None)
        .findings;
    assert_eq!((summary(&findings).as_str(), findings[0].choice), ("wrong-token@1", 1));
}

#[test]
fn sglang_repeats_everything_in_each_event() {
    let event = |text: &str, output: Value, finish: Value| {
        let meta = json!({
            "prompt_tokens": 2, "completion_tokens": output.as_array().unwrap().len(), "finish_reason": finish,
            "input_token_logprobs": [[null, 1, null], [-2.0, 9, null]], "output_token_logprobs": output,
        });
        format!("data: {}\n\n", json!({"text": text, "meta_info": meta}))
    };
    let stream = event(" the", json!([[-1.0, 11, null]]), Value::Null)
        + &event(
            " the!",
            json!([[-1.0, 11, null], [-0.5, 9, null]]),
            json!({"type": "length"}),
        );
    let audit = |stream: &str| Reply::parse(stream.as_bytes()).unwrap().audit(Some(&byte_level()));
    assert_eq!(
        (audit(&stream).entries, summary(&audit(&stream).findings).as_str()),
        (4, "")
    );
    assert_eq!(summary(&audit(&stream.replace(" the!", " the?")).findings), "text@1");
}

#[test]
fn ollama_streams_a_line_at_a_time() {
    let line =
        |text: &str, done| json!({"response": text, "done": done, "logprobs": [{"token": text, "logprob": -1.0}]});
    let last = json!({"response": "", "done": true, "done_reason": "length", "eval_count": 2});
    let audit = Reply::parse(format!("{}\n{}\n{last}\n", line("a", false), line(" b", false)).as_bytes())
        .unwrap()
        .audit(None);
    assert_eq!((audit.entries, audit.findings.len()), (2, 0));
}

#[test]
fn the_text_may_repeat_the_start_that_the_request_gave_it() {
    let request = json!({"messages": [{"role": "assistant", "content": "ha"}], "logprobs": true});
    for text in ["haha", "ha"] {
        assert_eq!(found_for(&request, &chat(text, &[("ha", b"ha")])), "");
    }
    assert_eq!(found_for(&request, &chat("haho", &[("ha", b"ha")])), "text@0");
}

#[test]
fn a_token_that_ends_inside_a_character_may_have_no_entry() {
    assert_eq!(found(&chat("a \u{fffd}", &[("a", b"a")])), "text?@1");
    assert_eq!(found(&chat("a b", &[("a", b"a")])), "text@1");
}

#[test]
fn text_that_could_start_a_stop_string_may_be_held_back() {
    let mut reply = chat("Hi", &[("Hi", b"Hi"), ("", b"")]);
    reply["choices"][0]["token_ids"] = json!([1, 11]);
    assert_eq!(found_by(&byte_level(), &reply), "ids@1");
    reply["choices"][0]["finish_reason"] = json!("word");
    assert_eq!(found_by(&byte_level(), &reply), "ids?@1");
}
