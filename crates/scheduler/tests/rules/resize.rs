//! A running job gives nodes back, or loses one and goes on.

use slalom_model::*;
use slalom_scheduler::Setup;

use crate::bench::*;

const EPILOG: StepId = StepId::Hook(Hook::Epilog);
const FIRST_STEP: StepId = StepId::Numbered(0);

fn key(step: StepId) -> StepKey {
    let attempt = Attempt {
        job: JobId(1),
        number: 0,
    };
    StepKey { attempt, step }
}

/// Job 1 has all of three nodes, with a step on each.
fn running_job(setup: Setup, options: &str, spec: StepSpec) -> Bench {
    let mut cluster = Bench::new(setup);
    cluster.ends_at_once = false;
    let job = cluster.submit(&format!("nodes=3 exclusive {options}"));
    cluster.step(job, spec).unwrap().unwrap();
    cluster
}

fn with_epilog() -> Setup {
    let mut setup = cluster(3);
    setup.policy.hooks.epilog = vec!["/epilog".into()];
    setup
}

fn change(cluster: &mut Bench, name: &str, change: ResourceChange) -> Result<(), Fault> {
    let action = JobAction::update([JobChange::Resources(change)]);
    cluster.act(&ANN, name, action)
}

fn count(nodes: u32) -> ResourceChange {
    ResourceChange::Nodes(NodeRange {
        min: nodes,
        max: nodes,
    })
}

fn keep(nodes: &str) -> ResourceChange {
    ResourceChange::RequiredNodes(nodes.parse().unwrap())
}

fn end_on(cluster: &mut Bench, node: &str, step: StepId) {
    let is_running = cluster.agents[node].running.contains_key(&key(step));
    assert!(is_running, "{step} does not run on {node}");
    cluster.exit_on(node, key(step), ExitStatus::default());
    cluster.conclude();
}

fn node_list(cluster: &Bench) -> String {
    cluster.job(1).allocation().unwrap().node_list()
}

#[test]
fn a_node_that_is_given_back_is_free_after_its_tasks_and_its_epilog_whatever_restarts() {
    let mut cluster = running_job(with_epilog(), "", StepSpec::default());
    let next = cluster.submit("exclusive");
    change(&mut cluster, "1", keep("n1,n3")).unwrap();
    assert_eq!(node_list(&cluster), "n[1,3]");
    for step in [FIRST_STEP, EPILOG] {
        cluster.restart();
        cluster.connect_all();
        assert!(cluster.job(next).is_pending());
        end_on(&mut cluster, "n2", step);
    }
    assert_eq!(
        [cluster.state(1), cluster.layout(next)],
        ["RUNNING", "n2:0-7"]
    );
    let step = cluster.snapshot.step(key(FIRST_STEP)).unwrap();
    assert_eq!((&step.ending, step.running_parts().count()), (&None, 2));
}

#[test]
fn a_job_that_ends_meanwhile_waits_for_the_epilog_of_the_node_that_it_gave_back() {
    let mut cluster = running_job(with_epilog(), "", StepSpec::default());
    change(&mut cluster, "1", count(2)).unwrap();
    end_on(&mut cluster, "n3", FIRST_STEP);
    cluster.act(&ANN, 1, JobAction::Cancel).unwrap();
    assert_eq!(cluster.snapshot.step(key(EPILOG)).unwrap().ending, None);
    end_on(&mut cluster, "n1", StepId::Batch);
    for node in ["n1", "n2"] {
        end_on(&mut cluster, node, FIRST_STEP);
        end_on(&mut cluster, node, EPILOG);
    }
    assert_eq!(cluster.state(1), "COMPLETING");
    end_on(&mut cluster, "n3", EPILOG);
    assert_eq!(cluster.state(1), "CANCELLED");
}

#[test]
fn a_script_that_waits_for_every_prolog_starts_once_the_slow_node_is_given_back() {
    let mut setup = cluster(2);
    setup.policy.hooks.prolog = vec!["/prolog".into()];
    setup.policy.hooks.at_allocation = true;
    setup.policy.hooks.defers_batch = true;
    let mut cluster = Bench::new(setup);
    cluster.submit("nodes=2");
    let prolog = StepId::Hook(Hook::Prolog);
    end_on(&mut cluster, "n1", prolog);
    change(&mut cluster, "1", count(1)).unwrap();
    assert!(
        cluster.agents["n1"]
            .running
            .contains_key(&key(StepId::Batch))
    );

    cluster.exit_on("n2", key(prolog), ExitStatus::code(1));
    cluster.conclude();
    assert_eq!(cluster.state(1), "RUNNING");
    assert_eq!(cluster.node("n2").jobs, 0);
}

#[test]
fn a_job_neither_grows_nor_leaves_its_script_nor_shrinks_with_its_whole_array() {
    let mut cluster = Bench::new(cluster(3));
    cluster.submit("nodes=2 array=0-0");
    for (asked, fault) in [
        (count(3), Fault::NOT_SUPPORTED),
        (count(0), Fault::INVALID_NODE_COUNT),
        (keep("n2"), Fault::INVALID_NODE),
        (keep("n1,n3"), Fault::INVALID_NODE),
    ] {
        assert_eq!(change(&mut cluster, "1_0", asked), Err(fault));
    }
    assert_eq!(
        change(&mut cluster, "1", count(1)),
        Err(Fault::JOB_NOT_PENDING)
    );
    assert_eq!(node_list(&cluster), "n[1-2]");
    change(&mut cluster, "1_0", count(1)).unwrap();
    assert_eq!(node_list(&cluster), "n1");
}

