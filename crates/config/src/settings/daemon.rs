//! The settings of a daemon as a service: its files, thread pool, metrics and tokens.

use std::path::PathBuf;

use super::WEEK_SECONDS;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DaemonFiles {
    pub pid_file: Option<PathBuf>,
    pub log_file: Option<PathBuf>,
    /// SlurmctldDebug or SlurmdDebug, from 0 (quiet) through 3 (info) to 9 (debug5).
    pub log_level: u8,
}

impl DaemonFiles {
    pub(super) fn at_default_level() -> Self {
        const INFO: u8 = 3;
        Self {
            log_level: INFO,
            ..Self::default()
        }
    }
}

/// The THREADPOOL words of SlurmctldParameters or SlurmdParameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolSettings {
    pub is_enabled: bool,
    pub preallocate: u32,
    pub preserve: u32,
    /// slalom.conf's ThreadPoolLimit: the most threads at once.
    pub limit: u32,
}

impl Default for PoolSettings {
    fn default() -> Self {
        Self {
            is_enabled: true,
            preallocate: 8,
            preserve: 512,
            limit: Self::MAX_THREADS,
        }
    }
}

impl PoolSettings {
    pub(crate) const MAX_THREADS: u32 = 2048;

    /// How many threads there are from the start.
    pub fn preallocated(&self) -> u32 {
        if self.is_enabled { self.preallocate } else { 0 }
    }

    /// How many idle threads are kept.
    pub fn preserved(&self) -> u32 {
        if self.is_enabled {
            self.preserve.max(self.preallocate)
        } else {
            0
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MetricsSettings {
    /// MetricsType=metrics/openmetrics.
    pub are_served: bool,
    /// MetricsAuthUsers, as names or uids.
    pub readers: Vec<String>,
    /// MetricsParameters=ignore_private_data.
    pub ignore_private_data: bool,
}

/// The words of AuthAltParameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenSettings {
    /// jwt_key.
    pub key_file: Option<PathBuf>,
    /// jwks: the public keys of an identity provider.
    pub key_set_file: Option<PathBuf>,
    /// userclaimfield: a claim that names the user, besides `sun` and `username`.
    pub user_claim: Option<String>,
    /// disable_token_creation. It does not hold for administrators.
    pub is_creation_disabled: bool,
    /// max_token_lifespan. It does not hold for administrators.
    pub longest_seconds: u32,
}

impl TokenSettings {
    /// Whether the cluster issues and accepts HS256 tokens. As in Slurm, naming a provider turns
    /// those off unless a key is named too.
    pub fn has_own_tokens(&self) -> bool {
        self.key_set_file.is_none() || self.key_file.is_some()
    }
}

impl Default for TokenSettings {
    fn default() -> Self {
        Self {
            key_file: None,
            key_set_file: None,
            user_claim: None,
            is_creation_disabled: false,
            longest_seconds: WEEK_SECONDS,
        }
    }
}
