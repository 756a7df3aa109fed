//! Each kind of limit, and which of them prevails.

use slalom_model::{Fault, Partition, TimeLimit};

use super::*;

fn with_gpus() -> Setup {
    let mut setup = enforcing(4);
    for node in &mut setup.nodes {
        add_gpus(node, "a100", 2);
    }
    setup
}

#[test]
fn a_limit_on_running_jobs_holds_the_next_one_back_until_one_ends() {
    #[rustfmt::skip]
    let cases = [
        (account("science"), Limit::GrpJobs, "1", "", BOB, "AssocGrpJobsLimit"),
        (account("science"), Limit::MaxJobs, "1", "", ANN, "AssocMaxJobsLimit"),
        (account("lab"), Limit::GrpTres, "cpu=5", "cpus=3", BOB, "AssocGrpCpuLimit"),
        (account("lab"), Limit::GrpTres, "mem=3000", "mem=2G", BOB, "AssocGrpMemLimit"),
        (account("lab"), Limit::GrpTres, "node=1", "exclusive", BOB, "AssocGrpNodeLimit"),
        (account("lab"), Limit::GrpTres, "gres/gpu:a100=1", "gpus=1", BOB, "AssocGrpGRES"),
        (member("lab", 1), Limit::GrpTres, "license/solver=1", "licenses=solver", ANN, "AssocGrpLicense"),
        (member("lab", 1), Limit::GrpTresRunMins, "cpu=30", "cpus=2 time=10", ANN, "AssocGrpCPURunMinutesLimit"),
        (qos("normal"), Limit::GrpJobs, "1", "", BOB, "QOSGrpJobsLimit"),
        (qos("normal"), Limit::GrpTres, "billing=1", "", BOB, "QOSGrpBilling"),
        (qos("normal"), Limit::MaxJobs, "1", "", ANN, "QOSMaxJobsPerUserLimit"),
        (qos("normal"), Limit::MaxJobsPerAccount, "1", "", BOB, "MaxJobsPerAccount"),
        (qos("normal"), Limit::MaxTresPerUser, "cpu=1", "", ANN, "QOSMaxCpuPerUserLimit"),
        (qos("normal"), Limit::MaxTresPerAccount, "gres/gpu=1", "gpus=1", BOB, "MaxGRESPerAccount"),
        (qos("normal"), Limit::MaxTresRunMinsPerUser, "cpu=15", "time=10", ANN, "MaxCpuRunMinsPerUser"),
        (qos("normal"), Limit::MaxTresRunMinsPerAccount, "cpu=15", "time=10", BOB, "MaxCpuRunMinsPerAccount"),
    ];
    for (subject, kind, value, options, owner, reason) in cases {
        let mut cluster = lab(with_gpus());
        cluster.set(subject, [limit(kind, value)]);
        let first = cluster.submit(options);
        let second = cluster.submit_as(&owner, options);
        assert_eq!(
            [cluster.state(first), cluster.state(second)],
            ["RUNNING", reason]
        );
        assert!(cluster.explain(second)[0].contains(kind.name()), "{reason}");
        if owner == ANN {
            let other = cluster.submit_as(&BOB, options);
            assert_eq!(cluster.state(other), "RUNNING", "{reason}");
        }
        cluster.exit(first, 0);
        assert_eq!(cluster.state(second), "RUNNING", "{reason}");
    }
}

