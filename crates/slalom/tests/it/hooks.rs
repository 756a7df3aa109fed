//! The site's prologs, epilogs and health check, with real programs.

use crate::harness::Cluster;

/// The hooks are scripts in the working folder, named as their keys are, and they run there.
fn cluster_with(hooks: &[(&str, &str)], settings: &str) -> Cluster {
    let lines: String = hooks
        .iter()
        .map(|(key, _)| format!("{key}={{root}}/work/{key}\n"))
        .collect();
    let cluster = Cluster::with_settings(&format!("{lines}{settings}"));
    for (key, script) in hooks {
        cluster.write(
            "new",
            &format!("#!/bin/sh\ncd {}\n{script}\n", cluster.path("").display()),
        );
        cluster.output(&format!("mv new {key}"));
    }
    cluster
}

fn until(file: &str) -> String {
    format!("until [ -e {file} ]; do sleep 0.02; done")
}

/// Replaces the controller and n1's agent.
fn restart(cluster: &mut Cluster, controller: usize, agent: usize) {
    cluster.kill_daemon(controller);
    cluster.kill_daemon(agent);
    cluster.start_daemon("slurmctld -D");
    cluster.start_daemon("slurmd -D -N n1");
}

#[test]
fn hooks_run_in_order() {
    let keys = [
        "PrologSlurmctld",
        "SrunProlog",
        "Prolog",
        "TaskProlog",
        "TaskEpilog",
        "SrunEpilog",
        "Epilog",
        "EpilogSlurmctld",
    ];
    let cluster = cluster_with(
        &keys.map(|key| (key, "echo $SLURM_SCRIPT_CONTEXT >> log")),
        "",
    );
    cluster.output("srun sh -c 'echo task >> log'");
    cluster.await_state("1", "COMPLETED");
    assert_eq!(
        cluster.output("(head -n 7 log; tail -n +8 log | sort) | xargs"),
        "prolog_slurmctld prolog_srun prolog_slurmd prolog_task task epilog_task epilog_srun epilog_slurmctld epilog_slurmd"
    );
    cluster.output("rm log; srun --prolog=none --epilog=none true; ! grep srun log");
}

#[test]
fn the_sites_hooks_get_the_jobs_description_and_nothing_else() {
    let save = "tr '\\0' '\\n' < /proc/$$/environ > $SLURM_SCRIPT_CONTEXT";
    let cluster = cluster_with(
        &["Prolog", "Epilog", "PrologSlurmctld", "EpilogSlurmctld"].map(|key| (key, save)),
        "",
    );
    let job = cluster.submit(
        "--export=ALL,SLURM_SMUGGLED=1 -J work --comment=why --gpus=1 -o out-%j --wrap 'exit 3'",
    );
    cluster.await_state(&job, "FAILED");
    assert_eq!(
        cluster.run("grep -hv '^SLURM\\|^SLALOM_STEP=\\|_DEVICE\\|^ZE_' *log_slurm*; grep SMUGGLED *log_slurm*").stdout,
        ""
    );
    let values = |file: &str, names: &str| {
        cluster.output(&format!(". <(grep -v SLALOM ./{file}); echo {names}"))
    };
    let out = cluster.path("out-1").display().to_string();
    for file in [
        "prolog_slurmctld",
        "prolog_slurmd",
        "epilog_slurmd",
        "epilog_slurmctld",
    ] {
        let names = "$SLURM_JOB_ID $SLURM_JOB_NAME $SLURM_JOB_COMMENT $SLURM_JOB_NODELIST $SLURM_JOB_STDOUT";
        assert_eq!(
            values(file, names),
            format!("1 work why n2 {out}"),
            "{file}"
        );
    }
    let names = "$SLURMD_NODENAME $SLURM_JOB_GPUS $SLURM_JOB_EXIT_CODE $SLURM_JOB_EXIT_CODE2";
    assert_eq!(values("epilog_slurmd", names), "n2 0 768 3:0");
}

