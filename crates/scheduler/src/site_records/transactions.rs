//! Puts sacctmgr's edits into the words of the audit trail.
//!
//! The actions and the targets are Slurm's. What was set is given by sacctmgr's own keys, where
//! Slurm shows the SQL that it ran.

use std::collections::BTreeSet;
use std::fmt::Display;

use slalom_model::accounting::{
    Amendment, AssociationKey, Directory, Edit, ListChange, Measure, NO_RESOURCE, Setting, Subject,
    Verb,
};
use slalom_model::{Job, NamedAssociation, Transaction, duration};

const QUOTED_CHARACTERS: usize = 1024;

/// The edits have turned the `old` directory into the `new`.
pub(super) fn of_edits(edits: &[Edit], old: &Directory, new: &Directory) -> Vec<Transaction> {
    let mut trail = Trail {
        old,
        new,
        transactions: Vec::new(),
        users_told_of: BTreeSet::new(),
    };
    for edit in edits {
        trail.add_edit(edit);
    }
    trail.transactions
}

struct Trail<'a> {
    old: &'a Directory,
    new: &'a Directory,
    transactions: Vec<Transaction>,
    /// Those whose coming or going has a transaction.
    users_told_of: BTreeSet<String>,
}

impl Trail<'_> {
    fn add_edit(&mut self, edit: &Edit) {
        let settings: Vec<&Setting> = edit.settings.iter().collect();
        match (&edit.subject, edit.verb) {
            (Subject::Account(name), Verb::Remove) => self.remove_account(name),
            (Subject::Account(name), verb) => self.set_account(name, verb, &settings),
            (Subject::Association(key), verb) => {
                if verb == Verb::Add {
                    self.tell_of_user_if_new_or_gone(&key.user);
                }
                self.add_of_association(key, verb, &settings);
                if verb == Verb::Remove {
                    self.tell_of_user_if_new_or_gone(&key.user);
                }
            }
            (Subject::User(name), verb) => {
                let mut users = vec![name.clone()];
                if let Some(Setting::NewName(new_name)) = settings.last() {
                    users.push(new_name.clone());
                }
                self.add(verb, "Users", name, &settings).users = users;
            }
            (Subject::Resource(name), verb) => {
                self.add(verb, "Resources", name, &settings);
            }
            (Subject::Qos(name), verb) => {
                self.add(verb, "QOS", name, &settings);
            }
        }
    }

    /// Gives the new transaction, for its caller to say what it touched.
    fn add(
        &mut self,
        verb: Verb,
        things: &str,
        name: &str,
        settings: &[&Setting],
    ) -> &mut Transaction {
        let (verb, target) = match verb {
            Verb::Add => ("Add", name.to_owned()),
            Verb::Change => ("Modify", format!("(name='{name}')")),
            Verb::Remove => ("Remove", format!("name in('{name}')")),
        };
        let info: Vec<String> = settings.iter().map(|setting| describe(setting)).collect();
        let position = self.transactions.len();
        self.transactions.push(Transaction {
            action: format!("{verb} {things}"),
            target,
            info: info.join(", "),
            ..Transaction::default()
        });
        &mut self.transactions[position]
    }

    fn add_of_association(&mut self, key: &AssociationKey, verb: Verb, settings: &[&Setting]) {
        let (first, second) = match verb {
            Verb::Remove => (self.old, self.new),
            Verb::Add | Verb::Change => (self.new, self.old),
        };
        // One that these same edits both added and removed is in neither.
        let association = first.association(key).or(second.association(key));
        let id = association.map_or(0, |association| association.id);
        let transaction = self.add(verb, "Associations", "", settings);
        transaction.target = match verb {
            Verb::Change => format!("(id_assoc={id})"),
            Verb::Add | Verb::Remove => format!("id_assoc={id}"),
        };
        // An id says nothing once its association is gone.
        let mut info = format!("acct='{}', user='{}'", key.account, key.user);
        if !key.partition.is_empty() {
            info += &format!(", partition='{}'", key.partition);
        }
        if !transaction.info.is_empty() {
            info += &format!(", {}", transaction.info);
        }
        transaction.info = info;
        let key = key.clone();
        transaction.associations = vec![NamedAssociation { id, key }];
    }

    /// An account's settings are partly its own, and partly its association's.
    fn set_account(&mut self, name: &str, verb: Verb, settings: &[&Setting]) {
        let mut of_account = Vec::new();
        let mut of_association = Vec::new();
        let mut coordinators = Vec::new();
        for setting in settings {
            match setting {
                Setting::Description(_)
                | Setting::Organization(_)
                | Setting::UsersAreCoordinators(_) => of_account.push(*setting),
                Setting::Coordinators(change, users) => coordinators.push((*change, users)),
                _ => of_association.push(*setting),
            }
        }
        if verb == Verb::Add || !of_account.is_empty() {
            self.add(verb, "Accounts", name, &of_account).accounts = vec![name.to_owned()];
        }
        if verb == Verb::Add || !of_association.is_empty() {
            self.add_of_association(&AssociationKey::of_account(name), verb, &of_association);
        }
        for (change, users) in coordinators {
            self.set_coordinators(name, change, users);
        }
    }

    fn set_coordinators(&mut self, account: &str, change: ListChange, users: &[String]) {
        let names = users.join(",");
        let (action, target, info) = match change {
            ListChange::Add | ListChange::Set => ("Add Account Coord", names, account),
            ListChange::Remove => {
                let target = format!("(user='{names}') && (acct='{account}')");
                ("Remove Account Coords", target, "")
            }
        };
        self.transactions.push(Transaction {
            action: action.to_owned(),
            target,
            info: info.to_owned(),
            accounts: vec![account.to_owned()],
            users: users.to_vec(),
            ..Transaction::default()
        });
    }

    /// Its users' associations go with it.
    fn remove_account(&mut self, name: &str) {
        let old = self.old;
        let mut associations = Vec::new();
        for association in old.within(name) {
            associations.push(NamedAssociation {
                id: association.id,
                key: association.key.clone(),
            });
        }
        let transaction = self.add(Verb::Remove, "Accounts", name, &[]);
        transaction.accounts = vec![name.to_owned()];
        transaction.associations = associations;
        for association in old.within(name) {
            self.tell_of_user_if_new_or_gone(&association.key.user);
        }
    }

    /// A user comes with their first association, and goes with their last.
    fn tell_of_user_if_new_or_gone(&mut self, user: &str) {
        let existed = self.old.users.contains_key(user);
        let exists = self.new.users.contains_key(user);
        if existed != exists && self.users_told_of.insert(user.to_owned()) {
            let verb = if exists { Verb::Add } else { Verb::Remove };
            self.add(verb, "Users", user, &[]).users = vec![user.to_owned()];
        }
    }
}

