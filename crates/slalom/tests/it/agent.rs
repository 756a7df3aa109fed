//! What a node does for batch jobs, above all when its agent or a supervisor is killed.

use crate::harness::Cluster;

const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.02; done";

/// Waits until the process whose pid is in the file has ended.
fn await_gone(cluster: &Cluster, pid_file: &str) {
    cluster.await_success(&format!(
        "test -s {pid_file} && ! grep -qs '^State:.[^Z]' /proc/$(cat {pid_file})/status"
    ));
}

#[test]
fn jobs_run_once_and_keep_their_results_across_a_killed_agent() {
    let mut cluster = Cluster::start();
    let script = |name, gate| {
        format!("echo $PPID >> {name}; until [ -e {gate} ]; do sleep 0.02; done; exit 3")
    };
    let ends_meanwhile = cluster.submit(&format!("-w n1 --wrap '{}'", script("first", "soon")));
    let goes_on = cluster.submit(&format!("-w n1 --wrap '{}'", script("second", "later")));
    let cancelled = cluster.submit(&format!(
        "-w n1 -o out --wrap '{}'",
        script("third", "never")
    ));
    cluster.await_success("test -s first -a -s second -a -s third");
    cluster.kill_agent("n1");
    cluster.output(&format!("touch soon; scancel {cancelled}"));
    await_gone(&cluster, "first");

    cluster.start_agent("n1");
    cluster.await_state(&ends_meanwhile, "FAILED");
    cluster.await_state(&cancelled, "CANCELLED");
    assert!(
        cluster
            .read("out")
            .contains(&format!("*** JOB {cancelled} ON n1 CANCELLED AT"))
    );
    cluster.output("touch later");
    cluster.await_state(&goes_on, "FAILED");
    assert_eq!(
        [&ends_meanwhile, &goes_on].map(|job| cluster.field(job, "ExitCode")),
        ["3:0", "3:0"]
    );
    assert_eq!(cluster.output("cat first second third | wc -l"), "3");
    cluster.await_output(
        "ls ../spool/n1/steps ../spool/n1/scripts | grep -c '^[0-9j]' || true",
        "0",
    );
}

#[test]
fn every_task_of_an_array_runs_once_however_often_the_agent_is_killed() {
    let mut cluster = Cluster::start();
    let job =
        cluster.submit("-w n1 -a 1-300 -o /dev/null --wrap 'echo $SLURM_ARRAY_TASK_ID >> ran'");
    for round in 0..5 {
        cluster.await_success(&format!("test $(wc -l < ran) -gt {}", round * 40));
        cluster.kill_agent("n1");
        cluster.start_agent("n1");
    }
    cluster.await_state(&job, "COMPLETED");
    assert_eq!(cluster.output("sort -n ran"), cluster.output("seq 300"));
}

#[test]
fn a_killed_supervisor_is_a_lost_step_whose_processes_are_killed() {
    let mut cluster = Cluster::start();
    cluster.write(
        "job",
        r#"#!/bin/sh
setsid sh -c "echo \$\$ > daemon.$1; exec sleep 600" &
echo $PPID > supervisor.$1
sleep 600
"#,
    );
    let [with_agent, without_agent] =
        ["a", "b"].map(|name| cluster.submit(&format!("-w n1 --no-requeue job {name}")));
    cluster.await_success("test -s daemon.a -a -s daemon.b -a -s supervisor.a -a -s supervisor.b");
    cluster.output("kill -KILL $(cat supervisor.a)");
    cluster.await_state(&with_agent, "NODE_FAIL");
    await_gone(&cluster, "daemon.a");
    assert_eq!(cluster.field(&without_agent, "JobState"), "RUNNING");

    cluster.kill_agent("n1");
    cluster.output("kill -KILL $(cat supervisor.b)");
    cluster.start_agent("n1");
    cluster.await_state(&without_agent, "NODE_FAIL");
    await_gone(&cluster, "daemon.b");
}

#[test]
fn a_job_ends_only_when_what_it_left_behind_is_gone() {
    let cluster = Cluster::start();
    cluster.write(
        "job",
        "#!/bin/sh\n(setsid sh -c 'echo $$ > pid; exec sleep 600' &)\nuntil [ -s pid ]; do sleep 0.02; done\n",
    );
    cluster.output("sbatch --wait job && ! test -e /proc/$(cat pid)");
}

#[test]
fn a_job_inherits_from_its_submitter_and_nothing_from_the_agent_or_the_job_before() {
    let mut cluster = Cluster::start();
    cluster.kill_agent("n1");
    cluster.start_daemon(
        "env --ignore-signal=HUP,PIPE --block-signal=USR1 slurmd -D -N n1 7< /dev/null",
    );
    cluster.write(
        "job",
        "#!/bin/bash\necho $(umask; ulimit -n; ls /proc/self/fd)\nexec grep -E '^Sig(Blk|Ign)' /proc/self/status\n",
    );
    for (mask, files) in [("0777", 99), ("0022", 300)] {
        cluster.output(&format!(
            "touch out; umask {mask}; ulimit -Sn {files}; sbatch --wait -w n1 -o out job"
        ));
        let none = "0000000000000000";
        assert_eq!(
            cluster.read("out"),
            format!("{mask} {files} 0 1 2 3\nSigBlk:\t{none}\nSigIgn:\t{none}")
        );
    }
}

