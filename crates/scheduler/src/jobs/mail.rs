//! Decides which of a job's events are mailed.
//!
//! An array sends one mail for all its tasks, unless it asks for ARRAY_TASKS.

use slalom_model::{Ending, Job, MailEvents, Shared};

use crate::arrays::Array;
use crate::{ArrayExits, Mail, Scheduler, Snapshot};

/// The job's array, if one mail speaks for all its tasks.
fn summed_up_array<'a>(job: &Job, records: &'a Snapshot) -> Option<&'a Array> {
    if job.request.mail_events.contains(MailEvents::ARRAY_TASKS) {
        return None;
    }
    records.arrays.of(job)
}

impl Scheduler {
    /// Sends mail about one event before the job's end, if the job asked for it.
    pub(crate) fn mail(&mut self, job: &Shared<Job>, event: MailEvents) {
        if !job.request.mail_events.contains(event) {
            return;
        }
        let Some(array) = summed_up_array(job, &self.records) else {
            return self.send_mail(job, event, None);
        };
        if event == MailEvents::BEGIN {
            let progress = array.progress();
            let begun_tasks = progress.running + progress.succeeded + progress.failed;
            if begun_tasks == 1 && job.attempt == 0 {
                self.send_mail(job, event, Some(array.exits()));
            }
        } else if event != MailEvents::REQUEUE {
            self.send_mail(job, event, None);
        }
    }

    /// Sends the mail that a job's end calls for: TIME_LIMIT, and one of FAIL and END. An array's
    /// one REQUEUE mail also goes at its end.
    pub(crate) fn mail_end(&mut self, job: &Shared<Job>) {
        let wanted = job.request.mail_events;
        if wanted.is_empty() {
            return;
        }
        let ending = job.outcome().map(|outcome| &outcome.ending);
        if ending == Some(&Ending::TimedOut) {
            self.mail(job, MailEvents::TIME_LIMIT);
        }
        let is_cancelled = matches!(
            ending,
            Some(Ending::Cancelled { .. } | Ending::DependencyFailed)
        );
        let mut summary = None;
        let has_failed = match summed_up_array(job, &self.records) {
            Some(array) if !array.progress().is_over() => return,
            Some(array) => {
                summary = Some(array.exits());
                // Slurm tells of tasks that were only killed in its END mail. Whoever gets no such
                // mail must still hear of them.
                let has_killed_tasks = array.progress().failed > 0;
                array.exits().highest_code() > 0
                    || (has_killed_tasks && !wanted.contains(MailEvents::END))
            }
            None => !job.succeeded() && !is_cancelled,
        };
        if has_failed && wanted.contains(MailEvents::FAIL) {
            self.send_mail(job, MailEvents::FAIL, summary);
        } else {
            self.send_mail(job, MailEvents::END, summary);
        }
        if summary.is_some_and(|exits| exits.has_requeued_tasks) {
            self.send_mail(job, MailEvents::REQUEUE, summary);
        }
    }

    fn send_mail(&mut self, job: &Shared<Job>, event: MailEvents, summary: Option<ArrayExits>) {
        if job.request.mail_events.contains(event) && !job.is_follower() {
            let job = job.clone();
            self.batch.mail.push(Mail {
                job,
                event,
                summary,
            });
        }
    }
}
