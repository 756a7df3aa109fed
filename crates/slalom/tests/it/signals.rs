//! Signals to real processes: none is lost, and none comes twice.

use crate::harness::Cluster;

/// Logs each signal in the file `seen`. It spends its time in `wait`, where bash can lose one of
/// two traps.
const LOGGING_SCRIPT: &str = r#"#!/bin/bash
for name in CONT USR1 USR2 XCPU; do trap "echo $name >> seen" $name; done
trap 'echo TERM >> seen; exit' TERM
touch ready
while :; do sleep 0.1 & wait $!; done
"#;

/// Submits a job with these arguments, which run the script as `logger`, and waits for its traps.
fn start_logger(cluster: &Cluster, arguments: &str) -> String {
    cluster.output("rm -f ready seen");
    cluster.write("logger", LOGGING_SCRIPT);
    let job = cluster.submit(arguments);
    cluster.await_success("test -e ready");
    job
}

#[test]
fn scancel_full_reaches_a_task_once_however_deep_its_srun() {
    let cluster = Cluster::start();
    let job = start_logger(
        &cluster,
        "--wrap 'trap : USR1 USR2 XCPU; srun srun ./logger & while :; do wait; done'",
    );
    let mut expected = Vec::new();
    for (option, name) in [
        ("--full", "USR1"),
        ("", "USR2"),
        ("--full", "XCPU"),
        ("--full", "USR2"),
    ] {
        cluster.output(&format!("scancel {option} --signal={name} {job}"));
        expected.push(name);
        cluster.await_output("xargs < seen", &expected.join(" "));
    }
    cluster.output(&format!("scancel {job}"));
    cluster.await_state(&job, "CANCELLED");
    assert_eq!(
        cluster.output("xargs < seen"),
        "USR1 USR2 XCPU USR2 CONT TERM"
    );
}

#[test]
fn a_cancelled_script_runs_its_traps_for_both_cont_and_term() {
    let cluster = Cluster::start();
    for _ in 0..4 {
        let job = start_logger(&cluster, "logger");
        cluster.output(&format!("scancel {job}"));
        cluster.await_state(&job, "CANCELLED");
        assert_eq!(cluster.output("xargs < seen"), "CONT TERM");
    }
}

#[test]
fn signals_for_a_suspended_job_wait_until_it_goes_on_or_is_ended() {
    let cluster = Cluster::start();
    let job = start_logger(&cluster, "logger");
    cluster.output(&format!(
        "scontrol suspend {job} && scancel -f -s CONT {job} && scancel -b -s USR1 {job}"
    ));
    cluster.output(&format!("scontrol resume {job}"));
    cluster.await_output("xargs < seen", "CONT USR1");
    cluster.output(&format!(
        "scontrol suspend {job} && scancel -b -s USR2 {job} && scancel {job}"
    ));
    cluster.await_state(&job, "CANCELLED");
    assert_eq!(cluster.output("xargs < seen"), "CONT USR1 CONT USR2 TERM");
}
