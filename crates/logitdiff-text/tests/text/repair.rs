use logitdiff_text::{Error, Reply};
use proptest::collection::{hash_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::replies::*;
use crate::tokenizers::{byte_level, sentencepiece};

#[test]
fn colliding_keys_come_apart_and_keep_their_values() {
    let mut reply = prompt_logprobs(1, &[&[(3, ""), (6, "")], &[(4, "你"), (5, "但")]]);
    let echoed = with(echo("Hi你", &["Hi", "", "你"]), "top_logprobs/1", json!({"": -2.0}));
    reply["choices"][0]["logprobs"] = echoed["choices"][0]["logprobs"].clone();
    reply["choices"][0]["text"] = json!("Hi你");
    assert_eq!(found(&reply), "colliding-keys@1");

    let repaired: Value = serde_json::from_slice(&parse(&reply).repair(&byte_level()).unwrap()).unwrap();
    let logprobs = &repaired["choices"][0]["logprobs"];
    assert_eq!(logprobs["tokens"], json!(["Hi", "bytes:\\xe4\\xbd", "bytes:\\xa0"]));
    assert_eq!(
        logprobs["top_logprobs"][1],
        json!({"bytes:\\xe4\\xbd": -1.0, "bytes: \\xf0\\x9f": -2.0})
    );
    assert_eq!(found_by(&byte_level(), &repaired), "");
}

#[test]
fn a_stream_stays_a_stream() {
    let event = |id: u32, text| {
        let mut chunk = chat(text, &[("\u{fffd}", "\u{fffd}".as_bytes())]);
        chunk["choices"][0]["token_ids"] = json!([id]);
        format!("data: {chunk}\n\n")
    };
    let stream = Reply::parse((event(3, "") + &event(4, "你") + "data: [DONE]\n\n").as_bytes()).unwrap();
    let repaired = String::from_utf8(stream.repair(&byte_level()).unwrap()).unwrap();
    assert!(repaired.contains("[228,189]") && repaired.contains("[160]") && repaired.ends_with("data: [DONE]\n\n"));
    assert_eq!(
        summary(
            &Reply::parse(repaired.as_bytes())
                .unwrap()
                .audit(Some(&byte_level()))
                .findings
        ),
        ""
    );
}

#[test]
fn without_ids_there_is_nothing_to_repair_from() {
    assert_eq!(parse(&completion("a", &["a"])).repair(&byte_level()), Err(Error::NoIds));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn whatever_the_strings_were_the_repair_passes(rows in vec(hash_set(1..14u32, 1..4), 1..12), is_byte_level: bool) {
        let vocabulary = if is_byte_level { byte_level() } else { sentencepiece() };
        let mut rows: Vec<Vec<(u32, &str)>> = rows.iter().map(|row| row.iter().map(|&id| (id, "wrong")).collect()).collect();
        rows.iter_mut().for_each(|row| row.sort());
        let reply = prompt_logprobs(0, &rows.iter().map(Vec::as_slice).collect::<Vec<_>>());
        prop_assert_ne!(found_by(&vocabulary, &reply), "");
        let repaired = serde_json::from_slice(&parse(&reply).repair(&vocabulary).unwrap()).unwrap();
        prop_assert_eq!(found_by(&vocabulary, &repaired), "");
    }
}
