//! One edit, made to a copy of the directory. An error says what is wrong with it.

use std::collections::BTreeSet;

use slalom_model::Shared;
use slalom_model::accounting::{
    Account, Association, AssociationKey, Directory, Edit, ListChange, NO_RESOURCE, Qos, QosList,
    ROOT, Setting, Subject, User, Verb,
};

const NAME_LIMIT_BYTES: usize = 128;
const TEXT_LIMIT_BYTES: usize = 1024;
const FACTOR_LIMIT: f64 = 1e6;

fn check_name(name: &str) -> Result<(), String> {
    let is_odd = |letter: char| letter.is_control() || ",|:='\"".contains(letter);
    match name.is_empty()
        || name.len() > NAME_LIMIT_BYTES
        || name.contains(is_odd)
        || name.starts_with(['+', '-', ' '])
    {
        true => Err(format!(
            "{name:.130?} is not a name: up to {NAME_LIMIT_BYTES} bytes, without any of , | : = ' \""
        )),
        false => Ok(()),
    }
}

fn text(text: &str) -> Result<String, String> {
    let is_plain = text.len() <= TEXT_LIMIT_BYTES && !text.contains(char::is_control);
    is_plain
        .then(|| text.to_owned())
        .ok_or_else(|| format!("a description is one line of up to {TEXT_LIMIT_BYTES} bytes"))
}

fn change_list<T: Ord + Clone>(list: &mut BTreeSet<T>, change: ListChange, items: &[T]) {
    match change {
        ListChange::Set => *list = items.iter().cloned().collect(),
        ListChange::Add => list.extend(items.iter().cloned()),
        ListChange::Remove => list.retain(|own| !items.contains(own)),
    }
}

pub(super) fn apply(
    directory: &mut Directory,
    Edit {
        verb,
        subject,
        settings,
    }: &Edit,
) -> Result<(), String> {
    let exists = match subject {
        Subject::Account(name) => directory.accounts.contains_key(name),
        Subject::User(name) => directory.users.contains_key(name),
        Subject::Association(key) => key.is_user() && directory.associations.contains_key(key),
        Subject::Qos(name) => directory.qos.contains_key(name),
    };
    match (verb, exists) {
        (Verb::Add, true) => return Err(format!("there is {subject} already")),
        (Verb::Change | Verb::Remove, false) => return Err(format!("there is no {subject}")),
        (Verb::Add, false) => add(directory, subject)?,
        (Verb::Change, true) => {}
        (Verb::Remove, true) => return remove(directory, subject),
    }
    settings
        .iter()
        .try_for_each(|setting| set(directory, subject, setting))
}

fn add(directory: &mut Directory, subject: &Subject) -> Result<(), String> {
    let parent = match subject {
        Subject::User(_) => return Err("a user is added by giving them an account".to_owned()),
        Subject::Qos(name) => {
            check_name(name)?;
            directory.last_ids.qos += 1;
            let qos = Qos {
                id: directory.last_ids.qos,
                name: name.clone(),
                description: name.clone(),
                ..Qos::default()
            };
            directory.qos.insert(name.clone(), qos.into());
            return Ok(());
        }
        Subject::Account(name) => {
            check_name(name)?;
            let (description, organization) = (name.clone(), name.clone());
            let account = Account {
                name: name.clone(),
                description,
                organization,
                ..Account::default()
            };
            directory.accounts.insert(name.clone(), account.into());
            ROOT
        }
        Subject::Association(AssociationKey {
            account,
            user,
            partition,
        }) => {
            check_name(user)?;
            Some(partition)
                .filter(|name| !name.is_empty())
                .map_or(Ok(()), |name| check_name(name))?;
            directory
                .accounts
                .get(account)
                .ok_or_else(|| format!("there is no account {account}"))?;
            let first = || {
                User {
                    name: user.clone(),
                    default_account: account.clone(),
                    ..User::default()
                }
                .into()
            };
            directory.users.entry(user.clone()).or_insert_with(first);
            account
        }
    };
    directory.last_ids.association += 1;
    let (id, key) = (
        directory.last_ids.association,
        subject.association().unwrap_or_default(),
    );
    let association = Association {
        id,
        key: key.clone(),
        parent: Some(parent.to_owned()),
        ..Association::default()
    };
    directory.associations.insert(key, association.into());
    Ok(())
}

