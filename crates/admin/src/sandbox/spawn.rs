//! Starts the user's command as a shell would, with no signal blocked.
//!
//! `std::process` will not do, since its child would inherit the keeper's signal mask.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;

/// Starts `command`, which is not empty, in that process group or else in the keeper's.
pub fn spawn(command: &[OsString], process_group: Option<Pid>) -> nix::Result<Pid> {
    let mut arguments = Vec::new();
    for word in command {
        arguments.push(c_string(word)?);
    }
    let mut environment = Vec::new();
    for (name, value) in std::env::vars_os() {
        environment.push(c_string(&[name, value].join("=".as_ref()))?);
    }
    let attributes = attributes(process_group)?;
    let no_actions = PosixSpawnFileActions::init()?;
    let program = &arguments[0];
    match posix_spawnp(program, &no_actions, &attributes, &arguments, &environment) {
        // A script with no #! line, which a shell runs by itself.
        Err(Errno::ENOEXEC) => {
            let shell = ["/bin/sh", "-c", r#""$0" "$@""#].map(OsString::from);
            spawn(&[&shell, command].concat(), process_group)
        }
        result => result,
    }
}

fn c_string(text: &OsStr) -> nix::Result<CString> {
    CString::new(text.as_bytes()).map_err(|_| Errno::EINVAL)
}

fn attributes(process_group: Option<Pid>) -> nix::Result<PosixSpawnAttr> {
    let mut attributes = PosixSpawnAttr::init()?;
    let mut flags =
        PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF;
    attributes.set_sigmask(&SigSet::empty())?;
    // Rust programs ignore SIGPIPE, which a child would inherit.
    attributes.set_sigdefault(&Signal::SIGPIPE.into())?;
    if let Some(process_group) = process_group {
        flags |= PosixSpawnFlags::POSIX_SPAWN_SETPGROUP;
        attributes.set_pgroup(process_group)?;
    }
    attributes.set_flags(flags)?;
    Ok(attributes)
}
