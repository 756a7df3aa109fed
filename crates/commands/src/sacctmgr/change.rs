//! `sacctmgr modify` and `sacctmgr delete`.

use std::collections::BTreeSet;

use slalom_console::Failure;
use slalom_model::accounting::{AssociationKey, Edit, ListChange, Setting, Subject, Verb};
use slalom_options::words::Word;

use super::add::change_coordinators;
use super::entity::Entity;
use super::keys::{SettingReader, is_about_user};
use super::selection::Selection;
use super::session::{Session, confirm, edit_each, nothing_done};
use super::summary::{association_line, listed};

/// What a command would do.
struct Plan {
    edits: Vec<Edit>,
    summary: Vec<String>,
}

/// The associations that the conditions mean. For an account, that is only its own.
fn chosen_associations<'a>(
    session: &'a Session,
    entity: Entity,
    selection: &Selection,
) -> Vec<&'a AssociationKey> {
    let rows = selection.associations(session).into_iter();
    rows.filter_map(|row| Some(&row.association?.key))
        .filter(|key| entity != Entity::Account || !key.is_user())
        .collect()
}

fn chosen_qos(session: &Session, selection: &Selection) -> Vec<String> {
    let rows = selection.qos(session).into_iter();
    rows.filter_map(|row| Some(row.qos?.name.clone())).collect()
}

/// The words at the start or after `where`, and those after `set`.
pub(super) fn conditions_and_changes<'a>(words: &[Word<'a>]) -> (Vec<Word<'a>>, Vec<Word<'a>>) {
    let mut conditions = Vec::new();
    let mut changes = Vec::new();
    let mut is_after_set = false;
    for word in words {
        if word.is("set where", 5) {
            is_after_set = word.is("set", 3);
        } else if is_after_set {
            changes.push(*word);
        } else {
            conditions.push(*word);
        }
    }
    (conditions, changes)
}

pub(super) fn modify(session: &Session, entity: Entity, words: &[Word]) -> Result<u8, Failure> {
    if !matches!(
        entity,
        Entity::Account | Entity::User | Entity::Association | Entity::Cluster | Entity::Qos
    ) {
        return Err(Entity::invalid("modify"));
    }
    let (conditions, changes) = conditions_and_changes(words);
    let selection = Selection::read(entity, &conditions)?;
    let settings = SettingReader::read_all(&session.about, entity, &changes)?;
    if changes.is_empty() {
        return Err(Failure::bare(" You didn't give me anything to set")
            .hint("what is to change goes after the word `set`"));
    }
    let changes_everything = !selection.has_conditions() && entity != Entity::Cluster;
    if changes_everything
        && !session.options.is_immediate
        && !confirm(
            "You didn't set any conditions with 'WHERE'.\nAre you sure you want to continue?",
        )
    {
        return nothing_done("Aborted");
    }

    let plan = if entity == Entity::Qos {
        let names = chosen_qos(session, &selection);
        Plan {
            summary: listed(" Modified qos...", &names),
            edits: edit_each(Verb::Change, names.into_iter().map(Subject::Qos), &settings),
        }
    } else {
        modify_associations(session, entity, &selection, settings)
    };
    if plan.edits.is_empty() {
        return nothing_done(" Nothing modified");
    }
    session.commit(plan.edits, &plan.summary)
}

/// Some settings are of the chosen associations, and others of their users.
fn modify_associations(
    session: &Session,
    entity: Entity,
    selection: &Selection,
    settings: Vec<Setting>,
) -> Plan {
    let keys = chosen_associations(session, entity, selection);
    let (of_user, of_association): (Vec<_>, Vec<_>) = settings.into_iter().partition(is_about_user);
    let mut edits = Vec::new();
    let mut summary = Vec::new();
    if !of_user.is_empty() {
        let users: BTreeSet<String> = keys.iter().map(|key| key.user.clone()).collect();
        summary.extend(listed(" Modified users...", &users));
        let subjects = users.into_iter().map(Subject::User);
        edits.extend(edit_each(Verb::Change, subjects, &of_user));
    }
    if !of_association.is_empty() {
        let kind = if entity == Entity::User {
            "user"
        } else {
            "account"
        };
        summary.push(format!(" Modified {kind} associations..."));
        summary.extend(keys.iter().map(|key| association_line(session, key)));
        let subjects = keys.into_iter().map(Subject::of);
        edits.extend(edit_each(Verb::Change, subjects, &of_association));
    }
    Plan { edits, summary }
}

pub(super) fn delete(session: &Session, entity: Entity, words: &[Word]) -> Result<u8, Failure> {
    let make_plan = match entity {
        Entity::Account => delete_accounts,
        Entity::User => delete_users,
        Entity::Qos => delete_qos,
        Entity::Coordinator => return change_coordinators(session, words, ListChange::Remove),
        Entity::Cluster => {
            return Err(Failure::error("deleting a cluster is not supported")
                .hint("a controller always has its own cluster"));
        }
        _ => return Err(Entity::invalid("delete")),
    };
    let selection = Selection::read(entity, words)?;
    if !selection.has_conditions() {
        return Err(Failure::bare(
            " No conditions given to remove, not executing.",
        ));
    }
    let plan = make_plan(session, &selection);
    if plan.edits.is_empty() {
        return nothing_done(" Nothing deleted");
    }
    session.commit(plan.edits, &plan.summary)
}

fn delete_qos(session: &Session, selection: &Selection) -> Plan {
    let names = chosen_qos(session, selection);
    Plan {
        summary: listed(" Deleting QOS(s)...", &names),
        edits: edit_each(Verb::Remove, names.into_iter().map(Subject::Qos), &[]),
    }
}

fn delete_users(session: &Session, selection: &Selection) -> Plan {
    let keys = chosen_associations(session, Entity::User, selection);
    Plan {
        edits: edit_each(Verb::Remove, keys.iter().copied().map(Subject::of), &[]),
        summary: departure_lines(session, &keys.into_iter().collect()),
    }
}

/// With all the accounts and users below them.
fn delete_accounts(session: &Session, selection: &Selection) -> Plan {
    let directory = &session.directory;
    let chosen = BTreeSet::from_iter(chosen_associations(session, Entity::Account, selection));
    let mut accounts = Vec::new();
    let mut members = BTreeSet::new();
    // The lowest first, so that each is still under its coordinator when it is removed.
    for (_, association) in directory.tree().into_iter().rev() {
        if !directory
            .lineage(association)
            .any(|above| chosen.contains(&above.key))
        {
            continue;
        }
        if association.key.is_user() {
            members.insert(&association.key);
        } else {
            accounts.push(association.key.account.clone());
        }
    }
    let mut summary = departure_lines(session, &members);
    summary.extend(listed(" Deleting accounts...", &accounts));
    let edits = edit_each(
        Verb::Remove,
        accounts.into_iter().map(Subject::Account),
        &[],
    );
    Plan { edits, summary }
}

/// Says what removing these associations does. A user goes with the last of theirs.
fn departure_lines(session: &Session, removed: &BTreeSet<&AssociationKey>) -> Vec<String> {
    let mut departing: BTreeSet<&String> = removed.iter().map(|key| &key.user).collect();
    departing.retain(|user| {
        let mut keys = session.directory.associations_of_user(user);
        keys.all(|key| removed.contains(key))
    });
    let mut lines = Vec::new();
    for key in removed.iter().filter(|key| !departing.contains(&key.user)) {
        if lines.is_empty() {
            lines.push(" Deleting user associations...".to_owned());
        }
        lines.push(association_line(session, key));
    }
    lines.extend(listed(" Deleting users...", departing));
    lines
}
