//! Checks a new or changed job against the cluster, and fills in what it left open.

mod foreign_names;
mod impossible;
mod partition_access;

pub(crate) use impossible::describe;
use partition_access::check_access;
pub(crate) use partition_access::check_mail_user;
use slalom_config::EnforceLimits;
use slalom_model::{
    Constraint, Fault, GPU, Job, JobOptions, JobSpec, Megabytes, MemoryRequest, Partition,
    PartitionState, PendingReason, Refusal, Resources,
};

use crate::Scheduler;
use crate::cluster::ClusterView;
use crate::explain::explain_reason;
use crate::nodes::NodeState;
use crate::placement::{Demand, all_empty, select_nodes};
use crate::reservations;
use crate::timers::latest_start;

/// Why a job is being checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    Submitted,
    /// To other partitions.
    Moved,
    Changed,
    /// After it had ended.
    Requeued,
}

impl ClusterView<'_> {
    pub(crate) fn has_feature(&self, feature: &str) -> bool {
        self.nodes
            .slots()
            .iter()
            .any(|slot| slot.node.spec.features.iter().any(|own| own == feature))
    }
}

impl Scheduler {
    /// `groups` are the owner's, or `None` if an administrator vouches for the job. Gives notes for the submitter.
    pub(crate) fn admit(
        &self,
        job: &mut Job,
        groups: Option<&[String]>,
        occasion: Occasion,
    ) -> Result<Vec<String>, Refusal> {
        let mut notes = Vec::new();
        let spec = job.spec.edit();
        if self.policy.lenient && occasion == Occasion::Submitted {
            self.drop_foreign_names(spec, &mut notes);
        }
        spec.requeue.get_or_insert(self.policy.requeue);
        if !spec.mail_events.is_empty() {
            spec.mail_user.get_or_insert_with(|| job.owner.user.clone());
        }
        check_mail_user(spec.mail_user.as_deref())?;
        let partitions = self.choose_partitions(spec, occasion)?;
        self.check_names(spec)?;
        self.settle_memory(spec, &self.view.partitions[partitions[0]]);
        notes.extend(
            self.cluster()
                .apply_account_and_qos(job, &self.view.partitions[partitions[0]].name),
        );
        let largest = self.reaches[partitions[0]]
            .largest
            .map(|index| self.inventory.slot(index));
        job.requested = Demand::new(&self.cluster(), &job.admitted().resources, partitions[0])
            .totals(largest)
            .into();
        self.set_time_limit(job, &self.view.partitions[partitions[0]])?;

        notes.extend(reservations::check_membership(
            &self.cluster(),
            job,
            groups,
        )?);
        let check = |index: &usize| {
            let partition = &self.view.partitions[*index];
            self.cluster().check_association(job, partition)?;
            self.check_in(job, *index, groups, occasion)?;
            self.cluster().check_limits(job, partition)
        };
        let mut verdicts: Vec<_> = partitions.iter().map(check).collect();
        let must_suit_all = self.policy.enforce_partition_limits == EnforceLimits::All;
        if let Some(first) = verdicts
            .iter()
            .position(Result::is_err)
            .filter(|_| must_suit_all || verdicts.iter().all(Result::is_err))
        {
            verdicts.swap_remove(first)?;
        }
        let suited = partitions
            .iter()
            .zip(&verdicts)
            .filter(|(_, verdict)| verdict.is_ok());
        job.spec.edit().partitions = suited
            .map(|(index, _)| self.view.partitions[*index].name.clone())
            .collect();
        self.cluster().record_accounting(job, None);
        if let Some(Ok(note)) = verdicts.into_iter().find(Result::is_ok) {
            notes.extend(note);
        }
        if let Err(reason) = self.cluster().open_partitions(job) {
            notes.push(format!(
                "the job will wait: {}",
                explain_reason(&self.cluster(), job, &reason)
            ));
        }
        Ok(notes)
    }

    fn nodes_of(&self, partition: usize) -> impl Iterator<Item = &NodeState> + Clone {
        self.reaches[partition]
            .by_weight
            .iter()
            .map(|index| self.inventory.slot(*index))
    }

