//! A job is admitted from what its owner asked for, however often it is changed.

use slalom_model::{
    Job, JobAction, JobChange, JobId, Megabytes, MemoryRequest, Partition, PartitionState,
    ResourceChange, environment,
};
use slalom_scheduler::{Caller, Setup};

use crate::bench::*;

fn update(cluster: &mut Bench, caller: &Caller, job: JobId, change: JobChange) {
    cluster
        .act(caller, job, JobAction::update([change]))
        .unwrap();
}

fn shorten() -> JobChange {
    JobChange::TimeLimit("5".parse().unwrap())
}

fn memory_per_node(megabytes: u64) -> JobChange {
    JobChange::Resources(ResourceChange::Memory(MemoryRequest::PerNode(Megabytes(
        megabytes,
    ))))
}

/// `main` and `other`, both of all the nodes.
fn two_partitions() -> Setup {
    let mut setup = cluster(2);
    let other = Partition {
        nodes: setup.partitions[0].nodes.clone(),
        ..Partition::named("other")
    };
    setup.partitions.push(other);
    setup
}

#[test]
fn cpus_that_were_added_for_memory_go_when_the_memory_is_lowered() {
    let mut setup = cluster(1);
    setup.policy.max_memory = Some(MemoryRequest::PerCpu(Megabytes(1000)));
    let mut cluster = Bench::new(setup);
    for options in ["hold mem=4000", "hold mem-per-cpu=4000"] {
        let job = cluster.submit(options);
        assert_eq!(cluster.job(job).admitted.totals.cpus, 4);
        cluster.restart();
        update(&mut cluster, &ANN, job, memory_per_node(500));
        assert_eq!(cluster.job(job).admitted.totals.cpus, 1, "{options}");
    }
}

#[test]
fn a_new_count_of_cpus_is_not_multiplied_for_memory() {
    let mut setup = cluster(1);
    setup.policy.max_memory = Some(MemoryRequest::PerCpu(Megabytes(1000)));
    let mut cluster = Bench::new(setup);
    for (change, cpus) in [
        (ResourceChange::Cpus(2), 2),
        (ResourceChange::Cpus(4), 4),
        (ResourceChange::CpusPerTask(3), 3),
    ] {
        let job = cluster.submit("hold mem-per-cpu=2000");
        update(&mut cluster, &ANN, job, JobChange::Resources(change));
        let totals = cluster.job(job).admitted.totals.clone();
        assert_eq!(
            (totals.cpus, totals.memory),
            (cpus, Megabytes(u64::from(cpus) * 1000))
        );
    }
}

#[test]
fn an_update_takes_no_default_from_a_partition_that_left_the_job_out() {
    let mut setup = two_partitions();
    setup.partitions[0].allow_groups = vec!["staff".into()];
    setup.partitions[0].default_time = Some("3".parse().unwrap());
    setup.partitions[1].default_time = Some("30".parse().unwrap());
    let mut cluster = Bench::new(setup);
    let job = cluster.submit("hold partition=main,other");
    update(&mut cluster, &ANN, job, memory_per_node(500));
    assert_eq!(cluster.job(job).time_limit.minutes(), Some(30));
}

#[test]
fn a_partition_that_was_left_out_is_tried_again_when_the_job_shrinks() {
    let mut setup = two_partitions();
    setup.partitions[0].max_memory = Some(MemoryRequest::PerNode(Megabytes(1000)));
    let mut cluster = Bench::new(setup);
    let job = cluster.submit("hold partition=main,other mem=4000");
    assert_eq!(cluster.job(job).partitions(), ["other"]);
    update(&mut cluster, &ANN, job, memory_per_node(500));
    assert_eq!(cluster.job(job).partitions(), ["main", "other"]);
}

#[test]
fn neither_an_operators_update_nor_a_requeue_opens_another_groups_partition() {
    let mut setup = two_partitions();
    setup.partitions[0].allow_groups = vec!["staff".into()];
    let mut cluster = Bench::new(setup);
    let job = cluster.submit("hold partition=main,other");
    update(&mut cluster, &ADMIN, job, shorten());
    assert_eq!(cluster.job(job).partitions(), ["other"]);
    cluster.act(&ANN, job, JobAction::Release).unwrap();
    cluster
        .act(
            &ADMIN,
            job,
            JobAction::Requeue {
                hold: true,
                special_exit: false,
            },
        )
        .unwrap();
    assert_eq!(cluster.job(job).partitions(), ["other"]);
}

