//! Requests for generic resources: `gpu`, `gpu:a100:2,scratch:10G`.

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
    /// The value of `--gres`. `none` asks for nothing.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, SyntaxError> {
        items(text)
            .filter(|item| !item.eq_ignore_ascii_case("none"))
            .map(str::parse)
            .collect()
    }

    /// The value of `--gpus` and its relatives: `2` or `a100:2,v100:1`.
    pub fn parse_gpus(text: &str) -> Result<Vec<Self>, SyntaxError> {
        let wrong = |item| SyntaxError::not(item, "a number of GPUs such as 2 or a100:2");
        items(text)
            .map(|item| Self::from_fields(&format!("gpu:{item}")).ok_or_else(|| wrong(item)))
            .collect()
    }

    fn from_fields(text: &str) -> Option<Self> {
        // A type may begin with a digit, as 2080ti and 1g.5gb do; a number that is negative or too large is no type.
        let is_name = |field: &&str| {
            !field
                .trim_matches(|character: char| {
                    character.is_ascii_digit() || "+-.".contains(character)
                })
                .is_empty()
                && !field
                    .contains(|character: char| character.is_whitespace() || character.is_control())
        };
        let (name, kind, count) = match text.split([':', '=']).collect::<Vec<_>>()[..] {
            // Printed, it would read as the prefix that scontrol puts in front.
            [name, ..] if name == "gres" || name.starts_with("gres/") => return None,
            [name] => (name, None, 1),
            [name, last] => {
                scaled_count(last).map_or((name, Some(last), 1), |count| (name, None, count))
            }
            [name, kind, count] if !kind.is_empty() && scaled_count(kind).is_some() => {
                return is_name(&name).then_some(Self::new(name, Some(kind), scaled_count(count)?));
            }
            [name, kind, count] => (name, Some(kind), scaled_count(count)?),
            _ => return None,
        };
        (is_name(&name) && kind.iter().all(is_name)).then(|| Self::new(name, kind, count))
    }

    pub fn new(name: &str, kind: Option<&str>, count: u64) -> Self {
        Self {
            name: name.to_owned(),
            kind: kind.map(str::to_owned),
            count,
        }
    }
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

/// scontrol prints a request with `gres/` in front (once `gres:`), and that can be pasted back.
impl FromStr for GresRequest {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        Self::from_fields(
            ["gres/", "gres:"]
                .iter()
                .find_map(|prefix| text.strip_prefix(prefix))
                .unwrap_or(text),
        )
        .ok_or_else(|| {
            SyntaxError::not(
                text,
                "a resource request: write NAME[:TYPE][:COUNT], such as gpu:a100:2",
            )
        })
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
