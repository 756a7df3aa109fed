//! Whom a supervisor acts as.
//!
//! Under root only its effective ids become the owner's. That gives up all privilege over files and sockets, while the
//! owner can neither signal nor trace it. Tasks get the owner's ids for good.

use nix::sys::prctl::set_dumpable;
use nix::unistd::{Gid, Uid, getuid, setegid, seteuid, setgroups};
use slalom_model::{Owner, Trouble};
use slalom_protocol::Account;

pub struct Identity {
    /// The owner's ids, if we are root and so must change to them.
    pub owner: Option<(Uid, Gid)>,
}

/// Privilege returns when this is dropped.
pub struct OwnerGuard<'a>(&'a Identity);

/// On a host that dumps the cores of such processes, the owner would otherwise own our files under /proc.
fn change_to(uid: Uid) -> nix::Result<()> {
    seteuid(uid).and_then(|()| {
        if uid.is_root() {
            Ok(())
        } else {
            set_dumpable(false)
        }
    })
}

fn act_as(uid: Uid) {
    // To go on as somebody else would be worse than a lost step, which the agent reports and cleans up.
    if change_to(uid).is_err() {
        std::process::abort();
    }
}

impl Identity {
    pub fn of(owner: &Owner) -> Result<Self, Trouble> {
        let (own, uid, gid) = (getuid(), Uid::from_raw(owner.uid), Gid::from_raw(owner.gid));
        // To the kernel, all ones means "leave as it is".
        if own.is_root() && owner.uid != u32::MAX && owner.gid != u32::MAX {
            return Ok(Self {
                owner: Some((uid, gid)),
            });
        }
        if own == uid && !own.is_root() {
            return Ok(Self { owner: None });
        }
        Err(Trouble::LaunchFailed(format!(
            "slurmd runs as uid {own}, and cannot run a job as uid {uid}"
        )))
    }

    pub fn assume(&self, account: &Account) -> Result<OwnerGuard<'_>, Trouble> {
        if let Some((uid, gid)) = self.owner {
            let groups: Vec<Gid> = account.groups.iter().copied().map(Gid::from_raw).collect();
            // Root in a user namespace may be denied groups, which matters only for other users' jobs.
            let with_groups =
                setgroups(&groups).or_else(|error| if uid.is_root() { Ok(()) } else { Err(error) });
            let changed = with_groups
                .and_then(|()| setegid(gid))
                .and_then(|()| change_to(uid));
            changed.map_err(|error| {
                Trouble::LaunchFailed(format!("cannot become uid {uid}: {}", error.desc()))
            })?;
        }
        Ok(OwnerGuard(self))
    }

    /// For the spool and for signals, while acting as the owner. Never for a path that a user chose.
    pub fn with_privilege<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some((uid, _)) = self.owner else {
            return work();
        };
        act_as(Uid::from_raw(0));
        let done = work();
        act_as(uid);
        done
    }
}

impl Drop for OwnerGuard<'_> {
    fn drop(&mut self) {
        if self.0.owner.is_some() {
            act_as(Uid::from_raw(0));
        }
    }
}
