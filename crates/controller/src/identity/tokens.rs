//! Issues tokens, and finds out whom one stands for. A gateway that passes one on adds nothing of its own identity.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use slalom_config::Config;
use slalom_model::{Bytes, Fault, Refusal};
use slalom_protocol::{Bearer, Peer, Reply, Request, random};
use slalom_scheduler::{Caller, Operation, authorize};
use slalom_transport::{Claims, users};

use crate::controller::{Controller, blocking};
use crate::engine::{Engine, now, unreadable};
use crate::identity::user_directory::try_again;

const USUAL_LIFESPAN_SECONDS: u32 = 1800;
/// Where Slurm looks for the key, within StateSaveLocation.
const USUAL_KEY_FILE: &str = "jwt_hs256.key";
const KEY_LIMIT_BYTES: u64 = 64 << 10;
/// How often the token of an open stream is checked again.
const RECHECK_SECONDS: u64 = 2;

/// The key for a site that has none of its own. It is read from the store, or made, when first needed.
pub(crate) type OwnKey = tokio::sync::Mutex<Option<Vec<u8>>>;

/// Whom a token stands for.
pub(crate) struct Holder {
    pub peer: Peer,
    pub may_be_privileged: bool,
    token: String,
}

fn read_key(path: &Path) -> io::Result<Vec<u8>> {
    let (file, mut key) = (File::open(path)?, Vec::new());
    if file.metadata()?.mode() & 0o007 != 0 {
        return Err(io::Error::other(
            "every user has access to it; make its mode 0600",
        ));
    }
    file.take(KEY_LIMIT_BYTES).read_to_end(&mut key)?;
    if key.is_empty() {
        Err(io::Error::other("it is empty"))
    } else {
        Ok(key)
    }
}

fn sites_key_file(config: &Config) -> Option<PathBuf> {
    let usual = Some(config.state_dir.join(USUAL_KEY_FILE)).filter(|path| path.exists());
    config.tokens.key_file.clone().or(usual)
}

/// It is read each time, so replacing the file withdraws every token at once.
fn sites_key(config: &Config) -> Result<Option<Vec<u8>>, Refusal> {
    let Some(path) = sites_key_file(config) else {
        return Ok(None);
    };
    read_key(&path).map(Some).map_err(|error| {
        let cause = format!(
            "the controller cannot use the key in {}: {error}",
            path.display()
        );
        tracing::error!("{cause}");
        Fault::AUTHENTICATION.because(cause)
    })
}

fn new_key() -> Bytes {
    Bytes(random::<32>().into())
}

impl Engine {
    fn own_token_key(&mut self) -> Result<Vec<u8>, Refusal> {
        // The store does not have a key yet that was made or replaced in this batch.
        if let Some(key) = &self.commit.token_key {
            return Ok(key.0.clone());
        }
        match self.store.token_key().map_err(unreadable)? {
            Some(key) => Ok(key.0),
            None => Ok(self.commit.token_key.insert(new_key()).0.clone()),
        }
    }
}

impl Controller {
    async fn token_key(&self) -> Result<Vec<u8>, Refusal> {
        let config = self.config();
        if let Some(key) = blocking(move || sites_key(&config)).await?? {
            return Ok(key);
        }
        let mut own_key = self.own_key.lock().await;
        if let Some(key) = &*own_key {
            return Ok(key.clone());
        }
        let key = self.decide(Engine::own_token_key).await?;
        *own_key = Some(key.clone());
        Ok(key)
    }

    pub(crate) async fn replace_token_key(&self) -> Result<(), Refusal> {
        let config = self.config();
        if let Some(path) = blocking(move || sites_key_file(&config)).await? {
            let advice = format!(
                "tokens are signed with the site's own key; write a new one to {}",
                path.display()
            );
            return Err(Fault::NOT_SUPPORTED.because(advice));
        }
        // Whatever becomes of the commit, the next use reads the key that the store has.
        let mut own_key = self.own_key.lock().await;
        *own_key = None;
        self.decide(|engine| {
            engine.commit.token_key = Some(new_key());
            Ok(())
        })
        .await
    }

