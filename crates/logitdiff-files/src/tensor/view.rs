//! The one strided view that every tensor format and every array in memory becomes.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::element::{Element, widen};
use crate::error::{Error, Result};
use crate::limits;
use crate::storage::{ForeignMemory, Source, Storage};

/// A view of an array. Making one checks that every element lies inside its storage.
#[derive(Clone)]
pub struct Tensor {
    pub(super) source: Source,
    pub(super) element: Element,
    pub(super) big_endian: bool,
    /// Where the element with every index 0 lies.
    pub(super) offset: u64,
    pub(super) shape: Vec<usize>,
    /// In bytes, and of either sign.
    pub(super) strides: Vec<i64>,
}

impl Tensor {
    /// A little-endian array in row-major order that fills `storage` from its start. Errors carry `name`.
    pub fn from_storage(name: &str, storage: Arc<dyn Storage>, element: Element, shape: &[usize]) -> Result<Self> {
        Self::packed(&Source::new(name, storage), element, 0, shape)
    }

    /// A view of another library's array in this machine's byte order, without a copy. `strides` are in bytes.
    ///
    /// # Safety
    /// `first` is the address of the element with every index 0. All the elements lie in one allocation, which stays
    /// valid and unchanged for as long as `owner` lives.
    pub unsafe fn from_foreign(
        name: &str,
        first: *const u8,
        element: Element,
        shape: &[usize],
        strides: &[isize],
        owner: Arc<dyn Any + Send + Sync>,
    ) -> Result<Self> {
        let strides: Vec<i64> = strides.iter().map(|&stride| stride as i64).collect();
        let (before, after) = reach(element, shape, &strides).ok_or_else(|| impossible_shape(shape))?;
        let bytes = match (before + after) as usize {
            0 => &[],
            // SAFETY: these are the bytes from the lowest element to the highest, which the caller vouches for.
            length => unsafe { std::slice::from_raw_parts(first.sub(before as usize), length) },
        };
        let source = Source::new(name, Arc::new(ForeignMemory { bytes, _owner: owner }));
        Ok(Self::strided(&source, element, before, shape, strides)?.with_big_endian(cfg!(target_endian = "big")))
    }

    /// Like [`Self::from_storage`], for numbers that this program made.
    pub fn from_native(name: &str, storage: Arc<dyn Storage>, element: Element, shape: &[usize]) -> Result<Self> {
        Ok(Self::from_storage(name, storage, element, shape)?.with_big_endian(cfg!(target_endian = "big")))
    }

    /// An array in row-major order.
    pub fn packed(source: &Source, element: Element, offset: u64, shape: &[usize]) -> Result<Self> {
        let mut strides = vec![0; shape.len()];
        let mut step = element.size() as i64;
        for (stride, &length) in strides.iter_mut().zip(shape).rev() {
            *stride = step;
            let next = i64::try_from(length).ok().and_then(|length| step.checked_mul(length));
            step = next.ok_or_else(|| impossible_shape(shape))?;
        }
        Self::strided(source, element, offset, shape, strides)
    }

    pub fn strided(source: &Source, element: Element, offset: u64, shape: &[usize], strides: Vec<i64>) -> Result<Self> {
        let reach = reach(element, shape, &strides).filter(|&(before, _)| before <= offset);
        let (_, after) = reach.ok_or_else(|| impossible_shape(shape))?;
        source.require(offset.saturating_add(after))?;
        // The strides of an empty array, or of an axis of length 1, can be anything and must never move the offset.
        let used = |(stride, &length)| if after == 0 || length == 1 { 0 } else { stride };
        let strides = strides.into_iter().zip(shape).map(used).collect();
        Ok(Self {
            source: source.clone(),
            element,
            big_endian: false,
            offset,
            shape: shape.to_vec(),
            strides,
        })
    }

