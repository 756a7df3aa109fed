//! Rules about jobs and their steps.

use slalom_model::{Job, JobState, NodeShare};

use super::Check;
use crate::{Scheduler, Snapshot};

pub(super) fn check(scheduler: &Scheduler) -> Check {
    let records = &scheduler.records;
    for job in records.jobs.values() {
        check_steps(records, job)?;
        check_leader(records, job)?;
        check_held_nodes(records, job)?;
        ensure!(
            !job.is_pending() || scheduler.reviewed(job.clone()).is(job),
            "job {} was not told that its reason to wait has changed",
            job.label()
        );
    }
    for id in &scheduler.index.displaced {
        let can_resume = crate::jobs::ready_to_resume(&scheduler.cluster(), *id).is_some();
        ensure!(!can_resume, "job {id} is suspended for nobody");
    }
    for step in records.steps.all() {
        let job = records.jobs.get(&step.key.attempt.job);
        let has_job = job.is_some_and(|job| job.current_attempt() == step.key.attempt);
        ensure!(has_job, "step {} has no job", step.key);
    }
    let overlooked = scheduler
        .waiting_steps
        .find_overlooked(&scheduler.cluster());
    ensure!(
        overlooked.is_none(),
        "the step of {overlooked:?} waits for nothing"
    );
    Ok(())
}

fn check_steps(records: &Snapshot, job: &Job) -> Check {
    let attempt = job.current_attempt();
    let mut steps = records.steps_of(attempt).chain(records.hooks_of(attempt));
    let has_steps = steps.next().is_some();
    match job.state {
        JobState::Pending { .. } | JobState::Ended { .. } => {
            ensure!(!has_steps, "job {} has steps but does not run", job.id);
        }
        JobState::Running { .. } if !job.runs_script() => {}
        JobState::Running { .. } | JobState::Completing { .. } => {
            ensure!(has_steps, "nothing will ever end job {}", job.id);
        }
    }
    Ok(())
}

/// No component waits while its leader runs, and none runs while its leader does not.
fn check_leader(records: &Snapshot, job: &Job) -> Check {
    let is_running = |job: &Job| matches!(job.state, JobState::Running { .. });
    let leader = records.jobs.get(&job.leader());
    let has_parted = if leader.is_some_and(|leader| is_running(leader)) {
        job.is_pending()
    } else {
        is_running(job)
    };
    ensure!(!has_parted, "job {} has parted from its leader", job.id);
    Ok(())
}

/// A completing job holds exactly the nodes on which something of it still runs. Any other job holds
/// all of its allocation, and of the nodes that have left that, only such ones.
fn check_held_nodes(records: &Snapshot, job: &Job) -> Check {
    let holds_the_right_nodes = match &job.state {
        JobState::Completing { run, .. } => {
            let held = run.held_shares().map(|share| &share.node);
            held.eq(&records.busy_nodes(job))
        }
        _ => job.run().is_none_or(|run| run.released_nodes.is_empty()),
    };
    let is_busy = |share: &NodeShare| {
        let steps = records.hooks_and_steps_of(job.current_attempt());
        let mut parts = steps.flat_map(|step| step.running_parts());
        parts.any(|part| part.share.node == share.node)
    };
    let leaves_only_busy_nodes = job
        .run()
        .is_none_or(|run| run.leaving_shares().all(is_busy));
    ensure!(
        holds_the_right_nodes && leaves_only_busy_nodes,
        "job {} holds too few nodes or too many",
        job.id
    );
    Ok(())
}
