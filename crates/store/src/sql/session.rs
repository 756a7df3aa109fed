//! Reaches a PostgreSQL server: its address, the password and TLS.

use std::error::Error as _;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use slalom_config::Database;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Error;

const CONNECT_PATIENCE: Duration = Duration::from_secs(3);
/// A server whose host has not acknowledged anything for this long is given up.
const SILENCE_LIMIT: Duration = Duration::from_secs(10);
const PROBE_INTERVAL: Duration = Duration::from_secs(2);

fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(answer), _) => answer.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let text = explain(&error);
        let Some(answer) = error.as_db_error() else { return Self::Disconnected(text) };
        match *answer.code() {
            // See `Postgres::hold_epoch`.
            SqlState::DIVISION_BY_ZERO => Self::Superseded,
            SqlState::LOCK_NOT_AVAILABLE => Self::InUse("the lease".into()),
            SqlState::DATA_CORRUPTED | SqlState::INDEX_CORRUPTED | SqlState::UNDEFINED_TABLE => Self::Damaged(text),
            SqlState::INVALID_PASSWORD
            | SqlState::INVALID_AUTHORIZATION_SPECIFICATION
            | SqlState::INVALID_CATALOG_NAME => Self::Misconfigured(text),
            // The server has been made a replica of another.
            SqlState::READ_ONLY_SQL_TRANSACTION => Self::Disconnected(text),
            _ if answer.parsed_severity() == Some(Severity::Error) => Self::Sql(text),
            _ => Self::Disconnected(text),
        }
    }
}

/// The hosts and the database, and nothing secret.
pub(crate) fn describe(url: &str) -> String {
    let Ok(config) = url.parse::<Config>() else { return "PostgreSQL".into() };
    let name = |host: &Host| match host {
        Host::Tcp(name) => name.clone(),
        Host::Unix(folder) => folder.display().to_string(),
    };
    let hosts: Vec<String> = config.get_hosts().iter().map(name).collect();
    let database = config.get_dbname().or(config.get_user()).unwrap_or_default();
    format!("the database {database:?} at {}", hosts.join(","))
}

fn password(file: &Path) -> Result<Vec<u8>, Error> {
    let wrong = |problem: String| Error::Misconfigured(format!("StorePasswordFile {}: {problem}", file.display()));
    let text = fs::read_to_string(file).map_err(|error| wrong(error.to_string()))?;
    if fs::metadata(file).is_ok_and(|found| found.mode() & 0o007 != 0) {
        return Err(wrong("it is open to every user; give it to SlurmUser, with mode 600".into()));
    }
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds with a C compiler alone")]
fn trusting(file: &Path) -> Result<MakeRustlsConnect, Error> {
    let wrong = |problem: String| Error::Misconfigured(format!("StoreCAFile {}: {problem}", file.display()));
    let certificates = CertificateDer::pem_file_iter(file).map_err(|error| wrong(error.to_string()))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.flatten());
    if roots.is_empty() {
        return Err(wrong("it holds no certificate in PEM".into()));
    }
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| wrong(error.to_string()))?;
    Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

/// The connection makes progress only while the caller's runtime runs.
pub(super) async fn connect(url: &str, database: &Database) -> Result<Client, Error> {
    let tls = "StoreCAFile turns on TLS, and checks the server's certificate and name";
    let mut config: Config = url.parse().map_err(|error| {
        let advice = if url.contains("ssl") { format!("; {tls}") } else { String::new() };
        Error::Misconfigured(format!("StoreUrl: {}{advice}", explain(&error)))
    })?;
    if config.get_hosts().is_empty() {
        return Err(Error::Misconfigured("StoreUrl names no host; ?host=/run/postgresql is this host's socket".into()));
    }
    if let Some(file) = &database.password_file {
        config.password(password(file)?);
    }
    config.application_name("slalom").target_session_attrs(TargetSessionAttrs::ReadWrite);
    config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_PATIENCE));
    config.tcp_user_timeout(config.get_tcp_user_timeout().copied().unwrap_or(SILENCE_LIMIT));
    config.keepalives_idle(PROBE_INTERVAL).keepalives_interval(PROBE_INTERVAL);
    match (&database.authority_file, config.get_ssl_mode()) {
        (None, SslMode::Require) => Err(Error::Misconfigured(format!("sslmode=require needs StoreCAFile; {tls}"))),
        (Some(_), SslMode::Disable) => Err(Error::Misconfigured(format!("sslmode=disable is set, but {tls}"))),
        (None, _) => {
            let (client, connection) = config.connect(NoTls).await?;
            tokio::spawn(connection);
            Ok(client)
        }
        (Some(file), _) => {
            let (client, connection) = config.ssl_mode(SslMode::Require).connect(trusting(file)?).await?;
            tokio::spawn(connection);
            Ok(client)
        }
    }
}
