//! Makes the records for the parts of one srun's step. It changes nothing, so all parts can be
//! drafted before any is started.

use std::borrow::Cow;

use slalom_model::{
    Fault, Job, JobState, NodeRange, Refusal, RetryKey, Run, Shared, Step, StepId, StepKey,
    StepKind, StepNode, StepSpec, World,
};

use super::layout::lay_out;
use super::{Obstacle, StepRequest};
use crate::cluster::ClusterView;

/// One record for each part.
pub(super) fn draft_steps(
    cluster: &ClusterView,
    parts: &[StepRequest],
    retry_key: RetryKey,
) -> Result<Vec<Step>, Obstacle> {
    let mut steps = Vec::new();
    for (position, part) in parts.iter().enumerate() {
        let step = draft_part(cluster, part, &steps, &parts[position + 1..])?;
        steps.push(step);
    }
    steps[0].retry_key = Some(retry_key);
    if steps.len() > 1 {
        let world = Shared::new(World::of(&steps));
        for step in &mut steps {
            step.world = Some(world.clone());
        }
    }
    Ok(steps)
}

fn draft_part(
    cluster: &ClusterView,
    part: &StepRequest,
    earlier: &[Step],
    later: &[StepRequest],
) -> Result<Step, Obstacle> {
    let Some(job) = cluster.records.jobs.get(&part.job) else {
        return Err(Obstacle::Refused(Fault::INVALID_JOB.into()));
    };
    let run = run_that_takes_steps(job)?;
    let siblings = Siblings {
        earlier: earlier
            .iter()
            .filter(|step| step.key.attempt.job == job.id)
            .collect(),
        later: later
            .iter()
            .filter(|other| other.job == job.id)
            .map(|other| &other.spec)
            .collect(),
    };
    let key = StepKey {
        attempt: job.current_attempt(),
        step: next_id(cluster, job, run, part.spec.kind, siblings.earlier.len())?,
    };
    let spec = siblings.keep_apart(&part.spec, run.allocation.nodes.len())?;

    let mut step = Step {
        spec: Some(Box::new(part.spec.clone())),
        instructions: Some(part.instructions),
        ..Step::new(key, Vec::new(), cluster.now)
    };
    if spec.kind == StepKind::Interactive {
        check_interactive(run, earlier.is_empty() && later.is_empty())?;
        let first_node = run.allocation.nodes.first();
        step.nodes.extend(first_node.map(StepNode::single_task));
    } else {
        let layout = lay_out(cluster, job, &run.allocation.nodes, &spec)?;
        step.nodes = layout.nodes;
        step.distribution = layout.distribution;
        // Listings and SLURM_DISTRIBUTION show what `CR_Pack_Nodes` has done.
        if let Some(recorded) = &mut step.spec
            && cluster.policy.packs_nodes
            && recorded.resources.may_be_block()
        {
            recorded.resources.packs_nodes.get_or_insert(true);
        }
    }

    // Ranks count on from one part to the next.
    let first_rank: u32 = earlier.iter().map(Step::world_size).sum();
    if first_rank > 0 {
        for node in &mut step.nodes {
            node.ranks = node.ranks.iter().map(|rank| rank + first_rank).collect();
        }
    }
    Ok(step)
}

fn run_that_takes_steps(job: &Job) -> Result<&Run, Obstacle> {
    match &job.state {
        JobState::Pending { .. } => Err(Obstacle::Refused(Fault::JOB_PENDING.into())),
        JobState::Running { run } if run.suspended_since.is_some() => {
            Err(Obstacle::Busy("the job is suspended".to_owned()))
        }
        JobState::Running { run } => Ok(run),
        JobState::Completing { .. } | JobState::Ended { .. } => {
            Err(Obstacle::Refused(Fault::ALREADY_DONE.into()))
        }
    }
}

/// `drafted` is how many earlier parts of the same step are in this job.
fn next_id(
    cluster: &ClusterView,
    job: &Job,
    run: &Run,
    kind: StepKind,
    drafted: usize,
) -> Result<StepId, Refusal> {
    let started = if kind == StepKind::Broadcast {
        run.broadcasts_started
    } else {
        // A job's components count their steps together, so a step has the same number in each.
        let components = cluster.records.components(job);
        let runs = components.iter().filter_map(|component| component.run());
        runs.map(|run| run.steps_started)
            .max()
            .unwrap_or(run.steps_started)
    };
    let number = started + drafted as u32;
    let limit = cluster.policy.max_step_count;
    if number >= limit {
        return Err(Fault::STEP_LIMIT.because(format!("MaxStepCount is {limit}")));
    }
    match kind {
        StepKind::Tasks => Ok(StepId::Numbered(number)),
        StepKind::Broadcast => Ok(StepId::Broadcast(number)),
        StepKind::Interactive => Ok(StepId::Interactive),
        StepKind::Batch | StepKind::Hook(_) => {
            Err(Fault::INVALID_VALUE.because("only the scheduler starts that kind of step"))
        }
    }
}

fn check_interactive(run: &Run, is_only_part: bool) -> Result<(), Refusal> {
    if !is_only_part {
        return Err(Fault::DISABLED.because("an interactive step has only one part"));
    }
    if run.has_started_interactive_step {
        return Err(Fault::DISABLED
            .because("a job has one interactive step; `srun --overlap --pty` opens more shells"));
    }
    Ok(())
}

/// The other parts of a heterogeneous step that are in the same job as one part.
struct Siblings<'a> {
    earlier: Vec<&'a Step>,
    later: Vec<&'a StepSpec>,
}

impl Siblings<'_> {
    /// Parts in one job have nodes of their own. This narrows a part's request, so that it avoids
    /// the nodes of the earlier parts and leaves enough for the later ones.
    fn keep_apart<'a>(
        &self,
        spec: &'a StepSpec,
        job_nodes: usize,
    ) -> Result<Cow<'a, StepSpec>, Refusal> {
        if self.earlier.is_empty() && self.later.is_empty() {
            return Ok(Cow::Borrowed(spec));
        }
        let mut avoided = Vec::new();
        for step in &self.earlier {
            avoided.extend(step.nodes.iter().map(|node| node.share.node.clone()));
        }
        let mut most_nodes = job_nodes.saturating_sub(avoided.len());
        for later in &self.later {
            avoided.extend(later.resources.required_nodes.iter());
            most_nodes = most_nodes.saturating_sub(later.fewest_nodes());
        }
        let required = &spec.resources.required_nodes;
        if most_nodes < spec.fewest_nodes() || required.iter().any(|name| avoided.contains(&name)) {
            return Err(Fault::NODE_CONFIGURATION.because(
                "in an ordinary job, each part of a heterogeneous step needs nodes of its own",
            ));
        }

        let mut narrowed = spec.clone();
        let resources = &mut narrowed.resources;
        resources.excluded_nodes = resources.excluded_nodes.iter().chain(avoided).collect();
        if required.is_empty() {
            let range = resources.nodes.get_or_insert(NodeRange {
                min: 1,
                max: u32::MAX,
            });
            range.max = range.max.min(most_nodes as u32);
        }
        Ok(Cow::Owned(narrowed))
    }
}
