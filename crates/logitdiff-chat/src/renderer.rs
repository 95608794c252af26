//! Renders a conversation with one side's template.
//!
//! A client's request is not quite what a template takes. Some templates take content only as text and some only as a
//! list, and a few take the arguments of calls only as text. So each form is tried until one fits.

use logitdiff_files::Result;
use serde_json::json;

use crate::conversation::{Content, Conversation, Part};
use crate::library::{Library, Offer, Render};
use crate::setup::Setup;

/// A template that expects text prints a list as Python does, or as JSON.
const PRINTED_LISTS: [&str; 2] = ["'type': 'text'", r#""type": "text""#];

#[derive(Clone, Copy)]
pub struct Renderer<'a> {
    pub setup: &'a Setup,
    pub library: &'a dyn Library,
}

impl Renderer<'_> {
    pub fn source(&self, conversation: &Conversation) -> &str {
        let templates = &self.setup.templates;
        let for_tools = templates.for_tools.as_ref().filter(|_| !conversation.tools.is_empty());
        for_tools.or(templates.default.as_ref()).map_or("", String::as_str)
    }

    pub fn render(&self, conversation: &Conversation) -> Offer<String> {
        self.render_on(None, conversation)
    }

    /// In the first form that keeps the most of what was said.
    pub fn render_on(&self, day: Option<i32>, conversation: &Conversation) -> Offer<String> {
        let said: Vec<&str> = conversation
            .messages
            .iter()
            .flat_map(|message| message.texts())
            .collect();
        let kept_in = |prompt: &String| said.iter().filter(|text| prompt.contains(text.trim())).count();
        let mut forms = vec![conversation.clone(), joined(conversation, "\n"), as_lists(conversation)];
        forms.push(without_null(&forms[1]));
        forms.dedup();
        let (mut best, mut first_reason) = (None, None);
        for form in &forms {
            match self.render_as_it_is(day, form)? {
                Ok(prompt) if kept_in(&prompt) == said.len() => return Ok(Ok(prompt)),
                Ok(prompt) if Some(kept_in(&prompt)) > best.as_ref().map(kept_in) => best = Some(prompt),
                Ok(_) => {}
                Err(reason) => first_reason = first_reason.or(Some(reason)),
            }
        }
        Ok(best.ok_or(first_reason.unwrap_or_default()))
    }

    fn render_as_it_is(&self, day: Option<i32>, conversation: &Conversation) -> Offer<String> {
        let render = |keeps_arguments_as_text| -> Result<_> {
            let request = Render {
                template: self.source(conversation).to_owned(),
                variables: json!(self.setup.templates.variables).to_string(),
                body: conversation.body(&json!({})),
                keeps_arguments_as_text,
                day,
            };
            self.library
                .render(request)
                .map_err(|error| error.in_file(&self.setup.name))
        };
        Ok(match render(false)? {
            Err(_) if conversation.has_calls() => render(true)?,
            Ok(prompt) if PRINTED_LISTS.iter().any(|list| prompt.contains(list)) => {
                Err("it prints a list of parts".to_owned())
            }
            answer => answer,
        })
    }
}

pub fn joined(conversation: &Conversation, separator: &str) -> Conversation {
    conversation.with_each_message(|message| {
        if matches!(message.content, Content::Parts(_)) {
            message.content = Content::Text(message.texts().join(separator));
        }
    })
}

pub fn as_lists(conversation: &Conversation) -> Conversation {
    conversation.with_each_message(|message| {
        if let Content::Text(text) = &message.content {
            message.content = Content::Parts(vec![Part::Text(text.clone())]);
        }
    })
}

pub fn without_null(conversation: &Conversation) -> Conversation {
    conversation.with_each_message(|message| {
        if message.content == Content::Null {
            message.content = Content::Text(String::new());
        }
    })
}
