//! Nodes, cores, GPUs and licenses that are set aside.

use slalom_model::ReservationFlag::*;
use slalom_model::accounting::ListChange::{Add, Remove, Set};
use slalom_model::*;

use crate::bench::*;

const MAINTENANCE: &str = "ReqNodeNotAvail, Reserved for maintenance";
const FOR_OTHERS: &str = "ReqNodeNotAvail, May be reserved for other job";

/// From words like scontrol's, with times in minutes: `start=5 minutes=10 nodes=n1 users=user1 MAINT`.
fn settings(words: &str) -> Vec<ReservationSetting> {
    let setting = |word: &str| {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        let names = || hostlist::expand(value).unwrap();
        match key {
            "start" => ReservationSetting::Start(at_minute(value.parse().unwrap())),
            "minutes" => ReservationSetting::Length(Set, value.parse::<i64>().unwrap() * 60),
            "nodes" => ReservationSetting::Nodes(Set, names()),
            "count" => ReservationSetting::NodeCount(value.parse().unwrap()),
            "cores" => ReservationSetting::CoreCounts(
                value
                    .split(',')
                    .map(|count| count.parse().unwrap())
                    .collect(),
            ),
            "partition" => ReservationSetting::Partition(Some(value.into())),
            "features" => ReservationSetting::Features(Some(value.parse().unwrap())),
            "licenses" => ReservationSetting::Licenses(LicenseCount::parse_list(value).unwrap()),
            "users" => ReservationSetting::Users(Set, names()),
            "users+" => ReservationSetting::Users(Add, names()),
            "users-" => ReservationSetting::Users(Remove, names()),
            "purge" => ReservationSetting::Purge(Some(value.parse::<u32>().unwrap() * 60)),
            "end" => ReservationSetting::End(at_minute(value.parse().unwrap())),
            "gres" => ReservationSetting::Gres(GresRequest::parse_list(value).unwrap()),
            "gres-each" => ReservationSetting::GresPerNode(GresRequest::parse_list(value).unwrap()),
            "delay" => ReservationSetting::MaxStartDelay(value.parse().ok()),
            "qos-" => ReservationSetting::Qos(Remove, names()),
            "skip" => ReservationSetting::Skip,
            _ => ReservationSetting::Flag(
                *ReservationFlag::ALL
                    .iter()
                    .find(|flag| flag.name() == key)
                    .unwrap(),
                true,
            ),
        }
    };
    words.split_whitespace().map(setting).collect()
}

impl Bench {
    /// Unless the words say otherwise, it is Ann's from now on for an hour.
    pub fn reserve(&mut self, name: &str, words: &str) -> Result<(), Fault> {
        let users = if words.contains("users") {
            ""
        } else {
            "users=user1"
        };
        let made = self
            .scheduler
            .create_reservation(name, &settings(&format!("minutes=60 {users} {words}")));
        self.conclude();
        made.map(drop).map_err(|refusal| refusal.fault)
    }

    pub fn change(&mut self, name: &str, words: &str) -> Result<(), Fault> {
        let changed = self.scheduler.update_reservation(name, &settings(words));
        self.conclude();
        changed.map_err(|refusal| refusal.fault)
    }

    pub fn reserved_nodes(&self, name: &str) -> String {
        hostlist::fold(
            self.snapshot
                .reservation(name)
                .unwrap()
                .nodes
                .iter()
                .map(|node| &node.name),
        )
    }

    fn planned_at(&mut self, job: JobId) -> Option<Timestamp> {
        self.wait_seconds(1);
        self.job(job).planned_start().unwrap().at
    }
}

#[test]
fn reserved_nodes_run_only_the_jobs_that_may_and_do_ask_for_them() {
    let mut cluster = Bench::new(cluster(2));
    cluster.reserve("mine", "nodes=n1").unwrap();
    let [outside, elsewhere] = ["on=n1 time=5", "time=5"].map(|options| cluster.submit(options));
    let [inside, too_wide] =
        ["", "nodes=2"].map(|options| cluster.submit(&format!("reservation=mine {options}")));
    assert_eq!(
        [cluster.state(outside), cluster.state(too_wide)],
        [FOR_OTHERS, "Reservation"]
    );
    assert_eq!(
        [cluster.layout(inside), cluster.layout(elsewhere)],
        ["n1:0", "n2:0"]
    );
    assert_eq!(
        cluster
            .try_submit_as(&BOB, "reservation=mine")
            .unwrap_err()
            .fault,
        Fault::RESERVATION_DENIED
    );
    assert_eq!(
        cluster
            .scheduler
            .delete_reservation("mine")
            .unwrap_err()
            .fault,
        Fault::RESERVATION_IN_USE
    );
    assert!(cluster.node("n1").reservation.is_some() && cluster.node("n2").reservation.is_none());
}