    pub fn with_big_endian(self, big_endian: bool) -> Self {
        Self { big_endian, ..self }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn element(&self) -> Element {
        self.element
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// Entry `index` of the first axis.
    pub fn select(&self, index: usize) -> Self {
        assert!(index < self.shape[0]);
        let mut part = self.clone();
        part.shape.remove(0);
        part.offset = self.offset.wrapping_add_signed(index as i64 * part.strides.remove(0));
        part
    }

    /// The part at these indices of the first axis, or None if it has no such indices.
    pub fn slice(&self, start: usize, length: usize) -> Option<Self> {
        if start.checked_add(length)? > *self.shape.first()? {
            return None;
        }
        let mut part = self.clone();
        part.shape[0] = length;
        part.offset = self.offset.wrapping_add_signed(start as i64 * self.strides[0]);
        Some(part)
    }

    /// The same elements with an axis of length 1 at `axis`.
    pub fn with_axis(mut self, axis: usize) -> Self {
        self.shape.insert(axis, 1);
        self.strides.insert(axis, 0);
        self
    }

    /// The same elements with the first axis cut into `outer` equal parts.
    pub fn split_first_axis(mut self, outer: usize) -> Self {
        self.shape[0] /= outer;
        self.strides.insert(
            0,
            if outer == 1 {
                0
            } else {
                self.strides[0] * self.shape[0] as i64
            },
        );
        self.shape.insert(0, outer);
        self
    }

    /// The same bytes in row-major order under another shape.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        Ok(Self::packed(&self.source, self.element, self.offset, shape)?.with_big_endian(self.big_endian))
    }

    /// The bytes from `start` on, of a packed tensor, as another one.
    pub fn reinterpreted(&self, element: Element, start: u64, shape: &[usize]) -> Result<Self> {
        let tensor = Self::packed(&self.source, element, self.offset.saturating_add(start), shape)?;
        Ok(tensor.with_big_endian(self.big_endian))
    }

    pub fn swap_axes(mut self, first: usize, second: usize) -> Self {
        self.shape.swap(first, second);
        self.strides.swap(first, second);
        self
    }

    /// The same elements with axis `axes[i]` as axis i. `None` unless that names every axis once.
    pub fn permuted(self, axes: &[usize]) -> Option<Self> {
        let is_permutation = axes.len() == self.shape.len() && (0..axes.len()).all(|axis| axes.contains(&axis));
        let (shape, strides) =
            is_permutation.then(|| axes.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip())?;
        Some(Self { shape, strides, ..self })
    }

    /// Every element's bytes as stored, in row-major order.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        let size = self.element.size();
        let (before, after) = self.reach();
        let start = self.offset - before;
        let span = match self.source.storage.in_memory() {
            Some(memory) => Cow::Borrowed(&memory[start as usize..][..(before + after) as usize]),
            None => Cow::Owned(self.source.bytes(start, before + after)?),
        };
        if self.is_packed() {
            return Ok(span.into_owned());
        }
        let mut bytes = Vec::with_capacity(self.count() * size);
        for_each_offset(&self.shape, &self.strides, before as i64, &mut |at| {
            bytes.extend(&span[at..at + size])
        });
        Ok(bytes)
    }

    /// Hands `take` every element's bytes, little-endian and in row-major order, without a copy of the whole.
    pub fn for_each_piece(&self, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        const LARGEST_PIECE: u64 = 1 << 20;
        let (before, after) = self.reach();
        if self.shape.len() > 1 && before + after > LARGEST_PIECE {
            return (0..self.shape[0]).try_for_each(|index| self.select(index).for_each_piece(take));
        }
        let mut bytes = self.bytes()?;
        if self.big_endian {
            bytes.chunks_exact_mut(self.element.size()).for_each(<[u8]>::reverse);
        }
        take(&bytes)
    }

    /// Fills `bytes` with what `for_each_piece` gives.
    pub fn read_into(&self, mut bytes: &mut [u8]) -> Result<()> {
        if self.is_packed() && !self.big_endian {
            return self.source.read_at(self.offset, bytes);
        }
        self.for_each_piece(&mut |piece| {
            let next = bytes
                .split_off_mut(..piece.len())
                .expect("there is room for every element");
            next.copy_from_slice(piece);
            Ok(())
        })
    }

