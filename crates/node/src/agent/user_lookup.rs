//! The groups, home and shell that a step runs with.
//!
//! They come with the launch, unless the controller does not list the owner or the site has set disable_send_gids. The
//! node then looks them up itself. A directory server may be slow, so that is done aside, and answers are kept briefly.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use slalom_model::Shared;
use slalom_protocol::{Account, Launch, Work};
use slalom_transport::users;
use tokio::sync::OnceCell;

const LIFETIME: Duration = Duration::from_secs(5);

type Entry = (Instant, Arc<OnceCell<Shared<Account>>>);

#[derive(Default)]
pub struct UserLookups(Mutex<HashMap<(u32, u32), Entry>>);

impl UserLookups {
    /// Steps that start together share one look-up. It fails with a sentence if the directory does not answer.
    pub async fn of(&self, launch: &Launch) -> Result<Shared<Account>, String> {
        let (uid, gid) = (launch.job.owner.uid, launch.job.owner.gid);
        if let Some(sent) = &launch.account {
            return Ok(sent.clone());
        }
        // A site's hook does not run as the owner.
        if let Work::Hook { .. } = launch.work {
            return Ok(Account::unlisted(gid).into());
        }
        let cell = {
            let mut known = slalom_daemon::lock(&self.0);
            known.retain(|_, (since, _)| since.elapsed() < LIFETIME);
            known
                .entry((uid, gid))
                .or_insert_with(|| (Instant::now(), Arc::default()))
                .1
                .clone()
        };
        let aside = || async {
            let found = slalom_daemon::pool::run(move || look_up(uid, gid)).await;
            let found = found.map_err(|error| error.to_string())?;
            found
                .map(Shared::new)
                .map_err(|error| format!("cannot look up uid {uid}: {}", error.desc()))
        };
        cell.get_or_try_init(aside).await.cloned()
    }
}

fn look_up(uid: u32, gid: u32) -> Result<Account, Errno> {
    match users::user_with_id(uid)? {
        Some(user) => users::account_of(&user, gid),
        None => Ok(Account::unlisted(gid)),
    }
}
