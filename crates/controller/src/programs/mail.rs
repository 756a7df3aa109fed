//! Sends mail through MailProg, as `MailProg -s SUBJECT ADDRESS` with the job's facts in its
//! environment.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use slalom_config::{CLUSTER_VARIABLE, Config};
use slalom_daemon::program::Program;
use slalom_model::environment::job_variables;
use slalom_model::{Job, MailEvents, duration};
use slalom_scheduler::Mail;
use tokio::sync::mpsc;

use crate::controller::{Controller, now};

const DEFAULT_PROGRAM: &str = "/usr/bin/mail";
const SEARCH_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const TIME_LIMIT: Duration = Duration::from_secs(60);

const EVENT_NAMES: [(MailEvents, &str); 9] = [
    (MailEvents::BEGIN, "Began"),
    (MailEvents::END, "Ended"),
    (MailEvents::FAIL, "Failed"),
    (MailEvents::REQUEUE, "Requeued"),
    (MailEvents::INVALID_DEPEND, "Invalid dependency"),
    (MailEvents::TIME_LIMIT, "Reached time limit"),
    (MailEvents::TIME_LIMIT_90, "Reached 90% of time limit"),
    (MailEvents::TIME_LIMIT_80, "Reached 80% of time limit"),
    (MailEvents::TIME_LIMIT_50, "Reached 50% of time limit"),
];

/// Sends one mail at a time, so that a job's mails arrive in order.
pub(crate) async fn send_all(controller: Arc<Controller>, mut outbox: mpsc::Receiver<Mail>) {
    while let Some(mail) = outbox.recv().await {
        let config = controller.config();
        let path = config
            .mail_program
            .as_deref()
            .unwrap_or(Path::new(DEFAULT_PROGRAM));
        let program = Program::new(path)
            .arguments(["-s", &subject(&mail), &recipients(&config, &mail.job)])
            .variable("PATH", SEARCH_PATH)
            .variable(CLUSTER_VARIABLE, config.site.path())
            .variables(job_variables(&mail.job, &config.cluster_name))
            .variables(mail_variables(&mail))
            .time_limit(Some(TIME_LIMIT));
        if let Err(failure) = program.run().await {
            tracing::warn!(job = %mail.job.label(), "MailProg {path:?} failed: {failure}");
        }
    }
}

fn event_name(mail: &Mail) -> &'static str {
    let row = EVENT_NAMES.iter().find(|(event, _)| *event == mail.event);
    row.map_or("", |(_, name)| name)
}

/// A line break in a subject would start another header.
fn printable_name(job: &Job) -> String {
    job.request.name.replace(char::is_control, " ")
}

fn queued_time(job: &Job) -> String {
    let started_at = job.run().map_or(now(), |run| run.started_at);
    duration::long(started_at.seconds() - job.submitted_at.seconds())
}

fn run_time(job: &Job) -> String {
    duration::long(job.elapsed_seconds(now()))
}

/// In the form that sites' mail programs parse.
fn subject(mail: &Mail) -> String {
    let job = &mail.job;
    let which = match &job.array {
        Some(array) if mail.is_summary => {
            format!("Array Summary Job_id={}_* ({})", array.id, job.id)
        }
        Some(_) => format!("Array Task Job_id={} ({})", job.label(), job.id),
        None => format!("Job_id={}", job.id),
    };
    let name = printable_name(job);
    format!(
        "Slurm {which} Name={name} {}{}",
        event_name(mail),
        subject_details(mail)
    )
}

fn subject_details(mail: &Mail) -> String {
    let job = &mail.job;
    if mail.is_summary || mail.event == MailEvents::INVALID_DEPEND {
        return String::new();
    }
    if mail.event == MailEvents::BEGIN {
        return format!(", Queued time {}", queued_time(job));
    }
    let mut details = format!(", Run time {}", run_time(job));
    let is_end = mail.event == MailEvents::END || mail.event == MailEvents::FAIL;
    if is_end && let Some(outcome) = job.outcome() {
        details += &format!(", {}, ExitCode {}", job.phase(), outcome.exit.code);
    }
    details
}

/// The addresses, with commas between them. MailDomain completes one that has no domain.
fn recipients(config: &Config, job: &Job) -> String {
    let given = job.request.mail_user.as_deref().unwrap_or(&job.owner.user);
    let addresses = given.split(',').map(|address| match &config.mail_domain {
        Some(domain) if !address.contains('@') => format!("{address}@{domain}"),
        _ => address.to_owned(),
    });
    addresses.collect::<Vec<_>>().join(",")
}

fn mail_variables(mail: &Mail) -> [(&'static str, String); 10] {
    let job = &mail.job;
    let exit = job.outcome().map(|outcome| outcome.exit);
    [
        ("SLURM_JOB_ID", job.id.to_string()),
        ("SLURM_JOB_NAME", printable_name(job)),
        ("SLURM_JOB_USER", job.owner.user.clone()),
        ("SLURM_JOB_GROUP", job.owner.group.clone()),
        ("SLURM_JOB_MAIL_TYPE", event_name(mail).to_owned()),
        ("SLURM_JOB_STATE", job.phase().to_string()),
        ("SLURM_JOB_EXIT_CODE2", exit.unwrap_or_default().to_string()),
        ("SLURM_JOB_QUEUED_TIME", queued_time(job)),
        ("SLURM_JOB_RUN_TIME", run_time(job)),
        ("SLURM_JOB_WORK_DIR", job.request.work_dir.to_string()),
    ]
}
