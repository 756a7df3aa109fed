//! Turns the scheduler's orders into frames for agents, adding to each launch what the store holds for it.

use std::collections::HashMap;

use slalom_model::{Bytes, CONTROLLER_PLACE, Digest, Order, StepId, StepKey};
use slalom_wire::{Launch, ToAgent, Work, frame};

use crate::engine::Engine;

impl Engine {
    /// An order for a node that is not connected is dropped: its agent's report will bring it up again.
    pub(crate) fn deliver(&mut self, orders: Vec<(String, Order)>) {
        let mut frames: HashMap<String, Vec<u8>> = HashMap::new();
        // An array's tasks follow one another, with the same script and environment.
        let mut last = None;
        for (node, order) in orders {
            if !self.agents.contains_key(&node) {
                if let Some(own_hooks) = self.own_hooks.as_ref().filter(|_| node == CONTROLLER_PLACE) {
                    let _ = own_hooks.send(order);
                }
                continue;
            }
            let message = match order {
                Order::Launch(key) => match self.launch(key, &mut last) {
                    Ok(Some(launch)) => ToAgent::Launch(Box::new(launch)),
                    Ok(None) => continue,
                    Err(error) => {
                        tracing::error!(step = %key, "cannot read what to launch: {error:#}");
                        continue;
                    }
                },
                order => ToAgent::Order(order),
            };
            frame::append(frames.entry(node).or_default(), &message);
        }
        for (node, bytes) in frames {
            if self.agents.get(&node).is_some_and(|agent| !agent.send(bytes)) {
                self.agents.remove(&node);
                self.scheduler.node_disconnected(&node);
            }
        }
    }

    /// `None` if the step has been told to end in the same batch: the agent then answers that order alone.
    fn launch(&self, key: StepKey, last: &mut Option<([Digest; 2], Work)>) -> anyhow::Result<Option<Launch>> {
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
            (None, Some(batch)) => match last {
                Some((digests, work)) if *digests == [batch.script, batch.context] => work.clone(),
                _ => {
                    let (script, context) =
                        (Bytes(reader.content(batch.script)?), frame::from_bytes(&reader.content(batch.context)?)?);
                    last.insert(([batch.script, batch.context], Work::Script { script, context })).1.clone()
                }
            },
            (None, None) => return Ok(None),
        };
        Ok(Some(Launch { job, step: step.clone(), work, components }))
    }
}
