//! How `--tokenizer` finds a model by its name.

use crate::program::Program;
use crate::stand_in::*;

const TOKENIZER: &str = r#"{"model": {"vocab": {"a": 0}}}"#;
const AUDIT: &str = "audit reply --tokenizer some/model";

fn program() -> Program {
    Program::new().with_file(
        "reply",
        r#"{"choices": [{"text": "a", "logprobs": {"tokens": ["token_id:0"], "token_logprobs": [-1]}}]}"#,
    )
}

#[test]
fn the_hubs_own_cache_serves_offline() {
    let program = program().with_variable("HF_HUB_OFFLINE", "1");
    program.run(AUDIT).exits(2).says("HF_HUB_OFFLINE");
    let folder = "hf/hub/models--some--model";
    let program = program.with_file(&format!("{folder}/refs/main"), "abc");
    program.with_file(&format!("{folder}/snapshots/abc/tokenizer.json"), TOKENIZER).run(AUDIT).exits(0);
}

#[test]
fn a_download_carries_the_token_and_happens_once() {
    let hub = StandIn::start(|request| match (&*request.path, request.authorization.as_deref()) {
        ("/some/model/resolve/main/tokenizer.json", Some("Bearer hf_x")) => ok(TOKENIZER),
        _ => status(401, "gated"),
    });
    let program = program().with_variable("HF_ENDPOINT", &hub.url);
    program.run(AUDIT).exits(2).says("HF_TOKEN");
    let program = program.with_variable("HF_TOKEN", "hf_x");
    program.run(AUDIT).exits(0);
    program.run(AUDIT).exits(0);
    program.run("audit reply --tokenizer models/tokenizer.json").exits(2).says("No such file");
    assert_eq!(hub.requests().len(), 2);
}
