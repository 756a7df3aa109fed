//! A job's turn on a cluster with reservations, oversubscription, preemption or switches: the ways to start, in order.

use std::borrow::Cow;

use slalom_config::Strategy;
use slalom_model::{IndexSet, Job, PendingReason, PreemptMode, Preemption, Shared, TimeLimit};

use super::Opening;
use super::backfill::Ahead;
use crate::Scheduler;
use crate::jobs::fingerprint;
use crate::placement::sharing::jobs_per_cpu;
use crate::planning::{Applicant, Timeline, Window};
use crate::preemption::{Candidates, Choice, Victim};
use crate::queue::{Place, Shape};
use crate::timers::Timer;

/// For how many jobs of one shape room is made at once, so that they do not wait out one grace time after another.
const EARMARKS_LIMIT: u32 = 64;

impl Scheduler {
    /// Whether it has started.
    pub(super) fn start_under_special_rules(
        &mut self,
        applicant: Applicant,
        (place, shape): (Place, Shape),
        ahead: &mut Ahead,
    ) -> Result<bool, PendingReason> {
        for inside in self.attracted(applicant) {
            let jobs = std::slice::from_ref(&inside);
            if let Some(opening) = self.find_opening(Applicant { jobs, ..applicant }, place, ahead)
            {
                return self.start_in(opening, jobs, ahead).map(|()| true);
            }
        }
        let opening = self.find_opening(applicant, place, ahead);
        if let Some(opening) =
            opening.or_else(|| self.opening_before_reservation(applicant, place, ahead))
        {
            return self.start_in(opening, applicant.jobs, ahead).map(|()| true);
        }
        if let Some(opening) = self.shared_opening(applicant, place, ahead) {
            return self
                .start_on_busy_cpus(opening, applicant.jobs, ahead)
                .map(|()| true);
        }
        let impatient = applicant
            .jobs
            .iter()
            .filter_map(|job| self.patience_ends_at(job))
            .filter(|at| *at > self.now);
        self.index
            .timers
            .extend(impatient.min().map(|at| (at, Timer::Pass)));
        // Room that is being made already is looked at first, so that no victims are chosen in another partition.
        let (earmarked, under_way_in) = self.index.earmarks.take(shape);
        let mut partitions = applicant.partitions.to_vec();
        partitions.sort_by_key(|partition| Some(*partition) != under_way_in);
        for partition in partitions {
            let applicant = Applicant {
                partitions: &[partition],
                ..applicant
            };
            let has_started = self.preempt_for(applicant, (place, shape), &earmarked, ahead);
            if has_started != Ok(None) {
                self.index.earmarks.wants_pass |= has_started.is_err() && !earmarked.is_empty();
                return Ok(has_started? == Some(true));
            }
        }
        self.index.earmarks.wants_pass |= !earmarked.is_empty();
        Ok(false)
    }

    /// `--time-min` may let a job end before a reservation begins.
    fn opening_before_reservation(
        &mut self,
        applicant: Applicant,
        place: Place,
        ahead: &mut Ahead,
    ) -> Option<Opening> {
        let least = applicant.jobs[0]
            .spec
            .time_min
            .filter(|_| !self.calendar.fences.is_empty())?;
        let given = self.allocate_at(applicant, (self.now, Some(least)), |job, _, _, slot| {
            self.is_open_to(job, slot)
                .then_some(Cow::Borrowed(&slot.free))
        })?;
        if self.policy.strategy == Strategy::Fcfs && ahead.claims_any_of(self, &given) {
            return None;
        }
        while ahead.plan_next(self, Some(place)) {}
        self.backfill(
            applicant,
            ahead
                .timeline()
                .unwrap_or(&Timeline::new(&self.inventory, self.now)),
        )
    }

