//! Servers that cannot score given tokens. These stand-ins follow the sources of trtllm-serve and of OpenAI's client,
//! and plant faults. `tests/test_ollama.py` covers Ollama and a chat route, live.

use serde_json::{Value, json};

use crate::program::Program;
use crate::stand_in::*;

/// The prompt is `<s> a b`, in a vocabulary whose ids 3 and 4 make up `你`.
fn program() -> Program {
    let vocabulary = json!({"<s>": 0, "a": 1, "Ġb": 2, "ä½": 3, "ł": 4, "b": 5, "Ġc": 6, "ï¿½": 7});
    let added = json!([{"id": 0, "content": "<s>", "special": true}]);
    let tokenizer = json!({"model": {"vocab": vocabulary}, "decoder": {"type": "ByteLevel"}, "added_tokens": added});
    Program::new()
        .with_file("tokenizer.json", tokenizer.to_string())
        .with_file("prompts.json", "[[0, 1, 2]]")
}

fn record(server: &StandIn, options: &str) -> String {
    format!(
        "record {},top_k=2,tokenizer=.{options} --prompts prompts.json -o run.jsonl",
        server.url
    )
}

/// A completion in which " c" is the runner-up of each token.
fn completion(text: &str, tokens: &[&str], prompt_tokens: usize) -> Value {
    let tops: Value = tokens.iter().map(|&token| json!({token: -1, " c": -2})).collect();
    let logprobs = json!({"tokens": tokens, "token_logprobs": vec![-1; tokens.len()], "top_logprobs": tops});
    json!({
        "choices": [{"text": text, "logprobs": logprobs, "finish_reason": "length"}],
        "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": tokens.len()},
    })
}

/// Refuses an echo with logprobs and any parameter of another engine, and has no chat route.
fn like_openai(answer: impl Fn(&Value) -> Option<Value> + Send + Sync + 'static) -> StandIn {
    let known = ["model", "prompt", "max_tokens", "temperature", "logprobs"];
    StandIn::serving("system", move |request| {
        let is_known = request
            .body
            .as_object()
            .unwrap()
            .keys()
            .all(|key| known.contains(&&**key));
        let reply = (request.path == "/v1/completions" && is_known).then(|| answer(&request.body));
        reply.flatten().map_or_else(|| status(400, "not supported"), ok)
    })
}

#[test]
fn generated_tokens_get_their_ids_as_far_as_their_text_names_them() {
    let server = like_openai(|_| Some(completion("a b你a", &["a", " b", "\u{fffd}", "\u{fffd}", "a"], 3)));
    let program = program();
    program
        .run(&record(&server, ""))
        .exits(0)
        .says("only what it generated")
        .says("part of a character");
    let line = &program.lines("run.jsonl")[0];
    assert_eq!(
        (&line["tokens"], &line["generated_from"]),
        (&json!([0, 1, 2, 1, 2]), &json!(3))
    );
    assert_eq!(line["logprobs"], json!([null, null, null, -1.0, -1.0]));
    assert_eq!(line["top_logprobs"][4], json!([[2, -1.0], [6, -2.0]]));
    assert_eq!(server.posts().last().unwrap().body["prompt"], json!([0, 1, 2]));
}

#[test]
fn trtllm_serve_gives_the_ids_of_fragments_too() {
    let server = StandIn::serving("tensorrt_llm", |request| {
        assert_eq!(
            (&request.body["detokenize"], &request.body["echo"]),
            (&json!(false), &Value::Null)
        );
        let mut reply = completion("", &["\u{fffd}", "\u{fffd}", "a"], 3);
        reply["choices"][0]["token_ids"] = json!([3, 4, 1]);
        ok(reply)
    });
    let program = program();
    program
        .run(&record(&server, ",model=other"))
        .exits(0)
        .says("answers to any name");
    let line = &program.lines("run.jsonl")[0];
    assert_eq!(line["tokens"], json!([0, 1, 2, 3, 4, 1]));
    assert_eq!(
        line["top_logprobs"],
        json!([null, null, null, null, null, [[1, -1.0], [6, -2.0]]])
    );
}

