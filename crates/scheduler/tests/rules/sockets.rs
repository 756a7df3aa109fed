//! Placement within a node: sockets, and the devices near them.

use slalom_model::{
    Device, Fault, GPU, GresRequest, GresShare, IndexSet, JobId, Resources, SHARD, StepSpec,
};
use slalom_scheduler::Setup;

use crate::bench::*;

/// One node of two sockets of four CPUs. GPUs 0 and 1 are near the second socket, and each GPU has four shards.
fn with_gpus() -> Setup {
    let mut setup = cluster(1);
    add_gpus(&mut setup.nodes[0], "a100", 4);
    setup.policy.gres_types = vec![GPU.into(), SHARD.into()];
    let hardware = &mut setup.nodes[0].hardware;
    let gpu = |index| Device {
        name: GPU.into(),
        index,
        cores: if index < 2 {
            (4..8).into()
        } else {
            (0..4).into()
        },
        parts: (index * 4..index * 4 + 4).into(),
        ..Device::default()
    };
    hardware.devices = (0..4).map(gpu).collect();
    hardware.gres.push(GresShare {
        name: SHARD.into(),
        count: 16,
        devices: IndexSet::below(16),
        ..GresShare::default()
    });
    setup
}

fn submit(cluster: &mut Bench, options: &str, change: fn(&mut Resources)) -> JobId {
    let mut submission = job(options);
    change(submission.request.resources.edit());
    cluster.send(&ANN, submission).unwrap()
}

fn shards(cluster: &Bench, job: JobId) -> String {
    cluster.job(job).allocation().unwrap().nodes[0].gres[0]
        .devices
        .to_string()
}

#[test]
fn a_wide_task_gets_one_socket_and_the_fullest_that_has_room() {
    let mut cluster = Bench::new(cluster(1));
    let jobs = ["cpus=2", "cpus=3", "cpus=2"].map(|options| cluster.submit(options));
    assert_eq!(
        jobs.map(|job| cluster.layout(job)),
        ["n1:0-1", "n1:4-6", "n1:2-3"]
    );
}

#[test]
fn tasks_per_socket_waits_for_room_on_each_socket() {
    let mut cluster = Bench::new(cluster(1));
    let first = cluster.submit("cpus=3");
    let job = submit(&mut cluster, "tasks=2 cpus=2", |resources| {
        resources.tasks_per_socket = Some(1)
    });
    assert_eq!(cluster.state(job), "Resources");
    cluster.exit(first, 0);
    assert_eq!(cluster.layout(job), "n1:0-1,4-5");
}

#[test]
fn gpus_come_with_the_cpus_near_them() {
    let mut cluster = Bench::new(with_gpus());
    let jobs =
        ["gpus=1 cpus=2", "gpus=2 cpus=2", "gpus=1 cpus=2"].map(|options| cluster.submit(options));
    assert_eq!(
        jobs.map(|job| cluster.layout(job)),
        ["n1:0-1/2", "n1:4-5/0-1", "n1:2-3/3"]
    );
    for (options, layout) in [
        ("gpus=2 cpus=6", "n1:0-2,4-6/0,2"),
        ("gpus=4 tasks=2", "n1:0,4/0-3"),
        ("gpus=1 cpus=5", "n1:0,4-7/0"),
    ] {
        let mut cluster = Bench::new(with_gpus());
        let job = cluster.submit(options);
        assert_eq!(cluster.layout(job), layout, "{options}");
    }
}

#[test]
fn enforced_binding_waits_where_a_preference_would_take_far_cpus() {
    let mut cluster = Bench::new(with_gpus());
    let first = cluster.submit("cpus=4");
    assert_eq!(cluster.layout(first), "n1:0-3");
    cluster.submit("gpus=2");
    let strict = submit(&mut cluster, "gpus=1", |resources| {
        resources.cpus_near_gpus = Some(true)
    });
    assert_eq!(cluster.state(strict), "Resources");
    let lax = cluster.submit("gpus=1");
    assert_eq!(cluster.layout(lax), "n1:5/2");
    cluster.exit(first, 0);
    assert_eq!(cluster.layout(strict), "n1:0/3");
}

#[test]
fn gpus_per_socket_come_from_different_sockets() {
    let mut cluster = Bench::new(with_gpus());
    let job = submit(&mut cluster, "tasks=2", |resources| {
        resources.sockets_per_node = Some(2);
        resources.gres_per_socket = GresRequest::parse_gpus("1").unwrap();
    });
    assert_eq!(cluster.layout(job), "n1:0,4/0,2");
}

