//! Usage, fair share and the weighted factors.

use slalom_model::{ExitStatus, JobAction, JobChange, StepId, StepKey, Timestamp};

use super::*;

fn weighing(weights: PriorityWeights) -> Setup {
    let mut setup = enforcing(1);
    setup.policy.priority.weights = weights;
    setup
}

fn by_fair_share() -> Setup {
    weighing(PriorityWeights {
        fair_share: 6000,
        ..PriorityWeights::default()
    })
}

fn shares(count: u32) -> Setting {
    Setting::Shares(Shares::Own(count))
}

/// ```text
///               shares   usage   level
/// root (user)      1/8       0     inf
/// arts             2/8     300   0.833
///   user1          1/4     100   0.750
///   user2          3/4     200   1.125
/// science          5/8     700   0.893
///   user3          1/2      50   7.000
///   lab            1/2     650   0.538
///     user4        1/2     600   0.542
///     user5        1/2      50   6.500
/// ```
fn worked_tree(setup: Setup) -> (Bench, [Subject; 5]) {
    let mut cluster = Bench::new(setup);
    cluster.add(account("arts"), [shares(2)]);
    cluster.add(account("science"), [shares(5)]);
    cluster.add(account("lab"), [parent("science")]);
    let users = [
        ("arts", 1, 1, 100),
        ("arts", 2, 3, 200),
        ("science", 3, 1, 50),
        ("lab", 4, 1, 600),
        ("lab", 5, 1, 50),
    ];
    for (account, uid, count, usage) in users {
        cluster.add(
            member(account, uid),
            [shares(count), Setting::RawUsage(usage)],
        );
    }
    (
        cluster,
        users.map(|(account, uid, ..)| member(account, uid)),
    )
}

fn sixths(cluster: &Bench, users: &[Subject; 5]) -> [i64; 5] {
    users
        .clone()
        .map(|user| (cluster.holder(user).share.factor.unwrap() * 6.0).round() as i64)
}

#[test]
fn fair_tree_ranks_all_of_a_less_served_account_before_any_of_a_better_served_one() {
    let (mut cluster, users) = worked_tree(by_fair_share());
    let levels = ["arts", "science", "lab"]
        .map(|name| format!("{:.3}", cluster.holder(account(name)).share.level.unwrap()));
    assert_eq!(levels, ["0.833", "0.893", "0.538"]);
    assert_eq!(sixths(&cluster, &users), [1, 2, 5, 3, 4]);
    let job = cluster.submit_as(&BOB, "hold");
    cluster.act(&BOB, job, JobAction::Release).unwrap();
    assert_eq!(cluster.job(job).priority(), 2000);
}

#[test]
fn the_children_of_an_account_without_shares_compete_a_level_up_and_equals_tie() {
    let (mut cluster, users) = worked_tree(by_fair_share());
    cluster.set(account("lab"), [Setting::Shares(Shares::Parent)]);
    assert_eq!(sixths(&cluster, &users), [1, 2, 5, 3, 5]);
}

#[test]
fn accounts_that_tie_are_ranked_as_one() {
    let (mut cluster, users) = worked_tree(by_fair_share());
    cluster.set(account("science"), [shares(2)]);
    cluster.set(users[3].clone(), [Setting::RawUsage(200)]);
    // Among the four children: user3 at 3.0, user2 at 1.125, user1 at 0.75 and lab at 0.6.
    assert_eq!(sixths(&cluster, &users), [3, 4, 5, 1, 2]);
}

#[test]
fn the_classic_formula_makes_a_user_answer_for_part_of_their_siblings_usage() {
    let mut setup = by_fair_share();
    setup.policy.priority.is_fair_tree = false;
    let (cluster, users) = worked_tree(setup);
    // Shares 1/4 of 2/8; usage 0.1 + (0.3 - 0.1) / 4; so 2 to the power of -0.15 / 0.0625.
    assert_eq!(
        format!(
            "{:.4}",
            cluster.holder(users[0].clone()).share.factor.unwrap()
        ),
        "0.1895"
    );
}

#[test]
fn usage_counts_while_a_job_runs_then_halves_each_half_life_with_nothing_awake() {
    let mut setup = by_fair_share();
    setup.policy.priority.half_life_seconds = 3600;
    setup.policy.min_job_age_seconds = 0;
    let mut cluster = lab(setup);
    let job = cluster.submit("cpus=2");
    cluster.wait_minutes(60);
    // 2 CPUs times 3600 s times (1 - 1/2) / ln 2.
    assert_eq!(
        (
            cluster.usage(member("lab", 1)),
            cluster.scheduler.next_wake()
        ),
        (5194, None)
    );
    cluster.exit(job, 0);
    let stored = cluster.accounting.clone();
    cluster.wait_minutes(60);
    assert_eq!(
        [member("lab", 1), member("lab", 2), account(ROOT)].map(|subject| cluster.usage(subject)),
        [2597, 0, 2597]
    );
    assert_eq!(
        (cluster.scheduler.next_wake(), cluster.accounting == stored),
        (None, true)
    );
}

