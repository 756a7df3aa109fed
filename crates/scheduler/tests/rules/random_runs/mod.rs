//! Random requests, changes of policy and faults, in combination.
//!
//! After every batch the bench checks the scheduler's invariants, and that its passes came to an
//! end. The checks here add that nothing starts where it may not, that no job which could run is
//! left waiting, and that none is lost.
//!
//! `SLALOM_CASES=20000` makes a longer run.

mod events;
mod sites;

use std::collections::BTreeSet;

use events::{Event, apply, event, limits};
use proptest::prelude::*;
use sites::{Revision, Site, site};
use slalom_model::{
    Attempt, Condition, ExitStatus, Hook, Job, JobAction, JobFilter, JobId, JobState,
    NodeTransition, PendingReason, Phase, ReservedNode, Shared, StepId, StepKey, Submission,
};
use slalom_scheduler::Submitter;

use crate::bench::*;

fn live(cluster: &Bench) -> Vec<Shared<Job>> {
    cluster
        .snapshot
        .select(&JobFilter {
            phases: Phase::LIVE.to_vec(),
            ..JobFilter::default()
        })
        .0
}

/// Each step that an agent runs, with the agent's node.
fn running(cluster: &Bench) -> Vec<(String, StepKey)> {
    cluster
        .agents
        .iter()
        .flat_map(|(node, agent)| agent.running.keys().map(|key| (node.clone(), *key)))
        .collect()
}

fn started(cluster: &Bench) -> BTreeSet<Attempt> {
    live(cluster)
        .iter()
        .filter(|job| !job.is_pending())
        .map(|job| job.current_attempt())
        .collect()
}

/// The queue in one line, for a failure's message.
fn listing(cluster: &Bench) -> String {
    let lines = live(cluster)
        .into_iter()
        .map(|job| format!("{} {}", job.label(), cluster.state(job.label())));
    Vec::from_iter(lines).join("; ")
}

/// A job in no reservation that has resources of one, at a time within its limit.
fn trespasses(cluster: &Bench, job: &Job) -> bool {
    let (Some(run), None) = (job.run(), &job.admitted.reservation) else {
        return false;
    };
    let holds_part_of =
        |node: &ReservedNode| match (run.allocation.share_on(&node.name), &node.cpus) {
            (None, _) => false,
            (Some(_), None) => true,
            (Some(share), Some(cpus)) => !cpus.intersection(&share.cpus).is_empty(),
        };
    let end = run.limit_reached_at(job.time_limit);
    cluster.snapshot.reservations().iter().any(|reservation| {
        end.is_none_or(|end| end > reservation.period.start)
            && reservation.nodes.iter().any(holds_part_of)
    })
}

fn check_start(cluster: &Bench, job: &Job) {
    let allocation = job.allocation().unwrap();
    for node in &Vec::from_iter(job.admitted.resources.required_nodes.iter()) {
        assert!(
            allocation.share_on(node).is_some(),
            "job {} started without {node}",
            job.label()
        );
    }
    for wanted in &job.admitted.resources.licenses {
        let exists = cluster
            .snapshot
            .licenses()
            .iter()
            .any(|license| license.name == wanted.name);
        assert!(exists, "job {} started without its license", job.label());
    }
    if let Some(most) = job.array.as_ref().and_then(|array| array.throttle) {
        let running = cluster
            .snapshot
            .progress(&job.array_or_own_id().into())
            .unwrap()
            .running;
        assert!(
            running <= most,
            "job {} started past its array's throttle",
            job.label()
        );
    }
}

/// With nothing running and nothing reserved, no job may be waiting for what another holds.
fn check_idle_cluster(cluster: &Bench) {
    let jobs = live(cluster);
    if !started(cluster).is_empty() || !cluster.snapshot.reservations().is_empty() {
        return;
    }
    for job in &jobs {
        let JobState::Pending { reason, .. } = &job.state else {
            continue;
        };
        let waits_for_another = match reason {
            PendingReason::Resources | PendingReason::Priority | PendingReason::ArrayTaskLimit => {
                true
            }
            PendingReason::Licenses => !cluster.snapshot.licenses().is_empty(),
            _ => false,
        };
        assert!(
            !waits_for_another,
            "job {} waits for {reason} on an idle cluster: {}",
            job.label(),
            listing(cluster)
        );
    }
}

fn play(cluster: &mut Bench, site: Site, event: Event) -> Option<JobId> {
    let started_before = started(cluster);
    let reservations = cluster.snapshot.reservations().to_vec();
    let accepted = apply(cluster, site, event);
    let jobs = live(cluster);
    for job in jobs
        .iter()
        .filter(|job| !job.is_pending() && !started_before.contains(&job.current_attempt()))
    {
        check_start(cluster, job);
        if cluster.snapshot.reservations() == reservations {
            assert!(
                !trespasses(cluster, job),
                "job {} started in a reservation",
                job.id
            );
        }
    }
    check_idle_cluster(cluster);
    let summary = |job: &Shared<Job>| (job.reference(), job.attempt, job.phase());
    assert_eq!(
        Vec::from_iter(jobs.iter().map(summary)),
        Vec::from_iter(cluster.live.values().map(summary))
    );
    accepted
}

