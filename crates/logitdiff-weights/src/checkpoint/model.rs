//! A checkpoint's tensors, each as its values whatever it is stored as.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::blocks::BlockFormat;
use super::files;
use super::matrix::{Matrix, Stored};
use super::packings::{self, Packed, Quantised};
use super::tokenizer::count_text_tokens;
use crate::settings::{ROPE_TENSORS, Settings};
use logitdiff_files::formats::Gguf;
use logitdiff_files::storage::Source;
use logitdiff_files::tensor::{Element, Tensor};
use logitdiff_files::{Error, Result};

/// Tensors that are computed from the settings, or that describe activations rather than weights.
const NOT_WEIGHTS: &str =
    "inv_freq .attn.bias .attention.bias .masked_bias position_ids rope.freqs freqs_cis cos_cached
    sin_cached num_batches_tracked input_scale input_global_scale input_zero_point activation_scale .k_scale .v_scale
    .q_scale .k_zero_point .v_zero_point .output_scale ._amax";

pub struct Checkpoint {
    pub name: String,
    pub weights: Vec<Weight>,
    /// The tensors that cannot be decoded, each with the name of its format.
    pub unreadable: Vec<(String, String)>,
    /// Masks, tables and the like. They are not compared, but a model may load them.
    pub others: Vec<(String, Tensor)>,
    pub settings: Settings,
    /// Null where there is no config.json.
    pub config: Value,
    pub is_from_mlx: bool,
    /// Where its folder holds other weights too: the file that was read, and one that was not.
    pub choice: Option<(String, String)>,
    tokenizer: Option<PathBuf>,
}

pub struct Weight {
    pub name: String,
    /// As it is stored.
    pub shape: Vec<usize>,
    /// Whether its name stands for the transposes of the matrices that are stored.
    pub is_flipped: bool,
    stored: Stored,
}

impl Weight {
    /// The rows and columns of its matrices, where its format allows no other cut.
    pub fn fixed_sides(&self) -> Option<(usize, usize)> {
        match (&self.stored, &self.shape[..]) {
            (Stored::Plain(_), _) => None,
            (Stored::Packed(_), &[.., rows, columns]) | (_, &[_, .., rows, columns]) => Some((rows, columns)),
            _ => None,
        }
    }

    /// None where it must be decoded.
    pub fn as_plain_numbers(&self) -> Option<&Tensor> {
        match &self.stored {
            Stored::Plain(tensor) if !matches!(tensor.element(), Element::Fp8 { .. }) => Some(tensor),
            _ => None,
        }
    }

    /// The `index`-th matrix of this size among its values.
    pub fn matrix(&self, index: usize, rows: usize, columns: usize) -> Result<Matrix> {
        Matrix::new(&self.stored, index, rows, columns)
    }
}

/// A GGUF file's tensors, before each has been given its scales.
#[derive(Default)]
struct GgufTensors {
    plain: BTreeMap<String, Tensor>,
    in_blocks: Vec<(String, Vec<usize>, BlockFormat, Source)>,
}

impl Checkpoint {
    /// `name` is what reports call it.
    pub fn open(path: &Path, name: &str) -> Result<Self> {
        let contents = files::read(path).map_err(|error| error.in_file(path.display()))?;
        let mut checkpoint = Self {
            name: name.to_owned(),
            weights: Vec::new(),
            unreadable: Vec::new(),
            others: Vec::new(),
            settings: Settings::of_config(&contents.config),
            config: contents.config,
            is_from_mlx: contents.is_from_mlx,
            choice: contents.choice,
            tokenizer: contents.tokenizer,
        };
        if !contents.ggufs.is_empty() {
            checkpoint
                .add_gguf(&contents.ggufs)
                .map_err(|error| error.in_file(path.display()))?;
        }
        checkpoint.add_tensors(contents.tensors);
        if checkpoint.weights.is_empty() && checkpoint.unreadable.is_empty() {
            return Err(Error::new("it holds no weights", "Give a model's checkpoint.").in_file(path.display()));
        }
        Ok(checkpoint)
    }

    /// How many tokens its tokenizer has, if it has one. This reads a large file.
    pub fn text_tokens(&self) -> Result<Option<usize>> {
        self.tokenizer.as_deref().map(count_text_tokens).transpose()
    }

    /// For a checkpoint that is to be run.
    pub fn refuse_unreadable(&self) -> Result<()> {
        let Some((tensor, format)) = self.unreadable.first() else {
            return Ok(());
        };
        let next_step = "Dequantise it with its own library, and give that model as the reference.";
        Err(Error::new(format!("{tensor} cannot be read, as it is in {format}"), next_step).in_file(&self.name))
    }

