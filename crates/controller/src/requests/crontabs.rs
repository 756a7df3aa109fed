//! Shows and replaces users' crontabs.

use slalom_model::{Crontab, Fault, Refusal};
use slalom_protocol::{CrontabJob, Reply, Submit, digest_of, frame};
use slalom_scheduler::{Caller, NewEntry, on_line};

use crate::controller::Controller;

impl Controller {
    fn check_crontabs_are_enabled(&self) -> Result<(), Refusal> {
        let hint =
            "scrontab is disabled on this cluster; it needs ScronParameters=enable in slurm.conf";
        if self.config().policy.hooks.enables_crontabs {
            Ok(())
        } else {
            Err(Fault::DISABLED.because(hint))
        }
    }

    pub(crate) fn crontab(&self, uid: u32) -> Result<Reply, Refusal> {
        let text = self.snapshot().crontab(uid).map(|table| table.text.clone());
        if text.is_none() {
            self.check_crontabs_are_enabled()?;
        }
        Ok(Reply::Crontab(text))
    }

    /// A table can still be removed after scrontab has been disabled.
    pub(crate) async fn set_crontab(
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
            return Err(Fault::TOO_LONG.because(format!(
                "a table has up to 1 MB and {} entries",
                Crontab::ENTRIES_LIMIT
            )));
        }
        let other = Some(uid).filter(|uid| *uid != caller.uid);
        let submitter = self
            .people
            .find(uid, other.is_none().then_some(caller.gid))
            .await?;
        let (mut entries, mut contents, mut messages) = (Vec::new(), Vec::new(), Vec::new());
        for CrontabJob {
            lines,
            submission,
            script,
            context,
        } in jobs
        {
            let submit = Submit {
                submission,
                script,
                context,
                uid: other,
                ..Submit::default()
            };
            let prepared = self
                .prepare(&caller, relayed_by, submit)
                .await
                .map_err(|cause| on_line(&lines, cause))?;
            let submission = prepared.submission;
            let mut spec = submission.spec.clone();
            spec.submit_host.clear();
            let digest = digest_of(&frame::to_bytes(&(
                spec,
                &submission.dependency,
                submission.hold,
            )));
            entries.push(NewEntry {
                lines,
                digest,
                submission,
            });
            contents.extend(prepared.contents);
            messages.extend(prepared.messages);
        }
        self.decide(move |engine| {
            entries
                .iter()
                .try_for_each(|entry| engine.recall_parents(&entry.submission.dependency))?;
            engine.scheduler.enrol(&submitter.owner);
            let notes = engine
                .scheduler
                .set_crontab(&caller, &submitter, text, entries)?;
            engine.commit.contents.extend(contents);
            Ok(Reply::CrontabSet { notes, messages })
        })
        .await
    }
}
