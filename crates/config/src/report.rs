//! What became of each line of a configuration, and the error that a wrong one gives.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use slalom_model::GPU;

use crate::Config;

/// What Slalom does with a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Honoured,
    /// It tunes or selects something that Slalom does without being told.
    NotNeeded,
    /// Slurm itself no longer reads it.
    Retired,
    /// The cluster runs, without what the key asks for.
    Unsupported,
    /// It is used, but probably not as its author meant.
    Doubtful,
    /// It is unsupported and would protect users, so daemons refuse to run without it unless it is accepted by name.
    Refused,
    /// The configuration cannot be used.
    Wrong,
}

/// A line of a file, with its continuations joined and its comment gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// As [`Config::files`] names it.
    pub file: Arc<str>,
    /// Where the line begins, counting from 1; 0 stands for the file as a whole.
    pub number: usize,
    pub text: String,
    /// Its place among all the lines read, in whatever file.
    pub(crate) order: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub line: Arc<Line>,
    pub status: Status,
    /// The key, or `Key=word` for one word of a list. Empty if the line could not be split into keys.
    pub subject: String,
    /// Why, in a few words. Empty for a key that is honoured.
    pub note: String,
}

/// Everything that `slalom check` has to say.
#[derive(Clone, Debug)]
pub struct Report {
    /// In the order of the lines.
    pub findings: Vec<Finding>,
    /// What the sound lines add up to.
    pub totals: Totals,
    /// What a daemon would stop with.
    pub error: Option<ConfigError>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Totals {
    pub nodes: usize,
    pub cpus: u64,
    pub gpus: u64,
    /// Sorted.
    pub partitions: Vec<String>,
}

/// Displays as Slurm's error line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{slurm_line}")]
pub struct ConfigError {
    slurm_line: String,
    hint: String,
}

/// Past this many, the file is not a configuration at all, and looking for the nearest key of each line is a waste.
const MAX_MISTAKES: usize = 100;

#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) all: Vec<Finding>,
    pub(crate) mistakes: usize,
}

impl Findings {
    pub(crate) fn add(
        &mut self,
        line: &Arc<Line>,
        status: Status,
        subject: &str,
        note: impl ToString,
    ) {
        if self.have_given_up() {
            return;
        }
        self.mistakes += usize::from(status == Status::Wrong);
        let last_words = if self.have_given_up() {
            "; with so many mistakes, the rest is not checked"
        } else {
            ""
        };
        let note = note.to_string() + last_words;
        self.all.push(Finding {
            line: line.clone(),
            status,
            subject: subject.to_owned(),
            note,
        });
    }

    pub(crate) fn have_given_up(&self) -> bool {
        self.mistakes >= MAX_MISTAKES
    }

    pub(crate) fn first_wrong(&self) -> Option<&Finding> {
        self.all
            .iter()
            .filter(|finding| finding.status == Status::Wrong)
            .min_by_key(|finding| finding.line.order)
    }

    /// The value, or else nothing and a finding that the line is wrong.
    pub(crate) fn accept<T>(
        &mut self,
        line: &Arc<Line>,
        subject: &str,
        result: Result<T, impl ToString>,
    ) -> Option<T> {
        result
            .map_err(|error| self.add(line, Status::Wrong, subject, error))
            .ok()
    }
}

impl Status {
    pub fn is_warning(self) -> bool {
        matches!(self, Self::Unsupported | Self::Doubtful)
    }
}

impl Totals {
    pub fn of(config: &Config) -> Self {
        let hardware = || config.nodes.iter().map(|node| &node.hardware);
        let gpus = hardware()
            .flat_map(|hardware| &hardware.gres)
            .filter(|gres| gres.name == GPU);
        let mut partitions: Vec<String> = config
            .partitions
            .iter()
            .map(|partition| partition.name.clone())
            .collect();
        partitions.sort();
        Self {
            nodes: config.nodes.len(),
            cpus: hardware().map(|hardware| u64::from(hardware.cpus)).sum(),
            gpus: gpus.map(|gres| gres.count).sum(),
            partitions,
        }
    }
}

impl ConfigError {
    pub(crate) fn unusable(hint: String) -> Self {
        Self {
            slurm_line: "Unable to process configuration file".to_owned(),
            hint,
        }
    }

    pub(crate) fn of(finding: &Finding, folder: &Path) -> Self {
        let Finding {
            line,
            subject,
            note,
            ..
        } = finding;
        let path = folder.join(&*line.file);
        let cause = if subject.is_empty() {
            note.clone()
        } else {
            format!("{subject}: {note}")
        };
        if line.number == 0 {
            return Self::unusable(format!("{}: {cause}", path.display()));
        }
        // A URL may hold a password.
        let shown = line
            .text
            .split_once("://")
            .map_or(line.text.to_string(), |(start, _)| format!("{start}://..."));
        let text: String = shown.chars().take(200).collect();
        let place = format!("{} line {}", path.display(), line.number);
        Self {
            slurm_line: format!("Parse error in file {place}: \"{text}\""),
            hint: format!("{place}: {cause}"),
        }
    }

    /// The file, the line and the cause.
    pub fn hint(&self) -> String {
        self.hint.clone()
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Honoured => "honoured",
            Self::NotNeeded => "not needed",
            Self::Retired => "retired",
            Self::Unsupported => "unsupported",
            Self::Doubtful => "doubtful",
            Self::Refused => "refused",
            Self::Wrong => "wrong",
        })
    }
}

/// `slurm.conf:12`, as editors take it.
impl fmt::Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number {
            0 => formatter.pad(&self.file),
            number => formatter.pad(&format!("{}:{number}", self.file)),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.line, self.status)?;
        [&self.subject, &self.note]
            .iter()
            .filter(|part| !part.is_empty())
            .try_for_each(|part| write!(formatter, ": {part}"))
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            nodes,
            cpus,
            gpus,
            partitions,
        } = self;
        write!(
            formatter,
            "nodes={nodes} cpus={cpus} gpus={gpus} partitions={}",
            partitions.join(",")
        )
    }
}
