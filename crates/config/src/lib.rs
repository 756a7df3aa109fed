//! slurm.conf and its companions, to one validated value. Internal to Slalom: no stable interface.
//!
//! `reader` turns files into lines, `lexer` lines into pairs, and the tables in `keys` pairs into a [`Config`].
//! To honour a new key, give `Config` a field and move the key's row to the file of its topic in `keys`.

mod accounting;
mod defaults;
mod file_systems;
mod gres;
mod hooks;
mod keys;
mod lexer;
mod limits;
mod load;
mod nodes;
mod partitions;
mod personal_folder;
mod protections;
mod reader;
mod report;
mod sandbox;
mod settings;
mod shown;
mod site;
mod slurmdbd;
mod table;
mod topology;
mod value;

pub use accounting::{Enforcement, Normalized, PrioritySettings, Privacy};
pub use file_systems::network_file_system;
pub use hooks::{HealthCheck, Hooks, find_programs};
pub use keys::{
    Binding, Database, KeyInfo, Launching, MetricsSettings, MpiOffer, PoolSettings, PreemptBasis,
    PreemptionRules, StoreSettings, TokenSettings, keys, log_level,
};
pub use limits::{CgroupPlugin, Limits, Percent};
pub use load::COMPANION_FILES;
pub use personal_folder::{
    DAEMON_COMMAND, DAEMON_LOCK_FILE, MachineIdentity, folder_served_by, has_daemon,
};
pub use reader::NamedFile;
pub use report::{ConfigError, Finding, Line, Report, Status, Totals};
pub use sandbox::Blueprint;
pub use settings::*;
pub use site::{CLUSTER_VARIABLE, SANDBOX_PREFIX, short_host_name};
