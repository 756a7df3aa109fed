//! Binding and GPUs through real processes. NVIDIA's library is stood in for by nvml.c.

use crate::gpus::{WITH_NVML, build_nvml, uuid};
use crate::harness::Cluster;

const PRINT_CPUS: &str = "grep Cpus_allowed_list /proc/self/status | cut -f2";

/// What `text` expands to in a batch script that is submitted with these options.
fn echo_in_job(cluster: &Cluster, options: &str, text: &str) -> String {
    cluster.output(&format!(
        "{WITH_NVML} sbatch -Q --wait -o out {options} --wrap 'echo \"{text}\"' && cat out"
    ))
}

#[test]
fn a_personal_job_is_pinned_only_if_it_says_how_many_cpus_it_wants() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    let all = cluster.output("nproc");
    assert_eq!(
        [
            echo_in_job(&cluster, "", "$(nproc)"),
            echo_in_job(&cluster, "-c1", "$(nproc)")
        ],
        [&all, "1"]
    );
    assert_eq!(
        [
            cluster.output("srun -Q nproc"),
            cluster.output("srun -Q --cpu-bind=threads nproc")
        ],
        [&all, "1"]
    );
}

#[test]
fn without_task_affinity_a_binding_draws_a_hint_and_nothing_else() {
    let cluster = Cluster::start();
    let ran = cluster.run(&format!("srun -Q --cpu-bind=cores sh -c '{PRINT_CPUS}'"));
    assert_eq!(ran.stdout.trim(), cluster.output(PRINT_CPUS));
    assert!(
        ran.stderr.contains("hint: --cpu-bind has no effect"),
        "{ran:?}"
    );
}

#[test]
fn a_tasks_own_binding_is_not_passed_on_as_a_request() {
    let cluster = Cluster::with_settings("TaskPlugin=task/affinity");
    let inner = "sbatch -Q --wait -w n2 -n2 -o out --wrap 'srun -n2 printenv SLURM_CPU_BIND_LIST'";
    cluster.output(&format!("srun -Q -w n1 -n1 {inner}"));
    assert!(
        cluster
            .read("out")
            .lines()
            .all(|list| list.split(',').count() == 2),
        "{}",
        cluster.read("out")
    );
    let nested = cluster.output("srun -Q --cpu-bind=none srun printenv SLURM_CPU_BIND_TYPE");
    assert_eq!(nested, "mask_cpu:");
}

#[test]
fn a_list_that_one_node_refuses_starts_no_task_on_any() {
    let cluster = Cluster::start();
    cluster.output(
        "sed -i 's/^NodeName=n1$/NodeName=n1 Gres=gpu:1/' $SLURM_CONF && scontrol reconfigure",
    );
    let ran = cluster.run("srun -Q -N2 --exclusive -G3 --gpu-bind=map_gpu:1 touch ran");
    assert!(
        ran.status == 1 && ran.stderr.contains("n1: task 0: --gpu-bind names GPU 1"),
        "{ran:?}"
    );
    cluster.await_output("squeue -h", "");
    assert!(!cluster.path("ran").exists());
    assert_eq!(
        cluster.output(
            "srun -Q -N2 --exclusive -G3 --gpu-bind=map_gpu:0 printenv CUDA_VISIBLE_DEVICES"
        ),
        "0\n0"
    );
}

#[test]
fn several_counts_of_gpus_must_agree_and_are_not_added_up() {
    let cluster = Cluster::start();
    for options in [
        "-N2 --gpus=1",
        "--gpus=3 --gpus-per-task=2",
        "-n1 --gpus=2 --gpus-per-task=1",
        "--gpus=1 --gres=gpu:2",
    ] {
        let ran = cluster.run(&format!("sbatch {options} --wrap true"));
        assert!(
            ran.stderr
                .contains("Invalid generic resource (gres) specification"),
            "{options}: {ran:?}"
        );
    }
    let show = "printenv CUDA_VISIBLE_DEVICES | sort";
    for srun in [
        "srun -Q",
        "salloc -Q -w n2 --exclusive srun",
        "srun -Q --exclusive",
    ] {
        assert_eq!(
            cluster.output(&format!(
                "{srun} --gpus=2 --gres=gpu:2 --gpus-per-task=1 {show}"
            )),
            "0\n1",
            "{srun}"
        );
    }
    assert_eq!(
        cluster.output(&format!("srun -Q --exclusive --gres=gpu:1 {show}")),
        "0"
    );
}

#[test]
fn a_governor_that_the_site_does_not_list_is_refused() {
    let cluster = Cluster::with_settings("CpuFreqGovernors=Performance");
    let ran = cluster.run("srun -Q --cpu-freq=powersave touch ran");
    assert!(
        ran.status != 0 && ran.stderr.contains("governor of powersave is not allowed"),
        "{ran:?}"
    );
    assert!(!cluster.path("ran").exists());
}

