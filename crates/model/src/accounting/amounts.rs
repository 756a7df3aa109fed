//! Trackable resources by name, and weights for them: `cpu=8,mem=4G,gres/gpu=2` and
//! `CPU=1.0,Mem=0.25G`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use crate::{LicenseCount, Megabytes, SizeUnit, SyntaxError, Totals};

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "mem";
pub const NODE: &str = "node";
pub const BILLING: &str = "billing";

/// In the order of their ids, which start at 1.
pub const BUILT_IN_RESOURCES: [&str; 8] = [
    CPU, MEMORY, "energy", NODE, BILLING, "fs/disk", "vmem", "pages",
];

/// A count of each trackable resource (TRES), by name. Memory is in megabytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Amounts(#[n(0)] pub BTreeMap<String, u64>);

impl Amounts {
    /// A generic resource with a type counts both as `gres/gpu` and as `gres/gpu:a100`.
    pub fn of(totals: &Totals, licenses: &[LicenseCount]) -> Self {
        let mut amounts = Self::default();
        amounts.add(CPU, totals.cpus.into());
        amounts.add(MEMORY, totals.memory.0);
        amounts.add(NODE, totals.nodes.into());
        amounts.add(BILLING, totals.billing.unwrap_or(totals.cpus.into()));
        for gres in &totals.gres {
            amounts.add_gres(&gres.name, gres.kind.as_deref(), gres.count);
        }
        for license in licenses {
            amounts.add(
                &format!("license/{}", license.name).to_lowercase(),
                license.count.into(),
            );
        }
        amounts
    }

    /// A generic resource that has a type counts both under its name and under that type.
    pub fn add_gres(&mut self, name: &str, kind: Option<&str>, count: u64) {
        let name = format!("gres/{name}").to_lowercase();
        self.add(&name, count);
        if let Some(kind) = kind {
            self.add(&format!("{name}:{}", kind.to_lowercase()), count);
        }
    }

    pub fn get(&self, resource: &str) -> u64 {
        self.0.get(resource).copied().unwrap_or(0)
    }

    pub fn add(&mut self, resource: &str, count: u64) {
        match self.0.get_mut(resource) {
            Some(sum) => *sum = sum.saturating_add(count),
            None => {
                self.0.insert(resource.to_owned(), count);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0
            .iter()
            .map(|(resource, count)| (resource.as_str(), *count))
    }

    /// A count of that resource, as people write it.
    pub fn show_one(resource: &str, count: u64) -> String {
        if resource == MEMORY {
            Megabytes(count).to_string()
        } else {
            count.to_string()
        }
    }
}

/// In the order of the names.
impl fmt::Display for Amounts {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let pairs = self
            .iter()
            .map(|(resource, count)| format!("{resource}={}", Self::show_one(resource, count)));
        out.write_str(&pairs.collect::<Vec<_>>().join(","))
    }
}

/// A finite number with a fraction.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Encode, Decode)]
#[cbor(transparent)]
pub struct Factor(#[n(0)] pub f64);

impl Eq for Factor {}

impl Factor {
    /// Keeps the sums of weighted amounts finite.
    const LARGEST: f64 = 1e12;
}

impl FromStr for Factor {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let number = text
            .trim()
            .parse::<f64>()
            .ok()
            .filter(|number| number.abs() <= Self::LARGEST);
        number
            .map(Self)
            .ok_or_else(|| SyntaxError::not(text, "a number, such as 0.5"))
    }
}

/// What one of each resource counts for. Displays as it was written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct ResourceWeights {
    #[n(0)]
    text: String,
    #[n(1)]
    weights: Vec<(String, Factor)>,
}

impl ResourceWeights {
    pub fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.weights
            .iter()
            .map(|(resource, weight)| (resource.as_str(), weight.0))
    }

    /// What these amounts are billed. Without weights, that is the CPUs.
    ///
    /// With `by_largest` (MAX_TRES), only the dearest of a node's resources counts.
    pub fn billing(&self, amounts: &Amounts, by_largest: bool) -> f64 {
        if self.is_empty() {
            return amounts.get(CPU) as f64;
        }
        let mut on_nodes = 0.0_f64;
        let mut others = 0.0;
        for (resource, weight) in self.iter().filter(|(resource, _)| *resource != BILLING) {
            let cost = weight * amounts.get(resource) as f64;
            if by_largest && !resource.starts_with("license/") {
                on_nodes = on_nodes.max(cost);
            } else {
                others += cost;
            }
        }
        (on_nodes + others).max(0.0)
    }
}

impl FromStr for ResourceWeights {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        const EXPECTED: &str =
            "a resource and its weight, such as CPU=1.0, Mem=0.25G or GRES/gpu=2";
        let mut weights = Vec::new();
        for item in text.split(',').map(str::trim) {
            if !item.is_empty() {
                weights.push(parse_weight(item).ok_or_else(|| SyntaxError::not(item, EXPECTED))?);
            }
        }
        Ok(Self {
            text: text.to_owned(),
            weights,
        })
    }
}

/// A unit after a weight says how much of the resource it is for: `Mem=0.25G` is a quarter for each
/// gigabyte.
fn parse_weight(item: &str) -> Option<(String, Factor)> {
    let (resource, value) = item.rsplit_once('=')?;
    let resource = resource.trim().to_lowercase();
    if !BUILT_IN_RESOURCES.contains(&resource.as_str()) && !resource.contains('/') {
        return None;
    }
    let counted_in = if resource == MEMORY {
        SizeUnit::Mega
    } else {
        SizeUnit::Bytes
    };
    let number = value.trim_end_matches(char::is_alphabetic);
    let unit = match &value[number.len()..] {
        "" => counted_in,
        suffix => suffix.parse().ok()?,
    };
    let Factor(weight) = number.parse().ok()?;
    let weight = weight * counted_in.bytes() as f64 / unit.bytes() as f64;
    Some((resource, Factor(weight)))
}

impl fmt::Display for ResourceWeights {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}
