//! The jobs that a pass has left waiting so far, and what those behind them must leave alone.
//!
//! Planning is dear and most passes need none, so a job is planned for only when one behind it could start.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use slalom_config::Strategy;
use slalom_model::{
    Allocation, IndexSet, Job, JobId, LicenseCount, PendingReason, Shared, TimeLimit, Timestamp,
};

use crate::Scheduler;
use crate::jobs::fingerprint;
use crate::planning::adaptive::{promised_start, waiting_since};
use crate::planning::{Applicant, Plan, Timeline, Window, milliseconds};
use crate::queue::{Place, Shape, Wish};

/// Once this many of one user's shapes have found no nodes in a partition, a pass tries no more of them. That bounds
/// its cost, and keeps nobody else waiting.
const FAILURES_LIMIT: usize = 200;

/// How many tasks of one array hold planned starts.
const PLANNED_TASKS_LIMIT: u32 = 20;

/// How many nodes a pass may look at in search of earlier plans.
const EFFORT: isize = 2000;

pub(super) struct Ahead {
    /// The nodes that the waiting jobs could use.
    claimed: IndexSet,
    /// Each with a moment before which it cannot be used.
    licenses: Vec<(Timestamp, LicenseCount)>,
    /// By owner and partitions.
    failures: BTreeMap<u64, usize>,
    /// Those for which a job has found no room.
    pub vain_wishes: BTreeSet<Wish>,
    /// With how many of that record's tasks have been planned for already.
    unplanned: BinaryHeap<Reverse<(Place, u32, Shape)>>,
    plans_left: u32,
    /// Below zero if the last search went past it.
    pub effort: isize,
    timeline: Option<Timeline>,
    pub plans: Vec<(JobId, Plan)>,
    promise: Promise,
    /// The job for which a promise was last planned in this pass.
    pub promised_to: Option<JobId>,
    /// Whom jobs could preempt, by their rights and nodes.
    pub candidates: BTreeMap<u64, Shared<crate::preemption::Candidates>>,
}

/// The adaptive policy's plan for the oldest job, which binds even the jobs that rank above it.
enum Promise {
    None,
    Unplanned,
    Planned(JobId, Plan),
}

impl Ahead {
    pub fn new(scheduler: &Scheduler) -> Self {
        let policy = &scheduler.policy;
        Self {
            claimed: IndexSet::default(),
            licenses: Vec::new(),
            failures: BTreeMap::new(),
            vain_wishes: BTreeSet::new(),
            unplanned: BinaryHeap::with_capacity(scheduler.index.queue.lines.len()),
            plans_left: if policy.strategy == Strategy::Slurm {
                policy.planned_jobs
            } else {
                1
            },
            effort: EFFORT,
            timeline: None,
            plans: Vec::new(),
            candidates: BTreeMap::new(),
            promised_to: None,
            promise: if policy.strategy == Strategy::Adaptive {
                Promise::Unplanned
            } else {
                Promise::None
            },
        }
    }

    /// Fails unless there are enough for the jobs ahead as well.
    pub fn set_licenses_aside(
        &self,
        scheduler: &Scheduler,
        applicant: Applicant,
    ) -> Result<(), PendingReason> {
        let own = crate::jobs::licenses_of(applicant.jobs);
        if own.is_empty() {
            return Ok(());
        }
        let stay = Window::lasting(scheduler.now, scheduler.longest_stay(applicant));
        let reserved = scheduler.licenses_reserved_against(&applicant.jobs[0], stay);
        let awaited = self
            .licenses
            .iter()
            .filter(|(from, _)| *from < stay.until)
            .map(|(_, awaited)| awaited);
        let awaited = awaited
            .chain(&reserved)
            .filter(|awaited| own.iter().any(|wanted| wanted.name == awaited.name));
        let all: Vec<_> = awaited.chain(&own).cloned().collect();
        scheduler
            .view
            .short_license(&all)
            .map_or(Ok(()), |_| Err(PendingReason::Licenses))
    }