#[test]
fn a_server_that_takes_only_text_reads_one_bos() {
    for (adds_bos, sent) in [(true, "a b"), (false, "<s>a b")] {
        let server = like_openai(move |body| {
            let is_spelled = body["prompt"].as_str()?.starts_with("<s>");
            Some(completion(
                "a",
                &["a"],
                2 + usize::from(adds_bos) + usize::from(is_spelled),
            ))
        });
        let outcome = program().run(&record(&server, "")).exits(0);
        assert_eq!(server.posts().last().unwrap().body["prompt"], sent);
        assert_eq!(outcome.stderr.contains("does not add by itself"), !adds_bos);
    }
}

#[test]
fn a_generation_whose_tokens_are_in_doubt_is_refused() {
    let edits = [
        (
            "/usage/prompt_tokens",
            json!(4),
            "reads a prompt as 4 tokens, where it was sent 3",
        ),
        (
            "/usage/prompt_tokens",
            Value::Null,
            "does not count the prompt's tokens",
        ),
        ("/usage/completion_tokens", json!(9), "2 entries for 9 tokens"),
        ("/choices/0/logprobs/tokens/1", json!("b"), "token 1 is spelled \"b\""),
        ("/choices/0/logprobs/tokens/0", json!(""), "whose text names no id"),
        (
            "/choices/0/logprobs/top_logprobs/0/a",
            json!(17.5),
            "logits or probabilities",
        ),
    ];
    for (pointer, value, words) in edits {
        let mut reply = completion("a b", &["a", " b"], 3);
        *reply.pointer_mut(pointer).unwrap() = value;
        let (server, program) = (like_openai(move |_| Some(reply.clone())), program());
        program.run(&record(&server, "")).exits(2).says(words).says(&server.url);
        assert!(!program.has("run.jsonl") && !program.has("run.jsonl.partial"));
    }
}

#[test]
fn a_prompt_after_which_the_server_ends_is_left_out() {
    let ended = json!({"choices": [{"text": "", "finish_reason": "stop"}], "usage": {"prompt_tokens": 2}});
    let server = like_openai(move |body| {
        Some(if body["prompt"] == json!([0, 1]) {
            ended.clone()
        } else {
            completion("a", &["a"], 3)
        })
    });
    let program = program().with_file("prompts.json", "[[0, 1], [0, 1, 2]]");
    program
        .run(&record(&server, ""))
        .exits(0)
        .says("no token with an id: 0,");
    assert_eq!(program.lines("run.jsonl").len(), 1);
}

#[test]
fn without_a_model_a_chat_keeps_its_tokens_text() {
    let server = StandIn::serving("system", |request| {
        let (body, entry) = (&request.body, json!({"token": "Hi", "logprob": -2, "bytes": [72, 105]}));
        if request.path != "/v1/chat/completions" || body["max_completion_tokens"].is_null() {
            return status(400, "Use 'max_completion_tokens' instead.");
        }
        let content = json!([{"token": "Hi", "logprob": -2, "bytes": [72, 105], "top_logprobs": [entry]}]);
        ok(json!({"choices": [{"message": {"content": "Hi"}, "logprobs": {"content": content}}]}))
    });
    let program = Program::new().with_file("prompts.txt", "Hello");
    let line = format!("record {},top_k=1 --prompts prompts.txt -o run.jsonl", server.url);
    program.run(&line).exits(0).says(",tokenizer=MODEL");
    assert_eq!(program.lines("run.jsonl")[0]["tokens"], json!([null, "Hi"]));

    let scoring = StandIn::serving("vllm", vllm);
    let line = format!("compare {},top_k=1 run.jsonl --prompts prompts.txt", scoring.url);
    program
        .run(&line)
        .exits(2)
        .says("run.jsonl: it holds generations without token ids");
}

#[test]
fn what_such_a_server_cannot_do_is_named() {
    let server = like_openai(|_| Some(completion("a", &["a"], 3)));
    let program = program().with_file("like.jsonl", r#"{"tokens": [0, 1], "logprobs": [null, -1]}"#);
    program
        .run(&format!("compare like.jsonl {}", server.url))
        .exits(2)
        .says("compare it with hf:MODEL");
    program
        .run(&record(&server, ",generate=0"))
        .exits(2)
        .says("Leave out ,generate=0");

    let silent = like_openai(|_| None);
    let line = format!("record {} --prompts prompts.json -o run.jsonl", silent.url);
    program
        .run(&line)
        .exits(2)
        .says("asked to generate with logprobs it answers with HTTP 400");
}
