//! Limits on CPUs, memory and devices: by cgroup v1 where this host has it, and by polling.
//! tests/kit/guest.py has v2.

use std::fs;

use crate::harness::Cluster;

/// A command that fills 200 MB, and keeps them while nobody reads.
const FILL_MEMORY: &str = "dd if=/dev/zero bs=200M count=1 | sleep 600";
/// For cgroup.conf.
const CONSTRAIN_MEMORY: &str = "ConstrainRAMSpace=yes\nConstrainSwapSpace=yes\n";
/// For slurm.conf.
const POLLING: &str = "JobAcctGatherParams=OverMemoryKill\nJobAcctGatherFrequency=task=1";

/// A cluster with these lines in cgroup.conf. `None` if this host cannot have one.
fn with_cgroups(keys: &str) -> Option<Cluster> {
    let can_write = |name| {
        fs::File::options()
            .write(true)
            .open(format!("/sys/fs/cgroup/{name}/tasks"))
            .is_ok()
    };
    if !["cpuset", "memory", "devices", "freezer"]
        .into_iter()
        .all(can_write)
    {
        eprintln!("skipped: it needs root, and cgroup v1");
        return None;
    }
    let cluster = Cluster::with_settings("TaskPlugin=task/cgroup");
    cluster.await_success("slalom status | grep 'enforced nothing'");
    cluster.write("../cgroup.conf", keys);
    cluster.output("scontrol reconfigure");
    cluster.await_success("slalom status | grep 'enforced [^:]* by cgroup v1'");
    Some(cluster)
}

/// `listing` holds a /proc/PID/cgroup. Returns a command that prints whatever is left of that
/// agent's cgroups.
fn list_leftover_cgroups(cluster: &Cluster, listing: &str) -> String {
    let roots = cluster.output(&format!(
        r"sed -En 's|^[0-9]+:([^:]+):(.*/slalom-[0-9a-f]+)/.*|\1\2|p' {listing}"
    ));
    assert!(roots.contains("memory/"), "{roots}");
    format!(
        "cd /sys/fs/cgroup; ls -d {} 2> /dev/null || true",
        roots.replace('\n', " ")
    )
}

/// Waits until the job and its steps have these states in sacct.
fn await_states(cluster: &Cluster, job: &str, states: &str) {
    cluster.await_output(&format!("sacct -n -P -j {job} -o State | xargs"), states);
}

#[test]
fn a_task_is_in_its_step_and_job_with_their_cpus_and_devices() {
    let Some(cluster) = with_cgroups(&format!(
        "{CONSTRAIN_MEMORY}ConstrainCores=yes\nConstrainDevices=yes\n"
    )) else {
        return;
    };
    assert!(
        cluster
            .output("slalom status")
            .contains("enforced CPUs, memory, swap, devices by cgroup v1")
    );
    cluster.output("scontrol show config | grep -x 'ConstrainDevices *= yes'");
    cluster
        .write("probe", "#!/bin/sh\nfor gpu in null zero; do true < /dev/$gpu && echo $gpu; done 2>&- | xargs echo\n");
    cluster.write(
        "job",
        "#!/bin/sh\nsrun -n2 cat /proc/self/cgroup > listing\n./probe\nsrun -n1 -G1 ./probe\n",
    );
    let job = cluster.submit("--wait -o out -n2 --gres=gpu:2 job");
    let nesting =
        cluster.output("grep :memory: listing | grep -o 'job_[^/]*/step_[^/]*/task_.$' | sort");
    assert_eq!(
        nesting,
        format!("job_{job}/step_0/task_0\njob_{job}/step_0/task_1")
    );
    assert_eq!(cluster.read("out"), "null zero\nnull");
    assert_eq!(
        cluster.output(
            "srun -w n1 -n1 -c1 sh -c 'taskset -pc $(nproc --all --ignore=1),0 $$ >&-; nproc'"
        ),
        "1"
    );
    cluster.await_output(&list_leftover_cgroups(&cluster, "listing"), "");
}

