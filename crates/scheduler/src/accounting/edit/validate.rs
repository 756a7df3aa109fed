//! What must hold of the directory once all of a request's edits are made.
//!
//! It held before them, so each check looks only at the rows that they touched.

use std::collections::BTreeSet;

use slalom_model::accounting::{
    Association, AssociationKey, Directory, Edit, ListChange, Setting, Subject, Verb,
};
use slalom_model::{Fault, Refusal};

use super::draft::Draft;
use super::resources;
use crate::accounting::Context;
use crate::accounting::job_association::user_name_of;
use crate::accounting::names::wckey_of;

/// How many accounts there may be above an association.
const DEPTH_LIMIT: usize = 64;

pub(super) fn check_consistency(draft: &Draft, edits: &[Edit]) -> Result<(), Refusal> {
    check_parents_exist(draft).map_err(|cause| Fault::INVALID_VALUE.because(cause))?;
    check_depth(draft).map_err(|cause| Fault::INVALID_VALUE.because(cause))?;
    check_default_accounts(draft).map_err(|cause| Fault::REMOVES_DEFAULT_ACCOUNT.because(cause))?;
    resources::check_parts(draft)?;
    for edit in edits {
        check_does_not_preempt_itself(edit)
            .map_err(|cause| Fault::QOS_PREEMPTION_LOOP.because(cause))?;
        check_default_qos(draft, edit)
            .map_err(|cause| Fault::DEFAULT_QOS_NOT_ALLOWED.because(cause))?;
    }
    if draft.touches_qos() {
        check_preemption_has_no_loop(draft.new_directory())
            .map_err(|cause| Fault::QOS_PREEMPTION_LOOP.because(cause))?;
    }
    Ok(())
}

fn check_parents_exist(draft: &Draft) -> Result<(), String> {
    let orphan = draft
        .removed_accounts()
        .filter_map(|account| draft.new_directory().subaccounts(account).next())
        .min();
    match orphan.map(|account| AssociationKey::of_account(account)) {
        Some(key) => Err(format!("{key} would be left without its parent")),
        None => Ok(()),
    }
}

fn check_depth(draft: &Draft) -> Result<(), String> {
    let depth_in = |directory: &Directory, association: &Association| {
        directory.lineage(association).count() - 1
    };
    let too_deep = |key| {
        Err(format!(
            "{key} would be more than {DEPTH_LIMIT} accounts deep"
        ))
    };
    let directory = draft.new_directory();
    for association in draft.added_associations() {
        if depth_in(directory, association) > DEPTH_LIMIT {
            return too_deep(&association.key);
        }
    }
    for (old, new) in draft.replaced_associations() {
        let depth = depth_in(directory, new);
        if new.key.is_user() || depth <= depth_in(draft.old_directory(), old) {
            continue;
        }
        for (depth_below, below) in directory.subtree(&new.key.account) {
            if depth + depth_below > DEPTH_LIMIT {
                return too_deep(&below.key);
            }
        }
    }
    Ok(())
}

fn check_default_accounts(draft: &Draft) -> Result<(), String> {
    let directory = draft.new_directory();
    for name in draft.touched_users() {
        if let Some(user) = directory.users.get(name)
            && !directory.is_member(name, &user.default_account)
        {
            return Err(format!(
                "{name} would not be in their default account {}; set a DefaultAccount that they are in",
                user.default_account
            ));
        }
    }
    Ok(())
}

/// An association whose QOS list or DefaultQOS is changed must be allowed its DefaultQOS, and no user
/// below it may lose that.
fn check_default_qos(draft: &Draft, edit: &Edit) -> Result<(), String> {
    let sets_qos = |setting: &Setting| matches!(setting, Setting::Qos(..) | Setting::DefaultQos(_));
    if edit.verb != Verb::Change || !edit.settings.iter().any(sets_qos) {
        return Ok(());
    }
    let Some(key) = edit.subject.association() else {
        return Ok(());
    };
    let mut concerned = vec![&key];
    if !key.is_user() {
        let old = draft.old_directory();
        for (_, below) in old.subtree(&key.account) {
            if below.key.is_user() && forbidden_default_qos(old, &below.key).is_none() {
                concerned.push(&below.key);
            }
        }
    }
    for key in concerned {
        if let Some(default) = forbidden_default_qos(draft.new_directory(), key) {
            return Err(format!(
                "{key} would not be allowed its DefaultQOS, which is {default}"
            ));
        }
    }
    Ok(())
}

