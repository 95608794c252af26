//! The error that the earlier flips of a sequence leave at a later position: `sqrt(sum(size² / distance))`.
//!
//! A later position sees a flipped token through attention. Its weights sum to 1, so it can attend in full to only one
//! of the `distance` tokens since then. That puts the expected square of what it takes over at `size² / distance` or
//! less. The errors of different flips point in unrelated directions, so their squares add.
//!
//! For example, flips of 0.3 at position 1 and of 0.2 at position 6 leave `sqrt(0.09 / 9 + 0.04 / 4) = 0.14` at 10.

/// Only so many of the latest flips are summed, which keeps the work in proportion to the sequence's length.
const REMEMBERED_FLIPS: usize = 32;

#[derive(Default)]
pub struct Echo {
    sources: Vec<Source>,
}

struct Source {
    position: u32,
    layer: Option<usize>,
    size: f32,
}

impl Echo {
    /// Flips are added in the order of their positions. `layer` is the router's, if that is known.
    pub fn add(&mut self, position: u32, layer: Option<usize>, size: f32) {
        if size > 0.0 {
            self.sources.push(Source { position, layer, size });
        }
    }

    /// `layer` is that of the state that is looked at, or None for the logits.
    pub fn at(&self, position: u32, layer: Option<usize>) -> f32 {
        let mut squares = 0.0;
        for source in self.sources.iter().rev().take(REMEMBERED_FLIPS) {
            // A block's attention comes before its experts, so only a later block carries a flip to other tokens.
            if let (Some(layer), Some(flipped_layer)) = (layer, source.layer)
                && layer <= flipped_layer
            {
                continue;
            }
            let distance = position.saturating_sub(source.position).max(1);
            squares += source.size * source.size / distance as f32;
        }
        f32::sqrt(squares)
    }

    /// The position of the latest flip.
    pub fn latest(&self) -> Option<u32> {
        Some(self.sources.last()?.position)
    }
}
