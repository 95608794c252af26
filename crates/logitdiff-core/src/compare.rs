//! The whole flow of a comparison. Each stage takes the last one's result, and returns its own as plain data.

use crate::align::align;
use crate::control::Control;
use crate::explain::explain;
use crate::floor::PrecisionSource;
use crate::measure::{Measurements, Setup};
use crate::options::Options;
use crate::outcome::Report;
use crate::precision::Precision;
use crate::run::{Run, Start};
use crate::selection::Selection;
use crate::verdict::{decide, form_opinion, refuse_uncheckable_rules};
use crate::{measure, report};
use logitdiff_files::Result;

/// Judges `candidate` against `reference`. `baselines` are runs known to be correct, whose distance from the reference
/// is the noise floor. Without any, the floor is a golden's own, or else assumed from the precision.
pub fn compare(reference: &Run, candidate: &Run, baselines: &[Run], options: &Options) -> Result<Report> {
    compare_with(reference, candidate, baselines, options, Control::default())
}

/// The same with progress, a way to stop, and the tokens' texts.
pub fn compare_with(
    reference: &Run,
    candidate: &Run,
    baselines: &[Run],
    options: &Options,
    control: Control,
) -> Result<Report> {
    let measurements = measure(reference, candidate, baselines, options, control)?;
    conclude(measurements, options, control)
}

/// The half that reads the runs. Shards can do it apart, and merge their measurements.
pub fn measure(
    reference: &Run,
    candidate: &Run,
    baselines: &[Run],
    options: &Options,
    control: Control,
) -> Result<Measurements> {
    options.validate()?;
    let alignment = align(reference, candidate, baselines, options, control)?;
    let setup = Setup::of(&alignment)?;
    refuse_uncheckable_rules(&setup, options)?;
    measure::measure(alignment, setup, options, control)
}

/// The half that reads only the measurements. `options` must be those that they were taken with.
pub fn conclude(measurements: Measurements, options: &Options, control: Control) -> Result<Report> {
    let selection = Selection::new(&measurements, options);
    let decision = decide(&selection)?;
    let explanation = explain(&selection, &decision.opinion);
    let draft = report::build(&selection, decision, &explanation);
    Ok(Report::new(draft.with_trace(measurements, control.vocabulary)))
}

/// The precision in which to record a baseline for `candidate`. None where only an error that it would excuse suggests
/// one.
pub fn baseline_precision(reference: &Run, candidate: &Run) -> Result<Option<Precision>> {
    // The start of each sequence shows it. An error that sets in later is no rounding, whatever the precision.
    const SAMPLED_ROWS: usize = 256;
    const FEWEST_A_SEQUENCE: usize = 16;
    let starts_at_zero = candidate
        .sequences
        .iter()
        .all(|sequence| sequence.start == Start::At(0) && sequence.generated_from.is_none());
    let rows = (SAMPLED_ROWS / candidate.sequences.len().max(1)).max(FEWEST_A_SEQUENCE);
    let options = Options {
        token_size: starts_at_zero.then_some(rows),
        ..Options::default()
    };
    let measurements = measure(reference, candidate, &[], &options, Control::default())?;
    let opinion = form_opinion(&Selection::new(&measurements, &options))?;
    let is_guess = opinion.floor.source == PrecisionSource::ErrorSize;
    let fits = opinion.judgement.evidence.is_empty() && opinion.floor.precision <= opinion.passes_up_to;
    Ok((!is_guess || fits).then_some(opinion.passes_up_to))
}
