//! Sends mail through MailProg, as `MailProg -s SUBJECT ADDRESS` with the job's facts in its environment.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use slalom_config::Config;
use slalom_daemon::Capture;
use slalom_model::{Job, MailEvents, duration};
use slalom_scheduler::Mail;
use tokio::process::Command;
use tokio::sync::mpsc;

use crate::controller::Controller;
use crate::engine::now;

pub(crate) const OUTBOX_LIMIT: usize = 100_000;
const DEFAULT_PROGRAM: &str = "/usr/bin/mail";
const PATIENCE: Duration = Duration::from_secs(60);

const EVENTS: [(MailEvents, &str); 9] = [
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

/// One at a time, so that a job's mails arrive in order.
pub(crate) async fn send_all(controller: Arc<Controller>, mut outbox: mpsc::Receiver<Mail>) {
    while let Some(mail) = outbox.recv().await {
        let mut command = command(&controller.config(), &mail);
        if let Err(problem) = run(&mut command).await {
            tracing::warn!(job = %mail.job.label(), "MailProg {:?} failed: {problem}", command.as_std().get_program());
        }
    }
}

async fn run(command: &mut Command) -> anyhow::Result<()> {
    let output = Capture::new()?;
    command.stdout(output.stdio()?).stderr(output.stdio()?);
    let Ok(status) = tokio::time::timeout(PATIENCE, command.status()).await else {
        anyhow::bail!("it took too long{}", output.remark());
    };
    let status = status?;
    anyhow::ensure!(status.success(), "{status}{}", output.remark());
    Ok(())
}

fn seconds_queued(job: &Job) -> i64 {
    job.run().map_or(now(), |run| run.started_at).seconds() - job.submitted_at.seconds()
}

/// In the form that sites' mail programs parse.
fn subject(mail: &Mail, event: &str, name: &str) -> String {
    let job = &mail.job;
    let which = match &job.array {
        Some(array) if mail.is_summary => {
            format!("Array Summary Job_id={}_* ({})", array.id, job.id)
        }
        Some(_) => format!("Array Task Job_id={} ({})", job.label(), job.id),
        None => format!("Job_id={}", job.id),
    };
    let run_time = duration::long(job.elapsed_seconds(now()));
    let details = match job
        .outcome()
        .filter(|_| mail.event == MailEvents::END || mail.event == MailEvents::FAIL)
    {
        _ if mail.is_summary || mail.event == MailEvents::INVALID_DEPEND => String::new(),
        Some(outcome) => format!(
            ", Run time {run_time}, {}, ExitCode {}",
            job.phase(),
            outcome.exit.code
        ),
        None if mail.event == MailEvents::BEGIN => {
            format!(", Queued time {}", duration::long(seconds_queued(job)))
        }
        None => format!(", Run time {run_time}"),
    };
    format!("Slurm {which} Name={name} {event}{details}")
}

fn command(config: &Config, mail: &Mail) -> Command {
    let job = &mail.job;
    let event = EVENTS
        .iter()
        .find(|(event, _)| *event == mail.event)
        .map_or("", |(_, words)| words);
    // A line break in a subject would start another header.
    let name = job.spec.name.replace(char::is_control, " ");
    let complete = |address: &str| match &config.mail_domain {
        Some(domain) if !address.contains('@') => format!("{address}@{domain}"),
        _ => address.to_owned(),
    };
    let addresses: Vec<_> = job
        .spec
        .mail_user
        .as_deref()
        .unwrap_or(&job.owner.user)
        .split(',')
        .map(complete)
        .collect();
    let mut command = Command::new(
        config
            .mail_program
            .as_deref()
            .unwrap_or(Path::new(DEFAULT_PROGRAM)),
    );
    command
        .arg("-s")
        .arg(subject(mail, event, &name))
        .arg(addresses.join(","));
    command.stdin(Stdio::null()).kill_on_drop(true).env_clear();
    command.env(
        "PATH",
        "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    );
    command.env(slalom_config::CLUSTER_VARIABLE, config.site.path());
    command.envs(slalom_model::environment::job_variables(
        job,
        &config.cluster_name,
    ));
    let exit = job
        .outcome()
        .map(|outcome| outcome.exit)
        .unwrap_or_default();
    command.envs([
        ("SLURM_JOB_ID", job.id.to_string()),
        ("SLURM_JOB_NAME", name),
        ("SLURM_JOB_USER", job.owner.user.clone()),
        ("SLURM_JOB_GROUP", job.owner.group.clone()),
        ("SLURM_JOB_MAIL_TYPE", event.to_owned()),
        ("SLURM_JOB_STATE", job.phase().to_string()),
        ("SLURM_JOB_EXIT_CODE2", exit.to_string()),
        ("SLURM_JOB_QUEUED_TIME", duration::long(seconds_queued(job))),
        (
            "SLURM_JOB_RUN_TIME",
            duration::long(job.elapsed_seconds(now())),
        ),
        ("SLURM_JOB_WORK_DIR", job.spec.work_dir.to_string()),
    ]);
    command
}
