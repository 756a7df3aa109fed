//! The variables that stand for the shared options, which differ by command.

use super::Command;

/// For sbatch, salloc and srun. Within a list, a later name beats an earlier one.
type Names = [&'static [&'static str]; 3];

macro_rules! each {
    ($name:literal) => {
        [
            &[concat!("SBATCH_", $name)],
            &[concat!("SALLOC_", $name)],
            &[concat!("SLURM_", $name)],
        ]
    };
}

const VARIABLES: &[(&str, Names)] = &[
    ("account", each!("ACCOUNT")),
    ("acctg-freq", each!("ACCTG_FREQ")),
    ("array", [&["SBATCH_ARRAY_INX"], &[], &[]]),
    ("batch", [&["SBATCH_BATCH"], &[], &[]]),
    ("bb", each!("BURST_BUFFER")),
    (
        "chdir",
        [&[], &[], &["SLURM_WORKING_DIR", "SLURM_REMOTE_CWD"]],
    ),
    (
        "clusters",
        [
            &["SLURM_CLUSTERS", "SBATCH_CLUSTERS"],
            &["SLURM_CLUSTERS", "SALLOC_CLUSTERS"],
            &["SLURM_CLUSTERS"],
        ],
    ),
    ("constraint", each!("CONSTRAINT")),
    (
        "container",
        [
            &["SBATCH_CONTAINER"],
            &["SALLOC_CONTAINER"],
            &["SRUN_CONTAINER"],
        ],
    ),
    (
        "container-id",
        [
            &["SBATCH_CONTAINER_ID"],
            &["SALLOC_CONTAINER_ID"],
            &["SRUN_CONTAINER_ID"],
        ],
    ),
    ("core-spec", each!("CORE_SPEC")),
    ("cpu-freq", [&[], &[], &["SLURM_CPU_FREQ_REQ"]]),
    ("cpus-per-gpu", each!("CPUS_PER_GPU")),
    (
        "cpus-per-task",
        [&[], &[], &["SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK"]],
    ),
    ("delay-boot", each!("DELAY_BOOT")),
    ("dependency", [&[], &[], &["SLURM_DEPENDENCY"]]),
    (
        "distribution",
        [&["SBATCH_DISTRIBUTION"], &[], &["SLURM_DISTRIBUTION"]],
    ),
    (
        "error",
        [&["SBATCH_ERROR"], &[], &["SLURM_STDERRMODE", "SRUN_ERROR"]],
    ),
    ("exclusive", each!("EXCLUSIVE")),
    (
        "export",
        [
            &["SBATCH_EXPORT"],
            &[],
            &["SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"],
        ],
    ),
    ("get-user-env", [&["SBATCH_GET_USER_ENV"], &[], &[]]),
    ("gpu-bind", each!("GPU_BIND")),
    ("gpu-freq", each!("GPU_FREQ")),
    ("gpus", each!("GPUS")),
    ("gpus-per-node", each!("GPUS_PER_NODE")),
    ("gpus-per-socket", each!("GPUS_PER_SOCKET")),
    ("gpus-per-task", each!("GPUS_PER_TASK")),
    ("gres", each!("GRES")),
    ("gres-flags", each!("GRES_FLAGS")),
    (
        "hint",
        [
            &["SLURM_HINT", "SBATCH_HINT"],
            &["SLURM_HINT", "SALLOC_HINT"],
            &["SLURM_HINT"],
        ],
    ),
    (
        "immediate",
        [&[], &["SALLOC_IMMEDIATE"], &["SLURM_IMMEDIATE"]],
    ),
    (
        "input",
        [&["SBATCH_INPUT"], &[], &["SLURM_STDINMODE", "SRUN_INPUT"]],
    ),
    ("job-name", [&["SBATCH_JOB_NAME"], &[], &["SLURM_JOB_NAME"]]),
    ("mem", each!("MEM_PER_NODE")),
    ("mem-bind", each!("MEM_BIND")),
    ("mem-per-cpu", each!("MEM_PER_CPU")),
    ("mem-per-gpu", each!("MEM_PER_GPU")),
    ("network", each!("NETWORK")),
    ("no-kill", each!("NO_KILL")),
    (
        "nodes",
        [&[], &[], &["SLURM_NNODES", "SLURM_JOB_NUM_NODES"]],
    ),
    ("ntasks", [&[], &[], &["SLURM_NPROCS", "SLURM_NTASKS"]]),
    ("ntasks-per-core", [&[], &[], &["SLURM_NTASKS_PER_CORE"]]),
    ("ntasks-per-gpu", [&[], &[], &["SLURM_NTASKS_PER_GPU"]]),
    ("ntasks-per-node", [&[], &[], &["SLURM_NTASKS_PER_NODE"]]),
    (
        "ntasks-per-socket",
        [&[], &[], &["SLURM_NTASKS_PER_SOCKET"]],
    ),
    (
        "open-mode",
        [&["SBATCH_OPEN_MODE"], &[], &["SLURM_OPEN_MODE"]],
    ),
    (
        "output",
        [
            &["SBATCH_OUTPUT"],
            &[],
            &["SLURM_STDOUTMODE", "SRUN_OUTPUT"],
        ],
    ),
    ("overcommit", each!("OVERCOMMIT")),
    ("partition", each!("PARTITION")),
    ("profile", each!("PROFILE")),
    ("qos", each!("QOS")),
    ("reservation", each!("RESERVATION")),
    ("resv-ports", [&[], &[], &["SLURM_RESV_PORTS"]]),
    (
        "segment",
        [
            &["SBATCH_SEGMENT_SIZE"],
            &["SALLOC_SEGMENT_SIZE"],
            &["SRUN_SEGMENT_SIZE"],
        ],
    ),
    ("signal", each!("SIGNAL")),
    ("spread-job", each!("SPREAD_JOB")),
    ("switches", each!("REQ_SWITCH")),
    ("thread-spec", each!("THREAD_SPEC")),
    ("threads-per-core", each!("THREADS_PER_CORE")),
    ("time", each!("TIMELIMIT")),
    ("tres-bind", each!("TRES_BIND")),
    ("tres-per-task", each!("TRES_PER_TASK")),
    ("use-min-nodes", each!("USE_MIN_NODES")),
    ("verbose", each!("DEBUG")),
    (
        "wait-all-nodes",
        [&["SBATCH_WAIT_ALL_NODES"], &["SALLOC_WAIT_ALL_NODES"], &[]],
    ),
    ("wckey", each!("WCKEY")),
];

pub fn standing_for(long: &str, command: Command) -> &'static [&'static str] {
    VARIABLES
        .iter()
        .find(|(name, _)| *name == long)
        .map_or(&[], |(_, names)| names[command as usize])
}
