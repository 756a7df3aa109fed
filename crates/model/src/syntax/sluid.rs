//! The unique id of one attempt of a job, as Slurm spells it: `s000000000NNBH`.

use std::fmt;

use super::JobId;

/// Crockford's base 32.
const DIGITS: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const BITS_PER_DIGIT: u32 = 5;
const DIGIT_COUNT: u32 = 13;
/// Slurm's own ids have a cluster's number above this bit, so they name no job here.
const BITS_IN_USE: u32 = 52;

/// The attempt's number in the high half, and the job's id in the low half.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sluid(pub u64);

impl Sluid {
    pub fn new(job: JobId, attempt: u32) -> Self {
        Self(u64::from(attempt) << u32::BITS | u64::from(job.0))
    }

    pub fn job(self) -> JobId {
        JobId(self.0 as u32)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix('s')?;
        if digits.len() != DIGIT_COUNT as usize {
            return None;
        }
        let mut number: u128 = 0;
        for digit in digits.bytes() {
            let digit = digit.to_ascii_uppercase();
            let value = DIGITS.iter().position(|known| *known == digit)?;
            number = number << BITS_PER_DIGIT | value as u128;
        }
        if number >> BITS_IN_USE != 0 {
            return None;
        }
        Some(Self(number as u64))
    }
}

impl fmt::Display for Sluid {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("s")?;
        for position in (0..DIGIT_COUNT).rev() {
            let digit = (self.0 >> (BITS_PER_DIGIT * position)) as usize % DIGITS.len();
            write!(out, "{}", char::from(DIGITS[digit]))?;
        }
        Ok(())
    }
}
