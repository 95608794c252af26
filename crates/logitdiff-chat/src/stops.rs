//! Does each of the model's stop ids end a turn, and does nothing else cut one short?

use std::collections::BTreeSet;

use logitdiff_core::internal::wording::count;
use logitdiff_files::Result;

use crate::excerpt::quoted;
use crate::outcome::{Finding, Outcome, Pattern};
use crate::server::{Refusal, Served, Server, Turn};
use crate::setup::{ENDS_BY_NAME, Setup};
use crate::sides::Sides;

const LOOK_AT: &str = "eos_token_id in generation_config.json, the same ids in a GGUF file, and any stop strings";
/// No engine has a reason to stop at it, so it shows whether a server obeys `logit_bias`.
const CONTROL_WORD: &str = " apple";
/// People set these as stop strings.
const USUAL_TEXTS: [&str; 3] = ["\n", "\n\n", "."];
/// Each costs a request.
const MOST_OTHER_MARKERS: usize = 8;

/// What the candidate does.
#[derive(Default)]
struct Seen {
    lost: Vec<u32>,
    extra_ids: BTreeSet<u32>,
    extra_texts: Vec<String>,
}

pub fn check_stops(sides: &Sides, turns: &[Vec<Turn>]) -> Result<Outcome> {
    let stops = &sides.reference.stops.ids;
    if stops.is_empty() {
        return Ok(Outcome::skipped("the model names no stop id"));
    }
    let mut outcome = Outcome::default();
    let inside = BTreeSet::from_iter(turns.iter().flatten().flat_map(|turn| turn.markers.clone()));
    let seen = match (sides.setup(), sides.server()) {
        (Some(setup), _) => {
            outcome.checked.push(format!(
                "{}, by the {}'s settings",
                count(stops.len(), "stop id"),
                sides.noun()
            ));
            as_stated(sides.reference, setup)
        }
        (None, Some(server)) => match by_forcing(sides, server, &inside, &mut outcome)? {
            Ok(seen) => seen,
            Err(refusal) => return Ok(Outcome::refused("stops", &refusal)),
        },
        (None, None) => Seen::default(),
    };
    judge(sides.reference, sides.noun(), &seen, &inside, turns, &mut outcome);
    Ok(outcome)
}

/// It renders no turn, and so needs no Python.
pub fn compare_stated_stops(reference: &Setup, candidate: &Setup, outcome: &mut Outcome) {
    judge(
        reference,
        candidate.noun(),
        &as_stated(reference, candidate),
        &BTreeSet::new(),
        &[],
        outcome,
    );
}

fn as_stated(reference: &Setup, candidate: &Setup) -> Seen {
    let (wanted, stops) = (&reference.stops.ids, &candidate.stops);
    let mut seen = Seen::default();
    let mut stated = stops.ids.clone();
    for text in &stops.texts {
        match reference.tokenizer.as_ref().and_then(|data| data.id_of(text)) {
            Some(id) => drop(stated.insert(id)),
            None => seen.extra_texts.push(text.clone()),
        }
    }
    // A GGUF file has room for few ids, and counts on llama.cpp for the others. But one that states none is wrong.
    let states_one = !stated.is_disjoint(wanted);
    seen.lost = wanted
        .difference(&stated)
        .copied()
        .filter(|id| !(states_one && stops.by_name.contains(id)))
        .collect();
    seen.extra_ids = stated.difference(wanted).copied().collect();
    seen
}

