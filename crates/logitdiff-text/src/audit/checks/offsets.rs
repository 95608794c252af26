//! Does `text_offset` step by the length of each token?

use super::counts;
use super::subject::Subject;
use crate::audit::finding::Finding;
use crate::audit::spelling::{REPLACEMENT, looks_special};
use crate::reply::{Prompt, Row};

pub fn check(subject: &Subject, findings: &mut Vec<Finding>) {
    let rows = &subject.list.rows;
    findings.extend(first_offset(subject));
    let stop = stop_offset(subject);
    let mut opening = true;
    for (index, pair) in rows.windows(2).enumerate() {
        let text = subject.texts.as_ref().map(|texts| &*texts[index]);
        let (Some(start), Some(next)) = (pair[0].offset, pair[1].offset) else {
            continue;
        };
        let step = usize::try_from(next.saturating_sub(start)).ok();
        let is_cut_by_stop = Some(next) == stop && step.is_some_and(|step| step <= text.map_or(usize::MAX, str::len));
        if !is_cut_by_stop && !step.is_some_and(|step| fits(step, &pair[0], text, opening)) {
            let in_bytes = step.is_some() && step == text.map(str::len);
            let message = if in_bytes {
                "an offset counts bytes, not characters"
            } else {
                "an offset does not follow from the token before it"
            };
            let expected = start.saturating_add(text.unwrap_or_default().chars().count() as i64);
            findings.push(
                Finding::error("offset", index + 1, message)
                    .excused_if(in_bytes)
                    .showing(expected, next),
            );
        }
        opening &= text.is_some_and(looks_special);
    }
}

/// Where a stop string ended the text, its end. The tokens after it may be kept, with offsets that stand still.
fn stop_offset(subject: &Subject) -> Option<i64> {
    let text = subject.choice.text.as_ref().filter(|_| subject.choice.stopped())?;
    Some(
        subject
            .list
            .rows
            .first()?
            .offset?
            .saturating_add(text.chars().count() as i64),
    )
}

/// An echo starts at 0. Otherwise, servers count from the start of either the prompt or the completion.
fn first_offset(subject: &Subject) -> Option<Finding> {
    let first = subject.list.rows.first()?.offset.filter(|&first| first != 0)?;
    let finding = Finding::error("offset", 0, "the first offset is not where the text starts");
    match subject.sent_prompt() {
        _ if first < 0 || (subject.choice.echoed && !counts::ignores_echo(subject)) => Some(finding.showing(0, first)),
        Some(Prompt::Text(prompt)) => {
            let length = prompt.chars().count();
            // A server may have counted a BOS token's text, or bytes.
            (first != length as i64).then(|| {
                finding
                    .excused_if(first > length as i64)
                    .showing(format!("0 or {length}"), first)
            })
        }
        _ => None,
    }
}

/// Servers step by the length of the token's string, or by that of its share of the text.
fn fits(step: usize, row: &Row, text: Option<&str>, opening: bool) -> bool {
    let Some(text) = text.filter(|text| !text.contains(REPLACEMENT)) else {
        return true;
    };
    let spelled = row
        .own
        .token
        .as_deref()
        .map(str::to_owned)
        .or_else(|| Some(format!("token_id:{}", row.own.id?)))
        .unwrap_or_default();
    let length = text.chars().count();
    // A split character may be counted at its first token or at its last.
    let split = spelled.contains("\\x") && spelled != text;
    step == length
        || step == spelled.chars().count()
        || (split && step.abs_diff(length) == 1)
        || (step == 0 && looks_special(text))
        || (opening && step + 1 == length && text.starts_with(' '))
}
