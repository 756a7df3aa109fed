//! The cluster on which a trace is replayed: a plain machine, or a site's own with some changes.

use std::collections::BTreeSet;

use slalom_config::{AllocationUnit, Hooks, Policy};
use slalom_model::accounting::{AssociationKey, Edit, ROOT, Subject, Verb};
use slalom_model::{Hardware, NodeSpec, Partition, TimeLimit};
use slalom_scheduler::{Caller, Scheduler, Setup};

use crate::{Trace, TraceJob};

const PLAIN_MACHINE_NODE: &str = "machine";

/// One node of interchangeable CPUs, on which only a job's size and time limit matter. This is the
/// machine that papers on scheduling assume.
pub fn plain_machine(cpus: u32) -> Setup {
    let hardware = Hardware {
        cpus,
        boards: 1,
        sockets: 1,
        cores_per_socket: cpus,
        threads_per_core: 1,
        ..Hardware::default()
    };
    Setup {
        policy: Policy {
            allocation_unit: AllocationUnit::Cpu,
            memory_is_consumable: false,
            ..Policy::default()
        },
        nodes: vec![NodeSpec {
            name: PLAIN_MACHINE_NODE.into(),
            hardware,
            ..NodeSpec::default()
        }],
        partitions: vec![Partition {
            nodes: vec![PLAIN_MACHINE_NODE.into()],
            is_default: true,
            ..Partition::named("all")
        }],
        retry_seconds: 0,
    }
}

pub(super) fn is_plain_machine(setup: &Setup) -> bool {
    matches!(&setup.nodes[..], [only] if only.name == PLAIN_MACHINE_NODE)
}

/// Switches off whatever would run a program, keep ended jobs, or refuse one of the trace's.
pub(super) fn adapt_for_replay(setup: &mut Setup) {
    setup.retry_seconds = 0;
    let policy = &mut setup.policy;
    policy.first_job_id = 1;
    policy.max_job_count = u32::MAX;
    policy.min_job_age_seconds = 1;
    policy.believe_configured_hardware = true;
    policy.hooks = Hooks::default();
    // The replay itself ends each job at its time limit, and counts it as completed.
    policy.over_time_limit = TimeLimit::Unlimited;

    for partition in &mut setup.partitions {
        partition.over_time_limit = None;
        // The trace's jobs were admitted, but it does not say by which groups, QOS, hosts or
        // reservations.
        partition.allow_groups.clear();
        partition.allow_accounts.clear();
        partition.deny_accounts.clear();
        partition.allow_qos.clear();
        partition.deny_qos.clear();
        partition.submit_hosts.clear();
        partition.root_only = false;
        partition.needs_reservation = false;
    }
}

pub(super) fn account_of(job: &TraceJob) -> String {
    job.account.as_deref().unwrap_or(ROOT).to_lowercase()
}

/// Adds the trace's accounts, and the users in each, all with equal shares.
pub(super) fn add_accounts(scheduler: &mut Scheduler, trace: &Trace) {
    let mut accounts = BTreeSet::new();
    let mut users = BTreeSet::new();
    for job in &trace.jobs {
        let account = AssociationKey::of_account(&account_of(job));
        users.insert(AssociationKey {
            user: job.user.clone(),
            ..account.clone()
        });
        accounts.insert(account);
    }
    let existing = &scheduler.view().directory().associations;
    let mut edits = Vec::new();
    for key in accounts.iter().chain(&users) {
        if !existing.contains_key(key) {
            edits.push(Edit {
                verb: Verb::Add,
                subject: Subject::of(key),
                settings: Vec::new(),
            });
        }
    }
    let root = Caller {
        uid: 0,
        gid: 0,
        is_admin: true,
        rights: None,
    };
    // If one name is unusable, nothing is added. A cluster that enforces associations then refuses
    // the jobs, and they are counted as skipped.
    let _ = scheduler.edit_directory(&root, &edits, false);
}
