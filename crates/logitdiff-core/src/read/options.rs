//! Choices that a file leaves open.

use logitdiff_files::formats::Lists;

#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    /// The tensor or the side to read: the `NAME` of `FILE#NAME`.
    pub select: Option<String>,
}

impl ReadOptions {
    /// A name such as `0.logits` chooses from a list of dicts, which must then stay one record.
    pub(super) fn lists(&self) -> Lists {
        let chooses_item = self
            .select
            .as_ref()
            .is_some_and(|name| name.starts_with(|first: char| first.is_ascii_digit()));
        if chooses_item {
            Lists::AsOneRecord
        } else {
            Lists::AsRecords
        }
    }
}
