//! The cells of one line of an export.
//!
//! They share one buffer, since a long history has hundreds of millions of them.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};

pub struct Cells {
    bytes: Vec<u8>,
    /// Where each cell begins, and then where the last one ends.
    bounds: Vec<usize>,
}

/// A string or a list of bytes.
struct Cell<'a>(Cow<'a, [u8]>);

impl<'a> Deserialize<'a> for Cell<'a> {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        serde_bytes::deserialize(input).map(Cell)
    }
}

impl Cells {
    /// Reads a JSON array, and leaves out its first item.
    pub fn after_checksum(line: &[u8]) -> serde_json::Result<Self> {
        let cells: Vec<Cell> = serde_json::from_slice(line)?;
        let mut bytes = Vec::with_capacity(line.len());
        let mut bounds = Vec::with_capacity(cells.len());
        bounds.push(0);
        for Cell(cell) in cells.iter().skip(1) {
            bytes.extend_from_slice(cell);
            bounds.push(bytes.len());
        }
        Ok(Self { bytes, bounds })
    }

    pub fn is_empty(&self) -> bool {
        self.bounds.len() == 1
    }

    /// A cell past the last is empty.
    pub fn at(&self, position: usize) -> &[u8] {
        match self.bounds.get(position..position + 2) {
            Some(&[start, end]) => &self.bytes[start..end],
            _ => &[],
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.bounds.len() - 1).map(|position| self.at(position))
    }
}
