//! Follows a pickle's opcodes to build its [`Graph`]. The opcodes are described in Python's `pickletools`.

use std::collections::HashMap;

use super::graph::{Call, Graph, Node, Value};
use crate::error::{Error, Result};
use crate::fields::Fields;
use crate::formats::damage::damaged;
use crate::limits;
use crate::storage::Source;

/// Longer text is data, such as the bytes of an array in protocol 2.
const NAME_BYTES: u64 = 256;

struct Machine {
    input: Fields,
    nodes: Vec<Node>,
    stack: Vec<Value>,
    marks: Vec<usize>,
    memo: HashMap<u64, Value>,
}

impl Graph {
    /// Reads the pickle that starts at `offset`.
    pub fn read(source: &Source, offset: u64) -> Result<Self> {
        let input = Fields::new(source, offset);
        let mut machine = Machine {
            input,
            nodes: Vec::new(),
            stack: Vec::new(),
            marks: Vec::new(),
            memo: HashMap::new(),
        };
        for count in 0.. {
            limits::check("steps in a pickle", count, limits::PICKLE_STEPS)?;
            let position = machine.input.position();
            match machine.input.array()? {
                [b'.'] => break,
                [opcode] => machine
                    .step(opcode)
                    .map_err(|error| error.at(format!("pickle byte {position}")))?,
            }
        }
        Ok(Self {
            source: source.clone(),
            start: offset,
            root: machine.pop()?,
            nodes: machine.nodes,
            end: machine.input.position(),
        })
    }
}

impl Machine {
    fn step(&mut self, opcode: u8) -> Result<()> {
        if let Some(value) = self.scalar(opcode)? {
            self.stack.push(value);
        } else if let Some(node) = self.node(opcode)? {
            self.stack.push(Value::Node(self.nodes.len()));
            self.nodes.push(node);
        } else {
            self.change(opcode)?;
        }
        Ok(())
    }

    /// The opcodes that push a value without making a node.
    fn scalar(&mut self, opcode: u8) -> Result<Option<Value>> {
        Ok(Some(match opcode {
            b'N' => Value::None,
            0x88 => Value::Int(1),
            0x89 => Value::Int(0),
            b'K' => Value::Int(self.input.unsigned(1)? as i64),
            b'M' => Value::Int(self.input.unsigned(2)? as i64),
            b'J' => Value::Int(i32::from_le_bytes(self.input.array()?).into()),
            b'G' => Value::Float(f64::from_be_bytes(self.input.array()?)),
            0x8a => self.long(1)?,
            0x8b => self.long(4)?,
            b'h' => self.recall(1)?,
            b'j' => self.recall(4)?,
            b'2' => self.top()?,
            _ => return Ok(None),
        }))
    }

    /// The opcodes that make a node.
    fn node(&mut self, opcode: u8) -> Result<Option<Node>> {
        Ok(Some(match opcode {
            0x8c => self.text(1)?,
            b'X' => self.text(4)?,
            0x8d => self.text(8)?,
            b'C' => self.bytes(1)?,
            b'B' => self.bytes(4)?,
            0x8e | 0x96 => self.bytes(8)?,
            b']' | b')' | 0x8f => Node::List(Vec::new()),
            b'l' | b't' | 0x91 => Node::List(self.pop_to_mark()?),
            0x85..=0x87 => Node::List(self.pop_many(usize::from(opcode - 0x84))?),
            b'}' => Node::Dict(Vec::new()),
            b'd' => Node::Dict(self.pop_to_mark()?),
            b'c' => Node::Global(format!("{}.{}", self.line()?, self.line()?)),
            0x93 => {
                let (name, module) = (self.pop_text()?, self.pop_text()?);
                Node::Global(format!("{module}.{name}"))
            }
            b'R' | 0x81 => self.call(2)?,
            0x92 => self.call(3)?,
            b'Q' => Node::Persistent(self.pop()?),
            _ => return Ok(None),
        }))
    }

