//! Gives each task its CPUs, memory nodes and GPUs, and the variables that say which.
//!
//! The scheduler has chosen the step's share of the node. This divides that share among the tasks,
//! as a pure function of the [`Machine`], the share and srun's options. Start at [`bind_step`],
//! which calls [`cpu_binding`], [`memory`] and [`gpus`] in turn, and returns a [`TaskBinding`] for
//! each task. Only [`frequency`], for `--cpu-freq`, does I/O.
//!
//! With a slurm.conf, tasks are bound only under `TaskPlugin=task/affinity`. In a personal cluster
//! they are bound only if their job or step says how many CPUs it wants, or how to lay tasks over
//! them.

mod cpu_binding;
mod cpu_layout;
mod frequency;
mod gpus;
mod memory;
mod settings;
#[cfg(test)]
mod tests;
mod verbose;

use slalom_config::ModeSettings;
use slalom_model::environment::{GPU_VARIABLES, Gpus, Variables, implied_tres_bind};
use slalom_model::{EffectiveStepSpec, IndexSet, Job, NodeShare, Step, StepSpec};
use slalom_os::pinning::Pinning;
use slalom_protocol::step::binding::Request;
use slalom_protocol::step::frequency::Frequency;

use self::cpu_binding::CpuBinding;
pub use self::frequency::CpuFrequencies;
pub use self::settings::Settings;
use self::verbose::VerboseLine;
use crate::machine::Machine;

const NO_AFFINITY: &str = "has no effect: TaskPlugin in slurm.conf does not name task/affinity";

/// All that binding needs to know of a node.
pub struct BindingContext<'a> {
    pub name: &'a str,
    pub mode: ModeSettings,
    pub machine: &'a Machine,
    pub settings: &'a Settings,
    /// A cgroup keeps a step to its CPUs.
    pub confines_cpus: bool,
    /// A cgroup keeps a step from other steps' devices.
    pub confines_devices: bool,
}

#[derive(Debug, Default)]
pub struct TaskBinding {
    /// The kernel's numbers for the CPUs that it is held to. `None` if it is not bound.
    pub cpus: Option<IndexSet>,
    pub pinning: Pinning,
    pub variables: Variables,
    /// For the task's error output, once it has started.
    pub verbose_lines: Vec<VerboseLine>,
}

/// A step's tasks on one node.
#[derive(Debug, Default)]
pub struct StepBinding {
    pub tasks: Vec<TaskBinding>,
    /// `--cpu-freq`, and the CPUs that it is for, by the kernel's numbers.
    pub frequency: Option<(IndexSet, Frequency)>,
    /// They name the options that have no effect here.
    pub hints: Vec<String>,
}

