//! Each task gets each signal once.

use slalom_model::*;

use crate::bench::*;
use crate::preemption::tiered;

fn named(name: &str) -> Signal {
    name.parse().unwrap()
}

/// A step of `job`, whose srun is a process of `surrounding` and passes USR1 on.
fn start_step(cluster: &mut Bench, job: JobId, surrounding: Option<(JobId, StepId)>) {
    let relay = surrounding.map(|(job, step)| SignalRelay {
        job,
        step,
        signals: vec![named("USR1")],
    });
    cluster
        .step(
            job,
            StepSpec {
                overlap: true,
                relay,
                ..StepSpec::default()
            },
        )
        .unwrap()
        .unwrap();
}

/// What has been sent since the last call.
fn sent(cluster: &mut Bench) -> String {
    let signals = cluster
        .signals
        .drain(..)
        .map(|(step, signal)| format!("{step}:{signal}"));
    signals.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_step_whose_srun_passes_a_signal_on_does_not_get_it_directly_too() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("");
    start_step(&mut cluster, job, Some((job, StepId::Batch)));
    start_step(&mut cluster, job, Some((job, StepId::Numbered(0))));
    start_step(&mut cluster, job, None);
    for (target, name, reach, expected) in [
        ("1", "USR1", Reach::Everything, "1.batch:USR1 1.2:USR1"),
        ("1", "USR1", Reach::Steps, "1.0:USR1 1.2:USR1"),
        ("1", "USR1", Reach::BatchShell, "1.batch:USR1"),
        ("1.1", "USR1", Reach::Steps, "1.1:USR1"),
        (
            "1",
            "URG",
            Reach::Everything,
            "1.batch:URG 1.0:URG 1.1:URG 1.2:URG",
        ),
    ] {
        cluster
            .act(
                &ANN,
                target,
                JobAction::Signal {
                    signal: named(name),
                    reach,
                },
            )
            .unwrap();
        assert_eq!(sent(&mut cluster), expected);
    }
}

#[test]
fn a_components_step_is_reached_through_the_leaders_script_only_if_that_is_signalled() {
    let mut cluster = Bench::new(cluster(2));
    let leader = cluster.submit("tasks=1 : tasks=1");
    start_step(&mut cluster, JobId(2), Some((leader, StepId::Batch)));
    for (target, expected) in [("1", "1.batch:USR1"), ("1+1", "2.0:USR1")] {
        cluster
            .act(
                &ANN,
                target,
                JobAction::Signal {
                    signal: named("USR1"),
                    reach: Reach::Everything,
                },
            )
            .unwrap();
        assert_eq!(sent(&mut cluster), expected);
    }
}

#[test]
fn a_warning_reaches_a_node_once_when_its_agent_returns_even_to_another_controller() {
    let mut cluster = Bench::new(cluster(2));
    let job = cluster.submit("nodes=2 time=10 signal=USR1@540");
    start_step(&mut cluster, job, None);
    cluster.disconnect("n2");
    cluster.wait_seconds(60);
    assert_eq!(sent(&mut cluster), "1.0:USR1");
    for expected in ["1.0:USR1", ""] {
        cluster.restart();
        cluster.connect("n1");
        assert_eq!(sent(&mut cluster), "");
        cluster.connect("n2");
        assert_eq!(sent(&mut cluster), expected);
    }
}

/// A job with these options has run for a minute, and has just been preempted.
fn preempted(options: &str, grace_seconds: u32, sends_user_signal: bool) -> Bench {
    let mut setup = tiered(1);
    setup.policy.preemption.sends_user_signal = sends_user_signal;
    for partition in &mut setup.partitions {
        partition.grace_seconds = grace_seconds;
    }
    let mut cluster = Bench::new(setup);
    let job = cluster.submit(&format!("partition=cancel cpus=8 {options}"));
    start_step(&mut cluster, job, None);
    cluster.wait_seconds(60);
    cluster.submit("partition=urgent cpus=8");
    cluster
}

#[test]
fn with_send_user_signal_a_victim_gets_its_own_signal_at_once_and_only_once() {
    for (options, grace_seconds, expected) in [
        ("signal=USR2@30", 120, "1.0:USR2"),
        ("signal=B:USR2@30", 0, "1.batch:USR2"),
        ("", 120, "1.0:CONT 1.0:TERM"),
        ("time=10 signal=USR2@570", 120, "1.0:USR2 1.0:CONT 1.0:TERM"),
    ] {
        let mut cluster = preempted(options, grace_seconds, true);
        assert_eq!(sent(&mut cluster), expected, "{options}");
        cluster.wait_seconds(100);
        cluster.wait_seconds(20);
        assert_eq!(
            [sent(&mut cluster), cluster.state(1)],
            ["", "PREEMPTED"],
            "{options}"
        );
    }
}

#[test]
fn a_warning_comes_before_the_end_of_a_grace_time_as_before_a_time_limit() {
    let mut cluster = preempted("time=60 signal=B:USR2@30", 120, false);
    cluster.wait_seconds(89);
    assert_eq!(sent(&mut cluster), "1.0:CONT 1.0:TERM");
    cluster.wait_seconds(1);
    assert_eq!(sent(&mut cluster), "1.batch:USR2");
}
