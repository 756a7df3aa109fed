//! Lists of licenses: `solver:2,other`.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use super::SyntaxError;
use super::number::digits;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct LicenseCount {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub count: u32,
    /// It was written without a count, and is shown so.
    #[n(2)]
    #[cbor(default)]
    pub is_bare: bool,
}

impl LicenseCount {
    /// The counts of a name that is given twice add up.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, SyntaxError> {
        let mut licenses: Vec<Self> = Vec::new();
        let mut places = std::collections::BTreeMap::new();
        for item in text
            .split([',', ';'])
            .map(str::trim)
            .filter(|item| !item.is_empty())
        {
            let own: Self = item.parse()?;
            let place = *places.entry(own.name.clone()).or_insert(licenses.len());
            match licenses.get_mut(place) {
                Some(earlier) => {
                    (earlier.count, earlier.is_bare) =
                        (earlier.count.saturating_add(own.count), false)
                }
                None => licenses.push(own),
            }
        }
        Ok(licenses)
    }
}

impl FromStr for LicenseCount {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        if text.contains('|') {
            return Err(SyntaxError::not(
                text,
                "a license that Slalom can reserve: a choice with | is not supported",
            ));
        }
        let (name, count) = text.split_once([':', '*', '=']).unwrap_or((text, "1"));
        let count =
            digits(count).filter(|_| !name.is_empty() && !name.contains(char::is_whitespace));
        let count =
            count.ok_or_else(|| SyntaxError::not(text, "a license: write NAME or NAME:COUNT"))?;
        Ok(Self {
            name: name.to_owned(),
            count,
            is_bare: name == text,
        })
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
