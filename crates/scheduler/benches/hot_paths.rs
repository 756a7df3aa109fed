//! The scheduler alone, on clusters of two sizes: `cargo bench -p slalom-scheduler`.

use std::collections::VecDeque;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use slalom_config::Policy;
use slalom_model::*;
use slalom_scheduler::{Scheduler, Setup, Submitter};

const SIZES: [u32; 2] = [1_000, 10_000];
const CPUS: u32 = 32;

struct Cluster {
    scheduler: Scheduler,
    now: Timestamp,
    submitted: u32,
    /// The batch scripts with their nodes, oldest first.
    running: VecDeque<(String, StepKey)>,
}

impl Cluster {
    fn idle(size: u32) -> Self {
        let hardware = Hardware {
            cpus: CPUS,
            sockets: 2,
            cores_per_socket: CPUS / 2,
            threads_per_core: 1,
            ..Hardware::default()
        };
        let names: Vec<_> = (0..size).map(|number| format!("n{number}")).collect();
        let node = |name: &String| NodeSpec {
            name: name.clone(),
            hardware: hardware.clone(),
            ..NodeSpec::default()
        };
        let setup = Setup {
            policy: Policy {
                max_job_count: u32::MAX,
                memory_is_consumable: false,
                ..Policy::default()
            },
            nodes: names.iter().map(node).collect(),
            partitions: vec![Partition {
                nodes: names.clone(),
                is_default: true,
                ..Partition::named("all")
            }],
            retry_seconds: 0,
        };
        let now = Timestamp::from_seconds(1_000_000);
        let mut scheduler = Scheduler::restore(setup, Saved::default(), now);
        for name in &names {
            scheduler
                .node_connected(
                    name,
                    NodeReport {
                        hardware: hardware.clone(),
                        ..NodeReport::default()
                    },
                )
                .unwrap();
        }
        Self {
            scheduler,
            now,
            submitted: 0,
            running: VecDeque::new(),
        }
    }

    /// Every node has a job, and ten times as many of 50 users wait, in 1,000 shapes.
    fn busy(size: u32) -> Self {
        let mut cluster = Self::idle(size);
        (0..size).for_each(|number| cluster.submit(0, 1, 600 + number % 600));
        cluster.conclude();
        (0..size * 10).for_each(|_| cluster.submit_mixed());
        cluster.conclude();
        cluster
    }

    fn submit(&mut self, uid: u32, nodes: u32, minutes: u32) {
        self.submitted += 1;
        let nodes = Some(NodeRange {
            min: nodes,
            max: nodes,
        });
        let options = JobOptions {
            resources: Resources {
                nodes,
                tasks_per_node: Some(CPUS),
                ..Resources::default()
            }
            .into(),
            time_limit: Some(TimeLimit::Minutes(minutes)),
            ..JobOptions::default()
        };
        let request = JobRequest {
            kind: JobKind::Batch(Batch::default()),
            options: options.into(),
            ..JobRequest::default()
        };
        let submitter = Submitter {
            owner: Owner {
                uid,
                ..Owner::default()
            }
            .into(),
            groups: Vec::new(),
        };
        let retry_key = RetryKey(u128::from(self.submitted).to_be_bytes());
        self.scheduler
            .submit(
                &submitter,
                Submission {
                    request,
                    retry_key,
                    ..Submission::default()
                },
            )
            .unwrap();
    }

    fn submit_mixed(&mut self) {
        let number = self.submitted as usize;
        self.submit(
            number as u32 % 50,
            [1, 2, 4, 16][number / 50 % 4],
            [10, 30, 60, 240, 1440][number / 200 % 5],
        );
    }

    fn end_oldest(&mut self) {
        self.now = Timestamp(self.now.0 + 1);
        self.scheduler.advance(self.now);
        let (node, step) = self.running.pop_front().unwrap();
        let end = StepEnd {
            exit: ExitStatus::default(),
            at: self.now,
            usage: Usage::default(),
            trouble: None,
        };
        self.scheduler.step_ended(&node, step, end);
    }

    fn conclude(&mut self) {
        for (node, order) in self.scheduler.conclude().orders {
            if let Order::Launch(step) = order {
                self.running.push_back((node, step));
            }
        }
    }
}

fn measure(
    criterion: &mut Criterion,
    name: &str,
    make: fn(u32) -> Cluster,
    act: fn(&mut Cluster, u32),
) {
    for size in SIZES {
        let mut cluster = None;
        criterion.bench_with_input(BenchmarkId::new(name, size), &size, |bencher, size| {
            let cluster = cluster.get_or_insert_with(|| make(*size));
            bencher.iter(|| act(cluster, *size));
        });
    }
}

fn run_one(cluster: &mut Cluster, nodes: u32) {
    cluster.submit(0, nodes, 10);
    cluster.conclude();
    cluster.end_oldest();
    cluster.conclude();
}

fn hot_paths(criterion: &mut Criterion) {
    measure(
        criterion,
        "one node's job, from submission to end",
        Cluster::idle,
        |cluster, _| run_one(cluster, 1),
    );
    measure(
        criterion,
        "a job on all nodes, from submission to end",
        Cluster::idle,
        run_one,
    );
    measure(
        criterion,
        "a submission to a full queue",
        Cluster::busy,
        |cluster, _| {
            cluster.submit_mixed();
            cluster.conclude();
        },
    );
    measure(
        criterion,
        "a job's end, under backfill",
        Cluster::busy,
        |cluster, _| {
            cluster.submit_mixed();
            cluster.end_oldest();
            cluster.conclude();
        },
    );
}

criterion_group!(name = benches; config = Criterion::default().sample_size(10); targets = hot_paths);
criterion_main!(benches);
