//! Recognises a submission that is sent again, so that it gives the same job and not a second one.
//!
//! A command that loses its connection does not know whether its job was accepted. So it makes up a
//! random *retry key*, and sends that with each try.

use std::collections::BTreeMap;

use slalom_model::{Job, JobId, KEYED_IDS, RetryKey, Shared, Timestamp};

/// A submitter's uid, and the key. One user's key never finds another's job.
type OwnedKey = (u32, [u8; 16]);

/// The recent submissions.
#[derive(Default)]
pub(crate) struct RetryKeys {
    /// For how long a key is kept at least.
    seconds: i64,
    by_key: BTreeMap<OwnedKey, Shared<Job>>,
    by_age: BTreeMap<(Timestamp, JobId), OwnedKey>,
}

impl RetryKeys {
    pub fn keep_for(&mut self, seconds: i64) {
        self.seconds = seconds;
    }

    pub fn find(&self, uid: u32, key: &RetryKey) -> Option<&Shared<Job>> {
        self.by_key.get(&(uid, key.0))
    }

    /// Adds the job's key, and drops those that are old both by the clock and by their job ids.
    pub fn remember(&mut self, job: &Shared<Job>, now: Timestamp, next_id: u32) {
        let oldest_time = now.plus_seconds(-self.seconds);
        let oldest_id = JobId(next_id.saturating_sub(KEYED_IDS));
        let is_old = |(at, id): (Timestamp, JobId)| at < oldest_time && id < oldest_id;
        while let Some(oldest) = self.by_age.first_entry()
            && is_old(*oldest.key())
        {
            self.by_key.remove(&oldest.remove());
        }

        let age = (job.submitted_at, job.id);
        if let Some(key) = job.retry_key
            && !is_old(age)
        {
            let key = (job.owner.uid, key.0);
            self.by_key.insert(key, job.clone());
            self.by_age.insert(age, key);
        }
    }
}
