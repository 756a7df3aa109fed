//! Loads an export of a Slurm cluster: all of it in one transaction, or none.
//!
//! The import is made in a scheduler of its own, loaded from the store for that purpose. So a
//! refusal half way leaves the engine's untouched. After the commit the engine loads its state
//! anew, as after a restart. No batch runs meanwhile.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use slalom_model::accounting::{AssociationKey, Directory};
use slalom_model::{
    Bytes, Changes, Condition, ExportName, Fault, ImportedCluster, Job, JobId, Refusal, Timestamp,
    WaitingImport,
};
use slalom_protocol::{ImportReply, PastRecords, frame};
use slalom_scheduler::{Caller, ImportedPast, Scheduler, Snapshot, Submitter};
use slalom_store::{Commit, Error, FormerParent, Import};

use super::state::scheduler_setup;
use super::{Contents, Engine, Responder};
use crate::purge::environments;

/// An import that has arrived whole.
pub struct NewImport {
    pub caller: Caller,
    pub export: ExportName,
    pub cluster: ImportedCluster,
    pub waiting: Vec<(Arc<Submitter>, WaitingImport)>,
    /// A frame for each page of encoded [`PastRecords`].
    pub past: Arc<File>,
    /// A frame for each of `waiting`, with its id and its [`Contents`].
    pub contents: Arc<File>,
    /// A sentence for each thing that did not come over.
    pub left_out: Vec<String>,
    /// How much of the history is in the transaction so far.
    pub jobs_written: Arc<AtomicU64>,
}

/// Why an import was given up.
enum Failure {
    Refused(Refusal),
    Store(Error),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let cause = format!("the controller cannot read the import that it was sent: {error}");
        Fault::NOT_SAVED.because(cause).into()
    }
}

/// False if this very export is the `earlier` one. Another of the same cluster is refused, since
/// its history and usage would count twice.
pub(crate) fn check_is_first_import(
    export: &ExportName,
    earlier: Option<ExportName>,
) -> Result<bool, Refusal> {
    match earlier {
        None => Ok(true),
        Some(earlier) if earlier.id == export.id => Ok(false),
        Some(earlier) => Err(Fault::INVALID_VALUE.because(format!(
            "another export of {}, made at {}, has been imported; this one would count its jobs twice",
            earlier.cluster,
            earlier.made_at.iso(&slalom_model::local_zone()),
        ))),
    }
}

impl Engine {
    /// It fails if the engine must stop.
    pub(super) fn run_import(
        &mut self,
        import: NewImport,
        reply: Responder<ImportReply>,
        now: Timestamp,
    ) -> Result<(), Error> {
        let answer = match self.import(import, now) {
            Ok(outcome) => {
                self.roll_back(self.state.config.clone(), now)?;
                Ok(outcome)
            }
            Err(Failure::Refused(refusal)) => Err(refusal),
            Err(Failure::Store(error)) if error.ends_term() => return Err(error),
            Err(Failure::Store(Error::InDoubt(cause))) => {
                self.doubt = Some(cause.clone());
                let cause =
                    format!("the controller cannot tell whether it saved the import ({cause})");
                Err(Fault::TIMED_OUT.because(cause))
            }
            Err(Failure::Store(error)) => {
                Err(Fault::NOT_SAVED.because(format!("the controller cannot save it: {error}")))
            }
        };
        let _ = reply.send(answer);
        Ok(())
    }

    fn import(&mut self, mut import: NewImport, now: Timestamp) -> Result<ImportReply, Failure> {
        let earlier = self.store.imported_export(&import.export.cluster)?;
        if !check_is_first_import(&import.export, earlier)? {
            return Ok(ImportReply::ImportedBefore);
        }
        let configuration = self.state.configuration_digest;
        // Jobs that have ended are left out, so that an imported one can take over their ids.
        let saved = self.store.load(Timestamp::NEVER, configuration)?;
        let mut scheduler = Scheduler::restore(scheduler_setup(&self.state.config), saved, now);
        let own_jobs = scheduler.view().clone();
        let waiting_ids = waiting_ids(&import);
        for id in waiting_ids.iter().chain(&array_ids(&import)) {
            own_jobs.check_id_for_import(*id)?;
        }
        scheduler.import_cluster(&import.caller, &import.cluster, &mut import.left_out)?;

        let environment_ages = environments::ages(&self.state.config);
        let export = import.export.clone();
        self.store.import(&export, |transaction| {
            write_past(
                transaction,
                &import,
                &own_jobs,
                scheduler.view().directory(),
            )?;
            let past = ImportedPast {
                next_attempts: transaction.next_attempts(&waiting_ids)?,
                ended_attempts: transaction.ended_attempts(&named_ids(&import))?,
            };
            scheduler.import_waiting(&import.waiting, &past, &mut import.left_out);
            let waiting = write_contents(transaction, &import, scheduler.view())?;
            transaction.save(&Commit {
                former_parents: removed_accounts(&import, scheduler.view().directory()),
                changes: scheduler.conclude().changes,
                configuration,
                environment_ages,
                ..Commit::default()
            })?;
            Ok(ImportReply::Imported {
                waiting,
                left_out: import.left_out,
            })
        })
    }
}