    fn choose_partitions(
        &self,
        spec: &mut JobOptions,
        occasion: Occasion,
    ) -> Result<Vec<usize>, Refusal> {
        if let Some(reservation) = spec
            .reservation
            .as_ref()
            .filter(|_| spec.partitions.is_empty())
        {
            spec.partitions.extend(
                self.view
                    .reservation(reservation)
                    .and_then(|own| own.partition.clone()),
            );
        }
        if spec.partitions.is_empty() {
            let default = self
                .view
                .partitions
                .iter()
                .find(|partition| partition.is_default);
            let missing = || {
                Fault::NO_DEFAULT_PARTITION
                    .because("no partition has Default=YES, so name one with --partition")
            };
            spec.partitions
                .push(default.ok_or_else(missing)?.name.clone());
        }
        let mut chosen = Vec::new();
        for name in &spec.partitions {
            let unknown = || {
                self.view
                    .no_such_partition(name)
                    .prefaced(format!("invalid partition specified: {name}"))
            };
            let mut index = self.cluster().find_partition(name).ok_or_else(unknown)?;
            let partition = &self.view.partitions[index];
            if turns_away(partition, occasion) {
                index = partition
                    .alternate
                    .as_ref()
                    .and_then(|other| self.cluster().find_partition(other))
                    .unwrap_or(index);
            }
            if !chosen.contains(&index) {
                chosen.push(index);
            }
        }
        Ok(chosen)
    }

    fn check_names(&self, spec: &JobSpec) -> Result<(), Refusal> {
        let resources = &spec.resources;
        let mut named = resources
            .required_nodes
            .iter()
            .chain(&resources.excluded_nodes);
        if let Some(name) = named.find(|name| self.inventory.find(name).is_none()) {
            return Err(Fault::INVALID_NODE.because(format!(
                "there is no node called {name:?}; `sinfo -N` lists them"
            )));
        }
        let mut features = resources
            .constraint
            .iter()
            .chain(&resources.prefer)
            .flat_map(Constraint::features);
        if let Some(name) = features.find(|name| !self.cluster().has_feature(name)) {
            return Err(Fault::INVALID_FEATURE.because(format!(
                "no node has the feature {name:?}; `sinfo -o '%N %f'` lists them"
            )));
        }
        if let Some((name, total)) = self.view.lacking_license(&resources.licenses) {
            return Err(Fault::INVALID_LICENSE
                .because(format!("the cluster has {total} licenses called {name:?}")));
        }
        let is_known =
            |name: &str| name == GPU || self.policy.gres_types.iter().any(|known| known == name);
        if let Some(gres) = resources.all_gres().find(|gres| !is_known(&gres.name)) {
            let unknown = Fault::INVALID_GRES.because(format!(
                "{:?} is not one of this cluster's GresTypes",
                gres.name
            ));
            return Err(unknown);
        }
        let counts = [
            resources.tasks,
            resources.tasks_per_node,
            resources.cpus_per_task,
        ];
        match resources.nodes {
            _ if counts.contains(&Some(0)) => {
                Err(Fault::BAD_TASK_COUNT.because("a count of tasks or CPUs cannot be 0"))
            }
            Some(range) if range.min > range.max || range.max == 0 => {
                Err(Fault::INVALID_NODE_COUNT.into())
            }
            _ => Ok(()),
        }
    }

    fn settle_memory(&self, spec: &mut JobSpec, partition: &Partition) {
        let resources = spec.resources.edit();
        if resources.memory.is_none() || resources.memory_is_default {
            let per_gpu = partition
                .default_memory_per_gpu
                .or(self.policy.default_memory_per_gpu);
            let per_gpu = per_gpu.filter(|_| resources.all_gres().any(|gres| gres.name == GPU));
            let only_node = self
                .inventory
                .slots()
                .first()
                .filter(|_| self.policy.lenient);
            let share = only_node.map(|slot| {
                Megabytes(slot.total.memory.0 / u64::from(slot.total.cpus.len().max(1)))
            });
            resources.memory = (per_gpu.map(MemoryRequest::PerGpu))
                .or(partition.default_memory)
                .or(self.policy.default_memory)
                .or(share.map(MemoryRequest::PerCpu));
            resources.memory_is_default = resources.memory.is_some();
        }
        if let (Some(MemoryRequest::PerCpu(most @ Megabytes(1..))), Some(asked)) = (
            partition.max_memory.or(self.policy.max_memory),
            resources.memory,
        ) {
            pay_with_cpus(resources, asked, most);
        }
    }

