//! The user that a supervisor acts as.
//!
//! Under root only its effective ids become the owner's. That gives up all privilege over files and
//! sockets, while the owner can neither signal nor trace it. Tasks get the owner's ids for good.

use nix::sys::prctl::set_dumpable;
use nix::unistd::{Gid, Uid, getuid, setegid, seteuid, setgroups};
use slalom_model::{Owner, Trouble};
use slalom_protocol::Account;

pub struct Identity {
    /// The owner's ids, if we are root and so must change to them.
    pub owner: Option<(Uid, Gid)>,
}

/// The supervisor acts as the job's owner until this is dropped.
pub struct OwnerGuard<'a>(&'a Identity);

/// Changes the effective uid. Any but root's also makes the process not dumpable: on a host that
/// dumps the cores of set-uid processes, the owner would otherwise own our files under /proc.
fn change_to(uid: Uid) -> nix::Result<()> {
    seteuid(uid)?;
    if !uid.is_root() {
        set_dumpable(false)?;
    }
    Ok(())
}

fn become_owner(uid: Uid, gid: Gid, groups: &[Gid]) -> nix::Result<()> {
    // Root in a user namespace may be denied groups, which matters only for other users' jobs.
    if let Err(error) = setgroups(groups)
        && !uid.is_root()
    {
        return Err(error);
    }
    setegid(gid)?;
    change_to(uid)
}

fn act_as(uid: Uid) {
    // To go on as somebody else would be worse than a lost step, which the agent reports and cleans
    // up.
    if change_to(uid).is_err() {
        std::process::abort();
    }
}

impl Identity {
    /// Fails if this process cannot run jobs as `owner`.
    pub fn of(owner: &Owner) -> Result<Self, Trouble> {
        let our_uid = getuid();
        let uid = Uid::from_raw(owner.uid);
        let gid = Gid::from_raw(owner.gid);
        // To the kernel, all ones means "leave as it is".
        if our_uid.is_root() && owner.uid != u32::MAX && owner.gid != u32::MAX {
            return Ok(Self {
                owner: Some((uid, gid)),
            });
        }
        if our_uid == uid && !our_uid.is_root() {
            return Ok(Self { owner: None });
        }
        Err(Trouble::LaunchFailed(format!(
            "slurmd runs as uid {our_uid}, and cannot run a job as uid {uid}"
        )))
    }

    /// Takes the owner's effective ids and groups.
    pub fn assume(&self, account: &Account) -> Result<OwnerGuard<'_>, Trouble> {
        if let Some((uid, gid)) = self.owner {
            let groups: Vec<Gid> = account.groups.iter().copied().map(Gid::from_raw).collect();
            become_owner(uid, gid, &groups).map_err(|error| {
                Trouble::LaunchFailed(format!("cannot become uid {uid}: {}", error.desc()))
            })?;
        }
        Ok(OwnerGuard(self))
    }

    /// Runs `work` as root, and then returns to acting as the owner. It is for the spool, cgroups
    /// and signals, and never for a path that a user chose.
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
