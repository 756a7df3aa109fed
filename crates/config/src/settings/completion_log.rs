//! Where each job that has ended is logged, beside the history.

use std::path::{Path, PathBuf};

const DEFAULT_FILE: &str = "/var/log/slurm_jobcomp.log";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CompletionLog {
    /// JobCompType.
    pub kind: Option<CompletionLogKind>,
    /// JobCompLoc.
    pub location: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompletionLogKind {
    /// jobcomp/filetxt: a line for each job.
    File,
    /// jobcomp/script: a program that is run for each job.
    Script,
}

impl CompletionLog {
    /// `None` if no job is logged.
    pub fn target(&self) -> Option<(CompletionLogKind, &Path)> {
        let kind = self.kind?;
        match (kind, &self.location) {
            (_, Some(location)) => Some((kind, location)),
            (CompletionLogKind::File, None) => Some((kind, Path::new(DEFAULT_FILE))),
            (CompletionLogKind::Script, None) => None,
        }
    }
}
