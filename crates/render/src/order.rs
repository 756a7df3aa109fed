//! The value of `--sort`: `P,t,-p`.

use std::cmp::Reverse;

use slalom_console::Failure;

use super::cell::Cell;
use super::layout::Fields;

/// The fields to sort by, the most important first.
pub struct Order<V: 'static>(Vec<(&'static V, Direction)>);

#[derive(Clone, Copy)]
enum Direction {
    Ascending,
    Descending,
}

impl Direction {
    /// For the field that follows this text.
    fn after(text: &str) -> Self {
        if text.ends_with('-') {
            Self::Descending
        } else {
            Self::Ascending
        }
    }
}

/// One of the values by which a line is sorted.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key<'a> {
    Ascending(Cell<'a>),
    Descending(Reverse<Cell<'a>>),
}

impl<V> Order<V> {
    /// Each item is a field's name or some letters, each of which may have a sign before it.
    pub fn read(text: &str, fields: &Fields<V>) -> Result<Self, Failure> {
        let mut keys = Vec::new();
        for item in text.split(',').map(str::trim) {
            let name = item.trim_start_matches(['+', '-']);
            if let Some(field) = fields.named(name) {
                keys.push((
                    &field.value,
                    Direction::after(&item[..item.len() - name.len()]),
                ));
                continue;
            }
            for (at, letter) in item
                .char_indices()
                .filter(|(_, letter)| !"+-".contains(*letter))
            {
                let field = fields.lettered(letter).ok_or_else(|| {
                    Failure::error(format_args!("Invalid sort specification: {letter}"))
                        .hint("sort by the letters of --format or the names of --Format, downwards after a minus")
                })?;
                keys.push((&field.value, Direction::after(&item[..at])));
            }
        }
        Ok(Self(keys))
    }

    /// What one line is sorted by.
    pub fn keys<'a>(&self, value: impl Fn(&V) -> Cell<'a>) -> Vec<Key<'a>> {
        let key = |(field, direction): &(&V, Direction)| match direction {
            Direction::Ascending => Key::Ascending(value(field).into_rank()),
            Direction::Descending => Key::Descending(Reverse(value(field).into_rank())),
        };
        self.0.iter().map(key).collect()
    }
}
