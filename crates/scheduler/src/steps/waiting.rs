//! The steps that wait for room in their job, or for it to be resumed.
//!
//! Equal requests in one job form a line, in order of arrival. If the first of a line cannot start,
//! neither can the rest, so a step's end costs the same however many wait.
//!
//! None of this is stored. After a restart, each srun asks again.

use std::collections::BTreeMap;
use std::sync::Arc;

use slalom_model::{Attempt, Fault, JobId, Refusal, RetryKey};

use super::draft::draft_steps;
use super::{Obstacle, StepRequest};
use crate::cluster::ClusterView;
use crate::jobs::fingerprint;

pub(super) struct WaitingStep {
    pub retry_key: RetryKey,
    /// Of the first part's job, when the step was asked for.
    pub attempt: Attempt,
    pub parts: Vec<StepRequest>,
}

/// Counts the steps as they arrive.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Arrival(u64);

/// A hash of all that decides whether there is room for a step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LineKey(u64);

impl LineKey {
    fn of(parts: &[StepRequest]) -> Self {
        let mut needs = Vec::new();
        for StepRequest { job, spec, .. } in parts {
            let flags = (spec.exact, spec.overlap, spec.without_gres);
            needs.push((
                job,
                spec.kind,
                &spec.resources,
                spec.relative,
                spec.parent,
                flags,
            ));
        }
        Self(fingerprint(needs))
    }
}

#[derive(Default)]
struct Line {
    steps: BTreeMap<Arrival, Arc<WaitingStep>>,
    /// What was in the way when the first was last tried.
    obstacle: String,
}

impl Line {
    fn first(&self) -> Option<(Arrival, Arc<WaitingStep>)> {
        let (arrival, step) = self.steps.first_key_value()?;
        Some((*arrival, step.clone()))
    }
}

#[derive(Clone, Copy)]
struct Position {
    leader: JobId,
    line: LineKey,
    arrival: Arrival,
}

/// Jobs go by their leader's id. No line is empty, and no job is without a line.
#[derive(Default)]
pub(crate) struct WaitingSteps {
    lines_by_job: BTreeMap<JobId, BTreeMap<LineKey, Line>>,
    positions: BTreeMap<RetryKey, Position>,
    last_arrival: Arrival,
    /// The inventory's revision when the lines were last tried.
    node_revision: u64,
}

impl WaitingSteps {
    pub(super) fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// Every job that has waiting steps, if a node has changed since the last call, and otherwise
    /// none. A node may go down or come back without any change to the records of its jobs.
    pub(super) fn jobs_to_retry_for_nodes(&mut self, node_revision: u64) -> Vec<JobId> {
        if std::mem::replace(&mut self.node_revision, node_revision) == node_revision {
            return Vec::new();
        }
        self.lines_by_job.keys().copied().collect()
    }

    /// What holds back the line that such a request would join, if there is one.
    pub(super) fn obstacle_for(&self, leader: JobId, parts: &[StepRequest]) -> Option<&str> {
        let line = self.lines_by_job.get(&leader)?.get(&LineKey::of(parts))?;
        Some(&line.obstacle)
    }

    /// Puts a step at the end of its line, unless it is in that line already. At most `limit` steps
    /// wait in one job.
    pub(super) fn push(
        &mut self,
        leader: JobId,
        step: WaitingStep,
        obstacle: &str,
        limit: u32,
    ) -> Result<(), Refusal> {
        let key = LineKey::of(&step.parts);
        if let Some(known) = self.positions.get(&step.retry_key) {
            if known.leader != leader || known.line != key {
                return Err(Fault::INVALID_VALUE.because("another step waits under that retry key"));
            }
            return Ok(());
        }
        let lines = self.lines_by_job.get(&leader).into_iter().flatten();
        if lines.map(|(_, line)| line.steps.len()).sum::<usize>() >= limit as usize {
            return Err(Fault::STEP_LIMIT.because(format!("MaxStepCount is {limit}")));
        }

        self.last_arrival.0 += 1;
        let position = Position {
            leader,
            line: key,
            arrival: self.last_arrival,
        };
        self.positions.insert(step.retry_key, position);
        let lines = self.lines_by_job.entry(leader).or_default();
        let line = lines.entry(key).or_default();
        line.steps.insert(position.arrival, step.into());
        obstacle.clone_into(&mut line.obstacle);
        Ok(())
    }

    /// Gives the step that is then first in the same line.
    pub(super) fn remove(&mut self, retry_key: RetryKey) -> Option<(Arrival, Arc<WaitingStep>)> {
        let position = self.positions.remove(&retry_key)?;
        let lines = self.lines_by_job.get_mut(&position.leader)?;
        let line = lines.get_mut(&position.line)?;
        line.steps.remove(&position.arrival);
        let first = line.first();
        if first.is_none() {
            lines.remove(&position.line);
        }
        if lines.is_empty() {
            self.lines_by_job.remove(&position.leader);
        }
        first
    }

    pub(super) fn first_of_each_line(&self, leader: JobId) -> BTreeMap<Arrival, Arc<WaitingStep>> {
        let lines = self.lines_by_job.get(&leader).into_iter().flatten();
        lines.filter_map(|(_, line)| line.first()).collect()
    }

    /// A waiting step that could start, or never will. After a batch there must be none.
    pub fn find_overlooked(&self, cluster: &ClusterView) -> Option<RetryKey> {
        for line in self.lines_by_job.values().flat_map(BTreeMap::values) {
            for step in line.steps.values() {
                let draft = draft_steps(cluster, &step.parts, step.retry_key);
                if !matches!(draft, Err(Obstacle::Busy(_))) {
                    return Some(step.retry_key);
                }
            }
        }
        None
    }

    /// For the line of this step.
    pub(super) fn set_obstacle(&mut self, retry_key: RetryKey, obstacle: String) {
        if let Some(position) = self.positions.get(&retry_key)
            && let Some(lines) = self.lines_by_job.get_mut(&position.leader)
            && let Some(line) = lines.get_mut(&position.line)
        {
            line.obstacle = obstacle;
        }
    }
}
