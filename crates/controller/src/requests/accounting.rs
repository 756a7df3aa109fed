//! The requests of sacctmgr, sshare, sprio and sreport.

use std::sync::Arc;

use slalom_model::accounting::{Association, AssociationKey, Edit};
use slalom_model::{Fault, Refusal, SiteRecordPage, SiteRecordQuery};
use slalom_protocol::{AccountingReply, AccountingRequest, Reply, ShareListing};
use slalom_scheduler::{Caller, Private};

use super::privacy::{directory_shown_to, may_see};
use crate::controller::{Controller, blocking, now};
use crate::engine::Command;

impl Controller {
    pub(super) async fn accounting(
        &self,
        caller: Caller,
        request: AccountingRequest,
    ) -> Result<Reply, Refusal> {
        let snapshot = self.snapshot();
        let reply = match request {
            AccountingRequest::Edit { edits, is_trial } => {
                self.edit_accounts(caller, edits.into(), is_trial).await?;
                return Ok(Reply::Done);
            }
            AccountingRequest::Amend {
                jobs,
                amendments,
                is_trial,
            } => {
                self.amend_jobs(caller, jobs, amendments, is_trial).await?;
                return Ok(Reply::Done);
            }
            AccountingRequest::Directory { filter } => {
                let about = self.about(&snapshot);
                let directory = blocking(move || {
                    let wanted = match filter {
                        Some(filter) => snapshot.directory().filtered(&filter).into(),
                        None => snapshot.directory().clone(),
                    };
                    directory_shown_to(&caller, &wanted)
                });
                AccountingReply::Directory(directory.await?, about)
            }
            AccountingRequest::Shares { accounts, users } => {
                AccountingReply::Shares(self.shares(caller, accounts, users).await?)
            }
            AccountingRequest::Priorities(filter) => {
                let weights = snapshot.weights().cloned();
                let mut jobs = blocking(move || snapshot.ranked(&filter)).await?;
                jobs.retain(|ranked| may_see(&caller, Private::Job(&ranked.job)));
                AccountingReply::Priorities(weights, jobs)
            }
            AccountingRequest::Report(filter) => {
                AccountingReply::Report(self.usage_report(caller, filter).await?)
            }
            AccountingRequest::SiteRecords(query) => {
                AccountingReply::SiteRecords(self.site_records(&caller, query).await?)
            }
        };
        Ok(Reply::Accounting(Box::new(reply)))
    }

    async fn site_records(
        &self,
        caller: &Caller,
        query: SiteRecordQuery,
    ) -> Result<SiteRecordPage, Refusal> {
        for kind in &query.kinds {
            if !may_see(caller, Private::SiteRecords(*kind)) {
                return Err(
                    Fault::ACCESS_DENIED.because("PrivateData keeps these records for operators")
                );
            }
        }
        self.read(move |reader| reader.site_records(&query)).await
    }

    async fn edit_accounts(
        &self,
        caller: Caller,
        edits: Arc<[Edit]>,
        is_trial: bool,
    ) -> Result<(), Refusal> {
        let by = caller.uid;
        self.ask(|reply| Command::EditAccounts {
            caller,
            edits: edits.clone(),
            is_trial,
            reply,
        })
        .await?;
        if !is_trial {
            for edit in edits.iter() {
                tracing::info!(by, "{:?} {}: {:?}", edit.verb, edit.subject, edit.settings);
            }
        }
        Ok(())
    }

    /// An empty list of accounts or of users means all of them.
    async fn shares(
        &self,
        caller: Caller,
        accounts: Vec<String>,
        users: Vec<String>,
    ) -> Result<ShareListing, Refusal> {
        let snapshot = self.snapshot();
        let about = self.about(&snapshot);
        let is_fair_tree = self.config().policy.priority.is_fair_tree;
        blocking(move || {
            let visible = directory_shown_to(&caller, snapshot.directory());
            let is_wanted = |Association { key, .. }: &Association| {
                (accounts.is_empty() || accounts.contains(&key.account))
                    && (users.is_empty() || !key.is_user() || users.contains(&key.user))
                    && visible.associations.contains_key(key)
                    && may_see(&caller, Private::Usage(key))
            };
            let at = now();
            let mut qos = Default::default();
            // A QOS's usage is that of everyone, so it is shown to those who may see anyone's.
            if may_see(&caller, Private::Usage(&AssociationKey::default())) {
                qos = snapshot.consumption_by_qos(at);
            }
            ShareListing {
                holders: snapshot.shares(at, is_wanted),
                qos,
                is_fair_tree,
                about,
            }
        })
        .await
    }
}
