//! What may happen in a random run, and how each event is played on the bench.

use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use slalom_model::accounting::{CPU, Limit, NO_RESOURCE, NODE, Setting, Subject};
use slalom_model::{
    ExitStatus, JobAction, JobChange, JobFilter, JobId, NodeTransition, ResourceChange, StepSpec,
    TimeLimit,
};
use slalom_scheduler::Caller;

use super::sites::{REVISIONS, Revision, Site};
use super::{live, running};
use crate::accounts::{account, member, qos};
use crate::bench::*;

const OPTIONS: &[&str] = &[
    "nodes=2",
    "tasks=5",
    "cpus=3",
    "mem=9G",
    "gpus=1",
    "gres=gpu:2",
    "exclusive",
    "licenses=solver",
    "time=3",
    "array=1-4%2",
    "array=1-5",
    "after=afterany:1",
    "after=aftercorr:2",
    "after=singleton",
    "no-requeue",
    "no-kill",
    "begin=2",
    "nice=3",
    "on=n2",
    "qos=high",
];

/// On a cluster with preemption, oversubscription and reservations, each job has one of these as
/// well.
const DESTINATIONS: &[&str] = &[
    "partition=urgent cpus=4",
    "partition=urgent",
    "partition=urgent nodes=2 exclusive",
    "partition=cancel cpus=4",
    "partition=requeue cpus=4",
    "partition=suspend exclusive",
    "partition=suspend cpus=4",
    "partition=suspend nodes=3 cpus=8 time=9",
    "partition=main cpus=4 oversubscribe",
    "partition=main,urgent",
    "reservation=r0",
    "reservation=r1 partition=suspend",
];

const RESERVATIONS: &[&str] = &[
    "minutes=4 nodes=n1 IGNORE_JOBS",
    "minutes=9 count=2 MAGNETIC",
    "minutes=5 start=5 nodes=ALL MAINT IGNORE_JOBS",
    "minutes=6 nodes=n[2-3] cores=3,5 purge=2",
    "minutes=5 licenses=solver ANY_NODES",
    "minutes=3 start=2 nodes=n2 FLEX OVERLAP",
];

