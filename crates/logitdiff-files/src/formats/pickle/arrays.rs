//! Recognises the calls by which numpy, JAX and torch would rebuild an array, and makes the view directly.

use std::io::{self, BufReader, Bytes, Read};
use std::sync::Arc;

use super::graph::{Graph, Node, Value};
use super::packed;
use super::storages::{self, Storages};
use crate::error::{Error, Result};
use crate::formats::damage::damaged;
use crate::formats::numpy_types;
use crate::limits;
use crate::spool::spool;
use crate::storage::{Cursor, Source, read_failure};
use crate::tensor::{Element, Tensor};

pub enum Found {
    Tensor(Tensor),
    /// Another value stands for this one: the tensor inside a parameter, or the list inside an array of objects.
    Inner(Value),
    /// The tensors of a dict that was packed into one, or the rows of a jagged tensor.
    Named(Vec<(String, Tensor)>),
    Other,
}

/// Makes the arrays of one pickle.
pub struct Arrays<'a> {
    graph: &'a Graph,
    storages: &'a Storages,
    /// The work done. A pickle can refer to one value so often that following it would never end.
    spent: u64,
}

impl<'a> Arrays<'a> {
    pub fn new(graph: &'a Graph, storages: &'a Storages) -> Self {
        Self {
            graph,
            storages,
            spent: 0,
        }
    }

    pub fn spend(&mut self, work: u64) -> Result<()> {
        self.spent = self.spent.saturating_add(work);
        limits::check(
            "repeated values in a pickle",
            self.spent,
            limits::pickle_work(self.graph.end - self.graph.start),
        )
    }

    pub fn array(&mut self, value: Value) -> Result<Found> {
        let graph = self.graph;
        if let Some(tensor) = packed::described_bytes(graph, value) {
            return tensor.map(Found::Tensor);
        }
        let Some((function, call)) = graph.call(value) else {
            return Ok(Found::Other);
        };
        match (function, graph.items(call.arguments)) {
            ("_rebuild_tensor" | "_rebuild_tensor_v2", arguments) => self.torch_tensor(arguments, None),
            ("_rebuild_tensor_v3", arguments) => self.torch_tensor(arguments, arguments.get(6).copied()),
            ("_rebuild_from_type_v2", &[rebuild, _, arguments, ..])
                if graph.global(rebuild).is_some_and(|name| name.ends_with("_rebuild_njt")) =>
            {
                self.jagged(*graph.items(arguments).first().ok_or_else(bad_array)?)
                    .map(Found::Named)
            }
            // A tensor with attributes, or of a subclass.
            ("_rebuild_from_type_v2", &[_, _, inner, ..]) if graph.items(inner).len() >= 4 => {
                self.torch_tensor(graph.items(inner), None)
            }
            (name, &[inner, ..])
                if name.starts_with("_rebuild_parameter") || name.starts_with("_rebuild_device_tensor") =>
            {
                Ok(Found::Inner(inner))
            }
            ("_rebuild_tensordict_files_consolidated", &[metadata, storage]) => {
                let Some((_, storage)) = graph.call(storage) else {
                    return Ok(Found::Other);
                };
                match self.torch_tensor(graph.items(storage.arguments), None)? {
                    Found::Tensor(storage) => packed::consolidated(graph, metadata, &storage).map(Found::Named),
                    _ => Ok(Found::Other),
                }
            }
            ("_reconstruct", _) => self.numpy_state(call.state),
            ("_reconstruct_array", &[_, _, state, ..]) => self.numpy_state(state),
            ("_frombuffer", &[data, dtype, shape, order, ref rest @ ..]) => {
                let tensor = self.numpy_array(data, dtype, &self.counts(shape)?, graph.text(order) == Some("F"))?;
                let axes = self.counts(rest.first().copied().unwrap_or(Value::None))?;
                Ok(Found::Tensor(if axes.is_empty() {
                    tensor
                } else {
                    tensor.permuted(&axes).ok_or_else(bad_array)?
                }))
            }
            ("scalar", &[dtype, data]) => self.numpy_array(data, dtype, &[], false).map(Found::Tensor),
            _ => Ok(Found::Other),
        }
    }