fn without_decay() -> Setup {
    let mut setup = by_fair_share();
    setup.policy.priority.half_life_seconds = 0;
    setup
}

#[test]
fn a_job_is_charged_for_the_time_that_it_ran_whatever_became_of_the_controller() {
    let mut cluster = lab(without_decay());
    let job = cluster.submit("");
    cluster.wait_seconds(100);
    cluster.restart();
    cluster.wait_seconds(50);
    cluster.exit_on(
        "n1",
        StepKey {
            attempt: cluster.job(job).current_attempt(),
            step: StepId::Batch,
        },
        ExitStatus::default(),
    );
    cluster.now = cluster.now.plus_seconds(70);
    cluster.restart();
    cluster.connect_all();
    assert_eq!(
        (
            cluster.usage(member("lab", 1)),
            cluster.usage(account("science"))
        ),
        (150, 150)
    );
}

#[test]
fn billing_weighs_resources_and_a_qos_scales_it_and_a_suspended_job_is_free() {
    let mut setup = without_decay();
    setup.partitions[0].billing_weights = "CPU=1.5,Mem=0.25G".parse().unwrap();
    let mut cluster = lab(setup.clone());
    cluster.add_qos("dear", [Setting::UsageFactor(Some(Factor(2.0)))]);
    let job = cluster.submit("mem=8G qos=dear");
    cluster.wait_seconds(10);
    cluster.act(&ADMIN, job, JobAction::Suspend).unwrap();
    cluster.wait_seconds(10);
    assert_eq!(
        (
            cluster.job(job).allocated().unwrap().billing,
            cluster.usage(account("lab"))
        ),
        (Some(3), 70)
    );
    setup.policy.priority.bills_largest = true;
    let mut cluster = lab(setup);
    let job = cluster.submit("mem=8G");
    assert_eq!(cluster.job(job).allocated().unwrap().billing, Some(2));
}

#[test]
fn usage_moves_with_an_account_and_stays_behind_a_user_who_leaves() {
    let (mut cluster, users) = worked_tree(without_decay());
    cluster.set(account("lab"), [parent("arts")]);
    cluster
        .edit(&ADMIN, Verb::Remove, users[3].clone(), [])
        .unwrap();
    cluster.restart();
    assert_eq!(
        ["arts", "science", "lab", ROOT].map(|name| cluster.usage(account(name))),
        [950, 50, 650, 1000]
    );
}

#[test]
fn usage_starts_again_at_each_reset() {
    let mut setup = without_decay();
    let reset = UsageReset::in_local_time(ResetPeriod::Daily);
    setup.policy.priority.reset = Some(reset.clone());
    let mut cluster = lab(setup);
    cluster.submit("");
    cluster.wait_minutes(3 * 24 * 60);
    let midnight = reset.latest(cluster.now).map(Timestamp::seconds).unwrap();
    assert_eq!(
        cluster.usage(account("lab")),
        cluster.now.seconds() - midnight
    );
}

#[test]
fn the_queue_is_ranked_anew_each_period_without_writing_a_job() {
    let mut cluster = lab(by_fair_share());
    let blocker = cluster.submit("exclusive");
    let of_ann = cluster.submit("exclusive");
    let of_bob = cluster.submit_as(&BOB, "exclusive");
    let written = cluster.rows_written;
    cluster.wait_minutes(4);
    assert_eq!(
        cluster.job(of_ann).priority(),
        cluster.job(of_bob).priority()
    );
    cluster.wait_minutes(1);
    assert!(cluster.job(of_ann).priority() < cluster.job(of_bob).priority());
    assert_eq!(cluster.rows_written, written);
    cluster.exit(blocker, 0);
    assert_eq!(
        [cluster.state(of_ann), cluster.state(of_bob)],
        ["Resources", "RUNNING"]
    );
}

#[test]
fn a_priority_is_the_sum_of_the_weighted_factors_less_nice() {
    let resources = "mem=160".parse().unwrap();
    let mut setup = weighing(PriorityWeights {
        age: 1000,
        association: 40,
        size: 800,
        partition: 7,
        qos: 100,
        resources,
        fair_share: 0,
    });
    setup.policy.priority.max_age_seconds = 20 * 60;
    let mut cluster = lab(setup);
    cluster.add_qos("high", [Setting::Priority(Some(8))]);
    cluster.set(qos("normal"), [Setting::Priority(Some(2))]);
    cluster.set(account("science"), [Setting::Priority(Some(1))]);
    cluster.set(member("lab", 2), [Setting::Priority(Some(4))]);
    cluster.submit_as(&ADMIN, "exclusive");
    let job = cluster.submit("cpus=4 mem=4000 nice=3");
    cluster.wait_minutes(5);
    assert_eq!(
        cluster.job(job).priority(),
        250 + 10 + 600 + 7 + 25 + 40 - 3
    );
}

