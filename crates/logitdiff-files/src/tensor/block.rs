//! Rectangles of a matrix, for tensors that are too large to read whole.

use std::ops::Range;
use std::sync::Arc;

use super::element::{Element, widen};
use super::view::Tensor;
use crate::error::Result;

impl Tensor {
    /// The `index`-th matrix of this size among the elements, which are taken in row-major order.
    pub fn matrix(&self, index: usize, rows: usize, columns: usize) -> Result<Self> {
        match *self.shape() {
            [own_rows, own_columns] if (own_rows, own_columns) == (rows, columns) => Ok(self.clone()),
            [_, own_rows, own_columns] if (own_rows, own_columns) == (rows, columns) => Ok(self.select(index)),
            _ if self.is_packed() => self.reinterpreted(
                self.element,
                (index * rows * columns * self.element.size()) as u64,
                &[rows, columns],
            ),
            _ => {
                let copy = Self::from_storage(&self.source.name, Arc::new(self.bytes()?), self.element, &self.shape)?;
                copy.with_big_endian(self.big_endian).matrix(index, rows, columns)
            }
        }
    }

    pub fn block(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Vec<f32>> {
        let mut values = Vec::new();
        self.append_block(rows, columns, &mut values, &mut Vec::new())
            .map(|()| values)
    }

    /// `bytes` is only a buffer.
    pub fn append_block(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        values: &mut Vec<f32>,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let start = values.len();
        values.resize(start + rows.len() * columns.len(), 0.0);
        self.narrowed(rows, columns).read_packed(bytes)?;
        match self.element {
            Element::Float(dtype) => widen(dtype, bytes, &mut values[start..]),
            element if element.size() == 1 && bytes.len() > usize::from(u8::MAX) => {
                let table: [f32; 256] = std::array::from_fn(|byte| element.decode(&[byte as u8], false) as f32);
                values[start..]
                    .iter_mut()
                    .zip(&*bytes)
                    .for_each(|(value, &byte)| *value = table[usize::from(byte)]);
            }
            element => {
                for (value, bytes) in values[start..].iter_mut().zip(bytes.chunks(element.size().max(1))) {
                    *value = element.decode(bytes, cfg!(target_endian = "big")) as f32;
                }
            }
        }
        Ok(())
    }

    /// Of a matrix of bytes or of 32-bit integers, with every bit kept.
    pub fn block_of_words(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Vec<u32>> {
        let mut bytes = Vec::new();
        self.narrowed(rows, columns).read_packed(&mut bytes)?;
        if self.element.size() == 1 {
            return Ok(bytes.into_iter().map(u32::from).collect());
        }
        Ok(bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect())
    }

    fn narrowed(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.shape[0] && columns.end <= self.shape[1]);
        let skipped = rows.start as i64 * self.strides[0] + columns.start as i64 * self.strides[1];
        Self {
            offset: self.offset.wrapping_add_signed(skipped),
            shape: vec![rows.len(), columns.len()],
            ..self.clone()
        }
    }

    /// A matrix's bytes, in row-major order and this machine's byte order, with one read for each run of them.
    fn read_packed(&self, bytes: &mut Vec<u8>) -> Result<()> {
        let (size, rows, columns) = (self.element.size(), self.shape[0], self.shape[1]);
        bytes.resize(rows * columns * size, 0);
        if self.is_packed() {
            self.source.read_at(self.offset, bytes)?;
        } else if self.strides[1] == size as i64 || columns == 1 {
            for (row, bytes) in (0..).zip(bytes.chunks_mut(columns * size)) {
                self.source
                    .read_at(self.offset.wrapping_add_signed(row * self.strides[0]), bytes)?;
            }
        } else if self.strides[0] == size as i64 {
            let mut flipped = Vec::new();
            self.clone().swap_axes(0, 1).read_packed(&mut flipped)?;
            for (index, element) in bytes.chunks_mut(size).enumerate() {
                element.copy_from_slice(&flipped[(index % columns * rows + index / columns) * size..][..size]);
            }
            return Ok(());
        } else {
            *bytes = self.bytes()?;
        }
        if self.big_endian != cfg!(target_endian = "big") {
            bytes.chunks_mut(size).for_each(<[u8]>::reverse);
        }
        Ok(())
    }
}
