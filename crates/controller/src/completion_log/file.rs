//! jobcomp/filetxt: a line for each job, in the form that sites' scripts parse.

use std::collections::HashSet;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use jiff::tz::TimeZone;
use slalom_config::Config;
use slalom_model::accounting::{Amounts, BILLING, CPU, MEMORY, NODE};
use slalom_model::{Job, KeptOption, Shared};

use super::facts::Facts;

/// Adds the jobs' lines and syncs them. The file is opened anew each time, so it can be rotated.
///
/// With `may_repeat`, the lines with which the file already ends are not written again.
pub(super) fn append(
    config: &Config,
    path: &Path,
    jobs: &[Shared<Job>],
    may_repeat: bool,
) -> Result<(), String> {
    let zone = slalom_model::local_zone();
    let lines = jobs.iter().map(|job| line(job, config, &zone)).collect();
    let private = config.policy.private;
    let is_private = private.jobs || private.history;
    OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .mode(if is_private { 0o600 } else { 0o644 })
        .open(path)
        .and_then(|file| write_lines(file, lines, may_repeat))
        .map_err(|error| format!("cannot write {path:?}: {error}"))
}

fn write_lines(mut file: File, mut lines: Vec<String>, may_repeat: bool) -> io::Result<()> {
    let metadata = file.metadata()?;
    // Such as /dev/null, which can be neither read back nor synced.
    if !metadata.is_file() {
        return file.write_all(lines.concat().as_bytes());
    }
    let mut text = String::new();
    if may_repeat {
        let bytes: usize = lines.iter().map(String::len).sum();
        let tail_length = metadata.len().min(bytes as u64);
        let mut tail = vec![0; tail_length as usize];
        file.read_exact_at(&mut tail, metadata.len() - tail_length)?;
        let tail = String::from_utf8_lossy(&tail);
        let mut written: HashSet<&str> = tail.split_inclusive('\n').collect();
        lines.retain(|line| !written.remove(line.as_str()));
        // A crash has cut the last line short.
        if !tail.is_empty() && !tail.ends_with('\n') {
            text.push('\n');
        }
    }
    text.extend(lines);
    if let Err(error) = file.write_all(text.as_bytes()) {
        let _ = file.set_len(metadata.len());
        return Err(error);
    }
    file.sync_data()
}

fn line(job: &Job, config: &Config, zone: &TimeZone) -> String {
    let facts = Facts::of(job);
    let owner = &job.owner;
    let admitted = &job.admitted;
    let time_limit = match job.time_limit.seconds() {
        Some(seconds) => seconds.unsigned_abs().div_ceil(60).to_string(),
        None => "UNLIMITED".to_owned(),
    };
    let eligible = job.eligible_at.map(|at| at.iso(zone));
    let wckey = job.request.kept(KeptOption::Wckey);
    let mut pairs = vec![
        ("JobId", job.id.to_string()),
        ("UserId", format!("{}({})", owner.user, owner.uid)),
        ("GroupId", format!("{}({})", owner.group, owner.gid)),
        ("Name", job.request.name.clone()),
        ("JobState", facts.state.to_string()),
        ("Partition", facts.partition),
        ("TimeLimit", time_limit),
        ("StartTime", facts.started_at.iso(zone)),
        ("EndTime", facts.ended_at.iso(zone)),
        (
            "NodeList",
            facts.nodes.unwrap_or_else(|| "(null)".to_owned()),
        ),
        ("NodeCnt", facts.node_count.to_string()),
        ("ProcCnt", facts.cpus.to_string()),
        ("WorkDir", job.request.work_dir.to_string()),
        (
            "ReservationName",
            admitted.reservation.clone().unwrap_or_default(),
        ),
        ("Tres", requested_resources(job, config)),
        ("Account", admitted.account.clone().unwrap_or_default()),
        ("QOS", admitted.qos.clone().unwrap_or_default()),
        ("WcKey", wckey.unwrap_or_default().to_owned()),
        ("Cluster", config.cluster_name.clone()),
        ("SubmitTime", job.submitted_at.iso(zone)),
        (
            "EligibleTime",
            eligible.unwrap_or_else(|| "unknown".to_owned()),
        ),
    ];
    if let Some(task) = job.array_task() {
        pairs.push(("ArrayJobId", job.array_or_own_id().to_string()));
        pairs.push(("ArrayTaskId", task.to_string()));
    }
    if let Some(offset) = job.component() {
        pairs.push(("HetJobId", job.leader().to_string()));
        pairs.push(("HetJobOffset", offset.to_string()));
    }
    pairs.push(("DerivedExitCode", facts.derived_exit.to_string()));
    pairs.push(("ExitCode", facts.exit.to_string()));

    let mut line = String::new();
    for (key, value) in pairs {
        // A line break in a job's name must not begin the line of another job.
        line += &format!("{key}={} ", value.replace(char::is_control, "?"));
    }
    line + "\n"
}

/// `cpu=3,mem=300M,node=1,billing=3,gres/gpu=1`.
fn requested_resources(job: &Job, config: &Config) -> String {
    let amounts = Amounts::of(&job.admitted.totals, &job.admitted.resources.licenses);
    let tracked = config.tracked_resources.iter().map(String::as_str);
    let mut pairs = Vec::new();
    for resource in [CPU, MEMORY, NODE, BILLING].into_iter().chain(tracked) {
        let count = amounts.get(resource);
        if count > 0 {
            pairs.push(format!("{resource}={}", Amounts::show_one(resource, count)));
        }
    }
    pairs.join(",")
}
