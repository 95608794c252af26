use logitdiff_text::{Detokenizer, Entry, Error, SpecialTokens, Vocabulary};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::tokenizers::{byte_level, sentencepiece, wordpiece};

fn texts(vocabulary: &Vocabulary, tokens: &[u32], special_tokens: SpecialTokens) -> Vec<String> {
    let (_, entries) = Detokenizer::start(vocabulary, tokens, special_tokens).unwrap();
    entries.into_iter().map(|entry| entry.token.text.into_owned()).collect()
}

#[test]
fn an_alternative_that_equals_a_neighbouring_token_changes_nothing() {
    let vocabulary = sentencepiece();
    let (mut detokenizer, _) = Detokenizer::start(&vocabulary, &[0], SpecialTokens::Skip).unwrap();
    let rows = [(1, 7), (2, 3), (3, 2), (4, 3), (5, 7), (6, 8)];
    let entries = rows.map(|(token, alternative)| detokenizer.push(&vocabulary, token, &[alternative]).unwrap());
    assert_eq!(
        entries.each_ref().map(|entry| &*entry.token.text),
        ["", "\n", "1", ".", " Carol", " has"]
    );
    assert_eq!(
        entries.each_ref().map(|entry| &*entry.alternatives[0].text),
        ["The", "1", "\n", "1", " The", "yn"]
    );
}

#[test]
fn only_the_first_shown_token_loses_its_space() {
    assert_eq!(
        texts(&sentencepiece(), &[0, 5, 6], SpecialTokens::Skip),
        ["", "Carol", " has"]
    );
    assert_eq!(
        texts(&sentencepiece(), &[0, 5, 6], SpecialTokens::Show),
        ["<s>", " Carol", " has"]
    );
    assert_eq!(
        texts(&wordpiece(), &[0, 1, 2, 7, 3], SpecialTokens::Skip),
        ["", "play", "ing", " the", "."]
    );
}

#[test]
fn a_broken_character_does_not_take_its_neighbours_with_it() {
    assert_eq!(
        texts(&sentencepiece(), &[9, 2, 10, 9], SpecialTokens::Show),
        ["a", "\n", "", "\u{fffd} a"]
    );
}

#[test]
fn misuse_is_an_error_and_padding_is_not() {
    let vocabulary = byte_level();
    assert_eq!(
        Detokenizer::start(&vocabulary, &[], SpecialTokens::Show).unwrap_err(),
        Error::EmptyContext
    );
    let (mut detokenizer, _) = Detokenizer::start(&vocabulary, &[3], SpecialTokens::Show).unwrap();
    assert_eq!(
        detokenizer.push(&vocabulary, 99, &[]).unwrap_err(),
        Error::UnknownToken(99)
    );
    let entry = detokenizer.push(&vocabulary, 4, &[99]).unwrap();
    assert_eq!((&*entry.token.text, &*entry.alternatives[0].text), ("你", ""));
}

fn setting() -> impl Strategy<Value = (Vocabulary, SpecialTokens)> {
    let vocabularies = proptest::sample::select(vec![byte_level(), sentencepiece(), wordpiece()]);
    (
        vocabularies,
        prop_oneof![Just(SpecialTokens::Show), Just(SpecialTokens::Skip)],
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn texts_bytes_and_offsets_agree_on_any_tokens((vocabulary, special) in setting(), tokens in vec(0..14u32, 1..30)) {
        let (detokenizer, entries) = Detokenizer::start(&vocabulary, &tokens, special).unwrap();
        let (mut text, mut bytes) = (String::new(), Vec::new());
        for entry in &entries {
            prop_assert_eq!((entry.offset, entry.byte_offset), (text.chars().count(), bytes.len()));
            text += &entry.token.text;
            bytes.extend(entry.token.bytes);
        }
        prop_assert_eq!(text + detokenizer.remainder(), String::from_utf8_lossy(&bytes));
    }

    #[test]
    fn an_alternative_reads_as_it_would_have_in_the_tokens_place(
        (vocabulary, special) in setting(),
        rows in vec((0..14u32, vec(0..14u32, 0..6)), 1..20),
    ) {
        let last = |tokens: &[u32]| -> Entry { Detokenizer::start(&vocabulary, tokens, special).unwrap().1.pop().unwrap() };
        let mut context = vec![rows[0].0];
        let (mut detokenizer, _) = Detokenizer::start(&vocabulary, &context, special).unwrap();
        for (token, alternatives) in &rows[1..] {
            let entry = detokenizer.push(&vocabulary, *token, alternatives).unwrap();
            for piece in entry.alternatives.iter().chain([&entry.token]) {
                prop_assert_eq!(piece, &last(&[&context[..], &[piece.id]].concat()).token);
            }
            context.push(*token);
        }
    }
}
