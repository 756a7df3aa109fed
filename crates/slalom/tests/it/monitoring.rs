//! Probes, metrics, sdiag and the log say what the daemons do, also when they are in trouble.

use std::collections::BTreeSet;
use std::process::Stdio;

use serde_json::Value;

use crate::harness::{Cluster, free_port};

const METRICS: &str = "MetricsType=metrics/openmetrics";

/// `get PATH [CURL'S OPTIONS]` prints the body and then the status, from the controller unless
/// `PORT` is set.
fn with_settings(settings: &str) -> Option<Cluster> {
    if Cluster::without_daemons().run("command -v curl").status != 0 {
        eprintln!("skipped: curl is missing");
        return None;
    }
    let cluster = Cluster::with_settings(settings);
    let port = cluster.output("sed -n 's/^SlurmctldPort=//p' ../slurm.conf");
    let script = format!(
        "#!/bin/sh\nexec curl -s -w '%{{http_code}}' \"http://127.0.0.1:${{PORT:-{port}}}$@\"\n"
    );
    cluster.write("../bin/get", &script);
    Some(cluster)
}

/// As curl's option.
fn token(cluster: &Cluster, arguments: &str) -> String {
    format!(
        "--oauth2-bearer {}",
        cluster.output(&format!("scontrol token {arguments} | cut -d= -f2"))
    )
}

#[track_caller]
fn metric(cluster: &Cluster, path: &str, name: &str) -> f64 {
    let page = cluster.output(&format!("get /metrics/{path}"));
    let value = page
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value
        .unwrap_or_else(|| panic!("no {name} in {page}"))
        .parse()
        .unwrap()
}

fn sdiag(cluster: &Cluster, options: &str) -> Value {
    serde_json::from_str(&cluster.output(&format!("sdiag --json {options}"))).unwrap()
}

#[test]
fn a_stalled_store_shows_in_the_probes_the_log_and_the_histogram() {
    let Some(cluster) = with_settings(METRICS) else {
        return;
    };
    let token = token(&cluster, "");
    cluster.await_output("get /livez; get /healthz; get /readyz", "204204204");
    let slow_commits = || {
        let count = metric(&cluster, "slalom", "slalom_commit_seconds_count");
        count
            - metric(
                &cluster,
                "slalom",
                "slalom_commit_seconds_bucket{le=\"0.5\"}",
            )
    };
    let before = slow_commits();

    let rival = rusqlite::Connection::open(cluster.path("../state/slalom.db")).unwrap();
    rival.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut submitting = cluster
        .command("sbatch --hold --wrap true")
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    cluster.await_output(
        "get /readyz; get /healthz; get /livez",
        "store: busy\nscheduler: busy\n503204204",
    );
    let details = cluster.output(&format!("get /readyz?verbose {token}"));
    assert!(
        details.contains("store: busy: saving for") && details.contains("last saved at 2"),
        "{details}"
    );
    drop(rival);

    assert!(submitting.wait().unwrap().success());
    cluster.await_output("get /readyz", "204");
    cluster.output("grep 'WARN a commit was slow milliseconds=' ../daemons.log");
    assert!(slow_commits() > before);
    assert!(
        sdiag(&cluster, "")["slalom"]["histograms"]["commit"]["max_microseconds"].as_u64()
            > Some(500_000)
    );
}

#[test]
fn a_store_that_cannot_save_is_unhealthy_until_it_can_again() {
    let Some(cluster) = with_settings("") else {
        return;
    };
    cluster.output(&format!(
        "prlimit --pid {} --fsize=1:",
        cluster.daemon_pid(0)
    ));
    assert_eq!(cluster.run("sbatch --wrap true").status, 1);
    assert_eq!(
        cluster.output("get /healthz; get /livez"),
        "store: unknown\n503204"
    );
    cluster.output("sdiag | grep 'store: unknown: .*the last commit failed'");
    cluster.output(&format!(
        "prlimit --pid {} --fsize=unlimited:",
        cluster.daemon_pid(0)
    ));
    cluster.await_output("get /readyz", "204");
}

