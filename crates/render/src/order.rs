//! The value of `--sort`: `P,t,-p`.

use std::cmp::Reverse;

use slalom_console::Failure;

use super::cell::Cell;
use super::layout::Fields;

pub struct Order<V: 'static>(Vec<(&'static V, Direction)>);

#[derive(Clone, Copy)]
enum Direction {
    Up,
    Down,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key<'a> {
    Up(Cell<'a>),
    Down(Reverse<Cell<'a>>),
}

impl<V> Order<V> {
    /// Each item is a field's name or some letters, with a sign before it if it likes.
    pub fn read(text: &str, fields: &Fields<V>) -> Result<Self, Failure> {
        let mut keys = Vec::new();
        for item in text.split(',').map(str::trim) {
            let direction = |before: &str| {
                if before.ends_with('-') {
                    Direction::Down
                } else {
                    Direction::Up
                }
            };
            let name = item.trim_start_matches(['+', '-']);
            if let Some(field) = fields.named(name) {
                keys.push((&field.value, direction(&item[..item.len() - name.len()])));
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
                keys.push((&field.value, direction(&item[..at])));
            }
        }
        Ok(Self(keys))
    }

    pub fn keys<'a>(&self, value: impl Fn(&V) -> Cell<'a>) -> Vec<Key<'a>> {
        let key = |(field, direction): &(&V, Direction)| match direction {
            Direction::Up => Key::Up(value(field)),
            Direction::Down => Key::Down(Reverse(value(field))),
        };
        self.0.iter().map(key).collect()
    }
}
