//! What a client sends. Tools and arguments stay JSON text, since the order of their keys is under test.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

#[derive(Clone, Default, PartialEq)]
pub struct Conversation {
    pub messages: Vec<Message>,
    pub tools: Vec<&'static str>,
    /// The template's own variables, such as `enable_thinking`.
    pub switches: BTreeMap<String, Value>,
    pub ending: Ending,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Ending {
    /// The generation prompt follows.
    #[default]
    NewTurn,
    /// The model goes on with the last message.
    Prefill,
    Closed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    System,
    User,
    Assistant,
    /// The result of this call.
    Tool(Call),
}

#[derive(Clone, PartialEq)]
pub struct Message {
    pub role: Role,
    pub content: Content,
    pub reasoning: Option<&'static str>,
    pub calls: Vec<Call>,
}

#[derive(Clone, PartialEq)]
pub enum Content {
    Null,
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Clone, PartialEq)]
pub enum Part {
    Text(String),
    Reasoning(&'static str),
    /// As a `data:` URL.
    Image(String),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Call {
    pub id: &'static str,
    pub name: &'static str,
    pub arguments: &'static str,
}

impl Message {
    pub fn new(role: Role, text: &str) -> Self {
        Self {
            role,
            content: Content::Text(text.to_owned()),
            reasoning: None,
            calls: Vec::new(),
        }
    }

    pub fn of_parts(role: Role, parts: Vec<Part>) -> Self {
        Self {
            content: Content::Parts(parts),
            ..Self::new(role, "")
        }
    }

    pub fn texts(&self) -> Vec<&str> {
        let mut texts = Vec::new();
        match &self.content {
            Content::Null => {}
            Content::Text(text) => texts.push(text.as_str()),
            Content::Parts(parts) => {
                for part in parts {
                    if let Part::Text(text) = part {
                        texts.push(text);
                    }
                }
            }
        }
        texts
    }

    fn role_name(&self) -> &'static str {
        match self.role {
            Role::System => "system",
            Role::User => "user",
            Role::Assistant => "assistant",
            Role::Tool(_) => "tool",
        }
    }

    fn describe(&self) -> String {
        let text = self.texts().concat();
        let traits = [
            (self.reasoning.is_some(), "reasoning"),
            (!self.calls.is_empty() && !text.is_empty(), "text"),
            (self.calls.len() == 1, "a call"),
            (self.calls.len() > 1, "calls"),
            (self.content == Content::Null, "null content"),
            (
                self.content == Content::Text(String::new()) && self.calls.is_empty(),
                "empty content",
            ),
            (matches!(self.content, Content::Parts(_)), "a list of parts"),
            (text != text.trim(), "padded content"),
        ];
        let traits: Vec<&str> = traits.iter().filter(|(has, _)| *has).map(|(_, words)| *words).collect();
        match traits.is_empty() {
            true => self.role_name().to_owned(),
            false => format!("{} with {}", self.role_name(), traits.join(" and ")),
        }
    }
}

impl Conversation {
    pub fn of(messages: impl IntoIterator<Item = Message>) -> Self {
        Self {
            messages: messages.into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn of_question(text: &str) -> Self {
        Self::of([Message::new(Role::User, text)])
    }

    /// A copy, after `change`.
    pub fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut changed = self.clone();
        change(&mut changed);
        changed
    }

    pub fn with_switch(&self, name: &str, value: impl Into<Value>) -> Self {
        let mut switched = self.clone();
        switched.switches.insert(name.to_owned(), value.into());
        switched
    }

    pub fn with_each_message(&self, change: impl FnMut(&mut Message)) -> Self {
        self.with(|own| own.messages.iter_mut().for_each(change))
    }

    pub fn has_calls(&self) -> bool {
        self.messages.iter().any(|message| !message.calls.is_empty())
    }

    /// As in "user, assistant with reasoning, user; with tools".
    pub fn describe(&self) -> String {
        let messages: Vec<String> = self.messages.iter().map(Message::describe).collect();
        let mut words = messages.join(", ");
        if self.ending == Ending::Prefill {
            words += ", to be continued";
        }
        if !self.tools.is_empty() {
            words += "; with tools";
        }
        for (name, value) in &self.switches {
            words += &format!("; with {name}={value}");
        }
        words
    }

    /// The body of a request to an OpenAI-like chat route, with the keys of `settings` added.
    pub fn body(&self, settings: &Value) -> String {
        let as_raw = |tool: &&str| RawValue::from_string((*tool).to_owned()).expect("the tools are JSON");
        let body = Body {
            messages: self.messages.iter().map(WireMessage::new).collect(),
            tools: self.tools.iter().map(as_raw).collect(),
            chat_template_kwargs: &self.switches,
            add_generation_prompt: (self.ending != Ending::NewTurn).then_some(false),
            continue_final_message: (self.ending == Ending::Prefill).then_some(true),
            settings,
        };
        serde_json::to_string(&body).expect("the settings are an object")
    }
}

#[derive(Serialize)]
struct Body<'a> {
    messages: Vec<WireMessage>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Box<RawValue>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    chat_template_kwargs: &'a BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    add_generation_prompt: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    continue_final_message: Option<bool>,
    #[serde(flatten)]
    settings: &'a Value,
}

#[derive(Serialize)]
struct WireMessage {
    role: &'static str,
    content: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<WireCall>,
    #[serde(flatten)]
    others: BTreeMap<&'static str, &'static str>,
}

#[derive(Serialize)]
struct WireCall {
    id: &'static str,
    r#type: &'static str,
    function: WireFunction,
}

#[derive(Serialize)]
struct WireFunction {
    name: &'static str,
    arguments: &'static str,
}

impl WireMessage {
    fn new(message: &Message) -> Self {
        let mut others = BTreeMap::new();
        if let Some(reasoning) = message.reasoning {
            // Engines disagree on the key, and each ignores the other's.
            others.extend([("reasoning", reasoning), ("reasoning_content", reasoning)]);
        }
        if let Role::Tool(call) = message.role {
            others.extend([("tool_call_id", call.id), ("name", call.name)]);
        }
        let wire_call = |&Call { id, name, arguments }: &Call| WireCall {
            id,
            r#type: "function",
            function: WireFunction { name, arguments },
        };
        let wire_part = |part: &Part| match part {
            Part::Text(text) => json!({"type": "text", "text": text}),
            Part::Reasoning(text) => json!({"type": "thinking", "thinking": text}),
            Part::Image(url) => json!({"type": "image_url", "image_url": {"url": url}}),
        };
        Self {
            role: message.role_name(),
            content: match &message.content {
                Content::Null => Value::Null,
                Content::Text(text) => text.as_str().into(),
                Content::Parts(parts) => parts.iter().map(wire_part).collect(),
            },
            tool_calls: message.calls.iter().map(wire_call).collect(),
            others,
        }
    }
}