#[test]
fn a_full_pool_shows_and_does_not_keep_the_controller_from_stopping() {
    let Some(cluster) = with_settings(METRICS) else {
        return;
    };
    cluster.output("echo ThreadPoolLimit=2 > ../slalom.conf; scontrol reconfigure");
    cluster.await_success("get /metrics/slalom | grep -x 'slalom_pool_idle_threads 2'");
    // A key that is a pipe stands for one on a file system that hangs.
    let key = "../state/jwt_hs256.key";
    let fill = || {
        cluster.output(&format!("mkfifo -m 600 {key}"));
        let asking = [(); 3].map(|()| {
            cluster
                .command("exec scontrol token &> /dev/null")
                .spawn()
                .unwrap()
        });
        cluster.await_success("sdiag | grep 'pending:1 running:2'");
        asking
    };
    let asking = fill();
    assert_eq!(
        cluster.output("get /readyz; get /healthz"),
        "pool: busy\n503204"
    );
    assert_eq!(
        metric(
            &cluster,
            "slalom",
            "slalom_part_state{part=\"pool\",state=\"busy\"}"
        ),
        1.0
    );
    // This waits behind the others until its patience is over.
    assert_eq!(
        cluster.output("get /readyz?verbose --oauth2-bearer x"),
        "the token could not be checked in time\n503"
    );
    cluster.output(&format!("mv {key} pipe; : > pipe"));
    asking
        .into_iter()
        .for_each(|mut command| _ = command.wait());
    cluster.await_output("get /readyz", "204");
    for name in ["slalom_pool_queued_seconds", "slalom_pool_running_seconds"] {
        let quick = metric(&cluster, "slalom", &format!("{name}_bucket{{le=\"2.5\"}}"));
        assert!(
            metric(&cluster, "slalom", &format!("{name}_count")) >= quick + 2.0,
            "{name}"
        );
    }

    let asking = fill();
    let pid = cluster.daemon_pid(0);
    cluster.output(&format!("kill {pid}"));
    cluster.await_output(
        &format!("cut -d' ' -f3 /proc/{pid}/stat; ls /proc/{pid}/task | wc -l"),
        "Z\n1",
    );
    asking
        .into_iter()
        .for_each(|mut command| _ = command.kill().and(command.wait()));
}

#[test]
fn each_daemon_has_the_threads_that_it_is_told_to() {
    let workers = |pid: &str| format!("cat /proc/{pid}/task/*/comm | grep -c ^worker- || true");
    let cluster = Cluster::with_settings("SlurmctldParameters=THREADPOOL_PREALLOCATE=20");
    let [controller, agent] = [0, 1].map(|index| workers(&cluster.daemon_pid(index).to_string()));
    cluster.await_output(&format!("{controller}; {agent}"), "20\n8");
    cluster.output("sed -i 's/_PREALLOCATE=20/=disabled/; s/config_overrides/&,threadpool_preallocate=1,threadpool_preserve=3/' ../slurm.conf");
    cluster.output("scontrol reconfigure; sbatch --wait -w n1 --wrap true");
    cluster.await_output(&format!("{controller}; {agent}"), "0\n3");
    let refused =
        cluster.run("sed -i 's/=disabled/_PRESERVE=2049/' ../slurm.conf; scontrol reconfigure");
    assert!(refused.stderr.contains("from 0 to 2048"), "{refused:?}");
    let Some(personal) = Cluster::personal() else {
        return;
    };
    assert!(sdiag(&personal, "")["slalom"]["pool"]["created"].as_u64() < Some(8));
}

#[test]
fn an_agent_is_ready_while_it_has_a_controller_and_runs_without_its_port() {
    let port = free_port();
    let Some(mut cluster) = with_settings(&format!("SlurmdPort={port}")) else {
        return;
    };
    cluster.await_output(
        &format!("grep -c 'port {port} is not free' ../daemons.log"),
        "1",
    );
    let (own, stranger) = (token(&cluster, ""), token(&cluster, "username=61101"));
    let get = |rest: &str| format!("PORT={port} get {rest}");
    cluster.await_output(&get("/readyz"), "204");
    let details = cluster.output(&get(&format!("/readyz?verbose {own}")));
    assert!(
        details.starts_with("pool: ready: ")
            && details.ends_with("agent: ready: connected to the controller\n200")
    );
    assert_eq!(
        cluster.output(&get(&format!("/readyz?verbose -o /dev/null {stranger}"))),
        "403"
    );
    cluster.kill_daemon(0);
    cluster.await_output(
        &format!("{}; {}", get("/readyz"), get("/healthz")),
        "agent: online\n503204",
    );
    cluster.start_daemon("slurmctld -D");
    cluster.await_output(&get("/readyz"), "204");
}

