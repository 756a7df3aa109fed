//! What a step needs: its request made definite, with a number of tasks and a range of nodes.

use std::collections::BTreeSet;

use slalom_config::Policy;
use slalom_model::{
    CpuDistribution, EffectiveStepSpec, Fault, Hardware, NodeRange, Refusal, Resources, StepSpec,
    TaskCpuLayout, thinned,
};

use super::offers::Offer;
use super::{gres, refusal};
use crate::cluster::ClusterView;
use crate::explain::counted;
use crate::placement::capacity::Arithmetic;

pub(super) struct Need<'a> {
    pub policy: &'a Policy,
    pub spec: EffectiveStepSpec<'a>,
    /// What srun asked for itself, with nothing inherited.
    pub asked: &'a Resources,
    pub tasks: u32,
    /// Nothing gave a number of tasks, so it has as many as its CPUs hold.
    pub fills_cpus: bool,
    pub nodes: NodeRange,
    /// For each GRES that the job asked for in total, each node's part.
    pub inherited_totals: Vec<Vec<u64>>,
    /// With the cluster's defaults filled in.
    pub spacing: TaskCpuLayout,
}

impl<'a> Need<'a> {
    pub fn new(
        cluster: &ClusterView<'a>,
        spec: EffectiveStepSpec<'a>,
        offers: &[Offer],
    ) -> Result<Self, Refusal> {
        refusal::check_threads(spec, offers)?;
        refusal::check_gres(spec, offers)?;
        let nodes = node_range(spec.step, offers)?;
        let spans_job = nodes.max as usize == offers.len();
        let job_tasks = spans_job.then(|| offers.iter().map(|offer| offer.whole.tasks).sum());

        let policy = cluster.policy;
        let mut spacing = spec.spacing();
        if policy.one_task_per_core {
            spacing.tasks_per_core.get_or_insert(1);
        }
        if policy.fills_sockets {
            spacing.over_sockets.get_or_insert(CpuDistribution::Block);
        }

        let counted_tasks = spec.tasks(nodes.max, job_tasks);
        let tasks = counted_tasks.unwrap_or_else(|| tasks_that_fit(spec, &spacing, offers, nodes));
        if tasks == 0 {
            return Err(Fault::BAD_TASK_COUNT.because("the step would have no tasks"));
        }
        Ok(Self {
            inherited_totals: gres::divide_inherited_totals(spec, offers),
            fills_cpus: counted_tasks.is_none(),
            policy,
            spec,
            asked: &spec.step.resources,
            tasks,
            // Each node gets at least one task.
            nodes: NodeRange {
                min: nodes.min.clamp(1, tasks),
                max: nodes.max.min(tasks),
            },
            spacing,
        })
    }

    /// By `--distribution`, or else by `CR_Pack_Nodes`.
    pub fn packs_nodes(&self) -> bool {
        self.spec.packs_nodes().unwrap_or(self.policy.packs_nodes)
    }

    /// Whether it leaves out nodes that its packed tasks do not need. `CR_Pack_Nodes` alone does not
    /// undo the job's `--ntasks-per-node`, nor idle a node of srun's own job.
    pub fn takes_fewest_nodes(&self) -> bool {
        let is_free_to_pack = self.asked.tasks.is_some()
            && !self.spec.step.has_own_job
            && self.spec.job_tasks_per_node().is_none();
        self.asked.may_be_block()
            && self.packs_nodes()
            && (self.asked.packs_nodes.is_some() || is_free_to_pack)
    }
}

/// How many tasks the step's nodes have CPUs and GPUs for. Each node counts for at least one.
fn tasks_that_fit(
    spec: EffectiveStepSpec,
    spacing: &TaskCpuLayout,
    offers: &[Offer],
    nodes: NodeRange,
) -> u32 {
    let named = spec.step.resources.required_nodes.to_set();
    let mut offers: Vec<&Offer> = usable(spec.step, offers).collect();
    offers.sort_by_key(|offer| !named.contains(&offer.whole.node));
    let mut tasks = 0_u32;
    for offer in offers.into_iter().take(nodes.max as usize) {
        let core_size = offer.hardware.map_or(1, Hardware::cpus_per_core);
        let cpus = thinned(
            &offer.whole.cpus,
            core_size,
            spacing.working_threads(core_size),
        );
        let mut on_node = u64::from(cpus.len() / spacing.cpus_per_task);
        for gres in spec.gres_per_task() {
            on_node = on_node.min(offer.free.count(gres) / gres.count.max(1));
        }
        tasks = tasks.saturating_add(on_node.max(1) as u32);
    }
    tasks
}

/// The offers that `--relative` and `--exclude` leave.
pub(super) fn usable<'a, 'b>(
    spec: &StepSpec,
    offers: &'a [Offer<'b>],
) -> impl Iterator<Item = &'a Offer<'b>> {
    let excluded = spec.resources.excluded_nodes.to_set();
    let from_relative = offers.iter().skip(spec.relative.unwrap_or(0) as usize);
    from_relative.filter(move |offer| !excluded.contains(&offer.whole.node))
}

/// How many of the offers `--nodelist` names.
pub(super) fn count_named(asked: &Resources, offers: &[Offer]) -> u32 {
    let named = asked.required_nodes.to_set();
    let is_named = |offer: &&Offer| named.contains(&offer.whole.node);
    offers.iter().filter(is_named).count() as u32
}

/// Without `--nodes`, the step takes the nodes that it names, or else as many as it can.
fn node_range(spec: &StepSpec, offers: &[Offer]) -> Result<NodeRange, Refusal> {
    let refuse = |cause: String| Err(Fault::NODE_CONFIGURATION.because(cause));
    let asked = &spec.resources;
    if !asked.required_nodes.is_empty() {
        let of_job: BTreeSet<&String> = offers.iter().map(|offer| &offer.whole.node).collect();
        if let Some(name) = asked
            .required_nodes
            .iter()
            .find(|name| !of_job.contains(name))
        {
            return refuse(format!("{name} is not one of the job's nodes"));
        }
    }
    let usable = usable(spec, offers).count() as u32;
    let named = count_named(asked, offers);
    match asked.nodes {
        Some(NodeRange { min, .. }) if min > usable => refuse(format!(
            "the step asks for {min} nodes and can have {usable}"
        )),
        _ if usable == 0 => refuse(format!(
            "--relative or --exclude leaves none of the job's {}",
            counted(offers.len() as u32, "node")
        )),
        Some(NodeRange { min, max }) => Ok(NodeRange {
            min,
            max: max.min(usable),
        }),
        None => Ok(NodeRange {
            min: named,
            max: if named > 0 { named } else { usable },
        }),
    }
}