#[test]
fn a_job_over_its_cgroups_limit_ends_whole_and_says_what_to_change() {
    let Some(cluster) = with_cgroups(CONSTRAIN_MEMORY) else {
        return;
    };
    let job = cluster.submit(&format!(
        "-w n1 -o out --mem-per-cpu=50 --wrap '{FILL_MEMORY}'"
    ));
    await_states(&cluster, &job, "OUT_OF_MEMORY OUT_OF_MEMORY");
    let output = cluster.read("out");
    assert!(
        output.contains(&format!(
            "job {job} had a limit of 50M on n1, and a peak of 5"
        )),
        "{output}"
    );
    assert!(
        output.contains("hint: ask for more, as with --mem-per-cpu=100M"),
        "{output}"
    );

    let elsewhere = format!("srun -N1 -w n2 sh -c \"{FILL_MEMORY}\"; sleep 600");
    let job = cluster.submit(&format!("-N2 -o out --mem=50 --wrap '{elsewhere}'"));
    cluster.await_state(&job, "OUT_OF_MEMORY");
    assert!(cluster.read("out").contains("limit of 50M on n2"));

    let ran = cluster.run(&format!("srun -J alone --mem=50 sh -c '{FILL_MEMORY}'"));
    assert!(
        ran.status != 0 && ran.stderr.contains("--mem=100M"),
        "{ran:?}"
    );
    cluster.await_output("sacct -X -n -P --name alone -o State", "OUT_OF_MEMORY");
}

#[test]
fn a_step_over_a_lower_limit_of_its_own_ends_alone() {
    for cluster in [
        with_cgroups(CONSTRAIN_MEMORY),
        Some(Cluster::with_settings(POLLING)),
    ]
    .into_iter()
    .flatten()
    {
        let job = cluster.submit(&format!(
            "-o out --mem=1000 --wrap 'srun --mem=50 sh -c \"{FILL_MEMORY}\"; true'"
        ));
        await_states(&cluster, &job, "COMPLETED COMPLETED OUT_OF_MEMORY");
        assert!(
            cluster
                .read("out")
                .contains(&format!("step {job}.0 had a limit of 50M"))
        );
    }
}

#[test]
fn the_page_cache_does_not_exceed_a_limit_and_usage_comes_from_the_cgroup() {
    let Some(cluster) = with_cgroups(CONSTRAIN_MEMORY) else {
        return;
    };
    // Nobody waits for a child whose parent ignores its end, so only a cgroup knows its time.
    let unreaped = "$SIG{CHLD} = 'IGNORE'; if (!fork) { 1 until (times)[0] > 1; exit } wait";
    cluster.write(
        "job",
        &format!("#!/usr/bin/perl\nsystem 'dd if=/dev/zero of=big bs=1M count=80 oflag=dsync';\n{unreaped}\n"),
    );
    let job = cluster.submit("--wait --mem=50 job");
    assert!(
        cluster
            .output(&format!("sacct -n -P -j {job}.batch -o TotalCPU"))
            .as_str()
            > "00:01"
    );
}

#[test]
fn a_suspended_job_is_stopped_but_not_frozen() {
    let Some(cluster) = with_cgroups(CONSTRAIN_MEMORY) else {
        return;
    };
    let job = cluster.submit("--wrap 'echo $$ > pid; while :; do sleep 0.01; done'");
    cluster.await_success("test -s pid");
    cluster.output(&format!("scontrol suspend {job}"));
    cluster.await_success("grep '^State:.[TD]' /proc/$(cat pid)/status");
    cluster.await_output(
        "cat /sys/fs/cgroup/freezer$(sed -n 's/.*:freezer://p' /proc/$(cat pid)/cgroup)/freezer.state",
        "THAWED",
    );
    cluster.output(&format!("scontrol resume {job}"));
    cluster.await_success("grep '^State:.[RS]' /proc/$(cat pid)/status");
}

#[test]
fn nothing_is_left_whichever_of_agent_and_supervisor_is_killed() {
    let Some(mut cluster) = with_cgroups(CONSTRAIN_MEMORY) else {
        return;
    };
    // Only its cgroup ties this daemon to the job.
    let daemon = "(setsid env -i sh -c \"echo \\$\\$ > daemon.$1; exec sleep 600\" &)";
    let rest = "cat /proc/self/cgroup > listing; echo $PPID > supervisor.$1; until [ -e go ]; do sleep 0.02; done";
    cluster.write("job", &format!("#!/bin/sh\n{daemon}\n{rest}\n"));
    let start_job = |cluster: &Cluster, name: &str| {
        cluster.submit(&format!("-w n1 --no-requeue job {name}"));
        cluster.await_success(&format!("test -s daemon.{name} -a -s supervisor.{name}"));
    };
    let await_clean = |cluster: &Cluster, name: &str| {
        cluster.await_output(&list_leftover_cgroups(cluster, "listing"), "");
        cluster.await_success(&format!(
            "! grep -qs '^State:.[^Z]' /proc/$(cat daemon.{name})/status"
        ));
    };
    start_job(&cluster, "a");
    cluster.output("kill -KILL $(cat supervisor.a)");
    await_clean(&cluster, "a");

    start_job(&cluster, "b");
    cluster.kill_agent("n1");
    cluster.output("kill -KILL $(cat supervisor.b)");
    assert_ne!(
        cluster.output(&list_leftover_cgroups(&cluster, "listing")),
        ""
    );
    cluster.start_agent("n1");
    await_clean(&cluster, "b");

    start_job(&cluster, "c");
    cluster.kill_agent("n1");
    cluster.output("touch go");
    await_clean(&cluster, "c");
    cluster.start_agent("n1");
}

