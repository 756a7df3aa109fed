//! The running jobs that could be made to give way to an applicant.

use std::collections::{BTreeMap, BTreeSet};

use slalom_model::{Job, JobId, JobState, Link, PreemptMode, Shared, Timestamp};

use crate::Scheduler;
use crate::planning::Applicant;
use crate::queue::Shape;

/// After a restart, the room that a job needs may be on a node whose agent has yet to connect. It is given this long.
const ROLL_CALL_SECONDS: i64 = 30;

#[derive(Clone)]
pub(crate) struct Victim {
    /// The job, or all the running components of one.
    pub parts: Vec<Shared<Job>>,
    pub mode: PreemptMode,
    /// It is leaving or suspended already, so to count on it harms nobody.
    pub is_preempted: bool,
    /// Its tier, or its QOS's priority.
    pub(super) rank: u32,
    pub(super) cpus: u64,
    /// With its CPUs there. A node comes once for each part that is on it.
    pub(super) nodes: Vec<(usize, u64)>,
    pub(super) started_at: Timestamp,
}

/// The jobs that could make room for an applicant in one partition.
#[derive(Clone)]
pub(crate) struct Candidates {
    pub(super) all: Vec<Victim>,
    /// Each part's place in `all`.
    pub(super) positions: BTreeMap<JobId, usize>,
    /// Of all of them together.
    pub cpus: u64,
    /// When there will be more, without anything else having changed.
    pub next_at: Option<Timestamp>,
}

impl Candidates {
    pub fn note_eviction(&mut self, victim: &Victim) {
        self.all[self.positions[&victim.parts[0].id]].is_preempted = true;
    }
}

impl Scheduler {
    fn victim(
        &self,
        applicant: Applicant,
        tier: u16,
        job: &Shared<Job>,
        next_at: &mut Option<Timestamp>,
    ) -> Option<Victim> {
        let run = job.run()?;
        let is_leaving =
            matches!(job.state, JobState::Completing { .. }) || run.grace_ends_at().is_some();
        let parts = if is_leaving {
            vec![job.clone()]
        } else {
            self.running_parts(job)
        };
        let runs = || parts.iter().filter_map(|part| Some((part, part.run()?)));
        let mut mode = PreemptMode::Cancel;
        for (part, run) in runs().filter(|_| !is_leaving) {
            let is_outranked = applicant
                .jobs
                .iter()
                .all(|own| self.outranks(own, tier, part));
            mode = mode.max(
                Some(self.preempt_mode(part, run))
                    .filter(|own| is_outranked && *own != PreemptMode::Off)?,
            );
        }
        let exempt_until = runs()
            .map(|(part, run)| self.exempt_until(part, run))
            .max()?;
        if mode == PreemptMode::Suspend
            && !runs().all(|(_, run)| run.holds_cpus() && run.grace_ends_at().is_none())
        {
            return None;
        } else if mode != PreemptMode::Suspend && !is_leaving && exempt_until > self.now {
            if exempt_until != Timestamp::NEVER {
                *next_at = Some(next_at.map_or(exempt_until, |at| at.min(exempt_until)));
            }
            return None;
        }
        let shares = runs().flat_map(|(_, run)| run.held_shares());
        Some(Victim {
            is_preempted: is_leaving || (mode == PreemptMode::Suspend && run.is_displaced()),
            rank: self
                .deciding_qos(job)
                .map_or(self.tier_of_run(run).into(), |qos| qos.priority),
            nodes: shares
                .clone()
                .filter_map(|on| Some((self.inventory.find(&on.node)?, on.cpus.len().into())))
                .collect(),
            cpus: shares.map(|share| u64::from(share.cpus.len())).sum(),
            started_at: run.started_at,
            mode,
            parts,
        })
    }

    pub(crate) fn candidates(&self, applicant: Applicant, tier: u16) -> Candidates {
        let (mut all, mut positions, mut next_at) = (Vec::new(), BTreeMap::new(), None);
        let claim = self.claim_of_all(applicant);
        let ids: BTreeSet<_> = claim
            .iter()
            .flat_map(|index| self.jobs_on(index as usize))
            .collect();
        let nodes = claim
            .iter()
            .map(|index| &self.inventory.slot(index as usize).node);
        let awaited = nodes
            .filter(|node| node.service.takes_jobs())
            .filter_map(|node| match node.link {
                Link::Unknown { since } => {
                    Some(since.plus_seconds(ROLL_CALL_SECONDS)).filter(|until| *until > self.now)
                }
                Link::Up | Link::Silent { .. } => None,
            });
        let roll_call_ends_at = awaited.max();
        for id in ids {
            if !positions.contains_key(&id)
                && let Some(victim) =
                    self.victim(applicant, tier, &self.view.jobs[&id], &mut next_at)
                && (victim.is_preempted || roll_call_ends_at.is_none())
            {
                positions.extend(victim.parts.iter().map(|part| (part.id, all.len())));
                all.push(victim);
            }
        }
        Candidates {
            cpus: all.iter().map(|victim| victim.cpus).sum(),
            all,
            positions,
            next_at: roll_call_ends_at.or(next_at),
        }
    }

    /// The jobs that are ending to make room for this one, or for one of its shape.
    pub(crate) fn making_way_for(&self, job: &Job) -> Vec<JobId> {
        let nodes = self.index.earmarks.nodes_of(Shape::of(job));
        let ids: BTreeSet<_> = nodes
            .iter()
            .flat_map(|index| self.jobs_on(index as usize))
            .collect();
        ids.into_iter()
            .filter(|id| {
                self.view.jobs[id]
                    .run()
                    .is_some_and(|run| run.grace_ends_at().is_some())
            })
            .collect()
    }
}
