//! `logitdiff cache`

use logitdiff_core::Result;
use logitdiff_files::printing::printable;
use logitdiff_sources::Cache;

use crate::output;

#[derive(clap::Args)]
#[command(after_help = "LOGITDIFF_CACHE_DIR moves the cache. LOGITDIFF_CACHE_GB bounds it, and 0 switches it off.")]
pub struct Arguments {
    /// Remove every recording in it
    #[arg(long)]
    clear: bool,
}

impl Arguments {
    pub fn run(self) -> Result<i32> {
        let Some(cache) = Cache::from_environment()? else {
            return output::print("The cache is switched off.\n").map(|()| 0);
        };
        if self.clear {
            cache.clear()?;
        }
        let entries = cache.entries();
        let used = entries.iter().map(|(_, size)| size).sum::<u64>() as f64 / 1e9;
        let (folder, most) = (
            printable(&cache.folder.display().to_string()),
            cache.most_bytes as f64 / 1e9,
        );
        output::print(&format!(
            "{folder}: recordings {}, {used:.2} of {most} GB\n",
            entries.len()
        ))
        .map(|()| 0)
    }
}
