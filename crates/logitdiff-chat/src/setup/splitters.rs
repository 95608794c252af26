//! A GGUF file holds only a name for its splitter. These are the patterns that the names stand for, each as the models
//! that brought it spell it in their `tokenizer.json`.

pub const ONE_DIGIT: &str = r"\p{N}";
pub const WORDS_OF_GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";

const UP_TO_THREE_DIGITS: &str = r"\p{N}{1,3}";
const CONTRACTIONS: &str = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
const BEFORE_A_WORD: &str = r"[^\r\n\p{L}\p{N}]?";
const SPACES: &str = r"\s*[\r\n]+|\s+(?!\S)|\s+";

#[derive(Clone, Copy)]
enum Family {
    Default,
    Gpt2,
    Gpt2AfterDigits,
    Llama3,
    Qwen2,
    Qwen35,
    Tekken,
    Gpt4o,
    DeepSeek3,
    Falcon,
}

const NAMES: [(Family, &str); 10] = [
    (Family::Default, "default"),
    (
        Family::Gpt2,
        "gpt-2 phi-2 mpt olmo jais trillion granite-docling exaone4 gigachat mellum modern-bert roberta-bpe a.x-4.0",
    ),
    (
        Family::Gpt2AfterDigits,
        "smollm starcoder refact command-r codeshell exaone minerva-7b mellum2",
    ),
    (
        Family::Llama3,
        "llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 lfm2 dbrx smaug-bpe chatglm-bpe glm4 glm5",
    ),
    (
        Family::Qwen2,
        "qwen2 deepseek-r1-qwen stablelm2 hunyuan solar-open megrez kormo grok-2",
    ),
    (Family::Qwen35, "qwen35"),
    (Family::Tekken, "tekken pixtral"),
    (Family::Gpt4o, "gpt-4o llama4 minimax-m2 kanana2"),
    (Family::DeepSeek3, "deepseek-v3 hunyuan-dense joyai-llm"),
    (Family::Falcon, "falcon"),
];

pub fn patterns_named(name: &str) -> Option<Vec<String>> {
    let (family, _) = NAMES
        .iter()
        .find(|(_, names)| names.split(' ').any(|own| own == name))?;
    Some(family.patterns())
}

/// Whether some name stands for just these patterns.
pub fn is_known(patterns: &[String]) -> bool {
    NAMES.iter().any(|(family, _)| family.patterns() == patterns)
}

/// Whether llama.cpp adds a BOS where the file does not say.
pub fn implies_a_bos(name: &str) -> bool {
    [
        "llama3",
        "llama-v3",
        "llama-bpe",
        "falcon3",
        "falcon-h1",
        "midm-2.0",
        "lfm2",
        "tekken",
        "pixtral",
    ]
    .contains(&name)
}

impl Family {
    fn patterns(self) -> Vec<String> {
        let all = |patterns: &[&str]| patterns.iter().map(|&pattern| pattern.to_owned()).collect();
        let by_words = |letters: &str, digits: &str, signs: &str| {
            vec![format!(
                r"{CONTRACTIONS}|{BEFORE_A_WORD}{letters}+|{digits}| ?{signs}+[\r\n]*|{SPACES}"
            )]
        };
        let by_case = |ending: &str, digits: &str| {
            let (upper, lower) = (r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]");
            let words = format!("{BEFORE_A_WORD}{upper}*{lower}+{ending}|{BEFORE_A_WORD}{upper}+{lower}*{ending}");
            vec![format!(r"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}")]
        };
        match self {
            Self::Default => all(&[r"[\p{P}\$\+<=>\^~\|]+", WORDS_OF_GPT2, r"\p{N}+", "[0-9][0-9][0-9]"]),
            Self::Falcon => all(&[r"[\p{P}\$\+<=>\^~\|`]+", WORDS_OF_GPT2, "[0-9][0-9][0-9]"]),
            Self::Gpt2 => all(&[WORDS_OF_GPT2]),
            Self::Gpt2AfterDigits => all(&[ONE_DIGIT, WORDS_OF_GPT2]),
            Self::Llama3 => by_words(r"\p{L}", UP_TO_THREE_DIGITS, r"[^\s\p{L}\p{N}]"),
            Self::Qwen2 => by_words(r"\p{L}", ONE_DIGIT, r"[^\s\p{L}\p{N}]"),
            Self::Qwen35 => by_words(r"[\p{L}\p{M}]", ONE_DIGIT, r"[^\s\p{L}\p{M}\p{N}]"),
            Self::Tekken => by_case("", ONE_DIGIT),
            Self::Gpt4o => by_case(&format!("{CONTRACTIONS}?"), UP_TO_THREE_DIGITS),
            Self::DeepSeek3 => all(&[
                UP_TO_THREE_DIGITS,
                "[\u{4e00}-\u{9fa5}\u{3040}-\u{309f}\u{30a0}-\u{30ff}]+",
                &format!(
                    r"[!-/:-@\[-`{{-~][A-Za-z]+|[^\r\n\p{{L}}\p{{P}}\p{{S}}]?[\p{{L}}\p{{M}}]+| ?[\p{{P}}\p{{S}}]+[\r\n]*|{SPACES}"
                ),
            ]),
        }
    }
}
