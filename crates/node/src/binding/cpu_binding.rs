//! Whether and how a step's tasks on one node are bound to CPUs, and how they are told.

use slalom_model::environment::Variables;
use slalom_model::{BindUnit, Dealing, IndexSet, Job, Resources, Spacing, StepNode, StepSpec};
use slalom_protocol::step::binding::{CpuKind, Request};

use super::cpu_layout::Layout;
use super::{BindingContext, VerboseLine, mask, verbosity};

/// The kernel starts no program that has a variable of twice this, so a longer list is left out.
const LIST_LIMIT_BYTES: usize = 64 << 10;

pub struct CpuBinding {
    /// The node binds tasks, at least those that ask.
    pub is_offered: bool,
    is_bound: bool,
    is_verbose: bool,
    /// `None` if no rule applies, and each task has all the step's CPUs.
    kind: Option<CpuKind>,
    /// Each task's places in [`crate::machine::Machine::threads`], and the same in the kernel's numbers.
    pub places: Vec<IndexSet>,
    numbers: Vec<IndexSet>,
}

fn asks_for_binding(resources: &Resources) -> bool {
    let counts = resources
        .threads_per_core
        .or(resources.tasks_per_core)
        .or(resources.tasks_per_socket);
    resources.names_cpus()
        || counts.is_some()
        || resources.over_sockets.or(resources.over_cores).is_some()
}

impl CpuBinding {
    pub fn new(
        node: &BindingContext,
        job: &Job,
        spec: &StepSpec,
        step_node: &StepNode,
        request: &Request,
    ) -> Result<Self, String> {
        let (machine, settings, tasks) = (node.machine, node.settings, step_node.ranks.len());
        let requests = [&spec.resources, &*job.spec.resources];
        let mut spacing = Spacing::of(spec, &job.spec.resources);
        if requests.iter().any(|asked| asked.cpus_per_gpu.is_some())
            && spec.resources.cpus_per_task.is_none()
        {
            spacing.cpus_per_task = (step_node.share.cpus.len() / tasks.max(1)).max(1);
        }
        spacing.over_sockets = spacing
            .over_sockets
            .or(settings.fills_sockets.then_some(Dealing::Block));
        let layout = Layout {
            machine,
            places: machine.threads_of(&step_node.share.cpus),
            tasks,
            spacing,
        };

        let asks =
            request.binds_cpus() || request.is_hinted || requests.into_iter().any(asks_for_binding);
        let is_offered = (node.is_personal || settings.is_on) && !layout.places.is_empty();
        let is_bound = is_offered && (asks || !node.is_personal);
        let partition = job
            .allocation()
            .map_or("", |allocation| &allocation.partition);
        let unasked = || {
            let unit = layout
                .implied_unit(request.is_hinted)
                .or(settings.unit(partition));
            unit.or_else(|| layout.matching_unit())
                .or(settings.last_resort)
                .map(CpuKind::Unit)
        };
        let kind = if is_bound {
            request.cpus.kind.clone().or_else(unasked)
        } else {
            Some(CpuKind::Unit(BindUnit::None))
        };
        let (places, numbers) = match &kind {
            None | Some(CpuKind::Unit(BindUnit::None)) => (
                vec![layout.places.clone(); tasks as usize],
                vec![machine.kernel_numbers(&layout.places); tasks as usize],
            ),
            Some(kind) => {
                let places = layout.bind(kind)?;
                (
                    places.clone(),
                    places
                        .iter()
                        .map(|own| machine.kernel_numbers(own))
                        .collect(),
                )
            }
        };
        let is_verbose = is_offered && request.cpus.is_verbose.unwrap_or(settings.is_verbose);
        Ok(Self {
            is_offered,
            is_bound,
            is_verbose,
            kind,
            places,
            numbers,
        })
    }

    /// For the node's task number `local`, if it is bound.
    pub fn cpus(&self, local: usize) -> Option<&IndexSet> {
        self.is_bound.then(|| &self.numbers[local])
    }

    /// What was worked out is given as masks.
    pub fn variables(&self) -> Variables {
        if !self.is_bound {
            return Variables::new();
        }
        let (kind, list) = match &self.kind {
            Some(CpuKind::Unit(BindUnit::None)) => ("none".into(), String::new()),
            Some(CpuKind::Rank) => ("rank".into(), String::new()),
            Some(CpuKind::DomainRank) => ("rank_ldom".into(), String::new()),
            Some(CpuKind::Cpus(list)) => (format!("{}_cpu:", list.word()), list.typed.clone()),
            Some(CpuKind::Domains(list)) => (format!("{}_ldom:", list.word()), list.typed.clone()),
            Some(CpuKind::Unit(_)) => (
                "mask_cpu:".into(),
                self.numbers.iter().map(mask).collect::<Vec<_>>().join(","),
            ),
            None => (
                "mask_cpu:".into(),
                self.numbers.first().map(mask).unwrap_or_default(),
            ),
        };
        let (verbosity, list) = (
            verbosity(self.is_verbose),
            if list.len() <= LIST_LIMIT_BYTES {
                &list[..]
            } else {
                ""
            },
        );
        let values = [
            ("", &*format!("{verbosity},{kind}{list}")),
            ("_LIST", list),
            ("_TYPE", &kind),
            ("_VERBOSE", verbosity),
        ];
        values
            .map(|(name, value)| (format!("SLURM_CPU_BIND{name}"), value.to_owned()))
            .into()
    }

    pub fn report(&self, task: &str, local: usize) -> Option<VerboseLine> {
        let title = || match &self.kind {
            Some(CpuKind::Unit(BindUnit::None)) => "NONE".into(),
            Some(CpuKind::Rank) => "RANK".into(),
            Some(CpuKind::DomainRank) => "LDRANK".into(),
            Some(CpuKind::Cpus(list)) => format!("{:4}", list.word().to_uppercase()),
            Some(CpuKind::Domains(list)) => format!("LD{:4}", list.word().to_uppercase()),
            Some(CpuKind::Unit(_)) | None => "MASK".into(),
        };
        let is_set = self.kind != Some(CpuKind::Unit(BindUnit::None));
        self.is_verbose.then(|| {
            VerboseLine::of_mask(
                &format!("cpu-bind={}", title()),
                task,
                &self.numbers[local],
                is_set,
            )
        })
    }
}
