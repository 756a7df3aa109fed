//! Steps that wait for room in their job.

use std::mem::take;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use slalom_model::{
    Digest, Fault, JobAction, JobId, NodeTransition, RetryKey, StepId, StepKey, StepSpec,
};
use slalom_scheduler::{StepRequest, StepStart};

use crate::bench::*;

fn exact(options: &str) -> StepSpec {
    StepSpec {
        resources: resources(options),
        exact: true,
        ..StepSpec::default()
    }
}

/// A job of two CPUs, both of which step 0 holds.
fn full_job() -> (Bench, JobId) {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("tasks=2");
    cluster.step(job, exact("tasks=2")).unwrap().unwrap();
    (cluster, job)
}

impl Bench {
    /// Sends the request of the srun with that number, and says whether it waits. The batch goes
    /// on.
    fn srun_waits(&mut self, srun: u8, job: JobId, spec: StepSpec) -> Result<bool, Fault> {
        let part = StepRequest {
            job,
            spec,
            instructions: Digest::default(),
        };
        match self.scheduler.run_step(&ANN, &[part], RetryKey([srun; 16])) {
            Ok(start) => Ok(matches!(start, StepStart::Waits(_))),
            Err(refusal) => Err(refusal.fault),
        }
    }

    fn queue_sruns(&mut self, sruns: &[u8], job: JobId, options: &str) {
        for &srun in sruns {
            assert_eq!(self.srun_waits(srun, job, exact(options)), Ok(true));
            self.conclude();
        }
    }

    fn step_key(&self, job: JobId, number: u32) -> StepKey {
        StepKey {
            attempt: self.job(job).current_attempt(),
            step: StepId::Numbered(number),
        }
    }

    /// Since it was last asked: each srun, with the number of its step or its refusal.
    fn decided(&mut self) -> Vec<(u8, Result<u32, Fault>)> {
        let mut decided = Vec::new();
        for (RetryKey([srun, ..]), result) in take(&mut self.decided_steps) {
            let result = match result {
                Ok(StepKey {
                    step: StepId::Numbered(number),
                    ..
                }) => Ok(number),
                Ok(key) => panic!("{key} is not numbered"),
                Err(refusal) => Err(refusal.fault),
            };
            decided.push((srun, result));
        }
        decided
    }
}

#[test]
fn waiting_steps_start_in_order_of_arrival_in_the_batch_that_makes_room() {
    let (mut cluster, job) = full_job();
    cluster.queue_sruns(&[7, 3, 5], job, "tasks=1");
    assert_eq!(cluster.decided(), []);
    cluster.exit_step(cluster.step_key(job, 0), 0);
    assert_eq!(cluster.decided(), [(7, Ok(1)), (3, Ok(2))]);
    assert_eq!(cluster.launches.last().unwrap().1, cluster.step_key(job, 2));
    cluster.exit_step(cluster.step_key(job, 2), 0);
    assert_eq!(cluster.decided(), [(5, Ok(3))]);
}

#[test]
fn a_newcomer_does_not_take_the_room_that_an_equal_step_waits_for() {
    let (mut cluster, job) = full_job();
    cluster.queue_sruns(&[1], job, "tasks=2");
    cluster.exit_on("n1", cluster.step_key(job, 0), Default::default());
    assert_eq!(cluster.srun_waits(2, job, exact("tasks=2")), Ok(true));
    cluster.conclude();
    assert_eq!(cluster.decided(), [(1, Ok(1))]);
}

#[test]
fn a_step_that_must_wait_holds_up_none_that_asks_for_something_else() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("tasks=2");
    for _ in 0..2 {
        cluster.step(job, exact("tasks=1")).unwrap().unwrap();
    }
    cluster.queue_sruns(&[1], job, "tasks=2");
    cluster.queue_sruns(&[2], job, "tasks=1");
    let nested = StepSpec {
        parent: Some(1),
        ..exact("tasks=1")
    };
    assert_eq!(cluster.srun_waits(3, job, nested), Ok(false));
    cluster.exit_step(cluster.step_key(job, 0), 0);
    assert_eq!(cluster.decided(), [(2, Ok(3))]);
}

#[test]
fn a_request_that_is_sent_again_keeps_its_position_and_gets_one_step() {
    let (mut cluster, job) = full_job();
    cluster.queue_sruns(&[1, 2, 1], job, "tasks=2");
    assert_eq!(
        cluster.srun_waits(1, job, exact("tasks=1")),
        Err(Fault::INVALID_VALUE)
    );
    cluster.exit_step(cluster.step_key(job, 0), 0);
    assert_eq!(cluster.decided(), [(1, Ok(1))]);
    assert_eq!(cluster.srun_waits(1, job, exact("tasks=2")), Ok(false));
    cluster.exit_step(cluster.step_key(job, 1), 0);
    cluster.exit_step(cluster.step_key(job, 2), 0);
    assert_eq!(cluster.decided(), [(2, Ok(2))]);
}

