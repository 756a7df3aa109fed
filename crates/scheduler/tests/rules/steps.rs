//! How steps are laid out within a job, and how they end.

use slalom_model::{ExitStatus, Fault, Step, StepId, StepKey, StepSpec, Trouble};

use crate::bench::*;

fn step(options: &str) -> StepSpec {
    StepSpec {
        name: "work".into(),
        resources: resources(options),
        ..StepSpec::default()
    }
}

fn exact(options: &str) -> StepSpec {
    StepSpec {
        exact: true,
        ..step(options)
    }
}

fn ranks(step: &Step) -> String {
    step.nodes
        .iter()
        .map(|node| format!("{}:{}", node.share.node, node.ranks))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn ranks_are_laid_out_as_the_distribution_says() {
    for (options, layout) in [
        ("", "n1:0 n2:1 n3:2"),
        ("tasks=7", "n1:0-2 n2:3-4 n3:5-6"),
        ("tasks=7 cyclic", "n1:0,3,6 n2:1,4 n3:2,5"),
        ("tasks=9 plane=2", "n1:0-1,6-7 n2:2-3,8 n3:4-5"),
        ("tasks=2 not=n1", "n2:0 n3:1"),
        ("tasks=2 on=n3", "n3:0-1"),
    ] {
        let mut cluster = Bench::new(cluster(3));
        let job = cluster.submit("salloc nodes=3 exclusive");
        assert_eq!(
            ranks(&cluster.step(job, step(options)).unwrap().unwrap()),
            layout,
            "{options}"
        );
    }
}

#[test]
fn exact_steps_run_side_by_side_and_the_next_names_them() {
    let mut setup = cluster(1);
    add_gpus(&mut setup.nodes[0], "a100", 2);
    let mut cluster = Bench::new(setup);
    let job = cluster.submit("tasks=2 gpus-per-task=1 mem=1G");
    let [first, second] = [(); 2].map(|()| cluster.step(job, exact("tasks=1")).unwrap().unwrap());
    assert_eq!(
        shares(
            [&first, &second]
                .into_iter()
                .map(|step| &step.nodes[0].share)
        ),
        "n1:0/0 n1:4/1"
    );
    assert!(
        cluster
            .step(job, exact("tasks=1"))
            .unwrap()
            .unwrap_err()
            .contains("1.0 (work), 1.1 (work)")
    );
    assert!(
        cluster
            .step(
                job,
                StepSpec {
                    overlap: true,
                    ..step("")
                }
            )
            .unwrap()
            .is_ok()
    );
    cluster.exit_step(first.key, 3);
    assert!(cluster.step(job, exact("tasks=1")).unwrap().is_ok());
    assert_eq!(cluster.job(job).run().unwrap().derived_exit.code, 3);
}

#[test]
fn a_step_larger_than_its_job_is_refused_at_once() {
    let mut cluster = Bench::new(cluster(2));
    let job = cluster.submit("tasks=4");
    for (options, fault) in [
        ("tasks=5", Fault::TOO_MANY_CPUS),
        ("on=n2", Fault::NODE_CONFIGURATION),
        ("gres=gpu:1", Fault::INVALID_GRES),
        ("mem=1G", Fault::MEMORY_UNAVAILABLE),
        ("tasks=4000000000 overcommit", Fault::BAD_TASK_COUNT),
    ] {
        assert_eq!(
            cluster.step(job, step(options)).unwrap_err(),
            fault,
            "{options}"
        );
    }
}

#[test]
fn a_job_ends_only_when_the_steps_that_outlast_its_script_are_gone() {
    let mut cluster = Bench::new(cluster(1));
    cluster.ends_at_once = false;
    let job = cluster.submit("");
    let left_behind = cluster.step(job, step("")).unwrap().unwrap();
    cluster.exit(job, 0);
    assert_eq!(cluster.state(job), "COMPLETING");
    cluster.exit_step(left_behind.key, 0);
    assert_eq!(cluster.state(job), "COMPLETED");
}

#[test]
fn one_node_out_of_memory_ends_the_step_everywhere_and_the_job_if_the_limit_was_the_jobs() {
    let cause = || "it had a limit".to_owned();
    for (trouble, state) in [
        (Trouble::StepOutOfMemory(cause()), "RUNNING"),
        (Trouble::OutOfMemory(cause()), "OUT_OF_MEMORY"),
    ] {
        let mut cluster = Bench::new(cluster(2));
        let job = cluster.submit("nodes=2");
        let key = cluster.step(job, step("")).unwrap().unwrap().key;
        cluster.end_on("n2", key, ExitStatus::signal(9), Some(trouble));
        cluster.conclude();
        assert_eq!(
            [cluster.steps[&key].phase().to_string(), cluster.state(job)],
            ["OUT_OF_MEMORY", state]
        );
    }
}

#[test]
fn a_script_that_ends_before_its_steps_overrun_is_heard_of_does_not_hide_it() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("");
    let key = cluster.step(job, step("")).unwrap().unwrap().key;
    cluster.ends_at_once = false;
    cluster.exit(job, 0);
    cluster.end_on(
        "n1",
        key,
        ExitStatus::signal(9),
        Some(Trouble::OutOfMemory("it had a limit".into())),
    );
    cluster.conclude();
    assert_eq!(cluster.state(job), "OUT_OF_MEMORY");
}

#[test]
fn a_launch_that_cannot_be_sent_leaves_nothing_running() {
    for (may_pass, state) in [(false, "FAILED"), (true, "launch failed requeued held")] {
        let mut cluster = Bench::new(cluster(2));
        let job = cluster.submit("nodes=2");
        let key = cluster.step(job, step("")).unwrap().unwrap().key;
        for node in ["n1", "n2"] {
            cluster
                .scheduler
                .launch_failed(node, key, "no command", may_pass);
        }
        assert!(cluster.scheduler.next_wake().unwrap() <= cluster.now);
        cluster.wait_seconds(0);
        assert_eq!(
            [cluster.steps[&key].phase().to_string(), cluster.state(job)],
            ["FAILED", "RUNNING"]
        );

        cluster.scheduler.launch_failed(
            "n1",
            StepKey {
                step: StepId::Batch,
                ..key
            },
            "no script",
            may_pass,
        );
        cluster.wait_seconds(0);
        assert_eq!(
            (cluster.state(job).as_str(), cluster.node("n1").jobs),
            (state, 0)
        );
    }
}