fn remove(directory: &mut Directory, subject: &Subject) -> Result<(), String> {
    match subject {
        Subject::Account(name) if name == ROOT => {
            return Err("account root cannot be removed".to_owned());
        }
        Subject::Account(name) => {
            let keys: Vec<_> = directory.within(name).map(|own| own.key.clone()).collect();
            keys.iter()
                .for_each(|key| drop(directory.associations.remove(key)));
            directory.accounts.remove(name);
        }
        Subject::User(_) => {
            return Err("a user goes with the last of their associations".to_owned());
        }
        Subject::Association(key) => drop(directory.associations.remove(key)),
        Subject::Qos(name) => {
            if let Some(own) = directory
                .associations
                .values()
                .find(|own| own.default_qos.as_ref() == Some(name))
            {
                return Err(format!("QOS {name} is the DefaultQOS of {}", own.key));
            }
            directory.qos.remove(name);
            for own in directory.associations.values_mut() {
                if own.qos.added.contains(name) || own.qos.removed.contains(name) {
                    own.edit().qos.added.remove(name);
                    own.edit().qos.removed.remove(name);
                }
            }
            for qos in directory
                .qos
                .values_mut()
                .filter(|qos| qos.preempts.contains(name))
            {
                qos.edit().preempts.remove(name);
            }
        }
    }
    Ok(())
}

/// Whatever the setting names must exist.
fn check(directory: &Directory, subject: &Subject, setting: &Setting) -> Result<(), String> {
    let qos_exist =
        |names: &[String]| match names.iter().find(|name| !directory.qos.contains_key(*name)) {
            Some(name) => Err(format!("there is no QOS {name}")),
            None => Ok(()),
        };
    match (setting, subject) {
        (Setting::Qos(_, names) | Setting::Preempts(_, names), _) => qos_exist(names),
        (Setting::DefaultQos(name), _) => qos_exist(name.as_slice()),
        (Setting::Parent(name) | Setting::DefaultAccount(name), _)
            if !directory.accounts.contains_key(name) =>
        {
            Err(format!("there is no account {name}"))
        }
        (Setting::Parent(parent), Subject::Account(name)) if directory.is_under(parent, name) => {
            Err(format!(
                "account {name} cannot go under {parent}, which is itself or lies below it"
            ))
        }
        (Setting::Coordinators(ListChange::Set | ListChange::Add, names), _) => {
            let stranger = names
                .iter()
                .find(|name| !directory.users.contains_key(*name));
            stranger.map_or(Ok(()), |name| Err(format!("there is no user {name}")))
        }
        (
            Setting::UsageFactor(Some(factor))
            | Setting::UsageThreshold(Some(factor))
            | Setting::LimitFactor(Some(factor)),
            _,
        ) if !(0.0..=FACTOR_LIMIT).contains(&factor.0) => {
            Err(format!("a factor is from 0 to {FACTOR_LIMIT}"))
        }
        (Setting::Limit(limit, _), Subject::Account(_) | Subject::Association(_))
            if limit.is_only_for_qos() =>
        {
            Err(format!("only a QOS has {}", limit.name()))
        }
        (Setting::Limit(limit, values), _) => values.iter().try_for_each(|(resource, _)| {
            let suits = limit.is_by_resource() != (resource == NO_RESOURCE)
                && !resource.contains(char::is_control);
            suits
                .then_some(())
                .ok_or_else(|| format!("{resource:.60?} does not suit {}", limit.name()))
        }),
        _ => Ok(()),
    }
}

