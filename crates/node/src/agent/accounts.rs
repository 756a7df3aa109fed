//! Owners' groups, homes and shells. A directory server may be slow, so they are looked up aside and kept briefly.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::unistd::{Gid, Uid, User, getgrouplist};
use slalom_model::{Owner, Shared};
use tokio::sync::OnceCell;

use crate::assignment::Account;

const LIFETIME: Duration = Duration::from_secs(5);

type Entry = (Instant, Arc<OnceCell<Shared<Account>>>);

#[derive(Default)]
pub struct Accounts(Mutex<HashMap<(u32, u32), Entry>>);

impl Accounts {
    /// Steps that start together share one look-up.
    pub async fn of(&self, owner: &Owner) -> Shared<Account> {
        let (uid, gid) = (owner.uid, owner.gid);
        let cell = {
            let mut known = slalom_monitor::lock(&self.0);
            known.retain(|_, (since, _)| since.elapsed() < LIFETIME);
            known.entry((uid, gid)).or_insert_with(|| (Instant::now(), Arc::default())).1.clone()
        };
        let aside = || async {
            let found = slalom_monitor::pool::run(move || look_up(uid, gid)).await;
            Shared::new(found.ok().flatten().unwrap_or_else(|| unlisted(gid)))
        };
        cell.get_or_init(aside).await.clone()
    }
}

fn look_up(uid: u32, gid: u32) -> Option<Account> {
    let user = User::from_uid(Uid::from_raw(uid)).ok()??;
    let groups = getgrouplist(&CString::new(user.name).ok()?, Gid::from_raw(gid)).ok()?;
    let shell = if user.shell.as_os_str().is_empty() { "/bin/sh".into() } else { user.shell };
    Some(Account { groups: groups.into_iter().map(Gid::as_raw).collect(), home: user.dir.into(), shell: shell.into() })
}

/// An owner whom this host does not list, as is common in containers, has only the job's group.
fn unlisted(gid: u32) -> Account {
    Account { groups: vec![gid], home: "/".into(), shell: "/bin/sh".into() }
}
