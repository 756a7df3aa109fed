//! The names in a job's request that the directory completes: its wckey, and its remote licenses.

use slalom_model::accounting::DEFAULTED_WCKEY_MARK;
use slalom_model::{Fault, Job, JobRequest, KeptOption, Owner, Refusal};

use super::job_association::user_name_of;
use crate::cluster::ClusterView;

/// The job's wckey, without the mark of a defaulted one.
pub(super) fn wckey_of(job: &Job) -> Option<&str> {
    let wckey = job.request.kept(KeptOption::Wckey)?;
    Some(wckey.strip_prefix(DEFAULTED_WCKEY_MARK).unwrap_or(wckey))
}

impl ClusterView<'_> {
    /// Writes into a new request the wckey that the job is recorded under, and the full
    /// names of its remote licenses.
    pub(crate) fn complete_names(
        &self,
        owner: &Owner,
        request: &mut JobRequest,
    ) -> Result<(), Refusal> {
        self.add_license_servers(request);
        if self.policy.tracks_wckeys() {
            let wckey = self.choose_wckey(owner, request.kept(KeptOption::Wckey))?;
            request.keep(KeptOption::Wckey, Some(wckey));
        }
        Ok(())
    }

    /// The same for a job's changed request. A wckey that was not changed stays as it is.
    pub(crate) fn complete_changed_names(
        &self,
        job: &Job,
        request: &mut JobRequest,
    ) -> Result<(), Refusal> {
        if request.kept(KeptOption::Wckey) != job.request.kept(KeptOption::Wckey) {
            return self.complete_names(&job.owner, request);
        }
        self.add_license_servers(request);
        Ok(())
    }

    /// The one that is named, in lower case, or else the owner's default after a mark.
    pub(super) fn choose_wckey(
        &self,
        owner: &Owner,
        named: Option<&str>,
    ) -> Result<String, Refusal> {
        let name = &owner.user;
        let user = self.accounting().directory.users.get(name);
        let default = user.and_then(|user| user.default_wckey.as_deref());
        let defaulted = format!("{DEFAULTED_WCKEY_MARK}{}", default.unwrap_or_default());
        let is_enforced = self.policy.enforce.wckeys;

        // A job that is submitted from another may inherit the marked form in SLURM_WCKEY.
        let Some(named) = named.filter(|named| *named != defaulted) else {
            if is_enforced && default.is_none() && owner.uid != 0 {
                let cause = format!("{name} has no default wckey, so the job needs --wckey");
                return Err(Fault::INVALID_WCKEY.because(cause));
            }
            return Ok(defaulted);
        };
        let wckey = named.to_lowercase();
        if is_enforced && !user.is_some_and(|user| user.wckeys.contains_key(&wckey)) {
            return Err(Fault::INVALID_WCKEY.because(format!(
                "{name} has no wckey {wckey:.130?}; `sacctmgr show wckey User={name}` lists theirs"
            )));
        }
        Ok(wckey)
    }

    /// Zero if the job's wckey is not one of its owner's.
    pub(super) fn wckey_id(&self, job: &Job) -> u32 {
        let directory = &self.accounting().directory;
        let id = wckey_of(job).and_then(|wckey| {
            let user = directory.users.get(user_name_of(directory, job))?;
            user.wckeys.get(wckey).copied()
        });
        id.unwrap_or(0)
    }

    /// RemoteFuzzyMatch: `NAME` stands for `NAME@SERVER`, if no other license fits.
    fn add_license_servers(&self, request: &mut JobRequest) {
        if !self.policy.finds_remote_licenses_by_name {
            return;
        }
        let licenses = self.records.licenses();
        for index in 0..request.resources.licenses.len() {
            let name = &request.resources.licenses[index].name;
            if licenses.iter().any(|license| license.name == *name) {
                continue;
            }
            let prefix = format!("{name}@");
            let mut fitting = licenses
                .iter()
                .filter(|license| license.remote.is_some() && license.name.starts_with(&prefix));
            if let (Some(only), None) = (fitting.next(), fitting.next()) {
                request.resources.edit().licenses[index].name = only.name.clone();
            }
        }
    }
}
