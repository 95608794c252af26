//! Works out whether a reply echoes its prompt, and gives its entries the ids that it or its request holds elsewhere.

use super::request::Request;
use crate::reply::{Answer, Choice, List, PLACEHOLDER_ID, Prompt, Row, Score, Shape, Usage};

pub fn tokens(answers: &mut [Answer], request: Option<&Request>) {
    for answer in answers {
        for choice in &mut answer.choices {
            choice.echoed = request.map_or_else(|| looks_echoed(choice, answer.usage), |request| request.echo);
            let sent = match request.and_then(|request| request.prompt_of(choice)) {
                Some(Prompt::Ids(ids)) => Some(ids.clone()),
                _ => None,
            };
            // No tokenizer knows what a placeholder stands for.
            choice.prompt_ids.take_if(|ids| ids.contains(&PLACEHOLDER_ID));
            let ids = choice.prompt_ids.clone().or(sent);
            identify_prompt(choice, ids.as_deref());
            identify_output(choice, ids);
        }
    }
}

fn looks_echoed(choice: &Choice, usage: Usage) -> bool {
    let Some(list @ List { rows, shape, .. }) = &choice.output else {
        return false;
    };
    let counts_prompt = usage.prompt.zip(usage.completion).is_some_and(|(prompt, completion)| {
        rows.len() > completion && (rows.len() == prompt.saturating_add(completion) || rows.len() == prompt)
    });
    *shape != Shape::Triples && (counts_prompt || list.starts_unscored())
}

/// A map by id does not say which of its entries is the prompt's token.
fn identify_prompt(choice: &mut Choice, ids: Option<&[u32]>) {
    let Some(list) = choice.prompt.as_mut().filter(|list| list.shape == Shape::IdMaps) else {
        return;
    };
    let ids = ids.filter(|ids| ids.len() == list.rows.len());
    let echo = choice
        .output
        .as_ref()
        .filter(|_| choice.echoed)
        .map_or(&[][..], |echo| &echo.rows);
    for (index, row) in list.rows.iter_mut().enumerate() {
        let id = ids.map(|ids| ids[index]).or_else(|| actual_token(row, echo.get(index)));
        let listed = row.top.iter().find(|score| id.is_some() && score.id == id);
        row.own = listed.cloned().unwrap_or(Score { id, ..Score::default() });
    }
}

/// The only entry there is, the one ranked below all that were asked for, or the one with the echo's value.
fn actual_token(row: &Row, echo: Option<&Row>) -> Option<u32> {
    let only = |wanted: &dyn Fn(&Score) -> bool| {
        let mut matches = row.top.iter().filter(|score| wanted(score));
        matches.next().filter(|_| matches.next().is_none())?.id
    };
    only(&|_| true)
        .or_else(|| only(&|score| score.rank.is_some_and(|rank| rank.get() as usize > row.top.len())))
        .or_else(|| only(&|score| echo.is_some_and(|echo| echo.own.logprob == score.logprob)))
}

fn identify_output(choice: &mut Choice, prompt_ids: Option<Vec<u32>>) {
    let Some(list) = &mut choice.output else { return };
    let mut ids: Vec<Option<u32>> = match (&prompt_ids, &choice.prompt) {
        _ if !choice.echoed => Vec::new(),
        (Some(ids), _) => ids.iter().copied().map(Some).collect(),
        (None, Some(prompt)) => prompt.rows.iter().map(|row| row.own.id).collect(),
        (None, None) => vec![None; list.rows.len().saturating_sub(choice.output_ids.len())],
    };
    let generated = list.rows.len().checked_sub(ids.len());
    if generated == Some(choice.output_ids.len()) {
        ids.extend(choice.output_ids.iter().copied().map(Some));
    }
    // An echo that is short, or that has no unscored first entry, cannot be lined up with the prompt.
    if generated.is_some() && (!choice.echoed || list.rows.first().is_some_and(|row| row.own.logprob.is_none())) {
        for (row, id) in list.rows.iter_mut().zip(ids) {
            row.own.id = row.own.id.or(id);
        }
    }
}