#[test]
fn a_job_that_is_too_much_alone_waits_or_with_deny_on_limit_is_refused() {
    #[rustfmt::skip]
    let cases = [
        (account("science"), Limit::MaxWall, "10", "time=11", "time=10", "AssocMaxWallDurationPerJobLimit"),
        (account("lab"), Limit::MaxTres, "mem=1024", "mem=2G", "mem=1G", "AssocMaxMemPerJob"),
        (account("lab"), Limit::MaxTresMins, "cpu=20", "cpus=3 time=7", "cpus=2 time=10", "AssocMaxCpuMinutesPerJobLimit"),
        (account("lab"), Limit::GrpTres, "cpu=2", "cpus=3", "cpus=2", "AssocGrpCpuLimit"),
        (qos("normal"), Limit::MaxTres, "node=2", "nodes=3", "nodes=1-4", "QOSMaxNodePerJobLimit"),
        (qos("normal"), Limit::MaxTresPerNode, "gres/gpu=1", "gres=gpu:2", "nodes=2 gres=gpu:1", "QOSMaxGRESPerNode"),
        (qos("normal"), Limit::MinTres, "gres/gpu=1", "", "gpus=1", "QOSMinGRES"),
    ];
    for (subject, kind, value, over, within, reason) in cases {
        let mut cluster = lab(with_gpus());
        cluster.set(subject, [limit(kind, value)]);
        let waiting = cluster.submit(over);
        let running = cluster.submit(within);
        assert_eq!(
            [cluster.state(waiting), cluster.state(running)],
            [reason, "RUNNING"]
        );
        cluster.set(qos("normal"), [flag(QosFlag::DenyOnLimit)]);
        let refusal = cluster.try_submit_as(&ANN, over).unwrap_err();
        assert_eq!(
            (refusal.fault, refusal.preface.as_deref()),
            (Fault::ACCOUNTING_POLICY, Some(reason))
        );
        assert!(cluster.try_submit_as(&ANN, within).is_ok(), "{reason}");
    }
}

#[test]
fn a_limit_on_submitted_jobs_refuses_and_counts_each_task_of_an_array() {
    #[rustfmt::skip]
    let cases = [
        (account("science"), Limit::GrpSubmit, "AssocGrpSubmitJobsLimit"),
        (account("science"), Limit::MaxSubmit, "AssocMaxSubmitJobLimit"),
        (qos("normal"), Limit::GrpSubmit, "QOSGrpSubmitJobsLimit"),
        (qos("normal"), Limit::MaxSubmit, "QOSMaxSubmitJobPerUserLimit"),
        (qos("normal"), Limit::MaxSubmitPerAccount, "MaxSubmitJobsPerAccount"),
    ];
    for (subject, kind, reason) in cases {
        let mut cluster = lab(enforcing(1));
        cluster.set(subject, [limit(kind, "3")]);
        let array = cluster.submit("array=1-3%1");
        assert_eq!(
            cluster
                .try_submit_as(&ANN, "hold")
                .unwrap_err()
                .preface
                .as_deref(),
            Some(reason)
        );
        cluster.exit(format!("{array}_1"), 0);
        assert!(cluster.try_submit_as(&ANN, "hold").is_ok(), "{reason}");
    }
}

#[test]
fn what_a_job_would_really_be_given_is_checked_too() {
    let mut cluster = lab(enforcing(1));
    cluster.set(account("lab"), [limit(Limit::GrpTres, "cpu=4")]);
    let whole = cluster.submit("exclusive");
    let behind = cluster.submit("cpus=4");
    assert_eq!(
        [cluster.state(whole), cluster.state(behind)],
        ["AssocGrpCpuLimit", "RUNNING"]
    );
}

#[test]
fn what_a_job_would_really_be_given_counts_towards_a_minimum() {
    for (least, short, enough, reason) in [
        ("cpu=8", "cpus=7", "exclusive", "QOSMinCpuNotSatisfied"),
        ("node=2", "nodes=1", "nodes=1-2", "QOSMinNode"),
    ] {
        let mut cluster = lab(enforcing(2));
        cluster.set(qos("normal"), [limit(Limit::MinTres, least)]);
        let jobs = [cluster.submit(short), cluster.submit(enough)];
        assert_eq!(jobs.map(|job| cluster.state(job)), [reason, "RUNNING"]);
    }
}

