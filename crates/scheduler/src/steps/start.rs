//! Starts what one srun asks for: a step, or all the parts of a heterogeneous step or none.

use slalom_model::{
    COMPONENTS_LIMIT, Digest, Distribution, Fault, IndexSet, Job, JobId, JobState, NodeRange,
    NodeShare, Refusal, RetryKey, Run, Step, StepId, StepKey, StepNode, StepSpec, World,
};

use crate::{Caller, Operation, Scheduler, authorize};

#[derive(Clone)]
pub struct StepRequest {
    pub job: JobId,
    pub spec: StepSpec,
    pub instructions: Digest,
}

pub enum StepStart {
    /// With the first part.
    Started(StepKey),
    /// With a sentence that names what is in the way. Ask again when the job or its steps change.
    Waits(String),
}

impl Scheduler {
    /// The parts are in one job, or in components of one.
    pub fn run_step(
        &mut self,
        caller: &Caller,
        parts: &[StepRequest],
        retry_key: RetryKey,
    ) -> Result<StepStart, Refusal> {
        let jobs = parts.iter().map(|part| {
            self.view
                .jobs
                .get(&part.job)
                .cloned()
                .ok_or(Fault::INVALID_JOB)
        });
        let jobs: Vec<_> = jobs.collect::<Result<_, _>>()?;
        jobs.iter()
            .try_for_each(|job| authorize(caller, Operation::UseJob(job)))?;
        if !(1..=COMPONENTS_LIMIT).contains(&jobs.len())
            || jobs.iter().any(|job| job.leader() != jobs[0].leader())
        {
            return Err(Fault::INVALID_VALUE.because(format!(
                "a step has up to {COMPONENTS_LIMIT} parts, in one job"
            )));
        }
        let attempt = jobs[0].current_attempt();
        // One that ended in an earlier batch is the driver's to find, in the store.
        let mut known = self.view.steps_of(attempt).chain(self.batch.steps.values());
        if let Some(step) =
            known.find(|step| step.retry_key == Some(retry_key) && step.key.attempt == attempt)
        {
            return Ok(StepStart::Started(step.key));
        }
        drop(known);
        let mut steps: Vec<Step> = Vec::new();
        for (position, (job, part)) in jobs.iter().zip(parts).enumerate() {
            match self.draft_step(job, part, &steps, &parts[position + 1..])? {
                Ok(step) => steps.push(step),
                Err(sentence) => return Ok(StepStart::Waits(sentence)),
            }
        }
        let (first, world) = (
            steps[0].key,
            (steps.len() > 1).then(|| World::of(&steps).into()),
        );
        steps[0].retry_key = Some(retry_key);
        for step in steps {
            let mut job = self.view.jobs[&step.key.attempt.job].clone();
            match (&mut job.edit().state, step.key.step) {
                (JobState::Running { run }, StepId::Broadcast(number)) => {
                    run.broadcasts_started = number + 1
                }
                (JobState::Running { run }, StepId::Numbered(number)) => {
                    run.steps_started = number + 1
                }
                (JobState::Running { run }, StepId::Interactive) => {
                    run.has_started_interactive_step = true
                }
                _ => {}
            }
            self.put(job);
            self.launch(Step {
                world: world.clone(),
                ..step
            });
        }
        Ok(StepStart::Started(first))
    }

