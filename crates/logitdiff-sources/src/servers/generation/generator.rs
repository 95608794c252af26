//! Finds the way in which a server generates with logprobs, and records its generations.

use logitdiff_core::internal::{PartialRow, UNKNOWN_TOKEN};
use logitdiff_core::{Error, Result};
use logitdiff_text::Vocabulary;

use super::names::Names;
use super::prompts::{Posed, Tokenized, pose_as_given};
use super::reading::{Generation, until_unclear};
use super::way::Way;
use crate::prompts::Task;
use crate::scorer::Scorer;
use crate::servers::client::Response;
use crate::servers::route::TOP_KS;
use crate::servers::scored::Scored;
use crate::servers::server::{Engine, Server};

/// The generated tokens are all the evidence, so they are more than where the prompts are scored too.
const DEFAULT_COUNT: usize = 64;
const TRIAL_COUNT: usize = 2;
const ADD_TOKENIZER: &str = ",tokenizer=MODEL on the URL";

pub struct Generator<'a> {
    server: &'a Server,
    pub way: Way,
    pub top_k: usize,
    /// The most tokens after each prompt.
    pub count: usize,
    prompts: Vec<Posed>,
    /// Without a model, tokens keep their text as their name.
    model: Option<ModelTokens>,
}

struct ModelTokens {
    vocabulary: Vocabulary,
    names: Names,
}

/// Why no way has worked so far.
#[derive(Default)]
struct Failures {
    /// What was wrong with the first way that gave logprobs, which says more than any refusal.
    fault: Option<Error>,
    refusal: Option<String>,
}

impl<'a> Generator<'a> {
    /// Tries each way on the first prompt. Without `fresh`, the tasks are those of another run.
    pub fn new(server: &'a Server, tasks: &[Task], fresh: bool, tokenizer: Option<&dyn Scorer>) -> Result<Self> {
        let count = server.address.generate.unwrap_or(DEFAULT_COUNT);
        refuse_impossible(tasks, fresh, count)?;
        let model = tokenizer.filter(|_| fresh);
        let tokenized = model.map(|model| Tokenized::new(model, tasks)).transpose()?;
        let tokens = tokenized.as_ref().map(|Tokenized { vocabulary, .. }| ModelTokens {
            names: Names::new(vocabulary, server.engine == Engine::TensorRt),
            vocabulary: vocabulary.clone(),
        });
        let mut generator = Self {
            server,
            way: Way::Ids,
            top_k: 0,
            count,
            prompts: Vec::new(),
            model: tokens,
        };
        let mut failures = Failures::default();
        for way in Way::all_of(server.engine) {
            let posed = match &tokenized {
                Some(tokenized) => tokenized.pose(way),
                None => Ok(pose_as_given(tasks, way)),
            };
            match posed {
                Ok(Some(prompts)) => (generator.way, generator.prompts) = (way, prompts),
                Ok(None) => continue,
                Err(error) => return Err(failures.fault.unwrap_or(error)),
            }
            if generator.passes_trial(&mut failures)? {
                generator.explain(tokenized.as_ref().and_then(Tokenized::marker));
                return Ok(generator);
            }
        }
        Err(failures.into_error())
    }

    /// Settles on the most alternatives that the server gives.
    fn passes_trial(&mut self, failures: &mut Failures) -> Result<bool> {
        let mut fault = None;
        for top_k in self.server.address.top_k.map_or(TOP_KS.into(), |top_k| vec![top_k]) {
            self.top_k = top_k;
            let response = self.ask(0, TRIAL_COUNT)?;
            match Generation::find(&response).map(|generation| self.read(&generation, 0)) {
                Some(Ok(_)) => return Ok(true),
                Some(Err(error)) => fault = Some(error.at("sequence 0")),
                None => failures.refusal = Some(describe(&response)),
            }
        }
        failures.fault = failures.fault.take().or(fault);
        Ok(false)
    }

