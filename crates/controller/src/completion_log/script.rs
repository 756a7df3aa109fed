//! jobcomp/script: a program that is run for each job, with the job's facts in its environment.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::time::Duration;

use nix::unistd::{AccessFlags, access};
use slalom_config::{CLUSTER_VARIABLE, Config};
use slalom_daemon::program::Program;
use slalom_model::paths::{self, Stream};
use slalom_model::{Job, Shared};

use super::facts::Facts;
use crate::controller::blocking;

const SEARCH_PATH: &str = "/usr/bin:/bin:/usr/sbin:/sbin";
const TIME_LIMIT: Duration = Duration::from_secs(300);
/// Slurm's ARRAYTASKID for a job that is no single task of an array.
const NO_TASK: u32 = u32::MAX - 1;

/// Linux refuses to start a program with a variable of 128 kB.
const MAX_VALUE_BYTES: usize = 64 << 10;

/// Runs it for one job at a time. It fails only if the script cannot be run at all: one that fails
/// for a job has had that job, and must not keep the others from the log.
pub(super) async fn run_for_each(
    config: &Config,
    path: &Path,
    jobs: &[Shared<Job>],
) -> Result<(), String> {
    let to_check = path.to_owned();
    let is_runnable =
        blocking(move || to_check.is_file() && access(&to_check, AccessFlags::X_OK).is_ok());
    if !matches!(is_runnable.await, Ok(true)) {
        return Err(format!(
            "{path:?} is no program that the controller can run"
        ));
    }
    for job in jobs {
        let mut program = Program::new(path)
            .variable("PATH", SEARCH_PATH)
            .variable(CLUSTER_VARIABLE, config.site.path())
            .variables(
                variables(job, config)
                    .into_iter()
                    .map(|(name, value)| (name, passable(value))),
            )
            .variable("WORK_DIR", passable(job.request.work_dir.as_path()))
            .time_limit(Some(TIME_LIMIT));
        if let Some(zone) = std::env::var_os("TZ") {
            program = program.variable("TZ", zone);
        }
        for (name, stream) in [
            ("STDIN", Stream::Input),
            ("STDOUT", Stream::Output),
            ("STDERR", Stream::Error),
        ] {
            if let Some(pattern) = paths::pattern(job, stream) {
                program = program.variable(name, passable(pattern.as_path()));
            }
        }
        if let Err(failure) = program.run().await {
            tracing::warn!(job = %job.label(), "JobCompLoc {path:?} failed: {failure}");
        }
    }
    Ok(())
}

/// The value as a program can be given it: not too long, and with no zero byte. An owner could
/// otherwise keep a job out of the log by its name.
fn passable(value: impl AsRef<OsStr>) -> OsString {
    let bytes = value.as_ref().as_bytes().iter().take(MAX_VALUE_BYTES);
    OsString::from_vec(
        bytes
            .map(|&byte| if byte == 0 { b'?' } else { byte })
            .collect(),
    )
}

fn variables(job: &Job, config: &Config) -> Vec<(&'static str, String)> {
    let facts = Facts::of(job);
    let admitted = &job.admitted;
    let array_id = job.array.as_ref().map_or(0, |array| array.id.0);
    let is_batch = job.request.batch().is_some();
    let constraint = admitted.resources.constraint.as_ref();
    let eligible = job.eligible_at.map_or(0, |at| at.seconds());
    let mut variables = vec![
        ("ACCOUNT", admitted.account.clone().unwrap_or_default()),
        ("ARRAYJOBID", array_id.to_string()),
        (
            "ARRAYTASKID",
            job.array_task().unwrap_or(NO_TASK).to_string(),
        ),
        ("BATCH", if is_batch { "yes" } else { "no" }.to_owned()),
        ("CLUSTER", config.cluster_name.clone()),
        (
            "CONSTRAINTS",
            constraint.map(ToString::to_string).unwrap_or_default(),
        ),
        ("DEPENDENCY", job.awaited.to_string()),
        ("DERIVED_EC", facts.derived_exit.to_string()),
        ("ELIGIBLE", eligible.to_string()),
        ("END", facts.ended_at.seconds().to_string()),
        ("EXITCODE", facts.exit.to_string()),
        ("GID", job.owner.gid.to_string()),
        ("GROUPNAME", job.owner.group.clone()),
        ("JOBID", job.id.to_string()),
        ("JOBNAME", job.request.name.clone()),
        ("JOBSTATE", facts.state.to_string()),
        ("LIMIT", job.time_limit.to_string()),
        ("NODECNT", facts.node_count.to_string()),
        ("NODES", facts.nodes.unwrap_or_default()),
        ("PARTITION", facts.partition),
        ("PROCS", facts.cpus.to_string()),
        ("QOS", admitted.qos.clone().unwrap_or_default()),
        (
            "RESERVATION",
            admitted.reservation.clone().unwrap_or_default(),
        ),
        ("START", facts.started_at.seconds().to_string()),
        ("SUBMIT", job.submitted_at.seconds().to_string()),
        ("UID", job.owner.uid.to_string()),
        ("USERNAME", job.owner.user.clone()),
    ];
    if let Some(offset) = job.component() {
        for (id_name, offset_name) in [("HETJOBID", "HETJOBOFFSET"), ("PACKJOBID", "PACKJOBOFFSET")]
        {
            variables.push((id_name, job.leader().to_string()));
            variables.push((offset_name, offset.to_string()));
        }
    }
    variables
}