#[test]
fn details_and_guarded_metrics_need_the_right_token() {
    let Some(cluster) = with_settings("") else {
        return;
    };
    let [own, named, stranger] =
        ["", "username=61102", "username=61101"].map(|user| token(&cluster, user));
    let statuses = |path: &str| {
        let callers = ["", "--oauth2-bearer forged", &stranger, &named, &own];
        callers
            .map(|caller| cluster.output(&format!("get {path} -o /dev/null {caller}")))
            .join(" ")
    };
    let add = |line: &str| {
        cluster.output(&format!(
            "echo {line} >> ../slurm.conf; scontrol reconfigure"
        ))
    };
    assert_eq!(statuses("/healthz?verbose"), "401 401 403 403 200");
    assert_eq!(statuses("/metrics/jobs"), "404 404 404 404 404");
    add(METRICS);
    assert_eq!(statuses("/metrics/jobs"), "200 200 200 200 200");
    add("PrivateData=jobs");
    assert_eq!(statuses("/metrics/jobs-users-accts"), "401 401 403 403 200");
    add("MetricsParameters=ignore_private_data");
    assert_eq!(statuses("/metrics/jobs"), "200 200 200 200 200");
    add("MetricsAuthUsers=61102");
    assert_eq!(
        [statuses("/metrics/slalom"), statuses("/healthz?verbose")],
        ["401 401 403 200 200"; 2]
    );
    let odd = [
        "/nothing",
        "/livez -X POST",
        "/livez -I",
        "/livez --request-target 'a b'",
    ];
    assert_eq!(
        odd.map(|rest| cluster.output(&format!("get {rest} -o /dev/null || true"))),
        ["404", "405", "204", "400"]
    );
}

#[test]
fn the_metrics_are_slurms_and_promtool_accepts_them() {
    let Some(cluster) = with_settings(METRICS) else {
        return;
    };
    cluster.output(
        "sbatch --wait --wrap 'exit 1' || true; scontrol create 'PartitionName=a\"b\\' Nodes=n2",
    );
    let running = cluster.submit("-A lab -c 3 --mem 500 --gpus 1 --wrap 'sleep 600'");
    cluster.submit("--hold -N 2 --array 1-5 --wrap true");
    cluster.await_state(&running, "RUNNING");
    cluster.output("scontrol update NodeName=n1 State=DRAIN Reason=fan");
    let user = format!(
        "slurm_user_jobs{{username=\"{}\"}}",
        cluster.output("id -un")
    );
    let expected = [
        ("jobs", "slurm_jobs", 7),
        ("jobs", "slurm_jobs_hold", 5),
        ("jobs", "slurm_jobs_failed", 1),
        ("jobs", "slurm_jobs_started", 2),
        ("jobs", "slurm_jobs_gpus_alloc", 1),
        ("jobs-users-accts", &user, 7),
        (
            "jobs-users-accts",
            "slurm_account_jobs_cpus_alloc{account=\"lab\"}",
            3,
        ),
        (
            "nodes",
            "slurm_node_memory_alloc_bytes{node=\"n2\"}",
            500 << 20,
        ),
        ("nodes", "slurm_nodes_drained", 1),
        (
            "partitions",
            "slurm_partition_jobs_max_job_nodes{partition=\"main\"}",
            2,
        ),
        (
            "partitions",
            "slurm_partition_nodes_mixed{partition=\"a\\\"b\\\\\"}",
            1,
        ),
        ("scheduler", "slurm_sdiag_jobs_submitted", 7),
        ("slalom", "slalom_jobs_ended_total{state=\"FAILED\"}", 1),
        ("slalom", "slalom_agents", 2),
    ];
    for (path, name, value) in expected {
        assert_eq!(metric(&cluster, path, name), f64::from(value), "{name}");
    }

    let folders = std::env::var_os("PATH").unwrap_or_default();
    let promtool = std::env::split_paths(&folders)
        .map(|folder| folder.join("promtool"))
        .find(|path| path.exists());
    if promtool.is_none() {
        eprintln!("skipped in part: promtool is missing");
    }
    let mut served = BTreeSet::new();
    for path in cluster.output("get /metrics -w ''").lines() {
        let page = cluster.output(&format!("get {path} -w '' | tee page"));
        for sample in page.lines().filter(|line| line.starts_with("slurm_")) {
            let name = sample.split([' ', '=']).next().unwrap();
            served.insert(format!(
                "{path}\t{name}{}",
                if name.contains('{') { "}" } else { "" }
            ));
        }
        promtool.iter().for_each(|tool| {
            _ = cluster.output(&format!("'{}' check metrics < page", tool.display()))
        });
    }
    let recorded = include_str!("../../../../tests/data/metrics.tsv")
        .lines()
        .filter(|line| !line.starts_with('#'));
    let recorded = recorded.map(str::to_owned).collect();
    assert_eq!(
        Vec::from_iter(served.symmetric_difference(&recorded)),
        [] as [&String; 0]
    );
}

