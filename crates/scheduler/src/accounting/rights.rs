//! What the directory entitles a caller to, and what PrivateData keeps from them. `authorize` goes by it.

use slalom_config::Privacy;
use slalom_model::accounting::{
    AdminLevel, AssociationKey, Directory, Edit, ListChange, ROOT, Setting, Subject, Verb,
};
use slalom_model::{Job, Reservation, Shared};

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
    /// Of a user.
    Association(&'a AssociationKey),
    /// Those of all nodes.
    NodeStates,
    /// All of them.
    Partitions,
    /// With the caller's name and groups.
    Reservation(&'a Reservation, &'a Submitter),
}

impl Caller {
    pub fn level(&self) -> AdminLevel {
        match &self.rights {
            _ if self.is_admin => AdminLevel::Administrator,
            Some(rights) => rights.level,
            None => AdminLevel::None,
        }
    }

    pub fn is_operator(&self) -> bool {
        self.level() >= AdminLevel::Operator
    }

    /// The nodes of the host on which the caller is root.
    pub fn own_nodes(&self) -> &[String] {
        self.rights.as_ref().map_or(&[], |rights| &rights.own_nodes)
    }

    /// Whether the job now holds one of the caller's own nodes. It still does while its epilog runs.
    pub fn hosts(&self, job: &Job) -> bool {
        let Some(allocation) = job.allocation() else {
            return false;
        };
        !job.is_ended()
            && self
                .own_nodes()
                .iter()
                .any(|node| allocation.share_on(node).is_some())
    }

    /// Whether they may see and act on the job although it is another user's, short of being an operator.
    pub fn oversees(&self, job: &Job) -> bool {
        self.coordinates(job) || self.hosts(job)
    }

    /// Whether they coordinate the job's account.
    pub fn coordinates(&self, job: &Job) -> bool {
        let both = self.rights.as_ref().zip(job.admitted().account.as_ref());
        both.is_some_and(|(rights, account)| rights.directory.coordinates(&rights.user, account))
    }
}

pub(crate) fn may_see(caller: &Caller, thing: Private) -> bool {
    let Some(Rights {
        user,
        directory,
        privacy,
        ..
    }) = caller.rights.as_ref().filter(|_| !caller.is_operator())
    else {
        return true;
    };
    let is_theirs =
        |key: &AssociationKey| key.user == *user || directory.coordinates(user, &key.account);
    let is_their_job = |job: &Job| job.owner.uid == caller.uid || caller.oversees(job);
    match thing {
        Private::Job(job) => !privacy.jobs || is_their_job(job),
        Private::JobRecord(job) => !(privacy.jobs || privacy.history) || is_their_job(job),
        Private::Usage(key) => !privacy.usage || is_theirs(key),
        Private::ReportedUsage(key) => !(privacy.usage || privacy.reports) || is_theirs(key),
        Private::Account(name) => !privacy.accounts || directory.coordinates(user, name),
        Private::User(name) => !privacy.users || name == user,
        Private::Association(key) => !privacy.users || is_theirs(key),
        Private::NodeStates => !privacy.nodes,
        Private::Partitions => !privacy.partitions,
        Private::Reservation(reservation, person) => {
            !privacy.reservations || may_use(reservation, person, directory)
        }
    }
}

/// Whether a job of theirs could run in the reservation, under any of their accounts.
fn may_use(reservation: &Reservation, person: &Submitter, directory: &Directory) -> bool {
    let admits_under = |account: &str| {
        let is_within =
            |top: &String| account.eq_ignore_ascii_case(top) || directory.is_under(account, top);
        reservation.admits_user(&person.owner, &person.groups, is_within)
    };
    if reservation.accounts.names.is_empty() {
        return admits_under("");
    }
    let mut associations = directory
        .associations
        .keys()
        .filter(|key| key.user == person.owner.user)
        .peekable();
    if associations.peek().is_none() {
        return admits_under("");
    }
    associations.any(|key| admits_under(&key.account))
}

