//! `sacctmgr add`.

use slalom_console::{Failure, output};
use slalom_model::accounting::{AssociationKey, ListChange, ROOT, Setting, Subject, Verb};
use slalom_options::words::{Word, items};
use slalom_render::names;

use super::entity::Entity;
use super::keys::{Settler, is_about_user};
use super::summary::{association_line, listed, settings_lines};
use super::{Session, edits, nothing};

const NOTHING_NEW: &str = " Nothing new added.";

/// The words that say what to add, and the rest.
#[derive(Default)]
struct Named<'a> {
    names: Vec<String>,
    accounts: Vec<String>,
    partitions: Vec<String>,
    rest: Vec<Word<'a>>,
}

/// As Slurm does, in lower case; unless that is not how this host knows the user.
pub fn user_name(typed: &str) -> String {
    if typed.contains(char::is_uppercase) && names::user_id(typed).is_none() {
        typed.to_lowercase()
    } else {
        typed.to_owned()
    }
}

impl<'a> Named<'a> {
    fn read(session: &Session, entity: Entity, words: &[Word<'a>]) -> Result<Self, Failure> {
        let mut named = Self::default();
        let is_of_users = matches!(entity, Entity::User | Entity::Coordinator);
        let keys = match entity {
            Entity::Account => "Names Accounts Acct",
            Entity::Qos => "Names QOS",
            Entity::Cluster => "Names Clusters",
            _ => "Names Users",
        };
        for word in words.iter().filter(|word| !word.is("set where", 5)) {
            if let Some(names) = word
                .of_key(keys, 1)
                .or(word.value.is_none().then_some(word.text))
            {
                named.names.extend(items(names).map(|name| {
                    if is_of_users {
                        user_name(name)
                    } else {
                        name.to_lowercase()
                    }
                }));
            } else if let Some(clusters) = word.of_key("Clusters", 2) {
                items(clusters).try_for_each(|name| session.check_cluster(name))?;
            } else if let Some(accounts) = word.of_key("Accounts Acct", 2).filter(|_| is_of_users) {
                named
                    .accounts
                    .extend(items(accounts).map(str::to_lowercase));
            } else if let Some(partitions) = word
                .of_key("Partitions", 3)
                .filter(|_| entity == Entity::User)
            {
                named
                    .partitions
                    .extend(items(partitions).map(str::to_owned));
            } else {
                named.rest.push(*word);
            }
        }
        for list in [&mut named.names, &mut named.accounts, &mut named.partitions] {
            let mut seen = std::collections::HashSet::new();
            list.retain(|name| seen.insert(name.clone()));
        }
        match named.names.is_empty() {
            true => Err(Failure::bare(format_args!(
                " Need name of {} to add.",
                format!("{entity:?}").to_lowercase()
            ))),
            false => Ok(named),
        }
    }
}

pub(super) fn add(session: &Session, entity: Entity, words: &[Word]) -> Result<u8, Failure> {
    let add = match entity {
        Entity::Account => accounts,
        Entity::User => users,
        Entity::Qos => qos,
        Entity::Cluster => cluster,
        Entity::Coordinator => return coordinators(session, words, ListChange::Add),
        _ => return Err(Entity::invalid("add")),
    };
    let named = Named::read(session, entity, words)?;
    add(
        session,
        &named,
        Settler::read_all(&session.about, entity, &named.rest)?,
    )
}

fn cluster(session: &Session, named: &Named, _: Vec<Setting>) -> Result<u8, Failure> {
    let own = &session.about.cluster_name;
    match named
        .names
        .iter()
        .find(|name| !name.eq_ignore_ascii_case(own))
    {
        Some(other) => Err(
            Failure::error(format_args!("adding cluster {other} is not supported")).hint(
                format_args!(
                    "each controller keeps the accounts of its own cluster, and this one is {own}"
                ),
            ),
        ),
        None => nothing(&format!(" This cluster {own} already exists.  Not adding.")),
    }
}

fn qos(session: &Session, named: &Named, settings: Vec<Setting>) -> Result<u8, Failure> {
    let new: Vec<_> = named
        .names
        .iter()
        .filter(|name| !session.directory.qos.contains_key(*name))
        .collect();
    if new.is_empty() {
        return nothing(NOTHING_NEW);
    }
    let added = edits(
        Verb::Add,
        new.iter().map(|name| Subject::Qos((*name).clone())),
        &settings,
    );
    session.commit(
        added,
        &[listed(" Adding QOS(s)", new), settings_lines(&named.rest)].concat(),
    )
}

fn accounts(session: &Session, named: &Named, mut settings: Vec<Setting>) -> Result<u8, Failure> {
    let parent = settings.iter().rev().find_map(|own| {
        if let Setting::Parent(name) = own {
            Some(name.clone())
        } else {
            None
        }
    });
    if let Some(parent) = parent.filter(|parent| parent != ROOT) {
        if session.directory.of_account(&parent).is_none() {
            let cluster = &session.about.cluster_name;
            return Err(Failure::bare(format_args!(
                " Parent account '{parent}' doesn't exist on cluster {cluster}"
            )));
        }
        settings.insert(0, Setting::Organization(parent));
    }
    let new: Vec<_> = named
        .names
        .iter()
        .filter(|name| session.directory.of_account(name).is_none())
        .collect();
    if new.is_empty() {
        return nothing(NOTHING_NEW);
    }
    let added = edits(
        Verb::Add,
        new.iter().map(|name| Subject::Account((*name).clone())),
        &settings,
    );
    session.commit(
        added,
        &[
            listed(" Adding Account(s)", new),
            settings_lines(&named.rest),
        ]
        .concat(),
    )
}

fn users(session: &Session, named: &Named, settings: Vec<Setting>) -> Result<u8, Failure> {
    let directory = &session.directory;
    let (of_user, of_association): (Vec<_>, Vec<_>) = settings.into_iter().partition(is_about_user);
    let default = of_user.iter().filter_map(|own| {
        if let Setting::DefaultAccount(name) = own {
            Some(name)
        } else {
            None
        }
    });
    let accounts: Vec<_> = if named.accounts.is_empty() {
        default.collect()
    } else {
        named.accounts.iter().collect()
    };
    if accounts.is_empty() {
        return Err(
            Failure::bare(" Need name of account to add user to.").hint("write Account=NAME")
        );
    }
    if let Some(account) = accounts
        .iter()
        .find(|name| directory.of_account(name).is_none())
    {
        return Err(Failure::bare(format_args!(
            " This account '{account}' doesn't exist."
        )));
    }
    let partitions = if named.partitions.is_empty() {
        &[String::new()][..]
    } else {
        &named.partitions
    };
    let mut keys = Vec::new();
    for user in &named.names {
        for account in &accounts {
            keys.extend(
                partitions
                    .iter()
                    .map(|partition| AssociationKey::of_user(account, user, partition)),
            );
        }
    }
    keys.retain(|key| !directory.associations.contains_key(key));
    if keys.is_empty() {
        return nothing(NOTHING_NEW);
    }
    let new: Vec<_> = named
        .names
        .iter()
        .filter(|name| !directory.users.contains_key(*name))
        .collect();
    for name in new.iter().filter(|name| names::user_id(name).is_none()) {
        match session.options.is_immediate {
            true => output::hint(format_args!("this host knows no user {name}")),
            false
                if session.confirm(&format!(
                    "There is no uid for user '{}'\nAre you sure you want to continue?",
                    output::printable(name)
                )) => {}
            false => return Ok(1),
        }
    }
    let lines = keys.iter().map(|key| association_line(session, key));
    let summary = [
        listed(" Adding User(s)", new),
        vec![" Associations =".to_owned()],
        lines.collect(),
        settings_lines(&named.rest),
    ];
    let mut all = edits(
        Verb::Add,
        keys.into_iter().map(Subject::Association),
        &of_association,
    );
    if !of_user.is_empty() {
        all.extend(edits(
            Verb::Change,
            named.names.iter().cloned().map(Subject::User),
            &of_user,
        ));
    }
    session.commit(all, &summary.concat())
}

/// Adds them or removes them. Without an account, they are removed from all.
pub(super) fn coordinators(
    session: &Session,
    words: &[Word],
    change: ListChange,
) -> Result<u8, Failure> {
    let Named {
        names,
        mut accounts,
        rest,
        ..
    } = Named::read(session, Entity::Coordinator, words)?;
    Settler::read_all(&session.about, Entity::Coordinator, &rest)?;
    let all = session.directory.accounts.values();
    let theirs: Vec<_> = all
        .filter(|own| names.iter().any(|name| own.coordinators.contains(name)))
        .map(|own| own.name.clone())
        .collect();
    let headings = match change {
        ListChange::Remove => {
            accounts = theirs
                .into_iter()
                .filter(|name| accounts.is_empty() || accounts.contains(name))
                .collect();
            if accounts.is_empty() {
                return nothing(" Nothing deleted");
            }
            [" Removing Coordinators with user name", " From Account(s)"]
        }
        _ if accounts.is_empty() => {
            return Err(Failure::bare(" You need to specify an account list here.")
                .hint("write Account=NAME"));
        }
        _ => [
            " Adding Coordinator User(s)",
            " To Account(s) and all sub-accounts",
        ],
    };
    let settings = [Setting::Coordinators(change, names.clone())];
    let changed = edits(
        Verb::Change,
        accounts.iter().cloned().map(Subject::Account),
        &settings,
    );
    session.commit(
        changed,
        &[listed(headings[0], &names), listed(headings[1], &accounts)].concat(),
    )
}
