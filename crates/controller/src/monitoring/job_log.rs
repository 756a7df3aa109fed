//! The log's lines about jobs and nodes. Each names its subject as `job=` or `node=`.
//!
//! They are noted when a batch has been saved, and written only after its answers and orders have
//! gone.

use std::collections::HashMap;
use std::mem::take;

use slalom_model::{Changes, Ending, Job, Service, Shared};
use slalom_scheduler::{Activity, Snapshot};
use tracing::{Level, field, info, warn};

#[derive(Default)]
pub(super) struct JobLog {
    logs_jobs_only_at_debug: bool,
    /// The reason that was last logged for each node that is out of service.
    reasons: HashMap<String, String>,
    activity: Activity,
    finished: Vec<Shared<Job>>,
    nodes: Vec<(String, Shared<Service>)>,
}

impl JobLog {
    pub fn new(snapshot: &Snapshot, logs_jobs_only_at_debug: bool) -> Self {
        let reasons = snapshot
            .nodes()
            .filter_map(|node| Some((node.spec.name.clone(), node.service.reason.clone()?.text)));
        Self {
            logs_jobs_only_at_debug,
            reasons: reasons.collect(),
            ..Self::default()
        }
    }

    pub fn note(&mut self, activity: Activity, changes: &Changes) {
        self.nodes.clone_from(&changes.nodes);
        if !self.logs_jobs_only_at_debug || tracing::enabled!(Level::DEBUG) {
            self.activity = activity;
            self.finished.clone_from(&changes.finished);
        }
    }

    /// Text that users chose is written quoted and escaped, so it cannot pass for a line or a
    /// field.
    pub fn write(&mut self) {
        let activity = take(&mut self.activity);
        for job in &activity.submitted {
            log_submitted(job);
        }
        for job in &activity.started {
            log_started(job);
        }
        for job in self.finished.drain(..) {
            log_ended(&job);
        }
        for (node, service) in take(&mut self.nodes) {
            self.log_node(node, &service);
        }
    }

    fn log_node(&mut self, node: String, service: &Service) {
        let Some(reason) = &service.reason else {
            if self.reasons.remove(&node).is_some() {
                info!(node, "back in service");
            }
            return;
        };
        if self.reasons.get(&node) != Some(&reason.text) {
            warn!(
                node,
                reason = reason.text,
                by = reason.uid,
                "out of service"
            );
            self.reasons.insert(node, reason.text.clone());
        }
    }
}

fn log_submitted(job: &Job) {
    let user = &job.owner.user;
    let name = &job.request.name;
    let partition = job.partitions().join(",");
    let account = &job.admitted.account;
    info!(job = %job.label(), user, name, partition, account, "submitted");
}

fn log_started(job: &Job) {
    let Some(allocation) = job.allocation() else {
        return;
    };
    let nodes = allocation.node_list();
    let cpus: u32 = allocation.nodes.iter().map(|share| share.cpus.len()).sum();
    info!(job = %job.label(), nodes, cpus, partition = allocation.partition, "started");
}

fn log_ended(job: &Job) {
    let Some(outcome) = job.outcome() else {
        return;
    };
    let by = match outcome.ending {
        Ending::Cancelled { by } => by,
        _ => None,
    };
    let state = field::display(job.phase());
    let exit = field::display(outcome.exit);
    let seconds = job.elapsed_seconds(outcome.at);
    info!(job = %job.label(), state, exit, seconds, by, why = outcome.explanation, "ended");
}
