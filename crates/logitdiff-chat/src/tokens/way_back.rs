//! From ids to text.

use logitdiff_files::Result;

use crate::excerpt::excerpts;
use crate::library::Decode;
use crate::outcome::{Finding, Outcome, Pattern};
use crate::server::{Refusal, Served};
use crate::shrink::shrink;
use crate::sides::{Candidate, Sides};

pub fn check_way_back(sides: &Sides, sequences: &[Vec<u32>], outcome: &mut Outcome) -> Result<()> {
    if let Err(refusal) = decoded(sides, &sequences[0])? {
        if !outcome.doubt_if_broken("the way back to text", &refusal) {
            outcome.leave_out("the way back to text, for which there is no route".to_owned());
        }
        return Ok(());
    }
    outcome.checked.push("the way back to text".to_owned());
    for ids in sequences {
        if difference(sides, ids)?.is_some() {
            // Part of a character has no right text.
            let differs =
                |fewer: &[u32]| Ok(!sides.decode(fewer)?.contains('\u{fffd}') && difference(sides, fewer)?.is_some());
            let ids = shrink(ids.clone(), differs)?;
            let [wanted, got] = difference(sides, &ids)?.unwrap_or_default();
            let summary = format!(
                "the {} turns ids into another text than the model's tokenizer does",
                sides.noun()
            );
            let finding = Finding::new(Pattern::Tokens, summary, "the vocabulary, and the decoder");
            outcome.find(finding.showing(
                format!("The fewest ids that show it: {ids:?}."),
                excerpts(&wanted, &got),
            ));
            break;
        }
    }
    Ok(())
}

/// The reference's text and the candidate's.
fn difference(sides: &Sides, ids: &[u32]) -> Result<Option<[String; 2]>> {
    let wanted = sides.decode(ids)?;
    let got = match decoded(sides, ids)? {
        Ok(text) => text,
        Err(refusal) if refusal.is_failure() => format!("none, as {}", refusal.words),
        Err(_) => return Ok(None),
    };
    // Only at the start of a whole text is SentencePiece's space dropped, and a route cannot know where that is.
    let agrees = |text: &str| text == got || (sides.data.adds_a_space && got.strip_prefix(' ') == Some(text));
    if agrees(&wanted) {
        return Ok(None);
    }
    if sides.ways.uses_transformers {
        let (tokenizer, ids) = (sides.tokenizer_of_transformers(), ids.to_vec());
        if sides
            .library
            .decode(Decode { tokenizer, ids })?
            .is_ok_and(|text| agrees(&text))
        {
            return Ok(None);
        }
    }
    Ok(Some([wanted, got]))
}

fn decoded(sides: &Sides, ids: &[u32]) -> Served<String> {
    match sides.candidate {
        Candidate::Server(server) => server.api().detokenize(ids),
        Candidate::Files(setup) => {
            let (tokenizer, ids) = (setup.own_tokenizer(), ids.to_vec());
            match sides.library.decode(Decode { tokenizer, ids })? {
                Ok(text) => Ok(Ok(text)),
                Err(reason) => Refusal::because(&reason),
            }
        }
    }
}
