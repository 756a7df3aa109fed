//! Checks a new or changed job against the cluster, and fills in what it left open.

use slalom_config::EnforceLimits;
use slalom_model::{
    Constraint, Fault, GPU, Job, JobSpec, Megabytes, MemoryRequest, Partition, PartitionState, PendingReason, Refusal,
    Resources,
};

use crate::Scheduler;
use crate::capacity::Arithmetic;
use crate::inventory::Slot;
use crate::place::all_empty;
use crate::timers::latest_start;

const DEFAULT_QOS: &str = "normal";

impl Scheduler {
    /// `groups` are the owner's, or `None` if an administrator vouches for the job. Gives notes for the submitter.
    pub(crate) fn admit(&self, job: &mut Job, groups: Option<&[String]>) -> Result<Vec<String>, Refusal> {
        let mut notes = Vec::new();
        let spec = job.spec.edit();
        if self.policy.lenient {
            self.drop_foreign_names(spec, &mut notes);
        }
        if job.owner.uid == 0 {
            spec.account.get_or_insert_with(|| "root".to_owned());
        }
        spec.qos.get_or_insert_with(|| DEFAULT_QOS.to_owned());
        spec.requeue.get_or_insert(self.policy.requeue);
        if !spec.mail_events.is_empty() {
            spec.mail_user.get_or_insert_with(|| job.owner.user.clone());
        }
        check_mail_user(spec.mail_user.as_deref())?;
        let partitions = self.choose_partitions(spec)?;
        self.check_names(spec)?;
        self.settle_memory(spec, &self.view.partitions[partitions[0]])?;
        let largest = self.nodes_of(partitions[0]).max_by_key(|slot| slot.total.cpus.len());
        job.requested = self.demand(&job.spec.resources, partitions[0]).totals(largest);
        self.set_time_limit(job, &self.view.partitions[partitions[0]])?;

        let mut verdicts: Vec<_> = partitions.iter().map(|index| self.check_in(job, *index, groups)).collect();
        let must_suit_all = self.policy.enforce_partition_limits == EnforceLimits::All;
        if let Some(first) =
            verdicts.iter().position(Result::is_err).filter(|_| must_suit_all || verdicts.iter().all(Result::is_err))
        {
            verdicts.swap_remove(first)?;
        }
        let suited = partitions.iter().zip(&verdicts).filter(|(_, verdict)| verdict.is_ok());
        job.spec.edit().partitions = suited.map(|(index, _)| self.view.partitions[*index].name.clone()).collect();
        if let Err(reason) = self.open_partitions(job) {
            notes.push(format!("the job will wait: {}", self.explain_reason(job, &reason)));
        }
        Ok(notes)
    }

    fn nodes_of(&self, partition: usize) -> impl Iterator<Item = &Slot> + Clone {
        self.reaches[partition].by_weight.iter().map(|index| self.inventory.slot(*index))
    }

    fn has_feature(&self, feature: &str) -> bool {
        self.inventory.slots().iter().any(|slot| slot.node.spec.features.iter().any(|own| own == feature))
    }

    /// Lets a script that was written for some other site run on a personal cluster.
    fn drop_foreign_names(&self, spec: &mut JobSpec, notes: &mut Vec<String>) {
        let mut dropped = Vec::new();
        let mut keep = |kind: &str, name: &str, exists: bool| {
            if !exists {
                dropped.push(format!("{kind} {name}"));
            }
            exists
        };
        spec.partitions.retain(|name| keep("partition", name, self.partition(name).is_some()));
        spec.account.iter().for_each(|name| _ = keep("account", name, name == "root"));
        spec.qos.iter().for_each(|name| _ = keep("QOS", name, name == DEFAULT_QOS));
        spec.reservation.take_if(|name| !keep("reservation", name, false));
        let resources = spec.resources.edit();
        for constraint in [&mut resources.constraint, &mut resources.prefer] {
            constraint.take_if(|own| {
                !keep("feature", &own.to_string(), own.features().iter().all(|name| self.has_feature(name)))
            });
        }
        resources
            .licenses
            .retain(|own| keep("license", &own.name, self.view.licenses.iter().any(|known| known.name == own.name)));
        resources.required_nodes.retain(|name| keep("node", name, self.inventory.find(name).is_some()));
        resources.excluded_nodes.retain(|name| self.inventory.find(name).is_some());
        let lists = [
            &mut resources.gres_per_node,
            &mut resources.gres_per_job,
            &mut resources.gres_per_task,
            &mut resources.gres_per_socket,
        ];
        for gres in lists.into_iter().flatten().filter(|gres| gres.name == GPU) {
            let exists = self.inventory.slots().iter().any(|slot| slot.total.count(gres) > 0);
            gres.kind.take_if(|kind| !keep("GPU type", kind, exists));
        }
        if !dropped.is_empty() {
            dropped.truncate(8);
            notes.push(format!("this machine has no {}; the job runs without", dropped.join(", no ")));
        }
    }

