//! What the scheduler makes of an agent's surveys of its GPUs.

use slalom_model::{Device, GPU, GpuStatus, Hardware, NodeChange, NodeTransition, Owner, SHARD};

use crate::bench::*;

fn card(index: u32, kind: &str) -> Device {
    Device {
        name: GPU.into(),
        index,
        kind: Some(kind.into()),
        uuid: Some(format!("GPU-{index}")),
        ..Device::default()
    }
}

fn survey(cluster: &mut Bench, cards: Vec<Device>, status: GpuStatus) {
    let hardware = Hardware {
        gpu_status: Some(status),
        ..cluster.setup.nodes[0].hardware.with_gpus(cards)
    };
    cluster.scheduler.node_hardware_changed("n1", hardware);
    cluster.conclude();
}

fn gpus_of(cluster: &Bench, job: slalom_model::JobId) -> String {
    cluster.job(job).allocation().unwrap().nodes[0]
        .gpus()
        .to_string()
}

/// One node that has whichever GPUs its agent finds.
fn workstation(cards: Vec<Device>) -> Bench {
    let mut setup = cluster(1);
    setup.nodes[0].takes_host_gpus = true;
    let mut cluster = Bench::new(setup);
    survey(&mut cluster, cards, GpuStatus::default());
    cluster
}

#[test]
fn nothing_but_its_agent_puts_a_node_with_unfit_gpus_back() {
    let mut cluster = Bench::new(cluster(1));
    survey(
        &mut cluster,
        Vec::new(),
        GpuStatus {
            unfit: Some("no device file".into()),
            ..GpuStatus::default()
        },
    );
    let job = cluster.submit("");
    for transition in [
        NodeTransition::Resume,
        NodeTransition::Undrain,
        NodeTransition::Idle,
    ] {
        cluster.set_node("n1", NodeTransition::Down).unwrap();
        cluster.set_node("n1", transition).unwrap();
        assert!(
            cluster.job(job).is_pending() && !cluster.node("n1").service.takes_jobs(),
            "{transition:?}"
        );
    }
    assert_eq!(
        cluster.node("n1").service.reason.as_ref().unwrap().text,
        "no device file"
    );
    survey(&mut cluster, Vec::new(), GpuStatus::default());
    assert_eq!(cluster.state(job), "RUNNING");
}

#[test]
fn a_note_on_a_node_does_not_keep_it_in_service_when_its_gpus_fail() {
    let mut cluster = Bench::new(cluster(1));
    let note = NodeChange {
        reason: Some("a note".into()),
        ..NodeChange::default()
    };
    cluster
        .scheduler
        .change_nodes(&Owner::default(), &["n1".into()], &note)
        .unwrap();
    survey(
        &mut cluster,
        Vec::new(),
        GpuStatus {
            unfit: Some("no device file".into()),
            ..GpuStatus::default()
        },
    );
    assert!(cluster.node("n1").service.drain);
}

#[test]
fn a_job_on_a_lost_card_keeps_nobody_from_the_others() {
    let mut cluster = workstation(vec![card(0, "a100"), card(1, "a100")]);
    let first = cluster.submit("gpus=1");
    survey(&mut cluster, vec![card(1, "a100")], GpuStatus::default());
    let [second, third] = ["gpus=1"; 2].map(|options| cluster.submit(options));
    assert_eq!(
        [gpus_of(&cluster, first), gpus_of(&cluster, second)],
        ["0", "1"]
    );
    cluster.exit(first, 0);
    assert!(cluster.job(third).is_pending());
}

#[test]
fn a_card_whose_type_changes_is_not_given_out_twice() {
    let mut cluster = workstation(vec![card(0, "aldebaran"), card(1, "aldebaran")]);
    let first = cluster.submit("gpus=1");
    survey(
        &mut cluster,
        vec![card(0, "mi210"), card(1, "mi210")],
        GpuStatus::default(),
    );
    let [second, third] = ["gpus=1"; 2].map(|options| cluster.submit(options));
    assert_eq!(gpus_of(&cluster, second), "1");
    assert!(cluster.job(third).is_pending());
    cluster.exit(first, 0);
    assert_eq!(gpus_of(&cluster, third), "0");
}

#[test]
fn a_spare_card_takes_over_from_a_missing_one_and_the_others_keep_their_shards() {
    let listed = |index| Device {
        parts: (index * 4..index * 4 + 4).into(),
        uuid: None,
        ..card(index, "a100")
    };
    let mut configured = Hardware::default().with_gpus([listed(0), listed(1)]);
    configured.gres.push(slalom_model::GresShare {
        name: SHARD.into(),
        count: 8,
        ..Default::default()
    });
    let adopt = |cards: Vec<Device>| {
        let mut hardware = configured.clone();
        let outcome = hardware.adopt_gpus(&Hardware::default().with_gpus(cards));
        (
            outcome.is_ok(),
            hardware
                .gpus()
                .map(|gpu| format!("{}:{}", gpu.index, gpu.parts))
                .collect::<Vec<_>>()
                .join(" "),
        )
    };
    let missing = Device {
        is_missing: true,
        ..card(0, "a100")
    };
    assert_eq!(
        adopt(vec![missing.clone(), card(1, "a100")]),
        (false, "0:0-3 1:4-7".into())
    );
    assert_eq!(
        adopt(vec![missing, card(1, "a100"), card(2, "a100")]),
        (true, "1:4-7 2:0-3".into())
    );
}
