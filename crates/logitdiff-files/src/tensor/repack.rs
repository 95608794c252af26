//! A working copy in row-major order, for files whose rows are scattered, as in Fortran order.
//!
//! Each row of such a file touches all of it, so reading row by row would read the file once for every row.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::sync::Arc;

use super::view::{Tensor, for_each_offset};
use crate::error::Result;
use crate::spool::{IN_MEMORY_BYTES, scratch_failure, scratch_file};
use crate::storage::{OpenFile, Source, Storage};

/// How much of the file is held at a time.
const BLOCK_BYTES: usize = 16 << 20;

/// Rows that are gathered together, so that each cache line of the block is fetched once.
const ROWS_AT_ONCE: usize = 32;

impl Tensor {
    /// The same floats with each row's values side by side, unless they are in memory, where gathering is cheap.
    pub fn with_packed_rows(&self) -> Result<Self> {
        let size = self.element.size();
        let is_packed = self.strides.last() == Some(&(size as i64)) || self.shape.last() == Some(&1);
        if is_packed || self.count() == 0 || self.source.storage.in_memory().is_some() {
            return Ok(self.clone());
        }
        let bytes = (self.count() * size) as u64;
        let storage: Arc<dyn Storage> = if bytes.max(self.reach().1) <= IN_MEMORY_BYTES {
            Arc::new(self.bytes()?)
        } else {
            let mut file = scratch_file()?;
            self.copy_rows(&mut file, 0)?;
            Arc::new(OpenFile { file, size: bytes })
        };
        let source = Source {
            name: self.source.name.clone(),
            storage,
        };
        Ok(Self::packed(&source, self.element, 0, &self.shape)?.with_big_endian(self.big_endian))
    }

    /// Writes the rows to `file` from byte `start` on, a block of columns at a time.
    fn copy_rows(&self, file: &mut File, start: usize) -> Result<()> {
        let (size, last) = (self.element.size(), self.shape.len() - 1);
        let (width, stride) = (self.shape[last], self.strides[last]);
        if last > 0 && self.strides[0].abs() > stride.abs() {
            let part = self.count() / self.shape[0] * size;
            return (0..self.shape[0]).try_for_each(|index| self.select(index).copy_rows(file, start + index * part));
        }
        let step = (BLOCK_BYTES / (stride.unsigned_abs() as usize).max(size)).max(1);
        for column in (0..width).step_by(step) {
            let mut block = self.clone();
            block.offset = self.offset.wrapping_add_signed(column as i64 * stride);
            block.shape[last] = step.min(width - column);
            block.for_each_row(|row, values| {
                let at = SeekFrom::Start((start + (row * width + column) * size) as u64);
                file.seek(at)
                    .and_then(|_| file.write_all(values))
                    .map_err(scratch_failure)
            })?;
        }
        Ok(())
    }

    fn for_each_row(&self, mut visit: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        let (size, last) = (self.element.size(), self.shape.len() - 1);
        let (before, after) = self.reach();
        let span = self.source.bytes(self.offset - before, before + after)?;
        let mut starts = Vec::new();
        for_each_offset(&self.shape[..last], &self.strides[..last], before as i64, &mut |at| {
            starts.push(at)
        });
        let row_bytes = self.shape[last] * size;
        let mut rows = vec![0; ROWS_AT_ONCE.min(starts.len()) * row_bytes];
        for (group, starts) in starts.chunks(ROWS_AT_ONCE).enumerate() {
            let rows = &mut rows[..starts.len() * row_bytes];
            gather(size)(&span, starts, self.strides[last], rows);
            (group * ROWS_AT_ONCE..)
                .zip(rows.chunks_exact(row_bytes))
                .try_for_each(|(row, values)| visit(row, values))?;
        }
        Ok(())
    }
}

/// [`gather_rows`] for floats of `size` bytes.
pub(super) fn gather(size: usize) -> fn(&[u8], &[usize], i64, &mut [u8]) {
    match size {
        2 => gather_rows::<2>,
        4 => gather_rows::<4>,
        _ => gather_rows::<8>,
    }
}

/// Fills `rows` with the rows that begin at `starts` in `span`, whose values lie `stride` bytes apart.
fn gather_rows<const N: usize>(span: &[u8], starts: &[usize], stride: i64, rows: &mut [u8]) {
    /// Few enough that their cache lines stay while every row takes its part.
    const COLUMNS_AT_ONCE: usize = 8;
    let values = rows.as_chunks_mut::<N>().0;
    let width = values.len() / starts.len();
    for first in (0..width).step_by(COLUMNS_AT_ONCE) {
        for (row, &start) in values.chunks_exact_mut(width).zip(starts) {
            for (column, value) in (first..).zip(&mut row[first..width.min(first + COLUMNS_AT_ONCE)]) {
                let at = start.wrapping_add_signed(column as isize * stride as isize);
                value.copy_from_slice(&span[at..at + N]);
            }
        }
    }
}
