//! What squeue, sinfo and `scontrol show` do beyond the conformance cases.

use crate::harness::Cluster;

#[test]
fn an_empty_list_selects_nothing() {
    let cluster = Cluster::start();
    let job = cluster.submit("--hold --wrap true");
    assert_eq!(cluster.output("squeue -h -o %i -j"), job);
    assert_eq!(
        cluster.output(r#"for option in -j -n -u -p -t; do squeue -h -o %i $option ""; done"#),
        ""
    );
}

#[test]
fn a_missing_task_is_no_error_while_its_array_is_there() {
    let cluster = Cluster::start();
    let job = cluster.submit("--hold --array=1-3 --wrap true");
    assert_eq!(cluster.output(&format!("squeue -h -j {job}_9")), "");
    assert_eq!(
        cluster
            .run(&format!("scontrol show job {job}_9"))
            .stdout
            .trim(),
        format!("Job {job}_9 not found")
    );
    let unknown = cluster.run("squeue -h -j 999_1");
    assert_eq!(
        (unknown.status, unknown.stderr.trim()),
        (1, "slurm_load_jobs error: Invalid job id specified")
    );
}

#[test]
fn a_job_name_cannot_move_the_cursor_and_a_separator_passes() {
    let cluster = Cluster::start();
    let job = cluster.submit(r"--hold -J $'a\e[2J\nb' --wrap true");
    assert_eq!(
        cluster.output(r"squeue -h -O $'Name:\x1f,JobID:'"),
        format!("a\\u{{1b}}[2J\\nb\x1f{job}")
    );
    assert!(
        !cluster
            .output("scontrol -o show job")
            .contains(char::is_control)
    );
}

#[test]
fn each_task_of_a_large_array_is_listed_until_the_reader_goes() {
    let cluster = Cluster::with_settings("MaxArraySize=1000001\nMaxJobCount=2000000");
    let job = cluster.submit("--hold --array=1-1000000 --wrap true");
    let ran = cluster.run("squeue -h -r -o %i | head -2");
    assert_eq!(
        (ran.stdout.trim(), ran.stderr.as_str()),
        (format!("{job}_1\n{job}_2").as_str(), "")
    );
}

#[test]
fn priority_lists_a_waiting_job_in_each_of_its_partitions() {
    let cluster = Cluster::with_settings("PartitionName=a Nodes=n1\nPartitionName=b Nodes=n2");
    cluster.submit("--hold -p b,a --wrap true");
    assert_eq!(cluster.output("squeue -h -P -o %P"), "a\nb");
    assert_eq!(cluster.output("squeue -h -P -p b -o %P"), "b");
}

#[test]
fn host_lists_need_no_cluster() {
    let cluster = Cluster::without_daemons();
    cluster.write("names", "\u{feff}n2\r\n\r\nn1\r\n");
    assert_eq!(
        cluster.output("SLURM_CONF=/nowhere scontrol show hostlistsorted $PWD/names"),
        "n[1-2]"
    );
    assert_eq!(
        cluster.output("SLURM_CONF=/nowhere SLURM_JOB_NODELIST='n[1-2]' scontrol show hostnames"),
        "n1\nn2"
    );
    assert_eq!(
        cluster
            .run("scontrol show hostnames 'n[1-99999999999]'")
            .status,
        1
    );
}

#[test]
fn a_longest_time_limit_filters_only_beside_a_shortest_and_says_so() {
    let cluster = Cluster::start();
    for minutes in [5, 50] {
        cluster.submit(&format!("--hold -t {minutes} --wrap true"));
    }
    let listed = "sacct -nXP -j 1,2 -o JobID --timelimit-max=10";
    assert_eq!(cluster.output(&format!("{listed} --timelimit-min=1")), "1");
    let alone = cluster.output(&format!("{listed} 2>&1"));
    assert!(alone.starts_with("sacct: hint: --timelimit-max"), "{alone}");
    assert!(alone.ends_with("1\n2"), "{alone}");
}
