//! A comparison as the paragraphs and tables of its outline.

use super::outline::{Depth, Details, Outline, Paragraph, Table, bar, table};
use crate::report::Contents;
use crate::report::body::{Body, RuleResult, Token, WorstPosition};
use crate::report::diagnosis::Diagnosis;
use crate::report::trace::Bin;
use crate::run::Basis;
use crate::verdict::{PartingKind, RuleKind, Verdict};
use crate::wording::{capitalised, count, exact, flags_as_keywords, number, percent, times};
use logitdiff_files::printing::printable;

const SHOWN_PARTINGS: usize = 3;
const SHOWN_POSITIONS: usize = 3;
const SPARKLINE_BINS: u32 = 64;

pub fn outline(report: &Contents, depth: Depth) -> Outline {
    let body = &report.body;
    let has_figures = depth == Depth::Whole || body.opinion.verdict != Verdict::Identical;
    Outline {
        verdict: body.verdict,
        summary: body.summary.clone(),
        subject: runs(body),
        picture: sparkline(report).filter(|_| has_figures),
        paragraphs: explanation(report),
        figures: has_figures.then(|| table(figures(body))),
        details: worst_positions(body, depth).map(|table| Details {
            title: "Worst positions",
            table,
        }),
        notes: body.notes.clone(),
    }
}

fn worst_positions(body: &Body, depth: Depth) -> Option<Table> {
    let passes = body.verdict.passes() && body.opinion.verdict.passes();
    let (positions, tokens) = match depth {
        Depth::Whole => (usize::MAX, 3),
        Depth::OneScreen if passes => (1, 2),
        Depth::OneScreen => (SHOWN_POSITIONS, 2),
    };
    let rows = body
        .worst
        .iter()
        .take(positions)
        .map(|position| worst(position, tokens));
    // Embeddings have no top tokens to show.
    (!body.worst.is_empty() && body.metrics.cosine.is_none())
        .then(|| table([WORST_HEADER.map(str::to_owned)].into_iter().chain(rows)))
}

/// The ratio to the noise along the positions.
fn sparkline(report: &Contents) -> Option<String> {
    let (first, _, bins) = report.trace.bins(SPARKLINE_BINS);
    bins.get(3)?;
    let loudest = bins.iter().map(|bin| bin.ratio).fold(0.0, f32::max);
    let bar = |bin: &Bin| match bin {
        Bin { broken: true, .. } => '!',
        Bin { filled: false, .. } => ' ',
        _ => bar(bin.ratio, loudest),
    };
    let (bars, last) = (
        bins.iter().map(bar).collect::<String>(),
        report.body.metrics.longest_position,
    );
    Some(format!("position {first} {bars} {last}, up to {}", times(loudest)))
}

/// Why the verdict is what it is, most important first.
pub fn explanation(report: &Contents) -> Vec<Paragraph> {
    let body = &report.body;
    let mut rules = rules(body);
    if report.names_keywords {
        rules = rules.iter().map(|line| flags_as_keywords(line)).collect();
    }
    let mut paragraphs: Vec<Paragraph> = vec![rules];
    let checkpoint = body.checkpoint.as_ref();
    paragraphs.extend(checkpoint.map(|checkpoint| checkpoint.sentences(body.opinion.verdict, &body.opinion.summary)));
    if let Some(diagnosis) = body.diagnosis.as_ref().filter(|diagnosis| diagnosis.reproduced) {
        paragraphs.push(diagnosed(body, diagnosis));
        return printable_paragraphs(paragraphs);
    }
    let has_next_step = body.diagnosis.as_ref().and_then(Diagnosis::look_at).is_some()
        || checkpoint.is_some_and(|checkpoint| !checkpoint.findings.is_empty());
    // There is one next step. A second fault may well be gone once the first is mended.
    for (index, finding) in body.findings.iter().enumerate() {
        let left = finding.remaining.map_or_else(String::new, |ratio| {
            format!(" What is left is {} the noise.", times(ratio))
        });
        paragraphs.push(match index {
            0 if has_next_step => vec![format!("{}{left}", finding.evidence)],
            0 => vec![
                format!("{}{left}", finding.evidence),
                format!("Look at: {}.", finding.look_at),
            ],
            _ => vec![format!("Also: {}. {}{left}", finding.summary, finding.evidence)],
        });
    }
    paragraphs.extend(body.diagnosis.iter().map(|diagnosis| diagnosed(body, diagnosis)));
    let headline = format!("{}. ", capitalised(&body.summary));
    paragraphs.push(
        body.opinion
            .doubts
            .iter()
            .map(|doubt| doubt.strip_prefix(&headline).unwrap_or(doubt).to_owned())
            .collect(),
    );
    paragraphs.push(partings(body));
    let routing = body.routing.iter().flat_map(|routing| {
        [&routing.summary]
            .into_iter()
            .chain(routing.loudest.first().map(|flip| &flip.description))
    });
    paragraphs.push(
        body.layers
            .iter()
            .map(|layers| &layers.summary)
            .chain(routing)
            .cloned()
            .collect(),
    );
    let power = body.power.as_ref().filter(|_| body.opinion.verdict.passes());
    paragraphs.push(
        power
            .map(|power| &power.summary)
            .into_iter()
            .chain(body.skipped.iter().map(|skipped| &skipped.summary))
            .cloned()
            .collect(),
    );
    printable_paragraphs(paragraphs)
}

