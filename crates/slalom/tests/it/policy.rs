//! Reservations, preemption and switches, beyond the conformance cases.

use crate::harness::Cluster;

#[test]
fn a_reservation_and_a_nodes_weight_outlive_a_killed_controller() {
    let mut cluster = Cluster::start();
    let create = "scontrol create reservation StartTime=now Duration=1:00:00";
    let made = cluster.output(&format!(
        "{create} Nodes=n2 CoreCnt=3 Groups=$(id -g) Flags=daily,purge_comp=30"
    ));
    let name = made
        .strip_prefix("Reservation created: ")
        .unwrap()
        .to_owned();
    cluster.output(&format!(
        "scontrol update res={name} Duration+=30 Flags-=daily; scontrol update node=n1 Weight=7"
    ));
    let refused = cluster.run(&format!("{create} Nodes=n1 Users=no-such-user"));
    assert!(
        refused
            .stderr
            .ends_with("Error creating the reservation: Invalid user id\n"),
        "{refused:?}"
    );
    cluster.kill_daemon(0);
    cluster.start_daemon("slurmctld -D");
    cluster.await_output("sinfo -h -N -o '%w %T'", "7 idle\n1 idle");
    let shown = cluster.output("scontrol -o show reservation");
    for part in [
        "Duration=01:30:00",
        "CoreCnt=3",
        "Flags=SPEC_NODES,PURGE_COMP=00:30:00",
        "CoreIDs=0-2",
    ] {
        assert!(shown.contains(part), "{shown}");
    }
    assert!(
        cluster
            .output("scontrol --json show reservation")
            .contains(r#""core_count": 3"#)
    );
    assert_eq!(
        cluster.output(&format!(
            "srun --reservation={name} -c3 -t5 printenv SLURMD_NODENAME"
        )),
        "n2"
    );
}

#[test]
fn tres_stands_for_cores_and_licenses_which_are_shown_as_they_were_typed() {
    let cluster = Cluster::with_settings("Licenses=solver:2,viewer");
    let create = "scontrol create reservation StartTime=now Duration=10 Users=$(id -un)";
    cluster.output(&format!(
        "{create} Nodes=n[1-2] TRES=cpu=2,1,License/solver=2"
    ));
    let shown = cluster.output("scontrol -o show reservation");
    assert!(
        shown.contains("CoreCnt=3 ") && shown.contains("Licenses=solver:2 "),
        "{shown}"
    );
    assert!(
        cluster
            .run(&format!("{create} TRES=mem=4G"))
            .stderr
            .contains("Invalid TRES mem=4G")
    );
    let job = cluster.submit("-H -L viewer,solver:1 --wrap true");
    assert_eq!(cluster.field(&job, "Licenses"), "viewer,solver:1");
}

#[test]
fn a_victims_tasks_are_warned_and_it_is_told_for_whom_it_made_way() {
    let cluster = Cluster::with_settings(
        "PreemptType=preempt/partition_prio\nPreemptMode=CANCEL\n\
         PartitionName=low Nodes=n1 GraceTime=600\nPartitionName=urgent Nodes=n1 PriorityTier=2",
    );
    cluster.write(
        "task",
        "trap 'echo saved > saved; exit' TERM; touch started; sleep 600 & wait",
    );
    let low = cluster.submit("-p low -c4 --wrap 'srun bash task'");
    cluster.await_success("test -e started");
    let urgent = cluster.submit("-p urgent --wrap true");
    cluster.await_state(&urgent, "COMPLETED");
    assert_eq!(
        [cluster.field(&low, "JobState"), cluster.read("saved")],
        ["PREEMPTED", "saved"]
    );
    assert!(
        cluster
            .output(&format!("slalom why {low}"))
            .contains(&format!("It made way for job {urgent}."))
    );
}

#[test]
fn a_task_is_told_the_switches_above_its_node() {
    let cluster = Cluster::with_settings("TopologyPlugin=topology/tree");
    cluster.write(
        "../topology.conf",
        "SwitchName=leaf Nodes=n[1-2]\nSwitchName=top Switches=leaf\n",
    );
    cluster.output("scontrol reconfigure");
    let address =
        cluster.output("srun -w n2 printenv SLURM_TOPOLOGY_ADDR SLURM_TOPOLOGY_ADDR_PATTERN");
    assert_eq!(address, "top.leaf.n2\nswitch.switch.node");
}
