//! Some lines of a sheet of the reference, and where the candidate keeps them. A line is a row or a column.

use std::ops::Range;

use super::sheets::{Sheet, Sides};
use crate::checkpoint::Tile;
use logitdiff_files::Result;

const FUSED_PARTS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Link {
    pub reference: Lines,
    pub candidate: Lines,
    pub count: usize,
    pub change: Change,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Lines {
    pub sheet: usize,
    pub are_columns: bool,
    pub first: usize,
    /// Where they alternate with another tensor's: how many lie together, and how far apart those groups start.
    pub spacing: Option<(usize, usize)>,
    pub order: Order,
}

/// The order of the lines, where a head has so many. RoPE pairs either neighbours or halves.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Order {
    Same,
    /// What were a head's halves are neighbours here, as in llama.cpp.
    ToNeighbours(usize),
    ToHalves(usize),
    /// A fused Q, K and V that was kept head by head has them one after the other here.
    ToParts(usize),
    ToHeads(usize),
    /// Heads in so many groups. Here every group's first head comes first, then every second one, and so on.
    Tiled {
        groups: usize,
        head: usize,
    },
}

/// What the candidate stores in place of each of the reference's values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Change {
    None,
    /// As llama.cpp does to Gemma's norms.
    PlusOne,
    LessOne,
    /// As llama.cpp does to Mamba's `A_log`.
    MinusExponential,
    LogarithmOfMinus,
}

impl Change {
    pub fn apply(self, value: f32) -> f32 {
        match self {
            Self::None => value,
            Self::PlusOne => value + 1.0,
            Self::LessOne => value - 1.0,
            Self::MinusExponential => -value.exp(),
            Self::LogarithmOfMinus => (-value).ln(),
        }
    }

    pub fn inverse(self) -> Self {
        match self {
            Self::None => Self::None,
            Self::PlusOne => Self::LessOne,
            Self::LessOne => Self::PlusOne,
            Self::MinusExponential => Self::LogarithmOfMinus,
            Self::LogarithmOfMinus => Self::MinusExponential,
        }
    }

    /// Between two sides that each store some change of the same values.
    pub fn between(reference: Self, candidate: Self) -> Self {
        match reference {
            _ if reference == candidate => Self::None,
            Self::None => candidate,
            _ => reference.inverse(),
        }
    }
}

impl Order {
    fn place_of(self, line: usize, count: usize) -> usize {
        let part = count / FUSED_PARTS;
        match self {
            Self::Same => line,
            Self::ToNeighbours(head) => line / head * head + line % (head / 2) * 2 + line % head / (head / 2),
            Self::ToHalves(head) => line / head * head + line % 2 * (head / 2) + line % head / 2,
            Self::ToParts(head) => line / head % FUSED_PARTS * part + line / (FUSED_PARTS * head) * head + line % head,
            Self::ToHeads(head) => (line % part / head * FUSED_PARTS + line / part) * head + line % head,
            Self::Tiled { groups, head } => {
                let in_a_group = count / head / groups;
                (line / head % in_a_group * groups + line / head / in_a_group) * head + line % head
            }
        }
    }

    fn fits(self, count: usize) -> bool {
        match self {
            Self::Same => true,
            Self::ToNeighbours(head) | Self::ToHalves(head) => head % 2 == 0 && count.is_multiple_of(head),
            Self::ToParts(head) | Self::ToHeads(head) => count.is_multiple_of(FUSED_PARTS * head),
            Self::Tiled { groups, head } => count.is_multiple_of(groups * head),
        }
    }
}

impl Lines {
    pub fn new(sheet: usize, are_columns: bool, first: usize) -> Self {
        Self {
            sheet,
            are_columns,
            first,
            spacing: None,
            order: Order::Same,
        }
    }

    /// Whether they are the sheet's own, from its start.
    pub fn are_plain(&self) -> bool {
        *self == Self::new(self.sheet, self.are_columns, 0)
    }

    /// Where one of `count` lines lies in the sheet.
    pub fn place_of(&self, line: usize, count: usize) -> usize {
        self.spaced(self.order.place_of(line, count))
    }

    fn spaced(&self, line: usize) -> usize {
        self.first
            + self
                .spacing
                .map_or(line, |(group, stride)| line / group * stride + line % group)
    }

    fn fit(&self, count: usize, sheet: &Sheet) -> bool {
        count > 0 && self.order.fits(count) && self.spaced(count - 1) < sheet.lines(self.are_columns)
    }
}

impl Link {
    pub fn new(reference: Lines, candidate: Lines, count: usize) -> Self {
        Self {
            reference,
            candidate,
            count,
            change: Change::None,
        }
    }

    /// With the candidate's lines in this order.
    pub fn in_order(mut self, order: Order) -> Self {
        self.candidate.order = order;
        self
    }

