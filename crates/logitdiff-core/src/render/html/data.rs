//! The positions that the page's script shows, packed so that the page stays small. report.js unpacks them.
//!
//! Each position is one record, and the records are stored in base64. Numbers are little-endian:
//!
//! | bytes | holds |
//! | --- | --- |
//! | 3 | the token that the position has read, as its number in `words` |
//! | 2 + 2 | the error's ratio to the noise, and the error, as bf16 |
//! | `depth` * (3 + 2) | the reference's top tokens, each as its number and minus its logprob in thousandths |
//! | `depth` * (3 + 2) | the candidate's |

use std::collections::HashMap;

use base64::Engine;
use half::bf16;
use serde_json::json;

use crate::measure::RowFigures;
use crate::report::trace::Trace;
use logitdiff_files::printing::token_text;

/// Leaves room for the rest of a page of 5 MB.
const BUDGET: usize = 4_300_000;
/// What fits in the budget before base64 makes four characters of three bytes.
const RECORD_BUDGET: usize = BUDGET * 3 / 4;
const MOST_TOP_TOKENS: usize = 5;
const BYTES_A_POSITION: usize = 7;
/// One top token of each side.
const BYTES_A_RANK: usize = 10;

/// As many top tokens for each position as fit. Where not even one does, as many positions as fit.
pub fn json(trace: &Trace) -> String {
    let all_positions = trace.position_count();
    let bytes_each = RECORD_BUDGET / all_positions.max(1);
    let mut depth = (bytes_each.saturating_sub(BYTES_A_POSITION) / BYTES_A_RANK).clamp(1, MOST_TOP_TOKENS);
    let mut positions = all_positions.min(RECORD_BUDGET / (BYTES_A_POSITION + BYTES_A_RANK));
    // The tokens' texts take room too, and how much is known only once they are packed.
    loop {
        let text = packed(trace, depth, positions);
        if text.len() <= BUDGET {
            return text;
        }
        if depth > 1 {
            depth -= 1;
        } else {
            positions = positions * 3 / 4;
        }
    }
}

/// Token texts, numbered as they are met. Number 0 is no token.
struct Dictionary<'a> {
    trace: &'a Trace,
    numbers: HashMap<u32, u32>,
    words: Vec<serde_json::Value>,
}

impl Dictionary<'_> {
    fn number(&mut self, id: Option<u32>) -> [u8; 3] {
        let Some(id) = id else { return [0; 3] };
        if !self.numbers.contains_key(&id) {
            self.words.push(match self.trace.bytes(id) {
                Some(bytes) => token_text(bytes).into(),
                None => id.into(),
            });
            self.numbers.insert(id, self.words.len() as u32);
        }
        let [low, middle, high, _] = self.numbers[&id].to_le_bytes();
        [low, middle, high]
    }
}

/// Exactly `depth` ids with their logprobs. A row without top tokens gives the actual one, which is `next_token`.
fn top_tokens(row: &RowFigures, next_token: Option<u32>, depth: usize) -> Vec<(Option<u32>, f32)> {
    let mut tokens = Vec::with_capacity(depth);
    for entry in row.top().iter().take(depth) {
        tokens.push((Some(entry.id), entry.value - row.log_sum));
    }
    if tokens.is_empty()
        && let Some(logprob) = row.actual
    {
        tokens.push((next_token, logprob));
    }
    tokens.resize(depth, (None, f32::NEG_INFINITY));
    tokens
}

fn packed(trace: &Trace, depth: usize, positions: usize) -> String {
    let mut dictionary = Dictionary {
        trace,
        numbers: HashMap::new(),
        words: Vec::new(),
    };
    let mut bytes = Vec::new();
    // Each stretch is a sequence, its first position and how many follow without a gap.
    let mut stretches: Vec<[usize; 3]> = Vec::new();
    for (sequence, position, level) in trace.rows().take(positions) {
        let index = position.index as usize;
        match stretches.last_mut() {
            Some([number, first, count]) if *number == sequence.index && *first + *count == index => *count += 1,
            _ => stretches.push([sequence.index, index, 1]),
        }
        // The script reads infinity as a row that is not finite, and NaN as one that the user skipped.
        let ratio = match level {
            _ if position.fault.is_some() => f32::INFINITY,
            Some(level) => level.ratio,
            None => f32::NAN,
        };
        bytes.extend(dictionary.number(sequence.token(index)));
        bytes.extend(bf16::from_f32(ratio).to_le_bytes());
        bytes.extend(bf16::from_f32(position.gap.error).to_le_bytes());
        for row in [&position.reference, &position.candidate] {
            for (id, logprob) in top_tokens(row, sequence.token(index + 1), depth) {
                let thousandths = (-1000.0 * logprob).round() as u16;
                bytes.extend(dictionary.number(id));
                bytes.extend(thousandths.to_le_bytes());
            }
        }
    }
    let data = json!({
        "depth": depth,
        "omitted": trace.position_count().saturating_sub(positions),
        "stretches": stretches,
        "words": dictionary.words,
        "records": base64::engine::general_purpose::STANDARD.encode(bytes),
    });
    data.to_string().replace('<', "\\u003c")
}
