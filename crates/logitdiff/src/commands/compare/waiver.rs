//! The flags that let a known failure pass.

use std::path::PathBuf;

use logitdiff_core::internal::Waivers;
use logitdiff_core::{Report, Result};

use crate::output;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Waivers (a waived failure exits with 0, and the reports keep its verdict)")]
pub struct Arguments {
    /// Known failures, a line each: TEST WAIVE (reason) mean-kl=0.01 [until=YYYY-MM-DD]
    #[arg(long, value_name = "FILE", requires = "test")]
    pub waivers: Option<PathBuf>,
    /// This comparison's name in that file
    #[arg(long, value_name = "ID", requires = "waivers")]
    test: Option<String>,
    /// This machine's names in that file, such as B200,sm100 [default: $LOGITDIFF_PLATFORM]
    #[arg(long, value_name = "NAMES", requires = "waivers")]
    platform: Option<String>,
}

impl Arguments {
    /// Reads the file before the work, and returns what turns the report into the exit code.
    pub fn open(&self) -> Result<impl Fn(&Report) -> i32> {
        let waivers = self
            .waivers
            .as_deref()
            .map(|path| Waivers::load(path, self.platform.as_deref()))
            .transpose()?;
        Ok(move |report: &Report| {
            let review = waivers
                .as_ref()
                .zip(self.test.as_ref())
                .and_then(|(all, test)| all.review(test, report));
            review.iter().for_each(|review| output::print_note(&review.message));
            if review.is_some_and(|review| review.excused) {
                0
            } else {
                report.verdict().exit_code()
            }
        })
    }
}
