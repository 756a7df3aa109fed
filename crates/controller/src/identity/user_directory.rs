//! Names and groups for the ids that the kernel gives, from the host's user directory (NSS).
//!
//! Answers are cached, and errors never are. An error becomes a refusal after which commands try
//! again.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use slalom_daemon::lock;
use slalom_model::{Fault, Owner, Refusal, Shared};
use slalom_protocol::Account;
use slalom_scheduler::{Snapshot, Submitter};
use slalom_transport::users;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::controller::blocking;

/// A change in the directory reaches requests within this long.
const FRESH_FOR: Duration = Duration::from_secs(60);
/// An answer is kept this long, for launching jobs while the directory is away.
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
/// The error for a group whose list of members is over 1 MB. Trying again would never help.
const GROUP_TOO_LARGE: Errno = Errno::ERANGE;

pub(crate) struct UserDirectory {
    users: Mutex<HashMap<UserKey, Arc<UserEntry>>>,
    /// By name.
    groups: Mutex<HashMap<String, GroupEntry>>,
    snapshots: watch::Receiver<Arc<Snapshot>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct UserKey {
    uid: u32,
    /// The group that the user acts with. `None` stands for their own.
    gid: Option<u32>,
}

struct UserEntry {
    owner: Shared<Owner>,
    /// `None` for an id with no entry, as in a container. Such a user goes by number.
    account: Option<Shared<Account>>,
    found_at: Instant,
}

#[derive(Clone, Copy)]
struct GroupEntry {
    /// `None` if there is no such group.
    gid: Option<u32>,
    found_at: Instant,
}

impl UserEntry {
    /// It blocks. `None` if neither the key nor the directory gives the user a group.
    fn look_up(key: UserKey) -> Result<Option<Self>, Errno> {
        let uid = key.uid;
        let user = users::user_with_id(uid)?;
        let Some(gid) = key.gid.or(user.as_ref().map(|user| user.gid.as_raw())) else {
            return Ok(None);
        };
        let account = match &user {
            Some(user) => Some(Shared::new(users::account_of(user, gid)?)),
            None => None,
        };
        let group = match users::group_with_id(gid) {
            Ok(Some(group)) => group.name,
            Ok(None) | Err(GROUP_TOO_LARGE) => gid.to_string(),
            Err(error) => return Err(error),
        };
        let user = user.map_or_else(|| uid.to_string(), |user| user.name);
        Ok(Some(Self {
            owner: Shared::new(Owner {
                uid,
                gid,
                user,
                group,
            }),
            account,
            found_at: Instant::now(),
        }))
    }

    fn is_in_group(&self, gid: u32) -> bool {
        let account = self.account.as_ref();
        gid == self.owner.gid || account.is_some_and(|account| account.groups.contains(&gid))
    }

    fn is_worth_keeping(&self) -> bool {
        let lifetime = match self.account {
            Some(_) => REMEMBERED_FOR,
            None => FRESH_FOR,
        };
        self.found_at.elapsed() < lifetime
    }
}

/// The refusal for an error of the directory. Commands ask again after it, for MessageTimeout.
pub(crate) fn directory_failed(wanted: impl Display, cause: impl Display) -> Refusal {
    Fault::UNREACHABLE.because(format!(
        "the controller cannot look up {wanted} in the user directory ({cause}); try again later"
    ))
}

/// The groups that a partition or a reservation is kept for.
fn restricting_groups(snapshot: &Snapshot) -> BTreeSet<String> {
    let mut groups = BTreeSet::new();
    for partition in snapshot.partitions() {
        groups.extend(partition.allow_groups.iter().cloned());
    }
    for reservation in snapshot.reservations().iter() {
        groups.extend(reservation.groups.iter().cloned());
    }
    groups
}

impl UserDirectory {
    pub fn new(snapshots: watch::Receiver<Arc<Snapshot>>) -> Self {
        Self {
            users: Mutex::default(),
            groups: Mutex::default(),
            snapshots,
        }
    }

    /// The names of a user and a group. Without a `gid`, that is the user's own group.
    pub async fn owner(&self, uid: u32, gid: Option<u32>) -> Result<Shared<Owner>, Refusal> {
        let user = self.user(UserKey { uid, gid }, FRESH_FOR).await?;
        Ok(user.owner.clone())
    }

    /// The owner, with those of their groups that a partition or a reservation names.
    ///
    /// A user may be in hundreds of groups, and a directory server is slow to name each. So it is
    /// the named groups that are looked up, once for all users, and they are compared by id.
    pub async fn submitter(&self, uid: u32, gid: Option<u32>) -> Result<Arc<Submitter>, Refusal> {
        let user = self.user(UserKey { uid, gid }, FRESH_FOR).await?;
        let mut groups = Vec::new();
        for (name, gid) in self.ids_of_restricting_groups().await? {
            if gid.is_some_and(|gid| user.is_in_group(gid)) {
                groups.push(name);
            }
        }
        let owner = user.owner.clone();
        Ok(Arc::new(Submitter { owner, groups }))
    }

