//! Names and groups for the ids that the kernel gives.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::unistd::{Gid, Group, Uid, User, geteuid, getgrouplist};
use slalom_config::Config;
use slalom_model::{Fault, Owner, Refusal};
use slalom_monitor::lock;
use slalom_scheduler::{Caller, Submitter};
use slalom_wire::local::Peer;
use slalom_wire::{LOGIN_PREFIX, STANDBY_PREFIX};

use crate::controller::{Controller, blocking};

/// A change to a user's groups takes effect within this long.
const FRESH_FOR: Duration = Duration::from_secs(60);

type Known = (Instant, Arc<Submitter>);

#[derive(Default)]
pub(crate) struct People(Mutex<HashMap<(u32, Option<u32>), Known>>);

/// An id with no entry, as in a container, goes by its number.
fn look_up(uid: u32, gid: Option<u32>) -> Option<Submitter> {
    let user = User::from_uid(Uid::from_raw(uid)).ok().flatten();
    let gid = gid.map(Gid::from_raw).or(user.as_ref().map(|user| user.gid))?;
    let group_name = |gid: Gid| Group::from_gid(gid).ok().flatten().map_or_else(|| gid.to_string(), |group| group.name);
    let name = user.map_or_else(|| uid.to_string(), |user| user.name);
    let groups =
        CString::new(name.clone()).ok().and_then(|name| getgrouplist(&name, gid).ok()).unwrap_or_else(|| vec![gid]);
    let owner = Owner { uid, gid: gid.as_raw(), user: name, group: group_name(gid) };
    Some(Submitter { owner: owner.into(), groups: groups.into_iter().map(group_name).collect() })
}

impl People {
    /// Without a `gid`, with the user's own group.
    pub async fn find(&self, uid: u32, gid: Option<u32>) -> Result<Arc<Submitter>, Refusal> {
        if let Some((_, known)) = lock(&self.0).get(&(uid, gid)).filter(|(since, _)| since.elapsed() < FRESH_FOR) {
            return Ok(known.clone());
        }
        let found = blocking(move || look_up(uid, gid)).await?;
        let found =
            Arc::new(found.ok_or_else(|| Fault::INVALID_USER.because(format!("the controller knows no user {uid}")))?);
        let mut known = lock(&self.0);
        known.retain(|_, (since, _)| since.elapsed() < FRESH_FOR);
        known.insert((uid, gid), (Instant::now(), found.clone()));
        Ok(found)
    }
}

pub(crate) fn host_of<'a>(config: &'a Config, member: &'a str) -> &'a str {
    let standby =
        member.strip_prefix(STANDBY_PREFIX).filter(|name| config.controllers.iter().any(|host| host.name == *name));
    standby.or(member.strip_prefix(LOGIN_PREFIX)).or_else(|| Some(&config.node(member)?.host)).unwrap_or(member)
}

impl Controller {
    /// `relayed_by` is the member that vouches for a peer on another host. Root on a node is root only there, so
    /// administrators count as such only from the hosts that are named for it.
    pub(crate) fn is_admin_host(&self, relayed_by: Option<&str>) -> bool {
        let config = self.config();
        let is_named = |member: &str| {
            let mut named = config.admin_hosts.iter().chain(config.controllers.iter().map(|host| &host.name));
            named.any(|named| [member, host_of(&config, member)].contains(&named.as_str()))
        };
        relayed_by.is_none_or(is_named)
    }

    pub(crate) async fn caller(&self, peer: Peer, is_from_admin_host: bool) -> Result<Caller, Refusal> {
        // The controller runs as SlurmUser.
        let is_admin = (peer.uid == 0 || peer.uid == geteuid().as_raw()) && is_from_admin_host;
        let caller = Caller { uid: peer.uid, gid: peer.gid, is_admin, rights: None };
        Ok(Caller { rights: self.rights_of(&caller, is_from_admin_host).await?, ..caller })
    }
}
