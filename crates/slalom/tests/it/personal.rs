//! One user's own cluster, with no configuration.

mod inheritance;
mod laptop;
mod recovery;
mod stop;

use crate::harness::Cluster;

const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.02; done";
const FOLDER: &str = "~/state/slalom/*";
/// Prints the daemon's pid, and starts none.
const DAEMON: &str = "slalom status | grep -Po 'pid \\K\\d+'";

/// Each run adds its restart count to `ran`. It exits with 3 once `go` is there.
fn start_lasting_job(cluster: &Cluster) -> String {
    let job = cluster.submit(&format!(
        "--wrap 'echo ${{SLURM_RESTART_COUNT:-0}} >> ran; {UNTIL_GO}; exit 3'"
    ));
    cluster.await_success("test -s ran");
    job
}

fn await_gone(cluster: &Cluster, pid_file: &str) {
    cluster.await_success(&format!(
        "test -s {pid_file} && ! grep -qs '^State:.[^Z]' /proc/$(cat {pid_file})/status"
    ));
}

/// With its fork server, which would start another.
fn kill_daemon_for_good(cluster: &Cluster) {
    cluster.output(&format!("{DAEMON} > killed"));
    cluster.output(
        "pid=$(cat killed); kill -STOP $pid; kill -KILL $(cat /proc/$pid/task/$pid/children) $pid",
    );
    await_gone(cluster, "killed");
}

#[test]
fn the_first_job_needs_no_set_up() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    assert_eq!(
        cluster.output("sbatch --wait --wrap 'echo hello'"),
        "Submitted batch job 1"
    );
    assert_eq!(cluster.read("slurm-1.out"), "hello");
}

#[test]
fn first_commands_at_once_start_one_controller() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    let ids = cluster
        .output("{ for _ in 1 2 3 4; do sbatch --parsable -H --wrap true & done; wait; } | sort");
    assert_eq!(ids, "1\n2\n3\n4");
    assert_eq!(cluster.output("squeue -h -S i -o %i"), ids);
}

#[test]
fn queue_and_history_survive_a_stop() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    assert_eq!(cluster.run("sbatch --wait --wrap 'exit 3'").status, 3);
    let held = cluster.submit("-H -o out --wrap 'echo kept'");
    cluster.output("slalom stop");
    assert_eq!(
        cluster.output("sacct -XnP -j 1,2 -o JobID,State,ExitCode"),
        "1|FAILED|3:0\n2|PENDING|0:0"
    );
    cluster.output(&format!("scontrol release {held}"));
    cluster.await_state(&held, "COMPLETED");
    assert_eq!(cluster.read("out"), "kept");
}

#[test]
fn another_sites_names_are_dropped_with_a_note() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    cluster.write(
        "job.sh",
        "#!/bin/sh\n#SBATCH -p skylake -A marsh --qos=urgent\necho $SLURM_JOB_PARTITION\n",
    );
    let ran = cluster.run("sbatch --wait -o out job.sh");
    assert!(
        ran.status == 0
            && ran.stderr.starts_with("sbatch: hint: ")
            && ran.stderr.contains("skylake"),
        "{ran:?}"
    );
    assert_eq!(cluster.read("out"), "local");
}

#[test]
fn a_job_finds_its_cluster_without_the_users_variables() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    cluster.output("sbatch --wait -o out --wrap 'env -u HOME -u XDG_STATE_HOME squeue -h -o %i'");
    assert_eq!(cluster.read("out"), "1");
}
