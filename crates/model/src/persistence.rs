//! What passes between the scheduler and the store: the rows that a batch changed, and the state
//! that a restart loads. Neither crate depends on the other, so these types are here.

use std::collections::BTreeMap;

use crate::accounting::Entry;
use crate::{
    ArraySettings, ConditionKey, ConditionUpdate, Crontab, EndedAttempt, Job, JobId, NodeId,
    NodeSpec, Partition, Reservation, Service, Shared, SiteRecordRows, Step, Trigger,
};

/// The submissions that got this many of the last job ids are known by their retry keys however old
/// they are, since a request can be held up for any time on its way, and a clock can jump.
pub const KEYED_IDS: u32 = 1000;

/// The rows that one batch changed, to be committed in one transaction.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// Jobs that wait or run.
    pub live: Vec<Shared<Job>>,
    /// Jobs that are live no longer.
    pub retired: Vec<JobId>,
    /// Attempts that have ended, for history.
    pub finished: Vec<Shared<Job>>,
    /// By the array's id. `None` deletes the row.
    pub arrays: Vec<(JobId, Option<ArraySettings>)>,
    /// `None` deletes the row.
    pub conditions: Vec<(ConditionKey, Option<ConditionUpdate>)>,
    /// Running and ended.
    pub steps: Vec<Shared<Step>>,
    pub nodes: Vec<(String, Shared<Service>)>,
    /// Of the nodes that are new, or whose lines in slurm.conf have changed.
    pub node_descriptions: Vec<(NodeId, Shared<NodeSpec>)>,
    /// All of them, if any has changed.
    pub partitions: Option<Vec<Shared<Partition>>>,
    pub next_job_id: Option<u32>,
    /// All of them, if any has changed.
    pub reservations: Option<Vec<Shared<Reservation>>>,
    /// By key. `None` deletes the row.
    pub accounting: Vec<(String, Option<Entry>)>,
    pub site_records: SiteRecordRows,
    pub triggers_and_crontabs: TriggersAndCrontabs,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.live.is_empty()
            && self.finished.is_empty()
            && self.arrays.is_empty()
            && self.conditions.is_empty()
            && self.steps.is_empty()
            && self.triggers_and_crontabs.is_empty()
            && self.nodes.is_empty()
            && self.node_descriptions.is_empty()
            && self.accounting.is_empty()
            && self.site_records.rows.is_empty()
            && self.partitions.is_none()
            && self.reservations.is_none()
            && self.next_job_id.is_none()
    }
}

/// What a scheduler starts from.
#[derive(Debug, Default)]
pub struct Saved {
    /// The live jobs, and those that ended recently. Of two attempts of one job, the later counts.
    pub jobs: Vec<Shared<Job>>,
    /// The ended jobs among the last [`KEYED_IDS`] ids. Only their retry keys count.
    pub last_submitted: Vec<Shared<Job>>,
    /// For every array among `jobs`, how its finished tasks ended.
    pub ended_attempts: Vec<EndedAttempt>,
    pub arrays: Vec<(JobId, ArraySettings)>,
    /// What has become of waiting jobs' conditions since their records were written.
    pub conditions: Vec<(ConditionKey, ConditionUpdate)>,
    /// The steps that still run.
    pub steps: Vec<Shared<Step>>,
    pub nodes: Vec<(String, Shared<Service>)>,
    /// Of every node that the cluster has ever had, as it was last configured.
    pub node_descriptions: Vec<(NodeId, Shared<NodeSpec>)>,
    /// As scontrol left them, if the configuration has not changed since.
    pub partitions: Option<Vec<Shared<Partition>>>,
    pub next_job_id: u32,
    pub reservations: Vec<Shared<Reservation>>,
    pub accounting: Vec<Entry>,
    /// Those that are open.
    pub site_records: SiteRecordRows,
    pub triggers_and_crontabs: TriggersAndCrontabs,
}

/// Rows of triggers and crontabs. `None` stands for one that has been removed.
#[derive(Clone, Debug, Default)]
pub struct TriggersAndCrontabs {
    pub triggers: BTreeMap<u32, Option<Shared<Trigger>>>,
    /// By uid.
    pub crontabs: BTreeMap<u32, Option<Shared<Crontab>>>,
    pub last_trigger_id: Option<u32>,
}

impl TriggersAndCrontabs {
    pub fn is_empty(&self) -> bool {
        self.triggers.is_empty() && self.crontabs.is_empty()
    }
}
