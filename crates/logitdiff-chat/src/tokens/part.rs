//! Checks the tokens as far as the candidate allows.

use logitdiff_core::internal::wording::count;
use logitdiff_files::Result;

use super::behaviour::{Comparer, Reader};
use super::data::{SplitterMatch, compare_data, compare_ends, splitter_match};
use super::texts::{TELLING_TEXTS, TEXTS, around_added_tokens, vocabulary_entries};
use super::way_back::check_way_back;
use crate::excerpt::quoted;
use crate::library::Tokenizer;
use crate::outcome::{Finding, Outcome, Pattern};
use crate::server::Server;
use crate::setup::{Algorithm, ENDS_BY_NAME, Setup, Splitter, TokenizerData, patterns_named};
use crate::sides::{Candidate, Sides};

const UNSWEPT_VOCABULARY: &str = "the vocabulary, as the server tokenises only by running the model";
const ASK_A_SERVER: &str = "Serve it, and give the server's URL.";

pub fn check_tokens(sides: &Sides) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    match sides.candidate {
        Candidate::Server(server) => of_server(sides, server, &TEXTS, &mut outcome)?,
        Candidate::Files(setup) => of_files(sides, setup, &mut outcome)?,
    }
    note_departure_of_transformers(sides, &mut outcome)?;
    Ok(outcome)
}

pub fn glance_at_tokens(sides: &Sides, server: &dyn Server) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    of_server(sides, server, &TEXTS[..TELLING_TEXTS], &mut outcome)?;
    Ok(outcome)
}

fn of_server(sides: &Sides, server: &dyn Server, texts: &[&str], outcome: &mut Outcome) -> Result<()> {
    if let Some(data) = server.setup().and_then(|setup| setup.tokenizer.as_ref()) {
        of_data(sides, data, outcome);
    } else if let Some(ends) = server.ends()? {
        compare_ends(sides.data, &ends, sides.noun(), outcome);
    }
    if let Ok(comparer) = Comparer::new(sides, sides.tokenizer(), Reader::Route(server))? {
        let is_thorough = server.tokenizes_freely() && texts.len() == TEXTS.len();
        return of_texts(sides, &comparer, texts, is_thorough, outcome);
    }
    match Comparer::new(sides, sides.tokenizer(), Reader::Counts(server))? {
        Ok(comparer) => {
            outcome.allow(
                "The server shows no ids, so only its counts of tokens were compared. That is weaker.".to_owned(),
            );
            outcome.leave_out(UNSWEPT_VOCABULARY.to_owned());
            let texts = Vec::from_iter(texts.iter().map(|&text| text.to_owned()));
            let compared = comparer.compare_all(&texts, outcome)?;
            outcome
                .checked
                .push(format!("{}, by their counts alone", count(compared, "text")));
        }
        Err(refusal) => outcome.doubt(
            format!("the tokens could not be checked, as {}", refusal.words),
            "Check the URL, and ,model=NAME on it.",
        ),
    }
    Ok(())
}

fn of_data(sides: &Sides, data: &TokenizerData, outcome: &mut Outcome) {
    compare_data(sides.data, data, sides.noun(), outcome);
    outcome.checked.push(format!(
        "{} with their merges and kinds",
        count(sides.data.tokens.len(), "id")
    ));
}

fn of_texts(
    sides: &Sides,
    comparer: &Comparer,
    texts: &[&str],
    is_thorough: bool,
    outcome: &mut Outcome,
) -> Result<()> {
    let mut texts = Vec::from_iter(texts.iter().map(|&text| text.to_owned()));
    texts.extend(around_added_tokens(sides, !is_thorough));
    let compared = comparer.compare_all(&texts, outcome)?;
    outcome.checked.push(count(compared, "text"));
    if compared < TELLING_TEXTS {
        outcome.doubt(format!("the {} refused most texts", sides.noun()), "Check its log.");
    }
    if !is_thorough {
        if sides.server().is_some_and(|server| server.setup().is_none()) {
            outcome.leave_out(UNSWEPT_VOCABULARY.to_owned());
        }
        return Ok(());
    }
    let (mut lists, mut sequences) = (Vec::new(), Vec::new());
    for text in TEXTS {
        sequences.push(sides.encode(text)?);
    }
    let taken_for_special = ordinary_tokens_taken_for_special(sides, outcome);
    for mut entries in vocabulary_entries(sides) {
        entries.retain(|(_, text)| !taken_for_special.iter().any(|own| text.contains(own)));
        let (ids, texts): (Vec<u32>, Vec<String>) = entries.into_iter().unzip();
        lists.push(texts.join("\n"));
        sequences.push(ids);
    }
    // After a difference, the vocabulary would only show it again.
    if outcome.findings.is_empty() {
        match comparer.compare_all(&lists, outcome)? {
            compared if compared == lists.len() && compared > 0 => outcome.checked.push("the vocabulary".to_owned()),
            _ => outcome.leave_out("some of the vocabulary".to_owned()),
        }
    }
    // WordPiece has lost the spaces, so engines put them back as they like.
    if outcome.findings.is_empty() && sides.data.algorithm != Algorithm::WordPiece {
        check_way_back(sides, &sequences, outcome)?;
    }
    Ok(())
}

/// Qwen's vocabulary has an ordinary `</s>`.
fn ordinary_tokens_taken_for_special(sides: &Sides, outcome: &mut Outcome) -> Vec<&'static str> {
    let is_ordinary = |text: &&str| sides.data.id_of(text).is_some_and(|id| !sides.data.is_added(id));
    let mut texts = Vec::new();
    if sides.ways.knows_ends_by_name {
        texts.extend(ENDS_BY_NAME.into_iter().filter(is_ordinary));
    }
    for text in &texts {
        outcome.allow(format!(
            "{} takes the ordinary token {} for a special one, which no file can forbid.",
            sides.ways.name,
            quoted(text)
        ));
    }
    texts
}

