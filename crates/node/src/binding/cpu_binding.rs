//! Decides whether and by what rule a step's tasks on one node are bound to CPUs, and makes the
//! variables that say so. [`super::cpu_layout`] applies the rule.

use slalom_model::environment::Variables;
use slalom_model::{
    BindUnit, CpuDistribution, EffectiveStepSpec, IndexSet, Job, StepNode, StepSpec,
};
use slalom_protocol::step::binding::{CpuKind, Request};

use super::BindingContext;
use super::cpu_layout::Layout;
use super::verbose::{VerboseLine, mask, verbosity};

/// The kernel starts no program that has a variable of twice this, so a longer list is left out.
const LIST_LIMIT_BYTES: usize = 64 << 10;

pub struct CpuBinding {
    /// The node binds tasks, at least those that ask.
    pub is_enabled: bool,
    is_bound: bool,
    is_verbose: bool,
    /// `None` if no rule applies, and each task has all the step's CPUs.
    kind: Option<CpuKind>,
    /// Each task's thread indexes.
    pub threads: Vec<IndexSet>,
    /// The same, by the kernel's numbers.
    numbers: Vec<IndexSet>,
}

impl CpuBinding {
    pub fn new(
        node: &BindingContext,
        job: &Job,
        spec: &StepSpec,
        step_node: &StepNode,
        request: &Request,
    ) -> Result<Self, String> {
        let machine = node.machine;
        let settings = node.settings;
        let task_count = step_node.ranks.len();
        let spec = EffectiveStepSpec::new(spec, job);
        let mut spacing = spec.spacing();
        if spec.counts_cpus_by_gpu() {
            spacing.cpus_per_task = (step_node.share.cpus.len() / task_count.max(1)).max(1);
        }
        if settings.fills_sockets {
            spacing.over_sockets.get_or_insert(CpuDistribution::Block);
        }
        let layout = Layout {
            machine,
            threads: machine.threads_of(&step_node.share.cpus),
            task_count,
            spacing,
        };

        let has_asked = request.binds_cpus()
            || request.is_hinted
            || request.shape_unit.is_some()
            || spec.implies_cpu_binding();
        let only_on_request = node.mode.binds_cpus_only_on_request;
        let is_enabled = (only_on_request || settings.is_on) && !layout.threads.is_empty();
        let is_bound = is_enabled && (has_asked || !only_on_request);
        let kind = if !is_bound {
            Some(CpuKind::Unit(BindUnit::None))
        } else if request.cpus.kind.is_some() {
            request.cpus.kind.clone()
        } else {
            let partition = job
                .allocation()
                .map_or("", |allocation| &allocation.partition);
            let unit = layout
                .implied_unit(request.is_hinted)
                .or(request.shape_unit)
                .or(settings.unit(partition))
                .or_else(|| layout.matching_unit())
                .or(settings.autobind);
            unit.map(CpuKind::Unit)
        };
        let (threads, numbers) = match &kind {
            None | Some(CpuKind::Unit(BindUnit::None)) => (
                vec![layout.threads.clone(); task_count as usize],
                vec![machine.kernel_numbers(&layout.threads); task_count as usize],
            ),
            Some(kind) => {
                let threads = layout.bind(kind)?;
                let numbers = threads
                    .iter()
                    .map(|task| machine.kernel_numbers(task))
                    .collect();
                (threads, numbers)
            }
        };
        Ok(Self {
            is_enabled,
            is_bound,
            is_verbose: is_enabled && request.cpus.is_verbose.unwrap_or(settings.is_verbose),
            kind,
            threads,
            numbers,
        })
    }

    /// The kernel's numbers for the CPUs of the node's task number `local`, if it is bound.
    pub fn cpus(&self, local: usize) -> Option<&IndexSet> {
        self.is_bound.then(|| &self.numbers[local])
    }

    /// `SLURM_CPU_BIND` and its companions. A binding by unit is given as the masks that it came
    /// to.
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
        let verbosity = verbosity(self.is_verbose);
        let list = if list.len() <= LIST_LIMIT_BYTES {
            &list[..]
        } else {
            ""
        };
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

    pub fn verbose_line(&self, task: &str, local: usize) -> Option<VerboseLine> {
        if !self.is_verbose {
            return None;
        }
        let title: String = match &self.kind {
            Some(CpuKind::Unit(BindUnit::None)) => "NONE".into(),
            Some(CpuKind::Rank) => "RANK".into(),
            Some(CpuKind::DomainRank) => "LDRANK".into(),
            Some(CpuKind::Cpus(list)) => format!("{:4}", list.word().to_uppercase()),
            Some(CpuKind::Domains(list)) => format!("LD{:4}", list.word().to_uppercase()),
            Some(CpuKind::Unit(_)) | None => "MASK".into(),
        };
        let is_set = self.kind != Some(CpuKind::Unit(BindUnit::None));
        Some(VerboseLine::of_mask(
            &format!("cpu-bind={title}"),
            task,
            &self.numbers[local],
            is_set,
        ))
    }
}
