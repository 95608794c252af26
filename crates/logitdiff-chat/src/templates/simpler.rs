//! The conversations that are one step simpler than a given one, and still such as a client would send.

use crate::conversation::{Content, Conversation, Ending, Role};
use crate::renderer::{joined, without_null};
use crate::samples::QUESTION;

/// The largest steps come first.
pub fn simpler(conversation: &Conversation) -> Vec<Conversation> {
    let mut all = vec![
        Conversation::of_question(QUESTION),
        conversation.with(|own| own.switches.clear()),
    ];
    let messages = &conversation.messages;
    for (index, message) in messages.iter().enumerate() {
        let is_last = index + 1 == messages.len();
        match message.role {
            Role::System => all.push(conversation.with(|own| drop(own.messages.remove(index)))),
            Role::User | Role::Tool(_) if !is_last && messages[index + 1].role == Role::Assistant => {
                all.push(conversation.with(|own| {
                    own.messages.truncate(index + 1);
                    own.ending = Ending::NewTurn;
                }));
            }
            _ => {}
        }
        let first_user = messages.iter().position(|own| own.role == Role::User).unwrap_or(0);
        if message.role == Role::User && index > first_user {
            all.push(conversation.with(|own| drop(own.messages.drain(first_user..index))));
        }
    }
    for (index, tool) in conversation.tools.iter().enumerate() {
        let mut calls = messages.iter().flat_map(|message| &message.calls);
        if !calls.any(|call| tool.contains(call.name)) {
            all.push(conversation.with(|own| own.tools = [&own.tools[..index], &own.tools[index + 1..]].concat()));
        }
    }
    all.extend([
        joined(conversation, "\n"),
        without_null(conversation),
        trimmed(conversation),
    ]);
    all.push(conversation.with_each_message(|message| message.reasoning = None));
    all.push(conversation.with_each_message(|message| {
        if !message.calls.is_empty() && message.content != Content::Null {
            message.content = Content::Text(String::new());
        }
    }));
    all.retain(|own| own != conversation);
    all
}

pub fn trimmed(conversation: &Conversation) -> Conversation {
    conversation.with_each_message(|message| {
        if let Content::Text(text) = &mut message.content {
            *text = text.trim().to_owned();
        }
    })
}
