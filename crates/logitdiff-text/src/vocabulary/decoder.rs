//! The `decoder` of a `tokenizer.json`, applied to one token at a time.

use crate::error::{Error, Result};
use crate::json::Json;

/// Real decoders have at most four steps, and none makes a token longer by more than a space.
const MAX_STEPS: usize = 16;

/// What WordPiece's `cleanup` replaces within each token.
const CLEANUP: [(&str, &str); 11] = [
    (" .", "."),
    (" ?", "?"),
    (" !", "!"),
    (" ,", ","),
    (" ' ", "'"),
    (" n't", "n't"),
    (" 'm", "'m"),
    (" do not", " don't"),
    (" 's", "'s"),
    (" 've", "'ve"),
    (" 're", "'re"),
];

/// Where a token stands in its text.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Opening,
    Inside,
}

pub struct Decoder {
    steps: Vec<Step>,
    /// Whether the tokens have been joined, after which "the start" is that of the whole text.
    fused: bool,
}

enum Step {
    ByteLevel,
    ByteFallback,
    Replace { from: String, to: String },
    Metaspace { marker: String, prepended: bool },
    WordPiece { prefix: String, cleanup: bool },
    StripOpening(String),
    SpaceBetween,
}

impl Decoder {
    pub fn read(config: &Json) -> Result<Self> {
        let mut decoder = Self {
            steps: Vec::new(),
            fused: false,
        };
        match config {
            Json::Null => decoder.steps.push(Step::SpaceBetween),
            _ => decoder.add(config)?,
        }
        Ok(decoder)
    }

    fn add(&mut self, config: &Json) -> Result<()> {
        let kind = config["type"].text().unwrap_or("unnamed");
        let name = kind.escape_debug();
        let unsupported = || Error::Tokenizer(format!("its {name} decoder cannot be followed token by token"));
        let text = |key: &str| config[key].text().map(str::to_owned).ok_or_else(unsupported);
        let step = match kind {
            _ if self.steps.len() == MAX_STEPS => return Err(unsupported()),
            "Sequence" => return config["decoders"].items().iter().try_for_each(|inner| self.add(inner)),
            "Fuse" => {
                self.fused = true;
                return Ok(());
            }
            "ByteLevel" => {
                self.fused = true;
                Step::ByteLevel
            }
            "ByteFallback" => Step::ByteFallback,
            "Replace" => match (config["pattern"]["String"].text(), text("content")?) {
                (Some(from), to) if to.len() <= from.len() => Step::Replace { from: from.into(), to },
                _ => return Err(unsupported()),
            },
            "BPEDecoder" if !text("suffix")?.is_empty() => Step::Replace {
                from: text("suffix")?,
                to: " ".into(),
            },
            "Metaspace" if !text("replacement")?.is_empty() => Step::Metaspace {
                marker: text("replacement")?,
                prepended: config["prepend_scheme"].text() != Some("never")
                    && config["add_prefix_space"] != Json::Bool(false),
            },
            "WordPiece" => Step::WordPiece {
                prefix: text("prefix")?,
                cleanup: config["cleanup"].is_true(),
            },
            "Strip" => match (config["start"].integer::<u8>(), config["stop"].integer::<u8>()) {
                (Some(0), Some(0)) => return Ok(()),
                (Some(1), Some(0)) if self.fused => Step::StripOpening(text("content")?),
                _ => return Err(unsupported()),
            },
            _ => return Err(unsupported()),
        };
        self.steps.push(step);
        Ok(())
    }

    pub fn bytes(&self, spelling: &str, place: Place) -> Vec<u8> {
        self.steps
            .iter()
            .fold(spelling.into(), |bytes, step| match String::from_utf8(bytes) {
                Ok(text) => step.apply(text, place),
                // The steps work on text, and leave part of a character as it is.
                Err(fragment) => fragment.into_bytes(),
            })
    }
}

impl Step {
    fn apply(&self, token: String, place: Place) -> Vec<u8> {
        let opening = place == Place::Opening;
        match self {
            Self::ByteLevel => token
                .chars()
                .map(byte_of_letter)
                .collect::<Option<_>>()
                .unwrap_or_else(|| token.into()),
            Self::ByteFallback => fallback_byte(&token).map_or_else(|| token.into(), |byte| vec![byte]),
            Self::Replace { from, to } => token.replace(from, to).into(),
            Self::Metaspace { marker, prepended } => token
                .replace(marker, if opening && *prepended { "" } else { " " })
                .into(),
            Self::WordPiece { prefix, cleanup } => {
                let spaced = match token.strip_prefix(prefix) {
                    _ if opening => token,
                    Some(continuation) => continuation.to_owned(),
                    None => format!(" {token}"),
                };
                let rules = if *cleanup { &CLEANUP[..] } else { &[] };
                rules
                    .iter()
                    .fold(spaced, |text, (from, to)| text.replace(from, to))
                    .into()
            }
            Self::StripOpening(content) if opening => token.strip_prefix(content).unwrap_or(&token).into(),
            Self::SpaceBetween if !opening => format!(" {token}").into(),
            Self::StripOpening(_) | Self::SpaceBetween => token.into(),
        }
    }
}

/// GPT-2's alphabet: a printable byte stands for itself, and the 68 others take the letters from U+0100 on.
pub fn byte_of_letter(letter: char) -> Option<u8> {
    match u32::from(letter) {
        code @ (0x21..=0x7e | 0xa1..=0xac | 0xae..=0xff) => Some(code as u8),
        code @ 0x100..=0x120 => Some((code - 0x100) as u8),
        code @ 0x121..=0x142 => Some((code - 0x121 + 0x7f) as u8),
        0x143 => Some(0xad),
        _ => None,
    }
}

/// The byte that SentencePiece spells like `<0x0A>`.
pub fn fallback_byte(token: &str) -> Option<u8> {
    let digits = token
        .strip_prefix("<0x")?
        .strip_suffix('>')
        .filter(|digits| digits.len() == 2)?;
    u8::from_str_radix(digits, 16).ok()
}
