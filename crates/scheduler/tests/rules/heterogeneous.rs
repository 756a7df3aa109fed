//! Jobs of several components, and steps that span them.

use slalom_model::{
    Fault, JobAction, JobChange, JobFilter, JobId, NodeTransition, RetryKey, StepId, StepSpec,
};

use crate::bench::*;

fn states(cluster: &Bench, leader: JobId) -> String {
    let components = cluster.snapshot.select(&JobFilter::of(leader)).0;
    components
        .iter()
        .map(|job| cluster.state(job.label()))
        .collect::<Vec<_>>()
        .join(" ")
}

fn attempts(cluster: &Bench, leader: JobId) -> Vec<u32> {
    cluster
        .snapshot
        .select(&JobFilter::of(leader))
        .0
        .iter()
        .map(|job| job.attempt)
        .collect()
}

fn ranks(step: &slalom_model::Step) -> String {
    step.world()
        .hosts
        .iter()
        .map(|(node, ranks)| format!("{node}:{ranks}"))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn components_start_together_or_not_at_all_and_only_the_leader_runs_the_script() {
    let mut cluster = Bench::new(cluster(2));
    let in_the_way = cluster.submit("on=n2 exclusive");
    let job = cluster.submit("on=n1 : on=n2");
    assert_eq!(states(&cluster, job), "Resources Resources");
    assert_eq!(cluster.node("n1").jobs, 0);
    cluster.exit(in_the_way, 0);
    assert_eq!(states(&cluster, job), "RUNNING RUNNING");
    assert_eq!(
        (cluster.job("2+1").id, cluster.job(3).label()),
        (JobId(3), "2+1".into())
    );
    assert_eq!(
        Vec::from_iter(cluster.launches.iter().map(|(_, key)| key.attempt.job)),
        [in_the_way, job]
    );
    cluster.exit(job, 0);
    assert_eq!(states(&cluster, job), "COMPLETED COMPLETED");
}

#[test]
fn a_component_with_a_choice_leaves_the_node_that_another_needs() {
    let mut setup = cluster(2);
    add_gpus(&mut setup.nodes[0], "a100", 1);
    let mut cluster = Bench::new(setup);
    let job = cluster.submit("cpus=8 : gpus=1 : cpus=2");
    assert_eq!(
        [job, JobId(2), JobId(3)].map(|id| cluster.layout(id)),
        ["n2:0-7", "n1:0/0", "n1:1-2"]
    );
}

#[test]
fn later_jobs_do_not_starve_one_that_waits() {
    let mut cluster = Bench::new(cluster(2));
    let first = cluster.submit("on=n2 exclusive time=10");
    let job = cluster.submit("on=n1 exclusive : on=n2 exclusive");
    let long = cluster.submit("time=60");
    assert_eq!(cluster.state(long), "Priority");
    cluster.exit(first, 0);
    assert_eq!(states(&cluster, job), "RUNNING RUNNING");
}

#[test]
fn a_job_is_refused_whole_and_takes_no_ids() {
    let mut cluster = Bench::new(cluster(1));
    let too_many = vec!["overcommit"; 129].join(" : ");
    for (options, fault) in [
        ("tasks=1 : mem=99G", Fault::NODE_CONFIGURATION),
        ("cpus=5 : cpus=5", Fault::NODE_CONFIGURATION),
        ("tasks=1 : partition=none", Fault::INVALID_PARTITION),
        (
            "licenses=solver:2 : licenses=solver",
            Fault::INVALID_LICENSE,
        ),
        ("tasks=1 : array=1-2", Fault::INVALID_ARRAY),
        (&too_many, Fault::INVALID_VALUE),
    ] {
        assert_eq!(
            cluster.try_submit_as(&ANN, options).unwrap_err().fault,
            fault,
            "{options}"
        );
    }
    assert!(cluster.live.is_empty());
    assert_eq!(cluster.submit(""), JobId(1));
}

#[test]
fn a_component_that_is_held_or_waits_for_licenses_keeps_all_back() {
    let mut cluster = Bench::new(cluster(1));
    let holder = cluster.submit("licenses=solver");
    let job = cluster.submit("licenses=solver : licenses=solver hold");
    assert_eq!(states(&cluster, job), "JobHeldUser JobHeldUser");
    assert_eq!(
        cluster.explain(job),
        ["It starts together with 2+1, which is not ready."]
    );
    cluster.act(&ANN, "2+1", JobAction::Release).unwrap();
    assert_eq!(states(&cluster, job), "Licenses Licenses");
    cluster.exit(holder, 0);
    assert_eq!(states(&cluster, job), "RUNNING RUNNING");
}

#[test]
fn a_singleton_waits_for_other_jobs_but_not_for_its_own_components() {
    let mut cluster = Bench::new(cluster(1));
    let [first, second] =
        [(); 2].map(|()| cluster.submit("name=x after=singleton : name=x after=singleton"));
    assert_eq!(
        [first, second].map(|job| states(&cluster, job)),
        ["RUNNING RUNNING", "Dependency Dependency"]
    );
    cluster.exit(first, 0);
    assert_eq!(states(&cluster, second), "RUNNING RUNNING");
}

#[test]
fn a_component_can_be_cancelled_alone_only_once_the_job_runs() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("hold : hold : hold");
    assert_eq!(
        cluster.act(&ANN, "1+1", JobAction::Cancel),
        Err(Fault::NOT_WHOLE_JOB)
    );
    assert_eq!(
        cluster.act(&ANN, "1+3", JobAction::Cancel),
        Err(Fault::INVALID_JOB)
    );
    cluster.act(&ANN, job, JobAction::Release).unwrap();
    cluster.act(&ANN, "1+1", JobAction::Cancel).unwrap();
    assert_eq!(states(&cluster, job), "RUNNING CANCELLED RUNNING");
    cluster.act(&ANN, "1+0", JobAction::Cancel).unwrap();
    assert_eq!(states(&cluster, job), "CANCELLED CANCELLED CANCELLED");
}

