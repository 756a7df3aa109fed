//! slurm.conf and its companions, to one validated value. Internal to Slalom: no stable interface.
//!
//! `reader` turns files into lines, `lexer` lines into pairs, and the tables in `keys` pairs into a [`Config`].
//! To honour a new key, give `Config` a field and move the key's row to the file of its topic in `keys`.

mod files;
mod keys;
mod load;
mod report;
mod sandbox;
mod settings;
mod site;

pub use files::reader::NamedFile;
pub use keys::{
    Binding, Database, KeyInfo, Launching, MetricsSettings, MpiOffer, PoolSettings, PreemptBasis,
    PreemptionRules, StoreSettings, TokenSettings, keys, log_level,
};
pub use load::COMPANION_FILES;
pub use report::{ConfigError, Finding, Line, Report, Status, Totals};
pub use sandbox::Blueprint;
pub use settings::accounting::{Enforcement, Normalized, PrioritySettings, Privacy};
pub use settings::hooks::{HealthCheck, Hooks, find_programs};
pub use settings::limits::{CgroupPlugin, Limits, Percent};
pub use settings::*;
pub use site::file_systems::network_file_system;
pub use site::personal_folder::{
    DAEMON_COMMAND, DAEMON_LOCK_FILE, MachineIdentity, folder_served_by, has_daemon,
};
pub use site::{CLUSTER_VARIABLE, SANDBOX_PREFIX, short_host_name};
