//! `slalom stop` while jobs run or commands wait.

use super::laptop::laptop;
use super::{DAEMON, UNTIL_GO, await_gone, start_lasting_job};
use crate::harness::Cluster;

#[test]
fn a_stopped_cluster_serves_its_running_job_starts_no_other_and_then_exits() {
    for stop in ["slalom stop", "scontrol shutdown"] {
        let Some(cluster) = laptop() else { return };
        // Any change makes the daemon look at the clock.
        let limit = "touch clock-set; scontrol update JobId=1 Comment=late";
        cluster.write(
            "job",
            &format!("#!/bin/sh\necho $$ > pid\n{UNTIL_GO}\nsrun echo step\n{limit}\nsleep 600\n"),
        );
        cluster.submit("--exclusive -t 5 -o out job");
        let next = cluster.submit("--wrap 'touch next'");
        cluster.await_success("test -s pid");
        cluster.output(stop);
        let status = cluster.run("slalom status");
        assert!(
            status.status == 3 && status.stdout.contains("serves 1 running jobs"),
            "{status:?}"
        );
        cluster.output(&format!("{DAEMON} > daemon; touch go"));

        await_gone(&cluster, "daemon");
        let log = cluster.read("out");
        assert!(
            log.starts_with("step\n") && log.contains("DUE TO TIME LIMIT"),
            "{log}"
        );
        cluster.output("test ! -e next && slalom status | grep 'is not running'");
        cluster.await_state(&next, "COMPLETED");
    }
}

#[test]
fn the_next_command_lets_the_queue_go_on_under_a_new_daemon() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    let running = start_lasting_job(&cluster);
    cluster.output(&format!(
        "slalom stop; {DAEMON} > stopping; squeue; slalom status"
    ));
    await_gone(&cluster, "stopping");
    let next = cluster.submit("--wrap true");
    cluster.output("touch go");
    cluster.await_state(&next, "COMPLETED");
    cluster.await_state(&running, "FAILED");
    assert_eq!(cluster.read("ran"), "0");
}

#[test]
fn an_srun_is_seen_to_its_end_and_does_not_undo_the_stop() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    let line = format!(
        "timeout 60 srun --exclusive sh -c 'touch started; {UNTIL_GO}; exit 3' 2> /dev/null"
    );
    let mut srun = cluster.command(&line).spawn().unwrap();
    cluster.await_success("test -e started");
    cluster.submit("--wrap 'touch next'");
    cluster.output("slalom stop; touch go");
    assert_eq!(srun.wait().unwrap().code(), Some(3));
    cluster.await_success("slalom status | grep 'is not running'");
    assert_eq!(
        cluster.output("test ! -e next && sacct -XnP -j 1 -o State,ExitCode"),
        "FAILED|3:0"
    );
}

#[test]
fn a_command_that_waits_for_a_queued_job_says_that_the_cluster_was_stopped() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    let mut waiter = cluster
        .command("timeout 60 sbatch -Q --hold --wait --wrap true 2> said")
        .spawn()
        .unwrap();
    cluster.await_state("1", "PENDING");
    // A command that has yet to begin its wait starts the cluster again.
    cluster.await_success("slalom stop; grep 'was stopped' said || { sleep 1.5; false; }");
    assert_eq!(cluster.run("slalom status").status, 3);
    cluster.output("scontrol release 1");
    assert!(waiter.wait().unwrap().success());
}