#[test]
fn a_node_that_a_group_is_on_already_counts_once() {
    let mut cluster = lab(enforcing(2));
    cluster.set(account("lab"), [limit(Limit::GrpTres, "node=1")]);
    let jobs = [
        cluster.submit("cpus=4"),
        cluster.submit("cpus=4"),
        cluster.submit("cpus=4"),
    ];
    assert_eq!(
        jobs.map(|job| cluster.state(job)),
        ["RUNNING", "RUNNING", "AssocGrpNodeLimit"]
    );
}

#[test]
fn the_partitions_qos_prevails_then_the_jobs_then_the_nearest_association() {
    let mut setup = enforcing(1);
    setup.partitions.push(Partition {
        qos: Some("gate".into()),
        is_default: false,
        name: "gated".into(),
        ..setup.partitions[0].clone()
    });
    let mut cluster = lab(setup);
    cluster.add(qos("gate"), [limit(Limit::MaxWall, "10")]);
    cluster.add_qos("own", [limit(Limit::MaxWall, "20")]);
    cluster.add_qos(
        "over",
        [limit(Limit::MaxWall, "30"), flag(QosFlag::OverPartQOS)],
    );
    cluster.set(member("lab", 1), [limit(Limit::MaxWall, "60")]);
    cluster.set(account("science"), [limit(Limit::MaxWall, "50")]);
    let cases = [
        (ANN, "partition=gated qos=own", 10),
        (ANN, "partition=gated qos=over", 30),
        (ANN, "qos=own", 20),
        (ANN, "", 60),
        (BOB, "", 50),
        (BOB, "time=99 time-min=5", 50),
    ];
    for (owner, options, minutes) in cases {
        let job = cluster.submit_as(&owner, options);
        assert_eq!(
            (cluster.state(job), cluster.job(job).time_limit),
            ("RUNNING".into(), TimeLimit::Minutes(minutes)),
            "{options}"
        );
    }
}

#[test]
fn every_group_limit_on_the_way_up_holds_unless_a_qos_sets_its_own() {
    let mut cluster = lab(enforcing(2));
    cluster.set(member("lab", 1), [limit(Limit::GrpTres, "cpu=8")]);
    cluster.set(account("science"), [limit(Limit::GrpTres, "cpu=2")]);
    cluster.add_qos("wide", [limit(Limit::GrpTres, "cpu=4")]);
    cluster.add_qos("double", [Setting::LimitFactor(Some(Factor(2.0)))]);
    let jobs =
        ["cpus=4", "cpus=4 qos=double", "cpus=4 qos=wide"].map(|options| cluster.submit(options));
    assert_eq!(
        jobs.map(|job| cluster.state(job)),
        ["AssocGrpCpuLimit", "RUNNING", "RUNNING"]
    );
}

#[test]
fn a_qos_can_lift_the_partitions_own_limits() {
    let mut setup = enforcing(2);
    setup.partitions[0].max_time = TimeLimit::Minutes(5);
    setup.partitions[0].max_nodes = Some(1);
    let mut cluster = lab(setup);
    cluster.add_qos("big", [flag(QosFlag::PartitionMaxNodes)]);
    let job = cluster.submit("qos=big nodes=2 time=9");
    assert_eq!(cluster.state(job), "PartitionTimeLimit");
    cluster.set(qos("big"), [flag(QosFlag::PartitionTimeLimit)]);
    assert_eq!(
        (cluster.layout(job), cluster.job(job).time_limit),
        ("n1:0 n2:0".into(), TimeLimit::Minutes(9))
    );
}

#[test]
fn a_spent_budget_ends_running_jobs_and_holds_new_ones_until_it_is_cleared() {
    for (kind, value, reason) in [
        (Limit::GrpTresMins, "cpu=18", "AssocGrpCPUMinutesLimit"),
        (Limit::GrpWall, "9", "AssocGrpWallLimit"),
    ] {
        let mut cluster = lab(enforcing(1));
        cluster.set(account("science"), [limit(kind, value)]);
        let first = cluster.submit("cpus=2");
        cluster.wait_minutes(5);
        assert_eq!(cluster.state(first), "RUNNING");
        cluster.wait_minutes(5);
        let second = cluster.submit_as(&BOB, "");
        assert_eq!(
            [cluster.state(first), cluster.state(second)],
            ["TIMEOUT", reason]
        );
        cluster.set(account("science"), [Setting::RawUsage(0)]);
        assert_eq!(cluster.state(second), "RUNNING");
    }
}

