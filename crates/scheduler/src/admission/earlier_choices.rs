//! What stays as it was when a job is admitted again.
//!
//! A job that got its owner's default account must not be charged to another because the default
//! has changed by the time that its time limit is updated. So a name that admission has chosen
//! stands, until an update touches what it was chosen from. Amounts, such as memory and CPUs, are
//! always worked out afresh.

use slalom_model::{Job, JobChange, JobRequest};

/// The default is for a new job, for which nothing has been chosen.
#[derive(Clone, Default)]
pub(crate) struct EarlierChoices {
    partitions: Vec<String>,
    /// The job is in the queue of `partitions`, so it may stay in one that takes no new jobs.
    is_in_partitions: bool,
    account: Option<String>,
    qos: Option<String>,
    requeue: Option<bool>,
}

impl EarlierChoices {
    pub fn of(job: &Job) -> Self {
        let admitted = &job.admitted;
        Self {
            partitions: admitted.partitions.clone(),
            is_in_partitions: !job.is_ended(),
            account: admitted.account.clone(),
            qos: admitted.qos.clone(),
            requeue: Some(admitted.requeue),
        }
    }

    /// Drops the choices that rest on what the change replaces.
    pub fn reopen(&mut self, change: &JobChange) {
        match change {
            // The default QOS is that of the association: the user in an account and a partition.
            JobChange::Partitions(_) => {
                self.partitions.clear();
                self.qos = None;
            }
            JobChange::Account(_) => {
                self.account = None;
                self.qos = None;
            }
            JobChange::Qos(_) => self.qos = None,

            _ => {}
        }
    }

    pub(super) fn with_qos(&self, name: &str) -> Self {
        Self {
            qos: Some(name.to_owned()),
            ..self.clone()
        }
    }

    pub(super) fn partitions(&self) -> &[String] {
        &self.partitions
    }

    pub(super) fn is_in_partitions(&self) -> bool {
        self.is_in_partitions
    }

    pub(super) fn account<'a>(&'a self, request: &'a JobRequest) -> Option<&'a str> {
        self.account.as_deref().or(request.account.as_deref())
    }

    pub(super) fn qos<'a>(&'a self, request: &'a JobRequest) -> Option<&'a str> {
        self.qos.as_deref().or(request.qos.as_deref())
    }

    pub(super) fn requeue(&self, request: &JobRequest) -> Option<bool> {
        request.requeue.or(self.requeue)
    }
}
