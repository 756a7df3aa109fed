//! A host's requests to join the cluster and to renew its certificate, and revoking one.
//!
//! A *member* is a host that holds a certificate. The nodes' join file admits any compute node, and
//! a host's own join file admits that host alone. This file checks join files and signs
//! certificates; the engine decides whether a name is free (`engine/state/members.rs`).

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use slalom_config::Config;
use slalom_model::{Bytes, Fault, Refusal};
use slalom_protocol::Reply;
use slalom_store::Member;
use slalom_transport::{Authority, LOGIN_PREFIX, key_in};
use tokio::sync::broadcast;

use super::callers::{host_of, is_admin_member};
use crate::controller::Controller;
use crate::engine::{Command, JoiningHost};

/// Whether the nodes' join file admits that name. Root under any other name has rights beyond one
/// node's.
pub fn is_compute_node(config: &Config, name: &str) -> bool {
    config.node(name).is_some() && !is_admin_member(config, name)
}

/// The member whose key a connection has proved that it holds.
pub(crate) struct ProvenMember {
    pub name: String,
    key: Vec<u8>,
}

impl Controller {
    /// The member that holds a certificate, whose signature and time the handshake has checked.
    pub(crate) async fn member_with(&self, certificate: &[u8]) -> Option<ProvenMember> {
        let key = key_in(certificate)?;
        let found = self.ask(|reply| Command::FindMember {
            key: key.clone(),
            reply,
        });
        match found.await {
            Ok(name) => Some(ProvenMember { name: name?, key }),
            // The controller is stopping, which closes the connection. It must not be refused as
            // that of a host that is no member.
            Err(_) => std::future::pending().await,
        }
    }

    pub(crate) async fn join(
        &self,
        authority: &Authority,
        name: String,
        address: IpAddr,
        token: &[u8],
        public_key: Vec<u8>,
    ) -> Result<Reply, Refusal> {
        let config = self.config();
        let host = host_of(&config, &name).to_owned();
        let is_own_token =
            authority.is_token_of(&host, token) || authority.is_token_of(&name, token);
        if !is_own_token && !authority.is_nodes_token(token) {
            return Err(Fault::ACCESS_DENIED.because(format!(
                "the join file is not this cluster's present one, or is for another host than {host}"
            )));
        }
        if !name.starts_with(LOGIN_PREFIX) && config.node(&name).is_none() {
            let cause = format!("the controller's configuration has no node {name:?}");
            return Err(Fault::INVALID_NODE.because(cause));
        }
        let (certificate, reply) = self.certify(authority, &name, &public_key)?;
        let host = Box::new(JoiningHost {
            is_admitted: is_own_token || is_compute_node(&config, &name),
            name,
            host,
            address,
            member: Member {
                public_key,
                certificate,
            },
        });
        self.ask(|reply| Command::Join { host, reply }).await?;
        Ok(reply)
    }

    pub(crate) async fn renew(
        &self,
        authority: &Authority,
        proven: &ProvenMember,
        next_key: &[u8],
    ) -> Result<Reply, Refusal> {
        let name = proven.name.clone();
        let (certificate, reply) = self.certify(authority, &name, next_key)?;
        let member = Member {
            public_key: proven.key.clone(),
            certificate,
        };
        self.ask(|reply| Command::RenewCertificate {
            name,
            member,
            reply,
        })
        .await?;
        Ok(reply)
    }

    /// Signs a certificate. It also gives the reply that carries it.
    fn certify(
        &self,
        authority: &Authority,
        name: &str,
        key: &[u8],
    ) -> Result<(Vec<u8>, Reply), Refusal> {
        let lifetime_seconds = self.config().certificate_seconds;
        let certificate = authority
            .certify(name, key, Duration::from_secs(lifetime_seconds.into()))
            .map_err(|error| Fault::INVALID_VALUE.because(error.to_string()))?;
        let reply = Reply::Certificate {
            certificate: Bytes(certificate.clone()),
            lifetime_seconds,
        };
        Ok((certificate, reply))
    }

    /// Serves a member's connection, but ends it as soon as that member is revoked. That also ends
    /// a command that it relays.
    pub(crate) async fn until_revoked(
        &self,
        name: &str,
        mut revocations: broadcast::Receiver<String>,
        serving: impl Future<Output = io::Result<()>>,
    ) -> io::Result<()> {
        // An error means that revocations were missed, and this member may be among them.
        let revoked = async {
            while revocations
                .recv()
                .await
                .is_ok_and(|revoked| revoked != name)
            {}
        };
        tokio::select! {
            biased;
            () = revoked => {}
            served = serving => return served,
        }
        let name = name.to_owned();
        self.tell(Command::MemberCutOff { name }).await;
        Ok(())
    }
}
