//! The running jobs that could be made to give way to an applicant.

use std::collections::BTreeMap;

use slalom_model::{Job, JobId, JobState, Link, NodeId, PreemptMode, Run, Shared, Timestamp};

use super::rules::{exempt_until, outranks, preempt_mode, victim_rank};
use crate::cluster::ClusterView;
use crate::nodes::NodeSet;
use crate::placement::Applicant;

/// After a restart, what a job needs may be free on a node whose agent has yet to connect. No job
/// is preempted until the agent has had this long.
const RECONNECT_SECONDS: i64 = 30;

/// A job that could give way. A heterogeneous job gives way as a whole.
#[derive(Clone)]
pub(crate) struct Victim {
    /// The job, or all of its components that run.
    components: Vec<Shared<Job>>,
    pub(super) mode: PreemptMode,
    /// It is leaving or suspended already, so to count on it harms nobody.
    pub(super) is_preempted: bool,
    /// It runs on loan in the applicant's reservation, and leaves at the notice that it asked for.
    pub(super) is_borrower: bool,
    /// See [`victim_rank`].
    pub(super) rank: u32,
    pub(super) cpus: u64,
    /// Each node's id, with its CPUs there. A node comes once for each component that is on it.
    pub(super) nodes: Vec<(NodeId, u64)>,
    pub(super) started_at: Timestamp,
}

/// Whether a running job could give way.
enum Eligibility {
    Now(Victim),
    /// Once its PreemptExemptTime is over.
    From(Timestamp),
    Never,
}

/// The jobs that could give way to an applicant in one partition.
#[derive(Clone)]
pub(crate) struct Candidates {
    pub(super) victims: Vec<Victim>,
    /// For each component, its victim's position in `victims`.
    pub(super) positions: BTreeMap<JobId, usize>,
    cpus: u64,
    more_at: Option<Timestamp>,
}

impl Victim {
    pub fn components(&self) -> &[Shared<Job>] {
        &self.components
    }

    /// Whether it must end, and has not been told so.
    pub fn must_be_evicted(&self) -> bool {
        !self.is_preempted && self.mode != PreemptMode::Suspend
    }

    fn new(
        cluster: &ClusterView,
        job: &Job,
        run: &Run,
        components: Vec<Shared<Job>>,
        mode: PreemptMode,
    ) -> Self {
        let mut cpus = 0;
        let mut nodes = Vec::new();
        for share in runs_of(&components).flat_map(|(_, run)| run.held_shares()) {
            cpus += u64::from(share.cpus.len());
            if let Some(node_id) = cluster.nodes.find(&share.node) {
                nodes.push((node_id, share.cpus.len().into()));
            }
        }
        let is_suspended = mode == PreemptMode::Suspend && run.is_displaced();
        Self {
            components,
            mode,
            is_preempted: is_leaving(job, run) || is_suspended,
            is_borrower: false,
            rank: victim_rank(cluster, job, run),
            cpus,
            nodes,
            started_at: run.started_at,
        }
    }
}

fn runs_of(components: &[Shared<Job>]) -> impl Iterator<Item = (&Shared<Job>, &Run)> {
    components.iter().filter_map(|job| Some((job, job.run()?)))
}

fn is_leaving(job: &Job, run: &Run) -> bool {
    matches!(job.state, JobState::Completing { .. }) || run.grace_ends_at().is_some()
}

