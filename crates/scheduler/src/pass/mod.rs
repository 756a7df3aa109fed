//! One pass over the queue: start every job that can start without delaying a job ahead of it.

mod backfill;
mod forecast;
mod methods;
mod requests;
mod start;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::take;

use backfill::{Ahead, is_for_nodes};
pub(crate) use forecast::Forecaster;
use slalom_config::Strategy;
use slalom_model::{Allocation, Job, JobId, PendingReason, Shared, TimeLimit, Timestamp};

use crate::Scheduler;
use crate::planning::{Applicant, Window};
use crate::queue::{Place, Prospect, Shape};
use crate::timers::Timer;

/// With more than this, a pass ends once no CPU is free, and leaves the others' reasons for waiting to the next forecast.
const FEW_SHAPES: usize = 200;

/// The most passes in one batch. The rest wait for a later batch, so requests are answered whatever the queue holds.
/// Only a long chain of jobs that each wait for the start of another should come near it.
const PASSES_LIMIT: u32 = 100;
/// How long those wait.
const PAUSE_MILLISECONDS: i64 = 50;

/// Allocations for each component, and the shorter time limit that they hold for, if any.
type Opening = (Vec<Allocation>, Option<TimeLimit>);

impl Scheduler {
    /// Passes, until one changes nothing that could let another job start, or the batch has had its share of them.
    pub(crate) fn schedule(&mut self) {
        let wants_forecast = self.forecast_is_due();
        self.needs_pass |= wants_forecast;
        let mut last = None;
        let mut passes = 0;
        while take(&mut self.needs_pass) {
            let started_before = self.batch.activity.started.len();
            last = Some(self.pass(wants_forecast));
            passes += 1;
            let is_last = passes == PASSES_LIMIT;
            if (is_last || !self.needs_pass) && !self.index.displaced.is_empty() {
                self.resume_displaced();
            }
            if is_last && take(&mut self.needs_pass) {
                self.batch.activity.is_spinning =
                    self.batch.activity.started.len() == started_before;
                self.index
                    .timers
                    .insert((Timestamp(self.now.0 + PAUSE_MILLISECONDS), Timer::Pass));
            }
        }
        match last {
            Some(ahead) if wants_forecast => self.forecast(ahead),
            _ => self.put_off_forecast(last.is_some()),
        }
    }

    fn pass(&mut self, is_forecast: bool) -> Ahead {
        if self.policy.strategy == Strategy::Adaptive {
            self.rerank();
        }
        self.inventory.count_free_cpus();
        if self.index.has_special_rules {
            self.forget_rooms_if_idle();
        }
        let lines = self.index.queue.lines.values();
        self.batch
            .activity
            .queue_length
            .get_or_insert_with(|| lines.map(|line| line.members.len() as u64).sum());
        let mut fronts = self.fronts();
        let (mut ahead, mut again) = (Ahead::new(self), false);
        let may_end_early =
            !is_forecast && !self.index.has_special_rules && fronts.len() > FEW_SHAPES;
        while let Some(Reverse((place, shape))) = fronts.pop() {
            if may_end_early && self.inventory.free_cpus() == 0 {
                break;
            }
            // A start may have taken it out of the queue: its array is throttled, say.
            let Some(line) = self.index.queue.lines.get(&shape) else {
                continue;
            };
            if let Some(claim) = self.claim_if_hopeless(line, &ahead) {
                let blocked = (place.turn.id, ahead.await_nodes(place, shape, claim));
                if line.blocked.as_ref() != Some(&blocked) {
                    self.publish_reason(shape, blocked);
                }
                continue;
            }
            let (job, prospect) = (line.first().clone(), line.prospect.clone());
            let prospect = prospect.filter(|known| known.revision == self.inventory.revision());
            self.batch.activity.jobs_tried += 1;
            match self.try_to_start(&job, (place, shape), prospect, &mut ahead) {
                Ok(()) => {
                    // This loop sees to the job that is now first in that line, but not to those that a start frees.
                    self.needs_pass = false;
                    self.settle_stale();
                    again |= self.needs_pass;
                    let next = self
                        .index
                        .queue
                        .lines
                        .get(&shape)
                        .map(|line| self.place_of(line.first()));
                    fronts.extend(next.map(|place| Reverse((place, shape))));
                }
                Err(reason) => {
                    // The jobs before it have kept off nodes that it turns out to have no use for.
                    if ahead.promised_to == Some(job.id) && !is_for_nodes(&reason) {
                        again |= self.batch.forfeited_promises.insert(shape);
                    }
                    self.publish_reason(shape, (job.id, reason));
                }
            }
        }
        self.needs_pass = again | (self.index.has_special_rules && self.index.earmarks.sweep());
        self.count_plans(&ahead);
        ahead
    }

