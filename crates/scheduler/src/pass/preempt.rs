//! The last way to start a job: make other jobs give way. [`crate::preemption`] chooses them.
//!
//! If all the victims are to be suspended, the job starts at once. Otherwise those that must end
//! are told to, and the job *claims* what they will leave. It starts in a later pass, when they
//! have gone.

use std::collections::{BTreeMap, BTreeSet};

use slalom_model::{Job, PreemptMode, Preemption, Shared, TimeLimit};

use super::methods::{StartOutcome, StartResult};
use super::{LineFront, Pass};
use crate::jobs::fingerprint;
use crate::nodes::NodeSet;
use crate::placement::{Applicant, usable_nodes_of_all};
use crate::planning::time_limits_for;
use crate::preemption::{self, Candidates, Choice, PreemptionSearch};
use crate::queue::Shape;

/// For how many jobs of one line resources are cleared at once, so that they do not wait out one
/// grace time after another.
const CLAIMS_PER_LINE_LIMIT: u32 = 64;

/// What one pass knows of preemption.
#[derive(Default)]
pub(super) struct Preemptions {
    /// By a hash of the rights and the nodes of the jobs that could preempt them.
    candidates: BTreeMap<u64, Shared<Candidates>>,
    /// The lines that have made claims in this pass.
    claimants: BTreeSet<Shape>,
}

impl Preemptions {
    /// For whenever a job starts or is preempted.
    pub fn forget_candidates(&mut self) {
        self.candidates.clear();
    }
}

pub(super) fn by_preemption(pass: &mut Pass, front: LineFront) -> StartResult {
    let calendar = &pass.scheduler.calendar;
    let may_reclaim = calendar
        .lending_reservation(front.applicant.leader())
        .is_some();
    if pass.scheduler.policy.preemption.basis.is_none() && !may_reclaim {
        return Ok(StartOutcome::NoResources);
    }
    // A line's claims are made anew in each pass. The partition of its earlier ones is looked at
    // first, so that no second set of victims is chosen in another.
    let mut partitions = front.applicant.partitions.to_vec();
    let mut claimed_nodes = NodeSet::default();
    let claims = &mut pass.scheduler.records.preemption_claims;
    if let Some(claimed_partition) = claims.partition_of(front.shape) {
        partitions.sort_by_key(|partition| *partition != claimed_partition);
        claimed_nodes = claims.nodes_of(front.shape);
        claims.edit().remove(front.shape);
        pass.failed_requests.forget();
    }

    let mut result = Ok(StartOutcome::NoResources);
    for partition in &partitions {
        let applicant = Applicant::new(front.applicant.jobs, std::slice::from_ref(partition));
        result = pass.preempt_in_partition(LineFront { applicant, ..front }, &claimed_nodes);
        if result != Ok(StartOutcome::NoResources) {
            break;
        }
    }
    // The jobs ahead were kept off what it has now given up.
    if matches!(result, Ok(StartOutcome::NoResources) | Err(_)) && !claimed_nodes.is_empty() {
        pass.needs_another = true;
    }
    result
}

