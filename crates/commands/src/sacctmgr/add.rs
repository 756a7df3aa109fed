//! `sacctmgr add`.

use std::collections::HashSet;

use slalom_console::{Failure, output};
use slalom_model::accounting::{AssociationKey, ListChange, ROOT, Setting, Subject, Verb};
use slalom_options::words::{Word, items};
use slalom_render::names;

use super::entity::Entity;
use super::keys::{SettingReader, is_about_user};
use super::session::{Session, confirm, edit_each, nothing_done};
use super::summary::{association_line, listed, settings_lines};

const NOTHING_NEW: &str = " Nothing new added.";

/// A command's words, sorted into those that name what to add, and the rest.
#[derive(Default)]
pub(super) struct Named<'a> {
    pub names: Vec<String>,
    /// For users and coordinators.
    pub accounts: Vec<String>,
    partitions: Vec<String>,
    clusters: Vec<&'a str>,
    /// The settings.
    pub rest: Vec<Word<'a>>,
}

/// In lower case, as Slurm has it, unless this host knows the user as typed.
pub fn user_name(typed: &str) -> String {
    if typed.contains(char::is_uppercase) && names::user_id(typed).is_none() {
        typed.to_lowercase()
    } else {
        typed.to_owned()
    }
}

impl<'a> Named<'a> {
    pub fn parse(entity: Entity, words: &[Word<'a>]) -> Self {
        let is_of_users = matches!(entity, Entity::User | Entity::Coordinator);
        let name_keys = match entity {
            Entity::Account => "Names Accounts Acct",
            Entity::Qos => "Names QOS",
            Entity::Cluster => "Names Clusters",
            _ => "Names Users",
        };
        let stored_name = if is_of_users {
            user_name
        } else {
            str::to_lowercase
        };
        let mut named = Self::default();
        for word in words.iter().filter(|word| !word.is("set where", 5)) {
            if word.value.is_none() {
                named.names.extend(items(word.text).map(stored_name));
            } else if let Some(names) = word.of_key(name_keys, 1) {
                named.names.extend(items(names).map(stored_name));
            } else if let Some(clusters) = word.of_key("Clusters", 2) {
                named.clusters.extend(items(clusters));
            } else if is_of_users && let Some(accounts) = word.of_key("Accounts Acct", 2) {
                named
                    .accounts
                    .extend(items(accounts).map(str::to_lowercase));
            } else if entity == Entity::User
                && let Some(partitions) = word.of_key("Partitions", 3)
            {
                named
                    .partitions
                    .extend(items(partitions).map(str::to_owned));
            } else {
                named.rest.push(*word);
            }
        }
        for list in [&mut named.names, &mut named.accounts, &mut named.partitions] {
            let mut seen = HashSet::new();
            list.retain(|name| seen.insert(name.clone()));
        }
        named
    }

    /// Parses the words, and checks that they name something in this cluster.
    fn read(session: &Session, entity: Entity, words: &[Word<'a>]) -> Result<Self, Failure> {
        let named = Self::parse(entity, words);
        for cluster in &named.clusters {
            session.check_cluster(cluster)?;
        }
        if named.names.is_empty() {
            let kind = format!("{entity:?}").to_lowercase();
            return Err(Failure::bare(format_args!(" Need name of {kind} to add.")));
        }
        Ok(named)
    }
}

pub(super) fn add(session: &Session, entity: Entity, words: &[Word]) -> Result<u8, Failure> {
    let add = match entity {
        Entity::Account => add_accounts,
        Entity::User => add_users,
        Entity::Qos => add_qos,
        Entity::Cluster => add_cluster,
        Entity::Coordinator => return change_coordinators(session, words, ListChange::Add),
        _ => return Err(Entity::invalid("add")),
    };
    let named = Named::read(session, entity, words)?;
    let settings = SettingReader::read_all(&session.about, entity, &named.rest)?;
    add(session, &named, settings)
}

fn add_cluster(session: &Session, named: &Named, _: Vec<Setting>) -> Result<u8, Failure> {
    let cluster = &session.about.cluster_name;
    let mut names = named.names.iter();
    if let Some(other) = names.find(|name| !name.eq_ignore_ascii_case(cluster)) {
        let hint = format!(
            "each controller keeps the accounts of its own cluster, and this one is {cluster}"
        );
        return Err(
            Failure::error(format_args!("adding cluster {other} is not supported")).hint(hint),
        );
    }
    nothing_done(&format!(
        " This cluster {cluster} already exists.  Not adding."
    ))
}

fn add_qos(session: &Session, named: &Named, settings: Vec<Setting>) -> Result<u8, Failure> {
    let mut new = named.names.clone();
    new.retain(|name| !session.directory.qos.contains_key(name));
    if new.is_empty() {
        return nothing_done(NOTHING_NEW);
    }
    let summary = [listed(" Adding QOS(s)", &new), settings_lines(&named.rest)];
    let edits = edit_each(Verb::Add, new.into_iter().map(Subject::Qos), &settings);
    session.commit(edits, &summary.concat())
}

fn add_accounts(
    session: &Session,
    named: &Named,
    mut settings: Vec<Setting>,
) -> Result<u8, Failure> {
    let parent = settings.iter().rev().find_map(|setting| match setting {
        Setting::Parent(name) => Some(name.clone()),
        _ => None,
    });
    if let Some(parent) = parent
        && parent != ROOT
    {
        if session.directory.of_account(&parent).is_none() {
            let cluster = &session.about.cluster_name;
            return Err(Failure::bare(format_args!(
                " Parent account '{parent}' doesn't exist on cluster {cluster}"
            )));
        }
        // It comes first, so that an Organization that was typed prevails.
        settings.insert(0, Setting::Organization(parent));
    }
    let mut new = named.names.clone();
    new.retain(|name| session.directory.of_account(name).is_none());
    if new.is_empty() {
        return nothing_done(NOTHING_NEW);
    }
    let summary = [
        listed(" Adding Account(s)", &new),
        settings_lines(&named.rest),
    ];
    let edits = edit_each(Verb::Add, new.into_iter().map(Subject::Account), &settings);
    session.commit(edits, &summary.concat())
}

fn add_users(session: &Session, named: &Named, settings: Vec<Setting>) -> Result<u8, Failure> {
    let (of_user, of_association): (Vec<_>, Vec<_>) = settings.into_iter().partition(is_about_user);
    let accounts = accounts_to_join(session, named, &of_user)?;
    let keys = new_associations(session, named, &accounts);
    if keys.is_empty() {
        return nothing_done(NOTHING_NEW);
    }
    let mut new_users = named.names.clone();
    new_users.retain(|name| !session.directory.users.contains_key(name));
    if !accepts_unknown_users(session, &new_users) {
        return Ok(1);
    }

    let mut summary = listed(" Adding User(s)", &new_users);
    summary.push(" Associations =".to_owned());
    summary.extend(keys.iter().map(|key| association_line(session, key)));
    summary.extend(settings_lines(&named.rest));

    let associations = keys.into_iter().map(Subject::Association);
    let mut edits = edit_each(Verb::Add, associations, &of_association);
    if !of_user.is_empty() {
        let users = named.names.iter().cloned().map(Subject::User);
        edits.extend(edit_each(Verb::Change, users, &of_user));
    }
    session.commit(edits, &summary)
}

/// Those of `Account`, or else of `DefaultAccount`.
fn accounts_to_join(
    session: &Session,
    named: &Named,
    settings: &[Setting],
) -> Result<Vec<String>, Failure> {
    let mut accounts = named.accounts.clone();
    if accounts.is_empty() {
        for setting in settings {
            if let Setting::DefaultAccount(name) = setting {
                accounts.push(name.clone());
            }
        }
    }
    if accounts.is_empty() {
        return Err(
            Failure::bare(" Need name of account to add user to.").hint("write Account=NAME")
        );
    }
    for account in &accounts {
        if session.directory.of_account(account).is_none() {
            return Err(Failure::bare(format_args!(
                " This account '{account}' doesn't exist."
            )));
        }
    }
    Ok(accounts)
}

/// One for each user, account and partition, without those that exist.
fn new_associations(session: &Session, named: &Named, accounts: &[String]) -> Vec<AssociationKey> {
    let mut partitions = named.partitions.clone();
    if partitions.is_empty() {
        partitions.push(String::new());
    }
    let mut keys = Vec::new();
    for user in &named.names {
        for account in accounts {
            for partition in &partitions {
                keys.push(AssociationKey::of_user(account, user, partition));
            }
        }
    }
    keys.retain(|key| !session.directory.associations.contains_key(key));
    keys
}

/// Asks about each user whom this host does not know. With `--immediate`, it only warns.
fn accepts_unknown_users(session: &Session, users: &[String]) -> bool {
    for name in users.iter().filter(|name| names::user_id(name).is_none()) {
        if session.options.is_immediate {
            output::hint(format_args!("this host knows no user {name}"));
            continue;
        }
        let name = output::printable(name);
        if !confirm(&format!(
            "There is no uid for user '{name}'\nAre you sure you want to continue?"
        )) {
            return false;
        }
    }
    true
}

/// Adds coordinators or removes them. Without an account, they are removed from all.
pub(super) fn change_coordinators(
    session: &Session,
    words: &[Word],
    change: ListChange,
) -> Result<u8, Failure> {
    let named = Named::read(session, Entity::Coordinator, words)?;
    SettingReader::read_all(&session.about, Entity::Coordinator, &named.rest)?;
    let users = &named.names;
    let accounts;
    let summary;
    if change == ListChange::Remove {
        accounts = coordinated_accounts(session, &named);
        if accounts.is_empty() {
            return nothing_done(" Nothing deleted");
        }
        summary = [
            listed(" Removing Coordinators with user name", users),
            listed(" From Account(s)", &accounts),
        ];
    } else {
        accounts = named.accounts.clone();
        if accounts.is_empty() {
            return Err(Failure::bare(" You need to specify an account list here.")
                .hint("write Account=NAME"));
        }
        summary = [
            listed(" Adding Coordinator User(s)", users),
            listed(" To Account(s) and all sub-accounts", &accounts),
        ];
    }
    let settings = [Setting::Coordinators(change, users.clone())];
    let edits = edit_each(
        Verb::Change,
        accounts.into_iter().map(Subject::Account),
        &settings,
    );
    session.commit(edits, &summary.concat())
}

/// The accounts that any of the named users coordinates, out of those named if any are.
fn coordinated_accounts(session: &Session, named: &Named) -> Vec<String> {
    let mut found = Vec::new();
    for (name, account) in &session.directory.accounts {
        let is_meant = named.accounts.is_empty() || named.accounts.contains(name);
        if is_meant
            && named
                .names
                .iter()
                .any(|user| account.coordinators.contains(user))
        {
            found.push(name.clone());
        }
    }
    found
}
