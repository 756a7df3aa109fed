//! Requests for generic resources (GRES): `gpu`, `gpu:a100:2,scratch:10G`.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use super::SyntaxError;
use super::number::scaled_count;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct GresRequest {
    #[n(0)]
    pub name: String,
    /// What Slurm calls the type, such as `a100`.
    #[n(1)]
    pub kind: Option<String>,
    #[n(2)]
    pub count: u64,
}

impl GresRequest {
    /// Parses the value of `--gres`. `none` asks for nothing.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, SyntaxError> {
        items(text)
            .filter(|item| !item.eq_ignore_ascii_case("none"))
            .map(str::parse)
            .collect()
    }

    /// Parses the value of `--gpus` or one of its relatives: `2` or `a100:2,v100:1`.
    pub fn parse_gpus(text: &str) -> Result<Vec<Self>, SyntaxError> {
        let wrong = |item| SyntaxError::not(item, "a number of GPUs such as 2 or a100:2");
        items(text)
            .map(|item| Self::from_fields(&format!("gpu:{item}")).ok_or_else(|| wrong(item)))
            .collect()
    }

    /// Parses `NAME[:TYPE][:COUNT]`. `=` may stand for `:`.
    fn from_fields(text: &str) -> Option<Self> {
        let fields: Vec<&str> = text.split([':', '=']).collect();
        let (&name, rest) = fields.split_first()?;
        // Once printed, such a name would be taken for the prefix that scontrol adds.
        if !is_name(name) || name == "gres" || name.starts_with("gres/") {
            return None;
        }
        match *rest {
            [] => Some(Self::new(name, None, 1)),
            [count_or_kind] => match scaled_count(count_or_kind) {
                Some(count) => Some(Self::new(name, None, count)),
                None if is_name(count_or_kind) => Some(Self::new(name, Some(count_or_kind), 1)),
                None => None,
            },
            // With a count after it, even a number can be a type, as in `gpu:3090:2`.
            [kind, count] if is_name(kind) || scaled_count(kind).is_some() => {
                Some(Self::new(name, Some(kind), scaled_count(count)?))
            }
            _ => None,
        }
    }

    pub fn new(name: &str, kind: Option<&str>, count: u64) -> Self {
        Self {
            name: name.to_owned(),
            kind: kind.map(str::to_owned),
            count,
        }
    }
}

/// Whether a field can be a name or a type. It may begin with a digit, as `2080ti` and `1g.5gb` do.
/// But one that only looks like a number, such as `-1`, is a wrong count and no type.
fn is_name(field: &str) -> bool {
    let looks_like_number = field
        .chars()
        .all(|character| character.is_ascii_digit() || "+-.".contains(character));
    let is_printable = !field.contains(char::is_whitespace) && !field.contains(char::is_control);
    is_printable && !looks_like_number
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

/// scontrol prints a request with `gres/` in front, and older Slurm with `gres:`. Both can be
/// pasted back.
impl FromStr for GresRequest {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let without_prefix = text
            .strip_prefix("gres/")
            .or_else(|| text.strip_prefix("gres:"));
        let expected = "a resource request: write NAME[:TYPE][:COUNT], such as gpu:a100:2";
        Self::from_fields(without_prefix.unwrap_or(text))
            .ok_or_else(|| SyntaxError::not(text, expected))
    }
}

impl fmt::Display for GresRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Some(kind) => write!(formatter, "{}:{kind}:{}", self.name, self.count),
            None => write!(formatter, "{}:{}", self.name, self.count),
        }
    }
}
