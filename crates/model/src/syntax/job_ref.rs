//! Ways to name a job, some of an array's tasks, or a step: `12`, `12_[1-3,7]`, `12+1`, `12_3.batch`.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use super::number::digits;
use super::{ArraySpec, SyntaxError, TaskSet, hostlist};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct JobId(#[n(0)] pub u32);

/// Ordered as sacct lists a job's steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub enum StepId {
    /// No command can name one.
    #[n(4)]
    Hook(#[n(0)] crate::Hook),
    #[n(0)]
    Batch,
    #[n(1)]
    Extern,
    #[n(2)]
    Interactive,
    #[n(3)]
    Numbered(#[n(0)] u32),
    /// A copy by sbcast. These are counted apart, and no listing shows them.
    #[n(5)]
    Broadcast(#[n(0)] u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct JobRef {
    #[n(0)]
    pub job: JobId,
    /// `None` names the whole array, as both `12` and `12_*` do.
    #[n(1)]
    pub tasks: Option<TaskSet>,
    /// The offset within a heterogeneous job.
    #[n(2)]
    pub component: Option<u32>,
    #[n(3)]
    pub step: Option<StepId>,
}

impl FromStr for JobId {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        digits(text.trim())
            .map(Self)
            .ok_or_else(|| SyntaxError::not(text, "a job id, which is a whole number"))
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl FromStr for StepId {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let mut named = [Self::Batch, Self::Extern, Self::Interactive].into_iter();
        digits(text)
            .map(Self::Numbered)
            .or_else(|| named.find(|step| step.to_string().eq_ignore_ascii_case(text)))
            .ok_or_else(|| {
                SyntaxError::not(
                    text,
                    "a step: write its number, batch, extern or interactive",
                )
            })
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hook(hook) => hook.fmt(formatter),
            Self::Batch => formatter.pad("batch"),
            Self::Extern => formatter.pad("extern"),
            Self::Interactive => formatter.pad("interactive"),
            Self::Numbered(number) => number.fmt(formatter),
            Self::Broadcast(number) => write!(formatter, "sbcast{number}"),
        }
    }
}

impl StepId {
    pub fn is_listed(self) -> bool {
        !matches!(self, Self::Hook(_) | Self::Broadcast(_))
    }
}

impl JobRef {
    /// Commas outside brackets, and white space, separate the items.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, SyntaxError> {
        hostlist::split(text).map(str::parse).collect()
    }
}

impl From<JobId> for JobRef {
    fn from(job: JobId) -> Self {
        Self {
            job,
            tasks: None,
            component: None,
            step: None,
        }
    }
}

impl FromStr for JobRef {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        fn cut(text: &str, mark: char) -> (&str, Option<&str>) {
            text.split_once(mark)
                .map_or((text, None), |(before, after)| (before, Some(after)))
        }
        let wrong = || SyntaxError::not(text, "a job id such as 12, 12_3, 12_[1-5] or 12.0");
        let (rest, step) = cut(text.trim(), '.');
        let (rest, component) = cut(rest, '+');
        let (job, tasks) = cut(rest, '_');
        Ok(Self {
            job: JobId(digits(job).ok_or_else(wrong)?),
            // What squeue prints can be pasted back, throttle and all.
            tasks: tasks
                .filter(|tasks| *tasks != "*")
                .map(ArraySpec::from_str)
                .transpose()?
                .map(|array| array.tasks),
            component: component
                .map(|offset| digits(offset).ok_or_else(wrong))
                .transpose()?,
            step: step.map(str::parse).transpose()?,
        })
    }
}

impl fmt::Display for JobRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.job)?;
        match &self.tasks {
            Some(tasks) if tasks.len() == 1 => write!(formatter, "_{tasks}")?,
            Some(tasks) => write!(formatter, "_[{tasks}]")?,
            None => {}
        }
        self.component
            .map_or(Ok(()), |offset| write!(formatter, "+{offset}"))?;
        self.step
            .map_or(Ok(()), |step| write!(formatter, ".{step}"))
    }
}
