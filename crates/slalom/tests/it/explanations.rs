//! `slalom why`, `slalom logs`, seff and swait.

use crate::harness::Cluster;

const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.05; done";

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    parts
        .iter()
        .for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

fn finished(cluster: &Cluster, arguments: &str) -> String {
    let job = cluster.submit(arguments);
    cluster.output(&format!("swait {job}"));
    job
}

#[test]
fn why_explains_an_end_with_the_last_errors_made_harmless() {
    let cluster = Cluster::start();
    let why = |arguments| cluster.output(&format!("slalom why {}", finished(&cluster, arguments)));
    let missing = why(r#"-J typo -e errors --wrap 'echo fine; printf "\033[2J\n" >&2; pyhton'"#);
    assert_says(
        &missing,
        &[
            "(typo) failed with exit status 127",
            "command was not found",
            "/errors:",
            "pyhton",
        ],
    );
    assert!(
        !missing.contains('\x1b') && !missing.contains("fine"),
        "{missing}"
    );
    assert_says(
        &why("--wrap 'ulimit -c 0; kill -SEGV $$'"),
        &["was killed by SIGSEGV", "memory that is not its own"],
    );
    assert_says(
        &why("-o /proc/none/out --wrap true"),
        &["could not be started", "/proc/none/out"],
    );
    assert_says(
        &why("--wrap 'srun -J inner false; true'"),
        &["succeeded", "step 0 (inner) failed with exit status 1"],
    );
    let array = why("-a 1-4 --wrap 'exit $((SLURM_ARRAY_TASK_ID > 2))'");
    assert_says(
        &array,
        &[
            "has 4 tasks: 2 completed, 2 failed",
            "did not succeed: 3-4",
            "_3 (wrap) failed",
        ],
    );
    assert_eq!(cluster.run("slalom why 99999").status, 1);
}

#[test]
fn why_follows_a_job_from_waiting_to_being_cancelled() {
    let cluster = Cluster::start();
    let hog = cluster.submit(&format!("-J hog -N2 -n8 -t 10 --wrap '{UNTIL_GO}'"));
    cluster.await_state(&hog, "RUNNING");
    let next = cluster.submit("--wrap true");
    let why = |job| cluster.output(&format!("slalom why {job}"));
    assert_says(&why(&next), &["has been waiting", &format!("{hog} (hog")]);
    assert_says(
        &why(&hog),
        &["has been running", "n[1-2]", "time limit of 00:10:00"],
    );
    cluster.output(&format!("scontrol requeuehold {hog}"));
    cluster.await_state(&hog, "PENDING");
    assert_says(
        &why(&hog),
        &[
            "on hold",
            "attempt 2; the one before was sent back to the queue",
        ],
    );
    cluster.output(&format!("scancel {hog}"));
    assert_says(
        &why(&hog),
        &[&format!("was cancelled by {}", cluster.output("id -un"))],
    );
}

#[test]
fn logs_prints_each_file_to_its_own_stream() {
    let cluster = Cluster::start();
    let job = finished(
        &cluster,
        "-o %x-%j.out -e errors --wrap 'echo out; echo err >&2'",
    );
    let ran = cluster.run(&format!("cd /; slalom logs {job}"));
    assert_eq!(
        (ran.status, &*ran.stdout, &*ran.stderr),
        (0, "out\n", "err\n")
    );
    let ran = cluster.run(&format!("rm errors; mkfifo errors; slalom logs {job}"));
    assert_eq!((ran.status, &*ran.stdout), (1, "out\n"));
    assert_says(&ran.stderr, &["not a plain file"]);
}

#[test]
fn following_waits_for_the_start_and_stops_at_the_end() {
    let cluster = Cluster::start();
    cluster.write("out", "left by an earlier job\n");
    let job = cluster.submit(&format!(
        "-H -o out --wrap 'echo first; {UNTIL_GO}; printf last'"
    ));
    assert_says(
        &cluster.run(&format!("slalom logs {job}")).stderr,
        &["has not started"],
    );
    let mut follower = cluster
        .command(&format!("exec slalom logs -f {job} > seen"))
        .spawn()
        .unwrap();
    cluster.output(&format!("scontrol release {job}"));
    cluster.await_success("grep -q first seen");
    cluster.write("go", "");
    assert!(follower.wait().unwrap().success());
    assert!(cluster.read("seen").ends_with("first\nlast"));
    let tasks = cluster.output(
        "slalom logs -f $(sbatch --parsable -a 1-3%1 --wrap 'echo task $SLURM_ARRAY_TASK_ID')",
    );
    assert_eq!(
        Vec::from_iter(tasks.lines().filter(|line| !line.starts_with("==>"))),
        ["task 1", "task 2", "task 3"]
    );
}

#[test]
fn seff_compares_use_with_the_request_and_suggests_less() {
    let cluster = Cluster::start();
    let job = finished(
        &cluster,
        "-c2 --mem=4G -t 600 --wrap 'dd if=/dev/zero of=/dev/null bs=50M count=1'",
    );
    let ran = cluster.run(&format!("seff {job}"));
    assert_says(
        &ran.stdout,
        &[
            "State: COMPLETED (exit code 0)\nNodes: 1\nCores per node: 2\n",
            "of 4.00 GB (4.00 GB/node)",
        ],
    );
    let used = ran
        .stdout
        .lines()
        .find_map(|line| line.strip_prefix("Memory Utilized: ")?.strip_suffix(" MB"));
    assert!(
        (50.0..80.0).contains(&used.unwrap().parse::<f64>().unwrap()),
        "{ran:?}"
    );
    assert_says(
        &ran.stderr,
        &["seff: hint: next time, --mem=100M and --time=00:05:00"],
    );
    let held = cluster.submit("-H --wrap true");
    assert_says(
        &cluster.output(&format!("seff {held}")),
        &["not available for jobs in the PENDING state"],
    );
    assert_eq!(cluster.run("seff 99999").status, 2);
}

#[test]
fn swait_tells_an_end_from_a_timeout_and_an_error() {
    let cluster = Cluster::start();
    let array = cluster.submit("-H -a 0-3 --wrap 'exit $SLURM_ARRAY_TASK_ID'");
    assert_eq!(cluster.run(&format!("swait --timeout=1 {array}")).status, 1);
    let ran = cluster.run(&format!("scontrol release {array}; swait -Q {array}"));
    assert_eq!((ran.status, &*ran.stdout, &*ran.stderr), (0, "", ""));
    let status = |words: &str| cluster.run(&format!("swait {words}")).status;
    assert_eq!(
        [format!("--status {array}"), format!("--status {array}_0")].map(|words| status(&words)),
        [3, 0]
    );
    assert_eq!(["99999", "x", "", "--timeout=-1 1"].map(status), [2; 4]);
    assert!(
        !cluster
            .run(&format!("swait {array}"))
            .stderr
            .contains(['\r', '#'])
    );
    if cluster.run("command -v script").status == 0 {
        assert_says(
            &cluster.output(&format!("script -qc 'swait {array}' /dev/null")),
            &["#] 4/4 ended, 3 failed"],
        );
    }
}

#[test]
fn inside_a_job_swait_waits_for_its_steps() {
    let cluster = Cluster::start();
    let step = format!("touch up; {UNTIL_GO}; echo step");
    let script = format!(
        "#!/bin/sh\nsrun sh -c '{step} >> order' &\nuntil [ -e up ]; do sleep 0.05; done\n"
    );
    cluster.write(
        "job.sh",
        &(script + "swait --timeout=1 || touch go\nswait\necho script >> order\n"),
    );
    finished(&cluster, "job.sh");
    assert_eq!(cluster.read("order"), "step\nscript");
}