/// As it would be typed to sacctmgr.
fn describe(setting: &Setting) -> String {
    match setting {
        Setting::Description(text) => quoted("Description", text),
        Setting::Organization(text) => quoted("Organization", text),
        Setting::Comment(text) => quoted("Comment", text),
        Setting::Parent(name) => format!("Parent={name}"),
        Setting::Coordinators(change, users) => list("Coordinators", *change, users),
        Setting::DefaultAccount(name) => format!("DefaultAccount={name}"),
        Setting::Level(level) => format!("AdminLevel={level}"),
        Setting::Shares(shares) => format!("Fairshare={shares}"),
        Setting::Priority(priority) => optional("Priority", *priority),
        Setting::Limit(limit, values) => {
            let mut parts = Vec::new();
            for (resource, value) in values {
                let shown = match value {
                    Some(minutes) if limit.measure() == Measure::Wall => {
                        duration::long(minutes.cast_signed().saturating_mul(60))
                    }
                    Some(count) => count.to_string(),
                    None => "-1".to_owned(),
                };
                if resource == NO_RESOURCE {
                    parts.push(shown);
                } else {
                    parts.push(format!("{resource}={shown}"));
                }
            }
            list(limit.name(), ListChange::Set, &parts)
        }
        Setting::Qos(change, names) => list("QOS", *change, names),
        Setting::DefaultQos(name) => optional("DefaultQOS", name.as_ref()),
        Setting::RawUsage(seconds) => format!("RawUsage={seconds}"),
        Setting::Flags(change, flags) => {
            list("Flags", *change, flags.iter().map(|flag| flag.name()))
        }
        Setting::UsageFactor(factor) => optional("UsageFactor", factor.map(|factor| factor.0)),
        Setting::UsageThreshold(factor) => {
            optional("UsageThreshold", factor.map(|factor| factor.0))
        }
        Setting::LimitFactor(factor) => optional("LimitFactor", factor.map(|factor| factor.0)),
        Setting::Preempts(change, names) => list("Preempt", *change, names),
        Setting::PreemptMode(modes) => {
            let names = modes.iter().map(|mode| mode.name());
            list("PreemptMode", ListChange::Set, names)
        }
        Setting::GraceSeconds(seconds) => format!("GraceTime={seconds}"),
        Setting::PreemptExemptSeconds(seconds) => {
            let time = seconds.map(|seconds| duration::long(seconds.into()));
            optional("PreemptExemptTime", time)
        }
        Setting::LimitBy(limit, change, values) => {
            let pairs = values
                .iter()
                .map(|(resource, count)| format!("{resource}={count}"));
            list(limit.name(), *change, pairs)
        }
        Setting::UsersAreCoordinators(true) => "Flags=UsersAreCoords".to_owned(),
        Setting::UsersAreCoordinators(false) => "Flags=NoUsersAreCoords".to_owned(),
        Setting::NewName(name) => format!("NewName={name}"),
        Setting::Wckeys(change, names) => list("WCKeys", *change, names),
        Setting::DefaultWckey(name) => optional("DefaultWCKey", name.as_ref()),
        Setting::Count(count) => format!("Count={count}"),
        Setting::Allowed(allowed) => optional("Allowed", *allowed),
        Setting::LastConsumed(count) => format!("LastConsumed={count}"),
        Setting::ServerType(name) => format!("ServerType={name}"),
        Setting::ResourceFlags(change, flags) => {
            list("Flags", *change, flags.iter().map(|flag| flag.name()))
        }
    }
}

