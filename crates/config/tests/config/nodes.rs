//! Nodes, their devices, and the partitions that hold them.

use slalom_model::{Oversubscribe, Partition, TimeLimit};

use crate::{load, load_with};

#[test]
fn missing_counts_are_inferred_and_impossible_ones_corrected() {
    for (counts, cpus, sockets, is_doubtful) in [
        ("", 1, 1, false),
        ("CPUs=12", 12, 12, false),
        ("CPUs=16 CoresPerSocket=4 ThreadsPerCore=2", 16, 2, false),
        ("CPUs=8 CoresPerSocket=8 ThreadsPerCore=2", 8, 1, false),
        ("Boards=2 SocketsPerBoard=2 CoresPerSocket=3", 12, 4, false),
        ("CPUs=8 Procs=4", 8, 8, false),
        (
            "CPUs=10 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2",
            16,
            2,
            true,
        ),
    ] {
        let config = load(&format!("NodeName=n {counts}"));
        let hardware = &config.nodes[0].hardware;
        assert_eq!(hardware.cpus, cpus, "{counts}");
        assert_eq!(hardware.sockets, sockets, "{counts}");
        assert_eq!(!config.warnings().is_empty(), is_doubtful, "{counts}");
    }
}

#[test]
fn specialized_cores_are_whole_and_come_from_each_socket_in_turn() {
    for (settings, keys, specialized) in [
        ("", "CoreSpecCount=0", ""),
        ("", "CoreSpecCount=1", "14-15"),
        ("", "CoreSpecCount=3", "6-7,12-15"),
        ("", "CPUs=8 CoreSpecCount=3", "3,6-7"),
        (
            "SchedulerParameters=spec_cores_first",
            "CoreSpecCount=3",
            "0-3,8-9",
        ),
        ("", "CpuSpecList=0,5", "0-1,4-5"),
    ] {
        let shape = "Sockets=2 CoresPerSocket=4 ThreadsPerCore=2";
        let config = load(&format!("NodeName=n {shape} {keys}\n{settings}"));
        let hardware = &config.nodes[0].hardware;
        assert_eq!(hardware.specialized_cpus.to_string(), specialized, "{keys}");
    }
}

#[test]
fn default_lines_add_up_and_reach_only_the_lines_below() {
    let config = load(
        "NodeName=a\nNodeName=DEFAULT RealMemory=100 Feature=x\nNodeName=default CPUs=4\n\
         NodeName=b\nNodeName=c Features=\"\"",
    );
    let facts: Vec<_> = config
        .nodes
        .iter()
        .map(|node| {
            (
                node.hardware.cpus,
                node.memory_is_detected,
                node.features.len(),
            )
        })
        .collect();
    assert_eq!(facts, [(1, true, 0), (4, false, 1), (4, false, 0)]);
}

#[test]
fn addresses_and_ports_pair_up_with_names() {
    let config = load(
        "NodeName=n[10,9] NodeHostname=box.example.org NodeAddr=10.0.0.[1-2] Port=7001-7002\nNodeName=other",
    );
    let node = config.node("n9").unwrap();
    assert_eq!(
        (&*node.host, &*node.address, node.port),
        ("box.example.org", "10.0.0.2", 7002)
    );
    assert_eq!(config.node_on_host("BOX"), Some(node));
    assert_eq!(config.node_on_host("other.example.org").unwrap().port, 6818);
    assert_eq!(config.node_on_host("stranger"), None);
}

#[test]
fn nodes_can_start_out_of_service() {
    let config = load(
        "DownNodes=n2 State=DRAIN Reason=\"bad fan\"\nNodeName=n[1-2]\nNodeName=n3 State=future",
    );
    assert_eq!(
        config
            .nodes
            .iter()
            .map(|node| node.initial.takes_jobs())
            .collect::<Vec<_>>(),
        [true, false, false]
    );
    assert_eq!(
        config.nodes[1].initial.reason.as_ref().unwrap().text,
        "bad fan"
    );
}

