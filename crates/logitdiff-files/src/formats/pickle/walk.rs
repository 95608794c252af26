//! Finds the arrays among a pickle's dicts, lists and objects, and names each by its path.

use std::sync::Arc;

use super::arrays::{Arrays, Found};
use super::graph::{Graph, Node, Value};
use super::storages::Storages;
use crate::error::{Error, Result};
use crate::limits;
use crate::storage::Source;
use crate::tensor::{Dtype, Element, Tensor, Tensors};

/// What a tensor costs of the budget, for its name and its view.
const TENSOR_COST: u64 = 32;

/// How a pickle that is a list of dicts is read.
#[derive(Clone, Copy, PartialEq)]
pub enum Lists {
    /// As a record for each dict.
    AsRecords,
    /// As one record, whose names start with the dict's index.
    AsOneRecord,
}

/// Gives the tensors of bytes in a pickle that are a whole file of their own, and none for any other bytes.
pub type OpenEmbedded = fn(&Source) -> Result<Vec<(String, Tensor)>>;

pub struct Walk<'a> {
    graph: &'a Graph,
    arrays: Arrays<'a>,
    /// The values being walked, to pass over cycles.
    ancestors: Vec<Value>,
    open_embedded: OpenEmbedded,
}

impl<'a> Walk<'a> {
    pub fn new(graph: &'a Graph, storages: &'a Storages) -> Self {
        Self {
            graph,
            arrays: Arrays::new(graph, storages),
            ancestors: Vec::new(),
            open_embedded: |_| Ok(Vec::new()),
        }
    }

    pub fn opening(self, open_embedded: OpenEmbedded) -> Self {
        Self { open_embedded, ..self }
    }

    pub fn records(mut self, lists: Lists) -> Result<Vec<Tensors>> {
        let graph = self.graph;
        let root = if let Found::Inner(inner) = self.arrays.array(graph.root)? {
            inner
        } else {
            graph.root
        };
        let items = graph.items(root);
        let is_record = |&item: &Value| match graph.node(item) {
            Some(Node::Dict(_)) => true,
            Some(Node::Call(call)) => !call.fields.is_empty(),
            _ => false,
        };
        let values = if !items.is_empty() && items.iter().all(is_record) && lists == Lists::AsRecords {
            items
        } else {
            &[root]
        };
        let records = values
            .iter()
            .map(|&value| self.named(value, ""))
            .collect::<Result<Vec<_>>>()?;
        if records.iter().all(|record| record.views.is_empty()) {
            return Err(no_arrays(graph));
        }
        Ok(records)
    }

    /// The arrays in `value`, with `prefix` before their names.
    pub fn named(&mut self, value: Value, prefix: &str) -> Result<Tensors> {
        let mut tensors = Tensors::default();
        self.collect(value, prefix, &mut tensors)?;
        Ok(tensors)
    }

    fn collect(&mut self, value: Value, name: &str, tensors: &mut Tensors) -> Result<()> {
        self.arrays.spend(1 + name.len() as u64 / 8)?;
        if self.graph.node(value).is_none() || self.ancestors.contains(&value) {
            return Ok(());
        }
        self.ancestors.push(value);
        limits::check("levels of nesting", self.ancestors.len() as u64, limits::NESTING)?;
        let found = match self.number_list(value)? {
            Some(tensor) => Found::Tensor(tensor),
            None => self.arrays.array(value).map_err(|error| {
                if name.is_empty() {
                    error
                } else {
                    error.at(format!("{name:?}"))
                }
            })?,
        };
        match found {
            Found::Tensor(tensor) => {
                self.arrays.spend(TENSOR_COST)?;
                tensors.push(name.to_owned(), tensor);
            }
            Found::Inner(inner) => self.collect(inner, name, tensors)?,
            Found::Named(named) => self.add(named, name, tensors)?,
            Found::Other => self.collect_children(value, name, tensors)?,
        }
        self.ancestors.pop();
        Ok(())
    }

    fn add(&mut self, named: Vec<(String, Tensor)>, prefix: &str, tensors: &mut Tensors) -> Result<()> {
        for (key, tensor) in named {
            self.arrays.spend(TENSOR_COST + (prefix.len() + key.len()) as u64 / 8)?;
            let dot = if prefix.is_empty() || key.is_empty() { "" } else { "." };
            tensors.views.insert(format!("{prefix}{dot}{key}"), tensor);
        }
        Ok(())
    }