#[test]
fn a_job_that_cannot_start_says_why() {
    let cluster = Cluster::start();
    cluster.write("job", "#!/absent/shell\n");
    for (arguments, cause) in [
        ("job", "/absent/shell: No such file"),
        ("-o job/out --wrap true", "job/out: Not a directory"),
    ] {
        let job = cluster.submit(arguments);
        cluster.await_state(&job, "FAILED");
        let told = cluster.output(&format!("slalom why {job}"));
        assert!(told.contains(cause), "{told}");
    }
}

#[test]
fn a_node_whose_spool_fails_runs_nothing_until_it_is_mended() {
    let cluster = Cluster::start();
    let running = cluster.submit(&format!("-w n1 --wrap 'touch up; {UNTIL_GO}; exit 4'"));
    cluster.await_success("test -e up");
    cluster.output("cd ../spool/n1 && mv scripts aside && touch scripts");
    let waiting = cluster.submit("-w n1 --wrap 'echo once >> ran'");
    cluster.await_success("sinfo -h -n n1 -o '%T %E' | grep '^drain.*cannot write in'");
    cluster.output("touch go");
    cluster.await_state(&running, "FAILED");
    cluster.output("rm ../spool/n1/scripts");
    cluster.await_state(&waiting, "COMPLETED");
    assert_eq!(cluster.read("ran"), "once");
    assert_eq!(cluster.field(&running, "ExitCode"), "4:0");
}

#[test]
fn a_spool_has_one_agent() {
    let ran = Cluster::start().run("slurmd -D -N n1");
    assert!(
        ran.status == 1 && ran.stderr.contains("another slurmd uses"),
        "{ran:?}"
    );
}

#[test]
fn an_agent_can_fetch_its_configuration() {
    let mut cluster = Cluster::start();
    cluster.output("echo NodeName=n3 >> $SLURM_CONF");
    cluster.output("sed -i 's/n\\[1-2\\]/n[1-3]/' $SLURM_CONF; scontrol reconfigure");
    cluster.output("mkdir fetched; slalom join-file n3 > fetched/slalom.join");
    let port = cluster.output("sed -n 's/SlurmctldPort=//p' $SLURM_CONF");
    cluster.start_daemon(&format!(
        "env -u SLURM_CONF slurmd -D -N n3 --conf-server 127.0.0.1:{port} --conf-dir fetched"
    ));
    cluster.output("sbatch --wait -w n3 -o out --wrap 'srun printenv SLURM_CONF'");
    assert_eq!(
        cluster.read("out"),
        cluster.path("fetched/slurm.conf").display().to_string()
    );
    cluster.output("echo '# changed' >> $SLURM_CONF; scontrol reconfigure");
    cluster.await_success("cmp $SLURM_CONF fetched/slurm.conf");
}

#[test]
fn a_login_host_reaches_the_cluster_through_sackd() {
    let mut cluster = Cluster::start();
    // With another state folder, commands cannot find the controller's own socket, as on another
    // host.
    cluster.output("mkdir login; sed 's,/state$,/elsewhere,' $SLURM_CONF > login/slurm.conf");
    cluster.output("cp ../gres.conf login");
    cluster.output("slalom join-file $(uname -n | cut -d. -f1) > login/slalom.join");
    cluster.start_daemon("sackd -D -f login/slurm.conf");
    assert_eq!(
        cluster.output("SLURM_CONF=login/slurm.conf srun -N2 id -u | uniq"),
        cluster.output("id -u")
    );
}

#[test]
fn jobs_outlive_a_deleted_spool_and_can_still_be_cancelled() {
    let mut cluster = Cluster::start();
    let script = format!("-w n1 --wrap 'echo $SLURM_JOB_ID >> ran; {UNTIL_GO}; exit 3'");
    let [kept, cancelled] = [cluster.submit(&script), cluster.submit(&script)];
    cluster.await_output("wc -l < ran", "2");
    cluster.output("rm -r ../spool/n1/{steps,scripts}");
    cluster.kill_agent("n1");
    cluster.start_agent("n1");
    cluster.output(&format!("scancel {cancelled}"));
    cluster.await_state(&cancelled, "CANCELLED");
    cluster.output("touch go");
    cluster.await_state(&kept, "FAILED");
    assert_eq!(cluster.field(&kept, "ExitCode"), "3:0");
    assert_eq!(cluster.output("wc -l < ran"), "2");
}

#[test]
fn a_job_that_a_failed_node_sends_elsewhere_keeps_its_output_unless_told_otherwise() {
    let cluster = Cluster::start();
    cluster.output("scontrol update NodeName=n2 State=DRAIN Reason=spare");
    let script = format!("--wrap 'echo on $SLURMD_NODENAME; {UNTIL_GO}'");
    let jobs = ["-o kept", "-o dropped --open-mode=truncate"]
        .map(|options| cluster.submit(&format!("{options} {script}")));
    cluster.await_success("test -s kept -a -s dropped");
    cluster.output("scontrol update NodeName=n1 State=DOWN Reason=smoke");
    cluster.output("scontrol update NodeName=n2 State=RESUME; touch go");
    for job in &jobs {
        cluster.await_state(job, "COMPLETED");
    }
    assert_eq!(
        cluster.output("grep ^on kept dropped"),
        "kept:on n1\nkept:on n2\ndropped:on n2"
    );
    assert_eq!(
        cluster.output("grep -l 'starts again' kept dropped"),
        "kept\ndropped"
    );
}

#[test]
fn a_job_that_exports_nothing_finds_the_commands_of_its_nodes_agent() {
    let cluster = Cluster::start();
    cluster.output(
        "sbatch --wait --export=NONE -o out --wrap 'realpath $(command -v srun squeue) | uniq'",
    );
    assert_eq!(
        cluster.read("out"),
        cluster.output("realpath ../bin/slalom")
    );
}
