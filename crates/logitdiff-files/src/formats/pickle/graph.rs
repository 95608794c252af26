//! A pickle as plain data. A call is a node that names its function and arguments; nothing is ever run.

use crate::storage::Source;

/// Values refer to nodes by index, so that sharing and cycles need no pointers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value {
    None,
    Int(i64),
    Float(f64),
    Node(usize),
}

pub enum Node {
    Text(String),
    /// Bytes, or text too long to be a name, left where it lies in the file.
    Span {
        bytes: Source,
        is_text: bool,
    },
    /// A list, a tuple or a set.
    List(Vec<Value>),
    /// Keys and values in turn.
    Dict(Vec<Value>),
    /// The full name of a function or a class.
    Global(String),
    Call(Box<Call>),
    /// A reference to something outside the pickle, such as a torch storage.
    Persistent(Value),
}

/// An object as Python would build it: a call, then a state, then what is put in it as in a list or a dict.
pub struct Call {
    pub function: Value,
    pub arguments: Value,
    pub state: Value,
    pub items: Vec<Value>,
    pub fields: Vec<Value>,
}

pub struct Graph {
    pub(super) source: Source,
    pub(super) nodes: Vec<Node>,
    pub root: Value,
    pub start: u64,
    /// The offset just past the pickle.
    pub end: u64,
}

impl Graph {
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter()
    }

    pub fn node(&self, value: Value) -> Option<&Node> {
        if let Value::Node(index) = value {
            self.nodes.get(index)
        } else {
            None
        }
    }

    /// The items of a list or a tuple. Anything else has none.
    pub fn items(&self, value: Value) -> &[Value] {
        if let Some(Node::List(items)) = self.node(value) {
            items
        } else {
            &[]
        }
    }

    /// What a dict holds under `key`.
    pub fn field(&self, value: Value, key: &str) -> Option<Value> {
        let Node::Dict(fields) = self.node(value)? else {
            return None;
        };
        fields
            .as_chunks()
            .0
            .iter()
            .find(|&&[own, _]| self.text(own) == Some(key))
            .map(|&[_, field]| field)
    }

    pub fn text(&self, value: Value) -> Option<&str> {
        if let Node::Text(text) = self.node(value)? {
            Some(text)
        } else {
            None
        }
    }

    pub fn global(&self, value: Value) -> Option<&str> {
        if let Node::Global(name) = self.node(value)? {
            Some(name)
        } else {
            None
        }
    }

    /// A call, with the last part of its function's name. The modules differ between versions of numpy and torch.
    pub fn call(&self, value: Value) -> Option<(&str, &Call)> {
        let Node::Call(call) = self.node(value)? else {
            return None;
        };
        Some((self.global(call.function)?.rsplit('.').next()?, call))
    }
}
