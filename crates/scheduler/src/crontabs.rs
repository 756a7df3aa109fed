//! scrontab. An entry is one job, which waits again for its next time when a run ends, so it never overlaps itself.

use slalom_model::{
    Crontab, CrontabEntry, Digest, Ending, Fault, Hold, Job, JobId, JobState, Outcome,
    PendingReason, Refusal, Shared, Submission,
};

use crate::{Caller, Scheduler, Snapshot, Submitter};

pub struct NewEntry {
    /// As in [`CrontabEntry`].
    pub lines: Vec<u32>,
    pub digest: Digest,
    pub submission: Submission,
}

/// The refusal of the entry on these lines, with its place in the hint.
pub fn on_line(lines: &[u32], refusal: Refusal) -> Refusal {
    let cause = refusal.hint.clone().unwrap_or_else(|| refusal.to_string());
    Refusal {
        hint: Some(format!("line {}: {cause}", lines.last().unwrap_or(&0))),
        ..refusal
    }
}

impl Snapshot {
    pub fn crontab(&self, uid: u32) -> Option<&Shared<Crontab>> {
        self.crontabs.get(&uid)
    }
}

impl Scheduler {
    /// All of it, or none. An entry that is as it was keeps its job. Of the other old jobs, those that run are left to
    /// finish. An empty text removes the table. Gives notes for hint lines.
    pub fn set_crontab(
        &mut self,
        caller: &Caller,
        submitter: &Submitter,
        text: String,
        entries: Vec<NewEntry>,
    ) -> Result<Vec<String>, Refusal> {
        let uid = submitter.owner.uid;
        let mut old = self
            .view
            .crontab(uid)
            .map(|table| table.entries.clone())
            .unwrap_or_default();
        let (mut table, mut fresh, mut notes) = (
            Crontab {
                text,
                entries: Vec::new(),
            },
            Vec::new(),
            Vec::new(),
        );
        for mut entry in entries {
            match old.iter().position(|known| known.digest == entry.digest) {
                Some(index) => table.entries.push(CrontabEntry {
                    lines: entry.lines,
                    ..old.remove(index)
                }),
                None => {
                    self.check_entry(submitter, &mut entry.submission)
                        .map_err(|cause| on_line(&entry.lines, cause))?;
                    fresh.push(entry);
                }
            }
        }
        self.check_queue_takes(fresh.len() as u32, fresh.len() as u32)?;
        let kept = table.entries.len();
        for NewEntry {
            lines,
            digest,
            submission,
        } in fresh
        {
            match self.submit(submitter, submission) {
                Ok(accepted) => {
                    let line = lines.last().unwrap_or(&0);
                    notes.extend(
                        accepted
                            .notes
                            .iter()
                            .map(|note| format!("line {line}: {note}")),
                    );
                    table.entries.push(CrontabEntry {
                        job: accepted.job.id,
                        lines,
                        digest,
                    });
                }
                // Each fitted alone, but together they pass a limit.
                Err(refusal) => {
                    table.entries[kept..]
                        .iter()
                        .for_each(|entry| self.withdraw(entry.job, caller));
                    return Err(on_line(&lines, refusal));
                }
            }
        }
        self.put_crontab(
            uid,
            Some(table)
                .filter(|table| !table.text.is_empty())
                .map(Shared::new),
        );
        old.iter()
            .for_each(|entry| self.withdraw(entry.job, caller));
        Ok(notes)
    }

    fn check_entry(
        &self,
        submitter: &Submitter,
        submission: &mut Submission,
    ) -> Result<(), Refusal> {
        let spec = &mut submission.spec;
        spec.begin = spec
            .cron
            .as_ref()
            .and_then(|schedule| schedule.next(self.now, &self.policy.zone));
        if spec.begin.is_none() || spec.batch().is_none() || submission.array.is_some() {
            return Err(Fault::INVALID_VALUE
                .because("an entry is one batch job, and no array, with a time to come"));
        }
        self.draft(submitter, submission.clone()).map(drop)
    }

    fn withdraw(&mut self, id: JobId, caller: &Caller) {
        if let Some(job) = self
            .view
            .jobs
            .get(&id)
            .filter(|job| job.is_pending())
            .cloned()
        {
            self.stop(
                job,
                Outcome::new(
                    Ending::Cancelled {
                        by: Some(caller.uid),
                    },
                    self.now,
                ),
                false,
            );
        }
    }

    fn put_crontab(&mut self, uid: u32, table: Option<Shared<Crontab>>) {
        match &table {
            Some(table) => self.view.crontabs.insert(uid, table.clone()),
            None => self.view.crontabs.remove(&uid),
        };
        self.batch.standing.crontabs.insert(uid, table);
    }

    pub(crate) fn recurs(&self, job: &Job) -> bool {
        job.spec.cron.is_some()
            && self
                .view
                .crontab(job.owner.uid)
                .is_some_and(|table| table.has(job.id))
    }

    pub(crate) fn check_cron_guard(&self, job: &Job, is_explicit: bool) -> Result<(), Refusal> {
        match self.policy.hooks.guards_cron_jobs && !is_explicit && self.recurs(job) {
            true => Err(Fault::CRON_JOB
                .because("with --cron, scancel ends the job and comments out its entry")),
            false => Ok(()),
        }
    }

    pub(crate) fn disable_entry(&mut self, job: &Job) {
        if self.recurs(job) {
            let mut table = self.view.crontabs[&job.owner.uid].clone();
            table.edit().disable(job.id);
            self.put_crontab(job.owner.uid, Some(table));
        }
    }

    /// Whether the job that has just ended now waits for its next time. If it does not, its entry is disabled.
    pub(crate) fn recur(&mut self, ended: &Shared<Job>) -> bool {
        let schedule = ended
            .spec
            .cron
            .as_ref()
            .filter(|_| ended.run().is_some() && self.recurs(ended));
        let Some(begin) = schedule.and_then(|schedule| schedule.next(self.now, &self.policy.zone))
        else {
            self.disable_entry(ended);
            return false;
        };
        self.batch.finished.push(ended.clone());
        self.mail_end(ended);
        let mut job = ended.clone();
        let next = job.edit();
        next.attempt += 1;
        next.state = JobState::Pending {
            reason: PendingReason::None,
            expected_start: None,
        };
        (next.submitted_at, next.eligible_at, next.spec.edit().begin) =
            (self.now, None, Some(begin));
        self.put_pending(job);
        true
    }

    /// `scontrol requeue`: gives up the run that is under way, or else the next.
    pub(crate) fn skip_run(&mut self, mut job: Shared<Job>, hold: bool) {
        if hold {
            job.edit().hold.get_or_insert(Hold::Requeued);
        }
        match job.state {
            JobState::Pending { .. } => {
                let after = job.spec.begin.map_or(self.now, |begin| begin.max(self.now));
                let next = job
                    .spec
                    .cron
                    .as_ref()
                    .and_then(|schedule| schedule.next(after, &self.policy.zone));
                job.edit().spec.edit().begin = next.or(job.spec.begin);
                self.put_pending(job);
            }
            JobState::Running { .. } => {
                self.stop(job, Outcome::new(Ending::Requeued, self.now), false)
            }
            JobState::Completing { .. } | JobState::Ended { .. } => self.put(job),
        }
    }
}