#[test]
fn sdiag_counts_jobs_backfill_and_requests_until_it_is_reset() {
    let cluster = Cluster::start();
    let first = cluster.submit("-w n1 -c 3 -t 10 --wrap 'sleep 600'");
    let wide = cluster.submit("-w n1 -c 4 -t 10 --wrap true");
    cluster
        .output("sbatch --wait -w n1 -t 1 --wrap 'exit 1' || true; sbatch --test-only --wrap true");
    cluster.output(&format!("scancel {wide}; squeue -j {first}"));
    let report = cluster.output("sdiag");
    let lines = [
        "Jobs submitted: 3\nJobs started:   2\nJobs completed: 1\nJobs canceled:  1\nJobs failed:    0\n",
        "Jobs pending:   0\nJobs running:   1\n",
        "\tTotal backfilled jobs (since last slurm start): 1\n",
        "\tREQUEST_SUBMIT_BATCH_JOB                ( 4003) count:3      ave_time:",
        "\tstore: ready: not saving",
    ];
    lines
        .iter()
        .for_each(|line| assert!(report.contains(line), "no {line:?} in {report}"));
    for (option, field) in [
        ("", "/count"),
        ("-t", "/total_time"),
        ("-T", "/average_time/number"),
        ("-i", "/type_id"),
    ] {
        let kinds = sdiag(&cluster, option)["statistics"]["rpcs_by_message_type"].take();
        let values = kinds
            .as_array()
            .unwrap()
            .iter()
            .map(|kind| kind.pointer(field).unwrap().as_i64().unwrap());
        assert!(
            values.is_sorted_by_key(|value| if option == "-i" { value } else { -value }),
            "{option}: {kinds}"
        );
    }
    assert_eq!(cluster.output("sdiag -r"), "Reset scheduling statistics");
    let after = sdiag(&cluster, "")["statistics"].take();
    let counts = [
        "jobs_submitted",
        "bf_last_backfilled_jobs",
        "bf_backfilled_jobs",
        "jobs_running",
    ];
    assert_eq!(
        counts.map(|name| after[name].as_u64().unwrap()),
        [0, 0, 1, 1]
    );
}

#[test]
fn the_log_follows_jobs_and_nodes_at_the_level_that_is_set() {
    let cluster = Cluster::with_settings("SlurmctldLogFile={root}/work/log");
    let job = cluster.submit("--wait -w n2 -J $'two\\nlines' --wrap true");
    cluster.output("scontrol update NodeName=n1 State=DRAIN Reason=fan; scontrol update NodeName=n1 State=RESUME");
    cluster.await_success("grep 'INFO back in service node=\"n1\"' log");
    let log = cluster.read("log");
    let lines = [
        format!(
            "INFO submitted job={job} user=\"{}\" name=\"two\\nlines\" partition=\"main\"",
            cluster.output("id -un")
        ),
        format!("INFO started job={job} nodes=\"n2\" cpus=1"),
        format!("INFO ended job={job} state=COMPLETED exit=0:0"),
        "WARN out of service node=\"n1\" reason=\"fan\"".to_owned(),
    ];
    lines
        .iter()
        .for_each(|line| assert!(log.contains(line), "no {line:?} in {log}"));

    cluster.output(&format!("mv log old; kill -USR2 {}", cluster.daemon_pid(0)));
    cluster.await_success("test -e log");
    cluster.output("scontrol setdebug error; scontrol setdebug debug nodes=n1");
    let quiet = cluster.submit("--wait -w n1 --wrap true");
    cluster.output("scontrol show config | grep -x 'SlurmctldDebug *= error'");
    cluster.await_success(&format!("grep 'DEBUG step .* job={quiet}' ../daemons.log"));
    cluster.output("scontrol reconfigure");
    let loud = cluster.submit("--wait --wrap true");
    cluster.await_success(&format!("grep 'ended job={loud} ' log"));
    assert!(!cluster.read("log").contains(&format!("job={quiet} ")));
    assert!(
        cluster
            .run("scontrol setdebug loud")
            .stderr
            .contains("invalid debug level: loud")
    );
    assert!(
        cluster
            .run("scontrol setdebug info nodes=n9")
            .stderr
            .contains("no agent of a node \"n9\"")
    );
}