#[test]
fn before_maintenance_only_jobs_that_end_in_time_start_and_the_rest_are_planned_for_after_it() {
    let mut cluster = Bench::new(cluster(1));
    cluster
        .reserve("outage", "start=30 nodes=ALL MAINT")
        .unwrap();
    let [long, short, elastic] =
        ["time=31", "time=30", "time=50 time-min=10"].map(|options| cluster.submit(options));
    assert_eq!(
        [cluster.state(long), cluster.state(short)],
        [MAINTENANCE, "RUNNING"]
    );
    assert_eq!(cluster.job(elastic).time_limit, TimeLimit::Minutes(30));
    assert_eq!(cluster.planned_at(long), Some(at_minute(90)));
    assert!(cluster.explain(long)[0].contains("--time=29"));
    cluster.restart();
    cluster.connect_all();
    cluster.wait_minutes(89);
    assert_eq!(cluster.state(long), MAINTENANCE);
    cluster.wait_minutes(1);
    assert_eq!(
        (
            cluster.state(long).as_str(),
            cluster.snapshot.reservations().len()
        ),
        ("RUNNING", 0)
    );
}

#[test]
fn a_plan_goes_round_a_reservation_and_backfill_keeps_to_it() {
    let mut cluster = Bench::new(cluster(2));
    cluster.reserve("mine", "nodes=n1 minutes=600").unwrap();
    cluster.submit("cpus=4 time=10");
    let [wide, long, short] =
        ["cpus=8 time=10", "time=11", "time=10"].map(|options| cluster.submit(options));
    assert_eq!(
        [wide, long, short].map(|job| cluster.state(job)),
        ["Resources", "Priority", "RUNNING"]
    );
    assert_eq!(cluster.planned_at(wide), Some(at_minute(10)));
}

#[test]
fn its_jobs_wait_for_its_start_and_end_with_it_after_the_overrun() {
    let mut setup = cluster(1);
    setup.policy.reservation_overrun = TimeLimit::Minutes(5);
    let mut cluster = Bench::new(setup);
    cluster
        .reserve("mine", "start=10 minutes=10 nodes=n1")
        .unwrap();
    let [first, second] = [(); 2].map(|()| cluster.submit("reservation=mine exclusive"));
    assert_eq!(
        (cluster.state(first), cluster.planned_at(first)),
        ("Reservation".into(), Some(at_minute(10)))
    );
    cluster.wait_minutes(10);
    assert_eq!(
        cluster.change("mine", "start=15"),
        Err(Fault::RESERVATION_STARTED)
    );
    cluster.change("mine", "minutes=20").unwrap();
    cluster.wait_minutes(24);
    assert_eq!(
        [cluster.state(first), cluster.state(second)],
        ["RUNNING", "ReservationDeleted"]
    );
    cluster.restart();
    cluster.connect_all();
    cluster.wait_minutes(1);
    assert_eq!(cluster.state(first), "TIMEOUT");
    cluster.act(&ANN, second, JobAction::Release).unwrap();
    assert_eq!(cluster.state(second), "RUNNING");
}

#[test]
fn it_keeps_clear_of_jobs_and_of_other_reservations_unless_told_not_to() {
    let mut cluster = Bench::new(cluster(3));
    cluster.submit("on=n1 time=20");
    assert_eq!(
        cluster.reserve("a", "start=10 nodes=n1"),
        Err(Fault::NODES_BUSY)
    );
    cluster
        .reserve("a", "start=10 nodes=n1 IGNORE_JOBS")
        .unwrap();
    assert_eq!(
        cluster.reserve("b", "start=69 nodes=n[1-2]"),
        Err(Fault::RESERVATION_OVERLAP)
    );
    cluster.reserve("b", "start=70 nodes=n1").unwrap();
    assert_eq!(
        cluster.reserve("c", "start=30 count=3"),
        Err(Fault::NODES_BUSY)
    );
    cluster.reserve("c", "start=30 count=2").unwrap();
    assert_eq!(cluster.reserved_nodes("c"), "n[2-3]");
    cluster.reserve("d", "start=30 nodes=ALL OVERLAP").unwrap();
    assert_eq!(
        cluster.reserve("d", "nodes=n3"),
        Err(Fault::DUPLICATE_RESERVATION)
    );
}

