//! Replies recorded from real servers. They lie in `../shared`, beside the repository.

use std::fs;
use std::path::{Path, PathBuf};

use logitdiff_text::Reply;

use crate::replies::summary;

const REFUSED: &str = "nothing to check: server-error?@0";
const NO_LOGPROBS: &str = "nothing to check: ignored-parameter?@0";

/// Every reply that is not listed passes with no finding at all.
const RESULTS: [(&str, &str); 23] = [
    ("first-token/corrupted", "text@5 text@6 text@7 text@8 text@9"),
    ("llama.cpp/v1_echo", "ignored-parameter@0"),
    ("vllm/cjk_echo", "colliding-keys@6 colliding-keys@7 colliding-keys@9"),
    // The same fault in a generation: the fragment's own -0.006 is overwritten by another fragment's -6.9.
    ("vllm/cjk_gen", "colliding-keys@1"),
    ("llama.cpp/native_partial_utf8", NO_LOGPROBS),
    ("llama.cpp/native_partial_utf8_post", NO_LOGPROBS),
    ("llama.cpp/v1_logprobs0", NO_LOGPROBS),
    ("llama.cpp/v1_stop", NO_LOGPROBS),
    ("llama.cpp/tokenize", "not a reply"),
    ("llama.cpp/native_bad_id", REFUSED),
    ("llama.cpp/native_too_long", REFUSED),
    ("vllm/err_bad_id", REFUSED),
    ("vllm/err_chat_top21", REFUSED),
    ("vllm/err_exact_ctx_max0", REFUSED),
    ("vllm/err_logprobs21", REFUSED),
    ("vllm/err_logprobs21_stream", REFUSED),
    ("vllm/err_logprobs_all", REFUSED),
    ("vllm/err_model", REFUSED),
    ("vllm/err_prompt_logprobs21", REFUSED),
    ("vllm/err_prompt_logprobs_all", REFUSED),
    ("vllm/err_too_long", REFUSED),
    ("vllm/noecho_max0", REFUSED),
    ("vllm/stream_prompt_logprobs", REFUSED),
];

fn result(reply: &Path, request: &Path) -> String {
    let Ok(mut reply) = Reply::parse(&fs::read(reply).unwrap()) else {
        return "not a reply".into();
    };
    if let Ok(request) = fs::read(request) {
        reply = reply.with_request(&request).unwrap();
    }
    let audit = reply.audit(None);
    format!(
        "{}{}",
        if audit.entries == 0 { "nothing to check: " } else { "" },
        summary(&audit.findings)
    )
}

#[test]
#[ignore = "needs the recordings in ../shared"]
fn every_recorded_reply_has_its_pinned_result() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/field/replies");
    let children = |folder: PathBuf| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path())
    };
    let mut listed = 0;
    for path in children(root.clone()).flat_map(children) {
        let relative = path.strip_prefix(&root).unwrap().to_str().unwrap();
        let Some((name, _)) = relative.split_once(".reply.") else {
            continue;
        };
        let pinned = RESULTS
            .iter()
            .find(|(pinned, _)| *pinned == name)
            .map_or("", |(_, result)| result);
        assert_eq!(
            result(&path, &root.join(format!("{name}.request.json"))),
            pinned,
            "{name}"
        );
        listed += usize::from(!pinned.is_empty());
    }
    assert_eq!(listed, RESULTS.len());
}
