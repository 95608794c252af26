//! Recording from each kind of server. `tests/test_llama_server.py` covers llama.cpp, live.

use serde_json::{Value, json};

use crate::program::Program;
use crate::stand_in::*;

pub fn with_prompts(count: usize) -> Program {
    Program::new().with_file("prompts.jsonl", "[504, 3575, 282]\n".repeat(count))
}

pub fn record(server: &StandIn, options: &str) -> String {
    format!(
        "record {},top_k=1{options} --prompts prompts.jsonl -o run.jsonl",
        server.url
    )
}

fn rounded(logprobs: &Value) -> Vec<Option<f64>> {
    logprobs
        .as_array()
        .unwrap()
        .iter()
        .map(|value| Some((value.as_f64()? * 100.0).round() / 100.0))
        .collect()
}

#[test]
fn vllm_scores_the_prompt_and_then_generates() {
    let server = StandIn::serving("vllm", vllm);
    let program = Program::new().with_file("prompts.txt", "The capital of\r\n");
    program
        .run(&format!(
            "record {}/v1/,top_k=1,generate=1 --prompts prompts.txt --precision fp32 -o run.jsonl",
            server.url
        ))
        .exits(0);

    let line = &program.lines("run.jsonl")[0];
    assert_eq!(
        (&line["tokens"], &line["generated_from"]),
        (&json!([504, 3575, 282, 260]), &json!(3))
    );
    assert_eq!(
        rounded(&line["logprobs"]),
        [None, Some(-10.72), Some(-1.05), Some(-1.68)]
    );
    assert_eq!(line["top_logprobs"][1][0][0], 198);
    assert_eq!(
        line["provenance"],
        json!({"model": "smol", "precision": "fp32", "server": "vLLM"})
    );
    let [_, scoring, generating] = &server.posts()[..] else {
        panic!("{:?}", server.posts())
    };
    assert_eq!(
        (&scoring.body["prompt"], &scoring.body["model"]),
        (&json!([504, 3575, 282]), &json!("smol"))
    );
    assert!(
        generating.body["prompt_logprobs"].is_null(),
        "that would bypass the prefix cache"
    );
    assert!(!program.has("run.jsonl.partial"));
}

#[test]
fn another_runs_tokens_are_scored_as_they_are() {
    let server = StandIn::serving("vllm", vllm);
    let like = json!({"tokens": [504, 3575, 282], "logprobs": [null, -1, -1], "generated_from": 2});
    let program = Program::new().with_file("like.jsonl", like.to_string());
    program
        .run(&format!("record {},top_k=1 --like like.jsonl -o run.jsonl", server.url))
        .exits(0);
    let line = &program.lines("run.jsonl")[0];
    assert_eq!(
        (&line["tokens"], &line["generated_from"], server.posts().len()),
        (&like["tokens"], &json!(2), 1)
    );
}

/// SGLang's replies to the prompt `[504, 3575, 282]`, written after its source.
fn sglang(request: &Request) -> Action {
    let meta = match request.body["logprob_start_len"].as_u64() {
        Some(0) => json!({
            "input_token_logprobs": [[null, 504, null], [-10.7, 3575, null], [-1.1, 282, null]],
            "input_top_logprobs": [null, [[-3.2, 198, null]], [[-1.1, 282, null]]],
            "prompt_tokens": 3, "completion_tokens": 0, "finish_reason": {"type": "length"},
        }),
        _ => json!({
            "input_token_logprobs": [[null, 282, null]], "input_top_logprobs": [null],
            "output_token_logprobs": [[-1.7, 260, null]], "output_top_logprobs": [[[-1.7, 260, null]]],
            "prompt_tokens": 3, "completion_tokens": 1, "finish_reason": {"type": "length"},
        }),
    };
    ok(json!({"text": "", "meta_info": meta}))
}

#[test]
fn sglang_is_asked_by_its_own_route() {
    let server = StandIn::serving("sglang", |request| {
        assert_eq!(
            (&*request.path, &request.body["input_ids"]),
            ("/generate", &json!([504, 3575, 282]))
        );
        sglang(request)
    });
    let program = with_prompts(1);
    program.run(&record(&server, ",generate=1")).exits(0);
    let line = &program.lines("run.jsonl")[0];
    assert_eq!(line["tokens"], json!([504, 3575, 282, 260]));
    assert_eq!(rounded(&line["logprobs"]), [None, Some(-10.7), Some(-1.1), Some(-1.7)]);
}

#[test]
fn sglang_is_asked_for_an_adapter_by_lora_path() {
    let base = json!({"id": "org/base", "root": "org/base", "owned_by": "sglang", "max_model_len": 256});
    let adapter = json!({"id": "sql", "root": "/adapters/sql", "parent": "org/base", "owned_by": "sglang"});
    let models = json!({"data": [base, adapter]});
    let cases = [
        ("org/base", None),
        ("sql", Some("sql")),
        ("org/base:sql", Some("sql")),
        ("typo", Some("typo")),
    ];
    for (name, adapter) in cases {
        let models = models.clone();
        let server = StandIn::start(move |request| match &*request.path {
            "/v1/models" => ok(&models),
            _ if request.body["lora_path"] == "typo" => status(400, "adapter that has never been loaded: typo"),
            _ => sglang(request),
        });
        let line = record(&server, &format!(",generate=1,model={name}"));
        with_prompts(1).run(&line).exits(if name == "typo" { 2 } else { 0 });
        for request in server.posts() {
            assert_eq!(
                (&request.body["model"], request.body["lora_path"].as_str()),
                (&json!("org/base"), adapter)
            );
        }
    }
}

