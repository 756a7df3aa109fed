//! Looks up users and groups in this host's user directory: its files, LDAP, or whatever else NSS
//! names.
//!
//! Every function blocks. `Ok(None)` means that there is no such entry. An error means that the
//! directory did not say, so the caller must try again later, and never take it for `None`.

use std::ffi::CString;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{Gid, Group, Uid, User, getgrouplist};
use slalom_protocol::{Account, USUAL_SHELL};

/// The user's groups, home and shell. `gid` is the job's group.
pub fn account_of(user: &User, gid: u32) -> Result<Account, Errno> {
    let name = CString::new(user.name.as_str()).map_err(|_| Errno::EINVAL)?;
    let groups = getgrouplist(&name, Gid::from_raw(gid))?
        .into_iter()
        .map(Gid::as_raw)
        .collect();
    let shell = if user.shell.as_os_str().is_empty() {
        USUAL_SHELL.into()
    } else {
        user.shell.clone().into()
    };
    Ok(Account {
        groups,
        home: user.dir.clone().into(),
        shell,
    })
}

/// glibc gives ENOENT for a source that is unavailable, such as a stopped sssd. It does so too
/// where `file` is missing, as in a bare container, and there it does mean that nobody is listed.
fn unless_missing<T>(found: Result<Option<T>, Errno>, file: &str) -> Result<Option<T>, Errno> {
    match found {
        Err(Errno::ENOENT) if !Path::new(file).exists() => Ok(None),
        found => found,
    }
}

pub fn user_with_id(uid: u32) -> Result<Option<User>, Errno> {
    unless_missing(User::from_uid(Uid::from_raw(uid)), "/etc/passwd")
}

pub fn user_named(name: &str) -> Result<Option<User>, Errno> {
    unless_missing(User::from_name(name), "/etc/passwd")
}

pub fn group_with_id(gid: u32) -> Result<Option<Group>, Errno> {
    unless_missing(Group::from_gid(Gid::from_raw(gid)), "/etc/group")
}

pub fn group_named(name: &str) -> Result<Option<Group>, Errno> {
    unless_missing(Group::from_name(name), "/etc/group")
}