    /// torch keeps a jagged tensor's rows end to end, with the offset of each. They become a numbered list of tensors.
    fn jagged(&mut self, fields: Value) -> Result<Vec<(String, Tensor)>> {
        if self
            .graph
            .field(fields, "_ragged_idx")
            .is_some_and(|axis| axis != Value::Int(1))
        {
            let cause = "it is a nested tensor whose lengths differ in another axis than the second";
            return Err(Error::new(cause, "Save the list that its unbind() gives."));
        }
        let values = self.plain_tensor_in(fields, "values")?.ok_or_else(bad_array)?;
        let offsets = self.plain_tensor_in(fields, "offsets")?.ok_or_else(bad_array)?;
        self.spend(offsets.count() as u64)?;
        let offsets = offsets.values()?;
        // Only a tensor with gaps between its rows has lengths.
        let lengths = match self.plain_tensor_in(fields, "lengths")? {
            Some(lengths) if lengths.count() + 1 == offsets.len() => lengths.values()?,
            Some(_) => return Err(bad_array()),
            None => offsets.windows(2).map(|pair| pair[1] - pair[0]).collect(),
        };
        let mut rows = Vec::new();
        for (number, (&start, &length)) in offsets.iter().zip(&lengths).enumerate() {
            let row = values
                .slice(start as usize, length as usize)
                .filter(|_| start >= 0.0 && length >= 0.0);
            rows.push((number.to_string(), row.ok_or_else(bad_array)?));
        }
        Ok(rows)
    }

    /// It does not go through `array`, since a pickle could make a jagged tensor its own values.
    fn plain_tensor_in(&mut self, fields: Value, key: &str) -> Result<Option<Tensor>> {
        let graph = self.graph;
        let Some((function, call)) = graph.field(fields, key).and_then(|value| graph.call(value)) else {
            return Ok(None);
        };
        let arguments = match (function, graph.items(call.arguments)) {
            ("_rebuild_from_type_v2", &[_, _, inner, ..]) => graph.items(inner),
            (_, arguments) => arguments,
        };
        match self.torch_tensor(arguments, None)? {
            Found::Tensor(tensor) => Ok(Some(tensor)),
            _ => Err(bad_array()),
        }
    }

    fn numpy_state(&mut self, state: Value) -> Result<Found> {
        let &[.., shape, dtype, is_fortran, data] = self.graph.items(state) else {
            return Ok(Found::Other);
        };
        let shape = self.counts(shape)?;
        match (self.graph.node(data), self.graph.items(data)) {
            (_, &[only]) if shape.is_empty() => Ok(Found::Inner(only)),
            (Some(Node::List(_)), _) => Ok(Found::Inner(data)),
            _ => self
                .numpy_array(data, dtype, &shape, is_fortran == Value::Int(1))
                .map(Found::Tensor),
        }
    }

    fn numpy_array(&mut self, data: Value, dtype: Value, shape: &[usize], is_fortran: bool) -> Result<Tensor> {
        let graph = self.graph;
        let (_, dtype) = graph.call(dtype).ok_or_else(bad_array)?;
        let &code = graph.items(dtype.arguments).first().ok_or_else(bad_array)?;
        let element = match graph.global(code) {
            Some(class) => Element::from_name(class.rsplit('.').next().unwrap_or(class)),
            None => numpy_types::element(graph.text(code).unwrap_or_default()).0,
        };
        let big_endian = graph.items(dtype.state).get(1).and_then(|&order| graph.text(order)) == Some(">");
        Ok(numpy_types::ordered(&self.bytes(data)?, element, 0, shape, is_fortran)?.with_big_endian(big_endian))
    }

