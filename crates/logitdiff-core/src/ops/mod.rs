//! The first wrong op between two dumps of one engine. With a model as the reference, the search is in Python.
//!
//! No op can be run again here, so an error is known only by how it grows. Rounding starts small and grows slowly.
//! A fault is a *jump*: an error that is many times that of every tensor before it, and too large for rounding.
//!
//! For example, with flash attention on in one dump, layer 0's attention differs by 0.3%, and by layer 5 the largest
//! error is 0.9%. Then `ffn_up-6` differs by 20%, which is 22 times that, and the next layer stays wrong. So it is named.
//!
//! | file | does |
//! | --- | --- |
//! | `difference` | measures one tensor against another |
//! | `partners` | finds each bad tensor's partner in the good dump |
//! | `jumps` | chooses the tensor to blame, or says why none can be |
//! | `places` | tells which positions, heads or channels are wrong; the search in Python uses it too |

mod difference;
mod jumps;
mod partners;
mod places;

pub use jumps::first_wrong_op;
pub use places::wrong_places;
