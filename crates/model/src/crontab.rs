//! scrontab's tables, whose entries are jobs that recur by the calendar.

use minicbor::{Decode, Encode};

use crate::{Digest, JobId};

/// One user's table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Crontab {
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
    /// The numbers of its `#SCRON` lines, then that of its own line.
    #[n(1)]
    pub lines: Vec<u32>,
    /// A hash of all that the job was made from. An edit elsewhere in the table leaves it, and so
    /// the job, alone.
    #[n(2)]
    pub digest: Digest,
}

impl Crontab {
    pub const LIMIT_BYTES: usize = 1 << 20;
    pub const ENTRIES_LIMIT: usize = 1000;

    pub fn has(&self, job: JobId) -> bool {
        self.entries.iter().any(|entry| entry.job == job)
    }

    /// Comments out the job's lines.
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
