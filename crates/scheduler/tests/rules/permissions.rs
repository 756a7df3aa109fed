use slalom_model::{Fault, JobAction, JobChange, JobFilter, Reach, Signal, TimeLimit};

use crate::bench::*;

#[test]
fn who_may_do_what_to_a_running_job() {
    let update = |change| JobAction::Update(vec![change]);
    for (action, owner_may) in [
        (JobAction::Cancel, true),
        (JobAction::Signal { signal: Signal::TERM, reach: Reach::Everything }, true),
        (JobAction::Hold { as_user: false }, true),
        (JobAction::Requeue { hold: false }, true),
        (JobAction::Notify("hello".into()), true),
        (update(JobChange::TimeLimit(TimeLimit::Minutes(5))), true),
        (update(JobChange::TimeLimit(TimeLimit::Unlimited)), false),
        (update(JobChange::TimeLimitBy(1)), false),
        (update(JobChange::Nice(-1)), false),
        (update(JobChange::Priority(9)), false),
        (update(JobChange::Note("admin-comment".into(), None)), false),
        (JobAction::Suspend, false),
    ] {
        let allowed = [BOB, ANN, ADMIN].map(|caller| {
            let mut cluster = Bench::new(cluster(1));
            let job = cluster.submit("time=10");
            cluster.act(&caller, job, action.clone()).is_ok()
        });
        assert_eq!(allowed, [false, owner_may, true], "{action:?}");
    }
}

#[test]
fn an_owner_cannot_get_round_an_administrators_hold() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("");
    cluster.act(&ADMIN, job, JobAction::Hold { as_user: false }).unwrap();
    let tricks = [
        JobAction::Requeue { hold: true },
        JobAction::Hold { as_user: true },
        JobAction::Update(vec![JobChange::Priority(0)]),
    ];
    for trick in tricks {
        let _ = cluster.act(&ANN, job, trick);
        assert!(cluster.act(&ANN, job, JobAction::Release).is_err());
    }
    assert_eq!(cluster.state(job), "JobHeldAdmin");
}

#[test]
fn a_user_cannot_keep_the_scheduler_busy_by_naming_an_array_without_end() {
    let mut cluster = Bench::new(cluster(1));
    let array = cluster.submit("array=1-8");
    let mut cancel = |times| {
        let filter = JobFilter { jobs: vec![array.into(); times], ..JobFilter::default() };
        cluster.scheduler.act(&ANN, &[], &filter, &JobAction::Cancel).remove(0).1.map_err(|refusal| refusal.fault)
    };
    assert_eq!((cancel(50_000), cancel(2)), (Err(Fault::TOO_LONG), Ok(())));
}
