//! What a job or a step was given.

use minicbor::{Decode, Encode};

use crate::{GPU, GresRequest, IndexSet, LicenseCount, Megabytes, hostlist};

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Allocation {
    #[n(0)]
    pub partition: String,
    /// In the order of the job's node list. A batch script runs on the first.
    #[cbor(n(1), with = "crate::node_runs")]
    pub nodes: Vec<NodeShare>,
    #[n(2)]
    pub licenses: Vec<LicenseCount>,
}

/// The part of one node that a job or a step holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct NodeShare {
    #[n(0)]
    pub node: String,
    /// Numbered socket by socket and core by core, the threads of a core side by side.
    #[n(1)]
    pub cpus: IndexSet,
    #[n(2)]
    pub memory: Megabytes,
    #[n(3)]
    pub gres: Vec<GresShare>,
    #[n(4)]
    pub tasks: u32,
    /// The network switches above the node, from the top down: `spine.leaf2`.
    #[n(5)]
    pub switches: Option<String>,
    /// How many of a job's `cpus` are threads that `--threads-per-core` keeps it from using. For a
    /// step, those that it has only because it holds whole cores.
    #[n(6)]
    pub idle_threads: Option<u32>,
    /// Under `--core-spec`, the CPUs that the job's processes run on. They may be more or fewer than
    /// `cpus`, which are those that it is charged for.
    #[n(7)]
    pub task_cpus: Option<IndexSet>,
}

/// Some of one generic resource (GRES) on one node: what a job holds, or all that the node has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct GresShare {
    #[n(0)]
    pub name: String,
    /// Its type, as `a100` in `gpu:a100:2`.
    #[n(1)]
    pub kind: Option<String>,
    #[n(2)]
    pub count: u64,
    /// Indexes among the node's devices of this name, counted across types. Empty for a resource
    /// that is only a count.
    #[n(3)]
    pub devices: IndexSet,
    /// `no_consume`: each job may ask for up to `count`, whatever the others hold.
    #[cbor(n(4), default)]
    pub is_never_used_up: bool,
}

/// A request or an allocation added up over its nodes: Slurm's trackable resources (TRES).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Totals {
    #[n(0)]
    pub nodes: u32,
    #[n(1)]
    pub cpus: u32,
    #[n(2)]
    pub tasks: u32,
    #[n(3)]
    pub memory: Megabytes,
    /// One entry for each name and type.
    #[n(4)]
    pub gres: Vec<GresRequest>,
    /// Weighted by the partition's TRESBillingWeights. Without those, it is the number of CPUs.
    #[n(5)]
    pub billing: Option<u64>,
}

impl NodeShare {
    /// The CPUs that a job is told of and that `--mem-per-cpu` counts, or that a step is charged.
    pub fn usable_cpus(&self) -> u32 {
        let idle_threads = self.idle_threads.unwrap_or(0);
        self.cpus_for_tasks().len().saturating_sub(idle_threads)
    }

    /// The CPUs that processes may run on.
    pub fn cpus_for_tasks(&self) -> &IndexSet {
        self.task_cpus.as_ref().unwrap_or(&self.cpus)
    }

    /// A job's share as its steps see it.
    pub fn for_steps(&self) -> Self {
        Self {
            cpus: self.cpus_for_tasks().clone(),
            task_cpus: None,
            ..self.clone()
        }
    }

    /// The indexes of the whole GPUs that it holds.
    pub fn gpus(&self) -> IndexSet {
        let gpus = self.gres.iter().filter(|gres| gres.name == GPU);
        gpus.fold(IndexSet::default(), |all, gres| all.union(&gres.devices))
    }
}

impl Allocation {
    /// The folded host list: `n[1-4]`.
    pub fn node_list(&self) -> String {
        hostlist::fold(self.nodes.iter().map(|share| &share.node))
    }

    pub fn share_on(&self, node: &str) -> Option<&NodeShare> {
        self.nodes.iter().find(|share| share.node == node)
    }

    pub fn totals(&self) -> Totals {
        Totals::of(&self.nodes)
    }
}

impl Totals {
    pub fn of<'a>(shares: impl IntoIterator<Item = &'a NodeShare>) -> Self {
        let mut totals = Self::default();
        for share in shares {
            totals.nodes += 1;
            totals.cpus = totals.cpus.saturating_add(share.cpus.len());
            totals.tasks = totals.tasks.saturating_add(share.tasks);
            totals.memory.0 = totals.memory.0.saturating_add(share.memory.0);
            for gres in &share.gres {
                totals.add_gres(&gres.name, &gres.kind, gres.count);
            }
        }
        totals
    }

    pub fn add_gres(&mut self, name: &str, kind: &Option<String>, count: u64) {
        let is_same = |gres: &&mut GresRequest| gres.name == name && gres.kind == *kind;
        match self.gres.iter_mut().find(is_same) {
            Some(gres) => gres.count = gres.count.saturating_add(count),
            None => self.gres.push(GresRequest {
                name: name.to_owned(),
                kind: kind.clone(),
                count,
            }),
        }
    }
}
