//! The flags that say where a report goes.

use std::path::{Path, PathBuf};

use logitdiff_core::Result;
use logitdiff_core::internal::render::Forms;
use logitdiff_files::atomic::AtomicFile;
use logitdiff_sources::{Input, protect_inputs};

use crate::output;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Reports (a PATH of - writes that report, and nothing else, to standard output)")]
pub struct ReportFlags {
    /// Write the report as JSON
    #[arg(long, value_name = "PATH")]
    json: Option<PathBuf>,
    /// Write one self-contained page
    #[arg(long, value_name = "PATH")]
    html: Option<PathBuf>,
    /// Write Markdown for a pull request
    #[arg(long, value_name = "PATH")]
    markdown: Option<PathBuf>,
    /// Write JUnit XML for CI
    #[arg(long, value_name = "PATH")]
    junit: Option<PathBuf>,
}

/// Those of a report that has positions.
#[derive(clap::Args)]
#[group(skip)]
pub struct ComparisonFlags {
    #[command(flatten)]
    forms: ReportFlags,
    /// Write every position's figures as JSON Lines
    #[arg(long, value_name = "PATH")]
    positions: Option<PathBuf>,
}

type Render = fn(&dyn Forms) -> String;

pub struct Outputs {
    files: Vec<(AtomicFile, Render)>,
    standard: Render,
}

impl ReportFlags {
    /// Called before the work, so that a bad path fails at once.
    pub fn open(&self, inputs: &[Input]) -> Result<Outputs> {
        Outputs::open(self.asked_for(), inputs)
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.asked_for().into_iter().map(|(path, _)| path.clone()).collect()
    }

    fn asked_for(&self) -> Vec<(&PathBuf, Render)> {
        let forms: [(&Option<PathBuf>, Render); 4] = [
            (&self.json, Forms::json),
            (&self.html, Forms::html),
            (&self.markdown, Forms::markdown),
            (&self.junit, Forms::junit),
        ];
        forms
            .into_iter()
            .filter_map(|(path, render)| Some((path.as_ref()?, render)))
            .collect()
    }
}

impl ComparisonFlags {
    pub fn open(&self, inputs: &[Input]) -> Result<Outputs> {
        Outputs::open(self.asked_for(), inputs)
    }

    /// Below the terminal's report, or on standard error where another form has standard output to itself.
    pub fn print_after_report(&self, text: &str) -> Result<()> {
        if self.asked_for().iter().any(|(path, _)| *path == Path::new("-")) {
            output::print_note(&text.replace("\n ", ""));
            return Ok(());
        }
        output::print(&format!("\n{text}\n"))
    }

    fn asked_for(&self) -> Vec<(&PathBuf, Render)> {
        let mut forms = self.forms.asked_for();
        forms.extend(
            self.positions
                .iter()
                .map(|path| (path, Forms::position_lines as Render)),
        );
        forms
    }
}

impl Outputs {
    fn open(forms: Vec<(&PathBuf, Render)>, inputs: &[Input]) -> Result<Self> {
        let paths: Vec<&Path> = forms.iter().map(|(path, _)| path.as_path()).collect();
        protect_inputs(&paths, inputs)?;
        let mut outputs = Self {
            files: Vec::new(),
            standard: Forms::coloured_text,
        };
        for (path, render) in forms {
            if path == Path::new("-") {
                outputs.standard = render;
            } else {
                outputs.files.push((AtomicFile::create(path)?, render));
            }
        }
        Ok(outputs)
    }

    pub fn write(mut self, report: &dyn Forms) -> Result<()> {
        for (file, render) in &mut self.files {
            file.append(render(report).as_bytes())?;
        }
        self.files.into_iter().try_for_each(|(file, _)| file.commit())?;
        output::print(&(self.standard)(report))
    }
}
