//! A fault in the sampler, in words.

use logitdiff_core::internal::wording::{count, number};

use super::body::Finding;
use crate::draws::{DrawFault, Setting, Symptom, Tallies};
use crate::scenario::Kind;

pub fn finding(fault: &DrawFault) -> Finding {
    let tally = fault.tallies.of(fault.symptom);
    let batch = fault.least_batch.map(|size| format!(", from a batch of {size}"));
    let summary = summary(fault) + &batch.unwrap_or_default();
    let look_at = match fault.symptom {
        Symptom::Forbidden(Setting::TopP | Setting::MinP) => {
            "how the sampler makes that cut, and the temperature, which moves it"
        }
        Symptom::Forbidden(Setting::Greedy) => {
            "whether the reply's logprobs name the tokens that its text has, and how the sampler treats a temperature of 0"
        }
        _ => "how the sampler reads and applies that setting, and any default that the server adds to a request",
    };
    Finding {
        rate: fault
            .symptom
            .is_a_rule()
            .then(|| (tally.sum / tally.count as f64) as f32),
        ..Finding::new(Kind::Sampler, summary, evidence(fault), look_at.to_owned())
    }
}

pub fn summary(fault: &DrawFault) -> String {
    let symptom = fault.clearest_symptom();
    let tally = fault.tallies.of(symptom);
    let too = if tally.tilt() > 0.0 { "too often" } else { "too seldom" };
    // A wrong temperature skews every kind of token, and by chance any of them may lie a standard error further out.
    let is_likeliest = symptom == Symptom::Temperature
        || fault.tallies.temperature_deviations().abs() + 1.0 >= tally.deviations().abs();
    let temperature = fault.tallies.temperature_factor().filter(|_| is_likeliest);
    match symptom {
        Symptom::Forbidden(Setting::Greedy) => "a greedy request is given a token that is not the best".to_owned(),
        Symptom::Forbidden(Setting::Penalty) => {
            "the presence and frequency penalties are not applied as they were asked for".to_owned()
        }
        Symptom::Forbidden(setting) => format!("the sampler draws tokens that {} forbids", name_of(setting)),
        Symptom::SeedIgnored => "one seed draws different tokens from identical rows".to_owned(),
        Symptom::SharedRandomness => "requests without a common seed draw the same tokens".to_owned(),
        Symptom::LastKeptToken(setting) => format!("the last token that {} keeps is drawn {too}", name_of(setting)),
        _ if temperature.is_some() => {
            let factor = temperature.unwrap_or(1.0);
            format!("tokens are drawn as if the temperature were about {factor:.1} times that which was asked for")
        }
        Symptom::BestToken => format!("the best token is drawn {too}"),
        Symptom::UnlistedTokens => format!("unlikely tokens are drawn {too}"),
        Symptom::Temperature => format!("the likelier tokens are drawn {too}, as at another temperature"),
    }
}

pub fn evidence(fault: &DrawFault) -> String {
    let symptom = fault.clearest_symptom();
    let tally = fault.tallies.of(symptom);
    let (draws, seen) = (count(tally.count, "draw"), tally.sum);
    match symptom {
        Symptom::Forbidden(_) => format!("It happened in {seen} of {draws} on fresh prompts."),
        Symptom::SeedIgnored | Symptom::SharedRandomness => {
            format!(
                "It happened in {seen} of {} on fresh prompts.",
                count(tally.count, "pair")
            )
        }
        Symptom::Temperature => {
            format!(
                "On fresh prompts, {draws} lie {} standard errors from their rows.",
                number(tally.deviations().abs())
            )
        }
        Symptom::UnlistedTokens => {
            format!(
                "On fresh prompts, {seen} of {draws} fell outside the top tokens, where the rows give {:.0}.",
                tally.expected
            )
        }
        _ => format!(
            "On fresh prompts, it was {seen} of {draws}, where the rows give {:.0}.",
            tally.expected
        ),
    }
}

/// "2400 draws; it would have caught a temperature off by 9%".
pub fn sensitivity(draws: usize, tallies: &Tallies) -> String {
    let draws = count(draws, "draw");
    match tallies.least_visible_temperature_fault() {
        Some(share) => format!(
            "{draws}; it would have caught a temperature off by {}%",
            (100.0 * share).ceil()
        ),
        None => format!("{draws}, too few to show a wrong temperature"),
    }
}

fn name_of(setting: Setting) -> &'static str {
    match setting {
        Setting::Greedy => "a temperature of 0",
        Setting::TopK => "top-k",
        Setting::TopP => "top-p",
        Setting::MinP => "min-p",
        Setting::Penalty => "a penalty",
    }
}
