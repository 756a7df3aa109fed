//! Gives each task its CPUs, memory nodes and GPUs, and the variables that say which.
//!
//! With a slurm.conf, tasks are bound only under `TaskPlugin=task/affinity`. In a personal cluster they are bound only
//! if their job or step says how many CPUs it wants, or how to lay tasks over them.

mod cpus;
mod frequency;
mod gpus;
mod memory;
mod request;
#[cfg(test)]
mod tests;

use minicbor::{Decode, Encode};
use slalom_config::Config;
use slalom_model::environment::{GPU_VARIABLES, Variables};
use slalom_model::{BindUnit, Dealing, IndexSet, Job, NodeShare, Resources, Spacing, Step, StepSpec};

use self::cpus::Layout;
pub(crate) use self::frequency::Clocks;
pub use self::frequency::Frequency;
use self::gpus::Gpus;
use self::request::MemoryKind;
pub use self::request::{CpuBind, CpuKind, GpuBind, MemoryBind, Request};
use crate::kernel::pinning::Pinning;
use crate::machine::Machine;

/// The kernel starts no program that has a variable of twice this, so a longer list is left out.
const LIST_LIMIT_BYTES: usize = 64 << 10;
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
    #[n(7)]
    gpus_are_detected: bool,
}

impl Settings {
    pub fn of(config: &Config, node: &str) -> Self {
        let (binding, node) = (&config.agent.binding, config.node(node));
        let partitions = config.partitions.iter().map(|partition| (Some(partition.name.clone()), partition.cpu_bind));
        let units = [(None, node.and_then(|node| node.cpu_bind))].into_iter().chain(partitions);
        Self {
            is_on: binding.is_on,
            units: units.chain([(None, binding.unit)]).filter_map(|(name, unit)| Some((name, unit?))).collect(),
            last_resort: binding.last_resort,
            is_verbose: binding.is_verbose,
            fills_sockets: config.policy.fills_sockets,
            governor: binding.governor.clone(),
            governors: binding.governors.clone(),
            gpus_are_detected: node.is_some_and(|node| node.gpus_are_detected),
        }
    }

    fn unit(&self, partition: &str) -> Option<BindUnit> {
        self.units.iter().find(|(own, _)| own.as_ref().is_none_or(|own| own == partition)).map(|(_, unit)| *unit)
    }
}

/// All that binding depends on, of a node.
pub(crate) struct Host<'a> {
    pub name: &'a str,
    pub is_personal: bool,
    pub machine: &'a Machine,
    pub settings: &'a Settings,
    /// Cgroups keep a step to its CPUs, and from other steps' devices.
    pub fences_cpus: bool,
    pub fences_devices: bool,
}

#[derive(Debug, Default)]
pub(crate) struct TaskBinding {
    /// The kernel's numbers for the CPUs that it is held to. `None` if it is not bound.
    pub cpus: Option<IndexSet>,
    pub pinning: Pinning,
    pub variables: Variables,
    pub reports: Vec<Report>,
}