    /// The nodes on which jobs ahead, other than those that `gives_way`, are planned to start while this one would run.
    fn spoken_for(
        &mut self,
        applicant: Applicant,
        place: Place,
        ahead: &mut Ahead,
        gives_way: impl Fn(&Self, &Job) -> bool,
    ) -> IndexSet {
        while ahead.plan_next(self, Some(place)) {}
        let until = Window::lasting(self.now, self.shortest_stay(applicant)).until;
        let binding = ahead.all_plans().filter(|(id, plan)| {
            plan.window.from < until
                && self
                    .view
                    .jobs
                    .get(id)
                    .is_some_and(|job| job.is_pending() && !gives_way(self, job))
        });
        let shares = binding
            .flat_map(|(_, plan)| &plan.room.allocations)
            .flat_map(|own| &own.nodes);
        self.inventory.find_all(shares.map(|share| &share.node))
    }

    fn shared_opening(
        &mut self,
        applicant: Applicant,
        place: Place,
        ahead: &mut Ahead,
    ) -> Option<Opening> {
        let job = &applicant.jobs[0];
        let shares = applicant
            .partitions
            .iter()
            .any(|index| jobs_per_cpu(job, &self.view.partitions[*index]) > 1);
        if !shares || !ahead.may_try(job) {
            return None;
        } else if self
            .allocate_shared(applicant, &IndexSet::default())
            .is_none()
        {
            ahead.note_failure(job);
            return None;
        }
        let closed = match self.policy.strategy {
            Strategy::Fcfs => (0..self.inventory.len())
                .filter(|index| ahead.claims(*index))
                .map(|index| index as u32)
                .collect(),
            _ => self.spoken_for(applicant, place, ahead, |_, other| other.id == job.id),
        };
        Some((self.allocate_shared(applicant, &closed)?, None))
    }

    /// Starts a job on CPUs that other jobs hold too.
    ///
    /// The timeline then counts those CPUs twice, so another pass must make its plans anew. That pass is asked for only
    /// once the job has started: if a limit refuses the start, the next pass would only do the same again.
    fn start_on_busy_cpus(
        &mut self,
        opening: Opening,
        jobs: &[Shared<Job>],
        ahead: &mut Ahead,
    ) -> Result<(), PendingReason> {
        self.start_in(opening, jobs, ahead)?;
        self.index.earmarks.wants_pass |= ahead.timeline().is_some();
        Ok(())
    }

    /// Jobs with the same rights on the same nodes have the same candidates, until a job starts or is preempted.
    fn candidates_in(
        &mut self,
        applicant: Applicant,
        tier: u16,
        ahead: &mut Ahead,
    ) -> Shared<Candidates> {
        let rights: Vec<_> = applicant
            .jobs
            .iter()
            .map(|job| self.rights_of(job))
            .collect();
        let key = fingerprint((tier, rights, self.claim_of_all(applicant)));
        let candidates = ahead
            .candidates
            .entry(key)
            .or_insert_with(|| self.candidates(applicant, tier).into());
        self.index
            .timers
            .extend(candidates.next_at.map(|at| (at, Timer::Pass)));
        candidates.clone()
    }

