//! The requests of sacctmgr, sshare, sprio and sreport.

use std::collections::BTreeMap;
use std::sync::Arc;

use slalom_model::accounting::{Association, AssociationKey, Edit, QosUse, Subject};
use slalom_model::{FactKind, Fault, Refusal, SiteRecordPage, SiteRecordQuery};
use slalom_protocol::{AccountingReply, AccountingRequest, Reply, ShareListing};
use slalom_scheduler::{Caller, Operation, Private, authorize};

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
            AccountingRequest::Preview(edits) => {
                let preview = blocking(move || {
                    let edited = snapshot.preview_edits(&caller, &edits, now());
                    edited.map(|edited| edited.map(|whole| directory_shown_to(&caller, &whole)))
                });
                AccountingReply::Preview(preview.await??)
            }
            AccountingRequest::Settings => {
                return Ok(Reply::Settings(self.config().shown_for_accounting()));
            }
            AccountingRequest::Reconfigure => {
                authorize(&caller, Operation::Administer)?;
                self.reconfigure_accounting().await?;
                tracing::info!(by = caller.uid, "read the settings of accounting again");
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
            AccountingRequest::Shares {
                accounts,
                users,
                in_detail,
            } => AccountingReply::Shares(self.shares(caller, accounts, users, in_detail).await?),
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
            AccountingRequest::ReservationUse(mut query) => {
                query.kinds = vec![FactKind::Reservation];
                let page = self.site_records(&caller, query).await?;
                AccountingReply::ReservationUse(self.reservation_use(page).await?)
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
        check_own_edits(&caller, &edits)?;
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
        in_detail: bool,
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
            let consumption = snapshot.consumption(now(), in_detail);
            let mut listing = ShareListing {
                holders: consumption.shares(is_wanted),
                qos: Vec::new(),
                is_fair_tree,
                about,
                qos_use: BTreeMap::new(),
            };
            // A QOS's usage is that of everyone, so it is shown to those who may see anyone's.
            if may_see(&caller, Private::Usage(&AssociationKey::default())) {
                listing.qos = consumption.of_each_qos();
            }
            if in_detail && !listing.qos.is_empty() {
                listing.qos_use = consumption.within_each_qos();
                hide_other_members(&caller, &mut listing.qos_use);
            }
            listing
        })
        .await
    }
}

/// Anyone may change their own defaults, and each edit is a row of the audit trail.
fn check_own_edits(caller: &Caller, edits: &[Edit]) -> Result<(), Refusal> {
    const MOST: usize = 16;
    if caller.is_operator() {
        return Ok(());
    }
    let Some(rights) = &caller.rights else {
        return Ok(());
    };
    let own = Subject::User(rights.user.clone());
    let own_edits = edits.iter().filter(|edit| edit.subject == own);
    let changes: usize = own_edits.map(|edit| edit.settings.len().max(1)).sum();
    if changes > MOST {
        let cause = format!("a request makes at most {MOST} changes to your own user");
        return Err(Fault::INVALID_VALUE.because(cause));
    }
    Ok(())
}

/// Who has jobs in a QOS is private if users or accounts are.
fn hide_other_members(caller: &Caller, uses: &mut BTreeMap<u32, QosUse>) {
    let sees_all_users = may_see(caller, Private::User(""));
    for members in uses.values_mut() {
        members
            .users
            .retain(|(uid, _)| sees_all_users || *uid == caller.uid);
        members
            .accounts
            .retain(|(name, _)| may_see(caller, Private::Account(name)));
    }
}
