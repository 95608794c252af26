//! Texts that tokenizers split in different ways.

use std::fs;

use logitdiff_text::Vocabulary;

use crate::sides::Sides;

/// Each is short, since some servers can only tokenise by running the model. The first few tell most splitters apart.
pub const TEXTS: [&str; 14] = [
    "In 2024 we sold 1234567 at $3.14, x  1 or   22;\n\n\n  333 1,000 v1.2.3 007 0x1F",
    "I'm sure it's they'RE, DON'T we'll 'tis o'clock 'S he’s 'dog' l'eau 'very 'sound",
    "a  b   c    d\te\t\tf \n g\n\nh \n\n i\r\nj\r\n\r\n.\n\n}\n\t;\n k  ",
    "def f(x):\n    return a.b_c(__init__)->y[0]+=1;//\n/path/to <div> $var #tag (@me)",
    " Hello",
    "\n\nHello  ",
    "camelCase iPhone HTTPServer McDonald JavaScript ÉcoleNormale ПриветМир XMLHttp",
    "你好，世界。2024年の日本語テキスト、한국어 텍스트abc中文123",
    "Привет, мир! Ελληνικά مرحبا بالعالم שלום ١٢٣ ４５６ ½ x²",
    "नमस्ते दुनिया สวัสดีครับ বাংলা தமிழ் tiếng Việt",
    "🙂 🦙🦙 👩\u{200d}💻 🇫🇷 👍🏽 ❤\u{fe0f} ©™→ … — «a» “b”",
    "cafe\u{301} café A\u{30a} \u{212b} ﬁ Ｆｕｌｌ \u{1112}\u{1161}\u{11ab} İı ß ſ",
    "a\u{a0}b\u{2003}c\u{3000}d\u{200b}e\u{feff}f\u{ad}g\u{2028}h ▁i Ġj \u{1b}[0m",
    "Hello , world . It is n't so ! ?? ... ---- ==== ```\n** </ |> <| ]]> \\n \\\"",
];
pub const TELLING_TEXTS: usize = 4;
/// Entries of the vocabulary in one request.
const ENTRIES_AT_ONCE: usize = 2000;
/// Some models have thousands of added tokens, which differ only in a number. The vocabulary's texts hold them all.
const MOST_ADDED_TOKENS: usize = 300;

/// Added tokens inside text, with and without spaces beside them.
pub fn around_added_tokens(sides: &Sides, only_of_templates: bool) -> Vec<String> {
    let templates = &sides.reference.templates;
    let is_in_use = |text: &str| {
        templates.variables.values().any(|own| own == text) || templates.default.iter().any(|own| own.contains(text))
    };
    let mut tokens: Vec<&str> = sides.data.added().map(|(_, text)| text).collect();
    tokens.sort_by_key(|text| !is_in_use(text));
    tokens.retain(|text| !only_of_templates || is_in_use(text));
    tokens.truncate(if only_of_templates { 8 } else { MOST_ADDED_TOKENS });
    let around = |token: &&str| format!("{token}a {token} b{token}\nc{token}{token}");
    tokens.chunks(4).map(|some| some.iter().map(around).collect()).collect()
}

/// The entries that are whole characters, some at a time. `TEXTS` has characters that take several tokens.
pub fn vocabulary_entries(sides: &Sides) -> Vec<Vec<(u32, String)>> {
    let file = sides
        .reference
        .folder
        .iter()
        .find_map(|folder| fs::read(folder.join("tokenizer.json")).ok());
    let vocabulary = file
        .and_then(|file| Vocabulary::from_tokenizer_json(&file).ok())
        .unwrap_or_default();
    let mut entries = Vec::new();
    for &id in sides.data.tokens.keys() {
        if let Some(Ok(text)) = vocabulary.bytes(id).map(str::from_utf8) {
            entries.push((id, text.to_owned()));
        }
    }
    entries.chunks(ENTRIES_AT_ONCE).map(<[_]>::to_vec).collect()
}