    /// The inner error says what the step must wait for.
    fn draft_step(
        &self,
        job: &Job,
        part: &StepRequest,
        earlier: &[Step],
        later: &[StepRequest],
    ) -> Result<Result<Step, String>, Refusal> {
        let run = match &job.state {
            JobState::Pending { .. } => return Err(Fault::JOB_PENDING.into()),
            JobState::Running { run } if run.suspended_since.is_some() => {
                return Ok(Err("the job is suspended".into()));
            }
            JobState::Running { run } => run,
            JobState::Completing { .. } | JobState::Ended { .. } => {
                return Err(Fault::ALREADY_DONE.into());
            }
        };
        let beside: Vec<&Step> = earlier
            .iter()
            .filter(|step| step.key.attempt.job == job.id)
            .collect();
        // The components count their steps together, so that a step has the same number in each.
        let started = self
            .view
            .components(job)
            .iter()
            .filter_map(|other| Some(other.run()?.steps_started))
            .max();
        let started = if part.spec.is_broadcast {
            run.broadcasts_started
        } else {
            started.unwrap_or(run.steps_started)
        };
        let number = started + beside.len() as u32;
        if number >= self.policy.max_step_count {
            return Err(Fault::STEP_LIMIT
                .because(format!("MaxStepCount is {}", self.policy.max_step_count)));
        }
        let to_come: Vec<&StepSpec> = later
            .iter()
            .filter(|other| other.job == job.id)
            .map(|other| &other.spec)
            .collect();
        let apart = keep_apart(&part.spec, &beside, &to_come, run.allocation.nodes.len())?;
        let layout = match part.spec.is_interactive {
            true if !(earlier.is_empty() && later.is_empty()) => {
                return Err(Fault::DISABLED.because("an interactive step has only one part"));
            }
            true => Ok(interactive_layout(run)?),
            false => self.lay_out(job, run, apart.as_ref().unwrap_or(&part.spec))?,
        };
        let (mut nodes, distribution) = match layout {
            Ok(layout) => layout,
            Err(sentence) => return Ok(Err(sentence)),
        };
        let first_rank: u32 = earlier.iter().map(Step::world_size).sum();
        for node in nodes.iter_mut().filter(|_| first_rank > 0) {
            node.ranks = node.ranks.iter().map(|rank| rank + first_rank).collect();
        }
        let step = match part.spec {
            StepSpec {
                is_interactive: true,
                ..
            } => StepId::Interactive,
            StepSpec {
                is_broadcast: true, ..
            } => StepId::Broadcast(number),
            _ => StepId::Numbered(number),
        };
        Ok(Ok(Step {
            key: StepKey {
                attempt: job.current_attempt(),
                step,
            },
            spec: Some(Box::new(part.spec.clone())),
            nodes,
            distribution,
            started_at: self.now,
            ending: None,
            outcome: None,
            instructions: Some(part.instructions),
            retry_key: None,
            world: None,
            suspended_since: None,
            suspended_seconds: 0,
            missed_signals: Vec::new(),
        }))
    }
}

fn interactive_layout(run: &Run) -> Result<(Vec<StepNode>, Distribution), Refusal> {
    if run.has_started_interactive_step {
        return Err(Fault::DISABLED
            .because("a job has one interactive step; `srun --overlap --pty` opens more shells"));
    }
    let whole = |share: &NodeShare| NodeShare {
        tasks: 1,
        ..share.clone()
    };
    let first = run.allocation.nodes.iter().take(1);
    let nodes = first.map(|share| StepNode {
        share: whole(share),
        ranks: IndexSet::below(1),
        end: None,
    });
    Ok((nodes.collect(), Distribution::Block))
}

/// Parts in the same job have nodes of their own, so each leaves some for those to come. `None` if it is alone there.
fn keep_apart(
    spec: &StepSpec,
    beside: &[&Step],
    to_come: &[&StepSpec],
    nodes: usize,
) -> Result<Option<StepSpec>, Refusal> {
    if beside.is_empty() && to_come.is_empty() {
        return Ok(None);
    }
    let least = |spec: &StepSpec| {
        let named = spec
            .resources
            .required_nodes
            .iter()
            .collect::<std::collections::BTreeSet<_>>()
            .len();
        spec.resources
            .nodes
            .map_or(named, |range| range.min as usize)
            .max(1)
    };
    let taken: Vec<String> = beside
        .iter()
        .flat_map(|step| &step.nodes)
        .map(|node| node.share.node.clone())
        .collect();
    let most =
        nodes.saturating_sub(taken.len() + to_come.iter().map(|other| least(other)).sum::<usize>());
    let mut spec = spec.clone();
    let named_later = to_come
        .iter()
        .flat_map(|other| other.resources.required_nodes.clone());
    let others: Vec<String> = taken.into_iter().chain(named_later).collect();
    if most < least(&spec)
        || spec
            .resources
            .required_nodes
            .iter()
            .any(|name| others.contains(name))
    {
        let cause = "in an ordinary job, each part of a heterogeneous step needs nodes of its own";
        return Err(Fault::NODE_CONFIGURATION.because(cause));
    }
    let own = &mut spec.resources;
    own.excluded_nodes.extend(others);
    if own.required_nodes.is_empty() {
        let NodeRange { min, max } = own.nodes.unwrap_or(NodeRange {
            min: 1,
            max: u32::MAX,
        });
        own.nodes = Some(NodeRange {
            min,
            max: max.min(most as u32),
        });
    }
    Ok(Some(spec))
}
