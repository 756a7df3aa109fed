//! What the keys of slurm.conf set, show and report.

use std::path::Path;

use slalom_config::{AllocationUnit, Config, Status, keys};
use slalom_model::{Megabytes, MemoryRequest, TimeLimit};

use crate::{load, load_with};

fn shown(config: &Config, key: &str) -> Option<String> {
    config
        .shown()
        .into_iter()
        .find(|(name, _)| name == key)
        .map(|(_, value)| value)
}

#[test]
fn values_are_shown_in_slurms_spelling() {
    let config = load(
        "killwait = 5\nSelectTypeParameters=CR_Core_Memory\nDefMemPerCPU=100 Licenses=solver:2\nSlurmdDebug=5\n\
         SlurmctldHost=spare(192.0.2.2)\nAccountingStorageType=accounting_storage/none\nTreeWidth=8\n\
         PreemptMode=suspend,gang PreemptType=preempt/qos SchedulerTimeSlice=5",
    );
    for (key, value) in [
        ("KillWait", "5 sec"),
        ("MinJobAge", "300 sec"),
        ("JobRequeue", "1"),
        ("SelectTypeParameters", "CR_CORE_MEMORY"),
        ("SelectType", "select/cons_tres"),
        ("SchedulerType", "sched/backfill"),
        ("AccountingStorageType", "accounting_storage/slurmdbd"),
        ("DefMemPerCPU", "100"),
        ("MaxMemPerNode", "UNLIMITED"),
        ("Licenses", "solver:2"),
        ("SlurmUser", "root(0)"),
        ("SlurmdDebug", "debug"),
        ("SlurmctldHost[1]", "spare(192.0.2.2)"),
        ("TreeWidth", "8"),
        ("PreemptMode", "GANG,SUSPEND"),
        ("SchedulerTimeSlice", "30 sec"),
    ] {
        assert_eq!(shown(&config, key).as_deref(), Some(value), "{key}");
    }
    assert_eq!(shown(&config, "DefMemPerNode"), None);
}

#[test]
fn time_slicing_and_a_mode_without_a_type_draw_warnings() {
    assert_eq!(
        load("PreemptType=preempt/qos\nPreemptMode=SUSPEND,GANG").warnings(),
        [""; 0]
    );
    assert!(load("PreemptMode=GANG").warnings()[0].contains("PreemptMode=GANG"));
    assert!(load("PreemptMode=CANCEL").warnings()[0].contains("PreemptType"));
}

#[test]
fn switches_form_a_tree_in_whatever_order_they_are_written() {
    let load = |lines| {
        load_with(
            "TopologyPlugin=topology/tree\nNodeName=n[1-10]",
            &[("topology.conf", lines)],
        )
    };
    let config = load(
        "SwitchName=top Switches=s[1-2]\nswitchname=s1 nodes=n[2,10]\nSwitchName=s2 Nodes=n1,gone",
    )
    .unwrap();
    let top = &config.policy.switches[0];
    assert_eq!(
        (top.level, top.nodes.join(",")),
        (1, "n1,n2,n10".to_owned())
    );
    assert!(config.warnings()[0].contains("gone"));
    for (lines, cause) in [
        ("SwitchName=a Switches=b\nSwitchName=b Switches=a", "loop"),
        ("SwitchName=a Switches=b", "no switch"),
        ("SwitchName=a Nodes=n1\nSwitchName=a Nodes=n2", "twice"),
        ("SwitchName=a", "either Nodes or Switches"),
    ] {
        assert!(load(lines).unwrap_err().hint().contains(cause), "{lines}");
    }
}

#[test]
fn passwords_are_never_shown() {
    let config = load("AccountingStoragePass=hunter2\nJobCompPass=hunter2");
    assert!(!format!("{:?}{:?}", config.shown(), config.warnings()).contains("hunter2"));
}

#[test]
fn whole_nodes_are_given_out_under_select_linear_in_either_order() {
    for text in [
        "SelectType=linear\nSelectTypeParameters=CR_Memory",
        "SelectTypeParameters=CR_Memory\nSelectType=linear",
    ] {
        let policy = load(text).policy;
        assert_eq!(
            (policy.allocation_unit, policy.memory_is_consumable),
            (AllocationUnit::Node, true)
        );
    }
    assert!(
        !load("SelectTypeParameters=CR_CPU")
            .policy
            .memory_is_consumable
    );
}