    fn choose_partitions(&self, spec: &mut JobSpec) -> Result<Vec<usize>, Refusal> {
        if spec.partitions.is_empty() {
            let default = self.view.partitions.iter().find(|partition| partition.is_default);
            let missing =
                || Fault::NO_DEFAULT_PARTITION.because("no partition has Default=YES, so name one with --partition");
            spec.partitions.push(default.ok_or_else(missing)?.name.clone());
        }
        let mut chosen = Vec::new();
        for name in &spec.partitions {
            let unknown = || self.no_such_partition(name).prefaced(format!("invalid partition specified: {name}"));
            let mut index = self.find_partition(name).ok_or_else(unknown)?;
            let partition = &self.view.partitions[index];
            if matches!(partition.state, PartitionState::Drain | PartitionState::Inactive) {
                index = partition.alternate.as_ref().and_then(|other| self.find_partition(other)).unwrap_or(index);
            }
            if !chosen.contains(&index) {
                chosen.push(index);
            }
        }
        Ok(chosen)
    }

    fn check_names(&self, spec: &JobSpec) -> Result<(), Refusal> {
        let resources = &spec.resources;
        if let Some(name) = &spec.reservation {
            return Err(Fault::INVALID_RESERVATION.because(format!("there is no reservation {name:?}")));
        }
        let mut named = resources.required_nodes.iter().chain(&resources.excluded_nodes);
        if let Some(name) = named.find(|name| self.inventory.find(name).is_none()) {
            return Err(Fault::INVALID_NODE.because(format!("there is no node called {name:?}; `sinfo -N` lists them")));
        }
        let mut features = resources.constraint.iter().chain(&resources.prefer).flat_map(Constraint::features);
        if let Some(name) = features.find(|name| !self.has_feature(name)) {
            return Err(Fault::INVALID_FEATURE
                .because(format!("no node has the feature {name:?}; `sinfo -o '%N %f'` lists them")));
        }
        for wanted in &resources.licenses {
            let total = self
                .view
                .licenses
                .iter()
                .find(|license| license.name == wanted.name)
                .map_or(0, |license| license.total);
            if wanted.count > total || total == 0 {
                return Err(Fault::INVALID_LICENSE
                    .because(format!("the cluster has {total} licenses called {:?}", wanted.name)));
            }
        }
        let is_known = |name: &str| name == GPU || self.policy.gres_types.iter().any(|known| known == name);
        if let Some(gres) = resources.all_gres().find(|gres| !is_known(&gres.name)) {
            let unknown =
                Fault::INVALID_GRES.because(format!("{:?} is not one of this cluster's GresTypes", gres.name));
            return Err(unknown);
        }
        let counts = [resources.tasks, resources.tasks_per_node, resources.cpus_per_task];
        match resources.nodes {
            _ if counts.contains(&Some(0)) => {
                Err(Fault::BAD_TASK_COUNT.because("a count of tasks or CPUs cannot be 0"))
            }
            Some(range) if range.min > range.max || range.max == 0 => Err(Fault::INVALID_NODE_COUNT.into()),
            _ => Ok(()),
        }
    }

