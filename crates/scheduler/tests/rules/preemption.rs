//! Jobs that make way for more urgent ones.

use slalom_config::PreemptBasis;
use slalom_model::accounting::{Edit, ListChange, QosPreemption, Setting, Subject, Verb};
use slalom_model::*;
use slalom_scheduler::Setup;

use crate::bench::*;

/// `main` cannot be preempted. `urgent` preempts the three that are named after how.
pub fn tiered(nodes: u32) -> Setup {
    let mut setup = cluster(nodes);
    setup.policy.preemption.basis = Some(PreemptBasis::PartitionTier);
    for (name, priority_tier, mode) in [
        ("urgent", 9, PreemptMode::Off),
        ("cancel", 1, PreemptMode::Cancel),
        ("requeue", 2, PreemptMode::Requeue),
        ("suspend", 3, PreemptMode::Suspend),
    ] {
        let nodes = setup.partitions[0].nodes.clone();
        setup.partitions.push(Partition {
            nodes,
            priority_tier,
            preempt_mode: Some(mode),
            ..Partition::named(name)
        });
    }
    setup
}

fn with_grace(nodes: u32) -> Bench {
    let mut setup = tiered(nodes);
    for partition in &mut setup.partitions {
        partition.grace_seconds = 60;
    }
    Bench::new(setup)
}

fn states<const N: usize>(cluster: &Bench, jobs: [JobId; N]) -> [String; N] {
    jobs.map(|job| cluster.state(job))
}

#[test]
fn nothing_is_preempted_while_there_is_room_or_when_it_would_not_help() {
    let mut cluster = Bench::new(tiered(1));
    let low = cluster.submit("partition=cancel cpus=4");
    cluster.submit("cpus=2");
    let [fits, hopeless] =
        [2, 7].map(|cpus| cluster.submit(&format!("partition=urgent cpus={cpus}")));
    assert_eq!(
        states(&cluster, [low, fits, hopeless]),
        ["RUNNING", "RUNNING", "Resources"]
    );
}

#[test]
fn victims_are_few_small_and_of_the_lowest_tier() {
    let mut cluster = Bench::new(tiered(3));
    let higher = cluster.submit("partition=requeue on=n1 cpus=8");
    let wide = cluster.submit("partition=cancel on=n2 cpus=8");
    let [one, two, three, four] =
        [1, 1, 2, 4].map(|cpus| cluster.submit(&format!("partition=cancel cpus={cpus}")));
    let urgent = cluster.submit("partition=urgent cpus=4");
    assert_eq!(states(&cluster, [urgent, four]), ["RUNNING", "PREEMPTED"]);
    assert_eq!(
        states(&cluster, [higher, wide, one, two, three]),
        ["RUNNING"; 5]
    );
}

#[test]
fn a_requeued_victim_runs_again_afterwards_and_one_that_cannot_be_requeued_ends() {
    let mut cluster = Bench::new(tiered(1));
    let [again, once] =
        ["", "no-requeue"].map(|more| cluster.submit(&format!("partition=requeue cpus=4 {more}")));
    let urgent = cluster.submit("partition=urgent cpus=8");
    assert_eq!(
        states(&cluster, [urgent, again, once]),
        ["RUNNING", "Resources", "PREEMPTED"]
    );
    cluster.exit(urgent, 0);
    assert_eq!(
        (cluster.state(again), cluster.job(again).attempt),
        ("RUNNING".into(), 1)
    );
    assert_eq!(
        cluster.history[&Attempt {
            job: again,
            number: 0
        }]
            .phase(),
        Phase::Preempted
    );
}

#[test]
fn room_is_kept_and_no_more_are_chosen_while_the_victims_leave_even_across_a_restart() {
    let mut cluster = Bench::new(tiered(2));
    cluster.ends_at_once = false;
    let low = [(); 4].map(|()| cluster.submit("partition=cancel cpus=4"));
    let urgent = cluster.submit("partition=urgent cpus=8");
    let leaving: Vec<_> = low
        .into_iter()
        .filter(|job| cluster.state(job) == "COMPLETING")
        .collect();
    assert_eq!(leaving.len(), 2);
    cluster.exit(leaving[0], 0);
    let small = cluster.submit("time=1");
    cluster.restart();
    cluster.connect_all();
    assert!(cluster.job(small).is_pending());
    assert!(cluster.explain(urgent)[1].contains(&format!("waits for {} to end", leaving[1])));
    cluster.exit(leaving[1], 0);
    assert_eq!(cluster.state(urgent), "RUNNING");
    assert_eq!(
        low.iter()
            .filter(|job| cluster.state(job) == "RUNNING")
            .count(),
        2
    );
}

