//! Options that a job only keeps. The scheduler does not act on them: they are stored as text,
//! shown, and passed on to the job's processes and steps.
//!
//! A new one takes a row here, and a `kept(...)` row in `slalom-options` for sbatch to read it:
//!
//! ```text
//! Colour: "colour", Some("SLURM_JOB_COLOUR"), Some("Colour");
//! ```
//!
//! A job that is submitted from inside another inherits that one's variables, such as the user's
//! `SBATCH_*`. Left out are only the `SLURM_*` that
//! [`describes_a_job`](crate::environment::describes_a_job) knows by their prefix. `SLURM_JOB_` is
//! such a prefix. `SLURM_HINT` has none, since users also set it themselves for all their jobs.

/// Defines [`KeptOption`] from rows of `Variant: name, variable, key;`.
macro_rules! kept_options {
    ($($(#[$doc:meta])* $variant:ident: $name:literal, $variable:expr, $key:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum KeptOption {
            $($(#[$doc])* $variant,)*
        }

        impl KeptOption {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The option's long name. It is also its key in stored jobs, so it never changes.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The variable in which the job's processes get the value.
            pub fn variable(self) -> Option<&'static str> {
                match self {
                    $(Self::$variant => $variable,)*
                }
            }

            /// The key under which `scontrol show job` gives the value a line of its own, near the
            /// end. `None` also for one that Slurm shows in a fixed place, which scontrol knows.
            pub fn scontrol_key(self) -> Option<&'static str> {
                match self {
                    $(Self::$variant => $key,)*
                }
            }
        }
    };
}

impl KeptOption {
    /// Only an administrator may set these.
    pub const FOR_ADMINISTRATORS: [Self; 2] = [Self::AdminComment, Self::SystemComment];
}

kept_options! {
    // variant:        name,                 the job's variable,           scontrol's key
    AdminComment:      "admin-comment",      None,                         None;
    /// The scheduler reads it once, when the job starts.
    BatchFeatures:     "batch",              None,                         None;
    BootDelay:         "delay-boot",         None,                         None;
    ClusterConstraint: "cluster-constraint", None,                         None;
    CpuFrequency:      "cpu-freq",           Some("SLURM_CPU_FREQ_REQ"),   None;
    /// As typed. The scheduler works from the parsed conditions.
    Dependency:        "dependency",         Some("SLURM_JOB_DEPENDENCY"), None;
    Distribution:      "distribution",       None,                         None;
    Extra:             "extra",              None,                         None;
    GpuBind:           "gpu-bind",           Some("SLURM_GPU_BIND"),       None;
    GpuFrequency:      "gpu-freq",           Some("SLURM_GPU_FREQ"),       None;
    /// SLURM_GPUS_PER_NODE is set only if this was given, but from the job's present resources.
    GpusPerNode:       "gpus-per-node",      None,                         None;
    GresFlags:         "gres-flags",         None,                         None;
    Hint:              "hint",               Some("SLURM_HINT"),           None;
    /// The command does the waiting. The job keeps it only for job_submit.lua to read.
    Immediate:         "immediate",          None,                         None;
    McsLabel:          "mcs-label",          None,                         None;
    MemoryBind:        "mem-bind",           Some("SLURM_MEM_BIND"),       None;
    Network:           "network",            Some("SLURM_NETWORK"),        None;
    Profile:           "profile",            Some("SLURM_PROFILE"),        None;
    SystemComment:     "system-comment",     None,                         None;
    TresBind:          "tres-bind",          Some("SLURM_TRES_BIND"),      None;
    UsageFrequency:    "acctg-freq",         Some("SLURM_ACCTG_FREQ"),     None;
    Wckey:             "wckey",              Some("SLURM_WCKEY"),          None;

    // Slurm's listings have a field for each of these, but no command of Slalom's sets it.
    Container:         "container",          None,                         None;
    ContainerId:       "container-id",       None,                         None;
    ContainerType:     "container-type",     None,                         None;
    Reboot:            "reboot",             None,                         None;
    Segment:           "segment",            None,                         None;
}
