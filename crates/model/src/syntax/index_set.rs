//! Sets of CPU, GPU and rank indices: `0-3,7`.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use minicbor::{Decode, Decoder, Encode, decode};

use super::SyntaxError;
use super::number::digits;

/// A set of numbers below `u32::MAX`, kept as ranges.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode)]
#[cbor(transparent)]
pub struct IndexSet {
    /// The numbers at which membership changes, strictly rising: the start of a range, one past its
    /// end, the start of the next, and so on. `0-3,7` is `[0, 4, 7, 8]`.
    ///
    /// So a number is in the set if an odd count of edges are at or below it.
    #[n(0)]
    edges: Vec<u32>,
}

impl IndexSet {
    /// The indices `0..count`.
    pub fn below(count: u32) -> Self {
        Self::from(0..count)
    }

    pub fn len(&self) -> u32 {
        self.ranges().map(|range| range.end - range.start).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.edges.is_empty()
    }

    pub fn contains(&self, index: u32) -> bool {
        self.edges.partition_point(|edge| *edge <= index) % 2 == 1
    }

    pub fn ranges(&self) -> impl DoubleEndedIterator<Item = Range<u32>> + Clone + '_ {
        self.edges.chunks_exact(2).map(|pair| pair[0]..pair[1])
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u32> + Clone + '_ {
        self.ranges().flatten()
    }

    /// The lowest `count` indices, or all of them if there are fewer.
    pub fn first_n(&self, count: u32) -> Self {
        let mut edges = Vec::new();
        let mut missing = count;
        for range in self.ranges() {
            if missing == 0 {
                break;
            }
            let taken = missing.min(range.end - range.start);
            edges.extend([range.start, range.start + taken]);
            missing -= taken;
        }
        Self { edges }
    }

    pub fn union(&self, other: &Self) -> Self {
        self.combine(other, |in_self, in_other| in_self || in_other)
    }

    pub fn difference(&self, other: &Self) -> Self {
        self.combine(other, |in_self, in_other| in_self && !in_other)
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.combine(other, |in_self, in_other| in_self && in_other)
    }

    /// The set with `offset` added to each index. `None` if one would be too large.
    pub fn shifted(&self, offset: u32) -> Option<Self> {
        let edges = self.edges.iter().map(|edge| edge.checked_add(offset));
        Some(Self {
            edges: edges.collect::<Option<_>>()?,
        })
    }

    /// The indices for which `keeps(in_self, in_other)` holds. It walks both sets' edges in order.
    fn combine(&self, other: &Self, keeps: impl Fn(bool, bool) -> bool) -> Self {
        let is_inside = |edges_passed: usize| edges_passed % 2 == 1;
        let mut edges = Vec::new();
        let mut passed_in_self = 0;
        let mut passed_in_other = 0;
        loop {
            let next_in_self = self.edges.get(passed_in_self);
            let next_in_other = other.edges.get(passed_in_other);
            let edge = match (next_in_self, next_in_other) {
                (Some(left), Some(right)) => left.min(right),
                (Some(edge), None) | (None, Some(edge)) => edge,
                (None, None) => return Self { edges },
            };
            if next_in_self == Some(edge) {
                passed_in_self += 1;
            }
            if next_in_other == Some(edge) {
                passed_in_other += 1;
            }
            let is_kept = keeps(is_inside(passed_in_self), is_inside(passed_in_other));
            if is_kept != is_inside(edges.len()) {
                edges.push(*edge);
            }
        }
    }

    /// The ranges may be in any order, and may overlap.
    pub(crate) fn from_ranges(mut ranges: Vec<Range<u32>>) -> Self {
        ranges.sort_unstable_by_key(|range| range.start);
        let mut edges: Vec<u32> = Vec::new();
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            match edges.last_mut() {
                Some(end) if range.start <= *end => *end = range.end.max(*end),
                _ => edges.extend([range.start, range.end]),
            }
        }
        Self { edges }
    }
}

impl From<Range<u32>> for IndexSet {
    fn from(range: Range<u32>) -> Self {
        Self::from_ranges(vec![range])
    }
}

impl FromIterator<u32> for IndexSet {
    fn from_iter<I: IntoIterator<Item = u32>>(indices: I) -> Self {
        Self::from_ranges(
            indices
                .into_iter()
                .map(|index| index..index.saturating_add(1))
                .collect(),
        )
    }
}

impl FromStr for IndexSet {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let parse_range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let range = digits(first)?..digits::<u32>(last)?.checked_add(1)?;
            (!range.is_empty()).then_some(range)
        };
        match text.trim().split_terminator(',').map(parse_range).collect() {
            Some(ranges) => Ok(Self::from_ranges(ranges)),
            None => Err(SyntaxError::not(text, "a list of indices such as 0-3,7")),
        }
    }
}

impl fmt::Display for IndexSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, Range { start, end }) in self.ranges().enumerate() {
            if position > 0 {
                formatter.write_str(",")?;
            }
            write!(formatter, "{start}")?;
            if end - start > 1 {
                write!(formatter, "-{}", end - 1)?;
            }
        }
        Ok(())
    }
}

impl<'b, C> Decode<'b, C> for IndexSet {
    fn decode(decoder: &mut Decoder<'b>, context: &mut C) -> Result<Self, decode::Error> {
        let edges: Vec<u32> = decoder.decode_with(context)?;
        if !edges.len().is_multiple_of(2) || !edges.is_sorted_by(|left, right| left < right) {
            return Err(decode::Error::message("index ranges are out of order"));
        }
        Ok(Self { edges })
    }
}
