//! Frozen and killed processes, and disks that fail. Killed controllers, agents, supervisors and
//! sruns are in their own modules.

use std::process::Stdio;

use crate::harness::Cluster;

const CONTROLLER: usize = 0;
const N1: usize = 1;
/// The first daemon that a test starts itself.
const RESTARTED: usize = 3;
const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.02; done";

fn signal(cluster: &Cluster, name: &str, daemon: usize) {
    cluster.output(&format!("kill -{name} {}", cluster.daemon_pid(daemon)));
}

fn history(cluster: &Cluster) -> String {
    cluster.output("sacct -nPXD -o JobName,State,ExitCode")
}

#[test]
fn a_killed_fork_server_stops_its_agent_and_no_job() {
    let mut cluster = Cluster::start();
    let running = cluster.submit(&format!(
        "-w n1 -J old --wrap 'echo old >> ran; {UNTIL_GO}; exit 3'"
    ));
    cluster.await_success("test -s ran");
    cluster.output(&format!(
        "kill -KILL $(cat /proc/{0}/task/{0}/children)",
        cluster.daemon_pid(N1)
    ));
    cluster.await_success("grep 'the fork server has died' ../daemons.log");
    let waiting = cluster.submit("-w n1 -J new --wrap 'echo new >> ran; touch go'");
    cluster.start_daemon("slurmd -D -N n1");
    cluster.await_state(&running, "FAILED");
    cluster.await_state(&waiting, "COMPLETED");
    assert_eq!(cluster.read("ran"), "old\nnew");
}

#[test]
fn an_sbatch_that_is_killed_at_any_point_leaves_a_whole_job_or_none() {
    let cluster = Cluster::start();
    cluster.write(
        "job",
        &format!(
            "#!/bin/sh\n{}echo $SLURM_JOB_ID >> ran\n",
            "# padding\n".repeat(50_000)
        ),
    );
    // Ever later, until one has had the time to finish. Those before it are killed while they wait
    // for their jobs.
    let sbatch =
        "timeout -s KILL $((++n * n))e-4 sbatch --parsable --wait -o /dev/null job >> printed";
    cluster.output(&format!("until {sbatch}; do :; done 2> /dev/null"));
    cluster.await_output("squeue -h", "");
    assert_eq!(
        cluster.output("sort -n ran"),
        cluster.output("sacct -nPX -o JobID")
    );
    assert_eq!(
        cluster.output("sort printed | comm -23 - <(sort ran); sacct -nPX -o State | uniq"),
        "COMPLETED"
    );
}

#[test]
fn a_controller_that_is_frozen_past_the_node_timeout_blames_no_node() {
    let cluster = Cluster::with_settings("SlurmdTimeout=4");
    let goes_on = cluster.submit(&format!("-J on --wrap 'echo on >> ran; {UNTIL_GO}'"));
    cluster.await_success("test -s ran");
    let timed =
        "echo timed >> ran; until [ -e frozen ]; do sleep 0.02; done; sleep 5; touch late; exit 3";
    let ends = cluster.submit(&format!("-J timed --wrap '{timed}'"));
    cluster.await_success("grep timed ran");
    signal(&cluster, "STOP", CONTROLLER);
    let mut sbatch = cluster
        .command("touch frozen; sbatch -Q -W -J new --wrap 'echo new >> ran'")
        .spawn()
        .unwrap();
    cluster.await_success("test -e late");
    signal(&cluster, "CONT", CONTROLLER);
    assert!(sbatch.wait().unwrap().success());
    cluster.output("touch go");
    cluster.await_state(&ends, "FAILED");
    cluster.await_state(&goes_on, "COMPLETED");
    assert_eq!(
        history(&cluster),
        "on|COMPLETED|0:0\ntimed|FAILED|3:0\nnew|COMPLETED|0:0"
    );
    assert_eq!(cluster.read("ran"), "on\ntimed\nnew");
}

