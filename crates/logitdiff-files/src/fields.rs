//! Reads the small fields of a binary header one after another.

use std::io::{BufReader, Read};

use super::storage::{Cursor, Source, read_failure};
use crate::error::Result;

pub struct Fields {
    source: Source,
    input: BufReader<Cursor>,
    position: u64,
}

impl Fields {
    pub fn new(source: &Source, position: u64) -> Self {
        Self {
            source: source.clone(),
            input: Cursor::buffered(source, position),
            position,
        }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    /// A little-endian number of up to 8 bytes.
    pub fn unsigned(&mut self, width: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.fill(&mut bytes[..width]).map(|()| u64::from_le_bytes(bytes))
    }

    pub fn text(&mut self, length: u64) -> Result<String> {
        self.source.require(self.position.saturating_add(length))?;
        let mut bytes = vec![0; length as usize];
        self.fill(&mut bytes)
            .map(|()| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Passes over `length` bytes, and returns them unread.
    pub fn window(&mut self, length: u64) -> Result<Source> {
        let window = self.source.window(self.position, length)?;
        self.skip(length).map(|()| window)
    }

    pub fn skip(&mut self, length: u64) -> Result<()> {
        self.advance(length)?;
        self.input
            .seek_relative(length as i64)
            .map_err(|error| read_failure(&error))
    }

    fn fill(&mut self, out: &mut [u8]) -> Result<()> {
        self.advance(out.len() as u64)?;
        self.input.read_exact(out).map_err(|error| read_failure(&error))
    }

    fn advance(&mut self, length: u64) -> Result<()> {
        self.position = self.position.saturating_add(length);
        self.source.require(self.position)
    }
}