    fn explain(&self, marker: Option<String>) {
        let server = self.server;
        server.note(format!(
            "The server cannot score given tokens, so its run holds only what it generated: up to {} tokens after each \
             prompt, with {} alternatives; ,generate=N on the URL overrides that.",
            self.count, self.top_k
        ));
        match (self.way, marker) {
            _ if self.model.is_none() => server.note(format!(
                "Its tokens are known by their text alone, so the run can only be compared with another such run; \
                 {ADD_TOKENIZER} gives them ids."
            )),
            (Way::Chat { .. }, _) => server.note(
                "Each prompt went as a user's message. The server's chat template gives as many tokens as the model's, \
                 so it was taken to be the same.",
            ),
            (Way::Text { spells_marker: true }, Some(marker)) => server.note(format!(
                "The prompts open with {marker:?}, which the server does not add by itself, so it was sent as text. If \
                 that is the model's BOS, other clients' prompts lack it."
            )),
            _ => {}
        }
    }

    pub fn has_ids(&self) -> bool {
        self.model.is_some()
    }

    /// Prompt `index` and the tokens after it, of which only the generated ones are scored, and where those start.
    pub fn generate(&self, index: usize) -> Result<(Scored, Option<usize>)> {
        let response = self.ask(index, self.count)?;
        let generation = Generation::find(&response).ok_or_else(|| {
            let next_step = "Check the server's log. Its limits may need shorter prompts, or ,generate=N on the URL.";
            Error::of_source(format!("the server {}", describe(&response)), next_step)
        })?;
        let generated = self.read(&generation, index)?;
        if generated.rows.iter().any(|row| row.actual.is_none()) {
            self.server
                .note("Some generated tokens came without a logprob, as under speculative decoding.");
        }
        let prompt = self.prompts[index].ids.clone().unwrap_or_else(|| vec![UNKNOWN_TOKEN]);
        let generated_from = (!generated.tokens.is_empty()).then_some(prompt.len());
        let mut rows = vec![PartialRow::default(); prompt.len().saturating_sub(1)];
        rows.extend(generated.rows);
        Ok((
            Scored {
                tokens: [prompt, generated.tokens].concat(),
                rows,
                spellings: generated.spellings,
            },
            generated_from,
        ))
    }

    fn ask(&self, index: usize, count: usize) -> Result<Response> {
        let request = self
            .way
            .request(self.server, &self.prompts[index].sent, count, self.top_k);
        self.server.client.post(self.way.path(self.server.engine), &request)
    }

    fn read(&self, generation: &Generation, index: usize) -> Result<Scored> {
        let spelled = generation.spelled(self.server, self.top_k)?;
        let written = spelled.tokens.len();
        let generated = match (&self.model, &self.prompts[index].ids) {
            (Some(model), Some(ids)) => {
                generation.check_prompt(ids, self.way)?;
                generation.with_ids(spelled, &model.names, &model.vocabulary)?
            }
            _ => until_unclear(spelled),
        };
        if generated.tokens.len() < written {
            self.server.note(
                "A generation was kept only up to its first token that its text does not name, such as a part of a \
                 character.",
            );
        }
        Ok(generated)
    }
}

fn refuse_impossible(tasks: &[Task], fresh: bool, count: usize) -> Result<()> {
    if !fresh && tasks.iter().any(|task| task.prompt.ids().is_some()) {
        return Err(Error::usage(
            "the server cannot score given tokens, so it cannot follow another run",
            format!(
                "Let it lead: compare it with hf:MODEL alone, or give it second, after a server that can score and with \
                 {ADD_TOKENIZER}."
            ),
        ));
    }
    if count == 0 {
        let cause = "the server cannot score given tokens, so without a generation there is nothing to record";
        return Err(Error::usage(cause, "Leave out ,generate=0."));
    }
    Ok(())
}

/// What the server does in place of generating with logprobs, as a clause.
fn describe(response: &Response) -> String {
    if response.status == 200 && !response.hides_error() {
        "answers without logprobs".into()
    } else {
        format!("answers with {}", response.complaint())
    }
}

impl Failures {
    fn into_error(self) -> Error {
        match (self.fault, self.refusal) {
            (Some(fault), _) => fault,
            (None, Some(refusal)) => Error::of_source(
                format!("the server does not score given tokens, and asked to generate with logprobs it {refusal}"),
                "Check ,model=NAME on the URL, and that this model and this version of the server give logprobs. If it \
                 gives few alternatives, add ,top_k=1.",
            ),
            (None, None) => Error::usage(
                "the server cannot take these prompts as token ids",
                format!("Give them all as text, or put {ADD_TOKENIZER}."),
            ),
        }
    }
}
