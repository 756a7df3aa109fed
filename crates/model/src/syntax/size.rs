//! Amounts of memory and disk: `500`, `4gb`, `1.5G`.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use super::SyntaxError;
use super::number::split_digits;

/// Units of 1,048,576 bytes.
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
        let spelled =
            |unit: &&Self| matches!(upper.strip_prefix(unit.letter()), Some("" | "B" | "IB"));
        Self::ALL[1..]
            .iter()
            .find(spelled)
            .copied()
            .ok_or_else(|| SyntaxError::not(text, "a unit: K, M, G, T or P"))
    }
}

impl SizeStyle {
    /// Prints `count` of `unit`.
    pub fn show(self, count: u64, unit: SizeUnit) -> String {
        if count == 0 {
            return "0".to_owned();
        }
        let bytes = u128::from(count) * u128::from(unit.bytes());
        let fits = |larger: &SizeUnit| {
            let size = u128::from(larger.bytes());
            *larger > unit && bytes >= size && bytes % (size / 2) == 0
        };
        let unit = match self {
            Self::Exact => SizeUnit::ALL.into_iter().rfind(fits).unwrap_or(unit),
            Self::In(chosen) => chosen,
            Self::Unconverted => unit,
        };
        let size = u128::from(unit.bytes());
        match bytes % size {
            0 => format!("{}{}", bytes / size, unit.letter()),
            _ => format!("{:.2}{}", bytes as f64 / size as f64, unit.letter()),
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

/// A part of a megabyte rounds up, because 0 means all of a node's memory.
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
        let numerator: u128 = [whole, fraction].concat().parse().map_err(|_| wrong())?;
        let megabytes = || {
            let denominator = 10u128
                .checked_pow(fraction.len().try_into().ok()?)?
                .checked_mul(1 << 20)?;
            u64::try_from(
                numerator
                    .checked_mul(unit.bytes().into())?
                    .div_ceil(denominator),
            )
            .ok()
        };
        let size = megabytes().map(Self).filter(|size| *size <= Self::MAX);
        size.ok_or_else(|| {
            SyntaxError::not(
                text,
                format_args!("a usable size: the largest is {}", Self::MAX),
            )
        })
    }
}

impl fmt::Display for Megabytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.show(SizeStyle::Exact))
    }
}
