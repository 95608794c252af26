//! GGUF's block formats: how to decode each, and how much it rounds.

use anamnesis::{F32Out, GgufType, dequantize_gguf_blocks};

use super::packings::{FP4_LEVELS, MXFP4_GRID, NVFP4_GRID};
use super::rounding::{Freedom, Grid, Quantiser};
use logitdiff_files::formats::damaged;
use logitdiff_files::{Error, Result};

#[derive(Clone, Copy)]
pub struct BlockFormat {
    /// None for NVFP4, which the library does not decode.
    kind: Option<GgufType>,
    /// None for a codebook, to whose entries several values are rounded together.
    grid: Option<Grid>,
}

/// A codebook's error is that of an ideal coder with this many fewer bits for each value: those that scales and signs
/// cost.
const CODEBOOK_OVERHEAD: f32 = 0.9;

/// Blocks of this size keep a scale of scales in fp16, which underflows for tiny values and leaves about this error.
const LARGE_BLOCK: usize = 256;
const UNDERFLOW: f32 = 3e-5;

/// A block of NVFP4 is four scales, and then the codes of four groups of 16.
const NVFP4_VALUES: usize = 64;
const NVFP4_BYTES: usize = 36;

impl BlockFormat {
    /// By its number in ggml.
    pub fn of(number: u64) -> Option<Self> {
        use GgufType::*;
        let symmetric = |group, steps| Some(Grid::Symmetric { group, steps });
        let ranged = |group, steps| Some(Grid::Ranged { group, steps });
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
            16 => (IQ2_XXS, None),
            17 => (IQ2_XS, None),
            18 => (IQ3_XXS, None),
            19 => (IQ1_S, None),
            20 => (IQ4_NL, symmetric(32, 9.0)),
            21 => (IQ3_S, None),
            22 => (IQ2_S, None),
            23 => (IQ4_XS, symmetric(32, 9.0)),
            29 => (IQ1_M, None),
            34 => (TQ1_0, symmetric(256, 1.0)),
            35 => (TQ2_0, symmetric(256, 1.0)),
            39 => (MXFP4, Some(MXFP4_GRID)),
            40 => {
                return Some(Self {
                    kind: None,
                    grid: Some(NVFP4_GRID),
                });
            }
            _ => return None,
        };
        Some(Self { kind: Some(kind), grid })
    }

    pub fn name(self) -> String {
        self.kind.map_or("NVFP4".to_owned(), |kind| format!("{kind:?}"))
    }

    /// Whether a tensor of its own holds a further factor for each matrix.
    pub fn has_outer_scale(self) -> bool {
        self.kind.is_none()
    }

    /// How many values a block holds.
    pub fn values(self) -> usize {
        self.kind.map_or(NVFP4_VALUES, GgufType::block_size)
    }

    pub fn bytes(self) -> usize {
        self.kind.and_then(GgufType::type_size).unwrap_or(NVFP4_BYTES)
    }

    pub fn bytes_of(self, shape: &[usize]) -> Result<u64> {
        let count = shape
            .iter()
            .try_fold(1_u64, |count, &length| count.checked_mul(length as u64));
        let fits = shape.last().is_some_and(|width| width % self.values() == 0);
        let bytes = count
            .filter(|_| fits)
            .and_then(|count| (count / self.values() as u64).checked_mul(self.bytes() as u64));
        bytes.ok_or_else(|| damaged("GGUF header", format!("{shape:?} is no shape for {}", self.name())))
    }

    pub fn quantiser(self) -> Quantiser {
        let bits = 8.0 * self.bytes() as f32 / self.values() as f32;
        let codebook = Grid::Relative {
            share: 2_f32.powf(CODEBOOK_OVERHEAD - bits),
        };
        Quantiser {
            grid: self.grid.unwrap_or(codebook),
            // llama.cpp's converter only repacks NVFP4, which another tool has made.
            freedom: if self.kind.is_some() {
                Freedom::Searched
            } else {
                Freedom::MayCalibrate
            },
            least_error: if self.values() == LARGE_BLOCK { UNDERFLOW } else { 0.0 },
            activation_block: self.values(),
        }
    }

    /// Appends the values of whole blocks.
    pub fn decode(self, blocks: &[u8], values: &mut Vec<f32>) -> Result<()> {
        let Some(kind) = self.kind else {
            decode_nvfp4(blocks, values);
            return Ok(());
        };
        let count = blocks.len() / self.bytes() * self.values();
        let decoded = dequantize_gguf_blocks::<F32Out, _>(blocks, kind, count, |block| {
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
}

fn decode_nvfp4(blocks: &[u8], values: &mut Vec<f32>) {
    for block in blocks.chunks_exact(NVFP4_BYTES) {
        let (scales, codes) = block.split_at(4);
        for (&scale, group) in scales.iter().zip(codes.chunks_exact(8)) {
            let scale = unsigned_e4m3(scale);
            for shift in [0, 4] {
                for byte in group {
                    values.push(FP4_LEVELS[usize::from(byte >> shift & 15)] * scale);
                }
            }
        }
    }
}

/// ggml ignores the sign, and reads NaN as 0.
fn unsigned_e4m3(byte: u8) -> f32 {
    let (exponent, mantissa) = (i32::from(byte >> 3 & 15), f32::from(byte & 7));
    match exponent {
        _ if byte == 0x7f => 0.0,
        0 => mantissa / 512.0,
        _ => (1.0 + mantissa / 8.0) * 2_f32.powi(exponent - 7),
    }
}
