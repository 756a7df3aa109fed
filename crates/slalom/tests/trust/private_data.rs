//! Each value of PrivateData, as an ordinary user meets it in the commands, in REST and on the
//! dashboard.

use slalom_protocol::{Reply, Request};

use crate::harness::{Cluster, as_nobody};
use crate::peer::Host;

/// Runs a command as nobody, and gives all that it prints.
fn seen_by_nobody(cluster: &Cluster, line: &str) -> String {
    let ran = cluster.run(&format!(
        "setpriv --reuid=65534 --regid=65534 --clear-groups ../slalom {line} 2>&1"
    ));
    ran.stdout.trim().to_owned()
}

/// The dashboard serves REST too. Gives a line that asks it with a token of nobody's, once a path
/// is added.
fn serve_dashboard(cluster: &mut Cluster) -> String {
    cluster.start_daemon("slalom dashboard > link");
    cluster.await_success("grep http: link");
    let address = cluster.output("grep -om1 'http://[0-9.:]*' link");
    let token = cluster.output("scontrol token username=nobody | cut -d= -f2");
    format!("curl -s -w ' %{{http_code}}' --oauth2-bearer {token} {address}")
}

#[test]
fn private_nodes_show_no_state_and_jobs_still_work() {
    let mut cluster = Cluster::with_settings("PrivateData=nodes");
    if as_nobody(&cluster).is_none() {
        return;
    }
    cluster.output("scontrol update NodeName=n2 State=DRAIN Reason=smoke");
    for line in [
        "sinfo",
        "sinfo -R",
        "sinfo --json",
        "scontrol show node",
        "scontrol --json show node n2",
    ] {
        let seen = seen_by_nobody(&cluster, line);
        assert!(
            seen.contains("slurm_load_node") && seen.contains("Access/permission denied"),
            "{line}: {seen}"
        );
    }
    assert!(seen_by_nobody(&cluster, "scontrol show partition").contains("TotalCPUs=8"));
    assert_eq!(seen_by_nobody(&cluster, "srun -w n1 echo ran"), "ran");
    let job = seen_by_nobody(&cluster, "sbatch --parsable -w n2 --wrap true");
    assert_eq!(
        seen_by_nobody(&cluster, "squeue -h -t all -w n1 -o %j"),
        "echo"
    );
    assert!(!seen_by_nobody(&cluster, &format!("why {job}")).contains("smoke"));
    assert!(seen_by_nobody(&cluster, "status").contains("hidden by PrivateData"));
    assert!(!seen_by_nobody(&cluster, "doctor").contains("not connected"));

    let get = serve_dashboard(&mut cluster);
    assert!(
        cluster
            .output(&format!("{get}/slurm/v0.0.45/node/n2"))
            .ends_with(" 403")
    );
    let overview = cluster.output(&format!("{get}/slalom/dashboard/cluster"));
    assert!(
        overview.contains(r#""nodes":[],"nodes_are_private":true"#),
        "{overview}"
    );

    cluster.output("sacctmgr -i add user nobody account=root AdminLevel=Operator");
    assert!(seen_by_nobody(&cluster, "sinfo -R").contains("smoke"));
}

#[test]
fn private_partitions_are_not_listed() {
    let mut cluster =
        Cluster::with_settings("PrivateData=partitions\nPartitionName=inner Nodes=n1");
    if as_nobody(&cluster).is_none() {
        return;
    }
    for line in [
        "sinfo",
        "scontrol show partition",
        "scontrol --json show partition inner",
    ] {
        let seen = seen_by_nobody(&cluster, line);
        assert!(
            seen.contains("slurm_load_partitions") && seen.contains("Access/permission denied"),
            "{line}: {seen}"
        );
    }
    for line in ["scontrol show node n1", "sbatch -p wrong --wrap true"] {
        assert!(!seen_by_nobody(&cluster, line).contains("inner"), "{line}");
    }
    assert_eq!(seen_by_nobody(&cluster, "srun -p inner echo ran"), "ran");

    let get = serve_dashboard(&mut cluster);
    assert!(
        cluster
            .output(&format!("{get}/slurm/v0.0.45/partitions"))
            .ends_with(" 403")
    );
    for path in ["slurm/v0.0.45/nodes", "slalom/dashboard/cluster"] {
        let reply = cluster.output(&format!("{get}/{path}"));
        assert!(
            reply.ends_with(" 200") && !reply.contains("inner"),
            "{reply}"
        );
    }
}

#[test]
fn root_on_a_node_sees_that_node_and_its_partitions_and_no_more() {
    let cluster = Cluster::with_settings(
        "PrivateData=nodes,partitions,reservations\nPartitionName=inner Nodes=n2",
    );
    cluster.output(
        "set -e; sed -i '/^NodeName=n1/s/$/ NodeHostname=far/' $SLURM_CONF; scontrol reconfigure
         scontrol create reservation Users=nobody StartTime=now+1day Duration=10 Nodes=n2
         scontrol update NodeName=n1,n2 State=DRAIN Reason=smoke",
    );
    let Ok(Reply::Cluster(mut seen)) = Host::node(&cluster, "n1").call(0, Request::Cluster) else {
        panic!("root on n1 was refused");
    };
    let with_reason = seen
        .nodes
        .iter()
        .filter(|node| node.service.reason.is_some());
    assert_eq!(
        with_reason.map(|node| &node.spec.name).collect::<Vec<_>>(),
        ["n1"]
    );
    assert_eq!(
        seen.partitions
            .iter()
            .map(|partition| &partition.name)
            .collect::<Vec<_>>(),
        ["main"]
    );
    assert!(seen.reservations.is_empty());

    // As sinfo does.
    seen.check_partitions().unwrap();
    seen.drop_private_nodes().unwrap();
    assert_eq!(
        seen.nodes
            .iter()
            .map(|node| &node.spec.name)
            .collect::<Vec<_>>(),
        ["n1"]
    );
}

#[test]
fn a_private_reservation_is_seen_by_those_who_may_use_it() {
    let mut cluster = Cluster::with_settings("PrivateData=reservations");
    if as_nobody(&cluster).is_none() {
        return;
    }
    cluster.output(
        "set -e; sacctmgr -i add account top,other; sacctmgr -i add account lab parent=top
         sacctmgr -i add user nobody account=lab
         later() { scontrol create reservation StartTime=now+1day Duration=10 Nodes=n1 Flags=OVERLAP \"$@\"; }
         later ReservationName=by_user Users=nobody; later ReservationName=by_account Accounts=top
         later ReservationName=by_group Groups=$(id -gn nobody); later ReservationName=hush_denied Users=-nobody
         later ReservationName=hush_account Accounts=other
         sacctmgr -i add qos high; later ReservationName=hush_qos QOS=high Flags=USER_DELETE,OVERLAP
         scontrol create reservation ReservationName=hush_now Users=root StartTime=now Duration=10 Nodes=n2",
    );
    assert_eq!(
        seen_by_nobody(&cluster, "sinfo -hT | cut -d' ' -f1 | sort"),
        "by_account\nby_group\nby_user"
    );
    assert_eq!(
        seen_by_nobody(&cluster, "scontrol show reservation hush_now"),
        "Reservation hush_now not found"
    );
    assert!(
        cluster
            .output("scontrol show node n2")
            .contains("ReservationName=hush_now")
    );
    cluster.output("scontrol create reservation=shared AllowedPartitions=main StartTime=now+2days Duration=1 Nodes=n1 Flags=USER_DELETE");
    for name in ["hush_qos", "shared"] {
        seen_by_nobody(&cluster, &format!("! scontrol delete reservation={name}"));
        cluster.output(&format!("scontrol show reservation {name}"));
    }
    let job = seen_by_nobody(&cluster, "sbatch --parsable -w n2 -t 5 --wrap true");
    for line in [
        "scontrol show node",
        "scontrol --json show node",
        "sinfo --json",
        &format!("why {job}"),
    ] {
        assert!(!seen_by_nobody(&cluster, line).contains("hush"), "{line}");
    }
    let get = serve_dashboard(&mut cluster);
    for path in ["slurm/v0.0.45/reservations", "slalom/dashboard/cluster"] {
        let reply = cluster.output(&format!("{get}/{path}"));
        assert!(
            reply.contains("by_user") && !reply.contains("hush"),
            "{reply}"
        );
    }
}

#[test]
fn private_data_in_slurmdbd_conf_hides_accounting_but_not_the_queue() {
    let mut cluster = Cluster::with_settings("MetricsType=metrics/openmetrics");
    if as_nobody(&cluster).is_none() {
        return;
    }
    cluster.output("sacctmgr -i add account lab; sacctmgr -i add user root,nobody account=lab");
    let job = cluster.submit("-A lab -J roots --wait --wrap 'sleep 1'");
    let report =
        "sreport -nP cluster AccountUtilizationByUser start=now-1hour end=now+1hour format=Login";
    let accounting = [
        "sacct -anX -o JobName",
        "sacctmgr -nP show user format=User",
        report,
    ];
    for line in accounting {
        assert!(seen_by_nobody(&cluster, line).contains("root"), "{line}");
    }
    let port = cluster.output("sed -n s/SlurmctldPort=//p $SLURM_CONF");
    let metrics =
        format!("curl -s -o /dev/null -w %{{http_code}} http://127.0.0.1:{port}/metrics/jobs");
    assert_eq!(cluster.output(&metrics), "200");

    cluster.output("umask 077; echo PrivateData=jobs,usage,users,accounts > ../slurmdbd.conf; scontrol reconfigure");
    for line in accounting {
        assert!(!seen_by_nobody(&cluster, line).contains("root"), "{line}");
    }
    assert_eq!(seen_by_nobody(&cluster, "sacctmgr -nP show account"), "");
    assert_eq!(seen_by_nobody(&cluster, "squeue -h -t all -o %j"), "roots");
    assert_eq!(cluster.output(&metrics), "401");
    let get = serve_dashboard(&mut cluster);
    assert!(
        cluster
            .output(&format!("{get}/slurmdb/v0.0.45/job/{job}"))
            .ends_with(" 404")
    );
}

#[test]
fn private_users_are_not_named_by_shares_or_reports() {
    let cluster = Cluster::with_settings("PrivateData=users");
    if as_nobody(&cluster).is_none() {
        return;
    }
    cluster.output("sacctmgr -i add account lab; sacctmgr -i add user root,nobody account=lab");
    cluster.submit("-A lab --wait --wrap 'sleep 1'");
    assert_eq!(seen_by_nobody(&cluster, "sshare -anP -o User"), "nobody");
    assert!(!seen_by_nobody(&cluster, "scontrol show assoc_mgr").contains("UserName=root"));
    let report = "sreport -nP user top start=now-1hour end=now+1hour format=Login";
    assert_eq!(
        (&*cluster.output(report), &*seen_by_nobody(&cluster, report)),
        ("root", "")
    );
}

#[test]
fn private_records_are_for_operators() {
    const LISTINGS: [(&str, &str); 4] = [
        ("sacctmgr -nP show event format=Reason", "smoke"),
        ("sacctmgr -nP show reservation format=Name", "course"),
        (
            "sreport -nP reservation util start=now-1hour end=now+1hour",
            "course",
        ),
        ("sacctmgr -nP show transaction", "Add Accounts"),
    ];
    let cluster = Cluster::start();
    if as_nobody(&cluster).is_none() {
        return;
    }
    cluster.output(
        "scontrol update NodeName=n2 State=DRAIN Reason=smoke
        scontrol create reservation=course Nodes=n1 Users=root StartTime=now Duration=5
        sacctmgr -i add account lab; sacctmgr -i add user nobody account=lab",
    );
    let assert_shown = |expected: [bool; 4]| {
        for ((line, word), is_shown) in LISTINGS.into_iter().zip(expected) {
            let seen = seen_by_nobody(&cluster, line);
            assert_eq!(seen.contains(word), is_shown, "{line}: {seen}");
            let is_refused = seen.contains("Access/permission denied");
            assert_eq!(is_refused, !is_shown, "{line}: {seen}");
        }
    };
    for (value, expected) in [
        ("none", [true; 4]),
        ("events", [false, true, true, true]),
        ("reservations", [true, false, false, true]),
        ("users", [true, true, true, false]),
        ("all", [false; 4]),
    ] {
        cluster.output(&format!(
            "echo PrivateData={value} > ../slurmdbd.conf; scontrol reconfigure"
        ));
        assert_shown(expected);
    }
    cluster.output("sacctmgr -i modify user nobody set AdminLevel=Operator");
    assert_shown([true; 4]);
}
