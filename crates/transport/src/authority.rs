//! The controller's own certificate authority, made on first start.
//!
//! A host that shows a join file's token gets a certificate from it. From then on the host and the
//! controller know each other by mutual TLS.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, PKCS_ED25519,
    PublicKeyData, SignatureAlgorithm,
};
use ring::hmac;
use rustls::client::WantsClientCert;
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::kx_group::X25519;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, ServerConfig};
use slalom_protocol::{random, same_secret};
use tokio_rustls::TlsAcceptor;

use crate::JOIN_FILE;
use crate::credentials::{CONTROLLER_NAME, JoinFile, read_fields, write_fields};

pub const AUTHORITY_FILE: &str = "slalom.authority";
const LABEL: &str = "slalom-authority-1";

const PUBLIC_KEY_BYTES: usize = 32;
const TOKEN_BYTES: usize = 32;

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    join: JoinFile,
}

struct PublicKey<'a>(&'a [u8]);

impl PublicKeyData for PublicKey<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &PKCS_ED25519
    }
}

fn named(name: &str) -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters
}

pub(crate) fn new_key() -> io::Result<KeyPair> {
    KeyPair::generate_for(&PKCS_ED25519).map_err(io::Error::other)
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it builds with a C compiler alone"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The start of a member's TLS settings, which trust this authority alone.
pub(crate) fn trusting(
    authority: &[u8],
) -> io::Result<ConfigBuilder<ClientConfig, WantsClientCert>> {
    // Left to choose, rustls takes P-384, which costs three times as much as all the rest of a
    // handshake.
    let provider = CryptoProvider {
        kx_groups: vec![X25519],
        ..Arc::unwrap_or_clone(provider())
    };
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS13]);
    Ok(builder
        .map_err(io::Error::other)?
        .with_root_certificates(roots(authority)?))
}

fn roots(authority: &[u8]) -> io::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from(authority))
        .map_err(io::Error::other)?;
    Ok(Arc::new(roots))
}

/// The public key that one of an authority's certificates is for.
pub fn key_in(certificate: &[u8]) -> Option<Vec<u8>> {
    let certificate = CertificateDer::from(certificate);
    let described = ParsedCertificate::try_from(&certificate)
        .ok()?
        .subject_public_key_info();
    described.last_chunk::<PUBLIC_KEY_BYTES>().map(Vec::from)
}

/// The token that admits one host. It takes the authority's key to work it out, so the nodes' join
/// file gives no host's token away. It changes with the nodes' token, so that one step replaces all
/// join files.
fn host_token(authority_key: &[u8], nodes_token: &[u8], host: &str) -> Vec<u8> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, authority_key);
    hmac::sign(&key, &[nodes_token, host.as_bytes()].concat())
        .as_ref()
        .to_vec()
}

/// The join file that admits one host, from the files in a controller's state folder.
pub(crate) fn join_file_for(host: &str, state_dir: &Path) -> io::Result<JoinFile> {
    let nodes = JoinFile::read(&state_dir.join(JOIN_FILE))?.ok_or(io::ErrorKind::NotFound)?;
    let [key, _] =
        read_fields(&state_dir.join(AUTHORITY_FILE), LABEL)?.ok_or(io::ErrorKind::NotFound)?;
    Ok(JoinFile {
        token: host_token(&key, &nodes.token, host),
        authority: nodes.authority,
    })
}

/// What `slalom join-file HOST` prints.
pub fn join_file_text_for(host: &str, state_dir: &Path) -> io::Result<String> {
    Ok(join_file_for(host, state_dir)?.text())
}

/// The authority's key and its self-signed certificate.
fn read_or_create_key(
    path: &Path,
    parameters: &CertificateParams,
) -> io::Result<(KeyPair, Vec<u8>)> {
    if let Some([key, certificate]) = read_fields(path, LABEL)? {
        let key = KeyPair::try_from(key).map_err(io::Error::other)?;
        return Ok((key, certificate));
    }
    let key = new_key()?;
    let certificate = parameters.self_signed(&key).map_err(io::Error::other)?;
    write_fields(path, LABEL, &[key.serialized_der(), certificate.der()])?;
    Ok((key, certificate.der().to_vec()))
}

/// One that names another authority is replaced.
fn read_or_create_join_file(path: &Path, authority: Vec<u8>) -> io::Result<JoinFile> {
    if let Some(join) = JoinFile::read(path)?
        && join.authority == authority
    {
        return Ok(join);
    }
    let join = JoinFile {
        token: random::<TOKEN_BYTES>().to_vec(),
        authority,
    };
    join.write(path)?;
    Ok(join)
}

impl Authority {
    /// Also leaves the nodes' join file in `state_dir`. Deleting that file and starting again
    /// changes its token.
    pub fn open(state_dir: &Path) -> io::Result<Self> {
        let mut parameters = named("Slalom cluster authority");
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let (key, certificate) = read_or_create_key(&state_dir.join(AUTHORITY_FILE), &parameters)?;
        let join = read_or_create_join_file(&state_dir.join(JOIN_FILE), certificate)?;
        Ok(Self {
            issuer: Issuer::new(parameters, key),
            join,
        })
    }

    /// Whether it is the token of the compute nodes' join file.
    pub fn is_nodes_token(&self, token: &[u8]) -> bool {
        same_secret(token, &self.join.token)
    }

    /// Whether it is the token of the join file for that host alone.
    pub fn is_token_of(&self, host: &str, token: &[u8]) -> bool {
        same_secret(
            token,
            &host_token(self.issuer.key().serialized_der(), &self.join.token, host),
        )
    }

    /// A member's certificate. It has no start date, so a controller whose clock is behind accepts
    /// it.
    pub fn certify(
        &self,
        name: &str,
        public_key: &[u8],
        lifetime: Duration,
    ) -> io::Result<Vec<u8>> {
        if public_key.len() != PUBLIC_KEY_BYTES {
            return Err(io::Error::other("that is not an Ed25519 key"));
        }
        let mut parameters = named(name);
        parameters.not_after =
            rcgen::date_time_ymd(1970, 1, 1) + UNIX_EPOCH.elapsed().unwrap_or_default() + lifetime;
        Ok(parameters
            .signed_by(&PublicKey(public_key), &self.issuer)
            .map_err(io::Error::other)?
            .der()
            .to_vec())
    }

    /// The controller's end of TLS. It lets in a peer that shows no certificate, so that it can
    /// join; the caller must allow it nothing else.
    pub fn acceptor(&self) -> io::Result<TlsAcceptor> {
        let key = new_key()?;
        let parameters =
            CertificateParams::new([CONTROLLER_NAME.to_owned()]).map_err(io::Error::other)?;
        let certificate = parameters
            .signed_by(&key, &self.issuer)
            .map_err(io::Error::other)?;
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots(&self.join.authority)?, provider())
                .allow_unauthenticated()
                .build()
                .map_err(io::Error::other)?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(io::Error::other)?
            .with_client_cert_verifier(verifier)
            .with_single_cert(
                vec![certificate.into()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            )
            .map_err(io::Error::other)?;
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config).into())
    }
}