fn set(directory: &mut Directory, subject: &Subject, setting: &Setting) -> Result<(), String> {
    check(directory, subject, setting)?;
    fn entry<'a, K: Ord, V: Clone>(
        map: &'a mut std::collections::BTreeMap<K, Shared<V>>,
        key: &K,
    ) -> Option<&'a mut V> {
        map.get_mut(key).map(Shared::edit)
    }
    let is_set = match (subject, setting) {
        (
            Subject::Account(name),
            Setting::Description(_) | Setting::Organization(_) | Setting::Coordinators(..),
        ) => entry(&mut directory.accounts, name).map(|account| set_in_account(account, setting)),
        (Subject::User(name), _) => {
            entry(&mut directory.users, name).map(|user| Ok(set_in_user(user, setting)))
        }
        (Subject::Qos(name), _) => {
            entry(&mut directory.qos, name).map(|qos| set_in_qos(qos, setting))
        }
        (Subject::Account(_) | Subject::Association(_), _) => {
            let key = subject.association().unwrap_or_default();
            entry(&mut directory.associations, &key).map(|own| set_in_association(own, setting))
        }
    };
    match is_set.transpose()? {
        Some(true) => Ok(()),
        _ => Err(format!("{subject} has no such setting")),
    }
}

/// Each of these gives whether the setting is one for that kind of thing.
fn set_in_account(account: &mut Account, setting: &Setting) -> Result<bool, String> {
    match setting {
        Setting::Description(description) => account.description = text(description)?,
        Setting::Organization(organization) => account.organization = text(organization)?,
        Setting::Coordinators(change, names) => {
            change_list(&mut account.coordinators, *change, names)
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn set_in_user(user: &mut User, setting: &Setting) -> bool {
    match setting {
        Setting::DefaultAccount(name) => user.default_account.clone_from(name),
        Setting::Level(level) => user.level = *level,
        _ => return false,
    }
    true
}

fn set_in_association(own: &mut Association, setting: &Setting) -> Result<bool, String> {
    match setting {
        Setting::Parent(name) if !own.key.is_user() => own.parent = Some(name.clone()),
        Setting::Shares(shares) => own.shares = *shares,
        Setting::Priority(priority) => own.priority = *priority,
        Setting::Limit(limit, values) => values
            .iter()
            .for_each(|(name, value)| own.limits.set(*limit, name, *value)),
        Setting::Qos(ListChange::Set, names) => {
            let is_own = !names.is_empty() || own.parent.is_none();
            own.qos = QosList {
                is_own,
                added: names.iter().cloned().collect(),
                ..QosList::default()
            };
        }
        Setting::Qos(change, names) => {
            change_list(&mut own.qos.added, *change, names);
            let opposite = if *change == ListChange::Add {
                ListChange::Remove
            } else {
                ListChange::Add
            };
            change_list(
                &mut own.qos.removed,
                opposite,
                if own.qos.is_own { &[] } else { names },
            );
        }
        Setting::DefaultQos(name) => own.default_qos.clone_from(name),
        Setting::Comment(comment) => own.comment = text(comment)?,
        Setting::RawUsage(_) => {}
        _ => return Ok(false),
    }
    Ok(true)
}

fn set_in_qos(qos: &mut Qos, setting: &Setting) -> Result<bool, String> {
    match setting {
        Setting::Description(description) => qos.description = text(description)?,
        Setting::Priority(priority) => qos.priority = priority.unwrap_or(0),
        Setting::Limit(limit, values) => values
            .iter()
            .for_each(|(name, value)| qos.limits.set(*limit, name, *value)),
        Setting::Flags(change, flags) => change_list(&mut qos.flags, *change, flags),
        Setting::UsageFactor(factor) => qos.usage_factor = *factor,
        Setting::UsageThreshold(factor) => qos.usage_threshold = *factor,
        Setting::LimitFactor(factor) => qos.limit_factor = *factor,
        Setting::Preempts(change, names) => change_list(&mut qos.preempts, *change, names),
        Setting::PreemptMode(modes) => change_list(&mut qos.preempt_mode, ListChange::Set, modes),
        Setting::GraceSeconds(seconds) => qos.grace_seconds = *seconds,
        Setting::PreemptExemptSeconds(seconds) => qos.preempt_exempt_seconds = *seconds,
        Setting::RawUsage(_) => {}
        _ => return Ok(false),
    }
    Ok(true)
}