fn diagnosed(body: &Body, diagnosis: &Diagnosis) -> Paragraph {
    let mut sentences = diagnosis.sentences(body.opinion.ratio);
    sentences.extend(diagnosis.look_at().map(|place| format!("Look at: {place}.")));
    sentences
}

fn printable_paragraphs(mut paragraphs: Vec<Paragraph>) -> Vec<Paragraph> {
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs
        .iter()
        .map(|paragraph| paragraph.iter().map(|sentence| printable(sentence)).collect())
        .collect()
}

fn rules(body: &Body) -> Paragraph {
    let is_fixed = |rule: &&RuleResult| !matches!(rule.rule, RuleKind::AcceptKl | RuleKind::AcceptPerplexity);
    let mut lines: Paragraph = body.rules.iter().filter(is_fixed).map(rule).collect();
    if !lines.is_empty() {
        let opinion = &body.opinion;
        let against = match (body.verdict.passes(), opinion.verdict) {
            (true, Verdict::Diverged) => "The rules pass what looks like a bug. ",
            (false, Verdict::Noise) if body.verdict == Verdict::Diverged => "The rules fail what looks correct. ",
            _ => "",
        };
        lines.push(format!(
            "{against}The calibrated opinion is {}: {}.",
            opinion.verdict, opinion.summary
        ));
        lines.extend(body.suggested_limits.iter().map(|limits| {
            let kl = limits
                .max_kl
                .map_or_else(String::new, |kl| format!(" --max-kl {}", exact(kl)));
            format!(
                "Limits that fit: --atol {} --rtol {}{kl}. {}",
                exact(limits.atol),
                limits.rtol,
                limits.rationale
            )
        }));
    }
    lines
}

fn rule(rule: &RuleResult) -> String {
    let figure = match rule.rule {
        RuleKind::MaxKl => "KL reaches",
        RuleKind::TopN => "the deepest rank is",
        _ => "it needs an atol of",
    };
    let observed = rule.observed.map_or_else(String::new, |value| match rule.rule {
        RuleKind::TopN => format!(": {figure} {value}"),
        _ => format!(": {figure} {}", number(value)),
    });
    let place = rule.worst.filter(|_| !rule.passed).map_or_else(String::new, |place| {
        format!(" at position {} of sequence {}", place.position, place.sequence)
    });
    let outcome = if rule.passed { "holds" } else { "fails" };
    format!(
        "{} {outcome}{observed}{place}. {}",
        rule.flags,
        rule.remark.as_deref().unwrap_or_default()
    )
    .trim_end()
    .to_owned()
}

fn partings(body: &Body) -> Paragraph {
    let mut partings: Vec<_> = body
        .partings
        .iter()
        .filter(|parting| parting.kind != PartingKind::DifferentInputs)
        .collect();
    partings.sort_by_key(|parting| parting.kind != PartingKind::Disagreement);
    let mut lines: Paragraph = partings
        .iter()
        .take(SHOWN_PARTINGS)
        .map(|parting| format!("Sequence {}: {}", parting.sequence, parting.description))
        .collect();
    if partings.len() > SHOWN_PARTINGS {
        lines.push(format!(
            "The JSON report lists {}.",
            count(partings.len() - SHOWN_PARTINGS, "further parting")
        ));
    }
    lines
}