#[test]
fn only_as_many_jobs_gain_by_age_as_max_jobs_accrue_allows() {
    let mut setup = weighing(PriorityWeights {
        age: 100,
        ..PriorityWeights::default()
    });
    setup.policy.priority.max_age_seconds = 100 * 60;
    let mut cluster = lab(setup);
    cluster.set(account("lab"), [limit(Limit::MaxJobsAccrue, "1")]);
    cluster.submit_as(&ADMIN, "exclusive");
    let jobs = [
        cluster.submit(""),
        cluster.submit(""),
        cluster.submit_as(&BOB, ""),
    ];
    cluster.wait_minutes(25);
    assert_eq!(jobs.map(|job| cluster.job(job).priority()), [25, 1, 25]);
    cluster.act(&ANN, jobs[0], JobAction::Cancel).unwrap();
    cluster.wait_minutes(25);
    cluster.wait_minutes(25);
    assert_eq!(
        [jobs[1], jobs[2]].map(|job| cluster.job(job).priority()),
        [25, 75]
    );
}

#[test]
fn a_usage_threshold_holds_back_those_whose_fair_share_is_below_it() {
    let (mut cluster, _) = worked_tree(enforcing(1));
    cluster.set(
        qos("normal"),
        [
            flag(QosFlag::EnforceUsageThreshold),
            Setting::UsageThreshold(Some(Factor(0.25))),
        ],
    );
    let jobs = [cluster.submit(""), cluster.submit_as(&BOB, "")];
    assert_eq!(
        jobs.map(|job| cluster.state(job)),
        ["QOSUsageThreshold", "RUNNING"]
    );
}

#[test]
fn of_two_like_jobs_the_one_that_has_aged_more_goes_first() {
    let mut setup = weighing(PriorityWeights {
        age: 100,
        ..PriorityWeights::default()
    });
    setup.policy.priority.max_age_seconds = 100 * 60;
    let mut cluster = lab(setup);
    let blocker = cluster.submit("exclusive");
    let [late, aged] = ["exclusive begin=30", "exclusive"].map(|options| cluster.submit(options));
    cluster.wait_minutes(30);
    cluster.wait_minutes(10);
    assert_eq!(
        [late, aged].map(|job| cluster.job(job).priority()),
        [10, 40]
    );
    cluster.exit(blocker, 0);
    assert_eq!(
        [late, aged].map(|job| cluster.state(job)),
        ["Resources", "RUNNING"]
    );
}

fn set_priority(cluster: &mut Bench, by: &Caller, job: JobId, priority: u32) {
    cluster
        .act(by, job, JobAction::update([JobChange::Priority(priority)]))
        .unwrap();
}

#[test]
fn a_priority_that_the_owner_sets_does_not_escape_fair_share() {
    let mut cluster = lab(by_fair_share());
    let running = cluster.submit("exclusive");
    let [plain, pinned] = [(); 2].map(|()| cluster.submit("exclusive"));
    let at_first = cluster.job(plain).priority();
    set_priority(&mut cluster, &ANN, pinned, at_first);
    let bobs = cluster.submit_as(&BOB, "exclusive");
    cluster.wait_minutes(60);
    assert!(cluster.job(plain).priority() < at_first);
    assert_eq!(
        cluster.job(pinned).priority(),
        cluster.job(plain).priority()
    );
    cluster.exit(running, 0);
    assert_eq!(cluster.state(bobs), "RUNNING");
}

#[test]
fn a_release_undoes_the_priority_that_the_caller_could_have_set() {
    let mut cluster = lab(by_fair_share());
    cluster.submit("exclusive");
    let [plain, lowered, imposed] = [(); 3].map(|()| cluster.submit("exclusive"));
    let computed = cluster.job(plain).priority();
    set_priority(&mut cluster, &ANN, lowered, 7);
    set_priority(&mut cluster, &ADMIN, imposed, 5);
    assert_eq!(
        [lowered, imposed].map(|job| cluster.job(job).priority()),
        [7, 5]
    );
    for (by, job, expected) in [
        (ANN, lowered, computed),
        (ANN, imposed, 5),
        (ADMIN, imposed, computed),
    ] {
        cluster
            .act(&by, job, JobAction::Hold { as_user: false })
            .unwrap();
        cluster.act(&by, job, JobAction::Release).unwrap();
        assert_eq!(cluster.job(job).priority(), expected);
    }
}