/// The limits that runs set and lift: whose each is, its kind, and its resource.
pub fn limits() -> [(Subject, Limit, &'static str); 7] {
    [
        (account("science"), Limit::GrpTres, CPU),
        (account("lab"), Limit::GrpTres, NODE),
        (account("lab"), Limit::MaxJobs, NO_RESOURCE),
        (member("lab", 2), Limit::GrpTres, CPU),
        (member("lab", 2), Limit::MaxSubmit, NO_RESOURCE),
        (qos("high"), Limit::MaxTres, CPU),
        (qos("high"), Limit::MaxTresPerUser, CPU),
    ]
}

#[derive(Clone, Debug)]
pub enum Event {
    /// The user's uid, one of [`DESTINATIONS`], and the options of each component.
    Submit(u32, &'static str, Vec<String>),
    /// On any job in memory, ended ones too.
    Act(Index, Scope, JobAction),
    Step(Index),
    Exit(Index, u8),
    Wait(i64),
    Connect(usize),
    Disconnect(usize),
    Reboot(usize),
    Node(usize, NodeTransition),
    Reserve(usize, &'static str),
    /// One of [`limits`], and its new value.
    Limit(usize, Option<u64>),
    Reconfigure(Revision),
    Restart,
}

/// How much of an array an action names.
#[derive(Clone, Copy, Debug)]
pub enum Scope {
    Record,
    /// The last of those in the record.
    OneTask,
    WholeArray,
}

fn changes() -> Vec<JobChange> {
    vec![
        JobChange::ArrayThrottle(None),
        JobChange::ArrayThrottle(Some(1)),
        JobChange::ArrayThrottle(Some(3)),
        JobChange::TimeLimit(TimeLimit::Minutes(2)),
        JobChange::TimeLimitBy(5),
        JobChange::Priority(0),
        JobChange::Priority(7),
        JobChange::Nice(2),
        JobChange::Name("renamed".into()),
        JobChange::Begin(at_minute(0)),
        JobChange::Dependency("singleton".parse().unwrap()),
        JobChange::Dependency(Default::default()),
        JobChange::Partitions(vec!["main".into()]),
        JobChange::Partitions(vec!["suspend".into()]),
        JobChange::Qos(Some("high".into())),
        JobChange::Reservation(Some("r0".into())),
        JobChange::Resources(ResourceChange::CpusPerTask(2)),
        JobChange::Resources(ResourceChange::Nodes(slalom_model::NodeRange {
            min: 1,
            max: 1,
        })),
    ]
}

fn action() -> impl Strategy<Value = JobAction> {
    let plain = vec![
        JobAction::Cancel,
        JobAction::Hold { as_user: true },
        JobAction::Release,
        JobAction::Requeue {
            hold: false,
            special_exit: false,
        },
        JobAction::Suspend,
        JobAction::Resume,
    ];
    prop_oneof![
        select(plain),
        select(changes()).prop_map(|change| JobAction::update([change]))
    ]
}

fn submission() -> impl Strategy<Value = Event> {
    let component = |most| subsequence(OPTIONS, 0..=most).prop_map(|options| options.join(" "));
    let components = prop_oneof![
        2 => Just(vec![String::new()]),
        4 => prop::collection::vec(component(3), 1),
        1 => prop::collection::vec(component(2), 2..4),
    ];
    (1..=2_u32, select(DESTINATIONS), components)
        .prop_map(|(uid, destination, components)| Event::Submit(uid, destination, components))
}

pub fn event() -> impl Strategy<Value = Event> {
    let scope = select(vec![Scope::Record, Scope::OneTask, Scope::WholeArray]);
    let transition = select(vec![
        NodeTransition::Down,
        NodeTransition::Drain,
        NodeTransition::Resume,
    ]);
    prop_oneof![
        16 => submission(),
        10 => (any::<Index>(), scope, action()).prop_map(|(job, scope, action)| Event::Act(job, scope, action)),
        2 => any::<Index>().prop_map(Event::Step),
        6 => (any::<Index>(), 0..2_u8).prop_map(|(step, code)| Event::Exit(step, code)),
        2 => (1..400_i64).prop_map(Event::Wait),
        5 => (0..3_usize).prop_map(Event::Connect),
        1 => (0..3_usize).prop_map(Event::Disconnect),
        1 => (0..3_usize).prop_map(Event::Reboot),
        1 => (0..3_usize, transition).prop_map(|(node, transition)| Event::Node(node, transition)),
        2 => (0..2_usize, select(RESERVATIONS)).prop_map(|(number, words)| Event::Reserve(number, words)),
        3 => (0..limits().len(), prop::option::weighted(0.8, 1..12_u64)).prop_map(|(which, value)| Event::Limit(which, value)),
        1 => select(REVISIONS).prop_map(Event::Reconfigure),
        1 => Just(Event::Restart),
    ]
}

/// Gives the job, if one was accepted. A request may well be refused.
pub fn apply(cluster: &mut Bench, site: Site, event: Event) -> Option<JobId> {
    let name = |node: usize| format!("n{}", node + 1);
    match event {
        Event::Submit(uid, destination, components) => {
            let destination = if site.has_all_features {
                destination
            } else {
                ""
            };
            let components = Vec::from_iter(
                components
                    .iter()
                    .map(|options| format!("{destination} {options}")),
            );
            return cluster
                .try_submit_as(&Caller { uid, ..ANN }, &components.join(" : "))
                .ok();
        }
        Event::Act(job, scope, action) => act(cluster, job, scope, action),
        Event::Step(job) => {
            let jobs = live(cluster);
            if !jobs.is_empty() {
                let _ = cluster.step(job.get(&jobs).id, StepSpec::default());
            }
        }
        Event::Exit(step, code) => {
            let steps = running(cluster);
            if !steps.is_empty() {
                let (node, key) = step.get(&steps);
                cluster.exit_on(node, *key, ExitStatus::code(code));
                cluster.conclude();
            }
        }
        Event::Wait(seconds) => cluster.wait_seconds(seconds),
        Event::Connect(node) => cluster.connect(&name(node)),
        Event::Disconnect(node) => cluster.disconnect(&name(node)),
        Event::Reboot(node) => cluster.reboot(&name(node)),
        Event::Node(node, transition) => drop(cluster.set_node(&name(node), transition)),
        Event::Reserve(..) if !site.has_all_features => {}
        Event::Reserve(number, words) => drop(cluster.reserve(&format!("r{number}"), words)),
        Event::Limit(which, value) => {
            let (subject, limit, resource) = limits()[which].clone();
            cluster.set(
                subject,
                [Setting::Limit(limit, vec![(resource.into(), value)])],
            );
        }
        Event::Reconfigure(revision) => cluster.reconfigure(site.setup(revision)),
        Event::Restart => cluster.restart(),
    }
    None
}

fn act(cluster: &mut Bench, job: Index, scope: Scope, action: JobAction) {
    let jobs = cluster.snapshot.select(&JobFilter::default()).0;
    if jobs.is_empty() {
        return;
    }
    let job = job.get(&jobs);
    let name = match (scope, job.folded_tasks().and_then(|tasks| tasks.last())) {
        (Scope::WholeArray, _) => job.array_or_own_id().min(job.leader()).to_string(),
        (Scope::OneTask, Some(task)) => format!("{}_{task}", job.array_or_own_id()),
        (Scope::OneTask | Scope::Record, _) => job.label(),
    };
    let _ = cluster.act(&ADMIN, name, action);
}
