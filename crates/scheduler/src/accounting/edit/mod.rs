//! sacctmgr's changes: all of them, or none.

mod apply;
mod new_user;

use std::collections::{BTreeMap, BTreeSet};

use slalom_model::accounting::{
    BILLING, Directory, Edit, Entry, Setting, Subject, Used, UsedBy, Verb,
};
use slalom_model::{Fault, Refusal, Shared};

use crate::accounting::usage::Rates;
use crate::{Caller, Operation, Scheduler, authorize};
use apply::apply;

const DEPTH_LIMIT: usize = 64;
/// For more than these, counting all jobs anew is cheaper than asking whether each edit calls for it.
const FEW_EDITS: usize = 16;

/// The rows that differ, each with whether it is still there.
fn differences<K: Ord, V>(
    old: &BTreeMap<K, Shared<V>>,
    new: &BTreeMap<K, Shared<V>>,
    entry: fn(Shared<V>) -> Entry,
) -> Vec<(Entry, bool)> {
    let unlike = |one: &BTreeMap<K, Shared<V>>, other: &BTreeMap<K, Shared<V>>, is_there| {
        let unlike = one
            .iter()
            .filter(|(key, own)| other.get(key).is_none_or(|other| !other.is(own)));
        unlike
            .map(|(_, own)| (entry(own.clone()), is_there))
            .collect::<Vec<_>>()
    };
    [unlike(old, new, false), unlike(new, old, true)].concat()
}

/// A user whose last association has gone goes too.
fn drop_departed(directory: &mut Directory) {
    let present: BTreeSet<&String> = directory.associations.keys().map(|key| &key.user).collect();
    directory.users.retain(|name, _| present.contains(name));
    for account in directory.accounts.values_mut() {
        if account
            .coordinators
            .iter()
            .any(|name| !present.contains(name))
        {
            account
                .edit()
                .coordinators
                .retain(|name| present.contains(name));
        }
    }
}

/// What must hold once all the edits are made.
fn check_whole(directory: &Directory, edits: &[Edit]) -> Result<(), String> {
    if let Some(orphan) = directory
        .associations
        .values()
        .find(|own| own.parent.is_some() && directory.parent(own).is_none())
    {
        return Err(format!("{} would be left without its parent", orphan.key));
    }
    if let Some((_, own)) = directory
        .tree()
        .into_iter()
        .find(|(depth, _)| *depth > DEPTH_LIMIT)
    {
        return Err(format!(
            "{} would be more than {DEPTH_LIMIT} accounts deep",
            own.key
        ));
    }
    let memberships: BTreeSet<_> = directory
        .associations
        .keys()
        .map(|key| (&key.user, &key.account))
        .collect();
    if let Some(user) = directory
        .users
        .values()
        .find(|user| !memberships.contains(&(&user.name, &user.default_account)))
    {
        let (name, account) = (&user.name, &user.default_account);
        return Err(format!(
            "{name} would not be in their default account {account}; set a DefaultAccount that they are in"
        ));
    }
    for edit in edits.iter().filter(|edit| edit.verb == Verb::Change) {
        let sets_qos = edit
            .settings
            .iter()
            .any(|setting| matches!(setting, Setting::Qos(..) | Setting::DefaultQos(_)));
        let own = edit
            .subject
            .association()
            .filter(|_| sets_qos)
            .and_then(|key| directory.associations.get(&key));
        if let Some((own, default)) = own.and_then(|own| Some((own, directory.default_qos(own)?)))
            && !directory.allowed_qos(own).contains(default)
        {
            return Err(format!(
                "{} would not be allowed its DefaultQOS, which is {default}",
                own.key
            ));
        }
    }
    check_preemption(directory)
}

