//! Takes out of each listing what PrivateData hides from its caller. Commands, REST and the dashboard all read these.

use std::collections::BTreeSet;

use slalom_model::accounting::{Directory, Entry};
use slalom_model::{Job, JobRef, Link, Node, Refusal, Service, Shared, Timestamp};
use slalom_protocol::{Cluster, Listing};
use slalom_scheduler::{Caller, Operation, Private, authorize};

use crate::controller::Controller;

pub(crate) fn sees(caller: &Caller, thing: Private) -> bool {
    authorize(caller, Operation::See(thing)).is_ok()
}

fn may_hide_jobs_from(caller: &Caller) -> bool {
    caller
        .rights
        .as_ref()
        .is_some_and(|rights| rights.privacy.jobs || rights.privacy.history)
}

/// For a listing of the queue. A job that is hidden is unknown, if it was among those `named`.
pub(crate) fn jobs_shown_to(caller: &Caller, named: Vec<JobRef>, listing: Listing) -> Listing {
    keep_jobs(caller, named, listing, |job| {
        sees(caller, Private::Job(job))
    })
}

/// Likewise, for a listing of the history.
pub(crate) fn records_shown_to(caller: &Caller, named: Vec<JobRef>, listing: Listing) -> Listing {
    keep_jobs(caller, named, listing, |job| {
        sees(caller, Private::JobRecord(job))
    })
}

fn keep_jobs(
    caller: &Caller,
    named: Vec<JobRef>,
    mut listing: Listing,
    is_shown: impl Fn(&Job) -> bool,
) -> Listing {
    if may_hide_jobs_from(caller) {
        let hidden: Vec<_> = listing.jobs.extract_if(.., |job| !is_shown(job)).collect();
        let mut hidden: BTreeSet<_> = hidden
            .iter()
            .flat_map(|job| [job.id, job.family()])
            .collect();
        // Root on a node may see only some of an array's tasks, and the last task has the array's own id.
        for job in &listing.jobs {
            hidden.remove(&job.family());
        }
        listing.unknown.extend(
            named
                .into_iter()
                .filter(|wanted| hidden.contains(&wanted.job)),
        );
        let shown: BTreeSet<_> = listing.jobs.iter().map(|job| job.id).collect();
        listing
            .steps
            .retain(|step| shown.contains(&step.key.attempt.job));
        listing.completing_on.retain(|id, _| shown.contains(id));
    }
    listing
}

impl Controller {
    pub(crate) async fn check_visible(&self, caller: &Caller, job: JobRef) -> Result<(), Refusal> {
        if !may_hide_jobs_from(caller) {
            return Ok(());
        }
        let job = &self.find_anywhere(job).await?[0];
        let is_in_queue = self.snapshot().job(job.id).is_some();
        authorize(
            caller,
            Operation::See(if is_in_queue {
                Private::Job(job)
            } else {
                Private::JobRecord(job)
            }),
        )
    }

    pub(crate) async fn cluster_shown_to(&self, caller: &Caller) -> Result<Cluster, Refusal> {
        let mut cluster = self.cluster();
        if caller
            .rights
            .as_ref()
            .is_some_and(|rights| rights.privacy.reservations)
        {
            let person = self.people.find(caller.uid, Some(caller.gid)).await?;
            cluster
                .reservations
                .retain(|reservation| sees(caller, Private::Reservation(reservation, &person)));
            unname_unlisted_reservations(&mut cluster);
        }
        // Health checks ask sinfo about their own node, so root there sees that node and the partitions that it is in.
        let own_nodes = caller.own_nodes();
        cluster.own_nodes = own_nodes.to_vec();
        if !sees(caller, Private::NodeStates) {
            cluster.hides_node_states = true;
            for node in cluster
                .nodes
                .iter_mut()
                .filter(|node| !own_nodes.contains(&node.spec.name))
            {
                *node = without_state(node).into();
            }
        }
        if !sees(caller, Private::Partitions) {
            cluster.hides_partitions = own_nodes.is_empty();
            cluster
                .partitions
                .retain(|partition| partition.nodes.iter().any(|node| own_nodes.contains(node)));
        }
        Ok(cluster)
    }
}

/// Such a node still shows as reserved, since jobs cannot use it.
fn unname_unlisted_reservations(cluster: &mut Cluster) {
    let listed: BTreeSet<&str> = cluster
        .reservations
        .iter()
        .map(|reservation| reservation.name.as_str())
        .collect();
    for node in &mut cluster.nodes {
        let is_hidden = node
            .reservation
            .as_ref()
            .is_some_and(|reservation| !listed.contains(&*reservation.name));
        if is_hidden && let Some(reservation) = &mut node.edit().reservation {
            reservation.edit().name.clear();
        }
    }
}

/// The node's name and hardware stay, because a user's own jobs and partitions are shown in their terms.
fn without_state(node: &Node) -> Node {
    Node {
        spec: node.spec.clone(),
        service: Service {
            future: node.service.future,
            ..Service::default()
        }
        .into(),
        link: Link::Unknown {
            since: Timestamp::default(),
        },
        host: Default::default(),
        used: Default::default(),
        jobs: 0,
        completing: 0,
        last_busy_at: Timestamp::default(),
        reservation: None,
    }
}

/// The associations of the accounts above a visible one stay, because it inherits from them.
pub(crate) fn directory_shown_to(caller: &Caller, whole: &Shared<Directory>) -> Shared<Directory> {
    if caller
        .rights
        .as_ref()
        .is_none_or(|rights| !rights.privacy.users && !rights.privacy.accounts)
    {
        return whole.clone();
    }
    let mut rows = vec![Entry::LastIds(whole.last_ids)];
    rows.extend(whole.qos.values().cloned().map(Entry::Qos));
    let mut shown = BTreeSet::new();
    for (key, association) in &whole.associations {
        let private = if key.is_user() {
            Private::Association(key)
        } else {
            Private::Account(&key.account)
        };
        if sees(caller, private) {
            shown.extend(whole.lineage(association).map(|above| &above.key));
        }
    }
    for key in shown {
        rows.push(Entry::Association(whole.associations[key].clone()));
    }
    for (name, user) in &whole.users {
        if sees(caller, Private::User(name)) {
            rows.push(Entry::User(user.clone()));
        }
    }
    for (name, account) in &whole.accounts {
        if sees(caller, Private::Account(name)) {
            let mut account = account.clone();
            let coordinators = &mut account.edit().coordinators;
            coordinators.retain(|name| sees(caller, Private::User(name)));
            rows.push(Entry::Account(account));
        }
    }
    Directory::of(rows).into()
}
