//! Gives both sides the same texts, and shrinks any that they read differently.

use logitdiff_core::internal::wording::count;
use logitdiff_files::Result;

use crate::conversation::Conversation;
use crate::excerpt::{common_ends, quoted, visible};
use crate::library::{Encode, Tokenizer};
use crate::outcome::{Finding, Outcome, Pattern};
use crate::server::{Prompt, Refusal, Served, Server, Tokenized};
use crate::shrink::shrink;
use crate::sides::Sides;

/// One wrong splitter shows in most texts, so no more are shrunk than this.
const MOST_SHRUNK_TEXTS: usize = 2;
const MOST_SHOWN_TOKENS: usize = 8;

/// The way to the candidate's tokens.
pub enum Reader<'a> {
    Route(&'a dyn Server),
    /// The text goes into a question, and the server's count of tokens is all that is seen.
    Counts(&'a dyn Server),
    Library(Tokenizer),
}

enum Read {
    Ids(Vec<u32>),
    Count(usize),
}

pub enum Compared {
    Same,
    Allowed(String),
    Refused(Refusal),
    Differs(Box<Finding>),
}

pub struct Comparer<'a> {
    sides: &'a Sides<'a>,
    reference: Tokenizer,
    reader: Reader<'a>,
    /// For counts: the tokens that the server puts around a question.
    overhead: usize,
}

impl<'a> Comparer<'a> {
    /// It is refused where the reader cannot even be given one plain word.
    pub fn new(sides: &'a Sides<'a>, reference: Tokenizer, reader: Reader<'a>) -> Served<Self> {
        let mut comparer = Self {
            sides,
            reference,
            reader,
            overhead: 0,
        };
        match comparer.read("a")? {
            Ok((text, Read::Count(count))) => comparer.overhead = count.saturating_sub(sides.encode(&text)?.len()),
            Ok(_) => {}
            Err(refusal) => return Ok(Err(refusal)),
        }
        Ok(Ok(comparer))
    }

    /// Returns how many of the texts could be compared.
    pub fn compare_all(&self, texts: &[String], outcome: &mut Outcome) -> Result<usize> {
        let (mut compared, mut shrunk) = (0, 0);
        for text in texts {
            match self.compare(text)? {
                Compared::Same => {}
                Compared::Allowed(note) => outcome.allow(note),
                Compared::Refused(refusal) if !refusal.is_failure() => {
                    outcome.leave_out(format!("some texts, as {}", refusal.words));
                    continue;
                }
                seen if shrunk < MOST_SHRUNK_TEXTS => {
                    shrunk += 1;
                    // A difference that does not come again has still happened.
                    let finding = self.shrunk(text)?.or(finding_of(seen, text));
                    if let Some(finding) =
                        finding.filter(|new| outcome.findings.iter().all(|own| own.pattern != new.pattern))
                    {
                        outcome.find(finding);
                    }
                }
                _ => {}
            }
            compared += 1;
        }
        Ok(compared)
    }

    /// The shortest part of `text` that is read differently.
    pub fn shrunk(&self, text: &str) -> Result<Option<Finding>> {
        let mut shortest = self.finding_in(text)?;
        if shortest.is_some() {
            shrink(text.chars().collect(), |characters| {
                let finding = self.finding_in(&String::from_iter(characters))?;
                let differs = finding.is_some();
                shortest = finding.or(shortest.take());
                Ok(differs)
            })?;
        }
        Ok(shortest)
    }

    fn finding_in(&self, text: &str) -> Result<Option<Finding>> {
        Ok(finding_of(self.compare(text)?, text))
    }

    fn compare(&self, text: &str) -> Result<Compared> {
        let (text, read) = match self.read(text)? {
            Ok(answer) => answer,
            Err(refusal) => return Ok(Compared::Refused(refusal)),
        };
        let agrees = |ids: &[u32]| match &read {
            Read::Ids(own) => own == ids,
            Read::Count(count) => *count == ids.len(),
        };
        let wanted = match self.sides.encode_with(&self.reference, &text)? {
            Some(ids) => ids,
            None => self.sides.encode(&text)?,
        };
        if agrees(&wanted) {
            return Ok(Compared::Same);
        }
        if let Some(allowed) = self.sides.allowed_tokenizer()
            && self
                .sides
                .encode_with(&allowed.tokenizer, &text)?
                .is_some_and(|ids| agrees(&ids))
        {
            return Ok(Compared::Allowed(allowed.note));
        }
        Ok(Compared::Differs(Box::new(self.finding(text, &wanted, &read))))
    }