#[test]
fn a_site_can_make_a_components_own_id_stand_for_the_whole() {
    let mut setup = cluster(1);
    setup.policy.whole_heterogeneous_jobs = true;
    let mut cluster = Bench::new(setup);
    let job = cluster.submit("tasks=1 : tasks=1 : tasks=1");
    cluster.act(&ANN, "1+2", JobAction::Cancel).unwrap();
    assert_eq!(states(&cluster, job), "RUNNING RUNNING CANCELLED");
    cluster.act(&ANN, 2, JobAction::Cancel).unwrap();
    assert_eq!(states(&cluster, job), "CANCELLED CANCELLED CANCELLED");
}

#[test]
fn a_component_that_can_never_start_ends_the_job() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("hold : time=5 deadline=10");
    cluster.wait_minutes(6);
    assert_eq!(states(&cluster, job), "DEADLINE DEADLINE");
}

#[test]
fn only_the_whole_is_suspended_or_requeued_and_an_update_reaches_what_it_names() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("tasks=1 : tasks=1");
    for action in [
        JobAction::Suspend,
        JobAction::Resume,
        JobAction::Requeue {
            hold: false,
            special_exit: false,
        },
    ] {
        assert_eq!(
            cluster.act(&ADMIN, "1+1", action),
            Err(Fault::NOT_WHOLE_JOB)
        );
    }
    cluster.act(&ADMIN, job, JobAction::Suspend).unwrap();
    assert_eq!(states(&cluster, job), "SUSPENDED SUSPENDED");
    cluster
        .act(
            &ANN,
            job,
            JobAction::update([JobChange::Name("all".into())]),
        )
        .unwrap();
    cluster
        .act(
            &ANN,
            "1+0",
            JobAction::update([JobChange::Name("one".into())]),
        )
        .unwrap();
    assert_eq!(
        [1, 2].map(|id| cluster.job(id).request.name.clone()),
        ["one", "all"]
    );
}