#[test]
fn each_size_is_accounted_for_the_time_that_the_job_ran_at_it() {
    let mut cluster = Bench::new(cluster(4));
    cluster.submit("nodes=4");
    cluster.wait_minutes(1);
    change(&mut cluster, "1", keep("n1,n3,n4")).unwrap();
    cluster.wait_minutes(2);
    cluster.act(&ADMIN, 1, JobAction::Suspend).unwrap();
    cluster.wait_minutes(10);
    change(&mut cluster, "1", keep("n1,n4")).unwrap();
    cluster.wait_minutes(10);
    cluster.act(&ADMIN, 1, JobAction::Resume).unwrap();
    cluster.wait_minutes(3);

    let job = cluster.job(1);
    let describe = |job: &Job| {
        let nodes = job.allocation().unwrap().node_list();
        format!(
            "{} {nodes} {}",
            job.phase(),
            job.elapsed_seconds(at_minute(26))
        )
    };
    assert_eq!(
        Vec::from_iter(job.by_size().map(|job| describe(&job))),
        [
            "RUNNING n[1,4] 180",
            "RESIZING n[1,3-4] 120",
            "RESIZING n[1-4] 60"
        ]
    );
}

#[test]
fn a_requeued_job_asks_for_its_first_size_again() {
    let mut cluster = Bench::new(cluster(3));
    cluster.submit("nodes=3");
    change(&mut cluster, "1", count(1)).unwrap();
    let requeue = JobAction::Requeue {
        hold: false,
        special_exit: false,
    };
    cluster.act(&ANN, 1, requeue).unwrap();
    assert_eq!(node_list(&cluster), "n[1-3]");
}

#[test]
fn a_lost_node_leaves_a_no_kill_job_and_ends_only_the_steps_without_no_kill() {
    for survives_node_failure in [false, true] {
        let spec = StepSpec {
            survives_node_failure,
            ..StepSpec::default()
        };
        let mut cluster = running_job(cluster(3), "no-kill", spec);
        cluster.reboot("n2");
        cluster.connect("n2");
        assert_eq!(
            [cluster.state(1), node_list(&cluster)],
            ["RUNNING", "n[1,3]"]
        );
        assert_eq!(cluster.node("n2").jobs, 0);
        let step = cluster.snapshot.step(key(FIRST_STEP)).unwrap();
        assert_eq!(step.ending.is_none(), survives_node_failure);
    }
}

#[test]
fn the_failure_of_a_node_that_it_is_leaving_does_not_end_a_job() {
    let mut cluster = running_job(cluster(3), "", StepSpec::default());
    change(&mut cluster, "1", count(2)).unwrap();
    cluster.reboot("n3");
    cluster.connect("n3");
    assert_eq!((cluster.job(1).attempt, cluster.node("n3").jobs), (0, 0));
    assert_eq!(cluster.state(1), "RUNNING");
}

#[test]
fn only_an_operator_changes_licenses_and_adds_only_those_that_are_free() {
    let mut cluster = Bench::new(cluster(1));
    cluster.submit("licenses=solver:2");
    let waiting = cluster.submit("licenses=solver:1");
    let licenses = |text| {
        let change = ResourceChange::Licenses(LicenseCount::parse_list(text).unwrap());
        JobAction::update([JobChange::Resources(change)])
    };
    assert_eq!(
        cluster.act(&ANN, 1, licenses("solver:1")),
        Err(Fault::ACCESS_DENIED)
    );
    cluster.act(&ADMIN, 1, licenses("solver:1")).unwrap();
    assert_eq!(cluster.state(waiting), "RUNNING");

    assert_eq!(
        cluster.act(&ADMIN, 1, licenses("solver:2")),
        Err(Fault::INVALID_LICENSE)
    );
    cluster.exit(waiting, 0);
    assert_eq!(
        cluster.act(&ANN, 1, licenses("solver:2")),
        Err(Fault::ACCESS_DENIED)
    );
    cluster.act(&ADMIN, 1, licenses("solver:2")).unwrap();
}

#[test]
fn a_node_that_is_given_back_is_freed_in_a_batch_that_builds_the_indexes_anew() {
    let mut cluster = Bench::new(cluster(2));
    let job = cluster.submit("nodes=2 exclusive");
    let action = JobAction::update([JobChange::Resources(keep("n1"))]);
    let filter = JobFilter::of(job.to_string().parse::<JobRef>().unwrap());
    cluster
        .scheduler
        .act(&ANN, &[], &filter, &action)
        .remove(0)
        .1
        .unwrap();
    cluster
        .reserve("later", "nodes=n2 start=100000 IGNORE_JOBS")
        .unwrap();
    let next = cluster.submit("exclusive time=5");
    assert_eq!(cluster.layout(next), "n2:0-7");
}

#[test]
fn a_step_ends_at_the_limit_that_it_was_given_last() {
    let mut cluster = running_job(cluster(3), "", StepSpec::default());
    let limit = |minutes| JobAction::LimitSteps(TimeLimit::Minutes(minutes));
    assert!(cluster.act(&BOB, "1.0", limit(1)).is_err());
    cluster.act(&ANN, "1.0", limit(1)).unwrap();
    cluster.act(&ANN, "1", limit(3)).unwrap();
    cluster.restart();
    cluster.connect_all();
    for ending in [None, Some(Ending::TimedOut)] {
        cluster.wait_minutes(2);
        assert_eq!(
            cluster.snapshot.step(key(FIRST_STEP)).unwrap().ending,
            ending
        );
    }
    assert_eq!(cluster.state(1), "RUNNING");
}
