//! The candidate's values in fp32, under the reference's names and in its layout.
//!
//! The folder gets `config.json`, a safetensors file for each tensor with their index, and `activations.json`. That
//! gives, for each quantised matrix, how many of its inputs share a scale when they are rounded: 0 for a whole token's.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::checkpoint::{Checkpoint, Rounding, Tile};
use super::measure::tiles_of;
use super::pairing::{Link, Pairing, Sheet, Sides};
use logitdiff_files::Result;
use logitdiff_files::atomic::{AtomicFile, write_file};
use logitdiff_files::formats::TensorWriter;
use logitdiff_files::tensor::{Dtype, Element, Tensor};

const HEAD: &str = "lm_head.weight";

pub fn export(reference: &Checkpoint, pairing: &Pairing, folder: &Path) -> Result<()> {
    let sides = &pairing.sides;
    let mut tensors: BTreeMap<(&str, usize), Vec<&Link>> = BTreeMap::new();
    for (index, weight) in reference.weights.iter().enumerate() {
        tensors.insert((&weight.name, index), Vec::new());
    }
    let has_head = sides.reference.iter().any(|sheet| sheet.name.is_head());
    for link in pairing.pairs.iter().map(|pair| &pair.expected) {
        let (ours, theirs) = link.sheets(sides);
        // A head that is rounded apart from the embeddings can no longer be tied to them.
        let has_twin = pairing
            .pairs
            .iter()
            .filter(|pair| pair.expected.reference == link.reference)
            .count()
            > 1;
        let is_own_head = !has_head && theirs.name.is_head() && has_twin;
        tensors
            .entry((if is_own_head { HEAD } else { &ours.tensor }, ours.weight))
            .or_default()
            .push(link);
    }

    let (mut files, mut activations) = (BTreeMap::new(), BTreeMap::new());
    for (number, (&(name, weight), links)) in tensors.iter().enumerate() {
        let values = values_of(sides, weight, links)?;
        let tensor = Tensor::from_native(
            name,
            Arc::new(values),
            Element::Float(Dtype::F32),
            &reference.weights[weight].shape,
        )?;
        let file = format!("{number}.safetensors");
        write_one(&folder.join(&file), name, &tensor)?;
        files.insert(name, file);
        activations.extend(
            links
                .first()
                .and_then(|link| activation_block(link.sheets(sides).1))
                .map(|block| (name, block)),
        );
    }
    let mut config = reference.config.clone();
    if let Some(config) = config.as_object_mut() {
        config.remove("quantization_config");
        if files.contains_key(HEAD) {
            config.insert("tie_word_embeddings".to_owned(), false.into());
        }
    }
    write_file(folder.join("config.json"), config.to_string().as_bytes())?;
    write_file(
        folder.join("activations.json"),
        json!(activations).to_string().as_bytes(),
    )?;
    write_file(
        folder.join("model.safetensors.index.json"),
        json!({"metadata": {}, "weight_map": files}).to_string().as_bytes(),
    )
}

fn write_one(path: &Path, name: &str, tensor: &Tensor) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    let mut writer = TensorWriter::new(
        &[name.to_owned()],
        &BTreeMap::from([("format".to_owned(), "pt".to_owned())]),
    );
    writer.append(&mut file, name, tensor, tensor.shape())?;
    writer.finish(&mut file)?;
    file.commit()
}

fn activation_block(sheet: &Sheet) -> Option<usize> {
    match sheet.matrix.rounding() {
        Rounding::Float => None,
        Rounding::Blocks(format) => Some(format.values()),
        Rounding::Steps { .. } => Some(0),
    }
}

/// What the candidate lacks keeps the reference's values.
fn values_of(sides: &Sides, weight: usize, links: &[&Link]) -> Result<Vec<f32>> {
    let (mut whole, mut tile) = (Tile::default(), Tile::default());
    for sheet in sides.reference.iter().filter(|sheet| sheet.weight == weight) {
        sheet
            .matrix
            .read(0..sheet.matrix.rows, 0..sheet.matrix.columns, &mut whole)?;
    }
    for link in links {
        let (ours, theirs) = link.sheets(sides);
        let values = &mut whole.values[ours.place_in_stack.unwrap_or(0) * ours.size()..];
        for (lines, along) in tiles_of(sides, link, 0..link.count) {
            let (our_places, their_places) = link.places(lines.clone());
            theirs.read(link.candidate.are_columns, &their_places, along.clone(), &mut tile)?;
            for (line, &place) in our_places.iter().enumerate() {
                for (step, at) in along.clone().enumerate() {
                    let from = if link.candidate.are_columns {
                        step * lines.len() + line
                    } else {
                        line * along.len() + step
                    };
                    let (row, column) = if link.reference.are_columns {
                        (at, place)
                    } else {
                        (place, at)
                    };
                    values[row * ours.matrix.columns + column] = tile.values[from] - f32::from(link.added);
                }
            }
        }
    }
    Ok(whole.values)
}
