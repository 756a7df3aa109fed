//! The groups, home and shell that a step runs with.
//!
//! They come with the launch, unless the controller does not list the owner or the site has set
//! disable_send_gids. The node then looks them up itself. A directory server may be slow, so that
//! is done on the thread pool, and answers are kept briefly.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use slalom_model::Shared;
use slalom_protocol::{Account, Launch, Work};
use slalom_transport::users;
use tokio::sync::OnceCell;

const CACHE_LIFETIME: Duration = Duration::from_secs(5);

struct CacheEntry {
    made_at: Instant,
    account: Arc<OnceCell<Shared<Account>>>,
}

/// A cache by uid and gid. Each look-up removes the entries that are older than [`CACHE_LIFETIME`].
#[derive(Default)]
pub struct UserLookups(Mutex<HashMap<(u32, u32), CacheEntry>>);

impl UserLookups {
    /// The account of the launch's owner. Steps that start together share one look-up. It fails if
    /// the directory does not answer.
    pub async fn of(&self, launch: &Launch) -> Result<Shared<Account>, String> {
        let uid = launch.job.owner.uid;
        let gid = launch.job.owner.gid;
        if let Some(sent) = &launch.account {
            return Ok(sent.clone());
        }
        // A site's hook does not run as the owner.
        if let Work::Hook { .. } = launch.work {
            return Ok(Account::unlisted(gid).into());
        }
        let cell = {
            let mut cache = slalom_daemon::lock(&self.0);
            cache.retain(|_, entry| entry.made_at.elapsed() < CACHE_LIFETIME);
            let entry = cache.entry((uid, gid)).or_insert_with(|| CacheEntry {
                made_at: Instant::now(),
                account: Arc::default(),
            });
            entry.account.clone()
        };
        let look_up_on_pool = || async {
            let found = slalom_daemon::pool::run(move || look_up(uid, gid)).await;
            let found = found.map_err(|error| error.to_string())?;
            found
                .map(Shared::new)
                .map_err(|error| format!("cannot look up uid {uid}: {}", error.desc()))
        };
        cell.get_or_try_init(look_up_on_pool).await.cloned()
    }
}

fn look_up(uid: u32, gid: u32) -> Result<Account, Errno> {
    match users::user_with_id(uid)? {
        Some(user) => users::account_of(&user, gid),
        None => Ok(Account::unlisted(gid)),
    }
}
