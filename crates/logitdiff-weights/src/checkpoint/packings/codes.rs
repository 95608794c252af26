//! A matrix of small integers or floats, which may be packed several to a word.

use std::ops::Range;

use super::packed::sides;
use logitdiff_files::Result;
use logitdiff_files::tensor::{Element, Tensor};

/// AWQ keeps the i-th of eight codes at this place in their word.
const AWQ_PLACES: [usize; 8] = [0, 4, 1, 5, 2, 6, 3, 7];

pub enum Codes {
    Plain(Tensor),
    InWords(InWords),
}

/// Unsigned codes, from the lowest bits of each byte or 32-bit word upwards.
pub struct InWords {
    words: Tensor,
    bits: usize,
    layout: Layout,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// A word holds neighbours in a row.
    AlongRows,
    /// A word holds neighbours in a column.
    AlongColumns,
    /// The same, in AWQ's order.
    Awq,
}

impl Codes {
    pub fn in_words(words: &Tensor, bits: usize, layout: Layout) -> Option<Self> {
        let is_words = matches!(words.element(), Element::Int(1 | 4) | Element::Uint(1 | 4));
        (is_words && (1..=8).contains(&bits)).then(|| {
            Self::InWords(InWords {
                words: words.clone(),
                bits,
                layout,
            })
        })
    }

    /// Whether it has at least so many rows and columns.
    pub fn covers(&self, [rows, columns]: [usize; 2]) -> bool {
        let held = match self {
            Self::Plain(tensor) if tensor.element().size() == 0 => None,
            Self::Plain(tensor) => sides(tensor),
            Self::InWords(packed) => packed.sides(),
        };
        held.is_some_and(|held| held[0] >= rows && held[1] >= columns)
    }

    pub fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Vec<f32>> {
        match self {
            Self::Plain(tensor) => tensor.block(rows, columns),
            Self::InWords(packed) => packed.read(rows, columns),
        }
    }
}

impl InWords {
    fn word_bits(&self) -> usize {
        8 * self.words.element().size()
    }

    fn sides(&self) -> Option<[usize; 2]> {
        let mut sides = sides(&self.words)?;
        let axis = usize::from(self.layout == Layout::AlongRows);
        sides[axis] = sides[axis] * self.word_bits() / self.bits;
        Some(sides)
    }

    /// The words that hold these codes of a row or a column.
    fn words_of(&self, codes: &Range<usize>) -> Range<usize> {
        codes.start * self.bits / self.word_bits()..(codes.end * self.bits).div_ceil(self.word_bits())
    }

    /// The word in which a code starts, and its first bit there.
    fn place_of(&self, code: usize) -> (usize, usize) {
        let place = if self.layout == Layout::Awq {
            code / 8 * 8 + AWQ_PLACES[code % 8]
        } else {
            code
        };
        (
            place * self.bits / self.word_bits(),
            place * self.bits % self.word_bits(),
        )
    }

    fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Vec<f32>> {
        let mut codes = Vec::with_capacity(rows.len() * columns.len());
        if self.layout == Layout::AlongRows {
            let span = self.words_of(&columns);
            let places: Vec<(usize, usize)> = columns.map(|column| self.place_of(column)).collect();
            for words in self.words.block_of_words(rows, span.clone())?.chunks(span.len()) {
                for &(word, shift) in &places {
                    codes.push(self.code(words, word - span.start, 1, shift));
                }
            }
        } else {
            let (span, width) = (self.words_of(&rows), columns.len());
            let words = self.words.block_of_words(span.clone(), columns)?;
            for row in rows {
                let (word, shift) = self.place_of(row);
                for column in 0..width {
                    codes.push(self.code(&words, (word - span.start) * width + column, width, shift));
                }
            }
        }
        Ok(codes)
    }

    /// A code of 3, 5 or 6 bits may run on into the next word, which lies `stride` further.
    #[inline(always)]
    fn code(&self, words: &[u32], index: usize, stride: usize, shift: usize) -> f32 {
        let mut bits = words[index] >> shift;
        if shift + self.bits > self.word_bits() {
            bits |= words[index + stride] << (self.word_bits() - shift);
        }
        (bits & ((1 << self.bits) - 1)) as f32
    }
}
