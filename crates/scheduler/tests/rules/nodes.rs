//! Nodes that fall silent, reboot, come back or are taken out of service.

use slalom_model::{Megabytes, NodeTransition, StepId};

use crate::bench::*;

#[test]
fn a_launch_that_was_lost_is_sent_again_and_one_that_arrived_is_not() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("");
    cluster.agents.get_mut("n1").unwrap().is_connected = false;
    let lost = cluster.submit("");
    cluster.restart();
    cluster.connect_all();
    assert_eq!(
        cluster
            .launches
            .iter()
            .map(|(_, key)| key.attempt.job.0)
            .collect::<Vec<_>>(),
        [1, lost.0]
    );
}

#[test]
fn a_job_that_finished_in_time_while_nobody_listened_has_not_timed_out() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("time=1");
    cluster.restart();
    cluster.exit(job, 0);
    cluster.wait_minutes(2);
    cluster.connect_all();
    assert_eq!(
        (
            cluster.state(job).as_str(),
            cluster.job(job).elapsed_seconds(cluster.now)
        ),
        ("COMPLETED", 0)
    );
}

#[test]
fn a_silent_nodes_job_runs_again_as_a_new_attempt_and_the_old_one_is_killed_on_its_return() {
    let mut cluster = Bench::new(cluster(2));
    let (again, once) = (cluster.submit(""), cluster.submit("no-requeue"));
    cluster.disconnect("n1");
    cluster.wait_minutes(4);
    assert_eq!(cluster.layout(again), "n1:0");
    cluster.wait_minutes(1);
    assert_eq!(
        (
            cluster.layout(again).as_str(),
            cluster.job(again).attempt,
            cluster.state(once).as_str()
        ),
        ("n2:0", 1, "NODE_FAIL")
    );
    cluster.connect("n1");
    assert!(cluster.agents["n1"].running.is_empty() && cluster.node("n1").takes_jobs());
    assert_eq!(cluster.state(again), "RUNNING");
}

#[test]
fn after_a_reboot_a_job_is_requeued_rather_than_launched_twice() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("");
    cluster.reboot("n1");
    cluster.connect("n1");
    assert_eq!(
        cluster
            .launches
            .iter()
            .map(|(_, key)| (key.attempt.number, key.step))
            .collect::<Vec<_>>(),
        [(0, StepId::Batch), (1, StepId::Batch)]
    );
}

#[test]
fn a_job_that_keeps_taking_its_node_down_is_held() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("");
    for _ in 0..6 {
        cluster.reboot("n1");
        cluster.connect("n1");
    }
    assert_eq!(cluster.state(job), "launch failed requeued held");
}

#[test]
fn the_site_says_how_often_a_job_is_requeued_before_it_is_held() {
    let mut setup = cluster(1);
    setup.policy.requeues_before_hold = 1;
    let mut cluster = Bench::new(setup);
    let job = cluster.submit("");
    let is_held = [(); 2].map(|()| {
        cluster.reboot("n1");
        cluster.connect("n1");
        cluster.wait_minutes(5);
        cluster.job(job).hold.is_some()
    });
    assert_eq!(is_held, [false, true]);
}

#[test]
fn a_node_with_too_little_memory_is_drained_until_it_has_nearly_enough() {
    let mut cluster = Bench::new(cluster(1));
    cluster.setup.nodes[0].hardware.memory = Megabytes(8000);
    cluster.connect("n1");
    assert!(
        cluster
            .node("n1")
            .service
            .reason
            .as_ref()
            .unwrap()
            .text
            .starts_with("Low RealMemory")
    );
    cluster.setup.nodes[0].hardware.memory = Megabytes(15800);
    cluster.connect("n1");
    assert_eq!(
        (
            cluster.node("n1").takes_jobs(),
            cluster.node("n1").spec.hardware.memory
        ),
        (true, Megabytes(15800))
    );
}

#[test]
fn an_administrators_drain_outlasts_restarts_and_silence() {
    let mut cluster = Bench::new(cluster(1));
    cluster.set_node("n1", NodeTransition::Drain).unwrap();
    cluster.restart();
    cluster.wait_minutes(10);
    cluster.connect("n1");
    let (job, service) = (cluster.submit(""), cluster.node("n1").service.clone());
    assert_eq!(
        (
            service.drain,
            service.down,
            service.reason.as_ref().unwrap().text.as_str()
        ),
        (true, false, "test")
    );
    assert_eq!(cluster.state(job), "ReqNodeNotAvail, UnavailableNodes:n1");
}

