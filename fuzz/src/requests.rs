//! An ordinary user's requests, as no command would make them, applied to the real scheduler.

use std::path::Path;
use std::sync::LazyLock;

use slalom_config::Config;
use slalom_model::*;
use slalom_protocol::{Request, RunStep, StepPart, Submit, frame};
use slalom_scheduler::{Caller, Operation, Scheduler, Setup, StepRequest, Submitter, authorize};

use super::Target;

const CLUSTER: &str = "ClusterName=c\nSlurmctldHost=h\nSelectType=select/cons_tres\nSelectTypeParameters=CR_Core_Memory
DefMemPerCPU=10\nGresTypes=gpu\nLicenses=solver:2\nPartitionName=p Nodes=ALL Default=YES
NodeName=n[1-3] Sockets=2 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=8000 Gres=gpu:2 Feature=a";
const USER: Caller = Caller {
    uid: 1000,
    gid: 1000,
    is_admin: false,
    rights: None,
};
const NOW: Timestamp = Timestamp(1 << 40);

static SETUP: LazyLock<Setup> = LazyLock::new(|| {
    let files = [
        ("slurm.conf", CLUSTER),
        ("gres.conf", "Name=gpu File=/dev/nvidia[0-1]"),
    ];
    let files = files.map(|(name, text)| (name.into(), text.into()));
    Setup::of(
        &Config::from_files(Path::new("/etc/fuzz"), &files)
            .map_err(|error| error.hint())
            .unwrap(),
    )
});

fn apply(scheduler: &mut Scheduler, request: Request) -> Result<(), Refusal> {
    let owner = Owner {
        uid: USER.uid,
        gid: USER.gid,
        user: "ada".into(),
        group: "ada".into(),
    };
    let submitter = Submitter {
        owner: owner.into(),
        groups: Vec::new(),
    };
    match request {
        Request::Submit(submit) => {
            let mut parts = [vec![submit.submission], submit.followers].concat();
            for submission in &parts {
                authorize(
                    &USER,
                    Operation::Submit {
                        submission,
                        as_another: false,
                    },
                )?;
            }
            match parts.len() {
                _ if submit.test_only => scheduler
                    .view()
                    .trial(NOW, &submitter, parts, &[])
                    .map(drop),
                1 => scheduler.submit(&submitter, parts.remove(0)).map(drop),
                _ => scheduler.submit_together(&submitter, parts).map(drop),
            }
        }
        Request::Act { filter, action } => scheduler
            .act(&USER, &[], &filter, &action)
            .into_iter()
            .try_for_each(|(_, result)| result),
        Request::RunStep(step) => {
            let part = |part: StepPart| StepRequest {
                job: part.job,
                spec: part.spec,
                instructions: Digest::default(),
            };
            scheduler
                .run_step(
                    &USER,
                    &Vec::from_iter(step.parts.into_iter().map(part)),
                    step.retry_key,
                )
                .map(drop)
        }
        Request::Finish { job, exit } => scheduler.finish(&USER, job, exit),
        _ => Ok(()),
    }
}

/// Job 1 runs on two nodes, and job 2 waits for all three. Then come the input's requests, and some time passes.
fn serve(input: &[u8]) {
    let mut decoder = minicbor::Decoder::new(input);
    let requests: Vec<Request> = std::iter::from_fn(|| decoder.decode().ok())
        .take(4)
        .collect();
    if requests.is_empty() {
        return;
    }
    let mut scheduler = Scheduler::restore(SETUP.clone(), Saved::default(), NOW);
    for node in &SETUP.nodes {
        let report = NodeReport {
            hardware: node.hardware.clone(),
            ..NodeReport::default()
        };
        scheduler.node_connected(&node.name, report).unwrap();
    }
    for count in [2, 3] {
        let mut submission = wanting(&Resources {
            sharing: Sharing::Exclusive,
            ..Resources::default()
        });
        let resources = submission.request.resources.edit();
        (resources.nodes, resources.gres_per_node) = (
            Some(NodeRange {
                min: count,
                max: count,
            }),
            gpus(),
        );
        (submission.retry_key, submission.request.time_limit) =
            (RetryKey([count as u8; 16]), Some(TimeLimit::Minutes(60)));
        apply(&mut scheduler, submit(submission)).unwrap();
        scheduler.conclude();
    }
    for request in requests {
        let _ = apply(&mut scheduler, request);
        scheduler.conclude();
    }
    let _ = [2, 3].map(|job| scheduler.view().explain(JobId(job), NOW));
    scheduler.advance(NOW.plus_seconds(600));
    scheduler.conclude();
    scheduler.check_invariants().unwrap();
}

fn gpus() -> Vec<GresRequest> {
    vec![GresRequest::new(GPU, None, 1)]
}

fn wanting(resources: &Resources) -> Submission {
    let (kind, time_limit) = (
        JobKind::Batch(Batch::default()),
        Some(TimeLimit::Minutes(5)),
    );
    let options = JobOptions {
        time_limit,
        resources: resources.clone().into(),
        ..JobOptions::default()
    };
    let spec = JobRequest {
        kind,
        options: options.into(),
        ..JobRequest::default()
    };
    Submission {
        request: spec,
        ..Submission::default()
    }
}

fn submit(submission: Submission) -> Request {
    Request::Submit(Box::new(Submit {
        submission,
        ..Submit::default()
    }))
}