#[test]
fn a_job_cannot_make_a_prolog_fail_by_its_description() {
    let cluster = cluster_with(&[("Prolog", "true"), ("PrologSlurmctld", "true")], "");
    cluster.write(
        "job",
        &format!(
            "#!/bin/sh\n#SBATCH --comment={}\ntrue\n",
            "x".repeat(200_000)
        ),
    );
    cluster.await_state(&cluster.submit("job"), "COMPLETED");
}

#[test]
fn a_prolog_that_runs_out_of_time_drains_its_node_for_good_and_holds_the_job() {
    let prolog = "[ -e mended ] && exit; sleep 600 & echo $! > child; wait";
    let mut cluster = cluster_with(&[("Prolog", prolog)], "PrologTimeout=1\nReturnToService=2");
    let job = cluster.submit("-w n1 --wrap 'touch ran'");
    cluster.await_output(
        "squeue -h -o '%T %r'",
        "PENDING launch failed requeued held",
    );
    cluster.output("test ! -e ran && ! grep -s '^State:.S' /proc/$(cat child)/status");
    restart(&mut cluster, 0, 1);
    cluster.await_output("sinfo -h -n n1 -o '%T %E'", "drained Prolog error");
    cluster.output(&format!(
        "touch mended; scontrol update node=n1 state=resume; scontrol release {job}"
    ));
    cluster.await_state(&job, "COMPLETED");
}

#[test]
fn a_failed_prolog_tells_srun_why_and_a_failed_epilog_drains_its_node() {
    let on = |node| format!("[ $SLURMD_NODENAME != {node} ]");
    let cluster = cluster_with(&[("Prolog", &on("n1")), ("Epilog", &on("n2"))], "");
    let ran = cluster.run("srun -w n1 touch ran");
    assert!(
        ran.status != 0 && ran.stderr.contains("the site's Prolog failed on n1"),
        "{ran:?}"
    );
    cluster.output("test ! -e ran && srun -w n2 true");
    cluster.await_output(
        "sinfo -hN -o '%T %E'",
        "drained Prolog error\ndrained Epilog error",
    );
}

#[test]
fn a_controller_prolog_that_runs_out_of_time_requeues_the_job_and_drains_nothing() {
    let prolog = "[ $SLURM_JOB_RESTART_COUNT = 1 ] || exec sleep 600";
    let cluster = cluster_with(&[("PrologSlurmctld", prolog)], "PrologEpilogTimeout=1");
    let job = cluster.submit("--wrap true");
    cluster.await_state(&job, "COMPLETED");
    assert_eq!(cluster.field(&job, "Restarts"), "1");
    assert_eq!(cluster.output("sinfo -h -o %T"), "idle");
}

#[test]
fn node_hooks_run_once_through_restarts_and_the_controllers_run_again() {
    let hook = format!(
        "echo $SLURM_SCRIPT_CONTEXT >> log; {}",
        until("go.$SLURM_SCRIPT_CONTEXT")
    );
    let mut cluster = cluster_with(
        &["PrologSlurmctld", "Prolog", "Epilog"].map(|key| (key, &*hook)),
        "",
    );
    let job = cluster.submit("-w n1 --wrap 'echo script >> log'");
    cluster.await_success("grep prolog_slurmctld log");
    assert_eq!(cluster.field(&job, "Reason"), "Prolog");
    restart(&mut cluster, 0, 1);
    cluster.await_output("grep -c prolog_slurmctld log", "2");
    cluster.output("touch go.prolog_slurmctld");
    for (context, controller) in [("prolog_slurmd", 3), ("epilog_slurmd", 5)] {
        cluster.await_success(&format!("grep {context} log"));
        restart(&mut cluster, controller, controller + 1);
        cluster.await_success("sinfo -h -n n1 -o %T | grep -v '[*]'");
        cluster.output(&format!("touch go.{context}"));
    }
    cluster.await_state(&job, "COMPLETED");
    assert_eq!(
        cluster.output("xargs < log"),
        "prolog_slurmctld prolog_slurmctld prolog_slurmd script epilog_slurmd"
    );
}