/// Those of every component.
fn waiting_ids(import: &NewImport) -> BTreeSet<JobId> {
    let mut ids = BTreeSet::new();
    for (_, job) in &import.waiting {
        ids.extend((job.id.0..).take(job.components.len()).map(JobId));
    }
    ids
}

fn array_ids(import: &NewImport) -> BTreeSet<JobId> {
    let waiting = import.waiting.iter();
    waiting.filter_map(|(_, job)| job.array_id).collect()
}

/// The waiting jobs' arrays and parents.
fn named_ids(import: &NewImport) -> BTreeSet<JobId> {
    let mut ids = array_ids(import);
    for (_, job) in &import.waiting {
        for submission in &job.components {
            for condition in &submission.dependency.conditions {
                if let Condition::On { job, .. } = condition {
                    ids.insert(*job);
                }
            }
        }
    }
    ids
}

/// Where the accounts were that Slurm had removed, so that reports still count their jobs there.
fn removed_accounts(import: &NewImport, directory: &Directory) -> Vec<FormerParent> {
    let mut removed = Vec::new();
    for (account, parent) in &import.cluster.parents {
        if directory.of_account(account).is_none() {
            removed.push(FormerParent {
                account: account.clone(),
                until: import.export.made_at,
                parent: parent.clone(),
            });
        }
    }
    removed
}

/// Gives each frame of a staged file to `visit`.
fn for_each_frame<T: for<'b> minicbor::Decode<'b, ()>>(
    mut file: &File,
    mut visit: impl FnMut(T) -> Result<(), Failure>,
) -> Result<(), Failure> {
    file.rewind()?;
    let mut frames = BufReader::new(file);
    while !frames.fill_buf()?.is_empty() {
        visit(frame::read(&mut frames, frame::NO_LIMIT)?)?;
    }
    Ok(())
}

fn write_past(
    transaction: &Import,
    import: &NewImport,
    own_jobs: &Snapshot,
    directory: &Directory,
) -> Result<(), Failure> {
    let mut last_attempt = None;
    for_each_frame(&import.past, |page: Bytes| {
        match frame::from_bytes(&page)? {
            PastRecords::Jobs(mut jobs) => {
                for ended in &mut jobs {
                    own_jobs.check_id_for_import(ended.job.id)?;
                    own_jobs.check_id_for_import(ended.job.array_or_own_id())?;
                    set_accounting_ids(ended.job.edit(), directory);
                }
                let count = jobs.len() as u64;
                last_attempt = transaction.add_history(jobs)?;
                import.jobs_written.fetch_add(count, Ordering::Relaxed);
            }
            PastRecords::MoreSteps(steps) => {
                let attempt =
                    last_attempt.ok_or_else(|| io::Error::other("steps come before any job"))?;
                transaction.add_steps(attempt, steps)?;
            }
            PastRecords::Site(records) => transaction.save(&Commit {
                foreign_site_records: records,
                ..Commit::default()
            })?,
        }
        Ok(())
    })
}

/// This cluster numbers its associations and QOS itself. One that is gone has the id zero.
fn set_accounting_ids(job: &mut Job, directory: &Directory) {
    let account = job.admitted.account.as_deref().unwrap_or_default();
    let partition = job.partitions().first().map_or("", String::as_str);
    let association = [partition, ""].into_iter().find_map(|partition| {
        directory.association(&AssociationKey::of_user(
            account,
            &job.owner.user,
            partition,
        ))
    });
    let qos = job.admitted.qos.as_ref();
    let qos = qos.and_then(|name| directory.qos.get(name));
    job.accounting.association = association.map_or(0, |association| association.id);
    job.accounting.qos = qos.map_or(0, |qos| qos.id);
}

/// Stores the scripts and environments of the jobs that were accepted, and counts those jobs.
fn write_contents(
    transaction: &Import,
    import: &NewImport,
    records: &Snapshot,
) -> Result<u32, Failure> {
    let mut accepted = 0;
    for_each_frame(&import.contents, |(id, contents): (JobId, Contents)| {
        let Some(job) = records.job(id) else {
            return Ok(());
        };
        accepted += 1;

        // The store tells a secret from a script by the job that names it.
        let changes = Changes {
            live: vec![job],
            ..Changes::default()
        };
        Ok(transaction.save(&Commit {
            changes,
            contents,
            ..Commit::default()
        })?)
    })?;
    Ok(accepted)
}
