//! The value of `--dependency`: `afterok:12:13,singleton`, `after:12+5?afterany:14_2`.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use super::number::digits;
use super::{JobId, SyntaxError, TaskSet};

/// The most conditions of a dependency with ranges of tasks, which a short text can make many of.
const MAX_LISTED_TASKS: usize = 10_000;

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
    /// Parses `JOB[_TASK][+MINUTES]`. `JOB_[1-3]` gives a condition for each of those tasks.
    fn parse_target(kind: DependencyKind, text: &str) -> Option<Vec<Self>> {
        let (target, delay) = text.split_once('+').unwrap_or((text, "0"));
        let (job, task) = target.split_once('_').unwrap_or((target, "*"));
        let job = JobId(digits(job)?);
        let delay_minutes = digits(delay)?;
        let on = |task| Self::On {
            kind,
            job,
            task,
            delay_minutes,
        };
        if task == "*" {
            return Some(vec![on(None)]);
        }
        let Some(list) = task.strip_prefix('[') else {
            return Some(vec![on(Some(digits(task)?))]);
        };
        let tasks: TaskSet = list.strip_suffix(']')?.parse().ok()?;
        // One more than the limit is enough for the caller to refuse it.
        Some(
            tasks
                .iter()
                .take(MAX_LISTED_TASKS + 1)
                .map(Some)
                .map(on)
                .collect(),
        )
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

/// Each item with the `,` or `?` that ends it. A comma in brackets separates only tasks.
fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    text.split_inclusive(move |character: char| {
        in_brackets = character == '[' || (in_brackets && character != ']');
        !in_brackets && matches!(character, ',' | '?')
    })
}

impl FromStr for Dependency {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let text = text.trim();
        if matches!(text, "" | "0") {
            return Ok(Self::default());
        }
        let any = text.contains('?');
        if any && items(text).any(|item| item.ends_with(',')) {
            return Err(SyntaxError::not(
                text,
                "a dependency: join conditions with , (all) or ? (any), not both",
            ));
        }
        let mut conditions = Vec::new();
        for item in items(text) {
            let item = item.trim_end_matches([',', '?']).trim();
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
                let Some(more) = Condition::parse_target(kind, target) else {
                    let expected = format_args!("a dependency: write job ids, as in {kind}:12:13");
                    return Err(SyntaxError::not(item, expected));
                };
                conditions.extend(more);
                if target.contains('[') && conditions.len() > MAX_LISTED_TASKS {
                    let expected = format_args!("a dependency on at most {MAX_LISTED_TASKS} tasks");
                    return Err(SyntaxError::not(item, expected));
                }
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
