#![no_main]

use logitdiff_text::{Detokenizer, SpecialTokens, Vocabulary};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(vocabulary) = Vocabulary::from_tokenizer_json(bytes) else {
        return;
    };
    let tokens: Vec<u32> = (0..64).filter(|&id| vocabulary.bytes(id).is_some()).collect();
    let Ok((detokenizer, entries)) = Detokenizer::start(&vocabulary, &tokens, SpecialTokens::Skip) else {
        return;
    };
    let text: String = entries.iter().map(|entry| &*entry.token.text).collect();
    let bytes: Vec<u8> = entries.iter().flat_map(|entry| entry.token.bytes).copied().collect();
    assert_eq!(text + detokenizer.remainder(), String::from_utf8_lossy(&bytes));
});