#[test]
fn zero_means_what_it_means_to_slurm() {
    let config = load("OverTimeLimit=0\nDefMemPerCPU=200\nDefMemPerNode=0\nSrunPortRange=0-0");
    assert_eq!(config.policy.over_time_limit, TimeLimit::Minutes(0));
    assert_eq!(
        config.policy.default_memory,
        Some(MemoryRequest::PerCpu(Megabytes(200)))
    );
    assert_eq!(config.agent.srun_ports, None);
}

#[test]
fn memory_per_node_wins_over_memory_per_cpu() {
    assert_eq!(
        load("DefMemPerNode=7\nDefMemPerCPU=5")
            .policy
            .default_memory,
        Some(MemoryRequest::PerNode(Megabytes(7)))
    );
}

#[test]
fn each_word_of_a_list_has_its_own_status() {
    let config = load(
        "SchedulerParameters=bf_interval=1,\\\n   kill_invalid_depend,max_script_size=1k,pack_serial_at_end",
    );
    assert_eq!(
        (
            config.policy.kill_invalid_dependency,
            config.policy.max_script_bytes
        ),
        (true, 1024)
    );
    let warning = "slurm.conf:3: unsupported: SchedulerParameters=pack_serial_at_end: the scheduler has no such option";
    assert_eq!(config.warnings(), [warning]);
}

#[test]
fn an_unsupported_key_draws_a_warning_only_if_it_asks_for_something() {
    assert_eq!(
        load("PreemptMode=off\nAcctGatherNodeFreq=0\nMpiDefault=none\nJobCompType=jobcomp/none\nUsePAM=0").warnings(),
        [""; 0]
    );
    assert_eq!(
        load("ResvProlog=/opt/none\nAcctGatherNodeFreq=5")
            .warnings()
            .len(),
        2
    );
}

#[test]
fn the_last_of_two_values_wins_with_a_warning() {
    let config = load("KillWait=1\nKillWait=2");
    assert_eq!(config.agent.kill_wait_seconds, 2);
    assert_eq!(
        config.warnings(),
        ["slurm.conf:3: doubtful: KillWait: it is given again at slurm.conf:4, which wins"]
    );
}

#[test]
fn comments_end_lines_unless_escaped_or_quoted() {
    assert_eq!(
        load(r"RebootProgram=a\#b#c").agent.reboot_program.unwrap(),
        "a#b"
    );
    assert_eq!(
        load(r##"RebootProgram="a #b" #"c"##)
            .agent
            .reboot_program
            .unwrap(),
        "a #b"
    );
}

#[test]
fn the_old_controller_keys_name_a_primary_and_a_backup() {
    let text = "ClusterName=Old\nBackupAddr=10.0.0.2\nBackupController=b\nControlAddr=10.0.0.1\nControlMachine=a";
    let config = Config::from_files(Path::new("/"), &[("slurm.conf".into(), text.into())]).unwrap();
    let hosts: Vec<_> = config
        .controllers
        .iter()
        .map(|host| (&*host.name, &*host.address))
        .collect();
    assert_eq!(
        (&*config.cluster_name, hosts),
        ("old", vec![("a", "10.0.0.1"), ("b", "10.0.0.2")])
    );
}

#[test]
fn an_agents_paths_name_its_node() {
    let config = load(
        "SlurmdSpoolDir=spool/%n\nSlurmdLogFile=/log/%h.%n\nPropagateResourceLimitsExcept=rlimit_as,MEMLOCK",
    );
    let agent = config.agent.for_node("n1", "box");
    assert_eq!(
        (agent.spool_dir, agent.files.log_file),
        ("/etc/test/spool/n1".into(), Some("/log/box.n1".into()))
    );
    assert_eq!(
        agent.propagated_limits,
        [
            "CORE", "CPU", "DATA", "FSIZE", "NOFILE", "NPROC", "RSS", "STACK"
        ]
    );
}

#[test]
fn slalom_conf_holds_slaloms_own_keys() {
    let config = load_with("", &[("slalom.conf", "adminhosts=login[1-2]")]).unwrap();
    assert_eq!(config.admin_hosts, ["login1", "login2"]);
}

#[test]
fn every_key_is_listed_once_and_says_why_if_it_is_not_honoured() {
    let mut seen = std::collections::HashSet::new();
    for key in keys() {
        assert!(
            seen.insert((key.place, key.name.to_lowercase())),
            "{} is listed twice",
            key.name
        );
        assert_eq!(
            key.note.is_empty(),
            key.status == Status::Honoured,
            "{}",
            key.name
        );
    }
}
