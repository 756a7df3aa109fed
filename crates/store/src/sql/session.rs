//! Opens a session with a PostgreSQL server: its addresses, the password, and how long to wait.

use std::error::Error as _;
use std::fs;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use tokio::net::lookup_host;
use tokio::time::timeout;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::{Client, Config};

use super::tls::{Tls, TlsParameters};
use crate::{Database, Error};

const DEFAULT_PORT: u16 = 5432;
/// How long each address has, from the first packet until the session is open, unless the URL has a
/// `connect_timeout`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A server whose host has not acknowledged anything for this long is given up.
pub(super) const SILENCE_LIMIT: Duration = Duration::from_secs(10);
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
        let Some(answer) = error.as_db_error() else {
            return Self::Disconnected(text);
        };
        match *answer.code() {
            // See `Postgres::hold_epoch`.
            SqlState::DIVISION_BY_ZERO => Self::Superseded,
            SqlState::LOCK_NOT_AVAILABLE => Self::InUse("the lease".into()),
            SqlState::DATA_CORRUPTED | SqlState::INDEX_CORRUPTED | SqlState::UNDEFINED_TABLE => {
                Self::Damaged(text)
            }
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

/// Names a URL's hosts and database, and nothing secret.
pub(crate) fn describe(url: &str) -> String {
    let Ok(config) = TlsParameters::take_from(url).0.parse::<Config>() else {
        return "PostgreSQL".into();
    };
    let name = |host: &Host| match host {
        Host::Tcp(name) => name.clone(),
        Host::Unix(folder) => folder.display().to_string(),
    };
    let hosts: Vec<String> = config.get_hosts().iter().map(name).collect();
    let database = config
        .get_dbname()
        .or(config.get_user())
        .unwrap_or_default();
    format!("the database {database:?} at {}", hosts.join(","))
}

const OPEN_TO_OTHERS: u32 = 0o007;

fn read_password(file: &Path) -> Result<Vec<u8>, Error> {
    let misconfigured = |problem: String| {
        Error::Misconfigured(format!("StorePasswordFile {}: {problem}", file.display()))
    };
    let text = fs::read_to_string(file).map_err(|error| misconfigured(error.to_string()))?;
    if fs::metadata(file).is_ok_and(|found| found.mode() & OPEN_TO_OTHERS != 0) {
        return Err(misconfigured(
            "it is open to every user; give it to SlurmUser, with mode 600".into(),
        ));
    }
    Ok(text
        .trim_start_matches('\u{feff}')
        .trim_end_matches(['\r', '\n'])
        .into())
}

/// Tries each host in turn, and takes the first that can be written to.
/// The connection makes progress only while the caller's runtime runs.
pub(super) async fn connect(database: &Database) -> Result<Client, Error> {
    let misconfigured = |problem: &str| Error::Misconfigured(format!("StoreUrl: {problem}"));
    let (url, tls_parameters) = TlsParameters::take_from(&database.url);
    let mut config: Config = url
        .parse()
        .map_err(|error| misconfigured(&explain(&error)))?;
    let tls = Tls::new(&tls_parameters, database.authority_file.as_deref())?;
    if let Some(file) = &database.password_file {
        config.password(read_password(file)?);
    }
    let hosts = config.get_hosts().len();
    if ![0, 1, hosts].contains(&config.get_ports().len())
        || ![0, hosts].contains(&config.get_hostaddrs().len())
    {
        return Err(misconfigured(
            "it has another number of ports or addresses than of hosts",
        ));
    }
    let mut failure =
        misconfigured("it names no host; ?host=/run/postgresql is this host's socket");
    for index in 0..hosts {
        match connect_to_host(&config, index, &tls).await {
            Ok(client) => return Ok(client),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// Tries each address of the host at `index` in turn.
///
/// tokio-postgres limits only the TCP handshake. It would wait for ever on a server that accepts
/// and then says nothing, and never try the next. So it is given one address at a time.
async fn connect_to_host(config: &Config, index: usize, tls: &Tls) -> Result<Client, Error> {
    let ports = config.get_ports();
    let port = ports
        .get(index)
        .or(ports.first())
        .copied()
        .unwrap_or(DEFAULT_PORT);
    let limit = config
        .get_connect_timeout()
        .copied()
        .unwrap_or(CONNECT_TIMEOUT);
    let timed_out = |_| Error::Disconnected(format!("no answer within {limit:?}"));
    let mut session = session_settings(config);
    session.port(port);
    let name = match &config.get_hosts()[index] {
        Host::Tcp(name) => name,
        Host::Unix(folder) => {
            session.host_path(folder).ssl_mode(SslMode::Disable);
            return Ok(timeout(limit, open(&session, tls))
                .await
                .map_err(timed_out)??);
        }
    };
    session.host(name).ssl_mode(tls.mode);
    let addresses: Vec<IpAddr> = match config.get_hostaddrs().get(index) {
        Some(address) => vec![*address],
        None => {
            let found = lookup_host((name.as_str(), port)).await;
            let found = found.map_err(|error| Error::Disconnected(format!("{name}: {error}")))?;
            found.map(|address| address.ip()).collect()
        }
    };
    let mut failure = Error::Disconnected(format!("{name} has no address"));
    for address in addresses {
        let mut session = session.clone();
        session.hostaddr(address);
        match timeout(limit, open_with_fallback(session, tls)).await {
            Ok(Ok(client)) => return Ok(client),
            Ok(Err(error)) => failure = error.into(),
            Err(elapsed) => failure = timed_out(elapsed),
        }
    }
    Err(failure)
}

/// All of the URL's settings but its hosts.
fn session_settings(config: &Config) -> Config {
    let mut session = Config::new();
    if let Some(user) = config.get_user() {
        session.user(user);
    }
    if let Some(password) = config.get_password() {
        session.password(password);
    }
    if let Some(name) = config.get_dbname() {
        session.dbname(name);
    }
    if let Some(options) = config.get_options() {
        session.options(options);
    }
    if let Some(retries) = config.get_keepalives_retries() {
        session.keepalives_retries(retries);
    }
    session
        .channel_binding(config.get_channel_binding())
        .ssl_negotiation(config.get_ssl_negotiation());
    session
        .application_name("slalom")
        .target_session_attrs(TargetSessionAttrs::ReadWrite);
    session.tcp_user_timeout(
        config
            .get_tcp_user_timeout()
            .copied()
            .unwrap_or(SILENCE_LIMIT),
    );
    session
        .keepalives(config.get_keepalives())
        .keepalives_idle(PROBE_INTERVAL)
        .keepalives_interval(PROBE_INTERVAL);
    session
}

/// Under `sslmode=prefer`, as with libpq, a server whose TLS cannot be used is tried without.
async fn open_with_fallback(
    mut session: Config,
    tls: &Tls,
) -> Result<Client, tokio_postgres::Error> {
    let error = match open(&session, tls).await {
        Err(error) if tls.mode == SslMode::Prefer && may_be_due_to_tls(&error) => error,
        opened => return opened,
    };
    session.ssl_mode(SslMode::Disable);
    let Ok(client) = open(&session, tls).await else {
        return Err(error);
    };
    tracing::warn!(
        "the connection to the database is not encrypted, since TLS failed: {}",
        explain(&error)
    );
    Ok(client)
}

/// Whether the handshake failed, or there is no line in pg_hba.conf for an encrypted session.
fn may_be_due_to_tls(error: &tokio_postgres::Error) -> bool {
    let cause = error
        .source()
        .and_then(|cause| cause.downcast_ref::<std::io::Error>());
    let is_handshake = cause
        .and_then(|cause| cause.get_ref())
        .is_some_and(|cause| cause.is::<rustls::Error>());
    is_handshake || error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

async fn open(session: &Config, tls: &Tls) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = session.connect(tls.connector.clone()).await?;
    tokio::spawn(connection);
    Ok(client)
}
