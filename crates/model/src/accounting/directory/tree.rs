//! The tree of associations: walking it, and what an association inherits from those above it.

use std::collections::BTreeSet;

use super::Directory;
use crate::accounting::{Account, Amounts, Association, AssociationKey, Limit, ROOT};

impl Directory {
    pub fn association(&self, key: &AssociationKey) -> Option<&Association> {
        self.associations.get(key).map(|association| &**association)
    }

    /// The account's own association.
    pub fn of_account(&self, account: &str) -> Option<&Association> {
        self.association(&AssociationKey::of_account(account))
    }

    /// The account's own association, then those of its users.
    pub fn within(&self, account: &str) -> impl Iterator<Item = &Association> {
        self.associations
            .range(AssociationKey::of_account(account)..)
            .map(|(_, association)| &**association)
            .take_while(move |association| association.key.account == account)
    }

    /// Whether the user has an association with the account, for any partition.
    pub fn is_member(&self, user: &str, account: &str) -> bool {
        let first = AssociationKey::of_user(account, user, "");
        let next = self.associations.range(first..).next();
        next.is_some_and(|(key, _)| key.account == account && key.user == user)
    }

    /// The user's association for that partition, or else their one for every partition.
    pub fn find(&self, account: &str, user: &str, partition: &str) -> Option<&Association> {
        if user.is_empty() {
            return None;
        }
        let mut key = AssociationKey::of_user(account, user, partition);
        if let Some(for_partition) = self.association(&key) {
            return Some(for_partition);
        }
        // Slurm keeps a partition's name in lower case here, whatever slurm.conf calls it.
        if partition.contains(char::is_uppercase) {
            key.partition = partition.to_lowercase();
            if let Some(for_partition) = self.association(&key) {
                return Some(for_partition);
            }
        }
        key.partition.clear();
        self.association(&key)
    }

    pub fn parent(&self, association: &Association) -> Option<&Association> {
        self.of_account(association.parent.as_ref()?)
    }

    /// The association itself, then each one above it, up to root's.
    pub fn lineage<'a>(
        &'a self,
        association: &'a Association,
    ) -> impl Iterator<Item = &'a Association> {
        std::iter::successors(Some(association), |child| self.parent(child))
    }

    /// Whether the account is `top` or lies below it.
    pub fn is_under(&self, account: &str, top: &str) -> bool {
        let Some(association) = self.of_account(account) else {
            return false;
        };
        self.lineage(association)
            .any(|above| above.key.account == top)
    }

    /// Every association, as [`Self::subtree`] gives them from root.
    pub fn tree(&self) -> Vec<(usize, &Association)> {
        self.subtree(ROOT)
    }

    /// The account's association and all below it, each with its depth below the account.
    ///
    /// An account is followed by its users, and then by the accounts in it.
    pub fn subtree(&self, account: &str) -> Vec<(usize, &Association)> {
        let mut found = Vec::new();
        let mut to_visit = vec![(0, account)];
        while let Some((depth, account)) = to_visit.pop() {
            for association in self.within(account) {
                found.push((depth + usize::from(association.key.is_user()), association));
            }
            let below: Vec<&String> = self.subaccounts(account).collect();
            for subaccount in below.into_iter().rev() {
                to_visit.push((depth + 1, subaccount));
            }
        }
        found
    }

    /// The first value that is set, on the way up from the association.
    pub fn inherited<'a, T>(
        &'a self,
        association: &'a Association,
        value: impl Fn(&'a Association) -> Option<T>,
    ) -> Option<T> {
        self.lineage(association).find_map(value)
    }

    /// The association's own value of a limit or, resource by resource, the one that it inherits.
    pub fn limit(&self, association: &Association, limit: Limit) -> Amounts {
        let mut value = Amounts::default();
        for source in self.lineage(association) {
            for (resource, most) in source.limits.of(limit).into_iter().flat_map(Amounts::iter) {
                value.0.entry(resource.to_owned()).or_insert(most);
            }
            if !limit.is_inherited() {
                break;
            }
        }
        value
    }

    /// The names of the QOS that the association's jobs may use.
    pub fn allowed_qos<'a>(&'a self, association: &'a Association) -> BTreeSet<&'a str> {
        let mut allowed = BTreeSet::new();
        let mut removed_below = BTreeSet::new();
        for Association { qos: list, .. } in self.lineage(association) {
            for name in &list.added {
                if !removed_below.contains(name) {
                    allowed.insert(name.as_str());
                }
            }
            if list.is_own {
                break;
            }
            removed_below.extend(&list.removed);
        }
        allowed
    }

    pub fn default_qos<'a>(&'a self, association: &'a Association) -> Option<&'a str> {
        self.inherited(association, |source| source.default_qos.as_deref())
    }

    /// The account itself, then each one above it.
    fn accounts_from<'a>(&'a self, account: &str) -> impl Iterator<Item = &'a Account> + use<'a> {
        self.of_account(account)
            .into_iter()
            .flat_map(|association| self.lineage(association))
            .filter_map(|association| self.accounts.get(&association.key.account))
            .map(|account| &**account)
    }

    /// The accounts whose users coordinate this one by UsersAreCoords: itself and those above it, up
    /// to the highest that has the flag.
    pub fn accounts_of_coordinating_users<'a>(&'a self, account: &str) -> Vec<&'a str> {
        let upwards: Vec<&Account> = self.accounts_from(account).collect();
        let highest = upwards
            .iter()
            .rposition(|account| account.users_are_coordinators);
        let flagged = upwards
            .into_iter()
            .take(highest.map_or(0, |index| index + 1));
        flagged.map(|account| account.name.as_str()).collect()
    }

    /// The account's own coordinators, and those of the accounts above it.
    pub fn coordinators<'a>(&'a self, account: &str) -> BTreeSet<&'a str> {
        let mut names = BTreeSet::new();
        for account in self.accounts_from(account) {
            names.extend(account.coordinators.iter().map(String::as_str));
        }
        for account in self.accounts_of_coordinating_users(account) {
            let members = self.within(account).skip(1);
            names.extend(members.map(|member| member.key.user.as_str()));
        }
        names
    }

    pub fn coordinates(&self, user: &str, account: &str) -> bool {
        let mut is_member_at_or_above = false;
        for account in self.accounts_from(account) {
            is_member_at_or_above |= !user.is_empty() && self.is_member(user, &account.name);
            if account.coordinators.contains(user)
                || (account.users_are_coordinators && is_member_at_or_above)
            {
                return true;
            }
        }
        false
    }
}
