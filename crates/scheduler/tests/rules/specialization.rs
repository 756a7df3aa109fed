//! `--core-spec`: a job that chooses how many cores it leaves to the system.

use slalom_model::{Fault, JobAction, JobChange, JobId, ResourceChange, Specialization};

use crate::bench::*;

/// One node of eight cores, of which slurm.conf sets two aside.
fn with_two_set_aside(is_allowed: bool) -> Bench {
    let mut setup = cluster(1);
    setup.policy.jobs_may_specialize_cores = is_allowed;
    setup.nodes[0].hardware.specialized_cpus = "3,7".parse().unwrap();
    Bench::new(setup)
}

fn submit_leaving(cluster: &mut Bench, options: &str, cores: u32) -> JobId {
    let mut submission = job(options);
    submission.retry_key = cluster.fresh_key();
    submission.request.resources.edit().specialization = Some(Specialization::Cores(cores));
    cluster.send(&ANN, submission).unwrap()
}

fn task_cpus(cluster: &Bench, job: JobId) -> String {
    let job = cluster.job(job);
    job.allocation().unwrap().nodes[0]
        .cpus_for_tasks()
        .to_string()
}

#[test]
fn a_job_that_frees_cores_waits_for_the_whole_node_and_is_charged_without_them() {
    let mut cluster = with_two_set_aside(true);
    let small = cluster.submit("tasks=1");
    let job = submit_leaving(&mut cluster, "tasks=8", 0);
    assert_eq!(cluster.state(job), "Resources");
    cluster.exit(small, 0);
    cluster.restart();
    assert_eq!(task_cpus(&cluster, job), "0-7");
    assert_eq!(cluster.job(job).allocation().unwrap().totals().cpus, 6);
}

#[test]
fn no_other_job_gets_the_cores_that_a_job_leaves_to_the_system() {
    let mut cluster = with_two_set_aside(true);
    let job = submit_leaving(&mut cluster, "tasks=1", 4);
    assert_eq!(task_cpus(&cluster, job), "0-1,4-5");
    let other = cluster.submit("tasks=1");
    assert_eq!(cluster.state(other), "Resources");
}

#[test]
fn no_job_gets_the_systems_cores_unless_the_site_allows_it() {
    let mut cluster = with_two_set_aside(false);
    let job = submit_leaving(&mut cluster, "exclusive", 0);
    assert_eq!(task_cpus(&cluster, job), "0-2,4-6");

    let waiting = cluster.submit("tasks=1");
    let change = ResourceChange::Specialization(Some(Specialization::Cores(0)));
    let outcome = cluster.act(
        &ANN,
        waiting,
        JobAction::update([JobChange::Resources(change)]),
    );
    assert_eq!(outcome, Err(Fault::ACCESS_DENIED));
}
