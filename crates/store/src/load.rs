//! Reads back the state that a controller starts from.

use std::collections::BTreeSet;

use slalom_model::accounting::Entry;
use slalom_model::{
    Bytes, Digest, Interner, Job, JobId, KEYED_IDS, Partition, Saved, Shared, Timestamp,
    TriggersAndCrontabs,
};

use crate::sql::{Value, values};
use crate::tables::columns::decode;
use crate::tables::jobs::StoredJob;
use crate::tables::keys::attempts_of;
use crate::tables::records::{
    ACCOUNTING, ARRAYS, CONDITIONS, CREDENTIALS, CRONTABS, LAST_TRIGGER_ID, MEMBERS, NEXT_JOB_ID,
    NODE_DESCRIPTIONS, NODES, PARTITIONS, RESERVATIONS, SLEPT_SECONDS, TOKEN_KEY, TRIGGERS,
};
use crate::tables::requests::RequestCache;
use crate::{Error, Member, Reader, Store};

/// The jobs that ended after ?1, but of each only its last attempt. After the clock was set back,
/// an earlier attempt can seem the more recent.
///
/// The low 31 bits of a key are the attempt's number.
const RECENTLY_ENDED: &str = "SELECT record, request FROM job_history AS recent
    WHERE ended_at > ?1 AND NOT EXISTS (
        SELECT 1 FROM job_history
        WHERE attempt > recent.attempt AND attempt <= (recent.attempt | 2147483647)
    ) ORDER BY ended_at, attempt";
const LIVE: &str = "SELECT record, request FROM jobs ORDER BY id";
const ENDED_COMPONENTS: &str =
    "SELECT record, request FROM job_history WHERE array_id = ?1 ORDER BY attempt";
const ENDED_FROM_KEY: &str =
    "SELECT record, request FROM job_history WHERE attempt >= ?1 ORDER BY attempt";

impl Store {
    /// Loads the live jobs, those that ended after `recent`, and all else that the scheduler keeps.
    ///
    /// Partitions that scontrol has changed count only under the same `configuration`.
    pub fn load(&self, recent: Timestamp, configuration: Digest) -> Result<Saved, Error> {
        let reader = &self.reader;
        let mut loader = JobLoader::new(reader);
        let mut jobs = loader.load(RECENTLY_ENDED, values![recent.0])?;
        jobs.extend(loader.load(LIVE, &[])?);

        let mut leaders = BTreeSet::new();
        let mut arrays = BTreeSet::new();
        for job in &jobs {
            leaders.extend(job.components.map(|components| components.leader));
            arrays.extend(job.array.as_ref().map(|array| array.id));
        }
        // A requeue brings back the components that ended long before their leader.
        for leader in leaders {
            jobs.extend(loader.load(ENDED_COMPONENTS, values![leader.0])?);
        }

        let next_job_id: u32 = NEXT_JOB_ID.load(reader)?.unwrap_or(0);
        let first_keyed_job = JobId(next_job_id.saturating_sub(KEYED_IDS));
        let [first_keyed_attempt, _] = attempts_of(first_keyed_job);
        let accounting = ACCOUNTING.load::<String, Entry>(reader)?;
        let running_steps = "SELECT record FROM steps ORDER BY attempt, number";
        Ok(Saved {
            jobs,
            last_submitted: loader.load(ENDED_FROM_KEY, values![first_keyed_attempt])?,
            ended_attempts: reader.ended_attempts(&arrays)?,
            steps: reader.rows(running_steps, &[], decode)?,
            arrays: ARRAYS.load(reader)?,
            conditions: CONDITIONS.load(reader)?,
            nodes: NODES.load(reader)?,
            node_descriptions: NODE_DESCRIPTIONS.load(reader)?,
            partitions: self.changed_partitions(configuration)?,
            next_job_id,
            reservations: RESERVATIONS.load(reader)?.unwrap_or_default(),
            accounting: accounting.into_iter().map(|(_, entry)| entry).collect(),
            site_records: reader.open_site_records()?,
            triggers_and_crontabs: TriggersAndCrontabs {
                triggers: TRIGGERS.load(reader)?.into_iter().collect(),
                crontabs: CRONTABS.load(reader)?.into_iter().collect(),
                last_trigger_id: LAST_TRIGGER_ID.load(reader)?,
            },
        })
    }

    fn changed_partitions(
        &self,
        configuration: Digest,
    ) -> Result<Option<Vec<Shared<Partition>>>, Error> {
        match PARTITIONS.load::<(Digest, _)>(&self.reader)? {
            Some((saved_under, partitions)) if saved_under == configuration => Ok(Some(partitions)),
            _ => Ok(None),
        }
    }

    pub fn members(&self) -> Result<Vec<(String, Member)>, Error> {
        MEMBERS.load(&self.reader)
    }

    /// See [`crate::Commit::slept_seconds`].
    pub fn slept_seconds(&self) -> Result<Option<i64>, Error> {
        SLEPT_SECONDS.load(&self.reader)
    }

    pub fn token_key(&self) -> Result<Option<Bytes>, Error> {
        TOKEN_KEY.load(&self.reader)
    }

    pub fn credentials(&self) -> Result<Vec<(String, Bytes)>, Error> {
        CREDENTIALS.load(&self.reader)
    }
}

/// Loads jobs that stay in memory, and so makes them share their equal parts.
struct JobLoader<'a> {
    reader: &'a Reader,
    interner: Interner,
    requests: RequestCache,
}

impl<'a> JobLoader<'a> {
    fn new(reader: &'a Reader) -> Self {
        Self {
            reader,
            interner: Interner::default(),
            requests: RequestCache::default(),
        }
    }

    /// The query selects `record, request`.
    fn load(&mut self, query: &str, values: &[Value]) -> Result<Vec<Shared<Job>>, Error> {
        let rows = self.reader.rows(query, values, |row| {
            let mut stored = StoredJob::of(row)?;
            self.interner.share(stored.job.edit());
            Ok(stored)
        })?;
        rows.into_iter()
            .map(|stored| self.requests.complete(self.reader, stored))
            .collect()
    }
}
