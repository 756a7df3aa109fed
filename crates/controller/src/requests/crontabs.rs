//! Shows and replaces users' crontabs.

use std::sync::Arc;

use slalom_model::{Crontab, Digest, Fault, Refusal, Submission};
use slalom_protocol::{CrontabJob, Reply, Submit, digest_of, frame};
use slalom_scheduler::{Caller, NewEntry, on_line};

use crate::controller::Controller;
use crate::engine::{Command, NewCrontab};

impl Controller {
    fn check_crontabs_are_enabled(&self) -> Result<(), Refusal> {
        if !self.config().policy.hooks.enables_crontabs {
            return Err(Fault::DISABLED.because(
                "scrontab is disabled on this cluster; it needs ScronParameters=enable in slurm.conf",
            ));
        }
        Ok(())
    }

    /// A user's table can still be read and removed after scrontab has been disabled.
    pub(super) fn crontab(&self, uid: u32) -> Result<Option<String>, Refusal> {
        let text = self.snapshot().crontab(uid).map(|table| table.text.clone());
        if text.is_none() {
            self.check_crontabs_are_enabled()?;
        }
        Ok(text)
    }

    /// `jobs` are the entries that scrontab has read from `text`. An empty text removes the table.
    pub(super) async fn set_crontab(
        &self,
        caller: Caller,
        relayed_by: Option<&str>,
        uid: u32,
        text: String,
        jobs: Vec<CrontabJob>,
    ) -> Result<Reply, Refusal> {
        if !text.is_empty() || !jobs.is_empty() {
            self.check_crontabs_are_enabled()?;
        }
        if text.len() > Crontab::LIMIT_BYTES
            || jobs.len() > Crontab::ENTRIES_LIMIT
            || (text.is_empty() && !jobs.is_empty())
        {
            let cause = format!(
                "a table has up to 1 MB and {} entries",
                Crontab::ENTRIES_LIMIT
            );
            return Err(Fault::TOO_LONG.because(cause));
        }
        let is_own = uid == caller.uid;
        let mut crontab = NewCrontab {
            submitter: self
                .users
                .submitter(uid, is_own.then_some(caller.gid))
                .await?,
            caller,
            text,
            entries: Vec::new(),
            contents: Vec::new(),
        };
        let mut messages = Vec::new();
        for job in jobs {
            let submit = Submit {
                submission: job.submission,
                script: job.script,
                context: job.context,
                uid: (!is_own).then_some(uid),
                ..Submit::default()
            };
            let prepared = self.prepare(&crontab.caller, relayed_by, submit).await;
            let prepared = prepared.map_err(|refusal| on_line(&job.lines, refusal))?;
            crontab.entries.push(NewEntry {
                lines: job.lines,
                digest: entry_digest(&prepared.job.leader),
                submission: prepared.job.leader,
            });
            crontab.contents.extend(prepared.job.contents);
            messages.extend(prepared.messages);
        }
        let crontab = Arc::new(crontab);
        let notes = self
            .ask_with_old_parents(&crontab.dependencies(), |parents, reply| {
                Command::SetCrontab {
                    crontab: crontab.clone(),
                    parents,
                    reply,
                }
            })
            .await?;
        Ok(Reply::CrontabSet { notes, messages })
    }
}

/// Tells whether an entry has changed. It has not if it is only saved from another host.
fn entry_digest(submission: &Submission) -> Digest {
    let mut request = submission.request.clone();
    request.submit_host.clear();
    digest_of(&frame::to_bytes(&(
        request,
        &submission.dependency,
        submission.hold,
    )))
}
