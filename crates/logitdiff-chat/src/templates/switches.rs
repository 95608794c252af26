//! Finds a template's own switches by trying each name in its statements. So a new family needs no list.

use std::collections::BTreeSet;

use logitdiff_files::Result;
use serde_json::Value;

use crate::conversation::Conversation;
use crate::sides::Sides;

const MOST_CONVERSATIONS: usize = 8;
/// Each name costs a few renderings. Real templates have under a hundred.
const MOST_NAMES: usize = 200;
/// transformers and Jinja give these.
const GIVEN_NAMES: [&str; 9] = [
    "messages",
    "tools",
    "documents",
    "add_generation_prompt",
    "continue_final_message",
    "strftime_now",
    "raise_exception",
    "namespace",
    "range",
];

/// For each switch, the first of `plain` that it changes, with either value.
pub fn with_switches(sides: &Sides, plain: &[Conversation]) -> Result<Vec<Conversation>> {
    let (renderer, mut found) = (sides.renderer(), Vec::new());
    for name in names_in_statements(renderer.source(&plain[0]))
        .into_iter()
        .take(MOST_NAMES)
    {
        for conversation in plain {
            let switched = values_for(name).map(|value| conversation.with_switch(name, value));
            let (Ok(off), Ok(on)) = (renderer.render(&switched[0])?, renderer.render(&switched[1])?) else {
                break;
            };
            // A variable that is meant for text prints its value.
            let prints_it = on.matches("True").count() > off.matches("True").count();
            if off != on && !prints_it {
                found.extend(switched);
                break;
            }
        }
    }
    // Those about thinking are the ones that clients set.
    found.sort_by_key(|own| {
        !own.switches
            .keys()
            .any(|name| name.contains("think") || name.contains("reason"))
    });
    found.truncate(MOST_CONVERSATIONS);
    Ok(found)
}

fn values_for(name: &str) -> [Value; 2] {
    match name.contains("effort") {
        true => ["low".into(), "high".into()],
        false => [false.into(), true.into()],
    }
}

fn names_in_statements(template: &str) -> BTreeSet<&str> {
    let statements = template.split("{%").skip(1).filter_map(|rest| rest.split("%}").next());
    // Quotes and dots stay on a word, which keeps strings and attributes out.
    let is_in_a_word = |character: char| character.is_ascii_alphanumeric() || "_.'\"".contains(character);
    let words = statements.flat_map(|statement| statement.split(|character| !is_in_a_word(character)));
    let is_name = |word: &&str| {
        word.len() > 3
            && word
                .chars()
                .all(|character| character.is_ascii_lowercase() || character == '_')
    };
    words
        .filter(is_name)
        .filter(|word| !GIVEN_NAMES.contains(word) && !word.ends_with("_token"))
        .collect()
}
