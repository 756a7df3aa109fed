//! Names and groups for the ids that the kernel gives, from the host's user directory.
//!
//! Answers are cached, and errors never are. An error is a refusal that commands try again after.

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

struct Person {
    owner: Shared<Owner>,
    /// `None` for an id with no entry, as in a container, which goes by its number.
    account: Option<Shared<Account>>,
    found_at: Instant,
}

impl Person {
    fn is_in(&self, gid: u32) -> bool {
        gid == self.owner.gid
            || self
                .account
                .as_ref()
                .is_some_and(|account| account.groups.contains(&gid))
    }
}

/// A uid, and the group that the user acts with if that is not their own.
type Ids = (u32, Option<u32>);

pub(crate) struct People {
    users: Mutex<HashMap<Ids, Arc<Person>>>,
    /// By name: when it was looked up, and its id if there is such a group.
    groups: Mutex<HashMap<String, (Instant, Option<u32>)>>,
    snapshots: watch::Receiver<Arc<Snapshot>>,
}

/// The refusal for an error of the directory. Commands ask again after this fault, for MessageTimeout.
pub(crate) fn try_again(wanted: impl Display, cause: impl Display) -> Refusal {
    Fault::UNREACHABLE.because(format!(
        "the controller cannot look up {wanted} in the user directory ({cause}); try again later"
    ))
}

fn look_up((uid, gid): Ids) -> Result<Option<Person>, Errno> {
    let user = users::user_with_id(uid)?;
    let Some(gid) = gid.or(user.as_ref().map(|user| user.gid.as_raw())) else {
        return Ok(None);
    };
    let account = user
        .as_ref()
        .map(|user| users::account_of(user, gid))
        .transpose()?;
    let group = match users::group_with_id(gid) {
        Ok(Some(group)) => group.name,
        Ok(None) | Err(GROUP_TOO_LARGE) => gid.to_string(),
        Err(error) => return Err(error),
    };
    let owner = Owner {
        uid,
        gid,
        user: user.map_or_else(|| uid.to_string(), |user| user.name),
        group,
    };
    Ok(Some(Person {
        owner: owner.into(),
        account: account.map(Shared::new),
        found_at: Instant::now(),
    }))
}

/// The groups that a partition or a reservation is kept for.
fn groups_that_matter(snapshot: &Snapshot) -> BTreeSet<&String> {
    let of_partitions = snapshot
        .partitions()
        .iter()
        .flat_map(|partition| &partition.allow_groups);
    let of_reservations = snapshot
        .reservations()
        .iter()
        .flat_map(|reservation| &reservation.groups);
    of_partitions.chain(of_reservations).collect()
}

impl People {
    pub fn new(snapshots: watch::Receiver<Arc<Snapshot>>) -> Self {
        Self {
            users: Mutex::default(),
            groups: Mutex::default(),
            snapshots,
        }
    }

    /// Without a `gid`, with the user's own group.
    pub async fn owner(&self, uid: u32, gid: Option<u32>) -> Result<Shared<Owner>, Refusal> {
        Ok(self.person((uid, gid), FRESH_FOR).await?.owner.clone())
    }

    /// The owner, with those of their groups that a partition or a reservation names.
    ///
    /// A user may be in hundreds of groups, and a directory server is slow to name each. So it is the named groups
    /// that are looked up, once for all users, and they are compared by id.
    pub async fn find(&self, uid: u32, gid: Option<u32>) -> Result<Arc<Submitter>, Refusal> {
        let person = self.person((uid, gid), FRESH_FOR).await?;
        let mut groups = Vec::new();
        for (name, gid) in self.ids_of_named_groups().await? {
            if gid.is_some_and(|gid| person.is_in(gid)) {
                groups.push(name);
            }
        }
        Ok(Arc::new(Submitter {
            owner: person.owner.clone(),
            groups,
        }))
    }

    /// For a launch. `None` if the user has no entry on this host.
    pub async fn account(
        &self,
        uid: u32,
        gid: u32,
        max_age: Duration,
    ) -> Result<Option<Shared<Account>>, Refusal> {
        Ok(self
            .person((uid, Some(gid)), max_age)
            .await?
            .account
            .clone())
    }

