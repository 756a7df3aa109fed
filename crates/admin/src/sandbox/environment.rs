//! The environment inside a sandbox: Slurm's commands are the sandbox's, and no job surrounds them.

use std::env;
use std::path::Path;
use std::process::Command;

use slalom_config::CLUSTER_VARIABLE;
use slalom_protocol::step::STEP_VARIABLE;

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const OPEN_MPI_INCLUDED_INTERFACES: &str = "OMPI_MCA_btl_tcp_if_include";
const OPEN_MPI_EXCLUDED_INTERFACES: &str = "OMPI_MCA_btl_tcp_if_exclude";

/// Gives `process` the environment of the sandbox in `folder`.
pub fn point_at_sandbox(process: &mut Command, folder: &Path) -> anyhow::Result<()> {
    for (name, _) in env::vars_os() {
        if describes_outer_cluster(&name.to_string_lossy()) {
            process.env_remove(name);
        }
    }

    let outer_path = env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
    let mut path = vec![folder.join("bin")];
    path.extend(env::split_paths(&outer_path));
    process.env("PATH", env::join_paths(path)?);

    let slurm_conf = folder.join("slurm.conf");
    process.env("SLURM_CONF", &slurm_conf);
    process.env(CLUSTER_VARIABLE, &slurm_conf);

    // By default Open MPI does not use loopback between nodes, and a laptop may have nothing else.
    let has_chosen_interfaces = env::var_os(OPEN_MPI_INCLUDED_INTERFACES).is_some()
        || env::var_os(OPEN_MPI_EXCLUDED_INTERFACES).is_some();
    if !has_chosen_interfaces {
        process.env(OPEN_MPI_INCLUDED_INTERFACES, "lo");
    }
    Ok(())
}

/// Whether the variable belongs to a cluster or a job outside the sandbox. Those that only hold a
/// user's preferences do not.
fn describes_outer_cluster(name: &str) -> bool {
    let is_preference =
        ["SLURM_TIME_FORMAT", "SLURM_BITSTR_LEN"].contains(&name) || name.starts_with("PMIX_MCA_");
    let has_slurm_prefix = ["SLURM_", "SLURMD_", "PMI_", "PMIX_"]
        .iter()
        .any(|prefix| name.starts_with(prefix));
    (has_slurm_prefix && !is_preference) || [STEP_VARIABLE, "SRUN_DEBUG"].contains(&name)
}
