//! Writes a reply's strings, bytes and offsets again from its ids.

use std::borrow::Cow;
use std::collections::HashSet;

use super::frames::Frames;
use super::spelling::{bytes_of, escaped};
use crate::detokenizer::{Detokenizer, Entry, Piece, SpecialTokens};
use crate::error::{Error, Result};
use crate::json::Json;
use crate::reply::{Answer, Choice, List, Part, Row, Score, Shape, is_gemini_list};
use crate::vocabulary::Vocabulary;

pub fn rewrite(frames: &Frames, answers: &[Answer], vocabulary: &Vocabulary) -> Result<Vec<u8>> {
    let mut values = Vec::new();
    let framing = frames.for_each(&mut |value| {
        values.push(value.clone());
        Ok(())
    })?;
    let mut any_ids = false;
    for choice in answers.iter().flat_map(|answer| &answer.choices) {
        for (part, list) in choice.lists() {
            if is_gemini_list(list) {
                return Err(Error::Layout(
                    "a reply of Gemini can be audited, but not repaired".to_owned(),
                ));
            }
            let mut writer = Writer::new(choice, part, list, vocabulary)?;
            for (index, row) in list.rows.iter().enumerate() {
                any_ids |= row.top.iter().chain([&row.own]).any(|score| score.id.is_some());
                if let Some(holder) = holder(&mut values, row) {
                    writer.write(holder, index, row)?;
                }
            }
        }
    }
    if any_ids {
        Ok(framing.write(values))
    } else {
        Err(Error::NoIds)
    }
}

/// The choice, or the bare reply, that a row was read from.
fn holder<'a>(frames: &'a mut [Json], row: &Row) -> Option<&'a mut Json> {
    let frame = frames.get_mut(row.origin.frame as usize)?;
    let body = if frame["response"]["body"].is_null() {
        frame
    } else {
        at(frame, "response.body")?
    };
    match row.origin.slot {
        Some(slot) => nth(at(body, "choices")?, slot as usize),
        None => Some(body),
    }
}

struct Writer<'a> {
    choice: &'a Choice,
    part: Part,
    list: &'a List,
    vocabulary: &'a Vocabulary,
    state: Detokenizer,
    offset: i64,
}

impl<'a> Writer<'a> {
    fn new(choice: &'a Choice, part: Part, list: &'a List, vocabulary: &'a Vocabulary) -> Result<Self> {
        let from_start = part == Part::Prompt || choice.echoed;
        let state = match choice.prompt_ids.as_deref() {
            Some(prompt @ [_, ..]) if !from_start => Detokenizer::start(vocabulary, prompt, SpecialTokens::Show)?.0,
            _ => Detokenizer::new(SpecialTokens::Show, from_start),
        };
        let offset = list
            .rows
            .first()
            .and_then(|row| row.offset)
            .filter(|_| !from_start)
            .unwrap_or(0);
        Ok(Self {
            choice,
            part,
            list,
            vocabulary,
            state,
            offset,
        })
    }

    fn write(&mut self, holder: &mut Json, index: usize, row: &Row) -> Result<()> {
        let top = self.alternatives(index, row);
        let pieces: Vec<Option<Piece>> = top
            .iter()
            .map(|score| Some(self.state.peek(self.vocabulary, score.id?)))
            .collect();
        let own = self.advance(row)?.map(|entry| entry.token);
        let position = row.origin.position as usize;
        match self.list.shape {
            Shape::Columns => self.write_columns(holder, row, own.as_ref(), top, &pieces),
            Shape::Records => at(holder, self.list.field)
                .and_then(|list| write_record(nth(list, position)?, row, own.as_ref(), &pieces)),
            Shape::IdMaps => at(holder, self.list.field).and_then(|list| write_id_map(nth(list, position)?, &pieces)),
            Shape::Triples => {
                at(holder, "meta_info").and_then(|meta| write_triples(meta, self.list.field, position, own, &pieces))
            }
        };
        Ok(())
    }

    /// An echo's map by text has lost keys that the same position's map by id still holds.
    fn alternatives<'r>(&self, index: usize, row: &'r Row) -> &'r [Score]
    where
        'a: 'r,
    {
        let echoes = self.part == Part::Output && self.choice.echoed && self.list.shape == Shape::Columns;
        let by_id = self
            .choice
            .prompt
            .as_ref()
            .filter(|_| echoes)
            .and_then(|prompt| prompt.rows.get(index));
        by_id
            .filter(|by_id| by_id.top.len() >= row.top.len())
            .map_or(&row.top, |by_id| &by_id.top)
    }

    fn advance(&mut self, row: &Row) -> Result<Option<Entry<'a>>> {
        let Some(id) = row.own.id else {
            self.state = Detokenizer::new(SpecialTokens::Show, false);
            return Ok(None);
        };
        self.state.push(self.vocabulary, id, &[]).map(Some)
    }

    fn write_columns(
        &mut self,
        holder: &mut Json,
        row: &Row,
        own: Option<&Piece>,
        top: &[Score],
        pieces: &[Option<Piece>],
    ) -> Option<()> {
        let (token, map) = (key(own, &row.own), keyed_alternatives(row, own, top, pieces));
        let logprobs = at(holder, "logprobs")?;
        let mut set = |column, value| {
            at(logprobs, column)
                .and_then(|column| nth(column, row.origin.position as usize))
                .map(|slot| *slot = value)
        };
        if !map.is_empty() {
            set("top_logprobs", Json::Map(map));
        }
        if row.offset.is_some() {
            set("text_offset", Json::Int(self.offset));
        }
        let shown = own.is_none_or(|own| {
            !self.vocabulary.is_special(own.id)
                || self.choice.text.as_ref().is_some_and(|text| text.contains(&*own.text))
        });
        let length = own.map_or_else(|| token.chars().count(), |own| own.text.chars().count());
        self.offset = self.offset.saturating_add(if shown { length as i64 } else { 0 });
        set("tokens", Json::Text(token))
    }
}

