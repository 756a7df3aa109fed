//! Turns the scheduler's orders into frames for agents, adding to each launch what the store holds for it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use slalom_model::{Bytes, CONTROLLER_PLACE, Digest, Order, StepId, StepKey};
use slalom_wire::{Launch, ToAgent, Work, frame};

use crate::engine::Engine;

impl Engine {
    /// An order for a node that is not connected is dropped: its agent's report will bring it up again.
    pub(crate) fn deliver(&mut self, orders: Vec<(String, Order)>) {
        let mut frames: HashMap<String, Vec<u8>> = HashMap::new();
        // Jobs that start together often have the same script and environment.
        let mut scripts = HashMap::new();
        // A step's nodes follow one another, and are all sent the same.
        let (mut launched, mut launch_frame) = (None, Vec::new());
        for (node, order) in orders {
            if !self.agents.contains_key(&node) {
                if let Some(own_hooks) = self.own_hooks.as_ref().filter(|_| node == CONTROLLER_PLACE) {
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
                    Ok(Some(launch)) => frame::append(&mut launch_frame, &ToAgent::Launch(Box::new(launch))),
                    Ok(None) => {}
                    Err(error) => tracing::error!(step = %key, "cannot read what to launch: {error:#}"),
                }
            }
            if !launch_frame.is_empty() {
                frames.entry(node).or_default().extend_from_slice(&launch_frame);
            }
        }
        for (node, bytes) in frames {
            if self.agents.get(&node).is_some_and(|agent| !agent.send(bytes)) {
                self.agents.remove(&node);
                self.scheduler.node_disconnected(&node);
            }
        }
    }

    /// `None` if the step has been told to end in the same batch: the agent then answers that order alone.
    fn launch(&self, key: StepKey, scripts: &mut HashMap<[Digest; 2], Work>) -> anyhow::Result<Option<Launch>> {
        let (view, reader) = (self.scheduler.view(), &self.store.reader);
        let Some((job, step)) = view.job(key.attempt.job).zip(view.step(key).filter(|step| step.ending.is_none()))
        else {
            return Ok(None);
        };
        let components = view.components(&job);
        if let StepId::Hook(hook) = key.step {
            let hooks = &self.config.policy.hooks;
            let (patterns, timeout_seconds) = (hooks.patterns(hook).to_vec(), hooks.timeout_seconds(hook));
            return Ok(Some(Launch {
                job,
                step: step.clone(),
                work: Work::Hook { hook, patterns, timeout_seconds },
                components,
            }));
        }
        let work = match (step.instructions, job.spec.batch()) {
            (Some(digest), _) => Work::Tasks { instructions: Bytes(reader.content(digest)?) },
            (None, Some(batch)) => match scripts.entry([batch.script, batch.context]) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(unknown) => {
                    let (script, context) = (reader.content(batch.script)?, reader.content(batch.context)?);
                    unknown
                        .insert(Work::Script { script: Bytes(script), context: frame::from_bytes(&context)? })
                        .clone()
                }
            },
            (None, None) => return Ok(None),
        };
        Ok(Some(Launch { job, step: step.clone(), work, components }))
    }
}
