//! Compares what two tokenizers' files hold. It needs no Python.

use std::collections::HashMap;

use logitdiff_core::internal::wording::count;

use crate::excerpt::quoted;
use crate::outcome::{Finding, Outcome, Pattern};
use crate::setup::{Algorithm, Ends, Kind, Splitter, Token, TokenizerData, is_known, patterns_named};

const CONVERTER: &str = "the converter, and the files that it was given";
/// SentencePiece gives runs of spaces scores of their own, so a few neighbours are out of order in a sound file.
const MOST_SCORES_OUT_OF_ORDER: f64 = 0.05;
/// Scores are stored in 32 bits.
const SCORE_ROUNDING: f64 = 1e-4;

pub enum SplitterMatch {
    Same,
    /// Both are known, and are not the same.
    Other,
    /// They are spelled differently, so only texts can tell.
    Unsure,
}

pub fn compare_data(reference: &TokenizerData, candidate: &TokenizerData, noun: &str, outcome: &mut Outcome) {
    let pair = Pair {
        reference,
        candidate,
        noun,
    };
    if reference.algorithm != candidate.algorithm && !matches!(candidate.algorithm, Algorithm::Other(_)) {
        let summary = format!("the {noun} has another kind of tokenizer than the model");
        return outcome.find(Finding::new(Pattern::Tokens, summary, CONVERTER));
    }
    let findings = [
        pair.vocabulary(),
        pair.added_tokens(),
        pair.merges(),
        pair.scores(),
        pair.leading_space(),
    ];
    outcome.findings.extend(findings.into_iter().flatten());
    compare_ends(reference, &candidate.ends, noun, outcome);
}

pub fn compare_ends(reference: &TokenizerData, ends: &Ends, noun: &str, outcome: &mut Outcome) {
    if *ends == reference.ends {
        return;
    }
    if reference.configured_ends.as_ref() == Some(ends) {
        return outcome.allow(format!(
            "The model's tokenizer.json and tokenizer_config.json disagree on a BOS or EOS. The {noun} follows the second."
        ));
    }
    let (place, wanted, got) = match ends.opening == reference.ends.opening {
        true => ("after", &reference.ends.closing, &ends.closing),
        false => ("before", &reference.ends.opening, &ends.opening),
    };
    let named = |ids: &[u32]| match ids {
        [] => "nothing".to_owned(),
        _ => quoted(&ids.iter().map(|&id| reference.text_of(id)).collect::<String>()),
    };
    let summary = format!(
        "the {noun} puts {} {place} a text, and the model's tokenizer {}",
        named(got),
        named(wanted)
    );
    let look_at = "add_bos_token, add_eos_token and their ids, or the post-processor in tokenizer.json";
    outcome.find(Finding::new(Pattern::SpecialTokens, summary, look_at));
}

pub fn splitter_match(reference: &TokenizerData, candidate: &TokenizerData) -> SplitterMatch {
    let Splitter::Stated { steps, patterns } = &reference.splitter else {
        return SplitterMatch::Unsure;
    };
    match (&candidate.splitter, patterns) {
        (Splitter::Stated { steps: own, .. }, _) if own == steps => SplitterMatch::Same,
        // llama.cpp uses the name for no other kind.
        (Splitter::Named(_), _) if candidate.algorithm != Algorithm::BytePairs => SplitterMatch::Same,
        (Splitter::Named(name), Some(patterns)) => match patterns_named(name) {
            Some(own) if own == *patterns => SplitterMatch::Same,
            Some(_) if is_known(patterns) => SplitterMatch::Other,
            _ => SplitterMatch::Unsure,
        },
        _ => SplitterMatch::Unsure,
    }
}

struct Pair<'a> {
    reference: &'a TokenizerData,
    candidate: &'a TokenizerData,
    noun: &'a str,
}

