//! What sbatch does beyond the conformance cases: precedence of options, hints, limits and mail.

use crate::harness::{Cluster, Ran};

/// Each has sbatch's exit status and the end of its last line.
#[rustfmt::skip]
const WRONG_DIRECTIVES: &[(&str, i32, &str)] = &[
    ("-N 3-2", 255, "error: Maximum node count 2 is less than minimum node count 3"),
    ("--nodes=two", 255, "error: \"two\" is not a valid node count"),
    ("-n 99999999999", 1, "error: Invalid numeric value \"99999999999\" for --ntasks."),
    ("--nice=9999999999", 255, "error: Invalid --nice value, out of range (+/- 2147483645)"),
    ("--open-mode=sideways", 255, "error: Invalid --open-mode specification"),
    ("-m block:sideways", 255, "error: Invalid --distribution specification"),
    ("--mem-bind=map_mem:x", 255, "error: Failed to validate number: x"),
    ("--gpu-bind=single:0", 255, "error: Invalid --gpu-bind argument: single:0"),
    ("--propagate=PATIENCE", 1, "error: --propagate=PATIENCE is not valid."),
    ("--array=1-LAST", 1, "error: Batch job submission failed: Invalid job array specification"),
    ("-w n[1-99999999999]", 1, "error: Batch job submission failed: Invalid node name specified"),
    ("-F /dev/zero", 255, "error: Invalid --nodefile node file"),
    ("--gpus=-1", 1, "error: Invalid generic resource (gres) specification"),
    ("--mem-per-gpu=1G", 1, "error: Invalid generic resource (gres) specification"),
    ("--container=/bundle", 1, "error: --container is not supported"),
    ("hetjob too", 255, "error: Invalid directive found in batch script: too"),
    ("--time = 5", 255, "error: Invalid directive found in batch script: 5"),
    ("-J \"open", 1, "fatal: job.sh: line 2: Unmatched `\"` in [ -J \"open]"),
];

/// Writes a script that starts with `header`, and runs `command` on it.
fn with_header(cluster: &Cluster, header: &str, command: &str) -> Ran {
    cluster.write("job.sh", &format!("#!/bin/sh\n{header}\ntrue\n"));
    cluster.run(&format!("{command} job.sh"))
}

#[test]
fn a_wrong_header_gets_slurms_line_after_a_hint_with_the_line_number() {
    let cluster = Cluster::without_daemons();
    for &(directive, status, last_line) in WRONG_DIRECTIVES {
        let ran = with_header(&cluster, &format!("#SBATCH {directive}"), "slalom check");
        assert_eq!(ran.status, status, "{directive}: {ran:?}");
        assert!(
            ran.stderr
                .lines()
                .next()
                .unwrap()
                .contains(": hint: line 2: "),
            "{directive}: {ran:?}"
        );
        assert!(
            ran.stderr.trim_end().ends_with(last_line),
            "{directive}: {ran:?}"
        );
    }
}

#[test]
fn a_doubtful_header_is_accepted_with_a_hint() {
    let cluster = Cluster::without_daemons();
    for header in [
        "  #SBATCH -t 5",
        "#sbatch -t 5",
        "#SBATCH --profile=all",
        "#SBATCH -J “quoted”",
        "#SBATCH -o ~/log",
        "#SBATCH --hint=nomultithread --threads-per-core=2",
        "#SBATCH -N 2 -n 8 --ntasks-per-node=2",
        "#SBATCH --mail-type=END,ABORT",
        "#PBS -l place=scatter",
    ] {
        let ran = with_header(&cluster, header, "slalom check");
        assert!(
            ran.status == 0 && ran.stderr.contains(": hint: line 2"),
            "{header}: {ran:?}"
        );
    }
    assert_eq!(
        with_header(
            &cluster,
            "##SBATCH -t x\n# SBATCH -t x\n#SBATCH -J 'US$'",
            "slalom check"
        )
        .stderr,
        ""
    );
}

#[test]
fn the_command_line_and_variables_replace_conflicting_or_invalid_directives() {
    let cluster = Cluster::start();
    let header =
        "#SBATCH -H --mem-per-cpu=200 -G 1 --cpus-per-gpu=2 --array=1-LAST -d afterok:$FIRST";
    let job = with_header(
        &cluster,
        header,
        "sbatch --parsable --mem=300 -c 3 --array= -d singleton",
    )
    .stdout;
    assert_eq!(
        [
            cluster.field(job.trim(), "MinMemoryNode"),
            cluster.field(job.trim(), "CPUs/Task")
        ],
        ["300M", "3"]
    );
    let job = with_header(
        &cluster,
        "#SBATCH -H --mem=300",
        "SBATCH_MEM_PER_CPU=50 sbatch --parsable",
    )
    .stdout;
    assert_eq!(cluster.field(job.trim(), "MinMemoryCPU"), "50M");
}

