//! Files that are deleted, daemons that die, and a disk that is full.

use super::{DAEMON, FOLDER, UNTIL_GO, await_gone, kill_daemon_for_good, start_lasting_job};
use crate::harness::Cluster;

#[test]
fn commands_reach_the_cluster_after_its_socket_and_its_locks_are_deleted() {
    for files in ["socket", "{socket,daemon.lock,slalom.lock}"] {
        let Some(cluster) = Cluster::personal() else {
            return;
        };
        let job = start_lasting_job(&cluster);
        cluster.output(&format!("{DAEMON} > first; rm {FOLDER}/{files}"));
        assert!(
            cluster
                .run("slalom status")
                .stdout
                .contains("does not answer")
        );
        assert_eq!(cluster.output("squeue -h -o %T"), "RUNNING");
        await_gone(&cluster, "first");
        cluster.output("touch go");
        cluster.await_state(&job, "FAILED");
        assert_eq!(cluster.read("ran"), "0");
    }
}

#[test]
fn a_jobs_own_srun_works_after_the_socket_is_deleted_or_the_daemon_is_killed() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    let job = format!(
        "#!/bin/bash\nrm $SLALOM_CLUSTER/socket\nsrun echo one\nkill -KILL $({DAEMON})\nsrun echo two\ntouch done\n"
    );
    cluster.write("job", &job);
    cluster.submit("-o out job");
    cluster.await_success("test -e done");
    assert_eq!(cluster.read("out"), "one\ntwo");
}

#[test]
fn a_waiting_command_brings_a_killed_daemon_back() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    let line = format!("timeout 60 sbatch -Q --wait --wrap 'touch started; {UNTIL_GO}; exit 3'");
    let mut waiter = cluster.command(&line).spawn().unwrap();
    cluster.await_success("test -e started");
    kill_daemon_for_good(&cluster);
    cluster.output("touch go");
    assert_eq!(waiter.wait().unwrap().code(), Some(3));
}

#[test]
fn commands_that_meet_an_exiting_daemon_get_their_answers() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    let rounds = format!(
        "for _ in $(seq 10); do squeue > /dev/null; kill $({DAEMON}) & sbatch --parsable -H --wrap true; wait; done"
    );
    assert_eq!(cluster.output(&rounds), cluster.output("seq 10"));
}

#[test]
fn a_job_outlives_its_spool_whether_that_goes_before_or_after_the_daemon() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    let job = start_lasting_job(&cluster);
    cluster.output(&format!("rm -r {FOLDER}/spool"));
    assert_eq!(
        cluster.output("slalom stop > /dev/null; squeue -h -o %T"),
        "RUNNING"
    );
    kill_daemon_for_good(&cluster);
    cluster.await_success(&format!("ls {FOLDER}/spool/steps/*.socket"));
    cluster.await_success(&format!("rm -r {FOLDER}/spool"));
    assert_eq!(cluster.output("squeue -h -o %T; touch go"), "RUNNING");
    cluster.await_state(&job, "FAILED");
    assert_eq!(
        (cluster.field(&job, "ExitCode"), cluster.read("ran")),
        ("3:0".into(), "0".into())
    );
}

#[test]
fn a_job_whose_spool_and_supervisor_are_gone_is_killed_before_it_runs_again() {
    rerun_without_spool("squeue");
}

#[test]
fn the_earlier_run_is_found_from_another_mount_namespace_too() {
    if std::process::Command::new("unshare")
        .args(["--mount", "true"])
        .output()
        .unwrap()
        .status
        .success()
    {
        rerun_without_spool("unshare --mount squeue");
    }
}

fn rerun_without_spool(next_command: &str) {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    let script =
        format!("echo $PPID > supervisor; flock -n lock sh -c \"echo ran >> ran; {UNTIL_GO}\"");
    let job = cluster.submit(&format!("--wrap '{script}'"));
    cluster.await_success("test -s ran");
    kill_daemon_for_good(&cluster);
    cluster.output("kill -KILL $(cat supervisor)");
    await_gone(&cluster, "supervisor");
    cluster.output(&format!("rm -r {FOLDER}/spool; {next_command}"));
    cluster.await_output("wc -l < ran", "2");
    cluster.output("touch go");
    cluster.await_state(&job, "COMPLETED");
}

#[test]
fn a_deleted_state_folder_ends_its_daemon_its_jobs_and_the_wait_for_them() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    let line = format!("timeout 60 sbatch -Q --wait --wrap 'echo $$ > job; {UNTIL_GO}' 2> said");
    let mut waiter = cluster.command(&line).spawn().unwrap();
    cluster.await_success("test -s job");
    cluster.output(&format!("{DAEMON} > first; rm -r ~/state"));
    assert_eq!(
        cluster.output("srun printenv SLURM_JOB_ID; ! test -e /proc/$(cat job)"),
        "1"
    );
    await_gone(&cluster, "first");
    assert_eq!(waiter.wait().unwrap().code(), Some(1));
    assert!(cluster.read("said").contains("was deleted"));
}

#[test]
fn on_a_full_disk_commands_answer_or_name_it_and_the_queue_goes_on_once_there_is_room() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    if cluster.run("unshare --mount mount -t tmpfs tmpfs .").status != 0 {
        return eprintln!("skipped: a small disk needs root, to mount a tmpfs");
    }
    let script = format!(
        "#!/bin/bash
        mkdir disk; mount -t tmpfs -o size=4m tmpfs disk; export XDG_STATE_HOME=$PWD/disk
        trap 'rm -f disk/filler; touch go; slalom stop >&2' EXIT
        timeout 50 sbatch -Q --wait --wrap 'touch started; {UNTIL_GO}; exit 3' 2> waiting &
        until [ -e started ]; do sleep 0.02; done
        cat /dev/zero > disk/filler
        slalom stop 2>&1 | grep -q 'it goes on' || exit
        touch go
        until grep -q 'disk is full' waiting; do sleep 0.02; done
        slalom stop >&2
        squeue > /dev/null 2> said || grep -q 'disk is full' said || exit
        sbatch --wrap true 2>&1 | grep -q 'is full' || exit
        rm disk/filler; squeue > /dev/null; wait $!; echo $?"
    );
    cluster.write("script", &script);
    assert_eq!(cluster.output("unshare --mount ./script"), "3");
}

#[test]
fn a_run_after_a_crash_adds_to_the_output_and_says_so() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    let say = "echo run ${SLURM_RESTART_COUNT:-0}";
    cluster.write(
        "job",
        &format!("#!/bin/sh\n{say}\nsrun -o step {say}\necho $PPID >> supervisors\n{UNTIL_GO}\n"),
    );
    let job = cluster.submit("-o out job");
    cluster.await_success("test -s supervisors");
    kill_daemon_for_good(&cluster);
    cluster.output("kill -KILL $(cat supervisors); squeue");
    cluster.await_output("wc -l < supervisors", "2");
    let log = cluster.read("out");
    assert!(
        log.starts_with("run 0\nslurmstepd: hint: job 1 starts again") && log.ends_with("\nrun 1"),
        "{log}"
    );
    assert_eq!(cluster.read("step"), "run 0\nrun 1");

    // As in Slurm, a requeue that was asked for starts the files afresh.
    cluster.output(&format!("scontrol requeue {job}; touch go"));
    cluster.await_state(&job, "COMPLETED");
    assert_eq!(cluster.output("cat out step"), "run 2\nrun 2");
}
