//! Sends mail through MailProg, as `MailProg -s SUBJECT ADDRESS` with the job's facts in its
//! environment.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use slalom_config::{CLUSTER_VARIABLE, Config};
use slalom_daemon::program::Program;
use slalom_model::environment::Environment;
use slalom_model::{Hook, Job, MailEvents, duration};
use slalom_scheduler::{ArrayExits, Mail};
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
            .environment(&environment(&mail, &config.cluster_name))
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
        Some(array) if mail.summary.is_some() => {
            format!("Array Summary Job_id={0}_* ({0})", array.id)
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

fn is_about_end(mail: &Mail) -> bool {
    mail.event == MailEvents::END || mail.event == MailEvents::FAIL
}

fn subject_details(mail: &Mail) -> String {
    let job = &mail.job;
    match mail.summary {
        Some(exits) if is_about_end(mail) => return summary_details(exits),
        Some(_) => return String::new(),
        None => {}
    }
    if mail.event == MailEvents::INVALID_DEPEND {
        return String::new();
    }
    if mail.event == MailEvents::BEGIN {
        return format!(", Queued time {}", queued_time(job));
    }
    let mut details = format!(", Run time {}", run_time(job));
    if is_about_end(mail)
        && let Some(outcome) = job.outcome()
    {
        details += &format!(", {}", job.phase());
        if outcome.exit.signal == 0 {
            details += &format!(", ExitCode {}", outcome.exit.code);
        }
    }
    details
}

/// `, Mixed, ExitCode [0-1]`. A signal takes the place of the codes.
fn summary_details(exits: ArrayExits) -> String {
    let mut details = match exits.codes {
        Some((lowest, highest)) if exits.highest_signal == 0 => {
            let state = match (lowest, highest) {
                (_, 0) => "COMPLETED",
                (0, _) => "Mixed",
                _ => "FAILED",
            };
            format!(", {state}, ExitCode [{lowest}-{highest}]")
        }
        _ => format!(", Mixed, MaxSignal [{}]", exits.highest_signal),
    };
    if exits.has_requeued_tasks {
        details += ", with requeued tasks";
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

/// EpilogSlurmctld's variables, and some about the event.
fn environment(mail: &Mail, cluster_name: &str) -> Environment {
    let job = &mail.job;
    let mut environment = Hook::EpilogSlurmctld.environment(job, cluster_name, None);
    environment.unset("SLURM_SCRIPT_CONTEXT");
    let exit = job
        .outcome()
        .map(|outcome| outcome.exit)
        .unwrap_or_default();
    let mut set = |name: &str, value: String| environment.set(name, value);
    set("SLURM_JOB_NAME", printable_name(job));
    set("SLURM_JOB_MAIL_TYPE", event_name(mail).to_owned());
    set("SLURM_JOB_STATE", job.phase().to_string());
    set("SLURM_JOB_EXIT_CODE2", exit.to_string());
    set("SLURM_JOB_QUEUED_TIME", queued_time(job));
    set("SLURM_JOB_RUN_TIME", run_time(job));
    if mail.summary.is_some() {
        let id = job.array_or_own_id();
        set("SLURM_JOB_ID", id.to_string());
        set("SLURM_JOBID", id.to_string());
    }
    if !is_about_end(mail) {
        return environment;
    }
    match mail.summary {
        None => set("SLURM_JOB_EXIT_CODE_MAX", exit.code.to_string()),
        Some(exits) => {
            if let Some((lowest, highest)) = exits.codes {
                set("SLURM_JOB_EXIT_CODE_MIN", lowest.to_string());
                set("SLURM_JOB_EXIT_CODE_MAX", highest.to_string());
            }
            if exits.highest_signal > 0 {
                set(
                    "SLURM_JOB_TERM_SIGNAL_MAX",
                    exits.highest_signal.to_string(),
                );
            }
        }
    }
    environment
}
