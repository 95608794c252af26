//! Does a request without sampling settings get the model's?

use logitdiff_core::internal::wording::count;
use logitdiff_files::Result;

use crate::conversation::Conversation;
use crate::outcome::{Finding, Outcome, Pattern};
use crate::server::{Drawn, Server};
use crate::setup::{Sampling, Setting};
use crate::sides::{Candidate, Sides};

const LOOK_AT: &str = "the server's flags for sampling, and whether it reads generation_config.json";
/// Servers keep their settings in 32 bits.
const ROUNDING: f64 = 1e-4;
const SEEDS: u32 = 3;
/// Its answer has many tokens that are about as likely, so that other settings draw other ones.
const OPEN_QUESTION: &str = "List some unusual words.";

pub fn check_defaults(sides: &Sides) -> Result<Outcome> {
    let (actual, engines_own) = match sides.candidate {
        Candidate::Server(server) => match server.default_sampling()? {
            Some(actual) => (actual, sides.ways.sampling.clone()),
            None => return by_draws(sides, server),
        },
        Candidate::Files(setup) if setup.folder.is_some() => (setup.sampling.clone(), Sampling::new()),
        Candidate::Files(setup) => return Ok(of_gguf(sides, &setup.sampling)),
    };
    let mut outcome = Outcome::default();
    compare(sides, &sides.reference.sampling, &actual, &engines_own, &mut outcome);
    Ok(outcome)
}

/// Only newer converters store sampling, and an engine uses its own for whatever they leave out.
fn of_gguf(sides: &Sides, stated: &Sampling) -> Outcome {
    let mut outcome = Outcome::default();
    let (wanted, lacking): (Sampling, Sampling) = sides
        .reference
        .sampling
        .iter()
        .partition(|(setting, _)| stated.contains_key(setting));
    compare(sides, &wanted, stated, &Sampling::new(), &mut outcome);
    if !lacking.is_empty() {
        outcome.allow(format!(
            "The file does not hold the model's {}, so an engine will use its own.",
            listed(&lacking)
        ));
    }
    outcome
}

fn compare(sides: &Sides, wanted: &Sampling, actual: &Sampling, engines_own: &Sampling, outcome: &mut Outcome) {
    let (mut wrong, mut documented, mut unstated) = (Sampling::new(), Sampling::new(), Sampling::new());
    for &setting in wanted.keys().chain(actual.keys()) {
        let value = actual.get(&setting).copied().unwrap_or(setting.neutral());
        let is = |other: &f64| (value - other).abs() < ROUNDING;
        let group = match wanted.get(&setting) {
            own if is(own.unwrap_or(&setting.neutral())) => continue,
            None => &mut unstated,
            Some(_) if engines_own.get(&setting).is_some_and(is) => &mut documented,
            Some(_) => &mut wrong,
        };
        group.insert(setting, value);
    }
    let models = |group: &Sampling| listed(&group.keys().map(|&setting| (setting, wanted[&setting])).collect());
    let noun = sides.noun();
    if !wrong.is_empty() {
        let summary = format!(
            "the {noun} samples with {} by default, and the model asks for {}",
            listed(&wrong),
            models(&wrong)
        );
        let look_at = if sides.server().is_some() {
            LOOK_AT
        } else {
            "generation_config.json, or general.sampling in a GGUF file"
        };
        outcome.find(Finding::new(Pattern::Defaults, summary, look_at));
    }
    if !documented.is_empty() {
        let engine = sides.ways.name;
        outcome.allow(format!(
            "A request without settings gets {engine}'s own {}, and not the model's {}.",
            listed(&documented),
            models(&documented)
        ));
    }
    if !unstated.is_empty() {
        outcome.allow(format!(
            "A request without settings gets {}, which the model does not ask for.",
            listed(&unstated)
        ));
    }
    outcome.checked.push(match wanted.len() {
        0 => "the model asks for no sampling".to_owned(),
        settings => count(settings, "setting"),
    });
}

/// With one seed and the same rows, a request without settings must draw what one with the model's does.
fn by_draws(sides: &Sides, server: &dyn Server) -> Result<Outcome> {
    let wanted = &sides.reference.sampling;
    if wanted.is_empty() {
        return Ok(Outcome::skipped("the model asks for no sampling"));
    }
    let (question, mut outcome, mut agreeing) = (Conversation::of_question(OPEN_QUESTION), Outcome::default(), 0);
    for seed in 1..=SEEDS {
        let (explicit, bare) = match (
            server.api().draw(&question, wanted, seed)?,
            server.api().draw(&question, &Sampling::new(), seed)?,
        ) {
            (Ok(explicit), Ok(bare)) => (explicit, bare),
            (Err(refusal), _) | (_, Err(refusal)) => return Ok(Outcome::refused("defaults", &refusal)),
        };
        let Some(step) = parting(&explicit, &bare) else {
            agreeing += explicit.len();
            continue;
        };
        let again = server.api().draw(&question, wanted, seed)?.unwrap_or_default();
        let heeds_the_seed = again.len() > step && parting(&explicit, &again).is_none();
        if heeds_the_seed && have_the_same_row(&explicit[step], &bare[step]) {
            return Ok(of_other_draws(sides));
        }
    }
    if agreeing == 0 {
        return Ok(Outcome::skipped(
            "the server shows no settings, and one seed does not repeat its draws",
        ));
    }
    outcome.is_inexact = true;
    outcome.checked.push(format!(
        "by {}, as the server shows no settings",
        count(agreeing, "seeded draw")
    ));
    Ok(outcome)
}

fn of_other_draws(sides: &Sides) -> Outcome {
    let mut outcome = Outcome::default();
    outcome.checked.push("by seeded draws".to_owned());
    let clause = format!(
        "does not sample with the model's {} by default",
        listed(&sides.reference.sampling)
    );
    if sides.ways.are_unknown {
        outcome.allow(format!("The server {clause}, which may be its engine's choice."));
        return outcome;
    }
    let evidence =
        "With one seed and the same logprobs, a request with those settings draws another token than one without.";
    outcome.find(Finding {
        evidence: Some(evidence.to_owned()),
        ..Finding::new(Pattern::Defaults, format!("the server {clause}"), LOOK_AT)
    });
    outcome
}

/// vLLM lists the drawn token among the likeliest, so two lists of one row need not be the same.
fn have_the_same_row(one: &Drawn, other: &Drawn) -> bool {
    let shared = one.row.iter().filter(|token| other.row.contains(token)).count();
    shared > 1 && shared + 1 >= one.row.len()
}

fn parting(one: &[Drawn], other: &[Drawn]) -> Option<usize> {
    one.iter()
        .zip(other)
        .position(|(a, b)| (a.token.id, &a.token.text) != (b.token.id, &b.token.text))
}

/// As in "temperature 0.6, top_k 20".
fn listed(sampling: &Sampling) -> String {
    let words = |(setting, value): (&Setting, &f64)| format!("{} {}", setting.name(), *value as f32);
    Vec::from_iter(sampling.iter().map(words)).join(", ")
}
