//! What slurm.conf says about starting tasks, and what srun tells of it.

use crate::harness::{Cluster, as_nobody};

/// An srun whose rank 0 ends at once with this status, and whose rank 1 ends when the shell
/// condition holds.
fn two_tasks(options: &str, status: u8, condition: &str) -> String {
    format!(
        "srun -n2 {options} sh -c 'test $SLURM_PROCID = 0 && exit {status}; until {condition}; do sleep 0.02; done'"
    )
}

#[test]
fn kill_on_bad_exit_is_sruns_default_until_it_says_otherwise() {
    let cluster = Cluster::with_settings("KillOnBadExit=1");
    assert_eq!(cluster.run(&two_tasks("", 3, "false")).status, 143);
    let spared = two_tasks("-K0", 3, "grep -q \"task 0\" errors");
    assert_eq!(cluster.run(&format!("{spared} 2> errors")).status, 3);
}

#[test]
fn wait_time_is_sruns_default() {
    let ran = Cluster::with_settings("WaitTime=1").run(&two_tasks("", 0, "false"));
    assert!(
        ran.status == 143 && ran.stderr.starts_with("srun: First task exited 1s ago"),
        "{ran:?}"
    );
}

#[test]
fn a_node_takes_no_more_tasks_of_a_step_than_the_site_allows() {
    let cluster = Cluster::with_settings("MaxTasksPerNode=3");
    assert_eq!(
        cluster.output("salloc -Q -n8 srun -n6 printenv SLURM_STEP_TASKS_PER_NODE | uniq"),
        "3(x2)"
    );
    let errors = cluster.run("srun -N1 -n4 true").stderr;
    assert!(
        errors.contains("MaxTasksPerNode is 3")
            && errors.contains("Task count specification invalid"),
        "{errors}"
    );
}

#[test]
fn tasks_get_their_submitters_niceness_only_if_the_site_says_so() {
    let line = "echo $(nice -n 19 srun sh -c 'nice; echo $SLURM_PRIO_PROCESS')";
    let cluster = Cluster::with_settings("PropagatePrioProcess=1");
    assert_eq!(cluster.output(line), "19 19");
    assert_eq!(
        cluster.output("nice -n 19 sbatch --wait -o out --wrap nice > /dev/null; cat out"),
        "19"
    );
    assert_eq!(
        Cluster::start().output(line),
        format!("{} 19", cluster.output("nice"))
    );
}

#[test]
fn address_space_follows_the_steps_memory() {
    let cluster = Cluster::with_settings("VSizeFactor=110");
    assert_eq!(
        cluster.output("srun --mem=1000 sh -c 'ulimit -v'"),
        "1126400"
    );
    assert_eq!(
        cluster.output("salloc -Q --mem=1000 srun --mem=100 sh -c 'ulimit -v'"),
        "112640"
    );
}

#[test]
fn a_job_outlasts_its_salloc_by_the_inactive_limit() {
    let mut cluster = Cluster::with_settings("InactiveLimit=1");
    let line = "exec salloc -Q sh -c 'touch up; until [ -e go ]; do sleep 0.02; done'";
    let mut salloc = cluster.command(line).spawn().unwrap();
    cluster.await_success("test -e up");
    cluster.kill_controller();
    salloc.kill().unwrap();
    salloc.wait().unwrap();
    cluster.output("touch go");
    cluster.start_daemon("slurmctld -D");
    cluster.await_state("1", "CANCELLED");
}

#[test]
fn sallocs_shell_is_a_step_that_leaves_the_whole_job_to_others() {
    let cluster = Cluster::with_settings("LaunchParameters=use_interactive_step");
    cluster.write(
        "typed",
        "echo $SLURMD_NODENAME $SLURM_NTASKS $SLURM_CPUS_ON_NODE $SLURM_STEP_ID ${PMI_RANK-none}\n\
         srun -I -i none printenv SLURM_STEP_ID | xargs\n\
         srun --interactive -i none true\n\
         exit 7\n",
    );
    let ran = cluster.run("SHELL=/bin/sh salloc -Q -n8 < typed");
    assert_eq!(
        (ran.status, ran.stdout.trim_end()),
        (7, "n1 8 4 4294967290 none\n0 0 0 0 0 0 0 0"),
        "{ran:?}"
    );
    assert!(
        ran.stderr.contains("a job has one interactive step"),
        "{ran:?}"
    );
    cluster.await_output(
        "sacct -nP -j1 -o JobID,ExitCode | xargs",
        "1|7:0 1.interactive|7:0 1.0|0:0",
    );
    assert_eq!(
        cluster.output("salloc -Q sh -c 'echo ${SLURMD_NODENAME-here}'"),
        "here"
    );
}

