//! The clusters that random runs are made on, and the ways in which their configuration changes.

use proptest::prelude::*;
use proptest::sample::select;
use slalom_config::{Enforcement, Strategy as Backfill};
use slalom_model::{Oversubscribe, PartitionState, Switch, hostlist};
use slalom_scheduler::Setup;

use crate::accounts::lab;
use crate::bench::*;

#[derive(Clone, Copy, Debug)]
pub struct Site {
    /// It has preemption, oversubscription and switches, and its runs make reservations.
    pub has_all_features: bool,
    pub has_limits: bool,
    pub has_hooks: bool,
    pub prolog_runs_at_allocation: bool,
    pub backfill: Backfill,
}

/// How slurm.conf differs from what it was at first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Revision {
    Unchanged,
    WithoutN2,
    WithoutLicenses,
    WithoutPreemption,
    WithoutSharing,
    MainIsDown,
}

pub const REVISIONS: &[Revision] = &[
    Revision::Unchanged,
    Revision::WithoutN2,
    Revision::WithoutLicenses,
    Revision::WithoutPreemption,
    Revision::WithoutSharing,
    Revision::MainIsDown,
];

pub fn site() -> impl Strategy<Value = Site> {
    let choices = (prop::bool::weighted(0.7), any::<[bool; 3]>());
    (choices, select(&Backfill::ALL[..])).prop_map(
        |((has_all_features, [has_limits, has_hooks, early]), backfill)| Site {
            has_all_features,
            has_limits,
            has_hooks,
            prolog_runs_at_allocation: early,
            backfill,
        },
    )
}

impl Site {
    /// Ann and Bob are in the account lab, and may use the QOS high.
    pub fn start(self) -> Bench {
        let mut cluster = lab(self.setup(Revision::Unchanged));
        cluster.add_qos("high", []);
        cluster
    }

    pub fn setup(self, revision: Revision) -> Setup {
        let mut setup = if self.has_all_features {
            crate::preemption::tiered(3)
        } else {
            cluster(3)
        };
        for node in setup.nodes.iter_mut().skip(1) {
            add_gpus(node, "a100", 2);
        }
        let policy = &mut setup.policy;
        policy.strategy = self.backfill;
        if self.has_limits {
            policy.enforce = Enforcement {
                associations: true,
                limits: true,
                qos: true,
                safe: false,
                wckeys: false,
            };
        }
        if self.has_hooks {
            policy.hooks.prolog = vec!["/hook".to_owned()];
            policy.hooks.epilog = vec!["/hook".to_owned()];
        }
        policy.hooks.at_allocation = self.prolog_runs_at_allocation;
        if self.has_all_features {
            for (name, level, nodes) in [("a", 0, "n[1,3]"), ("b", 0, "n2"), ("top", 1, "n[1-3]")] {
                policy.switches.push(Switch {
                    name: name.into(),
                    level,
                    nodes: hostlist::expand(nodes).unwrap(),
                    ..Switch::default()
                });
            }
            for partition in &mut setup.partitions {
                match partition.name.as_str() {
                    "main" => partition.oversubscribe = Oversubscribe::Yes(3),
                    "suspend" => partition.oversubscribe = Oversubscribe::Force(2),
                    "requeue" => partition.grace_seconds = 45,
                    _ => {}
                }
            }
        }
        revise(&mut setup, revision);
        setup
    }
}

fn revise(setup: &mut Setup, revision: Revision) {
    match revision {
        Revision::Unchanged => {}
        Revision::WithoutN2 => {
            setup.nodes.retain(|node| node.name != "n2");
            for partition in &mut setup.partitions {
                partition.nodes.retain(|name| name != "n2");
            }
        }
        Revision::WithoutLicenses => setup.policy.licenses.clear(),
        Revision::WithoutPreemption => setup.policy.preemption.basis = None,
        Revision::WithoutSharing => {
            for partition in &mut setup.partitions {
                partition.oversubscribe = Oversubscribe::No;
            }
        }
        Revision::MainIsDown => setup.partitions[0].state = PartitionState::Down,
    }
}
