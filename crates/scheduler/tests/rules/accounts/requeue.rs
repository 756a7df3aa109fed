//! A job that has ended is admitted anew when it is requeued.

use slalom_model::{Fault, JobAction, JobChange, Partition, PartitionState};

use super::*;

const REQUEUE: JobAction = JobAction::Requeue {
    hold: true,
    special_exit: false,
};

fn run_to_end(cluster: &mut Bench, options: &str) -> JobId {
    let job = cluster.submit(options);
    cluster.exit(job, 0);
    job
}

#[test]
fn it_cannot_return_to_a_partition_that_is_closed_to_it() {
    let mut cluster = lab(enforcing(1));
    let open = cluster.setup.partitions[0].clone();
    cluster
        .scheduler
        .set_partition(Partition {
            name: "other".into(),
            is_default: false,
            ..open.clone()
        })
        .unwrap();
    let job = run_to_end(&mut cluster, "");
    let either = run_to_end(&mut cluster, "partition=main,other");

    cluster
        .scheduler
        .set_partition(Partition {
            state: PartitionState::Drain,
            ..open.clone()
        })
        .unwrap();
    assert_eq!(
        cluster.act(&ANN, job, REQUEUE),
        Err(Fault::PARTITION_UNAVAILABLE)
    );
    cluster
        .scheduler
        .set_partition(Partition {
            allow_groups: vec!["staff".into()],
            ..open
        })
        .unwrap();
    assert_eq!(
        cluster.act(&ANN, job, REQUEUE),
        Err(Fault::GROUP_NOT_PERMITTED)
    );
    assert_eq!(cluster.state(job), "COMPLETED");

    cluster.act(&ANN, either, REQUEUE).unwrap();
    assert_eq!(cluster.job(either).partitions(), ["other"]);
}

#[test]
fn it_counts_against_the_limits_on_submitted_jobs_with_all_its_parts() {
    let mut cluster = lab(enforcing(1));
    let together = run_to_end(&mut cluster, "cpus=1 : cpus=2");
    let array = cluster.submit("array=1-2");
    for task in 1..=2 {
        cluster.exit(format!("{array}_{task}"), 0);
    }
    cluster.set(member("lab", 1), [limit(Limit::MaxSubmit, "1")]);
    assert_eq!(
        cluster.act(&ANN, together, REQUEUE),
        Err(Fault::ACCOUNTING_POLICY)
    );
    assert_eq!(cluster.live.len(), 0);
    assert_eq!(
        cluster.act(&ANN, array, REQUEUE),
        Err(Fault::ACCOUNTING_POLICY)
    );
    assert_eq!(cluster.live.len(), 1);
}

#[test]
fn it_needs_room_in_the_queue() {
    let mut setup = enforcing(1);
    setup.policy.max_job_count = 1;
    let mut cluster = lab(setup);
    let job = run_to_end(&mut cluster, "");
    cluster.submit("");
    assert_eq!(cluster.act(&ANN, job, REQUEUE), Err(Fault::QUEUE_FULL));
}

#[test]
fn its_owner_cannot_use_an_operators_priority_again() {
    for (caller, kept) in [(ANN, None), (ADMIN, Some(999_999))] {
        let mut cluster = lab(enforcing(1));
        let job = cluster.submit("");
        cluster
            .act(
                &ADMIN,
                job,
                JobAction::update([JobChange::Priority(999_999)]),
            )
            .unwrap();
        cluster.exit(job, 0);
        cluster.act(&caller, job, REQUEUE).unwrap();
        assert_eq!(cluster.job(job).request.priority, kept);
    }
}
