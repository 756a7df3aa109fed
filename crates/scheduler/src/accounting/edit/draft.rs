//! A copy of the directory that is being edited, which notes the rows that are touched.

use std::collections::BTreeSet;

use slalom_model::Shared;
use slalom_model::accounting::{
    Account, Association, AssociationKey, Directory, Entry, LastIds, Qos, Resource, User,
};

pub(in crate::accounting) struct Draft {
    old: Shared<Directory>,
    new: Directory,
    /// The rows that have been added, changed or removed.
    accounts: BTreeSet<String>,
    users: BTreeSet<String>,
    associations: BTreeSet<AssociationKey>,
    qos: BTreeSet<String>,
    resources: BTreeSet<String>,
}

impl Draft {
    pub fn of(directory: &Shared<Directory>) -> Self {
        Self {
            old: directory.clone(),
            new: Directory::clone(directory),
            accounts: BTreeSet::new(),
            users: BTreeSet::new(),
            associations: BTreeSet::new(),
            qos: BTreeSet::new(),
            resources: BTreeSet::new(),
        }
    }

    pub fn old_directory(&self) -> &Directory {
        &self.old
    }

    /// With the edits so far.
    pub fn new_directory(&self) -> &Directory {
        &self.new
    }

    /// Gives out the next id of the kind that `last` picks.
    pub fn next_id(&mut self, last: fn(&mut LastIds) -> &mut u32) -> u32 {
        let mut ids = self.new.last_ids;
        *last(&mut ids) += 1;
        self.new.put(Entry::LastIds(ids));
        *last(&mut ids)
    }

    pub fn put_resource(&mut self, resource: Resource) {
        self.resources.insert(resource.full_name());
        self.new.put(Entry::Resource(resource.into()));
    }

    pub fn put_account(&mut self, account: Account) {
        self.accounts.insert(account.name.clone());
        self.new.put(Entry::Account(account.into()));
    }

    pub fn put_user(&mut self, user: User) {
        self.users.insert(user.name.clone());
        self.new.put(Entry::User(user.into()));
    }

    pub fn put_association(&mut self, association: Association) {
        self.associations.insert(association.key.clone());
        self.new.put(Entry::Association(association.into()));
    }

    pub fn put_qos(&mut self, qos: Qos) {
        self.qos.insert(qos.name.clone());
        self.new.put(Entry::Qos(qos.into()));
    }

    pub fn remove_account(&mut self, name: &str) {
        self.accounts.insert(name.to_owned());
        self.new.remove_account(name);
    }

    pub fn remove_user(&mut self, name: &str) {
        self.users.insert(name.to_owned());
        self.new.remove_user(name);
    }

    pub fn remove_association(&mut self, key: &AssociationKey) {
        self.associations.insert(key.clone());
        self.new.remove_association(key);
    }

    pub fn remove_qos(&mut self, name: &str) {
        self.qos.insert(name.to_owned());
        self.new.remove_qos(name);
    }

    pub fn remove_resource(&mut self, full_name: &str) {
        self.resources.insert(full_name.to_owned());
        self.new.remove_resource(full_name);
    }

    /// The touched resources that exist now.
    pub fn touched_resources(&self) -> impl Iterator<Item = &Shared<Resource>> {
        self.resources
            .iter()
            .filter_map(|name| self.new.resources.get(name))
    }

    pub fn touches_resources(&self) -> bool {
        !self.resources.is_empty()
    }

    /// Whether the cluster gains or loses licenses. A new `LastConsumed` alone does not do that.
    pub fn changes_license_totals(&self) -> bool {
        let total_in = |directory: &Directory, name: &String| {
            let license = directory.resources.get(name)?.license()?;
            Some(license.total)
        };
        self.resources
            .iter()
            .any(|name| total_in(&self.old, name) != total_in(&self.new, name))
    }

    pub fn touches_qos(&self) -> bool {
        !self.qos.is_empty()
    }

    /// The users whose own row, or one of whose associations, was touched.
    pub fn touched_users(&self) -> BTreeSet<&String> {
        let keys = self.associations.iter().filter(|key| key.is_user());
        keys.map(|key| &key.user).chain(&self.users).collect()
    }

    /// The touched associations that exist now.
    pub fn touched_associations(&self) -> impl Iterator<Item = &Association> {
        self.associations
            .iter()
            .filter_map(|key| self.new.association(key))
    }

    /// The touched associations whose key did not exist before.
    pub fn added_associations(&self) -> impl Iterator<Item = &Association> {
        self.touched_associations()
            .filter(|association| !self.old.associations.contains_key(&association.key))
    }

    /// The touched associations whose key existed before, each as it was and as it is.
    pub fn replaced_associations(&self) -> impl Iterator<Item = (&Association, &Association)> {
        self.touched_associations()
            .filter_map(|new| Some((self.old.association(&new.key)?, new)))
    }

    /// The touched accounts that do not exist now.
    pub fn removed_accounts(&self) -> impl Iterator<Item = &String> {
        self.accounts
            .iter()
            .filter(|name| !self.new.accounts.contains_key(*name))
    }

    /// The touched rows as they are in one of the two directories, and its last ids.
    pub fn touched_rows(&self, directory: &Directory) -> Vec<Entry> {
        let mut rows = vec![Entry::LastIds(directory.last_ids)];
        for name in &self.accounts {
            rows.extend(directory.accounts.get(name).cloned().map(Entry::Account));
        }
        for name in &self.users {
            rows.extend(directory.users.get(name).cloned().map(Entry::User));
        }
        for key in &self.associations {
            let association = directory.associations.get(key).cloned();
            rows.extend(association.map(Entry::Association));
        }
        for name in &self.qos {
            rows.extend(directory.qos.get(name).cloned().map(Entry::Qos));
        }
        for name in &self.resources {
            rows.extend(directory.resources.get(name).cloned().map(Entry::Resource));
        }
        rows
    }
}
