//! The hosts that hold a certificate: joining, renewing and revoking.
//!
//! The nodes' join file admits any compute node, and a host's own join file admits that host alone. A name may join
//! again with a new key while no agent holds it, as a diskless node must after each boot.
//!
//! A member is known by two keys: the one with which it last asked for a certificate, and the one in that certificate.
//! So it is let in whether or not the answer reached it.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use slalom_config::Config;
use slalom_model::{Bytes, Fault, Link, Refusal};
use slalom_protocol::{Reply, ToAgent, frame};
use slalom_store::Member;
use slalom_transport::{Authority, LOGIN_PREFIX, key_in};
use tokio::sync::{broadcast, oneshot};

use crate::controller::Controller;
use crate::engine::{Engine, now};
use crate::identity::callers::{host_of, is_admin_member};

/// After the controller starts, an agent that is alive has this long to connect before another may take its name.
const RECONNECT_SECONDS: i64 = 10;

/// Whether the nodes' join file admits that name. Root under any other name has rights beyond one node's.
pub fn is_compute_node(config: &Config, name: &str) -> bool {
    config.node(name).is_some() && !is_admin_member(config, name)
}

/// What a connection has proved.
pub(crate) struct Credential {
    pub name: String,
    key: Vec<u8>,
}

impl Engine {
    fn check_no_agent_holds(&self, name: &str) -> Result<(), Refusal> {
        if let Some(agent) = self.agents.get(name) {
            // A host that was reset has left its connection open. Writing to it brings that to light at once.
            agent.send(frame::encode(&ToAgent::Alive));
            return Err(Fault::ACCESS_DENIED.because(format!(
                "another agent is connected as {name}; stop it, or run `slalom revoke {name}` on the controller's host"
            )));
        }
        let node = self
            .scheduler
            .view()
            .nodes()
            .find(|node| node.spec.name == name);
        if let Some(Link::Unknown { since }) = node.map(|node| node.link)
            && now() < since.plus_seconds(RECONNECT_SECONDS)
        {
            let cause = format!(
                "the controller has just started, and waits a moment for {name}'s earlier agent"
            );
            return Err(Fault::ACCESS_DENIED.because(cause));
        }
        Ok(())
    }

    fn keep_member(&mut self, name: String, member: Member) -> Result<(), Refusal> {
        if keys_of(&member).any(|key| {
            self.members
                .by_key
                .get(&key)
                .is_some_and(|holder| *holder != name)
        }) {
            return Err(Fault::ACCESS_DENIED
                .because("another host has that key; delete member.key on a cloned host"));
        }
        self.members.insert(name.clone(), member.clone());
        self.commit.members.push((name, Some(member)));
        Ok(())
    }
}

impl Controller {
    /// The handshake has checked the certificate's signature and time. The answer does not rest on a commit, so a full
    /// disk makes no member a stranger.
    pub(crate) async fn member_with(&self, certificate: &[u8]) -> Option<Credential> {
        let (key, (answer, answered)) = (key_in(certificate)?, oneshot::channel());
        self.tell(move |engine| {
            let _ = answer.send(
                engine
                    .members
                    .by_key
                    .get(&key)
                    .cloned()
                    .map(|name| Credential { name, key }),
            );
        });
        // A controller that is stopping must close the connection, rather than refuse it as a stranger's.
        let Ok(credential) = answered.await else {
            return std::future::pending().await;
        };
        credential
    }

    fn certify(
        &self,
        authority: &Authority,
        name: &str,
        key: &[u8],
    ) -> Result<(Vec<u8>, Reply), Refusal> {
        let lifetime_seconds = self.config().certificate_seconds;
        let certificate =
            authority.certify(name, key, Duration::from_secs(lifetime_seconds.into()));
        let certificate =
            certificate.map_err(|error| Fault::INVALID_VALUE.because(error.to_string()))?;
        Ok((
            certificate.clone(),
            Reply::Certificate {
                certificate: Bytes(certificate),
                lifetime_seconds,
            },
        ))
    }