#[test]
fn steps_that_come_and_go_together_all_get_their_cgroups() {
    let Some(cluster) = with_cgroups(&format!("{CONSTRAIN_MEMORY}ConstrainCores=yes\n")) else {
        return;
    };
    let job =
        cluster.submit("-w n1 -a 1-100 --no-requeue -o listing.%a --wrap 'cat /proc/self/cgroup'");
    cluster.await_state(&job, "COMPLETED");
    assert_eq!(
        cluster.output("cat listing.* | grep -c ':memory:.*/job_[0-9]*/step_batch/task_0'"),
        "100"
    );
    cluster.await_output(&list_leftover_cgroups(&cluster, "listing.1"), "");
}

#[test]
fn a_limit_that_cannot_be_enforced_stops_the_agent_with_the_reason() {
    let mut cluster = Cluster::with_settings("TaskPlugin=task/cgroup");
    cluster.kill_agent("n1");
    for (key, reason) in [
        ("CgroupMountpoint=/absent", "mounted under /absent"),
        ("CgroupPlugin=disabled", "disabled"),
    ] {
        cluster.write("../cgroup.conf", &format!("ConstrainRAMSpace=yes\n{key}\n"));
        let ran = cluster.run("slurmd -D -N n1");
        assert_eq!(ran.status, 1, "{ran:?}");
        assert!(
            ran.stderr.contains("cannot enforce ConstrainRAMSpace") && ran.stderr.contains(reason),
            "{ran:?}"
        );
    }
}

#[test]
fn without_task_cgroup_nothing_is_enforced_and_check_says_so() {
    let cluster = Cluster::start();
    cluster.write("../cgroup.conf", CONSTRAIN_MEMORY);
    cluster.output("scontrol reconfigure");
    assert!(
        cluster
            .run("slalom check")
            .stdout
            .contains("no effect until TaskPlugin names task/cgroup")
    );
    cluster.output("srun --mem=50 dd if=/dev/zero of=/dev/null bs=200M count=1");
    assert_eq!(
        cluster.output("srun cat /proc/self/cgroup"),
        cluster.output("cat /proc/self/cgroup")
    );
}

#[test]
fn polling_adds_up_a_jobs_steps_and_counts_shared_pages_once() {
    let cluster = Cluster::with_settings(POLLING);
    cluster.await_success("slalom status | grep 'enforced memory by polling'");
    let forks =
        "$block = 'x'; $block x= 60e6; fork; fork; fork; open my $mark, '>', 'forked'; sleep 600";
    cluster.write("forks", &format!("#!/usr/bin/perl\n{forks}\n"));
    let sharing = cluster.submit("--mem=200 forks");
    cluster.await_success("test -e forked");

    let step = format!("srun --overlap sh -c \"{FILL_MEMORY}\"");
    let job = cluster.submit(&format!(
        "-o out --mem=300 --acctg-freq=0 --wrap '{step} & {step}; touch went_on'"
    ));
    cluster.await_state(&job, "OUT_OF_MEMORY");
    assert!(cluster.read("out").contains("had a limit of 300M"));
    assert!(!cluster.path("went_on").exists());
    // A poll of the first job has fallen within the life of the second.
    assert_eq!(cluster.field(&sharing, "JobState"), "RUNNING");
}

#[test]
fn a_personal_cluster_enforces_only_memory_that_was_asked_for() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    cluster.output("sbatch --wait -o listing --wrap 'srun cat /proc/self/cgroup'");
    assert!(!cluster.read("listing").contains("/job_1/"));
    cluster.await_success("slalom status | grep 'enforced .*memory by .*only where a job asks'");
    let job = cluster.submit(&format!("-o out --mem=50 --wrap '{FILL_MEMORY}'"));
    cluster.await_state(&job, "OUT_OF_MEMORY");
    assert!(cluster.read("out").contains("had a limit of 50M"));
}