#[test]
fn counted_nodes_have_the_features_and_are_replaced_when_they_fail() {
    let mut setup = cluster(4);
    for node in &mut setup.nodes[1..] {
        node.features = vec!["ib".into()];
    }
    let mut cluster = Bench::new(setup);
    cluster.reserve("loose", "count=1 features=ib").unwrap();
    cluster
        .reserve("fixed", "count=1 features=ib STATIC")
        .unwrap();
    for node in ["n2", "n3"] {
        cluster.set_node(node, NodeTransition::Drain).unwrap();
    }
    assert_eq!(
        [
            cluster.reserved_nodes("loose"),
            cluster.reserved_nodes("fixed")
        ],
        ["n4", "n3"]
    );
}

#[test]
fn part_nodes_follows_the_partition() {
    let mut cluster = Bench::new(cluster(3));
    let small = |nodes| Partition {
        nodes: hostlist::expand(nodes).unwrap(),
        ..Partition::named("small")
    };
    cluster.scheduler.set_partition(small("n1")).unwrap();
    cluster
        .reserve("mine", "nodes=ALL partition=small PART_NODES")
        .unwrap();
    cluster.scheduler.set_partition(small("n[2-3]")).unwrap();
    cluster.conclude();
    assert_eq!(cluster.reserved_nodes("mine"), "n[2-3]");
}

#[test]
fn reserved_cores_leave_the_rest_of_the_node_to_others() {
    let mut cluster = Bench::new(cluster(1));
    cluster.reserve("a", "nodes=n1 cores=3").unwrap();
    cluster.reserve("b", "cores=1").unwrap();
    let jobs = [
        "cpus=4 time=5",
        "time=5",
        "reservation=a cpus=3",
        "reservation=a",
    ]
    .map(|options| cluster.submit(options));
    assert_eq!(
        [cluster.layout(jobs[0]), cluster.layout(jobs[2])],
        ["n1:4-7", "n1:0-2"]
    );
    assert!(cluster.job(jobs[1]).is_pending() && cluster.job(jobs[3]).is_pending());
}

#[test]
fn reserved_licenses_go_only_to_its_jobs_wherever_they_run() {
    let mut cluster = Bench::new(cluster(1));
    assert_eq!(
        cluster.reserve("mine", "licenses=solver:3 ANY_NODES"),
        Err(Fault::INVALID_LICENSE)
    );
    cluster
        .reserve("mine", "licenses=solver ANY_NODES")
        .unwrap();
    let jobs = ["", "", "reservation=mine"]
        .map(|options| cluster.submit(&format!("licenses=solver {options}")));
    assert_eq!(
        jobs.map(|job| cluster.state(job)),
        ["RUNNING", "Licenses", "RUNNING"]
    );
}

#[test]
fn a_flexible_one_lets_its_jobs_start_early_spread_beyond_it_and_outlast_it() {
    let mut cluster = Bench::new(cluster(2));
    cluster
        .reserve("mine", "start=10 minutes=10 nodes=n1 FLEX")
        .unwrap();
    let job = cluster.submit("reservation=mine nodes=2");
    cluster.wait_minutes(30);
    assert_eq!(cluster.state(job), "RUNNING");
}

#[test]
fn a_magnetic_one_takes_in_its_users_jobs_that_end_in_time() {
    let mut cluster = Bench::new(cluster(2));
    cluster.reserve("mine", "nodes=n2 MAGNETIC").unwrap();
    let [long, array] =
        ["time=61", "time=5 cpus=7 array=1-3"].map(|options| cluster.submit(options));
    let bobs = cluster.try_submit_as(&BOB, "time=5").unwrap();
    let inside = |cluster: &Bench, task: u32| {
        cluster
            .job(format!("{array}_{task}"))
            .admitted
            .reservation
            .is_some()
    };
    assert_eq!(
        [1, 2, 3].map(|task| inside(&cluster, task)),
        [true, false, false]
    );
    assert!(cluster.layout(long).starts_with("n1") && cluster.job(bobs).is_pending());
    cluster
        .act(
            &ANN,
            format!("{array}_1"),
            JobAction::Requeue {
                hold: true,
                special_exit: false,
            },
        )
        .unwrap();
    assert_eq!([1, 3].map(|task| inside(&cluster, task)), [false, true]);
}

