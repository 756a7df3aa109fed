//! The name of a personal cluster's one node.
//!
//! When the host is renamed the node is too, but not while anything in the store refers to its old
//! name.

use std::fs;
use std::path::Path;

use slalom_config::{Config, short_host_name};
use slalom_model::{Hardware, Job, TriggerFilter};
use slalom_os::clock::now;
use slalom_store::Store;

const NODE_NAME_FILE: &str = "node-name";

/// The name that the node had when the cluster last ran. Until the first renaming writes the file,
/// that is the name of the state folder.
pub fn last_used(state_folder: &Path) -> String {
    let recorded = fs::read_to_string(state_folder.join(NODE_NAME_FILE)).unwrap_or_default();
    if !recorded.trim().is_empty() {
        return recorded.trim().to_owned();
    }
    match state_folder.file_name() {
        Some(folder_name) => folder_name.to_string_lossy().into_owned(),
        None => short_host_name(),
    }
}

/// Gives the node the host's name, if that is safe. If anything fails, the old name stays.
///
/// The caller holds the daemon's lock, and has not opened the store yet.
pub fn rename_after_host(state_folder: &Path, hardware: &Hardware) {
    let old_name = last_used(state_folder);
    let host = short_host_name();
    if old_name == host || store_refers_to(state_folder, &old_name, hardware).unwrap_or(true) {
        return;
    }
    let path = state_folder.join(NODE_NAME_FILE);
    let temporary_path = path.with_extension("new");
    if fs::write(&temporary_path, format!("{host}\n")).is_ok() {
        let _ = fs::rename(temporary_path, path);
    }
}

/// Whether a job, a reservation, a partition, a trigger or the node's own state would be lost or
/// broken by another name.
fn store_refers_to(state_folder: &Path, name: &str, hardware: &Hardware) -> anyhow::Result<bool> {
    let config = Config::personal(state_folder, name, "", hardware.clone());
    let store = Store::open(slalom_controller::store_location(&config))?;
    let mut scheduler = slalom_controller::load(&store, &config, now())?;
    let snapshot = scheduler.conclude().snapshot;

    let has_job_on_node = snapshot.records().any(|job| refers_to_nodes(job));
    let has_reservations = !snapshot.reservations().is_empty();
    let partitions = snapshot.partitions().iter().map(|partition| &**partition);
    let has_changed_partitions = partitions.ne(&config.partitions);
    let is_out_of_service = snapshot.nodes().any(|node| node.service.reason.is_some());
    let has_node_trigger = snapshot
        .triggers(&TriggerFilter::default())
        .iter()
        .any(|trigger| !trigger.spec.nodes.is_empty());
    Ok(has_job_on_node
        || has_reservations
        || has_changed_partitions
        || is_out_of_service
        || has_node_trigger)
}

/// Whether the job holds a node, or waits with `--nodelist` or `--exclude`.
fn refers_to_nodes(job: &Job) -> bool {
    if job.is_ended() {
        return false;
    }
    let resources = &job.admitted.resources;
    !job.is_pending()
        || !resources.required_nodes.is_empty()
        || !resources.excluded_nodes.is_empty()
}
