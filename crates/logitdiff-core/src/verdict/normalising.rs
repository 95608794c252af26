//! A softmax in fp32 leaves all of a row's logprobs a little too high. A list of them shows that offset, and it is taken
//! out. A lone logprob does not, so there an error that looks like it can neither fail nor pass.

use crate::limits::{NORMALISING_ERROR, NORMALISING_ONE_SIDED};
use crate::run::Basis;
use crate::selection::Selection;

pub fn may_explain_error(selection: &Selection) -> bool {
    if selection.basis() != Basis::ActualToken {
        return false;
    }
    let (mut higher, mut lower) = (0, 0);
    for position in selection.positions() {
        match position.actual_difference() {
            Some(difference) if difference.abs() <= NORMALISING_ERROR => {
                higher += usize::from(difference > 0.0);
                lower += usize::from(difference < 0.0);
            }
            _ => return false,
        }
    }
    higher.max(lower) as f32 >= NORMALISING_ONE_SIDED * selection.rows.len() as f32
}