#[test]
fn a_job_that_lost_its_reservation_is_in_a_magnetic_one_for_one_attempt_only() {
    let mut cluster = Bench::new(cluster(2));
    cluster.reserve("brief", "nodes=n1 minutes=5").unwrap();
    let job = cluster.submit("hold reservation=brief time=5");
    cluster.wait_minutes(6);
    cluster.reserve("mine", "nodes=n2 MAGNETIC").unwrap();
    cluster.act(&ANN, job, JobAction::Release).unwrap();
    assert_eq!(
        cluster.job(job).admitted.reservation.as_deref(),
        Some("mine")
    );

    let requeue = JobAction::Requeue {
        hold: true,
        special_exit: false,
    };
    cluster.act(&ANN, job, requeue).unwrap();
    assert_eq!(cluster.job(job).admitted.reservation, None);
    let shorten = JobAction::update([JobChange::TimeLimit("4".parse().unwrap())]);
    assert_eq!(cluster.act(&ANN, job, shorten), Ok(()));
}

#[test]
fn users_are_added_removed_and_denied() {
    let mut cluster = Bench::new(cluster(1));
    let admitted = |cluster: &mut Bench| {
        [ANN, BOB].map(|user| cluster.try_submit_as(&user, "reservation=r").is_ok())
    };
    cluster.reserve("r", "nodes=n1 users-=user1").unwrap();
    assert_eq!(admitted(&mut cluster), [false, true]);
    cluster.change("r", "users-=user2 users+=user1").unwrap();
    assert_eq!(admitted(&mut cluster), [true, false]);
    cluster.change("r", "users=user1 users+=user2").unwrap();
    assert_eq!(admitted(&mut cluster), [true, true]);
    assert_eq!(
        cluster.change("r", "users-=user[1-2]"),
        Err(Fault::RESERVATION_FOR_NOBODY)
    );
}

#[test]
fn an_idle_one_is_purged() {
    let mut cluster = Bench::new(cluster(1));
    cluster.reserve("mine", "nodes=n1 purge=5").unwrap();
    let job = cluster.submit("reservation=mine");
    cluster.wait_minutes(10);
    cluster.exit(job, 0);
    cluster.wait_seconds(299);
    assert_eq!(cluster.snapshot.reservations().len(), 1);
    cluster.wait_seconds(1);
    assert_eq!(cluster.snapshot.reservations().len(), 0);
}

#[test]
fn a_recurring_one_comes_again_and_a_job_must_fit_between_its_times() {
    let mut cluster = Bench::new(cluster(1));
    cluster
        .reserve("mine", "start=10 minutes=20 nodes=n1 HOURLY")
        .unwrap();
    assert_eq!(
        cluster.reserve("clash", "start=100029 minutes=2 nodes=n1"),
        Err(Fault::RESERVATION_OVERLAP)
    );
    let [fits, never] = ["time=40", "time=41"].map(|options| cluster.submit(options));
    assert_eq!(
        [cluster.planned_at(fits), cluster.planned_at(never)],
        [Some(at_minute(30)), None]
    );
    cluster.wait_minutes(135);
    assert_eq!(
        cluster.snapshot.reservations()[0].period.start,
        at_minute(130)
    );
    cluster.change("mine", "skip").unwrap();
    assert_eq!(
        cluster.snapshot.reservations()[0].period.start,
        at_minute(190)
    );
}

#[test]
fn days_are_those_of_the_time_zone() {
    let zone = jiff::tz::TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    // The Friday before the clocks go forward, late enough to be another day in UTC.
    let start = Timestamp::parse(
        "2030-03-29T00:30",
        Timestamp(0),
        &zone,
        TimeDirection::Future,
    )
    .unwrap();
    let period = Period {
        start,
        end: start.plus_seconds(60),
    };
    for (flag, days) in [
        (Daily, ["03-30", "03-31", "04-01"]),
        (Weekday, ["04-01", "04-02", "04-03"]),
        (Weekend, ["03-30", "03-31", "04-06"]),
        (Weekly, ["04-05", "04-12", "04-19"]),
    ] {
        let reservation = Reservation {
            period,
            flags: [flag].into(),
            ..Reservation::default()
        };
        let next: Vec<_> = reservation
            .periods(period.end, &zone)
            .take(3)
            .map(|period| period.start.iso(&zone))
            .collect();
        assert_eq!(next, days.map(|day| format!("2030-{day}T00:30:00")));
    }
}

