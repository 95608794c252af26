//! The positions that the page's script shows, packed so that the page stays small. report.js unpacks them.

use std::collections::HashMap;

use base64::Engine;
use half::bf16;
use serde_json::json;

use crate::measure::RowFigures;
use crate::report::trace::Trace;
use logitdiff_files::printing::token_text;

/// Leaves room for the rest of a page of 5 MB.
const BUDGET: usize = 4_300_000;
const DEEPEST: usize = 5;
const BYTES_A_POSITION: usize = 7;
const BYTES_A_TOKEN: usize = 5;

/// As many top tokens for each position as fit. Where not even one does, as many positions as fit.
pub fn json(trace: &Trace) -> String {
    let mut positions = trace.rows().count();
    let fitting = (BUDGET * 3 / 4 / positions.max(1)).saturating_sub(BYTES_A_POSITION) / (2 * BYTES_A_TOKEN);
    let mut depth = fitting.clamp(1, DEEPEST);
    positions = positions.min(BUDGET * 3 / 4 / (BYTES_A_POSITION + 2 * BYTES_A_TOKEN));
    loop {
        let text = packed(trace, depth, positions);
        match (text.len() <= BUDGET, depth) {
            (true, _) => return text,
            (_, 1) => positions = positions * 3 / 4,
            _ => depth -= 1,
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
        let number = id.map_or(0, |id| {
            *self.numbers.entry(id).or_insert_with(|| {
                self.words.push(
                    self.trace
                        .bytes(id)
                        .map_or_else(|| id.into(), |bytes| token_text(bytes).into()),
                );
                self.words.len() as u32
            })
        });
        let [low, middle, high, _] = number.to_le_bytes();
        [low, middle, high]
    }

    /// Each token with its logprob in thousandths. A side without top tokens has the actual one.
    fn side(&mut self, side: &RowFigures, next: Option<u32>, depth: usize, out: &mut Vec<u8>) {
        let listed = side
            .top()
            .iter()
            .map(|entry| (Some(entry.id), entry.value - side.log_sum));
        let actual = side
            .actual
            .filter(|_| side.top().is_empty())
            .map(|logprob| (next, logprob));
        for (id, logprob) in listed
            .chain(actual)
            .chain(std::iter::repeat((None, f32::NEG_INFINITY)))
            .take(depth)
        {
            out.extend(self.number(id));
            out.extend(((-1000.0 * logprob).round() as u16).to_le_bytes());
        }
    }
}

fn packed(trace: &Trace, depth: usize, positions: usize) -> String {
    let mut dictionary = Dictionary {
        trace,
        numbers: HashMap::new(),
        words: Vec::new(),
    };
    // Each stretch is a sequence, its first position and how many follow without a gap.
    let (mut bytes, mut stretches) = (Vec::new(), Vec::<[usize; 3]>::new());
    for (sequence, position, level) in trace.rows().take(positions) {
        let index = position.index as usize;
        match stretches
            .last_mut()
            .filter(|[number, first, count]| *number == sequence.index && first + count == index)
        {
            Some([.., count]) => *count += 1,
            None => stretches.push([sequence.index, index, 1]),
        }
        let ratio = if position.fault.is_some() {
            f32::INFINITY
        } else {
            level.map_or(f32::NAN, |level| level.ratio)
        };
        bytes.extend(dictionary.number(sequence.token(index)));
        bytes.extend(
            [ratio, position.gap.error]
                .into_iter()
                .flat_map(|figure| bf16::from_f32(figure).to_le_bytes()),
        );
        for side in [&position.reference, &position.candidate] {
            dictionary.side(side, sequence.token(index + 1), depth, &mut bytes);
        }
    }
    let data = json!({
        "depth": depth,
        "omitted": trace.rows().count().saturating_sub(positions),
        "stretches": stretches,
        "words": dictionary.words,
        "records": base64::engine::general_purpose::STANDARD.encode(bytes),
    });
    data.to_string().replace('<', "\\u003c")
}
