//! What a job asks for and what it was given: nodes, CPUs, memory, generic resources and licenses.

use std::borrow::Cow;

use slalom_model::{
    GPU, GresRequest, KeptOption, LicenseCount, Megabytes, MemoryRequest, Resources, Sharing,
    SizeStyle, Totals, gpus_in,
};

use super::JobView;
use crate::cell::joined;
use crate::tres::Tres;

impl<'a> JobView<'a> {
    /// As admission made them, with defaults filled in.
    pub fn resources(self) -> &'a Resources {
        &self.job.admitted.resources
    }

    /// Its nodes. Of a completing job, only those that it still holds.
    pub fn nodes(self) -> impl Iterator<Item = &'a String> {
        self.job
            .run()
            .into_iter()
            .flat_map(|run| run.held_shares())
            .map(|share| &share.node)
    }

    /// How many [`Self::nodes`] there are, or until the job starts how many it asks for.
    pub fn node_count(self) -> u32 {
        self.job
            .run()
            .map_or(self.job.admitted.totals.nodes, |run| {
                run.held_positions().len()
            })
    }

    /// The first node that it was given, or the one that `--batch` chose.
    pub fn first_node(self) -> Option<&'a String> {
        Some(&self.job.run()?.batch_share()?.node)
    }

    /// Where the script runs, or where srun or salloc does.
    pub fn batch_host(self) -> Option<&'a String> {
        let first = self.first_node()?;
        Some(if self.job.request.batch().is_some() {
            first
        } else {
            &self.job.request.submit_host
        })
    }

    /// What it was given, or until then what it asks for.
    pub fn totals(self) -> Cow<'a, Totals> {
        self.job
            .allocation()
            .map_or(Cow::Borrowed(&self.job.admitted.totals), |allocation| {
                Cow::Owned(allocation.totals())
            })
    }

    /// The top of its range of nodes, while it waits.
    pub fn max_nodes(self) -> Option<u32> {
        if !self.job.is_pending() {
            return None;
        }
        let range = self.resources().nodes?;
        Some(range.max.max(self.job.admitted.totals.nodes))
    }

    pub fn switches(self) -> Option<u32> {
        Some(self.resources().switches?.count)
    }

    /// Without `--cpus-per-task`, those that a task's GPUs bring with them.
    pub fn cpus_per_task(self) -> u32 {
        let resources = self.resources();
        let gpus = u32::try_from(gpus_in(&resources.gres_per_task)).unwrap_or(u32::MAX);
        let for_gpus = gpus.saturating_mul(resources.cpus_per_gpu.unwrap_or(0));
        resources.cpus_per_task.unwrap_or(for_gpus.max(1))
    }

    /// Without `--ntasks-per-socket`, those that a socket's GPUs are for.
    pub fn tasks_per_socket(self) -> Option<u32> {
        let resources = self.resources();
        let for_gpus =
            gpus_in(&resources.gres_per_socket).checked_div(gpus_in(&resources.gres_per_task));
        let for_gpus = for_gpus.and_then(|tasks| u32::try_from(tasks).ok());
        resources
            .tasks_per_socket
            .or(for_gpus.filter(|tasks| *tasks > 0))
    }

    pub fn min_cpus_per_node(self) -> u32 {
        let tasks_with_cpus = match self.resources().tasks_per_node {
            Some(tasks) if !self.resources().overcommit => tasks,
            _ => 1,
        };
        let for_tasks = self.cpus_per_task().saturating_mul(tasks_with_cpus);
        for_tasks.max(self.resources().min_cpus_per_node.unwrap_or(1))
    }

    /// For each node, CPU or GPU, whichever was asked for.
    pub fn min_memory(self) -> Megabytes {
        match self.resources().memory {
            Some(
                MemoryRequest::PerNode(size)
                | MemoryRequest::PerCpu(size)
                | MemoryRequest::PerGpu(size),
            ) => size,
            None => Megabytes(0),
        }
    }

    /// Megabytes for each CPU and for each node, of which a job asks for at most one.
    pub fn memory_per_cpu_and_node(self) -> (Option<u64>, Option<u64>) {
        match self.resources().memory {
            Some(MemoryRequest::PerCpu(size)) => (Some(size.0), None),
            Some(MemoryRequest::PerNode(size)) => (None, Some(size.0)),
            Some(MemoryRequest::PerGpu(_)) | None => (None, None),
        }
    }

    pub fn requested_tres(self) -> String {
        self.tres(&self.job.admitted.totals, &self.resources().licenses)
    }

    pub fn allocated_tres(self) -> Option<String> {
        Some(self.tres(&self.job.allocated()?, &self.job.allocation()?.licenses))
    }

    fn tres(self, totals: &Totals, licenses: &[LicenseCount]) -> String {
        Tres::of(totals, licenses, &self.context.about.tracked_resources).by_id(SizeStyle::Exact)
    }

    pub fn features(self) -> Option<String> {
        self.resources()
            .constraint
            .as_ref()
            .map(ToString::to_string)
    }

    pub fn preferred_features(self) -> Option<String> {
        self.resources().prefer.as_ref().map(ToString::to_string)
    }

    pub fn licenses(self) -> Option<String> {
        let Some(choices) = &self.resources().license_choices else {
            return joined(&self.resources().licenses);
        };
        Some(Vec::from_iter(choices.iter().map(ToString::to_string)).join("|"))
    }

    /// Each with its count, also one that was asked for without.
    pub fn allocated_licenses(self) -> Option<String> {
        let counted = |license: &LicenseCount| LicenseCount {
            is_bare: false,
            ..license.clone()
        };
        joined(self.job.allocation()?.licenses.iter().map(counted))
    }

    pub fn oversubscribe(self) -> &'static str {
        let forced = &self.context.about.oversubscribed_partitions;
        let is_forced = self.partitions.iter().any(|name| forced.contains(name));
        match self.resources().sharing {
            Sharing::Oversubscribe => "YES",
            Sharing::Unspecified if is_forced => "OK",
            Sharing::Unspecified | Sharing::Exclusive | Sharing::ExclusiveUser => "NO",
        }
    }

    pub fn exclusive(self) -> &'static str {
        match self.resources().sharing {
            Sharing::Unspecified | Sharing::Oversubscribe => "NO",
            Sharing::Exclusive => "NODE",
            Sharing::ExclusiveUser => "USER",
        }
    }

    pub fn tres_bind(self) -> Option<String> {
        let for_gpus = self
            .kept(KeptOption::GpuBind)
            .map(|binding| format!("gres/gpu:{binding}"));
        let mut per_task = self.resources().gres_per_task.iter();
        let implied = per_task
            .find(|gres| gres.name == GPU)
            .map(|gpus| format!("gres/gpu:per_task:{}", gpus.count));
        self.kept(KeptOption::TresBind)
            .map(str::to_owned)
            .or(for_gpus)
            .or(implied)
    }

    pub fn tres_frequency(self) -> Option<String> {
        self.kept(KeptOption::GpuFrequency)
            .map(|frequency| format!("gpu:{frequency}"))
    }
}

