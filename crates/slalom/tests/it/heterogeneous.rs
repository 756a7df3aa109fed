//! Jobs of several components, and steps that span them.

use crate::harness::Cluster;

#[test]
fn components_start_together_outlast_a_restart_and_are_cancelled() {
    let mut cluster = Cluster::start();
    let in_the_way = cluster.submit("-w n2 --exclusive --wrap 'sleep 600'");
    let script = "#!/bin/sh\n#SBATCH -w n1 -J pair -t 9 -c2\n#SBATCH packjob\n#SBATCH -w n2 -n2\n#SBATCH hetjob\n\
                  echo $SLURM_HET_SIZE $SLURM_JOB_ID_HET_GROUP_1 $SLURM_JOB_NODELIST_HET_GROUP_1\n\
                  srun -l --het-group=0,1 sh -c 'echo $SLURM_JOB_ID; until [ -e go ]; do sleep 0.05; done; echo on'\n\
                  sleep 600\n";
    cluster.write("job.sh", script);
    assert_eq!(cluster.submit("-o out : : -t 7 job.sh"), "2");
    let listed = cluster.output("squeue -h -j 2 -S i -o '%i %T %j %l %C'");
    assert_eq!(
        listed,
        "2+0 PENDING pair 9:00 2\n2+1 PENDING pair 9:00 2\n2+2 PENDING pair 7:00 1"
    );
    let alone = cluster.run("scancel 2+1");
    assert!(
        alone.status != 0 && alone.stderr.contains("individual component"),
        "{alone:?}"
    );

    cluster.output(&format!("scancel {in_the_way}"));
    cluster.await_output("sort out", "0: 2\n1: 2\n2: 2\n3 3 n2");
    cluster.kill_daemon(0);
    cluster.start_daemon("slurmctld -D");
    cluster.write("go", "");
    cluster.await_output("grep -c on out", "3");
    cluster.await_output(
        "sacct -nP -j 2.0 -o jobid,state",
        "2+0.0|COMPLETED\n2+1.0|COMPLETED",
    );
    assert_eq!(
        ["HetJobId", "HetJobOffset", "HetJobIdSet"].map(|key| cluster.field("2+1", key)),
        ["2", "1", "2-4"]
    );

    cluster.output("scancel 2+1");
    cluster.await_output("squeue -h -S i -o %i", "2+0\n2+2");
    cluster.output("scancel 2");
    cluster.await_output("squeue -h", "");
    let listed = |options: &str| cluster.output(&format!("sacct -nPX -o jobid {options} | xargs"));
    assert_eq!(listed("-j 2"), "2+0 2+1 2+2");
    assert_eq!(listed("-j 2+1"), "2+1");
    assert_eq!(listed("-j 2,4 --whole-hetjob=no"), "2+0 2+2");
    assert_eq!(listed("-j 3 --whole-hetjob"), "2+0 2+1 2+2");
}

#[test]
fn the_parts_of_a_step_are_one_world_even_on_one_node() {
    let cluster = Cluster::start();
    cluster.write(
        "task",
        "#!/bin/sh\necho $1 $SLURM_PROCID/$SLURM_NTASKS $SLURM_NODEID.$SLURM_LOCALID $(cat)\n",
    );
    let ran =
        cluster.output("echo in | srun -Q -w n1 : -w n2 ./task a : -l -w n1 -n2 ./task b | sort");
    assert_eq!(
        ran,
        "0: a 0/4 0.0 in\n1: a 1/4 1.0 in\n2: b 2/4 0.1 in\n3: b 3/4 0.2 in"
    );
    assert_eq!(
        cluster.run("srun -K sleep 600 : sh -c 'exit 5'").status,
        128 + 15
    );
    cluster.output("srun -o first echo a : -o second echo b");
    assert_eq!([cluster.read("first"), cluster.read("second")], ["a", "b"]);
    let ran = cluster
        .output("salloc -Q -N2 srun -l printenv SLURMD_NODENAME : printenv SLURMD_NODENAME | sort");
    assert_eq!(ran, "0: n1\n1: n2");
    cluster.output("salloc -Q -w n1 : -w n2 : -w n1 sbcast -f task copy");
    assert_eq!(cluster.read("copy"), cluster.read("task"));
    cluster.await_output("squeue -h", "");
}

#[test]
fn what_cannot_run_is_refused_with_its_cause() {
    let cluster = Cluster::start();
    for (line, cause) in [
        ("sbatch -n1 : --mem=1T --wrap true", "hint: component 1: "),
        (
            "sbatch -w n1 -c3 : -w n1 -c3 --wrap true",
            "cannot hold them all at once",
        ),
        (
            "sbatch -a 1-2 : --wrap true",
            "Invalid job array specification",
        ),
        ("sbatch $(yes : | head -128) --wrap true", "the most is 128"),
        ("srun true :", "No command given"),
        ("srun --het-group=x true", "Invalid --het-group value: x"),
        (
            "salloc : srun --het-group=0-4000000000 true",
            "highest hetjob index (4000000000 > 1)",
        ),
        ("salloc : srun true : true : true", "has maximum value of 1"),
        (
            "salloc : srun --het-group=1 true : true",
            "Duplicate het groups",
        ),
        ("salloc -n2 -N1 srun true : true", "nodes of its own"),
    ] {
        let ran = cluster.run(line);
        assert!(
            ran.status == 1 && ran.stderr.contains(cause),
            "{line}: {ran:?}"
        );
    }
    cluster.await_output("squeue -h", "");
}
