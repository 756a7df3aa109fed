//! What a step inherits from its job. srun, the scheduler and the node all ask here.
//!
//! | what | if srun does not say |
//! |---|---|
//! | tasks | as many as the CPUs hold if it counts CPUs for each, or else one on each node |
//! | CPUs per task | the job's, unless the step is nested in another |
//! | threads, sockets and cores; distribution | the job's |
//! | GRES | the job's for each task, or else what the job asked for on the node |
//! | memory | the job's per CPU or per GPU, or else all that the job has on the node |
//!
//! srun does say how many tasks if it has the job's `SLURM_NTASKS`: see its `inherited.rs`. A step
//! without [`StepSpec::has_own_counts`], such as a nested one, has all the job's tasks if it spans
//! the job.
//!
//! Options that only the node reads, such as `--gpu-bind`, are not in a [`StepSpec`]. For those,
//! srun falls back on the job's as it writes the supervisors' instructions.

use super::StepSpec;
use crate::{
    Allocation, Distribution, GresRequest, Job, Megabytes, MemoryRequest, NodeRange, Resources,
    TaskCpuLayout, gpus_in,
};

/// `--mem=0`.
pub const ALL_MEMORY: MemoryRequest = MemoryRequest::PerNode(Megabytes(0));

/// A step's request, with what it leaves open taken from its job.
///
/// Where a method gives `None`, neither has said, and the cluster's configuration decides.
#[derive(Clone, Copy)]
pub struct EffectiveStepSpec<'a> {
    /// As srun sent it.
    pub step: &'a StepSpec,
    job: &'a Resources,
    job_memory: Option<MemoryRequest>,
}

impl<'a> EffectiveStepSpec<'a> {
    pub fn new(step: &'a StepSpec, job: &'a Job) -> Self {
        Self {
            step,
            job: &job.admitted.resources,
            job_memory: job.memory_for_steps(),
        }
    }

    /// How many tasks the step has on up to `nodes` nodes. If those are all that the job has,
    /// `job_tasks` is how many the job has on them. `None` if it has as many as its CPUs hold.
    pub fn tasks(self, nodes: u32, job_tasks: Option<u32>) -> Option<u32> {
        let asked = &self.step.resources;
        if self.names_node_of_each_task() {
            return Some(asked.required_nodes.len() as u32);
        }
        if asked.tasks.is_some() {
            return asked.tasks;
        }
        if let Some(each) = asked.tasks_per_node {
            return Some(each.saturating_mul(nodes));
        }
        let on_all_nodes = gpus_in(&asked.gres_per_node).saturating_mul(nodes.into());
        let gpus = gpus_in(&asked.gres_per_job).max(on_all_nodes);
        if let Some(each) = asked.tasks_per_gpu
            && gpus > 0
        {
            return Some(each.saturating_mul(gpus as u32));
        }
        if let Some(tasks @ 1..) = gpus.checked_div(gpus_in(&asked.gres_per_task)) {
            return Some(tasks as u32);
        }
        if self.step.has_own_counts {
            return asked.cpus_per_task.is_none().then_some(nodes);
        }
        Some(job_tasks.unwrap_or(nodes.saturating_mul(self.job.tasks_per_node.unwrap_or(1))))
    }

    /// `--distribution=arbitrary`, whose node list has a name for each rank.
    pub fn names_node_of_each_task(self) -> bool {
        let asked = &self.step.resources;
        asked.distribution == Some(Distribution::Arbitrary) && !asked.required_nodes.is_empty()
    }

    /// A job's arbitrary distribution is not inherited, since its node list is not.
    pub fn distribution(self) -> Option<Distribution> {
        let of_job = self.job.distribution;
        let inherited = of_job.filter(|distribution| *distribution != Distribution::Arbitrary);
        self.step.resources.distribution.or(inherited)
    }

    pub fn packs_nodes(self) -> Option<bool> {
        self.distribution_request().packs_nodes
    }

