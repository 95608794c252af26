//! Number types, and their conversion to f32 and f64.

use std::fmt;

use fearless_simd::{Level, dispatch};
use float8::{F8E4M3, F8E5M2};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

/// The number type of floats.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dtype {
    F64,
    F32,
    F16,
    Bf16,
}

/// The type of a tensor's elements.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Float(Dtype),
    /// A signed integer of 1, 2, 4 or 8 bytes.
    Int(u8),
    /// An unsigned integer of 1, 2, 4 or 8 bytes.
    Uint(u8),
    Bool,
    /// E4M3, or the wider E5M2. They hold weights, and never scores.
    Fp8 {
        is_wide: bool,
    },
    /// A type that is listed but never read, such as text.
    Unreadable(&'static str),
}

impl Element {
    /// The type that numpy, torch and JAX call `name`, such as `bfloat16` or `int64`.
    pub fn from_name(name: &str) -> Self {
        match name {
            "float64" => Self::Float(Dtype::F64),
            "float32" => Self::Float(Dtype::F32),
            "float16" => Self::Float(Dtype::F16),
            "bfloat16" => Self::Float(Dtype::Bf16),
            "int8" => Self::Int(1),
            "int16" => Self::Int(2),
            "int32" => Self::Int(4),
            "int64" => Self::Int(8),
            "uint8" => Self::Uint(1),
            "uint16" => Self::Uint(2),
            "uint32" => Self::Uint(4),
            "uint64" => Self::Uint(8),
            "bool" => Self::Bool,
            "float8_e4m3fn" | "float8_E4M3" => Self::Fp8 { is_wide: false },
            "float8_e5m2" | "float8_E5M2" => Self::Fp8 { is_wide: true },
            // A bare exponent, which other files store as a byte. Only a scale has this type.
            "float8_e8m0fnu" | "float8_E8M0" => Self::Uint(1),
            _ if name.starts_with("float8") => Self::Unreadable("float8"),
            _ => Self::Unreadable("an unknown type"),
        }
    }

    /// Bytes an element. An unreadable one takes none, as nothing is known of it.
    pub fn size(self) -> usize {
        match self {
            Self::Float(Dtype::F64) => 8,
            Self::Float(Dtype::F32) => 4,
            Self::Float(Dtype::F16 | Dtype::Bf16) => 2,
            Self::Int(size) | Self::Uint(size) => size.into(),
            Self::Bool | Self::Fp8 { .. } => 1,
            Self::Unreadable(_) => 0,
        }
    }

    /// The value of one element.
    pub(super) fn decode(self, bytes: &[u8], big_endian: bool) -> f64 {
        let push = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let bits = if big_endian {
            bytes.iter().fold(0, push)
        } else {
            bytes.iter().rev().fold(0, push)
        };
        match self {
            Self::Float(Dtype::F64) => f64::from_bits(bits),
            Self::Float(Dtype::F32) => f32::from_bits(bits as u32).into(),
            Self::Float(Dtype::F16) => f16::from_bits(bits as u16).into(),
            Self::Float(Dtype::Bf16) => bf16::from_bits(bits as u16).into(),
            Self::Int(size) => {
                let unused = 64 - 8 * u32::from(size);
                ((bits << unused) as i64 >> unused) as f64
            }
            Self::Uint(_) => bits as f64,
            Self::Bool => f64::from(u8::from(bits != 0)),
            Self::Fp8 { is_wide: false } => F8E4M3::from_bits(bits as u8).to_f64(),
            Self::Fp8 { is_wide: true } => F8E5M2::from_bits(bits as u8).to_f64(),
            Self::Unreadable(_) => f64::NAN,
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(Dtype::Bf16) => f.write_str("bfloat16"),
            Self::Float(_) => write!(f, "float{}", 8 * self.size()),
            Self::Int(size) => write!(f, "int{}", 8 * size),
            Self::Uint(size) => write!(f, "uint{}", 8 * size),
            Self::Bool => f.write_str("bool"),
            Self::Fp8 { .. } => f.write_str("float8"),
            Self::Unreadable(name) => f.write_str(name),
        }
    }
}

/// Converts packed floats in this machine's byte order.
pub(super) fn widen(dtype: Dtype, raw: &[u8], out: &mut [f32]) {
    match (dtype, bytemuck::try_cast_slice::<u8, f16>(raw)) {
        (Dtype::F32, _) => bytemuck::cast_slice_mut(out).copy_from_slice(raw),
        (Dtype::F16, Ok(aligned)) => aligned.convert_to_f32_slice(out),
        (Dtype::F16, Err(_)) => convert(raw, out, |bytes| f16::from_ne_bytes(bytes).to_f32()),
        (Dtype::Bf16, _) => convert(raw, out, |bytes| {
            f32::from_bits(u32::from(u16::from_ne_bytes(bytes)) << 16)
        }),
        (Dtype::F64, _) => convert(raw, out, |bytes| f64::from_ne_bytes(bytes) as f32),
    }
}

/// A plain loop, which the compiler vectorises once for each instruction set that is dispatched to.
fn convert<const N: usize>(raw: &[u8], out: &mut [f32], value: impl Fn([u8; N]) -> f32) {
    dispatch!(Level::new(), _simd => {
        for (out, bytes) in out.iter_mut().zip(raw.as_chunks::<N>().0) {
            *out = value(*bytes);
        }
    });
}
