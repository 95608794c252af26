//! The figures of a position that a verdict or a finding depends on. One walk over them both saves and loads, so the
//! two cannot disagree. A figure that is not walked is left at its default.

use half::bf16;
use logitdiff_core::Precision;
use logitdiff_core::internal::{Fault, Gap, Mismatch, Position, Routing, RowFigures};

/// Swaps a cell's bits with its column: saving takes them, and loading replaces them. `part` names the column's file.
pub trait Exchange {
    fn exchange(&mut self, part: &'static str, name: &'static str, bits: &mut u32);
}

struct Part<'a, E> {
    exchange: &'a mut E,
    name: &'static str,
}

pub fn walk(position: &mut Position, states: usize, exchange: &mut impl Exchange) {
    let mut row = Part { exchange, name: "rows" };
    row.cell("index", &mut position.index);
    row.cell("identical", &mut position.identical);
    row.cell("spread", &mut position.spread);
    row.cell("entries", &mut position.entries);
    row.cell("cut_mass", &mut position.cut_mass);
    row.cell("extra_mass", &mut position.extra_mass);
    row.cell("baseline_is_broken", &mut position.baseline_is_broken);
    row.rough_cell("from_baseline", &mut position.from_baseline);
    row.optional("shape", &mut position.shape, |row, shape| {
        row.cell("shape.spread", &mut shape.spread);
        row.cell("shape.binade", &mut shape.binade);
    });
    walk_fault(&mut row, &mut position.fault);

    walk_gap(
        &mut Part {
            exchange,
            name: "errors",
        },
        &mut position.gap,
    );
    Part {
        exchange,
        name: "noise",
    }
    .optional("present", &mut position.noise, walk_gap);
    walk_side(
        &mut Part {
            exchange,
            name: "reference",
        },
        &mut position.reference,
        &RowFigures::default(),
    );
    let mut candidate = Part {
        exchange,
        name: "candidate",
    };
    walk_side(&mut candidate, &mut position.candidate, &position.reference);
    for (value, wanted) in position.at_reference_top.iter_mut().zip(position.reference.entries) {
        let own = position.candidate.top().iter().find(|entry| entry.id == wanted.id);
        candidate.cell_near("at_reference_top", value, own.map_or(0, |entry| entry.value.to_bits()));
    }

    if states > 0 {
        let figures = position.states.get_or_insert_default();
        figures.errors.resize(states, Default::default());
        let mut layers = Part {
            exchange,
            name: "layers",
        };
        for errors in &mut figures.errors {
            layers.cell("error", &mut errors.candidate);
            layers.cell("noise", &mut errors.baseline);
        }
        layers.optional("routed", &mut figures.routing.candidate, walk_routing);
        layers.optional("routed", &mut figures.routing.baseline, walk_routing);
    }
}

fn walk_gap(part: &mut Part<impl Exchange>, gap: &mut Gap) {
    part.cell("error", &mut gap.error);
    part.cell("slope", &mut gap.slope);
    part.rough_cell("offset", &mut gap.offset);
    part.rough_cell("peak", &mut gap.peak);
    part.rough_cell("rounding", &mut gap.rounding);
}

/// Values are stored by how they differ from those of `like`, which packs smaller.
fn walk_side(part: &mut Part<impl Exchange>, side: &mut RowFigures, like: &RowFigures) {
    part.cell("kept", &mut side.kept);
    part.cell("normalised", &mut side.normalised);
    part.cell("stored_precision", &mut side.stored_precision);
    part.cell("spaced_as", &mut side.spaced_as);
    part.rough_cell("log_sum", &mut side.log_sum);
    if side.kept == 0 {
        part.cell("actual", &mut side.actual);
    }
    let stored_bits = match side.stored_precision {
        Some(Precision::Bf16) => u32::MAX << 16,
        Some(_) => u32::MAX << 13,
        None => u32::MAX,
    };
    for (entry, like) in side.entries.iter_mut().zip(like.entries) {
        part.cell_near("top_id", &mut entry.id, like.id);
        part.cell_near("top_value", &mut entry.value, like.value.to_bits() & stored_bits);
    }
    for (value, like) in side.at_fixed_ids.iter_mut().zip(like.at_fixed_ids) {
        part.cell_near("probe", value, like.to_bits() & stored_bits);
    }
}

