//! TLS to a PostgreSQL server: what libpq's `sslmode` and `sslrootcert` ask for, and the checks of
//! the certificate.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use webpki::RawPublicKeyEntity;
use x509_cert::der::{Decode, Encode};

use crate::Error;

/// As `sslrootcert`, it stands for the authorities that this host trusts.
const SYSTEM_AUTHORITIES: &str = "system";

/// The parameters of a URL that tokio-postgres does not know, or knows only in part.
#[derive(Default)]
pub(super) struct TlsParameters {
    mode: Option<String>,
    authority_file: Option<PathBuf>,
}

impl TlsParameters {
    /// Gives the URL without these parameters, and the parameters.
    pub fn take_from(url: &str) -> (String, Self) {
        let mut found = Self::default();
        // A password may have a question mark in it.
        let after_user = url.find('@').unwrap_or(0);
        let Some(mark) = url[after_user..].find('?') else {
            return (url.to_owned(), found);
        };
        let (address, query) = url.split_at(after_user + mark + 1);
        let decode = |value| percent_decode_str(value).decode_utf8_lossy().into_owned();
        let mut others = Vec::new();
        for parameter in query.split('&') {
            match parameter.split_once('=') {
                Some(("sslmode", value)) => found.mode = Some(decode(value)),
                Some(("sslrootcert", value)) => found.authority_file = Some(decode(value).into()),
                _ => others.push(parameter),
            }
        }
        (format!("{address}{}", others.join("&")), found)
    }
}

pub(super) struct Tls {
    pub mode: SslMode,
    pub connector: MakeRustlsConnect,
}

impl Tls {
    /// `authority_file` is StoreCAFile. If an authority is named, TLS and the checks are required
    /// in every mode.
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but it builds with a C compiler alone"
    )]
    pub fn new(parameters: &TlsParameters, authority_file: Option<&Path>) -> Result<Self, Error> {
        let named = parameters.mode.as_deref().unwrap_or("prefer");
        let authority_file = authority_file.or(parameters.authority_file.as_deref());
        let (mode, authorities) = match (named, authority_file) {
            ("disable", None) => (SslMode::Disable, None),
            ("disable", Some(_)) => {
                return Err(Error::Misconfigured(
                    "sslmode=disable is set, but StoreCAFile or sslrootcert asks for TLS".into(),
                ));
            }
            ("allow" | "prefer", None) => (SslMode::Prefer, None),
            ("require", None) => (SslMode::Require, None),
            ("verify-full", None) => (SslMode::Require, Some(system_authorities()?)),
            // Anyone can get a certificate for some name from a public authority.
            ("verify-ca", file)
                if file.is_none_or(|file| file == Path::new(SYSTEM_AUTHORITIES)) =>
            {
                return Err(Error::Misconfigured(
                    "sslmode=verify-ca needs StoreCAFile".into(),
                ));
            }
            ("allow" | "prefer" | "require" | "verify-ca" | "verify-full", Some(file)) => {
                (SslMode::Require, Some(authorities_in(file)?))
            }
            _ => {
                let modes = "disable, allow, prefer, require, verify-ca or verify-full";
                return Err(Error::Misconfigured(format!(
                    "StoreUrl: sslmode is one of {modes}"
                )));
            }
        };
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier {
            authorities,
            checks_name: named != "verify-ca",
            algorithms,
        };
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| Error::Misconfigured(error.to_string()))?;
        let config = builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        Ok(Self {
            mode,
            connector: MakeRustlsConnect::new(config),
        })
    }
}

fn system_authorities() -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        return Err(Error::Misconfigured(
            "this host trusts no certificate authority; name one as StoreCAFile".into(),
        ));
    }
    Ok(roots)
}

fn authorities_in(file: &Path) -> Result<RootCertStore, Error> {
    if file == Path::new(SYSTEM_AUTHORITIES) {
        return system_authorities();
    }
    let misconfigured = |problem: String| {
        Error::Misconfigured(format!("the CA file {}: {problem}", file.display()))
    };
    let certificates =
        CertificateDer::pem_file_iter(file).map_err(|error| misconfigured(error.to_string()))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.flatten());
    if roots.is_empty() {
        return Err(misconfigured("it holds no certificate in PEM".into()));
    }
    Ok(roots)
}

/// The key in a certificate of any version.
///
/// rustls reads only certificates of X.509 version 3, and OpenSSL often makes version 1. Such a
/// certificate cannot be verified, but it must not turn a connection that would have been encrypted
/// into a plain one.
fn public_key(
    certificate: &CertificateDer,
) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
    let parsed =
        x509_cert::Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?;
    let key = parsed
        .tbs_certificate
        .subject_public_key_info
        .to_der()
        .map_err(|_| CertificateError::BadEncoding)?;
    Ok(key.into())
}

#[derive(Debug)]
struct Verifier {
    /// With none, any certificate will do, so TLS guards only against eavesdroppers.
    authorities: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(authorities) = &self.authorities {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                authorities,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = public_key(certificate)?;
        let signer =
            RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        // In TLS 1.2 a scheme can stand for several algorithms, such as one for each curve.
        let scheme = self
            .algorithms
            .mapping
            .iter()
            .find(|(scheme, _)| *scheme == signature.scheme);
        for algorithm in scheme.map_or(&[][..], |(_, algorithms)| algorithms) {
            if signer
                .verify_signature(*algorithm, message, signature.signature())
                .is_ok()
            {
                return Ok(HandshakeSignatureValid::assertion());
            }
        }
        Err(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature_with_raw_key(
            message,
            &public_key(certificate)?,
            signature,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
