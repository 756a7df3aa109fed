//! Works out a caller's rights from their user id and from the host that the request comes from.
//!
//! Throughout the controller, `relayed_by` is the member that vouches for a caller on another host.
//! It is `None` for a caller on this host.

use nix::unistd::geteuid;
use slalom_config::{Config, Privacy};
use slalom_model::Refusal;
use slalom_model::accounting::{AdminLevel, Directory};
use slalom_protocol::Peer;
use slalom_scheduler::{Caller, Rights};
use slalom_transport::{LOGIN_PREFIX, STANDBY_PREFIX};

use crate::controller::Controller;

/// The name of the host behind a member's name.
pub(crate) fn host_of<'a>(config: &'a Config, member: &'a str) -> &'a str {
    if let Some(host) = member.strip_prefix(STANDBY_PREFIX)
        && config
            .controllers
            .iter()
            .any(|controller| controller.name == host)
    {
        return host;
    }
    if let Some(host) = member.strip_prefix(LOGIN_PREFIX) {
        return host;
    }
    config.node(member).map_or(member, |node| &node.host)
}

/// Whether the member is on a controller's host or one of AdminHosts.
pub(crate) fn is_admin_member(config: &Config, member: &str) -> bool {
    let host = host_of(config, member);
    let controllers = config.controllers.iter().map(|controller| &controller.name);
    config
        .admin_hosts
        .iter()
        .chain(controllers)
        .any(|named| named == member || named == host)
}

/// All the nodes on a member's host, since any one of their agents may relay for it. A login host
/// has none.
fn nodes_on_host_of(config: &Config, member: &str) -> Vec<String> {
    let Some(relay) = config.node(member) else {
        return Vec::new();
    };
    config
        .nodes
        .iter()
        .filter(|node| node.host == relay.host)
        .map(|node| node.name.clone())
        .collect()
}

fn is_root_or_slurm_user(uid: u32) -> bool {
    // The controller runs as SlurmUser.
    uid == 0 || uid == geteuid().as_raw()
}

impl Controller {
    /// Whether administrators count as such on the caller's host. Root on a node can be any user
    /// there, so they do only on controllers' hosts and AdminHosts.
    pub(crate) fn is_admin_host(&self, relayed_by: Option<&str>) -> bool {
        relayed_by.is_none_or(|member| is_admin_member(&self.config(), member))
    }

    /// A caller whom the kernel of their host has identified.
    pub(crate) async fn caller_on_host(
        &self,
        peer: Peer,
        relayed_by: Option<&str>,
    ) -> Result<Caller, Refusal> {
        let is_from_admin_host = self.is_admin_host(relayed_by);
        match relayed_by {
            Some(member) if is_root_or_slurm_user(peer.uid) && !is_from_admin_host => {
                self.root_on_node(peer, member).await
            }
            _ => self.caller(peer, is_from_admin_host).await,
        }
    }

    /// Root on a node is no administrator, but has some rights over that host's own nodes.
    async fn root_on_node(&self, peer: Peer, member: &str) -> Result<Caller, Refusal> {
        let mut caller = Caller {
            uid: peer.uid,
            gid: peer.gid,
            is_admin: false,
            rights: None,
        };
        let mut rights = self.look_up_rights(&caller, false).await?;
        rights.own_nodes = nodes_on_host_of(&self.config(), member);
        caller.rights = Some(rights);
        Ok(caller)
    }

    /// A caller with no rights over a node, such as the holder of a token.
    pub(crate) async fn caller(
        &self,
        peer: Peer,
        is_from_admin_host: bool,
    ) -> Result<Caller, Refusal> {
        let is_admin = is_root_or_slurm_user(peer.uid) && is_from_admin_host;
        let mut caller = Caller {
            uid: peer.uid,
            gid: peer.gid,
            is_admin,
            rights: None,
        };
        caller.rights = self.rights_of(&caller, is_from_admin_host).await?;
        Ok(caller)
    }

    /// What the accounts and PrivateData give the caller. It is `None` if all but the
    /// administrators are alike, which saves looking the user up.
    pub(crate) async fn rights_of(
        &self,
        caller: &Caller,
        is_from_admin_host: bool,
    ) -> Result<Option<Rights>, Refusal> {
        let has_accounts = self.snapshot().directory().last_ids != Directory::FIRST_IDS;
        let has_private_data = self.config().policy.private != Privacy::default();
        if caller.is_admin || !(has_accounts || has_private_data) {
            return Ok(None);
        }
        self.look_up_rights(caller, is_from_admin_host)
            .await
            .map(Some)
    }

    async fn look_up_rights(
        &self,
        caller: &Caller,
        is_from_admin_host: bool,
    ) -> Result<Rights, Refusal> {
        let owner = self.users.owner(caller.uid, Some(caller.gid)).await?;
        let user = owner.user.clone();
        let directory = self.snapshot().directory().clone();
        let level = match directory.users.get(&user) {
            Some(listed) if is_from_admin_host => listed.level,
            _ => AdminLevel::None,
        };
        let privacy = self.config().policy.private;
        Ok(Rights {
            user,
            level,
            directory,
            privacy,
            own_nodes: caller.own_nodes().to_vec(),
        })
    }
}
