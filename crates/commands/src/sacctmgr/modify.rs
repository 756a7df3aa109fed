//! `sacctmgr modify`.

use std::collections::BTreeSet;

use slalom_console::{Failure, output};
use slalom_model::accounting::{Association, AssociationKey, Setting, Subject, Verb};
use slalom_options::words::Word;

use super::entity::Entity;
use super::keys::{is_about_account, is_about_user, is_inherited};
use super::selection::Selection;
use super::session::{Plan, Session, edit_each, nothing_done, nothing_to_set};
use super::setting_reader::read_settings;
use super::summary::{self, account_line, association_line, headed, listed, settings_lines};
use super::{job, resource};

pub(super) const NOTHING_MODIFIED: &str = "  Nothing modified";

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
    let (conditions, changes) = conditions_and_changes(words);
    let make_plan = match entity {
        Entity::Account | Entity::Association => modify_accounts,
        Entity::User => modify_users,
        Entity::Cluster => modify_cluster,
        Entity::Qos => modify_qos,
        Entity::Resource => resource::modify,
        Entity::Job => return job::modify(session, &conditions, &changes),
        _ => return Err(Entity::invalid("modify")),
    };
    let selection = Selection::read(entity, &conditions)?;
    if entity == Entity::Account && changes.iter().any(|word| word.of_key("Names", 1).is_some()) {
        return Err(Failure::bare(" Can't modify the name of an account"));
    }
    let settings = read_settings(session, entity, &changes)?;
    if changes.is_empty() {
        return Err(nothing_to_set());
    }
    if settings.is_empty() {
        // Each was only advice, and has drawn its warning.
        return Ok(0);
    }
    let changes_everything = !selection.has_conditions() && entity != Entity::Cluster;
    if changes_everything && !session.may_modify_everything() {
        return nothing_done("Aborted");
    }

    let mut plan = make_plan(session, &selection, &settings)?;
    if plan.edits.is_empty() {
        for line in &plan.summary {
            output::line(output::printable(line));
        }
        return Ok(1);
    }
    if settings
        .iter()
        .all(|setting| matches!(setting, Setting::RawUsage(_)))
    {
        let cluster = &session.about.cluster_name;
        let note = format!("No cluster specified, resetting on local cluster {cluster}");
        // Whoever is asked must see what is meant.
        if session.options.is_immediate {
            plan.summary.clear();
        }
        if !selection.has_condition_on("Cluster") {
            plan.summary.insert(0, note);
        }
    }
    session.commit(&plan)
}

/// A heading, and the lines of what is modified, or one that says that nothing is.
fn section(heading: &str, lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let lines = headed(heading, lines);
    if lines.is_empty() {
        return vec![heading.to_owned(), NOTHING_MODIFIED.to_owned()];
    }
    lines
}

fn indented<'a>(names: impl IntoIterator<Item = &'a String>) -> impl Iterator<Item = String> {
    names.into_iter().map(|name| format!("  {name}"))
}

fn modify_qos(
    session: &Session,
    selection: &Selection,
    settings: &[Setting],
) -> Result<Plan, Failure> {
    let names = selection.qos_names(session);
    let mut summary = listed(" Modified qos...", &names);
    if names.is_empty() {
        summary.push(NOTHING_MODIFIED.to_owned());
    }
    let edits = edit_each(Verb::Change, names.into_iter().map(Subject::Qos), settings);
    Ok(Plan { edits, summary })
}

fn modify_cluster(
    session: &Session,
    selection: &Selection,
    settings: &[Setting],
) -> Result<Plan, Failure> {
    let keys = selection.association_keys(session);
    if keys.is_empty() {
        return Ok(Plan {
            edits: Vec::new(),
            summary: vec![NOTHING_MODIFIED.to_owned()],
        });
    }
    let mut summary = vec![" Setting".to_owned(), "  Default Limits:".to_owned()];
    summary.extend(settings_lines(summary::OF_ASSOCIATION, settings));
    let lines = modified_lines(session, &keys, settings);
    summary.extend(section(
        " Modified cluster defaults for associations...",
        lines,
    ));
    let edits = edit_each(Verb::Change, keys.into_iter().map(Subject::of), settings);
    Ok(Plan { edits, summary })
}

/// Some settings are of the chosen accounts, and others of their associations.
fn modify_accounts(
    session: &Session,
    selection: &Selection,
    settings: &[Setting],
) -> Result<Plan, Failure> {
    let mut keys = selection.association_keys(session);
    // An account's own settings, such as its description, are not for its users' associations.
    let means_members = selection.names_members() && !settings.iter().any(is_about_account);
    if selection.entity == Entity::Account && !means_members {
        keys.retain(|key| !key.is_user());
    }
    // Slurm counts any other value as a change, even if it is the present one.
    if let [Setting::Parent(parent)] = settings {
        keys.retain(|key| {
            let association = session.directory.association(key);
            association.is_none_or(|association| association.parent.as_ref() != Some(parent))
        });
    }
    let mut of_association = settings.to_vec();
    of_association.retain(|setting| !is_about_account(setting));
    let mut summary = Vec::new();
    if settings.iter().any(is_about_account) {
        let names = keys.iter().map(|key| &key.account);
        summary.extend(section(" Modified accounts...", indented(names)));
    }
    if !of_association.is_empty() {
        let lines = modified_lines(session, &keys, &of_association);
        summary.extend(section(" Modified account associations...", lines));
    }
    let edits = edit_each(Verb::Change, keys.into_iter().map(Subject::of), settings);
    Ok(Plan { edits, summary })
}

