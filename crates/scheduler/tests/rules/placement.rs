//! Which nodes, CPUs, memory and devices a request gets.

use slalom_model::{Fault, Megabytes};

use crate::bench::*;

fn mixed() -> Bench {
    let mut setup = cluster(4);
    add_gpus(&mut setup.nodes[2], "a100", 2);
    add_gpus(&mut setup.nodes[3], "v100", 1);
    add_gpus(&mut setup.nodes[3], "a100", 1);
    for (node, features) in setup
        .nodes
        .iter_mut()
        .zip(["intel ib", "intel", "amd ib", "amd"])
    {
        node.features = features.split(' ').map(Into::into).collect();
    }
    Bench::new(setup)
}

#[test]
fn each_way_of_asking_gets_its_nodes_cpus_and_gpus() {
    for (options, layout) in [
        ("", "n1:0"),
        ("tasks=9", "n1:0-7 n2:0"),
        ("nodes=2 tasks=5", "n1:0-1,4-5 n2:0"),
        ("nodes=2 tasks=5 cyclic", "n1:0-1,4-5 n2:0"),
        ("nodes=2-3", "n1:0 n2:0 n3:0"),
        ("tasks=3 cpus=5", "n1:0-4 n2:0-4 n3:0-4"),
        ("tasks=5 per-node=2", "n1:0-1 n2:0-1 n3:0-1"),
        ("tasks=2 per-node=16", "n1:0-1"),
        ("nodes=1 tasks=4 per-node=2 exclusive", "n1:0-7"),
        ("nodes=1 tasks=20 overcommit", "n1:0"),
        ("on=n4 tasks=9", "n1:0 n4:0-7"),
        ("on=n[2-4] nodes=1", "n2:0"),
        ("on=n[2,4] nodes=1-3", "n2:0 n4:0"),
        ("not=n[1-2] exclusive", "n3:0-7/0-1"),
        ("nodes=2 not=n2 contiguous", "n3:0 n4:0"),
        ("gres=gpu:v100", "n4:0/0"),
        ("on=n4 gres=gpu:a100", "n4:0/1"),
        ("gpus=3", "n3:0/0-1 n4:0/0"),
        ("gpus=a100:3", "n3:0/0-1 n4:0/1"),
        ("gpus=4 gpus-per-task=1", "n3:0,4/0-1 n4:0,4/0-1"),
        ("gres=gpu:2 gpus-per-task=1", "n3:0,4/0-1"),
        ("gres=gpu:2 gpus-per-task=1 tasks=3", "n3:0,4/0-1 n4:0/0-1"),
        ("gres=gpu:2 gpus-per-task=v100:1 tasks=1", "n4:0/0-1"),
        ("constraint=[amd*2&intel*1]", "n1:0 n3:0 n4:0"),
        ("nodes=2 not=n1 constraint=[intel|amd]", "n3:0 n4:0"),
        ("prefer=amd", "n3:0"),
        ("prefer=amd&intel constraint=ib", "n1:0"),
    ] {
        let mut cluster = mixed();
        let job = cluster.submit(options);
        assert_eq!(cluster.layout(job), layout, "{options}");
    }
}

#[test]
fn a_request_that_can_never_be_met_is_refused_with_its_cause() {
    for (options, fault, cause) in [
        (
            "mem=17G",
            Fault::NODE_CONFIGURATION,
            "the largest has 16000M",
        ),
        ("cpus=9", Fault::NODE_CONFIGURATION, "the largest has 8"),
        ("gres=gpu:3", Fault::NODE_CONFIGURATION, "the most is 2"),
        ("gpus=5", Fault::NODE_CONFIGURATION, "which is 4"),
        (
            "nodes=3 constraint=amd",
            Fault::NODE_CONFIGURATION,
            "features amd",
        ),
        (
            "licenses=solver:3",
            Fault::INVALID_LICENSE,
            "has 2 licenses",
        ),
        ("partition=x", Fault::INVALID_PARTITION, "there are: main"),
        (
            "time=10 deadline=5",
            Fault::INVALID_TIME_LIMIT,
            "--deadline",
        ),
        (
            "mail=END mail-user=-Sexec=x",
            Fault::INVALID_VALUE,
            "not a mail address",
        ),
    ] {
        let refusal = mixed().try_submit_as(&ANN, options).unwrap_err();
        assert_eq!(refusal.fault, fault, "{options}");
        assert!(
            refusal.hint.as_ref().unwrap().contains(cause),
            "{options}: {refusal:?}"
        );
    }
}

#[test]
fn huge_counts_are_answered_without_overflow() {
    let most = u32::MAX;
    for options in [
        format!("tasks={most} cpus={most}"),
        format!("nodes={most} per-node={most}"),
        format!("tasks={most} overcommit cyclic"),
    ] {
        let mut cluster = mixed();
        if let Ok(job) = cluster.try_submit_as(&ANN, &options) {
            assert!(
                cluster.job(job).is_pending()
                    || cluster.job(job).allocation().unwrap().totals().cpus <= 32
            );
        }
    }
}