#[test]
fn sglangs_gateway_has_its_workers_tokenise() {
    let server = StandIn::start(|request| match &*request.path {
        "/v1/models" => ok(json!({"data": [{"id": "smol", "owned_by": "local"}]})),
        "/get_model_info" => ok(json!({"model_path": "smol"})),
        "/v1/tokenize" => ok(json!({"tokens": [3575, 282]})),
        "/generate" => sglang(request),
        _ => status(404, "Not Found"),
    });
    let program = Program::new().with_file("prompts.jsonl", "\"capital of\"");
    program.run(&record(&server, ",generate=0")).exits(0);
    assert_eq!(program.lines("run.jsonl")[0]["tokens"], json!([504, 3575, 282]));
}

#[test]
fn vllms_rust_front_end_has_another_name_and_unordered_maps() {
    let early = json!([null, {"token_id:198": -3.2, "token_id:3575": -10.72}, {"token_id:282": -1.05}]);
    let ranked = |logprob, rank| json!({"logprob": logprob, "rank": rank});
    let later = json!([null, {"198": ranked(-3.2, 1), "3575": ranked(-10.72, 99)}, {"282": ranked(-1.05, 1)}]);
    for maps in [early, later] {
        let server = StandIn::serving("vllm-frontend-rs", move |request| {
            assert_eq!(request.body["return_tokens_as_token_ids"], true);
            if request.body["prompt_logprobs"].is_null() {
                return vllm(request);
            }
            ok(json!({"choices": [{"text": " the", "prompt_logprobs": maps}], "usage": {"prompt_tokens": 3}}))
        });
        let program = with_prompts(1);
        program.run(&record(&server, ",generate=1")).exits(0);
        let line = &program.lines("run.jsonl")[0];
        assert_eq!(
            rounded(&line["logprobs"]),
            [None, Some(-10.72), Some(-1.05), Some(-1.68)]
        );
        assert_eq!(line["top_logprobs"][1].as_array().unwrap().len(), 1);
    }
}

/// A server with nothing but OpenAI's completions, which gives at most five alternatives.
fn plain_openai(request: &Request) -> Action {
    if request.path != "/v1/completions" || request.body["logprobs"].as_u64().is_none_or(|count| count > 5) {
        return status(400, "not supported");
    }
    let mut reply: Value = serde_json::from_str(&recorded("echo_max0_lp5.reply.json")).unwrap();
    reply["choices"][0]["prompt_logprobs"] = Value::Null;
    ok(reply)
}

#[test]
fn an_unknown_server_falls_back_to_echo() {
    let server = StandIn::serving("someone", plain_openai);
    let program = Program::new()
        .with_file("ids.json", "[504, 3575, 282, 4649, 314]")
        .with_file("text.txt", "The capital of France is");
    for (prompts, second_token) in [("ids.json", json!(3575)), ("text.txt", json!(" capital"))] {
        let line = format!("record {} --prompts {prompts} -o run.jsonl", server.url);
        program.run(&line).exits(0).says("decode path").says("5 alternatives");
        let line = &program.lines("run.jsonl")[0];
        assert_eq!(
            rounded(&line["logprobs"]),
            [None, Some(-10.72), Some(-1.05), Some(-1.98), Some(-1.27)]
        );
        assert_eq!(
            (&line["tokens"][1], &line["top_logprobs"][1][0][0]),
            (&second_token, &json!("\n"))
        );
    }
}

#[test]
fn several_models_need_a_choice() {
    let server = StandIn::start(|request| match &*request.path {
        "/v1/models" => ok(json!({"data": [{"id": "a", "owned_by": "vllm"}, {"id": "b", "owned_by": "vllm"}]})),
        _ => vllm(request),
    });
    with_prompts(1).run(&record(&server, "")).exits(2).says(",model=NAME");
    with_prompts(1).run(&record(&server, ",model=b,generate=0")).exits(0);
    assert_eq!(server.posts()[0].body["model"], "b");
}

#[test]
fn bad_usage_is_named() {
    let program = with_prompts(1)
        .with_file("bad.jsonl", "[1]\n{\"promt\": 1}\n")
        .with_file("bare.jsonl", "{\"logprobs\": [null, -1]}");
    let server = StandIn::serving("vllm", vllm);
    let url = &server.url;
    let cases = [
        (format!("{url},topk=1"), "no option \"topk\""),
        (format!("{url},concurrency=0"), "from 1 to"),
        (format!("{url} --layers"), "--layers means nothing for a server"),
        (format!("{url} --prompts bad.jsonl"), "bad.jsonl: line 2"),
        (format!("{url} --like bare.jsonl"), "id of every token"),
        ("hf:".into(), "names no model"),
        ("hf:a,mode=sdpa --mode eager".into(), "differ"),
    ];
    for (arguments, words) in cases {
        program
            .run(&format!("record {arguments} -o run.jsonl"))
            .exits(2)
            .says(words);
    }
    program
        .run(&format!("record {url} --prompts prompts.jsonl -o missing/run.jsonl"))
        .exits(2)
        .says("missing/run.jsonl");
    assert!(server.posts().is_empty() && !program.has("run.jsonl"));
}

#[test]
fn a_model_without_python_says_what_to_install() {
    let program = Program::new().with_variable("LOGITDIFF_PYTHON", "./no-python");
    program
        .run("record hf:some/model -o run")
        .exits(2)
        .says("pip install '.[transformers]'");
}
