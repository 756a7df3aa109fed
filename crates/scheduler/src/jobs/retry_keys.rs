//! Knows a submission that is sent again, so that it gives the same job and not a second one.

use std::collections::BTreeMap;

use slalom_model::{Job, JobId, KEYED_IDS, RetryKey, Shared, Timestamp};

/// The recent submissions, by who made them and their keys.
#[derive(Default)]
pub(crate) struct RetryKeys {
    pub seconds: i64,
    by_key: BTreeMap<(u32, [u8; 16]), Shared<Job>>,
    by_age: BTreeMap<(Timestamp, JobId), Shared<Job>>,
}

impl RetryKeys {
    pub fn find(&self, uid: u32, key: &RetryKey) -> Option<&Shared<Job>> {
        self.by_key.get(&(uid, key.0))
    }

    pub fn remember(&mut self, job: &Shared<Job>, now: Timestamp, next_id: u32) {
        let oldest = now.plus_seconds(-self.seconds);
        let is_old =
            |(at, id): (Timestamp, JobId)| at < oldest && id.0 < next_id.saturating_sub(KEYED_IDS);
        let key_of = |job: &Job| Some((job.owner.uid, job.retry_key?.0));
        while let Some(first) = self
            .by_age
            .first_entry()
            .filter(|first| is_old(*first.key()))
        {
            key_of(&first.remove()).map(|key| self.by_key.remove(&key));
        }
        if let Some(key) = key_of(job).filter(|_| !is_old((job.submitted_at, job.id))) {
            self.by_key.insert(key, job.clone());
            self.by_age.insert((job.submitted_at, job.id), job.clone());
        }
    }
}
