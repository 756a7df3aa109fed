//! A job that is ending, when one of its nodes is slow or stuck.

use std::process::{Child, Stdio};

use crate::harness::Cluster;

fn write_hook(cluster: &Cluster, name: &str, script: &str) {
    cluster.write(
        name,
        &format!("#!/bin/sh\ncd {}\n{script}\n", cluster.path("").display()),
    );
}

#[test]
fn a_node_whose_epilog_has_ended_runs_the_next_job_while_another_is_completing() {
    let mut cluster = Cluster::with_settings("Epilog={root}/work/epilog");
    let script = "echo $SLURM_JOB_ID $SLURMD_NODENAME >> epilogs; until [ -e go.$SLURMD_NODENAME ]; do sleep 0.02; done";
    write_hook(&cluster, "epilog", script);
    let job = cluster.submit("-N2 --exclusive --wrap 'touch go.n1'");
    cluster.await_output("squeue -h -o '%T %D %C %N %B'", "COMPLETING 1 8 n2 n1");
    cluster.kill_daemon(0);
    cluster.start_daemon("slurmctld -D");
    cluster.await_output("sinfo -hN -o %T | xargs", "idle completing");
    assert_eq!(
        ["NodeList", "NumNodes", "BatchHost"].map(|key| cluster.field(&job, key)),
        ["n2", "1", "n1"]
    );
    assert_eq!(
        cluster.output("squeue -h -w n1; sacct -nPX -N n1 -o NodeList"),
        "n[1-2]"
    );
    assert_eq!(
        cluster.output("srun --exclusive printenv SLURMD_NODENAME"),
        "n1"
    );

    cluster.output("touch go.n2");
    cluster.await_output(
        "squeue -h -t all -o '%T %N' -S i",
        "COMPLETED n[1-2]\nCOMPLETED n1",
    );
    assert_eq!(cluster.output("sort epilogs | xargs"), "1 n1 1 n2 2 n1");
}

fn with_unkillable_program(settings: &str) -> Cluster {
    let keys = "KillWait=1\nUnkillableStepTimeout=1\nUnkillableStepProgram={root}/work/report";
    let cluster = Cluster::with_settings(&format!("{keys}\n{settings}"));
    write_hook(
        &cluster,
        "report",
        "echo $SLURMD_NODENAME $SLURM_JOB_ID $SLURM_STEP_ID >> reported",
    );
    cluster.write("unkillable.c", include_str!("unkillable.c"));
    cluster.output("cc -o unkillable unkillable.c");
    cluster
}

/// The process cannot be killed until this is dropped.
struct Tracer(Child);

impl Drop for Tracer {
    fn drop(&mut self) {
        // This closes its input.
        let _ = self.0.wait();
    }
}

fn hold_victim(cluster: &Cluster) -> Option<Tracer> {
    cluster.await_success("test -s victim");
    let tracer = Tracer(
        cluster
            .command("exec ./unkillable $(cat victim)")
            .stdin(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    cluster.await_success("test -e held -o -e refused");
    if cluster.path("refused").exists() {
        eprintln!("skipped: this host does not allow ptrace");
        return None;
    }
    Some(tracer)
}

#[test]
fn an_unkillable_task_drains_its_own_node_and_lets_its_job_and_srun_end() {
    let cluster = with_unkillable_program("");
    let task = "[ $SLURMD_NODENAME = n1 ] || exec ./unkillable";
    let mut srun = cluster
        .command(&format!("srun -N2 sh -c '{task}' 2> errors"))
        .spawn()
        .unwrap();
    let _tracer = hold_victim(&cluster);
    cluster.output("scancel 1");
    assert!(!srun.wait().unwrap().success());
    cluster.await_state("1", "CANCELLED");
    if cluster.path("held").exists() {
        assert_eq!(
            cluster.output("sinfo -hN -o '%T %E'"),
            "idle none\ndrained Kill task failed (JobId=1 StepId=0)"
        );
        cluster.output("grep \"cannot be killed on n2: pid $(cat victim)\" errors");
        cluster.await_output("cat reported", "n2 1 0");
    }
}

#[test]
fn what_a_script_leaves_unkillable_is_reported_by_the_next_agent_and_the_job_still_succeeds() {
    let mut cluster = with_unkillable_program("");
    let job =
        cluster.submit("-w n1 -o out --wrap './unkillable & until [ -e go ]; do sleep 0.02; done'");
    let Some(_tracer) = hold_victim(&cluster) else {
        return;
    };
    cluster.kill_daemon(1);
    cluster.await_success("touch go; grep 'cannot be killed' out");
    cluster.start_daemon("slurmd -D -N n1");
    cluster.await_state(&job, "COMPLETED");
    assert_eq!(cluster.output("sinfo -hN -o %T | xargs"), "drained idle");
    cluster.await_output("cat reported", "n1 1 batch");
}

#[test]
fn an_unkillable_process_whose_supervisor_was_killed_is_given_up_on_too() {
    let cluster = with_unkillable_program("");
    let job = cluster.submit("-w n1 --no-requeue --wrap 'echo $PPID > supervisor; ./unkillable'");
    let Some(_tracer) = hold_victim(&cluster) else {
        return;
    };
    cluster.output("kill -KILL $(cat supervisor)");
    cluster.await_state(&job, "NODE_FAIL");
    assert_eq!(cluster.output("sinfo -hN -o %T | xargs"), "drained idle");
    cluster.await_output("cat reported", "n1 1 batch");
}

#[test]
fn a_stuck_process_that_term_has_doomed_is_not_given_kill_wait() {
    let cluster = Cluster::with_settings("KillWait=600\nUnkillableStepTimeout=1");
    if cluster
        .run("mkdir freezer; unshare --mount mount -t cgroup -o freezer none freezer")
        .status
        != 0
    {
        return eprintln!("skipped: it needs root, and cgroup v1's freezer");
    }
    let script = "#!/bin/bash
        mount -t cgroup -o freezer none freezer; own=freezer/slalom-test-$$; mkdir $own
        trap 'echo THAWED > $own/freezer.state; until rmdir $own; do sleep 0.02; done 2>&-' EXIT
        sbatch -Q -w n1 --wrap 'sleep 600 & echo $! > pid; wait'
        until [ -s pid ] && grep -q sleep /proc/$(cat pid)/comm; do sleep 0.02; done
        cat pid > $own/cgroup.procs; echo FROZEN > $own/freezer.state
        until grep -q FROZEN $own/freezer.state; do sleep 0.02; done
        scancel 1
        timeout 50 sh -c 'until sinfo -h -n n1 -o %E | grep Kill; do sleep 0.02; done'";
    cluster.write("script", script);
    assert_eq!(
        cluster.output("unshare --mount ./script"),
        "Kill task failed (JobId=1 StepId=batch)"
    );
}
