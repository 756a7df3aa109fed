//! The controller's promises: what it has accepted is on disk, and only members are listened to.

use crate::harness::Cluster;

const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.05; done";

#[test]
fn jobs_and_waiting_commands_ride_out_a_crash() {
    let mut cluster = Cluster::start();
    let held = cluster.submit("--hold --wrap 'echo held >> ran'");
    let line = format!("sbatch --wait -J waited --wrap 'echo waited >> ran; {UNTIL_GO}; exit 7'");
    let mut waiting = cluster
        .command(&line)
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    cluster.await_success("test -s ran");
    cluster.kill_daemon(0);
    cluster.start_daemon("slurmctld -D");
    cluster.output(&format!("touch go; scontrol release {held}"));
    assert_eq!(waiting.wait().unwrap().code(), Some(7));
    cluster.await_state(&held, "COMPLETED");
    assert_eq!(cluster.read("ran"), "waited\nheld");
}

#[test]
fn a_full_disk_refuses_new_jobs_and_loses_no_old_ones() {
    let cluster = Cluster::start();
    let running = cluster.submit(&format!(
        "--wrap 'echo >> ran; {UNTIL_GO}; touch done; exit 3'"
    ));
    let held = cluster.submit("--hold --wrap true");
    cluster.await_success("test -e ran");
    cluster.output(&format!(
        "prlimit --pid {} --fsize=1:",
        cluster.daemon_pid(0)
    ));

    let refused = cluster.run("sbatch -J refused --wrap 'touch refused'");
    assert_eq!((refused.status, refused.stdout.as_str()), (1, ""));
    assert!(
        refused.stderr.contains("hint: the controller cannot save"),
        "{refused:?}"
    );
    cluster.output("touch go");
    cluster.await_success("test -e done");
    assert_eq!(
        cluster.output("squeue -h -S i -o %i"),
        format!("{running}\n{held}")
    );

    cluster.output(&format!(
        "prlimit --pid {} --fsize=unlimited:",
        cluster.daemon_pid(0)
    ));
    cluster.await_state(&running, "FAILED");
    cluster.output("sbatch --wait -J later --wrap true");
    assert_eq!(
        cluster.output("sacct -nPX -j 1,2,3 -o JobName,ExitCode"),
        "wrap|3:0\nwrap|0:0\nlater|0:0"
    );
    assert_eq!(cluster.output("wc -l < ran; test ! -e refused"), "1");
}

#[test]
fn a_second_controller_is_refused_and_the_store_is_private() {
    let cluster = Cluster::start();
    let second = cluster.run("slurmctld -D");
    assert!(
        second.status == 1 && second.stderr.contains("another controller is using"),
        "{second:?}"
    );
    assert_eq!(
        cluster.output("stat -c %a ../state/slalom.* | sort -u"),
        "600"
    );
}

#[test]
fn a_configuration_that_cannot_be_used_leaves_the_old_one_in_force() {
    let cluster = Cluster::start();
    let refused = cluster.run("echo NodeName=n3 CPUs=many >> $SLURM_CONF; scontrol reconfigure");
    assert!(
        refused.status == 1 && refused.stderr.contains("CPUs"),
        "{refused:?}"
    );
    cluster.output("sbatch --wait --wrap true");
}

/// An agent for n1 as on another host: with its own spool, and no sight of the state folder.
fn impostor(join_file: &str) -> String {
    format!(
        "mkdir -p other; sed -e 's|/state$|/nowhere|; s|/spool/|/other-spool/|' $SLURM_CONF > other/slurm.conf; \
         {join_file} > other/slalom.join; exec slurmd -D -f other/slurm.conf -N n1 2> other/log"
    )
}

/// n1 is a compute node like those of a real cluster: not on the controller's host.
fn with_distant_node() -> Cluster {
    let cluster = Cluster::start();
    cluster
        .output("sed -i '/^NodeName=n1/s/$/ NodeHostname=far/' $SLURM_CONF; scontrol reconfigure");
    cluster
}

#[test]
fn a_name_cannot_be_taken_from_a_connected_agent_unless_it_is_revoked() {
    let mut cluster = with_distant_node();
    cluster.start_daemon(&format!("bash -c \"{}\"", impostor("slalom join-file")));
    cluster.await_success("grep 'another agent is connected as n1' other/log");
    cluster.output("slalom revoke n1");
    cluster.await_success("grep revoked ../daemons.log");
    assert_eq!(
        cluster.output("sbatch -Q --wait -w n1 --wrap true; ls ../other-spool"),
        "n1"
    );
}

#[test]
fn a_restart_of_the_controller_does_not_hand_a_live_nodes_name_to_another() {
    let mut cluster = with_distant_node();
    cluster.start_daemon(&format!("bash -c \"{}\"", impostor("slalom join-file")));
    cluster.await_success("grep 'another agent is connected as n1' other/log");
    cluster.output(&format!("kill -STOP {}", cluster.daemon_pid(1)));
    cluster.kill_daemon(0);
    cluster.start_daemon("slurmctld -D");
    cluster.await_success("grep 'waits a moment' other/log");
    cluster.output(&format!("kill -CONT {}", cluster.daemon_pid(1)));
    cluster.output("sbatch -Q --wait -w n1 --wrap true; ! grep 'joined again' ../daemons.log");
}

#[test]
fn a_node_that_has_lost_its_disk_joins_again_and_its_jobs_have_failed() {
    let mut cluster = with_distant_node();
    let job = cluster.submit(&format!(
        "-w n1 --no-requeue --wrap 'touch ran; {UNTIL_GO}; touch over'"
    ));
    cluster.await_success("test -e ran");
    cluster.kill_daemon(1);
    cluster.start_daemon(&format!("bash -c \"{}\"", impostor("slalom join-file")));
    cluster.await_state(&job, "NODE_FAIL");
    cluster.output("touch go; sbatch -Q --wait -w n1 --wrap true");
    cluster.await_success("test -e over");
    // The earlier certificate is of no use any more.
    cluster.start_daemon("slurmd -D -N n1");
    cluster.await_success("grep 'revoked or replaced' ../daemons.log");
}

#[test]
fn a_wrong_token_gets_no_certificate() {
    let mut cluster = Cluster::start();
    cluster.output("slalom revoke n1");
    let line = impostor("slalom join-file | sed 's/ ../ 0000/'");
    cluster.start_daemon(&format!("bash -c \"{line}\""));
    cluster.await_success("grep 'join file is not this cluster' other/log");
    assert_eq!(cluster.output("sinfo -h -n n1 -o %T"), "idle*");
}

#[test]
fn a_rotated_log_is_opened_anew_on_sigusr2() {
    let cluster = Cluster::with_settings("SlurmctldLogFile={root}/work/log");
    cluster.output(&format!(
        "mv log log.1; kill -USR2 {}",
        cluster.daemon_pid(0)
    ));
    cluster.await_success("test -e log");
    cluster.output("scontrol update NodeName=n1 State=DRAIN Reason=fan");
    cluster.await_success("grep fan log");
}
