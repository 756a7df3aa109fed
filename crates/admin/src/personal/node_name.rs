//! The name of a personal cluster's one node. It follows the host's, but not while anything stored refers to the old one.

use std::fs;
use std::path::Path;

use slalom_config::{Config, short_host_name};
use slalom_model::{Hardware, Job, Timestamp, TriggerFilter};
use slalom_os::clock::now;
use slalom_store::Store;

const NODE_NAME_FILE: &str = "node-name";

/// Until the name first changes, it is the folder's.
pub fn last_used(folder: &Path) -> String {
    let noted = fs::read_to_string(folder.join(NODE_NAME_FILE)).unwrap_or_default();
    match noted.trim() {
        "" => folder
            .file_name()
            .map_or_else(short_host_name, |name| name.to_string_lossy().into_owned()),
        name => name.to_owned(),
    }
}

/// For a daemon that has the lock, and has not opened the store yet. It keeps the old name if anything fails.
pub fn follow_host(folder: &Path, hardware: &Hardware) {
    let (old, host) = (last_used(folder), short_host_name());
    if old != host && matches!(is_referred_to(folder, &old, hardware, now()), Ok(false)) {
        let draft = folder.join(NODE_NAME_FILE).with_extension("new");
        let _ = fs::write(&draft, format!("{host}\n"))
            .and_then(|()| fs::rename(draft, folder.join(NODE_NAME_FILE)));
    }
}

fn is_referred_to(
    folder: &Path,
    name: &str,
    hardware: &Hardware,
    now: Timestamp,
) -> anyhow::Result<bool> {
    let config = Config::personal(folder, name, "", hardware.clone());
    let state = slalom_controller::load(
        &Store::open(slalom_controller::store_location(&config))?,
        &config,
        now,
    )?
    .conclude()
    .snapshot;
    let names_node = |job: &Job| {
        let resources = &job.spec.resources;
        !job.is_pending()
            || !resources.required_nodes.is_empty()
            || !resources.excluded_nodes.is_empty()
    };
    let has_own_partitions = !state
        .partitions()
        .iter()
        .map(|partition| &**partition)
        .eq(&config.partitions);
    let is_out_of_service = state.nodes().any(|node| node.service.reason.is_some());
    let is_watched = state
        .triggers(&TriggerFilter::default())
        .iter()
        .any(|trigger| !trigger.spec.nodes.is_empty());
    let has_job = state
        .records()
        .any(|job| !job.is_ended() && names_node(job));
    Ok(has_job
        || !state.reservations().is_empty()
        || has_own_partitions
        || is_out_of_service
        || is_watched)
}
