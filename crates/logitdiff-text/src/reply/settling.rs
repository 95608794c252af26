//! What can only be told of a reply once all of its events are together.

use super::gemini::is_gemini_list;
use super::latin1;
use super::model::{Answer, List, Shape};

pub fn settle(answer: &mut Answer) {
    for choice in &mut answer.choices {
        let Some(list) = &mut choice.output else { continue };
        if list.may_be_latin1 {
            latin1::read_fragments(list, choice.text.as_deref());
        }
        if list.shape == Shape::Records && !is_gemini_list(list) {
            unscore_drafted(list);
        }
    }
}

/// With speculative decoding, llama.cpp gives a drafted token the logprob 0 and no alternatives. A token that really is
/// certain has alternatives like any other, and llama.cpp, which gives both ids and text, never scores without them.
fn unscore_drafted(list: &mut List) {
    let has_alternatives = list.rows.iter().any(|row| !row.top.is_empty());
    for row in &mut list.rows {
        let is_llama_cpp = row.own.id.is_some() && row.own.token.is_some();
        if row.own.logprob == Some(0.0) && row.top.is_empty() && (has_alternatives || is_llama_cpp) {
            (row.own.logprob, row.is_drafted) = (None, true);
        }
    }
}
