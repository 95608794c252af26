//! Records a run from a server, several sequences at a time.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Mutex;

use logitdiff_core::internal::GREEDY_TOKENS;
use logitdiff_core::internal::json_line;
use logitdiff_core::internal::parallel::for_each_job;
use logitdiff_core::{Error, Result, Run};
use logitdiff_files::atomic::AtomicFile;
use logitdiff_files::{Flag, message};

use super::generation::Generator;
use super::journal::Journal;
use super::route::{Route, Scoring};
use super::scored::Scored;
use super::server::Server;
use crate::prompts::{Prompt, Task};
use crate::scorer::{Request, Scorer};

const USUAL_CONCURRENCY: usize = 4;

/// Room that a prompt leaves in the context beyond its generation: servers want a token or two for themselves.
const CONTEXT_MARGIN: usize = 6;
/// Enough to show a fault of the decode path, since the prompts show the rest.
const DEFAULT_GENERATED: usize = 16;
/// The journal's line for a sequence that holds no logprob, which would make every verdict inconclusive.
const LEFT_OUT: &str = "{}\n";

impl Server {
    /// Scores each sequence and writes the run to `output` as JSON Lines. Returns what the user should know about it.
    pub fn record(&self, request: &Request, output: &Path) -> Result<Vec<String>> {
        let mut tasks = request.sequences.tasks.clone();
        // Made and dropped, so that a bad path fails now and a kill leaves no temporary file.
        AtomicFile::create(output)?;
        if tasks.is_empty() {
            return Err(Error::usage("there is no sequence to score", "Give at least one."));
        }
        let method = self
            .choose_method(&mut tasks, request.sequences.are_prompts(), request.tokenizer)
            .map_err(|error| error.in_file(&self.address.root))?;
        let mut provenance = self.provenance(request.options.precision.as_deref());
        if let Method::Generating(generator) = &method {
            provenance.insert(GREEDY_TOKENS.to_owned(), generator.count.to_string());
        }
        let recording = Recording {
            server: self,
            method,
            provenance,
            tokenizer: request.tokenizer.and_then(|model| model.abilities().tokenizer),
        };
        recording.write(&tasks, output).map(|()| self.take_notes())
    }

    /// With `fresh`, the tasks are prompts, which the server may cut to its context and generates after.
    fn choose_method(&self, tasks: &mut [Task], fresh: bool, tokenizer: Option<&dyn Scorer>) -> Result<Method<'_>> {
        let asked = self.address.generate.unwrap_or(DEFAULT_GENERATED);
        let given = tasks.to_vec();
        self.tokenize_prompts(tasks)?;
        let Some(scoring) = Scoring::new(self, &tasks[0].prompt)? else {
            return Generator::new(self, &given, fresh, tokenizer)
                .map(|generator| Method::Generating(Box::new(generator)));
        };
        if fresh {
            self.cut_prompts(tasks, asked);
        }
        let generate = if fresh && scoring.can_generate() { asked } else { 0 };
        if fresh && generate < asked {
            self.note("The decode path was not checked, since the server gives no ids for what it generates.");
        }
        if scoring.route == Route::Echo && self.address.top_k.is_none() {
            self.note(format!(
                "Asked for {} alternatives, which come as text; ,top_k=N on the URL overrides that.",
                scoring.top_k
            ));
        }
        Ok(Method::Scoring { scoring, generate })
    }

    /// Turns text into the server's tokens, if it can.
    fn tokenize_prompts(&self, tasks: &mut [Task]) -> Result<()> {
        for Task { prompt, .. } in tasks {
            if let Prompt::Text(text) = &prompt {
                let Some(ids) = self.tokenize(text)? else { break };
                *prompt = Prompt::Ids(ids);
            }
        }
        Ok(())
    }

    /// Cuts the prompts that the context cannot hold with `generated` tokens after them.
    fn cut_prompts(&self, tasks: &mut [Task], generated: usize) {
        let Some(context) = self.context else { return };
        let room = context.saturating_sub(generated + CONTEXT_MARGIN).max(2);
        let mut cut = 0;
        for task in tasks {
            if let Prompt::Ids(ids) = &mut task.prompt {
                cut += usize::from(ids.len() > room);
                ids.truncate(room);
            }
        }
        if cut > 0 {
            self.note(format!(
                "Cut {cut} of the prompts to {room} tokens; start the server with a longer context to keep them whole."
            ));
        }
    }

    fn provenance(&self, precision: Option<&str>) -> BTreeMap<String, String> {
        let mut known = BTreeMap::new();
        known.extend(precision.map(|precision| ("precision".into(), precision.into())));
        known.insert("server".into(), self.engine_name().into());
        known.extend(self.model.clone().map(|model| ("model".into(), model)));
        known
    }
}

