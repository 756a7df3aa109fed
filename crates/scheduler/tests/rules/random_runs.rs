//! Random requests and faults. The bench checks the invariants after every batch.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use slalom_model::{
    ExitStatus, Hook, Job, JobAction, JobFilter, JobId, JobState, NodeTransition, Oversubscribe, PendingReason, Phase,
    StepId, StepSpec,
};

use crate::bench::*;

const OPTIONS: &[&str] = &[
    "nodes=2",
    "tasks=5",
    "cpus=3",
    "mem=9G",
    "gpus=1",
    "gres=gpu:2",
    "exclusive",
    "licenses=solver",
    "time=3",
    "array=1-4%2",
    "after=afterany:1",
    "after=aftercorr:2",
    "after=singleton",
    "no-requeue",
    "begin=2",
    "nice=3",
    "on=n2",
];

/// On a cluster with preemption, oversubscription and reservations, each job has one of these as well.
const STANDINGS: &[&str] = &[
    "partition=urgent cpus=4",
    "partition=urgent",
    "partition=urgent nodes=2 exclusive",
    "partition=cancel cpus=4",
    "partition=requeue cpus=4",
    "partition=suspend exclusive",
    "partition=suspend cpus=4",
    "partition=main cpus=4 oversubscribe",
    "partition=main,urgent",
    "reservation=r0",
    "reservation=r1 partition=suspend",
];

const RESERVATIONS: &[&str] = &[
    "minutes=4 nodes=n1 IGNORE_JOBS",
    "minutes=9 count=2 MAGNETIC",
    "minutes=5 start=5 nodes=ALL MAINT IGNORE_JOBS",
    "minutes=6 nodes=n[2-3] cores=3,5 purge=2",
    "minutes=5 licenses=solver ANY_NODES",
    "minutes=3 start=2 nodes=n2 FLEX OVERLAP",
];