#[test]
fn the_site_chooses_what_the_interactive_step_runs() {
    let settings = "LaunchParameters=use_interactive_step\nInteractiveStepOptions=\"--interactive -l echo $SLURM_JOB_ID\"";
    assert_eq!(
        Cluster::with_settings(settings).output("salloc -Q -N2"),
        "0: 1"
    );
}

#[test]
fn a_verbose_srun_names_its_job_its_step_and_their_nodes() {
    let errors = Cluster::start().run("srun -v -n5 true").stderr;
    for line in [
        "jobid 1: nodes(2):`n[1-2]', cpu counts: 4(x1),1(x1)",
        "launching StepId=1.0 on host n1, 4 tasks: [0-3]",
        "launching StepId=1.0 on host n2, 1 tasks: 4",
        "Node n2, 1 tasks started",
        "n2: task 4: Completed",
    ] {
        assert!(
            errors.contains(&format!("srun: {line}")),
            "{line} is not in {errors}"
        );
    }
}

#[test]
fn a_step_whose_options_leave_it_no_node_is_told_so() {
    let errors = Cluster::start().run("salloc -Q -N2 srun -r2 true").stderr;
    assert!(
        errors.contains("incompatible with count of allocated nodes (2+1>2)"),
        "{errors}"
    );
}

#[test]
fn a_system_error_is_printed_without_its_number() {
    let errors = Cluster::start().run("salloc -Q sbcast absent copy").stderr;
    assert_eq!(
        errors.trim_end(),
        "sbcast: error: Can't open `absent`: No such file or directory"
    );
}

#[test]
fn the_interactive_step_sees_the_gpus_of_all_the_jobs_tasks() {
    let line = "salloc -Q -n2 --gpus-per-task=1 srun --interactive printenv CUDA_VISIBLE_DEVICES";
    assert_eq!(Cluster::start().output(line), "0,1");
}

#[test]
fn a_file_on_the_path_that_may_not_be_run_is_passed_over() {
    let cluster = Cluster::start();
    cluster.output("mkdir closed; touch closed/uname closed/only");
    assert_eq!(cluster.output("PATH=$PWD/closed:$PATH srun uname"), "Linux");
    let ran = cluster.run("PATH=$PWD/closed:$PATH srun only");
    assert!(
        ran.status == 13 && ran.stderr.contains("execve(): only: Permission denied"),
        "{ran:?}"
    );
}

#[test]
fn an_acl_decides_which_program_on_the_path_runs() {
    let cluster = Cluster::start();
    let Some(nobody) = as_nobody(&cluster) else {
        return;
    };
    cluster.output("mkdir -m 755 denied allowed");
    for folder in ["denied", "allowed"] {
        cluster.write(
            &format!("{folder}/tool"),
            &format!("#!/bin/sh\necho {folder}\n"),
        );
    }
    let set_acls = "setfacl -m u:65534:- denied/tool && setfacl -m o::-,u:65534:rx allowed/tool";
    if cluster.run(set_acls).status != 0 {
        eprintln!("skipped: it needs setfacl, and a file system with ACLs");
        return;
    }
    let line = format!("PATH=$PWD/denied:$PWD/allowed:$PATH {nobody} srun --task-epilog=tool tool");
    assert_eq!(cluster.output(&line), "allowed\nallowed");
}

fn change_store(cluster: &Cluster, statement: &str) {
    rusqlite::Connection::open(cluster.path("../state/slalom.db"))
        .unwrap()
        .execute_batch(statement)
        .unwrap();
}

#[test]
fn a_job_whose_script_or_environment_is_lost_fails_and_says_why() {
    let cluster = Cluster::start();
    for (damage, cause) in [
        ("DELETE FROM contents", "its script is missing"),
        (
            "UPDATE contents SET content = x'ff'",
            "its environment is damaged",
        ),
    ] {
        let job = cluster.submit("--hold --wrap true");
        change_store(&cluster, damage);
        cluster.output(&format!("scontrol release {job}"));
        cluster.await_state(&job, "FAILED");
        cluster.output(&format!("slalom why {job} | grep -i '{cause}'"));
    }
    assert_eq!(cluster.output("sinfo -h -o %T"), "idle");
}

#[test]
fn a_job_whose_script_cannot_be_read_for_now_is_held_and_runs_when_released() {
    let cluster = Cluster::start();
    let job = cluster.submit("--hold --no-requeue --wrap true");
    change_store(&cluster, "ALTER TABLE contents RENAME TO hidden");
    cluster.output(&format!("scontrol release {job}"));
    cluster.await_output(
        "squeue -h -o '%T %r'",
        "PENDING launch failed requeued held",
    );
    change_store(&cluster, "ALTER TABLE hidden RENAME TO contents");
    cluster.output(&format!("scontrol release {job}"));
    cluster.await_state(&job, "COMPLETED");
}
