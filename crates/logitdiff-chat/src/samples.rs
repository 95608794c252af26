//! The tools and messages of all conversations. No keys are in alphabetical order, so that sorting them shows.

use crate::conversation::{Call, Message, Role};

pub const QUESTION: &str = "What is the capital of France?";
pub const ANSWER: &str = "It is Paris.";
pub const REASONING: &str = "They ask for a capital.";

pub const WEATHER: &str = r#"{"type": "function", "function": {"name": "get_weather", "description": "Tells the weather.",
    "parameters": {"type": "object", "properties": {
        "town": {"type": "string", "description": "Its name"},
        "days": {"type": "integer", "description": "How far ahead"}},
    "required": ["town"]}}}"#;

pub const ORDER: &str = r#"{"type": "function", "function": {"name": "send_order",
    "description": "Sends <goods> & 'parts' to Zürich.",
    "parameters": {"type": "object", "properties": {
        "unit": {"type": "string", "description": "Of weight", "enum": ["kg", "g"]},
        "address": {"type": "object", "description": "Where to", "properties": {
            "street": {"type": "string", "description": "With the number"},
            "floor": {"type": "integer", "description": "From 0", "minimum": 0}}, "required": ["street"]},
        "items": {"type": "array", "description": "What", "items": {"type": "string"}},
        "gift": {"type": "boolean", "description": "Wrap it", "default": false}},
    "required": ["unit", "address"]}}}"#;

/// Some formats write values without quotes, and then only this schema tells a parser their types.
pub const NOTE: &str = r##"{"type": "function", "function": {"name": "save_note", "description": "Saves a note.",
    "parameters": {"type": "object", "properties": {
        "title": {"type": "string"}, "code": {"type": "string"}, "flag": {"type": "string"}, "body": {"type": "string"},
        "size": {"type": "number"}, "done": {"type": "boolean"}, "tags": {"type": "array", "items": {"type": "string"}},
        "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "zip": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "rank": {"type": ["integer", "null"]},
        "place": {"$ref": "#/$defs/place"}},
    "required": ["title"], "$defs": {"place": {"type": "object", "properties": {"row": {"type": "integer"}}}}}}}"##;

pub const CLOCK: &str = r#"{"type": "function", "function": {"name": "get_time", "description": "Tells the time.",
    "parameters": {"type": "object", "properties": {}}}}"#;

// Mistral's templates take only ids of nine letters and digits.
pub const WEATHER_CALL: Call = Call {
    id: "call00001",
    name: "get_weather",
    arguments: r#"{"town": "Lyon", "days": 2}"#,
};
pub const ORDER_CALL: Call = Call {
    id: "call00002",
    name: "send_order",
    arguments: r#"{"unit": "kg", "address": {"street": "Züriweg <1>", "floor": 3}, "items": ["tea"], "gift": true}"#,
};
pub const CALL_WITH_STRINGS: Call = Call {
    id: "call00003",
    name: "save_note",
    arguments: r#"{"title": "none", "code": "007", "flag": "true", "body": "if a < b:\n  say(\"é\\n\")}"}"#,
};
pub const CALL_WITH_TYPES: Call = Call {
    id: "call00004",
    name: "save_note",
    arguments: r#"{"title": "12", "size": -2.5, "done": false, "tags": ["x"], "limit": 3, "zip": "101", "rank": 4, "place": {"row": 1}}"#,
};
pub const CALL_WITHOUT_ARGUMENTS: Call = Call {
    id: "call00005",
    name: "get_time",
    arguments: "{}",
};

pub fn system(text: &str) -> Message {
    Message::new(Role::System, text)
}

pub fn user(text: &str) -> Message {
    Message::new(Role::User, text)
}

pub fn assistant(text: &str) -> Message {
    Message::new(Role::Assistant, text)
}

pub fn calling(text: &str, calls: &[Call]) -> Message {
    Message {
        calls: calls.to_vec(),
        ..assistant(text)
    }
}

pub fn after_reasoning(message: Message) -> Message {
    Message {
        reasoning: Some(REASONING),
        ..message
    }
}

/// Each argument of `CALL_WITH_STRINGS` and `CALL_WITH_TYPES` alone, beside the one that is required.
pub const SINGLE_ARGUMENTS: [&str; 13] = [
    r#"{"title": "a"}"#,
    r#"{"title": "none"}"#,
    r#"{"title": "12"}"#,
    r#"{"title": "a", "code": "007"}"#,
    r#"{"title": "a", "flag": "true"}"#,
    r#"{"title": "a", "body": "if a < b:\n  say(\"é\\n\")}"}"#,
    r#"{"title": "a", "size": -2.5}"#,
    r#"{"title": "a", "done": false}"#,
    r#"{"title": "a", "tags": ["x"]}"#,
    r#"{"title": "a", "limit": 3}"#,
    r#"{"title": "a", "zip": "101"}"#,
    r#"{"title": "a", "rank": 4}"#,
    r#"{"title": "a", "place": {"row": 1}}"#,
];