    fn torch_tensor(&mut self, arguments: &[Value], dtype: Option<Value>) -> Result<Found> {
        let &[storage, Value::Int(offset @ 0..), shape, strides, ..] = arguments else {
            return Ok(Found::Other);
        };
        let (source, stored) = self.storage(storage)?;
        let named = dtype.and_then(|dtype| self.graph.global(dtype)?.strip_prefix("torch."));
        let element = named.map_or(stored, Element::from_name);
        let in_bytes = |count: usize| (count as i64).saturating_mul(element.size() as i64);
        let strides = self.counts(strides)?.into_iter().map(in_bytes).collect();
        let tensor = Tensor::strided(
            &source,
            element,
            in_bytes(offset as usize) as u64,
            &self.counts(shape)?,
            strides,
        )?;
        // `expand` lets a few bytes stand for any number of elements.
        let repeated = (tensor.count() as u64).saturating_sub(source.size());
        self.spend(repeated)?;
        Ok(Found::Tensor(tensor.with_big_endian(self.storages.big_endian)))
    }

    fn storage(&mut self, value: Value) -> Result<(Source, Element)> {
        let find = |graph: &Graph, storages: &Storages, value| {
            let Node::Persistent(id) = graph.node(value)? else {
                return None;
            };
            let (key, element) = storages::reference(graph, *id)?;
            Some((storages.by_key.get(key)?.clone(), element))
        };
        let found = match self
            .graph
            .call(value)
            .map(|(name, call)| (name, self.graph.items(call.arguments)))
        {
            // Outside `torch.save`, each storage is a whole torch file of its own.
            Some(("_load_from_bytes", &[bytes])) => {
                let (graph, storages) = storages::read_legacy(&self.bytes(bytes)?)?;
                self.spend(graph.end)?;
                find(&graph, &storages, graph.root)
            }
            _ => find(self.graph, self.storages, value),
        };
        found.ok_or_else(|| damaged("torch file", "a tensor's storage is missing"))
    }

    fn counts(&self, list: Value) -> Result<Vec<usize>> {
        let items = self.graph.items(list);
        limits::check("axes", items.len() as u64, limits::AXES as u64)?;
        let count = |&item| {
            if let Value::Int(count @ 0..) = item {
                Ok(count as usize)
            } else {
                Err(bad_array())
            }
        };
        items.iter().map(count).collect()
    }

    /// Protocol 2 has no bytes, and writes `_codecs.encode(text, "latin1")`.
    fn bytes(&mut self, value: Value) -> Result<Source> {
        let graph = self.graph;
        let text = graph
            .call(value)
            .and_then(|(_, call)| graph.items(call.arguments).first().copied());
        let storage = match graph.node(text.unwrap_or(value)) {
            Some(Node::Span { bytes, is_text: false }) => return Ok(bytes.clone()),
            Some(Node::Span { bytes, is_text: true }) => {
                self.spend(bytes.size())?;
                spool(Latin1(Cursor::buffered(bytes, 0).bytes()), u64::MAX, read_failure)?
            }
            Some(Node::Text(text)) => Arc::new(text.chars().map(|letter| letter as u8).collect::<Vec<u8>>()),
            _ => Arc::new(Vec::<u8>::new()),
        };
        Ok(Source {
            name: graph.source.name.clone(),
            storage,
        })
    }
}

fn bad_array() -> Error {
    damaged("pickle", "an array's type or shape makes no sense")
}

/// Gives the code points of UTF-8 text as bytes.
struct Latin1(Bytes<BufReader<Cursor>>);

impl Read for Latin1 {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        for (count, slot) in out.iter_mut().enumerate() {
            *slot = match self.0.next().transpose()? {
                None => return Ok(count),
                Some(ascii @ ..0x80) => ascii,
                Some(first) => first << 6 | self.0.next().transpose()?.unwrap_or(0) & 0x3f,
            };
        }
        Ok(out.len())
    }
}
