//! The value of `--dependency`: `afterok:12:13,singleton`, `after:12+5?afterany:14_2`.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use super::number::digits;
use super::{JobId, SyntaxError};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Dependency {
    /// Whether one condition is enough (`?`). Otherwise all must hold (`,`).
    #[n(0)]
    pub any: bool,
    #[n(1)]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub enum Condition {
    /// Every earlier job of the same name and user has ended.
    #[n(0)]
    Singleton,
    /// Another job, or one task of an array, has started or ended in the way that `kind` says.
    #[n(1)]
    On {
        #[n(0)]
        kind: DependencyKind,
        #[n(1)]
        job: JobId,
        /// `None` means the whole job, with every task if it is an array.
        #[n(2)]
        task: Option<u32>,
        /// The delay after `+`, as in `after:12+5`.
        #[n(3)]
        delay_minutes: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum DependencyKind {
    #[n(0)]
    After,
    #[n(1)]
    AfterAny,
    #[n(2)]
    AfterOk,
    #[n(3)]
    AfterNotOk,
    #[n(4)]
    AfterCorr,
    #[n(5)]
    AfterBurstBuffer,
}

impl DependencyKind {
    pub const ALL: [Self; 6] = [
        Self::After,
        Self::AfterAny,
        Self::AfterOk,
        Self::AfterNotOk,
        Self::AfterCorr,
        Self::AfterBurstBuffer,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::After => "after",
            Self::AfterAny => "afterany",
            Self::AfterOk => "afterok",
            Self::AfterNotOk => "afternotok",
            Self::AfterCorr => "aftercorr",
            Self::AfterBurstBuffer => "afterburstbuffer",
        }
    }
}

impl FromStr for DependencyKind {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        for kind in Self::ALL {
            if kind.name().eq_ignore_ascii_case(text) {
                return Ok(kind);
            }
        }
        let names = Self::ALL.map(Self::name).join(", ");
        let expected = format_args!("a kind of dependency: write {names} or singleton");
        Err(SyntaxError::not(text, expected))
    }
}

impl fmt::Display for DependencyKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl Condition {
    /// Parses `JOB[_TASK][+MINUTES]`.
    fn parse_target(kind: DependencyKind, text: &str) -> Option<Self> {
        let (target, delay) = text.split_once('+').unwrap_or((text, "0"));
        let (job, task) = target.split_once('_').unwrap_or((target, "*"));
        let task = if task == "*" {
            None
        } else {
            Some(digits(task)?)
        };
        Some(Self::On {
            kind,
            job: JobId(digits(job)?),
            task,
            delay_minutes: digits(delay)?,
        })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::On {
            kind,
            job,
            task,
            delay_minutes,
        } = self
        else {
            return formatter.write_str("singleton");
        };
        write!(formatter, "{kind}:{job}")?;
        if let Some(task) = task {
            write!(formatter, "_{task}")?;
        }
        if *delay_minutes > 0 {
            write!(formatter, "+{delay_minutes}")?;
        }
        Ok(())
    }
}

impl Dependency {
    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty()
    }
}

impl FromStr for Dependency {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let text = text.trim();
        if matches!(text, "" | "0") {
            return Ok(Self::default());
        }
        let any = text.contains('?');
        if any && text.contains(',') {
            return Err(SyntaxError::not(
                text,
                "a dependency: join conditions with , (all) or ? (any), not both",
            ));
        }
        let mut conditions = Vec::new();
        for item in text.split_terminator([',', '?']).map(str::trim) {
            if item.eq_ignore_ascii_case("singleton") {
                conditions.push(Condition::Singleton);
                continue;
            }
            // As in Slurm, a bare id means afterany, even the 2 in `afterok:1,2`.
            let (kind, targets) = if item.starts_with(|first: char| first.is_ascii_digit()) {
                (DependencyKind::AfterAny, item)
            } else {
                let (kind, targets) = item.split_once(':').unwrap_or((item, ""));
                (kind.parse()?, targets)
            };
            for target in targets.split(':') {
                let Some(condition) = Condition::parse_target(kind, target) else {
                    let expected = format_args!("a dependency: write job ids, as in {kind}:12:13");
                    return Err(SyntaxError::not(item, expected));
                };
                conditions.push(condition);
            }
        }
        Ok(Self {
            any: any && conditions.len() > 1,
            conditions,
        })
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let conditions: Vec<String> = self.conditions.iter().map(Condition::to_string).collect();
        let separator = if self.any { "?" } else { "," };
        formatter.write_str(&conditions.join(separator))
    }
}
