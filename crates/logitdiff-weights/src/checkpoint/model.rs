//! A checkpoint's tensors, each as its values whatever it is stored as.

use std::path::Path;

use serde_json::Value;

use super::blocks::BlockFormat;
use super::files::{self, Contents};
use super::matrix::{Matrix, Stored};
use super::quantised;
use super::settings::Settings;
use logitdiff_files::formats::Gguf;
use logitdiff_files::tensor::{Element, Tensor};
use logitdiff_files::{Error, Result};

pub struct Checkpoint {
    pub name: String,
    pub weights: Vec<Weight>,
    /// The tensors that cannot be decoded, each with the name of its format.
    pub unreadable: Vec<(String, String)>,
    pub settings: Settings,
    /// Null where there is no config.json.
    pub config: Value,
    /// Its architecture, if it is GGUF.
    pub architecture: Option<String>,
}

pub struct Weight {
    pub name: String,
    pub shape: Vec<usize>,
    pub stored: Stored,
}

impl Weight {
    pub fn is_quantised(&self) -> bool {
        !matches!(self.stored, Stored::Plain(_))
    }

    /// The `index`-th matrix of this size among its values.
    pub fn matrix(&self, index: usize, rows: usize, columns: usize) -> Result<Matrix> {
        Matrix::new(&self.stored, index, rows, columns)
    }
}

impl Checkpoint {
    /// `name` is what reports call it.
    pub fn open(path: &Path, name: &str) -> Result<Self> {
        let Contents { tensors, ggufs, config } = files::read(path).map_err(|error| error.in_file(path.display()))?;
        let settings = match ggufs.first() {
            Some(gguf) => Settings::of_gguf(&gguf.metadata),
            None => Settings::of_config(&config),
        };
        let architecture = ggufs
            .first()
            .map(|gguf| gguf.metadata.get("general.architecture").cloned().unwrap_or_default());
        let mut checkpoint = Self {
            name: name.to_owned(),
            weights: Vec::new(),
            unreadable: Vec::new(),
            settings,
            config,
            architecture,
        };
        for gguf in ggufs {
            checkpoint.add_gguf(gguf)?;
        }
        let mut rest = tensors;
        for (name, decoded) in quantised::take(&mut rest, &checkpoint.config["quantization_config"]) {
            match decoded {
                Ok(grouped) => checkpoint.add(
                    name,
                    vec![grouped.rows, grouped.columns],
                    Stored::Grouped(grouped.into()),
                ),
                Err(format) => checkpoint.unreadable.push((name, format)),
            }
        }
        rest.into_iter()
            .for_each(|(name, tensor)| checkpoint.add_plain(name, tensor));
        if checkpoint.weights.is_empty() && checkpoint.unreadable.is_empty() {
            return Err(Error::new("it holds no weights", "Give a model's checkpoint.").in_file(path.display()));
        }
        Ok(checkpoint)
    }

    fn add_gguf(&mut self, gguf: Gguf) -> Result<()> {
        for entry in gguf.entries {
            let locate = |error: Error| error.at(format!("tensor {:?}", entry.name)).in_file(&gguf.source.name);
            if let Some(format) = BlockFormat::of(entry.kind) {
                let bytes = format
                    .bytes_of(&entry.shape)
                    .and_then(|length| gguf.source.window(entry.offset, length));
                self.add(
                    entry.name.clone(),
                    entry.shape.clone(),
                    Stored::Blocks(format, bytes.map_err(locate)?),
                );
            } else if let Element::Unreadable(_) = entry.element() {
                self.unreadable
                    .push((entry.name, format!("ggml's type {}", entry.kind)));
            } else {
                let tensor =
                    Tensor::packed(&gguf.source, entry.element(), entry.offset, &entry.shape).map_err(locate)?;
                self.add_plain(entry.name, tensor);
            }
        }
        Ok(())
    }

    fn add_plain(&mut self, name: String, tensor: Tensor) {
        match tensor.element() {
            _ if is_bookkeeping(&name) => {}
            Element::Float(_) | Element::Fp8 { .. } => self.add(name, tensor.shape().to_vec(), Stored::Plain(tensor)),
            // Masks and counters are no weights, but a matrix of bytes holds weights in some packing.
            Element::Bool => {}
            Element::Int(2..) | Element::Uint(2..) if tensor.shape().len() < 2 => {}
            other => self
                .unreadable
                .push((name, format!("{other} without scales that are known"))),
        }
    }

    fn add(&mut self, name: String, shape: Vec<usize>, stored: Stored) {
        if !shape.contains(&0) {
            self.weights.push(Weight { name, shape, stored });
        }
    }
}

/// Tensors that are computed from the settings, or that describe activations rather than weights.
fn is_bookkeeping(name: &str) -> bool {
    const ENDINGS: [&str; 14] = [
        "inv_freq",
        ".attn.bias",
        ".attention.bias",
        ".masked_bias",
        "position_ids",
        "rope.freqs",
        "rope_freqs.weight",
        "rope_factors_long.weight",
        "rope_factors_short.weight",
        ".input_scale",
        ".input_zero_point",
        ".k_scale",
        ".v_scale",
        ".q_scale",
    ];
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}
