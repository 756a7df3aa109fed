//! Slurm's metrics of the jobs that `squeue -t all` would list. Each task of an array counts.

use std::collections::BTreeMap;

use slalom_model::{Job, JobState, PendingReason, Phase, gpus_in};
use slalom_scheduler::Snapshot;

use super::page::{Page, label};

/// What follows `jobs` in the name, and the state that it counts.
const STATES: [(&str, Phase); 19] = [
    ("_bootfail", Phase::BootFail),
    ("_cancelled", Phase::Cancelled),
    ("_completed", Phase::Completed),
    ("_completing", Phase::Completing),
    ("_configuring", Phase::Configuring),
    ("_deadline", Phase::Deadline),
    ("_failed", Phase::Failed),
    ("_fed_requeued", Phase::RequeueFed),
    ("_node_failed", Phase::NodeFail),
    ("_outofmemory", Phase::OutOfMemory),
    ("_pending", Phase::Pending),
    ("_preempted", Phase::Preempted),
    ("_resizing", Phase::Resizing),
    ("_revoked", Phase::Revoked),
    ("_running", Phase::Running),
    ("_signaling", Phase::Signaling),
    ("_stageout", Phase::StageOut),
    ("_suspended", Phase::Suspended),
    ("_timeout", Phase::Timeout),
];

/// What follows `jobs` in the name, the help text, and the value.
type Row = (&'static str, &'static str, fn(&Tally) -> u64);

#[rustfmt::skip]
const EVERYWHERE: &[Row] = &[
    ("", "Jobs that are live, or ended within MinJobAge", |tally| tally.states.values().sum()),
    ("_cpus_alloc", "CPUs that jobs hold", |tally| tally.cpus),
    ("_expediting", "Jobs in an expedited requeue, which Slalom does not have", |_| 0),
    ("_finished", "Jobs that have ended", |tally| tally.ended),
    ("_gpus_alloc", "GPUs that jobs hold", |tally| tally.gpus),
    ("_hold", "Waiting jobs that are held", |tally| tally.held),
    ("_memory_alloc", "Megabytes that jobs hold", |tally| tally.megabytes),
    ("_powerup_node", "Jobs that wait for a node to be powered up, which Slalom does not do", |_| 0),
    ("_requeued", "Jobs that have been requeued and wait again", |tally| tally.requeued),
    ("_started", "Jobs that have started, whether or not they still run", |tally| tally.started),
];

#[rustfmt::skip]
const OF_A_PARTITION: &[Row] = &[
    ("_max_job_nodes", "The most nodes that a waiting job would take", |tally| tally.widest.max),
    ("_max_job_nodes_nohold", "The most nodes that a job that is not held would take", |tally| tally.widest_not_held.max),
    ("_min_job_nodes", "The most nodes that a waiting job needs", |tally| tally.widest.min),
    ("_min_job_nodes_nohold", "The most nodes that a job that is not held needs", |tally| tally.widest_not_held.min),
    ("_wait_part_node_limit", "Jobs that wait because of a partition's limit on nodes", |tally| tally.out_of_range),
];

const NOT_OF_A_PARTITION: &[Row] = &[(
    "_nodes_alloc",
    "Nodes that jobs hold, once for each job",
    |tally| tally.nodes,
)];

#[derive(Default)]
struct Tally {
    states: BTreeMap<Phase, u64>,
    ended: u64,
    started: u64,
    held: u64,
    requeued: u64,
    out_of_range: u64,
    nodes: u64,
    cpus: u64,
    gpus: u64,
    megabytes: u64,
    widest: WidestRequest,
    widest_not_held: WidestRequest,
}

/// Among some waiting jobs, the greatest minimum and the greatest maximum of nodes.
#[derive(Default)]
struct WidestRequest {
    min: u64,
    max: u64,
}

impl WidestRequest {
    fn add(&mut self, job: &Job) {
        let min = job.admitted.totals.nodes;
        let range = job.admitted.resources.nodes.as_ref();
        let max = range.map_or(min, |range| range.max.max(min));
        self.min = self.min.max(min.into());
        self.max = self.max.max(max.into());
    }
}

