//! A job that is ending gives back each node by itself.

use slalom_model::*;

use crate::bench::*;
use crate::preemption::tiered;

const EPILOG: StepId = StepId::Hook(Hook::Epilog);
const CONTROLLER_EPILOG: StepId = StepId::Hook(Hook::EpilogSlurmctld);

fn key(step: StepId) -> StepKey {
    StepKey {
        attempt: Attempt {
            job: JobId(1),
            number: 0,
        },
        step,
    }
}

/// Job 1 has all of three nodes, its script on n1 and a step on n2, and is cancelled.
fn cancelled_job(has_epilogs: bool) -> Bench {
    let mut setup = cluster(3);
    if has_epilogs {
        setup.policy.hooks.epilog = vec!["/epilog".into()];
        setup.policy.hooks.controller_epilog = vec!["/epilog".into()];
    }
    let mut cluster = Bench::new(setup);
    cluster.ends_at_once = false;
    let job = cluster.submit("nodes=3 exclusive licenses=solver:2");
    cluster
        .step(
            job,
            StepSpec {
                resources: resources("tasks=1 on=n2"),
                ..StepSpec::default()
            },
        )
        .unwrap()
        .unwrap();
    cluster.act(&ANN, job, JobAction::Cancel).unwrap();
    cluster
}

fn end_on(cluster: &mut Bench, node: &str, step: StepId) {
    assert!(
        cluster.agents[node].running.contains_key(&key(step)),
        "{step} does not run on {node}"
    );
    cluster.exit_on(node, key(step), ExitStatus::default());
    cluster.conclude();
}

fn node_states(cluster: &Bench) -> String {
    Vec::from_iter(
        cluster
            .snapshot
            .nodes()
            .map(|node| node_state::State::of(node).compact()),
    )
    .join(" ")
}

fn restart(cluster: &mut Bench) {
    cluster.restart();
    cluster.connect_all();
}

#[test]
fn each_node_goes_back_to_work_when_its_own_processes_have_ended() {
    let mut cluster = cancelled_job(false);
    assert_eq!(node_states(&cluster), "comp comp idle");
    let next = cluster.submit("nodes=2 exclusive");
    let licensed = cluster.submit("licenses=solver:1 nice=10");
    end_on(&mut cluster, "n1", StepId::Batch);
    restart(&mut cluster);
    assert_eq!(
        [cluster.state(1), cluster.layout(next)],
        ["COMPLETING", "n1:0-7 n3:0-7"]
    );
    assert_eq!(node_states(&cluster), "alloc comp alloc");
    let on = |node: &str| {
        JobFilter {
            nodes: vec![node.into()],
            ..JobFilter::of(JobId(1))
        }
        .matches(&cluster.job(1))
    };
    assert_eq!([on("n1"), on("n2")], [false, true]);

    end_on(&mut cluster, "n2", StepId::Numbered(0));
    assert_eq!(
        [cluster.state(1), cluster.state(licensed)],
        ["CANCELLED", "RUNNING"]
    );
    assert_eq!(cluster.job(1).run().unwrap().held_shares().count(), 3);
}

#[test]
fn each_nodes_epilog_runs_once_and_waits_for_no_other_node_whatever_restarts() {
    let mut cluster = cancelled_job(true);
    for (node, step, states) in [
        ("n3", EPILOG, "comp comp idle"),
        ("n1", StepId::Batch, "comp comp idle"),
        ("n2", StepId::Numbered(0), "comp comp idle"),
        ("n2", EPILOG, "comp idle idle"),
        ("n1", EPILOG, "idle idle idle"),
    ] {
        let steps_are_gone = cluster
            .snapshot
            .steps_of(key(step).attempt)
            .next()
            .is_none();
        assert_eq!(
            cluster.steps.contains_key(&key(CONTROLLER_EPILOG)),
            steps_are_gone
        );
        end_on(&mut cluster, node, step);
        restart(&mut cluster);
        assert_eq!(
            [cluster.state(1), node_states(&cluster)],
            ["COMPLETING", states]
        );
    }
    let end = cluster.steps[&key(StepId::Batch)].nodes[0]
        .end
        .clone()
        .unwrap();
    cluster
        .scheduler
        .step_ended(CONTROLLER_NODE_NAME, key(CONTROLLER_EPILOG), end);
    cluster.conclude();
    let epilogs = cluster
        .launches
        .iter()
        .filter(|(_, launched)| launched.step == EPILOG);
    assert_eq!(
        Vec::from_iter(epilogs.map(|(node, _)| node.as_str())),
        ["n3", "n1", "n2"]
    );
    assert_eq!(cluster.state(1), "CANCELLED");
}

#[test]
fn a_node_that_a_victim_has_given_back_is_kept_for_the_job_that_preempted_it() {
    let mut cluster = Bench::new(tiered(2));
    cluster.ends_at_once = false;
    cluster.submit("partition=cancel nodes=2 exclusive");
    let small = cluster.submit("");
    let urgent = cluster.submit("partition=urgent nodes=2 exclusive");
    cluster.wait_seconds(1);
    assert_eq!(node_states(&cluster), "comp idle");
    end_on(&mut cluster, "n1", StepId::Batch);
    assert_eq!(cluster.state(urgent), "RUNNING");
    assert!(cluster.job(small).is_pending());
}

#[test]
fn a_wide_job_frees_its_nodes_in_any_order() {
    let mut setup = cluster(200);
    setup.policy.hooks.epilog = vec!["/epilog".into()];
    let mut cluster = Bench::new(setup);
    let job = cluster.submit("nodes=200 exclusive");
    cluster.act(&ANN, job, JobAction::Cancel).unwrap();
    for ended in 0..200 {
        assert_eq!(
            cluster
                .snapshot
                .nodes()
                .filter(|node| node.jobs == 0)
                .count(),
            ended
        );
        end_on(&mut cluster, &format!("n{}", ended * 7 % 200 + 1), EPILOG);
    }
    assert_eq!(cluster.state(job), "CANCELLED");
}

#[test]
fn an_unkillable_process_drains_only_its_own_node_until_an_administrator_resumes_it() {
    let mut cluster = cancelled_job(false);
    end_on(&mut cluster, "n1", StepId::Batch);
    let mut end = cluster.steps[&key(StepId::Batch)].nodes[0]
        .end
        .clone()
        .unwrap();
    end.usage.unkillable_processes = 1;
    // The agent says so to a new controller.
    cluster.restart();
    let agent = cluster.agents.get_mut("n2").unwrap();
    agent.running.clear();
    agent.ended.insert(key(StepId::Numbered(0)), end.clone());
    cluster.connect_all();
    restart(&mut cluster);
    assert_eq!(
        [cluster.state(1), node_states(&cluster)],
        ["CANCELLED", "idle drain idle"]
    );
    assert_eq!(
        cluster.node("n2").service.reason.as_ref().unwrap().text,
        "Kill task failed (JobId=1 StepId=0)"
    );

    cluster.set_node("n2", NodeTransition::Resume).unwrap();
    cluster
        .scheduler
        .step_ended("n2", key(StepId::Numbered(0)), end);
    cluster.conclude();
    assert_eq!(node_states(&cluster), "idle idle idle");
}
