//! Looks up the users and groups that a reservation names, before the scheduler decides on it.

use std::collections::BTreeSet;

use nix::unistd::{Gid, Group, Uid, User};
use slalom_model::accounting::ListChange;
use slalom_model::{Fault, Refusal, ReservationSetting};
use slalom_wire::Reply;

use crate::controller::{Controller, blocking};

fn find_user(name: &str) -> Option<User> {
    User::from_name(name).ok().flatten().or_else(|| User::from_uid(Uid::from_raw(name.parse().ok()?)).ok().flatten())
}

fn find_group(name: &str) -> Option<Group> {
    Group::from_name(name).ok().flatten().or_else(|| Group::from_gid(Gid::from_raw(name.parse().ok()?)).ok().flatten())
}

/// Turns numbers into names, and adds the members of the groups that there will be. A name that is `listed` already
/// need not exist any more.
fn resolve(settings: &mut Vec<ReservationSetting>, listed: &[String], mut groups: Vec<String>) -> Result<(), Refusal> {
    for setting in settings.iter_mut() {
        match setting {
            ReservationSetting::Users(_, names) => {
                for name in names.iter_mut().filter(|name| !listed.contains(name)) {
                    *name = find_user(name)
                        .ok_or_else(|| Fault::INVALID_USER.because(format!("there is no user {name:?}")))?
                        .name;
                }
            }
            ReservationSetting::Groups(change, names) => {
                for name in names.iter_mut().filter(|name| !groups.contains(name)) {
                    let unknown = || Fault::INVALID_GROUP.because(format!("there is no group {name:?}"));
                    *name = find_group(name).ok_or_else(unknown)?.name;
                }
                groups.retain(|name| *change != ListChange::Set && !names.contains(name));
                groups.extend(names.iter().filter(|_| *change != ListChange::Remove).cloned());
            }
            _ => {}
        }
    }
    let members: BTreeSet<_> = groups.iter().filter_map(|name| find_group(name)).flat_map(|group| group.mem).collect();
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
        let old = self.snapshot().reservation(&name).cloned().unwrap_or_default();
        let resolved = move || resolve(&mut settings, &old.users.names, old.groups.clone()).map(|()| settings);
        let settings = blocking(resolved).await??;
        self.decide(move |engine| match create {
            true => engine.scheduler.create_reservation(&name, &settings).map(Reply::Created),
            false => engine.scheduler.update_reservation(&name, &settings).map(|()| Reply::Done),
        })
        .await
    }
}
