//! Puts the events of a stream together.

use super::model::{Answer, Choice, List, Usage};

/// Adds what a later event says.
pub fn add_event(answer: &mut Answer, event: Answer) {
    answer.id = event.id;
    answer.model = answer.model.take().or(event.model);
    answer.error = answer.error.take().or(event.error);
    answer.usage = latest(answer.usage, event.usage);
    for choice in event.choices {
        add_choice(answer, choice);
    }
}

pub fn add_choice(answer: &mut Answer, choice: Choice) {
    match answer
        .choices
        .binary_search_by_key(&choice.index, |earlier| earlier.index)
    {
        Ok(place) => continue_choice(&mut answer.choices[place], choice),
        Err(place) => answer.choices.insert(place, choice),
    }
}

fn continue_choice(choice: &mut Choice, later: Choice) {
    if later.is_cumulative {
        choice.text = None;
        // A last event without logprobs must not wipe out those that came before it.
        choice.output.take_if(|_| later.output.is_some());
    }
    if let Some(text) = later.text {
        choice.text.get_or_insert_default().push_str(&text);
    }
    choice.diverted |= later.diverted;
    choice.counts_hidden_tokens |= later.counts_hidden_tokens;
    choice.lists_fragments |= later.lists_fragments;
    choice.finish_reason = later.finish_reason.or(choice.finish_reason.take());
    choice.goes_on &= later.goes_on;
    choice.aborted = choice.aborted.take().or(later.aborted);
    choice.usage = latest(choice.usage, later.usage);
    choice.output_ids.extend(later.output_ids);
    choice.prompt_ids = choice.prompt_ids.take().or(later.prompt_ids);
    choice.prompt = choice.prompt.take().or(later.prompt);
    match (&mut choice.output, later.output) {
        (Some(list), Some(more)) => continue_list(list, more),
        (none @ None, more) => *none = more,
        (Some(_), None) => {}
    }
}

fn continue_list(list: &mut List, more: List) {
    if let (None, Some(mut uneven)) = (&list.uneven, more.uneven) {
        uneven.tokens += list.rows.len();
        uneven.length += list.rows.len();
        list.uneven = Some(uneven);
    }
    list.may_be_latin1 |= more.may_be_latin1;
    list.rows.extend(more.rows);
}

fn latest(earlier: Usage, later: Usage) -> Usage {
    Usage {
        prompt: later.prompt.or(earlier.prompt),
        completion: later.completion.or(earlier.completion),
        reasoning: later.reasoning.or(earlier.reasoning),
        timed: later.timed.or(earlier.timed),
    }
}
