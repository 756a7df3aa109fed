//! sacctmgr's changes to the directory: all of them, or none.
//!
//! 1. `apply.rs` makes each edit to a [`Draft`], a copy of the directory that notes the rows
//!    touched.
//! 2. `validate.rs` checks what must hold once all are made, looking only around those rows.
//! 3. [`AccountingState::commit_edits`] puts the draft in the directory's place.
//!
//! So an edit costs about the same however large the directory is.

mod apply;
mod draft;
mod resources;
mod settings;
mod users;
mod validate;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use slalom_model::accounting::{
    Association, AssociationKey, BILLING, DecayedUsage, Directory, Edit, Entry, ListChange, Payer,
    Setting, Subject, Verb,
};
use slalom_model::{Fault, Refusal, Shared, Timestamp};

use self::draft::Draft;
use super::in_use::Change;
use super::usage::{ByResource, Decay};
use super::{AccountingState, Context};
use crate::{Caller, Operation, Snapshot, authorize};

/// What some edits may have changed for the live jobs. Each includes those before it.
pub(super) enum JobImpact {
    PrioritiesAndLimits,
    /// Which associations a job counts in and is charged to.
    Associations,
    /// Which partitions are open to a job, through the flags of a QOS, or which licenses exist.
    Partitions,
}

impl Snapshot {
    /// The directory as the edits would leave it, or `None` if they would change nothing.
    pub fn preview_edits(
        &self,
        caller: &Caller,
        edits: &[Edit],
        now: Timestamp,
    ) -> Result<Option<Shared<Directory>>, Refusal> {
        let context = Context {
            now,
            policy: &self.policy,
            partitions: &self.partitions,
            jobs: &self.jobs,
            licenses: &self.licenses,
        };
        let draft = self.accounting.draft_edits(caller, edits, context)?;
        let mut settings = edits.iter().flat_map(|edit| &edit.settings);
        let sets_usage = settings.any(|setting| matches!(setting, Setting::RawUsage(_)));
        if !sets_usage && draft.new_directory() == draft.old_directory() {
            return Ok(None);
        }
        Ok(Some(draft.new_directory().clone().into()))
    }
}

impl AccountingState {
    /// Makes and checks the edits on a copy of the directory.
    pub(super) fn draft_edits(
        &self,
        caller: &Caller,
        edits: &[Edit],
        context: Context,
    ) -> Result<Draft, Refusal> {
        let invalid = |cause: String| Fault::INVALID_VALUE.because(cause);
        let mut draft = Draft::of(&self.directory);
        for edit in edits {
            let edit = settings::with_absolute_limits(draft.new_directory(), edit);
            authorize(caller, Operation::Edit(draft.new_directory(), &edit))?;
            apply::apply(&mut draft, &edit).map_err(invalid)?;
        }
        apply::remove_users_without_associations(&mut draft);
        resources::update_deficits(&mut draft, context);
        validate::check_consistency(&draft, edits)?;
        if edits.iter().any(may_remove_something) {
            validate::check_nothing_in_use_is_removed(&draft, context)?;
        }
        Ok(draft)
    }

    /// Makes a checked draft the directory.
    pub(super) fn commit_edits(
        &mut self,
        draft: &Draft,
        edits: &[Edit],
        context: Context,
    ) -> JobImpact {
        let decay = context.decay();
        self.save_changed_rows(draft);
        self.directory = draft.new_directory().clone().into();
        self.move_usage(draft, decay);
        self.remove_usage(draft);
        for edit in edits {
            self.set_raw_usage(edit, decay);
        }

        if draft.touches_qos() || draft.changes_license_totals() {
            JobImpact::Partitions
        } else if !self.tracks_jobs || may_move_jobs(draft, context) {
            // The first edit may also be what makes tracking jobs necessary.
            JobImpact::Associations
        } else {
            JobImpact::PrioritiesAndLimits
        }
    }

    fn save_changed_rows(&mut self, draft: &Draft) {
        if !self.is_directory_stored {
            self.is_directory_stored = true;
            for row in draft.old_directory().entries() {
                self.unsaved_rows.insert(row.key(), Some(row));
            }
        }
        for row in draft.touched_rows(draft.old_directory()) {
            self.summary.count(&row, Change::Remove);
            self.unsaved_rows.insert(row.key(), None);
        }
        for row in draft.touched_rows(draft.new_directory()) {
            self.summary.count(&row, Change::Add);
            self.unsaved_rows.insert(row.key(), Some(row));
        }
    }

