//! Loads another cluster's history and state, in one transaction of any size.

use std::collections::{BTreeMap, BTreeSet};

use slalom_model::{Attempt, Changes, EndedAttempt, EndedImport, ExportName, JobId, Shared, Step};

use crate::sql::values;
use crate::tables::keys::{attempt_of, attempts_of};
use crate::tables::records::IMPORTS;
use crate::tables::{jobs, steps};
use crate::{Commit, Error, Reader, Store, commit};

/// An import's open transaction. Its reads see what it has written.
pub struct Import<'a>(&'a Reader);

impl Store {
    /// See [`Reader::imported_export`].
    pub fn imported_export(&self, cluster: &str) -> Result<Option<ExportName>, Error> {
        self.reader.imported_export(cluster)
    }

    /// Commits all that `write` writes, and notes that the export has been imported. After any
    /// failure but [`Error::InDoubt`], the store is as it was.
    pub fn import<T, E: From<Error>>(
        &mut self,
        export: &ExportName,
        write: impl FnOnce(&Import) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut own_failure = None;
        let result = self.with_files_checked(|store| {
            let sql = store.sql();
            sql.write(|| {
                sql.hold_epoch(store.epoch)?;
                IMPORTS.save(sql, &export.cluster, Some(export))?;
                write(&Import(&store.reader)).map_err(|failure| {
                    own_failure = Some(failure);
                    Error::Sql("the import was given up".into())
                })
            })
        });
        result.map_err(|error| own_failure.unwrap_or_else(|| error.into()))
    }
}

impl Reader {
    /// The export of that cluster which has been imported, if one has.
    pub fn imported_export(&self, cluster: &str) -> Result<Option<ExportName>, Error> {
        let imports = IMPORTS.load::<String, ExportName>(self)?;
        let found = imports.into_iter().find(|(name, _)| name == cluster);
        Ok(found.map(|(_, export)| export))
    }
}

impl Import<'_> {
    /// Adds jobs to the history. Each becomes the next attempt of its id, so it replaces nothing.
    /// It gives the attempt that the last has become.
    pub fn add_history(&self, page: Vec<EndedImport>) -> Result<Option<Attempt>, Error> {
        let sql = &self.0.connection;
        let ids = page.iter().map(|ended| ended.job.id).collect();
        let mut next_attempts = self.next_attempts(&ids)?;
        let mut changes = Changes::default();
        for EndedImport { mut job, steps } in page {
            let next_attempt = next_attempts.entry(job.id).or_default();
            job.edit().renumber_attempt(*next_attempt);
            *next_attempt += 1;
            self.add_steps(job.current_attempt(), steps)?;
            changes.finished.push(job);
        }
        jobs::save(sql, &changes)?;
        Ok(changes.finished.last().map(|job| job.current_attempt()))
    }

    pub fn add_steps(&self, attempt: Attempt, steps: Vec<Shared<Step>>) -> Result<(), Error> {
        for mut step in steps {
            step.edit().key.attempt = attempt;
            steps::add_to_history(&self.0.connection, &step)?;
        }
        Ok(())
    }

    /// The number of the next attempt, for those of the ids that have any in the history.
    pub fn next_attempts(&self, ids: &BTreeSet<JobId>) -> Result<BTreeMap<JobId, u32>, Error> {
        let mut next_attempts = BTreeMap::new();
        let (Some(lowest), Some(highest)) = (ids.first(), ids.last()) else {
            return Ok(next_attempts);
        };
        let [first, _] = attempts_of(*lowest);
        let [_, last] = attempts_of(*highest);
        let query =
            "SELECT attempt FROM job_history WHERE attempt BETWEEN ?1 AND ?2 ORDER BY attempt";
        self.0.connection.each(query, values![first, last], |row| {
            let attempt = attempt_of(row.get(0)?);
            if ids.contains(&attempt.job) {
                next_attempts.insert(attempt.job, attempt.number + 1);
            }
            Ok(())
        })?;
        Ok(next_attempts)
    }

    /// See [`Reader::ended_attempts`].
    pub fn ended_attempts(&self, ids: &BTreeSet<JobId>) -> Result<Vec<EndedAttempt>, Error> {
        self.0.ended_attempts(ids)
    }

    /// Writes a commit's rows as part of the import.
    pub fn save(&self, commit: &Commit) -> Result<(), Error> {
        commit::save(&self.0.connection, commit)
    }
}
