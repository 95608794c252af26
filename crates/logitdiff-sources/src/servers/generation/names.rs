//! The ids of tokens that a server names by their text.

use std::collections::HashMap;
use std::ops::Range;

use logitdiff_text::{Detokenizer, SpecialTokens, Vocabulary};

/// Text that several tokens share names none of them.
pub struct Names(HashMap<Vec<u8>, Option<u32>>);

impl Names {
    /// `decodes_alone` says that the server decodes each token as if it opened a text, where SentencePiece has no
    /// space.
    pub fn new(vocabulary: &Vocabulary, decodes_alone: bool) -> Self {
        let fallbacks = byte_fallbacks(vocabulary);
        let mut ids = HashMap::new();
        for id in (0..vocabulary.size() as u32).filter(|id| !fallbacks.contains(id)) {
            let spelling = if decodes_alone {
                alone(vocabulary, id)
            } else {
                vocabulary.bytes(id)
            };
            if let Some(spelling) = spelling {
                ids.entry(spelling.to_vec())
                    .and_modify(|shared| *shared = None)
                    .or_insert(Some(id));
            }
        }
        // A model is only trained to write the fallback of a byte that has no token of its own.
        for (byte, id) in (0..=u8::MAX).zip(fallbacks) {
            ids.entry(vec![byte]).or_insert(Some(id));
        }
        Self(ids)
    }

    pub fn id(&self, spelling: &[u8]) -> Option<u32> {
        *self.0.get(spelling).filter(|_| !is_unclear(spelling))?
    }
}

/// Servers spell any fragment of a character as nothing, or as U+FFFD.
pub fn is_unclear(spelling: &[u8]) -> bool {
    spelling.is_empty()
        || spelling
            .utf8_chunks()
            .any(|chunk| chunk.valid().contains(char::REPLACEMENT_CHARACTER))
}

fn alone(vocabulary: &Vocabulary, id: u32) -> Option<&[u8]> {
    let (_, entries) = Detokenizer::start(vocabulary, &[id], SpecialTokens::Show).ok()?;
    Some(entries.first()?.token.bytes)
}

/// The ids of SentencePiece's `<0x00>` to `<0xFF>`, which lie in a row.
fn byte_fallbacks(vocabulary: &Vocabulary) -> Range<u32> {
    let starts_at = |first: u32| (0..=u8::MAX).all(|byte| vocabulary.bytes(first + u32::from(byte)) == Some(&[byte]));
    (0..vocabulary.size() as u32)
        .find(|&first| starts_at(first))
        .map_or(0..0, |first| first..first + 256)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Names, Vocabulary};

    fn sentencepiece() -> Vocabulary {
        let words = ["▁the", "the", "▁cat", ",", "\u{fffd}"].map(String::from);
        let spellings = words
            .into_iter()
            .chain((0..=u8::MAX).map(|byte| format!("<0x{byte:02X}>")));
        let table: serde_json::Map<_, _> = spellings.zip(0..).map(|(text, id)| (text, json!(id))).collect();
        let steps = json!([
            {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ]);
        let file = json!({"model": {"vocab": table}, "decoder": {"type": "Sequence", "decoders": steps}});
        Vocabulary::from_tokenizer_json(file.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn a_token_goes_before_the_fallback_of_its_byte() {
        let names = Names::new(&sentencepiece(), false);
        let ids = [" the", "the", ",", "\n", "\u{fffd}", ""].map(|text| names.id(text.as_bytes()));
        assert_eq!(ids, [Some(0), Some(1), Some(3), Some(5 + 10), None, None]);
    }

    #[test]
    fn decoded_alone_a_word_with_and_without_its_space_has_no_name() {
        let names = Names::new(&sentencepiece(), true);
        assert_eq!([names.id(b"the"), names.id(b"cat")], [None, Some(2)]);
    }
}