    fn add_tensors(&mut self, tensors: BTreeMap<String, Tensor>) {
        let (mut tensors, others): (BTreeMap<_, _>, BTreeMap<_, _>) =
            tensors.into_iter().partition(|(name, _)| is_weight(name));
        self.others.extend(others);
        let places = [
            &self.config["quantization"],
            &self.config["quantization_config"],
            &self.config["text_config"]["quantization_config"],
        ];
        let config = places
            .into_iter()
            .find(|place| place.is_object())
            .cloned()
            .unwrap_or_default();
        for quantised in packings::take(&mut tensors, &config) {
            self.add_quantised(quantised);
        }
        for (name, tensor) in tensors {
            self.add_plain(name, tensor);
        }
    }

    fn add_gguf(&mut self, parts: &[Gguf]) -> Result<()> {
        let GgufTensors { mut plain, in_blocks } = self.list_gguf(parts)?;
        let mut rope_tensors = BTreeMap::new();
        for name in ROPE_TENSORS {
            if let Some(tensor) = plain.remove(name) {
                rope_tensors.insert(name, tensor.values()?);
            }
        }
        self.settings = Settings::of_gguf(&parts[0].metadata, &rope_tensors);

        for (name, shape, format, bytes) in in_blocks {
            let outer_scale = if format.has_outer_scale() {
                plain.remove(&scale_of(&name))
            } else {
                None
            };
            let factors = outer_scale.map(|scale| scale.floats()).transpose()?.unwrap_or_default();
            self.add(name, shape, Stored::Blocks { format, bytes, factors }, false);
        }
        // In the order of names, a matrix's `.scale` comes before its `.weight`.
        while let Some((name, tensor)) = plain.pop_last() {
            let is_fp8 = matches!(tensor.element(), Element::Fp8 { .. });
            match if is_fp8 { plain.remove(&scale_of(&name)) } else { None } {
                Some(scales) => self.add_quantised(packings::fp8_in_gguf(name, tensor, scales)),
                None => self.add_plain(name, tensor),
            }
        }
        Ok(())
    }

    fn list_gguf(&mut self, parts: &[Gguf]) -> Result<GgufTensors> {
        let mut tensors = GgufTensors::default();
        for Gguf { source, entries, .. } in parts {
            for entry in entries.iter().filter(|entry| is_weight(&entry.name)) {
                let name = entry.name.clone();
                let locate = |error: Error| error.at(format!("tensor {:?}", entry.name)).in_file(&source.name);
                if let Some(format) = BlockFormat::of(entry.kind) {
                    let length = format.bytes_of(&entry.shape).map_err(locate)?;
                    let bytes = source.window(entry.offset, length).map_err(locate)?;
                    tensors.in_blocks.push((name, entry.shape.clone(), format, bytes));
                } else if let Element::Unreadable(_) = entry.element() {
                    self.unreadable.push((name, format!("ggml's type {}", entry.kind)));
                } else {
                    let tensor = Tensor::packed(source, entry.element(), entry.offset, &entry.shape).map_err(locate)?;
                    tensors.plain.insert(name, tensor);
                }
            }
        }
        Ok(tensors)
    }

    fn add_quantised(&mut self, quantised: Quantised) {
        let matrices: Vec<Arc<Packed>> = match quantised.matrices {
            Ok(matrices) => matrices.into_iter().map(Arc::new).collect(),
            Err(format) => return self.unreadable.push((quantised.name, format)),
        };
        let mut shape = vec![matrices[0].rows, matrices[0].columns];
        if quantised.is_stack {
            shape.insert(0, matrices.len());
        }
        self.add(quantised.name, shape, Stored::Packed(matrices), quantised.is_flipped);
    }

    fn add_plain(&mut self, name: String, tensor: Tensor) {
        let axes = tensor.shape().len();
        let holds_values = match tensor.element() {
            // These are masks and counters.
            Element::Bool => return self.others.push((name, tensor)),
            Element::Int(_) | Element::Uint(_) if axes == 0 => return self.others.push((name, tensor)),
            Element::Float(_) | Element::Fp8 { .. } | Element::Int(8) => true,
            // A list of integers is a table of some kind, but a matrix of them holds codes in some packing.
            Element::Int(2..) | Element::Uint(2..) => axes == 1,
            _ => false,
        };
        if holds_values {
            self.add(name, tensor.shape().to_vec(), Stored::Plain(tensor), false);
        } else {
            self.unreadable
                .push((name, format!("{} without scales that are known", tensor.element())));
        }
    }

    fn add(&mut self, name: String, shape: Vec<usize>, stored: Stored, is_flipped: bool) {
        if !shape.contains(&0) {
            self.weights.push(Weight {
                name,
                shape,
                is_flipped,
                stored,
            });
        }
    }
}

fn is_weight(name: &str) -> bool {
    !NOT_WEIGHTS.split_whitespace().any(|ending| name.ends_with(ending))
}

fn scale_of(matrix: &str) -> String {
    format!("{}.scale", matrix.trim_end_matches(".weight"))
}