fn eligibility(
    cluster: &ClusterView,
    applicant: Applicant,
    tier: u16,
    job: &Shared<Job>,
) -> Eligibility {
    let Some(run) = job.run() else {
        return Eligibility::Never;
    };
    // Anyone may count on what a job is about to leave.
    if is_leaving(job, run) {
        let victim = Victim::new(cluster, job, run, vec![job.clone()], PreemptMode::Cancel);
        return Eligibility::Now(victim);
    }

    let components = cluster.records.running_components(job);
    // With FLEX a job may be ready before its reservation is, and has no claim until then.
    let reservation = cluster.records.reservation_of(applicant.leader());
    let has_begun = reservation.is_some_and(|reservation| reservation.period.contains(cluster.now));
    if has_begun && cluster.calendar.has_lent_to(applicant.leader(), job) {
        let mode = if components
            .iter()
            .all(|component| component.can_be_requeued())
        {
            PreemptMode::Requeue
        } else {
            PreemptMode::Cancel
        };
        return Eligibility::Now(Victim {
            is_borrower: true,
            ..Victim::new(cluster, job, run, components, mode)
        });
    }

    // The gentlest mode of any component holds for all.
    let mut mode = PreemptMode::Cancel;
    for (component, run) in runs_of(&components) {
        let mode_of_component = preempt_mode(cluster, component, run);
        let is_outranked_by = |job: &Shared<Job>| outranks(cluster, job, tier, component);
        if mode_of_component == PreemptMode::Off || !applicant.jobs.iter().all(is_outranked_by) {
            return Eligibility::Never;
        }
        mode = mode.max(mode_of_component);
    }

    if mode == PreemptMode::Suspend {
        let has_cpus_to_give = |run: &Run| run.holds_cpus() && run.grace_ends_at().is_none();
        if !runs_of(&components).all(|(_, run)| has_cpus_to_give(run)) {
            return Eligibility::Never;
        }
    } else {
        let ends = runs_of(&components).map(|(job, run)| exempt_until(cluster, job, run));
        match ends.max() {
            None | Some(Timestamp::NEVER) => return Eligibility::Never,
            Some(at) if at > cluster.now => return Eligibility::From(at),
            Some(_) => {}
        }
    }
    Eligibility::Now(Victim::new(cluster, job, run, components, mode))
}

/// Until when agents of those nodes that have not been heard from since a restart are waited for.
fn agents_awaited_until(cluster: &ClusterView, nodes: &NodeSet) -> Option<Timestamp> {
    let mut latest = None;
    for node_id in nodes.iter() {
        let node = &cluster.nodes.get(node_id).node;
        if let Link::Unknown { since } = node.link
            && node.service.takes_jobs()
        {
            latest = latest.max(Some(since.plus_seconds(RECONNECT_SECONDS)));
        }
    }
    latest.filter(|until| *until > cluster.now)
}

impl Candidates {
    /// `nodes` are those that the applicant might run on, and `tier` is its partition's.
    pub fn new(cluster: &ClusterView, applicant: Applicant, tier: u16, nodes: &NodeSet) -> Self {
        let agents_awaited_until = agents_awaited_until(cluster, nodes);
        let mut victims = Vec::new();
        let mut positions = BTreeMap::new();
        let mut exemptions_end = Vec::new();
        for id in cluster.jobs_on_any_of(nodes) {
            if positions.contains_key(&id) {
                continue;
            }
            match eligibility(cluster, applicant, tier, &cluster.records.jobs[&id]) {
                Eligibility::Now(victim)
                    if victim.is_preempted || agents_awaited_until.is_none() =>
                {
                    for component in &victim.components {
                        positions.insert(component.id, victims.len());
                    }
                    victims.push(victim);
                }
                Eligibility::From(at) => exemptions_end.push(at),
                Eligibility::Now(_) | Eligibility::Never => {}
            }
        }
        Self {
            cpus: victims.iter().map(|victim| victim.cpus).sum(),
            victims,
            positions,
            more_at: agents_awaited_until.or(exemptions_end.into_iter().min()),
        }
    }

    /// Of all of them together.
    pub fn cpus(&self) -> u64 {
        self.cpus
    }

    /// When there will be more, without anything else having changed.
    pub fn more_at(&self) -> Option<Timestamp> {
        self.more_at
    }

    pub fn note_eviction(&mut self, victim: &Victim) {
        let position = self.positions[&victim.components[0].id];
        self.victims[position].is_preempted = true;
    }
}