/// The error is what only somebody else may do.
pub(crate) fn may_edit(caller: &Caller, directory: &Directory, edit: &Edit) -> Result<(), String> {
    let Edit {
        verb,
        subject,
        settings,
    } = edit;
    let level_of = |name: &str| {
        directory
            .users
            .get(name)
            .map_or(AdminLevel::None, |user| user.level)
    };
    let needed = match subject {
        Subject::User(name) => {
            let granted = settings.iter().filter_map(|own| {
                if let Setting::Level(level) = own {
                    Some(*level)
                } else {
                    None
                }
            });
            granted.max().map(|level| level.max(level_of(name)))
        }
        Subject::Association(key) if *verb == Verb::Remove => Some(level_of(&key.user)),
        _ => None,
    };
    if let Some(needed) = needed.filter(|needed| *needed > caller.level()) {
        return Err(format!(
            "only an {} may do that to {subject}",
            needed.to_string().to_lowercase()
        ));
    }
    if caller.is_operator() {
        return Ok(());
    }
    let user = caller
        .rights
        .as_ref()
        .map_or("", |rights| rights.user.as_str());
    let coordinates = |account: &str| match directory.coordinates(user, account) {
        true => Ok(()),
        false => Err(format!(
            "only an operator or a coordinator of account {account} may change {subject}"
        )),
    };
    let new_parent = settings.iter().rev().find_map(|own| {
        if let Setting::Parent(name) = own {
            Some(&**name)
        } else {
            None
        }
    });
    let above = match (subject, settings.as_slice()) {
        (Subject::Qos(_), _) => return Err("only an operator may change a QOS".to_owned()),
        (Subject::User(name), [Setting::DefaultAccount(_)])
            if name == user && *verb == Verb::Change =>
        {
            return Ok(());
        }
        (Subject::User(name), _) => {
            let accounts = directory
                .associations
                .keys()
                .filter(|key| key.user == *name);
            return accounts
                .map(|key| coordinates(&key.account))
                .reduce(Result::and)
                .unwrap_or_else(|| coordinates(ROOT));
        }
        (Subject::Account(name), [Setting::Coordinators(..)]) if *verb == Verb::Change => {
            return coordinates(name);
        }
        (Subject::Account(_), _) if *verb == Verb::Add => new_parent.unwrap_or(ROOT),
        (Subject::Account(name), _) => {
            let parent = directory
                .of_account(name)
                .and_then(|own| own.parent.as_deref());
            let parent = parent.ok_or_else(|| format!("only an operator may change {subject}"))?;
            coordinates(parent)?;
            new_parent.unwrap_or(parent)
        }
        (Subject::Association(key), _) => &key.account,
    };
    coordinates(above)?;
    match settings
        .iter()
        .find_map(|setting| beyond(directory, above, setting))
    {
        Some(what) => Err(format!("a coordinator may not {what}")),
        None => Ok(()),
    }
}

/// What the setting would do, if it gives more than the account above has.
fn beyond(directory: &Directory, account: &str, setting: &Setting) -> Option<String> {
    let above = directory.of_account(account)?;
    match setting {
        Setting::RawUsage(_) => Some("change what has been used".to_owned()),
        Setting::Limit(limit, values) if limit.is_inherited() => {
            let most = directory.limit(above, *limit);
            let is_over = |(resource, value): &(String, Option<u64>)| {
                most.0
                    .get(resource)
                    .is_some_and(|most| *value > Some(*most))
            };
            values
                .iter()
                .any(is_over)
                .then(|| format!("raise {} above that of account {account}", limit.name()))
        }
        Setting::Priority(Some(priority))
            if *priority > directory.inherited(above, |own| own.priority).unwrap_or(0) =>
        {
            Some(format!("give a higher priority than account {account} has"))
        }
        Setting::Qos(ListChange::Set | ListChange::Add, names) => {
            let allowed = directory.allowed_qos(above);
            let name = names.iter().find(|name| !allowed.contains(name.as_str()))?;
            Some(format!(
                "give QOS {name}, which account {account} does not have"
            ))
        }
        _ => None,
    }
}
