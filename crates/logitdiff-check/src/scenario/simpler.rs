//! Scenarios with less in them: controls, and the steps of shrinking.

use super::requests::{Call, Edit, Plain, Prompt, Scenario, Start};

/// The pages, blocks and chunks of engines are multiples of this.
pub const PAGE: usize = 16;
/// Far enough in for a full cue.
const EARLY_RECALL: usize = 10;

impl Scenario {
    /// Decodes within one page, near position `length`. It has none of the triggers, so it shows the server's noise.
    pub fn quiet(length: usize) -> Self {
        let length = (length / PAGE).max(3) * PAGE + 1;
        Self::new(Plain::Prefill, [Call::recall(0, length, EARLY_RECALL, PAGE - 2)])
    }

    pub fn is_quiet(&self) -> bool {
        *self == Self::quiet(self.calls[0].prompt.length)
    }

    /// The same rows without the trigger. They are compared with a prefill, so that they have noise even on a server
    /// where a repeated request has none. `only` picks one subject.
    pub fn control(&self, only: Option<usize>) -> Option<Self> {
        if self.is_quiet() {
            return None;
        }
        if let [call] = &self.calls[..] {
            return Some(Self::quiet(call.prompt.length.saturating_sub(1)));
        }
        let subjects = self
            .subjects()
            .filter(|&(index, _)| only.is_none_or(|own| own == index));
        let calls = subjects.map(|(index, call)| call.by_itself(index));
        Some(Self::new(Plain::Prefill, calls))
    }

    pub fn first_calls(&self, count: usize) -> Self {
        Self::new(self.plain, self.calls[..count].to_vec())
    }

    /// Each lacks one thing, the largest cuts first.
    pub fn simplifications(&self) -> Vec<Self> {
        let mut simpler = vec![
            self.with_each(|call| call.hangs_up_after = None),
            self.with_each(|call| (call.adapter, call.rescales_adapters) = (None, false)),
            self.with_each(|call| call.prompt.edit = None),
        ];
        if let [first, second] = &self.calls[..]
            && second.prompt.edit == Some(Edit::Continue)
        {
            simpler.push(Self::new(Plain::Prefill, [first.by_itself(0)]));
        }
        let subject_texts: Vec<usize> = self.subjects().map(|(_, call)| call.prompt.text).collect();
        simpler.push(self.keeping(|_, call| subject_texts.contains(&call.prompt.text)));
        for lost in (0..self.calls.len()).rev() {
            simpler.push(self.keeping(|index, _| index != lost));
        }
        // A lone request that is only sent again has no trigger left, which the controls have ruled out.
        simpler.retain(|own| own.subjects().count() > 0 && (own.calls.len() > 1 || own.plain != Plain::Again));
        simpler.push(self.with_each(|call| call.prompt = call.prompt.halved()));
        simpler.retain(|own| own != self);
        simpler
    }

    pub fn with_each(&self, change: impl Fn(&mut Call)) -> Self {
        let mut changed = self.clone();
        changed.calls.iter_mut().for_each(change);
        changed
    }

    fn keeping(&self, is_kept: impl Fn(usize, &Call) -> bool) -> Self {
        let (mut calls, mut starts_a_wave) = (Vec::new(), false);
        for (index, call) in self.calls.iter().enumerate() {
            starts_a_wave |= call.start == Start::Alone;
            if is_kept(index, call) {
                calls.push(
                    call.clone()
                        .starting(if starts_a_wave { Start::Alone } else { call.start }),
                );
                starts_a_wave = false;
            }
        }
        Self::new(self.plain, calls)
    }
}

impl Call {
    fn by_itself(&self, text: usize) -> Self {
        let prompt = Prompt {
            text,
            edit: None,
            ..self.prompt
        };
        Self {
            prompt,
            generate: self.generate,
            ..Self::default()
        }
    }
}

impl Prompt {
    fn halved(self) -> Self {
        let edit = self.edit.map(|edit| match edit {
            Edit::Replace { at } => Edit::Replace { at: halved(at) },
            Edit::Delete { at, count } => Edit::Delete { at: halved(at), count },
            Edit::Splice { at, text } => Edit::Splice { at: halved(at), text },
            Edit::Repeat { .. } | Edit::Continue => edit,
        });
        Self {
            length: halved(self.length),
            recall_at: self.recall_at.map(halved),
            edit,
            ..self
        }
    }
}

/// Halves the nearest edge of a page, and keeps the distance from it: 63 becomes 31, and 130 becomes 66.
fn halved(position: usize) -> usize {
    let edge = (position + PAGE / 2) / PAGE * PAGE;
    if edge < 2 * PAGE { position } else { position - edge / 2 }
}