    pub(crate) async fn join(
        &self,
        authority: &Authority,
        name: String,
        from: IpAddr,
        token: &[u8],
        public_key: Vec<u8>,
    ) -> Result<Reply, Refusal> {
        let config = self.config();
        let host = host_of(&config, &name).to_owned();
        let is_own_token =
            authority.is_token_of(&host, token) || authority.is_token_of(&name, token);
        if !is_own_token && !authority.is_nodes_token(token) {
            let cause = format!(
                "the join file is not this cluster's present one, or is for another host than {host}"
            );
            return Err(Fault::ACCESS_DENIED.because(cause));
        }
        if !name.starts_with(LOGIN_PREFIX) && config.node(&name).is_none() {
            return Err(Fault::INVALID_NODE.because(format!(
                "the controller's configuration has no node {name:?}"
            )));
        }
        let is_admitted = is_own_token || is_compute_node(&config, &name);
        let (certificate, reply) = self.certify(authority, &name, &public_key)?;
        let revocations = self.revocations.clone();
        self.decide(move |engine| {
            let earlier = engine.members.by_name.get(&name);
            // The answer to its last try was lost, or its certificate ran out while it was away.
            if earlier.is_some_and(|member| keys_of(member).any(|key| key == public_key)) {
                return Ok(reply);
            }
            if !is_admitted {
                return Err(Fault::ACCESS_DENIED.because(format!(
                    "the nodes' join file admits no login host, controller's host or AdminHost; \
                     `slalom join-file {host}` prints one for this host"
                )));
            }
            let has_joined_before = earlier.is_some();
            if has_joined_before {
                engine.check_no_agent_holds(&name)?;
            }
            engine.keep_member(name.clone(), Member { public_key, certificate })?;
            let from = from.to_canonical();
            if has_joined_before {
                tracing::info!(%from, "{name:?} has joined again, and its earlier certificate is void");
                let _ = revocations.send(name);
            } else {
                tracing::info!(%from, "{name:?} has joined");
            }
            Ok(reply)
        })
        .await
    }

    pub(crate) async fn renew(
        &self,
        authority: &Authority,
        Credential { name, key }: &Credential,
        next_key: Vec<u8>,
    ) -> Result<Reply, Refusal> {
        let (certificate, reply) = self.certify(authority, name, &next_key)?;
        let (name, public_key) = (name.clone(), key.clone());
        self.decide(move |engine| {
            if engine.members.by_key.get(&public_key) != Some(&name) {
                return Err(Fault::ACCESS_DENIED.because("this host's certificate was revoked"));
            }
            engine.keep_member(
                name.clone(),
                Member {
                    public_key,
                    certificate,
                },
            )?;
            tracing::info!("{name:?} has renewed its certificate");
            Ok(reply)
        })
        .await
    }

    /// Ends a member's connection, and so also every command that it relays, as soon as that member is revoked.
    pub(crate) async fn until_revoked(
        &self,
        name: &str,
        mut revocations: broadcast::Receiver<String>,
        serving: impl Future<Output = io::Result<()>>,
    ) -> io::Result<()> {
        tokio::select! {
            biased;
            () = async { while revocations.recv().await.is_ok_and(|revoked| revoked != name) {} } => {}
            served = serving => return served,
        }
        let name = name.to_owned();
        self.tell(move |engine| {
            if engine
                .agents
                .get(&name)
                .is_some_and(|agent| agent.is_closed())
            {
                engine.agents.remove(&name);
                engine.scheduler.node_disconnected(&name);
            }
        });
        Ok(())
    }

    pub(crate) async fn revoke(&self, name: String) -> Result<(), Refusal> {
        let revocations = self.revocations.clone();
        self.decide(move |engine| {
            let name = [name.clone(), format!("{LOGIN_PREFIX}{name}")]
                .into_iter()
                .find(|name| engine.members.remove(name))
                .ok_or_else(|| {
                    Fault::INVALID_NODE
                        .because(format!("no node or login host called {name:?} has joined"))
                })?;
            engine.agents.remove(&name);
            engine.scheduler.node_disconnected(&name);
            let _ = revocations.send(name.clone());
            engine.commit.members.push((name, None));
            Ok(())
        })
        .await
    }
}

#[derive(Default)]
pub(crate) struct Members {
    by_name: HashMap<String, Member>,
    by_key: HashMap<Vec<u8>, String>,
}

fn keys_of(member: &Member) -> impl Iterator<Item = Vec<u8>> + use<> {
    key_in(&member.certificate)
        .into_iter()
        .chain([member.public_key.clone()])
}

impl Members {
    pub fn of(saved: Vec<(String, Member)>) -> Self {
        let mut members = Self::default();
        saved
            .into_iter()
            .for_each(|(name, member)| members.insert(name, member));
        members
    }

    fn insert(&mut self, name: String, member: Member) {
        self.remove(&name);
        self.by_key
            .extend(keys_of(&member).map(|key| (key, name.clone())));
        self.by_name.insert(name, member);
    }

    fn remove(&mut self, name: &str) -> bool {
        let Some(member) = self.by_name.remove(name) else {
            return false;
        };
        keys_of(&member).for_each(|key| _ = self.by_key.remove(&key));
        true
    }
}
