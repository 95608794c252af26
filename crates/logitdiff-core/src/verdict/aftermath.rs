//! What a large routing flip does in bf16, to its own position and to the later ones that attend to it.
//!
//! Where a token has many experts, flips are small and everywhere, and a baseline shows them like any noise. Where it has
//! few, each is an event, which strikes the baseline at other positions than the candidate.

use crate::align::StateKind;
use crate::judge::Point;
use crate::measure::{Flip, Role};
use crate::selection::Selection;
use crate::{limits, stats};

/// A token's first flip.
#[derive(Clone, Copy)]
pub struct Flipped {
    pub flip: Flip,
    pub is_near_tie: bool,
}

/// Raises the noise of one sequence's points to what its `flips` explain. `room` is a factor on their echo.
pub fn allow_for(selection: &Selection, role: Role, points: &mut [Point], flips: &[Option<Flipped>], room: f32) {
    // The position and the size of each.
    let mut events: Vec<(u32, f32)> = Vec::new();
    for index in 0..points.len() {
        let point = points[index];
        let recent = events.iter().rev().take(limits::ECHO_POSITIONS);
        let squares = recent.map(|(position, size)| size * size / (point.position - position) as f32);
        let echo = room * squares.sum::<f32>().sqrt();
        // An echo reaches the routers too, and can tip a wider margin.
        let harmless = flips[index].filter(|flipped| flipped.is_near_tie || echo > point.rms.noise);
        let jump = harmless.and_then(|flipped| jump(selection, role, points, index, flipped.flip));
        let size = jump.map_or(0.0, |jump| {
            point.rms.error.min(limits::EVENT_GROWTH * jump * point.scale)
        });
        if size > 0.0 {
            events.push((point.position, size));
        }
        if harmless.is_some() {
            points[index].excused_up_to = Some(size.max(limits::LARGEST_FLIPS * point.scale));
        }
        points[index].allow(size.max(echo));
    }
}

/// The token's error in the block that flipped, if it stands out there. A bug elsewhere leaves that block as quiet as it
/// is at the tokens around, and so cannot pass for a flip.
fn jump(selection: &Selection, role: Role, points: &[Point], index: usize, flip: Flip) -> Option<f32> {
    let mut states = selection.setup().states.iter().enumerate().skip(flip.state.into());
    let (block, _) = states.find(|(_, state)| state.kind == StateKind::Block)?;
    let error_at = |point: &Point| {
        let errors = selection.position(point).states.as_ref()?.errors.get(block)?;
        Some(errors.get(role).to_f32()).filter(|error| error.is_finite())
    };
    let reach = limits::ECHO_POSITIONS / 2;
    let around = &points[index.saturating_sub(reach)..points.len().min(index + reach + 1)];
    let usual = stats::quantile(around.iter().filter_map(error_at), limits::QUIET_SHARE_AROUND_A_FLIP)?;
    error_at(&points[index]).filter(|&error| error > limits::FLIP_TAIL * usual)
}
