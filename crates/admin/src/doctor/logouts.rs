//! Whether a logout would delete the shared memory of running jobs. See [`crate::logind`].

use super::finding::{Finding, ok, warning};
use super::host::Host;
use crate::logind::{self, DROP_IN_FILE};

const REMOVES_IPC: &str =
    "logind has RemoveIPC=yes, so a user's last logout deletes the shared memory of their jobs";

pub fn check(host: &Host) -> Vec<Finding> {
    check_remove_ipc(host, || {
        let remedy = format!(
            "put the lines [Login] and RemoveIPC=no in {DROP_IN_FILE}; then \
             `systemctl kill -s HUP systemd-logind`"
        );
        warning(REMOVES_IPC, remedy)
    })
}

pub fn check_personal(host: &Host) -> Vec<Finding> {
    check_remove_ipc(host, || {
        if logind::is_lingering() {
            ok("you linger, so they leave your jobs' shared memory alone")
        } else {
            warning(REMOVES_IPC, "`slalom enable`")
        }
    })
}

fn check_remove_ipc(host: &Host, finding_if_on: fn() -> Finding) -> Vec<Finding> {
    if host.node.is_none() {
        return Vec::new();
    }
    match logind::removes_ipc() {
        None => Vec::new(),
        Some(false) => vec![ok("they leave jobs' shared memory alone")],
        Some(true) => vec![finding_if_on()],
    }
}
