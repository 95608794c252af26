//! The whole check, and the glances that other commands take.

use logitdiff_files::Result;

use crate::defaults::check_defaults;
use crate::images::check_images;
use crate::outcome::Outcome;
use crate::parsers::check_parsers;
use crate::report::ChatReport;
use crate::setup::Setup;
use crate::sides::Sides;
use crate::stops::{check_stops, compare_stated_stops};
use crate::templates::{check_templates, glance_at_template};
use crate::tokens::{SplitterMatch, check_tokens, compare_data, glance_at_tokens, splitter_match};
use crate::turns::turns_of;

pub fn check(sides: &Sides) -> Result<ChatReport> {
    let tokens = check_tokens(sides)?;
    let template = check_templates(sides, tokens.findings.is_empty())?;
    let turns = turns_of(sides)?;
    let outcomes = vec![
        ("tokens", tokens),
        ("template", template),
        ("stops", check_stops(sides, &turns)?),
        ("defaults", check_defaults(sides)?),
        ("parsers", check_parsers(sides, &turns)?),
        ("images", check_images(sides)?),
    ];
    Ok(ChatReport::new(sides, outcomes))
}

/// A few texts and one conversation. Returns a clause for each difference, or else for what could not be checked.
pub fn glance_at_server(sides: &Sides) -> Result<Vec<String>> {
    let Some(server) = sides.server() else {
        return Ok(Vec::new());
    };
    let tokens = glance_at_tokens(sides, server)?;
    let template = glance_at_template(sides, tokens.findings.is_empty())?;
    let mut clauses = Vec::from_iter(
        tokens
            .findings
            .into_iter()
            .chain(template.findings)
            .map(|finding| finding.summary),
    );
    if clauses.is_empty() {
        clauses.extend(
            tokens
                .doubts
                .into_iter()
                .chain(template.doubts)
                .map(|(reason, _)| reason)
                .take(1),
        );
    }
    Ok(clauses)
}

/// The tokenizers' data and the stop ids, without Python. Returns a clause for each difference.
pub fn glance_at_files(reference: &Setup, candidate: &Setup) -> Vec<String> {
    let (Some(wanted), Some(data)) = (&reference.tokenizer, &candidate.tokenizer) else {
        return Vec::new();
    };
    let (noun, mut outcome) = (candidate.noun(), Outcome::default());
    compare_data(wanted, data, noun, &mut outcome);
    compare_stated_stops(reference, candidate, &mut outcome);
    let mut clauses = Vec::from_iter(outcome.findings.into_iter().map(|finding| finding.summary));
    match splitter_match(wanted, data) {
        SplitterMatch::Same => {}
        SplitterMatch::Other => clauses.push(format!("the {noun} has another splitter than the model")),
        SplitterMatch::Unsure => clauses.push(format!(
            "only texts can tell whether the {noun} has the model's splitter"
        )),
    }
    clauses
}
