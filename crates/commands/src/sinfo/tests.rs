//! Listings of a made-up cluster.

use slalom_model::{IndexSet, Link, Megabytes, Node, Reboot};
use slalom_render::samples::{self, NOW};

use super::*;

fn listed(cluster: &Cluster, line: &str) -> String {
    let (options, _) = options::table()
        .parse(line.split(' ').map(OsString::from).collect())
        .unwrap();
    let (mut layout, order) = layout_and_order(&options).unwrap();
    let mut out = Vec::new();
    print_table(
        cluster,
        &options,
        &mut layout,
        &order,
        &Clock::fixed(NOW, ""),
        &mut out,
    );
    String::from_utf8(out)
        .unwrap()
        .lines()
        .collect::<Vec<_>>()
        .join(" ")
}

fn occupy(node: &mut Node, cpus: u32) {
    node.jobs = 1;
    node.used.cpus = IndexSet::below(cpus);
}

/// n1 is full, n2 drains a job, n3 is idle, and n4 is down and silent.
fn busy_cluster() -> Cluster {
    let mut cluster = samples::cluster();
    occupy(cluster.nodes[0].edit(), 8);
    occupy(cluster.nodes[1].edit(), 3);
    cluster.nodes[1].edit().service.edit().drain = true;
    cluster.nodes[3].edit().service.edit().down = true;
    cluster.nodes[3].edit().link = Link::Silent { since: NOW };
    cluster
}

#[test]
fn every_option_and_field_of_slurm_is_served() {
    slalom_test_data::assert_has_every_option("sinfo", &options::table());
    for name in slalom_test_data::recorded_fields("sinfo")
        .iter()
        .map(String::as_str)
        .chain(json::GROUPED_BY.split_whitespace())
    {
        assert!(FIELDS.named(name).is_some(), "{name}");
    }
}

#[test]
fn nodes_merge_across_partitions_unless_a_column_tells_those_apart() {
    let cluster = samples::cluster();
    assert_eq!(listed(&cluster, "-ho %D:%C:%N"), "4:0/32/0/32:n[1-4]");
    assert_eq!(listed(&cluster, "-ho %P:%N"), "debug*:n[1-4] gpu:n[3-4]");
    assert_eq!(
        listed(&cluster, "-ho %G:%N"),
        "(null):n[1-2] gpu:a100:2:n[3-4]"
    );
    assert_eq!(listed(&cluster, "-Nho %N"), "n1 n2 n3 n3 n4 n4");
}

#[test]
fn sizes_merge_into_a_range_unless_exact() {
    let mut cluster = samples::cluster();
    cluster.nodes[1].edit().spec.edit().hardware.memory = Megabytes(8000);
    cluster.nodes[0].edit().host.edit().load_hundredths = Some(5);
    cluster.nodes[2].edit().host.edit().load_hundredths = Some(250);
    assert_eq!(listed(&cluster, "-ho %m:%O:%N"), "8000+:0.05-2.50:n[1-4]");
    assert_eq!(
        listed(&cluster, "-e -S m -ho %m:%N"),
        "8000:n2 16000:n[1,3-4]"
    );
}

#[test]
fn free_cpus_out_of_service_count_as_other() {
    assert_eq!(
        listed(&busy_cluster(), "-ho %C:%F:%A"),
        "11/8/13/32:2/1/1/4:2/1"
    );
}

#[test]
fn states_filter_and_sort() {
    let cluster = busy_cluster();
    assert_eq!(listed(&cluster, "-p debug -ho %t"), "down* drng alloc idle");
    for (filter, nodes) in [
        ("-t IDLE,alloc", "n[1-3]"),
        ("-t mix&drain", "n2"),
        ("-t drained", ""),
        ("-t ~down", "n[1-3]"),
        ("-t maint", ""),
        ("-d", "n4"),
        ("-r", "n[1-3]"),
        ("-R", "n[2,4]"),
        ("-R -r", "n2"),
    ] {
        assert_eq!(
            listed(&cluster, &format!("{filter} -ho %N")),
            nodes,
            "{filter}"
        );
    }
    assert_eq!(
        listed(&cluster, "-t alloc -ho %R:%D:%t"),
        "debug:1:drng debug:1:alloc gpu:0:n/a"
    );
}

#[test]
fn a_node_is_idle_only_while_its_agent_is_connected() {
    let mut cluster = samples::cluster();
    cluster.nodes[0].edit().link = Link::Unknown { since: NOW };
    cluster.nodes[1].edit().link = Link::Silent { since: NOW };
    cluster.nodes[3].edit().service.edit().future = true;
    assert_eq!(listed(&cluster, "-S N -ho %T"), "unknown idle* idle");
    assert_eq!(listed(&cluster, "-F -S N -ho %t"), "unk idle* idle futr");
}

#[test]
fn a_reboot_shows_as_a_mark_until_the_node_is_empty() {
    let mut cluster = samples::cluster();
    for (node, issued) in cluster.nodes.iter_mut().zip([false, false, true]) {
        node.edit().service.edit().reboot = Some(Reboot {
            issued,
            then_down: false,
            then_resume: false,
        });
    }
    occupy(cluster.nodes[0].edit(), 1);
    assert_eq!(listed(&cluster, "-S N -ho %t"), "mix@ boot boot^ idle");
}

#[test]
fn json_has_the_recorded_shape() {
    let (cluster, clock) = (samples::cluster(), Clock::fixed(NOW, ""));
    let partitions = partition::all(&cluster);
    let line = lines::Line {
        partition_view: &partitions[1],
        nodes: vec![&cluster.nodes[2]],
        clock: &clock,
        cluster: None,
    };
    let ours = json::describe(&line, &partitions[1].json());
    let slurms = &slalom_test_data::recorded_json("sinfo")["sinfo"][0];
    slalom_test_data::assert_same_shape(&ours, slurms, "");
    for key in ["nodes", "gres", "features", "partition"] {
        assert_eq!(ours[key], slurms[key]);
    }
}
