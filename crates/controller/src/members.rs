//! The hosts that hold a certificate. A name joins once, and keeps its place until it is revoked.

use slalom_model::{Bytes, Fault, Refusal};
use slalom_store::Member;
use slalom_wire::{Authority, LOGIN_PREFIX};

use crate::controller::Controller;

impl Controller {
    pub(crate) async fn member_with(&self, certificate: Vec<u8>) -> Option<String> {
        let name = self.decide(move |engine| Ok(engine.members.name_of(&certificate)));
        name.await.ok().flatten()
    }

    pub(crate) async fn join(
        &self,
        authority: &Authority,
        name: String,
        token: &[u8],
        public_key: Vec<u8>,
    ) -> Result<Bytes, Refusal> {
        if !authority.accepts_token(token) {
            return Err(Fault::ACCESS_DENIED.because("the join file is not this cluster's present one"));
        }
        if !name.starts_with(LOGIN_PREFIX) && self.config().node(&name).is_none() {
            return Err(Fault::INVALID_NODE.because(format!("the controller's configuration has no node {name:?}")));
        }
        let certificate =
            authority.certify(&name, &public_key).map_err(|error| Fault::INVALID_VALUE.because(error.to_string()))?;
        self.decide(move |engine| match engine.members.get(&name) {
            // The answer to its last try was lost.
            Some(member) if member.public_key == public_key => Ok(Bytes(member.certificate.clone())),
            Some(_) => Err(Fault::ACCESS_DENIED.because(format!(
                "{name} has joined before, with another key; if it was reinstalled, run `slalom revoke {name}` on the controller's host"
            ))),
            None => {
                tracing::info!("{name:?} has joined");
                let member = Member { public_key, certificate: certificate.clone() };
                engine.members.insert(name.clone(), member.clone());
                engine.commit.members.push((name, Some(member)));
                Ok(Bytes(certificate))
            }
        })
        .await
    }

    pub(crate) async fn revoke(&self, name: String) -> Result<(), Refusal> {
        self.decide(move |engine| {
            let name = [name.clone(), format!("{LOGIN_PREFIX}{name}")]
                .into_iter()
                .find(|name| engine.members.remove(name))
                .ok_or_else(|| {
                    Fault::INVALID_NODE.because(format!("no node or login host called {name:?} has joined"))
                })?;
            engine.agents.remove(&name);
            engine.scheduler.node_disconnected(&name);
            engine.commit.members.push((name, None));
            Ok(())
        })
        .await
    }
}

#[derive(Default)]
pub(crate) struct Members {
    by_name: std::collections::HashMap<String, Member>,
    by_certificate: std::collections::HashMap<Vec<u8>, String>,
}

impl Members {
    pub fn of(saved: Vec<(String, Member)>) -> Self {
        let mut members = Self::default();
        saved.into_iter().for_each(|(name, member)| members.insert(name, member));
        members
    }

    fn get(&self, name: &str) -> Option<&Member> {
        self.by_name.get(name)
    }

    fn name_of(&self, certificate: &[u8]) -> Option<String> {
        self.by_certificate.get(certificate).cloned()
    }

    fn insert(&mut self, name: String, member: Member) {
        self.by_certificate.insert(member.certificate.clone(), name.clone());
        self.by_name.insert(name, member);
    }

    fn remove(&mut self, name: &str) -> bool {
        self.by_name.remove(name).and_then(|member| self.by_certificate.remove(&member.certificate)).is_some()
    }
}
