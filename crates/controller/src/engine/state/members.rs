//! The hosts that hold a certificate, and the decisions to admit, renew and revoke them.
//!
//! A member is known by two keys: the one with which it last asked for a certificate, and the one
//! in that certificate. So it is let in whether or not the answer reached it.

use std::collections::HashMap;

use slalom_model::{Fault, Link, Refusal};
use slalom_protocol::ToAgent;
use slalom_store::Member;
use slalom_transport::{LOGIN_PREFIX, key_in};

use super::State;
use crate::controller::now;
use crate::engine::{JoiningHost, Recipients};

/// After the controller starts, an agent that is alive has this long to connect before another may
/// take its name.
const RECONNECT_SECONDS: i64 = 10;

#[derive(Default)]
pub(super) struct Members {
    by_name: HashMap<String, Member>,
    names_by_key: HashMap<Vec<u8>, String>,
}

fn keys_of(member: &Member) -> Vec<Vec<u8>> {
    let mut keys = vec![member.public_key.clone()];
    keys.extend(key_in(&member.certificate));
    keys
}

impl Members {
    pub fn of(saved: Vec<(String, Member)>) -> Self {
        let mut members = Self::default();
        for (name, member) in saved {
            members.insert(name, member);
        }
        members
    }

    pub fn holder_of(&self, key: &[u8]) -> Option<&String> {
        self.names_by_key.get(key)
    }

    fn insert(&mut self, name: String, member: Member) {
        self.remove(&name);
        for key in keys_of(&member) {
            self.names_by_key.insert(key, name.clone());
        }
        self.by_name.insert(name, member);
    }

    fn remove(&mut self, name: &str) {
        if let Some(member) = self.by_name.remove(name) {
            for key in keys_of(&member) {
                self.names_by_key.remove(&key);
            }
        }
    }
}

impl State {
    /// A name may join again with a new key while no agent holds it, as a diskless node must after
    /// each boot.
    pub(super) fn join(&mut self, joining: JoiningHost) -> Result<(), Refusal> {
        let JoiningHost {
            name,
            host,
            address,
            member,
            is_admitted,
        } = joining;
        // The answer to its last try was lost, or its certificate ran out while it was away.
        if self.members.holder_of(&member.public_key) == Some(&name) {
            return Ok(());
        }
        if !is_admitted {
            return Err(Fault::ACCESS_DENIED.because(format!(
                "the nodes' join file admits no login host, controller's host or AdminHost; \
                 `slalom join-file {host}` prints one for this host"
            )));
        }
        let from = address.to_canonical();
        if !self.members.by_name.contains_key(&name) {
            self.save_member(&name, member)?;
            tracing::info!(%from, "{name:?} has joined");
            return Ok(());
        }
        self.check_no_agent_holds(&name)?;
        self.save_member(&name, member)?;
        tracing::info!(%from, "{name:?} has joined again, and its earlier certificate is void");
        let _ = self.revocations.send(name);
        Ok(())
    }

    pub(super) fn renew_certificate(
        &mut self,
        name: String,
        member: Member,
    ) -> Result<(), Refusal> {
        if self.members.holder_of(&member.public_key) != Some(&name) {
            return Err(Fault::ACCESS_DENIED.because("this host's certificate was revoked"));
        }
        self.save_member(&name, member)?;
        tracing::info!("{name:?} has renewed its certificate");
        Ok(())
    }

    pub(super) fn revoke(&mut self, name: &str) -> Result<(), Refusal> {
        let candidates = [name.to_owned(), format!("{LOGIN_PREFIX}{name}")];
        let is_member = |candidate: &String| self.members.by_name.contains_key(candidate);
        let Some(member) = candidates.into_iter().find(is_member) else {
            let cause = format!("no node or login host called {name:?} has joined");
            return Err(Fault::INVALID_NODE.because(cause));
        };
        self.members.remove(&member);
        self.disconnect(&member);
        self.commit.members.push((member.clone(), None));
        let _ = self.revocations.send(member);
        Ok(())
    }

    fn check_no_agent_holds(&mut self, name: &str) -> Result<(), Refusal> {
        if self.agents.contains_key(name) {
            // A host that was reset has left its connection open. A write brings that to light.
            self.tell_agents(Recipients::Nodes(vec![name.to_owned()]), &ToAgent::Alive);
            return Err(Fault::ACCESS_DENIED.because(format!(
                "another agent is connected as {name}; stop it, or run `slalom revoke {name}` on \
                 the controller's host"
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
            return Err(Fault::ACCESS_DENIED.because(format!(
                "the controller has just started, and waits a moment for {name}'s earlier agent"
            )));
        }
        Ok(())
    }

    fn save_member(&mut self, name: &str, member: Member) -> Result<(), Refusal> {
        for key in keys_of(&member) {
            if self
                .members
                .holder_of(&key)
                .is_some_and(|holder| holder != name)
            {
                let cause = "another host has that key; delete member.key on a cloned host";
                return Err(Fault::ACCESS_DENIED.because(cause));
            }
        }
        self.members.insert(name.to_owned(), member.clone());
        self.commit.members.push((name.to_owned(), Some(member)));
        Ok(())
    }
}
