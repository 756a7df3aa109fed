//! Whether this host has the configuration that it should, and whether Slalom honours all of it.

use std::path::Path;

use slalom_transport::JOIN_FILE;

use super::finding::{Finding, fault, warning};
use super::host::Host;
use crate::init::{CONFIG_FOLDER, Service};

pub fn check(host: &Host) -> Vec<Finding> {
    let count = host.config.warnings().len();
    if count == 0 {
        return Vec::new();
    }
    let text = format!("{count} settings are unsupported or doubtful");
    vec![warning(text, "see `slalom check --quiet`")]
}

/// A host that should fetch its slurm.conf, and has not, looks like one with a personal cluster.
pub fn check_personal(host: &Host) -> Vec<Finding> {
    let Some(service) = service_that_should_fetch() else {
        return check(host);
    };
    let name = service.name();
    vec![fault(
        "this host is set up to join a cluster, but has not fetched its configuration",
        format!("`systemctl restart {name}`; `journalctl -u {name}` says why it cannot fetch"),
    )]
}

fn service_that_should_fetch() -> Option<Service> {
    for service in Service::ALL {
        if service.fetches_configuration() {
            return Some(service);
        }
    }
    let has_join_file = Path::new(CONFIG_FOLDER).join(JOIN_FILE).exists();
    has_join_file.then_some(Service::Slurmd)
}
