//! The habits of single engines. The replies are written here after each engine's source.

use logitdiff_text::Reply;
use serde_json::{Value, json};

use crate::replies::*;

/// vLLM's echo of the prompt "Hi there" with `return_token_ids`, where `text` is what the reply gives as its text.
fn vllm_echo(text: &str, tokens: [&str; 3]) -> Value {
    let mut reply = with_usage(echo(text, &tokens), 2, 1);
    reply["choices"][0]["prompt_token_ids"] = json!([1, 2]);
    reply["choices"][0]["token_ids"] = json!([3]);
    reply
}

#[test]
fn vllm_may_leave_the_echo_out_of_the_text_when_it_gives_ids() {
    let request = json!({"prompt": "Hi there", "echo": true, "logprobs": 1, "max_tokens": 1, "return_token_ids": true});
    for text in [" you", "Hi there you"] {
        let sound = vllm_echo(text, ["Hi", " there", " you"]);
        assert_eq!(
            (found(&sound), found_for(&request, &sound)),
            (String::new(), String::new()),
            "{text}"
        );
        assert_eq!(
            found_for(&request, &vllm_echo(text, ["Hi", "there", " you"])),
            "lost-space@1",
            "{text}"
        );
        assert_eq!(found(&vllm_echo(text, ["Hi", " there", " me"])), "text@2", "{text}");
    }
    assert_eq!(
        found(&echo(" you", &["Hi", " there", " you"])),
        "text@0",
        "without ids it has no such reason"
    );
}

fn sglang(text: &str, tokens: &[&str]) -> Value {
    with(completion(text, tokens), "text_offset", json!(vec![-1; tokens.len()]))
}

#[test]
fn sglang_spells_fragments_in_latin_1() {
    assert_eq!(
        found(&sglang(
            "a你 🦙é",
            &["a", "ä½", "\u{a0}", " ð\u{9f}", "¦", "\u{99}", "é"]
        )),
        ""
    );
    assert_eq!(
        found(&sglang("É» café", &["É", "»", " café"])),
        "",
        "letters that could be bytes"
    );
    for text in ["a", "a\u{fffd}"] {
        assert_eq!(
            found(&sglang(text, &["a", "ä½"])),
            "",
            "a character that the limit cuts"
        );
    }
    assert_eq!(found(&sglang("a好b", &["a", "ä½", "\u{a0}", "b"])), "text@2");
    assert!(
        found(&completion("a你b", &["a", "ä½", "\u{a0}", "b"])).contains("@1"),
        "no other server spells so"
    );
}

#[test]
fn a_drafted_tokens_zero_is_no_value_but_a_certain_tokens_is() {
    let entry = |logprob: f64, top: Value| json!({"id": 1, "token": "a", "logprob": logprob, "top_logprobs": top});
    let certain = entry(0.0, json!([{"id": 1, "token": "a", "logprob": 0.0}]));
    let reply = |entries: [Value; 2]| json!({"content": "aa", "stop": true, "completion_probabilities": entries});
    assert_eq!(found(&reply([certain.clone(), certain.clone()])), "");
    assert_eq!(
        found(&reply([certain.clone(), entry(0.0, json!([]))])),
        "missing-value@1"
    );
    assert_eq!(found(&reply([entry(0.0, json!([])), certain])), "missing-value@0");
    assert_eq!(
        found(&with(chat("a", &[("a", b"a")]), "content/0/logprob", json!(0.0))),
        "",
        "none were asked for"
    );
}

fn entries(tokens: &[&str]) -> Value {
    let entry = |&token| json!({"token": token, "logprob": -1, "top_logprobs": [{"token": token, "logprob": -1}]});
    tokens.iter().map(entry).collect()
}

fn response(text: &str, tokens: &[&str]) -> Value {
    let content = json!({"type": "output_text", "text": text, "logprobs": entries(tokens)});
    json!({
        "id": "resp_1", "object": "response", "status": "completed", "error": null,
        "output": [{"type": "message", "content": [content]}], "usage": {"input_tokens": 9, "output_tokens": 8},
    })
}

/// The events of the answer "Hi you", with `second` as the token of its second delta.
fn events(second: &str, last: Value) -> Vec<Value> {
    let delta =
        |text, token| json!({"type": "response.output_text.delta", "delta": text, "logprobs": entries(&[token])});
    vec![
        json!({"type": "response.created", "response": {"id": "resp_1", "object": "response", "output": []}}),
        json!({"type": "response.output_item.added", "item": {"type": "message", "content": []}}),
        delta("Hi", "Hi"),
        delta(" you", second),
        json!({"type": "response.output_text.done", "text": "Hi you", "logprobs": entries(&["Hi", " you"])}),
        last,
    ]
}

fn completed(tokens: &[&str]) -> Value {
    json!({"type": "response.completed", "response": response("Hi you", tokens)})
}

fn stream(events: &[Value]) -> Reply {
    let event = |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
    Reply::parse(events.iter().map(event).collect::<String>().as_bytes()).unwrap()
}

#[test]
fn a_response_is_checked_against_its_text_and_its_request() {
    let request = |k| json!({"input": "Hello", "include": ["message.output_text.logprobs"], "top_logprobs": k});
    assert_eq!(found_for(&request(1), &response("Hi you", &["Hi", " you"])), "");
    assert_eq!(found(&response("Hi you", &["Hi", "you"])), "lost-space@1");
    assert_eq!(found(&response("Hi you", &["Hi"])), "text@1");
    assert_eq!(found_for(&request(3), &response("Hi", &["Hi"])), "alternatives@0");
    assert_eq!(found_for(&request(1), &response("Hi", &[])), "ignored-parameter?@0");
}

#[test]
fn both_the_deltas_and_the_last_event_of_a_responses_stream_are_checked() {
    let audit = |events: &[Value]| stream(events).audit(None);
    let sound = events(" you", completed(&["Hi", " you"]));
    assert_eq!((audit(&sound).entries, audit(&sound).findings), (4, Vec::new()));
    assert_eq!(
        parse(&response("Hi you", &["Hi", " you"])).differences(&stream(&sound)),
        []
    );
    assert_eq!(
        parse(&json!(sound)).audit(None).entries,
        4,
        "as a client library saves the events"
    );
    assert_eq!(audit(&events(" you", completed(&[]))).entries, 2);

    for (events, reply) in [
        (events("you", completed(&["Hi", " you"])), 0),
        (events(" you", completed(&["Hi", "you"])), 1),
    ] {
        let findings = audit(&events).findings;
        assert_eq!((&*summary(&findings), findings[0].reply), ("lost-space@1", reply));
    }
    assert_eq!(summary(&audit(&sound[..5]).findings), "cut-stream@2");
    let failed = json!({"type": "response.failed", "response": {"output": [], "error": {"message": "overloaded"}}});
    for last in [failed, json!({"type": "error", "message": "overloaded"})] {
        let findings = audit(&events(" you", last)).findings;
        assert_eq!(
            (&*summary(&findings), &*findings[0].actual),
            ("server-error@2", "\"overloaded\"")
        );
    }
}
