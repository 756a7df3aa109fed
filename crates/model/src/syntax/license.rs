//! Lists of licenses: `solver:2,other`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use super::SyntaxError;
use super::number::digits;

const MAX_CHOICES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct LicenseCount {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub count: u32,
    /// Whether it was written without a count. It is then shown without one too.
    #[n(2)]
    #[cbor(default)]
    pub is_bare: bool,
}

impl LicenseCount {
    /// Parses a list. The counts of a name that is given twice are added up.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, SyntaxError> {
        let mut licenses: Vec<Self> = Vec::new();
        let mut positions: BTreeMap<String, usize> = BTreeMap::new();
        for item in text.split([',', ';']).map(str::trim) {
            if item.is_empty() {
                continue;
            }
            let license: Self = item.parse()?;
            if let Some(&position) = positions.get(&license.name) {
                let earlier = &mut licenses[position];
                earlier.count = earlier.count.saturating_add(license.count);
                earlier.is_bare = false;
            } else {
                positions.insert(license.name.clone(), licenses.len());
                licenses.push(license);
            }
        }
        Ok(licenses)
    }

    /// Parses `a:2|b`, of which a job needs one. There is at least one.
    pub fn parse_choices(text: &str) -> Result<Vec<Self>, SyntaxError> {
        if text.contains([',', ';']) || text.split('|').count() > MAX_CHOICES {
            let expected = format!("a choice of licenses: at most {MAX_CHOICES}, with no comma");
            return Err(SyntaxError::not(text, expected));
        }
        text.split('|').map(|item| item.trim().parse()).collect()
    }
}

impl FromStr for LicenseCount {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        if text.contains('|') {
            return Err(SyntaxError::not(
                text,
                "a license: a choice with | is only for a new job, and cannot be mixed with commas",
            ));
        }
        let (name, count) = text.split_once([':', '*', '=']).unwrap_or((text, "1"));
        let is_name = !name.is_empty() && !name.contains(char::is_whitespace);
        match digits(count) {
            Some(count) if is_name => Ok(Self {
                name: name.to_owned(),
                count,
                is_bare: name == text,
            }),
            _ => Err(SyntaxError::not(
                text,
                "a license: write NAME or NAME:COUNT",
            )),
        }
    }
}

impl fmt::Display for LicenseCount {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_bare {
            formatter.write_str(&self.name)
        } else {
            write!(formatter, "{}:{}", self.name, self.count)
        }
    }
}
