//! The value of `--dependency`: `afterok:12:13,singleton`, `after:12+5?afterany:14_2`.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use super::number::digits;
use super::{JobId, SyntaxError};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Dependency {
    /// One condition is enough (`?`), where otherwise all must hold (`,`).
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
    #[n(1)]
    On {
        #[n(0)]
        kind: DependencyKind,
        #[n(1)]
        job: JobId,
        /// `None` is the whole of an array.
        #[n(2)]
        task: Option<u32>,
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
        Self::ALL
            .into_iter()
            .find(|kind| kind.name().eq_ignore_ascii_case(text))
            .ok_or_else(|| {
                let names = Self::ALL.map(Self::name).join(", ");
                SyntaxError::not(
                    text,
                    format_args!("a kind of dependency: write {names} or singleton"),
                )
            })
    }
}

impl fmt::Display for DependencyKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl Condition {
    /// `JOB[_TASK][+MINUTES]`.
    fn on(kind: DependencyKind, text: &str) -> Option<Self> {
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
        task.map_or(Ok(()), |task| write!(formatter, "_{task}"))?;
        if *delay_minutes > 0 {
            write!(formatter, "+{delay_minutes}")
        } else {
            Ok(())
        }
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
        // As in Slurm, a bare id means afterany even after another kind, as the 2 does in `afterok:1,2`.
        for item in text.split_terminator([',', '?']).map(str::trim) {
            if item.eq_ignore_ascii_case("singleton") {
                conditions.push(Condition::Singleton);
                continue;
            }
            let (kind, jobs) = match item.starts_with(|first: char| first.is_ascii_digit()) {
                true => (DependencyKind::AfterAny, item),
                false => {
                    let (kind, jobs) = item.split_once(':').unwrap_or((item, ""));
                    (kind.parse()?, jobs)
                }
            };
            for job in jobs.split(':') {
                let wrong = || {
                    SyntaxError::not(
                        item,
                        format_args!("a dependency: write job ids, as in {kind}:12:13"),
                    )
                };
                conditions.push(Condition::on(kind, job).ok_or_else(wrong)?);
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
        formatter.write_str(&conditions.join(if self.any { "?" } else { "," }))
    }
}
