//! Creating, changing and deleting partitions. The controller reads the settings as it reads slurm.conf.

use slalom_wire::Request;

use super::assignment::Assignment;
use super::order;
use crate::failure::Failure;

fn request(name: &str, assignments: &[Assignment], create: bool) -> Request {
    let settings = assignments.iter().map(|setting| (setting.key.to_owned(), setting.value.to_owned())).collect();
    Request::SetPartition { name: name.to_owned(), settings, create }
}

pub fn create(name: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    if name.is_empty() || name.eq_ignore_ascii_case("default") {
        return Err(Failure::error(format_args!("PartitionName cannot be \"{}\".", name.to_uppercase())));
    }
    order("Error creating the partition", request(name, assignments, true))
}

pub fn update(name: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    order("slurm_update error", request(name, assignments, false))
}

/// `typed` is how the user named it, which the error line repeats.
pub fn delete(name: &str, typed: &str) -> Result<u8, Failure> {
    order(&format!("delete_partition {typed}"), Request::DeletePartition(name.to_owned()))
}
