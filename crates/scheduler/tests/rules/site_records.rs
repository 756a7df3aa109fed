//! Outages, the cluster's size, reservations' history and the audit trail.

use slalom_model::accounting::*;
use slalom_model::*;

use crate::accounts::{account, lab, member};
use crate::bench::*;

impl Bench {
    /// The stored records of one kind, each as `START-END FACT` with times in minutes.
    fn records(&self, kind: FactKind) -> Vec<String> {
        let minute = |at: Timestamp| match at {
            Timestamp::NEVER => String::new(),
            _ => ((at.seconds() - at_minute(0).seconds()) / 60).to_string(),
        };
        let mut lines = Vec::new();
        for row in self.site_records.rows.values().flatten() {
            let SiteRecord { period, fact } = &row.record;
            let text = match fact {
                Fact::ClusterSize(size) => format!("{} {}", size.nodes, size.resources),
                Fact::Outage(outage) => format!("{} {}", outage.node, outage.state),
                Fact::Reservation(terms) => format!("{}#{} {}", terms.name, terms.id, terms.nodes),
                Fact::Transaction(done) => {
                    format!(
                        "{}: {} {} {}",
                        done.actor, done.action, done.target, done.info
                    )
                }
            };
            if fact.kind() == kind {
                let (start, end) = (minute(period.start), minute(period.end));
                lines.push(format!("{start}-{end} {}", text.trim_end()));
            }
        }
        lines
    }

    fn restart_and_connect(&mut self) {
        self.restart();
        self.connect_all();
    }
}

#[test]
fn an_outage_begins_once_the_last_job_has_left_and_lasts_through_a_restart() {
    let mut cluster = Bench::new(cluster(2));
    let job = cluster.submit("on=n1");
    cluster.set_node("n1", NodeTransition::Drain).unwrap();
    cluster.wait_minutes(2);
    assert!(cluster.records(FactKind::Outage).is_empty());

    cluster.exit(job, 0);
    cluster.wait_minutes(1);
    cluster.restart_and_connect();
    assert_eq!(cluster.records(FactKind::Outage), ["2- n1 DRAIN"]);

    cluster.set_node("n1", NodeTransition::Resume).unwrap();
    cluster.set_node("n2", NodeTransition::Down).unwrap();
    cluster.wait_minutes(1);
    cluster.set_node("n2", NodeTransition::Fail).unwrap();
    assert_eq!(
        cluster.records(FactKind::Outage),
        ["2-3 n1 DRAIN", "3-4 n2 DOWN", "4- n2 FAIL"]
    );
}

#[test]
fn a_silent_node_is_out_until_it_answers_or_is_removed() {
    let mut bench = Bench::new(cluster(3));
    bench.disconnect("n2");
    bench.disconnect("n3");
    bench.wait_minutes(6);
    bench.wait_minutes(1);
    bench.connect("n2");
    bench.wait_minutes(1);
    bench.reconfigure(cluster(2));
    assert_eq!(
        bench.records(FactKind::Outage),
        ["6-7 n2 DOWN*", "6-8 n3 DOWN*"]
    );
}

#[test]
fn the_size_is_recorded_anew_only_when_it_changes() {
    let mut bench = Bench::new(cluster(2));
    bench.wait_minutes(1);
    bench.restart_and_connect();
    bench.reconfigure(cluster(2));
    bench.wait_minutes(1);
    bench.reconfigure(cluster(1));
    assert_eq!(
        bench.records(FactKind::ClusterSize),
        [
            "0-2 n[1-2] billing=16,cpu=16,license/solver=2,mem=32000M,node=2",
            "2- n1 billing=8,cpu=8,license/solver=2,mem=16000M,node=1"
        ]
    );
}

#[test]
fn memory_that_agents_detect_is_recorded_once_and_holds_through_a_restart() {
    let mut setup = cluster(2);
    for node in &mut setup.nodes {
        node.memory_is_detected = true;
    }
    let mut bench = Bench::new(setup);
    let first = bench.records(FactKind::ClusterSize);
    assert_eq!(first.len(), 1);
    bench.wait_minutes(1);
    bench.restart_and_connect();
    assert_eq!(bench.records(FactKind::ClusterSize), first);
}

#[test]
fn what_a_reservation_has_held_stays_and_a_plan_leaves_no_trace() {
    let mut cluster = Bench::new(cluster(2));
    cluster.reserve("now", "nodes=n1").unwrap();
    cluster.reserve("plan", "start=90 nodes=n2").unwrap();
    cluster.wait_minutes(5);
    cluster.change("plan", "start=100").unwrap();
    cluster.change("now", "minutes=30").unwrap();
    assert_eq!(
        cluster.records(FactKind::Reservation),
        ["0-30 now#1 n1", "100-160 plan#2 n2"]
    );

    cluster.restart_and_connect();
    cluster.change("now", "nodes=n[1-2]").unwrap();
    cluster.wait_minutes(5);
    for name in ["now", "plan"] {
        cluster.scheduler.delete_reservation(name).unwrap();
    }
    cluster.conclude();
    cluster
        .reserve("now", "minutes=10 nodes=n1 HOURLY")
        .unwrap();
    cluster.wait_minutes(10);
    assert_eq!(
        cluster.records(FactKind::Reservation),
        [
            "0-5 now#1 n1",
            "5-10 now#1 n[1-2]",
            "10-20 now#3 n1",
            "70-80 now#3 n1"
        ]
    );
}

#[test]
fn only_edits_that_are_made_enter_the_audit_trail() {
    let mut cluster = lab(cluster(1));
    let before = cluster.records(FactKind::Transaction).len();
    let removal = |subject| {
        [Edit {
            verb: Verb::Remove,
            subject,
            settings: Vec::new(),
        }]
    };
    let scheduler = &mut cluster.scheduler;
    let bob = removal(member("lab", 2));
    assert!(scheduler.edit_directory(&ANN, &bob, false).is_err());
    scheduler.edit_directory(&ADMIN, &bob, true).unwrap();
    scheduler.edit_directory(&ADMIN, &bob, false).unwrap();
    let settings = [Setting::Description("x".into()), Setting::Priority(None)];
    cluster.set(account("lab"), settings);
    assert_eq!(
        cluster.records(FactKind::Transaction)[before..],
        [
            "0-0 root: Remove Associations id_assoc=6 acct='lab', user='user2'",
            "0-0 root: Remove Users name in('user2')",
            "0-0 root: Modify Accounts (name='lab') Description='x'",
            "0-0 root: Modify Associations (id_assoc=4) acct='lab', user='', Priority=-1"
        ]
    );
}