enum Method<'a> {
    /// The server scores each prompt, and then generates so many tokens.
    Scoring { scoring: Scoring<'a>, generate: usize },
    /// It can only generate.
    Generating(Box<Generator<'a>>),
}

struct Recording<'a> {
    server: &'a Server,
    method: Method<'a>,
    provenance: BTreeMap<String, String>,
    /// The name of the tokenizer that gives generated tokens their ids.
    tokenizer: Option<String>,
}

impl Recording<'_> {
    fn write(&self, tasks: &[Task], output: &Path) -> Result<()> {
        let server = self.server;
        let keys: Vec<u64> = tasks
            .iter()
            .enumerate()
            .map(|(index, task)| self.key(index, task))
            .collect();
        let journal = Journal::beside(output)?;
        let left: Vec<usize> = (0..tasks.len()).filter(|&index| !journal.has(keys[index])).collect();
        if let Some(path) = journal.path().filter(|_| left.len() < tasks.len()) {
            let (done, all) = (tasks.len() - left.len(), tasks.len());
            server.observer.note(&format!(
                "Resuming with {done} of {all} sequences from {}; delete it if the server has changed.",
                path.display()
            ));
        }
        let tokens = left.iter().map(|&index| self.steps(&tasks[index])).sum::<usize>();
        let advance = server
            .observer
            .start(&format!("scoring on {}", server.engine_name()), tokens);
        let journal = Mutex::new(journal);
        let concurrency = server.address.concurrency.unwrap_or(USUAL_CONCURRENCY);
        let outcome = for_each_job(left, concurrency, |_: &mut (), index| {
            let line = self
                .line(index, &tasks[index], &advance)
                .map_err(|error| error.at(format!("sequence {index}")))?;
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
        let (mut file, mut left_out) = (AtomicFile::create(output)?, Vec::new());
        for (index, &key) in keys.iter().enumerate() {
            match journal.line(key)? {
                line if line == LEFT_OUT.as_bytes() => left_out.push(index.to_string()),
                line => file.append(&line)?,
            }
        }
        if left_out.len() == keys.len() {
            journal.remove();
            return Err(nothing_generated().in_file(&server.address.root));
        }
        if !left_out.is_empty() {
            server.note(format!(
                "Left out the prompts after which it ended at once or wrote no token with an id: {}, counted from 0.",
                left_out.join(", ")
            ));
        }
        file.commit().map(|()| journal.remove())
    }

    /// Another build may hash otherwise, and then only repeats the work.
    fn key(&self, index: usize, task: &Task) -> u64 {
        let mut hasher = DefaultHasher::new();
        let address = &self.server.address;
        (&address.root, &self.provenance, index, task).hash(&mut hasher);
        match &self.method {
            Method::Scoring { scoring, generate } => (scoring.top_k, generate).hash(&mut hasher),
            Method::Generating(generator) => {
                (generator.way, generator.top_k, generator.count, &self.tokenizer).hash(&mut hasher);
            }
        }
        hasher.finish()
    }

    /// How many steps of progress a task makes.
    fn steps(&self, task: &Task) -> usize {
        match &self.method {
            Method::Scoring { generate, .. } => task.prompt.size() + generate,
            Method::Generating(generator) => generator.count,
        }
    }

    fn line(&self, index: usize, task: &Task, advance: &dyn Fn(usize)) -> Result<String> {
        let (mut scored, generated_from) = match &self.method {
            Method::Scoring { scoring, generate } => score_and_generate(scoring, task, *generate, advance)?,
            Method::Generating(generator) => generator.generate(index).inspect(|_| advance(generator.count))?,
        };
        // Runs without ids are paired by their order, so there an empty sequence must keep its place.
        if matches!(&self.method, Method::Generating(generator) if generator.has_ids()) && generated_from.is_none() {
            return Ok(LEFT_OUT.into());
        }
        let run = Run {
            provenance: self.provenance.clone(),
            spellings: std::mem::take(&mut scored.spellings),
            ..Run::default()
        };
        json_line(&run, &scored.into_sequence(generated_from))
    }
}

/// The sequence, and the index of its first generated token.
fn score_and_generate(
    scoring: &Scoring,
    task: &Task,
    count: usize,
    advance: &dyn Fn(usize),
) -> Result<(Scored, Option<usize>)> {
    let mut scored = scoring.score(&task.prompt, advance)?;
    let Some(prompt) = task.prompt.ids().filter(|_| count > 0) else {
        return Ok((scored, task.generated_from));
    };
    let generated = scoring.generate(prompt, count)?;
    let generated_from = (!generated.tokens.is_empty()).then_some(prompt.len());
    scored.tokens.extend(generated.tokens);
    scored.rows.extend(generated.rows);
    advance(count);
    Ok((scored, generated_from))
}

fn nothing_generated() -> Error {
    Error::of_source(
        "after every prompt the server ends at once, or writes a token whose text names no id",
        message!(
            "Give {} that stop in the middle of an English sentence. If these do, the model may be broken: read what \
         it writes.",
            Flag::named("prompts")
        ),
    )
}
