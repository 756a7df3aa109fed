//! The keys of slurm.conf about tokens for slurmrestd.

use std::path::PathBuf;

use crate::Config;
use crate::keys::table::{Key, setter, word};
use crate::keys::value::{absolute_path, number};

type Row = Key<Config>;

/// AuthAltParameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenSettings {
    pub key_file: Option<PathBuf>,
    /// The claim that names the user, besides `sun` and `username`.
    pub user_claim: Option<String>,
    /// These two hold for everyone but administrators.
    pub is_creation_disabled: bool,
    pub longest_seconds: u32,
}

impl Default for TokenSettings {
    fn default() -> Self {
        const WEEK_SECONDS: u32 = 7 * 86_400;
        Self {
            key_file: None,
            user_claim: None,
            is_creation_disabled: false,
            longest_seconds: WEEK_SECONDS,
        }
    }
}

pub(super) const KEYS: &[Row] = &[
    Row::unsupported(
        "AuthAltParameters",
        "a token is checked against one HS256 key",
    )
    .except(PARAMETERS)
    .null(),
    Row::not_needed("AuthAltTypes", "tokens are built in").null(),
];

const PARAMETERS: &[Row] = &[
    word!("disable_token_creation", tokens.is_creation_disabled = true),
    setter!("jwt_key", tokens.key_file, absolute_path),
    setter!("max_token_lifespan", tokens.longest_seconds, |text| number(
        text,
        1,
        u32::MAX
    )),
    setter!("userclaimfield", tokens.user_claim, |text| Ok(Some(
        text.to_owned()
    ))),
];