#[derive(Clone, Debug)]
enum Event {
    Submit(String),
    Act(Index, JobAction),
    Step(Index),
    Exit(Index, u8),
    Wait(i64),
    Connect(usize),
    Disconnect(usize),
    Reboot(usize),
    Node(usize, NodeTransition),
    Reserve(usize, &'static str),
    Restart,
}

fn special_event() -> impl Strategy<Value = Event> {
    let with_standing = |(event, standing): (Event, &str)| match event {
        Event::Submit(options) => {
            Event::Submit(format!("{standing} {}", options.replace(" : ", &format!(" : {standing} "))))
        }
        event => event,
    };
    prop_oneof![
        12 => (event(), select(STANDINGS)).prop_map(with_standing),
        4 => (Just(Event::Submit(String::new())), select(STANDINGS)).prop_map(with_standing),
        1 => (0..2_usize, select(RESERVATIONS)).prop_map(|(number, words)| Event::Reserve(number, words)),
    ]
}

fn event() -> impl Strategy<Value = Event> {
    let actions = vec![
        JobAction::Cancel,
        JobAction::Hold { as_user: true },
        JobAction::Release,
        JobAction::Requeue { hold: false },
        JobAction::Suspend,
        JobAction::Resume,
    ];
    let transitions = vec![NodeTransition::Down, NodeTransition::Drain, NodeTransition::Resume];
    prop_oneof![
        8 => subsequence(OPTIONS, 0..4).prop_map(|options| Event::Submit(options.join(" "))),
        2 => prop::collection::vec(subsequence(OPTIONS, 0..3).prop_map(|options| options.join(" ")), 2..4)
            .prop_map(|components| Event::Submit(components.join(" : "))),
        4 => (any::<Index>(), select(actions)).prop_map(|(job, action)| Event::Act(job, action)),
        2 => any::<Index>().prop_map(Event::Step),
        6 => (any::<Index>(), 0..2_u8).prop_map(|(step, code)| Event::Exit(step, code)),
        2 => (1..400_i64).prop_map(Event::Wait),
        4 => (0..3_usize).prop_map(Event::Connect),
        1 => (0..3_usize).prop_map(Event::Disconnect),
        1 => (0..3_usize).prop_map(Event::Reboot),
        1 => (0..3_usize, select(transitions)).prop_map(|(node, transition)| Event::Node(node, transition)),
        1 => Just(Event::Restart),
    ]
}

fn live(cluster: &Bench) -> Vec<slalom_model::Shared<slalom_model::Job>> {
    cluster.snapshot.select(&JobFilter { phases: Phase::LIVE.to_vec(), ..JobFilter::default() }).0
}

fn running(cluster: &Bench) -> Vec<(String, slalom_model::StepKey)> {
    cluster.agents.iter().flat_map(|(node, agent)| agent.running.keys().map(|key| (node.clone(), *key))).collect()
}

/// Gives the job, if one was accepted.
fn apply(cluster: &mut Bench, event: Event) -> Option<JobId> {
    let name = |node: usize| format!("n{}", node + 1);
    let (jobs, steps) = (live(cluster), running(cluster));
    match event {
        Event::Submit(options) => return cluster.try_submit_as(&ANN, &options).ok(),
        Event::Act(job, action) if !jobs.is_empty() => {
            let job = job.get(&jobs);
            let name = if job.component() == Some(0) { job.id.to_string() } else { job.label() };
            drop(cluster.act(&ADMIN, name, action));
        }
        Event::Step(job) if !jobs.is_empty() => drop(cluster.step(job.get(&jobs).id, StepSpec::default())),
        Event::Exit(step, code) if !steps.is_empty() => {
            let (node, key) = step.get(&steps);
            cluster.exit_on(node, *key, ExitStatus::code(code));
            cluster.conclude();
        }
        Event::Wait(seconds) => cluster.wait_seconds(seconds),
        Event::Connect(node) => cluster.connect(&name(node)),
        Event::Disconnect(node) => cluster.disconnect(&name(node)),
        Event::Reboot(node) => cluster.reboot(&name(node)),
        Event::Node(node, transition) => drop(cluster.set_node(&name(node), transition)),
        Event::Restart => cluster.restart(),
        Event::Reserve(number, words) => drop(cluster.reserve(&format!("r{number}"), words)),
        Event::Act(..) | Event::Step(_) | Event::Exit(..) => {}
    }
    None
}

/// A job in no reservation that has resources of one, at a time within its limit.
fn trespasses(cluster: &Bench, job: &Job) -> bool {
    let Some(run) = job.run().filter(|_| job.spec.reservation.is_none()) else { return false };
    let end = run.limit_reached_at(job.time_limit);
    let mut coming = cluster.snapshot.reservations().iter().filter(|own| end.is_none_or(|end| end > own.period.start));
    coming.any(|own| {
        own.nodes.iter().any(|on| {
            let share = run.allocation.share_on(&on.name);
            share.is_some_and(|share| on.cpus.as_ref().is_none_or(|cpus| !cpus.intersection(&share.cpus).is_empty()))
        })
    })
}

fn heal(cluster: &mut Bench) {
    cluster.ends_at_once = true;
    cluster.connect_all();
    (1..=3).for_each(|node| drop(cluster.set_node(&format!("n{node}"), NodeTransition::Idle)));
    for _ in 0..500 {
        for job in live(cluster) {
            let _ = cluster.act(&ADMIN, job.label(), JobAction::Release);
            let _ = cluster.act(
                &ADMIN,
                if job.array.is_some() { job.label() } else { job.id.to_string() },
                JobAction::Resume,
            );
        }
        running(cluster).into_iter().for_each(|(node, key)| cluster.exit_on(&node, key, ExitStatus::default()));
        cluster.wait_seconds(30);
        let left = live(cluster);
        let awaits_another =
            |job: &Job| left.iter().any(|part| part.leader() == job.leader() && !part.awaited.is_met());
        if left.iter().all(|job| job.is_pending() && awaits_another(job)) {
            return;
        }
    }
    panic!(
        "some jobs never ended: {:?}",
        live(cluster).iter().map(|job| (job.label(), &job.state)).collect::<Vec<_>>()
    );
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_job_is_lost_or_run_twice_and_all_end_once_the_faults_stop(
        (is_special, events) in prop_oneof![
            (Just(false), prop::collection::vec(event(), 1..60)),
            (Just(true), prop::collection::vec(special_event(), 1..60)),
        ],
        ends_at_once: bool,
        (has_hooks, at_allocation) in any::<(bool, bool)>(),
    ) {
        let mut setup = if is_special { crate::preemption::tiered(3) } else { cluster(3) };
        for partition in setup.partitions.iter_mut().filter(|_| is_special) {
            match partition.name.as_str() {
                "main" => partition.oversubscribe = Oversubscribe::Yes(3),
                "suspend" => partition.oversubscribe = Oversubscribe::Force(2),
                "requeue" => partition.grace_seconds = 45,
                _ => {}
            }
        }
        setup.nodes.iter_mut().skip(1).for_each(|node| add_gpus(node, "a100", 2));
        let (hooks, programs) = (&mut setup.policy.hooks, Vec::from_iter(has_hooks.then(|| "/hook".to_owned())));
        (hooks.prolog, hooks.epilog, hooks.at_allocation) = (programs.clone(), programs, at_allocation);
        let mut cluster = Bench::new(setup);
        cluster.ends_at_once = ends_at_once;
        let mut accepted = Vec::new();
        for event in events {
            let waiting: Vec<_> = live(&cluster).iter().filter(|job| job.is_pending()).map(|job| job.id).collect();
            let (first_new, reservations) = (cluster.snapshot.next_job_id(), cluster.snapshot.reservations().to_vec());
            accepted.extend(apply(&mut cluster, event));
            for job in live(&cluster).iter().filter(|job| job.id.0 >= first_new || waiting.contains(&job.id)) {
                let is_as_before = cluster.snapshot.reservations() == reservations;
                prop_assert!(!(is_as_before && trespasses(&cluster, job)), "job {} started in a reservation", job.id);
            }
            let jobs = live(&cluster);
            if jobs.iter().all(|job| job.is_pending()) && cluster.snapshot.reservations().is_empty() {
                let could_start = |job: &&slalom_model::Shared<Job>| {
                    let reasons = [PendingReason::Resources, PendingReason::Priority, PendingReason::Licenses];
                    matches!(&job.state, JobState::Pending { reason, .. } if reasons.contains(reason))
                };
                prop_assert_eq!(jobs.iter().find(could_start).map(|job| job.id), None, "it waits on an idle cluster");
            }
            let in_memory: Vec<_> = live(&cluster).iter().map(|job| (job.label(), job.attempt, job.phase())).collect();
            prop_assert_eq!(in_memory, cluster.live.values().map(|job| (job.label(), job.attempt, job.phase())).collect::<Vec<_>>());
        }
        heal(&mut cluster);
        // One that a reboot cut short runs again.
        cluster.launches.retain(|(_, key)| key.step != StepId::Hook(Hook::Epilog));
        prop_assert_eq!(cluster.launches.iter().collect::<BTreeSet<_>>().len(), cluster.launches.len());
        for id in accepted {
            let records: Vec<_> = cluster.history.values().chain(cluster.live.values()).filter(|job| job.family() == id).collect();
            let tasks: BTreeSet<u32> = records.iter().flat_map(|job| job.array.iter().flat_map(|array| array.tasks.to_set().iter().collect::<Vec<_>>())).collect();
            prop_assert_eq!(tasks.len() as u32, records[0].array.as_ref().map_or(0, |array| array.count));
        }
    }
}