fn of_files(sides: &Sides, setup: &Setup, outcome: &mut Outcome) -> Result<()> {
    let Some(data) = &setup.tokenizer else {
        let lacking = if setup.folder.is_some() {
            "tokenizer.json"
        } else {
            "tokenizer"
        };
        outcome.doubt(format!("the {} has no {lacking}", setup.noun()), ASK_A_SERVER);
        return Ok(());
    };
    of_data(sides, data, outcome);
    match &data.splitter {
        Splitter::Named(name) => of_named_splitter(sides, data, name, outcome),
        Splitter::Stated { .. } => of_folder(sides, setup, data, outcome),
    }
}

fn of_named_splitter(sides: &Sides, data: &TokenizerData, name: &str, outcome: &mut Outcome) -> Result<()> {
    if let Some(form) = &sides.data.normal_form {
        outcome.allow(format!(
            "The model's tokenizer puts text into {form} first, which a GGUF file cannot ask for."
        ));
    }
    if data.adds_a_space && sides.data.adds_a_space_only_once() {
        let note = "llama.cpp also puts a space after each special token, which the model's tokenizer does not, and a GGUF \
            file cannot forbid.";
        outcome.allow(note.to_owned());
    }
    if let Algorithm::Other(kind) = &data.algorithm {
        outcome.doubt(
            format!("logitdiff does not know the kind of tokenizer {}", quoted(kind)),
            ASK_A_SERVER,
        );
        return Ok(());
    }
    let splitter_match = splitter_match(sides.data, data);
    if matches!(splitter_match, SplitterMatch::Same) {
        outcome.checked.push("the splitter".to_owned());
        return Ok(());
    }
    let Some(splitter) = patterns_named(name) else {
        outcome.doubt(
            format!("logitdiff does not know the splitter {}", quoted(name)),
            ASK_A_SERVER,
        );
        return Ok(());
    };
    let as_named = Tokenizer {
        splitter,
        ..sides.tokenizer()
    };
    let mut by_texts = Outcome::default();
    of_library(sides, [sides.tokenizer(), as_named], false, &mut by_texts)?;
    let summary = format!("the file names the splitter {}, which is not the model's", quoted(name));
    match (by_texts.findings.pop(), splitter_match) {
        (Some(finding), _) => outcome.find(Finding { summary, ..finding }),
        (None, SplitterMatch::Other) => outcome.find(Finding::new(Pattern::Tokens, summary, "tokenizer.ggml.pre")),
        (None, _) => outcome.checked.push("the splitter, on texts".to_owned()),
    }
    outcome.doubts.extend(by_texts.doubts);
    Ok(())
}

fn of_folder(sides: &Sides, setup: &Setup, data: &TokenizerData, outcome: &mut Outcome) -> Result<()> {
    of_library(sides, [sides.tokenizer(), setup.own_tokenizer()], true, outcome)?;
    if outcome.findings.is_empty() && !matches!(splitter_match(sides.data, data), SplitterMatch::Same) {
        outcome.allow(
            "The folder spells its splitter or normaliser differently. No text was read differently.".to_owned(),
        );
    }
    if outcome.findings.is_empty() && data.class_settings != sides.data.class_settings {
        let own = Tokenizer {
            by_transformers: true,
            ..setup.own_tokenizer()
        };
        of_class_settings(sides, own, outcome)?;
    }
    Ok(())
}

/// transformers must load the folder as the model's file says, or else as it loads the model.
fn of_class_settings(sides: &Sides, own: Tokenizer, outcome: &mut Outcome) -> Result<()> {
    let mut findings = Vec::new();
    for reference in [sides.tokenizer_of_transformers(), sides.tokenizer()] {
        let mut by_texts = Outcome::default();
        of_library(sides, [reference, own.clone()], false, &mut by_texts)?;
        findings = by_texts.findings;
        if findings.is_empty() {
            break;
        }
    }
    for finding in findings {
        let look_at = "tokenizer_config.json, by which transformers changes the tokenizer".to_owned();
        outcome.find(Finding { look_at, ..finding });
    }
    Ok(())
}

fn of_library(sides: &Sides, [reference, own]: [Tokenizer; 2], is_thorough: bool, outcome: &mut Outcome) -> Result<()> {
    match Comparer::new(sides, reference, Reader::Library(own))? {
        Ok(comparer) => of_texts(sides, &comparer, &TEXTS, is_thorough, outcome)?,
        Err(refusal) => outcome.doubt(format!("no text could be tried, as {}", refusal.words), ASK_A_SERVER),
    }
    Ok(())
}

fn note_departure_of_transformers(sides: &Sides, outcome: &mut Outcome) -> Result<()> {
    let reader = Reader::Library(sides.tokenizer_of_transformers());
    let alone = Sides::new(sides.reference, Candidate::Files(sides.reference), sides.library)?;
    let Ok(comparer) = Comparer::new(&alone, sides.tokenizer(), reader)? else {
        return Ok(());
    };
    for text in TEXTS {
        if let Some(Finding { text: Some(text), .. }) = comparer.shrunk(text)? {
            let note = format!(
                "The installed transformers itself reads {} otherwise than the model's tokenizer.json.",
                quoted(&text)
            );
            outcome.notes.insert(0, note);
            break;
        }
    }
    Ok(())
}
