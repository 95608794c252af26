use serde_json::{Value, json};

use crate::program::Program;
use crate::stand_in::*;

fn with_reply(name: &str) -> Program {
    Program::new().with_file("reply", recorded(name))
}

fn findings(report: &Value) -> Vec<(&str, &str)> {
    let findings = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["severity"] == "error");
    findings
        .map(|finding| {
            (
                finding["probe"].as_str().unwrap_or_default(),
                finding["check"].as_str().unwrap(),
            )
        })
        .collect()
}

#[test]
fn the_exit_code_is_the_verdict() {
    with_reply("stream_echo.reply.sse")
        .run("audit reply")
        .exits(0)
        .says("PASSED");
    with_reply("cjk_echo.reply.json")
        .run("audit reply")
        .exits(1)
        .says("expected  -9.8922")
        .says("actual    -3.9854");
    with_reply("err_prompt_logprobs21.reply.json")
        .run("audit reply")
        .exits(3)
        .says("max allowed: 20");
    Program::new().run("audit missing.json").exits(2).says("missing.json");
}

#[test]
fn the_json_report_is_the_same_in_a_file_and_on_standard_output() {
    let program = with_reply("cjk_echo.reply.json");
    let report = program.run("audit reply --json -").exits(1).json();
    assert_eq!(
        (&report["schema_version"], &report["verdict"], &report["entries"]),
        (&json!(1), &json!("failed"), &json!(20))
    );
    let first = &report["findings"][0];
    assert_eq!(
        [&first["check"], &first["severity"], &first["index"]],
        [&json!("colliding-keys"), &json!("error"), &json!(6)]
    );
    program.run("audit reply --json report.json").exits(1).says("FAILED");
    assert_eq!(
        serde_json::from_str::<Value>(&program.read("report.json")).unwrap(),
        report
    );
}

#[test]
fn a_request_shows_what_was_ignored() {
    let request = json!({"prompt": "Once", "prompt_logprobs": 1, "echo": true, "logprobs": 1}).to_string();
    let program = Program::new()
        .with_file("a.reply.sse", recorded("stream_echo.reply.sse"))
        .with_file("sent.json", &request);
    program.run("audit a.reply.sse").exits(0);
    program
        .run("audit a.reply.sse --request sent.json")
        .exits(1)
        .says("ignored-parameter");
    program
        .with_file("a.request.json", request)
        .run("audit a.reply.sse")
        .exits(1)
        .says("Took the request from");
}

#[test]
fn a_repaired_reply_passes() {
    let tokenizer = json!({"model": {"vocab": {"a": 0, "Ġb": 1}}, "decoder": {"type": "ByteLevel"}});
    let logprobs = json!({"tokens": ["a", "b"], "token_logprobs": [-1, -1], "text_offset": [0, 1]});
    let reply = json!({"choices": [{"text": "a b", "logprobs": logprobs, "token_ids": [0, 1]}]});
    let program = Program::new()
        .with_file("tokenizer.json", tokenizer.to_string())
        .with_file("reply", reply.to_string());
    program
        .run("audit reply --tokenizer . --repair repaired")
        .exits(1)
        .says("lost-space");
    program.run("audit repaired --tokenizer tokenizer.json").exits(0);
}

#[test]
fn a_tokens_control_characters_do_not_reach_the_terminal() {
    let reply =
        json!({"choices": [{"text": "a", "logprobs": {"tokens": ["\u{1b}]0;x\u{7}\r"], "token_logprobs": [-1]}}]});
    Program::new()
        .with_file("reply", reply.to_string())
        .run("audit reply")
        .exits(1)
        .says(r#""\u{1b}]0;x\u{7}\r""#);
}

/// Completes any prompt with `token`, and has no chat route.
fn complete(request: &Request, token: &str) -> Action {
    let Some(prompt) = request.body["prompt"].as_str() else {
        return status(404, "no chat template");
    };
    let mut logprobs = json!({"tokens": [token], "token_logprobs": [-1], "top_logprobs": [{token: -1}]});
    let mut text = " b".to_owned();
    if request.body["echo"] == true {
        logprobs =
            json!({"tokens": [prompt, token], "token_logprobs": [null, -1], "top_logprobs": [null, {token: -1}]});
        text.insert_str(0, prompt);
    }
    let mut reply = json!({"choices": [{"text": text, "logprobs": logprobs, "finish_reason": "length"}]});
    // As vLLM's Python front end does.
    if request.body["return_token_ids"] == true {
        let choice = &mut reply["choices"][0];
        (choice["text"], choice["prompt_token_ids"], choice["token_ids"]) = (json!(" b"), json!([1]), json!([2]));
    }
    if request.body["prompt_logprobs"].is_number() {
        reply["choices"][0]["prompt_logprobs"] = json!([null]);
    }
    if request.body["stream"] == true {
        ok(format!("data: {reply}\n\ndata: [DONE]\n\n"))
    } else {
        ok(reply)
    }
}

#[test]
fn probes_pass_a_sound_server_and_find_one_whose_stream_differs() {
    let sound = StandIn::serving("someone", |request| complete(request, " b"));
    Program::new()
        .run(&format!("audit {},top_k=1", sound.url))
        .exits(0)
        .says("probe chat was refused");

    let faulty = StandIn::serving("someone", |request| {
        complete(request, if request.body["stream"] == true { "b" } else { " b" })
    });
    let report = Program::new()
        .run(&format!("audit {},top_k=1 --json -", faulty.url))
        .exits(1)
        .json();
    assert_eq!(findings(&report), [("streamed", "lost-space"), ("streamed", "differs")]);
}

#[test]
fn probes_pass_a_vllm_that_leaves_the_echo_out_of_its_text() {
    let server = StandIn::serving("vllm", |request| complete(request, " b"));
    Program::new()
        .run(&format!("audit {},top_k=1", server.url))
        .exits(0)
        .says("probe responses was refused");
    assert!(
        server
            .posts()
            .iter()
            .any(|sent| sent.body["echo"] == true && sent.body["return_token_ids"] == true)
    );
}

#[test]
fn a_saved_request_of_the_responses_api_goes_to_its_route() {
    let server = StandIn::serving("system", |request| {
        assert_eq!(request.path, "/v1/responses");
        let content = json!({"text": " b", "logprobs": [{"token": "b", "logprob": -1}]});
        ok(json!({"object": "response", "output": [{"type": "message", "content": [content]}]}))
    });
    let program = Program::new().with_file("request.json", r#"{"input": "a"}"#);
    program
        .run(&format!("audit {} --request request.json", server.url))
        .exits(1)
        .says("lost-space");
}

#[test]
fn a_cut_stream_is_a_finding() {
    let server = StandIn::serving("vllm", |_| {
        Action::Cut("text/event-stream", recorded("stream_echo.reply.sse"))
    });
    let request = json!({"prompt": [504, 3575], "echo": true, "max_tokens": 2, "logprobs": 1, "stream": true});
    let program = Program::new().with_file("request.json", request.to_string());
    let report = program
        .run(&format!("audit {} --request request.json --json -", server.url))
        .exits(1)
        .json();
    assert_eq!(findings(&report), [("", "cut-stream")]);
}

#[test]
fn a_server_that_refuses_every_probe_has_not_passed() {
    let server = StandIn::serving("vllm", |_| status(400, "logprobs are off"));
    Program::new()
        .run(&format!("audit {}", server.url))
        .exits(2)
        .says("logprobs are off");
}
