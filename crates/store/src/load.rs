//! Reads back what a controller starts from.

use std::collections::BTreeSet;

use slalom_model::{
    Bytes, Digest, Job, JobId, KEYED_IDS, Likenesses, Partition, Saved, Shared, Timestamp,
};

use crate::sql::{Row, values};
use crate::tables::columns::{
    NEXT_JOB_ID, PARTITIONS, RESERVATIONS, SLEPT_SECONDS, TOKEN_KEY, attempts_of, decode,
};
use crate::tables::records::{ACCOUNTING, CREDENTIALS, MEMBERS, NODES};
use crate::{Error, Member, Store};

impl Store {
    /// The live jobs and those that ended after `recent`. Saved partitions count only under the same `configuration`.
    pub fn load(&self, recent: Timestamp, configuration: Digest) -> Result<Saved, Error> {
        let reader = &self.reader;
        let mut likenesses = Likenesses::default();
        let mut compact = |row: &Row| {
            let mut job: Job = decode(row)?;
            likenesses.share(&mut job);
            Ok(Shared::new(job))
        };
        // Only a job's last attempt. After the clock was set back, an earlier one can seem the more recent.
        // The low 31 bits of a key are the attempt's number.
        let query = "SELECT record FROM job_history AS recent WHERE ended_at > ?1 AND NOT EXISTS (
                SELECT 1 FROM job_history WHERE attempt > recent.attempt AND attempt <= (recent.attempt | 2147483647)
            ) ORDER BY ended_at, attempt";
        let mut jobs = reader.rows(query, values![recent.0], &mut compact)?;
        jobs.extend(reader.rows("SELECT record FROM jobs ORDER BY id", &[], &mut compact)?);
        // A requeue brings back the components that ended long before their leader.
        let leaders: BTreeSet<_> = jobs
            .iter()
            .filter_map(|job| Some(job.components?.leader))
            .collect();
        for leader in leaders {
            jobs.extend(reader.scan_named(&leader.into(), &|job| Some(Shared::new(job)))?);
        }
        let arrays: BTreeSet<_> = jobs
            .iter()
            .filter_map(|job| Some(job.array.as_ref()?.id))
            .collect();
        let partitions = reader.setting::<(Digest, Vec<Shared<Partition>>)>(PARTITIONS)?;
        let next_job_id: u32 = reader.setting(NEXT_JOB_ID)?.unwrap_or(0);
        let [first, _] = attempts_of(JobId(next_job_id.saturating_sub(KEYED_IDS)));
        let query = "SELECT record FROM job_history WHERE attempt >= ?1 ORDER BY attempt";
        Ok(Saved {
            last_submitted: reader.rows(query, values![first], &mut compact)?,
            triggers_and_crontabs: crate::standing::load(reader)?,
            verdicts: reader.verdicts(arrays)?,
            jobs,
            accounting: ACCOUNTING
                .load::<String, _>(reader)?
                .into_iter()
                .map(|(_, entry)| entry)
                .collect(),
            steps: reader.rows(
                "SELECT record FROM steps ORDER BY attempt, number",
                &[],
                decode,
            )?,
            nodes: NODES.load(reader)?,
            partitions: partitions
                .filter(|(under, _)| *under == configuration)
                .map(|(_, partitions)| partitions),
            reservations: reader.setting(RESERVATIONS)?.unwrap_or_default(),
            next_job_id,
        })
    }

    pub fn members(&self) -> Result<Vec<(String, Member)>, Error> {
        MEMBERS.load(&self.reader)
    }

    /// See [`crate::Commit::slept_seconds`].
    pub fn slept_seconds(&self) -> Result<Option<i64>, Error> {
        self.reader.setting(SLEPT_SECONDS)
    }

    pub fn token_key(&self) -> Result<Option<Bytes>, Error> {
        self.reader.setting(TOKEN_KEY)
    }

    pub fn credentials(&self) -> Result<Vec<(String, Bytes)>, Error> {
        CREDENTIALS.load(&self.reader)
    }
}
