//! Creates, changes and deletes reservations.
//!
//! The `KEY=VALUE` words become a list of `ReservationSetting`s, which the controller applies in
//! order. `keys.rs` has a row for each key, and `flags.rs` reads the value of `Flags=`.

mod flags;
mod keys;

use slalom_client::connect;
use slalom_console::{Failure, output};
use slalom_model::accounting::ListChange;
use slalom_model::{Fault, Refusal, ReservationFlag, ReservationSetting};
use slalom_protocol::calls;

use super::assignment::Assignment;
use super::send;

/// Slurm ends each error line with one of these.
pub const NOT_CREATED: &str = "No reservation created.";
pub const NOT_UPDATED: &str = "No reservation update.";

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
    let names_nodes = settings
        .iter()
        .any(|setting| matches!(setting, ReservationSetting::Nodes(..)));
    let created = connect::client()?
        .call(calls::create_reservation(name.to_owned(), settings))
        .map_err(|refusal| not_created(&refusal, names_nodes))?;
    output::line(format_args!("Reservation created: {created}"));
    Ok(0)
}

fn not_created(refusal: &Refusal, names_nodes: bool) -> Failure {
    let failure = Failure::refused_bare("Error creating the reservation", refusal);
    if refusal.fault != Fault::NODES_BUSY || names_nodes {
        return failure;
    }
    failure
        .then("Note, unless nodes are directly requested a reservation must exist in a single partition.")
        .then("If no partition is requested the default partition is assumed.")
}

pub fn update(name: &str, assignments: &[Assignment]) -> Result<u8, Failure> {
    let settings = reservation_changes(assignments)?;
    send(
        "slurm_update error",
        calls::update_reservation(name.to_owned(), settings),
    )?;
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
    if let Some(complaint) = missing_setting(&settings).or_else(|| conflict(&settings)) {
        return Err(Failure::error(format_args!("{complaint}.  {NOT_CREATED}")));
    }
    let has_flag = |flag| settings.contains(&ReservationSetting::Flag(flag, true));
    let recurs = ReservationFlag::RECURRING.into_iter().any(has_flag);
    if has_flag(ReservationFlag::ForceStart) && !recurs {
        // The misspelling is Slurm's.
        let complaint = "FORCE_START flag requires a reoccuring reservation";
        return Err(Failure::error(format_args!("{complaint}. {NOT_CREATED}")));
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
            Nodes(_, names) if names.is_empty() => {}
            Nodes(..) | NodeCount(_) | CoreCounts(_) | Partition(_) | Licenses(_) | Gres(_)
            | GresPerNode(_) | CoresPerNode(_) => {
                has_resources = true;
            }
            Users(..) | Groups(..) | Accounts(..) | Qos(..) | AllowedPartitions(..) => {
                has_users = true
            }
            _ => {}
        }
    }
    if !has_start {
        Some("A start time must be given")
    } else if !has_end {
        Some("An end time or duration must be given")
    } else if !has_resources {
        Some("CoreCnt, Nodes, NodeCnt, TRES or Watts must be specified")
    } else if !has_users {
        Some("Either Users/Groups, AllowedPartitions, QOS and/or Accounts must be specified")
    } else {
        None
    }
}

/// Slurm's complaint about a new reservation whose settings do not go together.
fn conflict(settings: &[ReservationSetting]) -> Option<&'static str> {
    use ReservationSetting::*;

    let mut start = None;
    let mut end = None;
    let mut seconds = None;
    let mut has_users = false;
    let mut has_groups = false;
    for setting in settings {
        match setting {
            Start(at) => start = Some(at.seconds()),
            End(at) => end = Some(at.seconds()),
            Length(ListChange::Set, length) => seconds = Some(*length),
            Users(_, names) => has_users = !names.is_empty(),
            Groups(_, names) => has_groups = !names.is_empty(),
            _ => {}
        }
    }
    if let (Some(start), Some(end), Some(seconds)) = (start, end, seconds)
        && end - start != seconds
    {
        Some("StartTime + Duration does not equal EndTime")
    } else if has_users && has_groups {
        Some(
            "Users and Groups are mutually exclusive.  You can have one or the other, but not both",
        )
    } else {
        None
    }
}
