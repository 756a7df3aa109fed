//! Which jobs a query or a cancellation means.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};

use crate::{ArrayTasks, Job, JobId, JobRef, Phase, Timestamp};

/// A job must match every list that is not empty. Within a list, any one entry is enough.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(map)]
pub struct JobFilter {
    /// An array's id means all its tasks, and a heterogeneous job's all its components.
    #[n(0)]
    pub jobs: Vec<JobRef>,
    #[n(1)]
    pub users: Vec<u32>,
    #[n(2)]
    pub groups: Vec<u32>,
    #[n(3)]
    pub names: Vec<String>,
    #[n(4)]
    pub partitions: Vec<String>,
    #[n(5)]
    pub accounts: Vec<String>,
    #[n(6)]
    pub qos: Vec<String>,
    #[n(7)]
    pub phases: Vec<Phase>,
    /// Jobs that run or ran on any of these.
    #[n(8)]
    pub nodes: Vec<String>,
    #[n(9)]
    pub reservations: Vec<String>,
    #[n(10)]
    pub licenses: Vec<String>,
    /// Pairs of a key of [`crate::JobOptions::kept_options`] and a value.
    #[n(11)]
    pub kept_options: Vec<(String, String)>,
    /// By id.
    #[n(20)]
    #[cbor(default)]
    pub associations: Vec<u32>,
    /// `scancel --cron`, which ScronParameters=explicit_scancel asks for.
    #[cbor(n(30), default)]
    pub cancels_cron_jobs: bool,
    /// `names` match whatever the case of their letters, as for squeue and sacct but not scancel.
    #[cbor(n(31), default)]
    pub names_in_any_case: bool,
}

/// A query of past and present jobs: those that were in the queue at some time between `from` and
/// `until`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct HistoryFilter {
    /// Its phases select the jobs that were in one of them at some time in the window.
    #[n(0)]
    pub jobs: JobFilter,
    #[n(1)]
    pub from: Option<Timestamp>,
    #[n(2)]
    pub until: Option<Timestamp>,
    /// Earlier attempts of requeued jobs too.
    #[n(3)]
    pub every_attempt: bool,
    #[n(4)]
    pub with_steps: bool,
    /// The command can read an answer that comes in pages. The client sets this.
    #[cbor(n(5), default)]
    pub in_pages: bool,
}

