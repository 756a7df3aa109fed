//! The routes of Slurm's that are not served, each with what to do instead.

use axum::http::Method;

const IN_SLURM_CONF: &str = "nodes are added and removed in slurm.conf";
const ONE_CLUSTER: &str = "the store belongs to one cluster, which slurm.conf names";
const NO_SLURMDBD: &str = "the controller keeps the history; see /slurm/VERSION/diag and ping";
const NO_INSTANCES: &str = "there are no cloud nodes";

/// The method, the path without its version and any name at its end, and the reason.
#[rustfmt::skip]
const UNSERVED: &[(Method, &str, &str)] = &[
    (Method::POST, "slurm/job/allocate", "an allocation needs salloc to hold it; submit a batch job"),
    (Method::POST, "slurm/new/node", IN_SLURM_CONF),
    (Method::DELETE, "slurm/node", IN_SLURM_CONF),
    (Method::GET, "slurm/conf", "`scontrol show config` prints the settings"),
    (Method::GET, "slurmdb/conf", NO_SLURMDBD),
    (Method::GET, "slurmdb/diag", NO_SLURMDBD),
    (Method::POST, "slurmdb/config", "send its parts to qos, accounts, users and associations"),
    (Method::POST, "slurmdb/tres", "list them in AccountingStorageTRES"),
    (Method::POST, "slurmdb/clusters", ONE_CLUSTER),
    (Method::DELETE, "slurmdb/cluster", ONE_CLUSTER),
    (Method::GET, "slurmdb/instance", NO_INSTANCES),
    (Method::GET, "slurmdb/instances", NO_INSTANCES),
];

/// Why this request is not served, if Slurm has its route.
pub fn reason(method: &Method, path: &str) -> Option<&'static str> {
    const VERSION_POSITION: usize = 1;
    let mut parts: Vec<&str> = path.trim_matches('/').split('/').collect();
    if parts.len() <= VERSION_POSITION {
        return None;
    }
    parts.remove(VERSION_POSITION);
    for (known_method, known_path, reason) in UNSERVED {
        let known_parts: Vec<&str> = known_path.split('/').collect();
        if known_method == method && parts.starts_with(&known_parts) {
            return Some(reason);
        }
    }
    None
}
