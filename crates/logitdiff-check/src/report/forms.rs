//! A finished report, its outline, its plots and its JUnit cases.

use logitdiff_core::Verdict;
use logitdiff_core::internal::render::html::plot::{Column, Plot, Scale};
use logitdiff_core::internal::render::html::{Figure, outline_page};
use logitdiff_core::internal::render::outline::{
    Depth, Details, Outline, Paragraph, Table, doubt_under_headline, table,
};
use logitdiff_core::internal::render::{Forms, junit};
use logitdiff_core::internal::wording::count;

use super::body::{Body, Finding};
use super::curl::quoted;
use crate::limits::SUSPECT_DEVIATIONS;
use crate::scenario::Kind;
use crate::search::Examiner;

/// A terminal shows commands up to so many characters in all.
const MOST_SHOWN_COMMANDS: usize = 4000;
/// On a logarithmic axis, identical rows are drawn at this share of the limit.
const LOWEST_SHOWN: f32 = 1e-3;

#[derive(Clone)]
pub struct CheckReport {
    body: Body,
    replay_command: String,
    series: Vec<Series>,
}

/// The points of one relation's plot.
#[derive(Clone)]
pub struct Series {
    kind: Kind,
    points: Vec<(f32, f32)>,
}

impl Series {
    pub(super) fn all_of(examiner: &Examiner) -> Vec<Self> {
        let mut all = Vec::new();
        for (&kind, seen) in &examiner.seen {
            let points = match kind {
                Kind::Sampler => {
                    Vec::from_iter(examiner.temperature_history.iter().map(|&(x, y)| (x as f32, y as f32)))
                }
                _ => Vec::from_iter(seen.errors.iter().map(|(&position, &size)| (position as f32, size))),
            };
            all.push(Self { kind, points });
        }
        all
    }

    fn figure(&self, limit: f32) -> Option<Figure> {
        let (low, high, scale, caption) = match self.kind {
            Kind::Sampler => (
                -SUSPECT_DEVIATIONS as f32,
                SUSPECT_DEVIATIONS as f32,
                Scale::Linear,
                "How far the draws lie from their rows' temperature, in standard errors, against the number of draws. \
                 Above 0 they are too cold.",
            ),
            _ => (
                LOWEST_SHOWN * limit,
                limit,
                Scale::Logarithmic,
                "The largest error at each position, in nats. The band ends at the limit, and its lower edge stands for \
                 identical rows. A marked row was followed up.",
            ),
        };
        let mut columns = Vec::new();
        for &(x, y) in &self.points {
            let middle = if self.kind == Kind::Sampler { y } else { y.max(low) };
            let is_marked = !(low..=high).contains(&middle);
            columns.push(Column {
                x,
                low,
                middle,
                high,
                is_marked,
            });
        }
        let plot = Plot::new(&columns, Scale::Linear, scale)?;
        Some(Figure::new(self.kind.to_string(), caption, &plot))
    }
}

impl CheckReport {
    pub(super) fn new(body: Body, replay_command: String, series: Vec<Series>) -> Self {
        Self {
            body,
            replay_command,
            series,
        }
    }

    pub fn verdict(&self) -> Verdict {
        self.body.verdict
    }

    #[cfg(feature = "schemars")]
    #[doc(hidden)]
    pub fn schema() -> schemars::Schema {
        schemars::schema_for!(Body)
    }

    fn paragraphs(&self) -> Vec<Paragraph> {
        let mut paragraphs = Vec::new();
        for (index, finding) in self.body.findings.iter().enumerate() {
            let mut paragraph = Vec::from_iter((index > 0).then(|| format!("Also: {}.", finding.summary)));
            let is_repeated = self.body.findings[..index]
                .iter()
                .any(|own| own.evidence == finding.evidence);
            if !is_repeated {
                paragraph.extend([finding.evidence.clone(), format!("Look at: {}.", finding.look_at)]);
                paragraph.extend(self.how_to_replay(finding));
            }
            paragraphs.push(paragraph);
        }
        let doubts = self.body.doubts.iter();
        paragraphs.extend(doubts.map(|doubt| vec![doubt_under_headline(doubt, &self.body.summary)]));
        paragraphs
    }

    fn how_to_replay(&self, finding: &Finding) -> Vec<String> {
        let Some((requests, path)) = finding.requests.zip(finding.replay.as_ref()) else {
            return Vec::new();
        };
        let verb = if requests == 1 { "shows" } else { "show" };
        vec![
            format!("{} {verb} it:", count(requests, "request")),
            format!("{} {}", self.replay_command, quoted(path)),
        ]
    }

    fn relations(&self) -> Table {
        let header = ["relation", "verdict", "coverage"].map(str::to_owned);
        let rows = self.body.relations.iter().map(|own| {
            let verdict = match own.verdict {
                Some(Verdict::Diverged) => "DIVERGED".to_owned(),
                Some(verdict) => verdict.to_string(),
                None => "not exercised".to_owned(),
            };
            [own.relation.to_string(), verdict, own.coverage.clone()]
        });
        table([header].into_iter().chain(rows))
    }

    /// In a table, since a paragraph's lines are wrapped.
    fn commands(&self) -> Option<Details> {
        let (title, commands) = match self.body.findings.iter().find(|own| !own.curl.is_empty()) {
            Some(finding) => (
                "One trial, and then the requests that it is compared with",
                &finding.curl,
            ),
            None => ("The requests that were in flight", &self.body.in_flight),
        };
        let lines = [title.to_owned()].into_iter().chain(commands.iter().cloned());
        (!commands.is_empty()).then(|| Details {
            title: "As curl",
            table: table(lines.map(|line| [line])),
        })
    }
}

impl Forms for CheckReport {
    fn outline(&self, depth: Depth) -> Outline {
        let Body {
            engine,
            server,
            seed,
            metrics,
            ..
        } = &self.body;
        let (mut details, mut notes) = (self.commands(), self.body.notes.clone());
        let is_long =
            |own: &mut Details| own.table.iter().flatten().map(String::len).sum::<usize>() > MOST_SHOWN_COMMANDS;
        if depth == Depth::OneScreen && details.take_if(is_long).is_some() {
            notes.insert(
                0,
                "The JSON, Markdown and HTML reports have the requests as curl commands.".to_owned(),
            );
        }
        let requests = count(metrics.requests, "request");
        notes.push(format!(
            "Sent {requests} to {engine} in {:.0} s, with --seed {seed}.",
            metrics.seconds
        ));
        Outline {
            verdict: self.body.verdict,
            summary: self.body.summary.clone(),
            subject: format!("{engine} at {server}"),
            picture: None,
            paragraphs: self.paragraphs(),
            figures: Some(self.relations()),
            details,
            notes,
        }
    }

    fn json(&self) -> String {
        serde_json::to_string_pretty(&self.body).expect("the report has only string keys") + "\n"
    }

    fn html(&self) -> String {
        let figures = self
            .series
            .iter()
            .filter_map(|series| series.figure(self.body.metrics.limit));
        outline_page(&self.outline(Depth::Whole), figures.collect())
    }

    fn junit(&self) -> String {
        let parts = self.body.relations.iter().map(|own| {
            let finding = self
                .body
                .findings
                .iter()
                .find(|finding| finding.relation == own.relation);
            junit::Part {
                name: own.relation.to_string(),
                verdict: own.verdict,
                message: finding.map_or(&own.coverage, |finding| &finding.summary).clone(),
            }
        });
        junit::render(&self.outline(Depth::OneScreen), &Vec::from_iter(parts))
    }
}
