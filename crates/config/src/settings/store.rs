//! Where the controller keeps its state, and for how long. Most of these keys are slalom.conf's.

use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreSettings {
    pub database: Database,
    /// LeaseTime: how long the leader may be silent before a standby takes over.
    pub lease_seconds: u32,
    /// WatchdogTime: how long the engine may make no progress before it counts as stuck.
    pub watchdog_seconds: u32,
    /// PurgeJobAfter. With `None`, history is kept for ever.
    pub history_seconds: Option<i64>,
    /// PurgeEventAfter, PurgeResvAfter and PurgeTXNAfter, likewise.
    pub event_seconds: Option<i64>,
    pub reservation_seconds: Option<i64>,
    pub transaction_seconds: Option<i64>,
    /// slurm.conf's AccountingStoreFlags=job_env.
    pub keeps_environments: bool,
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self {
            database: Database::default(),
            lease_seconds: 2,
            watchdog_seconds: 30,
            history_seconds: None,
            event_seconds: None,
            reservation_seconds: None,
            transaction_seconds: None,
            keeps_environments: false,
        }
    }
}

/// How to reach PostgreSQL. Without a URL, the store is SQLite.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Database {
    /// StoreUrl.
    pub url: Option<String>,
    /// StorePasswordFile.
    pub password_file: Option<PathBuf>,
    /// StoreCAFile.
    pub authority_file: Option<PathBuf>,
}

impl Database {
    /// Whether the URL has `USER:PASSWORD@` or `password=`.
    pub fn has_password_in_url(&self) -> bool {
        let Some((_, after_scheme)) = self.url.as_deref().and_then(|url| url.split_once("://"))
        else {
            return false;
        };
        let user = after_scheme.split_once('@').map_or("", |(user, _)| user);
        user.contains(':') || after_scheme.contains("password=")
    }
}

/// It shows no fields, since the URL may hold a password.
impl fmt::Debug for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Database").finish_non_exhaustive()
    }
}
