//! `sacctmgr add coordinator` and `sacctmgr delete coordinator`.

use slalom_console::Failure;
use slalom_model::accounting::{Edit, ListChange, Setting, Subject, Verb};
use slalom_options::words::Word;

use super::add::Named;
use super::entity::Entity;
use super::session::{Plan, Session, edit_each, nothing_done};
use super::setting_reader::read_settings;
use super::summary::{headed, listed};

pub(super) fn add(session: &Session, words: &[Word]) -> Result<u8, Failure> {
    let named = read(session, words)?;
    if named.names.is_empty() {
        return Err(
            Failure::bare(" You need to specify a user list here.").hint("write Names=USER")
        );
    }
    if named.accounts.is_empty() {
        return Err(
            Failure::bare(" You need to specify an account list here.").hint("write Account=NAME")
        );
    }
    let mut summary = listed(" Adding Coordinator User(s)", &named.names);
    summary.extend(listed(
        " To Account(s) and all sub-accounts",
        &named.accounts,
    ));
    let accounts = named.accounts.into_iter().map(Subject::Account);
    let setting = Setting::Coordinators(ListChange::Add, named.names);
    let edits = edit_each(Verb::Change, accounts, &[setting]);
    session.commit_or(" Problem adding coordinator", &Plan { edits, summary })
}

/// Without accounts, the users are removed from all. Without users, all are removed.
pub(super) fn delete(session: &Session, words: &[Word]) -> Result<u8, Failure> {
    let named = read(session, words)?;
    let mut summary = listed(" Removing Coordinators with user name", &named.names);
    if named.names.is_empty() && named.accounts.is_empty() {
        return Err(Failure::bare(
            " You need to specify a user list or account list here.",
        ));
    } else if named.names.is_empty() {
        summary.extend(listed(" Removing all users from Accounts", &named.accounts));
    } else if named.accounts.is_empty() {
        summary.push(" From all accounts".to_owned());
    } else {
        summary.extend(listed(" From Account(s)", &named.accounts));
    }

    let mut edits = Vec::new();
    let mut removed = Vec::new();
    for (name, account) in &session.directory.accounts {
        let mut users = Vec::from_iter(account.coordinators.iter().cloned());
        users.retain(|user| named.names.is_empty() || named.names.contains(user));
        let is_meant = named.accounts.is_empty() || named.accounts.contains(name);
        if !is_meant || users.is_empty() {
            continue;
        }
        removed.extend(
            users
                .iter()
                .map(|user| format!("  U = {user:9} A = {name:10}")),
        );
        edits.push(Edit {
            verb: Verb::Change,
            subject: Subject::Account(name.clone()),
            settings: vec![Setting::Coordinators(ListChange::Remove, users)],
        });
    }
    if edits.is_empty() {
        return nothing_done(&format!("{}\n Nothing removed", summary.join("\n")));
    }
    summary.extend(headed(
        " Removed Coordinators (sub accounts not listed)...",
        removed,
    ));
    session.commit(&Plan { edits, summary })
}

/// Parses the words, and checks that the accounts and users that they name exist.
fn read<'a>(session: &Session, words: &[Word<'a>]) -> Result<Named<'a>, Failure> {
    let named = Named::parse(Entity::Coordinator, words);
    read_settings(session, Entity::Coordinator, &named.rest)?;
    for cluster in &named.clusters {
        session.check_cluster(
            cluster,
            format_args!(" This cluster '{cluster}' doesn't exist."),
        )?;
    }
    let mut complaints = Vec::new();
    for account in &named.accounts {
        if session.directory.of_account(account).is_none() {
            complaints.push(format!(
                " You specified a non-existent account '{account}'."
            ));
        }
    }
    // With PrivateData=users, a coordinator sees only the associations of the others.
    for user in &named.names {
        if session
            .directory
            .associations_of_user(user)
            .next()
            .is_none()
        {
            complaints.push(format!(" You specified a non-existent user '{user}'."));
        }
    }
    if complaints.is_empty() {
        return Ok(named);
    }
    Err(complaints
        .into_iter()
        .fold(Failure::silent(1), Failure::then))
}
