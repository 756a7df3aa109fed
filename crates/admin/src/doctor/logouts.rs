//! Whether a logout would delete the shared memory of running jobs.

use super::{Finding, Patient, warning, well};
use crate::logind::{self, DROP_IN_FILE};

const TROUBLE: &str =
    "logind has RemoveIPC=yes, so a user's last logout deletes the shared memory of their jobs";

pub fn check(patient: &Patient) -> Vec<Finding> {
    if patient.node.is_none() {
        return Vec::new();
    }
    let finding = match logind::removes_ipc() {
        None => return Vec::new(),
        Some(false) => well("they leave jobs' shared memory alone"),
        Some(true) if patient.is_personal() && logind::is_lingering() => {
            well("you linger, so they leave your jobs' shared memory alone")
        }
        Some(true) if patient.is_personal() => warning(TROUBLE, "`slalom enable`"),
        Some(true) => warning(
            TROUBLE,
            format_args!(
                "put the lines [Login] and RemoveIPC=no in {DROP_IN_FILE}; then `systemctl kill -s HUP systemd-logind`"
            ),
        ),
    };
    vec![finding]
}
