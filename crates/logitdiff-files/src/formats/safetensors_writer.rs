//! Writes safetensors piece by piece. The `safetensors` crate wants whole tensors in memory.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use serde_json::{Value, json};

use super::safetensors::{HEADER_START, TYPE_PREFIXES};
use crate::atomic::AtomicFile;
use crate::error::{Error, Result};
use crate::tensor::{Element, Tensor};

/// A header in the making, which gives each tensor its place after those before it.
pub struct Header {
    json: Value,
    data_bytes: u64,
}

impl Header {
    pub fn new(metadata: &BTreeMap<String, String>) -> Self {
        Self {
            json: json!({ "__metadata__": metadata }),
            data_bytes: 0,
        }
    }

    /// Returns where the tensor's bytes go, counted from the end of the header.
    pub fn add(&mut self, name: &str, element: Element, shape: &[usize]) -> Range<u64> {
        let start = self.data_bytes;
        self.data_bytes += (element.size() * shape.iter().product::<usize>()) as u64;
        self.json[name] =
            json!({ "dtype": type_code(element), "shape": shape, "data_offsets": [start, self.data_bytes] });
        start..self.data_bytes
    }

    /// The start of the file, padded to `least_length` and so that the tensors after it are aligned.
    pub fn to_bytes(&self, least_length: u64) -> Vec<u8> {
        let mut text = self.json.to_string().into_bytes();
        let room = least_length.saturating_sub(HEADER_START) as usize;
        text.resize(text.len().next_multiple_of(size_of::<u64>()).max(room), b' ');
        [(text.len() as u64).to_le_bytes().as_slice(), &text].concat()
    }
}

fn type_code(element: Element) -> String {
    let name = element.to_string();
    let code = TYPE_PREFIXES
        .iter()
        .find_map(|(short, long)| Some(format!("{short}{}", name.strip_prefix(long)?)));
    code.unwrap_or(name)
}

/// Writes tensors that grow side by side, since each gets its place when its first piece arrives.
///
/// The header is written last. Until then the file starts with zeros, and no reader accepts it.
pub struct TensorWriter {
    header: Header,
    header_room: u64,
    tensors: HashMap<String, Growing>,
}

struct Growing {
    element: Element,
    shape: Vec<usize>,
    place: Range<u64>,
    written_bytes: u64,
}

impl TensorWriter {
    /// `names` holds every tensor that may come, to leave room for the header.
    pub fn new(names: &[String], metadata: &BTreeMap<String, String>) -> Self {
        const ENTRY_BYTES_BESIDE_THE_NAME: usize = 160;
        const PAGE: usize = 4096;
        let room = json!([metadata, names]).to_string().len() + (names.len() + 1) * ENTRY_BYTES_BESIDE_THE_NAME;
        Self {
            header: Header::new(metadata),
            header_room: room.next_multiple_of(PAGE) as u64,
            tensors: HashMap::new(),
        }
    }

    /// Adds the next elements of the tensor `name`, which will have `whole_shape`.
    pub fn append(&mut self, file: &mut AtomicFile, name: &str, piece: &Tensor, whole_shape: &[usize]) -> Result<()> {
        let written_bytes = self.tensors.get(name).map_or(0, |tensor| tensor.written_bytes);
        self.put(file, name, piece, whole_shape, written_bytes)
    }

    /// Like `append`, for pieces that come in any order. This one starts `offset` bytes into the tensor.
    pub fn put(
        &mut self,
        file: &mut AtomicFile,
        name: &str,
        piece: &Tensor,
        whole_shape: &[usize],
        offset: u64,
    ) -> Result<()> {
        let element = piece.element();
        let tensor = self.tensors.entry(name.to_owned()).or_insert_with(|| Growing {
            element,
            shape: whole_shape.to_vec(),
            place: self.header.add(name, element, whole_shape),
            written_bytes: 0,
        });
        let (start, length) = (tensor.place.start + offset, (piece.count() * element.size()) as u64);
        if tensor.element != element || tensor.shape != whole_shape || start + length > tensor.place.end {
            return Err(uneven(name, file));
        }
        file.seek(self.header_room + start)?;
        tensor.written_bytes += length;
        piece.for_each_piece(&mut |bytes| file.append(bytes))
    }

    pub fn finish(&self, file: &mut AtomicFile) -> Result<()> {
        let is_whole = |tensor: &Growing| tensor.place.start + tensor.written_bytes == tensor.place.end;
        let unfinished = self.tensors.iter().filter(|(_, tensor)| !is_whole(tensor));
        if let Some(name) = unfinished.map(|(name, _)| name).min() {
            return Err(uneven(name, file));
        }
        let header = self.header.to_bytes(self.header_room);
        assert_eq!(
            header.len() as u64,
            self.header_room,
            "a tensor came that was not announced"
        );
        file.seek(0)?;
        file.append(&header)?;
        file.flush()
    }
}

fn uneven(name: &str, file: &AtomicFile) -> Error {
    let cause = format!("{name} does not have one row, of the same width and type, for every token");
    Error::new(cause, "Mend it or leave it out.").in_file(file.path().display())
}
