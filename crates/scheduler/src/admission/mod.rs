//! Admission: checks a job's request against the cluster, and chooses what the request left open.
//!
//! [`admit`] runs when a job is submitted, when it is updated and when it is requeued. It reads the
//! request and a view of the cluster, and gives either a refusal or its conclusions: the
//! partitions, account, QOS, resources and time limit that the job will have. It never changes the
//! request, so each run starts again from what the user asked for.
//!
//! | file | its job |
//! |---|---|
//! | `earlier_choices.rs` | what stays as it was when a job is admitted again |
//! | `partitions.rs` | chooses the partitions, and checks that each can take the job |
//! | `partition_access.rs` | whom a partition is for |
//! | `qos_list.rs` | chooses among several QOS |
//! | `resources.rs` | checks names and counts, and fills in the memory |
//! | `impossible.rs` | names the part of a request that no node could meet |
//! | `foreign_names.rs` | lets another site's script run on a personal cluster |
//!
//! Accounts, QOS and their limits are checked in `accounting/admission.rs`. Start with [`admit`].

mod earlier_choices;
mod foreign_names;
mod impossible;
mod partition_access;
mod partitions;
mod qos_list;
mod resources;

use slalom_model::accounting::{JobAccounting, QosFlag};
use slalom_model::{Admitted, Fault, Job, Partition, Refusal, Shared, TimeLimit, Totals};

use crate::cluster::ClusterView;
use crate::explain::explain_reason;
use crate::jobs::latest_start;
use crate::placement::Demand;
use crate::reservations;
pub(crate) use earlier_choices::EarlierChoices;
pub(crate) use foreign_names::drop_foreign_names;
pub(crate) use impossible::describe;

/// What admission has concluded about a job.
pub(crate) struct Admission {
    admitted: Shared<Admitted>,
    time_limit: TimeLimit,
    accounting: JobAccounting,
    /// Things that the submitter should know.
    hints: Vec<String>,
}

impl Admission {
    /// Writes the conclusions into the job's record, and gives the hints.
    pub fn apply_to(self, job: &mut Job) -> Vec<String> {
        job.admitted = self.admitted;
        job.time_limit = self.time_limit;
        job.accounting = self.accounting;
        self.hints
    }
}

/// Decides whether the cluster takes a waiting job, and on what terms.
///
/// `groups` are those of the job's owner, or `None` if an operator vouches for the job.
pub(crate) fn admit(
    cluster: &ClusterView,
    job: &Job,
    groups: Option<&[String]>,
    earlier: &EarlierChoices,
) -> Result<Admission, Refusal> {
    match earlier.qos(&job.request) {
        Some(list) if list.contains(',') => {
            qos_list::admit_with_best_qos(cluster, job, groups, earlier, list)
        }
        _ => admit_with_one_qos(cluster, job, groups, earlier),
    }
}

fn admit_with_one_qos(
    cluster: &ClusterView,
    job: &Job,
    groups: Option<&[String]>,
    earlier: &EarlierChoices,
) -> Result<Admission, Refusal> {
    let request = &*job.request;
    let mut hints = Vec::new();
    if request.mail_user.is_some() || !request.mail_events.is_empty() {
        slalom_model::check_mail_user(job.mail_user())?;
    }

    let candidates = partitions::candidates(cluster, request, earlier)?;
    resources::check_names_and_counts(cluster, &request.resources)?;
    resources::check_batch_features(request)?;
    if request.resources.specialization.is_some() && !cluster.policy.jobs_may_specialize_cores {
        let hint = "--core-spec and --thread-spec have no effect without AllowSpecResourcesUsage";
        hints.push(hint.to_owned());
    }

    let first = partitions::source_of_defaults(&candidates);
    let partition = &*cluster.records.partitions[first];
    let chosen = cluster.choose_account_and_qos(
        &job.owner,
        earlier.account(request),
        earlier.qos(request),
        &partition.name,
    );
    hints.extend(chosen.note);

    // The checks that follow look at the job as it would be.
    let mut job = job.clone();
    job.admitted = Shared::new(Admitted {
        partitions: partitions::names(cluster, &candidates),
        account: chosen.account,
        qos: Some(chosen.qos),
        reservation: request.reservations().next().map(str::to_owned),
        resources: resources::amended(cluster, &request.resources, partition),
        totals: Totals::default(),
        requeue: earlier.requeue(request).unwrap_or(cluster.policy.requeue),
    });
    apply_node_limits(cluster, &mut job, partition);
    let largest_node = cluster.partition_nodes[first].largest;
    let demand = Demand::new(cluster, &job.admitted.resources, first);
    let totals = demand.totals(largest_node.map(|node| cluster.nodes.get(node)));
    job.admitted.edit().totals = totals;
    job.time_limit = time_limit(cluster, &job, partition)?;
    hints.extend(reservations::join_reservation(cluster, &mut job, groups)?);

    let suitable = partitions::suitable(cluster, &job, &candidates, groups)?;
    hints.extend(suitable.hint);
    job.admitted.edit().partitions = suitable.names;
    cluster.record_accounting(&mut job, None);
    if let Err(reason) = cluster.open_partitions(&job) {
        let cause = explain_reason(cluster, &job, &reason);
        hints.push(format!("the job will wait: {cause}"));
    }
    Ok(Admission {
        admitted: job.admitted,
        time_limit: job.time_limit,
        accounting: job.accounting,
        hints,
    })
}

/// Applies what the job's QOS and association say about its number of nodes.
fn apply_node_limits(cluster: &ClusterView, job: &mut Job, partition: &Partition) {
    let qos = cluster.qos_of(job);
    let has_flag = |flag| qos.is_some_and(|qos| qos.has(flag));
    let beyond_max_nodes = has_flag(QosFlag::PartitionMaxNodes);
    let below_min_nodes = has_flag(QosFlag::PartitionMinNodes);
    let most_nodes = cluster.most_nodes_by_limits(job, &partition.name);

    let resources = job.admitted.edit().resources.edit();
    resources.beyond_max_nodes = beyond_max_nodes;
    resources.below_min_nodes = below_min_nodes;
    // `--nodes=2-8` under a limit of 4 is 2-4.
    if let (Some(range), Some(most)) = (&mut resources.nodes, most_nodes) {
        range.max = range.max.min(most.max(range.min));
    }
}

/// The limit that was asked for, or else the partition's default, if the job may have that long.
fn time_limit(
    cluster: &ClusterView,
    job: &Job,
    partition: &Partition,
) -> Result<TimeLimit, Refusal> {
    let request = &job.request;
    let limit = request.time_limit.unwrap_or_else(|| {
        let default = partition.default_time.unwrap_or_default();
        default.min(cluster.longest_time(job, partition))
    });
    if request.time_min.is_some_and(|least| least > limit) {
        return Err(Fault::INVALID_TIME_MIN.because("--time-min is longer than the time limit"));
    }
    let earliest_start = request.begin.unwrap_or(cluster.now).max(cluster.now);
    if latest_start(job).is_some_and(|latest| latest < earliest_start) {
        return Err(Fault::INVALID_TIME_LIMIT.because("the job could not finish by its --deadline"));
    }
    Ok(limit)
}
