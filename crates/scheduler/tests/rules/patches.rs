//! A `JobPatch`, as the scheduler and job_submit.lua both apply it.

use slalom_model::{
    Fault, JobAction, JobChange, JobPatch, JobRequest, Megabytes, MemoryRequest, ResourceChange,
    Submission, TimeLimit,
};

use crate::bench::*;

#[test]
fn a_relative_time_limit_builds_on_the_change_before_it() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("hold time=20");
    let changes = [
        JobChange::TimeLimit(TimeLimit::Minutes(5)),
        JobChange::TimeLimitBy(2),
    ];
    cluster
        .act(&ADMIN, job, JobAction::update(changes))
        .unwrap();
    assert_eq!(cluster.job(job).time_limit, TimeLimit::Minutes(7));
}

/// Otherwise a change could be hidden from the site's script by putting a bad one before it.
#[test]
fn a_change_that_fails_does_not_keep_the_next_from_a_request() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("hold time=20");
    let patch = JobPatch::from_iter([JobChange::TimeLimitBy(-30), JobChange::Name("new".into())]);
    let mut request = JobRequest::default();
    let refusal = patch.apply_to(&mut request, &cluster.job(job)).unwrap_err();
    assert_eq!(refusal.fault, Fault::INVALID_TIME_LIMIT);
    assert_eq!(request.name, "new");
}

#[test]
fn a_patch_can_be_read_back_from_the_submission_that_it_makes() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("hold");
    let patch = JobPatch::from_iter([
        JobChange::Name("new".into()),
        JobChange::TimeLimit(TimeLimit::Minutes(5)),
        JobChange::Partitions(vec!["other".into()]),
        JobChange::Nice(3),
        JobChange::Resources(ResourceChange::Tasks(4)),
        JobChange::Resources(ResourceChange::Memory(MemoryRequest::PerCpu(Megabytes(9)))),
    ]);
    let mut submission = Submission::default();
    patch
        .apply_to(&mut submission.request, &cluster.job(job))
        .unwrap();
    assert_eq!(JobPatch::from_submission(&submission), patch);
}

#[test]
fn a_patch_is_sent_as_the_plain_list_that_the_first_release_sends() {
    let changes = vec![JobChange::Nice(3), JobChange::Comment(None)];
    let bytes = minicbor::to_vec(&changes).unwrap();
    let patch: JobPatch = minicbor::decode(&bytes).unwrap();
    assert_eq!(*patch, changes);
}
