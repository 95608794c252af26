//! Is there an entry for every token, and is everything there that was asked for?

use super::subject::Subject;
use crate::audit::finding::{Finding, quoted};
use crate::audit::request::Request;
use crate::audit::spelling::REPLACEMENT;
use crate::reply::{Answer, Choice, Part, Prompt, Shape};

/// A character that the length limit cuts has at most this many tokens, which llama.cpp leaves out.
const TOKENS_OF_A_CUT_CHARACTER: usize = 3;

pub fn missing_lists(answer: &Answer, choice: &Choice, request: Option<&Request>) -> Vec<Finding> {
    let Some(request) = request.filter(|_| answer.error.is_none()) else {
        return Vec::new();
    };
    let generated = choice.text.as_ref().is_some_and(|text| !text.is_empty());
    let lacks_output =
        request.wants_output && generated && choice.output.as_ref().is_none_or(|list| list.rows.is_empty());
    let lacks_prompt = request.wants_prompt && answer.choices.iter().all(|choice| choice.prompt.is_none());
    let nothing_to_mislead = choice.lists().all(|(_, list)| list.rows.is_empty());
    let missing = [(lacks_output, "the generated tokens"), (lacks_prompt, "the prompt")];
    let findings = missing.into_iter().filter(|(lacks, _)| *lacks).map(|(_, part)| {
        Finding::error(
            "ignored-parameter",
            0,
            format!("asked for logprobs of {part}, the server gave none"),
        )
        .excused_if(nothing_to_mislead)
        .showing("an entry for each token", "no entries")
    });
    findings.collect()
}

pub fn against_request(subject: &Subject, findings: &mut Vec<Finding>) {
    let rows = subject.list.rows.len();
    if let Some(uneven) = &subject.list.uneven {
        let message = format!("`{}` is not as long as the tokens beside it", uneven.column);
        findings.push(
            Finding::error("count", uneven.tokens.min(uneven.length), message).showing(uneven.tokens, uneven.length),
        );
    }
    if ignores_echo(subject) {
        let expected = prompt_length(subject).map_or_else(|| "the prompt's".into(), |length| length.to_string());
        let first = subject
            .list
            .rows
            .first()
            .and_then(|row| row.own.token.as_deref())
            .unwrap_or_default();
        findings.push(
            Finding::error(
                "ignored-parameter",
                0,
                "asked to echo, the server gave no entries for the prompt",
            )
            .showing(
                format!("{expected} entries before the generated ones"),
                format!("{rows} in all, from {}", quoted(first)),
            ),
        );
    }
    // llama.cpp generates one token even when it is asked for none.
    let limit = subject
        .request
        .and_then(|request| request.max_tokens)
        .map(|limit| limit.max(1));
    if let Some(limit) = limit.filter(|&limit| !subject.starts_at_prompt() && rows > limit) {
        findings.push(
            Finding::error("count", limit, "there are more entries than the request allows").showing(limit, rows),
        );
    }
}

/// Whether an echo was asked for and the entries are those of the generated tokens alone.
pub fn ignores_echo(subject: &Subject) -> bool {
    let rows = &subject.list.rows;
    if subject.part != Part::Output
        || !subject.choice.echoed
        || rows.first().is_some_and(|row| row.own.logprob.is_none())
    {
        return false;
    }
    let generated = subject
        .answer
        .usage
        .completion
        .or(subject.request.and_then(|request| request.max_tokens));
    match (subject.sent_prompt(), &subject.choice.text) {
        (Some(Prompt::Text(prompt)), Some(text)) if !text.contains(prompt.trim()) && generated.is_none() => true,
        _ => generated.is_some_and(|generated| rows.len() <= generated),
    }
}

fn prompt_length(subject: &Subject) -> Option<usize> {
    let sent = match subject.sent_prompt() {
        Some(Prompt::Ids(ids)) => Some(ids.len()),
        _ => None,
    };
    let counted = subject
        .answer
        .usage
        .prompt
        .filter(|_| subject.answer.choices.len() == 1);
    sent.or(counted).or(subject.choice.prompt_ids.as_ref().map(Vec::len))
}

