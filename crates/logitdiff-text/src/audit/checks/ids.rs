//! Do the entries have the ids that were sent, and do their strings say what those ids say?

use super::counts;
use super::strings::spells_fragment;
use super::subject::{Subject, claimed_bytes};
use crate::audit::finding::{Finding, quoted};
use crate::audit::spelling::{REPLACEMENT, bytes_of, escaped, is_ambiguous, looks_special, misspelled};
use crate::reply::{Prompt, Row, Score, Shape};
use crate::utf8::Pending;
use crate::vocabulary::Vocabulary;
use crate::vocabulary::{Content, Place};

pub fn against_prompt(subject: &Subject, findings: &mut Vec<Finding>) {
    let rows = &subject.list.rows;
    let sent = match subject.sent_prompt() {
        Some(Prompt::Ids(ids)) => Some(&ids[..]),
        _ => None,
    };
    if !subject.starts_at_prompt() || counts::ignores_echo(subject) {
        return;
    }
    if let Some(finding) = doubled_bos(subject, sent) {
        return findings.push(finding);
    }
    let from_start =
        subject.list.shape != Shape::Triples || subject.request.is_some_and(|request| request.wants_prompt);
    let expected = sent
        .or(subject.choice.prompt_ids.as_deref())
        .filter(|_| from_start)
        .unwrap_or_default();
    // A map by id holds the prompt's token whatever its rank.
    let holds = |row: &Row, id| match subject.list.shape {
        Shape::IdMaps => row.top.is_empty() || row.top.iter().any(|score| score.id == Some(id)),
        _ => row.own.id.is_none_or(|own| own == id),
    };
    for (index, (row, &id)) in rows
        .iter()
        .zip(expected)
        .enumerate()
        .filter(|(_, (row, id))| !holds(row, **id))
    {
        let actual = row
            .own
            .id
            .filter(|&own| own != id)
            .map_or_else(|| "other ids".into(), |own| format!("id {own}"));
        let finding = Finding::error("wrong-token", index, "an entry scores another token than the prompt's");
        findings.push(finding.showing(format!("id {id}"), actual));
    }
}

fn doubled_bos(subject: &Subject, sent: Option<&[u32]>) -> Option<Finding> {
    let [first, second, ..] = &subject.list.rows[..] else {
        return None;
    };
    let ids = subject
        .choice
        .prompt_ids
        .as_deref()
        .and_then(|ids| ids.first().zip(ids.get(1)));
    let ids = ids.or(first.own.id.as_ref().zip(second.own.id.as_ref()));
    let repeated = ids.map_or(
        first.own.token.is_some() && first.own.token == second.own.token,
        |(one, other)| one == other,
    );
    let special = second.own.token.as_deref().is_some_and(looks_special)
        || subject
            .vocabulary
            .zip(ids)
            .is_some_and(|(vocabulary, (&id, _))| vocabulary.is_special(id));
    let sent_once = sent.map(|sent| sent.first() != sent.get(1));
    (repeated && sent_once.unwrap_or(special)).then(|| {
        let name = second
            .own
            .token
            .as_deref()
            .map_or_else(|| "the first id".into(), quoted);
        let finding = Finding::error("doubled-bos", 1, "the prompt's first token stands twice");
        // A prompt given as text may itself have begun with it.
        finding
            .excused_if(sent_once.is_none())
            .showing(format!("{name} once"), "twice")
    })
}

pub fn against_strings(subject: &Subject, findings: &mut Vec<Finding>) {
    let Some(vocabulary) = subject.vocabulary else { return };
    let mut context = Context {
        vocabulary,
        opening: true,
        pending: None,
    };
    for (index, row) in subject.list.rows.iter().enumerate() {
        // llama.cpp gives an entry the text that was sent with it, and holds back what could start a stop string.
        let held_back = subject.list.shape == Shape::Records && subject.has_stop_strings();
        let own = context
            .mismatch(index, &row.own)
            .map(|finding| finding.excused_if(held_back));
        findings.extend(
            row.top
                .iter()
                .find_map(|score| context.mismatch(index, score))
                .filter(|_| own.is_none() || held_back),
        );
        findings.extend(own);
        let bytes = row.own.id.and_then(|id| vocabulary.bytes(id));
        let special = row
            .own
            .id
            .map_or(index == 0 && row.own.logprob.is_none(), |id| vocabulary.is_special(id));
        // An entry that stands for several tokens says nothing of the ids before its own.
        let merged = row
            .own
            .bytes
            .as_ref()
            .zip(bytes)
            .is_some_and(|(claimed, own)| claimed.len() > own.len());
        let starts_character = bytes.and_then(<[u8]>::first).is_some_and(|byte| byte & 0xc0 != 0x80);
        let before = context
            .pending
            .or(starts_character.then(Pending::default))
            .filter(|_| !merged);
        context.pending = before.zip(bytes).map(|(pending, bytes)| pending.then(bytes).1);
        context.opening &= special;
    }
}

struct Context<'a> {
    vocabulary: &'a Vocabulary,
    /// Only special tokens have come so far, so a leading space may have been dropped.
    opening: bool,
    /// The unfinished character before this position, if the tokens before it are known.
    pending: Option<Pending>,
}

impl Context<'_> {
    fn mismatch(&self, index: usize, score: &Score) -> Option<Finding> {
        let id = score.id?;
        let claimed = claimed_bytes(score)?;
        let shown = escaped(&claimed, "");
        let Some(own) = self.vocabulary.bytes(id) else {
            // Models pad their vocabularies with ids that have no text.
            let finding = Finding::error("ids", index, format!("id {id} is not in this tokenizer"));
            return (!is_ambiguous(&shown)).then(|| finding.showing("no text", quoted(&shown)));
        };
        let agrees = *claimed == *own
            || (claimed.is_empty() && self.vocabulary.is_special(id))
            || (self.opening && self.vocabulary.content(id, Place::Opening).map(Content::bytes) == Some(&claimed))
            || claimed
                .strip_suffix(own)
                .is_some_and(|merged| str::from_utf8(merged).is_err())
            || self.reads_in_context(own, &shown);
        (!agrees).then(|| {
            misspelled(
                "ids",
                index,
                &format!("the text given for id {id} is not that id's"),
                own,
                &shown,
            )
        })
    }

    /// Whether `shown` is how `own` reads when a character is split just before, in or after it.
    fn reads_in_context(&self, own: &[u8], shown: &str) -> bool {
        if let Ok(text) = str::from_utf8(own) {
            let after_broken_character = self.pending.is_none_or(|pending| !pending.is_empty());
            return after_broken_character
                && (shown.trim_start_matches(REPLACEMENT) == text || (shown.is_empty() && self.pending.is_some()));
        }
        let completed = self
            .pending
            .map(|pending| pending.then(own).0)
            .filter(|text| !text.is_empty() && !text.contains(REPLACEMENT));
        let gives_character = !is_ambiguous(shown) && *bytes_of(shown) == *shown.as_bytes() && !shown.is_ascii();
        match completed {
            Some(text) if gives_character => shown.ends_with(&*text) || text.ends_with(shown),
            _ => spells_fragment(shown, own),
        }
    }
}
