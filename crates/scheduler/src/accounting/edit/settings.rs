//! Gives an account, a user, an association, a QOS or a resource one of sacctmgr's `KEY=VALUE` settings.

use std::borrow::Cow;
use std::collections::BTreeSet;

use slalom_model::accounting::{
    Account, Association, Directory, Edit, Limit, Limits, ListChange, NO_RESOURCE, Qos, QosList,
    Resource, Setting, Subject, User,
};

use super::draft::Draft;

const TEXT_LIMIT_BYTES: usize = 1024;
const FACTOR_LIMIT: f64 = 1e6;
/// Where `+=` stops raising a limit, as in Slurm.
const HIGHEST_LIMIT: u64 = u64::MAX - 15;

enum Error {
    /// It is a setting of some other kind of thing.
    NoSuchSetting,
    BadText,
}

/// The subject exists. An error is a sentence that says what is wrong.
pub(super) fn set(draft: &mut Draft, subject: &Subject, setting: &Setting) -> Result<(), String> {
    check_value(draft.new_directory(), subject, setting)?;
    change_row(draft, subject, setting).map_err(|error| match error {
        Error::NoSuchSetting => format!("{subject} has no such setting"),
        Error::BadText => {
            format!("a description has up to {TEXT_LIMIT_BYTES} bytes, and no control character")
        }
    })
}

/// The edit, with each `+=` and `-=` of a limit turned into the value that it comes to.
pub(super) fn with_absolute_limits<'a>(directory: &Directory, edit: &'a Edit) -> Cow<'a, Edit> {
    let is_relative = |setting: &Setting| matches!(setting, Setting::LimitBy(..));
    if !edit.settings.iter().any(is_relative) {
        return Cow::Borrowed(edit);
    }
    let present = match &edit.subject {
        Subject::Qos(name) => directory.qos.get(name).map(|qos| &qos.limits),
        subject => subject
            .association()
            .and_then(|key| directory.association(&key))
            .map(|association| &association.limits),
    };
    let mut limits = present.cloned().unwrap_or_default();
    let mut edit = edit.clone();
    for setting in &mut edit.settings {
        if let Setting::LimitBy(limit, change, steps) = setting {
            let mut values = Vec::new();
            for (resource, step) in steps {
                let old = limits.get(*limit, resource).unwrap_or(0);
                let new = match change {
                    ListChange::Set => *step,
                    ListChange::Add => old.saturating_add(*step).min(HIGHEST_LIMIT),
                    ListChange::Remove => old.saturating_sub(*step),
                };
                values.push((resource.clone(), Some(new)));
            }
            *setting = Setting::Limit(*limit, values);
        }
        if let Setting::Limit(limit, values) = setting {
            set_limit(&mut limits, *limit, values);
        }
    }
    Cow::Owned(edit)
}

/// Whatever the setting names must exist, and its numbers be in range.
fn check_value(directory: &Directory, subject: &Subject, setting: &Setting) -> Result<(), String> {
    match setting {
        Setting::Qos(_, names) | Setting::Preempts(_, names) => check_qos_exist(directory, names),
        Setting::DefaultQos(name) => check_qos_exist(directory, name.as_slice()),
        Setting::Parent(name) | Setting::DefaultAccount(name)
            if !directory.accounts.contains_key(name) =>
        {
            Err(format!("there is no account {name}"))
        }
        Setting::Parent(parent) => match subject {
            Subject::Account(name) if directory.is_under(parent, name) => Err(format!(
                "account {name} cannot go under {parent}, which is itself or lies below it"
            )),
            _ => Ok(()),
        },
        Setting::Coordinators(ListChange::Set | ListChange::Add, names) => {
            let is_unknown = |name: &&String| !directory.users.contains_key(*name);
            match names.iter().find(is_unknown) {
                Some(name) => Err(format!("there is no user {name}")),
                None => Ok(()),
            }
        }
        Setting::DefaultWckey(Some(wckey)) => match subject {
            Subject::User(name) if !directory.users[name].wckeys.contains_key(wckey) => {
                Err(format!("{name} has no wckey {wckey}"))
            }
            _ => Ok(()),
        },
        Setting::UsageFactor(Some(factor))
        | Setting::UsageThreshold(Some(factor))
        | Setting::LimitFactor(Some(factor))
            if !(0.0..=FACTOR_LIMIT).contains(&factor.0) =>
        {
            Err(format!("a factor is from 0 to {FACTOR_LIMIT}"))
        }
        Setting::Limit(limit, values) => check_limit(subject, *limit, values),
        _ => Ok(()),
    }
}