#[test]
fn licenses_are_not_kept_idle_for_a_job_that_a_reservation_shuts_out() {
    for words in [
        "start=30 nodes=ALL MAINT",
        "start=30 licenses=solver ANY_NODES",
    ] {
        let mut cluster = Bench::new(cluster(1));
        cluster.reserve("ahead", words).unwrap();
        let jobs = [
            "licenses=solver:2 time=31",
            "licenses=solver time=20",
            "licenses=solver time=200",
        ];
        let jobs = jobs.map(|options| cluster.submit(options));
        assert_eq!(
            jobs.map(|job| cluster.job(job).is_pending()),
            [true, false, true],
            "{words}"
        );
        cluster.wait_minutes(90);
        assert_eq!(cluster.state(jobs[0]), "RUNNING");
    }
}

#[test]
fn a_user_can_be_added_while_a_counted_node_is_down_and_there_is_no_spare() {
    let mut cluster = Bench::new(cluster(2));
    cluster.reserve("mine", "count=2").unwrap();
    cluster.set_node("n2", NodeTransition::Down).unwrap();
    cluster.change("mine", "users+=user2").unwrap();
    let job = cluster.try_submit_as(&BOB, "reservation=mine").unwrap();
    assert_eq!(
        (cluster.layout(job), cluster.reserved_nodes("mine")),
        ("n1:0".into(), "n[1-2]".into())
    );
}

#[test]
fn a_plan_that_avoided_a_running_job_does_not_keep_the_last_open_node_idle_after_it() {
    let mut cluster = Bench::new(cluster(3));
    let running = cluster.submit("on=n1 exclusive");
    cluster
        .reserve("later", "start=60 nodes=n[1-2] users=user2 IGNORE_JOBS")
        .unwrap();
    cluster.submit("nodes=2 exclusive");
    let narrow = cluster.submit("exclusive");
    assert_eq!(cluster.state(narrow), "Priority");
    cluster.exit(running, 0);
    assert_eq!(cluster.layout(narrow), "n3:0-7");
}

#[test]
fn without_backfill_a_job_holds_nobody_up_once_it_would_run_into_a_reservation() {
    let mut setup = cluster(1);
    setup.policy.strategy = slalom_config::Strategy::Fcfs;
    let mut cluster = Bench::new(setup);
    cluster
        .reserve("upgrade", "start=30 nodes=n1 MAINT")
        .unwrap();
    let [_, wide, short] =
        ["time=30", "exclusive time=20", "time=5"].map(|options| cluster.submit(options));
    cluster.wait_minutes(10);
    assert_eq!(
        [wide, short].map(|job| cluster.state(job)),
        ["Resources", "Priority"]
    );
    cluster.wait_seconds(1);
    assert_eq!(
        [wide, short].map(|job| cluster.state(job)),
        [MAINTENANCE, "RUNNING"]
    );
}

#[test]
fn without_backfill_a_shortened_job_takes_the_nodes_that_no_job_ahead_could_use() {
    let mut setup = cluster(2);
    setup.policy.strategy = slalom_config::Strategy::Fcfs;
    let mut cluster = Bench::new(setup);
    cluster
        .reserve("upgrade", "start=30 nodes=ALL MAINT")
        .unwrap();
    cluster.submit("on=n1 time=10");
    cluster.submit("on=n1 exclusive time=10");
    let flexible = cluster.submit("time=60 time-min=5");
    assert_eq!(cluster.layout(flexible), "n2:0");
    assert_eq!(cluster.job(flexible).time_limit, TimeLimit::Minutes(30));
}

#[test]
fn a_reservation_does_not_make_a_pass_try_every_line() {
    let mut cluster = Bench::new(cluster(2));
    cluster.reserve("course", "nodes=n2").unwrap();
    let [_, ending] = ["cpus=7 time=30", "time=30"].map(|options| cluster.submit(options));
    for nice in 1..=20 {
        cluster.submit(&format!("cpus=4 time=10 nice={nice}"));
    }
    let tried_before = cluster.jobs_tried;
    cluster.exit(ending, 0);
    assert_eq!(cluster.jobs_tried - tried_before, 1);
}

#[test]
fn a_job_is_planned_for_the_end_of_a_reservation_that_cuts_short_a_job_that_has_just_started() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("cpus=4 time=20");
    cluster
        .reserve("course", "start=1 minutes=9 nodes=n1 IGNORE_JOBS")
        .unwrap();
    let [_, cut_short, outside] = [
        "reservation=course cpus=5 time=5",
        "reservation=course cpus=3 time=60",
        "cpus=4 time=5",
    ]
    .map(|options| cluster.submit(options));
    cluster.wait_minutes(1);
    assert_eq!(cluster.state(cut_short), "RUNNING");
    assert_eq!(
        cluster.job(outside).planned_start().unwrap().at,
        Some(at_minute(10))
    );
}