#[test]
fn a_running_job_ends_once_it_has_used_more_than_max_tres_mins_unless_limits_are_safe() {
    for (is_safe, state) in [(false, "TIMEOUT"), (true, "RUNNING")] {
        let mut setup = enforcing(1);
        setup.policy.enforce.safe = is_safe;
        let mut cluster = lab(setup);
        let large = cluster.submit("cpus=2 time=60");
        let small = cluster.submit("time=60");
        cluster.set(qos("normal"), [limit(Limit::MaxTresMins, "cpu=24")]);
        cluster.wait_minutes(10);
        assert_eq!(cluster.state(large), "RUNNING");
        cluster.wait_minutes(10);
        assert_eq!(
            [cluster.state(large), cluster.state(small)],
            [state, "RUNNING"]
        );
    }
}

#[test]
fn with_safe_a_job_starts_only_if_the_budget_covers_it_and_those_that_run() {
    let mut setup = enforcing(1);
    setup.policy.enforce.safe = true;
    let mut cluster = lab(setup);
    cluster.set(
        qos("normal"),
        [limit(Limit::GrpTresMins, "cpu=100"), flag(QosFlag::NoDecay)],
    );
    let first = cluster.submit("time=60");
    let second = cluster.submit("time=60");
    assert_eq!(cluster.state(second), "QOSGrpCPUMinutesLimit");
    cluster.wait_minutes(40);
    cluster.exit(first, 0);
    assert_eq!(cluster.state(second), "RUNNING");
}

#[test]
fn running_minutes_come_free_as_time_passes() {
    let mut cluster = lab(enforcing(1));
    cluster.set(account("lab"), [limit(Limit::GrpTresRunMins, "cpu=100")]);
    cluster.submit("time=60");
    let second = cluster.submit("time=60");
    cluster.wait_minutes(15);
    assert_eq!(cluster.state(second), "AssocGrpCPURunMinutesLimit");
    cluster.wait_minutes(5);
    assert_eq!(cluster.state(second), "RUNNING");
}

#[test]
fn a_job_that_a_limit_holds_back_or_that_may_not_reserve_keeps_no_nodes_from_others() {
    let cases = [
        (Some(limit(Limit::MaxJobs, "0")), "RUNNING"),
        (Some(flag(QosFlag::NoReserve)), "RUNNING"),
        (Some(limit(Limit::MinPrioThreshold, "2")), "RUNNING"),
        (None, "Priority"),
    ];
    for (setting, state) in cases {
        let mut cluster = lab(enforcing(2));
        cluster.add_qos("other", Vec::from_iter(setting));
        cluster.submit("exclusive time=10");
        cluster.submit("nodes=2 exclusive qos=other");
        let long = cluster.submit_as(&BOB, "time=60");
        assert_eq!(cluster.state(long), state);
    }
}

#[test]
fn the_components_of_a_heterogeneous_job_count_together() {
    let mut cluster = lab(enforcing(2));
    cluster.set(account("lab"), [limit(Limit::GrpTres, "cpu=5")]);
    let owner = slalom_model::Owner {
        uid: 1,
        gid: 1,
        user: "user1".into(),
        group: String::new(),
    };
    let submitter = slalom_scheduler::Submitter {
        owner: owner.into(),
        groups: Vec::new(),
    };
    let leader = cluster
        .scheduler
        .submit_together(&submitter, vec![job("cpus=3"), job("cpus=3")])
        .unwrap()
        .job
        .id;
    cluster.conclude();
    assert_eq!(cluster.state(leader), "AssocGrpCpuLimit");
    cluster.set(account("lab"), [limit(Limit::GrpTres, "cpu=6")]);
    assert_eq!(cluster.state(leader), "RUNNING");
}

