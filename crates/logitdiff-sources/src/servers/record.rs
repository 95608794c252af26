//! Records a run from a server, several sequences at a time.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Mutex;

use logitdiff_core::internal::{AtomicFile, for_each_job, json_line};
use logitdiff_core::{Error, Result, Run};

use super::journal::Journal;
use super::scorer::{Route, Scorer};
use super::server::Server;
use crate::prompts::{Prompt, Task};

/// Room that a prompt leaves in the context beyond its generation: servers want a token or two for themselves.
const CONTEXT_MARGIN: usize = 6;

impl Server {
    /// Scores each task and writes the run to `output` as JSON Lines. With `fresh`, the tasks are prompts and not
    /// another run's tokens, so the server may cut them to its context, and generates after them.
    /// Returns what the user should know about the run.
    pub fn record(
        &self,
        mut tasks: Vec<Task>,
        fresh: bool,
        provenance: BTreeMap<String, String>,
        output: &Path,
    ) -> Result<Vec<String>> {
        // Made and dropped, so that a bad path fails now and a kill leaves no temporary file.
        AtomicFile::create(output)?;
        let mut notes = Vec::new();
        if fresh {
            notes.extend(self.fit_prompts(&mut tasks)?);
        }
        let Some(first) = tasks.first() else {
            return Err(Error::usage("there is no sequence to score", "Give at least one."));
        };
        let scorer = Scorer::new(self, &first.prompt)?;
        let generate = if fresh && scorer.can_generate() { self.address.generate } else { 0 };
        if fresh && generate < self.address.generate {
            notes.push("The decode path was not checked, since the server gives no ids for what it generates.".into());
        }
        if scorer.route == Route::Echo && self.address.top_k.is_none() {
            notes.push(format!(
                "Asked for {} alternatives, which come as text; ,top_k=N on the URL overrides that.",
                scorer.top_k
            ));
        }
        let recording = Recording { scorer, generate, provenance: self.provenance(provenance) };
        recording.write(&tasks, output).map(|()| notes)
    }

    /// Turns text into the server's tokens where it can, and cuts prompts that its context cannot hold.
    fn fit_prompts(&self, tasks: &mut [Task]) -> Result<Option<String>> {
        let room = self.context.map(|context| context.saturating_sub(self.address.generate + CONTEXT_MARGIN).max(2));
        let (mut cut, mut tokenizes) = (0, true);
        for Task { prompt, .. } in tasks {
            if let (Prompt::Text(text), true) = (&prompt, tokenizes) {
                match self.tokenize(text)? {
                    Some(ids) => *prompt = Prompt::Ids(ids),
                    None => tokenizes = false,
                }
            }
            if let (Prompt::Ids(ids), Some(room)) = (prompt, room) {
                cut += usize::from(ids.len() > room);
                ids.truncate(room);
            }
        }
        Ok(room.filter(|_| cut > 0).map(|room| {
            format!(
                "Cut {cut} of the prompts to {room} tokens; start the server with a longer context to keep them whole."
            )
        }))
    }

    fn provenance(&self, mut known: BTreeMap<String, String>) -> BTreeMap<String, String> {
        known.insert("server".into(), self.engine_name().into());
        known.extend(self.model.clone().map(|model| ("model".into(), model)));
        known
    }
}

struct Recording<'a> {
    scorer: Scorer<'a>,
    generate: usize,
    provenance: BTreeMap<String, String>,
}

impl Recording<'_> {
    fn write(&self, tasks: &[Task], output: &Path) -> Result<()> {
        let server = self.scorer.server;
        let keys: Vec<u64> = tasks.iter().enumerate().map(|(index, task)| self.key(index, task)).collect();
        let journal = Journal::beside(output)?;
        let left: Vec<usize> = (0..tasks.len()).filter(|&index| !journal.has(keys[index])).collect();
        if let Some(path) = journal.path().filter(|_| left.len() < tasks.len()) {
            let (done, all) = (tasks.len() - left.len(), tasks.len());
            server.observer.note(&format!(
                "Resuming with {done} of {all} sequences from {}; delete it if the server has changed.",
                path.display()
            ));
        }
        let tokens = left.iter().map(|&index| tasks[index].prompt.size() + self.generate).sum::<usize>();
        let advance = server.observer.start(&format!("scoring on {}", server.engine_name()), tokens);
        let journal = Mutex::new(journal);
        let outcome = for_each_job(left, server.address.concurrency, |_: &mut (), index| {
            let line = self.line(&tasks[index], &advance).map_err(|error| error.at(format!("sequence {index}")))?;
            journal.lock().expect("no worker panics").add(keys[index], &line)
        });
        drop(advance);
        let mut journal = journal.into_inner().expect("no worker panics");
        if let Err(error) = outcome {
            if journal.is_empty() {
                journal.remove();
            }
            return Err(error.in_file(&server.address.root));
        }
        let mut file = AtomicFile::create(output)?;
        keys.iter().try_for_each(|&key| file.append(&journal.line(key)?))?;
        file.commit().map(|()| journal.remove())
    }

    /// Another build may hash otherwise, and then only repeats the work.
    fn key(&self, index: usize, task: &Task) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.scorer.server.address.root, &self.provenance, self.scorer.top_k, self.generate, index, task)
            .hash(&mut hasher);
        hasher.finish()
    }

    fn line(&self, task: &Task, advance: &dyn Fn(usize)) -> Result<String> {
        let mut scored = self.scorer.score(&task.prompt, advance)?;
        let mut generated_from = task.generated_from;
        if let Some(prompt) = task.prompt.ids().filter(|_| self.generate > 0) {
            let generated = self.scorer.generate(prompt, self.generate)?;
            generated_from = (!generated.tokens.is_empty()).then_some(prompt.len());
            scored.tokens.extend(generated.tokens);
            scored.rows.extend(generated.rows);
            advance(self.generate);
        }
        let run = Run {
            provenance: self.provenance.clone(),
            spellings: std::mem::take(&mut scored.spellings),
            ..Run::default()
        };
        json_line(&run, &scored.into_sequence(generated_from))
    }
}
