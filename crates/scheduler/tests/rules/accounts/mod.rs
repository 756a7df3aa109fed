//! Accounts and QOS, and terse ways to set them up.

mod directory;
mod large_directory;
mod limits;
mod priority;
mod random_edits;
mod random_limits;
mod relative;
mod requeue;
mod resources;
mod users;

use slalom_config::Enforcement;
use slalom_model::accounting::*;
use slalom_model::{JobId, Refusal};
use slalom_scheduler::{Caller, Setup};

use crate::bench::*;

fn enforcing(nodes: u32) -> Setup {
    let mut setup = cluster(nodes);
    setup.policy.enforce = Enforcement {
        associations: true,
        limits: true,
        qos: true,
        safe: false,
        wckeys: false,
    };
    setup
}

pub fn account(name: &str) -> Subject {
    Subject::Account(name.into())
}

pub fn qos(name: &str) -> Subject {
    Subject::Qos(name.into())
}

/// Ann is user1 and Bob is user2.
pub fn member(account: &str, uid: u32) -> Subject {
    Subject::Association(AssociationKey::of_user(account, &format!("user{uid}"), ""))
}

fn parent(name: &str) -> Setting {
    Setting::Parent(name.into())
}

/// The value is `3`, or `cpu=3`.
pub fn limit(limit: Limit, value: &str) -> Setting {
    let (resource, count) = value.split_once('=').unwrap_or((NO_RESOURCE, value));
    Setting::Limit(limit, vec![(resource.into(), count.parse().ok())])
}

fn flag(flag: QosFlag) -> Setting {
    Setting::Flags(ListChange::Add, vec![flag])
}

fn edit(verb: Verb, subject: Subject, settings: impl Into<Vec<Setting>>) -> Edit {
    Edit {
        verb,
        subject,
        settings: settings.into(),
    }
}

/// Ann and Bob in the account lab, which is in the account science. The administrator is in root.
pub fn lab(setup: Setup) -> Bench {
    let mut cluster = Bench::new(setup);
    cluster.add(account("science"), []);
    cluster.add(account("lab"), [parent("science")]);
    cluster.add(member("lab", 1), []);
    cluster.add(member("lab", 2), []);
    cluster.add(member(ROOT, 0), []);
    cluster
}

impl Bench {
    fn edit(
        &mut self,
        by: &Caller,
        verb: Verb,
        subject: Subject,
        settings: impl Into<Vec<Setting>>,
    ) -> Result<(), Refusal> {
        self.edit_all(by, &[edit(verb, subject, settings)])
    }

    fn edit_all(&mut self, by: &Caller, edits: &[Edit]) -> Result<(), Refusal> {
        let result = self.scheduler.edit_directory(by, edits, false);
        self.conclude();
        result
    }

    fn add(&mut self, subject: Subject, settings: impl Into<Vec<Setting>>) {
        self.edit(&ADMIN, Verb::Add, subject, settings).unwrap();
    }

    pub fn set(&mut self, subject: Subject, settings: impl Into<Vec<Setting>>) {
        self.edit(&ADMIN, Verb::Change, subject, settings).unwrap();
    }

    /// A QOS that everybody may use.
    pub fn add_qos(&mut self, name: &str, settings: impl Into<Vec<Setting>>) {
        self.add(qos(name), settings);
        self.set(
            account(ROOT),
            [Setting::Qos(ListChange::Add, vec![name.into()])],
        );
    }

    fn submit_as(&mut self, caller: &Caller, options: &str) -> JobId {
        self.try_submit_as(caller, options).unwrap()
    }

    /// Its row of sshare.
    fn holder(&self, subject: Subject) -> AssociationShares {
        let key = subject.association().unwrap();
        self.snapshot
            .shares(self.now, |association| association.key == key)
            .remove(0)
    }

    /// In billed seconds.
    fn usage(&self, subject: Subject) -> i64 {
        self.holder(subject).consumption.used.get(BILLING).round() as i64
    }
}