    /// Two whole sheets, of which one may have more lines than the other. None where their shapes do not allow it.
    pub fn whole(sides: &Sides, reference: usize, candidate: usize, is_transposed: bool) -> Option<Self> {
        let (ours, theirs) = (&sides.reference[reference], &sides.candidate[candidate]);
        let are_columns = [false, true]
            .into_iter()
            .find(|&columns| ours.width(columns) == theirs.width(columns != is_transposed))?;
        let count = ours.lines(are_columns).min(theirs.lines(are_columns != is_transposed));
        Some(Self::new(
            Lines::new(reference, are_columns, 0),
            Lines::new(candidate, are_columns != is_transposed, 0),
            count,
        ))
    }

    pub fn is_transposed(&self) -> bool {
        self.reference.are_columns != self.candidate.are_columns
    }

    pub fn sheets<'a>(&self, sides: &'a Sides) -> (&'a Sheet, &'a Sheet) {
        (
            &sides.reference[self.reference.sheet],
            &sides.candidate[self.candidate.sheet],
        )
    }

    pub fn width(&self, sides: &Sides) -> usize {
        self.sheets(sides).0.width(self.reference.are_columns)
    }

    pub fn size(&self, sides: &Sides) -> usize {
        self.count * self.width(sides)
    }

    /// Whether all its lines lie inside both sheets.
    pub fn fits(&self, sides: &Sides) -> bool {
        let (ours, theirs) = self.sheets(sides);
        self.width(sides) == theirs.width(self.candidate.are_columns)
            && self.reference.fit(self.count, ours)
            && self.candidate.fit(self.count, theirs)
    }

    /// Where these of its lines lie in the reference's sheet, and in the candidate's.
    pub fn places(&self, lines: impl Iterator<Item = usize>) -> (Vec<usize>, Vec<usize>) {
        lines
            .map(|line| {
                (
                    self.reference.place_of(line, self.count),
                    self.candidate.place_of(line, self.count),
                )
            })
            .unzip()
    }

    /// The same place in each other order that checkpoints are known to use. `in_reference` says which side is fused.
    pub fn reorderings(self, sides: &Sides, in_reference: bool) -> Vec<Self> {
        const USUAL_HEADS: [usize; 8] = [16, 32, 48, 64, 80, 96, 128, 256];
        let heads = sides.sizes.head.map_or(USUAL_HEADS.to_vec(), |size| vec![size]);
        let (ours, theirs) = self.sheets(sides);
        let total = if in_reference {
            ours.lines(self.reference.are_columns)
        } else {
            theirs.lines(self.candidate.are_columns)
        };
        let (mut links, mut groups) = (Vec::new(), Vec::new());
        for head in heads {
            for order in [Order::ToNeighbours, Order::ToHalves, Order::ToParts, Order::ToHeads] {
                links.push(self.in_order(order(head)));
            }
            groups.extend([head, head * sides.sizes.heads_in_a_group.unwrap_or(1)]);
        }
        groups.push(1);
        for group in groups {
            if total > self.count && self.count.is_multiple_of(group) {
                let mut link = self;
                let lines = if in_reference {
                    &mut link.reference
                } else {
                    &mut link.candidate
                };
                lines.spacing = Some((group, total / (self.count / group)));
                links.push(link);
            }
        }
        links.retain(|link| link.fits(sides));
        links
    }
}

impl Sheet {
    /// A stretch of each of these lines, as they are stored: [line, along] for rows, and [along, line] for columns.
    pub fn read(&self, are_columns: bool, places: &[usize], along: Range<usize>, tile: &mut Tile) -> Result<()> {
        tile.values.clear();
        let mut runs = places.chunk_by(|&place, &next| place + 1 == next);
        if !are_columns {
            return runs.try_for_each(|run| self.matrix.read(run[0]..run[0] + run.len(), along.clone(), tile));
        }
        let span = places.iter().copied().min().unwrap_or(0)..places.iter().max().map_or(0, |last| last + 1);
        self.matrix.read(along, span.clone(), tile)?;
        if runs.count() > 1 {
            let mut chosen = Vec::with_capacity(tile.values.len() / span.len() * places.len());
            for row in tile.values.chunks(span.len()) {
                chosen.extend(places.iter().map(|place| row[place - span.start]));
            }
            tile.values = chosen;
        }
        Ok(())
    }

    /// The same as one vector for each line.
    pub fn read_lines(&self, are_columns: bool, places: &[usize], along: Range<usize>) -> Result<Vec<Vec<f32>>> {
        let mut tile = Tile::default();
        self.read(are_columns, places, along.clone(), &mut tile)?;
        let line = |index: usize| match are_columns {
            true => tile.values.iter().skip(index).step_by(places.len()).copied().collect(),
            false => tile.values[index * along.len()..][..along.len()].to_vec(),
        };
        Ok((0..places.len()).map(line).collect())
    }
}
