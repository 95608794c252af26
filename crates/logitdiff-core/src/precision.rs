//! The kinds of arithmetic that a run may use.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use logitdiff_files::Error;

/// The arithmetic that a run is meant to use, from the finest to the coarsest. The last three are for quantised
/// weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase", try_from = "String", into = "String")]
#[cfg_attr(feature = "schemars", schemars(!try_from, !into))]
#[non_exhaustive]
pub enum Precision {
    Fp32,
    Tf32,
    Fp16,
    Bf16,
    Int8,
    Fp8,
    Int4,
}

impl Precision {
    pub(crate) fn is_quantised(self) -> bool {
        self > Self::Bf16
    }

    /// The gap between neighbouring values from 1 to 2, in the type that such a run rounds its logits to.
    pub(crate) fn output_step(self) -> f32 {
        match self {
            Self::Fp32 | Self::Tf32 => f32::EPSILON,
            Self::Fp16 => half::f16::EPSILON.to_f32(),
            Self::Bf16 | Self::Int8 | Self::Fp8 | Self::Int4 => half::bf16::EPSILON.to_f32(),
        }
    }
}

/// The RMS error of rounding to values that lie `step` apart.
pub(crate) fn rounding_error(step: f32) -> f32 {
    step / 12_f32.sqrt()
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Ok(match name.to_lowercase().trim_start_matches("torch.") {
            "fp32" | "f32" | "float32" => Self::Fp32,
            "tf32" => Self::Tf32,
            "fp16" | "f16" | "float16" | "half" => Self::Fp16,
            "bf16" | "bfloat16" => Self::Bf16,
            "int8" | "q8_0" => Self::Int8,
            "fp8" => Self::Fp8,
            "int4" | "fp4" | "q4_0" => Self::Int4,
            _ => {
                let cause = format!("{name:?} is not a known precision");
                return Err(Error::usage(cause, "Give fp32, tf32, fp16, bf16, int8, fp8 or int4."));
            }
        })
    }
}

/// It is read from any of its names, so it must be written as a name in binary formats too.
impl From<Precision> for String {
    fn from(precision: Precision) -> Self {
        precision.to_string()
    }
}

impl TryFrom<String> for Precision {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        name.parse()
    }
}
