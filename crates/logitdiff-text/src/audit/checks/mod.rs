//! The checks, each a function from one list of entries to its findings.

mod alternatives;
mod counts;
mod ids;
mod join;
mod offsets;
mod strings;
mod subject;
mod values;

use self::subject::{Subject, texts};
use super::finding::{Audit, Finding, quoted};
use super::request::Request;
use crate::reply::{Answer, Choice};
use crate::vocabulary::Vocabulary;

type Check = fn(&Subject, &mut Vec<Finding>);

/// Causes come before their effects, since an entry's first finding is the one that people read.
const CHECKS: [Check; 11] = [
    counts::against_request,
    counts::against_usage,
    counts::against_stream,
    values::nulls,
    values::ranges,
    strings::against_bytes,
    ids::against_prompt,
    ids::against_strings,
    join::against_text,
    alternatives::check,
    offsets::check,
];

pub fn run(answers: &[Answer], request: Option<&Request>, vocabulary: Option<&Vocabulary>) -> Audit {
    let mut audit = Audit::default();
    for (reply, answer) in answers.iter().enumerate() {
        let mut findings = of_whole_reply(answer, request);
        for choice in &answer.choices {
            let mut of_choice = counts::missing_lists(answer, choice, request);
            for (part, list) in choice.lists() {
                let subject = Subject {
                    answer,
                    choice,
                    part,
                    list,
                    request,
                    vocabulary,
                    texts: texts(list, vocabulary),
                };
                let mut of_list = Vec::new();
                CHECKS.iter().for_each(|check| check(&subject, &mut of_list));
                of_choice.extend(of_list.into_iter().map(|finding| Finding {
                    field: list.field,
                    ..finding
                }));
                audit.entries += list.rows.len();
                audit.notes.extend(limits(&subject).map(str::to_owned));
            }
            findings.extend(of_choice.into_iter().map(|finding| Finding {
                choice: choice.index,
                ..finding
            }));
        }
        audit
            .findings
            .extend(findings.into_iter().map(|finding| Finding { reply, ..finding }));
    }
    audit.findings.sort_by_key(|finding| {
        (
            finding.severity,
            finding.reply,
            finding.choice,
            finding.field,
            finding.index,
        )
    });
    audit.findings.dedup_by(|a, b| {
        (a.check, a.reply, a.choice, a.field, a.index, &a.actual)
            == (b.check, b.reply, b.choice, b.field, b.index, &b.actual)
    });
    if audit.findings.iter().filter(|finding| finding.check == "ids").count() * 2 > audit.entries {
        audit
            .notes
            .push("Most strings disagree with their ids, so check that the tokenizer is this model's.".into());
    }
    audit.notes.sort();
    audit.notes.dedup();
    audit
}

fn of_whole_reply(answer: &Answer, request: Option<&Request>) -> Vec<Finding> {
    let entries = answer
        .choices
        .iter()
        .flat_map(Choice::lists)
        .map(|(_, list)| list.rows.len())
        .max()
        .unwrap_or(0);
    let error = answer.error.as_ref().map(|error| {
        let hidden = answer.streamed || request.is_some_and(|request| request.status == Some(200));
        let message = if hidden {
            "the server sent an error inside a successful reply"
        } else {
            "the reply is an error"
        };
        // A refusal holds no logprobs, so nothing in it can mislead.
        Finding::error("server-error", entries, message)
            .excused_if(entries == 0)
            .showing("logprobs", quoted(error))
    });
    let cut = answer.cut.then(|| {
        let finding = Finding::error("cut-stream", entries, "the stream stops before its end");
        finding
            .excused_if(entries == 0)
            .showing("a finish reason or [DONE]", "neither")
    });
    error.into_iter().chain(cut).collect()
}

fn limits(subject: &Subject) -> impl Iterator<Item = &'static str> {
    let has_ids = subject
        .list
        .rows
        .iter()
        .any(|row| row.own.id.is_some() || row.top.iter().any(|score| score.id.is_some()));
    let limits = [
        (
            subject.request.is_none(),
            "Without the request, parameters that the server ignored cannot be seen.",
        ),
        (
            has_ids && subject.vocabulary.is_none(),
            "Without a tokenizer, strings were not checked against their ids.",
        ),
        (
            !has_ids && subject.vocabulary.is_some(),
            "Some entries have no ids, so the tokenizer could not check their strings.",
        ),
        (
            subject.choice.diverted,
            "Some tokens went to reasoning or a tool call, so they were not joined to the text.",
        ),
    ];
    limits.into_iter().filter_map(|(applies, note)| applies.then_some(note))
}