    fn set_time_limit(&self, job: &mut Job, partition: &Partition) -> Result<(), Refusal> {
        let default = || {
            partition
                .default_time
                .unwrap_or_default()
                .min(self.cluster().longest_time(job, partition))
        };
        job.time_limit = job.spec.time_limit.unwrap_or_else(default);
        if job
            .spec
            .time_min
            .is_some_and(|least| least > job.time_limit)
        {
            return Err(
                Fault::INVALID_TIME_LIMIT.because("--time-min is longer than the time limit")
            );
        }
        if latest_start(job)
            .is_some_and(|latest| latest < job.spec.begin.unwrap_or(self.now).max(self.now))
        {
            return Err(
                Fault::INVALID_TIME_LIMIT.because("the job could not finish by its --deadline")
            );
        }
        Ok(())
    }

    /// Whether the partition takes the job, if only to let it wait.
    fn check_in(
        &self,
        job: &Job,
        index: usize,
        groups: Option<&[String]>,
        occasion: Occasion,
    ) -> Result<(), Refusal> {
        let partition = &self.view.partitions[index];
        if turns_away(partition, occasion) {
            return Err(Fault::PARTITION_UNAVAILABLE
                .because(format!("partition {:?} takes no new jobs", partition.name)));
        }
        check_access(job, partition, self.view.directory(), groups)?;
        let demand = Demand::new(&self.cluster(), &job.admitted().resources, index);
        let asked = Megabytes(job.requested.memory.0 / u64::from(job.requested.nodes.max(1)));
        let is_exact = !matches!(
            job.admitted().resources.memory,
            None | Some(MemoryRequest::PerNode(Megabytes(0)))
        );
        if let Some(most) = demand
            .max_memory_per_node()
            .filter(|most| is_exact && asked > *most)
            && select_nodes(&self.cluster(), &demand, all_empty).is_none()
        {
            return Err(Fault::MEMORY_UNAVAILABLE.because(format!(
                "{asked} on one node is over MaxMemPerNode, which is {most}"
            )));
        }
        let exceeded = self.cluster().exceeded_limit(job, index);
        let is_too_wide = matches!(
            exceeded,
            Some(PendingReason::PartitionConfig | PendingReason::PartitionNodeLimit)
        );
        if is_too_wide || select_nodes(&self.cluster(), &demand, all_empty).is_none() {
            self.check_one_node(job, index)?;
            if !is_too_wide {
                let name = &partition.name;
                return Err(Fault::NODE_CONFIGURATION.because(format!(
                    "no set of nodes in {name:?} has all of: {}",
                    describe(job)
                )));
            }
        }
        let is_enforced =
            self.policy.lenient || self.policy.enforce_partition_limits != EnforceLimits::No;
        let Some(reason) = exceeded.filter(|_| is_enforced) else {
            return Ok(());
        };
        let fault = match reason {
            PendingReason::PartitionTimeLimit => Fault::INVALID_TIME_LIMIT,
            PendingReason::PartitionNodeLimit => Fault::INVALID_NODE_COUNT,
            _ => Fault::TOO_MANY_CPUS,
        };
        Err(fault.because(explain_reason(&self.cluster(), job, &reason)))
    }
}

/// Under MaxMemPerCPU, a job that wants more memory is given more CPUs.
fn pay_with_cpus(resources: &mut Resources, asked: MemoryRequest, most: Megabytes) {
    let cpus_for = |size: Megabytes| u32::try_from(size.0.div_ceil(most.0)).unwrap_or(u32::MAX);
    match asked {
        MemoryRequest::PerCpu(size) if size > most => {
            resources.cpus_per_task = Some(
                resources
                    .cpus_per_task
                    .unwrap_or(1)
                    .saturating_mul(cpus_for(size)),
            );
            resources.memory = Some(MemoryRequest::PerCpu(Megabytes(
                size.0.div_ceil(cpus_for(size).into()),
            )));
        }
        MemoryRequest::PerNode(size) if size > most => {
            resources.min_cpus_per_node = resources.min_cpus_per_node.max(Some(cpus_for(size)));
        }
        _ => {}
    }
}

/// A partition that takes no new jobs still keeps those that it has.
fn turns_away(partition: &Partition, occasion: Occasion) -> bool {
    occasion != Occasion::Changed
        && matches!(
            partition.state,
            PartitionState::Drain | PartitionState::Inactive
        )
}