    /// An account that moves takes its usage from the accounts above it to its new ones.
    fn move_usage(&mut self, draft: &Draft, decay: Decay) {
        let old_directory = draft.old_directory();
        let mut moved: Vec<(&Association, &Association)> = draft
            .replaced_associations()
            .filter(|(old, new)| old.parent != new.parent)
            .collect();
        // The lowest first, so that one that leaves another moving account is carried only once.
        moved.sort_by_cached_key(|(old, _)| Reverse(old_directory.lineage(old).count()));

        let mut carried = Vec::new();
        for (old, new) in moved {
            let seconds = self.usage.used(payer(old), decay).seconds;
            for above in old_directory.lineage(old).skip(1) {
                self.usage
                    .adjust(payer(above), &seconds, Change::Remove, decay);
            }
            carried.push((new, seconds));
        }
        for (new, seconds) in carried {
            for above in draft.new_directory().lineage(new).skip(1) {
                self.usage
                    .adjust(payer(above), &seconds, Change::Add, decay);
            }
        }
    }

    /// Drops the counters of what was removed. Its usage stays with the accounts above it.
    fn remove_usage(&mut self, draft: &Draft) {
        let payers_in = |directory| -> BTreeSet<Payer> {
            let rows = draft.touched_rows(directory).into_iter();
            rows.filter_map(|row| match row {
                Entry::Association(association) => Some(payer(&association)),
                Entry::Qos(qos) => Some(Payer::Qos(qos.id)),
                _ => None,
            })
            .collect()
        };
        let before = payers_in(draft.old_directory());
        let after = payers_in(draft.new_directory());
        for &removed in before.difference(&after) {
            self.usage.remove(removed);
            let key = Entry::Used(removed, DecayedUsage::default()).key();
            self.unsaved_rows.insert(key, None);
        }
    }

    /// Applies `RawUsage`. For an account, that clears the usage of everything below it too.
    fn set_raw_usage(&mut self, edit: &Edit, decay: Decay) {
        let raw_usage = edit.settings.iter().find_map(|setting| match setting {
            Setting::RawUsage(billed_seconds) => Some(*billed_seconds),
            _ => None,
        });
        let Some(billed_seconds) = raw_usage else {
            return;
        };
        let seconds = ByResource::from([(BILLING.to_owned(), billed_seconds as f64)]);
        let directory = &self.directory;
        if let Subject::Qos(name) = &edit.subject {
            if let Some(qos) = directory.qos.get(name) {
                self.usage.set(Payer::Qos(qos.id), seconds, decay);
            }
            return;
        }
        let key = edit.subject.association();
        let Some(association) = key.and_then(|key| directory.association(&key)) else {
            return;
        };
        let before = self.usage.used(payer(association), decay).seconds;
        if !association.key.is_user() {
            for (_, below) in directory.subtree(&association.key.account) {
                self.usage.set(payer(below), ByResource::new(), decay);
            }
        }
        for above in directory.lineage(association).map(payer) {
            self.usage.adjust(above, &before, Change::Remove, decay);
            self.usage.adjust(above, &seconds, Change::Add, decay);
        }
    }
}

fn may_remove_something(edit: &Edit) -> bool {
    let removes_wckeys = |setting: &Setting| {
        matches!(
            setting,
            Setting::Wckeys(ListChange::Set | ListChange::Remove, _)
        )
    };
    edit.verb == Verb::Remove || edit.settings.iter().any(removes_wckeys)
}

fn payer(association: &Association) -> Payer {
    Payer::Association(association.id)
}

/// Whether a live job may now be in other associations than before.
///
/// Sites add users and change limits all day, and that should not mean counting every job again.
fn may_move_jobs(draft: &Draft, context: Context) -> bool {
    let is_rearranged = draft
        .replaced_associations()
        .any(|(old, new)| old.parent != new.parent || old.id != new.id);
    if is_rearranged {
        return true;
    }
    let joining_users: BTreeSet<&String> = draft
        .added_associations()
        .filter(|association| association.key.is_user())
        .map(|association| &association.key.user)
        .collect();
    let mut live_jobs = context.jobs.values().filter(|job| !job.is_ended());
    !joining_users.is_empty() && live_jobs.any(|job| joining_users.contains(&job.owner.user))
}

/// NewUserAccount: the edits that put a user who is in no account into that one.
///
/// With it, fair share needs no list of users.
pub(super) fn edits_for_new_user(directory: &Directory, user: &str, account: &str) -> Vec<Edit> {
    let mut edits = Vec::new();
    if directory.users.contains_key(user) {
        return edits;
    }
    let add = |subject| Edit {
        verb: Verb::Add,
        subject,
        settings: Vec::new(),
    };
    if !directory.accounts.contains_key(account) {
        edits.push(add(Subject::Account(account.to_owned())));
    }
    let key = AssociationKey::of_user(account, user, "");
    edits.push(add(Subject::Association(key)));
    edits
}