#[test]
fn a_withdrawn_step_never_starts() {
    let (mut cluster, job) = full_job();
    cluster.queue_sruns(&[1, 2], job, "tasks=2");
    cluster.scheduler.withdraw_step(RetryKey([1; 16]));
    cluster.exit_step(cluster.step_key(job, 0), 0);
    cluster.exit_step(cluster.step_key(job, 1), 0);
    assert_eq!(cluster.decided(), [(2, Ok(1))]);
}

#[test]
fn waiting_steps_are_refused_once_their_job_ends_or_is_requeued() {
    for action in [
        JobAction::Cancel,
        JobAction::Requeue {
            hold: false,
            special_exit: false,
        },
    ] {
        let (mut cluster, job) = full_job();
        cluster.queue_sruns(&[1, 2], job, "tasks=1");
        cluster.act(&ANN, job, action).unwrap();
        let refused = Err(Fault::ALREADY_DONE);
        assert_eq!(cluster.decided(), [(1, refused.clone()), (2, refused)]);
    }
}

#[test]
fn a_step_of_a_suspended_job_starts_when_the_job_is_resumed() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("");
    cluster.act(&ADMIN, job, JobAction::Suspend).unwrap();
    cluster.queue_sruns(&[1], job, "");
    cluster.act(&ADMIN, job, JobAction::Resume).unwrap();
    assert_eq!(cluster.decided(), [(1, Ok(0))]);
}

#[test]
fn no_more_steps_wait_in_a_job_than_max_step_count() {
    let mut setup = cluster(1);
    setup.policy.max_step_count = 2;
    let mut cluster = Bench::new(setup);
    let job = cluster.submit("");
    cluster.step(job, exact("")).unwrap().unwrap();
    cluster.queue_sruns(&[1, 2], job, "");
    assert_eq!(
        cluster.srun_waits(3, job, exact("")),
        Err(Fault::STEP_LIMIT)
    );
    cluster.exit_step(cluster.step_key(job, 0), 0);
    assert_eq!(cluster.decided(), [(1, Ok(1)), (2, Err(Fault::STEP_LIMIT))]);
}

#[derive(Clone, Debug)]
enum Event {
    Srun(&'static str),
    Withdraw(Index),
    /// One node's part of a running step ends.
    Exit(Index),
    Act(JobAction),
    SetNode(NodeTransition),
}

fn event() -> impl Strategy<Value = Event> {
    const OPTIONS: &[&str] = &["tasks=1", "tasks=3", "tasks=4", "tasks=1 on=n2", "nodes=2"];
    let actions = vec![JobAction::Suspend, JobAction::Resume, JobAction::Resume];
    let transitions = vec![NodeTransition::Down, NodeTransition::Resume];
    prop_oneof![
        8 => select(OPTIONS).prop_map(Event::Srun),
        1 => any::<Index>().prop_map(Event::Withdraw),
        6 => any::<Index>().prop_map(Event::Exit),
        2 => select(actions).prop_map(Event::Act),
        1 => select(transitions).prop_map(Event::SetNode),
    ]
}

/// Each running step's part on each node.
fn running_parts(cluster: &Bench) -> Vec<(String, StepKey)> {
    let mut parts = Vec::new();
    for (node, agent) in &cluster.agents {
        parts.extend(agent.running.keys().map(|key| (node.clone(), *key)));
    }
    parts
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    /// After each batch, the invariants also check that no step waits for nothing.
    #[test]
    fn every_waiting_step_is_decided_exactly_once(events in prop::collection::vec(event(), 1..60)) {
        let mut cluster = Bench::new(cluster(2));
        let job = cluster.submit("salloc nodes=2 tasks=4 no-kill");
        let mut waiting = Vec::new();
        for (srun, event) in (0..).zip(events) {
            let parts = running_parts(&cluster);
            match event {
                Event::Srun(options) => {
                    if cluster.srun_waits(srun, job, exact(options)) == Ok(true) {
                        waiting.push(srun);
                    }
                }
                Event::Withdraw(which) if !waiting.is_empty() => {
                    let srun = waiting.remove(which.index(waiting.len()));
                    cluster.scheduler.withdraw_step(RetryKey([srun; 16]));
                }
                Event::Exit(which) if !parts.is_empty() => {
                    let (node, key) = which.get(&parts);
                    cluster.exit_on(node, *key, Default::default());
                }
                Event::Withdraw(_) | Event::Exit(_) => {}
                // These two may be refused, as when a job that runs is resumed.
                Event::Act(action) => _ = cluster.act(&ADMIN, job, action),
                Event::SetNode(transition) => _ = cluster.set_node("n2", transition),
            }
            cluster.conclude();
            for (srun, _) in cluster.decided() {
                prop_assert!(waiting.contains(&srun), "srun {srun} was not waiting");
                waiting.retain(|other| *other != srun);
            }
        }
        cluster.act(&ADMIN, job, JobAction::Cancel).unwrap();
        let mut refused: Vec<u8> = cluster.decided().iter().map(|(srun, _)| *srun).collect();
        refused.sort_unstable();
        prop_assert_eq!(refused, waiting);
    }
}
