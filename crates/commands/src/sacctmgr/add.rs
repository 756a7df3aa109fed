//! `sacctmgr add`.

use std::collections::HashSet;

use slalom_console::{Failure, output};
use slalom_model::accounting::{AssociationKey, ListChange, ROOT, Setting, Subject, Verb};
use slalom_options::words::{Word, items};
use slalom_render::names;

use super::entity::Entity;
use super::keys::is_about_user;
use super::session::{Plan, Session, confirm, edit_each, nothing_done};
use super::setting_reader::read_settings;
use super::summary::{self, association_line, headed, listed, settings_lines, wckey_line};
use super::{coordinator, resource};

pub(super) const NOTHING_NEW: &str = " Nothing new added.";
const NO_USER_ADDED: &str = "Nothing added.\n\
    Make sure the accounts requested here have been added to the system/cluster. (sacctmgr add account...)";
const ADDED_WCKEY_WIDTH: usize = 10;

/// A command's words, sorted into those that name what to add, and the rest.
#[derive(Default)]
pub(super) struct Named<'a> {
    pub names: Vec<String>,
    /// For users and coordinators.
    pub accounts: Vec<String>,
    partitions: Vec<String>,
    pub clusters: Vec<&'a str>,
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
            Entity::Resource => "Names Resources",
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
                    .extend(items(partitions).map(str::to_lowercase));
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
            let complaint = format!(
                " error: Cluster '{cluster}' has not been added yet, please contact your admin before adding accounts to it"
            );
            session.check_cluster(cluster, complaint)?;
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
        Entity::Coordinator => return coordinator::add(session, words),
        Entity::Resource => return resource::add(session, words),
        _ => return Err(Entity::invalid("add")),
    };
    let named = Named::read(session, entity, words)?;
    let settings = read_settings(session, entity, &named.rest)?;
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
    let Some(last) = new.last() else {
        return nothing_done(NOTHING_NEW);
    };
    let echoed = [&[Setting::Description(last.clone())], &settings[..]].concat();
    let mut summary = listed(" Adding QOS(s)", &new);
    summary.extend(headed(
        " Settings",
        settings_lines(summary::OF_QOS, &echoed),
    ));
    let edits = edit_each(Verb::Add, new.into_iter().map(Subject::Qos), &settings);
    session.commit_or(" Problem adding QOS", &Plan { edits, summary })
}

fn add_accounts(
    session: &Session,
    named: &Named,
    mut settings: Vec<Setting>,
) -> Result<u8, Failure> {
    let cluster = &session.about.cluster_name;
    let parent = settings.iter().rev().find_map(|setting| match setting {
        Setting::Parent(name) if name != ROOT => Some(name.clone()),
        _ => None,
    });
    if let Some(parent) = &parent
        && session.directory.of_account(parent).is_none()
    {
        return Err(Failure::bare(format_args!(
            " error: No parent account '{parent}' on cluster '{cluster}'"
        )));
    }
    let (existing, new): (Vec<String>, Vec<String>) = named
        .names
        .iter()
        .cloned()
        .partition(|name| session.directory.of_account(name).is_some());
    let skipped: Vec<String> = existing
        .iter()
        .map(|name| format!("Already existing account {name} on cluster {cluster}"))
        .collect();
    if new.is_empty() {
        return nothing_done(&format!(" {}", skipped.join("\n")));
    }

    let summary = summary_of_accounts(session, &new, skipped, &settings);
    if let Some(parent) = parent {
        // It comes first, so that an Organization that was typed prevails.
        settings.insert(0, Setting::Organization(parent));
    }
    let edits = edit_each(Verb::Add, new.into_iter().map(Subject::Account), &settings);
    session.commit(&Plan { edits, summary })
}

fn summary_of_accounts(
    session: &Session,
    new: &[String],
    skipped: Vec<String>,
    settings: &[Setting],
) -> Vec<String> {
    let defaults = [
        Setting::Description("Account Name".to_owned()),
        Setting::Organization("Parent/Account Name".to_owned()),
    ];
    let echoed = [&defaults, settings].concat();
    let mut lines = listed(" Adding Account(s)", new);
    lines.extend(headed(
        " Settings",
        settings_lines(summary::OF_ACCOUNT, &echoed),
    ));
    if skipped.is_empty() {
        lines.push(" Associations =".to_owned());
    }
    lines.extend(skipped);
    for name in new {
        lines.push(association_line(session, &AssociationKey::of_account(name)));
    }
    lines.extend(headed(
        " Settings",
        settings_lines(summary::OF_ASSOCIATION, settings),
    ));
    lines
}

