//! The tree of accounts as it was at any past time, so that moving or removing an account changes
//! no past report.

use std::collections::BTreeSet;

use slalom_model::accounting::{Directory, Edit, ROOT, Subject};
use slalom_model::{Shared, Timestamp};
use slalom_store::FormerParent;

/// Where the accounts were that these edits have moved or removed, for the store.
pub(crate) fn former_parents(
    edits: &[Edit],
    old: &Directory,
    new: &Directory,
    now: Timestamp,
) -> Vec<FormerParent> {
    let mut accounts = BTreeSet::new();
    for edit in edits {
        if let Subject::Account(name) = &edit.subject {
            accounts.insert(name);
        }
    }
    let mut found = Vec::new();
    for account in accounts {
        if let Some(parent) = parent_in(old, account)
            && parent_in(new, account) != Some(parent)
        {
            found.push(FormerParent {
                account: account.clone(),
                until: now,
                parent: parent.to_owned(),
            });
        }
    }
    found
}

fn parent_in<'a>(directory: &'a Directory, account: &str) -> Option<&'a str> {
    directory.of_account(account)?.parent.as_deref()
}

pub(super) struct AccountHistory {
    pub present: Shared<Directory>,
    /// Ordered by account, and then by time.
    pub former: Vec<FormerParent>,
}

impl AccountHistory {
    fn parent_at(&self, account: &str, at: Timestamp) -> Option<&str> {
        let next = self
            .former
            .partition_point(|former| (former.account.as_str(), former.until) < (account, at));
        match self.former.get(next) {
            Some(former) if former.account == account => Some(&former.parent),
            _ => parent_in(&self.present, account),
        }
    }

    /// The accounts from root down to this one, as the tree was at that time. One that was never in
    /// the tree counts as being just below root.
    pub fn path_at(&self, account: &str, at: Timestamp) -> Vec<String> {
        let mut path = vec![account.to_owned()];
        let mut child = account;
        while child != ROOT {
            // A clock that was set back can make a loop of the moves.
            child = match self.parent_at(child, at) {
                Some(parent) if !path.iter().any(|below| below == parent) => parent,
                _ => ROOT,
            };
            path.push(child.to_owned());
        }
        path.reverse();
        path
    }
}
