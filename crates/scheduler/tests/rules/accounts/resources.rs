//! The licenses that sacctmgr keeps.

use super::*;

fn solver() -> Subject {
    Subject::Resource("solver@keys".into())
}

/// The cluster may use 4 of the server's 10 licenses.
fn with_solver(setup: Setup) -> Bench {
    let mut cluster = Bench::new(setup);
    cluster.add(solver(), [Setting::Count(10), Setting::Allowed(Some(40))]);
    cluster
}

#[test]
fn jobs_share_the_clusters_part_of_a_resource_also_after_a_restart() {
    let mut cluster = with_solver(cluster(1));
    assert!(
        cluster
            .try_submit_as(&ANN, "licenses=solver@keys:5")
            .is_err()
    );
    let jobs = [3, 2].map(|count| cluster.submit(&format!("licenses=solver@keys:{count}")));
    cluster.restart();
    cluster.connect_all();
    assert_eq!(jobs.map(|job| cluster.state(job)), ["RUNNING", "Licenses"]);
    cluster.set(solver(), [Setting::Allowed(Some(50))]);
    assert_eq!(cluster.state(jobs[1]), "RUNNING");
}

#[test]
fn licenses_that_others_have_taken_beyond_their_part_are_kept_from_jobs() {
    let mut cluster = with_solver(cluster(1));
    cluster.submit("licenses=solver@keys");
    // Six may be used elsewhere and one is the job's, which leaves two unexplained.
    cluster.set(solver(), [Setting::LastConsumed(9)]);
    let jobs = [(); 2].map(|()| cluster.submit("licenses=solver@keys"));
    assert_eq!(jobs.map(|job| cluster.state(job)), ["RUNNING", "Licenses"]);
    cluster.set(solver(), [Setting::LastConsumed(8)]);
    assert_eq!(cluster.state(jobs[1]), "RUNNING");
}

#[test]
fn a_job_waits_for_a_resource_that_was_removed_until_it_is_back() {
    let mut cluster = with_solver(cluster(1));
    let first = cluster.submit("licenses=solver@keys:4");
    let second = cluster.submit("licenses=solver@keys");
    cluster.edit(&ADMIN, Verb::Remove, solver(), []).unwrap();
    cluster.exit(first, 0);
    assert!(cluster.job(second).is_pending());
    cluster.add(solver(), [Setting::Count(1), Setting::Allowed(Some(100))]);
    assert_eq!(cluster.state(second), "RUNNING");
}

#[test]
fn with_fuzzy_matching_a_name_stands_for_the_only_server_that_has_it() {
    let mut setup = cluster(1);
    setup.policy.finds_remote_licenses_by_name = true;
    let mut cluster = with_solver(setup.clone());
    // The one of that name in slurm.conf comes first.
    let job = cluster.submit("licenses=solver:2");
    assert_eq!(
        cluster.job(job).admitted.resources.licenses[0].name,
        "solver"
    );

    setup.policy.licenses.clear();
    let mut cluster = with_solver(setup);
    let job = cluster.submit("licenses=solver:2");
    assert_eq!(
        cluster.job(job).admitted.resources.licenses[0].to_string(),
        "solver@keys:2"
    );
    let other = Subject::Resource("solver@other".into());
    cluster.add(other, [Setting::Count(1), Setting::Allowed(Some(100))]);
    assert!(cluster.try_submit_as(&ANN, "licenses=solver").is_err());
}
