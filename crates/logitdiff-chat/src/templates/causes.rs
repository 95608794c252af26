//! Names the cause of a difference between two prompts.
//!
//! The surest way comes first: the reference is given a changed request, and if it then writes the candidate's prompt,
//! that change is the cause. Otherwise the difference itself is described.

use logitdiff_core::internal::wording::count;
use logitdiff_files::Result;
use serde_json::json;

use super::comparison::{Comparer, Difference};
use super::simpler::trimmed;
use crate::conversation::{Content, Conversation, Ending, Role};
use crate::excerpt::{differing_parts, excerpts, quoted};
use crate::outcome::{Finding, Pattern};
use crate::samples::{QUESTION, REASONING};
use crate::server::Prompt;
use crate::sides::Sides;

const TEMPLATE: &str = "the template that is in use, and what the request goes through before it";
const ENDS: &str = "add_bos_token and add_eos_token, and whether the template writes that token too";

pub fn finding(comparer: &Comparer, conversation: &Conversation, difference: &Difference) -> Result<Finding> {
    let (sides, noun) = (comparer.sides, comparer.sides.noun());
    let evidence = format!("The shortest conversation that shows it: {}.", conversation.describe());
    let of_template = |clause: &str| Finding::new(Pattern::Template, format!("the {noun} {clause}"), TEMPLATE);
    let finding = match difference {
        Difference::Texts([wanted, got]) => {
            let finding = match replayed(comparer, conversation, &Prompt::Text(got.clone()))? {
                Some(clause) => of_template(&clause),
                None => at_the_ends(sides, wanted, got)
                    .unwrap_or_else(|| of_template(&described(sides, conversation, wanted, got))),
            };
            finding.showing(evidence, excerpts(wanted, got))
        }
        Difference::Counts([wanted, got]) => {
            let has_bos = sides.reference.templates.variables.contains_key("bos_token");
            let is_plainest = *conversation == Conversation::of_question(QUESTION);
            let more = if got > wanted { "more" } else { "fewer" };
            let clause = format!(
                "reads {} {more} than the model's template gives",
                count(got.abs_diff(*wanted), "token")
            );
            let finding = match replayed(comparer, conversation, &Prompt::Count(*got))? {
                None if has_bos && is_plainest && got.abs_diff(*wanted) == 1 => Finding::new(
                    Pattern::SpecialTokens,
                    format!("the {noun} {clause}, as when a BOS is doubled or lost"),
                    ENDS,
                ),
                Some(cause) => of_template(&format!("{clause}, as if it {cause}")),
                None => of_template(&clause),
            };
            finding.showing(evidence, [wanted, got].map(|&number| count(number, "token")))
        }
        Difference::Ids => Finding {
            evidence: Some(evidence),
            ..Finding::new(
                Pattern::Tokens,
                format!("the {noun} makes other ids of the right prompt"),
                "how its chat route tokenises",
            )
        },
        Difference::Fails(words) => Finding {
            evidence: Some(format!("{evidence} For that, {words}.")),
            ..of_template("refuses a conversation that the model's template takes")
        },
    };
    Ok(Finding {
        request: Some(conversation.body(&json!({}))),
        ..finding
    })
}

/// Each clause follows "the server".
fn replayed(comparer: &Comparer, conversation: &Conversation, got: &Prompt) -> Result<Option<String>> {
    let closed = conversation.with(|own| own.ending = Ending::Closed);
    let without = |is_dropped: fn(&Role) -> bool| {
        conversation.with(|own| own.messages.retain(|message| !is_dropped(&message.role)))
    };
    let mut changes = match conversation.ending {
        Ending::Prefill => vec![
            (
                closed,
                "ends a prefilled answer, where the model should go on with it".to_owned(),
            ),
            (
                conversation.with(|own| own.ending = Ending::NewTurn),
                "starts a new turn after a prefilled answer".to_owned(),
            ),
        ],
        _ => vec![(
            closed,
            "leaves out the generation prompt, which opens the assistant's turn".to_owned(),
        )],
    };
    let fixed = [
        (
            trimmed(conversation),
            "trims the content of messages, and the model's template does not",
        ),
        (without(|role| *role == Role::System), "drops the system message"),
        (
            without(|role| matches!(role, Role::Tool(_))),
            "drops the results of calls",
        ),
        (
            conversation.with(|own| own.tools.clear()),
            "leaves the tools out of the prompt",
        ),
        (
            conversation.with_each_message(|message| message.reasoning = None),
            "drops reasoning that the model's template keeps",
        ),
        (
            conversation.with_each_message(|message| message.calls.clear()),
            "drops the assistant's calls",
        ),
        (
            conversation.with(|own| {
                own.messages
                    .retain(|message| message.content != Content::Text(String::new()))
            }),
            "drops empty messages",
        ),
    ];
    changes.extend(fixed.map(|(changed, clause)| (changed, clause.to_owned())));
    for name in conversation.switches.keys() {
        changes.push((
            conversation.with(|own| own.switches.clear()),
            format!("ignores the switch {name}"),
        ));
    }
    for name in ["enable_thinking", "thinking"]
        .into_iter()
        .filter(|name| !conversation.switches.contains_key(*name))
    {
        for value in [false, true] {
            let switched = conversation.with_switch(name, value);
            changes.push((switched, format!("sets {name}={value} where a request does not say")));
        }
    }
    for (changed, clause) in changes {
        if changed != *conversation && comparer.agreement(&changed, got)?.is_some() {
            return Ok(Some(clause));
        }
    }
    Ok(None)
}

