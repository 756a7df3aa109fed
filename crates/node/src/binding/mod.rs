//! Gives each task its CPUs, memory nodes and GPUs, and the variables that say which.
//!
//! With a slurm.conf, tasks are bound only under `TaskPlugin=task/affinity`. In a personal cluster they are bound only
//! if their job or step says how many CPUs it wants, or how to lay tasks over them.

mod cpu_binding;
mod cpu_layout;
mod frequency;
mod gpus;
mod memory;
#[cfg(test)]
mod tests;

use minicbor::{Decode, Encode};
use slalom_config::Config;
use slalom_model::environment::{GPU_VARIABLES, Gpus, Variables};
use slalom_model::{BindUnit, IndexSet, Job, NodeShare, Step, StepSpec};
use slalom_os::pinning::Pinning;
use slalom_protocol::step::binding::Request;
use slalom_protocol::step::frequency::Frequency;

use self::cpu_binding::CpuBinding;
pub(crate) use self::frequency::CpuFrequencies;
use crate::machine::Machine;

const NO_AFFINITY: &str = "has no effect: TaskPlugin in slurm.conf does not name task/affinity";

/// What slurm.conf says about binding on one node.
#[derive(Clone, Debug, Default, Encode, Decode)]
#[cbor(map)]
pub(crate) struct Settings {
    #[n(0)]
    is_on: bool,
    /// The node's CpuBind, then the partitions', then TaskPluginParam. Each is for one partition, or for all.
    #[n(1)]
    units: Vec<(Option<String>, BindUnit)>,
    #[n(2)]
    last_resort: Option<BindUnit>,
    #[n(3)]
    is_verbose: bool,
    #[n(4)]
    fills_sockets: bool,
    #[n(5)]
    governor: Option<String>,
    #[n(6)]
    governors: Vec<String>,
}

impl Settings {
    pub fn of(config: &Config, node: &str) -> Self {
        let (binding, node) = (&config.agent.binding, config.node(node));
        let partitions = config
            .partitions
            .iter()
            .map(|partition| (Some(partition.name.clone()), partition.cpu_bind));
        let units = [(None, node.and_then(|node| node.cpu_bind))]
            .into_iter()
            .chain(partitions);
        Self {
            is_on: binding.is_on,
            units: units
                .chain([(None, binding.unit)])
                .filter_map(|(name, unit)| Some((name, unit?)))
                .collect(),
            last_resort: binding.last_resort,
            is_verbose: binding.is_verbose,
            fills_sockets: config.policy.fills_sockets,
            governor: binding.governor.clone(),
            governors: binding.governors.clone(),
        }
    }

    fn unit(&self, partition: &str) -> Option<BindUnit> {
        self.units
            .iter()
            .find(|(own, _)| own.as_ref().is_none_or(|own| own == partition))
            .map(|(_, unit)| *unit)
    }
}

/// All that binding depends on, of a node.
pub(crate) struct BindingContext<'a> {
    pub name: &'a str,
    pub is_personal: bool,
    pub machine: &'a Machine,
    pub settings: &'a Settings,
    /// Cgroups keep a step to its CPUs, and from other steps' devices.
    pub confines_cpus: bool,
    pub confines_devices: bool,
}

#[derive(Debug, Default)]
pub(crate) struct TaskBinding {
    /// The kernel's numbers for the CPUs that it is held to. `None` if it is not bound.
    pub cpus: Option<IndexSet>,
    pub pinning: Pinning,
    pub variables: Variables,
    pub verbose_lines: Vec<VerboseLine>,
}

/// A line for a task's error output, once it has started.
#[derive(Debug)]
pub(crate) enum VerboseLine {
    Plain(String),
    AroundPid(String, String),
}

/// A step's tasks on one node.
#[derive(Debug, Default)]
pub(crate) struct StepBinding {
    pub tasks: Vec<TaskBinding>,
    /// For the kernel's CPUs of these numbers.
    pub frequency: Option<(IndexSet, Frequency)>,
    pub hints: Vec<String>,
}

impl VerboseLine {
    fn of_mask(title: &str, task: &str, set: &IndexSet, is_set: bool) -> Self {
        Self::AroundPid(
            format!("{title} - {task} ["),
            format!(
                "]: mask {}{}\n",
                mask(set),
                if is_set { " set" } else { "" }
            ),
        )
    }

    pub fn line(&self, pid: i32) -> String {
        match self {
            Self::Plain(line) => line.clone(),
            Self::AroundPid(before, after) => format!("{before}{pid}{after}"),
        }
    }
}

/// `0x3`, of any length.
fn mask(set: &IndexSet) -> String {
    let digit = |place: u32| {
        (0..4)
            .filter(|bit| set.contains(place * 4 + bit))
            .map(|bit| 1 << bit)
            .sum::<u32>()
    };
    let places = (0..=set.iter().next_back().unwrap_or(0) / 4).rev();
    "0x".chars()
        .chain(places.filter_map(|place| char::from_digit(digit(place), 16)))
        .collect()
}

fn verbosity(is_verbose: bool) -> &'static str {
    if is_verbose { "verbose" } else { "quiet" }
}