    fn collect_children(&mut self, value: Value, name: &str, tensors: &mut Tensors) -> Result<()> {
        let graph = self.graph;
        let (items, fields): (&[Value], &[Value]) = match graph.node(value) {
            Some(Node::List(items)) => (items, &[]),
            Some(Node::Dict(fields)) => (&[], fields),
            Some(Node::Span { bytes, is_text: false }) => {
                let named = (self.open_embedded)(bytes)?;
                self.arrays.spend(if named.is_empty() { 0 } else { bytes.size() })?;
                return self.add(named, name, tensors);
            }
            Some(Node::Call(call)) if call.items.is_empty() && call.fields.is_empty() => {
                // A named tuple has its fields as arguments, and other objects have them as their state.
                return self.collect(
                    if call.state == Value::None {
                        call.arguments
                    } else {
                        call.state
                    },
                    name,
                    tensors,
                );
            }
            Some(Node::Call(call)) => (&call.items, &call.fields),
            _ => (&[], &[]),
        };
        let key_text = |key| match key {
            Value::Int(number) => number.to_string(),
            _ => graph.text(key).unwrap_or("?").to_owned(),
        };
        let numbered = items.iter().enumerate().map(|(index, &item)| (index.to_string(), item));
        for (key, child) in numbered.chain(fields.as_chunks().0.iter().map(|&[key, child]| (key_text(key), child))) {
            self.collect(
                child,
                &if name.is_empty() { key } else { format!("{name}.{key}") },
                tensors,
            )?;
        }
        Ok(())
    }

    /// Nested lists of numbers of even length, as `tolist()` gives them.
    fn number_list(&mut self, value: Value) -> Result<Option<Tensor>> {
        let (mut shape, mut leaf) = (Vec::new(), value);
        while let (items @ &[first, ..], ..limits::AXES) = (self.graph.items(leaf), shape.len()) {
            shape.push(items.len());
            leaf = first;
        }
        let mut numbers = Numbers::default();
        if shape.is_empty() || !self.gather(value, &shape, &mut numbers)? {
            return Ok(None);
        }
        numbers.into_tensor(&self.graph.source.name, &shape).map(Some)
    }

    fn gather(&mut self, value: Value, shape: &[usize], numbers: &mut Numbers) -> Result<bool> {
        self.arrays.spend(1)?;
        if let Some((&length, inner)) = shape.split_first() {
            let items = self.graph.items(value);
            return items.iter().try_fold(items.len() == length, |fits, &item| {
                Ok(fits && self.gather(item, inner, numbers)?)
            });
        }
        let (number, is_float) = match value {
            Value::Int(number) => (number as f64, false),
            Value::Float(number) => (number, true),
            Value::None => (f64::NAN, false),
            Value::Node(_) => match self.arrays.array(value)? {
                Found::Tensor(scalar) if scalar.shape().is_empty() && scalar.element().size() > 0 => {
                    (scalar.values()?[0], matches!(scalar.element(), Element::Float(_)))
                }
                _ => return Ok(false),
            },
        };
        numbers.values.push(number);
        numbers.has_float |= is_float;
        Ok(true)
    }
}

#[derive(Default)]
struct Numbers {
    values: Vec<f64>,
    has_float: bool,
}

impl Numbers {
    /// Python has only one float, so the type is f32 where that holds every value.
    fn into_tensor(self, file: &str, shape: &[usize]) -> Result<Tensor> {
        let values = self.values.iter().copied();
        if !self.has_float {
            let whole = values.map(|value| if value.is_nan() { -1 } else { value as i64 });
            Tensor::from_native(file, Arc::new(whole.collect::<Vec<_>>()), Element::Int(8), shape)
        } else if values
            .clone()
            .all(|value| value.is_nan() || f64::from(value as f32) == value)
        {
            let narrow: Vec<f32> = values.map(|value| value as f32).collect();
            Tensor::from_native(file, Arc::new(narrow), Element::Float(Dtype::F32), shape)
        } else {
            Tensor::from_native(file, Arc::new(self.values), Element::Float(Dtype::F64), shape)
        }
    }
}

fn no_arrays(graph: &Graph) -> Error {
    let globals = graph.nodes().filter_map(|node| {
        if let Node::Global(name) = node {
            Some(name)
        } else {
            None
        }
    });
    let cause = match &globals.take(5).collect::<Vec<_>>()[..] {
        [] => "the pickle holds no arrays".to_owned(),
        names => format!("the pickle holds no arrays; it names {names:?}, none of which was run"),
    };
    Error::new(
        cause,
        "Save the logits as torch tensors, numpy arrays or lists of numbers.",
    )
}