/// A BOS or an EOS too many or too few.
fn at_the_ends(sides: &Sides, wanted: &str, got: &str) -> Option<Finding> {
    let variables = &sides.reference.templates.variables;
    let is_named = |text: &str| {
        ["bos_token", "eos_token"]
            .iter()
            .any(|name| variables.get(*name).is_some_and(|own| own == text))
    };
    let is_added = |text: &str| sides.data.added().any(|(_, own)| own == text.trim());
    let clause = if let Some(token) = got.strip_suffix(wanted).filter(|text| is_added(text)) {
        match wanted.starts_with(token.trim()) {
            true => format!("doubles the BOS, {}", quoted(token)),
            false => format!(
                "puts {} before the prompt, and the model's template does not",
                quoted(token)
            ),
        }
    } else if let Some(token) = wanted.strip_suffix(got).filter(|text| is_added(text)) {
        format!("leaves out the BOS, {}", quoted(token))
    } else {
        let token = got.strip_prefix(wanted).filter(|text| is_named(text))?;
        format!(
            "puts {} after the prompt, and the model's template does not",
            quoted(token)
        )
    };
    Some(Finding::new(
        Pattern::SpecialTokens,
        format!("the {} {clause}", sides.noun()),
        ENDS,
    ))
}

fn described(sides: &Sides, conversation: &Conversation, wanted: &str, got: &str) -> String {
    let [lost, added] = differing_parts(wanted, got);
    let without_spaces = |text: &str| Vec::from_iter(text.chars().filter(|character| !character.is_whitespace()));
    let sorted = |text: &str| {
        let mut characters = without_spaces(text);
        characters.sort_unstable();
        characters
    };
    let gains = |word: &str| got.matches(word).count() > wanted.matches(word).count();
    let is_plainest = *conversation == Conversation::of_question(QUESTION);
    let lacks_a_marker = sides
        .data
        .added()
        .any(|(_, text)| wanted.contains(text) && !got.contains(text));
    let clause = if without_spaces(wanted) == without_spaces(got) {
        let is_padded = trimmed(conversation) != *conversation;
        match (is_padded, got.len() < wanted.len()) {
            (true, true) => "trims the content of messages, and the model's template does not",
            (true, false) => "keeps the padding of content, and the model's template trims it",
            _ => "writes other spaces or line breaks than the model's template",
        }
    } else if sorted(wanted) == sorted(got) && !conversation.tools.is_empty() {
        if conversation.has_calls() {
            "reorders the keys of a call's arguments"
        } else {
            "reorders the keys of tools"
        }
    } else if gains(REASONING) {
        "keeps earlier turns' reasoning in the prompt, and the model's template drops it"
    } else if gains("'type': 'text'") || gains(r#""type": "text""#) || gains(r#""type":"text""#) {
        "prints a list of parts into the prompt, in place of its text"
    } else if ["\\u00", "&lt;", "&amp;", "\\\""].into_iter().any(gains) {
        "escapes characters that the model's template writes as they are"
    } else if is_plainest && added.is_empty() && lost.to_lowercase().contains("system") {
        "leaves out the system message that the model's template writes by default"
    } else if added.is_empty() {
        return format!("leaves out {}", quoted(&lost));
    } else if lost.is_empty() {
        return format!("adds {}", quoted(&added));
    } else if is_plainest && (lacks_a_marker || lost.contains(QUESTION)) {
        "uses another chat template than the model's"
    } else {
        return format!(
            "writes {} where the model's template writes {}",
            quoted(&added),
            quoted(&lost)
        );
    };
    clause.to_owned()
}
