//! Runs in JSON: records on lines, in arrays or pretty-printed, and server-sent events.

use logitdiff_text::json::Json;
use logitdiff_text::reply::Event;

use super::assemble::names;
use super::contents::{Contents, Place};
use super::lines;
use super::options::ReadOptions;
use super::replies::{self, Prompts, Replies};
use logitdiff_files::json::{Scanner, for_each_event, is_between_records, line_at, numbers};
use logitdiff_files::storage::Source;
use logitdiff_files::tensor::{Dtype, Tensors};
use logitdiff_files::{Error, Result};

struct Reader<'a> {
    select: Option<&'a str>,
    contents: Contents,
    replies: Replies<'a>,
}

pub fn parse(source: &Source, options: &ReadOptions, prompts: &Prompts) -> Result<Contents> {
    let select = options.select.as_deref();
    let mut reader = Reader {
        select,
        contents: Contents::new("JSON"),
        replies: Replies::new(prompts),
    };
    let mut scanner = Scanner::new(source);
    while scanner.skip_while(is_between_records)?.is_some() {
        match numbers::opening(&mut scanner)? {
            (1, b'{' | b']') => scanner.items(*b"[]", |scanner| reader.record(scanner))?,
            (0, _) => reader.record(&mut scanner)?,
            (depth, _) => reader.bare_logits(&mut scanner, depth)?,
        }
    }
    reader.flush_replies()?;
    Ok(reader.contents)
}

impl Reader<'_> {
    fn bare_logits(&mut self, scanner: &mut Scanner, depth: usize) -> Result<()> {
        let start = scanner.position;
        if numbers::opening(scanner)?.1 == b'n' {
            let error = Error::new(
                "a bare list starts with null",
                r#"Save logprobs as {"logprobs": [null, ...]}."#,
            );
            return Err(scanner.here(error));
        }
        let logits = numbers::tensor(scanner, depth, Dtype::F32)?;
        self.push_dense(scanner.source, start, Tensors::unnamed(logits))
    }

    fn record(&mut self, scanner: &mut Scanner) -> Result<()> {
        let start = scanner.position;
        if let Some(tensors) = self.dense_fields(scanner)? {
            return self.push_dense(scanner.source, start, tensors);
        }
        let record = scanner.parse(start..scanner.position)?;
        let read = if replies::matches(&record) {
            self.contents.format = "saved replies of a server";
            self.replies.push(&record, false)
        } else if lines::matches(&record) {
            self.contents.format = "JSON Lines of logprobs";
            self.flush_replies()
                .and_then(|()| self.contents.push_run(lines::parse(&record)?))
        } else {
            Err(unknown_record(&record))
        };
        read.map_err(|error| error.at(line_at(scanner.source, start)))
    }

    /// Passes over an object, and returns its tensors if it has logits.
    fn dense_fields(&self, scanner: &mut Scanner) -> Result<Option<Tensors>> {
        let (mut tensors, mut inputs) = (Tensors::default(), Vec::new());
        scanner.items(*b"{}", |scanner| {
            let key = scanner.key()?;
            let (depth, first) = numbers::opening(scanner)?;
            let is_chosen = self.select == Some(&key);
            if depth > 0 && first != b'{' && (is_chosen || may_be_rows(&key, depth, first)) {
                let tensor = numbers::tensor(scanner, depth, Dtype::F32)?;
                // Narrow rows of logprobs are pairs or triples with an id, not a vocabulary.
                if is_chosen || !names::is_logprobs(&key) || tensor.shape()[depth - 1] > 3 {
                    tensors.views.insert(key, tensor);
                }
                return Ok(());
            }
            let span = scanner.skip_value()?;
            if depth > 0 && first != b'{' && names::is_input(&key) {
                inputs.push((key, depth, span.start, first == b'"'));
            }
            Ok(())
        })?;
        if tensors.views.is_empty() {
            return Ok(None);
        }
        let end = scanner.position;
        for (key, depth, start, is_text) in inputs {
            scanner.position = start;
            let tensor = numbers::tensor(scanner, depth, Dtype::F64);
            // Text is either ids in quotes, or the tokens' spellings, which rows of logits have no use for.
            if !is_text || tensor.as_ref().is_ok_and(|tensor| tensor.values().is_ok()) {
                tensors.views.insert(key, tensor?);
            }
        }
        scanner.position = end;
        Ok(Some(tensors))
    }

    fn push_dense(&mut self, source: &Source, start: u64, tensors: Tensors) -> Result<()> {
        self.flush_replies()?;
        self.contents.format = "JSON records of logits";
        self.contents.push_tensors(Place::Line(source.clone(), start), tensors)
    }

    fn flush_replies(&mut self) -> Result<()> {
        self.replies.take()?.map_or(Ok(()), |run| self.contents.push_run(run))
    }
}

/// Whether `depth` nested lists under `key`, with `first` as their first byte, are dense scores or states.
fn may_be_rows(key: &str, depth: usize, first: u8) -> bool {
    let key = key.to_lowercase();
    let is_matrix =
        depth > 1 && (key.contains("logit") || names::is_state(&key) || (key == "logprobs" && first == b'-'));
    (is_matrix || key.ends_with("logits")) && !names::is_top_k(&key)
}

fn unknown_record(record: &Json) -> Error {
    let has = |key| record.get(key).is_some();
    let keys: Vec<&str> = record.fields().iter().take(12).map(|(key, _)| key.as_str()).collect();
    let cause = if has("weight_map") || has("architectures") {
        "this describes a model checkpoint, and holds no logits".to_owned()
    } else if has("added_tokens") {
        "this is a tokenizer, and holds no logits".to_owned()
    } else if has("messages") || has("prompt") || !record["body"].is_null() {
        format!("this looks like a prompt or a request, with no scores; its keys are {keys:?}")
    } else {
        format!("the record has no list of `logits` or `logprobs`; its keys are {keys:?}")
    };
    Error::new(
        cause,
        "Give a run: records with `logits` or `logprobs`, or a server's reply (see docs/reference/formats.md).",
    )
}

pub fn parse_events(source: &Source, prompts: &Prompts) -> Result<Contents> {
    let mut replies = Replies::new(prompts);
    for_each_event(source, |event| match event {
        Event::Value(frame) => replies.push(&frame, true),
        Event::Done => replies.end_stream(),
        Event::Torn => Err(replies::cut_off()),
        Event::Nothing => Ok(()),
    })?;
    Ok(Contents::of_run(
        "a server's streamed reply",
        replies.take()?.unwrap_or_default(),
    ))
}