fn walk_fault(part: &mut Part<impl Exchange>, fault: &mut Option<Box<Fault>>) {
    let (mut kind, mut ids) = match fault.as_deref() {
        None => (0_u8, Mismatch::default()),
        Some(Fault::BrokenReference) => (1, Mismatch::default()),
        Some(Fault::Lost(ids)) => (2, *ids),
        Some(Fault::Unmasked(ids)) => (3, *ids),
    };
    part.cell("fault", &mut kind);
    if kind > 0 {
        part.cell("fault.count", &mut ids.count);
        part.cell("fault.first_id", &mut ids.first_id);
        part.cell("fault.last_id", &mut ids.last_id);
        part.cell("fault.value", &mut ids.value);
        *fault = Some(Box::new(
            [Fault::BrokenReference, Fault::Lost(ids), Fault::Unmasked(ids)][usize::from(kind) - 1],
        ));
    }
}

fn walk_routing(part: &mut Part<impl Exchange>, routing: &mut Routing) {
    part.cell("by_order", &mut routing.by_order);
    part.optional("flipped", &mut routing.first, |part, flip| {
        part.cell("flip.state", &mut flip.state);
        part.cell("flip.margin", &mut flip.margin);
    });
    part.optional("miscounted", &mut routing.miscount, |part, miscount| {
        part.cell("miscount.state", &mut miscount.state)
    });
}

impl<E: Exchange> Part<'_, E> {
    fn cell<T: Cell>(&mut self, name: &'static str, value: &mut T) {
        self.cell_near(name, value, 0);
    }

    fn cell_near<T: Cell>(&mut self, name: &'static str, value: &mut T, near: u32) {
        let mut bits = value.bits() ^ near;
        self.exchange.exchange(self.name, name, &mut bits);
        *value = T::of_bits(bits ^ near);
    }

    /// Keeps a float to five digits, which is more than anything asks of it.
    fn rough_cell<T: Cell>(&mut self, name: &'static str, value: &mut T) {
        *value = T::of_bits(value.bits() & !0xff);
        self.cell(name, value);
    }

    fn optional<T: Default>(&mut self, name: &'static str, value: &mut Option<T>, walk: impl Fn(&mut Self, &mut T)) {
        let mut is_present = value.is_some();
        self.cell(name, &mut is_present);
        if is_present {
            walk(self, value.get_or_insert_default());
        }
    }
}

/// A value that fits in 32 bits.
trait Cell {
    fn bits(&self) -> u32;
    fn of_bits(bits: u32) -> Self;
}

macro_rules! cell {
    ($type:ty, $to_bits:expr, $of_bits:expr) => {
        impl Cell for $type {
            fn bits(&self) -> u32 {
                $to_bits(*self)
            }

            fn of_bits(bits: u32) -> Self {
                $of_bits(bits)
            }
        }
    };
}

const GRIDS: [Option<Precision>; 3] = [None, Some(Precision::Fp16), Some(Precision::Bf16)];

cell!(u32, u32::from, u32::from);
cell!(u16, u32::from, |bits| bits as u16);
cell!(u8, u32::from, |bits| bits as u8);
cell!(bool, u32::from, |bits| bits != 0);
cell!(f32, f32::to_bits, f32::from_bits);
cell!(bf16, |value: bf16| value.to_bits().into(), |bits| bf16::from_bits(
    bits as u16
));
cell!(Option<f32>, |value: Self| value.unwrap_or(f32::NAN).to_bits(), |bits| {
    Some(f32::from_bits(bits)).filter(|value| !value.is_nan())
});
cell!(
    Option<Precision>,
    |grid| GRIDS.iter().position(|&known| known == grid).unwrap_or(0) as u32,
    |bits| GRIDS[bits as usize]
);
