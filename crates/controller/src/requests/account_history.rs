//! The tree of accounts as it was at any past time, so that adding, moving or removing an account
//! changes no past report.

use std::collections::BTreeSet;

use slalom_model::accounting::{Directory, Edit, ROOT, Subject};
use slalom_model::{Job, Shared, Timestamp};
use slalom_store::FormerParent;

/// The former parent of an account that was not in the tree.
const NOWHERE: &str = "";

/// Where the accounts were that these edits have added, moved or removed, for the store.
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
        let parent = match (parent_in(old, account), parent_in(new, account)) {
            (Some(before), after) if after != Some(before) => before,
            (None, Some(after)) if after != ROOT => NOWHERE,
            _ => continue,
        };
        found.push(FormerParent {
            account: account.clone(),
            until: now,
            parent: parent.to_owned(),
        });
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
    /// The account's former parents from that time on.
    fn parents_since<'a>(&'a self, account: &str, at: Timestamp) -> impl Iterator<Item = &'a str> {
        let next = self
            .former
            .partition_point(|former| (former.account.as_str(), former.until) < (account, at));
        let of_account = self.former[next..]
            .iter()
            .take_while(move |former| former.account == account);
        of_account.map(|former| former.parent.as_str())
    }

    /// For a time before the account was added, this is where it was added.
    fn parent_at(&self, account: &str, at: Timestamp) -> Option<&str> {
        let former = self
            .parents_since(account, at)
            .find(|parent| *parent != NOWHERE);
        former.or_else(|| parent_in(&self.present, account))
    }

    /// The accounts from root down to the job's, as the tree was when it started.
    ///
    /// Unless associations are enforced, a job can name an account that is added only later. It
    /// stays just below root. A job that came from Slurm is also older than its account, but belongs
    /// there.
    pub fn path_of(&self, job: &Job, started_at: Timestamp) -> Vec<String> {
        let account = job.admitted.account.as_deref().unwrap_or_default();
        let was_nowhere = self.parents_since(account, started_at).next() == Some(NOWHERE);
        if was_nowhere && job.accounting.association == 0 && job.imported.is_none() {
            return vec![ROOT.to_owned(), account.to_owned()];
        }
        self.path_at(account, started_at)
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
