//! Which jobs a query or a cancellation means. Within a list any entry may match; all lists that are not empty must.

use std::collections::BTreeMap;

use minicbor::{Decode, Encode};

use crate::{ArrayTasks, Job, JobId, JobRef, Phase, Timestamp};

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
}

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

fn allows<T>(list: &[T], test: impl FnMut(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(test)
}

impl JobRef {
    /// Whether this names the record, or any task in it.
    pub fn touches(&self, job: &Job) -> bool {
        match (&self.tasks, &job.array) {
            _ if self.component > Some(0) => {
                self.tasks.is_none()
                    && (self.job, self.component) == (job.leader(), job.component())
            }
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

/// A filter's list of jobs, indexed so that testing a record costs the same however long it is.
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
    pub fn admits(&self, job: &Job) -> bool {
        let ids = [job.id, job.family(), job.leader()];
        let mut candidates = ids.iter().filter_map(|id| self.0.get(id)).flatten();
        self.0.is_empty() || candidates.any(|wanted| wanted.touches(job))
    }
}

impl JobFilter {
    pub fn of(job: impl Into<JobRef>) -> Self {
        Self {
            jobs: vec![job.into()],
            ..Self::default()
        }
    }

    /// How many values [`Self::admits`] may have to compare one job with.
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

    /// Everything but `jobs`, which callers answer from an index.
    pub fn admits(&self, job: &Job) -> bool {
        let holds = |node: &String| {
            job.run()
                .is_some_and(|run| run.held_shares().any(|share| share.node == *node))
        };
        allows(&self.phases, |phase| *phase == job.phase())
            && self.admits_in_any_phase(job)
            && allows(&self.nodes, holds)
    }

    fn admits_in_any_phase(&self, job: &Job) -> bool {
        let spec = &job.spec;
        let is = |wanted: &String, value: &Option<String>| {
            value
                .as_ref()
                .is_some_and(|v| v.eq_ignore_ascii_case(wanted))
        };
        allows(&self.users, |uid| *uid == job.owner.uid)
            && allows(&self.groups, |gid| *gid == job.owner.gid)
            && allows(&self.names, |name| *name == spec.name)
            && allows(&self.partitions, |name| job.partitions().contains(name))
            && allows(&self.accounts, |name| is(name, &job.admitted.account))
            && allows(&self.associations, |id| *id == job.standing.association)
            && allows(&self.qos, |name| is(name, &job.admitted.qos))
            && allows(&self.reservations, |name| {
                is(name, &job.admitted.reservation)
            })
            && allows(&self.licenses, |name| {
                job.admitted
                    .resources
                    .licenses
                    .iter()
                    .any(|license| license.name == *name)
            })
            && allows(&self.kept_options, |(key, value)| {
                spec.kept_options.get(key) == Some(value)
            })
            && allows(&self.nodes, |node| {
                job.allocation()
                    .is_some_and(|held| held.share_on(node).is_some())
            })
    }
}

impl HistoryFilter {
    /// Everything but the list of jobs.
    pub fn admits(&self, job: &Job) -> bool {
        // Users give whole seconds, and mean all of the last one.
        let from = self.from.map_or(i64::MIN, Timestamp::seconds);
        let until = self.until.map_or(i64::MAX, Timestamp::seconds);
        let overlaps = |first: Timestamp, last: Option<Timestamp>| {
            first.seconds() <= until && last.is_none_or(|last| last.seconds() >= from)
        };
        let started_at = job.run().map(|run| run.started_at);
        let ended_at = job
            .outcome()
            .filter(|_| job.is_ended())
            .map(|outcome| outcome.at);
        let was_in = |phase: &Phase| match phase {
            Phase::Pending => {
                let left_at = started_at.or(ended_at);
                overlaps(job.submitted_at, left_at)
                    && left_at.is_none_or(|at| at.seconds() > job.submitted_at.seconds())
            }
            Phase::Running => started_at.is_some_and(|at| overlaps(at, ended_at)),
            _ => {
                job.accounted_phase() == *phase
                    && overlaps(ended_at.unwrap_or(job.submitted_at), ended_at)
            }
        };
        overlaps(job.submitted_at, ended_at)
            && allows(&self.jobs.phases, was_in)
            && self.jobs.admits_in_any_phase(job)
    }
}
