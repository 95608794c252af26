//! What the model was given: token ids and the padding mask.

use crate::run::{SPELLED_TOKEN_BIT, UNKNOWN_TOKEN};
use logitdiff_files::tensor::Tensor;
use logitdiff_files::{Error, Result};

/// Token ids and a mask, both [batch, length], of which at least one is there.
pub struct Inputs {
    pub batch: usize,
    pub length: usize,
    ids: Option<Vec<u32>>,
    mask: Option<Vec<bool>>,
}

type Named<'a> = Option<(&'a str, &'a Tensor)>;

impl Inputs {
    pub fn read(ids: Named, mask: Named) -> Result<Option<Self>> {
        let ids = ids.map(|named| grid(named, token_id)).transpose()?;
        let mask = mask.map(|named| grid(named, is_kept)).transpose()?;
        let [batch, length] = match (&ids, &mask) {
            (None, None) => return Ok(None),
            (Some((of_ids, _)), Some((of_mask, _))) if of_ids != of_mask => {
                return Err(Error::new(
                    format!("the token ids have the shape {of_ids:?} and the mask has {of_mask:?}"),
                    "Save both as [batch, position].",
                ));
            }
            (Some((shape, _)), _) | (_, Some((shape, _))) => *shape,
        };
        Ok(Some(Self {
            batch,
            length,
            ids: ids.map(|(_, ids)| ids),
            mask: mask.map(|(_, mask)| mask),
        }))
    }

    /// The columns of a sequence that are not padding.
    pub fn kept(&self, sequence: usize) -> Vec<usize> {
        let is_kept = |column: &usize| {
            self.mask
                .as_ref()
                .is_none_or(|mask| mask[sequence * self.length + column])
        };
        (0..self.length).filter(is_kept).collect()
    }

    pub fn is_padded_on_the_right(&self) -> bool {
        self.mask
            .iter()
            .flat_map(|mask| mask.chunks_exact(self.length))
            .any(|row| row.last() == Some(&false))
    }

    pub fn tokens(&self, sequence: usize, columns: &[usize]) -> Option<Vec<u32>> {
        let ids = self.ids.as_ref()?;
        Some(
            columns
                .iter()
                .map(|column| ids[sequence * self.length + column])
                .collect(),
        )
    }
}

fn grid<T>((name, tensor): (&str, &Tensor), convert: impl Fn(f64) -> Result<T> + Copy) -> Result<([usize; 2], Vec<T>)> {
    let read = || match *tensor.shape() {
        [length] if length > 0 => Ok(([1, length], tensor.convert(convert)?)),
        [batch, length] | [1, batch, length] if tensor.count() > 0 => Ok(([batch, length], tensor.convert(convert)?)),
        _ => Err(Error::new(
            format!("it is {tensor}"),
            "Save it as [batch, position] or [position].",
        )),
    };
    read().map_err(|error| error.at(format!("tensor {name:?}")))
}

/// A negative id is a placeholder, for padding or an image.
fn token_id(value: f64) -> Result<u32> {
    if value != (value as i64) as f64 || value >= f64::from(SPELLED_TOKEN_BIT) {
        return Err(Error::new(
            format!("{value} is not a token id"),
            "Save token ids as whole numbers.",
        ));
    }
    Ok(if value < 0.0 { UNKNOWN_TOKEN } else { value as u32 })
}

fn is_kept(value: f64) -> Result<bool> {
    if value != 0.0 && value != 1.0 {
        return Err(Error::new(
            format!("the mask holds {value}"),
            "Save a mask of 1 for tokens and 0 for padding.",
        ));
    }
    Ok(value == 1.0)
}

/// One count for each sequence, such as `prompt_lengths`.
pub fn counts(name: &str, tensor: &Tensor) -> Result<Vec<usize>> {
    let count = |value: f64| match value.fract() == 0.0 && value >= 0.0 {
        true => Ok(value as usize),
        false => Err(Error::new(
            format!("{value} is not a length"),
            "Save one whole number for each sequence.",
        )),
    };
    let counts = tensor
        .values()
        .and_then(|values| values.into_iter().map(count).collect());
    counts.map_err(|error| error.at(format!("tensor {name:?}")))
}
