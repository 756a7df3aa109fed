//! sattach with real supervisors: it carries a step's streams, and cannot disturb the step.

use crate::harness::{Cluster, as_nobody};

#[test]
fn sattach_comes_and_goes_and_carries_input_and_the_exit_status() {
    let mut cluster = Cluster::start();
    cluster.write(
        "task",
        "#!/bin/sh\necho up\nwhile read word; do [ $word = end ] && exit 3; echo got $word; done\n",
    );
    let line = "mkfifo held; exec srun -Q -N2 -l ./task <> held > out 2> /dev/null";
    let mut srun = cluster.command(line).spawn().unwrap();
    cluster.await_output("grep -c up out", "2");

    let mut first = cluster
        .command("exec sattach -l --input-filter=1 1.0 <<< one > first")
        .spawn()
        .unwrap();
    cluster.await_output("sort first", "0: up\n1: got one\n1: up");
    cluster.output(&format!("kill -INT {}", first.id()));
    assert_eq!(first.wait().unwrap().code(), Some(130));

    cluster.kill_daemon(1);
    cluster.start_daemon("slurmd -D -N n1");
    cluster.await_success("sstat -j 1.0 -nP -o NTasks | grep -x 2");
    let second = cluster.run("printf 'two\\nend\\n' | sattach --output-filter=0 1.0");
    assert_eq!(
        (second.status, &*second.stdout),
        (3, "up\ngot two\n"),
        "{second:?}"
    );
    assert_eq!(srun.wait().unwrap().code(), Some(3));
    assert_eq!(cluster.output("grep -c got out"), "3");
}

#[test]
fn a_step_does_not_wait_for_an_sattach_that_is_stuck() {
    let cluster = Cluster::start();
    let task = "echo up; until [ -e go ]; do sleep 0.02; done; head -c 60M /dev/zero";
    let job = cluster.submit(&format!("--wrap \"srun sh -c '{task}' | wc -c > count\""));
    cluster.await_success(&format!("sattach --layout {job}.0"));
    cluster.await_success(&format!("sstat -j {job}.0 -nP -o NTasks | grep -x 1"));
    let mut sattach = cluster
        .command(&format!("exec sattach {job}.0 > seen"))
        .spawn()
        .unwrap();
    cluster.await_output("cat seen", "up");
    cluster.output(&format!("kill -STOP {}; touch go", sattach.id()));
    cluster.await_state(&job, "COMPLETED");
    sattach.kill().and_then(|()| sattach.wait()).unwrap();
    assert_eq!(cluster.read("count"), ((60 << 20) + 3).to_string());
}

#[test]
fn another_user_can_neither_attach_nor_broadcast_nor_run_unallocated() {
    let cluster = Cluster::start();
    let Some(nobody) = as_nobody(&cluster) else {
        return;
    };
    let job = cluster.submit("-o out --wrap \"srun sh -c 'echo secret; sleep 600'\"");
    cluster.await_output("cat out", "secret");
    for line in [
        format!("sattach {job}.0"),
        format!("sbcast -j {job} /bin/sh made"),
        "srun -Z -w n1 touch made".into(),
    ] {
        let ran = cluster.run(&format!("{nobody} {line}"));
        assert!(
            ran.status != 0 && ran.stdout.is_empty() && ran.stderr.contains("denied"),
            "{line}: {ran:?}"
        );
    }
    assert!(!cluster.path("made").exists());
}

#[test]
fn sattach_names_the_tasks_that_fail() {
    let cluster = Cluster::start();
    cluster.submit(
        "--wrap \"srun sh -c 'echo up; until grep -qs up seen; do sleep 0.02; done; exit 4'\"",
    );
    cluster.await_success("squeue -hs -o %i | grep -qx 1.0 && grep -q up slurm-1.out");
    assert_eq!(
        cluster.run("sattach 1.0 > seen").stderr.trim_end(),
        "sattach: error: n1: task 0: Exited with exit code 4"
    );
}