    /// Every element in row-major order. This is for small tensors, such as token ids.
    pub fn values(&self) -> Result<Vec<f64>> {
        if let Element::Unreadable(name) = self.element {
            return Err(Error::new(
                format!("it holds {name}, which cannot be read"),
                "Save it as plain numbers.",
            ));
        }
        limits::check("elements", self.count() as u64, limits::POSITIONS)?;
        let bytes = self.bytes()?;
        if self.element == Element::Int(8) && !self.big_endian {
            return Ok(bytes
                .as_chunks()
                .0
                .iter()
                .map(|&bytes| i64::from_le_bytes(bytes) as f64)
                .collect());
        }
        Ok(bytes
            .chunks_exact(self.element.size())
            .map(|bytes| self.element.decode(bytes, self.big_endian))
            .collect())
    }

    /// Each value through `convert`, a row at a time, so that memory holds only the result.
    pub fn convert<T>(&self, convert: impl Fn(f64) -> Result<T> + Copy) -> Result<Vec<T>> {
        limits::check("elements", self.count() as u64, limits::POSITIONS)?;
        let mut converted = Vec::with_capacity(self.count());
        // Rows of another order than the storage's would each be a pass over all of it.
        let parts = match self.shape[..] {
            [rows, _] if self.is_packed() => (0..rows).map(|row| self.select(row)).collect(),
            _ => vec![self.clone()],
        };
        for part in parts {
            for value in part.values()? {
                converted.push(convert(value)?);
            }
        }
        Ok(converted)
    }

    /// The same as f32, and much faster for the usual types.
    pub fn floats(&self) -> Result<Vec<f32>> {
        let is_native = self.big_endian == cfg!(target_endian = "big");
        limits::check("elements", self.count() as u64, limits::POSITIONS)?;
        Ok(match self.element {
            Element::Float(dtype) if is_native => {
                let mut values = vec![0.0; self.count()];
                widen(dtype, &self.bytes()?, &mut values);
                values
            }
            Element::Int(8) if is_native => self
                .bytes()?
                .as_chunks()
                .0
                .iter()
                .map(|&bytes| i64::from_ne_bytes(bytes) as f32)
                .collect(),
            _ => self.values()?.into_iter().map(|value| value as f32).collect(),
        })
    }

    pub(super) fn is_packed(&self) -> bool {
        let mut step = self.element.size() as i64;
        self.shape.iter().zip(&self.strides).rev().all(|(&length, &stride)| {
            let fits = length == 1 || stride == step;
            step = step.saturating_mul(length as i64);
            fits
        })
    }

    pub(super) fn reach(&self) -> (u64, u64) {
        reach(self.element, &self.shape, &self.strides).expect("checked when the view was made")
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.element, self.shape)
    }
}

/// How many bytes an array covers before its first element, and from it on. `None` for sizes that overflow.
fn reach(element: Element, shape: &[usize], strides: &[i64]) -> Option<(u64, u64)> {
    shape.iter().try_fold(8_i64, |bytes, &length| {
        bytes.checked_mul(i64::try_from(length.max(1)).ok()?)
    })?;
    if shape.len() != strides.len() || shape.len() > limits::AXES {
        return None;
    }
    if shape.contains(&0) || element.size() == 0 {
        return Some((0, 0));
    }
    let (mut low, mut high) = (0_i64, element.size() as i64);
    for (&length, &stride) in shape.iter().zip(strides) {
        let end = if stride < 0 { &mut low } else { &mut high };
        *end = end.checked_add(stride.checked_mul(length as i64 - 1)?)?;
    }
    high.checked_sub(low)?;
    Some((low.unsigned_abs(), high.unsigned_abs()))
}

/// Visits the byte offset of every element, in row-major order.
pub(super) fn for_each_offset(shape: &[usize], strides: &[i64], start: i64, visit: &mut impl FnMut(usize)) {
    match shape {
        [] => visit(start as usize),
        _ if shape.contains(&0) => {}
        [length, rest @ ..] => {
            for index in 0..*length as i64 {
                for_each_offset(rest, &strides[1..], start + index * strides[0], visit);
            }
        }
    }
}

fn impossible_shape(shape: &[usize]) -> Error {
    let shown = &shape[..shape.len().min(limits::AXES)];
    Error::new(
        format!("no array can have the shape {shown:?} with these strides"),
        "The file is damaged; write it again.",
    )
}
