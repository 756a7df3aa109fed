//! The cluster's slurm.conf: one of many for each seed, and the edits that its administrator makes
//! to it.

use std::sync::Arc;

use fastrand::Rng;
use slalom_config::{Config, Strategy};

const ALWAYS: &str = "\
ClusterName=faults
SlurmctldHost=head
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SlurmdTimeout=60
ReturnToService=1
DependencyParameters=kill_invalid_depend
Licenses=solver:1
NodeName=n[1-3] CPUs=4 RealMemory=1000
PartitionName=main Nodes=ALL Default=YES
";

const PREEMPTION: &str = "\
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PartitionName=urgent Nodes=ALL PriorityTier=9 PreemptMode=OFF
PartitionName=patient Nodes=ALL PreemptMode=SUSPEND
PartitionName=graceful Nodes=ALL GraceTime=20
";

/// Optional lines, each with the chance, in fifths, that a seed has it.
const VARIATIONS: &[(&str, u8)] = &[
    ("MinJobAge=5\n", 2),
    ("Prolog=/hook\n", 2),
    ("Epilog=/hook\n", 2),
    ("PrologFlags=Alloc\n", 2),
    ("PrologSlurmctld=/hook\nEpilogSlurmctld=/hook\n", 2),
    (PREEMPTION, 2),
    ("PartitionName=shared Nodes=ALL OverSubscribe=FORCE:2\n", 3),
    ("AccountingStorageEnforce=associations,limits\n", 3),
];

/// The administrator's edits. Each replaces one text with another. The first changes nothing.
pub const EDITS: &[(&str, &str)] = &[
    ("", ""),
    ("n[1-3]", "n[1,3]"),
    ("Licenses=solver:1", ""),
    ("FORCE:2", "NO"),
    ("PriorityTier=9", "PriorityTier=1"),
    ("Default=YES", "Default=YES State=DOWN"),
];

pub struct SlurmConf {
    text: String,
    strategy: Strategy,
    /// The configuration before any edit.
    pub original: Arc<Config>,
}

impl SlurmConf {
    pub fn choose(random: &mut Rng) -> Self {
        let mut text = ALWAYS.to_owned();
        for (lines, fifths) in VARIATIONS {
            if random.u8(..5) < *fifths {
                text += lines;
            }
        }
        let strategy = if random.bool() {
            Strategy::Slurm
        } else {
            random.choice(Strategy::ALL).unwrap()
        };
        Self {
            original: parse(&text, strategy),
            text,
            strategy,
        }
    }

    pub fn edited(&self, (old, new): (&str, &str)) -> Arc<Config> {
        parse(&self.text.replace(old, new), self.strategy)
    }
}

fn parse(text: &str, strategy: Strategy) -> Arc<Config> {
    let mut config =
        Config::from_files("/faults".as_ref(), &[("slurm.conf".into(), text.into())]).unwrap();
    config.policy.strategy = strategy;
    config.policy.new_user_account = Some("users".to_owned());
    Arc::new(config)
}
