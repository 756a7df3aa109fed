//! OverSubscribe.

use slalom_model::*;

use crate::bench::*;

fn shared(nodes: u32, oversubscribe: Oversubscribe) -> Bench {
    let mut setup = cluster(nodes);
    let name = "shared".to_owned();
    setup.partitions[0].is_default = false;
    setup.partitions.push(Partition {
        name,
        oversubscribe,
        is_default: true,
        ..setup.partitions[0].clone()
    });
    Bench::new(setup)
}

#[test]
fn idle_cpus_go_first_and_then_the_least_crowded_up_to_the_limit() {
    let mut cluster = shared(2, Oversubscribe::Force(3));
    let jobs = [(); 7].map(|()| cluster.submit("cpus=8"));
    assert_eq!(
        jobs[..6]
            .iter()
            .map(|job| cluster.layout(*job))
            .collect::<Vec<_>>(),
        ["n1:0-7", "n2:0-7"].repeat(3)
    );
    cluster.restart();
    cluster.connect_all();
    assert_eq!(cluster.state(jobs[6]), "Resources");
    cluster.exit(jobs[1], 0);
    assert_eq!(cluster.layout(jobs[6]), "n2:0-7");
}

#[test]
fn a_job_shares_no_more_cpus_than_it_must() {
    let mut cluster = shared(1, Oversubscribe::Force(2));
    let [first, second] = [6, 4].map(|cpus| cluster.submit(&format!("cpus={cpus}")));
    let cpus = |job| cluster.job(job).allocation().unwrap().nodes[0].cpus.clone();
    assert_eq!(
        (
            cpus(second).len(),
            cpus(first).intersection(&cpus(second)).len()
        ),
        (4, 2)
    );
    cluster.exit(first, 0);
    assert_eq!(cluster.node("n1").used.cpus.len(), 4);
}

#[test]
fn without_force_both_jobs_must_ask_to_share() {
    let mut cluster = shared(2, Oversubscribe::Yes(2));
    let options = ["", "oversubscribe", "oversubscribe", "oversubscribe", ""];
    let jobs = options.map(|options| cluster.submit(&format!("cpus=8 {options}")));
    assert_eq!(cluster.layout(jobs[2]), "n2:0-7");
    assert!(cluster.job(jobs[3]).is_pending() && cluster.job(jobs[4]).is_pending());
}

#[test]
fn memory_is_not_shared_and_neither_are_another_partitions_cpus() {
    let mut cluster = shared(2, Oversubscribe::Force(2));
    let jobs = ["partition=main", "mem=9G", "mem=9G"]
        .map(|options| cluster.submit(&format!("cpus=8 {options}")));
    assert_eq!(
        jobs.map(|job| cluster.state(job)),
        ["RUNNING", "RUNNING", "Resources"]
    );
}

#[test]
fn sharing_delays_no_planned_start() {
    let mut cluster = shared(1, Oversubscribe::Force(4));
    let jobs = ["time=10", "partition=main", "time=11", "time=10"]
        .map(|options| cluster.submit(&format!("cpus=8 {options}")));
    assert_eq!(
        jobs.map(|job| cluster.state(job)),
        ["RUNNING", "Resources", "Priority", "RUNNING"]
    );
}
