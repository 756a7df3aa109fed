//! `slalom simulate` as a command. The simulator's own tests are in its crate.

use std::process::Command;

use serde_json::Value;

const CLUSTER: &str = "ClusterName=lab\nSlurmctldHost=head\nNodeName=n[1-2] CPUs=4 RealMemory=1000\n\
    PartitionName=all Nodes=ALL Default=YES\nAccountingStorageEnforce=associations\nPriorityType=priority/multifactor\n";

/// One user fills the machine for five hours, and another comes with one short job.
const JOBS: &str = "User|Account|Submit|ElapsedRaw|NCPUS|Timelimit\n\
    ann|big|0|3600|8|01:00:00\nann|big|1|3600|8|01:00:00\nann|big|2|3600|8|01:00:00\n\
    ann|big|3|3600|8|01:00:00\nann|big|4|3600|8|01:00:00\nbob|small|5|60|8|01:00:00\n";

#[test]
fn two_configurations_are_compared_on_one_trace() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("now.conf", CLUSTER);
    write(
        "fair.conf",
        &format!("{CLUSTER}PriorityWeightFairshare=10000\n"),
    );
    write("jobs.txt", JOBS);
    let arguments =
        "simulate --json --conf now.conf --conf fair.conf --html report.html jobs.txt".split(' ');
    let output = Command::new(env!("CARGO_BIN_EXE_slalom"))
        .args(arguments)
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    let results: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    let slowdowns: Vec<_> = results
        .iter()
        .map(|result| result["mean_bounded_slowdown"].as_f64().unwrap().round())
        .collect();
    assert_eq!(slowdowns, [53.0, 13.0]);
    assert!(
        std::fs::read_to_string(folder.path().join("report.html"))
            .unwrap()
            .contains("slurm on fair.conf")
    );
}