#[test]
fn the_room_is_given_to_others_if_the_urgent_job_is_cancelled() {
    let mut cluster = with_grace(1);
    cluster.submit("partition=cancel cpus=4");
    let [urgent, small] =
        ["partition=urgent cpus=8", "cpus=4"].map(|options| cluster.submit(options));
    assert!(cluster.job(small).is_pending());
    cluster.act(&ANN, urgent, JobAction::Cancel).unwrap();
    assert_eq!(cluster.state(small), "RUNNING");
}

#[test]
fn grace_time_warns_the_tasks_and_runs_for_all_the_victims_at_once() {
    let mut cluster = with_grace(3);
    let low = [(); 3].map(|()| cluster.submit("partition=requeue cpus=8"));
    let step = cluster
        .step(low[2], StepSpec::default())
        .unwrap()
        .unwrap()
        .key;
    let urgent = [(); 2].map(|()| cluster.submit("partition=urgent cpus=8"));
    assert_eq!(
        cluster.signals,
        [(step, Signal::CONT), (step, Signal::TERM)]
    );
    cluster.exit(low[1], 0);
    assert_eq!(cluster.job(low[1]).attempt, 1);
    cluster.restart();
    cluster.connect_all();
    cluster.wait_seconds(59);
    assert_eq!(
        states(&cluster, [low[2], urgent[0], urgent[1]]),
        ["RUNNING", "RUNNING", "Resources"]
    );
    cluster.wait_seconds(1);
    assert_eq!(
        states(&cluster, [low[0], urgent[0], urgent[1]]),
        ["RUNNING"; 3]
    );
    assert_eq!(cluster.job(low[0]).attempt, 0);
}

#[test]
fn a_job_of_several_partitions_makes_room_in_only_one() {
    let mut cluster = with_grace(2);
    let narrow = Partition {
        nodes: vec!["n1".into()],
        priority_tier: 10,
        ..Partition::named("narrow")
    };
    cluster.scheduler.set_partition(narrow).unwrap();
    let [kept, low] =
        ["main", "cancel"].map(|name| cluster.submit(&format!("partition={name} cpus=8")));
    let urgent = cluster.submit("partition=narrow,urgent cpus=8");
    cluster.wait_minutes(1);
    assert_eq!(
        states(&cluster, [kept, low, urgent]),
        ["RUNNING", "PREEMPTED", "RUNNING"]
    );
}

#[test]
fn a_job_is_exempt_for_its_first_minutes() {
    let mut setup = tiered(1);
    setup.policy.preemption.exempt_seconds = 300;
    let mut cluster = Bench::new(setup);
    let jobs = ["cancel", "urgent"].map(|name| cluster.submit(&format!("partition={name} cpus=8")));
    cluster.wait_seconds(299);
    assert_eq!(states(&cluster, jobs), ["RUNNING", "Resources"]);
    cluster.wait_seconds(1);
    assert_eq!(states(&cluster, jobs), ["PREEMPTED", "RUNNING"]);
}

#[test]
fn a_suspended_victim_keeps_its_cpus_and_its_time_and_goes_on_after_the_last_urgent_job() {
    let mut cluster = Bench::new(tiered(1));
    let low = cluster.submit("partition=suspend cpus=8 time=10");
    let [first, other] =
        ["partition=urgent cpus=4", "cpus=4"].map(|options| cluster.submit(options));
    let second = cluster.submit("partition=urgent cpus=4");
    assert_eq!(
        cluster.act(&ADMIN, low, JobAction::Resume),
        Err(Fault::DISABLED)
    );
    cluster.restart();
    cluster.connect_all();
    cluster.wait_minutes(20);
    cluster.exit(first, 0);
    assert_eq!(
        states(&cluster, [low, second, other]),
        ["SUSPENDED", "RUNNING", "Resources"]
    );
    cluster.exit(second, 0);
    cluster.wait_minutes(9);
    assert_eq!(states(&cluster, [low, other]), ["RUNNING", "Resources"]);
}

#[test]
fn suspension_frees_no_memory() {
    let mut cluster = Bench::new(tiered(1));
    let jobs = ["suspend", "urgent"]
        .map(|name| cluster.submit(&format!("partition={name} cpus=8 mem=9G")));
    assert_eq!(states(&cluster, jobs), ["RUNNING", "Resources"]);
}