pub fn against_usage(subject: &Subject, findings: &mut Vec<Finding>) {
    if ignores_echo(subject) || subject.answer.cut || subject.answer.error.is_some() {
        return;
    }
    let Some((expected, rows)) = expected_and_actual(subject) else {
        return;
    };
    let (conventional, doubtful) = allowed_shortfall(subject);
    if rows > expected {
        findings.push(Finding::error("count", expected, "there are more entries than tokens").showing(expected, rows));
    } else if expected - rows > conventional {
        let finding = Finding::error("count", rows, "there are fewer entries than tokens").showing(expected, rows);
        findings.push(finding.excused_if(expected - rows <= conventional.saturating_add(doubtful)));
    }
}

/// A client that reads only the deltas of a stream must get every entry that its last event holds.
pub fn against_stream(subject: &Subject, findings: &mut Vec<Finding>) {
    let rows = &subject.list.rows;
    let Some(streamed) = &subject.choice.streamed_logprobs else {
        return;
    };
    if subject.part == Part::Output && streamed.len() != rows.len() {
        let pairs = streamed.iter().zip(rows);
        let alike = pairs.take_while(|(logprob, row)| **logprob == row.own.logprob).count();
        let message = "the stream's deltas hold another number of entries than its last event";
        findings.push(Finding::error("count", alike, message).showing(rows.len(), streamed.len()));
    }
}

/// Whether the list is one short of the prompt, as it is where a server hides the BOS token that it added.
pub fn may_hide_bos(subject: &Subject) -> bool {
    !matches!(subject.sent_prompt(), Some(Prompt::Ids(_)))
        && subject.part == Part::Output
        && subject.choice.echoed
        && expected_and_actual(subject).is_some_and(|(expected, rows)| expected == rows + 1)
}

fn expected_and_actual(subject: &Subject) -> Option<(usize, usize)> {
    let (answer, rows) = (subject.answer, subject.list.rows.len());
    if subject.part == Part::Prompt {
        // SGLang can be asked to score only the end of the prompt.
        let whole = subject.list.shape != Shape::Triples || subject.request.is_some_and(|request| request.wants_prompt);
        return prompt_length(subject)
            .filter(|&length| whole || rows > length)
            .map(|length| (length, rows));
    }
    let ids = Some(subject.choice.output_ids.len()).filter(|&ids| ids > 0);
    let generated = match answer.choices.len() {
        1 => answer.usage.completion.or(ids),
        _ => ids.or(subject
            .request
            .and_then(|request| request.max_tokens)
            .filter(|_| !subject.choice.stopped())),
    };
    if !subject.choice.echoed {
        return Some((generated?, rows));
    }
    let prompt = prompt_length(subject)?;
    // Asked for no new token, vLLM counts one all the same.
    let asked_for_none = subject
        .request
        .map_or(rows <= prompt && generated <= Some(1), |request| {
            request.max_tokens == Some(0)
        });
    Some((
        prompt.saturating_add(if asked_for_none && rows <= prompt {
            0
        } else {
            generated?
        }),
        rows,
    ))
}

/// How many tokens may lack an entry by some dialect's convention, and how many more for a reason that cannot be seen.
fn allowed_shortfall(subject: &Subject) -> (usize, usize) {
    let choice = subject.choice;
    if subject.part == Part::Prompt {
        return (0, 0);
    }
    if choice.counts_hidden_tokens {
        return (usize::MAX, 0);
    }
    // llama.cpp gives the tokens of one character a single entry.
    let continuation_bytes = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte & 0xc0 == 0x80).count();
    let merged: usize = subject
        .list
        .rows
        .iter()
        .filter(|_| !choice.lists_fragments)
        .filter_map(|row| row.own.bytes.as_deref())
        .map(continuation_bytes)
        .sum();
    let end_token = usize::from(choice.stopped());
    let text = choice.text.as_deref().unwrap_or_default();
    let cut_character = if text.ends_with(REPLACEMENT) {
        TOKENS_OF_A_CUT_CHARACTER
    } else {
        0
    };
    let stop_string = choice.stopped() && subject.request.is_none_or(|request| request.has_stop_strings);
    let doubtful = match subject.list.shape {
        _ if stop_string || choice.diverted => usize::MAX,
        // Tokens that a parser took out may be missing from any text, but fragments only from one that is not ASCII.
        Shape::Records if choice.lists_fragments && !text.is_ascii() => 0,
        Shape::Records => TOKENS_OF_A_CUT_CHARACTER,
        _ => usize::from(may_hide_bos(subject)),
    };
    (
        (merged + end_token + cut_character).saturating_add(subject.answer.usage.reasoning.unwrap_or(0)),
        doubtful,
    )
}
