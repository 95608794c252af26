//! The candidate's values in fp32, under the reference's names and in its layout.
//!
//! The folder gets `config.json`, a safetensors file for each tensor with their index, and `activations.json`. That
//! gives, for each quantised matrix, how many of its inputs share a scale when they are rounded: 0 for a whole token's.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::checkpoint::{Checkpoint, Tile, Weight};
use super::measure::tiles_of;
use super::pairing::{Basis, Link, Pairing, Sheet, Sides};
use super::settings::TIED_HEAD;
use logitdiff_files::Result;
use logitdiff_files::atomic::{AtomicFile, write_file};
use logitdiff_files::formats::TensorWriter;
use logitdiff_files::json::as_python_writes;
use logitdiff_files::tensor::{Dtype, Element, Tensor};

const HEAD: &str = "lm_head.weight";

pub fn export(reference: &Checkpoint, pairing: &Pairing, folder: &Path) -> Result<()> {
    let sides = &pairing.sides;
    let mut sheets: Vec<Vec<&Sheet>> = vec![Vec::new(); reference.weights.len()];
    for sheet in &sides.reference {
        sheets[sheet.weight].push(sheet);
    }
    let (mut files, mut activations) = (BTreeMap::new(), BTreeMap::new());
    for (number, ((name, weight), links)) in links_by_tensor(reference, pairing).into_iter().enumerate() {
        let values = values_of(sides, &sheets[weight], &links)?;
        let file = format!("{number}.safetensors");
        write_one(&folder.join(&file), name, &reference.weights[weight], values)?;
        files.insert(name, file);
        if let Some(quantiser) = links.first().and_then(|link| link.sheets(sides).1.matrix.quantiser()) {
            activations.insert(name, quantiser.activation_block);
        }
    }
    let mut config = reference.config.clone();
    describe_as_decoded(&mut config, files.contains_key(HEAD));
    write_file(folder.join("config.json"), as_python_writes(&config).as_bytes())?;
    write_file(
        folder.join("activations.json"),
        json!(activations).to_string().as_bytes(),
    )?;
    let index = json!({"metadata": {}, "weight_map": files});
    write_file(
        folder.join("model.safetensors.index.json"),
        index.to_string().as_bytes(),
    )
}

/// For each tensor to write, its name, its index in the reference, and the links that give its values.
fn links_by_tensor<'a>(reference: &'a Checkpoint, pairing: &'a Pairing) -> BTreeMap<(&'a str, usize), Vec<Link>> {
    let mut tensors: BTreeMap<(&str, usize), Vec<Link>> = BTreeMap::new();
    for (index, weight) in reference.weights.iter().enumerate() {
        tensors.insert((&weight.name, index), Vec::new());
    }
    for pair in &pairing.pairs {
        let (ours, _) = pair.link.sheets(&pairing.sides);
        // A head that is rounded apart from the embeddings can no longer be tied to them.
        let is_own_head = pair.basis == Basis::TiedHead && !ours.name.is_head();
        tensors
            .entry((if is_own_head { HEAD } else { &ours.tensor }, ours.weight))
            .or_default()
            .push(pair.link);
    }
    tensors
}

fn describe_as_decoded(config: &mut Value, has_head: bool) {
    let Some(settings) = config.as_object_mut() else { return };
    for key in ["quantization_config", "quantization", "transformers_weights"] {
        settings.remove(key);
    }
    if has_head {
        settings.insert(TIED_HEAD.to_owned(), false.into());
    }
    if let Some(language_model) = settings.get_mut("text_config") {
        describe_as_decoded(language_model, has_head);
    }
}

fn write_one(path: &Path, name: &str, weight: &Weight, values: Vec<f32>) -> Result<()> {
    let mut shape = weight.shape.clone();
    if let ([.., rows, columns], true) = (&mut shape[..], weight.is_flipped) {
        std::mem::swap(rows, columns);
    }
    let tensor = Tensor::from_native(name, Arc::new(values), Element::Float(Dtype::F32), &shape)?;
    let mut file = AtomicFile::create(path)?;
    let mut writer = TensorWriter::new(
        &[name.to_owned()],
        &BTreeMap::from([("format".to_owned(), "pt".to_owned())]),
    );
    writer.append(&mut file, name, &tensor, tensor.shape())?;
    writer.finish(&mut file)?;
    file.commit()
}

/// What the candidate lacks keeps the reference's values.
fn values_of(sides: &Sides, sheets: &[&Sheet], links: &[Link]) -> Result<Vec<f32>> {
    let mut whole = Tile::default();
    for sheet in sheets {
        sheet
            .matrix
            .read(0..sheet.matrix.rows, 0..sheet.matrix.columns, &mut whole)?;
    }
    for link in links {
        let (ours, _) = link.sheets(sides);
        overwrite(
            &mut whole.values[ours.place_in_stack.unwrap_or(0) * ours.size()..],
            sides,
            link,
        )?;
    }
    for (sheet, values) in sheets.iter().zip(whole.values.chunks_mut(sheets[0].size())) {
        if sheet.is_flipped {
            let ([rows, columns], stored) = (sheet.shape(), values.to_vec());
            for (place, value) in stored.into_iter().enumerate() {
                values[place % columns * rows + place / columns] = value;
            }
        }
    }
    Ok(whole.values)
}

/// Puts the candidate's values of one link into those of the reference's sheet.
fn overwrite(values: &mut [f32], sides: &Sides, link: &Link) -> Result<()> {
    let (ours, theirs) = link.sheets(sides);
    let (mut tile, undo) = (Tile::default(), link.change.inverse());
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
                values[row * ours.matrix.columns + column] = undo.apply(tile.values[from]);
            }
        }
    }
    Ok(())
}
