//! The flags that say where a report goes.

use std::path::{Path, PathBuf};

use logitdiff_core::internal::{AtomicFile, refuse_overwriting};
use logitdiff_core::{Report, Result};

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
    /// Write every position's figures as JSON Lines
    #[arg(long, value_name = "PATH")]
    positions: Option<PathBuf>,
}

type Render = fn(&Report) -> String;

pub struct Outputs {
    files: Vec<(AtomicFile, Render)>,
    standard: Render,
}

impl ReportFlags {
    /// Below the terminal's report, or on standard error where another form has standard output to itself.
    pub fn print_after_report(&self, text: &str) -> Result<()> {
        let paths = [&self.json, &self.html, &self.markdown, &self.junit, &self.positions];
        if paths.into_iter().flatten().any(|path| path == Path::new("-")) {
            output::print_note(&text.replace("\n ", ""));
            return Ok(());
        }
        output::print(&format!("\n{text}\n"))
    }

    /// Called before the work, so that a bad path fails at once.
    pub fn open<'a>(&'a self, inputs: impl Iterator<Item = &'a PathBuf>) -> Result<Outputs> {
        let forms: [(&Option<PathBuf>, Render); 5] = [
            (&self.json, Report::to_json),
            (&self.html, Report::to_html),
            (&self.markdown, Report::to_markdown),
            (&self.junit, Report::to_junit),
            (&self.positions, |report| report.position_lines().map(|line| line + "\n").collect()),
        ];
        refuse_overwriting(forms.iter().filter_map(|(path, _)| path.as_ref()), inputs)?;
        let mut outputs = Outputs { files: Vec::new(), standard: Report::to_coloured_text };
        for (path, render) in forms.into_iter().filter_map(|(path, render)| Some((path.as_ref()?, render))) {
            if path == Path::new("-") {
                outputs.standard = render;
            } else {
                outputs.files.push((AtomicFile::create(path)?, render));
            }
        }
        Ok(outputs)
    }
}

impl Outputs {
    pub fn write(mut self, report: &Report) -> Result<()> {
        for (file, render) in &mut self.files {
            file.append(render(report).as_bytes())?;
        }
        self.files.into_iter().try_for_each(|(file, _)| file.commit())?;
        output::print(&(self.standard)(report))
    }
}
