//! How salloc waits, and what ends its job.

use crate::harness::Cluster;

#[test]
fn a_signal_withdraws_a_job_that_waits() {
    let cluster = Cluster::start();
    let mut waiter = cluster
        .command("exec salloc --hold touch ran 2> message")
        .spawn()
        .unwrap();
    cluster.await_success("grep -q 'job 1 queued and waiting' message");
    cluster.output(&format!("kill -TERM {}", waiter.id()));
    assert_eq!(waiter.wait().unwrap().code(), Some(1));
    assert!(cluster.read("message").ends_with(
        "salloc: Job allocation 1 has been revoked.\nsalloc: Job aborted due to signal"
    ));
    assert_eq!(cluster.field("1", "JobState"), "CANCELLED");
    assert!(!cluster.path("ran").exists());
}

#[test]
fn a_released_job_runs_its_command() {
    let cluster = Cluster::start();
    let mut waiter = cluster
        .command("salloc --hold printenv SLURM_JOB_ID > out 2> message")
        .spawn()
        .unwrap();
    cluster.await_success("grep -q 'held state' message");
    cluster.output("scontrol release 1");
    assert!(waiter.wait().unwrap().success());
    assert_eq!(cluster.read("out"), "1");
    cluster.await_state("1", "COMPLETED");
}

#[test]
fn the_command_is_signalled_on_request_when_the_job_is_cancelled() {
    let cluster = Cluster::start();
    let ran =
        cluster.run("salloc --kill-command=KILL sh -c 'scancel $SLURM_JOB_ID; exec sleep 600'");
    assert_eq!(
        ran.stderr,
        "salloc: Granted job allocation 1\nsalloc: Nodes n1 are ready for job\n\
         salloc: Job allocation 1 has been revoked.\n"
    );
}

#[test]
fn the_job_ends_when_salloc_is_killed() {
    let cluster = Cluster::start();
    cluster.run("salloc sh -c 'kill -KILL $PPID'");
    cluster.await_state("1", "CANCELLED");
}

#[test]
fn a_missing_command_fails_the_job() {
    let cluster = Cluster::start();
    assert_eq!(cluster.run("salloc no-such-command").status, 1);
    cluster.await_state("1", "FAILED");
}

#[test]
fn a_notice_reaches_an_salloc_that_runs_no_step() {
    let cluster = Cluster::start();
    let round = "scontrol notify 1 going down; until [ $(grep -c down errors) = $count ]; do sleep 0.02; done";
    cluster.output(&format!(
        "salloc -Q sh -c 'for count in 1 2; do {round}; done' 2> errors"
    ));
    assert_eq!(
        cluster.read("errors"),
        "salloc: going down\nsalloc: going down"
    );
}