/// No QOS may come round to preempting itself through others.
fn check_preemption(directory: &Directory) -> Result<(), String> {
    let mut left: BTreeSet<&String> = directory.qos.keys().collect();
    loop {
        let preempts_none = |name: &&String| {
            directory.qos[*name]
                .preempts
                .iter()
                .all(|own| own == *name || !left.contains(own))
        };
        let last: Vec<_> = left.iter().copied().filter(preempts_none).collect();
        if last.is_empty() {
            return left.first().map_or(Ok(()), |name| {
                Err(format!("the QOS that {name} preempts would form a loop"))
            });
        }
        last.iter().for_each(|name| _ = left.remove(name));
    }
}

impl Scheduler {
    /// A trial changes nothing, and says whether the edits would be refused.
    pub fn edit_directory(
        &mut self,
        caller: &Caller,
        edits: &[Edit],
        is_trial: bool,
    ) -> Result<(), Refusal> {
        let invalid = |cause: String| Fault::INVALID_VALUE.because(cause);
        let mut directory = (*self.view.directory).clone();
        for edit in edits {
            authorize(caller, Operation::Edit(&directory, edit))?;
            apply(&mut directory, edit).map_err(invalid)?;
        }
        drop_departed(&mut directory);
        check_whole(&directory, edits).map_err(invalid)?;
        if edits.iter().any(|edit| edit.verb == Verb::Remove) {
            self.check_unused(&directory)?;
        }
        if is_trial {
            return Ok(());
        }
        let old = std::mem::replace(&mut self.view.directory, directory.into());
        self.index.queue.forget_wishes();
        self.save_differences(&old);
        self.carry_usage(&old);
        edits.iter().for_each(|edit| self.set_usage(edit));
        if edits
            .iter()
            .any(|edit| matches!(edit.subject, Subject::Qos(_)))
        {
            // Its flags may open or close partitions to jobs that wait.
            self.reindex();
        } else if self.books.are_kept
            && edits.len() <= FEW_EDITS
            && edits.iter().all(|edit| self.leaves_jobs_alone(edit))
        {
            self.rank_anew();
        } else {
            self.recount();
        }
        self.needs_pass = true;
        Ok(())
    }

    /// Sites add users all day, which need not cost a look at every job's place in the tree.
    fn leaves_jobs_alone(&self, edit: &Edit) -> bool {
        let sets_limits = edit
            .settings
            .iter()
            .any(|setting| matches!(setting, Setting::Limit(..)));
        match (edit.verb, &edit.subject) {
            (Verb::Add, Subject::Account(_)) | (Verb::Change, Subject::User(_)) => !sets_limits,
            (Verb::Add, Subject::Association(key)) => {
                !sets_limits
                    && !self
                        .view
                        .jobs
                        .values()
                        .any(|job| job.owner.user == key.user)
            }
            _ => false,
        }
    }

    /// Nothing is removed from under a live job or a partition.
    fn check_unused(&self, directory: &Directory) -> Result<(), Refusal> {
        let is_gone = |qos: &&String| {
            self.view.directory.qos.contains_key(*qos) && !directory.qos.contains_key(*qos)
        };
        for partition in self.view.partitions.iter() {
            if let Some(qos) = partition.qos.as_ref().filter(is_gone) {
                return Err(Fault::INVALID_VALUE.because(format!(
                    "QOS {qos} is that of partition {:?}",
                    partition.name
                )));
            }
        }
        for job in self.view.jobs.values().filter(|job| !job.is_ended()) {
            let mut associations = job
                .partitions()
                .iter()
                .filter_map(|name| self.view.association_of(job, name));
            let lost = associations
                .find(|own| !directory.associations.contains_key(&own.key))
                .map(|own| own.key.to_string());
            if let Some(lost) = lost.or_else(|| {
                job.admitted()
                    .qos
                    .as_ref()
                    .filter(is_gone)
                    .map(|qos| format!("QOS {qos}"))
            }) {
                return Err(
                    Fault::JOBS_ACTIVE.because(format!("job {} belongs to {lost}", job.label()))
                );
            }
        }
        Ok(())
    }