    /// The text that was read, and its tokens.
    fn read(&self, text: &str) -> Served<(String, Read)> {
        match &self.reader {
            Reader::Route(server) => Ok(server
                .tokenize(text)?
                .map(|Tokenized { text, ids }| (text, Read::Ids(ids)))),
            Reader::Counts(server) => {
                // The letters keep a template from trimming it, and from joining it to its own text.
                let text = format!("a {text} a");
                let count = match server.api().read(&Conversation::of_question(&text))? {
                    Ok(Prompt::Count(count)) => count,
                    Ok(Prompt::Ids(ids)) => ids.len(),
                    Ok(Prompt::Text(_)) => return Refusal::because("the server gives no count of tokens"),
                    Err(refusal) => return Ok(Err(refusal)),
                };
                Ok(Ok((text, Read::Count(count.saturating_sub(self.overhead)))))
            }
            Reader::Library(tokenizer) => {
                let request = Encode {
                    tokenizer: tokenizer.clone(),
                    text: text.to_owned(),
                };
                match self.sides.library.encode(request)? {
                    Ok(ids) => Ok(Ok((text.to_owned(), Read::Ids(ids)))),
                    Err(reason) => Refusal::because(&reason),
                }
            }
        }
    }

    fn finding(&self, text: String, wanted: &[u32], read: &Read) -> Finding {
        let (data, noun) = (self.sides.data, self.sides.noun());
        let (own, got): (&[u32], _) = match read {
            Read::Ids(ids) => (ids, self.listed(ids)),
            Read::Count(number) => (&[], count(*number, "token")),
        };
        let (start, end) = common_ends(wanted, own);
        let only_in = |ids: &[u32], others: &[u32]| {
            let mut differing = ids[start..ids.len() - end].iter();
            differing
                .find(|&&id| data.is_added(id) && !others.contains(&id) && !data.text_of(id).trim().is_empty())
                .copied()
        };
        let (pattern, summary, look_at) = match (only_in(wanted, own), only_in(own, wanted)) {
            (Some(id), _) => (
                Pattern::SpecialTokens,
                format!(
                    "the {noun} does not read {} as the one token that it is",
                    quoted(&data.text_of(id))
                ),
                "that token's id and type, and whether special tokens are parsed",
            ),
            (None, Some(id)) => (
                Pattern::SpecialTokens,
                format!(
                    "the {noun} reads {} where the model's tokenizer does not",
                    quoted(&data.text_of(id))
                ),
                "what is added to a text, and what stands for an unknown character",
            ),
            (None, None) => (
                Pattern::Tokens,
                format!(
                    "the {noun} splits {} into other tokens than the model's tokenizer does",
                    quoted(&text)
                ),
                match data.adds_a_space {
                    true => "where a space is put before text, the normaliser, and the merges or scores",
                    false => "the splitter (in a GGUF file, tokenizer.ggml.pre), the normaliser and the merges",
                },
            ),
        };
        let evidence = format!("The shortest text that shows it: {}.", quoted(&text));
        Finding {
            text: Some(text),
            ..Finding::new(pattern, summary, look_at).showing(evidence, [self.listed(wanted), got])
        }
    }

    /// As in `256 "ĠĠ", 33 "1"`, by the reference's vocabulary.
    fn listed(&self, ids: &[u32]) -> String {
        let mut tokens = Vec::new();
        for &id in ids.iter().take(MOST_SHOWN_TOKENS) {
            tokens.push(format!("{id} \"{}\"", visible(&self.sides.data.text_of(id))));
        }
        match ids.len() {
            0 => "no tokens".to_owned(),
            length if length > MOST_SHOWN_TOKENS => tokens.join(", ") + ", …",
            _ => tokens.join(", "),
        }
    }
}

fn finding_of(compared: Compared, text: &str) -> Option<Finding> {
    match compared {
        Compared::Differs(finding) => Some(*finding),
        Compared::Refused(refusal) if refusal.is_failure() => {
            let summary = format!("the server fails to tokenise {}", quoted(text));
            Some(Finding {
                evidence: Some(format!("Given that text, {}.", refusal.words)),
                text: Some(text.to_owned()),
                ..Finding::new(Pattern::Tokens, summary, "its log")
            })
        }
        _ => None,
    }
}
