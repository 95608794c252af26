//! A fault in the rows, in words.

use logitdiff_core::internal::stats;
use logitdiff_core::internal::wording::number;

use super::body::Finding;
use crate::limits::BROKEN_ROW;
use crate::rows::{Edge, Inquiry, Noise};
use crate::scenario::{Edit, Kind, Scenario};
use crate::search::RowFault;
use crate::trials::{Facts, Trial};

pub fn finding(fault: &RowFault, noise: &Noise, facts: &Facts) -> Finding {
    let least = fault.least();
    let first_position = least.first_loud_row(noise).map(|row| row.position);
    let leaks = leaks(&fault.confirmed, noise) || leaks(least, noise);
    let mut summary = summary(fault, first_position);
    if leaks {
        summary = format!("one request is given another's tokens, as {summary}");
    }
    let has_overcount = !least.first.overcounts.is_empty();
    let look_at = match facts.features.flags.reuse_after_a_gap {
        flag if !flag.is_empty() && has_overcount => {
            summary += &format!("; the likely cause is {flag}");
            format!("the server's {flag}, which trades exact answers for speed")
        }
        _ => look_at(fault.kind).to_owned(),
    };
    Finding {
        leaks,
        rate: Some(fault.confirmed.rate(noise)),
        first_position,
        ..Finding::new(fault.kind, summary, evidence(least, &fault.confirmed, noise), look_at)
    }
}

/// "6 of 6 on fresh prompts".
pub fn repeats_in_words(inquiry: &Inquiry, noise: &Noise) -> String {
    format!(
        "{} of {} on fresh prompts",
        inquiry.showing_repeats(noise),
        inquiry.repeats.len()
    )
}

/// The counts are those of `least`, which the summary speaks of.
pub fn evidence(least: &Inquiry, inquiry: &Inquiry, noise: &Noise) -> String {
    let showing = || inquiry.trials().filter(|trial| inquiry.shows_in(trial, noise));
    let size = stats::median(showing().map(Trial::largest_error)).unwrap_or(inquiry.first.largest_error());
    let mut sentences = Vec::new();
    if let Some(own) = least.trials().find_map(|trial| trial.overcounts.first()) {
        sentences.push(format!(
            "{} tokens were served from the cache where {} were shared.",
            own.cached, own.shared
        ));
    }
    sentences.push(match size {
        BROKEN_ROW.. => "A row holds NaN or infinity.".to_owned(),
        _ => format!(
            "Rows differ by {} nats, and the limit is {}.",
            number(size),
            number(noise.limit())
        ),
    });
    let controls = stats::median(inquiry.controls.iter().copied()).map(|size| {
        format!(
            "; {} controls without the trigger differ by {}",
            inquiry.controls.len(),
            number(size)
        )
    });
    sentences.push(format!(
        "It showed in {}{}.",
        repeats_in_words(inquiry, noise),
        controls.unwrap_or_default()
    ));
    sentences.join(" ")
}

/// A wrong token may be another request's word by chance, but not in a third of the trials.
fn leaks(inquiry: &Inquiry, noise: &Noise) -> bool {
    let limit = noise.limit();
    let has_foreign_token = |trial: &&Trial| trial.errors.iter().any(|row| row.is_foreign && row.size > limit);
    let leaking = inquiry.trials().filter(has_foreign_token).count();
    leaking > 1 && 3 * leaking >= inquiry.trials().count()
}

fn summary(fault: &RowFault, first_position: Option<usize>) -> String {
    let scenario = &fault.least().scenario;
    let place = match (fault.edge, first_position) {
        (Some(Edge::Batch(size)), _) => format!(", from a batch of {size}"),
        _ if fault.kind == Kind::Batch => format!(", in a batch of {}", scenario.concurrency()),
        (Some(Edge::PromptLength(length)), _) => format!(", from a prompt of {length} tokens"),
        (None, Some(position)) => format!(", at position {position}"),
        (None, None) => String::new(),
    };
    match fault.kind {
        Kind::Repeat => "the same request gives another answer when it is sent again".to_owned(),
        Kind::Decode => format!("decoding gives other rows than a prefill of the same tokens{place}"),
        Kind::Length => format!("a row depends on how long its request is{place}"),
        Kind::Batch => format!("the answer changes beside other requests{place}"),
        Kind::Chunks => format!("the answer changes with where the prefill's chunks end{place}"),
        Kind::Cache => format!("a cache hit changes the answer{}", kind_of_hit(scenario)),
        Kind::Abort => "the answer changes after a client has hung up".to_owned(),
        Kind::Adapter if scenario.rescales_adapters() => {
            "the cache is stale after a change of an adapter's scale".to_owned()
        }
        Kind::Adapter if scenario.shares_a_prefix() => "the cache serves one adapter's prompt to another".to_owned(),
        Kind::Adapter => "the answer changes beside a request for another adapter".to_owned(),
        _ => format!("speculative decoding gives other rows than a prefill of the same tokens{place}"),
    }
}

fn kind_of_hit(scenario: &Scenario) -> String {
    match scenario.calls.iter().find_map(|call| call.prompt.edit) {
        Some(Edit::Replace { at }) => format!(" to a prompt that differs from the cached one only at token {at}"),
        Some(Edit::Delete { at, .. }) => format!(" to a prompt that lacks a span of the cached one, at token {at}"),
        Some(Edit::Splice { at, .. }) => format!(" to a prompt that parts from the cached one at token {at}"),
        Some(Edit::Continue) => " in a second turn".to_owned(),
        _ if scenario.concurrency() > 1 => ", where two requests with one prefix come at once".to_owned(),
        _ => " to a prompt whose start is rightly cached".to_owned(),
    }
}

fn look_at(kind: Kind) -> &'static str {
    match kind {
        Kind::Repeat => "state that outlives a request, memory that is read before it is written, and races",
        Kind::Decode => "how a decode step writes to the cache and counts positions, above all at the edge of a page",
        Kind::Length => "what changes at that length: a window, a kernel, a buffer, the number of pages",
        Kind::Batch => "padding, captured graphs for that size, and each request's offset in the batch",
        Kind::Chunks => "the positions, the mask and the state that one chunk hands to the next",
        Kind::Cache => "what the cache's key covers, and what is copied or restored on a hit",
        Kind::Abort => "what is freed, and what is reset, when a request is dropped",
        Kind::Adapter => "whether the cache's key and each row of a batch keep to their own adapter and scale",
        _ => "how drafts are verified and rolled back; if it stays with speculation off, the decode step itself",
    }
}
