//! Accounts for the values of each side that are in no pair.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::doubt::Doubt;
use super::tensor::{Flaw, Judged};
use crate::checkpoint::{Checkpoint, Tile};
use crate::limits;
use crate::pairing::{Lines, Pairing, Sheet, Sides};
use logitdiff_files::Result;

/// Converters leave these parts out of a language model's file.
const OTHER_MODELS: [&str; 6] = ["vision", "visual", "audio", "multi_modal", "mm_projector", "mtp."];

/// One side's sheets that are in no pair.
#[derive(Default)]
pub struct Unpaired {
    /// Those that may change what the model computes.
    pub counted: Vec<usize>,
    /// Those of a part that is not the language model, or of a layer that only drafts further tokens.
    pub other_parts: Vec<usize>,
}

impl Unpaired {
    /// `paired` are the sheets that are in a pair. A bias of zeros is as good as none.
    pub fn new(own: &Checkpoint, sheets: &[Sheet], paired: &BTreeSet<usize>, other: &Checkpoint) -> Result<Self> {
        let is_unpaired_part =
            |word: &&str| !paired.is_empty() && paired.iter().all(|&sheet| !sheets[sheet].tensor.contains(word));
        let other_parts: Vec<&str> = OTHER_MODELS.into_iter().filter(is_unpaired_part).collect();
        let mut unpaired = Self::default();
        for (index, sheet) in sheets.iter().enumerate().filter(|(index, _)| !paired.contains(index)) {
            let layer = sheet.identity.map_or(sheet.name.layer(), |known| known.layer);
            let only_drafts = layer
                .zip(own.settings.layers())
                .is_some_and(|(layer, layers)| layer >= layers);
            // Its counterpart may be among those that cannot be read, which is a doubt already.
            let may_be_unread = !other.unreadable.is_empty() && !sheet.is_vector();
            if only_drafts || other_parts.iter().any(|word| sheet.tensor.contains(word)) {
                unpaired.other_parts.push(index);
                continue;
            }
            let is_as_good_as_none = sheet.name.is_bias() && is_zero_from(sheet, false, 0)?;
            if !may_be_unread && !is_as_good_as_none {
                unpaired.counted.push(index);
            }
        }
        Ok(unpaired)
    }
}

/// The sheets of the reference and of the candidate that are in a pair.
pub fn paired_sheets(pairing: &Pairing) -> (BTreeSet<usize>, BTreeSet<usize>) {
    let linked = pairing
        .pairs
        .iter()
        .map(|pair| (pair.link.reference.sheet, pair.link.candidate.sheet));
    linked.chain(pairing.misshapen.iter().copied()).unzip()
}

fn is_zero_from(sheet: &Sheet, are_columns: bool, first: usize) -> Result<bool> {
    let mut tile = Tile::default();
    let places: Vec<usize> = (first..sheet.lines(are_columns)).collect();
    for places in places.chunks(1024) {
        sheet.read(are_columns, places, 0..sheet.width(are_columns), &mut tile)?;
        if tile.values.iter().any(|&value| value != 0.0) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Takes out of `chosen` the roles of which every sheet is among them. Each comes with its sheets.
pub fn take_whole_roles<'a>(sheets: &'a [Sheet], chosen: &mut Vec<usize>) -> BTreeMap<&'a str, Vec<usize>> {
    let mut siblings: HashMap<&str, usize> = HashMap::new();
    for sheet in sheets {
        *siblings.entry(&sheet.name.role).or_default() += 1;
    }
    let mut whole: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for &sheet in chosen.iter() {
        whole.entry(&sheets[sheet].name.role).or_default().push(sheet);
    }
    whole.retain(|role, own| own.len() == siblings[role]);
    chosen.retain(|&sheet| !whole.contains_key(sheets[sheet].name.role.as_str()));
    whole
}

/// How many values of each sheet its links cover. Two links of the same lines, as of tied embeddings, count once.
fn coverage(places: impl Iterator<Item = (Lines, usize)>) -> HashMap<usize, usize> {
    let mut by_start: HashMap<(usize, usize), usize> = HashMap::new();
    for (lines, size) in places {
        let largest = by_start.entry((lines.sheet, lines.first)).or_default();
        *largest = size.max(*largest);
    }
    let mut covered = HashMap::new();
    for ((sheet, _), size) in by_start {
        *covered.entry(sheet).or_default() += size;
    }
    covered
}

/// Gives a flaw to each pair of which one sheet is only partly covered. A vocabulary may gain or lose padding.
pub fn check_lengths(
    judged: &mut [Judged],
    sides: &Sides,
    reference: &Checkpoint,
    candidate: &Checkpoint,
) -> Result<Option<Doubt>> {
    let ours_covered = coverage(judged.iter().map(|pair| (pair.link.reference, pair.link.size(sides))));
    let theirs_covered = coverage(judged.iter().map(|pair| (pair.link.candidate, pair.link.size(sides))));
    let mut doubt = None;
    for pair in judged.iter_mut().filter(|pair| pair.flaw.is_none()) {
        let (link, (ours, theirs)) = (pair.link, pair.link.sheets(sides));
        let our_lines = ours_covered[&link.reference.sheet] / link.width(sides);
        let their_lines = theirs_covered[&link.candidate.sheet] / link.width(sides);
        let (our_total, their_total) = (
            ours.lines(link.reference.are_columns),
            theirs.lines(link.candidate.are_columns),
        );
        let (flaw, longer, lines) = if our_lines < our_total && candidate.unreadable.is_empty() {
            (Flaw::Cut(our_lines), ours, link.reference)
        } else if their_lines < their_total && reference.unreadable.is_empty() {
            (Flaw::Longer(their_lines), theirs, link.candidate)
        } else {
            continue;
        };
        let further_share = our_total.abs_diff(their_total) as f32 / our_total.max(their_total) as f32;
        if !has_a_line_for_each_token(ours, link.reference) {
            pair.flaw = Some(flaw);
            continue;
        }
        if is_zero_from(longer, lines.are_columns, link.count)? {
            continue;
        }
        let tokens = reference.text_tokens()?;
        match flaw {
            Flaw::Cut(kept) if tokens.is_some_and(|tokens| kept >= tokens) => {}
            Flaw::Cut(_) if tokens.is_some() || further_share > limits::LARGEST_PADDING_SHARE => pair.flaw = Some(flaw),
            _ => {
                doubt = Some(Doubt::Vocabulary {
                    reference: our_total,
                    candidate: their_total,
                })
            }
        }
    }
    Ok(doubt)
}

fn has_a_line_for_each_token(sheet: &Sheet, lines: Lines) -> bool {
    match sheet.identity {
        Some(known) => ["token_embd", "output", "per_layer_token_embd"].contains(&known.role) && !lines.are_columns,
        None => sheet.name.is_outside_the_layers() && !sheet.is_vector(),
    }
}
