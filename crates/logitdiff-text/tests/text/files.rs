//! Replies as people save them, and files that are no reply.

use logitdiff_text::Reply;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::replies::*;
use crate::tokenizers::byte_level;

#[test]
fn the_way_of_saving_changes_nothing() {
    let reply = completion("a big", &["a", "big"]);
    let (compact, pretty) = (reply.to_string(), format!("{reply:#}"));
    let files = [
        format!("\u{feff}{}", pretty.replace('\n', "\r\n")).into_bytes(),
        format!("\u{feff}{compact}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        format!("\u{feff}{compact}")
            .encode_utf16()
            .flat_map(u16::to_be_bytes)
            .collect(),
        format!("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n{compact}").into(),
        format!("[{compact}]").into(),
        json!({"custom_id": "1", "response": {"body": reply}})
            .to_string()
            .into(),
        format!(": ping\n\nevent: message\ndata:{compact}\ndata: [DONE]").into(),
        pretty
            .lines()
            .map(|line| format!("data: {line}\r\n"))
            .collect::<String>()
            .into(),
    ];
    for file in files {
        let findings = Reply::parse(&file).unwrap().audit(None).findings;
        assert_eq!(summary(&findings), "lost-space@1", "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn replies_in_a_row_are_numbered() {
    let file = format!("{}\n{}\n", completion("a", &["a"]), completion(" a", &["a"]));
    let audit = Reply::parse(file.as_bytes()).unwrap().audit(None);
    assert_eq!((audit.entries, audit.findings[0].reply), (2, 1));
}

#[test]
fn a_file_that_is_no_reply_is_refused_with_its_cause() {
    let cases = [
        (" \n", "empty"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("{\"choices\": [{\"text\": \"a", "cut-off"),
        ("<html>", "line 1"),
        ("{\"prompt\": \"a\"}", "a request"),
        ("{\"hidden_size\": 1}", "not a server's reply"),
        ("data: {}\n\ndata: {oops}\n\ndata: [DONE]", "line 3"),
        ("{\"choices\": [{\"logprobs\": {\"tokens\": [\"a\", 7]}}]}", "entry 1"),
        (&"[".repeat(100_000), "recursion"),
    ];
    for (file, cause) in cases {
        let error = Reply::parse(file.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn one_wrong_token_is_found_at_its_index(words in proptest::collection::vec(" [a-z]{2,5}", 3..20), at: proptest::sample::Index) {
        let mut tokens: Vec<&str> = words.iter().map(String::as_str).collect();
        prop_assert_eq!(found(&completion(&words.concat(), &tokens)), "");
        let index = at.index(tokens.len());
        tokens[index] = " WRONG";
        let findings = parse(&completion(&words.concat(), &tokens)).audit(Some(&byte_level())).findings;
        prop_assert_eq!((findings[0].check, findings[0].index), ("text", index));
    }
}

/// Lists this long stay text, and are read an item at a time.
#[test]
fn a_large_reply_is_checked_and_repaired_to_its_last_entry() {
    const LENGTH: usize = 20_000;
    let mut tokens = vec![" the"; LENGTH];
    tokens[LENGTH - 1] = "the";
    let mut reply = completion(&" the".repeat(LENGTH), &tokens);
    reply["choices"][0]["token_ids"] = json!(vec![11; LENGTH]);
    for body in [
        reply.to_string(),
        format!("[{reply},{reply}]"),
        format!("data: {reply}\n\n"),
    ] {
        let parsed = Reply::parse(body.as_bytes()).unwrap();
        assert_eq!(
            summary(&parsed.audit(None).findings[..1]),
            format!("lost-space@{}", LENGTH - 1)
        );
        let repaired = parsed.repair(&byte_level()).unwrap();
        assert_eq!(Reply::parse(&repaired).unwrap().audit(Some(&byte_level())).findings, []);
    }
}
