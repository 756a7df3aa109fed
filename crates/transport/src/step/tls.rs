//! TLS 1.3 for a step's own connections: from its supervisors to srun or sattach, and from one
//! supervisor to another.
//!
//! Both ends have the step's secret, which came through the controller. They derive the same
//! Ed25519 key from it. The listener presents that as a raw public key (RFC 7250), and the caller
//! accepts no other. The caller then proves itself in its first message, inside the encrypted
//! connection.
//!
//! A listener also takes plain connections, because a supervisor of release 0.1.0 makes no other.
//! That allows no downgrade: a plain caller needs the same proof, and one that was told to use TLS
//! never sends its proof without.

use std::io;
use std::sync::Arc;

use crate::Stream;
use ring::hmac;
use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::ring::kx_group::X25519;
use rustls::crypto::ring::sign::any_eddsa_type;
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{
    CertificateDer, PrivatePkcs8KeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::{AlwaysResolvesServerRawPublicKeys, NoServerSessionStorage};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, ServerConfig,
    SignatureScheme,
};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use slalom_protocol::step::Secret;

/// TLS opens with this byte. A plain connection opens with 0, the high byte of a short frame's
/// length.
pub(super) const HANDSHAKE_RECORD: u8 = 22;
/// What precedes the 32 bytes of an Ed25519 key in PKCS #8 (RFC 8410).
const PKCS8_PREFIX: [u8; 16] = [
    0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20,
];
/// rustls would ask the kernel for 4 kB at a time.
const READ_BUFFER_BYTES: usize = 32 << 10;

/// The listening end, for all the connections of one secret.
#[derive(Clone)]
pub struct Acceptor(pub(super) Arc<ServerConfig>);

impl Acceptor {
    pub fn new(secret: &Secret) -> io::Result<Self> {
        let key = AlwaysResolvesServerRawPublicKeys::new(Arc::new(listeners_key(secret)?));
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(key));
        config.send_tls13_tickets = 0;
        config.session_storage = Arc::new(NoServerSessionStorage {});
        Ok(Self(Arc::new(config)))
    }

    /// Nothing is known of the caller yet. What is written to the stream must be flushed.
    pub async fn accept(&self, socket: TcpStream) -> io::Result<Stream> {
        let mut socket = BufReader::with_capacity(READ_BUFFER_BYTES, socket);
        if socket.fill_buf().await?.first() == Some(&HANDSHAKE_RECORD) {
            Ok(Box::new(
                TlsAcceptor::from(self.0.clone()).accept(socket).await?,
            ))
        } else {
            Ok(Box::new(socket))
        }
    }
}

/// The calling end of one connection.
pub(super) fn client(secret: &Secret) -> io::Result<ClientConnection> {
    let provider = provider();
    let public_key = listeners_key(secret)?.cert[0].to_vec();
    let verifier = PinnedKey {
        public_key,
        algorithms: provider.signature_verification_algorithms,
    };
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    // The key identifies the listener, so the name is never looked at.
    let name = ServerName::try_from("step.slalom").map_err(io::Error::other)?;
    ClientConnection::new(Arc::new(config), name).map_err(io::Error::other)
}

/// X25519 is by far the quickest of the key exchanges.
fn provider() -> Arc<CryptoProvider> {
    Arc::new(CryptoProvider {
        kx_groups: vec![X25519],
        ..Arc::unwrap_or_clone(crate::provider())
    })
}

fn listeners_key(secret: &Secret) -> io::Result<CertifiedKey> {
    let seed = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, &secret.0),
        b"slalom step listener key",
    );
    let encoded = PrivatePkcs8KeyDer::from([&PKCS8_PREFIX, seed.as_ref()].concat());
    let key = any_eddsa_type(&encoded).map_err(io::Error::other)?;
    let public_key = key
        .public_key()
        .ok_or_else(|| io::Error::other("the key has no public half"))?
        .to_vec();
    Ok(CertifiedKey::new(vec![public_key.into()], key))
}

/// Accepts a listener only if it signs the handshake with this key.
#[derive(Debug)]
struct PinnedKey {
    public_key: Vec<u8>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for PinnedKey {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp_response: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if presented[..] == self.public_key[..] {
            Ok(ServerCertVerified::assertion())
        } else {
            Err(CertificateError::UnknownIssuer.into())
        }
    }

    fn verify_tls12_signature(
        &self,
        _message: &[u8],
        _presented: &CertificateDer<'_>,
        _signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(rustls::Error::General("only TLS 1.3 is used".to_owned()))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        _presented: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = SubjectPublicKeyInfoDer::from(&self.public_key[..]);
        verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}
