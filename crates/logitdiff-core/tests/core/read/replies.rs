//! Servers' replies as runs.

use std::fs;

use logitdiff_core::internal::Logprob::{AtMost, Exact};
use logitdiff_core::internal::{Logprob, Start, UNKNOWN_TOKEN, json_line, parse_reply, spelled_token};

use super::*;

type Row = (Option<Logprob>, Vec<(u32, f32)>);

fn summary(run: &Run) -> (Vec<u32>, Start, Option<usize>, Vec<Row>) {
    let [sequence] = &run.sequences[..] else {
        panic!("{} has not one sequence", run.name)
    };
    let rows = partial(sequence).into_iter().map(|row| (row.actual, row.top)).collect();
    (
        sequence.tokens.clone().unwrap(),
        sequence.start,
        sequence.generated_from,
        rows,
    )
}

fn text(name: &str) -> String {
    fs::read_to_string(fixture("replies").join(name)).unwrap()
}

fn with_prompt(body: &str) -> Run {
    parse_reply("reply", body.as_bytes(), Some(&[5, 9, 2])).unwrap()
}

#[test]
fn a_prompts_token_from_further_down_is_not_among_the_likeliest() {
    let rows = vec![
        (Some(Exact(-8.0)), vec![(4, -1.0)]),
        (Some(Exact(-0.25)), vec![(2, -0.25)]),
    ];
    for name in ["replies/vllm.json", "replies/sglang.json"] {
        assert_eq!(
            summary(&open(name)),
            (vec![5, 9, 2], Start::At(0), Some(2), rows.clone()),
            "{name}"
        );
    }
}

#[test]
fn a_cumulative_stream_counts_each_token_once() {
    let rows = vec![(Some(Exact(-1.0)), vec![]), (Some(Exact(-2.0)), vec![])];
    assert_eq!(
        summary(&open("replies/sglang.sse")),
        (vec![UNKNOWN_TOKEN, 7, 8], Start::At(0), Some(1), rows.clone())
    );
    assert_eq!(
        summary(&with_prompt(&text("sglang.sse"))),
        (vec![5, 9, 2, 7, 8], Start::At(2), Some(3), rows)
    );
}

#[test]
fn merged_entries_never_move_to_another_position() {
    let (tokens, _, _, rows) = summary(&with_prompt(&text("llama.json")));
    assert_eq!(tokens, [5, 9, 2, 7, 100, 101, 8]);
    assert!(
        rows.iter()
            .map(|row| row.0)
            .eq([Some(Exact(-1.0)), None, Some(Exact(-2.0)), Some(Exact(-3.0))])
    );

    let unlisted = with_prompt(&text("llama.json").replace("[7,100,101,8]", "[]"));
    assert_eq!(summary(&unlisted).0, [5, 9, 2, 7]);
    assert!(unlisted.notes[0].contains("return_tokens"));
}

#[test]
fn a_chat_list_is_believed_only_as_far_as_it_is_sure() {
    let [a, fragment, x] = [&b"a"[..], b"\xe2", b"x"].map(spelled_token);
    let rows = vec![
        (Some(Exact(-7.0)), vec![(x, -1.0)]),
        (Some(AtMost(-1.0)), vec![(x, -1.0)]),
    ];
    let run = open("replies/chat.sse");
    assert_eq!(
        summary(&run),
        (vec![UNKNOWN_TOKEN, a, fragment], Start::At(0), Some(1), rows)
    );
    assert_eq!(run.spellings[&fragment], b"\xe2");

    let events = text("chat.sse");
    let lines: Vec<&str> = events
        .lines()
        .filter_map(|line| line.strip_prefix("data: "))
        .filter(|data| *data != "[DONE]")
        .collect();
    assert_eq!(summary(&from_bytes(lines.join("\n")).unwrap()), summary(&run));
    assert_eq!(summary(&from_bytes(events.replace('\n', "\r")).unwrap()), summary(&run));
    assert_eq!(from_bytes(events.repeat(2)).unwrap().sequences.len(), 2);
}

