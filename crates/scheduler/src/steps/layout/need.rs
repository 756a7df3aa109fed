//! What a step needs: its request made definite, with a number of tasks and a range of nodes.

use std::collections::BTreeSet;

use slalom_config::Policy;
use slalom_model::{
    CpuDistribution, EffectiveStepSpec, Fault, NodeRange, Refusal, Resources, StepSpec,
    TaskCpuLayout,
};

use super::offers::Offer;
use crate::cluster::ClusterView;
use crate::explain::counted;

pub(super) struct Need<'a> {
    pub policy: &'a Policy,
    pub spec: EffectiveStepSpec<'a>,
    /// What srun asked for itself, with nothing inherited.
    pub asked: &'a Resources,
    pub tasks: u32,
    pub nodes: NodeRange,
    /// With the cluster's defaults filled in.
    pub spacing: TaskCpuLayout,
}

impl<'a> Need<'a> {
    pub fn new(
        cluster: &ClusterView<'a>,
        spec: EffectiveStepSpec<'a>,
        offers: &[Offer],
    ) -> Result<Self, Refusal> {
        let nodes = node_range(spec.step, offers)?;
        let spans_job = nodes.max as usize == offers.len();
        let job_tasks = spans_job.then(|| offers.iter().map(|offer| offer.whole.tasks).sum());
        let tasks = spec.tasks(nodes.max, job_tasks);
        if tasks == 0 {
            return Err(Fault::BAD_TASK_COUNT.because("the step would have no tasks"));
        }

        let policy = cluster.policy;
        let mut spacing = spec.spacing();
        if policy.one_task_per_core {
            spacing.tasks_per_core.get_or_insert(1);
        }
        if policy.fills_sockets {
            spacing.over_sockets.get_or_insert(CpuDistribution::Block);
        }
        Ok(Self {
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
