//! Runs one of the site's programs, such as MailProg, a hook, a trigger or a health check.
//!
//! The program gets only the variables that it is given, `/` as its folder, no input, and a process
//! group of its own. What it prints is kept, so that the log can say why it failed.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{fmt, io};

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Gid, Pid, Uid, User, geteuid, getgrouplist, setgid, setgroups, setuid};
use slalom_model::environment::Environment;
use tokio::process::Command;

use crate::{Capture, pool};

pub struct Program {
    path: PathBuf,
    command: Command,
    user: Option<Credentials>,
    time_limit: Option<Duration>,
    leaves_nothing_behind: bool,
}

/// Why a program did not succeed. It is displayed with its output, for the log.
#[derive(Debug)]
pub struct Failure {
    /// A sentence that a job's owner may see.
    pub cause: String,
    /// See [`Capture::remark`].
    pub output: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.cause, self.output)
    }
}

/// For a failure before the program ran.
impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self {
            cause,
            output: String::new(),
        }
    }
}

impl Program {
    pub fn new(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref().to_owned();
        let mut command = Command::new(&path);
        command
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::null());
        Self {
            path,
            command,
            user: None,
            time_limit: None,
            leaves_nothing_behind: false,
        }
    }

    pub fn arguments(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn variable(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn variables(
        mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        self.command.envs(variables);
        self
    }

    pub fn environment(self, environment: &Environment) -> Self {
        let variables = environment.iter();
        self.variables(
            variables.map(|(name, value)| (OsStr::from_bytes(name), OsStr::from_bytes(value))),
        )
    }

    /// With `None` it runs as the daemon's own user.
    pub fn user(self, user: Option<Credentials>) -> Self {
        Self { user, ..self }
    }

    /// When the time is up, the program's whole process group is killed.
    pub fn time_limit(self, time_limit: Option<Duration>) -> Self {
        Self { time_limit, ..self }
    }

    /// Kills the process group also when the program ends or its future is dropped, and the program
    /// when the daemon dies. Otherwise it may start a daemon of its own, and outlive this one.
    pub fn leaving_nothing_behind(self) -> Self {
        Self {
            leaves_nothing_behind: true,
            ..self
        }
    }

    /// Runs the program to its end. It fails unless the exit code is zero.
    pub async fn run(mut self) -> Result<(), Failure> {
        // A daemon that is short of descriptors still runs the program, without its output.
        let output = Capture::new().ok();
        let result = self.run_with(output.as_ref()).await;
        result.map_err(|cause| Failure {
            cause,
            output: output.as_ref().map(Capture::remark).unwrap_or_default(),
        })
    }

    async fn run_with(&mut self, output: Option<&Capture>) -> Result<(), String> {
        self.prepare_child();
        let path = self.path.display();
        let cannot_run = |error: io::Error| format!("cannot run {path}: {error}");
        let sink = || {
            output
                .map_or(Ok(Stdio::null()), Capture::stdio)
                .map_err(cannot_run)
        };
        self.command.stdout(sink()?).stderr(sink()?);
        let mut child = self.command.spawn().map_err(cannot_run)?;
        let mut group = ProcessGroup {
            leader: child.id().map(|pid| Pid::from_raw(pid.cast_signed())),
            is_killed_on_drop: self.leaves_nothing_behind,
        };
        let limit = self.time_limit.unwrap_or(Duration::MAX);
        let Ok(status) = tokio::time::timeout(limit, child.wait()).await else {
            group.is_killed_on_drop = true;
            return Err("it ran out of time".into());
        };
        let status = status.map_err(cannot_run)?;
        if !status.success() {
            return Err(format!("{path} ended with {status}"));
        }
        Ok(())
    }

    /// Sets what the child does between fork and exec. If that is nothing, it is started without a
    /// copy of the daemon's memory.
    fn prepare_child(&mut self) {
        let user = self.user.take();
        let dies_with_daemon = self.leaves_nothing_behind;
        if user.is_none() && !dies_with_daemon {
            return;
        }
        let prepare = move || {
            if let Some(Credentials { uid, gid, groups }) = &user {
                setgroups(groups)?;
                setgid(*gid)?;
                setuid(*uid)?;
            }
            // After the ids, since a change of them clears it.
            if dies_with_daemon {
                set_pdeathsig(Signal::SIGKILL)?;
            }
            Ok(())
        };
        // SAFETY: the closure only makes system calls, and neither allocates nor locks.
        unsafe { self.command.pre_exec(prepare) };
    }
}

struct ProcessGroup {
    leader: Option<Pid>,
    is_killed_on_drop: bool,
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.leader
            && self.is_killed_on_drop
        {
            let _ = killpg(leader, Signal::SIGKILL);
        }
    }
}

/// The ids with which a program runs as some user.
#[derive(Clone)]
pub struct Credentials {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
}

impl Credentials {
    /// `None` for a daemon that is not root, and so can only be itself.
    pub async fn of(user: &str) -> Result<Option<Self>, String> {
        if !geteuid().is_root() {
            return Ok(None);
        }
        let name = user.to_owned();
        match pool::run(move || Self::look_up(&name)).await {
            Ok(Some(credentials)) => Ok(Some(credentials)),
            _ => Err(format!("there is no user {user}")),
        }
    }

    fn look_up(name: &str) -> Option<Self> {
        let User { uid, gid, name, .. } = User::from_name(name).ok()??;
        let groups = getgrouplist(&CString::new(name).ok()?, gid).ok()?;
        Some(Self { uid, gid, groups })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(program: Program) -> Result<(), Failure> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        runtime.unwrap().block_on(program.run())
    }

    fn shell(line: &str) -> Program {
        Program::new("/bin/sh").arguments(["-c", line])
    }

    #[test]
    fn a_program_sees_only_its_own_variables_and_its_failure_has_its_output() {
        let program = shell("echo $PWD $GIVEN $HOME >&2; exit 3").variable("GIVEN", "yes");
        let failure = run(program).unwrap_err();
        assert_eq!(failure.cause, "/bin/sh ended with exit status: 3");
        assert_eq!(failure.output, r#"; it printed "/ yes""#);
    }

    #[test]
    fn a_program_that_is_missing_or_never_ends_fails() {
        let missing = run(Program::new("/absent")).unwrap_err();
        assert!(missing.cause.starts_with("cannot run /absent: "));
        let endless = shell("while :; do :; done").time_limit(Some(Duration::from_millis(1)));
        assert_eq!(run(endless).unwrap_err().cause, "it ran out of time");
    }
}
