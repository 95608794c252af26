//! Puts a twin's `twin.json` into words.

use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};

use logitdiff_core::{Error, Result};
use logitdiff_files::printing::printable;
use serde::Deserialize;

pub struct Twin {
    /// The text of `twin.json`.
    pub json: String,
    folder: PathBuf,
    description: Description,
}

#[derive(Deserialize)]
struct Description {
    original: String,
    layers: Vec<usize>,
    parameters: u64,
    tokenizer: String,
    correct_bf16_run: String,
    mistakes: Vec<Mistake>,
    unread: Vec<String>,
    fatal: Vec<String>,
}

#[derive(Deserialize)]
struct Mistake {
    setting: String,
    mistake: String,
    shows: Shows,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Shows {
    Bf16,
    Fp32,
    Never,
}

impl Twin {
    pub fn read(json: String, folder: &Path) -> Result<Self> {
        let description = serde_json::from_str(&json).map_err(|error| {
            let cause = format!("the twin's description cannot be read: {error}");
            Error::of_source(cause, "Please report this, with the model's config.json.")
        })?;
        Ok(Self {
            json,
            folder: folder.to_owned(),
            description,
        })
    }

    fn write_mistakes(&self, f: &mut Formatter<'_>, shows: Shows, heading: &str) -> fmt::Result {
        let all = &self.description.mistakes;
        let chosen: Vec<_> = all.iter().filter(|mistake| mistake.shows == shows).collect();
        if !chosen.is_empty() {
            writeln!(f, "\n{heading} ({} of {}):", chosen.len(), all.len())?;
        }
        for Mistake { setting, mistake, .. } in chosen {
            writeln!(f, "  {} {mistake}", printable(setting))?;
        }
        Ok(())
    }
}

impl Display for Twin {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (twin, folder) = (&self.description, self.folder.display());
        writeln!(f, "Wrote {folder}, a twin of {}.", printable(&twin.original))?;
        writeln!(
            f,
            "It has {} layers, {:.1} million parameters in bf16, and {} tokenizer.",
            twin.layers.len(),
            twin.parameters as f64 / 1e6,
            if twin.tokenizer == "small" {
                "a small"
            } else {
                "the original's"
            }
        )?;
        match twin.correct_bf16_run.as_str() {
            "noise" | "identical" => writeln!(f, "A correct run in bf16 passes.")?,
            verdict => writeln!(
                f,
                "A correct run in bf16 is {verdict} without a baseline, so give one or use fp32."
            )?,
        }
        self.write_mistakes(f, Shows::Bf16, "Mistakes that show in bf16")?;
        self.write_mistakes(f, Shows::Fp32, "Mistakes that show only in fp32")?;
        self.write_mistakes(f, Shows::Never, "Mistakes that do not show")?;
        write_settings(
            f,
            &twin.fatal,
            "Settings in which a mistake stops the model from loading or running",
        )?;
        write_settings(f, &twin.unread, "Settings that transformers does not use in this model")?;
        writeln!(
            f,
            "\nRun your port on the token ids in prompts.json. Then: logitdiff compare hf:{folder} RUN"
        )
    }
}

fn write_settings(f: &mut Formatter<'_>, settings: &[String], heading: &str) -> fmt::Result {
    if settings.is_empty() {
        return Ok(());
    }
    writeln!(f, "\n{heading}:\n  {}", printable(&settings.join(", ")))
}
