//! Looks up the users and groups that a reservation names, before the scheduler decides on it.

use std::collections::BTreeSet;

use nix::unistd::{Group, User};
use slalom_model::accounting::ListChange;
use slalom_model::{Fault, Refusal, ReservationSetting};
use slalom_protocol::Reply;
use slalom_transport::users;

use crate::controller::{Controller, blocking};
use crate::identity::user_directory::try_again;

/// By name or by number.
fn find_user(name: &str) -> Result<Option<User>, Refusal> {
    let found = match (users::user_named(name), name.parse()) {
        (Ok(None), Ok(uid)) => users::user_with_id(uid),
        (found, _) => found,
    };
    found.map_err(|error| try_again(format_args!("{name:?}"), error.desc()))
}

fn find_group(name: &str) -> Result<Option<Group>, Refusal> {
    let found = match (users::group_named(name), name.parse()) {
        (Ok(None), Ok(gid)) => users::group_with_id(gid),
        (found, _) => found,
    };
    found.map_err(|error| try_again(format_args!("the group {name:?}"), error.desc()))
}

/// Turns numbers into names, and adds the members of the groups that there will be. A name that is `listed` already
/// need not exist any more.
fn resolve(
    settings: &mut Vec<ReservationSetting>,
    listed: &[String],
    mut groups: Vec<String>,
) -> Result<(), Refusal> {
    for setting in settings.iter_mut() {
        match setting {
            ReservationSetting::Users(_, names) => {
                for name in names.iter_mut().filter(|name| !listed.contains(name)) {
                    *name = find_user(name)?
                        .ok_or_else(|| {
                            Fault::INVALID_USER.because(format!("there is no user {name:?}"))
                        })?
                        .name;
                }
            }
            ReservationSetting::Groups(change, names) => {
                for name in names.iter_mut().filter(|name| !groups.contains(name)) {
                    let unknown =
                        || Fault::INVALID_GROUP.because(format!("there is no group {name:?}"));
                    *name = find_group(name)?.ok_or_else(unknown)?.name;
                }
                groups.retain(|name| *change != ListChange::Set && !names.contains(name));
                groups.extend(
                    names
                        .iter()
                        .filter(|_| *change != ListChange::Remove)
                        .cloned(),
                );
            }
            _ => {}
        }
    }
    let mut members = BTreeSet::new();
    for name in &groups {
        members.extend(find_group(name)?.into_iter().flat_map(|group| group.mem));
    }
    settings.push(ReservationSetting::GroupMembers(members));
    Ok(())
}

impl Controller {
    pub(crate) async fn set_reservation(
        &self,
        name: String,
        mut settings: Vec<ReservationSetting>,
        create: bool,
    ) -> Result<Reply, Refusal> {
        let old = self
            .snapshot()
            .reservation(&name)
            .cloned()
            .unwrap_or_default();
        let resolved =
            move || resolve(&mut settings, &old.users.names, old.groups.clone()).map(|()| settings);
        let settings = blocking(resolved).await??;
        self.decide(move |engine| match create {
            true => engine
                .scheduler
                .create_reservation(&name, &settings)
                .map(Reply::Created),
            false => engine
                .scheduler
                .update_reservation(&name, &settings)
                .map(|()| Reply::Done),
        })
        .await
    }
}
