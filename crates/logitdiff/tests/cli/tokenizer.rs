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
    program
        .with_file(&format!("{folder}/snapshots/abc/tokenizer.json"), TOKENIZER)
        .run(AUDIT)
        .exits(0);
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
    program
        .run("audit reply --tokenizer models/tokenizer.json")
        .exits(2)
        .says("No such file");
    assert_eq!(hub.requests().len(), 2);
}

type Variables = &'static [(&'static str, &'static str)];

fn with_snapshot(program: Program, cache: &str, commit: &str) -> Program {
    let folder = format!("{cache}/models--some--model");
    let program = program.with_file(&format!("{folder}/refs/main"), commit);
    program.with_file(&format!("{folder}/snapshots/{commit}/tokenizer.json"), TOKENIZER)
}

#[test]
fn a_revision_is_a_branch_or_a_commit_and_never_another() {
    let program = with_snapshot(program().with_variable("HF_HUB_OFFLINE", "1"), "hf/hub", "abc")
        .with_file("hf/hub/models--some--model/refs/refs/pr/1", "def")
        .with_file(
            "hf/hub/models--some--model/snapshots/def/tokenizer.json",
            r#"{"model": {"vocab": {"b": 0}}}"#,
        );
    for (revision, code) in [("main", 0), ("abc", 0), ("refs/pr/1", 1), ("def", 1), ("v2", 2)] {
        program.run(&format!("{AUDIT},revision={revision}")).exits(code);
    }
}

#[test]
fn each_revision_is_downloaded_and_kept_apart() {
    let hub = StandIn::start(|_| ok(TOKENIZER));
    let program = program()
        .with_variable("HF_ENDPOINT", &hub.url)
        .with_variable("HF_ASSETS_CACHE", "assets");
    for options in [",revision=refs/pr/1", "", ",revision=refs/pr/1"] {
        program.run(&format!("{AUDIT}{options}")).exits(0);
    }
    let paths: Vec<String> = hub.requests().into_iter().map(|request| request.path).collect();
    assert_eq!(
        paths,
        ["refs%2Fpr%2F1", "main"].map(|name| format!("/some/model/resolve/{name}/tokenizer.json"))
    );
    assert!(program.has("assets/logitdiff/some--model/tokenizer.json"));
}

#[test]
fn the_cache_is_where_huggingface_hub_has_it() {
    let cases: [(Variables, &str); 6] = [
        (&[("HF_HUB_CACHE", "new"), ("HUGGINGFACE_HUB_CACHE", "old")], "new"),
        (&[("HUGGINGFACE_HUB_CACHE", "old")], "old"),
        (&[("HF_HOME", ""), ("XDG_CACHE_HOME", "xdg")], "xdg/huggingface/hub"),
        (&[("HF_HOME", ""), ("HOME", "me")], "me/.cache/huggingface/hub"),
        (&[("HF_HOME", "~/hf"), ("HOME", "me")], "me/hf/hub"),
        (
            &[("HF_HOME", "$DISK/${WHO}s/$UNSET"), ("DISK", "big"), ("WHO", "user")],
            "big/users/$UNSET/hub",
        ),
    ];
    for (variables, cache) in cases {
        let mut program = program().with_variable("TRANSFORMERS_OFFLINE", "TRUE");
        for (name, value) in variables {
            program = program.with_variable(name, value);
        }
        program.run(AUDIT).exits(2).says("not in the Hugging Face cache");
        with_snapshot(program, cache, "abc").run(AUDIT).exits(0);
    }
}

#[test]
fn the_token_is_the_one_that_huggingface_hub_would_send() {
    let cases: [(Variables, Option<&str>); 5] = [
        (&[], Some("Bearer stored")),
        (&[("HF_TOKEN_PATH", "elsewhere")], Some("Bearer moved")),
        (&[("HUGGING_FACE_HUB_TOKEN", "old")], Some("Bearer old")),
        (
            &[("HUGGING_FACE_HUB_TOKEN", "old"), ("HF_TOKEN", "new")],
            Some("Bearer new"),
        ),
        (&[("HF_TOKEN", "new"), ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")], None),
    ];
    for (variables, expected) in cases {
        let hub = StandIn::start(|_| ok(TOKENIZER));
        let mut program = program()
            .with_file("hf/token", "stored\n")
            .with_file("elsewhere", "moved");
        for (name, value) in variables {
            program = program.with_variable(name, value);
        }
        program.with_variable("HF_ENDPOINT", &hub.url).run(AUDIT).exits(0);
        assert_eq!(hub.requests()[0].authorization.as_deref(), expected);
    }
}
