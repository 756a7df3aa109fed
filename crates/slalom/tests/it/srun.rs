//! srun with real supervisors: its streams, and what happens when a part of the cluster dies under
//! it.

use crate::harness::Cluster;

const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.02; done";

#[test]
fn tasks_and_their_output_go_on_while_controller_and_agent_restart() {
    let mut cluster = Cluster::start();
    let task = format!(
        "echo before; {UNTIL_GO}; echo between; until [ -e end ]; do sleep 0.02; done; exit 3"
    );
    let mut srun = cluster
        .command(&format!("srun -N2 -l sh -c '{task}' > out 2> /dev/null"))
        .spawn()
        .unwrap();
    cluster.await_output("grep -c before out", "2");
    cluster.kill_controller();
    cluster.kill_agent("n1");
    cluster.output("touch go");
    cluster.await_output("grep -c between out", "2");
    cluster.start_daemon("slurmctld -D");
    cluster.start_agent("n1");
    cluster.output("touch end");
    assert_eq!(srun.wait().unwrap().code(), Some(3));
    assert_eq!(
        cluster.output("sort out | xargs"),
        "0: before 0: between 1: before 1: between"
    );
    cluster.await_output(
        "sacct -nP -o State,ExitCode | uniq -c | xargs",
        "2 FAILED|3:0",
    );
}

#[test]
fn tasks_end_when_srun_is_killed() {
    let cluster = Cluster::start();
    let job = cluster.submit("-N2 --wrap 'sleep 600'");
    cluster.await_state(&job, "RUNNING");
    let line =
        format!("exec srun --jobid={job} sh -c 'trap \"\" TERM; echo $$ >> pids; sleep 600'");
    let mut srun = cluster.command(&line).spawn().unwrap();
    cluster.await_output("wc -l < pids", "2");
    srun.kill().unwrap();
    srun.wait().unwrap();
    cluster.await_success("for pid in $(cat pids); do test ! -e /proc/$pid || exit; done");
    assert_eq!(
        cluster.output(&format!("srun -Q --jobid={job} echo next | wc -l")),
        "2"
    );
}

#[test]
fn tasks_have_kill_wait_to_handle_term_even_without_srun() {
    let cluster = Cluster::with_settings("KillWait=50");
    let on_term =
        format!("echo stopping; touch stopping; {UNTIL_GO}; echo saved; touch saved; exit");
    cluster.write(
        "task",
        &format!("#!/bin/sh\ntrap '{on_term}' TERM\ntouch up\nwhile :; do sleep 0.02; done\n"),
    );

    let job = cluster.submit("-o out --wrap 'srun ./task; true'");
    cluster.await_success("test -e up");
    cluster.output(&format!("scancel {job}"));
    cluster.await_success("test -e stopping && touch go");
    cluster.await_state(&job, "CANCELLED");
    assert_eq!(
        cluster.output("grep -x 'stopping\\|saved' out; rm up go stopping saved"),
        "stopping\nsaved"
    );

    let mut srun = cluster.command("exec srun ./task").spawn().unwrap();
    cluster.await_success("test -e up");
    srun.kill().unwrap();
    srun.wait().unwrap();
    cluster.await_success("test -e stopping && touch go");
    cluster.await_success("test -e saved");
}

#[test]
fn a_lost_node_is_named_and_ends_the_step() {
    let ran = Cluster::start()
        .run("srun -N2 sh -c '[ $SLURM_PROCID = 0 ] || kill -KILL $PPID; sleep 600'");
    assert!(
        ran.status > 128 && ran.stderr.contains("srun: error: n2: task 1: "),
        "{ran:?}"
    );
}

#[test]
fn a_node_that_does_not_answer_is_given_up_on() {
    let mut cluster = Cluster::start();
    let job = cluster.submit("-N2 --wrap 'sleep 600'");
    cluster.await_state(&job, "RUNNING");
    cluster.kill_agent("n2");
    let ran = cluster.run(&format!("srun --jobid={job} --msg-timeout=1 true"));
    assert!(
        ran.status != 0 && ran.stderr.contains("n2: task 1: the node did not answer"),
        "{ran:?}"
    );
    cluster.start_agent("n2");
    assert_eq!(
        cluster.output(&format!("srun -Q --jobid={job} echo next | wc -l")),
        "2"
    );
}

#[test]
fn every_line_of_many_tasks_arrives_once_and_whole() {
    let cluster = Cluster::start();
    cluster.output("srun -N2 -n200 -O -l seq 500 > out");
    assert_eq!(
        cluster.output("sort -u out | grep -cE '^ *[0-9]+: [0-9]+$'; wc -l < out"),
        "100000\n100000"
    );
}

