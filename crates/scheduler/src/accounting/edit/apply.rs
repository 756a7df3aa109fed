//! Makes one edit to a draft of the directory. An error is a sentence that says what is wrong.

use slalom_model::accounting::{
    Account, Association, AssociationKey, Edit, Qos, ROOT, Setting, Subject, User, Verb,
};

use super::draft::Draft;
use super::{resources, settings, users};

const NAME_LIMIT_BYTES: usize = 128;

pub(super) fn apply(draft: &mut Draft, edit: &Edit) -> Result<(), String> {
    let subject = &edit.subject;
    let directory = draft.new_directory();
    let exists = match subject {
        Subject::Account(name) => directory.accounts.contains_key(name),
        Subject::User(name) => directory.users.contains_key(name),
        Subject::Association(key) => key.is_user() && directory.associations.contains_key(key),
        Subject::Qos(name) => directory.qos.contains_key(name),
        Subject::Resource(name) => directory.resources.contains_key(name),
    };
    match edit.verb {
        Verb::Add if exists => return Err(format!("there is {subject} already")),
        Verb::Change | Verb::Remove if !exists => return Err(format!("there is no {subject}")),
        Verb::Add => add(draft, subject)?,
        Verb::Change => {}
        Verb::Remove => return remove(draft, subject),
    }
    let mut settings_left = edit.settings.iter();
    while let Some(setting) = settings_left.next() {
        match (subject, setting) {
            (Subject::User(_), Setting::NewName(_)) if settings_left.len() > 0 => {
                return Err("NewName must be the last setting of a user".to_owned());
            }
            (Subject::User(name), Setting::NewName(new_name)) => {
                users::rename(draft, name, new_name)?;
            }
            (Subject::User(name), Setting::Wckeys(change, wckeys)) => {
                users::change_wckeys(draft, name, *change, wckeys)?;
            }
            _ => settings::set(draft, subject, setting)?,
        }
    }
    Ok(())
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    let is_forbidden = |letter: char| letter.is_control() || ",='\"".contains(letter);
    if name.is_empty()
        || name.len() > NAME_LIMIT_BYTES
        || name.contains(is_forbidden)
        || name.starts_with(['+', '-', ' '])
    {
        return Err(format!(
            "{name:.130?} is not a name: up to {NAME_LIMIT_BYTES} bytes, without any of , = ' \""
        ));
    }
    Ok(())
}

fn add(draft: &mut Draft, subject: &Subject) -> Result<(), String> {
    match subject {
        Subject::User(_) => Err("a user is added by giving them an account".to_owned()),
        Subject::Qos(name) => add_qos(draft, name),
        Subject::Resource(name) => resources::add(draft, name),
        Subject::Account(name) => add_account(draft, name),
        Subject::Association(key) => add_user_to_account(draft, key),
    }
}

fn add_qos(draft: &mut Draft, name: &str) -> Result<(), String> {
    check_name(name)?;
    let id = draft.next_id(|ids| &mut ids.qos);
    draft.put_qos(Qos::new(id, name, name));
    Ok(())
}

fn add_account(draft: &mut Draft, name: &str) -> Result<(), String> {
    check_name(name)?;
    draft.put_account(Account {
        name: name.to_owned(),
        description: name.to_owned(),
        organization: name.to_owned(),
        ..Account::default()
    });
    add_association(draft, AssociationKey::of_account(name), ROOT);
    Ok(())
}

/// A user's first account is their default one.
fn add_user_to_account(draft: &mut Draft, key: &AssociationKey) -> Result<(), String> {
    check_name(&key.user)?;
    if !key.partition.is_empty() {
        check_name(&key.partition)?;
    }
    if !draft.new_directory().accounts.contains_key(&key.account) {
        return Err(format!("there is no account {}", key.account));
    }
    if !draft.new_directory().users.contains_key(&key.user) {
        draft.put_user(User {
            name: key.user.clone(),
            default_account: key.account.clone(),
            ..User::default()
        });
    }
    add_association(draft, key.clone(), &key.account);
    Ok(())
}

fn add_association(draft: &mut Draft, key: AssociationKey, parent: &str) {
    let id = draft.next_id(|ids| &mut ids.association);
    draft.put_association(Association {
        id,
        key,
        parent: Some(parent.to_owned()),
        ..Association::default()
    });
}

fn remove(draft: &mut Draft, subject: &Subject) -> Result<(), String> {
    match subject {
        Subject::User(_) => Err("a user goes with the last of their associations".to_owned()),
        Subject::Qos(name) => remove_qos(draft, name),
        Subject::Account(name) => remove_account(draft, name),
        Subject::Resource(name) => {
            draft.remove_resource(name);
            Ok(())
        }
        Subject::Association(key) => {
            draft.remove_association(key);
            Ok(())
        }
    }
}

/// With its users' associations, but not the accounts below it.
fn remove_account(draft: &mut Draft, name: &str) -> Result<(), String> {
    if name == ROOT {
        return Err("account root cannot be removed".to_owned());
    }
    let within = draft.new_directory().within(name);
    let keys: Vec<_> = within.map(|association| association.key.clone()).collect();
    for key in &keys {
        draft.remove_association(key);
    }
    draft.remove_account(name);
    Ok(())
}

/// Also takes it out of every list that names it.
fn remove_qos(draft: &mut Draft, name: &str) -> Result<(), String> {
    let directory = draft.new_directory().clone();
    for key in directory.associations_naming_qos(name) {
        let mut association = Association::clone(&directory.associations[key]);
        if association.default_qos.as_deref() == Some(name) {
            return Err(format!("QOS {name} is the DefaultQOS of {key}"));
        }
        association.qos.added.remove(name);
        association.qos.removed.remove(name);
        draft.put_association(association);
    }
    for other in directory.qos.values() {
        if other.preempts.contains(name) {
            let mut other = Qos::clone(other);
            other.preempts.remove(name);
            draft.put_qos(other);
        }
    }
    draft.remove_qos(name);
    Ok(())
}

/// A user whose last association has gone goes too, and coordinates nothing any more.
pub(super) fn remove_users_without_associations(draft: &mut Draft) {
    let users: Vec<String> = draft.touched_users().into_iter().cloned().collect();
    for user in &users {
        let directory = draft.new_directory();
        if directory.associations_of_user(user).next().is_some() {
            continue;
        }
        let coordinated: Vec<Account> = directory
            .accounts_coordinated_by(user)
            .map(|name| Account::clone(&directory.accounts[name]))
            .collect();
        for mut account in coordinated {
            account.coordinators.remove(user);
            draft.put_account(account);
        }
        draft.remove_user(user);
    }
}
