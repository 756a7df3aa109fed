//! Creates, changes and deletes reservations.
//!
//! The `KEY=VALUE` words become a list of `ReservationSetting`s, which the controller applies in
//! order. `keys.rs` has a row for each key, and `flags.rs` reads the value of `Flags=`.

mod flags;
mod keys;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::ReservationSetting;
use slalom_protocol::calls;

use super::assignment::Assignment;
use super::send;

/// Slurm ends each error line with one of these.
const NOT_CREATED: &str = "No reservation created.";
const NOT_UPDATED: &str = "No reservation update.";

pub fn create(name: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    // In `create reservation ReservationName=NAME`, the first word only says what to create, and
    // the name is among the others.
    let mut name = name;
    let mut others = Vec::new();
    for assignment in assignments {
        if assignment.is("ReservationName", 3) {
            name = assignment.value;
        } else {
            others.push(*assignment);
        }
    }
    let settings = new_reservation(&others)?;
    let created = connect::client()?
        .call(calls::create_reservation(name.to_owned(), settings))
        .map_err(|refusal| Failure::refused_bare("Error creating the reservation", &refusal))?;
    output::line(format_args!("Reservation created: {created}"));
    Ok(0)
}

pub fn update(name: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    let settings = reservation_changes(assignments)?;
    let call = calls::update_reservation(name.to_owned(), settings);
    if let Err(refusal) = connect::client()?.call(call) {
        let failure = Failure::refused_bare("Error updating the reservation", &refusal);
        return Err(failure.then(format_args!("slurm_update error: {refusal}")));
    }
    output::line("Reservation updated.");
    Ok(0)
}

/// `typed` is how the user named it, which the error line repeats.
pub fn delete(name: &str, typed: &str) -> Result<u8, Failure> {
    let call = calls::delete_reservation(name.to_owned());
    send(&format!("delete_reservation {typed}"), call)
}

/// The settings of a new reservation. It fails if they lack something that every reservation needs.
pub fn new_reservation(assignments: &[Assignment]) -> Result<Vec<ReservationSetting>, Failure> {
    let settings = keys::parse(assignments, NOT_CREATED)?;
    if let Some(complaint) = missing_setting(&settings) {
        return Err(Failure::error(format_args!("{complaint}.  {NOT_CREATED}")));
    }
    Ok(settings)
}

/// The settings of an update.
pub fn reservation_changes(assignments: &[Assignment]) -> Result<Vec<ReservationSetting>, Failure> {
    keys::parse(assignments, NOT_UPDATED)
}

fn missing_setting(settings: &[ReservationSetting]) -> Option<&'static str> {
    use ReservationSetting::*;

    let mut has_start = false;
    let mut has_end = false;
    let mut has_resources = false;
    let mut has_users = false;
    for setting in settings {
        match setting {
            Start(_) => has_start = true,
            End(_) | Length(..) => has_end = true,
            Nodes(..) | NodeCount(_) | CoreCounts(_) | Partition(_) | Licenses(_) => {
                has_resources = true;
            }
            Users(..) | Groups(..) | Accounts(..) => has_users = true,
            _ => {}
        }
    }
    if !has_start {
        Some("A start time must be given")
    } else if !has_end {
        Some("An end time or duration must be given")
    } else if !has_resources {
        Some("CoreCnt, Nodes, NodeCnt, PartitionName or Licenses must be specified")
    } else if !has_users {
        Some("Either Users/Groups and/or Accounts must be specified")
    } else {
        None
    }
}