#[test]
fn gres_conf_says_which_device_is_of_which_type() {
    let devices = |gres: &str, gres_conf: &str| {
        let config = load_with(
            &format!("NodeName=n Gres={gres}"),
            &[("gres.conf", gres_conf)],
        )
        .unwrap();
        config.nodes[0]
            .hardware
            .gres
            .iter()
            .map(|share| share.devices.to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(devices("gpu:a:2,gpu:b:1,scratch:10G", ""), ["0-1", "2", ""]);
    assert_eq!(
        devices(
            "gpu:a:2,gpu:b:1",
            "Name=gpu Type=b File=/dev/x\nName=gpu Type=a File=/dev/y[0-1]"
        ),
        ["1-2", "0"]
    );
    assert_eq!(
        devices("gpu:2", "NodeName=n Name=gpu Type=a File=/dev/nvidia[1,3]"),
        ["1,3"]
    );
    assert_eq!(
        devices("gpu:1", "NodeName=m Name=gpu File=/dev/nvidia3"),
        ["0"]
    );
}

#[test]
fn gres_conf_gives_each_gpu_its_cores_parts_and_variables() {
    let gres_conf = "AutoDetect=nvml\nNodeName=m AutoDetect=off\n\
        Name=gpu File=/dev/nvidia0 Cores=0-3,8-11 Flags=nvidia_gpu_env\n\
        Name=gpu MultipleFiles=/dev/a,/dev/b Cores=4-7\n\
        NodeName=m Name=shard File=/dev/nvidia0 Count=4\nNodeName=m Name=shard MultipleFiles=/dev/a,/dev/b Count=1";
    let config = load_with(
        "NodeName=m,n CPUs=8 Gres=gpu:2,shard:5",
        &[("gres.conf", gres_conf)],
    )
    .unwrap();
    let show = |gpu: &slalom_model::Device| {
        format!(
            "{} {} {} {:?}",
            gpu.files.len(),
            gpu.cores,
            gpu.parts,
            gpu.variables
        )
    };
    let gpus = |node: usize| {
        config.nodes[node]
            .hardware
            .gpus()
            .map(show)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        gpus(0),
        [
            "1 0-3 0-3 Some([\"CUDA_VISIBLE_DEVICES\"])",
            "2 4-7 4 Some([\"CUDA_VISIBLE_DEVICES\"])"
        ]
    );
    assert_eq!(gpus(1)[1], "2 4-7 3-4 Some([\"CUDA_VISIBLE_DEVICES\"])");
    assert_eq!(
        config
            .nodes
            .iter()
            .map(|node| node.gpus_are_detected)
            .collect::<Vec<_>>(),
        [false, true]
    );
}

#[test]
fn defaults_for_binding_come_from_the_node_the_partition_and_the_plugin() {
    use slalom_model::BindUnit::{Cores, Domains, Sockets, Threads};
    let config = load(
        "TaskPlugin=affinity\nTaskPluginParam=sched,verbose,Cores,autobind=threads\nCpuFreqDef=OnDemand\n\
         NodeName=n CpuBind=ldom\nPartitionName=p Nodes=n CpuBind=Socket",
    );
    let binding = &config.agent.binding;
    let units = [
        binding.unit,
        binding.autobind,
        config.nodes[0].cpu_bind,
        config.partitions[0].cpu_bind,
    ];
    assert_eq!(units, [Cores, Threads, Domains, Sockets].map(Some));
    assert!(binding.is_on && binding.is_verbose);
    assert_eq!(binding.governor.as_deref(), Some("ondemand"));
}

#[test]
fn partitions_take_nodes_by_name_set_or_all() {
    let config = load(
        "PartitionName=sets Nodes=n10,fast,n2\nPartitionName=all Nodes=ALL\nPartitionName=none Nodes=\"\"\n\
         NodeSet=fast Feature=ib\nNodeName=n[2-3] Feature=ib\nNodeName=n[10,1]",
    );
    let nodes: Vec<String> = config
        .partitions
        .iter()
        .map(|partition| partition.nodes.join(" "))
        .collect();
    assert_eq!(nodes, ["n2 n3 n10", "n1 n2 n3 n10", ""]);
}

#[test]
fn the_later_of_two_default_partitions_is_the_default() {
    let config = load("PartitionName=a Default=YES\nPartitionName=b Default=yes");
    assert_eq!(
        config
            .partitions
            .iter()
            .map(|partition| partition.is_default)
            .collect::<Vec<_>>(),
        [false, true]
    );
}

#[test]
fn scontrol_changes_a_partition_with_the_keys_of_the_file() {
    let config = load("NodeName=n[1-4]");
    let mut partition = Partition::named("p");
    for (key, value) in [
        ("maxtime", "5"),
        ("OverSubscribe", "exclusive"),
        ("Nodes", "n[2-3]"),
        ("Nodes+", "n1"),
        ("Nodes-", "n3"),
    ] {
        config.change_partition(&mut partition, key, value).unwrap();
    }
    assert_eq!(
        (partition.max_time, partition.oversubscribe),
        (TimeLimit::Minutes(5), Oversubscribe::Exclusive)
    );
    assert_eq!(partition.nodes, ["n1", "n2"]);

    let before = partition.clone();
    for (key, value) in [
        ("Nodes", "n9"),
        ("MaxTime", "soon"),
        ("MaxTime+", "5"),
        ("PreemptMode", "GANG"),
        ("Colour", "red"),
    ] {
        assert!(
            config.change_partition(&mut partition, key, value).is_err(),
            "{key}={value}"
        );
    }
    assert_eq!(partition, before);
}

#[test]
fn flags_about_variables_carry_on_to_later_lines_of_the_same_type() {
    let gres_conf = "Name=gpu Type=a File=/dev/a0 Flags=amd_gpu_env,env_uuid\n\
        Name=gpu Type=a File=/dev/a1\nName=gpu Type=b File=/dev/b0\nName=gpu Type=c Flags=env_uuid";
    let slurm_conf = "NodeName=n Gres=gpu:a:2,gpu:b:1,gpu:c:1";
    let config = load_with(slurm_conf, &[("gres.conf", gres_conf)]).unwrap();
    let gpus = config.nodes[0].hardware.gpus();
    let flags = Vec::from_iter(gpus.map(|gpu| (gpu.variables.is_some(), gpu.is_named_by_uuid)));
    assert_eq!(
        flags,
        [(true, true), (true, true), (false, false), (false, true)]
    );
}
