//! The log's lines about jobs and nodes. Each names its subject as `job=` or `node=`.

use std::collections::HashMap;
use std::mem::take;

use slalom_model::{Changes, Ending, Job, Service, Shared};
use slalom_scheduler::{Activity, Snapshot};
use tracing::{Level, field, info, warn};

#[derive(Default)]
pub(super) struct Journal {
    /// Nobody rotates a personal cluster's log, so it has jobs only when asked for more.
    is_personal: bool,
    /// What was last logged of each node that is out of service.
    reasons: HashMap<String, String>,
    activity: Activity,
    finished: Vec<Shared<Job>>,
    nodes: Vec<(String, Shared<Service>)>,
}

impl Journal {
    pub fn new(snapshot: &Snapshot, is_personal: bool) -> Self {
        let reasons = snapshot
            .nodes()
            .filter_map(|node| Some((node.spec.name.clone(), node.service.reason.clone()?.text)));
        Self {
            is_personal,
            reasons: reasons.collect(),
            ..Self::default()
        }
    }

    pub fn note(&mut self, activity: Activity, changes: &Changes) {
        self.nodes.clone_from(&changes.nodes);
        if !self.is_personal || tracing::enabled!(Level::DEBUG) {
            self.activity = activity;
            self.finished.clone_from(&changes.finished);
        }
    }

    /// Text that users chose is written quoted and escaped, so it cannot pass for a line or a field.
    pub fn write(&mut self) {
        let Activity {
            submitted, started, ..
        } = take(&mut self.activity);
        for job in submitted {
            let (user, name, partition) =
                (&job.owner.user, &job.spec.name, job.partitions().join(","));
            info!(job = %job.label(), user, name, partition, account = job.admitted.account, "submitted");
        }
        for job in started {
            let Some(given) = job.allocation() else {
                continue;
            };
            let cpus: u32 = given.nodes.iter().map(|share| share.cpus.len()).sum();
            info!(job = %job.label(), nodes = given.node_list(), cpus, partition = given.partition, "started");
        }
        for job in self.finished.drain(..) {
            let Some(outcome) = job.outcome() else {
                continue;
            };
            let by = if let Ending::Cancelled { by } = outcome.ending {
                by
            } else {
                None
            };
            let (state, exit) = (field::display(job.phase()), field::display(outcome.exit));
            let seconds = job.elapsed_seconds(outcome.at);
            info!(job = %job.label(), state, exit, seconds, by, why = outcome.explanation, "ended");
        }
        for (node, service) in self.nodes.drain(..) {
            match &service.reason {
                Some(reason) if self.reasons.get(&node) != Some(&reason.text) => {
                    warn!(
                        node,
                        reason = reason.text,
                        by = reason.uid,
                        "out of service"
                    );
                    self.reasons.insert(node, reason.text.clone());
                }
                None if self.reasons.remove(&node).is_some() => info!(node, "back in service"),
                _ => {}
            }
        }
    }
}
