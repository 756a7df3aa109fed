//! Runs a program on the controller's host: as a given user, with only the variables given, and leaving nothing behind.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Stdio;

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Gid, Pid, Uid, User, geteuid, getgrouplist, setgid, setgroups, setuid};
use slalom_daemon::Capture;
use slalom_model::environment::Environment;
use tokio::process::Command;

use crate::controller::blocking;

#[derive(Clone)]
pub(crate) struct Identity {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
}

impl Identity {
    /// `None` for a controller that is not root, and so can only be itself.
    pub async fn of(name: &str) -> Result<Option<Self>, String> {
        if !geteuid().is_root() {
            return Ok(None);
        }
        let own_name = name.to_owned();
        let look_up = move || {
            let User { uid, gid, name, .. } = User::from_name(&own_name).ok()??;
            Some(Self {
                uid,
                gid,
                groups: getgrouplist(&CString::new(name).ok()?, gid).ok()?,
            })
        };
        blocking(look_up)
            .await
            .ok()
            .flatten()
            .map(Some)
            .ok_or_else(|| format!("there is no user {name}"))
    }
}

/// A process group, which is killed when this is dropped.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = killpg(self.0, Signal::SIGKILL);
    }
}

/// Dropping the future kills the program. It fails with a sentence unless the program succeeds. What it prints goes to
/// `output`, or nowhere.
pub(crate) async fn run(
    program: &Path,
    arguments: &[&str],
    environment: &Environment,
    identity: Option<Identity>,
    output: Option<&Capture>,
) -> Result<(), String> {
    let variables = environment
        .iter()
        .map(|(name, value)| (OsStr::from_bytes(name), OsStr::from_bytes(value)));
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env_clear()
        .envs(variables)
        .current_dir("/")
        .process_group(0);
    let cannot_run = |error| format!("cannot run {}: {error}", program.display());
    let sink = || {
        output
            .map_or_else(|| Ok(Stdio::null()), Capture::stdio)
            .map_err(cannot_run)
    };
    command.stdin(Stdio::null()).stdout(sink()?).stderr(sink()?);
    let prepare = move || {
        if let Some(Identity { uid, gid, groups }) = &identity {
            setgroups(groups)?;
            setgid(*gid)?;
            setuid(*uid)?;
        }
        // Nobody would hold it to its time limit, and the next controller runs a job's hook again.
        Ok(set_pdeathsig(Signal::SIGKILL)?)
    };
    // SAFETY: between fork and exec the closure only makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
    let mut child = command.spawn().map_err(cannot_run)?;
    let _group = child
        .id()
        .map(|pid| Group(Pid::from_raw(pid.cast_signed())));
    match child.wait().await.map_err(cannot_run)? {
        status if status.success() => Ok(()),
        status => Err(format!("{} ended with {status}", program.display())),
    }
}
