//! Placement in a tree of switches, and by weights that scontrol has changed.

use slalom_model::*;

use crate::bench::*;

/// Three leaves of three nodes each, which are not neighbours by name.
fn tree(is_joined: bool) -> Bench {
    let mut setup = cluster(9);
    let switch = |(name, level, nodes): (&str, u32, &str)| Switch {
        name: name.into(),
        level,
        nodes: hostlist::expand(nodes).unwrap(),
        ..Switch::default()
    };
    let leaves = [
        ("a", 0, "n[1,4,7]"),
        ("b", 0, "n[2,5,8]"),
        ("c", 0, "n[3,6,9]"),
    ]
    .into_iter();
    setup.policy.switches = leaves
        .chain(is_joined.then_some(("top", 1, "n[1-9]")))
        .map(switch)
        .collect();
    Bench::new(setup)
}

fn nodes(cluster: &Bench, job: JobId) -> String {
    cluster.job(job).allocation().unwrap().node_list()
}

#[test]
fn a_job_goes_under_the_fullest_leaf_that_holds_it_or_else_on_the_fewest() {
    let mut cluster = tree(true);
    cluster.submit("exclusive on=n2");
    let [pair, five] = [2, 5].map(|count| cluster.submit(&format!("exclusive nodes={count}")));
    assert_eq!(
        [nodes(&cluster, pair), nodes(&cluster, five)],
        ["n[5,8]", "n[1,3-4,6-7]"]
    );
    assert_eq!(
        cluster.job(pair).allocation().unwrap().nodes[0]
            .switches
            .as_deref(),
        Some("top.b")
    );
}

#[test]
fn no_job_spans_switches_that_nothing_joins() {
    assert_eq!(
        tree(false)
            .try_submit_as(&ANN, "nodes=4")
            .unwrap_err()
            .fault,
        Fault::NODE_CONFIGURATION
    );
}

#[test]
fn a_job_holds_out_for_its_switches_but_no_longer_than_the_site_allows() {
    for (wait, seconds) in [("2", 120), ("60", 300)] {
        let mut cluster = tree(true);
        cluster.submit("exclusive on=n[1-3]");
        let picky = cluster.submit(&format!("exclusive nodes=3 switches=1@{wait}"));
        cluster.restart();
        cluster.connect_all();
        cluster.wait_seconds(seconds - 1);
        assert_eq!(cluster.state(picky), "Resources");
        cluster.wait_seconds(1);
        assert_eq!(cluster.state(picky), "RUNNING");
    }
}

#[test]
fn a_changed_weight_or_feature_outlives_a_restart_but_not_a_reconfiguration() {
    let mut cluster = Bench::new(cluster(2));
    let change = NodeChange {
        weight: Some(9),
        features: Some(vec!["ib".into()]),
        ..NodeChange::default()
    };
    cluster
        .scheduler
        .change_nodes(&Owner::default(), &["n1".into()], &change)
        .unwrap();
    cluster.conclude();
    cluster.restart();
    cluster.connect_all();
    let jobs = ["", "constraint=ib"].map(|options| cluster.submit(options));
    assert_eq!(jobs.map(|job| nodes(&cluster, job)), ["n2", "n1"]);
    cluster.scheduler.reconfigure(cluster.setup.clone());
    cluster.conclude();
    cluster.restart();
    assert_eq!(
        (
            cluster.node("n1").spec.weight,
            cluster.node("n1").spec.features.len()
        ),
        (0, 0)
    );
}
