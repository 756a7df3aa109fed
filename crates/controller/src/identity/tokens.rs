//! Issues tokens, and finds out whom one stands for.
//!
//! A gateway such as slurmrestd passes its caller's token on, and adds nothing of its own identity.
//! Tokens are signed with the site's key file if there is one, and otherwise with a key that the
//! controller makes and keeps in the store. With a JWKS file, an identity provider's tokens are
//! accepted, and the cluster has tokens of its own only if jwt_key names a key.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use slalom_config::Config;
use slalom_model::{Bytes, Fault, Refusal};
use slalom_protocol::{Bearer, Peer, Reply, Request};
use slalom_scheduler::{Caller, Operation, authorize};
use slalom_transport::{Claims, KeySet, TokenKeys, users};

use super::user_directory::directory_failed;
use crate::controller::{Controller, blocking, now};
use crate::engine::Command;

const DEFAULT_LIFESPAN_SECONDS: u32 = 1800;
/// Where Slurm looks for the key, within StateSaveLocation.
const DEFAULT_KEY_FILE: &str = "jwt_hs256.key";
const KEY_LIMIT_BYTES: u64 = 64 << 10;
const KEY_SET_LIMIT_BYTES: u64 = 1 << 20;
const OPEN_TO_OTHERS: u32 = 0o007;
const WRITABLE_BY_OTHERS: u32 = 0o002;
/// How often the token of an open stream is checked again.
const RECHECK_SECONDS: u64 = 2;

/// A copy of the controller's own key, which is fetched from the engine when it is first needed.
pub(crate) type OwnTokenKey = tokio::sync::Mutex<Option<Bytes>>;

/// Whom a token stands for.
pub(crate) struct TokenHolder {
    pub peer: Peer,
    /// False if the token was asked for from a host on which nobody is an administrator.
    pub may_be_privileged: bool,
    token: String,
}

fn site_key_file(config: &Config) -> Option<PathBuf> {
    if let Some(path) = &config.tokens.key_file {
        return Some(path.clone());
    }
    let default = config.state_dir.join(DEFAULT_KEY_FILE);
    default.exists().then_some(default)
}

/// The site's key is read for each use, so replacing the file withdraws every token at once.
fn site_key(config: &Config) -> Result<Option<Bytes>, Refusal> {
    let Some(path) = site_key_file(config) else {
        return Ok(None);
    };
    let key = read_key(&path).map_err(|error| unusable_key(&path, error))?;
    Ok(Some(key))
}

/// Like the site's key, the provider's keys are read for each use. So a key that is added counts
/// at once, and one that is taken out withdraws its tokens.
fn provider_keys(config: &Config) -> Result<Option<KeySet>, Refusal> {
    let Some(path) = &config.tokens.key_set_file else {
        return Ok(None);
    };
    let keys = read_key_set(path).map_err(|error| unusable_key(path, error))?;
    Ok(Some(keys))
}

fn unusable_key(path: &Path, error: io::Error) -> Refusal {
    let cause = format!(
        "the controller cannot use the key in {}: {error}",
        path.display()
    );
    tracing::error!("{cause}");
    Fault::AUTHENTICATION.because(cause)
}

/// Reads a JWKS file. Whoever can write to it can be any user.
pub fn read_key_set(path: &Path) -> io::Result<KeySet> {
    let file = File::open(path)?;
    if file.metadata()?.mode() & WRITABLE_BY_OTHERS != 0 {
        return Err(io::Error::other(
            "every user can write to it; make its mode 0644",
        ));
    }
    let mut text = Vec::new();
    file.take(KEY_SET_LIMIT_BYTES).read_to_end(&mut text)?;
    KeySet::parse(&text).map_err(io::Error::other)
}

fn read_key(path: &Path) -> io::Result<Bytes> {
    let file = File::open(path)?;
    if file.metadata()?.mode() & OPEN_TO_OTHERS != 0 {
        return Err(io::Error::other(
            "every user has access to it; make its mode 0600",
        ));
    }
    let mut key = Vec::new();
    file.take(KEY_LIMIT_BYTES).read_to_end(&mut key)?;
    if key.is_empty() {
        return Err(io::Error::other("it is empty"));
    }
    Ok(Bytes(key))
}

/// A token for an unknown user is a bad token. An error of the user directory says nothing against
/// it, and stays as it is.
fn blame_token_for_unknown_user(mut refusal: Refusal) -> Refusal {
    if refusal.fault == Fault::INVALID_USER {
        refusal.fault = Fault::AUTHENTICATION;
    }
    refusal
}

impl Controller {
    /// Root on a node can be any user there. So a token that is asked for from a node carries no
    /// privilege anywhere.
    pub(crate) async fn issue_token(
        &self,
        caller: &Caller,
        relayed_by: Option<&str>,
        user: Option<String>,
        lifespan_seconds: Option<u32>,
    ) -> Result<Reply, Refusal> {
        let settings = self.config().tokens.clone();
        if !settings.has_own_tokens() {
            return Err(Fault::NOT_SUPPORTED.because(
                "tokens come from the site's identity provider; the cluster issues its own only \
                 if AuthAltParameters has jwt_key= beside jwks=",
            ));
        }
        let asker = self.users.owner(caller.uid, Some(caller.gid)).await?;
        let user = user.unwrap_or_else(|| asker.user.clone());
        let uid = self.peer_called(&user).await?.uid;
        authorize(caller, Operation::StandFor(uid))?;

        let default_seconds = DEFAULT_LIFESPAN_SECONDS.min(settings.longest_seconds);
        let seconds = lifespan_seconds.unwrap_or(default_seconds);
        let allowed_seconds = if settings.is_creation_disabled {
            0
        } else {
            settings.longest_seconds
        };
        authorize(
            caller,
            Operation::GetToken {
                seconds,
                allowed_seconds,
            },
        )?;

        let issued_at = now().seconds();
        let claims = Claims {
            user,
            expires_at: issued_at + i64::from(seconds),
            is_unprivileged: !self.is_admin_host(relayed_by),
            is_from_provider: false,
        };
        let token = claims.sign(&self.token_key().await?, issued_at);
        tracing::info!(
            by = caller.uid,
            user = claims.user,
            seconds,
            "issued a token"
        );
        Ok(Reply::Token(token))
    }