/// A line for a task's error output, once it has started.
#[derive(Debug)]
pub(crate) enum Report {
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

impl Report {
    fn of_mask(title: &str, task: &str, set: &IndexSet, is_set: bool) -> Self {
        Self::AroundPid(
            format!("{title} - {task} ["),
            format!("]: mask {}{}\n", mask(set), if is_set { " set" } else { "" }),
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
    let digit = |place: u32| (0..4).filter(|bit| set.contains(place * 4 + bit)).map(|bit| 1 << bit).sum::<u32>();
    let places = (0..=set.iter().next_back().unwrap_or(0) / 4).rev();
    "0x".chars().chain(places.filter_map(|place| char::from_digit(digit(place), 16))).collect()
}

fn verbosity(is_verbose: bool) -> &'static str {
    if is_verbose { "verbose" } else { "quiet" }
}

fn asks_for_binding(resources: &Resources) -> bool {
    let counts = resources.threads_per_core.or(resources.tasks_per_core).or(resources.tasks_per_socket);
    resources.names_cpus() || counts.is_some() || resources.over_sockets.or(resources.over_cores).is_some()
}

/// What the GPUs' drivers need besides the list of a task's own.
fn gpu_surroundings(node: &Host, gpus: &Gpus) -> Variables {
    let mut variables = Variables::new();
    if node.is_personal || node.settings.gpus_are_detected {
        // They were found in the order of nvidia-smi, and CUDA's own is by speed.
        variables.push(("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into()));
    }
    if node.is_personal && gpus.all().is_empty() {
        // Nothing else keeps a job off the GPUs of others.
        let theirs = node.machine.hardware.gpus().flat_map(|gpu| gpu.variables.iter().flatten().cloned());
        variables.extend(theirs.chain([GPU_VARIABLES[0].into()]).map(|name| (name, String::new())));
    }
    variables
}

/// A batch script has all of its job's share of the node.
pub(crate) fn bind_script(node: &Host, job: &Job, share: &NodeShare) -> TaskBinding {
    let is_bound = if node.is_personal { job.spec.resources.names_cpus() } else { node.settings.is_on };
    let cpus = is_bound.then(|| node.machine.kernel_cpus(share).cpus).filter(|cpus| !cpus.is_empty());
    let gpus = Gpus::of(node.machine, share, node.fences_devices);
    let variables = [gpu_surroundings(node, &gpus), gpus.variables(&gpus.all(), "SLURM_JOB_GPUS")].concat();
    TaskBinding { pinning: Pinning::new(cpus.as_ref(), None, false), cpus, variables, reports: Vec::new() }
}

/// For the step's node number `index`. The error says why no task may start.
pub(crate) fn bind_step(
    node: &Host,
    job: &Job,
    step: &Step,
    index: usize,
    request: &Request,
) -> Result<StepBinding, String> {
    let (place, machine, settings) = (&step.nodes[index], node.machine, node.settings);
    let nothing = StepSpec::default();
    let spec = step.spec.as_deref().unwrap_or(&nothing);
    let requests = [&spec.resources, &*job.spec.resources];
    let mut layout = Layout {
        machine,
        places: machine.places_of(&place.share.cpus),
        tasks: place.ranks.len(),
        spacing: Spacing::of(spec, &job.spec.resources),
    };
    if requests.iter().any(|asked| asked.cpus_per_gpu.is_some()) && spec.resources.cpus_per_task.is_none() {
        layout.spacing.cpus_per_task = (place.share.cpus.len() / layout.tasks.max(1)).max(1);
    }
    layout.spacing.over_sockets = layout.spacing.over_sockets.or(settings.fills_sockets.then_some(Dealing::Block));

    let asks_for_cpus = request.cpus.kind.as_ref().is_some_and(|kind| *kind != CpuKind::Unit(BindUnit::None));
    let asks = asks_for_cpus || request.is_hinted || requests.into_iter().any(asks_for_binding);
    let may_bind = (node.is_personal || settings.is_on) && !layout.places.is_empty();
    let is_bound = may_bind && (asks || !node.is_personal);
    let partition = job.allocation().map_or("", |allocation| &allocation.partition);
    let kind = request.cpus.kind.clone().or_else(|| {
        let unit = layout.implied_unit(request.is_hinted).or(settings.unit(partition));
        unit.or_else(|| layout.matching_unit()).or(settings.last_resort).map(CpuKind::Unit)
    });
    let places = match &kind {
        Some(kind) if is_bound => layout.bind(kind)?,
        _ => vec![layout.places.clone(); layout.tasks as usize],
    };
    let numbers: Vec<IndexSet> =
        if may_bind { places.iter().map(|own| machine.numbers(own)).collect() } else { Vec::new() };
    let memory = request.memory.as_ref().filter(|_| may_bind);
    let confined = job.allocation().and_then(|held| held.share_on(node.name)).filter(|_| node.fences_cpus);
    let usable = || confined.map_or_else(|| machine.memory_nodes.clone(), |held| machine.confined_memory(held));
    let memory_nodes = memory.map(|memory| memory.nodes(machine, &usable(), &places)).transpose()?.unwrap_or_default();
    let gpus = Gpus::of(machine, &place.share, node.fences_devices);
    let shown = gpus.bind(request.gpus.kind.as_ref(), requests.into_iter(), &places)?;

    let is_verbose = may_bind && request.cpus.is_verbose.unwrap_or(settings.is_verbose);
    let (kind_word, list, title) =
        describe(if is_bound { kind.as_ref() } else { Some(&CpuKind::Unit(BindUnit::None)) }, &numbers);
    let mut common = gpu_surroundings(node, &gpus);
    if is_bound {
        let all = format!("{},{kind_word}{list}", verbosity(is_verbose));
        let values = [("", all), ("_LIST", list), ("_TYPE", kind_word), ("_VERBOSE", verbosity(is_verbose).into())];
        common.extend(values.map(|(name, value)| (format!("SLURM_CPU_BIND{name}"), value)));
    }
    common.extend(memory.iter().flat_map(|memory| memory.variables()));
    common.extend(request.frequency.iter().map(|frequency| ("SLURM_CPU_FREQ_REQ".into(), frequency.to_string())));
    let task = |(local, rank): (usize, u32)| {
        let (cpus, nodes) = (numbers.get(local).filter(|_| is_bound), memory_nodes.get(local).and_then(Option::as_ref));
        let name = format!("{}, task {rank:2} {local:2}", node.name);
        let reports = [
            is_verbose.then(|| Report::of_mask(&format!("cpu-bind={title}"), &name, &numbers[local], title != "NONE")),
            memory.and_then(|memory| memory.report(&name, nodes, machine)),
            (request.gpus.is_verbose && !gpus.all().is_empty()).then(|| Report::Plain(gpus.report(&shown[local]))),
        ];
        TaskBinding {
            pinning: Pinning::new(cpus, nodes, memory.is_some_and(|memory| memory.is_preference)),
            cpus: cpus.cloned(),
            variables: [common.clone(), gpus.variables(&shown[local], "SLURM_STEP_GPUS")].concat(),
            reports: reports.into_iter().flatten().collect(),
        }
    };
    let is_confined = may_bind || node.fences_cpus;
    let asks_for_memory = request.memory.iter().flat_map(|own| &own.kind).any(|kind| *kind != MemoryKind::None);
    let idle = [
        ("--cpu-bind", asks_for_cpus && !may_bind),
        ("--mem-bind", asks_for_memory && !may_bind),
        ("--cpu-freq", request.frequency.is_some() && !is_confined),
    ];
    let frequency = request.frequency.as_ref().map(|own| allowed_frequency(own, node)).transpose()?;
    Ok(StepBinding {
        tasks: place.ranks.iter().enumerate().map(task).collect(),
        frequency: frequency.filter(|_| is_confined).map(|own| (machine.numbers(&layout.places), own)),
        hints: idle
            .iter()
            .filter(|(_, is_idle)| *is_idle && index == 0)
            .map(|(name, _)| format!("{name} {NO_AFFINITY}"))
            .collect(),
    })
}

fn allowed_frequency(asked: &Frequency, node: &Host) -> Result<Frequency, String> {
    let (mut frequency, settings) = (asked.clone(), node.settings);
    if let Some(governor) = asked.governor.as_ref().filter(|own| !node.is_personal && !settings.governors.contains(own))
    {
        let allowed = settings.governors.join(", ");
        return Err(format!(
            "governor of {governor} is not allowed in slurm.conf, whose CpuFreqGovernors has: {allowed}"
        ));
    }
    frequency.governor = frequency.governor.or(settings.governor.clone().filter(|_| asked.is_range()));
    Ok(frequency)
}

/// The kind in the variables, its list, and its name in a report. What was worked out is given as masks.
fn describe(kind: Option<&CpuKind>, numbers: &[IndexSet]) -> (String, String, String) {
    let plain = |word: &str, title: &str| (word.to_owned(), String::new(), title.to_owned());
    match kind {
        Some(CpuKind::Unit(BindUnit::None)) => plain("none", "NONE"),
        Some(CpuKind::Rank) => plain("rank", "RANK"),
        Some(CpuKind::DomainRank) => plain("rank_ldom", "LDRANK"),
        Some(CpuKind::Cpus(list)) => {
            (format!("{}_cpu:", list.word()), list.typed.clone(), format!("{:4}", list.word().to_uppercase()))
        }
        Some(CpuKind::Domains(list)) => {
            (format!("{}_ldom:", list.word()), list.typed.clone(), format!("LD{:4}", list.word().to_uppercase()))
        }
        Some(CpuKind::Unit(_)) | None => {
            let masks = numbers.iter().take(if kind.is_none() { 1 } else { numbers.len() }).map(mask);
            let list = Some(masks.collect::<Vec<_>>().join(",")).filter(|list| list.len() <= LIST_LIMIT_BYTES);
            ("mask_cpu:".into(), list.unwrap_or_default(), "MASK".into())
        }
    }
}