#[test]
fn binary_input_larger_than_the_input_window_comes_back_unchanged() {
    let cluster = Cluster::start();
    cluster.output("head -c 20000000 /dev/urandom > blob");
    cluster.output("set -o pipefail; srun cat < blob | cmp - blob");
    cluster.output("set -o pipefail; srun -u -N2 -i 1 cat < blob | cmp - blob");
}

#[test]
fn a_slow_reader_holds_up_the_tasks_output_but_not_a_signal() {
    let cluster = Cluster::start();
    let task = "trap \"touch heard\" USR1; \
                (trap \"\" USR1; touch up; head -c 99000000 /dev/zero; touch written) & wait; wait";
    let line = format!("(srun sh -c '{task}' & echo $! > pid; wait) | ({UNTIL_GO}; wc -c > count)");
    let mut pipeline = cluster.command(&line).spawn().unwrap();
    cluster
        .await_success("test -e up -a -s pid && grep -qs pipe_write /proc/$(cat pid)/task/*/wchan");
    cluster.output("kill -USR1 $(cat pid)");
    cluster.await_success("test -e heard");
    let held_kilobytes: u32 = cluster
        .output("awk '/^RssAnon/ { print $2 }' /proc/$(cat pid)/status")
        .parse()
        .unwrap();
    assert!(held_kilobytes < 20_000, "srun holds {held_kilobytes} kB");
    cluster.output("test ! -e written && touch go");
    pipeline.wait().unwrap();
    assert_eq!(cluster.read("count"), "99000000");
}

#[test]
fn closing_sruns_output_ends_the_step() {
    assert_eq!(Cluster::start().output("srun yes | head -1"), "y");
}

#[test]
fn a_file_that_a_node_cannot_open_fails_the_step_before_anything_runs() {
    let ran = Cluster::start().run("touch plain; srun -n2 -o plain/%t touch ran; echo $?; ls");
    assert!(
        ran.stdout == "1\nplain\n" && ran.stderr.contains("plain/0: Not a directory"),
        "{ran:?}"
    );
}

#[test]
fn steps_append_to_their_files_if_their_job_does() {
    let cluster = Cluster::start();
    for mode in ["truncate", "truncate", "append"] {
        cluster.output(&format!(
            "sbatch --wait --open-mode={mode} --wrap 'srun -o whole echo {mode}; srun -o task%t echo {mode}'"
        ));
    }
    assert_eq!(
        [cluster.read("whole"), cluster.read("task0")],
        ["truncate\nappend"; 2]
    );
}

#[test]
fn a_step_gets_its_jobs_share_when_a_tool_has_deleted_the_variables() {
    let cluster = Cluster::start();
    let report = "sh -c 'echo $CUDA_VISIBLE_DEVICES $SLURM_CPUS_ON_NODE'";
    let delete =
        "for name in $(compgen -e SLURM_); do [[ $name = SLURM_JOB_ID ]] || unset $name; done";
    cluster.write(
        "job",
        &format!("#!/bin/bash\n{delete}\nsrun -n1 --cpu-bind=q {report}\n"),
    );
    cluster.output("sbatch --wait -o out -c3 --gpus=2 job");
    assert_eq!(cluster.read("out"), "0,1 3");
}

#[test]
fn a_personal_cluster_runs_steps_without_a_port() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    assert_eq!(
        cluster.output("echo in | srun sh -c 'cat; echo ${SLURM_SRUN_COMM_PORT-none}'"),
        "in\nnone"
    );
}

#[test]
fn a_task_runs_on_the_node_that_is_named_for_it_however_few_cpus_the_job_has_there() {
    let step = "srun -l -m arbitrary -w n2,n1,n2 printenv SLURMD_NODENAME";
    assert_eq!(
        Cluster::start().output(&format!("salloc -Q -N2 {step} | sort | xargs")),
        "0: n2 1: n1 2: n2"
    );
}

#[test]
fn an_unallocated_run_reaches_nodes_that_are_out_of_service_and_skips_the_sites_hooks() {
    let cluster = Cluster::with_settings("Prolog=/bin/false\nEpilog=/bin/false");
    cluster.output(
        "scontrol update node=n1 state=down reason=a; scontrol update node=n2 state=drain reason=b",
    );
    assert_eq!(
        cluster.output("srun -Z -w n[1-2] -n3 printenv SLURMD_NODENAME | sort | xargs"),
        "n1 n1 n2"
    );
    cluster.await_output("sinfo -hN -o '%T %E'", "down a\ndrained b");
    for line in ["srun -Z true", "srun -Z -w n9 true"] {
        assert_eq!(cluster.run(line).status, 1, "{line}");
    }
}