    pub fn await_licenses(&mut self, scheduler: &Scheduler, applicant: Applicant) {
        let own = crate::jobs::licenses_of(applicant.jobs);
        if !own.is_empty() {
            let from = scheduler
                .shut_out_until(applicant, &own)
                .unwrap_or(scheduler.now);
            self.licenses
                .extend(own.into_iter().map(|license| (from, license)));
        }
    }

    /// Gives the reason to show for the job.
    pub fn await_nodes(&mut self, place: Place, shape: Shape, claim: &IndexSet) -> PendingReason {
        self.unplanned.push(Reverse((place, 0, shape)));
        if *claim == self.claimed {
            return PendingReason::Priority;
        }
        let is_behind = !claim.intersection(&self.claimed).is_empty();
        self.claimed = self.claimed.union(claim);
        if is_behind {
            PendingReason::Priority
        } else {
            PendingReason::Resources
        }
    }

    pub fn claims(&self, node: usize) -> bool {
        let is_promised =
            || matches!(&self.promise, Promise::Planned(_, plan) if plan.room.is_on(node));
        self.claimed.contains(node as u32) || is_promised()
    }

    pub fn claims_any_of(&self, scheduler: &Scheduler, allocations: &[Allocation]) -> bool {
        let shares = allocations.iter().flat_map(|own| &own.nodes);
        shares
            .filter_map(|share| scheduler.inventory.find(&share.node))
            .any(|index| self.claims(index))
    }

    /// The promise among them.
    pub fn all_plans(&self) -> impl Iterator<Item = (&JobId, &Plan)> {
        let promised = if let Promise::Planned(id, plan) = &self.promise {
            Some((id, plan))
        } else {
            None
        };
        self.plans
            .iter()
            .map(|(id, plan)| (id, plan))
            .chain(promised)
    }

    pub fn may_try(&self, job: &Job) -> bool {
        self.failures.is_empty()
            || self
                .failures
                .get(&group(job))
                .is_none_or(|count| *count < FAILURES_LIMIT)
    }

    pub fn note_failure(&mut self, job: &Job) {
        *self.failures.entry(group(job)).or_default() += 1;
    }

    /// False if the plans made so far leave too few CPUs in the whole cluster.
    pub fn may_hold(&self, window: Window, cpus: u64) -> bool {
        self.timeline
            .as_ref()
            .is_none_or(|timeline| timeline.may_hold(window, cpus))
    }

    /// `None` if nothing is planned.
    pub fn timeline(&self) -> Option<&Timeline> {
        self.timeline.as_ref()
    }

    pub fn note_start(
        &mut self,
        scheduler: &Scheduler,
        jobs: &[Shared<Job>],
        given: &[Allocation],
        limit: TimeLimit,
    ) {
        self.candidates.clear();
        if let Some(timeline) = &mut self.timeline {
            let window = Window::lasting(scheduler.now, milliseconds(limit));
            timeline.book(
                &scheduler.inventory,
                &scheduler.room(jobs, given.to_vec()),
                window,
                1,
            );
        }
    }

    /// Before the job looks for an opening. The oldest job is not bound by its own promise.
    pub fn begin_turn(&mut self, scheduler: &mut Scheduler, job: &Job, place: Place) {
        match self.promise {
            Promise::Planned(id, _) if id == job.id => {
                // The jobs ahead are planned for while the promise still binds them. Without it, one that it has just
                // kept from starting would be planned for now, and the two jobs would wait for each other.
                while self.plan_next(scheduler, Some(place)) {}
                self.withdraw_promise(scheduler);
            }
            Promise::Unplanned => self.make_promise(scheduler, job.id),
            Promise::Planned(..) | Promise::None => {}
        }
    }

    fn make_promise(&mut self, scheduler: &mut Scheduler, unless_to: JobId) {
        // Nodes are of no use to a job that something else holds back, and keeping them for it would stop the rest.
        let lines = scheduler.index.queue.lines.iter().filter(|(shape, line)| {
            line.blocked
                .as_ref()
                .is_none_or(|(_, reason)| is_for_nodes(reason))
                && !scheduler.batch.forfeited_promises.contains(shape)
        });
        let firsts = lines.map(|(shape, line)| (line.first(), *shape));
        let oldest = firsts.min_by_key(|(job, _)| (waiting_since(job), job.id));
        let Some((job, shape)) = oldest.filter(|(job, _)| job.id != unless_to) else {
            return;
        };
        let (job, from) = (job.clone(), promised_start(job, scheduler.now));
        let plan = from.and_then(|from| self.plan_for(scheduler, shape, &job, 0, from));
        self.promised_to = plan.is_some().then_some(job.id);
        self.promise = plan.map_or(Promise::None, |plan| Promise::Planned(job.id, plan));
    }