/// An empty list in a filter matches everything.
fn is_empty_or_any<T>(list: &[T], test: impl FnMut(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(test)
}

impl JobRef {
    /// Whether this names the record, or any task in it.
    pub fn matches(&self, job: &Job) -> bool {
        // `12+1`. The first component, `12+0`, has the leader's id, and is matched below.
        if self.component.is_some_and(|component| component > 0) {
            return self.tasks.is_none()
                && self.job == job.leader()
                && self.component == job.component();
        }
        match (&self.tasks, &job.array) {
            (None, None) => {
                self.job == job.id || (self.job == job.leader() && self.component.is_none())
            }
            (None, Some(array)) => self.job == job.id || self.job == array.id,
            (Some(_), None) => false,
            (Some(_), Some(array)) if array.id != self.job => false,
            (Some(wanted), Some(array)) => match &array.tasks {
                ArrayTasks::One(task) => wanted.contains(*task),
                ArrayTasks::Folded(tasks) => !wanted.intersection(tasks).is_empty(),
            },
        }
    }
}

/// A filter's list of jobs, indexed so that testing a record costs the same however long the list
/// is.
pub struct NamedJobs(BTreeMap<JobId, Vec<JobRef>>);

impl NamedJobs {
    pub fn of(named: &[JobRef]) -> Self {
        let mut by_id = BTreeMap::<JobId, Vec<JobRef>>::new();
        for wanted in named {
            by_id.entry(wanted.job).or_default().push(wanted.clone());
        }
        Self(by_id)
    }

    /// Whether the list names the record, or is empty.
    pub fn matches(&self, job: &Job) -> bool {
        let ids = [job.id, job.array_or_own_id(), job.leader()];
        let mut candidates = ids.iter().filter_map(|id| self.0.get(id)).flatten();
        self.0.is_empty() || candidates.any(|wanted| wanted.matches(job))
    }
}

impl JobFilter {
    pub fn of(job: impl Into<JobRef>) -> Self {
        Self {
            jobs: vec![job.into()],
            ..Self::default()
        }
    }

    /// How many values [`Self::matches`] may have to compare one job with.
    pub fn value_count(&self) -> usize {
        self.users.len()
            + self.groups.len()
            + self.names.len()
            + self.partitions.len()
            + self.accounts.len()
            + self.qos.len()
            + self.phases.len()
            + self.nodes.len()
            + self.reservations.len()
            + self.licenses.len()
            + self.kept_options.len()
            + self.associations.len()
    }

    /// Whether the job matches every list but `jobs`, which callers answer from an index.
    pub fn matches(&self, job: &Job) -> bool {
        let holds = |node: &String| {
            job.run()
                .is_some_and(|run| run.held_shares().any(|share| share.node == *node))
        };
        is_empty_or_any(&self.phases, |phase| *phase == job.phase())
            && self.matches_in_any_phase(job)
            && is_empty_or_any(&self.nodes, holds)
    }

    /// The tests that are the same for the queue and for history.
    fn matches_in_any_phase(&self, job: &Job) -> bool {
        let request = &job.request;
        let is_named = |wanted: &String, name: &Option<String>| {
            name.as_ref()
                .is_some_and(|name| name.eq_ignore_ascii_case(wanted))
        };
        let is_jobs_name = |name: &String| {
            *name == request.name
                || (self.names_in_any_case && name.eq_ignore_ascii_case(&request.name))
        };
        is_empty_or_any(&self.users, |uid| *uid == job.owner.uid)
            && is_empty_or_any(&self.groups, |gid| *gid == job.owner.gid)
            && is_empty_or_any(&self.names, is_jobs_name)
            && is_empty_or_any(&self.partitions, |name| job.partitions().contains(name))
            && is_empty_or_any(&self.accounts, |name| is_named(name, &job.admitted.account))
            && is_empty_or_any(&self.associations, |id| *id == job.accounting.association)
            && is_empty_or_any(&self.qos, |name| is_named(name, &job.admitted.qos))
            && is_empty_or_any(&self.reservations, |name| {
                is_named(name, &job.admitted.reservation)
                    || request.reservations().any(|listed| listed == name)
            })
            && is_empty_or_any(&self.licenses, |name| {
                job.admitted
                    .resources
                    .licenses
                    .iter()
                    .any(|license| license.name == *name)
            })
            && is_empty_or_any(&self.kept_options, |(key, value)| {
                request.kept_options.get(key) == Some(value)
            })
            && is_empty_or_any(&self.nodes, |node| {
                let has = |allocation: &crate::Allocation| allocation.share_on(node).is_some();
                job.allocation().is_some_and(has) || job.has_given_back(node)
            })
    }
}

impl HistoryFilter {
    /// Whether the job matches everything but the list of job ids.
    pub fn matches(&self, job: &Job) -> bool {
        // Users give whole seconds, and `until` includes all of its second.
        let from = self.from.map_or(i64::MIN, Timestamp::seconds);
        let until = self.until.map_or(i64::MAX, Timestamp::seconds);
        let overlaps = |first: Timestamp, last: Option<Timestamp>| {
            first.seconds() <= until && last.is_none_or(|last| last.seconds() >= from)
        };
        let started_at = job.run().map(|run| run.started_at);
        let ended_at = match job.outcome() {
            Some(outcome) if job.is_ended() => Some(outcome.at),
            _ => None,
        };
        // A job is in a state from the second in which it enters, up to but not including the one
        // in which it leaves.
        let lasts_into_window = |entered_at: Timestamp, left_at: Option<Timestamp>| {
            entered_at.seconds() <= until && left_at.is_none_or(|at| at.seconds() > from)
        };
        let was_in = |phase: &Phase| match phase {
            Phase::Pending => job
                .became_eligible_at()
                .is_some_and(|at| lasts_into_window(at, started_at.or(ended_at))),
            Phase::Running if job.accounted_phase() == Phase::Suspended => false,
            Phase::Running => started_at.is_some_and(|at| lasts_into_window(at, ended_at)),
            _ => {
                job.accounted_phase() == *phase
                    && overlaps(ended_at.unwrap_or(job.submitted_at), ended_at)
            }
        };
        overlaps(job.submitted_at, ended_at)
            && is_empty_or_any(&self.jobs.phases, was_in)
            && self.jobs.matches_in_any_phase(job)
    }
}