impl Tally {
    fn in_state(&self, phase: Phase) -> u64 {
        self.states.get(&phase).copied().unwrap_or(0)
    }

    fn add(&mut self, job: &Job) {
        let count = u64::from(job.count());
        *self.states.entry(job.phase()).or_default() += count;
        self.started += u64::from(job.run().is_some());
        match &job.state {
            JobState::Pending { reason, .. } => {
                self.requeued += count * u64::from(job.attempt > 0);
                self.out_of_range +=
                    count * u64::from(*reason == PendingReason::PartitionNodeLimit);
                self.widest.add(job);
                match job.hold {
                    Some(_) => self.held += count,
                    None => self.widest_not_held.add(job),
                }
            }
            JobState::Running { run } | JobState::Completing { run, .. } => {
                let totals = run.allocation.totals();
                self.nodes += u64::from(totals.nodes);
                self.cpus += u64::from(if run.holds_cpus() { totals.cpus } else { 0 });
                self.gpus += gpus_in(&totals.gres);
                self.megabytes += totals.memory.0;
            }
            JobState::Ended { .. } => self.ended += count,
        }
    }
}

/// Writes every metric, with a sample for each tally. `tallies` are by the value of the label
/// `key`, which is empty for the whole cluster.
fn write(page: &mut Page, name: &str, key: &str, tallies: &BTreeMap<&str, Tally>, more: &[Row]) {
    let labelled = |value| {
        if key.is_empty() {
            String::new()
        } else {
            label(key, value)
        }
    };
    let tallies: Vec<_> = tallies
        .iter()
        .map(|(value, tally)| (labelled(value), tally))
        .collect();
    let mut family = |suffix: &str, help: &str, value: &dyn Fn(&Tally) -> u64| {
        let samples = tallies.iter().map(|(labels, tally)| (labels, value(tally)));
        page.family("gauge", &format!("{name}{suffix}"), help, samples);
    };
    for (suffix, help, value) in EVERYWHERE.iter().chain(more) {
        family(suffix, help, value);
    }
    for (suffix, phase) in STATES {
        family(suffix, &format!("Jobs in the state {phase}"), &|tally| {
            tally.in_state(phase)
        });
    }
}

pub(super) fn all(page: &mut Page, snapshot: &Snapshot) {
    let mut tally = Tally::default();
    for job in snapshot.records() {
        tally.add(job);
    }
    write(
        page,
        "slurm_jobs",
        "",
        &[("", tally)].into(),
        NOT_OF_A_PARTITION,
    );
}

pub(super) fn by_user_and_account(page: &mut Page, snapshot: &Snapshot) {
    let mut users = BTreeMap::<&str, Tally>::new();
    let mut accounts = BTreeMap::<&str, Tally>::new();
    for job in snapshot.records() {
        users.entry(job.owner.user.as_str()).or_default().add(job);
        if let Some(account) = &job.admitted.account {
            accounts.entry(account).or_default().add(job);
        }
    }
    write(
        page,
        "slurm_user_jobs",
        "username",
        &users,
        NOT_OF_A_PARTITION,
    );
    write(
        page,
        "slurm_account_jobs",
        "account",
        &accounts,
        NOT_OF_A_PARTITION,
    );
}

/// A job that waits in several partitions counts in each.
pub(super) fn by_partition(page: &mut Page, snapshot: &Snapshot) {
    let names = snapshot
        .partitions()
        .iter()
        .map(|partition| partition.name.as_str());
    let mut tallies: BTreeMap<_, _> = names.map(|name| (name, Tally::default())).collect();
    for job in snapshot.records() {
        for name in job.partitions() {
            if let Some(tally) = tallies.get_mut(name.as_str()) {
                tally.add(job);
            }
        }
    }
    write(
        page,
        "slurm_partition_jobs",
        "partition",
        &tallies,
        OF_A_PARTITION,
    );
}
