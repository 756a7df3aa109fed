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
    /// Where membership flips, strictly rising: the start of a range, one past its end, the next start, and so on.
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
    pub fn first_n(&self, mut count: u32) -> Self {
        let taken = self.ranges().map_while(|range| {
            let size = count.min(range.end - range.start);
            count -= size;
            (size > 0).then_some([range.start, range.start + size])
        });
        Self {
            edges: taken.flatten().collect(),
        }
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

    /// With `by` added to each index. `None` if one would be too large.
    pub fn shifted(&self, by: u32) -> Option<Self> {
        Some(Self {
            edges: self
                .edges
                .iter()
                .map(|edge| edge.checked_add(by))
                .collect::<Option<_>>()?,
        })
    }

    /// Sweeps over both sets' edges. Having passed an odd number of a set's edges means being inside it.
    fn combine(&self, other: &Self, keeps: impl Fn(bool, bool) -> bool) -> Self {
        let (mut mine, mut theirs, mut edges) = (0, 0, Vec::new());
        while let Some(edge) = self
            .edges
            .get(mine)
            .into_iter()
            .chain(other.edges.get(theirs))
            .min()
        {
            mine += usize::from(self.edges.get(mine) == Some(edge));
            theirs += usize::from(other.edges.get(theirs) == Some(edge));
            if keeps(mine % 2 == 1, theirs % 2 == 1) != (edges.len() % 2 == 1) {
                edges.push(*edge);
            }
        }
        Self { edges }
    }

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
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            Some(digits(first)?..digits::<u32>(last)?.checked_add(1)?)
                .filter(|range| !range.is_empty())
        };
        let ranges = text
            .trim()
            .split_terminator(',')
            .map(range)
            .collect::<Option<_>>();
        ranges
            .map(Self::from_ranges)
            .ok_or_else(|| SyntaxError::not(text, "a list of indices such as 0-3,7"))
    }
}

impl fmt::Display for IndexSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, Range { start, end }) in self.ranges().enumerate() {
            write!(formatter, "{}{start}", if place == 0 { "" } else { "," })?;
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
        let is_sound =
            edges.len().is_multiple_of(2) && edges.is_sorted_by(|left, right| left < right);
        is_sound
            .then_some(Self { edges })
            .ok_or_else(|| decode::Error::message("index ranges are out of order"))
    }
}
