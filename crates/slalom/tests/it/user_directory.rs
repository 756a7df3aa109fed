//! Users whom only the controller's directory server knows, and what happens while that server
//! fails.

use crate::harness::{Cluster, as_nobody};

const AS_ADA: &str = "setpriv --reuid=4242 --regid=4242 --clear-groups ../slalom";
const ON_CONTROLLER: &str = "env LD_PRELOAD=$PWD/directory.so DIRECTORY=$PWD slurmctld -D";
/// The one that `with_directory` starts, after the first controller and the two agents.
const CONTROLLER: usize = 3;

/// The controller has the stand-in of directory.c, and the nodes do not. `None` unless the test can
/// act as ada.
fn with_directory(settings: &str) -> Option<Cluster> {
    let mut cluster = Cluster::with_settings(settings);
    as_nobody(&cluster)?;
    cluster.write("directory.c", include_str!("directory.c"));
    cluster.output("cc -shared -fPIC -o directory.so directory.c -ldl");
    cluster.kill_daemon(0);
    cluster.start_daemon(ON_CONTROLLER);
    cluster.await_output("sinfo -h -o %T", "idle");
    Some(cluster)
}

#[test]
fn a_job_has_the_groups_home_and_shell_that_the_controller_finds_at_its_launch() {
    let Some(cluster) = with_directory("") else {
        return;
    };
    cluster.output(&format!(
        "{AS_ADA} sbatch -W --export=NONE -o out --wrap 'echo $USER $HOME $SHELL $(id -G | wc -w)'"
    ));
    assert_eq!(cluster.read("out"), "ada /home/of-ada /bin/bash 300");
    assert_eq!(
        cluster.output(&format!("{AS_ADA} srun -N2 sh -c 'id -G | wc -w'")),
        "300\n300"
    );

    let held = cluster.output(&format!(
        "{AS_ADA} sbatch --parsable --hold -o later --wrap 'id -G'"
    ));
    cluster.output("touch promoted");
    cluster.await_success(&format!("{AS_ADA} srun id -G | grep -w 6000"));
    cluster.output(&format!("scontrol release {held}"));
    cluster.await_success("grep -w 6000 later");
}

#[test]
fn with_disable_send_gids_a_node_goes_by_its_own_directory() {
    let Some(cluster) = with_directory("LaunchParameters=disable_send_gids") else {
        return;
    };
    assert_eq!(cluster.output(&format!("{AS_ADA} srun id -G")), "4242");
}

#[test]
fn a_node_waits_for_its_own_directory_and_stays_in_service() {
    let Some(mut cluster) = with_directory("LaunchParameters=disable_send_gids") else {
        return;
    };
    cluster.kill_daemon(1);
    cluster.output("mkdir on_node; touch on_node/down");
    cluster.start_daemon("env LD_PRELOAD=$PWD/directory.so DIRECTORY=$PWD/on_node slurmd -D -N n1");
    let submit = |name: &str| {
        cluster.output(&format!(
            "{AS_ADA} sbatch --parsable -w n1 -o {name} --wrap 'id -G | wc -w'"
        ))
    };
    let [_, cancelled] = ["waits", "cancelled"].map(submit);
    cluster.await_output("grep -c 'waits for the user directory' ../daemons.log", "2");
    cluster.output(&format!("scancel {cancelled}"));
    cluster.await_state(&cancelled, "CANCELLED");

    cluster.output("rm on_node/down");
    cluster.await_output("cat waits", "300");
    cluster.await_output("sinfo -h -o %T", "idle");
    cluster.output("test ! -e cancelled");
}

#[test]
fn a_group_that_is_too_large_to_look_up_stops_no_job() {
    let Some(cluster) = with_directory("PartitionName=hers Nodes=n1 AllowGroups=team5299") else {
        return;
    };
    cluster.output(&format!("touch crowded; {AS_ADA} sbatch -H --wrap true"));
    assert_eq!(cluster.output("squeue -h -o %u"), "ada");
}

