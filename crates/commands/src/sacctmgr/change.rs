//! `sacctmgr modify` and `sacctmgr delete`.

use std::collections::BTreeSet;

use slalom_console::Failure;
use slalom_model::accounting::{AssociationKey, ListChange, Subject, Verb};
use slalom_options::words::Word;

use super::add::coordinators;
use super::entity::Entity;
use super::keys::{Settler, is_about_user};
use super::selection::Selection;
use super::summary::{association_line, listed};
use super::{Session, edits, nothing};

/// The associations that the conditions mean. Of an account, that is only its own.
fn chosen<'a>(
    session: &'a Session,
    entity: Entity,
    selection: &Selection,
) -> Vec<&'a AssociationKey> {
    let keys = selection
        .associations(session)
        .into_iter()
        .filter_map(|row| Some(&row.association?.key));
    keys.filter(|key| entity != Entity::Account || !key.is_user())
        .collect()
}

fn chosen_qos(session: &Session, selection: &Selection) -> Vec<String> {
    selection
        .qos(session)
        .iter()
        .filter_map(|row| Some(row.qos?.name.clone()))
        .collect()
}

pub(super) fn modify(session: &Session, entity: Entity, words: &[Word]) -> Result<u8, Failure> {
    if !matches!(
        entity,
        Entity::Account | Entity::User | Entity::Association | Entity::Cluster | Entity::Qos
    ) {
        return Err(Entity::invalid("modify"));
    }
    let (mut conditions, mut changes, mut is_setting) = (Vec::new(), Vec::new(), false);
    for word in words {
        match word.is("set where", 5) {
            true => is_setting = word.is("set", 3),
            false if is_setting => changes.push(*word),
            false => conditions.push(*word),
        }
    }
    let selection = Selection::read(entity, &conditions)?;
    let settings = Settler::read_all(&session.about, entity, &changes)?;
    if changes.is_empty() {
        return Err(Failure::bare(" You didn't give me anything to set")
            .hint("what is to change goes after the word `set`"));
    }
    let is_everything =
        !selection.has_conditions() && entity != Entity::Cluster && !session.options.is_immediate;
    if is_everything
        && !session.confirm(
            "You didn't set any conditions with 'WHERE'.\nAre you sure you want to continue?",
        )
    {
        return nothing("Aborted");
    }
    let (mut all, mut summary) = (Vec::new(), Vec::new());
    if entity == Entity::Qos {
        let names = chosen_qos(session, &selection);
        summary = listed(" Modified qos...", &names);
        all = edits(Verb::Change, names.into_iter().map(Subject::Qos), &settings);
    } else {
        let keys = chosen(session, entity, &selection);
        let (of_user, of_association): (Vec<_>, Vec<_>) =
            settings.into_iter().partition(is_about_user);
        if !of_user.is_empty() {
            let users: BTreeSet<_> = keys.iter().map(|key| &key.user).collect();
            summary.extend(listed(" Modified users...", users.iter().copied()));
            all.extend(edits(
                Verb::Change,
                users.into_iter().cloned().map(Subject::User),
                &of_user,
            ));
        }
        if !of_association.is_empty() {
            summary.push(format!(
                " Modified {} associations...",
                if entity == Entity::User {
                    "user"
                } else {
                    "account"
                }
            ));
            summary.extend(keys.iter().map(|key| association_line(session, key)));
            all.extend(edits(
                Verb::Change,
                keys.into_iter().map(Subject::of),
                &of_association,
            ));
        }
    }
    if all.is_empty() {
        nothing(" Nothing modified")
    } else {
        session.commit(all, &summary)
    }
}

pub(super) fn delete(session: &Session, entity: Entity, words: &[Word]) -> Result<u8, Failure> {
    match entity {
        Entity::Account | Entity::User | Entity::Qos => {}
        Entity::Coordinator => return coordinators(session, words, ListChange::Remove),
        Entity::Cluster => {
            return Err(Failure::error("deleting a cluster is not supported")
                .hint("a controller always has its own cluster"));
        }
        _ => return Err(Entity::invalid("delete")),
    }
    let (selection, directory) = (Selection::read(entity, words)?, &session.directory);
    if !selection.has_conditions() {
        return Err(Failure::bare(
            " No conditions given to remove, not executing.",
        ));
    }
    let (subjects, summary): (Vec<_>, _) = match entity {
        Entity::Qos => {
            let names = chosen_qos(session, &selection);
            (
                names.iter().cloned().map(Subject::Qos).collect(),
                listed(" Deleting QOS(s)...", &names),
            )
        }
        Entity::Account => {
            let named: BTreeSet<_> = chosen(session, entity, &selection)
                .into_iter()
                .map(|key| &key.account)
                .collect();
            // The lowest first, so that each is still under its coordinator when its turn comes.
            let all = directory
                .tree()
                .into_iter()
                .rev()
                .map(|(_, own)| own)
                .filter(|own| !own.key.is_user());
            let going = all.filter(|own| {
                directory
                    .lineage(own)
                    .any(|above| named.contains(&above.key.account))
            });
            let going: Vec<_> = going.map(|own| &own.key.account).collect();
            let members = going
                .iter()
                .flat_map(|name| directory.within(name))
                .filter(|own| own.key.is_user());
            let summary = [
                removed_lines(session, members.map(|own| &own.key).collect()),
                listed(" Deleting accounts...", going.iter().copied()),
            ];
            (
                going.into_iter().cloned().map(Subject::Account).collect(),
                summary.concat(),
            )
        }
        _ => {
            let keys = chosen(session, entity, &selection);
            (
                keys.iter().copied().map(Subject::of).collect(),
                removed_lines(session, keys),
            )
        }
    };
    if subjects.is_empty() {
        nothing(" Nothing deleted")
    } else {
        session.commit(edits(Verb::Remove, subjects, &[]), &summary)
    }
}

/// A user goes with the last of their associations.
fn removed_lines(session: &Session, keys: Vec<&AssociationKey>) -> Vec<String> {
    let keys: BTreeSet<_> = keys.into_iter().collect();
    let staying: BTreeSet<_> = session
        .directory
        .associations
        .keys()
        .filter(|key| !keys.contains(key))
        .map(|key| &key.user)
        .collect();
    let going: BTreeSet<_> = keys
        .iter()
        .map(|key| &key.user)
        .filter(|user| !staying.contains(user))
        .collect();
    let lines: Vec<_> = keys
        .iter()
        .filter(|key| staying.contains(&key.user))
        .map(|key| association_line(session, key))
        .collect();
    let heading = lines
        .first()
        .map(|_| " Deleting user associations...".to_owned());
    heading
        .into_iter()
        .chain(lines)
        .chain(listed(" Deleting users...", going))
        .collect()
}