fn add_users(session: &Session, named: &Named, settings: Vec<Setting>) -> Result<u8, Failure> {
    let (of_user, of_association): (Vec<_>, Vec<_>) = settings.into_iter().partition(is_about_user);
    if of_user
        .iter()
        .any(|setting| matches!(setting, Setting::NewName(_)))
    {
        return Err(Failure::bare(" Unknown option: NewName").hint("`modify user` renames a user"));
    }
    let (wckeys, mut of_user) = take_wckeys(of_user);
    let mut new_users = named.names.clone();
    new_users.retain(|name| !session.directory.users.contains_key(name));

    let accounts = accounts_to_join(named, &of_user);
    if accounts.is_empty()
        && (wckeys.is_empty() || !new_users.is_empty() || !of_association.is_empty())
    {
        return Err(Failure::bare(" Need name of account or wckey to add.")
            .hint("write Account=NAME; a wckey alone is for a user who is in an account"));
    }
    if let Some(unknown) = accounts
        .iter()
        .find(|name| session.directory.of_account(name).is_none())
    {
        let cluster = &session.about.cluster_name;
        return nothing_done(&format!(
            "No account {unknown} on cluster {cluster}, skipping.\n{NO_USER_ADDED}"
        ));
    }
    let keys = new_associations(session, named, &accounts);
    let wckey_lines = new_wckey_lines(session, &named.names, &wckeys);
    if keys.is_empty() && wckey_lines.is_empty() {
        return nothing_done(&format!("Request didn't affect anything\n{NO_USER_ADDED}"));
    }
    if !accepts_unknown_users(session, &new_users) {
        return Ok(1);
    }

    let mut summary = listed(" Adding User(s)", &new_users);
    if !new_users.is_empty() {
        summary.push(" Settings".to_owned());
        summary.extend(settings_lines(summary::OF_USER, &of_user));
    }
    summary.extend(headed(
        " Associations =",
        keys.iter().map(|key| association_line(session, key)),
    ));
    summary.extend(headed(" Wckey(s)", wckey_lines));
    summary.extend(headed(
        " Non Default Settings",
        settings_lines(summary::OF_ASSOCIATION, &of_association),
    ));

    let associations = keys.into_iter().map(Subject::Association);
    let mut edits = edit_each(Verb::Add, associations, &of_association);
    if !wckeys.is_empty() {
        of_user.insert(0, Setting::Wckeys(ListChange::Add, wckeys));
    }
    if !of_user.is_empty() {
        let users = named.names.iter().cloned().map(Subject::User);
        edits.extend(edit_each(Verb::Change, users, &of_user));
    }
    session.commit(&Plan { edits, summary })
}

/// The wckeys that `WCKeys` and `DefaultWCKey` name, and the settings other than `WCKeys`.
pub(super) fn take_wckeys(settings: Vec<Setting>) -> (Vec<String>, Vec<Setting>) {
    let mut wckeys = Vec::new();
    let mut default = None;
    let mut others = Vec::new();
    for setting in settings {
        match setting {
            Setting::Wckeys(ListChange::Set | ListChange::Add, names) => wckeys.extend(names),
            Setting::DefaultWckey(ref name) => {
                default.clone_from(name);
                others.push(setting);
            }
            _ => others.push(setting),
        }
    }
    wckeys.extend(default);
    let mut seen = HashSet::new();
    wckeys.retain(|name| seen.insert(name.clone()));
    (wckeys, others)
}

/// A line for each of the wckeys that each of the users lacks.
fn new_wckey_lines(session: &Session, users: &[String], wckeys: &[String]) -> Vec<String> {
    let mut lines = Vec::new();
    for name in users {
        let user = session.directory.users.get(name);
        for wckey in wckeys {
            if !user.is_some_and(|user| user.wckeys.contains_key(wckey)) {
                lines.push(wckey_line(session, wckey, ADDED_WCKEY_WIDTH, name));
            }
        }
    }
    lines
}

/// Those of `Account`, and that of `DefaultAccount`.
fn accounts_to_join(named: &Named, settings: &[Setting]) -> Vec<String> {
    let mut accounts = named.accounts.clone();
    for setting in settings {
        if let Setting::DefaultAccount(name) = setting
            && !accounts.contains(name)
        {
            accounts.push(name.clone());
        }
    }
    accounts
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
    // An earlier release kept the case of a partition's name.
    keys.retain(|key| {
        let mut existing = session.directory.associations_of_user(&key.user);
        !existing
            .any(|old| old.account == key.account && old.partition.to_lowercase() == key.partition)
    });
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