#[test]
fn a_stream_without_finish_reasons_is_still_one_sequence() {
    for reason in ["", r#", "finish_reason": """#] {
        let event =
            format!(r#"data: {{"choices": [{{"logprobs": {{"tokens": ["a"], "token_logprobs": [-1]}}{reason}}}]}}"#);
        assert_eq!(
            summary(&from_bytes(format!("{event}\n\n{event}\n\ndata: [DONE]\n")).unwrap())
                .3
                .len(),
            2
        );
    }
}

#[test]
fn colliding_keys_give_no_values() {
    let [x, y, accent, fragment] = [&b"x"[..], b"y", "é".as_bytes(), b"\xc3"].map(spelled_token);
    let (_, start, generated_from, rows) = summary(&open("replies/echo.json"));
    assert_eq!((start, generated_from), (Start::At(0), Some(2)));
    assert_eq!(rows[0], (Some(Exact(-6.0)), vec![(x, -1.0), (y, -2.0)]));
    assert_eq!(rows[1], (Some(Exact(-9.0)), vec![]));
    assert_eq!(rows[2], (Some(Exact(-0.125)), vec![(accent, -0.125), (fragment, -3.0)]));
}

#[test]
fn a_request_beside_the_reply_gives_the_prompt() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.reply.json"), text("llama.json")).unwrap();
    fs::write(
        folder.path().join("a.request.json"),
        r#"{"body": {"prompt": [5, 9, 2]}}"#,
    )
    .unwrap();
    let run = open(folder.path());
    assert_eq!(summary(&run), summary(&with_prompt(&text("llama.json"))));
    assert!(run.notes[0].contains("a.request.json"));
}

