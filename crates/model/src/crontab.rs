//! scrontab's tables, whose entries are jobs that recur by the calendar.

use minicbor::{Decode, Encode};

use crate::{Digest, JobId};

/// One user's table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Crontab {
    /// As the user wrote it, but for the entries that have been disabled.
    #[n(0)]
    pub text: String,
    /// The entries whose jobs still recur.
    #[n(1)]
    pub entries: Vec<CrontabEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct CrontabEntry {
    #[n(0)]
    pub job: JobId,
    /// The line numbers, from 1, of its `#SCRON` lines and then of its own line.
    #[n(1)]
    pub lines: Vec<u32>,
    /// A hash of all that the job was made from. An edit elsewhere in the table does not change it,
    /// so the job is kept.
    #[n(2)]
    pub digest: Digest,
}

impl Crontab {
    pub const LIMIT_BYTES: usize = 1 << 20;
    pub const ENTRIES_LIMIT: usize = 1000;

    pub fn has(&self, job: JobId) -> bool {
        self.entries.iter().any(|entry| entry.job == job)
    }

    /// Drops the job's entry, and comments out its lines.
    pub fn disable(&mut self, job: JobId) {
        let Some(entry) = self.entries.extract_if(.., |entry| entry.job == job).next() else {
            return;
        };
        let mut text = String::new();
        for (number, line) in (1..).zip(self.text.split_inclusive('\n')) {
            if entry.lines.binary_search(&number).is_ok() {
                text.push_str("#DISABLED: ");
            }
            text.push_str(line);
        }
        self.text = text;
    }
}
