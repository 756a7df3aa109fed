//! The keys of slurm.conf about tokens for slurmrestd.

use super::row::{Key, setter, word};
use super::value::{absolute_path, number};
use crate::Config;

type Row = Key<Config>;

#[rustfmt::skip]
pub(super) const KEYS: &[Row] = &[
    Row::unsupported("AuthAltParameters", "a token only names its user, whom the controller looks up").except(PARAMETERS).null_default(),
    Row::not_needed("AuthAltTypes", "tokens are built in").null_default(),
];

#[rustfmt::skip]
const PARAMETERS: &[Row] = &[
    word!("disable_token_creation", tokens.is_creation_disabled = true),
    setter!("jwks", tokens.key_set_file, absolute_path),
    setter!("jwt_key", tokens.key_file, absolute_path),
    setter!("max_token_lifespan", tokens.longest_seconds, |text| number(text, 1, u32::MAX)),
    setter!("userclaimfield", tokens.user_claim, |text| Ok(Some(text.to_owned()))),
];
