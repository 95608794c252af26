//! Quantised matrices outside GGUF's blocks. Each is several tensors: its codes, its scales, and perhaps more.
//!
//! `gather` finds the tensors that belong together, by the names that their tools give them. One file for each family
//! of tools then says how they make a `Packed` matrix. Most are a `Grouped` one, whose `Codes` have a scale for each
//! group.

mod bitsandbytes;
mod codes;
mod gather;
mod gptq;
mod grouped;
mod mlx;
mod packed;
mod scaled;

pub use gather::{Quantised, fp8_in_gguf, take};
pub use packed::{FP4_LEVELS, MXFP4_GRID, NVFP4_GRID, Packed};