/// The association's DefaultQOS, if that is not on its list.
fn forbidden_default_qos<'a>(directory: &'a Directory, key: &AssociationKey) -> Option<&'a str> {
    let association = directory.association(key)?;
    let default = directory.default_qos(association)?;
    (!directory.allowed_qos(association).contains(default)).then_some(default)
}

fn check_does_not_preempt_itself(edit: &Edit) -> Result<(), String> {
    for setting in &edit.settings {
        if let Subject::Qos(name) = &edit.subject
            && let Setting::Preempts(ListChange::Set | ListChange::Add, victims) = setting
            && victims.contains(name)
        {
            return Err(format!(
                "PreemptMode=WITHIN lets the jobs of QOS {name} preempt each other"
            ));
        }
    }
    Ok(())
}

/// No QOS may preempt itself by way of others.
///
/// It sets aside, round by round, those that preempt no other that remains. Only loops are left.
fn check_preemption_has_no_loop(directory: &Directory) -> Result<(), String> {
    let mut remaining: BTreeSet<&String> = directory.qos.keys().collect();
    while let Some(&first) = remaining.first() {
        let preempts_another = |name: &&String| {
            let mut victims = directory.qos[*name].preempts.iter();
            victims.any(|victim| victim != *name && remaining.contains(victim))
        };
        let next: BTreeSet<&String> = remaining.iter().copied().filter(preempts_another).collect();
        if next.len() == remaining.len() {
            return Err(format!("the QOS that {first} preempts would form a loop"));
        }
        remaining = next;
    }
    Ok(())
}

/// Nothing is removed from under a partition or a live job.
pub(super) fn check_nothing_in_use_is_removed(
    draft: &Draft,
    context: Context,
) -> Result<(), Refusal> {
    let old = draft.old_directory();
    let new = draft.new_directory();
    let is_qos_removed = |name: &String| old.qos.contains_key(name) && !new.qos.contains_key(name);
    for partition in context.partitions {
        if let Some(qos) = &partition.qos
            && is_qos_removed(qos)
        {
            let cause = format!("QOS {qos} is that of partition {:?}", partition.name);
            return Err(Fault::INVALID_VALUE.because(cause));
        }
    }
    let touched_users = draft.touched_users();
    for job in context.jobs.values().filter(|job| !job.is_ended()) {
        let belongs_to = |what: String| {
            Err(Fault::JOBS_ACTIVE.because(format!("job {} belongs to {what}", job.label())))
        };
        let user = user_name_of(old, job);
        if let Some(account) = &job.admitted.account
            && touched_users.contains(user)
        {
            for partition in job.partitions() {
                if let Some(association) = old.find(account, user, partition)
                    && !new.associations.contains_key(&association.key)
                    && new.association_with_id(association.id).is_none()
                {
                    return belongs_to(association.key.to_string());
                }
            }
        }
        if touched_users.contains(user)
            && let Some(wckey) = wckey_of(job)
            && old
                .users
                .get(user)
                .is_some_and(|user| user.wckeys.contains_key(wckey))
            && new
                .users
                .get(user)
                .is_some_and(|user| !user.wckeys.contains_key(wckey))
        {
            return belongs_to(format!("wckey {wckey} of {user}"));
        }
        if let Some(qos) = &job.admitted.qos
            && is_qos_removed(qos)
        {
            return belongs_to(format!("QOS {qos}"));
        }
    }
    Ok(())
}