#[test]
fn a_job_is_suspended_only_when_the_other_victims_have_gone() {
    let mut cluster = with_grace(1);
    let low = ["suspend", "cancel"].map(|name| cluster.submit(&format!("partition={name} cpus=4")));
    let urgent = cluster.submit("partition=urgent cpus=8");
    assert_eq!(states(&cluster, low), ["RUNNING"; 2]);
    cluster.wait_minutes(1);
    assert_eq!(
        states(&cluster, [low[0], low[1], urgent]),
        ["SUSPENDED", "PREEMPTED", "RUNNING"]
    );
}

#[test]
fn a_heterogeneous_job_is_preempted_whole() {
    let mut cluster = Bench::new(tiered(2));
    let low = cluster.submit("partition=suspend cpus=8 : partition=suspend cpus=8");
    let (parts, urgent) = ([low, JobId(low.0 + 1)], cluster.submit("partition=urgent"));
    let phases = |cluster: &Bench| parts.map(|id| cluster.snapshot.job(id).unwrap().phase());
    assert_eq!(phases(&cluster), [Phase::Suspended; 2]);
    cluster.exit(urgent, 0);
    assert_eq!(phases(&cluster), [Phase::Running; 2]);
}

#[test]
fn a_qos_preempts_those_on_its_list_even_if_they_are_ahead_of_it_in_the_queue() {
    let mut setup = cluster(1);
    (setup.policy.preemption.basis, setup.policy.preemption.mode) =
        (Some(PreemptBasis::Qos), PreemptMode::Requeue);
    let mut cluster = Bench::new(setup);
    let add = |name: &str, settings| Edit {
        verb: Verb::Add,
        subject: Subject::Qos(name.into()),
        settings,
    };
    let edits = [
        add("low", Vec::new()),
        add(
            "spot",
            vec![Setting::PreemptMode(vec![QosPreemption::Cancel])],
        ),
        add(
            "top",
            vec![Setting::Preempts(
                ListChange::Set,
                vec!["low".into(), "spot".into()],
            )],
        ),
    ];
    cluster
        .scheduler
        .edit_directory(&ADMIN, &edits, false)
        .unwrap();
    let low =
        ["cpus=2", "qos=low cpus=3", "qos=spot cpus=3"].map(|options| cluster.submit(options));
    let top = cluster.submit("qos=top cpus=6");
    assert_eq!(
        states(&cluster, [low[0], low[1], low[2], top]),
        ["RUNNING", "Resources", "PREEMPTED", "RUNNING"]
    );
    assert_eq!(cluster.job(low[1]).attempt, 1);
}

#[test]
fn a_job_that_an_administrator_suspends_gives_up_its_cpus_but_not_its_memory() {
    let mut cluster = Bench::new(cluster(1));
    let jobs = ["cpus=8 mem=9G", "cpus=8", "mem=9G"].map(|options| cluster.submit(options));
    cluster.act(&ADMIN, jobs[0], JobAction::Suspend).unwrap();
    assert_eq!(
        states(&cluster, jobs),
        ["SUSPENDED", "RUNNING", "Resources"]
    );
    cluster.act(&ADMIN, jobs[0], JobAction::Resume).unwrap();
    cluster.exit(jobs[1], 0);
    assert_eq!(
        (cluster.state(jobs[0]), cluster.node("n1").used.cpus.len()),
        ("RUNNING".into(), 8)
    );
}

#[test]
fn room_is_made_for_many_tasks_at_once_on_as_few_nodes_as_they_need() {
    let mut cluster = with_grace(20);
    cluster.submit("partition=cancel array=1-160");
    cluster.submit("partition=urgent cpus=8 array=1-6");
    cluster.wait_minutes(1);
    let is_urgent = |job: &&Shared<Job>| {
        job.allocation()
            .is_some_and(|allocation| allocation.partition == "urgent")
    };
    assert_eq!(
        (
            cluster.history.len(),
            cluster.live.values().filter(is_urgent).count()
        ),
        (6 * 8, 6)
    );
}

#[test]
fn victims_are_found_for_memory_where_cpus_are_not_short() {
    let mut cluster = Bench::new(tiered(2));
    let low = ["mem=9G", "mem=9G", "mem=1G", "mem=1G"]
        .map(|size| cluster.submit(&format!("partition=cancel {size}")));
    let urgent = cluster.submit("partition=urgent mem=12G");
    assert_eq!(cluster.state(urgent), "RUNNING");
    assert_eq!(
        states(&cluster, low),
        ["RUNNING", "PREEMPTED", "RUNNING", "RUNNING"]
    );
}