    /// Checks a token. An administrator's token may stand for the other user that `bearer` names.
    pub(crate) async fn holder_of(
        &self,
        bearer: &Bearer,
        request: &Request,
    ) -> Result<TokenHolder, Refusal> {
        let claims = self.claims_of(&bearer.token).await?;
        if matches!(request, Request::Token { .. }) {
            return Err(Fault::ACCESS_DENIED.because("a token cannot be used to get another"));
        }
        let may_be_privileged = !claims.is_unprivileged;
        // A provider's names are never uids: a staff number must not stand for another's uid.
        let found = if claims.is_from_provider {
            peer_named(&claims.user).await
        } else {
            self.peer_called(&claims.user).await
        };
        let mut peer = found.map_err(blame_token_for_unknown_user)?;
        if let Some(other) = &bearer.user
            && *other != claims.user
        {
            let token_owner = self.caller(peer, may_be_privileged).await?;
            peer = self
                .peer_called(other)
                .await
                .map_err(blame_token_for_unknown_user)?;
            authorize(&token_owner, Operation::StandFor(peer.uid))?;
        }
        Ok(TokenHolder {
            peer,
            may_be_privileged,
            token: bearer.token.clone(),
        })
    }

    /// Waits until a token has expired or its key has been replaced, and gives the refusal. A
    /// stream of replies would otherwise outlive its token.
    pub(crate) async fn await_token_end(&self, holder: &TokenHolder) -> Refusal {
        loop {
            let seconds_left = match self.claims_of(&holder.token).await {
                Ok(claims) => claims.expires_at.abs_diff(now().seconds()),
                Err(refusal) => return refusal,
            };
            tokio::time::sleep(Duration::from_secs(seconds_left.min(RECHECK_SECONDS))).await;
        }
    }

    pub(crate) async fn replace_token_key(&self) -> Result<(), Refusal> {
        let config = self.config();
        if let Some(path) = &config.tokens.key_set_file {
            let mut cause = format!(
                "tokens are signed by an identity provider; take its key out of {}",
                path.display()
            );
            if let Some(path) = &config.tokens.key_file {
                cause.push_str(&format!(", and write a new key to {}", path.display()));
            }
            return Err(Fault::NOT_SUPPORTED.because(cause));
        }
        if let Some(path) = blocking(move || site_key_file(&config)).await? {
            return Err(Fault::NOT_SUPPORTED.because(format!(
                "tokens are signed with the site's own key; write a new one to {}",
                path.display()
            )));
        }
        // Whatever becomes of the commit, the next use fetches the key that is then in force.
        let mut own_key = self.own_token_key.lock().await;
        *own_key = None;
        self.ask(|reply| Command::ReplaceTokenKey { reply }).await
    }

    async fn token_key(&self) -> Result<Bytes, Refusal> {
        let config = self.config();
        if let Some(key) = blocking(move || site_key(&config)).await?? {
            return Ok(key);
        }
        let mut own_key = self.own_token_key.lock().await;
        if let Some(key) = &*own_key {
            return Ok(key.clone());
        }
        let key = self.ask(|reply| Command::TokenKey { reply }).await?;
        *own_key = Some(key.clone());
        Ok(key)
    }

    async fn claims_of(&self, token: &str) -> Result<Claims, Refusal> {
        let config = self.config();
        let mut secret = None;
        if config.tokens.has_own_tokens() {
            secret = Some(self.token_key().await?);
        }
        let mut provider = None;
        if config.tokens.key_set_file.is_some() {
            let config = config.clone();
            provider = blocking(move || provider_keys(&config)).await??;
        }
        let keys = TokenKeys {
            secret: secret.as_ref().map(|key| &key.0[..]),
            provider: provider.as_ref(),
        };
        let user_claim = config.tokens.user_claim.as_deref();
        Claims::verify(token, keys, user_claim, now().seconds())
            .map_err(|cause| Fault::AUTHENTICATION.because(cause))
    }

    /// A user's ids, by name or number. A user with no entry, as in a container, has the group of
    /// the same number.
    async fn peer_called(&self, name: &str) -> Result<Peer, Refusal> {
        let unknown = match peer_named(name).await {
            Err(refusal) if refusal.fault == Fault::INVALID_USER => refusal,
            result => return result,
        };
        // To the kernel, the highest id means "no user".
        let Some(uid) = name.parse().ok().filter(|uid| *uid != u32::MAX) else {
            return Err(unknown);
        };
        let gid = match self.users.owner(uid, None).await {
            Ok(owner) => owner.gid,
            Err(refusal) if refusal.fault == Fault::INVALID_USER => uid,
            Err(refusal) => return Err(refusal),
        };
        Ok(Peer { uid, gid })
    }
}

async fn peer_named(name: &str) -> Result<Peer, Refusal> {
    let wanted = name.to_owned();
    let found = blocking(move || users::user_named(&wanted))
        .await?
        .map_err(|error| directory_failed(format_args!("{name:?}"), error.desc()))?;
    let Some(user) = found else {
        let cause = format!("the controller knows no user {name:?}");
        return Err(Fault::INVALID_USER.because(cause));
    };
    Ok(Peer {
        uid: user.uid.as_raw(),
        gid: user.gid.as_raw(),
    })
}