    /// The request that has the lower levels of `--distribution`. The step's option replaces all of
    /// the job's.
    fn distribution_request(self) -> &'a Resources {
        let asked = &self.step.resources;
        let says_any = asked.distribution.is_some()
            || asked.over_sockets.is_some()
            || asked.packs_nodes.is_some();
        if says_any { asked } else { self.job }
    }

    /// How the tasks lie over a node's sockets and cores.
    pub fn spacing(self) -> TaskCpuLayout {
        let asked = &self.step.resources;
        let mut cpus_per_task = asked.cpus_per_task;
        if self.step.parent.is_none() {
            cpus_per_task = cpus_per_task.or(self.job.cpus_per_task);
        }
        TaskCpuLayout {
            cpus_per_task: cpus_per_task.unwrap_or(1).max(1),
            threads_per_core: asked.threads_per_core.or(self.job.threads_per_core),
            tasks_per_core: asked.tasks_per_core.or(self.job.tasks_per_core),
            tasks_per_socket: asked.tasks_per_socket.or(self.job.tasks_per_socket),
            over_sockets: self.distribution_request().over_sockets,
            over_cores: self.distribution_request().over_cores,
        }
    }

    /// Whether the step takes only the CPUs that it needs, rather than all the job's on its nodes.
    pub fn is_exact(self) -> bool {
        let asked = &self.step.resources;
        let counts_cpus = asked.cpus_per_task.is_some() || self.cpus_per_gpu().is_some();
        self.step.exact || (counts_cpus && !asked.overcommit)
    }

    /// The job's hold unless the step counts its CPUs by task, or is meant to see all of the job.
    pub fn cpus_per_gpu(self) -> Option<u32> {
        let asked = &self.step.resources;
        if self.step.has_own_counts && asked.cpus_per_task.is_none() {
            return asked.cpus_per_gpu.or(self.job.cpus_per_gpu);
        }
        asked.cpus_per_gpu
    }

    pub fn job_threads_per_core(self) -> Option<u32> {
        self.job.threads_per_core
    }

    pub fn job_tasks_per_node(self) -> Option<u32> {
        self.job.tasks_per_node
    }

    /// The CPUs that the job asked for, on a node where it has so many tasks.
    pub fn cpus_of_job(self, tasks: u32) -> u32 {
        tasks.saturating_mul(self.job.cpus_per_task.unwrap_or(1))
    }

    /// The request whose GRES a step gets if it asks for none, since a job of whole nodes has more
    /// than it asked for. `None` if the step gets all that the job has.
    pub fn inherited_gres_request(self) -> Option<&'a Resources> {
        let asks_for_gres =
            self.job.all_gres().next().is_some() || self.job.tasks_per_gpu.is_some();
        let needs_unasked_gpus = self.counts_by_gpu() && !asks_for_gres;
        let is_limited = self.step.has_own_counts && self.job.gres_per_socket.is_empty();
        (is_limited && !needs_unasked_gpus).then_some(self.job)
    }

    /// Whether the step itself asks for CPUs or memory for each GPU.
    pub fn counts_by_gpu(self) -> bool {
        let asked = &self.step.resources;
        asked.cpus_per_gpu.is_some() || matches!(asked.memory, Some(MemoryRequest::PerGpu(_)))
    }

    /// Whether the step may have more tasks than CPUs.
    ///
    /// A nested step runs where its parent's task would have, so it is never short of CPUs. Nor is
    /// one whose every task has been given its node by name.
    pub fn overcommits(self) -> bool {
        self.step.resources.overcommit
            || self.job.overcommit
            || self.step.parent.is_some()
            || self.names_node_of_each_task()
    }

    /// Whether the CPUs were counted by GPU, so that the tasks divide them evenly.
    pub fn counts_cpus_by_gpu(self) -> bool {
        let asked = &self.step.resources;
        asked.cpus_per_task.is_none() && asked.cpus_per_gpu.or(self.job.cpus_per_gpu).is_some()
    }

    /// Whether the step or the job says anything that implies binding tasks to CPUs.
    pub fn implies_cpu_binding(self) -> bool {
        [&self.step.resources, self.job].into_iter().any(|asked| {
            asked.names_cpus()
                || asked.threads_per_core.is_some()
                || asked.tasks_per_core.is_some()
                || asked.tasks_per_socket.is_some()
                || asked.over_sockets.is_some()
                || asked.over_cores.is_some()
        })
    }

    fn names_gres(self) -> bool {
        self.step.resources.all_gres().next().is_some()
    }

    /// The job's, unless the step says anything about GRES.
    pub fn gres_per_task(self) -> &'a [GresRequest] {
        if self.step.without_gres || self.names_gres() {
            &self.step.resources.gres_per_task
        } else {
            &self.job.gres_per_task
        }
    }

    /// The request whose `gres_per_task` and `tasks_per_gpu` say which GPUs each task sees.
    pub fn gpu_binding_request(self) -> &'a Resources {
        if self.step.resources.tasks_per_gpu.is_some() || self.names_gres() {
            &self.step.resources
        } else {
            self.job
        }
    }

    pub fn one_task_per_gpu(self) -> Option<bool> {
        let asked = &self.step.resources;
        asked.one_task_per_gpu.or(self.job.one_task_per_gpu)
    }

    /// Whether other steps are kept off its GRES. Those that it inherited whole are shared.
    pub fn holds_gres(self) -> bool {
        self.names_gres() || !self.job.gres_per_task.is_empty()
    }

    /// Whether other steps are kept off its memory. Memory that it inherited is shared.
    pub fn holds_memory(self) -> bool {
        self.step.own_memory().is_some()
    }

    /// The step's memory on a node where it has so many CPUs and GPUs, and the job has `of_job`.
    pub fn memory(self, cpus: u32, gpus: u64, of_job: Megabytes) -> Megabytes {
        let times = |size: Megabytes, count: u64| Megabytes(size.0.saturating_mul(count));
        match (self.step.resources.memory, self.job_memory) {
            (Some(ALL_MEMORY), _) => of_job,
            (Some(MemoryRequest::PerNode(size)), _) => size,
            (Some(MemoryRequest::PerCpu(size)), _) => times(size, cpus.into()),
            (Some(MemoryRequest::PerGpu(size)), _) => times(size, gpus),
            (None, Some(MemoryRequest::PerCpu(size @ Megabytes(1..)))) => {
                times(size, cpus.into()).min(of_job)
            }
            (None, Some(MemoryRequest::PerGpu(size))) if gpus > 0 => times(size, gpus).min(of_job),
            (None, _) => of_job,
        }
    }
}