/// Each number that a user can give is in at least one of these.
pub fn examples() -> Vec<Request> {
    let (one, size) = (Some(1), Megabytes(1));
    macro_rules! shapes {
        ($({$($field:ident: $value:expr),*})*) => { [$(Resources { $($field: $value,)* ..Resources::default() }),*] };
    }
    let shapes = shapes! {
        { nodes: Some(NodeRange { min: 1, max: 2 }), tasks: Some(2), cpus_per_task: one }
        { tasks_per_node: one, min_cpus_per_node: one, memory: Some(MemoryRequest::PerCpu(size)) }
        { tasks_per_socket: one, tasks_per_core: one, memory: Some(MemoryRequest::PerNode(size)) }
        { sockets_per_node: one, cores_per_socket: one, threads_per_core: one, gres_per_socket: gpus() }
        { gres_per_job: gpus(), tasks_per_gpu: one, cpus_per_gpu: one, memory: Some(MemoryRequest::PerGpu(size)) }
        { tasks: one, gres_per_task: gpus(), tmp_disk: Some(Megabytes(0)), distribution: Some(Distribution::Plane(1)) }
        { tasks: Some(9), overcommit: true, gres_per_node: gpus(), licenses: LicenseCount::parse_list("solver").unwrap() }
        { tasks: one, distribution: Some(Distribution::Arbitrary), required_nodes: "n1".parse().unwrap() }
        { constraint: "[a*1]".parse().ok(), switches: "1@1".parse().ok() }
    };
    let step = |resources: &Resources| {
        let (resources, time_limit) = (resources.clone(), Some(TimeLimit::Minutes(1)));
        let spec = StepSpec {
            resources,
            time_limit,
            relative: Some(0),
            ..StepSpec::default()
        };
        let parts = vec![StepPart {
            job: JobId(1),
            spec,
            instructions: Bytes::default(),
        }];
        Request::RunStep(Box::new(RunStep {
            retry_key: RetryKey([9; 16]),
            parts,
        }))
    };
    let (plain, later) = (wanting(&shapes[0]), NOW.plus_seconds(400));
    let mut timed = wanting(&Resources::default());
    (timed.request.begin, timed.request.deadline) = (Some(NOW), Some(later));
    (timed.request.time_min, timed.request.warning) =
        (Some(TimeLimit::Minutes(1)), "USR1@60".parse().ok());
    let mut array = wanting(&Resources::default());
    (array.array, array.dependency) = ("1-5:2%1".parse().ok(), "after:1+1".parse().unwrap());
    let mut recurring = wanting(&Resources::default());
    recurring.request.cron = "5 4 * * *".parse::<CronSchedule>().ok().map(Into::into);
    let together = Submit {
        submission: plain.clone(),
        followers: vec![plain.clone()],
        ..Submit::default()
    };
    let trial = Submit {
        submission: plain,
        test_only: true,
        ..Submit::default()
    };

    let resizes = [
        ResourceChange::Nodes(NodeRange { min: 1, max: 1 }),
        ResourceChange::Tasks(3),
        ResourceChange::Cpus(3),
        ResourceChange::TasksPerNode(1),
        ResourceChange::CpusPerTask(1),
        ResourceChange::Memory(MemoryRequest::PerCpu(size)),
    ];
    let changes = [
        JobChange::TimeLimit(TimeLimit::Minutes(1)),
        JobChange::TimeLimitBy(-1),
        JobChange::EndTime(later),
        JobChange::Begin(later),
        JobChange::Deadline(Some(later)),
        JobChange::Nice(1),
        JobChange::Priority(1),
    ];
    let changes = changes.into_iter().chain(resizes.map(JobChange::Resources));
    let signal = JobAction::Signal {
        signal: Signal::INT,
        reach: Reach::Everything,
    };
    let both = JobFilter {
        jobs: JobRef::parse_list("1,2").unwrap(),
        ..JobFilter::default()
    };
    let actions = changes
        .map(|change| JobAction::update([change]))
        .chain([signal, JobAction::Cancel]);

    let submissions = shapes
        .iter()
        .map(wanting)
        .chain([timed, array, recurring])
        .map(submit);
    let others = [together, trial].map(|submit| Request::Submit(Box::new(submit)));
    let acts = actions.map(|action| Request::Act {
        filter: Box::new(both.clone()),
        action,
    });
    submissions
        .chain(others)
        .chain(shapes.iter().map(step))
        .chain(acts)
        .collect()
}

/// The CBOR as it is, and with each of its integers in turn at each edge of the integer types.
fn at_the_edges(encoded: Vec<u8>) -> Vec<Vec<u8>> {
    let edges = [
        0,
        i32::MAX.into(),
        u32::MAX.into(),
        i64::MAX,
        i32::MIN.into(),
        i64::MIN,
    ]
    .map(|n| frame::to_bytes(&n));
    let edges = [&edges[..], &[frame::to_bytes(&u64::MAX)]].concat();
    let (mut all, mut start) = (Vec::new(), 0);
    while let Some(head) = encoded.get(start) {
        let (kind, short) = (head >> 5, head & 31);
        let end = start
            + 1
            + if (24..28).contains(&short) {
                1 << (short - 24)
            } else {
                0
            };
        if kind <= 1 {
            all.extend(
                edges
                    .iter()
                    .map(|edge| [&encoded[..start], edge, &encoded[end..]].concat()),
            );
        }
        // The examples' strings are short.
        start = end
            + if matches!(kind, 2 | 3) {
                usize::from(short)
            } else {
                0
            };
    }
    // A changed field number only drops a field, which the fuzzer finds by itself.
    all.retain(|edited| {
        frame::from_bytes::<Request>(edited)
            .is_ok_and(|request| frame::to_bytes(&request) == *edited)
    });
    all.into_iter().chain([encoded]).collect()
}

pub const REQUESTS: Target = Target {
    name: "requests",
    run: serve,
    seeds: || {
        examples()
            .iter()
            .map(frame::to_bytes)
            .flat_map(at_the_edges)
            .collect()
    },
};
