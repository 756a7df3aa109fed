//! Decides which of a job's events are mailed.
//!
//! An array sends one mail for all its tasks, unless it asks for ARRAY_TASKS.

use slalom_model::{Ending, Job, MailEvents, Progress, Shared};

use crate::{Mail, Scheduler, Snapshot};

/// How far the job's array has got, if one mail speaks for all its tasks.
fn array_summary(job: &Job, records: &Snapshot) -> Option<Progress> {
    if job.request.mail_events.contains(MailEvents::ARRAY_TASKS) {
        return None;
    }
    Some(records.arrays.of(job)?.progress())
}

impl Scheduler {
    /// Sends mail about one event, if the job asked for it.
    pub(crate) fn mail(&mut self, job: &Shared<Job>, event: MailEvents) {
        if !job.request.mail_events.contains(event) || job.is_follower() {
            return;
        }
        let mut is_summary = false;
        if let Some(array) = array_summary(job, &self.records) {
            let begun_tasks = array.running + array.succeeded + array.failed;
            if event == MailEvents::BEGIN && begun_tasks != 1 {
                return;
            }
            is_summary = [MailEvents::BEGIN, MailEvents::END, MailEvents::FAIL].contains(&event);
        }
        self.batch.mail.push(Mail {
            job: job.clone(),
            event,
            is_summary,
        });
    }

    /// Sends the mail that a job's end calls for: TIME_LIMIT, and one of FAIL and END.
    pub(crate) fn mail_end(&mut self, job: &Shared<Job>) {
        let wanted = job.request.mail_events;
        if wanted.is_empty() {
            return;
        }
        let ending = job.outcome().map(|outcome| &outcome.ending);
        if ending == Some(&Ending::TimedOut) {
            self.mail(job, MailEvents::TIME_LIMIT);
        }
        let has_failed = match array_summary(job, &self.records) {
            Some(array) if !array.is_over() => return,
            Some(array) => array.failed > 0,
            None => !job.succeeded(),
        };
        if has_failed && wanted.contains(MailEvents::FAIL) {
            self.mail(job, MailEvents::FAIL);
        } else {
            self.mail(job, MailEvents::END);
        }
    }
}