    fn withdraw_promise(&mut self, scheduler: &Scheduler) {
        if let (Promise::Planned(_, plan), Some(timeline)) = (&self.promise, &mut self.timeline) {
            timeline.book(&scheduler.inventory, &plan.room, plan.window, -1);
            self.promise = Promise::Unplanned;
        }
    }

    /// Plans for the first waiting job that has no plan, if it is ahead of `place`. False if there is none to make.
    pub fn plan_next(&mut self, scheduler: &mut Scheduler, place: Option<Place>) -> bool {
        let next = self.unplanned.peek().map(|Reverse(next)| *next);
        let is_wanted = |(own, ..): &(Place, u32, Shape)| {
            self.plans_left > 0 && place.is_none_or(|place| *own < place)
        };
        let Some((own, task, shape)) = next.filter(is_wanted) else {
            return false;
        };
        self.unplanned.pop();
        let Some(line) = scheduler.index.queue.lines.get(&shape) else {
            return true;
        };
        let Some(job) = line.members.get(&own.turn).cloned() else {
            return true;
        };
        if scheduler.policy.strategy == Strategy::Adaptive
            && !scheduler.habits.deserves_plan(&job, scheduler.now)
        {
            return true;
        }
        self.plans_left -= 1;
        if task + 1 < job.count().min(PLANNED_TASKS_LIMIT) {
            self.unplanned.push(Reverse((own, task + 1, shape)));
        } else if let Some(follower) = line.after(own.turn).filter(|_| self.plans_left > 0) {
            self.unplanned
                .push(Reverse((scheduler.place_of(follower), 0, shape)));
        }
        if matches!(self.promise, Promise::Planned(id, _) if id == job.id) {
            self.withdraw_promise(scheduler);
            self.promise = Promise::None;
        }
        let plan = self.plan_for(scheduler, shape, &job, task, scheduler.now);
        self.plans
            .extend(plan.filter(|_| task == 0).map(|plan| (job.id, plan)));
        true
    }

    /// Makes a plan and books it.
    fn plan_for(
        &mut self,
        scheduler: &mut Scheduler,
        shape: Shape,
        job: &Shared<Job>,
        task: u32,
        from: Timestamp,
    ) -> Option<Plan> {
        let line = scheduler.index.queue.lines.get(&shape)?;
        let prospect = line
            .prospect
            .as_ref()
            .filter(|known| known.revision == scheduler.inventory.revision())?;
        let known = line
            .rooms
            .get(&(job.id, task))
            .or(prospect.room.as_ref().ok())?;
        let jobs = scheduler.with_components(job).ok()?;
        let applicant = Applicant::new(&jobs, &prospect.allowed);
        let timeline = self
            .timeline
            .get_or_insert_with(|| Timeline::new(&scheduler.inventory, scheduler.now));
        let plan = scheduler.plan(applicant, known, timeline, from, &mut self.effort)?;
        timeline.book(&scheduler.inventory, &plan.room, plan.window, 1);
        if !plan.room.is(known) {
            scheduler
                .index
                .queue
                .lines
                .get_mut(&shape)?
                .rooms
                .insert((job.id, task), plan.room.clone());
        }
        Some(plan)
    }
}

/// Whether a job with this reason to wait would start if it had nodes.
pub(super) fn is_for_nodes(reason: &PendingReason) -> bool {
    matches!(
        reason,
        PendingReason::Resources | PendingReason::Priority | PendingReason::NodesReserved { .. }
    )
}

fn group(job: &Job) -> u64 {
    fingerprint((job.owner.uid, &job.admitted().partitions))
}
