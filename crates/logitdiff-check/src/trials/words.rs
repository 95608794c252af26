//! Makes up prompts from common words, of which most tokenizers make one token each.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use fastrand::Rng;
use logitdiff_core::internal::spelled_token;
use logitdiff_sources::live::{Ask, Generation, LiveServer};

use crate::scenario::{Edit, Prompt};

const WORDS: &str = include_str!("words.txt");
/// So many words at the start of each text do not follow from the seed. No earlier run can then have cached it.
const UNSEEDED_WORDS: usize = 3;
const LONGEST_CUE: usize = 7;
/// For a server without a tokenizer. Vocabularies keep their special tokens and single bytes below these.
const ORDINARY_IDS: Range<u32> = 400..1000;

pub struct Words {
    /// What the tokenizer puts before any text, such as a BOS.
    opening: Vec<u32>,
    line_break: u32,
    pool: Vec<u32>,
    /// None where tokens are sent as ids.
    spellings: Option<HashMap<u32, String>>,
}

impl Words {
    pub fn as_ids(server: &LiveServer) -> Self {
        let list: Vec<&str> = WORDS.split_whitespace().collect();
        let Some((all, short)) = server.tokenize(&list.join(" ")).zip(server.tokenize("zero\n")) else {
            return Self::of_ids(Vec::new(), ORDINARY_IDS.start, ORDINARY_IDS.collect());
        };
        let opening = common_start(&all, &short);
        let closing = all
            .iter()
            .rev()
            .zip(short.iter().rev())
            .take_while(|(a, b)| a == b)
            .count();
        let pool: BTreeSet<u32> = all[..all.len() - closing].iter().skip(opening).copied().collect();
        match short[..short.len() - closing].last() {
            Some(&line_break) if pool.len() > 1 => {
                Self::of_ids(all[..opening].to_vec(), line_break, Vec::from_iter(pool))
            }
            _ => Self::of_ids(Vec::new(), ORDINARY_IDS.start, ORDINARY_IDS.collect()),
        }
    }

    fn of_ids(opening: Vec<u32>, line_break: u32, pool: Vec<u32>) -> Self {
        Self {
            opening,
            line_break,
            pool,
            spellings: None,
        }
    }

    pub fn as_text() -> Self {
        let line_break = spelled_token(b"\n");
        let (mut pool, mut spellings) = (Vec::new(), HashMap::from([(line_break, "\n".to_owned())]));
        for word in WORDS.split_whitespace() {
            let text = format!(" {word}");
            let token = spelled_token(text.as_bytes());
            pool.push(token);
            spellings.insert(token, text);
        }
        Self {
            spellings: Some(spellings),
            ..Self::of_ids(Vec::new(), line_break, pool)
        }
    }

    /// How many tokens a fresh prompt may share with some earlier one by chance.
    pub fn shared_by_chance(&self) -> usize {
        self.opening.len() + 2 * UNSEEDED_WORDS
    }

    /// Keeps the text of generated tokens, so that they can be sent back. Returns whether these can be.
    pub fn learn(&mut self, generation: &Generation) -> bool {
        let Some(spellings) = &mut self.spellings else {
            return true;
        };
        spellings.extend(generation.spellings.clone());
        !generation.spellings.is_empty()
    }

    pub fn ask(&self, tokens: &[u32], generate: usize) -> Ask {
        let Some(spellings) = &self.spellings else {
            return Ask::of_ids(tokens.to_vec(), generate);
        };
        let texts = tokens.iter().filter_map(|token| spellings.get(token));
        Ask::of_text(texts.map(String::as_str).collect(), generate)
    }
}

/// The texts of one trial. No word comes twice until all have come, so a token shows which request it is from.
pub struct Texts {
    random: Rng,
    deck: Vec<u32>,
    texts: HashMap<usize, Vec<u32>>,
}

impl Texts {
    pub fn new(random: Rng) -> Self {
        Self {
            random,
            deck: Vec::new(),
            texts: HashMap::new(),
        }
    }

    /// `last_turn` is the request before it, with its answer.
    pub fn prompt(&mut self, words: &Words, prompt: Prompt, last_turn: &[u32]) -> Vec<u32> {
        let length = prompt.length.max(words.opening.len() + 1);
        let recall_at = prompt.recall_at.unwrap_or(0);
        let cue = LONGEST_CUE
            .min(length / 4)
            .min(recall_at.saturating_sub(words.opening.len()));
        let body = if cue > 0 { length - cue - 1 } else { length };
        let mut tokens = self.edited(words, prompt, body, last_turn);
        if cue > 0 {
            let end = recall_at.min(tokens.len() - 1).max(cue);
            tokens.push(words.line_break);
            tokens.extend_from_within(end - cue..end);
        }
        tokens
    }

    fn edited(&mut self, words: &Words, prompt: Prompt, length: usize, last_turn: &[u32]) -> Vec<u32> {
        let mut tokens = self.text(words, prompt.text, length);
        match prompt.edit {
            Some(Edit::Replace { at }) if at < length => tokens[at] = self.draw(words),
            Some(Edit::Delete { at, count }) if at < length => {
                tokens = self.text(words, prompt.text, length + count.min(length));
                tokens.drain(at..at + count.min(length));
            }
            Some(Edit::Splice { at, text }) if at < length => {
                tokens[at..].copy_from_slice(&self.text(words, text, length)[at..]);
            }
            Some(Edit::Repeat { at, count }) if at < length && count < (length - at) / 2 => {
                tokens.copy_within(at..at + count, length - count - 2);
            }
            Some(Edit::Continue) => {
                tokens.splice(..last_turn.len().min(length), last_turn.iter().copied());
            }
            _ => {}
        }
        tokens
    }

    fn text(&mut self, words: &Words, number: usize, length: usize) -> Vec<u32> {
        let mut text = self.texts.remove(&number).unwrap_or_else(|| {
            let unseeded = (0..UNSEEDED_WORDS).filter_map(|_| fastrand::choice(&words.pool));
            words.opening.iter().chain(unseeded).copied().collect()
        });
        while text.len() < length {
            text.push(self.draw(words));
        }
        let start = text[..length].to_vec();
        self.texts.insert(number, text);
        start
    }

    fn draw(&mut self, words: &Words) -> u32 {
        if self.deck.is_empty() {
            self.deck.clone_from(&words.pool);
            self.random.shuffle(&mut self.deck);
        }
        self.deck.pop().expect("the pool is never empty")
    }
}

/// How many tokens both start with.
pub fn common_start(one: &[u32], other: &[u32]) -> usize {
    one.iter().zip(other).take_while(|(a, b)| a == b).count()
}