/// `gres/gpu:v100:2`.
pub fn gres_list(requests: &[GresRequest]) -> Option<String> {
    joined(requests.iter().map(|gres| format!("gres/{gres}")))
}

/// `cpu=2,gres/gpu=1`.
pub fn tres_per_task(resources: &Resources) -> Option<String> {
    let gres = resources.gres_per_task.iter().map(|gres| match &gres.kind {
        Some(kind) => format!("gres/{}:{kind}={}", gres.name, gres.count),
        None => format!("gres/{}={}", gres.name, gres.count),
    });
    joined(
        resources
            .cpus_per_task
            .map(|cpus| format!("cpu={cpus}"))
            .into_iter()
            .chain(gres),
    )
}

pub fn cpus_per_tres(resources: &Resources) -> Option<String> {
    resources
        .cpus_per_gpu
        .map(|cpus| format!("gres/gpu:{cpus}"))
}

pub fn memory_per_tres(resources: &Resources) -> Option<String> {
    match resources.memory? {
        MemoryRequest::PerGpu(size) => Some(format!("gres/gpu:{}", size.0)),
        MemoryRequest::PerNode(_) | MemoryRequest::PerCpu(_) => None,
    }
}

/// A part of a layout request such as `--cores-per-socket`.
pub fn count_or_any(count: Option<u32>) -> String {
    count.map_or_else(|| "*".to_owned(), |count| count.to_string())
}