/// For `sacctmgr modify job`.
pub(super) fn of_amendments(job: &Job, amendments: &[Amendment]) -> Transaction {
    let describe = |amendment: &Amendment| match amendment {
        Amendment::Comment(text) => quoted("Comment", text),
        Amendment::AdminComment(text) => quoted("AdminComment", text),
        Amendment::SystemComment(text) => quoted("SystemComment", text),
        Amendment::Extra(text) => quoted("Extra", text),
        Amendment::Wckey(text) => quoted("WCKey", text),
        Amendment::DerivedExit(status) => format!("DerivedExitCode={status}"),
        Amendment::Billing(billing) => format!("TRES=billing={billing}"),
    };
    let info: Vec<String> = amendments.iter().map(describe).collect();
    Transaction {
        action: "Modify Job".to_owned(),
        target: format!("(id_job={})", job.id),
        info: info.join(", "),
        accounts: Vec::from_iter(job.admitted.account.clone()),
        users: vec![job.owner.user.clone()],
        ..Transaction::default()
    }
}

/// A long text is cut short. Any user can amend their jobs, and should not fill the store by that.
fn quoted(key: &str, text: &str) -> String {
    let start: String = text.chars().take(QUOTED_CHARACTERS).collect();
    let ellipsis = if start.len() < text.len() { "..." } else { "" };
    format!("{key}='{start}{ellipsis}'")
}

/// sacctmgr takes -1 for no value.
fn optional(key: &str, value: Option<impl Display>) -> String {
    match value {
        Some(value) => format!("{key}={value}"),
        None => format!("{key}=-1"),
    }
}

fn list(key: &str, change: ListChange, items: impl IntoIterator<Item = impl Display>) -> String {
    let operator = match change {
        ListChange::Set => "=",
        ListChange::Add => "+=",
        ListChange::Remove => "-=",
    };
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    format!("{key}{operator}{}", items.join(","))
}