#[test]
fn a_requeue_brings_back_a_component_that_ended_long_before_a_restart() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("tasks=1 : time=1 : tasks=1");
    cluster.wait_minutes(2);
    cluster.wait_minutes(60);
    cluster.restart();
    cluster.connect_all();
    assert_eq!(states(&cluster, job), "RUNNING TIMEOUT RUNNING");
    cluster
        .act(
            &ANN,
            job,
            JobAction::Requeue {
                hold: false,
                special_exit: false,
            },
        )
        .unwrap();
    assert_eq!(
        (states(&cluster, job), attempts(&cluster, job)),
        ("RUNNING RUNNING RUNNING".into(), vec![1; 3])
    );
    cluster.exit(job, 0);
    cluster.wait_minutes(60);
    assert_eq!(states(&cluster, job), "");
}

#[test]
fn a_node_that_fails_under_any_component_requeues_all() {
    let mut cluster = Bench::new(cluster(3));
    let job = cluster.submit("exclusive : exclusive");
    cluster.set_node("n2", NodeTransition::Down).unwrap();
    assert_eq!(attempts(&cluster, job), [1, 1]);
    assert_eq!(
        [job, JobId(2)].map(|id| cluster.layout(id)),
        ["n1:0-7", "n3:0-7"]
    );
}

#[test]
fn a_waiting_job_and_its_retry_key_outlast_a_restart() {
    let mut cluster = Bench::new(cluster(1));
    let (in_the_way, key) = (cluster.submit("cpus=7"), RetryKey([7; 16]));
    let job = cluster
        .send_together(&ANN, "tasks=1 : tasks=1", key)
        .unwrap();
    cluster.restart();
    cluster.connect_all();
    assert_eq!(
        cluster.send_together(&ANN, "tasks=1 : tasks=1", key),
        Ok(job)
    );
    assert_eq!(states(&cluster, job), "Resources Resources");
    cluster.exit(in_the_way, 0);
    assert_eq!(
        (states(&cluster, job), cluster.live.len()),
        ("RUNNING RUNNING".into(), 2)
    );
}

#[test]
fn a_step_over_components_has_one_number_and_one_range_of_ranks_and_waits_whole() {
    let mut cluster = Bench::new(cluster(2));
    let (leader, follower) = (cluster.submit("on=n2 tasks=2 : nodes=2 tasks=2"), JobId(2));
    let in_the_way = cluster
        .step(follower, StepSpec::default())
        .unwrap()
        .unwrap();
    let both = || {
        vec![
            (leader, StepSpec::default()),
            (follower, StepSpec::default()),
        ]
    };
    assert!(
        cluster
            .step_in_parts(both())
            .unwrap()
            .unwrap_err()
            .contains("2.0")
    );
    assert_eq!(
        cluster
            .snapshot
            .steps_of(cluster.job(leader).current_attempt())
            .count(),
        1
    );
    cluster.exit_step(in_the_way.key, 0);
    let step = cluster.step_in_parts(both()).unwrap().unwrap();
    assert_eq!(ranks(&step), "n2:0-1,3 n1:2");
    assert!(
        step.world()
            .parts
            .iter()
            .all(|(key, _)| key.step == StepId::Numbered(1))
    );
}

#[test]
fn in_an_ordinary_job_each_part_of_a_step_has_nodes_of_its_own() {
    let mut cluster = Bench::new(cluster(4));
    let (job, other) = (cluster.submit("nodes=3"), cluster.submit("on=n4"));
    let parts = |jobs: &[JobId]| jobs.iter().map(|job| (*job, StepSpec::default())).collect();
    assert_eq!(
        cluster.step_in_parts(parts(&[job; 4])),
        Err(Fault::NODE_CONFIGURATION)
    );
    assert_eq!(
        cluster.step_in_parts(parts(&[job, other])),
        Err(Fault::INVALID_VALUE)
    );
    assert_eq!(
        ranks(&cluster.step_in_parts(parts(&[job; 2])).unwrap().unwrap()),
        "n1:0 n2:1 n3:2"
    );
}