#[test]
fn a_reboot_waits_for_the_nodes_jobs_and_then_puts_it_back() {
    let mut cluster = Bench::new(cluster(1));
    let running = cluster.submit("");
    cluster
        .set_node(
            "n1",
            NodeTransition::Reboot {
                asap: true,
                then_down: false,
                then_resume: false,
            },
        )
        .unwrap();
    let waiting = cluster.submit("");
    assert!(!cluster.node("n1").service.reboot.unwrap().issued);
    cluster.exit(running, 0);
    assert!(cluster.node("n1").service.reboot.unwrap().issued && cluster.job(waiting).is_pending());
    cluster.reboot("n1");
    cluster.connect("n1");
    assert_eq!(cluster.state(waiting), "RUNNING");
}

#[test]
fn removing_a_node_from_the_configuration_requeues_its_jobs() {
    let mut cluster = Bench::new(cluster(2));
    let job = cluster.submit("");
    cluster.setup.nodes.remove(0);
    cluster.scheduler.reconfigure(cluster.setup.clone());
    cluster.conclude();
    assert_eq!(
        (cluster.layout(job).as_str(), cluster.job(job).attempt),
        ("n2:0", 1)
    );
}

#[test]
fn a_node_that_returns_takes_no_job_until_what_was_given_up_has_been_killed() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("exclusive");
    cluster.disconnect("n1");
    cluster.wait_minutes(5);
    cluster.ends_at_once = false;
    cluster.connect("n1");
    assert!(cluster.job(job).is_pending());
    cluster.exit_step(cluster.launches[0].1, 1);
    assert_eq!(
        (cluster.state(job).as_str(), cluster.job(job).attempt),
        ("RUNNING", 1)
    );
}

#[test]
fn a_node_that_returns_to_the_configuration_has_the_same_state_after_a_restart() {
    let mut cluster = Bench::new(cluster(2));
    cluster.set_node("n2", NodeTransition::Drain).unwrap();
    cluster.reconfigure(crate::bench::cluster(1));
    cluster.reconfigure(crate::bench::cluster(2));
    let before = cluster.node("n2").service.clone();
    cluster.restart();
    assert_eq!(cluster.node("n2").service, before);
}

#[test]
fn a_state_that_a_new_configuration_gives_a_node_lasts_through_a_restart() {
    let mut cluster = Bench::new(cluster(1));
    for drain in [true, false] {
        let mut setup = cluster.setup.clone();
        setup.nodes[0].initial.drain = drain;
        cluster.reconfigure(setup);
        assert_eq!(cluster.node("n1").service.drain, drain);
        cluster.restart();
        assert_eq!(cluster.node("n1").service.drain, drain);
    }
}

fn ids(cluster: &Bench) -> Vec<(String, u32)> {
    let nodes = cluster.snapshot.nodes();
    nodes
        .map(|node| (node.spec.name.clone(), node.id.0))
        .collect()
}

/// The four nodes n1 to n4, less one.
fn cluster_without(name: &str) -> slalom_scheduler::Setup {
    let mut setup = cluster(4);
    setup.nodes.retain(|node| node.name != name);
    setup.partitions[0].nodes.retain(|node| node != name);
    setup
}

#[test]
fn a_node_keeps_its_id_through_restarts_removals_and_its_own_return() {
    let mut cluster = Bench::new(cluster_without("n2"));
    let named =
        |ids: &[(&str, u32)]| Vec::from_iter(ids.iter().map(|(name, id)| (name.to_string(), *id)));
    cluster.reconfigure(cluster_without("n1"));
    assert_eq!(ids(&cluster), named(&[("n2", 3), ("n3", 1), ("n4", 2)]));
    cluster.restart();
    assert_eq!(ids(&cluster), named(&[("n2", 3), ("n3", 1), ("n4", 2)]));
    assert_eq!(
        cluster.node_descriptions[&slalom_model::NodeId(0)].name,
        "n1"
    );

    // This change is made while no controller runs.
    cluster.setup = cluster_without("n3");
    cluster.restart();
    assert_eq!(ids(&cluster), named(&[("n1", 0), ("n2", 3), ("n4", 2)]));
}

#[test]
fn nodes_are_allocated_in_the_order_of_the_configuration_whatever_their_ids() {
    let mut cluster = Bench::new(cluster_without("n2"));
    cluster.reconfigure(crate::bench::cluster(4));
    cluster.agents.insert("n2".into(), Agent::default());
    cluster.connect_all();
    let pair = cluster.submit("nodes=2 exclusive contiguous");
    assert_eq!(cluster.layout(pair), "n1:0-7 n2:0-7");
    cluster.exit(pair, 0);
    let all = cluster.submit("nodes=4");
    assert_eq!(cluster.layout(all), "n1:0 n2:0 n3:0 n4:0");
}
