//! The token ids of prompts, which most replies do not repeat.

use std::path::Path;

use logitdiff_text::json::Json;
use logitdiff_text::reply::{Prompt, prompts, request_body};

use logitdiff_files::json::significant;
use logitdiff_files::limits;

#[derive(Default)]
pub struct Prompts {
    pub ids: Vec<Vec<u32>>,
    /// What to tell the user if the ids are used.
    pub note: Option<String>,
}

impl Prompts {
    /// The prompts in `NAME.request.json` beside `NAME.reply.json`, if it is there and gives token ids.
    pub fn beside(reply: &Path) -> Self {
        Self::read_beside(reply).unwrap_or_default()
    }

    fn read_beside(reply: &Path) -> Option<Self> {
        let stem = reply.file_stem()?.to_str()?;
        let name = [".reply", ".response"]
            .iter()
            .find_map(|ending| stem.strip_suffix(ending))
            .unwrap_or(stem);
        let path = reply.with_file_name(format!("{name}.request.json"));
        std::fs::metadata(&path)
            .ok()
            .filter(|metadata| metadata.is_file() && metadata.len() <= limits::JSON_BYTES)?;
        let saved = Json::parse(&String::from_utf8_lossy(significant(&std::fs::read(&path).ok()?))).ok()?;
        let ids = |prompt| if let Prompt::Ids(ids) = prompt { Some(ids) } else { None };
        let note = format!(
            "Took the prompt's token ids from {}; move that file away to do without.",
            path.display()
        );
        Some(Self {
            ids: prompts(request_body(&saved))
                .into_iter()
                .map(ids)
                .collect::<Option<_>>()?,
            note: Some(note),
        })
    }

    /// The prompt of choice `order` among `total`. Each prompt has the same number of choices, in turn.
    pub fn of_choice(&self, order: usize, total: usize) -> Option<&[u32]> {
        let each = total
            .checked_div(self.ids.len())
            .filter(|_| total.is_multiple_of(self.ids.len()))?;
        Some(self.ids[order / each].as_slice()).filter(|ids| !ids.is_empty())
    }
}