    /// Kept rooms were chosen to avoid running jobs. Once those have gone, a job that waits out a reservation might go on
    /// claiming the only nodes that others could use.
    fn forget_rooms_if_idle(&mut self) {
        let has_rooms = self
            .index
            .queue
            .lines
            .values()
            .any(|line| !line.rooms.is_empty());
        if has_rooms
            && (0..self.inventory.len()).all(|index| self.inventory.slot(index).jobs.is_empty())
        {
            for line in self.index.queue.lines.values_mut() {
                line.rooms.clear();
            }
        }
    }

    fn count_plans(&mut self, ahead: &Ahead) {
        self.batch.activity.plans = self.batch.activity.plans.max(ahead.plans.len() as u64);
    }

    /// The first job of each shape.
    fn fronts(&mut self) -> BinaryHeap<Reverse<(Place, Shape)>> {
        let mut lines = take(&mut self.index.queue.lines);
        let fronts = lines.iter_mut().map(|(shape, line)| {
            let place = line.place.unwrap_or_else(|| self.place_of(line.first()));
            Reverse((*line.place.insert(place), *shape))
        });
        let fronts = fronts.collect();
        self.index.queue.lines = lines;
        fronts
    }

    fn publish_reason(&mut self, shape: Shape, blocked: (JobId, PendingReason)) {
        if let Some(line) = self
            .index
            .queue
            .lines
            .get_mut(&shape)
            .filter(|line| line.blocked.as_ref() != Some(&blocked))
        {
            self.view
                .blocked
                .insert(shape, line.blocked.insert(blocked).clone());
        }
    }