#[test]
fn replies_that_cannot_be_trusted_are_refused() {
    assert_refused(
        from_bytes(r#"{"error": {"message": "too\nlong"}}"#),
        r#"error reply: "too\nlong""#,
    );
    assert_refused(
        from_bytes("data: {\"object\": \"error\", \"message\": \"no\"}\n\n"),
        "error reply: \"no\"",
    );
    assert_refused(
        from_bytes(r#"{"choices": [{"text": "a", "logprobs": null}]}"#),
        "no logprobs",
    );
    assert_refused(
        parse_reply("reply", text("llama.json").as_bytes(), Some(&[5, 9])),
        "the server counted 3",
    );
    let stream = text("chat.sse");
    for length in [stream.find("\"stop\"").unwrap(), stream.rfind("data: {").unwrap()] {
        assert_refused(from_bytes(&stream[..length]), "truncated");
    }
    let sorted =
        r#"{"1": {"logprob": -1, "rank": 1}, "2": {"logprob": -3, "rank": 3}, "3": {"logprob": -2, "rank": 2}}"#;
    assert_refused(
        from_bytes(format!(r#"{{"choices": [{{"prompt_logprobs": [null, {sorted}]}}]}}"#)),
        "reordered",
    );
}

#[test]
#[ignore = "needs the recordings in ../shared"]
fn recorded_replies_are_read_or_named_and_survive_our_own_layout() {
    const WITHOUT_LOGPROBS: &[&str] = &[
        "v1_logprobs0.",
        "v1_stop.",
        "one_token.",
        "tokenize.",
        "native_partial_utf8",
    ];
    let folder = field("replies");
    for path in files_in(&folder).iter().flat_map(|server| files_in(server)) {
        let name = path.file_name().unwrap().to_str().unwrap();
        if !name.contains(".reply.") {
            continue;
        }
        let (body, run) = (fs::read_to_string(&path).unwrap(), Run::open(&path));
        if body.contains("{\"error\"") {
            assert_refused(run, "error reply");
        } else if name.contains("post_sampling") {
            assert_refused(run, "after sampling");
        } else if WITHOUT_LOGPROBS.iter().any(|start| name.starts_with(start)) {
            assert_refused(run, "logprobs");
        } else {
            let run = run.unwrap_or_else(|error| panic!("{error}"));
            assert_eq!(
                summary(&from_bytes(json_line(&run, &run.sequences[0]).unwrap()).unwrap()),
                summary(&run),
                "{name}"
            );
        }
    }
    let (tokens, _, _, rows) = summary(&open(folder.join("vllm/seq_prompt_logprobs20.reply.json")));
    assert_eq!((tokens.len(), &tokens[..2]), (67, &[1, 4093][..]));
    assert!(rows.iter().all(|(_, top)| (20..=21).contains(&top.len())));
    let (_, _, _, rows) = summary(&open(folder.join("vllm/cjk_echo.reply.json")));
    assert_eq!((rows[5].0, rows[5].1.len()), (Some(Exact(-9.892215)), 5));
}

#[test]
fn a_drafted_token_keeps_its_place_and_has_no_value() {
    let scored = r#"{"id":7,"token":"a","logprob":0.0,"top_logprobs":[{"id":7,"token":"a","logprob":0.0}]}"#;
    let drafted = r#"{"id":8,"token":"b","logprob":0.0,"top_logprobs":[]}"#;
    let reply = |entries: &[&str]| format!(r#"{{"stop":true,"completion_probabilities":[{}]}}"#, entries.join(","));
    let run = with_prompt(&reply(&[drafted, scored, drafted, scored]));
    let certain = (Some(Exact(0.0)), vec![(7, 0.0)]);
    let rows = vec![certain.clone(), (None, vec![]), certain];
    assert_eq!(summary(&run), (vec![5, 9, 2, 8, 7, 8, 7], Start::At(3), Some(3), rows));
    assert!(run.notes[0].contains("speculative decoding"));
    assert_refused(from_bytes(reply(&[drafted])), "speculative decoding");
}

#[test]
fn a_latin_1_fragment_of_sglangs_is_not_taken_for_a_letter() {
    let logprobs = r#"{"tokens":["ä½","\u00a0","é"],"token_logprobs":[-1,-1,-1],"text_offset":[-1,-1,-1],
        "top_logprobs":[{"ä½":-1,"a":-2},{"a":-0.5,"b":-0.75},{"a":-0.5,"é":-1}]}"#;
    let reply = format!(
        r#"{{"choices":[{{"text":"你é","logprobs":{}}}]}}"#,
        logprobs.replace('\n', "")
    );
    let (tokens, _, _, rows) = summary(&from_bytes(reply).unwrap());
    assert_eq!(
        tokens[1..],
        [&b"\xe4\xbd"[..], b"\xa0", "é".as_bytes()].map(spelled_token)
    );
    assert!(
        rows.iter().map(|row| row.1.len()).eq([0, 2, 0]),
        "an alternative has no neighbour to tell by"
    );
}

#[test]
fn a_responses_stream_counts_each_token_once() {
    let entries = r#"[{"token":"a","logprob":-1}]"#;
    let delta = format!("data: {{\"type\":\"response.output_text.delta\",\"delta\":\"a\",\"logprobs\":{entries}}}\n\n");
    let response = |entries| format!(r#"{{"object":"response","output":[{{"content":[{{"logprobs":{entries}}}]}}]}}"#);
    let last = |entries| {
        format!(
            "data: {{\"type\":\"response.completed\",\"response\":{}}}\n\n",
            response(entries)
        )
    };
    let whole = summary(&from_bytes(response(entries)).unwrap());
    assert_eq!(whole.0, [UNKNOWN_TOKEN, spelled_token(b"a")]);
    for repeated in [entries, "[]"] {
        assert_eq!(summary(&from_bytes(delta.clone() + &last(repeated)).unwrap()), whole);
    }
    assert_refused(from_bytes(delta), "ends before its last event");
}

#[test]
fn a_large_reply_keeps_its_columns_side_by_side() {
    let ids: Vec<u32> = (0..20_000).collect();
    let own: Vec<_> = ids.iter().map(|&id| (-f64::from(id) / 4096.0, id, ())).collect();
    let tops: Vec<_> = own.iter().map(|entry| [entry]).collect();
    let reply = serde_json::json!({"meta_info": {"output_token_logprobs": own, "output_top_logprobs": tops}});
    let run = from_bytes(reply.to_string()).unwrap();
    let (tokens, _, _, rows) = summary(&run);
    assert_eq!(tokens[1..], ids);
    assert!(
        rows.iter()
            .zip(&own)
            .all(|(row, &(value, id, ()))| row.1 == [(id, value as f32)])
    );
    assert_eq!(
        summary(&from_bytes(json_line(&run, &run.sequences[0]).unwrap()).unwrap()),
        summary(&run)
    );
}