/// Binds the tasks of the step's node number `index`. The error says why no task may start.
pub fn bind_step(
    node: &BindingContext,
    job: &Job,
    step: &Step,
    index: usize,
    request: &Request,
) -> Result<StepBinding, String> {
    let step_node = &step.nodes[index];
    let machine = node.machine;
    let default_spec = StepSpec::default();
    let spec = step.spec.as_deref().unwrap_or(&default_spec);

    let cpu_binding = CpuBinding::new(node, job, spec, step_node, request)?;
    let memory_bind = if cpu_binding.is_enabled {
        request.memory.as_ref()
    } else {
        None
    };
    let memory_nodes = match memory_bind {
        Some(bind) => memory::nodes_for_tasks(bind, machine, &cpu_binding.threads)?,
        None => None,
    };
    let gpus = Gpus::of(&machine.hardware, &step_node.share, node.confines_devices);

    let gpu_request = EffectiveStepSpec::new(spec, job).gpu_binding_request();
    let gpus_by_task = gpus::bind(
        &gpus,
        machine,
        request.gpus.kind.as_ref(),
        gpu_request,
        &cpu_binding.threads,
    )?;
    let frequency = match &request.frequency {
        Some(asked) => Some(allowed_frequency(asked, node)?),
        None => None,
    };

    let mut step_variables = gpus.driver_variables(node.mode.hides_gpus_by_variables);
    step_variables.extend(cpu_binding.variables());
    if request.gpus.kind.is_none() {
        let single = gpu_request
            .tasks_per_gpu
            .map(|tasks| format!("gres/gpu:single:{tasks}"));
        if let Some(binding) = implied_tres_bind(gpu_request).or(single) {
            step_variables.push(("SLURM_TRES_BIND".into(), binding));
        }
    }
    if let Some(bind) = memory_bind {
        step_variables.extend(memory::variables(bind));
    }
    if let Some(asked) = &request.frequency {
        step_variables.push(("SLURM_CPU_FREQ_REQ".into(), asked.to_string()));
    }

    let mut tasks = Vec::new();
    for (local, rank) in step_node.ranks.iter().enumerate() {
        let cpus = cpu_binding.cpus(local);
        let nodes = memory_nodes.as_ref().map(|nodes| &nodes[local]);
        let task_gpus = &gpus_by_task[local];
        let mut variables = step_variables.clone();
        variables.extend(gpus.variables(task_gpus, "SLURM_STEP_GPUS"));

        let name = format!("{}, task {rank:2} {local:2}", node.name);
        let mut verbose_lines = Vec::new();
        verbose_lines.extend(cpu_binding.verbose_line(&name, local));
        if let Some(bind) = memory_bind
            && bind.is_verbose
        {
            verbose_lines.push(memory::verbose_line(bind, &name, nodes, machine));
        }
        if request.gpus.is_verbose && !gpus.devices.is_empty() {
            verbose_lines.push(gpus::verbose_line(&gpus, task_gpus));
        }
        tasks.push(TaskBinding {
            pinning: Pinning::new(
                cpus,
                nodes,
                memory_bind.is_some_and(|bind| bind.is_preference),
            ),
            cpus: cpus.cloned(),
            variables,
            verbose_lines,
        });
    }

    // A frequency is set only for tasks that cannot leave their CPUs.
    let stays_on_cpus = cpu_binding.is_enabled || node.confines_cpus;
    let mut hints = Vec::new();
    let options = [
        ("--cpu-bind", request.binds_cpus(), cpu_binding.is_enabled),
        ("--mem-bind", request.binds_memory(), cpu_binding.is_enabled),
        ("--cpu-freq", frequency.is_some(), stays_on_cpus),
    ];
    for (option, is_given, has_effect) in options {
        // Only the step's first node says so.
        if is_given && !has_effect && index == 0 {
            hints.push(format!("{option} {NO_AFFINITY}"));
        }
    }
    let frequency = match frequency {
        Some(frequency) if stays_on_cpus => {
            Some((machine.kernel_cpus(&step_node.share), frequency))
        }
        _ => None,
    };
    Ok(StepBinding {
        tasks,
        frequency,
        hints,
    })
}

/// Binds a batch script, which has all of its job's share of the node.
pub fn bind_script(node: &BindingContext, job: &Job, share: &NodeShare) -> TaskBinding {
    let is_bound = if node.mode.binds_cpus_only_on_request {
        job.admitted.resources.names_cpus()
    } else {
        node.settings.is_on
    };
    let mut cpus = None;
    if is_bound {
        cpus = Some(node.machine.kernel_cpus(share)).filter(|cpus| !cpus.is_empty());
    }
    let gpus = Gpus::of(&node.machine.hardware, share, node.confines_devices);
    TaskBinding {
        pinning: Pinning::new(cpus.as_ref(), None, false),
        cpus,
        variables: gpus.job_variables(node.mode.hides_gpus_by_variables),
        verbose_lines: Vec::new(),
    }
}

/// The variables that name the job's GPUs to the Prolog and the Epilog, which no cgroup confines.
pub fn hook_gpu_variables(machine: &Machine, share: &NodeShare) -> Variables {
    let gpus = Gpus::of(&machine.hardware, share, false);
    if gpus.all().is_empty() {
        return Variables::new();
    }
    let names = gpus.names(&gpus.all());
    let mut variables = gpus.device_order();
    variables.extend(GPU_VARIABLES.map(|variable| (variable.to_owned(), names.clone())));
    variables
}

/// Checks the governor against `CpuFreqGovernors`. A range that names none gets the site's default.
fn allowed_frequency(asked: &Frequency, node: &BindingContext) -> Result<Frequency, String> {
    let settings = node.settings;
    if let Some(governor) = &asked.governor
        && !node.mode.allows_any_governor
        && !settings.governors.contains(governor)
    {
        let allowed = settings.governors.join(", ");
        return Err(format!(
            "governor of {governor} is not allowed in slurm.conf, whose CpuFreqGovernors has: {allowed}"
        ));
    }
    let mut frequency = asked.clone();
    if frequency.governor.is_none() && frequency.is_range() {
        frequency.governor = settings.governor.clone();
    }
    Ok(frequency)
}
