//! The ways to name a job, some of an array's tasks, a component or a step: `12`, `12_[1-3,7]`,
//! `12+1`, `12_3.batch`.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use super::number::digits;
use super::{ArraySpec, Sluid, SyntaxError, TaskSet, hostlist};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct JobId(#[n(0)] pub u32);

/// Which step of a job. The order is that in which sacct lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub enum StepId {
    /// A prolog or an epilog. No command can name one.
    #[n(4)]
    Hook(#[n(0)] crate::Hook),
    #[n(0)]
    Batch,
    #[n(1)]
    Extern,
    #[n(2)]
    Interactive,
    /// A step of srun.
    #[n(3)]
    Numbered(#[n(0)] u32),
    /// A copy by sbcast. These are numbered apart from the others, and no listing shows them.
    #[n(5)]
    Broadcast(#[n(0)] u32),
}

/// A job as a user names it to a command: `JOB[_TASKS][+COMPONENT][.STEP]`. A [`Sluid`] may stand
/// for `JOB`.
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
        if let Some(number) = digits(text) {
            return Ok(Self::Numbered(number));
        }
        for step in [Self::Batch, Self::Extern, Self::Interactive] {
            if step.to_string().eq_ignore_ascii_case(text) {
                return Ok(step);
            }
        }
        let expected = "a step: write its number, batch, extern or interactive";
        Err(SyntaxError::not(text, expected))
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
    /// Whether squeue, sacct and the like show the step.
    pub fn is_listed(self) -> bool {
        !matches!(self, Self::Hook(_) | Self::Broadcast(_))
    }
}

impl JobRef {
    /// Parses a list whose items are separated by white space, or by commas outside brackets.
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
        let wrong = || SyntaxError::not(text, "a job id such as 12, 12_3, 12_[1-5] or 12.0");
        let (rest, step) = split_suffix(text.trim(), '.');
        let (rest, component) = split_suffix(rest, '+');
        let (job, tasks) = split_suffix(rest, '_');

        let id = match Sluid::parse(job) {
            Some(sluid) => sluid.job(),
            None => JobId(digits(job).ok_or_else(wrong)?),
        };
        let mut job_ref = Self::from(id);
        if let Some(tasks) = tasks
            && tasks != "*"
        {
            // As an array, so that what squeue prints can be pasted back with its throttle.
            job_ref.tasks = Some(ArraySpec::from_str(tasks)?.tasks);
        }
        if let Some(component) = component {
            job_ref.component = Some(digits(component).ok_or_else(wrong)?);
        }
        if let Some(step) = step {
            job_ref.step = Some(step.parse()?);
        }
        Ok(job_ref)
    }
}

/// The text before the first `separator`, and the text after it if there is one.
fn split_suffix(text: &str, separator: char) -> (&str, Option<&str>) {
    match text.split_once(separator) {
        Some((before, after)) => (before, Some(after)),
        None => (text, None),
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
        if let Some(component) = self.component {
            write!(formatter, "+{component}")?;
        }
        if let Some(step) = self.step {
            write!(formatter, ".{step}")?;
        }
        Ok(())
    }
}
