//! Limits and rights that depend on more than their own number: on the cluster's size, on the time
//! that running jobs have left, and on priority.

use slalom_config::PreemptBasis;
use slalom_model::PreemptMode;

use super::*;

#[test]
fn the_limits_of_a_relative_qos_grow_with_the_cluster() {
    let mut cluster = lab(enforcing(2));
    cluster.add_qos(
        "half",
        [flag(QosFlag::Relative), limit(Limit::GrpTres, "cpu=50")],
    );
    let jobs = ["qos=half cpus=8", "qos=half"].map(|options| cluster.submit(options));
    assert_eq!(
        jobs.map(|job| cluster.state(job)),
        ["RUNNING", "QOSGrpCpuLimit"]
    );
    cluster.reconfigure(enforcing(3));
    assert_eq!(cluster.state(jobs[1]), "RUNNING");
}

#[test]
fn an_associations_limit_on_running_minutes_holds_for_each_of_its_users() {
    let mut cluster = lab(enforcing(1));
    cluster.set(
        account("lab"),
        [limit(Limit::MaxTresRunMinsPerUser, "cpu=10")],
    );
    let anns = [(); 2].map(|()| cluster.submit("time=8"));
    let bobs = cluster.submit_as(&BOB, "time=8");
    assert_eq!(
        anns.map(|job| cluster.state(job)),
        ["RUNNING", "MaxCpuRunMinsPerUser"]
    );
    assert_eq!(cluster.state(bobs), "RUNNING");
}

#[test]
fn a_qos_that_preempts_by_priority_spares_the_jobs_of_a_higher_one() {
    let mut setup = enforcing(1);
    setup.policy.preemption.basis = Some(PreemptBasis::Qos);
    setup.policy.preemption.mode = PreemptMode::Cancel;
    setup.policy.priority.weights.qos = 1000;
    let mut cluster = lab(setup);
    cluster.add_qos("victim", [Setting::Priority(Some(10))]);
    cluster.add_qos(
        "polite",
        [
            Setting::Priority(Some(1)),
            Setting::Preempts(ListChange::Set, vec!["victim".into()]),
            Setting::PreemptMode(vec![QosPreemption::Priority]),
        ],
    );
    let victim = cluster.submit("qos=victim exclusive");
    cluster.submit("qos=polite");
    assert_eq!(cluster.state(victim), "RUNNING");
    cluster.set(qos("polite"), [Setting::Priority(Some(20))]);
    assert_eq!(cluster.state(victim), "PREEMPTED");
}