    /// The last answer, which may be up to an hour old.
    pub fn last_account(&self, uid: u32, gid: u32) -> Option<Shared<Account>> {
        self.remembered((uid, Some(gid)))?.account.clone()
    }

    fn remembered(&self, ids: Ids) -> Option<Arc<Person>> {
        lock(&self.users)
            .get(&ids)
            .filter(|person| person.found_at.elapsed() < REMEMBERED_FOR)
            .cloned()
    }

    async fn person(&self, ids: Ids, max_age: Duration) -> Result<Arc<Person>, Refusal> {
        let remembered = self.remembered(ids);
        if let Some(person) = remembered
            .as_ref()
            .filter(|person| person.found_at.elapsed() < max_age)
        {
            return Ok(person.clone());
        }
        let uid = ids.0;
        let found = blocking(move || look_up(ids)).await?;
        let found = found.map_err(|error| try_again(format_args!("uid {uid}"), error.desc()))?;
        let found = found.ok_or_else(|| {
            Fault::INVALID_USER.because(format!("the controller knows no user {uid}"))
        })?;
        // When NSS has several sources, the last one's "no such user" hides an earlier one's error.
        if found.account.is_none()
            && let Some(name) = self.earlier_name(uid, remembered.as_deref())
        {
            return Err(try_again(name, "the entry has gone"));
        }
        let found = Arc::new(found);
        let mut known = lock(&self.users);
        known.retain(|_, person| {
            person.found_at.elapsed()
                < if person.account.is_some() {
                    REMEMBERED_FOR
                } else {
                    FRESH_FOR
                }
        });
        known.insert(ids, found.clone());
        Ok(found)
    }

    /// The name that the directory once gave this uid. The queue still knows it after a restart.
    fn earlier_name(&self, uid: u32, remembered: Option<&Person>) -> Option<String> {
        if let Some(person) = remembered {
            return person.account.is_some().then(|| person.owner.user.clone());
        }
        let snapshot = self.snapshots.borrow().clone();
        let number = uid.to_string();
        let job = snapshot
            .records()
            .find(|job| job.owner.uid == uid && job.owner.user != number && !job.is_ended())?;
        Some(job.owner.user.clone())
    }

    /// Those that are not in the cache are looked up side by side.
    async fn ids_of_named_groups(&self) -> Result<Vec<(String, Option<u32>)>, Refusal> {
        let snapshot = self.snapshots.borrow().clone();
        let mut ids = Vec::new();
        let mut look_ups = JoinSet::new();
        for name in groups_that_matter(&snapshot).into_iter().cloned() {
            match lock(&self.groups).get(&name) {
                Some((found_at, gid)) if found_at.elapsed() < FRESH_FOR => ids.push((name, *gid)),
                _ => drop(look_ups.spawn(blocking(move || (users::group_named(&name), name)))),
            }
        }
        if look_ups.is_empty() {
            return Ok(ids);
        }
        let answers = look_ups.join_all().await;
        let mut known = lock(&self.groups);
        known.retain(|_, (found_at, _)| found_at.elapsed() < REMEMBERED_FOR);
        for answer in answers {
            let (found, name) = answer?;
            let gid = match (found, known.get(&name)) {
                (Ok(group), _) => {
                    let gid = group
                        .map(|group| group.gid.as_raw())
                        .or_else(|| name.parse().ok());
                    known.insert(name.clone(), (Instant::now(), gid));
                    gid
                }
                // A group's id does not change, and most jobs have nothing to do with this group.
                (Err(_), Some((_, earlier @ Some(_)))) => *earlier,
                // glibc gives ENOENT for a misspelt name if a source is switched off. Neither must stop all jobs.
                (Err(Errno::ENOENT | GROUP_TOO_LARGE), _) => name.parse().ok(),
                (Err(error), _) => {
                    return Err(try_again(format_args!("the group {name}"), error.desc()));
                }
            };
            ids.push((name, gid));
        }
        Ok(ids)
    }
}