/// A token's own bytes as text, which unlike its text in context tells fragments apart.
fn key(piece: Option<&Piece>, score: &Score) -> String {
    piece.map_or_else(
        || score.token.as_deref().unwrap_or_default().to_owned(),
        |piece| escaped(piece.bytes, "bytes:"),
    )
}

/// The actual token keeps a key that two tokens share. The other is spelled by its id, or dropped if it has none.
fn keyed_alternatives(row: &Row, own: Option<&Piece>, top: &[Score], pieces: &[Option<Piece>]) -> Vec<(String, Json)> {
    let own_key = key(own, &row.own);
    let mut taken = HashSet::from([own_key.clone()]);
    let entries = top.iter().zip(pieces).filter_map(|(score, piece)| {
        if score
            .id
            .map_or(score.token == row.own.token, |id| Some(id) == row.own.id)
        {
            return Some((own_key.clone(), row.own.logprob));
        }
        let key = key(piece.as_ref(), score);
        let is_free = taken.insert(key.clone());
        Some((
            if is_free {
                key
            } else {
                format!("token_id:{}", score.id?)
            },
            score.logprob,
        ))
    });
    entries.map(|(key, logprob)| (key, number(logprob))).collect()
}

fn write_record(record: &mut Json, row: &Row, own: Option<&Piece>, pieces: &[Option<Piece>]) -> Option<()> {
    // llama.cpp gives a whole character to the entry of its last token, and leaves out the ids of the others.
    let claimed = row
        .own
        .bytes
        .as_deref()
        .map(Cow::from)
        .or_else(|| row.own.token.as_deref().map(bytes_of))
        .unwrap_or_default();
    let merged = |own: &&Piece| own.text.starts_with(char::REPLACEMENT_CHARACTER) && claimed.ends_with(own.bytes);
    if let Some(own) = own.filter(|own| !merged(own)) {
        respell(record, own);
    }
    let top = at(
        record,
        if record["top_logprobs"].is_null() {
            "top_probs"
        } else {
            "top_logprobs"
        },
    )?;
    for (place, (piece, score)) in pieces.iter().zip(&row.top).enumerate() {
        let is_own = score.id.is_none() && score.logprob == row.own.logprob && score.token == row.own.token;
        if let Some(piece) = piece.as_ref().or(own.filter(|_| is_own)) {
            respell(nth(top, place)?, piece);
        }
    }
    Some(())
}

fn respell(record: &mut Json, piece: &Piece) {
    let bytes = piece
        .bytes
        .iter()
        .map(|&byte| Json::Int(byte.into()))
        .collect::<Vec<_>>();
    for (key, value) in [
        ("token", Json::Text(escaped(piece.bytes, ""))),
        ("bytes", Json::List(bytes)),
    ] {
        if let Some(slot) = at(record, key) {
            *slot = value;
        }
    }
}

fn write_id_map(map: &mut Json, pieces: &[Option<Piece>]) -> Option<()> {
    let Json::Map(entries) = map else { return None };
    for ((_, entry), piece) in entries.iter_mut().zip(pieces) {
        *at(entry, "decoded_token")? = text(piece.as_ref()?);
    }
    Some(())
}

fn write_triples(
    meta: &mut Json,
    field: &str,
    position: usize,
    own: Option<Piece>,
    pieces: &[Option<Piece>],
) -> Option<()> {
    *nth(nth(at(meta, field)?, position)?, 2)? = text(&own?);
    let top = nth(at(meta, &field.replace("_token_", "_top_"))?, position)?;
    for (place, piece) in pieces.iter().enumerate() {
        *nth(nth(top, place)?, 2)? = text(piece.as_ref()?);
    }
    Some(())
}

fn text(piece: &Piece) -> Json {
    Json::Text(piece.text.to_string())
}

fn number(logprob: Option<f64>) -> Json {
    logprob.map_or(Json::Null, Json::Float)
}

/// The value at a path of keys joined by dots.
fn at<'a>(value: &'a mut Json, path: &str) -> Option<&'a mut Json> {
    path.split('.').try_fold(value, Json::get_mut)
}

fn nth(value: &mut Json, index: usize) -> Option<&mut Json> {
    value.items_mut().get_mut(index)
}
