//! Requests about accounts, shares, priorities and past usage.

use slalom_model::Refusal;
use slalom_model::accounting::{Association, AssociationKey};
use slalom_protocol::{AccountingReply, AccountingRequest, Reply, ShareListing};
use slalom_scheduler::{Caller, Private};

use crate::controller::{Controller, blocking};
use crate::engine::now;
use crate::requests::account_history::former_parents;
use crate::requests::privacy::{directory_shown_to, sees};

impl Controller {
    pub(crate) async fn accounting(
        &self,
        caller: Caller,
        request: AccountingRequest,
    ) -> Result<Reply, Refusal> {
        let snapshot = self.snapshot();
        let about = self.about(&snapshot);
        let reply = match request {
            AccountingRequest::Edit { edits, is_trial } => {
                let uid = caller.uid;
                let made = self.decide(move |engine| {
                    let old = engine.scheduler.view().directory().clone();
                    engine.scheduler.edit_directory(&caller, &edits, is_trial)?;
                    let new = engine.scheduler.view().directory();
                    engine
                        .commit
                        .former_parents
                        .extend(former_parents(&edits, &old, new, now()));
                    Ok(edits)
                });
                for edit in made.await?.iter().filter(|_| !is_trial) {
                    tracing::info!(
                        by = uid,
                        "{:?} {}: {:?}",
                        edit.verb,
                        edit.subject,
                        edit.settings
                    );
                }
                return Ok(Reply::Done);
            }
            AccountingRequest::Directory { filter } => {
                let shown = blocking(move || match filter {
                    Some(filter) => {
                        directory_shown_to(&caller, &snapshot.directory().filtered(&filter).into())
                    }
                    None => directory_shown_to(&caller, snapshot.directory()),
                });
                AccountingReply::Directory(shown.await?, about)
            }
            AccountingRequest::Shares { accounts, users } => {
                let is_fair_tree = self.config().policy.priority.is_fair_tree;
                let listing = blocking(move || {
                    let shown = directory_shown_to(&caller, snapshot.directory());
                    let is_wanted = |Association { key, .. }: &Association| {
                        (accounts.is_empty() || accounts.contains(&key.account))
                            && (users.is_empty() || !key.is_user() || users.contains(&key.user))
                            && shown.associations.contains_key(key)
                            && sees(&caller, Private::Usage(key))
                    };
                    let holders = snapshot.shares(now(), is_wanted);
                    let mut qos = snapshot.consumption_by_qos(now());
                    qos.retain(|_| sees(&caller, Private::Usage(&AssociationKey::default())));
                    ShareListing {
                        holders,
                        qos,
                        is_fair_tree,
                        about,
                    }
                });
                AccountingReply::Shares(listing.await?)
            }
            AccountingRequest::Priorities(filter) => {
                let weights = snapshot.weights().cloned();
                let mut jobs = blocking(move || snapshot.ranked(&filter)).await?;
                jobs.retain(|ranked| sees(&caller, Private::Job(&ranked.job)));
                AccountingReply::Priorities(weights, jobs)
            }
            AccountingRequest::Report(filter) => {
                AccountingReply::Report(self.usage_report(caller, filter).await?)
            }
        };
        Ok(Reply::Accounting(Box::new(reply)))
    }
}
