//! What became of each line of a configuration.
//!
//! Loading never stops at a mistake. It adds a [`Finding`] for every key to [`Findings`], and goes
//! on. `slalom check` prints them all as a [`Report`]. A daemon logs the warnings, and stops with
//! the first mistake as a [`ConfigError`].

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use slalom_model::GPU;

use crate::Config;

/// After this many mistakes the rest is not checked. Such a file is no configuration at all, and
/// looking for the nearest key to each of its lines would be slow.
const MAX_MISTAKES: usize = 100;
/// How much of a wrong line an error quotes.
const MAX_QUOTED_CHARACTERS: usize = 200;

/// What Slalom does with a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// It works.
    Honoured,
    /// It tunes or selects something that Slalom does without being told.
    NotNeeded,
    /// Slurm itself no longer reads it.
    Retired,
    /// The cluster runs, without what the key asks for.
    Unsupported,
    /// It is used, but probably not as its author meant.
    Doubtful,
    /// It is unsupported and would protect users. The daemons do not start until slalom.conf's
    /// AcceptUnsupported names it.
    Refused,
    /// It is a mistake, and the configuration cannot be used.
    Wrong,
}

impl Status {
    pub fn is_warning(self) -> bool {
        matches!(self, Self::Unsupported | Self::Doubtful)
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

/// A line of a file, with its continuations joined and its comment removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// The file's name, as in [`Config::files`].
    pub file: Arc<str>,
    /// Where the line begins, counting from 1. Zero stands for the file as a whole.
    pub number: usize,
    pub text: String,
    /// Its position among the lines of all files, in the order in which they were read.
    pub(crate) order: usize,
}

impl Line {
    /// A line of a Lua script, which comes after all those of the configuration.
    pub fn of_script(file: &str, number: usize) -> Self {
        Self {
            file: file.into(),
            number,
            text: String::new(),
            order: usize::MAX,
        }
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

/// What became of one key, or of one word in a key's value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub line: Arc<Line>,
    pub status: Status,
    /// The key, or `Key=word` for one word of a list. Empty if the finding is about no one key.
    pub subject: String,
    /// Why it has that status, in a few words. Empty for a key that is honoured.
    pub note: String,
}

/// `slurm.conf:12: unsupported: X11Parameters: X11 is not forwarded`.
impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.line, self.status)?;
        for part in [&self.subject, &self.note] {
            if !part.is_empty() {
                write!(formatter, ": {part}")?;
            }
        }
        Ok(())
    }
}

/// Collects the findings while a configuration is loaded.
#[derive(Default)]
pub(crate) struct Findings {
    pub all: Vec<Finding>,
    /// How many of them are [`Status::Wrong`].
    pub mistakes: usize,
}

impl Findings {
    pub fn add(&mut self, line: &Arc<Line>, status: Status, subject: &str, note: impl ToString) {
        if self.has_too_many_mistakes() {
            return;
        }
        if status == Status::Wrong {
            self.mistakes += 1;
        }
        let mut note = note.to_string();
        if self.has_too_many_mistakes() {
            note.push_str("; with so many mistakes, the rest is not checked");
        }
        self.all.push(Finding {
            line: line.clone(),
            status,
            subject: subject.to_owned(),
            note,
        });
    }

    pub fn wrong(&mut self, line: &Arc<Line>, subject: &str, note: impl ToString) {
        self.add(line, Status::Wrong, subject, note);
    }

    pub fn doubtful(&mut self, line: &Arc<Line>, subject: &str, note: impl ToString) {
        self.add(line, Status::Doubtful, subject, note);
    }

    /// Returns the result's value, or records its error as a mistake in the line.
    pub fn ok_or_wrong<T>(
        &mut self,
        line: &Arc<Line>,
        subject: &str,
        result: Result<T, impl ToString>,
    ) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.wrong(line, subject, error);
                None
            }
        }
    }

    pub fn has_too_many_mistakes(&self) -> bool {
        self.mistakes >= MAX_MISTAKES
    }

    /// The mistake that comes first in the files, whichever was found first.
    pub fn first_mistake(&self) -> Option<&Finding> {
        self.all
            .iter()
            .filter(|finding| finding.status == Status::Wrong)
            .min_by_key(|finding| finding.line.order)
    }
}

/// Everything that `slalom check` has to say.
#[derive(Clone, Debug)]
pub struct Report {
    /// In the order of the lines.
    pub findings: Vec<Finding>,
    /// What the lines without mistakes add up to.
    pub totals: Totals,
    /// What a daemon would stop with.
    pub error: Option<ConfigError>,
}

/// The size of a cluster, for its administrator to compare with what they expect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Totals {
    pub nodes: usize,
    pub cpus: u64,
    pub gpus: u64,
    /// The partitions' names, sorted.
    pub partitions: Vec<String>,
}

impl Totals {
    pub fn of(config: &Config) -> Self {
        let mut cpus = 0;
        let mut gpus = 0;
        for node in &config.nodes {
            cpus += u64::from(node.hardware.cpus);
            for gres in &node.hardware.gres {
                if gres.name == GPU {
                    gpus += gres.count;
                }
            }
        }
        let mut partitions: Vec<String> = config
            .partitions
            .iter()
            .map(|partition| partition.name.clone())
            .collect();
        partitions.sort();
        Self {
            nodes: config.nodes.len(),
            cpus,
            gpus,
            partitions,
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "nodes={} cpus={} gpus={} partitions={}",
            self.nodes,
            self.cpus,
            self.gpus,
            self.partitions.join(",")
        )
    }
}

/// Why a configuration cannot be used. It displays as the error line that Slurm prints, and
/// [`Self::hint`] has the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{slurm_line}")]
pub struct ConfigError {
    slurm_line: String,
    hint: String,
}

impl ConfigError {
    /// An error that is about no one line.
    pub(crate) fn unusable(hint: String) -> Self {
        Self {
            slurm_line: "Unable to process configuration file".to_owned(),
            hint,
        }
    }

    /// `folder` is the one that holds slurm.conf.
    pub(crate) fn from_mistake(mistake: &Finding, folder: &Path) -> Self {
        let line = &mistake.line;
        let path = folder.join(&*line.file);
        let cause = if mistake.subject.is_empty() {
            mistake.note.clone()
        } else {
            format!("{}: {}", mistake.subject, mistake.note)
        };
        if line.number == 0 {
            return Self::unusable(format!("{}: {cause}", path.display()));
        }
        // The line is cut at a URL, which may hold a password.
        let quoted = match line.text.split_once("://") {
            Some((start, _)) => format!("{start}://..."),
            None => line.text.clone(),
        };
        let quoted: String = quoted.chars().take(MAX_QUOTED_CHARACTERS).collect();
        let location = format!("{} line {}", path.display(), line.number);
        Self {
            slurm_line: format!("Parse error in file {location}: \"{quoted}\""),
            hint: format!("{location}: {cause}"),
        }
    }

    /// The file, the line and the cause.
    pub fn hint(&self) -> String {
        self.hint.clone()
    }
}
