//! NewUserAccount: a user's first job gives them an association, so that fair share needs no list of users.

use slalom_model::Owner;
use slalom_model::accounting::{AssociationKey, Edit, Subject, Verb};

use crate::{Caller, Scheduler};

/// It is the configuration that asks, so the owner needs no rights.
const SITE: Caller = Caller {
    uid: 0,
    gid: 0,
    is_admin: true,
    rights: None,
};

impl Scheduler {
    /// Call it before the owner's job is judged. A name that cannot be added leaves the job to be judged without.
    pub fn enrol(&mut self, owner: &Owner) {
        let directory = &self.view.directory;
        let Some(account) = self.policy.new_user_account.as_ref() else {
            return;
        };
        if directory.users.contains_key(&owner.user) {
            return;
        }
        let new_account =
            (!directory.accounts.contains_key(account)).then(|| Subject::Account(account.clone()));
        let association = Subject::Association(AssociationKey::of_user(account, &owner.user, ""));
        let add = |subject| Edit {
            verb: Verb::Add,
            subject,
            settings: Vec::new(),
        };
        let edits: Vec<Edit> = new_account
            .into_iter()
            .chain([association])
            .map(add)
            .collect();
        let _ = self.edit_directory(&SITE, &edits, false);
    }
}
