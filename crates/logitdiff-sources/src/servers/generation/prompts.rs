//! What is sent for each prompt, and the tokens that the server must make of it.

use logitdiff_core::{Error, Result};
use logitdiff_text::{Detokenizer, SpecialTokens, Vocabulary};

use super::way::Way;
use crate::prompts::{Prompt, Task};
use crate::scorer::{PromptForm, Scorer};
use crate::tokenizer;

/// One prompt in the form that a way takes.
pub struct Posed {
    pub sent: Prompt,
    /// What the model's tokenizer makes of it, if there is a model.
    pub ids: Option<Vec<u32>>,
}

/// The prompts as a model's tokens.
pub struct Tokenized<'a> {
    model: &'a dyn Scorer,
    pub vocabulary: Vocabulary,
    prompts: Vec<Vec<u32>>,
}

/// Without a model, prompts can only be sent as they were given. None if `way` does not take them so.
pub fn pose_as_given(tasks: &[Task], way: Way) -> Option<Vec<Posed>> {
    let fits = |task: &Task| task.prompt.ids().is_some() == (way == Way::Ids);
    let posed = tasks.iter().map(|task| Posed {
        sent: task.prompt.clone(),
        ids: None,
    });
    (way != Way::Text { spells_marker: true } && tasks.iter().all(fits)).then(|| posed.collect())
}

impl<'a> Tokenized<'a> {
    pub fn new(model: &'a dyn Scorer, tasks: &[Task]) -> Result<Self> {
        let given: Option<Vec<Vec<u32>>> = tasks.iter().map(|task| task.prompt.ids().map(Vec::from)).collect();
        let prompts = match given {
            Some(ids) => ids,
            None => {
                let texts: Vec<Prompt> = tasks.iter().map(|task| task.prompt.clone()).collect();
                model.tokenize(&texts, PromptForm::Whole)?
            }
        };
        Ok(Self {
            model,
            vocabulary: tokenizer::load(&model.abilities().tokenizer.unwrap_or_default())?,
            prompts,
        })
    }

    /// The text of the marker with which every prompt opens, as it does where the tokenizer adds a BOS.
    pub fn marker(&self) -> Option<String> {
        let first = *self.prompts.first()?.first()?;
        let is_shared = self.prompts.iter().all(|ids| ids.len() > 1 && ids[0] == first);
        let bytes = self
            .vocabulary
            .bytes(first)
            .filter(|_| is_shared && self.vocabulary.is_special(first))?;
        Some(String::from_utf8_lossy(bytes).into_owned())
    }

    /// None if `way` would only repeat another.
    pub fn pose(&self, way: Way) -> Result<Option<Vec<Posed>>> {
        let (sent, ids) = match way {
            Way::Ids => (
                self.prompts.iter().cloned().map(Prompt::Ids).collect(),
                self.prompts.clone(),
            ),
            Way::Text { spells_marker: false } => (self.texts("")?, self.prompts.clone()),
            Way::Text { spells_marker: true } => match self.marker() {
                Some(marker) => (self.texts(&marker)?, self.prompts.clone()),
                None => return Ok(None),
            },
            Way::Chat { .. } => {
                let texts = self.texts("")?;
                let ids = self.model.tokenize(&texts, PromptForm::Chat)?;
                (texts, ids)
            }
        };
        Ok(Some(
            sent.into_iter()
                .zip(ids)
                .map(|(sent, ids)| Posed { sent, ids: Some(ids) })
                .collect(),
        ))
    }

    /// Each prompt's text, with `opening` in place of the marker.
    fn texts(&self, opening: &str) -> Result<Vec<Prompt>> {
        let skipped = usize::from(self.marker().is_some());
        let mut texts = Vec::new();
        for (index, ids) in self.prompts.iter().enumerate() {
            let (_, entries) =
                Detokenizer::start(&self.vocabulary, &ids[skipped..], SpecialTokens::Show).map_err(|error| {
                    Error::usage(error.to_string(), "Give text, or this model's token ids.")
                        .at(format!("prompt {index}"))
                })?;
            let text: String = entries.iter().map(|entry| &*entry.token.text).collect();
            texts.push(Prompt::Text(format!("{opening}{text}")));
        }
        Ok(texts)
    }
}
