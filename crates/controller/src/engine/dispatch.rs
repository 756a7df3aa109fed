//! Turns the scheduler's orders into frames for agents, adding to each launch what the store holds for it.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use slalom_model::{
    Batch, Bytes, CONTROLLER_PLACE, Digest, Hook, IndexSet, Job, JobState, Order, Shared, Step,
    StepId, StepKey, StepNode,
};
use slalom_protocol::{Launch, ToAgent, Work, frame};

use crate::engine::Engine;

/// Why a launch could not be put together.
enum LaunchError {
    /// Trying again would not help.
    Lost(String),
    Unreadable(slalom_store::Error),
}

impl Engine {
    /// An order for a node that is not connected is dropped: its agent's report will bring it up again.
    pub(crate) fn deliver(&mut self, orders: Vec<(String, Order)>) {
        let orders = self.owners.sift(self.scheduler.view(), orders);
        let mut frames: HashMap<String, Vec<u8>> = HashMap::new();
        // Jobs that start together often have the same script and environment.
        let mut scripts = HashMap::new();
        // A step's nodes follow one another, and are all sent the same.
        let (mut launched, mut launch_frame) = (None, Vec::new());
        // Each with the nodes that go without the step.
        let mut failures: BTreeMap<StepKey, (LaunchError, Vec<String>)> = BTreeMap::new();
        for (node, order) in orders {
            if !self.agents.contains_key(&node) {
                if let Some(own_hooks) =
                    self.own_hooks.as_ref().filter(|_| node == CONTROLLER_PLACE)
                {
                    let _ = own_hooks.send(order);
                }
                continue;
            }
            let Order::Launch(key) = order else {
                frame::append(frames.entry(node).or_default(), &ToAgent::Order(order));
                continue;
            };
            if launched.replace(key) != Some(key) {
                launch_frame.clear();
                match self.launch(key, &mut scripts) {
                    Ok(Some(launch)) => {
                        frame::append(&mut launch_frame, &ToAgent::Launch(Box::new(launch)))
                    }
                    Ok(None) => {}
                    Err(error) => {
                        failures.entry(key).or_insert((error, Vec::new()));
                    }
                }
            }
            if !launch_frame.is_empty() {
                frames
                    .entry(node)
                    .or_default()
                    .extend_from_slice(&launch_frame);
            } else if let Some((_, nodes)) = failures.get_mut(&key) {
                nodes.push(node);
            }
        }
        for (node, bytes) in frames {
            if self
                .agents
                .get(&node)
                .is_some_and(|agent| !agent.send(bytes))
            {
                self.cut_off(&node);
            }
        }
        for (key, (error, nodes)) in failures {
            self.fail_launch(key, &error, &nodes);
        }
    }

    /// The agent connects again, and its report brings up what it has missed.
    fn cut_off(&mut self, node: &str) {
        self.agents.remove(node);
        self.scheduler.node_disconnected(node);
    }

    /// No agent will ever report on a step that it was not sent, so the scheduler is told here.
    fn fail_launch(&mut self, key: StepKey, error: &LaunchError, nodes: &[String]) {
        let cause = match error {
            LaunchError::Lost(cause) => cause.clone(),
            LaunchError::Unreadable(error) => {
                format!("the controller cannot read its store: {error}")
            }
        };
        tracing::error!(job = %key.attempt.job, "cannot launch step {key}: {cause}");
        for node in nodes {
            match error {
                LaunchError::Lost(_) => self.scheduler.launch_failed(node, key, &cause, false),
                // The next leader, or this one with a new connection, launches it.
                LaunchError::Unreadable(error) if error.ends_term() => self.cut_off(node),
                LaunchError::Unreadable(_) => self.scheduler.launch_failed(node, key, &cause, true),
            }
        }
    }

    /// `what` names it for the job's owner.
    fn stored(&self, digest: Digest, what: &str) -> Result<Vec<u8>, LaunchError> {
        let content = self
            .store
            .reader
            .content_if_kept(digest)
            .map_err(LaunchError::Unreadable)?;
        content.ok_or_else(|| {
            LaunchError::Lost(format!("its {what} is missing from the controller's store"))
        })
    }

    fn script_work(&self, batch: &Batch) -> Result<Work, LaunchError> {
        let script = Bytes(self.stored(batch.script, "script")?);
        let context =
            frame::from_bytes(&self.stored(batch.context, "environment")?).map_err(|error| {
                LaunchError::Lost(format!(
                    "its environment is damaged in the controller's store: {error}"
                ))
            })?;
        Ok(Work::Script { script, context })
    }

    /// `None` if the step has been told to end in the same batch: the agent then answers that order alone.
    fn launch(
        &self,
        key: StepKey,
        scripts: &mut HashMap<[Digest; 2], Work>,
    ) -> Result<Option<Launch>, LaunchError> {
        let view = self.scheduler.view();
        let Some((job, step)) = view
            .job(key.attempt.job)
            .zip(view.step(key).filter(|step| step.ending.is_none()))
        else {
            return Ok(None);
        };
        let components = view.components(&job);
        if let StepId::Hook(hook) = key.step {
            let (job, step) = match hook {
                Hook::Epilog => without_progress(job, step),
                _ => (job, step.clone()),
            };
            let hooks = &self.config.policy.hooks;
            let (patterns, timeout_seconds) =
                (hooks.patterns(hook).to_vec(), hooks.timeout_seconds(hook));
            return Ok(Some(Launch {
                job,
                step,
                work: Work::Hook {
                    hook,
                    patterns,
                    timeout_seconds,
                },
                components,
                account: None,
            }));
        }
        let work = match (step.instructions, job.spec.batch()) {
            (Some(digest), _) => Work::Tasks {
                instructions: Bytes(self.stored(digest, "command")?),
            },
            (None, Some(batch)) => match scripts.entry([batch.script, batch.context]) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(unknown) => unknown.insert(self.script_work(batch)?).clone(),
            },
            (None, None) => {
                return Err(LaunchError::Lost("its record names nothing to run".into()));
            }
        };
        let account = if self.config.policy.launching.nodes_look_up_users {
            None
        } else {
            self.owners.account_of(&job.owner)
        };
        Ok(Some(Launch {
            job,
            step: step.clone(),
            work,
            components,
            account,
        }))
    }
}

/// An Epilog's job and step, as if it were starting on all the nodes at once.
///
/// Which nodes have finished, and in what order, does not encode as runs. Sent to each node, it would cost the square
/// of their number.
fn without_progress(mut job: Shared<Job>, step: &Shared<Step>) -> (Shared<Job>, Shared<Step>) {
    let mut step = step.clone();
    if let JobState::Completing { run, .. } = &mut job.edit().state {
        run.released_nodes = IndexSet::default();
        let shares = run.allocation.nodes.iter().cloned();
        step.edit().nodes = shares
            .map(|share| StepNode {
                share,
                ranks: IndexSet::default(),
                end: None,
            })
            .collect();
    }
    (job, step)
}
