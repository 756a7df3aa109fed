//! Looks up the users and groups that a reservation names, and the caller's own, before the
//! scheduler decides on it.

use std::collections::BTreeSet;

use nix::unistd::{Group, User};
use slalom_model::accounting::ListChange;
use slalom_model::{Fault, Refusal, Reservation, ReservationSetting};
use slalom_protocol::Reply;
use slalom_scheduler::{Caller, Operation, authorize};
use slalom_transport::users;

use crate::controller::{Controller, blocking};
use crate::engine::Command;
use crate::identity::user_directory::directory_failed;

/// Whether an update takes no more rights than deleting the reservation.
pub(super) fn only_skips(settings: &[ReservationSetting]) -> bool {
    settings == [ReservationSetting::Skip]
}

impl Controller {
    pub(super) async fn delete_reservation(
        &self,
        caller: &Caller,
        name: String,
    ) -> Result<(), Refusal> {
        self.check_may_give_up(caller, &name).await?;
        self.ask(|reply| Command::DeleteReservation { name, reply })
            .await
    }

    /// With USER_DELETE, whoever may use a reservation may also delete or skip it.
    async fn check_may_give_up(&self, caller: &Caller, name: &str) -> Result<(), Refusal> {
        let Err(refusal) = authorize(caller, Operation::Reserve) else {
            return Ok(());
        };
        let person = self.users.submitter(caller.uid, Some(caller.gid)).await?;
        let snapshot = self.snapshot();
        let operation = Operation::GiveUpReservation {
            reservation: snapshot.reservation(name).ok_or(refusal)?,
            person: &person,
            directory: snapshot.directory(),
            users_may: self.config().policy.users_may_delete_reservations,
        };
        authorize(caller, operation)
    }

    pub(super) async fn set_reservation(
        &self,
        caller: &Caller,
        name: String,
        settings: Vec<ReservationSetting>,
        create: bool,
    ) -> Result<Reply, Refusal> {
        if only_skips(&settings) {
            self.check_may_give_up(caller, &name).await?;
        }
        let old = self
            .snapshot()
            .reservation(&name)
            .cloned()
            .unwrap_or_default();
        let settings = blocking(move || resolve_names(settings, &old)).await??;
        if create {
            let created = self.ask(|reply| Command::CreateReservation {
                name,
                settings,
                reply,
            });
            return created.await.map(Reply::Created);
        }
        self.ask(|reply| Command::UpdateReservation {
            name,
            settings,
            reply,
        })
        .await?;
        Ok(Reply::Done)
    }
}

/// Turns numbers into names, and adds a setting with the members of the groups that the reservation
/// will have. A user or group that the `old` reservation lists need not exist any more.
pub(super) fn resolve_names(
    mut settings: Vec<ReservationSetting>,
    old: &Reservation,
) -> Result<Vec<ReservationSetting>, Refusal> {
    let mut groups = old.groups.clone();
    for setting in &mut settings {
        match setting {
            ReservationSetting::Users(_, names) => {
                for name in names {
                    if !old.users.names.contains(name) {
                        *name = user_name(name)?;
                    }
                }
            }
            ReservationSetting::Groups(change, names) => {
                for name in names.iter_mut() {
                    if !groups.contains(name) {
                        *name = group_name(name)?;
                    }
                }
                groups.retain(|name| *change != ListChange::Set && !names.contains(name));
                if *change != ListChange::Remove {
                    groups.extend_from_slice(names);
                }
            }
            _ => {}
        }
    }
    let mut members = BTreeSet::new();
    for name in &groups {
        if let Some(group) = find_group(name)? {
            members.extend(group.mem);
        }
    }
    settings.push(ReservationSetting::GroupMembers(members));
    Ok(settings)
}

fn user_name(given: &str) -> Result<String, Refusal> {
    match find_user(given)? {
        Some(user) => Ok(user.name),
        None => Err(Fault::INVALID_USER.because(format!("there is no user {given:?}"))),
    }
}

fn group_name(given: &str) -> Result<String, Refusal> {
    match find_group(given)? {
        Some(group) => Ok(group.name),
        None => Err(Fault::INVALID_GROUP.because(format!("there is no group {given:?}"))),
    }
}

/// By name, or else by number.
fn find_user(name: &str) -> Result<Option<User>, Refusal> {
    let found = match (users::user_named(name), name.parse()) {
        (Ok(None), Ok(uid)) => users::user_with_id(uid),
        (found, _) => found,
    };
    found.map_err(|error| directory_failed(format_args!("{name:?}"), error.desc()))
}

/// By name, or else by number.
fn find_group(name: &str) -> Result<Option<Group>, Refusal> {
    let found = match (users::group_named(name), name.parse()) {
        (Ok(None), Ok(gid)) => users::group_with_id(gid),
        (found, _) => found,
    };
    found.map_err(|error| directory_failed(format_args!("the group {name:?}"), error.desc()))
}
