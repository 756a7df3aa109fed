//! What the directory entitles a caller to, and what PrivateData hides from them.
//!
//! `authorize` asks [`may_see`] and [`may_edit`].

use slalom_config::Privacy;
use slalom_model::accounting::{
    AdminLevel, AssociationKey, Directory, Edit, ListChange, ROOT, Setting, Subject, Verb,
};
use slalom_model::{FactKind, Job, Reservation, Shared};

use crate::{Caller, Submitter};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rights {
    pub user: String,
    pub level: AdminLevel,
    pub directory: Shared<Directory>,
    pub privacy: Privacy,
    /// The nodes of the host on which the caller is root. Empty for anybody else.
    pub own_nodes: Vec<String>,
}

/// Something that PrivateData can hide.
#[derive(Clone, Copy)]
pub enum Private<'a> {
    Job(&'a Job),
    /// A job as sacct shows it.
    JobRecord(&'a Job),
    Usage(&'a AssociationKey),
    /// Usage as sreport shows it.
    ReportedUsage(&'a AssociationKey),
    Account(&'a str),
    User(&'a str),
    /// A user's association.
    Association(&'a AssociationKey),
    /// The states of all nodes.
    NodeStates,
    /// All partitions.
    Partitions,
    /// With the caller's name and groups.
    Reservation(&'a Reservation, &'a Submitter),
    /// All the site's records of one kind.
    SiteRecords(FactKind),
}

impl Caller {
    pub fn level(&self) -> AdminLevel {
        if self.is_admin {
            return AdminLevel::Administrator;
        }
        self.rights
            .as_ref()
            .map_or(AdminLevel::None, |rights| rights.level)
    }

    pub fn is_operator(&self) -> bool {
        self.level() >= AdminLevel::Operator
    }

    /// The nodes of the host on which the caller is root.
    pub fn own_nodes(&self) -> &[String] {
        self.rights.as_ref().map_or(&[], |rights| &rights.own_nodes)
    }

    /// Whether the job now holds one of the caller's own nodes. It still does while its epilog
    /// runs.
    pub fn hosts(&self, job: &Job) -> bool {
        let Some(allocation) = job.allocation() else {
            return false;
        };
        let is_on = |node: &String| allocation.share_on(node).is_some();
        !job.is_ended() && self.own_nodes().iter().any(is_on)
    }

    /// Whether the caller may see and act on another user's job, without being an operator.
    pub fn oversees(&self, job: &Job) -> bool {
        self.coordinates(job) || self.hosts(job)
    }

    /// Whether the caller coordinates the job's account.
    pub fn coordinates(&self, job: &Job) -> bool {
        let account = job.admitted.account.as_ref();
        account.is_some_and(|account| self.coordinates_account(account))
    }

    pub fn coordinates_account(&self, account: &str) -> bool {
        let rights = self.rights.as_ref();
        rights.is_some_and(|rights| rights.directory.coordinates(&rights.user, account))
    }
}

pub(crate) fn may_see(caller: &Caller, thing: Private) -> bool {
    if caller.is_operator() {
        return true;
    }
    // Rights are looked up whenever PrivateData hides anything.
    let Some(rights) = &caller.rights else {
        return true;
    };
    let privacy = rights.privacy;
    let coordinates = |account: &str| rights.directory.coordinates(&rights.user, account);
    let is_theirs = |key: &AssociationKey| key.user == rights.user || coordinates(&key.account);
    let is_their_job = |job: &Job| job.owner.uid == caller.uid || caller.oversees(job);
    match thing {
        Private::Job(job) => !privacy.jobs || is_their_job(job),
        Private::JobRecord(job) => !(privacy.jobs || privacy.history) || is_their_job(job),
        Private::Usage(key) => !privacy.usage || is_theirs(key),
        Private::ReportedUsage(key) => !(privacy.usage || privacy.reports) || is_theirs(key),
        Private::Account(name) => !privacy.accounts || coordinates(name),
        Private::User(name) => !privacy.users || name == rights.user,
        Private::Association(key) => !privacy.users || is_theirs(key),
        Private::NodeStates => !privacy.nodes,
        Private::Partitions => !privacy.partitions,
        Private::Reservation(reservation, person) => {
            !privacy.reservations || may_use_reservation(reservation, person, &rights.directory)
        }
        Private::SiteRecords(FactKind::ClusterSize | FactKind::Outage) => {
            !(privacy.events || privacy.nodes)
        }
        Private::SiteRecords(FactKind::Reservation) => {
            !(privacy.reservations || privacy.reservation_history)
        }
        // The audit trail names every account and user, and has what was written on jobs.
        Private::SiteRecords(FactKind::Transaction) => {
            !(privacy.accounts || privacy.users || privacy.jobs || privacy.history)
        }
    }
}

/// Whether a job of the person's could run in the reservation, under any of their accounts.
pub(crate) fn may_use_reservation(
    reservation: &Reservation,
    person: &Submitter,
    directory: &Directory,
) -> bool {
    let admits_under = |account: &str| {
        let is_within =
            |top: &String| account.eq_ignore_ascii_case(top) || directory.is_under(account, top);
        reservation.allows_user(&person.owner, &person.groups, is_within)
    };
    let user = &person.owner.user;
    if !directory.users.contains_key(user) {
        return reservation.qos.allows(|_| false) && admits_under("");
    }
    let has_its_qos = |key: &AssociationKey| {
        let allowed = directory
            .association(key)
            .map(|own| directory.allowed_qos(own));
        let mut names = allowed.into_iter().flatten();
        reservation.qos.names.is_empty()
            || names.any(|name| reservation.qos.allows(|listed| listed == name))
    };
    directory
        .associations_of_user(user)
        .any(|key| admits_under(&key.account) && has_its_qos(key))
}

/// The error is a sentence that says who else could make the edit.
pub(crate) fn may_edit(caller: &Caller, directory: &Directory, edit: &Edit) -> Result<(), String> {
    let needed = level_needed(directory, edit);
    if needed > caller.level() {
        let level = needed.to_string().to_lowercase();
        return Err(format!("only an {level} may do that to {}", edit.subject));
    }
    if caller.is_operator() {
        return Ok(());
    }
    let user = caller.rights.as_ref().map_or("", |rights| &rights.user);
    may_edit_as_coordinator(user, directory, edit)
}

/// Nobody grants a level above their own, or demotes, renames or removes a user who has one.
fn level_needed(directory: &Directory, edit: &Edit) -> AdminLevel {
    let level_of = |name: &str| {
        let user = directory.users.get(name);
        user.map_or(AdminLevel::None, |user| user.level)
    };
    match &edit.subject {
        Subject::User(name) => {
            let mut needed = AdminLevel::None;
            for setting in &edit.settings {
                let least = match setting {
                    Setting::Level(granted) => *granted,
                    Setting::NewName(_) => AdminLevel::Operator,
                    _ => continue,
                };
                needed = needed.max(least).max(level_of(name));
            }
            needed
        }
        Subject::Association(key) if edit.verb == Verb::Remove => level_of(&key.user),
        Subject::Resource(_) => AdminLevel::Administrator,
        _ => AdminLevel::None,
    }
}

/// What a user who is no operator may edit: what lies below the accounts that they coordinate, and
/// their own default account and wckey.
fn may_edit_as_coordinator(user: &str, directory: &Directory, edit: &Edit) -> Result<(), String> {
    let subject = &edit.subject;
    let check_coordinates = |account: &str| {
        if directory.coordinates(user, account) {
            return Ok(());
        }
        Err(format!(
            "only an operator or a coordinator of account {account} may change {subject}"
        ))
    };
    for setting in &edit.settings {
        if let Setting::Wckeys(..) | Setting::UsersAreCoordinators(_) = setting {
            return Err(format!(
                "only an operator may change the wckeys or flags of {subject}"
            ));
        }
    }
    let is_change = edit.verb == Verb::Change;
    let is_default = |setting: &Setting| {
        matches!(
            setting,
            Setting::DefaultAccount(_) | Setting::DefaultWckey(_)
        )
    };

    // The account that the subject will be directly below.
    let parent = match (subject, edit.settings.as_slice()) {
        (Subject::Qos(_), _) => return Err("only an operator may change a QOS".to_owned()),
        (Subject::Resource(_), _) => {
            return Err("only an administrator may change a resource".to_owned());
        }
        (Subject::User(name), settings)
            if is_change && name == user && settings.iter().all(is_default) =>
        {
            return Ok(());
        }
        (Subject::User(name), _) if directory.associations_of_user(name).next().is_none() => {
            return check_coordinates(ROOT);
        }
        (Subject::User(name), _) => {
            let mut keys = directory.associations_of_user(name);
            return keys.try_for_each(|key| check_coordinates(&key.account));
        }
        (Subject::Account(name), [Setting::Coordinators(..)]) if is_change => {
            return check_coordinates(name);
        }
        (Subject::Account(_), _) if edit.verb == Verb::Add => edit.new_parent().unwrap_or(ROOT),
        (Subject::Account(name), _) => {
            let old_parent = directory
                .of_account(name)
                .and_then(|association| association.parent.as_deref())
                .ok_or_else(|| format!("only an operator may change {subject}"))?;
            check_coordinates(old_parent)?;
            edit.new_parent().unwrap_or(old_parent)
        }
        (Subject::Association(key), _) => &key.account,
    };
    check_coordinates(parent)?;
    for setting in &edit.settings {
        if let Some(excess) = excess_over(directory, parent, setting) {
            return Err(format!("a coordinator may not {excess}"));
        }
    }
    Ok(())
}

/// What the setting would do, if that gives more than the account has itself.
fn excess_over(directory: &Directory, account: &str, setting: &Setting) -> Option<String> {
    let of_account = directory.of_account(account)?;
    match setting {
        Setting::RawUsage(_) => Some("change what has been used".to_owned()),
        Setting::Limit(limit, values) if limit.is_inherited() => {
            let ceilings = directory.limit(of_account, *limit);
            let is_raised = values.iter().any(|(resource, value)| {
                let ceiling = ceilings.0.get(resource);
                ceiling.is_some_and(|ceiling| *value > Some(*ceiling))
            });
            is_raised.then(|| format!("raise {} above that of account {account}", limit.name()))
        }
        Setting::Priority(Some(priority)) => {
            let ceiling = directory.inherited(of_account, |source| source.priority);
            (*priority > ceiling.unwrap_or(0))
                .then(|| format!("give a higher priority than account {account} has"))
        }
        Setting::Qos(ListChange::Set | ListChange::Add, names) => {
            let allowed = directory.allowed_qos(of_account);
            let name = names.iter().find(|name| !allowed.contains(name.as_str()))?;
            Some(format!(
                "give QOS {name}, which account {account} does not have"
            ))
        }
        _ => None,
    }
}