#[test]
fn a_job_stays_in_the_default_or_alternate_partition_that_it_was_given() {
    let mut setup = two_partitions();
    setup.partitions[1].state = PartitionState::Drain;
    setup.partitions[1].alternate = Some("main".into());
    let mut cluster = Bench::new(setup);
    let jobs = [
        cluster.submit("hold"),
        cluster.submit("hold partition=other"),
    ];

    let mut setup = two_partitions();
    setup.partitions[0].is_default = false;
    setup.partitions[1].is_default = true;
    setup.partitions[1].alternate = Some("main".into());
    cluster.reconfigure(setup);
    for job in jobs {
        update(&mut cluster, &ANN, job, shorten());
        assert_eq!(cluster.job(job).partitions(), ["main"]);
        update(
            &mut cluster,
            &ANN,
            job,
            JobChange::Partitions(vec!["other".into()]),
        );
        assert_eq!(cluster.job(job).partitions(), ["other"]);
    }
}

#[test]
fn a_requeued_job_gets_the_default_memory_of_the_day() {
    let mut cluster = Bench::new(cluster(1));
    let job = cluster.submit("");
    let mut setup = cluster.setup.clone();
    setup.policy.default_memory = Some(MemoryRequest::PerCpu(Megabytes(300)));
    cluster.reconfigure(setup);
    assert_eq!(cluster.job(job).admitted.totals.memory, Megabytes(100));
    cluster
        .act(
            &ANN,
            job,
            JobAction::Requeue {
                hold: false,
                special_exit: false,
            },
        )
        .unwrap();
    assert_eq!(
        cluster.job(job).allocation().unwrap().totals().memory,
        Megabytes(300)
    );
    assert_eq!(cluster.job(job).request.resources.memory, None);
}

#[test]
fn a_jobs_variables_follow_its_updates() {
    let mut setup = cluster(1);
    add_gpus(&mut setup.nodes[0], "a100", 4);
    let mut cluster = Bench::new(setup);
    let mut submission = job("hold gres=gpu:4");
    submission
        .request
        .keep(slalom_model::KeptOption::GpusPerNode, Some("4".into()));
    let job = cluster.send(&ANN, submission).unwrap();
    let fewer = ResourceChange::GresPerNode(resources("gres=gpu:1").gres_per_node);
    update(&mut cluster, &ANN, job, JobChange::Resources(fewer));
    update(
        &mut cluster,
        &ANN,
        job,
        JobChange::Dependency("singleton".parse().unwrap()),
    );
    let variables = environment::job_variables(&cluster.job(job), "test");
    assert!(variables.contains(&("SLURM_GPUS_PER_NODE".into(), "1".into())));
    assert!(variables.contains(&("SLURM_JOB_DEPENDENCY".into(), "singleton".into())));
}

#[test]
fn the_encoding_keeps_the_request_apart_from_what_was_admitted() {
    let mut cluster = Bench::new(cluster(1));
    let id = cluster.submit("mail=END");
    let job = cluster.job(id);
    assert!(job.request.partitions.is_empty());
    assert_eq!(job.effective_request().partitions, ["main"]);
    let decoded: Job = minicbor::decode(&minicbor::to_vec(&*job).unwrap()).unwrap();
    assert_eq!(decoded, *job);
}

#[test]
fn a_held_job_that_is_too_large_waits_after_its_release_until_it_is_mended() {
    let mut cluster = Bench::new(cluster(1));
    assert!(cluster.try_submit_as(&ANN, "mem=70G").is_err());
    let job = cluster.submit("hold mem=70G");
    cluster.act(&ANN, job, JobAction::Release).unwrap();
    assert_eq!(cluster.state(job), "BadConstraints");
    update(&mut cluster, &ANN, job, memory_per_node(500));
    assert_eq!(cluster.state(job), "RUNNING");
}