#[test]
fn the_job_of_a_frozen_agent_moves_on_and_its_old_attempt_is_killed_at_the_thaw() {
    let cluster = Cluster::with_settings("SlurmdTimeout=3\nReturnToService=1");
    let script =
        format!("echo $$ > pid.$SLURMD_NODENAME; echo $SLURMD_NODENAME >> ran; {UNTIL_GO}");
    let job = cluster.submit(&format!("--wrap '{script}'"));
    cluster.await_output("cat ran", "n1");
    signal(&cluster, "STOP", N1);
    cluster.await_output("cat ran", "n1\nn2");
    signal(&cluster, "CONT", N1);
    cluster.await_success("! test -e /proc/$(cat pid.n1)");
    cluster.await_output("sinfo -h -n n1 -o %T", "idle");
    cluster.output("touch go");
    cluster.await_state(&job, "COMPLETED");
    assert_eq!(history(&cluster), "wrap|NODE_FAIL|0:0\nwrap|COMPLETED|0:0");
}

/// Restarts a daemon with its folder on a small disk that only it sees. Gives a file by which to
/// fill that.
fn on_small_disk(cluster: &mut Cluster, daemon: usize, line: &str, folder: &str) -> Option<String> {
    if cluster.run("unshare --mount mount -t tmpfs tmpfs .").status != 0 {
        eprintln!("skipped: a small disk needs root, to mount a tmpfs");
        return None;
    }
    cluster.kill_daemon(daemon);
    let folder = cluster.output(&format!("cp -a ../{folder} copy; realpath ../{folder}"));
    let mount = format!("mount -t tmpfs -o size=4m tmpfs {folder} && cp -a copy/. {folder}");
    cluster.start_daemon(&format!("unshare --mount sh -c '{mount} && exec {line}'"));
    Some(format!(
        "/proc/{}/root{folder}/filler",
        cluster.daemon_pid(RESTARTED)
    ))
}

fn fill(cluster: &Cluster, filler: &str) {
    let ran = cluster.run(&format!("head -c 5M /dev/zero > {filler}"));
    assert!(ran.stderr.contains("No space left"), "{ran:?}");
}

#[test]
fn a_store_on_a_full_disk_refuses_for_good_and_still_answers_queries() {
    let mut cluster = Cluster::start();
    let Some(filler) = on_small_disk(&mut cluster, CONTROLLER, "slurmctld -D", "state") else {
        return;
    };
    let running = cluster.submit(&format!(
        "-J old --wrap 'echo $PPID > supervisor; {UNTIL_GO}; exit 3'"
    ));
    cluster.await_success("test -s supervisor");
    fill(&cluster, &filler);
    let refused = cluster.run("sbatch -J refused --wrap true");
    assert!(
        refused.status == 1 && refused.stderr.contains("is full); nothing was changed"),
        "{refused:?}"
    );
    cluster.output("touch go");
    cluster.await_success("! grep -qs '^State:.[^Z]' /proc/$(cat supervisor)/status");
    assert_eq!(history(&cluster), "old|RUNNING|0:0");

    cluster.output(&format!("rm {filler}"));
    cluster.await_state(&running, "FAILED");
    cluster.output("sbatch --wait -J new --wrap true");
    assert_eq!(history(&cluster), "old|FAILED|3:0\nnew|COMPLETED|0:0");
}

#[test]
fn a_spool_on_a_full_disk_keeps_the_ends_of_its_jobs_and_starts_no_more() {
    let mut cluster = Cluster::start();
    let Some(filler) = on_small_disk(&mut cluster, N1, "slurmd -D -N n1", "spool/n1") else {
        return;
    };
    let running = cluster.submit(&format!(
        "-w n1 --wrap 'echo old >> ran; {UNTIL_GO}; exit 3'"
    ));
    cluster.await_success("test -s ran");
    fill(&cluster, &filler);
    let waiting = cluster.submit("-w n1 --no-requeue --wrap 'echo new >> ran'");
    cluster.await_success("sinfo -h -n n1 -o '%T %E' | grep '^drain.*No space left'");
    cluster.output("touch go");
    cluster.await_state(&running, "FAILED");
    cluster.output(&format!("rm {filler}"));
    cluster.await_state(&waiting, "COMPLETED");
    assert_eq!(
        (cluster.read("ran"), cluster.field(&running, "ExitCode")),
        ("old\nnew".into(), "3:0".into())
    );
}

