//! What `scontrol update NodeName=` does besides changing a node's state at once.

use slalom_model::{Fault, GresRequest, NodeChange, NodeTransition, Owner};

use crate::bench::*;

fn update(cluster: &mut Bench, change: NodeChange) -> Result<(), Fault> {
    let result = cluster
        .scheduler
        .change_nodes(&Owner::default(), &["n1".into()], &change);
    cluster.conclude();
    result.map_err(|refusal| refusal.fault)
}

fn drain_for(seconds: i64) -> NodeChange {
    NodeChange {
        state: Some(NodeTransition::Drain),
        reason: Some("disk".into()),
        resume_after: Some(seconds),
        ..NodeChange::default()
    }
}

fn gres(list: &str) -> NodeChange {
    NodeChange {
        gres: Some(GresRequest::parse_list(list).unwrap()),
        ..NodeChange::default()
    }
}

#[test]
fn resume_after_puts_a_node_back_on_time_also_after_a_restart() {
    let mut cluster = Bench::new(cluster(1));
    update(&mut cluster, drain_for(100)).unwrap();
    let job = cluster.submit("");
    cluster.restart();
    cluster.connect_all();
    cluster.wait_seconds(99);
    assert!(cluster.job(job).is_pending());
    cluster.wait_seconds(1);
    assert_eq!(cluster.state(job), "RUNNING");
}

#[test]
fn resume_after_does_not_lift_a_later_drain() {
    let mut cluster = Bench::new(cluster(1));
    update(&mut cluster, drain_for(100)).unwrap();
    cluster.set_node("n1", NodeTransition::Undrain).unwrap();
    cluster.set_node("n1", NodeTransition::Drain).unwrap();
    cluster.wait_seconds(200);
    assert!(cluster.node("n1").service.drain);
}

#[test]
fn a_node_that_is_removed_is_not_resumed() {
    let mut bench = Bench::new(cluster(2));
    update(&mut bench, drain_for(100)).unwrap();
    let mut setup = cluster(2);
    setup.nodes.remove(0);
    setup.partitions[0].nodes.remove(0);
    bench.reconfigure(setup);
    bench.wait_seconds(200);
    assert_eq!(bench.snapshot.nodes().count(), 1);
}

#[test]
fn gpus_are_taken_out_of_use_all_together_until_the_next_reconfigure() {
    let with_gpus = || {
        let mut setup = cluster(1);
        add_gpus(&mut setup.nodes[0], "a100", 2);
        setup
    };
    let mut cluster = Bench::new(with_gpus());
    let [holder, waiter] = [(); 2].map(|()| cluster.submit("gres=gpu:2"));
    assert_eq!(
        update(&mut cluster, gres("gpu:0")),
        Err(Fault::INVALID_GRES)
    );
    cluster.set_node("n1", NodeTransition::Drain).unwrap();
    cluster.exit(holder, 0);
    assert_eq!(
        update(&mut cluster, gres("gpu:1")),
        Err(Fault::INVALID_GRES)
    );
    update(&mut cluster, gres("gpu:0")).unwrap();
    cluster.set_node("n1", NodeTransition::Resume).unwrap();
    cluster.restart();
    cluster.connect_all();
    assert!(cluster.job(waiter).is_pending());

    cluster.reconfigure(with_gpus());
    assert_eq!(cluster.state(waiter), "RUNNING");
}

#[test]
fn a_forced_reboot_requeues_the_nodes_jobs() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("");
    let change = NodeChange {
        state: Some(NodeTransition::Reboot {
            asap: true,
            then_down: false,
            then_resume: false,
        }),
        ends_jobs: true,
        ..NodeChange::default()
    };
    update(&mut cluster, change).unwrap();
    assert!(cluster.job(job).is_pending());
    assert!(cluster.node("n1").service.reboot.unwrap().issued);
}

#[test]
fn a_reboot_that_waits_does_not_hide_why_the_node_goes_down() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("");
    let change = NodeChange {
        state: Some(NodeTransition::Reboot {
            asap: false,
            then_down: false,
            then_resume: false,
        }),
        ..NodeChange::default()
    };
    update(&mut cluster, change).unwrap();
    let reason = |cluster: &Bench| cluster.node("n1").service.reason.clone().unwrap().text;
    assert_eq!(reason(&cluster), "reboot requested");
    cluster.disconnect("n1");
    cluster.wait_minutes(6);
    assert_eq!(reason(&cluster), "Not responding");
}
