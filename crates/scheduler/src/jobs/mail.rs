//! Decides which events are mailed. An array sends one mail for all its tasks unless it asks for ARRAY_TASKS.

use slalom_model::{Ending, Job, MailEvents, Shared};

use crate::{Mail, Scheduler};

impl Scheduler {
    pub(crate) fn mail(&mut self, job: &Shared<Job>, event: MailEvents) {
        if !job.spec.mail_events.contains(event) || job.is_follower() {
            return;
        }
        let progress = self.summarised(job);
        let is_first = progress
            .is_none_or(|progress| progress.running + progress.succeeded + progress.failed == 1);
        if event != MailEvents::BEGIN || is_first {
            let is_summary = progress.is_some()
                && [MailEvents::BEGIN, MailEvents::END, MailEvents::FAIL].contains(&event);
            self.batch.mail.push(Mail {
                job: job.clone(),
                event,
                is_summary,
            });
        }
    }

    pub(crate) fn mail_end(&mut self, job: &Shared<Job>) {
        let wanted = job.spec.mail_events;
        if wanted.is_empty() {
            return;
        }
        if job
            .outcome()
            .is_some_and(|outcome| outcome.ending == Ending::TimedOut)
        {
            self.mail(job, MailEvents::TIME_LIMIT);
        }
        let failed = match self.summarised(job) {
            Some(progress) if !progress.is_over() => return,
            Some(progress) => progress.failed > 0,
            None => !job.succeeded(),
        };
        self.mail(
            job,
            if failed && wanted.contains(MailEvents::FAIL) {
                MailEvents::FAIL
            } else {
                MailEvents::END
            },
        );
    }

    fn summarised(&self, job: &Job) -> Option<slalom_model::Progress> {
        let array = job
            .array
            .as_ref()
            .filter(|_| !job.spec.mail_events.contains(MailEvents::ARRAY_TASKS))?;
        Some(self.view.families.get(&array.id)?.progress())
    }
}