/// A line for each of the associations, and for each one below them that inherits a setting.
fn modified_lines(
    session: &Session,
    keys: &[&AssociationKey],
    settings: &[Setting],
) -> Vec<String> {
    let mut lines = Vec::new();
    let mut seen: BTreeSet<&AssociationKey> = keys.iter().copied().collect();
    for key in keys {
        if key.is_user() {
            lines.push(association_line(session, key));
            continue;
        }
        lines.push(account_line(session, &key.account));
        if !settings.iter().any(is_inherited) {
            continue;
        }
        // What lies below an association that is not affected is not affected either.
        let mut unaffected_depth = usize::MAX;
        for (depth, below) in session.directory.subtree(&key.account).into_iter().skip(1) {
            if depth > unaffected_depth {
                continue;
            }
            unaffected_depth = usize::MAX;
            if !settings.iter().any(|setting| inherits(below, setting)) {
                unaffected_depth = depth;
            } else if seen.insert(&below.key) {
                lines.push(association_line(session, &below.key));
            }
        }
    }
    lines
}

/// Whether the association takes its value of the setting from above.
fn inherits(association: &Association, setting: &Setting) -> bool {
    match setting {
        Setting::Limit(limit, _) | Setting::LimitBy(limit, ..) => {
            limit.is_inherited() && association.limits.of(*limit).is_none()
        }
        Setting::Priority(_) => association.priority.is_none(),
        Setting::Qos(..) => !association.qos.is_own,
        Setting::DefaultQos(_) => association.default_qos.is_none(),
        Setting::Parent(_) => true,
        _ => false,
    }
}

/// Some settings are of the chosen associations, and others of their users.
fn modify_users(
    session: &Session,
    selection: &Selection,
    settings: &[Setting],
) -> Result<Plan, Failure> {
    let keys = selection.association_keys(session);
    let users: BTreeSet<&String> = keys.iter().map(|key| &key.user).collect();
    let (mut of_user, of_association): (Vec<_>, Vec<_>) =
        settings.iter().cloned().partition(is_about_user);
    // The other settings still go by the old name.
    of_user.sort_by_key(|setting| matches!(setting, Setting::NewName(_)));
    if users.len() > 1 && matches!(of_user.last(), Some(Setting::NewName(_))) {
        return Err(
            Failure::bare(" Error with request: Can only change one at a time")
                .then(" If you are changing a users name you can only specify 1 user at a time."),
        );
    }
    let mut plan = Plan::default();
    if let Some(lines) = objection_to_defaults(session, &users, &of_user) {
        plan.summary = [vec![" Modified users...".to_owned()], lines].concat();
        return Ok(plan);
    }
    if !of_user.is_empty() {
        plan.summary = section(" Modified users...", indented(users.iter().copied()));
    }
    if !of_association.is_empty() {
        let lines = keys.iter().map(|key| association_line(session, key));
        plan.summary
            .extend(section(" Modified user associations...", lines));
        plan.edits = edit_each(
            Verb::Change,
            keys.iter().copied().map(Subject::of),
            &of_association,
        );
    }
    if !of_user.is_empty() {
        let subjects = users.into_iter().cloned().map(Subject::User);
        plan.edits
            .extend(edit_each(Verb::Change, subjects, &of_user));
    }
    Ok(plan)
}

/// Lines that name the users who lack the account or the wckey that is to be their default.
fn objection_to_defaults(
    session: &Session,
    users: &BTreeSet<&String>,
    settings: &[Setting],
) -> Option<Vec<String>> {
    let directory = &session.directory;
    let changes_wckeys = settings
        .iter()
        .any(|setting| matches!(setting, Setting::Wckeys(..)));
    for setting in settings {
        let mut lacking = users.clone();
        let default = match setting {
            Setting::DefaultAccount(account) => {
                lacking.retain(|user| !directory.is_member(user, account));
                format!("account '{account}'")
            }
            Setting::DefaultWckey(Some(wckey)) if !changes_wckeys => {
                lacking.retain(|name| {
                    directory
                        .users
                        .get(*name)
                        .is_some_and(|user| !user.wckeys.contains_key(wckey))
                });
                format!("wckey '{wckey}'")
            }
            _ => continue,
        };
        if !lacking.is_empty() {
            let cluster = &session.about.cluster_name;
            let heading = format!(
                " Can't modify because these users aren't associated with new default {default}..."
            );
            let lines = lacking
                .iter()
                .map(|user| format!("  U = {user} C = {cluster}"));
            return Some(headed(&heading, lines));
        }
    }
    None
}
