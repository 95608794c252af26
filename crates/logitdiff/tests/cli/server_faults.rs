//! Servers that fail, lie or want a key.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};

use crate::servers::{record, with_prompts};
use crate::stand_in::*;

const KEY: &str = "sk-not-a-real-key-0123456789";

type Fault = fn() -> Action;

fn failing_once(fault: Fault) -> StandIn {
    StandIn::serving(
        "vllm",
        move |request| if request.number == 0 { fault() } else { vllm(request) },
    )
}

fn too_many_requests() -> Action {
    Action::Send(429, "retry-after: 1\r\n".into(), "slow down".into())
}

fn cut_reply() -> Action {
    Action::Cut("application/json", recorded("prompt_logprobs.reply.json"))
}

#[test]
fn a_passing_fault_is_retried() {
    let faults: [(Fault, &str); 5] = [
        (too_many_requests, "HTTP 429; trying again in 1.0 s"),
        (
            || Action::Send(503, "retry-after: Sun, 06 Nov 1994 08:49:37 GMT\r\n".into(), "".into()),
            "in 0.0 s",
        ),
        (|| status(500, "engine died"), "HTTP 500"),
        (cut_reply, "cut off"),
        (|| Action::Stall, "no whole reply came within 2 s"),
    ];
    for (fault, words) in faults {
        let program = with_prompts(1);
        program
            .run(&record(&failing_once(fault), ",generate=0,timeout=2"))
            .exits(0)
            .says(words);
        assert_eq!(program.lines("run.jsonl")[0]["tokens"], json!([504, 3575, 282]));
    }
}

#[test]
fn a_lasting_fault_is_named_and_spares_the_old_file() {
    let faults: [(Fault, &str, usize); 5] = [
        (too_many_requests, ",concurrency=1", 2),
        (|| status(500, "engine \u{1b}[2J died"), "engine \\u{1b}[2J died", 2),
        (cut_reply, "cut off", 2),
        (|| Action::Stall, ",timeout=", 2),
        (
            || Action::Send(400, "".into(), recorded("err_prompt_logprobs21.reply.json")),
            "max allowed: 20",
            1,
        ),
    ];
    for (fault, words, requests) in faults {
        let (server, program) = (
            StandIn::serving("vllm", move |_| fault()),
            with_prompts(1).with_file("run.jsonl", "old"),
        );
        program
            .run(&record(&server, ",retries=1,timeout=1"))
            .exits(2)
            .says(words);
        assert_eq!(
            (server.posts().len(), program.read("run.jsonl").as_str()),
            (requests, "old")
        );
        assert!(!program.has("run.jsonl.partial"));
    }
}

#[test]
fn a_reply_that_is_not_what_was_asked_for_is_never_trusted() {
    let edits: [(&str, Value, &str); 6] = [
        ("/choices/0/prompt_logprobs", Value::Null, "ignores `prompt_logprobs`"),
        ("/choices/0/prompt_logprobs/1", Value::Null, "scores only 1 of the 2"),
        (
            "/choices/0/prompt_logprobs/2",
            json!({"7": {"logprob": -1, "rank": 1}}),
            "does not score token 282",
        ),
        (
            "/choices/0/prompt_logprobs/2/282/logprob",
            json!(17.5),
            "logits or probabilities",
        ),
        ("/usage/prompt_tokens", json!(4), "BOS"),
        (
            "",
            json!({"error": {"message": "out of memory"}}),
            "hides an error in HTTP 200",
        ),
    ];
    for (pointer, value, words) in edits {
        let mut reply: Value = serde_json::from_str(&recorded("prompt_logprobs.reply.json")).unwrap();
        *reply.pointer_mut(pointer).unwrap() = value;
        let (server, program) = (StandIn::serving("vllm", move |_| ok(&reply)), with_prompts(1));
        program
            .run(&record(&server, ",generate=0"))
            .exits(2)
            .says(words)
            .says(&server.url);
        assert!(!program.has("run.jsonl"));
    }
    let server = StandIn::serving("vllm", vllm);
    with_prompts(1)
        .run(&record(&server, "").replace("top_k=1", "top_k=5"))
        .exits(2)
        .says("gives 1 alternatives where 5");
}

#[test]
fn a_server_that_ignores_echo_is_not_taken_to_score_the_prompt() {
    let logprobs =
        json!({"content": [{"token": " the", "logprob": -1.7, "top_logprobs": [{"token": " the", "logprob": -1.7}]}]});
    let server = StandIn::serving("someone", move |_| {
        ok(json!({"choices": [{"text": " the", "logprobs": logprobs, "finish_reason": "length"}]}))
    });
    let program = with_prompts(1);
    program
        .run(&record(&server, ""))
        .exits(0)
        .says("cannot score given tokens");
    assert_eq!(program.lines("run.jsonl")[0]["tokens"], json!([null, " the"]));
}