    async fn claims_of(&self, token: &str) -> Result<Claims, Refusal> {
        let (key, config) = (self.token_key().await?, self.config());
        Claims::verify(
            token,
            &key,
            config.tokens.user_claim.as_deref(),
            now().seconds(),
        )
        .map_err(|cause| Fault::AUTHENTICATION.because(cause))
    }

    /// For a stream, which would otherwise outlive its token's expiry and the replacement of its key.
    pub(crate) async fn await_token_end(&self, holder: Holder) -> Refusal {
        loop {
            let seconds_left = match self.claims_of(&holder.token).await {
                Ok(claims) => claims.expires_at.abs_diff(now().seconds()),
                Err(refusal) => return refusal,
            };
            tokio::time::sleep(Duration::from_secs(seconds_left.min(RECHECK_SECONDS))).await;
        }
    }

    /// A user with no entry, as in a container, goes by number and has the group of that number.
    async fn peer_called(&self, name: &str) -> Result<Peer, Refusal> {
        let wanted = name.to_owned();
        let found = blocking(move || users::user_named(&wanted)).await?;
        if let Some(user) =
            found.map_err(|error| try_again(format_args!("{name:?}"), error.desc()))?
        {
            return Ok(Peer {
                uid: user.uid.as_raw(),
                gid: user.gid.as_raw(),
            });
        }
        let uid = name.parse().ok().filter(|uid| *uid != u32::MAX);
        let uid = uid.ok_or_else(|| {
            Fault::INVALID_USER.because(format!("the controller knows no user {name:?}"))
        })?;
        match self.people.owner(uid, None).await {
            Ok(owner) => Ok(Peer {
                uid,
                gid: owner.gid,
            }),
            Err(refusal) if refusal.fault == Fault::INVALID_USER => Ok(Peer { uid, gid: uid }),
            Err(refusal) => Err(refusal),
        }
    }

    /// Root on a node can be any user there, so a token that is asked for from one carries no privilege anywhere.
    pub(crate) async fn issue_token(
        &self,
        caller: &Caller,
        relayed_by: Option<&str>,
        user: Option<String>,
        lifespan_seconds: Option<u32>,
    ) -> Result<Reply, Refusal> {
        let (settings, own) = (
            self.config().tokens.clone(),
            self.people.owner(caller.uid, Some(caller.gid)).await?,
        );
        let user = user.unwrap_or_else(|| own.user.clone());
        authorize(
            caller,
            Operation::StandFor(self.peer_called(&user).await?.uid),
        )?;
        let seconds =
            lifespan_seconds.unwrap_or(USUAL_LIFESPAN_SECONDS.min(settings.longest_seconds));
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
        let (now, is_unprivileged) = (now().seconds(), !self.is_admin_host(relayed_by));
        let claims = Claims {
            user,
            expires_at: now + i64::from(seconds),
            is_unprivileged,
        };
        let token = claims.sign(&self.token_key().await?, now);
        tracing::info!(
            by = caller.uid,
            user = claims.user,
            seconds,
            "issued a token"
        );
        Ok(Reply::Token(token))
    }

    pub(crate) async fn holder_of(
        &self,
        bearer: &Bearer,
        request: &Request,
    ) -> Result<Holder, Refusal> {
        let claims = self.claims_of(&bearer.token).await?;
        if matches!(request, Request::Token { .. }) {
            return Err(Fault::ACCESS_DENIED.because("a token cannot be used to get another"));
        }
        // An error of the user directory says nothing against the token.
        let unknown = |refusal: Refusal| {
            if refusal.fault == Fault::INVALID_USER {
                Refusal {
                    fault: Fault::AUTHENTICATION,
                    ..refusal
                }
            } else {
                refusal
            }
        };
        let mut peer = self.peer_called(&claims.user).await.map_err(unknown)?;
        let may_be_privileged = !claims.is_unprivileged;
        if let Some(other) = bearer.user.as_ref().filter(|other| **other != claims.user) {
            let own = self.caller(peer, may_be_privileged).await?;
            peer = self.peer_called(other).await.map_err(unknown)?;
            authorize(&own, Operation::StandFor(peer.uid))?;
        }
        Ok(Holder {
            peer,
            may_be_privileged,
            token: bearer.token.clone(),
        })
    }
}
