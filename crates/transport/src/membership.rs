//! The key and certificate of a member: a node or a login host that has joined the cluster. They
//! are kept in one file, so that they change together.

use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rcgen::KeyPair;
use rustls::ClientConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use slalom_protocol::{Reply, unexpected_reply};

use crate::authority::trusting;
use crate::credentials::{read_fields, write_fields};

const FILE: &str = "member.certificate";
const LABEL: &str = "slalom-certificate-1";

pub(crate) struct Membership {
    pub authority: Vec<u8>,
    certificate: Vec<u8>,
    key: Vec<u8>,
    /// By this host's clock, which need not agree with the controller's.
    issued_at: Duration,
    lifetime: Duration,
}

/// Since the epoch.
fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Membership {
    /// From the reply to a join or a renewal.
    pub fn granted(authority: Vec<u8>, key: &KeyPair, reply: Reply) -> io::Result<Self> {
        let Reply::Certificate {
            certificate,
            lifetime_seconds,
        } = reply
        else {
            return Err(io::Error::other(unexpected_reply()));
        };
        let lifetime = Duration::from_secs(lifetime_seconds.into());
        Ok(Self {
            authority,
            certificate: certificate.0,
            key: key.serialize_der(),
            issued_at: now(),
            lifetime,
        })
    }

    pub fn read(folder: &Path) -> io::Result<Option<Self>> {
        let time =
            |bytes: Vec<u8>| Duration::from_millis(bytes.try_into().map_or(0, u64::from_be_bytes));
        let Some([authority, certificate, key, issued_at, lifetime]) =
            read_fields(&folder.join(FILE), LABEL)?
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            authority,
            certificate,
            key,
            issued_at: time(issued_at),
            lifetime: time(lifetime),
        }))
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let [issued_at, lifetime] =
            [self.issued_at, self.lifetime].map(|time| (time.as_millis() as u64).to_be_bytes());
        write_fields(
            &folder.join(FILE),
            LABEL,
            &[
                &self.authority,
                &self.certificate,
                &self.key,
                &issued_at,
                &lifetime,
            ],
        )
    }

    pub fn key(&self) -> io::Result<KeyPair> {
        KeyPair::try_from(&self.key[..]).map_err(io::Error::other)
    }

    pub fn has_expired(&self) -> bool {
        now() >= self.issued_at + self.lifetime
    }

    /// It is due after a third of its lifetime, or at once if the clock has been put back.
    pub fn until_renewal(&self) -> Duration {
        let age = SystemTime::now().duration_since(UNIX_EPOCH + self.issued_at);
        age.map_or(Duration::ZERO, |age| {
            (self.lifetime / 3).saturating_sub(age)
        })
    }

    /// The TLS settings with which this member connects.
    pub fn settings(&self) -> io::Result<ClientConfig> {
        let chain = vec![self.certificate.clone().into()];
        let key = PrivatePkcs8KeyDer::from(self.key.clone());
        trusting(&self.authority)?
            .with_client_auth_cert(chain, key.into())
            .map_err(io::Error::other)
    }
}
