//! No start passes a limit, by a count of the running jobs that owes nothing to the scheduler's
//! own.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use slalom_model::{Job, JobAction, Phase, Shared};

use super::*;

const OPTIONS: &[&str] = &[
    "",
    "cpus=3",
    "nodes=2",
    "tasks=9",
    "gpus=1",
    "exclusive",
    "array=1-4",
    "cpus=2 time=3",
];

#[derive(Clone, Debug)]
enum Event {
    Submit(u32, &'static str, &'static str),
    Exit(Index),
    Requeue(Index),
    Set(usize, Option<u64>),
    Wait,
    Restart,
}

/// Limits of which none overrides another, each with the jobs that it counts along with a given
/// one.
type CountsWith = fn(&Job, &Job) -> bool;
fn rules() -> [(Subject, Limit, &'static str, CountsWith); 7] {
    [
        (account("science"), Limit::GrpTres, CPU, |_, _| true),
        (account("science"), Limit::GrpTres, NODE, |_, _| true),
        (account("lab"), Limit::GrpJobs, NO_RESOURCE, |job, other| {
            job.owner.uid < 3 && other.owner.uid < 3
        }),
        (
            account("science"),
            Limit::MaxJobs,
            NO_RESOURCE,
            |job, other| job.owner == other.owner,
        ),
        (member("lab", 1), Limit::GrpTres, CPU, |job, other| {
            job.owner.uid == 1 && other.owner.uid == 1
        }),
        (
            qos("high"),
            Limit::MaxTresPerUser,
            "gres/gpu",
            |job, other| is_high(job) && is_high(other) && job.owner == other.owner,
        ),
        (qos("high"), Limit::MaxTresPerAccount, CPU, |job, other| {
            is_high(job) && is_high(other) && job.admitted.account == other.admitted.account
        }),
    ]
}

fn is_high(job: &Job) -> bool {
    job.admitted.qos.as_deref() == Some("high")
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        6 => (1..4_u32, select(OPTIONS), select(&["normal", "high"][..])).prop_map(|(uid, options, qos)| Event::Submit(uid, options, qos)),
        3 => any::<Index>().prop_map(Event::Exit),
        1 => any::<Index>().prop_map(Event::Requeue),
        4 => (0..rules().len(), prop::option::weighted(0.9, 0..10_u64)).prop_map(|(rule, value)| Event::Set(rule, value)),
        1 => Just(Event::Wait),
        1 => Just(Event::Restart),
    ]
}

fn running(cluster: &Bench) -> Vec<Shared<Job>> {
    cluster
        .live
        .values()
        .filter(|job| job.phase() == Phase::Running)
        .cloned()
        .collect()
}

fn held<'a>(jobs: impl Iterator<Item = &'a Shared<Job>>, resource: &str) -> u64 {
    let allocations = jobs.filter_map(|job| job.allocation());
    match resource {
        NO_RESOURCE => allocations.count() as u64,
        NODE => BTreeSet::from_iter(
            allocations
                .flat_map(|allocation| &allocation.nodes)
                .map(|share| &share.node),
        )
        .len() as u64,
        CPU => allocations
            .map(|allocation| u64::from(allocation.totals().cpus))
            .sum(),
        _ => allocations
            .map(|allocation| slalom_model::gpus_in(&allocation.totals().gres))
            .sum(),
    }
}

fn apply(cluster: &mut Bench, event: Event, values: &mut BTreeMap<usize, Option<u64>>) {
    let jobs = running(cluster);
    match event {
        Event::Submit(uid, options, qos) => {
            _ = cluster.submit_as(&Caller { uid, ..ANN }, &format!("{options} qos={qos}"))
        }
        Event::Exit(which) if !jobs.is_empty() => cluster.exit(which.get(&jobs).label(), 0),
        Event::Requeue(which) if !jobs.is_empty() => cluster
            .act(
                &ADMIN,
                which.get(&jobs).label(),
                JobAction::Requeue {
                    hold: false,
                    special_exit: false,
                },
            )
            .unwrap(),
        Event::Exit(_) | Event::Requeue(_) | Event::Wait => cluster.wait_minutes(2),
        Event::Set(rule, value) => {
            let (subject, limit, resource, _) = rules()[rule].clone();
            cluster.set(
                subject,
                [Setting::Limit(limit, vec![(resource.into(), value)])],
            );
            values.insert(rule, value);
        }
        Event::Restart => {
            cluster.restart();
            cluster.connect_all();
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(150))]

    #[test]
    fn no_start_passes_a_limit_and_every_job_runs_once_the_limits_are_lifted(events in prop::collection::vec(event(), 1..50)) {
        let mut setup = enforcing(3);
        for node in &mut setup.nodes {
            add_gpus(node, "a100", 2);
        }
        setup.policy.priority.weights.fair_share = 100;
        let mut cluster = lab(setup);
        let mut values = BTreeMap::new();
        cluster.add(member("science", 3), []);
        cluster.add_qos("high", []);
        for event in events {
            let before: BTreeSet<_> = running(&cluster).iter().map(|job| job.current_attempt()).collect();
            apply(&mut cluster, event, &mut values);
            let now = running(&cluster);
            for started in now.iter().filter(|job| !before.contains(&job.current_attempt())) {
                for (rule, most) in values.iter().filter_map(|(rule, value)| Some((*rule, (*value)?))) {
                    let (_, limit, resource, counts_with) = rules()[rule];
                    let counted = || now.iter().filter(|other| counts_with(started, other));
                    // A limit may have been lowered under jobs that were running, but then no more
                    // may be added.
                    let earlier = held(counted().filter(|job| before.contains(&job.current_attempt())), resource);
                    let adds = held([started].into_iter(), resource) > 0;
                    prop_assert!(!adds || held(counted(), resource) <= most.max(earlier), "job {} passed {limit:?}", started.id);
                }
            }
        }
        for rule in 0..rules().len() {
            apply(&mut cluster, Event::Set(rule, None), &mut values);
        }
        while let Some(job) = running(&cluster).first() {
            cluster.exit(job.label(), 0);
        }
        prop_assert!(cluster.live.is_empty());
    }
}