#[test]
fn exact_steps_get_the_cpus_near_their_gpus() {
    let mut cluster = Bench::new(with_gpus());
    let job = cluster.submit("salloc exclusive");
    let step = StepSpec {
        resources: resources("tasks=1 cpus=2 gres=gpu:2"),
        ..StepSpec::default()
    };
    let steps = [(); 2].map(|()| cluster.step(job, step.clone()).unwrap().unwrap());
    assert_eq!(
        shares(steps.iter().map(|step| &step.nodes[0].share)),
        "n1:4-5/0-1 n1:0-1/2-3"
    );
}

#[test]
fn a_gpu_is_given_out_whole_or_in_shards_but_never_both() {
    let mut setup = with_gpus();
    for gpu in &mut setup.nodes[0].hardware.devices {
        gpu.cores = IndexSet::default();
    }
    let mut cluster = Bench::new(setup);
    let [three, whole, two, one] = ["gres=shard:3", "gpus=2", "gres=shard:2", "gres=shard:1"]
        .map(|options| cluster.submit(options));
    assert_eq!(
        [three, two, one].map(|job| shards(&cluster, job)),
        ["0-2", "12-13", "3"]
    );
    assert_eq!(cluster.layout(whole), "n1:1/1-2");
    let waiting = cluster.submit("gpus=1");
    assert_eq!(cluster.state(waiting), "Resources");
    cluster.exit(two, 0);
    assert_eq!(cluster.layout(waiting), "n1:2/3");
    let refusal = cluster.try_submit_as(&ANN, "gres=shard:5").unwrap_err();
    assert!(
        refusal.fault == Fault::NODE_CONFIGURATION
            && refusal.hint.unwrap().contains("more than one GPU")
    );
}

#[test]
fn the_site_may_let_shards_span_gpus_and_prefer_the_emptiest() {
    let mut setup = with_gpus();
    for gpu in &mut setup.nodes[0].hardware.devices {
        gpu.cores = IndexSet::default();
    }
    setup.policy.shards_span_gpus = true;
    setup.policy.shares_least_loaded_gpu = true;
    let mut cluster = Bench::new(setup);
    let [wide, small] = ["gres=shard:5", "gres=shard:1"].map(|options| cluster.submit(options));
    let apart = submit(&mut cluster, "tasks=2", |resources| {
        resources.gres_per_task = GresRequest::parse_list("shard:1").unwrap();
        resources.one_task_per_gpu = Some(true);
    });
    assert_eq!(
        [wide, small, apart].map(|job| shards(&cluster, job)),
        ["0-4", "8", "5,12"]
    );
}

#[test]
fn a_resource_that_is_never_used_up_bounds_each_job_alone() {
    let mut setup = cluster(1);
    setup.policy.gres_types = vec!["disk".into()];
    let disk = GresShare {
        name: "disk".into(),
        count: 4,
        is_never_used_up: true,
        ..GresShare::default()
    };
    setup.nodes[0].hardware.gres.push(disk);
    let mut cluster = Bench::new(setup);
    let [first, second] = ["gres=disk:4 time=10"; 2].map(|options| cluster.submit(options));
    let wide = cluster.submit("gres=disk:4 tasks=8 time=10");
    let short = cluster.submit("gres=disk:3 time=5");
    assert_eq!(
        [first, second, short].map(|job| cluster.state(job)),
        ["RUNNING"; 3]
    );
    assert!(cluster.try_submit_as(&ANN, "gres=disk:5").is_err());
    for job in [first, second, short] {
        cluster.exit(job, 0);
    }
    assert_eq!(cluster.state(wide), "RUNNING");
}

#[test]
fn packed_steps_fill_one_node_before_the_next() {
    for (request, expected) in [("nodes=2 tasks=6", &[5, 1][..]), ("tasks=6", &[6])] {
        let mut cluster = Bench::new(cluster(2));
        let job = cluster.submit("salloc nodes=2 exclusive");
        let spec = StepSpec {
            resources: Resources {
                packs_nodes: Some(true),
                ..resources(request)
            },
            ..StepSpec::default()
        };
        let step = cluster.step(job, spec).unwrap().unwrap();
        let tasks: Vec<u32> = step.nodes.iter().map(|node| node.ranks.len()).collect();
        assert_eq!(tasks, expected, "{request}");
    }
}

#[test]
fn a_whole_socket_is_all_its_cores_but_the_specialized_ones() {
    let mut setup = cluster(1);
    setup.policy.allocation_unit = slalom_config::AllocationUnit::Socket;
    setup.nodes[0].hardware.specialized_cpus = "3,6-7".parse().unwrap();
    let mut cluster = Bench::new(setup);

    let jobs = ["tasks=3", "tasks=1", "tasks=1"].map(|options| cluster.submit(options));
    assert_eq!(
        [cluster.layout(jobs[0]), cluster.layout(jobs[1])],
        ["n1:0-2", "n1:4-5"]
    );
    assert!(cluster.job(jobs[2]).is_pending());
}