/// Brings the agents back, and lets all that can run do so, without any change that would make the
/// scheduler look at every job again.
fn run_until_quiet(cluster: &mut Bench) {
    cluster.ends_at_once = true;
    cluster.connect_all();
    for _ in 0..500 {
        for (node, key) in running(cluster) {
            cluster.exit_on(&node, key, ExitStatus::default());
        }
        cluster.wait_seconds(60);
        let is_past_begin_times = cluster.now > at_minute(2);
        if is_past_begin_times
            && started(cluster).is_empty()
            && cluster.snapshot.reservations().is_empty()
        {
            return check_idle_cluster(cluster);
        }
    }
    panic!("some jobs never ended: {}", listing(cluster));
}

/// A new controller has no stale index and has missed no wake-up, so it must find nothing to start.
fn check_restart_starts_nothing(cluster: &mut Bench) {
    let launches = cluster.launches.len();
    let before = listing(cluster);
    cluster.restart();
    cluster.connect_all();
    assert_eq!(
        cluster.launches[launches..],
        [],
        "these waited though they could run: {before}"
    );
}

fn would_be_refused(cluster: &Bench, job: &Job) -> bool {
    let submitter = Submitter {
        owner: job.owner.clone(),
        ..Submitter::default()
    };
    let submission = Submission {
        request: job.effective_request(),
        ..Submission::default()
    };
    cluster
        .snapshot
        .trial(cluster.now, &submitter, vec![submission], &[])
        .is_err()
}

/// Lifts all that an administrator could. What is left must be too large, or wait for a job that
/// failed or is left.
fn run_everything(cluster: &mut Bench, site: Site) {
    apply(cluster, site, Event::Reconfigure(Revision::Unchanged));
    for which in 0..limits().len() {
        apply(cluster, site, Event::Limit(which, None));
    }
    cluster.connect_all();
    for node in 1..=3 {
        let _ = cluster.set_node(&format!("n{node}"), NodeTransition::Idle);
    }
    run_until_quiet(cluster);
    while let Some(held) = live(cluster).iter().find(|job| job.hold.is_some()) {
        cluster
            .act(&ADMIN, held.label(), JobAction::Release)
            .unwrap();
        run_until_quiet(cluster);
    }
    let left = live(cluster);
    let is_left = |id: JobId| {
        left.iter()
            .any(|job| job.array_or_own_id() == id || job.id == id)
    };
    let has_cause = |job: &Job| {
        let is_cause = |condition: Condition| match condition {
            Condition::On { job: parent, .. } => is_left(parent),
            Condition::Singleton => left
                .iter()
                .any(|other| other.array_or_own_id() < job.array_or_own_id()),
        };
        let JobState::Pending { reason, .. } = &job.state else {
            return false;
        };
        let is_too_large = match reason {
            PendingReason::PartitionConfig | PendingReason::PartitionNodeLimit => true,
            // An update may have made one component too large to fit beside the others.
            PendingReason::BadConstraints => {
                job.components.is_some() || would_be_refused(cluster, job)
            }
            _ => false,
        };
        is_too_large
            || job
                .awaited
                .conditions
                .iter()
                .any(|awaited| awaited.failed || is_cause(awaited.condition))
    };
    for job in &left {
        let has_cause = left
            .iter()
            .any(|part| part.leader() == job.leader() && has_cause(part));
        assert!(
            has_cause,
            "job {} never ran: {}",
            job.label(),
            listing(cluster)
        );
    }
}

fn check_history(cluster: &mut Bench, accepted: &[JobId]) {
    // An epilog that a reboot cut short runs again.
    cluster
        .launches
        .retain(|(_, key)| key.step != StepId::Hook(Hook::Epilog));
    assert_eq!(
        BTreeSet::from_iter(&cluster.launches).len(),
        cluster.launches.len(),
        "something ran twice"
    );
    for id in accepted {
        let all = cluster.history.values().chain(cluster.live.values());
        let records = Vec::from_iter(all.filter(|job| job.array_or_own_id() == *id));
        let mut tasks = BTreeSet::new();
        for array in records.iter().filter_map(|job| job.array.as_ref()) {
            tasks.extend(array.tasks.to_set().iter());
        }
        assert_eq!(
            tasks.len() as u32,
            records[0].array.as_ref().map_or(0, |array| array.count)
        );
    }
}

pub fn cases() -> u32 {
    std::env::var("SLALOM_CASES").map_or(400, |count| {
        count.parse().expect("SLALOM_CASES is a number")
    })
}

proptest! {
    #![proptest_config(crate::seeded(cases()))]

    #[test]
    fn no_job_is_lost_stranded_or_run_twice(
        site in site(),
        events in prop::collection::vec(event(), 1..70),
        ends_at_once: bool,
    ) {
        let mut cluster = site.start();
        cluster.ends_at_once = ends_at_once;
        let mut accepted = Vec::new();
        for event in events {
            accepted.extend(play(&mut cluster, site, event));
        }
        run_until_quiet(&mut cluster);
        check_restart_starts_nothing(&mut cluster);
        run_everything(&mut cluster, site);
        check_history(&mut cluster, &accepted);
    }
}