/// A header, then a row for each figure: its name, the candidate's value and the noise's.
pub fn figures(body: &Body) -> Vec<[String; 3]> {
    let (metrics, floor) = (&body.metrics, &body.floor);
    let marked = |key, value: f32| match (metrics.estimated.contains(&key), metrics.lower_bounds.contains(&key)) {
        (true, _) => format!("about {}", number(value)),
        (_, true) => format!("at least {}", number(value)),
        _ => number(value),
    };
    let lossy = floor.precision.is_quantised()
        || body
            .rules
            .iter()
            .any(|rule| matches!(rule.rule, RuleKind::AcceptKl | RuleKind::AcceptPerplexity));
    let within = |ends: Option<[f32; 2]>, show: fn(f32) -> String| {
        ends.filter(|_| lossy)
            .map_or_else(String::new, |[low, high]| format!(" ({} to {})", show(low), show(high)))
    };
    let noise = format!(
        "noise ({} {})",
        floor.precision,
        if floor.measured { "baseline" } else { "assumed" }
    );
    let mut rows = vec![[count(metrics.positions, "position"), "candidate".to_owned(), noise]];
    let mut add = |name: &str, value: String, noise: Option<f32>| {
        rows.push([name.to_owned(), value, noise.map(number).unwrap_or_default()])
    };
    if let Some(error) = &metrics.error {
        add("median error", marked("error", error.median), floor.error);
    }
    if let Some(cosine) = &metrics.cosine {
        add(
            "mean, lowest cosine",
            format!("{:.6}, {:.6}", cosine.mean, cosine.min),
            None,
        );
        add(
            "largest difference",
            marked("max_abs_diff", metrics.max_abs_diff),
            floor.max_abs_diff,
        );
        return rows;
    }
    if let Some(kl) = &metrics.kl {
        add(
            "mean KL",
            marked("kl", kl.mean) + &within(kl.mean_interval, number),
            floor.kl_mean,
        );
        if lossy {
            add(
                "median, 99% KL",
                format!("{}, {}", number(kl.median), number(kl.p99)),
                None,
            );
        }
        add("largest KL", marked("kl", kl.max), floor.kl_max);
    }
    add(
        "largest difference",
        marked("max_abs_diff", metrics.max_abs_diff),
        floor.max_abs_diff,
    );
    if let Some(top) = &metrics.top1 {
        add(
            "same top token",
            percent(top.agreement) + &within(top.agreement_interval, percent),
            None,
        );
    }
    if let Some(actual) = metrics.actual_token.as_ref().filter(|_| lossy) {
        add(
            "perplexity change",
            percent(actual.perplexity_change) + &within(actual.perplexity_change_interval, percent),
            None,
        );
    }
    if let Some(actual) = metrics.actual_token.as_ref().filter(|_| body.basis < Basis::Sketch) {
        add(
            "k3, mean exp|r|",
            format!("{}, {:.4}", number(actual.k3), actual.mean_exp_abs),
            None,
        );
    }
    rows
}

/// Where it is, how loud, and each side's likeliest tokens, `depth` of them.
pub fn worst(position: &WorstPosition, depth: usize) -> [String; 4] {
    let side = |tokens: &[Token], actual: Option<f32>| match tokens {
        [] => actual.map_or_else(String::new, |logprob| format!("logprob {logprob:.3}")),
        _ => tokens.iter().take(depth).map(token).collect::<Vec<_>>().join("  "),
    };
    [
        format!("{}:{}", position.sequence, position.position),
        position.ratio.map_or_else(|| "not finite".to_owned(), times),
        side(&position.reference, position.actual[0]),
        side(&position.candidate, position.actual[1]),
    ]
}

pub const WORST_HEADER: [&str; 4] = ["sequence:position", "error", "reference's top tokens", "candidate's"];

fn token(token: &Token) -> String {
    const LONGEST: usize = 14;
    let name = match &token.text {
        Some(text) if text.chars().count() > LONGEST => {
            format!("\"{}…\"", text.chars().take(LONGEST - 1).collect::<String>())
        }
        Some(text) => format!("\"{text}\""),
        None => format!("#{}", token.id.unwrap_or_default()),
    };
    format!("{name} {:.0}%", 100.0 * token.logprob.exp())
}

pub fn title(body: &Body) -> String {
    printable(&capitalised(&body.summary))
}

/// What was compared with what.
pub fn runs(body: &Body) -> String {
    let baselines = body
        .baselines
        .iter()
        .map(|baseline| format!(", with the baseline {}", baseline.name));
    printable(&format!(
        "{} against {}{}",
        body.candidate.name,
        body.reference.name,
        baselines.collect::<String>()
    ))
}