    /// The job alone, or all the components that it leads.
    fn with_components<'a>(
        &self,
        job: &'a Shared<Job>,
    ) -> Result<Cow<'a, [Shared<Job>]>, PendingReason> {
        Ok(match job.components {
            None => Cow::Borrowed(std::slice::from_ref(job)),
            Some(_) => Cow::Owned(self.ready_components(job)?),
        })
    }

    fn try_to_start(
        &mut self,
        job: &Shared<Job>,
        (place, shape): (Place, Shape),
        known: Option<Shared<Prospect>>,
        ahead: &mut Ahead,
    ) -> Result<(), PendingReason> {
        let jobs = self.with_components(job)?;
        let partitions = match &known {
            Some(known) => match &known.room {
                Err(reason) if known.allowed.len() == known.partitions.len() => {
                    return Err(reason.clone());
                }
                _ => Cow::Borrowed(&known.partitions[..]),
            },
            None => Cow::Owned(self.open_partitions(job)?),
        };
        // A job that its own limits hold back claims no licenses either.
        let allowed = self.cluster().allowed_by_limits(&jobs, &partitions)?;
        let applicant = Applicant::new(&jobs, &allowed);
        let known = known.as_ref().filter(|known| known.allowed == *allowed);
        // A job that is short of licenses claims no nodes and gets no planned start.
        let licenses = ahead.set_licenses_aside(self, applicant);
        if licenses.is_ok() && self.index.has_special_rules {
            if self.start_under_special_rules(applicant, (place, shape), ahead)? {
                return Ok(());
            }
        } else if licenses.is_ok()
            && let Some(opening) = self.find_opening(applicant, place, ahead)
        {
            return self.start_in(opening, &jobs, ahead);
        }
        let prospect = known
            .cloned()
            .unwrap_or_else(|| self.prospect(applicant, &partitions).into());
        if let Some(line) = self
            .index
            .queue
            .lines
            .get_mut(&shape)
            .filter(|_| known.is_none())
        {
            (line.prospect, line.rooms, line.wish) =
                (Some(prospect.clone()), Default::default(), None);
        }
        let room = prospect.room.as_ref().map_err(Clone::clone)?;
        // Whole nodes or cores, or components together, may pass a limit that each request keeps within.
        // To empty nodes for such a job would be in vain.
        if self.policy.enforce.limits && (room.cpus > applicant.least_cpus() || jobs.len() > 1) {
            let limit =
                |(job, own): (&Shared<Job>, &Allocation)| self.limit_in(job, &own.partition);
            let limits: Vec<_> = jobs.iter().zip(&room.allocations).map(limit).collect();
            self.cluster()
                .check_start(&jobs, &room.allocations, &limits)?;
        }
        if !self.cluster().may_reserve(job) {
            return licenses.and(Err(PendingReason::Resources));
        }
        ahead.await_licenses(self, applicant);
        licenses?;
        self.note_vain_wish(applicant, &partitions, shape, ahead);
        Err(
            match self
                .index
                .has_special_rules
                .then(|| self.reserved_against(applicant))
                .flatten()
            {
                // Without backfill it would hold up every job that could end in time.
                Some(reserved) if self.policy.strategy == Strategy::Fcfs => reserved,
                reserved => reserved.unwrap_or(ahead.await_nodes(place, shape, &prospect.claim)),
            },
        )
    }

    /// Each test is dearer than the one before, and most waiting jobs fail the first.
    fn find_opening(
        &mut self,
        applicant: Applicant,
        place: Place,
        ahead: &mut Ahead,
    ) -> Option<Opening> {
        let (applicant, cpus) = (
            Applicant {
                only_vacant: true,
                ..applicant
            },
            applicant.least_cpus(),
        );
        if cpus > self.inventory.free_cpus() {
            return None;
        }
        let least_time = applicant.jobs[0]
            .spec
            .time_min
            .map(crate::planning::milliseconds);
        let window = Window::lasting(
            self.now,
            least_time
                .unwrap_or(i64::MAX)
                .min(self.shortest_stay(applicant)),
        );
        ahead.begin_turn(self, &applicant.jobs[0], place);
        if !ahead.may_hold(window, cpus) || !ahead.may_try(&applicant.jobs[0]) {
            return None;
        }
        let free = |job: &Job, slot| {
            self.is_open_to(job, slot)
                .then_some(Cow::Borrowed(&slot.free))
        };
        let Some(allocations) = self.allocate_at(applicant, (self.now, None), |job, _, _, slot| {
            free(job, slot)
        }) else {
            ahead.note_failure(&applicant.jobs[0]);
            return None;
        };
        if !ahead.claims_any_of(self, &allocations) {
            return Some((allocations, None));
        }
        if self.policy.strategy == Strategy::Fcfs {
            let unclaimed =
                |job: &Job, _, index, slot| free(job, slot).filter(|_| !ahead.claims(index));
            return Some((
                self.allocate_at(applicant, (self.now, None), unclaimed)?,
                None,
            ));
        }
        while ahead.plan_next(self, Some(place)) {
            if !ahead.may_hold(window, cpus) {
                return None;
            }
        }
        match ahead.timeline() {
            Some(timeline) => self.backfill(applicant, timeline),
            None => Some((allocations, None)),
        }
    }

    fn start_in(
        &mut self,
        (allocations, shortened): Opening,
        jobs: &[Shared<Job>],
        ahead: &mut Ahead,
    ) -> Result<(), PendingReason> {
        let limit = |job: &Job, own: &Allocation| {
            self.limit_in(job, &own.partition)
                .min(shortened.unwrap_or_default())
        };
        let limits: Vec<_> = jobs
            .iter()
            .zip(&allocations)
            .map(|(job, own)| limit(job, own))
            .collect();
        self.cluster().check_start(jobs, &allocations, &limits)?;
        if ahead.timeline().is_some() && ahead.claims_any_of(self, &allocations) {
            self.batch.activity.backfilled += jobs.len() as u64;
            self.batch.activity.backfilled_components +=
                if jobs.len() > 1 { jobs.len() as u64 } else { 0 };
        }
        ahead.note_start(
            self,
            jobs,
            &allocations,
            limits.iter().copied().max().unwrap_or_default(),
        );
        for ((job, allocation), limit) in jobs.iter().zip(allocations).zip(limits) {
            self.start(job, allocation, limit);
        }
        Ok(())
    }
}