impl Pair<'_> {
    fn is_gguf(&self) -> bool {
        matches!(self.candidate.splitter, Splitter::Named(_))
    }

    fn is_same_text(&self, token: &Token, own: &Token) -> bool {
        if token.text == own.text || !self.is_gguf() {
            return token.text == own.text;
        }
        match (token.kind, &self.reference.algorithm) {
            // The converter stores an added token as the text that it is found by.
            (Kind::Added, _) => token.text.replace('▁', " ") == own.text,
            // It marks the start of a word, where WordPiece marks what goes on with one.
            (_, Algorithm::WordPiece) => {
                own.text
                    .strip_prefix('▁')
                    .map_or_else(|| format!("##{}", own.text), str::to_owned)
                    == token.text
            }
            _ => false,
        }
    }

    fn vocabulary(&self) -> Option<Finding> {
        let (reference, candidate) = (&self.reference.tokens, &self.candidate.tokens);
        let mut ids = Vec::new();
        for (&id, token) in reference {
            if !candidate.get(&id).is_some_and(|own| self.is_same_text(token, own)) {
                ids.push(id);
            }
        }
        // Converters fill the embeddings' spare rows, and older ones do not mark those as unused.
        let is_filler = |own: &Token| own.kind == Kind::Unused || own.text.starts_with("[PAD");
        ids.extend(
            candidate
                .iter()
                .filter(|(id, own)| !reference.contains_key(id) && !is_filler(own))
                .map(|(id, _)| id),
        );
        let first = ids.first()?;
        let shown = [reference, candidate]
            .map(|tokens| tokens.get(first).map_or("no token".to_owned(), |own| quoted(&own.text)));
        let are_all_added = ids
            .iter()
            .all(|&id| self.reference.is_added(id) || self.candidate.is_added(id));
        let pattern = if are_all_added {
            Pattern::SpecialTokens
        } else {
            Pattern::Tokens
        };
        let summary = format!(
            "the {}'s vocabulary differs from the model's at {}",
            self.noun,
            count(ids.len(), "id")
        );
        Some(Finding::new(pattern, summary, CONVERTER).showing(format!("The first is {first}."), shown))
    }

    fn added_tokens(&self) -> Option<Finding> {
        let describe = |token: &Token| match token.kind {
            Kind::Added if !token.flags.is_empty() => {
                format!("an added token: {}", Vec::from_iter(token.flags.clone()).join(", "))
            }
            Kind::Added => "an added token".to_owned(),
            Kind::Ordinary | Kind::Unused => "an ordinary token, which a text is not searched for".to_owned(),
        };
        let differs = |token: &Token, own: &Token| match (token.kind, own.kind) {
            (Kind::Added, Kind::Added) => !self.is_gguf() && token.flags != own.flags,
            (Kind::Added, _) => true,
            // SentencePiece's own model marks more tokens than tokenizer.json does.
            (_, Kind::Added) => !self.is_gguf() || self.reference.algorithm == Algorithm::BytePairs,
            _ => false,
        };
        let mut pairs = Vec::new();
        for (id, token) in &self.reference.tokens {
            let own = self
                .candidate
                .tokens
                .get(id)
                .filter(|own| self.is_same_text(token, own));
            pairs.extend(own.filter(|own| differs(token, own)).map(|own| (token, own)));
        }
        let &(token, own) = pairs.first()?;
        let summary = format!(
            "the {} marks {} otherwise than the model does",
            self.noun,
            quoted(&token.text)
        );
        let evidence = format!("That holds for {}.", count(pairs.len(), "token"));
        let look_at = "the tokens' types (in a GGUF file, tokenizer.ggml.token_type)";
        Some(Finding::new(Pattern::SpecialTokens, summary, look_at).showing(evidence, [describe(token), describe(own)]))
    }

    fn merges(&self) -> Option<Finding> {
        let (wanted, got) = (&self.reference.merges, &self.candidate.merges);
        if wanted == got || self.has_scores_for_merges() {
            return None;
        }
        let place = wanted.iter().zip(got).take_while(|(one, other)| one == other).count();
        let shown = [wanted, got].map(|merges| merges.get(place).map_or("none".to_owned(), |merge| quoted(merge)));
        let summary = format!("the {}'s merges differ from the model's", self.noun);
        let evidence = format!(
            "It has {}, and the model {}. They part at number {place}.",
            got.len(),
            wanted.len()
        );
        Some(Finding::new(Pattern::Tokens, summary, CONVERTER).showing(evidence, shown))
    }

    fn has_scores_for_merges(&self) -> bool {
        self.is_gguf() && self.candidate.algorithm == Algorithm::SentencePiece && self.candidate.merges.is_empty()
    }

    fn scores(&self) -> Option<Finding> {
        let scores = &self.candidate.scores;
        let are_wrong = if self.has_scores_for_merges() {
            self.share_of_scores_out_of_order() > MOST_SCORES_OUT_OF_ORDER
        } else {
            let mut ordinary = self
                .reference
                .scores
                .iter()
                .zip(0..)
                .filter(|&(_, id)| !self.reference.is_added(id));
            ordinary.any(|(score, id)| {
                scores
                    .get(id as usize)
                    .is_none_or(|own| (own - score).abs() > SCORE_ROUNDING)
            })
        };
        let summary = format!(
            "the {}'s scores would choose other tokens than the model's tokenizer does",
            self.noun
        );
        are_wrong.then(|| {
            Finding::new(
                Pattern::Tokens,
                summary,
                "whether the converter was given tokenizer.model",
            )
        })
    }

    /// The token that an earlier merge makes must have the higher score.
    fn share_of_scores_out_of_order(&self) -> f64 {
        let ids: HashMap<&str, u32> = self
            .reference
            .tokens
            .iter()
            .map(|(&id, own)| (own.text.as_str(), id))
            .collect();
        let made = self
            .reference
            .merges
            .iter()
            .filter_map(|merge| ids.get(merge.replace(' ', "").as_str()));
        let mut made: Vec<u32> = made.copied().collect();
        made.dedup();
        let score = |id: u32| self.candidate.scores.get(id as usize).copied().unwrap_or(0.0);
        let wrong = made.windows(2).filter(|pair| score(pair[0]) <= score(pair[1])).count();
        wrong as f64 / made.len().max(1) as f64
    }

    fn leading_space(&self) -> Option<Finding> {
        let verb = if self.candidate.adds_a_space {
            "puts a"
        } else {
            "puts no"
        };
        let summary = format!(
            "the {} {verb} space before a text, unlike the model's tokenizer",
            self.noun
        );
        let look_at = "tokenizer.ggml.add_space_prefix, or Metaspace in tokenizer.json";
        let counts = matches!(self.reference.algorithm, Algorithm::SentencePiece | Algorithm::Unigram);
        (counts && self.reference.adds_a_space != self.candidate.adds_a_space)
            .then(|| Finding::new(Pattern::Tokens, summary, look_at))
    }
}
