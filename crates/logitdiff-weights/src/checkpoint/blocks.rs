//! GGUF's block formats: how to decode each, and how much it rounds.

use anamnesis::{F32Out, GgufType, dequantize_gguf_blocks};

use logitdiff_files::formats::damaged;
use logitdiff_files::{Error, Result};

#[derive(Clone, Copy)]
pub struct BlockFormat {
    kind: GgufType,
    grid: Grid,
}

/// The levels that a group of so many values is rounded to.
#[derive(Clone, Copy)]
enum Grid {
    /// So many steps lie between 0 and the group's largest magnitude. Uneven levels count as the even ones that are as
    /// fine.
    Symmetric { group: usize, steps: f32 },
    /// So many steps lie between the group's least value and its largest.
    Ranged { group: usize, steps: f32 },
    /// Several values are rounded together, to an entry of a codebook.
    Codebook,
}

/// A codebook's error is that of an ideal coder with this many fewer bits for each value: those that scales and signs
/// cost.
const CODEBOOK_OVERHEAD: f32 = 0.9;

/// Large blocks keep a scale of scales in fp16, which underflows for tiny values and leaves about this error.
const UNDERFLOW: f32 = 3e-5;
const SMALL_BLOCK: usize = 32;

impl BlockFormat {
    /// By its number in ggml.
    pub fn of(number: u64) -> Option<Self> {
        use GgufType::*;
        let symmetric = |group, steps| Grid::Symmetric { group, steps };
        let ranged = |group, steps| Grid::Ranged { group, steps };
        let (kind, grid) = match number {
            2 => (Q4_0, symmetric(32, 8.0)),
            3 => (Q4_1, ranged(32, 15.0)),
            6 => (Q5_0, symmetric(32, 16.0)),
            7 => (Q5_1, ranged(32, 31.0)),
            8 => (Q8_0, symmetric(32, 127.0)),
            10 => (Q2_K, ranged(16, 3.0)),
            11 => (Q3_K, symmetric(16, 4.0)),
            12 => (Q4_K, ranged(32, 15.0)),
            13 => (Q5_K, ranged(32, 31.0)),
            14 => (Q6_K, symmetric(16, 32.0)),
            16 => (IQ2_XXS, Grid::Codebook),
            17 => (IQ2_XS, Grid::Codebook),
            18 => (IQ3_XXS, Grid::Codebook),
            19 => (IQ1_S, Grid::Codebook),
            20 => (IQ4_NL, symmetric(32, 9.0)),
            21 => (IQ3_S, Grid::Codebook),
            22 => (IQ2_S, Grid::Codebook),
            23 => (IQ4_XS, symmetric(32, 9.0)),
            29 => (IQ1_M, Grid::Codebook),
            34 => (TQ1_0, symmetric(256, 1.0)),
            35 => (TQ2_0, symmetric(256, 1.0)),
            39 => (MXFP4, symmetric(32, 6.0)),
            _ => return None,
        };
        Some(Self { kind, grid })
    }

    pub fn name(self) -> String {
        format!("{:?}", self.kind)
    }

    /// How many values a block holds. llama.cpp rounds activations in blocks of the same size.
    pub fn values(self) -> usize {
        self.kind.block_size()
    }

    pub(super) fn bytes(self) -> usize {
        self.kind.type_size().expect("every format that is listed has a size")
    }

    pub(super) fn bytes_of(self, shape: &[usize]) -> Result<u64> {
        let count = shape
            .iter()
            .try_fold(1_u64, |count, &length| count.checked_mul(length as u64));
        let fits = shape.last().is_some_and(|width| width % self.values() == 0);
        let bytes = count
            .filter(|_| fits)
            .and_then(|count| (count / self.values() as u64).checked_mul(self.bytes() as u64));
        bytes.ok_or_else(|| damaged("GGUF header", format!("{shape:?} is no shape for {}", self.name())))
    }

    /// Appends the values of whole blocks.
    pub(super) fn decode(self, blocks: &[u8], values: &mut Vec<f32>) -> Result<()> {
        let count = blocks.len() / self.bytes() * self.values();
        let decoded = dequantize_gguf_blocks::<F32Out, _>(blocks, self.kind, count, |block| {
            values.extend(block.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)));
            Ok(())
        });
        decoded.map_err(|error| {
            Error::new(
                format!("{} cannot be decoded: {error}", self.name()),
                "Convert it again.",
            )
        })
    }

    /// The sum of the squared errors to expect from rounding these neighbouring values.
    #[inline(always)]
    pub fn expected_error(self, values: &[f32]) -> f32 {
        let underflow = if self.values() > SMALL_BLOCK {
            UNDERFLOW.powi(2) * values.len() as f32
        } else {
            0.0
        };
        underflow
            + match self.grid {
                Grid::Symmetric { group, steps } => uniform_error(values, group, |low, high| high.max(-low) / steps),
                Grid::Ranged { group, steps } => {
                    uniform_error(values, group, |low, high| (high - low.min(0.0)) / steps)
                }
                Grid::Codebook => {
                    let bits = 8.0 * self.bytes() as f32 / self.values() as f32;
                    values.iter().map(|value| value * value).sum::<f32>() * 4_f32.powf(CODEBOOK_OVERHEAD - bits)
                }
            }
    }
}

/// `step` is given a group's least value and its largest.
#[inline(always)]
fn uniform_error(values: &[f32], group: usize, step: impl Fn(f32, f32) -> f32) -> f32 {
    // The bits of floats of one sign are in the order of their sizes, and integers' extremes vectorise.
    let ordered = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
    let mut sum = 0.0;
    for group in values.chunks(group) {
        let (mut low, mut high) = (i32::MAX, i32::MIN);
        for value in group {
            let key = ordered(value.to_bits() as i32);
            (low, high) = (low.min(key), high.max(key));
        }
        let [low, high] = [low, high].map(|key| f32::from_bits(ordered(key) as u32));
        sum += step(low, high).powi(2) * group.len() as f32;
    }
    sum / 12.0
}
