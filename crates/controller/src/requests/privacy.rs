//! Takes out of each listing what PrivateData hides from its caller.
//!
//! Commands, REST and the dashboard all get their listings through this.

use std::collections::BTreeSet;

use slalom_model::accounting::{Directory, Entry};
use slalom_model::{Job, JobId, JobRef, Link, Node, Refusal, Service, Shared, Timestamp};
use slalom_protocol::Cluster;
use slalom_scheduler::{Caller, Operation, Private, authorize};

use crate::controller::Controller;

pub(super) fn may_see(caller: &Caller, thing: Private) -> bool {
    authorize(caller, Operation::See(thing)).is_ok()
}

fn may_hide_jobs_from(caller: &Caller) -> bool {
    let rights = caller.rights.as_ref();
    rights.is_some_and(|rights| rights.privacy.jobs || rights.privacy.history)
}

/// Hides jobs from one listing, which may come in several pages.
pub(super) struct JobPrivacy {
    caller: Caller,
    /// PrivateData has one setting for the queue, and another for history.
    as_private: fn(&Job) -> Private,
    /// The ids that the request names.
    named: BTreeSet<JobId>,
    /// Those of them of which some record was hidden.
    hidden: BTreeSet<JobId>,
    /// And those of which some record was shown.
    shown: BTreeSet<JobId>,
}

impl JobPrivacy {
    pub fn of_queue(caller: Caller, named: &[JobRef]) -> Self {
        Self::new(caller, named, |job| Private::Job(job))
    }

    pub fn of_history(caller: Caller, named: &[JobRef]) -> Self {
        Self::new(caller, named, |job| Private::JobRecord(job))
    }

    fn new(caller: Caller, named: &[JobRef], as_private: fn(&Job) -> Private) -> Self {
        Self {
            caller,
            as_private,
            named: named.iter().map(|wanted| wanted.job).collect(),
            hidden: BTreeSet::new(),
            shown: BTreeSet::new(),
        }
    }

    pub fn retain_visible(&mut self, jobs: &mut Vec<Shared<Job>>) {
        if !may_hide_jobs_from(&self.caller) {
            return;
        }
        jobs.retain(|job| {
            let is_visible = may_see(&self.caller, (self.as_private)(job));
            if is_visible {
                self.shown.extend(self.named.get(&job.array_or_own_id()));
            } else {
                self.hidden.extend(self.named.get(&job.id));
                self.hidden.extend(self.named.get(&job.array_or_own_id()));
            }
            is_visible
        });
    }

    /// The ids that must seem to name no job.
    ///
    /// An array is not among them if any of its tasks was shown. Root on a node may see only some
    /// tasks, and the last task has the array's own id.
    pub fn hidden_among(&self, named: &[JobRef]) -> Vec<JobRef> {
        let is_hidden = |wanted: &&JobRef| {
            self.hidden.contains(&wanted.job) && !self.shown.contains(&wanted.job)
        };
        named.iter().filter(is_hidden).cloned().collect()
    }
}

impl Controller {
    pub(super) async fn check_visible(&self, caller: &Caller, job: JobRef) -> Result<(), Refusal> {
        if !may_hide_jobs_from(caller) {
            return Ok(());
        }
        let job = self.first_record_anywhere(job).await?;
        let thing = match self.snapshot().job(job.id) {
            Some(_) => Private::Job(&job),
            None => Private::JobRecord(&job),
        };
        authorize(caller, Operation::See(thing))
    }

    pub(super) async fn hide_private_parts(
        &self,
        caller: &Caller,
        cluster: &mut Cluster,
    ) -> Result<(), Refusal> {
        let rights = caller.rights.as_ref();
        if rights.is_some_and(|rights| rights.privacy.reservations) {
            let user = self.users.submitter(caller.uid, Some(caller.gid)).await?;
            cluster
                .reservations
                .retain(|reservation| may_see(caller, Private::Reservation(reservation, &user)));
            hide_names_of_unlisted_reservations(cluster);
        }
        // Health checks ask sinfo about their own node. So root there sees that node, and the
        // partitions that it is in.
        let own_nodes = caller.own_nodes();
        cluster.own_nodes = own_nodes.to_vec();
        if !may_see(caller, Private::NodeStates) {
            cluster.hides_node_states = true;
            for node in &mut cluster.nodes {
                if !own_nodes.contains(&node.spec.name) {
                    *node = without_state(node).into();
                }
            }
        }
        if !may_see(caller, Private::Partitions) {
            cluster.hides_partitions = own_nodes.is_empty();
            cluster
                .partitions
                .retain(|partition| partition.nodes.iter().any(|node| own_nodes.contains(node)));
        }
        Ok(())
    }
}

/// A node in a hidden reservation still shows as reserved, since jobs cannot use it.
fn hide_names_of_unlisted_reservations(cluster: &mut Cluster) {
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

/// The node's name and hardware stay, because a user's own jobs and partitions are shown in their
/// terms.
fn without_state(node: &Node) -> Node {
    Node {
        id: node.id,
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

/// The accounts, users and associations that the caller may see.
///
/// The associations of the accounts above a visible one stay, because it inherits from them.
pub(super) fn directory_shown_to(caller: &Caller, whole: &Shared<Directory>) -> Shared<Directory> {
    let rights = caller.rights.as_ref();
    if !rights.is_some_and(|rights| rights.privacy.users || rights.privacy.accounts) {
        return whole.clone();
    }
    let mut rows = vec![Entry::LastIds(whole.last_ids)];
    rows.extend(whole.qos.values().cloned().map(Entry::Qos));
    rows.extend(whole.resources.values().cloned().map(Entry::Resource));
    let mut shown = BTreeSet::new();
    for (key, association) in &whole.associations {
        let private = if key.is_user() {
            Private::Association(key)
        } else {
            Private::Account(&key.account)
        };
        if may_see(caller, private) {
            shown.extend(whole.lineage(association).map(|above| &above.key));
        }
    }
    for key in shown {
        rows.push(Entry::Association(whole.associations[key].clone()));
    }
    for (name, user) in &whole.users {
        if may_see(caller, Private::User(name)) {
            rows.push(Entry::User(user.clone()));
        }
    }
    for (name, account) in &whole.accounts {
        if may_see(caller, Private::Account(name)) {
            let mut account = account.clone();
            let coordinators = &mut account.edit().coordinators;
            coordinators.retain(|name| may_see(caller, Private::User(name)));
            rows.push(Entry::Account(account));
        }
    }
    Directory::of(rows).into()
}
