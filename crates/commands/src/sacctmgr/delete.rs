//! `sacctmgr delete`.

use std::collections::BTreeSet;

use slalom_console::{Failure, output};
use slalom_model::accounting::{AssociationKey, Edit, ListChange, ROOT, Setting, Subject, Verb};
use slalom_options::words::Word;

use super::entity::Entity;
use super::selection::Selection;
use super::session::{Plan, Session, edit_each, nothing_done, nothing_to_remove};
use super::summary::{account_line, headed, listed, removal_line, wckey_line};
use super::{coordinator, resource};

const REMOVED_WCKEY_WIDTH: usize = 20;

pub(super) fn delete(session: &Session, entity: Entity, words: &[Word]) -> Result<u8, Failure> {
    let make_plan = match entity {
        Entity::Account => delete_accounts,
        Entity::User => delete_users,
        Entity::Qos => delete_qos,
        Entity::Cluster => delete_cluster,
        Entity::Resource => resource::delete,
        Entity::Coordinator => return coordinator::delete(session, words),
        _ => return Err(Entity::invalid("delete")),
    };
    let selection = Selection::read(entity, words)?;
    if !selection.has_conditions() {
        return Err(nothing_to_remove());
    }
    let plan = make_plan(session, &selection)?;
    if !plan.edits.is_empty() {
        session.commit(&plan)
    } else if matches!(entity, Entity::Qos | Entity::Resource) {
        nothing_done("  Nothing deleted")
    } else {
        nothing_done(" Nothing deleted")
    }
}

fn delete_cluster(session: &Session, selection: &Selection) -> Result<Plan, Failure> {
    if selection.association_keys(session).is_empty() {
        return Ok(Plan::default());
    }
    Err(Failure::error("deleting a cluster is not supported")
        .hint("a controller always has its own cluster"))
}

fn delete_qos(session: &Session, selection: &Selection) -> Result<Plan, Failure> {
    let names = selection.qos_names(session);
    Ok(Plan {
        summary: listed(" Deleting QOS(s)...", &names),
        edits: edit_each(Verb::Remove, names.into_iter().map(Subject::Qos), &[]),
    })
}

fn delete_users(session: &Session, selection: &Selection) -> Result<Plan, Failure> {
    let keys = selection.association_keys(session);
    let names_associations = ["Account", "Partition"]
        .iter()
        .any(|column| selection.has_condition_on(column));
    if let Some(wckeys) = selection.values_for("WCKeys") {
        if names_associations {
            return Err(Failure::error(
                "deleting wckeys and associations at once is not supported",
            )
            .hint("give one command for WCKey=, and another for Account="));
        }
        return Ok(delete_wckeys(session, &keys, wckeys));
    }
    let departing = departing_users(session, &keys);
    let deletes_whole_users = !names_associations
        && !selection.has_condition_on("Cluster")
        && keys.iter().all(|key| departing.contains(&key.user));
    let summary = if deletes_whole_users {
        listed(" Deleting users...", departing)
    } else {
        removal_lines(session, " Deleting user associations...", &keys)
    };
    let edits = edit_each(Verb::Remove, keys.into_iter().map(Subject::of), &[]);
    Ok(Plan { edits, summary })
}

fn delete_wckeys(session: &Session, keys: &[&AssociationKey], wckeys: &[String]) -> Plan {
    let names: BTreeSet<&String> = keys.iter().map(|key| &key.user).collect();
    let mut edits = Vec::new();
    let mut lines = Vec::new();
    for user in names
        .into_iter()
        .filter_map(|name| session.directory.users.get(name))
    {
        let mut removed = Vec::from_iter(user.wckeys.keys().cloned());
        removed.retain(|wckey| wckeys.iter().any(|named| named.eq_ignore_ascii_case(wckey)));
        if removed.is_empty() {
            continue;
        }
        for wckey in &removed {
            lines.push(wckey_line(session, wckey, REMOVED_WCKEY_WIDTH, &user.name));
        }
        edits.push(Edit {
            verb: Verb::Change,
            subject: Subject::User(user.name.clone()),
            settings: vec![Setting::Wckeys(ListChange::Remove, removed)],
        });
    }
    let summary = headed(" Deleting user WCKeys...", lines);
    Plan { edits, summary }
}

/// With all the accounts and users below them. A condition on users means only their associations.
fn delete_accounts(session: &Session, selection: &Selection) -> Result<Plan, Failure> {
    const HEADING: &str = " Deleting account associations...";
    let directory = &session.directory;
    let (members, chosen): (Vec<_>, Vec<_>) = selection
        .association_keys(session)
        .into_iter()
        .partition(|key| key.is_user());
    if selection.names_members() && chosen.is_empty() {
        return Ok(Plan {
            summary: removal_lines(session, HEADING, &members),
            edits: edit_each(Verb::Remove, members.into_iter().map(Subject::of), &[]),
        });
    }
    if chosen.iter().any(|key| key.account == ROOT) {
        return Err(Failure::bare(
            " You are not allowed to remove the root account.",
        ));
    }

    let chosen = BTreeSet::from_iter(chosen);
    let mut removed = Vec::new();
    for (_, association) in directory.tree() {
        if directory
            .lineage(association)
            .any(|above| chosen.contains(&above.key))
        {
            removed.push(&association.key);
        }
    }
    let accounts: Vec<&String> = removed
        .iter()
        .filter(|key| !key.is_user())
        .map(|key| &key.account)
        .collect();
    let summary = if selection.has_condition_on("Cluster") {
        removal_lines(session, HEADING, &removed)
    } else {
        for user in departing_users(session, &removed) {
            output::hint(format_args!(
                "user {user} is in no other account, and goes too"
            ));
        }
        listed(" Deleting accounts...", accounts.iter().copied())
    };
    // The lowest first, so that each is still under its coordinator when it is removed.
    let lowest_first = accounts.into_iter().rev().cloned().map(Subject::Account);
    let edits = edit_each(Verb::Remove, lowest_first, &[]);
    Ok(Plan { edits, summary })
}

/// The users who go with these associations, because they have no other.
fn departing_users<'a>(session: &Session, removed: &[&'a AssociationKey]) -> BTreeSet<&'a String> {
    let removed: BTreeSet<&AssociationKey> = removed
        .iter()
        .copied()
        .filter(|key| key.is_user())
        .collect();
    let mut users: BTreeSet<&String> = removed.iter().map(|key| &key.user).collect();
    users.retain(|user| {
        let mut keys = session.directory.associations_of_user(user);
        keys.all(|key| removed.contains(key))
    });
    users
}

fn removal_lines(session: &Session, heading: &str, removed: &[&AssociationKey]) -> Vec<String> {
    let line = |key: &&AssociationKey| {
        if key.is_user() {
            removal_line(session, key)
        } else {
            account_line(session, &key.account)
        }
    };
    let mut lines = headed(heading, removed.iter().map(line));
    lines.extend(listed(
        " Deleting users (No Associations)...",
        departing_users(session, removed),
    ));
    lines
}