fn by_forcing(sides: &Sides, server: &dyn Server, inside: &BTreeSet<u32>, outcome: &mut Outcome) -> Served<Seen> {
    let (stops, data) = (&sides.reference.stops.ids, sides.data);
    let control = sides.encode(CONTROL_WORD)?.pop().unwrap_or_default();
    let word = sides.decode(&[control])?;
    match server.api().force_token(control)? {
        Ok(Some(text)) if text.matches(word.trim()).count() > 1 => {}
        Ok(_) => return Refusal::because("logit_bias does not make the server write a given token"),
        Err(refusal) => return Ok(Err(refusal)),
    }
    // An id that was never set is often 0.
    let mut others = BTreeSet::from([0]);
    others.extend(inside.iter().chain(&server.listed_stops()?));
    others.extend(data.added().map(|(id, _)| id).take(MOST_OTHER_MARKERS));
    for text in USUAL_TEXTS {
        others.extend(sides.encode(text)?.pop());
    }
    let (mut seen, mut forced) = (Seen::default(), 0);
    for &id in stops.union(&others) {
        match (server.api().force_token(id)?, stops.contains(&id)) {
            (Ok(Some(_)), true) => seen.lost.push(id),
            (Ok(None), false) => drop(seen.extra_ids.insert(id)),
            (Ok(_), _) => {}
            (Err(refusal), true) => {
                outcome.doubt(
                    format!("the stop id {id} could not be forced, as {}", refusal.words),
                    "Check the server's log.",
                );
            }
            (Err(_), false) => continue,
        }
        forced += 1;
    }
    outcome.checked.push(format!(
        "{} and {}, each forced",
        count(stops.len(), "stop id"),
        count(forced - stops.len(), "other token")
    ));
    Ok(Ok(seen))
}

fn judge(
    reference: &Setup,
    noun: &str,
    seen: &Seen,
    inside: &BTreeSet<u32>,
    turns: &[Vec<Turn>],
    outcome: &mut Outcome,
) {
    let Some(data) = &reference.tokenizer else { return };
    let as_text = |id: u32| match data.is_added(id) {
        true => data.text_of(id),
        false => data.text_of(id).replace('Ċ', "\n").replace(['Ġ', '▁'], " "),
    };
    let named = |id: u32| format!("{} (id {id})", quoted(&as_text(id)));
    let mut clauses = Vec::new();
    let mut harmless = Vec::new();
    for &id in &seen.lost {
        clauses.push(format!(
            "does not end a turn at {}, one of the model's stop ids",
            named(id)
        ));
    }
    let is_in_template = |text: &str| {
        reference
            .templates
            .default
            .iter()
            .any(|template| template.contains(text.trim()))
    };
    // A marker has brackets or the like, even where it is no added token.
    let is_marker = |text: &str| text.contains(['<', '[', '#']) && is_in_template(text);
    // DeepSeek-R1's template names these only to drop earlier reasoning, and the model writes them in every turn.
    let is_of_reasoning = |text: &str| is_marker(text) && text.contains("think");
    for &id in &seen.extra_ids {
        let text = data.text_of(id);
        if inside.contains(&id) || is_of_reasoning(&text) {
            clauses.push(format!(
                "ends a turn at {}, which the template writes inside one",
                named(id)
            ));
        } else if !(data.is_added(id) || ENDS_BY_NAME.contains(&&*text)) || text.trim().is_empty() {
            clauses.push(format!("ends a turn at {}, which is ordinary text", named(id)));
        } else {
            harmless.push(named(id));
        }
    }
    for text in &seen.extra_texts {
        if turns.iter().flatten().any(|turn| turn.text.contains(text)) || is_of_reasoning(text) {
            clauses.push(format!(
                "ends a turn at {}, which the template writes inside one",
                quoted(text)
            ));
        } else if is_marker(text)
            || data.added().any(|(_, token)| token.len() > 2 && text.contains(token))
            || looks_special(text)
        {
            harmless.push(quoted(text));
        } else {
            clauses.push(format!("ends a turn at {}, which is ordinary text", quoted(text)));
        }
    }
    for clause in clauses {
        outcome.find(Finding::new(Pattern::Stop, format!("the {noun} {clause}"), LOOK_AT));
    }
    if !harmless.is_empty() {
        outcome.allow(format!("The {noun} also ends a turn at {}.", harmless.join(", ")));
    }
}

/// Another family's marker, such as `<|eot_id|>`, which no text holds by chance.
fn looks_special(text: &str) -> bool {
    text.starts_with("<|") && text.ends_with("|>")
}