    /// The opcodes that change what is already there.
    fn change(&mut self, opcode: u8) -> Result<()> {
        match opcode {
            0x80 => self.input.skip(1),
            0x95 => self.input.skip(8),
            0x98 => Ok(()),
            b'(' => {
                self.marks.push(self.stack.len());
                Ok(())
            }
            b'0' => self.pop().map(drop),
            b'1' => self.pop_to_mark().map(drop),
            b'q' => self.input.unsigned(1).and_then(|key| self.remember(key)),
            b'r' => self.input.unsigned(4).and_then(|key| self.remember(key)),
            0x94 => self.remember(self.memo.len() as u64),
            b'a' => self.pop_many(1).and_then(|items| self.fill(items, false)),
            b'e' | 0x90 => self.pop_to_mark().and_then(|items| self.fill(items, false)),
            b's' => self.pop_many(2).and_then(|fields| self.fill(fields, true)),
            b'u' => self.pop_to_mark().and_then(|fields| self.fill(fields, true)),
            b'b' => self.set_state(),
            _ => Err(Error::new(
                format!("the opcode 0x{opcode:02x} is not one that Python 3 writes for data"),
                "If the file is not damaged, save it again with pickle's default protocol.",
            )),
        }
    }

    fn long(&mut self, width: usize) -> Result<Value> {
        let length = self.input.unsigned(width)?;
        if !(1..=8).contains(&length) {
            return self
                .input
                .skip(length)
                .map(|()| if length == 0 { Value::Int(0) } else { Value::None });
        }
        let unused = 64 - 8 * length;
        Ok(Value::Int(
            (self.input.unsigned(length as usize)? << unused) as i64 >> unused,
        ))
    }

    fn bytes(&mut self, width: usize) -> Result<Node> {
        let length = self.input.unsigned(width)?;
        Ok(Node::Span {
            bytes: self.input.window(length)?,
            is_text: false,
        })
    }

    fn text(&mut self, width: usize) -> Result<Node> {
        match self.input.unsigned(width)? {
            length @ ..=NAME_BYTES => Ok(Node::Text(self.input.text(length)?)),
            length => Ok(Node::Span {
                bytes: self.input.window(length)?,
                is_text: true,
            }),
        }
    }

    fn line(&mut self) -> Result<String> {
        let mut line = Vec::new();
        loop {
            match self.input.array()? {
                [b'\n'] => return Ok(String::from_utf8_lossy(&line).into_owned()),
                [byte] => line.push(byte),
            }
            limits::check("bytes in a name", line.len() as u64, NAME_BYTES)?;
        }
    }

    fn call(&mut self, operands: usize) -> Result<Node> {
        let operands = self.pop_many(operands)?;
        let (function, arguments) = (operands[0], operands[1]);
        Ok(Node::Call(Box::new(Call {
            function,
            arguments,
            state: Value::None,
            items: Vec::new(),
            fields: Vec::new(),
        })))
    }

    fn set_state(&mut self) -> Result<()> {
        let state = self.pop()?;
        let Node::Call(call) = self.top_node()? else {
            return Err(broken("a state is given to what is no object"));
        };
        call.state = state;
        Ok(())
    }

    fn fill(&mut self, values: Vec<Value>, are_fields: bool) -> Result<()> {
        match (self.top_node()?, are_fields) {
            (Node::List(held), false) | (Node::Dict(held), true) => held.extend(values),
            (Node::Call(call), false) => call.items.extend(values),
            (Node::Call(call), true) => call.fields.extend(values),
            _ => return Err(broken("items are put in what cannot hold them")),
        }
        Ok(())
    }

    fn remember(&mut self, key: u64) -> Result<()> {
        self.memo.insert(key, self.top()?);
        Ok(())
    }

    fn recall(&mut self, width: usize) -> Result<Value> {
        self.memo
            .get(&self.input.unsigned(width)?)
            .copied()
            .ok_or_else(|| broken("it refers to a value that it never made"))
    }

    fn top(&self) -> Result<Value> {
        self.stack.last().copied().ok_or_else(missing_operand)
    }

    fn top_node(&mut self) -> Result<&mut Node> {
        let Value::Node(index) = self.top()? else {
            return Err(missing_operand());
        };
        Ok(&mut self.nodes[index])
    }

    fn pop(&mut self) -> Result<Value> {
        self.stack.pop().ok_or_else(missing_operand)
    }

    fn pop_text(&mut self) -> Result<String> {
        let Node::Text(text) = self.top_node()? else {
            return Err(missing_operand());
        };
        let text = text.clone();
        self.pop().map(|_| text)
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Value>> {
        let start = self.stack.len().checked_sub(count).ok_or_else(missing_operand)?;
        Ok(self.stack.split_off(start))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Value>> {
        let start = self
            .marks
            .pop()
            .filter(|&start| start <= self.stack.len())
            .ok_or_else(missing_operand)?;
        Ok(self.stack.split_off(start))
    }
}

fn broken(cause: &str) -> Error {
    damaged("pickle", cause)
}

fn missing_operand() -> Error {
    broken("a step lacks its operand")
}
