//! The part of the directory that one sacctmgr edit needs, so that it need not fetch the whole.

use std::collections::BTreeSet;

use minicbor::{Decode, Encode};

use super::{Directory, Entry};
use crate::accounting::{Association, AssociationKey, ROOT};

/// Chooses associations by their names, whatever the case of the letters.
///
/// An empty filter chooses none. See [`Directory::filtered`] for what comes with those chosen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct DirectoryFilter {
    /// These accounts' own associations.
    #[n(0)]
    pub accounts: Vec<String>,
    /// These users' associations: those with `accounts`, or all of them if that is empty.
    #[n(1)]
    pub users: Vec<String>,
    /// `accounts` also stands for the accounts below them.
    #[n(2)]
    pub with_subaccounts: bool,
    /// The associations of all the users in `accounts`.
    #[n(3)]
    pub with_members: bool,
}

impl Directory {
    /// A directory in which the chosen associations look exactly as they do in the whole.
    ///
    /// Besides them it has their users and accounts, all the accounts above them, and every QOS
    /// and resource. A
    /// user who has associations that were not chosen keeps one of those, which shows that the user
    /// would stay if the chosen ones were removed. Accounts that `filter.users` coordinate come
    /// too.
    pub fn filtered(&self, filter: &DirectoryFilter) -> Self {
        let chosen = self.chosen_keys(filter);
        let mut part = Self::of([Entry::LastIds(self.last_ids)]);
        part.tables.qos = self.qos.clone();
        part.tables.resources = self.resources.clone();
        self.copy_into(&mut part, &AssociationKey::of_account(ROOT));
        for key in &chosen {
            self.copy_into(&mut part, key);
        }

        let chosen_users = chosen.iter().map(|key| &key.user);
        let users: BTreeSet<&String> = chosen_users.chain(&filter.users).collect();
        for user in users {
            let mut keys = self.associations_of_user(user);
            if let Some(other) = keys.find(|key| !chosen.contains(key)) {
                self.copy_into(&mut part, other);
            }
        }
        for user in &filter.users {
            for account in self.accounts_coordinated_by(user) {
                self.copy_into(&mut part, &AssociationKey::of_account(account));
            }
        }
        part
    }

    fn chosen_keys(&self, filter: &DirectoryFilter) -> BTreeSet<&AssociationKey> {
        let mut keys = BTreeSet::new();
        for account in self.chosen_accounts(filter) {
            keys.insert(&account.key);
            if filter.with_members {
                keys.extend(self.within(&account.key.account).map(|member| &member.key));
            }
            for user in &filter.users {
                keys.extend(self.associations_of_member(user, &account.key.account));
            }
        }
        if filter.accounts.is_empty() {
            for user in &filter.users {
                keys.extend(self.associations_of_user_in_any_case(user));
            }
        }
        keys
    }

    /// The accounts' own associations. Their names are kept in lower case.
    fn chosen_accounts(&self, filter: &DirectoryFilter) -> Vec<&Association> {
        let mut to_visit: Vec<String> = filter
            .accounts
            .iter()
            .flat_map(|name| [name.clone(), name.to_ascii_lowercase()])
            .collect();
        let mut seen = BTreeSet::new();
        let mut accounts = Vec::new();
        while let Some(name) = to_visit.pop() {
            if let Some(account) = self.of_account(&name)
                && seen.insert(account.id)
            {
                accounts.push(account);
                if filter.with_subaccounts {
                    to_visit.extend(self.subaccounts(&name).cloned());
                }
            }
        }
        accounts
    }

    /// The user's associations with one account, whatever the case of the user's name.
    fn associations_of_member(
        &self,
        user: &str,
        account: &str,
    ) -> impl Iterator<Item = &AssociationKey> {
        let user = user.to_ascii_lowercase();
        self.associations_by_user
            .range((user.clone(), AssociationKey::of_account(account))..)
            .take_while(move |(name, key)| *name == user && key.account == account)
            .map(|(_, key)| key)
    }

    /// Copies an association and those above it, with their users and accounts.
    fn copy_into(&self, part: &mut Self, key: &AssociationKey) {
        let Some(first) = self.association(key) else {
            return;
        };
        for Association { key, .. } in self.lineage(first) {
            if part.associations.contains_key(key) {
                return;
            }
            part.put(Entry::Association(self.associations[key].clone()));
            if let Some(user) = self.users.get(&key.user) {
                part.put(Entry::User(user.clone()));
            } else if let Some(account) = self.accounts.get(&key.account) {
                part.put(Entry::Account(account.clone()));
            }
        }
    }
}