#[test]
fn completing_names_the_nodes_whose_epilog_still_runs() {
    let cluster = cluster_with(&[("Epilog", &until("go.$SLURMD_NODENAME"))], "");
    let job = cluster.submit("-N2 --wrap true");
    let left = "scontrol completing | grep -o 'Nodes.*'";
    cluster.await_output(&format!("{left} | xargs"), "Nodes(COMPLETING)=n[1-2]");
    cluster.output("touch go.n1");
    cluster.await_output(left, "Nodes(COMPLETING)=n2");
    cluster.output("touch go.n2");
    cluster.await_state(&job, "COMPLETED");
}

#[test]
fn a_daemon_that_a_prolog_starts_outlives_it() {
    let daemon = format!(
        "touch started; {}; echo still here && touch lived",
        until("go")
    );
    let cluster = cluster_with(
        &[(
            "Prolog",
            &format!("setsid timeout 60 sh -c '{daemon}' & {}", until("started")),
        )],
        "",
    );
    cluster.output("srun true; touch go");
    cluster.await_success("test -e lived");
}

#[test]
fn the_hooks_of_srun_and_of_tasks_have_time_limits() {
    let cluster = Cluster::with_settings("PrologEpilogTimeout=1");
    cluster.write("slow", "#!/bin/sh\nexec sleep 600\n");
    let each = "(srun -Q --$hook=./slow echo ran; echo $?) &> $hook &";
    cluster.output(&format!(
        "for hook in prolog epilog task-prolog task-epilog; do {each} done; wait"
    ));
    for (hook, runs) in [
        ("prolog", false),
        ("task-prolog", false),
        ("epilog", true),
        ("task-epilog", true),
    ] {
        let said = cluster.read(hook);
        assert!(said.contains("./slow ran out of time"), "{hook}: {said}");
        assert_eq!(
            (
                said.lines().any(|line| line == "ran"),
                said.ends_with("\n0")
            ),
            (runs, runs),
            "{hook}: {said}"
        );
    }
}

#[test]
fn the_health_check_runs_on_nodes_in_the_chosen_states_and_can_drain_them() {
    let check = "[ -e sick ] && ../bin/scontrol update node=$SLURMD_NODENAME state=drain reason=\"sick$HOME\"";
    let cluster = cluster_with(
        &[("HealthCheckProgram", check)],
        "HealthCheckInterval=1\nHealthCheckNodeState=MIXED",
    );
    cluster.await_state(&cluster.submit("-w n2 --wrap 'sleep 600'"), "RUNNING");
    cluster.output("touch sick");
    cluster.await_output("sinfo -hN -o '%T %E'", "idle none\ndraining sick");
}

#[test]
fn the_health_check_runs_when_an_agent_starts() {
    let mut cluster = cluster_with(
        &[("HealthCheckProgram", "echo $SLURMD_NODENAME >> log")],
        "",
    );
    cluster.kill_daemon(1);
    cluster.start_daemon("slurmd -D -N n1");
    cluster.await_output("cat log", "n1");
}

#[test]
fn what_a_failed_hook_printed_is_in_the_log_and_hidden_from_users() {
    let keys = ["Epilog", "EpilogSlurmctld", "HealthCheckProgram"];
    let scripts = keys.map(|key| format!("echo trouble; echo in {key} >&2; exit 1"));
    let hooks: Vec<_> = keys
        .into_iter()
        .zip(scripts.iter().map(String::as_str))
        .collect();
    let cluster = cluster_with(&hooks, "HealthCheckInterval=1");
    let job = cluster.submit("--wait --wrap true");
    for key in keys {
        cluster.await_success(&format!(
            r#"grep -F 'it printed "trouble\nin {key}"' ../daemons.log"#
        ));
    }
    assert!(
        !cluster
            .output(&format!(
                "sinfo -R; scontrol show job {job}; slalom why {job}"
            ))
            .contains("trouble")
    );
    cluster.await_output("find ../spool -name '*.output'", "");
}
