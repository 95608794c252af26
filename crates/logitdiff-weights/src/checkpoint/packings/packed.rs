//! What all packings have in common.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::checkpoint::rounding::{Grid, Quantiser};
use logitdiff_files::Result;
use logitdiff_files::tensor::Tensor;

/// The values of the 16 codes of E2M1.
pub const FP4_LEVELS: [f32; 16] = [
    0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, -0.0, -0.5, -1.0, -1.5, -2.0, -3.0, -4.0, -6.0,
];
/// On normal and on heavy-tailed values, these even grids leave the error that the uneven levels do.
pub const MXFP4_GRID: Grid = Grid::Symmetric { group: 32, steps: 6.0 };
pub const NVFP4_GRID: Grid = Grid::Symmetric { group: 16, steps: 6.2 };

/// The tensors of one matrix, by what follows the matrix's name, such as `qzeros`.
pub type Parts = BTreeMap<String, Tensor>;

pub trait Decoder: Send + Sync {
    /// Appends the values of this rectangle, in row-major order.
    fn read(&self, rows: Range<usize>, columns: Range<usize>, values: &mut Vec<f32>) -> Result<()>;
}

pub struct Packed {
    pub format: String,
    pub rows: usize,
    pub columns: usize,
    pub quantiser: Quantiser,
    pub decoder: Box<dyn Decoder>,
}

impl Packed {
    pub fn read(&self, rows: Range<usize>, columns: Range<usize>, values: &mut Vec<f32>) -> Result<()> {
        self.decoder.read(rows, columns, values)
    }
}

/// The rows and columns of a matrix that is not empty.
pub fn sides(tensor: &Tensor) -> Option<[usize; 2]> {
    let sides = <[usize; 2]>::try_from(tensor.shape()).ok()?;
    (!sides.contains(&0)).then_some(sides)
}

/// The value of a tensor that holds one number.
pub fn single_number(tensor: &Tensor) -> Option<f32> {
    (tensor.count() == 1).then(|| tensor.floats().ok()?.pop())?
}
