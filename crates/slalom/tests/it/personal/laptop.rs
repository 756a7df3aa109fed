//! A machine that changes its name, and that sleeps.

use super::{DAEMON, FOLDER, UNTIL_GO, await_gone, kill_daemon_for_good, start_lasting_job};
use crate::harness::Cluster;

/// All its commands, and so its daemon, run under laptop.c. It is called alpha.
pub(super) fn laptop() -> Option<Cluster> {
    let cluster = Cluster::personal()?;
    cluster.write("laptop.c", include_str!("laptop.c"));
    cluster.output(
        r#"cc -shared -fPIC -DFOLDER="\"$PWD\"" -o laptop.so laptop.c && printf alpha > host-name"#,
    );
    // The harness runs each line with the first bash on its PATH.
    let library = cluster.path("laptop.so");
    cluster.write(
        "../bin/bash",
        &format!(
            "#!/bin/sh\nLD_PRELOAD={} exec /bin/bash \"$@\"\n",
            library.display()
        ),
    );
    Some(cluster)
}

#[test]
fn a_renamed_host_keeps_its_daemon_its_queue_and_its_running_job() {
    let Some(cluster) = laptop() else { return };
    let running = start_lasting_job(&cluster);
    let held = cluster.submit("--hold -w alpha --wrap true");
    let daemon = cluster.output(DAEMON);
    cluster.output("printf beta > host-name");
    assert_eq!(cluster.output("squeue -h -S i -o %i"), "1\n2");
    assert_eq!(cluster.output(DAEMON), daemon);

    cluster.output("slalom stop");
    assert_eq!(
        cluster.output(&format!("squeue -h -j {running} -w localhost -o '%T %N'")),
        "RUNNING alpha"
    );
    cluster.output("touch go");
    cluster.await_state(&running, "FAILED");
    cluster.output(&format!("slalom stop; scontrol release {held}"));
    cluster.await_state(&held, "COMPLETED");
    assert_eq!(cluster.read("ran"), "0");

    // Now nothing refers to the old name.
    cluster.output("slalom stop");
    assert_eq!(
        cluster.output("srun printenv SLURM_JOB_ID SLURMD_NODENAME; ls ~/state/slalom"),
        "3\nbeta\nalpha"
    );
}

#[test]
fn the_first_command_notes_whose_a_folder_of_the_first_release_is() {
    let Some(cluster) = laptop() else { return };
    let running = start_lasting_job(&cluster);
    cluster.output(&format!(
        "rm {FOLDER}/machine; squeue; printf beta > host-name"
    ));
    assert_eq!(
        cluster.output("squeue -h -o %i; ls ~/state/slalom"),
        format!("{running}\nalpha")
    );
}

#[test]
fn a_folder_that_is_deleted_after_a_rename_leaves_no_cluster_behind() {
    let Some(cluster) = laptop() else { return };
    cluster.submit(&format!("--wrap 'echo $$ > job; {UNTIL_GO}'"));
    cluster.await_success("test -s job");
    cluster.output(&format!(
        "{DAEMON} > first; printf beta > host-name; rm -r ~/state"
    ));
    assert_eq!(
        cluster.output("srun printenv SLURMD_NODENAME; ! test -e /proc/$(cat job)"),
        "beta"
    );
    await_gone(&cluster, "first");
}

#[test]
fn another_machines_folder_in_the_same_home_is_left_alone() {
    let Some(cluster) = laptop() else { return };
    cluster.submit(&format!("--hold --wrap '{UNTIL_GO}'"));
    cluster.output("slalom stop");
    cluster.output(&format!(
        "printf 'machine=%032d\\nboot=other\\nnamespace=1\\ninit=1\\nhost=alpha\\n' 1 > {FOLDER}/machine"
    ));
    cluster.output("printf beta > host-name");
    assert_eq!(
        cluster.output("squeue -h; ls ~/state/slalom"),
        "alpha\nbeta"
    );
}

#[test]
fn a_sleep_counts_as_a_suspension_of_jobs_and_steps_even_if_no_daemon_sees_it() {
    for has_daemon in [true, false] {
        let Some(cluster) = laptop() else { return };
        let job = cluster.submit(&format!(
            "-t 120 --wrap 'srun -t 60 sh -c \"touch started; {UNTIL_GO}\"'"
        ));
        cluster.await_success("test -e started");
        if !has_daemon {
            kill_daemon_for_good(&cluster);
        }
        cluster.output("touch slept");
        assert_eq!(
            cluster
                .output("squeue -h -o '%T %L' | cut -d: -f1")
                .replace("RUNNING 2", "RUNNING 1"),
            "RUNNING 1"
        );
        cluster.output("touch go");
        cluster.await_state(&job, "COMPLETED");
        let hours = cluster
            .output("sacct -nP -j 1 -o State,Suspended,Elapsed | sed -E 's/:[0-9:]+//g' | sort -u");
        // The total is rounded down to a second.
        assert_eq!(hours.replace("|07|", "|08|"), "COMPLETED|08|00");
    }
}