    /// `None` if preemption is of no use in that partition; else whether the job has started, or room is being made.
    fn preempt_for(
        &mut self,
        applicant: Applicant,
        (place, shape): (Place, Shape),
        earmarked: &IndexSet,
        ahead: &mut Ahead,
    ) -> Result<Option<bool>, PendingReason> {
        let (job, partition, is_under_way) = (
            &applicant.jobs[0],
            applicant.partitions[0],
            !earmarked.is_empty(),
        );
        let theirs = applicant.jobs[1..]
            .iter()
            .flat_map(|other| &other.admitted().partitions);
        let tiers = theirs
            .filter_map(|name| self.partition(name))
            .map(|own| own.priority_tier);
        let tier = tiers.fold(self.view.partitions[partition].priority_tier, u16::min);
        if !self.may_preempt(job, tier) || !(is_under_way || ahead.may_try(job)) {
            return Ok(None);
        }
        let mut candidates = self.candidates_in(applicant, tier, ahead);
        if applicant.least_cpus() > self.inventory.free_cpus() + candidates.cpus {
            return Ok(None);
        }
        let mut quest = self.quest(applicant);
        if !self.preemption_would_help(&quest, &candidates) {
            ahead.note_failure(job);
            return Ok(None);
        }
        let gives_way = |scheduler: &Self, other: &Job| {
            other.id == job.id
                || scheduler.outranks(job, tier, other)
                || scheduler.index.earmarks.has(Shape::of(other))
        };
        quest.keep_off(
            &self
                .spoken_for(applicant, place, ahead, gives_way)
                .difference(earmarked),
        );
        let (mut jobs, mut given, mut limits) = (Vec::new(), Vec::new(), Vec::new());
        for turn in 0..self.jobs_to_make_room_for(applicant, shape) {
            let Some(choice) = self.choose_victims(&quest, &candidates, is_under_way) else {
                break;
            };
            jobs.extend_from_slice(applicant.jobs);
            given.extend_from_slice(&choice.allocations);
            limits.extend(
                applicant
                    .jobs
                    .iter()
                    .zip(&choice.allocations)
                    .map(|(job, own)| self.limit_in(job, &own.partition)),
            );
            match self.cluster().check_start(&jobs, &given, &limits) {
                Err(reason) if turn == 0 => return Err(reason),
                Err(_) => break,
                Ok(()) => {}
            }
            if turn == 0
                && choice
                    .victims
                    .iter()
                    .all(|victim| victim.mode == PreemptMode::Suspend)
            {
                return self
                    .start_over(choice, applicant.jobs, &limits, ahead)
                    .map(|()| Some(true));
            }
            for victim in self.make_room(choice, job, (shape, partition)) {
                ahead.candidates.clear();
                candidates.edit().note_eviction(&victim);
            }
        }
        Ok(self.index.earmarks.has(shape).then_some(false))
    }

    /// The first of the line, and those behind it that nothing else is known to hold back.
    fn jobs_to_make_room_for(&self, applicant: Applicant, shape: Shape) -> u32 {
        let is_plain = |job: &&Shared<Job>| {
            job.components.is_none()
                && job.admitted().resources.licenses.is_empty()
                && self.view.array_throttle(job).is_none()
        };
        let line = self
            .index
            .queue
            .lines
            .get(&shape)
            .filter(|_| applicant.jobs.len() == 1);
        let members = line
            .into_iter()
            .flat_map(|line| line.members.values())
            .take(EARMARKS_LIMIT as usize);
        members
            .take_while(is_plain)
            .map(|job| job.count().min(EARMARKS_LIMIT))
            .sum::<u32>()
            .clamp(1, EARMARKS_LIMIT)
    }

    /// Gives the victims that it has told to leave.
    fn make_room(
        &mut self,
        choice: Choice,
        job: &Job,
        (shape, partition): (Shape, usize),
    ) -> Vec<Victim> {
        for share in choice.allocations.into_iter().flat_map(|own| own.nodes) {
            if let Some(index) = self.inventory.find(&share.node) {
                self.index.earmarks.add((shape, partition), index, share);
            }
        }
        let mut leaving = choice.victims;
        leaving.retain(|victim| !victim.is_preempted && victim.mode != PreemptMode::Suspend);
        leaving.iter().for_each(|victim| self.evict(victim, job.id));
        self.settle_stale();
        self.index.earmarks.wants_pass |= !leaving.is_empty();
        leaving
    }

    /// Suspends the victims and starts the job on their CPUs.
    fn start_over(
        &mut self,
        choice: Choice,
        jobs: &[Shared<Job>],
        limits: &[TimeLimit],
        ahead: &mut Ahead,
    ) -> Result<(), PendingReason> {
        let until = limits
            .iter()
            .max()
            .and_then(|limit| limit.seconds())
            .map(|seconds| self.now.plus_seconds(seconds));
        let preemption = Preemption {
            mode: PreemptMode::Suspend,
            by: jobs[0].id,
            at: self.now,
            until,
        };
        choice
            .victims
            .iter()
            .flat_map(|victim| &victim.parts)
            .for_each(|part| self.displace(part.id, preemption));
        self.start_on_busy_cpus((choice.allocations, None), jobs, ahead)
    }
}
