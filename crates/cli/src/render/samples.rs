//! Jobs and a cluster for tests, and the facts recorded from Slurm that they are held against.

use serde_json::Value;
use slalom_model::*;
use slalom_wire::{About, Cluster};

use super::job::Scene;
use super::time::Clock;
use crate::options::Table;

pub const NOW: Timestamp = Timestamp::from_seconds(4_076_283_967);

pub fn about() -> About {
    About { cluster_name: "kit".into(), tracked_resources: vec!["gres/gpu".into()], ..About::default() }
}

pub fn scene() -> Scene {
    Scene { clock: Clock::fixed(NOW, ""), task_list_bytes: 64, ..Scene::new(about()) }
}

pub fn pending(id: u32, name: &str) -> Job {
    let spec = JobSpec {
        name: name.into(),
        kind: JobKind::Batch(Batch::default()),
        partitions: vec!["debug".into()],
        work_dir: "/work".into(),
        ..JobSpec::default()
    };
    Job {
        id: JobId(id),
        attempt: 0,
        array: None,
        owner: Owner { uid: 1000, gid: 100, user: "ann".into(), group: "users".into() }.into(),
        spec: spec.into(),
        state: JobState::Pending { reason: PendingReason::Resources, expected_start: None },
        submitted_at: NOW.plus_seconds(-100),
        eligible_at: Some(NOW.plus_seconds(-100)),
        time_limit: TimeLimit::Minutes(10),
        requested: Totals { nodes: 1, cpus: 1, tasks: 1, memory: Megabytes(100), ..Totals::default() },
        hold: None,
        awaited: Awaited::default(),
        retry_key: None,
        components: None,
        standing: Default::default(),
    }
}

pub fn array(id: u32, family: u32, tasks: ArrayTasks) -> Job {
    let part = ArrayPart { id: JobId(family), tasks, throttle: None, count: 9, min: 1, max: 9, step: 1 };
    Job { array: Some(part), ..pending(id, "sweep") }
}

/// It has had one CPU on each of these nodes for 90 seconds.
pub fn running(job: Job, nodes: &[&str]) -> Job {
    let share = |node: &&str| NodeShare {
        node: node.to_string(),
        cpus: IndexSet::below(1),
        memory: Megabytes(100),
        gres: Vec::new(),
        tasks: 1,
        switches: None,
    };
    let allocation =
        Allocation { partition: "debug".into(), nodes: nodes.iter().map(share).collect(), licenses: Vec::new() };
    let run = Run {
        allocation: allocation.into(),
        started_at: NOW.plus_seconds(-90),
        suspended_since: None,
        suspended_seconds: 0,
        preemption: None,
        reservation_ends_at: None,
        jobs_per_cpu: 1,
        has_lent_cpus: false,
        steps_started: 0,
        broadcasts_started: 0,
        has_started_interactive_step: false,
        notice: None,
        derived_exit: ExitStatus::default(),
        warned: false,
        mailed_percent: 0,
        preparation: None,
    };
    Job { state: JobState::Running { run }, ..job }
}

/// Idle nodes n1 to n4, with two GPUs on each of the last two, in partitions debug (all) and gpu (those two).
pub fn cluster() -> Cluster {
    let node = |number: u32| {
        let gpus = GresShare { name: GPU.into(), kind: Some("a100".into()), count: 2, devices: IndexSet::below(2) };
        let hardware = Hardware {
            cpus: 8,
            boards: 1,
            sockets: 2,
            cores_per_socket: 4,
            threads_per_core: 1,
            memory: Megabytes(16000),
            gres: Vec::from_iter((number > 2).then_some(gpus)),
            ..Hardware::default()
        };
        let features = vec!["amd".into(), "ib".into()];
        Shared::new(Node {
            spec: NodeSpec { name: format!("n{number}"), hardware, features, ..NodeSpec::default() }.into(),
            service: Shared::default(),
            link: Link::Up,
            host: Shared::default(),
            used: Capacity::default(),
            jobs: 0,
            completing: 0,
            last_busy_at: NOW,
            reservation: None,
        })
    };
    let partition = |name, nodes| {
        let nodes = hostlist::expand(nodes).unwrap();
        Shared::new(Partition { nodes, is_default: name == "debug", ..Partition::named(name) })
    };
    let partitions = vec![partition("debug", "n[1-4]"), partition("gpu", "n4,n3")];
    Cluster { nodes: (1..=4).map(node).collect(), partitions, about: about(), ..Cluster::default() }
}

fn recorded(file: &str) -> String {
    std::fs::read_to_string(format!("{}/../../tests/data/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The rest of each row that begins with the command's name.
fn recorded_rows(file: &str, command: &str) -> Vec<String> {
    let text = recorded(file);
    let rows: Vec<_> = text.lines().filter_map(|row| row.strip_prefix(command)?.strip_prefix('\t')).collect();
    assert!(!rows.is_empty());
    rows.into_iter().map(String::from).collect()
}

pub fn recorded_fields(command: &str) -> Vec<String> {
    recorded_rows("fields.tsv", command)
}

pub fn assert_has_every_option<T>(command: &str, table: &Table<T>) {
    for row in recorded_rows("options.tsv", command) {
        let cells: Vec<_> = row.split('\t').collect();
        let own = table.rows.iter().find(|own| own.long == cells[0]);
        assert_eq!(own.map(|own| own.short), Some(cells[1].chars().next()), "--{}", cells[0]);
    }
}

pub fn recorded_json(file: &str) -> Value {
    serde_json::from_str(&recorded(&format!("json/{file}.json"))).unwrap()
}

/// The same keys in the same order, with values of the same types, all the way down.
pub fn assert_same_shape(ours: &Value, slurms: &Value, path: &str) {
    match (ours, slurms) {
        (Value::Object(ours), Value::Object(slurms)) => {
            assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(slurms.keys()), "{path}");
            ours.iter().for_each(|(key, value)| assert_same_shape(value, &slurms[key], &format!("{path}.{key}")));
        }
        (Value::Array(ours), Value::Array(slurms)) => {
            ours.iter().zip(slurms).for_each(|(ours, slurms)| assert_same_shape(ours, slurms, &format!("{path}[]")));
        }
        _ => assert_eq!(std::mem::discriminant(ours), std::mem::discriminant(slurms), "{path}"),
    }
}