impl Job {
    /// The request for memory that its variables repeat, and its steps inherit. As in Slurm, only a
    /// batch job passes on a default.
    pub fn memory_for_steps(&self) -> Option<MemoryRequest> {
        let resources = &self.admitted.resources;
        if resources.memory_is_default && self.request.batch().is_none() {
            return None;
        }
        resources.memory
    }
}

impl StepSpec {
    /// The memory that it asks for, unless that is all that the job has.
    pub fn own_memory(&self) -> Option<MemoryRequest> {
        self.resources.memory.filter(|memory| *memory != ALL_MEMORY)
    }

    /// The one step of a job that srun made for it. srun's options have gone into the job, so this
    /// repeats only those that a step would not inherit.
    pub fn filling(job: &Job) -> Self {
        let of_job = &job.admitted.resources;
        let allocated = job.allocation().map(Allocation::totals).unwrap_or_default();
        let mut resources = Resources::default();
        resources.take_distribution_from(of_job);
        if of_job.distribution == Some(Distribution::Arbitrary) {
            resources.required_nodes.clone_from(&of_job.required_nodes);
        }
        // `MaxMemPerCPU` may have given the job a count that its user did not.
        if job.request.resources.cpus_per_task.is_some() {
            resources.cpus_per_task = of_job.cpus_per_task;
        }
        if of_job.counts_tasks() {
            resources.tasks = Some(allocated.tasks);
        }
        if of_job.packs_nodes == Some(true) {
            resources.nodes = Some(NodeRange {
                min: allocated.nodes,
                max: allocated.nodes,
            });
        }
        Self {
            name: job.request.name.clone(),
            resources,
            has_own_counts: true,
            ..Self::default()
        }
    }

    /// Whether a step is `--exact` because its job counts CPUs for each task.
    ///
    /// That holds where srun has the job's `SLURM_CPUS_PER_TASK`, which a script may unset. A later
    /// component of a heterogeneous job has no such variable of its own, so there it always holds.
    pub fn inherits_exact(job: &Job, has_cpus_per_task_variable: bool) -> bool {
        job.admitted.resources.cpus_per_task.is_some()
            && (has_cpus_per_task_variable || job.is_follower())
    }
}