#[test]
fn a_workstations_gpus_need_no_configuration() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    build_nvml(&cluster, "");
    let text =
        "$CUDA_DEVICE_ORDER ${CUDA_VISIBLE_DEVICES-unset}/${ROCR_VISIBLE_DEVICES-unset} $(nproc)";
    let all = cluster.output("nproc");
    assert_eq!(
        echo_in_job(&cluster, "--gpus=1", text),
        format!("PCI_BUS_ID 0/unset {all}")
    );
    assert_eq!(
        echo_in_job(&cluster, "--gpus=nvidia_a100-pcie-40gb:2", text),
        format!("PCI_BUS_ID 1,2/unset {all}")
    );
    assert_eq!(
        echo_in_job(&cluster, "", text),
        format!("PCI_BUS_ID /unset {all}")
    );
    assert_eq!(
        echo_in_job(&cluster, "--gpus=A100:1", "$CUDA_VISIBLE_DEVICES"),
        "1"
    );
    assert!(
        cluster
            .run("srun --gpus=h100:1 true")
            .stderr
            .contains("no GPU type h100; the job takes any GPU")
    );
    let shown = |options: &str| {
        cluster.output(&format!(
            "salloc -Q {options} sh -c 'echo ${{CUDA_VISIBLE_DEVICES-unset}}.'"
        ))
    };
    assert_eq!(["--gpus=a100:2", ""].map(shown), ["1,2.", "."]);
}

#[test]
fn mig_instances_are_gpus_and_all_are_named_by_uuid() {
    let Some(cluster) = Cluster::personal() else {
        return;
    };
    build_nvml(&cluster, "-DMIG");
    let kinds = "gpu:tesla_t4:1,gpu:nvidia_a100-pcie-40gb:1,gpu:nvidia_a100-pcie-40gb_3g.20gb:1,\
                 gpu:nvidia_a100-pcie-40gb_1g.5gb:1";
    assert_eq!(
        cluster.output(&format!("{WITH_NVML} sinfo -h -o %G")),
        kinds
    );
    assert_eq!(
        echo_in_job(
            &cluster,
            "--gpus=4",
            "$CUDA_VISIBLE_DEVICES $SLURM_JOB_GPUS"
        ),
        format!(
            "{} 0,1,2,3",
            ["GPU-0", "GPU-1", "MIG-a", "MIG-b"].map(uuid).join(",")
        )
    );
}

#[test]
fn autodetect_matches_types_by_part_of_the_name_and_drains_a_node_that_has_too_few() {
    let mut cluster = Cluster::start();
    build_nvml(&cluster, "");
    cluster.write("../gres.conf", "AutoDetect=nvml\n");
    let configure = "sed -i '/config_overrides/d; s/CPUs=4 RealMemory=8000/CPUs=1 RealMemory=200/; \
                     s/^NodeName=n2 .*/NodeName=n2 Gres=gpu:a100:2,gpu:t4:1/' $SLURM_CONF && scontrol reconfigure";
    cluster.output(configure);
    cluster.await_output(
        "sinfo -h -n n2 -o %E",
        "gres/gpu:a100 count reported lower than configured (0 < 2)",
    );
    cluster.kill_agent("n2");
    cluster.start_daemon(&format!("env {WITH_NVML} slurmd -D -N n2"));
    cluster.await_output("sinfo -h -n n2 -o %T", "idle");
    let seen = ["a100:2", "t4:1"]
        .map(|gpus| echo_in_job(&cluster, &format!("--gpus={gpus}"), "$CUDA_VISIBLE_DEVICES"));
    assert_eq!(seen, ["1,2", "0"]);
}

#[test]
fn a_node_shows_the_sockets_that_its_gpus_are_near() {
    let cluster = Cluster::start();
    cluster.write(
        "../gres.conf",
        "Name=gpu Type=a File=/dev/null Cores=2-3\nName=gpu Type=b File=/dev/zero\n",
    );
    let node = "NodeName=n2 Sockets=2 CoresPerSocket=2 Gres=gpu:a:1,gpu:b:1,disk:no_consume:4G";
    cluster.output(&format!(
        "sed -i 's/^NodeName=n2 .*/{node}/' $SLURM_CONF && scontrol reconfigure"
    ));
    cluster.await_output(
        "sinfo -h -n n2 -o %G",
        "gpu:a:1(S:1),gpu:b:1,disk:no_consume:4G",
    );
}

#[test]
fn shards_and_mps_name_the_gpu_that_they_are_part_of() {
    let cluster = Cluster::start();
    let divide = |parts: &str| {
        cluster.output(&format!(
            "sed -i 's/^NodeName=n2 .*/NodeName=n2 Gres=gpu:2,{parts}/' $SLURM_CONF"
        ));
        cluster.output("scontrol reconfigure");
    };
    divide("shard:8");
    let first = cluster.submit("--gres=shard:3 --wrap 'sleep 600'");
    cluster.await_state(&first, "RUNNING");
    let text = "$CUDA_VISIBLE_DEVICES $SLURM_SHARDS_ON_NODE";
    assert_eq!(
        ["--gres=shard:1", "--gres=shard:2", "--gpus=1"]
            .map(|asked| echo_in_job(&cluster, asked, text)),
        ["0 1", "1 2", "1"]
    );
    cluster.output(&format!("scancel {first}"));
    cluster.await_state(&first, "CANCELLED");
    divide("mps:400");
    assert_eq!(
        echo_in_job(
            &cluster,
            "--gres=mps:50",
            "$CUDA_VISIBLE_DEVICES $CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"
        ),
        "0 25"
    );
}