/// What the GPUs' drivers need besides the list of a task's own.
/// For the Prolog and the Epilog, which no cgroup confines.
pub(crate) fn hook_gpu_variables(machine: &Machine, share: &NodeShare) -> Variables {
    let gpus = Gpus::of(&machine.hardware, share, false);
    if gpus.all().is_empty() {
        return Variables::new();
    }
    let names = gpus.names(&gpus.all());
    let mut variables = gpus.device_order();
    variables.extend(GPU_VARIABLES.map(|variable| (variable.to_owned(), names.clone())));
    variables
}

/// A batch script has all of its job's share of the node.
pub(crate) fn bind_script(node: &BindingContext, job: &Job, share: &NodeShare) -> TaskBinding {
    let is_bound = if node.is_personal {
        job.spec.resources.names_cpus()
    } else {
        node.settings.is_on
    };
    let cpus = is_bound
        .then(|| node.machine.kernel_cpus(share))
        .filter(|cpus| !cpus.is_empty());
    let variables = Gpus::of(&node.machine.hardware, share, node.confines_devices)
        .job_variables(node.is_personal);
    TaskBinding {
        pinning: Pinning::new(cpus.as_ref(), None, false),
        cpus,
        variables,
        verbose_lines: Vec::new(),
    }
}

/// For the step's node number `index`. The error says why no task may start.
pub(crate) fn bind_step(
    node: &BindingContext,
    job: &Job,
    step: &Step,
    index: usize,
    request: &Request,
) -> Result<StepBinding, String> {
    let (place, machine, nothing) = (&step.nodes[index], node.machine, StepSpec::default());
    let spec = step.spec.as_deref().unwrap_or(&nothing);
    let decision = CpuBinding::new(node, job, spec, place, request)?;
    let memory = request.memory.as_ref().filter(|_| decision.is_offered);
    let memory_nodes = memory
        .map(|bind| memory::nodes(bind, machine, &machine.memory_nodes, &decision.places))
        .transpose()?;
    let gpus = Gpus::of(&machine.hardware, &place.share, node.confines_devices);
    let shown = gpus::bind(
        &gpus,
        node.machine,
        request.gpus.kind.as_ref(),
        [&spec.resources, &*job.spec.resources],
        &decision.places,
    )?;
    let frequency = request
        .frequency
        .as_ref()
        .map(|own| allowed_frequency(own, node))
        .transpose()?;

    let mut common = [gpus.surroundings(node.is_personal), decision.variables()].concat();
    common.extend(memory.iter().flat_map(|bind| memory::variables(bind)));
    common.extend(
        request
            .frequency
            .iter()
            .map(|frequency| ("SLURM_CPU_FREQ_REQ".into(), frequency.to_string())),
    );
    let task = |(local, rank): (usize, u32)| {
        let (cpus, nodes) = (
            decision.cpus(local),
            memory_nodes
                .as_ref()
                .and_then(|nodes| nodes[local].as_ref()),
        );
        let name = format!("{}, task {rank:2} {local:2}", node.name);
        let verbose_lines = [
            decision.report(&name, local),
            memory.and_then(|bind| memory::report(bind, &name, nodes, machine)),
            (request.gpus.is_verbose && !gpus.all().is_empty())
                .then(|| VerboseLine::Plain(gpus::report(&gpus, &shown[local]))),
        ];
        TaskBinding {
            pinning: Pinning::new(
                cpus,
                nodes,
                memory.is_some_and(|memory| memory.is_preference),
            ),
            cpus: cpus.cloned(),
            variables: [
                common.clone(),
                gpus.variables(&shown[local], "SLURM_STEP_GPUS"),
            ]
            .concat(),
            verbose_lines: verbose_lines.into_iter().flatten().collect(),
        }
    };
    let is_confined = decision.is_offered || node.confines_cpus;
    let idle = [
        ("--cpu-bind", request.binds_cpus() && !decision.is_offered),
        ("--mem-bind", request.binds_memory() && !decision.is_offered),
        ("--cpu-freq", frequency.is_some() && !is_confined),
    ];
    let idle = idle.iter().filter(|(_, is_idle)| *is_idle && index == 0);
    Ok(StepBinding {
        tasks: place.ranks.iter().enumerate().map(task).collect(),
        frequency: frequency
            .filter(|_| is_confined)
            .map(|own| (machine.kernel_cpus(&place.share), own)),
        hints: idle
            .map(|(name, _)| format!("{name} {NO_AFFINITY}"))
            .collect(),
    })
}

fn allowed_frequency(asked: &Frequency, node: &BindingContext) -> Result<Frequency, String> {
    let (mut frequency, settings) = (asked.clone(), node.settings);
    if let Some(governor) = asked
        .governor
        .as_ref()
        .filter(|own| !node.is_personal && !settings.governors.contains(own))
    {
        let allowed = settings.governors.join(", ");
        return Err(format!(
            "governor of {governor} is not allowed in slurm.conf, whose CpuFreqGovernors has: {allowed}"
        ));
    }
    frequency.governor = frequency
        .governor
        .or(settings.governor.clone().filter(|_| asked.is_range()));
    Ok(frequency)
}
