//! Amounts of memory and disk: `500`, `4gb`, `1.5G`.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use super::SyntaxError;
use super::number::split_digits;

/// A size in units of 1,048,576 bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Megabytes(#[n(0)] pub u64);

/// Each unit is 1024 of the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum SizeUnit {
    #[n(0)]
    Bytes,
    #[n(1)]
    Kilo,
    #[n(2)]
    Mega,
    #[n(3)]
    Giga,
    #[n(4)]
    Tera,
    #[n(5)]
    Peta,
}

/// How a size is printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub enum SizeStyle {
    /// The largest unit of which the size is a whole or half number: `2G`, `1.50G`, `1500M`.
    #[default]
    #[n(0)]
    Exact,
    /// `--units`: this unit, with two decimals if need be.
    #[n(1)]
    In(#[n(0)] SizeUnit),
    /// `--noconvert`: the unit in which the size is kept.
    #[n(2)]
    Unconverted,
}

impl SizeUnit {
    const ALL: [Self; 6] = [
        Self::Bytes,
        Self::Kilo,
        Self::Mega,
        Self::Giga,
        Self::Tera,
        Self::Peta,
    ];

    pub const fn bytes(self) -> u64 {
        1 << (10 * self as u32)
    }

    pub const fn letter(self) -> &'static str {
        ["", "K", "M", "G", "T", "P"][self as usize]
    }
}

/// `G`, `GB` or `GiB`, in any case.
impl FromStr for SizeUnit {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let upper = text.to_ascii_uppercase();
        for unit in Self::ALL {
            let after_letter = upper.strip_prefix(unit.letter());
            if unit != Self::Bytes && matches!(after_letter, Some("" | "B" | "IB")) {
                return Ok(unit);
            }
        }
        Err(SyntaxError::not(text, "a unit: K, M, G, T or P"))
    }
}

impl SizeStyle {
    /// Prints `count` of `unit`.
    pub fn show(self, count: u64, unit: SizeUnit) -> String {
        if count == 0 {
            return "0".to_owned();
        }
        let bytes = u128::from(count) * u128::from(unit.bytes());
        let is_whole_or_half_number_of = |larger: &SizeUnit| {
            let unit_bytes = u128::from(larger.bytes());
            *larger > unit && bytes >= unit_bytes && bytes % (unit_bytes / 2) == 0
        };
        let shown_unit = match self {
            Self::Exact => SizeUnit::ALL
                .into_iter()
                .rfind(is_whole_or_half_number_of)
                .unwrap_or(unit),
            Self::In(chosen) => chosen,
            Self::Unconverted => unit,
        };
        let unit_bytes = u128::from(shown_unit.bytes());
        let letter = shown_unit.letter();
        if bytes % unit_bytes == 0 {
            format!("{}{letter}", bytes / unit_bytes)
        } else {
            format!("{:.2}{letter}", bytes as f64 / unit_bytes as f64)
        }
    }

    /// Prints a count of bytes, such as MaxRSS.
    pub fn show_bytes(self, bytes: u64) -> String {
        self.show(bytes, SizeUnit::Bytes)
    }
}

impl Megabytes {
    /// The most that can be typed. Sums over a million nodes or CPUs still fit in 64 bits.
    pub const MAX: Self = Self(1 << 40);

    pub const fn bytes(self) -> u64 {
        self.0.saturating_mul(SizeUnit::Mega.bytes())
    }

    pub fn show(self, style: SizeStyle) -> String {
        style.show(self.0, SizeUnit::Mega)
    }
}

/// A part of a megabyte is rounded up, because 0 would mean all of a node's memory.
impl FromStr for Megabytes {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let wrong = || {
            SyntaxError::not(
                text,
                "a size: write megabytes, or a number with K, M, G or T, such as 4G",
            )
        };
        let (whole, rest) = split_digits(text.trim());
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let unit = if suffix.is_empty() {
            SizeUnit::Mega
        } else {
            suffix.parse().map_err(|_| wrong())?
        };
        let all_digits = [whole, fraction].concat().parse().map_err(|_| wrong())?;
        match megabytes_rounded_up(all_digits, fraction.len(), unit) {
            Some(size) if size <= Self::MAX => Ok(size),
            _ => Err(SyntaxError::not(
                text,
                format_args!("a usable size: the largest is {}", Self::MAX),
            )),
        }
    }
}

/// Converts a decimal number exactly, without floating point: `1.5G` is 15 with one decimal.
fn megabytes_rounded_up(all_digits: u128, decimals: usize, unit: SizeUnit) -> Option<Megabytes> {
    let numerator = all_digits.checked_mul(unit.bytes().into())?;
    let scale = 10u128.checked_pow(decimals.try_into().ok()?)?;
    let denominator = scale.checked_mul(SizeUnit::Mega.bytes().into())?;
    Some(Megabytes(numerator.div_ceil(denominator).try_into().ok()?))
}

impl fmt::Display for Megabytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.show(SizeStyle::Exact))
    }
}