fn check_qos_exist(directory: &Directory, names: &[String]) -> Result<(), String> {
    match names.iter().find(|name| !directory.qos.contains_key(*name)) {
        Some(name) => Err(format!("there is no QOS {name}")),
        None => Ok(()),
    }
}

fn check_limit(
    subject: &Subject,
    limit: Limit,
    values: &[(String, Option<u64>)],
) -> Result<(), String> {
    if limit.is_only_for_qos() && matches!(subject, Subject::Account(_) | Subject::Association(_)) {
        return Err(format!("only a QOS has {}", limit.name()));
    }
    for (resource, _) in values {
        let names_resource = resource != NO_RESOURCE;
        if names_resource != limit.is_by_resource() || resource.contains(char::is_control) {
            return Err(format!("{resource:.60?} does not suit {}", limit.name()));
        }
    }
    Ok(())
}

fn change_row(draft: &mut Draft, subject: &Subject, setting: &Setting) -> Result<(), Error> {
    let directory = draft.new_directory();
    // An account's other settings are those of its association.
    let is_of_account_row = matches!(
        setting,
        Setting::Description(_)
            | Setting::Organization(_)
            | Setting::Coordinators(..)
            | Setting::UsersAreCoordinators(_)
    );
    match subject {
        Subject::User(name) => {
            let mut user = User::clone(&directory.users[name]);
            set_in_user(&mut user, setting)?;
            draft.put_user(user);
        }
        Subject::Qos(name) => {
            let mut qos = Qos::clone(&directory.qos[name]);
            set_in_qos(&mut qos, setting)?;
            draft.put_qos(qos);
        }
        Subject::Resource(name) => {
            let mut resource = Resource::clone(&directory.resources[name]);
            set_in_resource(&mut resource, setting)?;
            draft.put_resource(resource);
        }
        Subject::Account(name) if is_of_account_row => {
            let mut account = Account::clone(&directory.accounts[name]);
            set_in_account(&mut account, setting)?;
            draft.put_account(account);
        }
        Subject::Account(_) | Subject::Association(_) => {
            let key = subject.association().unwrap_or_default();
            let mut association = Association::clone(&directory.associations[&key]);
            set_in_association(&mut association, setting)?;
            draft.put_association(association);
        }
    }
    Ok(())
}

fn set_in_account(account: &mut Account, setting: &Setting) -> Result<(), Error> {
    match setting {
        Setting::Description(text) => account.description = checked_text(text)?,
        Setting::Organization(text) => account.organization = checked_text(text)?,
        Setting::Coordinators(change, names) => {
            change_list(&mut account.coordinators, *change, names);
        }
        Setting::UsersAreCoordinators(is_set) => account.users_are_coordinators = *is_set,
        _ => return Err(Error::NoSuchSetting),
    }
    Ok(())
}

fn set_in_user(user: &mut User, setting: &Setting) -> Result<(), Error> {
    match setting {
        Setting::DefaultAccount(name) => user.default_account.clone_from(name),
        Setting::Level(level) => user.level = *level,
        Setting::DefaultWckey(wckey) => user.default_wckey.clone_from(wckey),
        _ => return Err(Error::NoSuchSetting),
    }
    Ok(())
}

