//! Small tokenizers of each kind. `tests/test_detokenizer.py` holds the tests on real ones.

use logitdiff_text::{Error, Vocabulary};
use serde_json::{Value, json};

/// Token 0 is special.
pub fn vocabulary(decoder: Value, spellings: &[&str]) -> Result<Vocabulary, Error> {
    let table: serde_json::Map<_, _> = spellings
        .iter()
        .zip(0..)
        .map(|(text, id)| (text.to_string(), json!(id)))
        .collect();
    let added = json!([{"id": 0, "content": spellings[0], "special": true}]);
    let file = json!({"model": {"vocab": table}, "decoder": decoder, "added_tokens": added});
    Vocabulary::from_tokenizer_json(file.to_string().as_bytes())
}

pub const SENTENCEPIECE: [&str; 14] = [
    "<s>", "▁", "<0x0A>", "1", ".", "▁Carol", "▁has", "▁The", "yn", "▁a", "<0xE4>", "<0xBD>", "<0xA0>", "<0x86>",
];

pub fn sentencepiece() -> Vocabulary {
    let steps = json!([
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ]);
    vocabulary(json!({"type": "Sequence", "decoders": steps}), &SENTENCEPIECE).unwrap()
}

pub fn byte_level() -> Vocabulary {
    let spellings = [
        "<|end|>", "Hi", "Ġ", "ä½", "ł", "Ĩ", "ĠðŁ", "¦", "Ļ", "!", "Ċ", "Ġthe", "the", "Ń",
    ];
    vocabulary(json!({"type": "ByteLevel"}), &spellings).unwrap()
}

pub fn wordpiece() -> Vocabulary {
    let spellings = [
        "[CLS]", "play", "##ing", ".", "n't", "é", "##s", "the", ",", "你", "a", "b", "##", "?",
    ];
    vocabulary(
        json!({"type": "WordPiece", "prefix": "##", "cleanup": true}),
        &spellings,
    )
    .unwrap()
}

#[test]
fn every_id_has_its_bytes() {
    assert_eq!(byte_level().bytes(6), Some(&b" \xf0\x9f"[..]));
    assert_eq!(byte_level().bytes(13), Some(&b"\xad"[..]));
    assert_eq!(sentencepiece().bytes(2), Some(&b"\n"[..]));
    assert_eq!(wordpiece().bytes(2), Some(&b"ing"[..]));
    assert_eq!(wordpiece().bytes(14), None);
    assert!(wordpiece().is_special(0) && !wordpiece().is_special(1));
}

#[test]
fn an_added_token_keeps_its_accents() {
    assert_eq!(
        vocabulary(json!({"type": "ByteLevel"}), &["<café>"]).unwrap().bytes(0),
        Some("<café>".as_bytes())
    );
}

#[test]
fn a_file_that_cannot_be_followed_is_refused_with_its_cause() {
    let cause = |file: &str| {
        Vocabulary::from_tokenizer_json(file.as_bytes())
            .unwrap_err()
            .to_string()
    };
    assert!(cause("").contains("empty"));
    assert!(cause("{\"model\": {").contains("line 1"));
    assert!(cause("{\"hidden_size\": 576}").contains("model.vocab"));
    assert!(cause("{\"model\": {\"vocab\": {\"a\": 4000000000}}}").contains("no id between"));
    assert!(
        vocabulary(json!({"type": "CTC"}), &["a"])
            .unwrap_err()
            .to_string()
            .contains("CTC")
    );
}