    fn save_differences(&mut self, old: &Directory) {
        let (new, nothing) = (&self.view.directory, Directory::of([]));
        let stored = if std::mem::replace(&mut self.books.is_stored, true) {
            old
        } else {
            &nothing
        };
        let rows = [
            differences(&stored.accounts, &new.accounts, Entry::Account),
            differences(&stored.users, &new.users, Entry::User),
            differences(&stored.associations, &new.associations, Entry::Association),
            differences(&stored.qos, &new.qos, Entry::Qos),
            vec![(Entry::LastIds(new.last_ids), true)],
        ];
        let rows = rows
            .into_iter()
            .flatten()
            .map(|(entry, is_there)| (entry.key(), is_there.then_some(entry)));
        self.books.changed.extend(rows);
    }

    /// An account that moves takes its usage along. What has been removed leaves its usage with the accounts above.
    fn carry_usage(&mut self, old: &Directory) {
        let (new, decay) = (self.view.directory.clone(), self.decay());
        let is_moved = |key| {
            new.associations
                .get(key)
                .is_some_and(|own| own.parent != old.associations[key].parent)
        };
        // The lowest first, so that one which moves out of another that moves is carried only once.
        let mut carried = Vec::new();
        for (_, own) in old
            .tree()
            .into_iter()
            .rev()
            .filter(|(_, own)| is_moved(&own.key))
        {
            let used = self
                .books
                .ledger
                .used(UsedBy::Association(own.id), decay)
                .seconds;
            for above in old.lineage(own).skip(1) {
                self.books
                    .ledger
                    .adjust(UsedBy::Association(above.id), &used, -1.0, decay);
            }
            carried.push((&new.associations[&own.key], used));
        }
        for (own, used) in carried {
            new.lineage(own).skip(1).for_each(|above| {
                self.books
                    .ledger
                    .adjust(UsedBy::Association(above.id), &used, 1.0, decay)
            });
        }
        let associations = old.associations.values().filter(|own| {
            new.associations
                .get(&own.key)
                .is_none_or(|now| now.id != own.id)
        });
        let qos = old
            .qos
            .values()
            .filter(|qos| new.qos.get(&qos.name).is_none_or(|now| now.id != qos.id));
        for by in associations
            .map(|own| UsedBy::Association(own.id))
            .chain(qos.map(|qos| UsedBy::Qos(qos.id)))
        {
            self.books.ledger.forget(by);
            self.books
                .changed
                .insert(Entry::Used(by, Used::default()).key(), None);
        }
    }

    /// For an account, RawUsage clears everything below it too.
    fn set_usage(&mut self, edit: &Edit) {
        let usage = edit.settings.iter().find_map(|own| {
            if let Setting::RawUsage(usage) = own {
                Some(*usage)
            } else {
                None
            }
        });
        let Some(usage) = usage else { return };
        let (directory, decay) = (self.view.directory.clone(), self.decay());
        let (ledger, seconds) = (
            &mut self.books.ledger,
            Rates::from([(BILLING.to_owned(), usage as f64)]),
        );
        if let Subject::Qos(name) = &edit.subject {
            return directory
                .qos
                .get(name)
                .into_iter()
                .for_each(|qos| ledger.set(UsedBy::Qos(qos.id), seconds.clone(), decay));
        }
        let Some(own) = edit
            .subject
            .association()
            .and_then(|key| directory.associations.get(&key))
        else {
            return;
        };
        let before = ledger.used(UsedBy::Association(own.id), decay).seconds;
        for below in directory
            .associations
            .values()
            .take_while(|_| !own.key.is_user())
        {
            if directory.is_under(&below.key.account, &own.key.account) {
                ledger.set(UsedBy::Association(below.id), Rates::new(), decay);
            }
        }
        for above in directory.lineage(own) {
            ledger.adjust(UsedBy::Association(above.id), &before, -1.0, decay);
            ledger.adjust(UsedBy::Association(above.id), &seconds, 1.0, decay);
        }
    }
}
