//! Arrays wherever they lie: in a file of any format, or in another library's memory.

mod block;
mod element;
mod named;
mod repack;
mod rows;
mod view;

pub use element::{Dtype, Element};
pub use named::Tensors;
pub use rows::DenseRows;
pub use view::Tensor;
