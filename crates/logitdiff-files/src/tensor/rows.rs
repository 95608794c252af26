//! Reading a tensor's rows: the hot loop of every dense comparison.

use std::sync::Arc;

use super::element::{Dtype, Element, widen};
use super::repack::gather;
use super::view::Tensor;
use crate::error::{Error, Result};
use crate::limits;

const PIECE: usize = 1 << 15;

/// A matrix that is read a row at a time. Several threads read at once, each through a stretch of consecutive rows.
pub trait DenseRows: Send + Sync {
    fn rows(&self) -> usize;
    fn width(&self) -> usize;
    fn dtype(&self) -> Dtype;

    /// Row `row`, `width()` long: borrowed from the source where that is f32 in memory, or else decoded into `buffer`,
    /// which the caller reuses so that reading allocates nothing.
    fn read<'a>(&'a self, row: usize, buffer: &'a mut Vec<f32>) -> Result<&'a [f32]>;

    /// False for a state that has rows of its own, such as an encoder's beside a decoder's scores.
    fn follows_positions(&self) -> bool {
        true
    }

    /// Where padding was dropped: how many rows were stored, and which of them these are.
    fn kept_rows(&self) -> Option<(usize, Vec<usize>)> {
        None
    }

    /// The same row without loss. Only a source of [`Dtype::F64`] has more to give than [`Self::read`].
    fn read_f64(&self, row: usize) -> Result<Vec<f64>> {
        Ok(self
            .read(row, &mut Vec::new())?
            .iter()
            .map(|&value| f64::from(value))
            .collect())
    }
}

struct TensorRows {
    matrix: Tensor,
    dtype: Dtype,
    /// The matrix's rows that are left once padding is removed, where they are not consecutive.
    picked: Option<Vec<usize>>,
    /// How many rows were stored, and which of them is the matrix's first.
    stored: usize,
    first: usize,
}

impl Tensor {
    /// The rows of this matrix at the rising indices `picked`.
    pub fn rows(mut self, picked: impl ExactSizeIterator<Item = usize> + Clone) -> Result<Arc<dyn DenseRows>> {
        let dtype = self.float_type()?;
        let (stored, first) = (self.shape[0], picked.clone().next().unwrap_or(0));
        if picked
            .clone()
            .last()
            .is_some_and(|last| last - first + 1 != picked.len())
        {
            return Ok(Arc::new(TensorRows {
                matrix: self,
                dtype,
                picked: Some(picked.collect()),
                stored,
                first: 0,
            }));
        }
        self.offset = self.offset.wrapping_add_signed(first as i64 * self.strides[0]);
        self.shape[0] = picked.len();
        Ok(Arc::new(TensorRows {
            matrix: self,
            dtype,
            picked: None,
            stored,
            first,
        }))
    }

    /// Checks that the last axis is a row of floats.
    pub fn float_type(&self) -> Result<Dtype> {
        let width = self.shape.last().copied().unwrap_or(0);
        limits::check("values in a row", width as u64, limits::ROW_WIDTH)?;
        match self.element {
            Element::Float(dtype) if width > 0 => Ok(dtype),
            Element::Float(_) => Err(Error::new(
                format!("{self} has no values in a row"),
                "Save whole rows of scores.",
            )),
            other => Err(Error::new(
                format!("it holds {other}, not floats that can be read"),
                "Save it as float32, float16, bfloat16 or float64.",
            )),
        }
    }
}

impl TensorRows {
    fn stored_row(&self, row: usize) -> usize {
        assert!(row < self.rows(), "row {row} of {}", self.rows());
        self.picked.as_ref().map_or(row, |picked| picked[row])
    }

    /// Copies a row's elements side by side, in this machine's byte order.
    fn gather(&self, row: usize, start: u64, raw: &mut [u8]) -> Result<()> {
        let matrix = &self.matrix;
        let (size, stride) = (matrix.element.size(), matrix.strides[1]);
        match matrix.source.storage.in_memory() {
            _ if stride == size as i64 => matrix.source.read_at(start, raw)?,
            Some(memory) => gather(size)(memory, &[start as usize], stride, raw),
            None => raw.copy_from_slice(&matrix.select(row).bytes()?),
        }
        if self.is_swapped() {
            raw.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        Ok(())
    }

    fn is_swapped(&self) -> bool {
        self.matrix.big_endian != cfg!(target_endian = "big")
    }

    /// The row's bytes, where they lie side by side in memory in this machine's byte order.
    fn borrow(&self, start: u64) -> Option<&[u8]> {
        let size = self.matrix.element.size();
        let memory = self.matrix.source.storage.in_memory()?;
        let usable = self.matrix.strides[1] == size as i64 && !self.is_swapped();
        usable.then(|| &memory[start as usize..][..self.width() * size])
    }
}

/// `length` values of `buffer` from the start of a cache line, so that no vector straddles two. It never shrinks, so
/// it is only zeroed once.
fn reuse(buffer: &mut Vec<f32>, length: usize) -> &mut [f32] {
    const LINE: usize = 64;
    if buffer.len() < length + LINE {
        buffer.resize(length + LINE, 0.0);
    }
    let start = buffer.as_ptr().align_offset(LINE).min(LINE);
    &mut buffer[start..start + length]
}

impl DenseRows for TensorRows {
    fn rows(&self) -> usize {
        self.picked.as_ref().map_or(self.matrix.shape[0], Vec::len)
    }

    fn width(&self) -> usize {
        self.matrix.shape[1]
    }

    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn read<'a>(&'a self, row: usize, buffer: &'a mut Vec<f32>) -> Result<&'a [f32]> {
        let (row, width) = (self.stored_row(row), self.width());
        let start = self
            .matrix
            .offset
            .wrapping_add_signed(row as i64 * self.matrix.strides[0]);
        if let Some(raw) = self.borrow(start) {
            if let (Dtype::F32, Ok(values)) = (self.dtype, bytemuck::try_cast_slice(raw)) {
                return Ok(values);
            }
            let values = reuse(buffer, width);
            widen(self.dtype, raw, values);
            return Ok(values);
        }
        if self.dtype == Dtype::F32 {
            let values = reuse(buffer, width);
            self.gather(row, start, bytemuck::cast_slice_mut(values))?;
            return Ok(values);
        }
        // Packed values are widened a piece at a time, while they are still in the cache.
        let size = self.matrix.element.size();
        let piece = if self.matrix.strides[1] == size as i64 {
            width.min(PIECE)
        } else {
            width
        };
        let (spare, values) = reuse(buffer, 2 * piece + width).split_at_mut(2 * piece);
        for (offset, values) in (start..).step_by(piece * size).zip(values.chunks_mut(piece)) {
            let raw = &mut bytemuck::cast_slice_mut(spare)[..values.len() * size];
            self.gather(row, offset, raw)?;
            widen(self.dtype, raw, values);
        }
        Ok(values)
    }

    fn kept_rows(&self) -> Option<(usize, Vec<usize>)> {
        Some((
            self.stored,
            (0..self.rows()).map(|row| self.first + self.stored_row(row)).collect(),
        ))
    }

    fn read_f64(&self, row: usize) -> Result<Vec<f64>> {
        self.matrix.select(self.stored_row(row)).values()
    }
}