impl Pass<'_> {
    /// The applicant has one partition. `claimed_nodes` are those of its claims from the last pass.
    fn preempt_in_partition(&mut self, front: LineFront, claimed_nodes: &NodeSet) -> StartResult {
        let applicant = front.applicant;
        let job = applicant.leader();
        let is_under_way = !claimed_nodes.is_empty();
        let cluster = self.scheduler.cluster();
        let tier = preemption::tier_of_applicant(&cluster, applicant);
        if !preemption::may_preempt(&cluster, job, tier) {
            return Ok(StartOutcome::NoResources);
        }
        if !is_under_way && !self.planner.may_try(job) {
            return Ok(StartOutcome::NoResources);
        }

        let candidates = self.candidates_for(applicant, tier);
        let cluster = self.scheduler.cluster();
        if applicant.least_cpus() > cluster.nodes.free_cpus() + candidates.cpus() {
            return Ok(StartOutcome::NoResources);
        }
        let mut search = PreemptionSearch::new(&cluster, applicant, is_under_way);
        if !search.could_succeed(&cluster, &candidates) {
            self.planner.note_failure(job);
            return Ok(StartOutcome::NoResources);
        }

        // It may not delay a job ahead, unless it could preempt that job too, or that job is having
        // resources of its own cleared.
        let gives_way = |other: &Job| {
            preemption::outranks(&cluster, job, tier, other)
                || cluster.records.preemption_claims.has(Shape::of(other))
        };
        let queue = &self.scheduler.index.queue;
        let planned_nodes = self
            .planner
            .nodes_planned_for_others(&cluster, queue, applicant, front.rank, gives_way);
        search.exclude(&planned_nodes.difference(claimed_nodes));
        self.clear_resources(front, &search, candidates)
    }

    /// Jobs with the same rights on the same nodes have the same candidates.
    fn candidates_for(&mut self, applicant: Applicant, tier: u16) -> Shared<Candidates> {
        let cluster = self.scheduler.cluster();
        let rights: Vec<_> = applicant
            .jobs
            .iter()
            .map(|job| {
                (
                    preemption::rights_of(&cluster, job),
                    cluster.calendar.lending_reservation(job),
                )
            })
            .collect();
        let nodes = usable_nodes_of_all(&cluster, applicant);
        let key = fingerprint((tier, rights, &nodes));
        let candidates = self
            .preemptions
            .candidates
            .entry(key)
            .or_insert_with(|| Candidates::new(&cluster, applicant, tier, &nodes).into())
            .clone();
        if let Some(at) = candidates.more_at() {
            self.scheduler.ask_for_pass_at(at);
        }
        candidates
    }

    /// Chooses victims for the line's first job, and then for each one behind it.
    fn clear_resources(
        &mut self,
        front: LineFront,
        search: &PreemptionSearch,
        mut candidates: Shared<Candidates>,
    ) -> StartResult {
        let applicant = front.applicant;
        let mut outcome = StartOutcome::NoResources;
        // Of all those jobs so far, since they must keep within the limits together.
        let mut jobs = Vec::new();
        let mut allocations = Vec::new();
        let mut limits = Vec::new();
        for number in 0..self.jobs_to_preempt_for(front) {
            let is_first = number == 0;
            let cluster = self.scheduler.cluster();
            let Some(choice) = search.choose_victims(&cluster, &candidates) else {
                break;
            };
            jobs.extend_from_slice(applicant.jobs);
            allocations.extend_from_slice(&choice.allocations);
            limits.extend(time_limits_for(
                &cluster,
                applicant.jobs,
                &choice.allocations,
            ));
            match cluster.check_start(&jobs, &allocations, &limits) {
                Err(reason) if is_first => return Err(reason),
                Err(_) => break,
                Ok(()) => {}
            }
            if is_first && choice.only_suspends() {
                return self.suspend_and_start(choice, applicant.jobs, &limits);
            }
            self.claim_and_evict(front, choice, &mut candidates);
            outcome = StartOutcome::Preempting;
        }
        Ok(outcome)
    }

    /// The first of the line, and those behind it that nothing else is known to hold back.
    fn jobs_to_preempt_for(&self, front: LineFront) -> u32 {
        let Some(line) = self.scheduler.index.queue.line(front.shape) else {
            return 1;
        };
        let mut count = 0;
        for job in line.jobs() {
            let may_be_held_back = job.components.is_some()
                || !job.admitted.resources.licenses.is_empty()
                || self.scheduler.records.array_throttle(job).is_some();
            if may_be_held_back || count >= CLAIMS_PER_LINE_LIMIT {
                break;
            }
            count += job.count().min(CLAIMS_PER_LINE_LIMIT);
        }
        count.clamp(1, CLAIMS_PER_LINE_LIMIT)
    }

    /// Claims the chosen resources, and tells those victims to leave that must end. The ones that
    /// are to be suspended run until the start.
    fn claim_and_evict(
        &mut self,
        front: LineFront,
        choice: Choice,
        candidates: &mut Shared<Candidates>,
    ) {
        let scheduler = &mut *self.scheduler;
        let claims = scheduler.records.preemption_claims.edit();
        for share in choice
            .allocations
            .into_iter()
            .flat_map(|allocation| allocation.nodes)
        {
            if let Some(index) = scheduler.nodes.find(&share.node) {
                claims.add(front.shape, front.applicant.partitions[0], index, share);
            }
        }
        self.preemptions.claimants.insert(front.shape);

        for victim in choice
            .victims
            .iter()
            .filter(|victim| victim.must_be_evicted())
        {
            scheduler.evict(victim, front.applicant.leader().id);
            self.preemptions.forget_candidates();
            candidates.edit().note_eviction(victim);
            self.failed_requests.forget();
            self.needs_another = true;
        }
        scheduler.review_stale_jobs();
    }

    /// Suspends the victims, and starts the jobs on their CPUs.
    fn suspend_and_start(
        &mut self,
        choice: Choice,
        jobs: &[Shared<Job>],
        limits: &[TimeLimit],
    ) -> StartResult {
        let now = self.scheduler.now;
        let longest_seconds = limits.iter().max().and_then(|limit| limit.seconds());
        let preemption = Preemption {
            mode: PreemptMode::Suspend,
            by: jobs[0].id,
            at: now,
            until: longest_seconds.map(|seconds| now.plus_seconds(seconds)),
        };
        for component in choice.victims.iter().flat_map(|victim| victim.components()) {
            self.scheduler.displace(component.id, preemption);
        }
        self.start_on_busy_cpus(choice.allocations.into(), jobs)
    }

    /// After a pass over the whole queue: drops the claims that no line has renewed.
    pub(super) fn drop_lapsed_claims(&mut self) {
        let claims = &mut self.scheduler.records.preemption_claims;
        let mut lapsed: Vec<Shape> = claims.claimants().collect();
        lapsed.retain(|shape| !self.preemptions.claimants.contains(shape));
        for shape in lapsed {
            claims.edit().remove(shape);
            self.needs_another = true;
        }
    }
}