#[test]
fn only_the_groups_that_the_configuration_names_are_looked_up() {
    let partitions = "PartitionName=hers Nodes=n1 AllowGroups=team5299\nPartitionName=others Nodes=n1 AllowGroups=team5999";
    let Some(cluster) = with_directory(partitions) else {
        return;
    };
    cluster.output(&format!("{AS_ADA} sbatch -H -p hers --wrap true"));
    let refused = cluster.run(&format!("{AS_ADA} sbatch -H -p others --wrap true"));
    assert!(
        refused.stderr.contains("group not permitted"),
        "{refused:?}"
    );
    assert_eq!(cluster.output("sort asked | xargs"), "4242 5299 5999");
}

#[test]
fn an_error_of_the_directory_refuses_for_now_and_is_not_remembered() {
    let Some(cluster) = with_directory("MessageTimeout=1") else {
        return;
    };
    let refused = cluster.run(&format!("touch down; {AS_ADA} sbatch -H --wrap true"));
    assert!(
        refused.status == 1 && refused.stderr.contains("try again"),
        "{refused:?}"
    );
    let refused =
        cluster.run("scontrol create reservation StartTime=now Duration=1 Nodes=n1 Users=ada");
    assert!(refused.stderr.contains("try again"), "{refused:?}");
    cluster.output(&format!("rm down; {AS_ADA} sbatch -H --wrap true"));
    assert_eq!(cluster.output("squeue -h -o %u"), "ada");
}

#[test]
fn a_launch_waits_for_the_directory_unless_an_earlier_answer_is_known() {
    let Some(mut cluster) = with_directory("") else {
        return;
    };
    let submit = |name: &str| {
        cluster.output(&format!(
            "{AS_ADA} sbatch --parsable -H -o {name} --wrap 'id -G | wc -w'"
        ))
    };
    let [waits, cancelled] = ["waits", "cancelled"].map(submit);
    cluster.kill_daemon(CONTROLLER);
    cluster.output("touch down");
    cluster.start_daemon(ON_CONTROLLER);
    cluster.output(&format!("scontrol release {waits},{cancelled}"));
    cluster.await_success("grep 'wait to be launched' ../daemons.log");
    cluster.await_state(&cancelled, "RUNNING");
    // Other users' jobs go on, and one that waits can be cancelled.
    cluster.output(&format!("srun true; scancel {cancelled}"));
    cluster.await_state(&cancelled, "CANCELLED");
    cluster.output("test ! -e waits && rm down");
    cluster.await_output("cat waits", "300");
    cluster.output("test ! -e cancelled");

    // Each script starts well after the last answer has become too old to be used unasked.
    for trouble in ["down", "forgotten"] {
        cluster.output(&format!(
            "rm -f down; {AS_ADA} sbatch -W --begin=now+4 -o {trouble}.out --wrap 'id -G | wc -w' & \
             until [ \"$(squeue -h -t PD)\" ]; do sleep 0.02; done; touch {trouble}; wait $!"
        ));
        assert_eq!(cluster.read(&format!("{trouble}.out")), "300");
    }
}

#[test]
fn a_user_whose_entry_has_gone_never_goes_by_number_even_after_a_restart() {
    let Some(mut cluster) = with_directory("MessageTimeout=1") else {
        return;
    };
    let job = cluster.output(&format!(
        "{AS_ADA} sbatch --parsable -H -o out --wrap 'id -G | wc -w'"
    ));
    cluster.kill_daemon(CONTROLLER);
    cluster.output("touch forgotten");
    cluster.start_daemon(ON_CONTROLLER);
    cluster.await_output("sinfo -h -o %T", "idle");
    let refused = cluster.run(&format!("{AS_ADA} sbatch -H --wrap true"));
    assert!(
        refused.status == 1 && refused.stderr.contains("cannot look up ada"),
        "{refused:?}"
    );

    cluster.output(&format!("scontrol release {job}"));
    cluster.await_output("squeue -h -o %r", "launch failed requeued held");
    cluster.output(&format!(
        "test ! -e out && rm forgotten && scontrol release {job}"
    ));
    cluster.await_output("cat out", "300");
}