#[test]
fn an_interrupted_recording_resumes() {
    let broken = Arc::new(AtomicBool::new(true));
    let is_broken = broken.clone();
    let server = StandIn::serving("vllm", move |request| {
        if request.number >= 2 && is_broken.load(SeqCst) {
            status(500, "")
        } else {
            vllm(request)
        }
    });
    let (program, line) = (with_prompts(5), record(&server, ",generate=0,concurrency=1,retries=0"));
    program.run(&line).exits(2).says("sequence 2");
    assert!(!program.has("run.jsonl"));
    program.run("record run.jsonl.partial -o copy.jsonl").exits(2);

    // As a kill in the middle of a write would leave it.
    let torn = program.read("run.jsonl.partial") + "0123456789abcdef {\"tokens\": [5";
    let program = program.with_file("run.jsonl.partial", torn);
    broken.store(false, SeqCst);
    program.run(&line).exits(0).says("Resuming with 2 of 5");
    assert_eq!((program.lines("run.jsonl").len(), server.posts().len()), (5, 3 + 3));
    assert!(!program.has("run.jsonl.partial"));
}

#[test]
fn requests_in_flight_are_bounded() {
    let counters = Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
    let shared = counters.clone();
    let server = StandIn::serving("vllm", move |request| {
        let [now, most] = &*shared;
        most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(50));
        now.fetch_sub(1, SeqCst);
        vllm(request)
    });
    with_prompts(12)
        .run(&record(&server, ",generate=0,concurrency=3"))
        .exits(0);
    assert!(counters[1].load(SeqCst) <= 3 && server.posts().len() == 12);
}

#[test]
fn the_key_reaches_the_server_and_nothing_else() {
    let quoting = StandIn::serving("vllm", |request| {
        status(401, &format!("wrong key {:?}", request.authorization))
    });
    let outcome = with_prompts(1)
        .with_variable("LOGITDIFF_API_KEY", KEY)
        .run(&record(&quoting, ""))
        .exits(2)
        .says("Bearer [key]");
    assert!(!outcome.stderr.contains(KEY));

    let server = StandIn::serving("vllm", vllm);
    let program = with_prompts(1)
        .with_variable("LOGITDIFF_API_KEY", "another")
        .with_variable("MY_KEY", KEY);
    program.run(&record(&server, ",generate=0,key_env=MY_KEY")).exits(0);
    assert!(
        server
            .requests()
            .iter()
            .all(|request| request.authorization == Some(format!("Bearer {KEY}")))
    );
    assert!(!program.read("run.jsonl").contains(KEY));
}

#[test]
fn a_key_that_the_server_escapes_is_removed_too() {
    let quoting = StandIn::serving("vllm", |_| {
        Action::Send(401, String::new(), r#"{"error": "sk\u002bsecret%2Fpart"}"#.into())
    });
    let program = with_prompts(1).with_variable("LOGITDIFF_API_KEY", "sk+secret/part");
    assert!(
        !program
            .run(&record(&quoting, ""))
            .exits(2)
            .says("[key]")
            .stderr
            .contains("secret")
    );
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = StandIn::serving("vllm", vllm);
    let location = format!("location: {}/v1/completions\r\n", elsewhere.url);
    let server = StandIn::serving("vllm", move |_| Action::Send(307, location.clone(), "".into()));
    with_prompts(1)
        .with_variable("LOGITDIFF_API_KEY", KEY)
        .run(&record(&server, ""))
        .exits(2)
        .says("redirects to");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn openais_key_and_keys_in_urls_go_nowhere() {
    let server = StandIn::serving("vllm", vllm);
    let program = with_prompts(1).with_variable("OPENAI_API_KEY", KEY);
    program.run(&record(&server, ",generate=0")).exits(0);
    assert!(server.requests().iter().all(|request| request.authorization.is_none()));
    let url = &server.url;
    for source in [
        url.replace("//", &format!("//me:{KEY}@")),
        format!("{url}?key={KEY}"),
        format!("{url},key={KEY}"),
        format!("{url},key_env={KEY}"),
    ] {
        assert!(
            !program
                .run(&format!("record {source} -o run.jsonl"))
                .exits(2)
                .stderr
                .contains(KEY)
        );
    }
}