#[test]
fn memory_and_licenses_are_waited_for_like_cpus() {
    let mut cluster = Bench::new(cluster(1));
    let (first, second) = (
        cluster.submit("mem=10G licenses=solver:2"),
        cluster.submit("mem=10G"),
    );
    let third = cluster.submit("licenses=solver");
    assert_eq!(
        [cluster.state(second), cluster.state(third)],
        ["Resources", "Licenses"]
    );
    cluster.exit(first, 0);
    assert_eq!(
        [cluster.state(second), cluster.state(third)],
        ["RUNNING", "RUNNING"]
    );
    assert_eq!(cluster.node("n1").used.memory, Megabytes(10340));
}

#[test]
fn jobs_get_whole_cores() {
    let mut setup = cluster(1);
    let hardware = &mut setup.nodes[0].hardware;
    (hardware.cpus, hardware.threads_per_core) = (16, 2);
    let mut cluster = Bench::new(setup);
    let jobs = ["", "tasks=3", "tasks=2 threads=1"].map(|options| cluster.submit(options));
    assert_eq!(
        jobs.map(|job| cluster.layout(job)),
        ["n1:0-1", "n1:2-3,8-9", "n1:4-5,10-11"]
    );
}

#[test]
fn lighter_nodes_are_used_first() {
    let mut setup = cluster(2);
    setup.nodes[0].weight = 9;
    let mut cluster = Bench::new(setup);
    let job = cluster.submit("");
    assert_eq!(cluster.layout(job), "n2:0");
}

#[test]
fn a_node_taken_for_one_user_admits_only_that_user() {
    let mut cluster = Bench::new(cluster(2));
    cluster.submit("exclusive=user");
    let (other, anns) = (cluster.try_submit_as(&BOB, "").unwrap(), cluster.submit(""));
    assert_eq!(
        [cluster.layout(other), cluster.layout(anns)],
        ["n2:0", "n1:1"]
    );
}

#[test]
fn a_personal_cluster_runs_a_script_from_another_site() {
    let mut setup = cluster(1);
    setup.policy.mode = slalom_config::Mode::Personal.settings();
    setup.policy.default_memory = None;
    add_gpus(&mut setup.nodes[0], "rtx", 1);
    let mut cluster = Bench::new(setup);
    let job = cluster
        .submit("partition=gpu-long constraint=skylake gres=gpu:h100 licenses=matlab cpus=2");
    assert_eq!(cluster.layout(job), "n1:0-1/0");
    assert_eq!(cluster.node("n1").used.memory, Megabytes(4000));
    assert_eq!(
        cluster.try_submit_as(&ANN, "nodes=2").unwrap_err().fault,
        Fault::INVALID_NODE_COUNT
    );
}

#[test]
fn on_a_large_full_cluster_the_lightest_freed_node_is_found() {
    let mut setup = cluster(100);
    for node in &mut setup.nodes {
        node.weight = if node.name == "n90" { 1 } else { 2 };
    }
    let mut cluster = Bench::new(setup);
    let pair = cluster.submit("on=n[10,90] exclusive");
    cluster.submit("nodes=98 exclusive");
    let waiting = ["cpus=8", "cpus=8", "cpus=8"].map(|options| cluster.submit(options));
    cluster.exit(pair, 0);
    assert_eq!(
        [cluster.layout(waiting[0]), cluster.layout(waiting[1])],
        ["n90:0-7", "n10:0-7"]
    );
    assert_eq!(cluster.state(waiting[2]), "Resources");
}

#[test]
fn the_only_nodes_that_are_large_enough_are_found_behind_many_small_ones() {
    let mut setup = cluster(200);
    for node in &mut setup.nodes[198..] {
        (node.hardware.cpus, node.hardware.cores_per_socket) = (32, 16);
    }
    let mut cluster = Bench::new(setup);
    let job = cluster.submit("nodes=2 tasks=64");
    assert_eq!(cluster.layout(job), "n199:0-31 n200:0-31");
}

#[test]
fn a_job_waits_for_a_named_node_or_a_license_that_has_left_the_configuration() {
    let mut cluster = Bench::new(crate::bench::cluster(3));
    let requests = ["on=n3", "on=n[2-3]", "licenses=solver", "on=n[2-3] nodes=1"];
    let jobs = requests.map(|options| cluster.submit(&format!("begin=1 {options}")));
    let mut smaller = crate::bench::cluster(2);
    smaller.policy.licenses.clear();
    cluster.reconfigure(smaller);
    cluster.wait_minutes(1);
    assert_eq!(
        jobs.map(|job| cluster.state(job)),
        ["BadConstraints", "BadConstraints", "Licenses", "RUNNING"]
    );
    assert_eq!(cluster.layout(jobs[3]), "n2:0");
    assert!(cluster.explain(jobs[0])[0].starts_with("It asks for n3, which is no longer"));
    cluster.reconfigure(crate::bench::cluster(3));
    cluster.connect("n3");
    assert_eq!(jobs.map(|job| cluster.state(job)), ["RUNNING"; 4]);
}
