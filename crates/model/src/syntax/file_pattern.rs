//! Patterns in the names of output, error and input files: `slurm-%A_%3a.out`.

use super::{JobId, StepId};

/// What the letters stand for. A letter whose value is not known stays as it was typed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PatternValues<'a> {
    /// `%j`, and `%J` with the step.
    pub job: Option<JobId>,
    /// `%A`. Outside an array that is `job`.
    pub array_job: Option<JobId>,
    /// `%a` and `%b`. For a known job outside an array they show [`NO_ARRAY_TASK`].
    pub array_task: Option<u32>,
    /// `%s`.
    pub step: Option<StepId>,
    /// `%N`.
    pub node_name: Option<&'a str>,
    /// `%n`.
    pub node_index: Option<u32>,
    /// `%t`.
    pub task_rank: Option<u32>,
    /// `%u`.
    pub user: Option<&'a str>,
    /// `%x`.
    pub job_name: Option<&'a str>,
}

/// Who shares one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Step,
    Node,
    Task,
}

/// What Slurm prints for the index of a job that is no array task.
pub const NO_ARRAY_TASK: u32 = u32::MAX - 1;
const MAX_WIDTH: usize = 10;

enum Piece<'a> {
    Literal(&'a [u8]),
    Field {
        typed: &'a [u8],
        width: usize,
        letter: u8,
    },
}

fn pieces(mut rest: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let literal_bytes = rest.iter().take_while(|byte| **byte != b'%').count();
        if literal_bytes > 0 {
            return rest.split_off(..literal_bytes).map(Piece::Literal);
        }
        let digits = rest
            .get(1..)?
            .iter()
            .take_while(|byte| byte.is_ascii_digit());
        let width = digits.clone().fold(0, |width, digit| {
            (width * 10 + usize::from(digit - b'0')).min(MAX_WIDTH)
        });
        Some(match rest.split_off(..digits.count() + 2) {
            Some(typed) => Piece::Field {
                typed,
                width,
                letter: typed[typed.len() - 1],
            },
            None => Piece::Literal(std::mem::take(&mut rest)),
        })
    })
}

/// A backslash anywhere turns every replacement off, and is dropped unless it follows another.
pub fn expand(pattern: &[u8], values: &PatternValues) -> Vec<u8> {
    if pattern.contains(&b'\\') {
        let mut is_escaped = false;
        let keeps = |byte: &u8| {
            is_escaped = *byte == b'\\' && !is_escaped;
            !is_escaped
        };
        return pattern.iter().copied().filter(keeps).collect();
    }
    let mut name = Vec::with_capacity(pattern.len());
    for piece in pieces(pattern) {
        match piece {
            Piece::Literal(bytes) => name.extend_from_slice(bytes),
            Piece::Field {
                typed,
                width,
                letter,
            } => {
                name.extend_from_slice(
                    values
                        .field(letter, width)
                        .as_ref()
                        .map_or(typed, String::as_bytes),
                );
            }
        }
    }
    name
}

/// Whether the pattern names one file for the step, one on each node, or one for each task.
pub fn scope(pattern: &[u8]) -> Scope {
    let scopes = pieces(pattern).map(|piece| match piece {
        Piece::Field { letter: b't', .. } => Scope::Task,
        Piece::Field {
            letter: b'n' | b'N',
            ..
        } => Scope::Node,
        _ => Scope::Step,
    });
    scopes
        .max()
        .filter(|_| !pattern.contains(&b'\\'))
        .unwrap_or(Scope::Step)
}

impl PatternValues<'_> {
    fn field(&self, letter: u8, width: usize) -> Option<String> {
        let padded = |number: u32| format!("{number:0width$}");
        let array_task = self.array_task.or(self.job.map(|_| NO_ARRAY_TASK));
        Some(match letter {
            b'%' => "%".to_owned(),
            b'A' => padded(self.array_job.or(self.job)?.0),
            b'a' => padded(array_task?),
            b'b' => padded(array_task? % 10),
            b'J' => match self.step {
                Some(StepId::Numbered(step)) => format!("{}.{step}", padded(self.job?.0)),
                _ => padded(self.job?.0),
            },
            b'j' => padded(self.job?.0),
            b'N' => self.node_name?.split('.').next()?.to_owned(),
            b'n' => padded(self.node_index?),
            b's' => match self.step? {
                StepId::Numbered(step) => padded(step),
                named => named.to_string(),
            },
            b't' => padded(self.task_rank?),
            b'u' => self.user?.to_owned(),
            b'x' => self.job_name?.to_owned(),
            _ => return None,
        })
    }
}
