//! Works out a caller's rights from their user id and from the host that the request comes from.
//!
//! `relayed_by` is always the member that vouches for a caller on another host, or `None` for one on this host.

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
    let standby = member
        .strip_prefix(STANDBY_PREFIX)
        .filter(|name| config.controllers.iter().any(|host| host.name == *name));
    standby
        .or(member.strip_prefix(LOGIN_PREFIX))
        .or_else(|| Some(&config.node(member)?.host))
        .unwrap_or(member)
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

/// All the nodes on a node's host, since any one of their agents may relay for it. None for a login host.
fn nodes_beside(config: &Config, member: &str) -> Vec<String> {
    let Some(own) = config.node(member) else {
        return Vec::new();
    };
    config
        .nodes
        .iter()
        .filter(|node| node.host == own.host)
        .map(|node| node.name.clone())
        .collect()
}

fn is_root_or_slurm_user(uid: u32) -> bool {
    // The controller runs as SlurmUser.
    uid == 0 || uid == geteuid().as_raw()
}

impl Controller {
    /// Root on a node can be any user there, so administrators count as such only on the hosts that are named for it.
    pub(crate) fn is_admin_host(&self, relayed_by: Option<&str>) -> bool {
        relayed_by.is_none_or(|member| is_admin_member(&self.config(), member))
    }

    /// A caller whom the kernel of their host has identified.
    pub(crate) async fn caller_on_host(
        &self,
        peer: Peer,
        relayed_by: Option<&str>,
    ) -> Result<Caller, Refusal> {
        match relayed_by {
            Some(member) if is_root_or_slurm_user(peer.uid) && !self.is_admin_host(relayed_by) => {
                let caller = Caller {
                    uid: peer.uid,
                    gid: peer.gid,
                    is_admin: false,
                    rights: None,
                };
                let rights = self.look_up_rights(&caller, false).await?;
                let own_nodes = nodes_beside(&self.config(), member);
                Ok(Caller {
                    rights: Some(Rights {
                        own_nodes,
                        ..rights
                    }),
                    ..caller
                })
            }
            _ => self.caller(peer, self.is_admin_host(relayed_by)).await,
        }
    }

    /// A caller with no rights over a node, such as the holder of a token.
    pub(crate) async fn caller(
        &self,
        peer: Peer,
        is_from_admin_host: bool,
    ) -> Result<Caller, Refusal> {
        let is_admin = is_root_or_slurm_user(peer.uid) && is_from_admin_host;
        let caller = Caller {
            uid: peer.uid,
            gid: peer.gid,
            is_admin,
            rights: None,
        };
        Ok(Caller {
            rights: self.rights_of(&caller, is_from_admin_host).await?,
            ..caller
        })
    }

    /// `None` where everybody but the administrators is alike, which saves looking the user up.
    pub(crate) async fn rights_of(
        &self,
        caller: &Caller,
        is_from_admin_host: bool,
    ) -> Result<Option<Rights>, Refusal> {
        let has_accounts = self.snapshot().directory().last_ids != Directory::FIRST_IDS;
        let has_secrets = self.config().policy.private != Privacy::default();
        if caller.is_admin || !(has_accounts || has_secrets) {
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
        let user = self
            .people
            .owner(caller.uid, Some(caller.gid))
            .await?
            .user
            .clone();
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