#[test]
fn a_job_is_planned_only_in_the_partitions_that_its_limits_allow() {
    let mut setup = enforcing(2);
    let on = |name: &str, node: &str| Partition {
        nodes: vec![node.into()],
        ..Partition::named(name)
    };
    setup.partitions.extend([
        Partition {
            qos: Some("shut".into()),
            ..on("capped", "n1")
        },
        on("open", "n2"),
    ]);
    let mut cluster = lab(setup);
    cluster.add_qos("shut", [limit(Limit::MaxJobs, "0")]);
    cluster.submit("partition=open cpus=4 time=10");
    let either = cluster.submit("partition=capped,open cpus=8 time=10");
    let behind = ["n1", "n2"].map(|node| cluster.submit_as(&BOB, &format!("on={node} time=60")));
    assert_eq!(
        behind.map(|job| cluster.state(job)),
        ["RUNNING", "Priority"]
    );
    cluster.wait_minutes(10);
    assert_eq!(cluster.layout(either), "n2:0-7");
}

#[test]
fn no_node_is_emptied_for_a_job_that_may_not_have_all_of_it() {
    let mut cluster = lab(enforcing(1));
    cluster.set(member("lab", 1), [limit(Limit::MaxTres, "cpu=4")]);
    cluster.submit_as(&BOB, "time=10");
    let jobs = [
        cluster.submit("exclusive time=10"),
        cluster.submit_as(&BOB, "time=60"),
    ];
    assert_eq!(
        jobs.map(|job| cluster.state(job)),
        ["AssocMaxCpuPerJobLimit", "RUNNING"]
    );
}

#[test]
fn deny_on_limit_refuses_a_job_that_alone_would_overspend_a_budget() {
    #[rustfmt::skip]
    let cases = [
        (qos("normal"), Limit::GrpTresMins, "cpu=10", "tasks=2 time=6", "tasks=2 time=5", "QOSGrpCPUMinutesLimit"),
        (qos("normal"), Limit::GrpWall, "10", "time=11", "time=10", "QOSGrpWallLimit"),
        (account("science"), Limit::GrpTresMins, "cpu=10", "time=20 time-min=5", "", "AssocGrpCPUMinutesLimit"),
    ];
    for (subject, kind, value, over, within, reason) in cases {
        let mut cluster = lab(enforcing(1));
        cluster.set(subject, [limit(kind, value)]);
        assert!(cluster.try_submit_as(&ANN, over).is_ok(), "{reason}");
        cluster.set(qos("normal"), [flag(QosFlag::DenyOnLimit)]);
        assert_eq!(
            cluster
                .try_submit_as(&ANN, over)
                .unwrap_err()
                .preface
                .as_deref(),
            Some(reason)
        );
        assert!(cluster.try_submit_as(&ANN, within).is_ok(), "{reason}");
    }
}

#[test]
fn a_job_whose_shared_allocation_would_pass_a_limit_waits_and_the_passes_end() {
    let mut setup = enforcing(2);
    setup.partitions[0].nodes = vec!["n2".into()];
    let oversubscribe = slalom_model::Oversubscribe::Force(2);
    setup.partitions.push(Partition {
        nodes: vec!["n1".into()],
        oversubscribe,
        ..Partition::named("shared")
    });
    let mut cluster = lab(setup);
    cluster.set(member("lab", 2), [limit(Limit::GrpTres, "cpu=4")]);
    cluster.submit("partition=shared tasks=8 time=10");
    cluster.submit("exclusive time=10");
    let planned = cluster.submit("time=10");
    let over = cluster.submit_as(&BOB, "partition=shared exclusive time=5");
    assert_eq!(
        [cluster.state(planned), cluster.state(over)],
        ["Resources", "AssocGrpCpuLimit"]
    );
}