fn set_in_association(association: &mut Association, setting: &Setting) -> Result<(), Error> {
    match setting {
        Setting::Parent(name) if !association.key.is_user() => {
            association.parent = Some(name.clone());
        }
        Setting::Shares(shares) => association.shares = *shares,
        Setting::Priority(priority) => association.priority = *priority,
        Setting::Limit(limit, values) => set_limit(&mut association.limits, *limit, values),
        Setting::Qos(change, names) => change_qos_list(association, *change, names),
        Setting::DefaultQos(name) => association.default_qos.clone_from(name),
        Setting::Comment(text) => association.comment = checked_text(text)?,
        // Usage is no part of the directory. It is set when the edits are committed.
        Setting::RawUsage(_) => {}
        _ => return Err(Error::NoSuchSetting),
    }
    Ok(())
}

fn set_in_qos(qos: &mut Qos, setting: &Setting) -> Result<(), Error> {
    match setting {
        Setting::Description(text) => qos.description = checked_text(text)?,
        Setting::Priority(priority) => qos.priority = priority.unwrap_or(0),
        Setting::Limit(limit, values) => set_limit(&mut qos.limits, *limit, values),
        Setting::Flags(change, named) => {
            let mut flags = qos.flags();
            change_list(&mut flags, *change, named);
            qos.set_flags(flags);
        }
        Setting::UsageFactor(factor) => qos.usage_factor = *factor,
        Setting::UsageThreshold(factor) => qos.usage_threshold = *factor,
        Setting::LimitFactor(factor) => qos.limit_factor = *factor,
        Setting::Preempts(change, names) => change_list(&mut qos.preempts, *change, names),
        Setting::PreemptMode(modes) => qos.set_preempt_mode(modes.iter().copied().collect()),
        Setting::GraceSeconds(seconds) => qos.grace_seconds = *seconds,
        Setting::PreemptExemptSeconds(seconds) => qos.preempt_exempt_seconds = *seconds,
        Setting::RawUsage(_) => {}
        _ => return Err(Error::NoSuchSetting),
    }
    Ok(())
}

fn set_in_resource(resource: &mut Resource, setting: &Setting) -> Result<(), Error> {
    match setting {
        Setting::Description(text) => resource.description = checked_text(text)?,
        Setting::ServerType(text) => resource.server_type = checked_text(text)?,
        Setting::Count(count) => resource.count = *count,
        Setting::Allowed(part) => resource.allowed = *part,
        Setting::LastConsumed(count) => resource.last_consumed = *count,
        Setting::ResourceFlags(change, flags) => change_list(&mut resource.flags, *change, flags),
        _ => return Err(Error::NoSuchSetting),
    }
    Ok(())
}

/// Line breaks and tabs are allowed, since Slurm stores them and a migration brings them.
fn checked_text(text: &str) -> Result<String, Error> {
    let is_forbidden = |letter: char| letter.is_control() && !"\n\r\t".contains(letter);
    if text.len() > TEXT_LIMIT_BYTES || text.contains(is_forbidden) {
        return Err(Error::BadText);
    }
    Ok(text.to_owned())
}

fn set_limit(limits: &mut Limits, limit: Limit, values: &[(String, Option<u64>)]) {
    for (resource, value) in values {
        limits.set(limit, resource, *value);
    }
}

fn change_list<T: Ord + Clone>(list: &mut BTreeSet<T>, change: ListChange, items: &[T]) {
    match change {
        ListChange::Set => *list = items.iter().cloned().collect(),
        ListChange::Add => list.extend(items.iter().cloned()),
        ListChange::Remove => list.retain(|item| !items.contains(item)),
    }
}

fn change_qos_list(association: &mut Association, change: ListChange, names: &[String]) {
    let list = &mut association.qos;
    let change_to_removed = match change {
        ListChange::Set => {
            *list = QosList {
                // An empty list means the parent's again.
                is_own: !names.is_empty() || association.parent.is_none(),
                added: names.iter().cloned().collect(),
                removed: BTreeSet::new(),
            };
            return;
        }
        ListChange::Add => ListChange::Remove,
        ListChange::Remove => ListChange::Add,
    };
    change_list(&mut list.added, change, names);
    if !list.is_own {
        change_list(&mut list.removed, change_to_removed, names);
    }
}
