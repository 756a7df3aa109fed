//! Where the controller keeps its state, and for how long: slalom.conf's keys.

use std::path::PathBuf;

use slalom_model::SyntaxError;

use crate::Config;
use crate::keys::table::{Key, setter};
use crate::keys::value::{absolute_path, number};

type Row = Key<Config>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreSettings {
    pub database: Database,
    /// How long the leader may be silent before a standby takes over.
    pub lease_seconds: u32,
    /// WatchdogTime: how long the engine may make no progress before it counts as stuck.
    pub watchdog_seconds: u32,
    /// PurgeJobAfter.
    pub history_seconds: Option<i64>,
    /// AccountingStoreFlags=job_env, in slurm.conf.
    pub keeps_environments: bool,
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self {
            database: Database::default(),
            lease_seconds: 2,
            watchdog_seconds: 30,
            history_seconds: None,
            keeps_environments: false,
        }
    }
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Database {
    /// Of PostgreSQL. It may hold a password, so it is never shown.
    pub url: Option<String>,
    pub password_file: Option<PathBuf>,
    pub authority_file: Option<PathBuf>,
}

impl Database {
    pub fn has_password_in_url(&self) -> bool {
        let rest = self
            .url
            .as_deref()
            .and_then(|url| url.split_once("://"))
            .map_or("", |(_, rest)| rest);
        rest.contains("password=")
            || rest
                .split_once('@')
                .is_some_and(|(user, _)| user.contains(':'))
    }
}

impl Config {
    /// Whether it moves the store or the port, which a running controller cannot.
    pub fn needs_restart_after(&self, old: &Self) -> bool {
        (&self.state_dir, self.controller_port, &self.store.database)
            != (&old.state_dir, old.controller_port, &old.store.database)
    }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Database").finish_non_exhaustive()
    }
}

pub(super) const KEYS: &[Row] = &[
    setter!("StoreUrl", store.database.url, url),
    setter!(
        "StorePasswordFile",
        store.database.password_file,
        absolute_path
    ),
    setter!("StoreCAFile", store.database.authority_file, absolute_path),
    setter!("LeaseTime", store.lease_seconds, |text| number(
        text, 1, 3600
    )),
    setter!("WatchdogTime", store.watchdog_seconds, |text| number(
        text, 1, 86_400
    )),
    setter!("PurgeJobAfter", store.history_seconds, age_seconds),
];

fn url(text: &str) -> Result<Option<String>, SyntaxError> {
    let is_known = ["postgresql://", "postgres://"]
        .iter()
        .any(|scheme| text.starts_with(scheme));
    if is_known {
        Ok(Some(text.to_owned()))
    } else {
        Err(SyntaxError::not(
            "...",
            "a URL that begins with postgresql://",
        ))
    }
}

/// As in slurmdbd.conf, where a bare number is months. A month is taken at its longest, so that nothing goes early.
fn age_seconds(text: &str) -> Result<Option<i64>, SyntaxError> {
    let (digits, unit) = text.split_at(
        text.find(|letter: char| !letter.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let hours = match unit.to_lowercase().as_str() {
        "none" if digits.is_empty() => return Ok(None),
        "hour" | "hours" => Some(1),
        "day" | "days" => Some(24),
        "" | "month" | "months" => Some(31 * 24),
        _ => None,
    };
    let count = digits.parse::<u16>().ok().filter(|count| *count > 0);
    let seconds = count
        .zip(hours)
        .map(|(count, hours)| i64::from(count) * hours * 3600);
    seconds
        .map(Some)
        .ok_or_else(|| SyntaxError::not(text, "an age such as 12hours, 90days or 6months"))
}
