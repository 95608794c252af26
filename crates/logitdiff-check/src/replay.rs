//! The file that shows a fault again. It holds a scenario, whose words are drawn afresh each time, so nothing that an
//! earlier run left in the cache can mislead it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use logitdiff_core::{Error, Result};
use logitdiff_files::atomic::write_file;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::scenario::{Call, Kind, Scenario, Start};

const VERSION: u64 = 1;
const MOST_BYTES: u64 = 1 << 20;
const MOST_REQUESTS: usize = 256;
const MOST_TOKENS: usize = 1 << 24;
const MOST_TRIALS: usize = 10_000;
const GIVE_A_REPLAY: &str = "Give a file that `logitdiff check` wrote.";

#[derive(Serialize, Deserialize)]
pub struct Replay {
    #[serde(rename = "logitdiff_replay")]
    version: u64,
    pub relation: Kind,
    /// What was found, for whoever opens the file.
    summary: String,
    /// It passes after so many trials without the fault.
    pub trials: usize,
    #[serde(flatten)]
    pub scenario: Scenario,
}

impl Replay {
    pub fn new(relation: Kind, summary: &str, trials: usize, scenario: &Scenario) -> Self {
        Self {
            version: VERSION,
            relation,
            summary: summary.to_owned(),
            trials,
            scenario: scenario.clone(),
        }
    }

    /// Into `folder`, under the relation's name. It never takes the place of another file.
    pub fn write(&self, folder: &Path, reports: &[PathBuf]) -> Result<PathBuf> {
        let mut path = folder.join(format!("{}.json", self.relation));
        for number in 2.. {
            if path.symlink_metadata().is_err() && reports.iter().all(|report| report.file_name() != path.file_name()) {
                break;
            }
            path = folder.join(format!("{}-{number}.json", self.relation));
        }
        let text = serde_json::to_string_pretty(self).expect("a replay has only string keys") + "\n";
        write_file(&path, text.as_bytes()).map(|()| path)
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(path).map_err(|cause| Error::new(cause, GIVE_A_REPLAY).in_file(path.display()))
    }

    fn parse(path: &Path) -> Result<Self, String> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| error.to_string())?;
        if bytes.len() as u64 > MOST_BYTES {
            return Err(format!("it is over the limit of {} MiB", MOST_BYTES >> 20));
        }
        let text = logitdiff_files::json::significant(&bytes);
        let fields: Value = serde_json::from_slice(text).map_err(|error| format!("it is not JSON: {error}"))?;
        match fields["logitdiff_replay"].as_u64() {
            Some(VERSION) => {}
            Some(version) => return Err(format!("it is of version {version}, which takes a newer logitdiff")),
            None => return Err("it is no replay file".to_owned()),
        }
        let replay: Self = serde_json::from_slice(text).map_err(|error| error.to_string())?;
        replay.validate().map(|()| replay)
    }

    fn validate(&self) -> Result<(), String> {
        let calls = &self.scenario.calls;
        if !(1..=MOST_TRIALS).contains(&self.trials) {
            return Err(format!("trials must be from 1 to {MOST_TRIALS}"));
        }
        if calls.len() > MOST_REQUESTS || self.scenario.subjects().count() == 0 {
            return Err(format!(
                "it must have up to {MOST_REQUESTS} requests, of which one is no helper"
            ));
        }
        if calls[0].start != Start::Alone || matches!(self.relation, Kind::Reference | Kind::Chat) {
            return Err("its first request must start alone, and its relation must need no reference".to_owned());
        }
        match calls.iter().position(|call| !is_in_range(call)) {
            Some(index) => Err(format!(
                "request {index} has a length or a sampling setting that is out of range"
            )),
            None => Ok(()),
        }
    }
}

fn is_in_range(call: &Call) -> bool {
    let sampling = call.sampling;
    let is_a_share = |share: Option<f64>| share.is_none_or(|share| share > 0.0 && share <= 1.0);
    (1..MOST_TOKENS).contains(&call.prompt.length)
        && (1..MOST_TOKENS).contains(&call.generate)
        && (0.0..=2.0).contains(&sampling.temperature)
        && sampling.top_k != Some(0)
        && is_a_share(sampling.top_p)
        && is_a_share(sampling.min_p)
}