    /// A user's groups, home and shell, for a launch. `None` if the user has no entry on this host.
    pub async fn account(
        &self,
        uid: u32,
        gid: u32,
        max_age: Duration,
    ) -> Result<Option<Shared<Account>>, Refusal> {
        let gid = Some(gid);
        let user = self.user(UserKey { uid, gid }, max_age).await?;
        Ok(user.account.clone())
    }

    /// The directory's last answer to [`Self::account`], which may be up to an hour old.
    pub fn last_account(&self, uid: u32, gid: u32) -> Option<Shared<Account>> {
        let gid = Some(gid);
        self.remembered(UserKey { uid, gid })?.account.clone()
    }

    fn remembered(&self, key: UserKey) -> Option<Arc<UserEntry>> {
        let user = lock(&self.users).get(&key)?.clone();
        (user.found_at.elapsed() < REMEMBERED_FOR).then_some(user)
    }

    async fn user(&self, key: UserKey, max_age: Duration) -> Result<Arc<UserEntry>, Refusal> {
        let remembered = self.remembered(key);
        if let Some(user) = &remembered
            && user.found_at.elapsed() < max_age
        {
            return Ok(user.clone());
        }
        let uid = key.uid;
        let found = match blocking(move || UserEntry::look_up(key)).await? {
            Ok(Some(found)) => Arc::new(found),
            Ok(None) => {
                let cause = format!("the controller knows no user {uid}");
                return Err(Fault::INVALID_USER.because(cause));
            }
            Err(error) => return Err(directory_failed(format_args!("uid {uid}"), error.desc())),
        };
        // When NSS has several sources, the last one's "no such user" hides an earlier one's error.
        if found.account.is_none()
            && let Some(name) = self.earlier_name(uid, remembered.as_deref())
        {
            return Err(directory_failed(name, "the entry has gone"));
        }
        let mut users = lock(&self.users);
        users.retain(|_, user| user.is_worth_keeping());
        users.insert(key, found.clone());
        Ok(found)
    }

    /// The name that the directory once gave this uid. The queue still knows it after a restart.
    fn earlier_name(&self, uid: u32, remembered: Option<&UserEntry>) -> Option<String> {
        if let Some(user) = remembered {
            return user.account.as_ref().map(|_| user.owner.user.clone());
        }
        let snapshot = self.snapshots.borrow().clone();
        let number = uid.to_string();
        let job = snapshot
            .records()
            .find(|job| job.owner.uid == uid && job.owner.user != number && !job.is_ended())?;
        Some(job.owner.user.clone())
    }

    /// Each group's name and id. Those that are not in the cache are looked up side by side.
    async fn ids_of_restricting_groups(&self) -> Result<Vec<(String, Option<u32>)>, Refusal> {
        let names = restricting_groups(&self.snapshots.borrow());
        let mut ids = Vec::new();
        let mut lookups = JoinSet::new();
        for name in names {
            let cached = lock(&self.groups).get(&name).copied();
            match cached {
                Some(group) if group.found_at.elapsed() < FRESH_FOR => ids.push((name, group.gid)),
                _ => {
                    lookups.spawn(blocking(move || (users::group_named(&name), name)));
                }
            }
        }
        if lookups.is_empty() {
            return Ok(ids);
        }
        let answers = lookups.join_all().await;
        let mut cache = lock(&self.groups);
        cache.retain(|_, group| group.found_at.elapsed() < REMEMBERED_FOR);
        for answer in answers {
            let (found, name) = answer?;
            let as_number = name.parse().ok();
            let earlier_gid = cache.get(&name).and_then(|group| group.gid);
            let gid = match found {
                Ok(group) => {
                    let gid = group.map(|group| group.gid.as_raw()).or(as_number);
                    let found_at = Instant::now();
                    cache.insert(name.clone(), GroupEntry { gid, found_at });
                    gid
                }
                // A group's id does not change, and most jobs have nothing to do with this group.
                Err(_) if earlier_gid.is_some() => earlier_gid,
                // glibc gives ENOENT for a misspelt name if a source is switched off. Neither that
                // nor a huge group must stop all jobs.
                Err(Errno::ENOENT | GROUP_TOO_LARGE) => as_number,
                Err(error) => {
                    return Err(directory_failed(
                        format_args!("the group {name}"),
                        error.desc(),
                    ));
                }
            };
            ids.push((name, gid));
        }
        Ok(ids)
    }
}