/// A cluster whose next commit reaches the disk and is reported as failed.
fn with_failing_sync(settings: &str) -> Cluster {
    let mut cluster = Cluster::with_settings(settings);
    cluster.write("disk.c", include_str!("failing_disk.c"));
    cluster.output("cc -shared -fPIC -o disk.so disk.c");
    cluster.kill_daemon(CONTROLLER);
    cluster.start_daemon("env LD_PRELOAD=$PWD/disk.so slurmctld -D");
    cluster.await_output("sinfo -h -o %T", "idle");
    // The first commit to an empty log would fail at the sync of its header, before it had written
    // anything.
    cluster.output("scontrol update NodeName=n1 Comment=ready; touch failing");
    cluster
}

#[test]
fn after_a_failed_sync_sbatch_asks_again_and_gets_one_job() {
    for crashes in [false, true] {
        let mut cluster = with_failing_sync("");
        let sbatch = cluster
            .command("sbatch --parsable --wrap 'echo once >> ran'")
            .stdout(Stdio::piped())
            .spawn();
        cluster.await_success("grep 'cannot save' ../daemons.log");
        if crashes {
            cluster.kill_daemon(RESTARTED);
            cluster.start_daemon("slurmctld -D");
        }
        cluster.output("test ! -e ran && rm failing");
        assert_eq!(sbatch.unwrap().wait_with_output().unwrap().stdout, b"1\n");
        cluster.await_state("1", "COMPLETED");
        assert_eq!(
            (history(&cluster), cluster.read("ran")),
            ("wrap|COMPLETED|0:0".into(), "once".into())
        );
    }
}

#[test]
fn a_job_whose_sync_failed_is_never_called_refused_since_a_crash_brings_it_back() {
    let mut cluster = with_failing_sync("");
    let conf = "mkdir hasty; cp ../*.conf hasty; echo MessageTimeout=1 >> hasty/slurm.conf";
    let ran = cluster.run(&format!(
        "{conf}; SLURM_CONF=$PWD/hasty/slurm.conf sbatch --wrap true"
    ));
    assert!(
        ran.status == 1 && ran.stderr.contains("may still have taken effect"),
        "{ran:?}"
    );
    cluster.kill_daemon(RESTARTED);
    cluster.start_daemon("slurmctld -D");
    cluster.await_state("1", "COMPLETED");
}

#[test]
fn the_sync_precedes_the_reply() {
    let mut cluster = Cluster::start();
    if cluster.run("strace -D true").status != 0 {
        return eprintln!("skipped: it needs strace, and leave to trace");
    }
    cluster.kill_daemon(CONTROLLER);
    // Each sync is held up, so that a reply that did not wait for it would overtake it.
    let calls = "-e trace=pwrite64,write,writev,sendto,sendmsg,fsync,fdatasync -e inject=fsync,fdatasync:delay_enter=100ms";
    cluster.start_daemon(&format!(
        "strace -D -f -y -s 9000 -o trace {calls} slurmctld -D"
    ));
    // Until then a command would go through an agent, and its reply be encrypted.
    cluster.await_output("sinfo -h -o %T", "idle");
    cluster.submit("--hold -J the-marked-job --wrap true");
    cluster.await_success("grep -q '<socket:.*the-marked-job' trace");
    let trace = cluster.read("trace");
    let lines: Vec<&str> = trace.lines().collect();
    let first = |file: &str| {
        lines
            .iter()
            .position(|line| line.contains(file) && line.contains("the-marked-job"))
    };
    let (written, replied) = (
        first("slalom.db-wal>").expect("a write to the log"),
        first("<socket:").unwrap(),
    );
    let on_the_log =
        |line: &&&str| line.contains("slalom.db-wal>") || line.contains("sync resumed>");
    let last = lines
        .get(written..replied)
        .and_then(|between| between.iter().rfind(on_the_log));
    assert!(
        last.is_some_and(|call| call.contains("sync") && call.contains("= 0")),
        "{last:?}"
    );
}