    fn settle_memory(&self, spec: &mut JobSpec, partition: &Partition) -> Result<(), Refusal> {
        let resources = spec.resources.edit();
        if resources.memory.is_none() || resources.memory_is_default {
            let per_gpu = partition.default_memory_per_gpu.or(self.policy.default_memory_per_gpu);
            let per_gpu = per_gpu.filter(|_| resources.all_gres().any(|gres| gres.name == GPU));
            let only_node = self.inventory.slots().first().filter(|_| self.policy.lenient);
            let share = only_node.map(|slot| Megabytes(slot.total.memory.0 / u64::from(slot.total.cpus.len().max(1))));
            resources.memory = (per_gpu.map(MemoryRequest::PerGpu))
                .or(partition.default_memory)
                .or(self.policy.default_memory)
                .or(share.map(MemoryRequest::PerCpu));
            resources.memory_is_default = resources.memory.is_some();
        }
        match (partition.max_memory.or(self.policy.max_memory), resources.memory) {
            (Some(MemoryRequest::PerNode(most)), Some(MemoryRequest::PerNode(asked))) if most.0 > 0 && asked > most => {
                Err(Fault::MEMORY_UNAVAILABLE.because(format!("--mem={asked} is over MaxMemPerNode, which is {most}")))
            }
            (Some(MemoryRequest::PerNode(most)), None | Some(MemoryRequest::PerNode(Megabytes(0)))) if most.0 > 0 => {
                resources.memory = Some(MemoryRequest::PerNode(most));
                Ok(())
            }
            (Some(MemoryRequest::PerCpu(most)), Some(asked)) if most.0 > 0 => {
                pay_with_cpus(resources, asked, most);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn set_time_limit(&self, job: &mut Job, partition: &Partition) -> Result<(), Refusal> {
        job.time_limit = job.spec.time_limit.or(partition.default_time).unwrap_or(partition.max_time);
        if job.spec.time_min.is_some_and(|least| least > job.time_limit) {
            return Err(Fault::INVALID_TIME_LIMIT.because("--time-min is longer than the time limit"));
        }
        if latest_start(job).is_some_and(|latest| latest < job.spec.begin.unwrap_or(self.now).max(self.now)) {
            return Err(Fault::INVALID_TIME_LIMIT.because("the job could not finish by its --deadline"));
        }
        Ok(())
    }

    /// Whether the partition takes the job, if only to let it wait.
    fn check_in(&self, job: &Job, index: usize, groups: Option<&[String]>) -> Result<(), Refusal> {
        let partition = &self.view.partitions[index];
        check_access(job, partition, groups)?;
        let exceeded = self.exceeded_limit(job, index);
        let is_too_wide = matches!(exceeded, Some(PendingReason::PartitionConfig | PendingReason::PartitionNodeLimit));
        if is_too_wide || self.place(&self.demand(&job.spec.resources, index), all_empty).is_none() {
            self.check_one_node(job, index)?;
            if !is_too_wide {
                let name = &partition.name;
                return Err(Fault::NODE_CONFIGURATION
                    .because(format!("no set of nodes in {name:?} has all of: {}", describe(job))));
            }
        }
        let is_enforced = self.policy.lenient || self.policy.enforce_partition_limits != EnforceLimits::No;
        let Some(reason) = exceeded.filter(|_| is_enforced) else { return Ok(()) };
        let fault = match reason {
            PendingReason::PartitionTimeLimit => Fault::INVALID_TIME_LIMIT,
            PendingReason::PartitionNodeLimit => Fault::INVALID_NODE_COUNT,
            _ => Fault::TOO_MANY_CPUS,
        };
        Err(fault.because(self.explain_reason(job, &reason)))
    }

    /// Names the part of a request that no single node of the partition could meet.
    fn check_one_node(&self, job: &Job, index: usize) -> Result<(), Refusal> {
        let (resources, name, nodes) = (&job.spec.resources, &self.view.partitions[index].name, self.nodes_of(index));
        let refuse = |cause: String| Fault::NODE_CONFIGURATION.because(cause);
        let outside =
            |node: &&String| self.inventory.find(node).is_some_and(|at| !self.reaches[index].nodes.contains(at as u32));
        if let Some(node) = resources.required_nodes.iter().find(outside) {
            return Err(refuse(format!("{node} is not in partition {name:?}")));
        }
        let Some(most_cpus) = nodes.clone().map(|slot| slot.total.cpus.len()).max() else { return Ok(()) };
        let each = resources.cpus_per_task.unwrap_or(1);
        let tasks =
            resources.tasks_per_node.filter(|_| !resources.overcommit && resources.tasks.is_none()).unwrap_or(1);
        let cpus = each.saturating_mul(tasks).max(resources.min_cpus_per_node.unwrap_or(1));
        if cpus > most_cpus {
            let cause =
                format!("{cpus} CPUs on one node is more than any node in {name:?} has; the largest has {most_cpus}");
            return Err(refuse(cause).prefaced("CPU count per node can not be satisfied"));
        }
        let most_memory = nodes.clone().map(|slot| slot.total.memory).max().unwrap_or_default();
        let memory = match resources.memory.filter(|_| !resources.memory_is_default) {
            Some(MemoryRequest::PerNode(size) | MemoryRequest::PerGpu(size)) => size,
            Some(MemoryRequest::PerCpu(size)) => Megabytes(size.0.saturating_mul(cpus.into())),
            None => Megabytes(0),
        };
        if memory > most_memory {
            let cause =
                format!("{memory} of memory is more than any node in {name:?} has; the largest has {}M", most_memory.0);
            return Err(refuse(cause).prefaced("Memory specification can not be satisfied"));
        }
        for gres in resources.gres_per_node.iter().chain(&resources.gres_per_task) {
            let most = nodes.clone().map(|slot| slot.total.count(gres)).max().unwrap_or(0);
            if gres.count > most {
                return Err(refuse(format!("{gres} is more than any node in {name:?} has; the most is {most}")));
            }
        }
        for gres in &resources.gres_per_job {
            let all: u64 = nodes.clone().fold(0, |sum, slot| sum.saturating_add(slot.total.count(gres)));
            if gres.count > all {
                return Err(refuse(format!("{gres} is more than partition {name:?} has, which is {all}")));
            }
        }
        Ok(())
    }
}

/// MailProg runs as SlurmUser, and mail programs take such an address for an option, a command or a file.
pub(crate) fn check_mail_user(addresses: Option<&str>) -> Result<(), Refusal> {
    let mut words = addresses.unwrap_or_default().split(|letter: char| letter == ',' || letter.is_whitespace());
    match words
        .find(|word| word.starts_with(['-', '+']) || word.contains(['|', '/']) || word.contains(char::is_control))
    {
        Some(word) => Err(Fault::INVALID_VALUE.because(format!("{word:?} is not a mail address"))),
        None => Ok(()),
    }
}

/// Under MaxMemPerCPU, a job that wants more memory is given more CPUs.
fn pay_with_cpus(resources: &mut Resources, asked: MemoryRequest, most: Megabytes) {
    let cpus_for = |size: Megabytes| u32::try_from(size.0.div_ceil(most.0)).unwrap_or(u32::MAX);
    match asked {
        MemoryRequest::PerCpu(size) if size > most => {
            resources.cpus_per_task = Some(resources.cpus_per_task.unwrap_or(1).saturating_mul(cpus_for(size)));
            resources.memory = Some(MemoryRequest::PerCpu(Megabytes(size.0.div_ceil(cpus_for(size).into()))));
        }
        MemoryRequest::PerNode(size) if size > most => {
            resources.min_cpus_per_node = resources.min_cpus_per_node.max(Some(cpus_for(size)));
        }
        _ => {}
    }
}

fn check_access(job: &Job, partition: &Partition, groups: Option<&[String]>) -> Result<(), Refusal> {
    let (name, spec, is_root) = (&partition.name, &job.spec, job.owner.uid == 0);
    let only = |fault: Fault, kind: &str, list: &[String]| {
        Err(fault.because(format!("partition {name:?} is only for the {kind} {}", list.join(", "))))
    };
    let lists = |list: &[String], value: &Option<String>| {
        list.iter().any(|item| value.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(item)))
    };
    let in_group = groups.is_none_or(|groups| groups.iter().any(|group| partition.allow_groups.contains(group)));
    if matches!(partition.state, PartitionState::Drain | PartitionState::Inactive) {
        Err(Fault::PARTITION_UNAVAILABLE.because(format!("partition {name:?} takes no new jobs")))
    } else if (partition.root_only && !is_root) || (partition.disable_root_jobs && is_root) {
        Err(Fault::ACCESS_DENIED
            .because(format!("partition {name:?} is {} for root", if is_root { "not" } else { "only" })))
    } else if !partition.allow_groups.is_empty() && !in_group && !is_root {
        only(Fault::GROUP_NOT_PERMITTED, "groups", &partition.allow_groups)
    } else if !partition.submit_hosts.is_empty() && !partition.submit_hosts.contains(&spec.submit_host) {
        only(Fault::ACCESS_DENIED, "submit hosts", &partition.submit_hosts)
    } else if !partition.allow_accounts.is_empty() && !lists(&partition.allow_accounts, &spec.account) {
        only(Fault::INVALID_ACCOUNT, "accounts", &partition.allow_accounts)
    } else if partition.allow_accounts.is_empty() && lists(&partition.deny_accounts, &spec.account) {
        Err(Fault::INVALID_ACCOUNT.because(format!("partition {name:?} denies that account")))
    } else if !partition.allow_qos.is_empty() && !lists(&partition.allow_qos, &spec.qos) {
        only(Fault::INVALID_QOS, "QOS", &partition.allow_qos)
    } else if partition.allow_qos.is_empty() && lists(&partition.deny_qos, &spec.qos) {
        Err(Fault::INVALID_QOS.because(format!("partition {name:?} denies that QOS")))
    } else {
        Ok(())
    }
}

/// The request in a few words: `2 nodes, 8 CPUs, 4G of memory, gpu:2, features amd&ib`.
pub(crate) fn describe(job: &Job) -> String {
    let (totals, resources) = (&job.requested, &job.spec.resources);
    let mut parts = vec![crate::explain::counted(totals.nodes, "node"), crate::explain::counted(totals.cpus, "CPU")];
    parts.push(format!("{} of memory", totals.memory));
    parts.extend(totals.gres.iter().map(ToString::to_string));
    parts.extend(resources.tmp_disk.map(|size| format!("{size} of temporary disk")));
    parts.extend(resources.constraint.iter().map(|constraint| format!("features {constraint}")));
    for (label, nodes) in [("including", &resources.required_nodes), ("not", &resources.excluded_nodes)] {
        parts.extend((!nodes.is_empty()).then(|| format!("{label} {}", slalom_model::hostlist::fold(nodes))));
    }
    parts.join(", ")
}