#[test]
fn pbs_lines_count_unless_overridden_or_ignored() {
    let cluster = Cluster::start();
    let header = "#SBATCH -H -t 7\n#PBS -N ported -l nodes=2:ppn=3,walltime=1:00:00";
    let describe = |command| {
        let job = with_header(&cluster, header, command).stdout;
        cluster.output(&format!("squeue -h -o '%j %C %l' -j {job}"))
    };
    assert_eq!(describe("sbatch --parsable"), "ported 6 7:00");
    assert_eq!(describe("sbatch --parsable --ignore-pbs"), "job.sh 1 7:00");
}

#[test]
fn a_job_takes_no_more_nodes_than_it_has_tasks() {
    let cluster = Cluster::start();
    for nodes in ["-N 2", "-w n1,n2"] {
        let ran = cluster.run(&format!(
            "sbatch --wait -o out -n 1 {nodes} --wrap 'echo $SLURM_JOB_NUM_NODES'"
        ));
        assert_eq!(
            ran.stderr,
            "sbatch: warning: can't run 1 processes on 2 nodes, setting nnodes to 1\n"
        );
        assert_eq!(cluster.read("out"), "1");
    }
}

#[test]
fn mail_goes_out_for_the_events_of_every_mail_type_line() {
    let cluster = Cluster::start();
    let header = "#SBATCH -J letter --mail-user=ann@example.org\n#SBATCH --mail-type=BEGIN\n#SBATCH --mail-type=END";
    assert_eq!(with_header(&cluster, header, "sbatch --wait").status, 0);
    cluster.await_output("grep -c 'Name=letter.*ann@example.org' mailbox", "2");
    assert_eq!(
        cluster.output("grep -oE 'Began|Ended' mailbox | sort"),
        "Began\nEnded"
    );
}

#[test]
fn a_script_past_the_limit_is_refused_and_leaves_no_job() {
    let cluster = Cluster::start();
    for line in [
        "{ echo '#!/bin/sh'; yes; } | sbatch",
        "{ echo '#!/bin/sh'; yes | head -c 5000000; } | sbatch",
    ] {
        let ran = cluster.run(line);
        assert!(
            ran.status == 1 && ran.stderr.contains("hint: ") && ran.stderr.contains("too long"),
            "{ran:?}"
        );
    }
    assert_eq!(cluster.output("squeue -h -t all"), "");
}

#[test]
fn waiting_gives_the_highest_exit_code_and_one_for_a_signal() {
    let cluster = Cluster::start();
    assert_eq!(
        cluster
            .run("sbatch --wait -a 2,9,4 --wrap 'exit $SLURM_ARRAY_TASK_ID'")
            .status,
        9
    );
    assert_eq!(
        cluster.run("sbatch --wait --wrap 'kill -KILL $$'").status,
        1
    );
    assert_eq!(
        cluster
            .run("SLURM_EXIT_ERROR=63 sbatch --wait --wrap 'exit 3'")
            .status,
        3
    );
    assert_eq!(
        cluster
            .run("SLURM_EXIT_ERROR=63 sbatch -p nowhere --wrap true")
            .status,
        63
    );
}

#[test]
fn limits_and_variables_reach_the_job_as_chosen() {
    let cluster = Cluster::start();
    let job = |before: &str, options: &str, body: &str| {
        cluster.output(&format!(
            "{before} sbatch -Q --wait -o out {options} --wrap '{body}' && cat out"
        ))
    };
    assert_eq!(
        job("ulimit -Sn 321;", "--propagate=NOFILE", "ulimit -Sn"),
        "321"
    );
    assert_ne!(
        job("ulimit -Sn 321;", "--propagate=NONE", "ulimit -Sn"),
        "321"
    );
    assert_eq!(
        job("", r"--export-file=7 7< <(printf 'A=1\0B=2')", "echo $A$B"),
        "12"
    );
    assert_eq!(
        job(
            "A=1 B=2",
            "--export=A --get-user-env=L",
            "echo $A$B $SLURM_EXPORT_ENV"
        ),
        "1 A"
    );
}

#[test]
fn naming_the_cluster_puts_it_in_the_reply() {
    let cluster = Cluster::start();
    assert_eq!(
        cluster.output("sbatch -H -M test --wrap true"),
        "Submitted batch job 1 on cluster test"
    );
    assert_eq!(cluster.submit("-H --wrap true -M test"), "2;test");
    assert_eq!(cluster.run("sbatch -M elsewhere --wrap true").status, 1);
}

#[test]
fn a_script_is_found_in_the_jobs_folder_and_on_the_path() {
    let cluster = Cluster::start();
    cluster.output("mkdir tools && printf '#!/bin/sh\\ntrue\\n' > tools/job.sh");
    for line in [
        "sbatch --parsable -H -D tools job.sh",
        "PATH=$PATH:$PWD/tools sbatch --parsable -H job.sh",
    ] {
        assert!(
            cluster
                .field(&cluster.output(line), "Command")
                .ends_with("/work/tools/job.sh")
        );
    }
}
