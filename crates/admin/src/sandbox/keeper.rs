//! The process that starts a sandbox's cluster and its command, and then leaves nothing of either.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{Pid, getpgrp, getppid, setpgid};
use slalom_client::Client;
use slalom_client::personal::launch;
use slalom_client::personal::launch::START_WITHIN;
use slalom_config::{Contact, Site};
use slalom_console::{Failure, output};
use slalom_node::{Reaped, reap};

use super::signals::{Signals, TYPED, status_after};
use super::{cannot_start, cleanup, daemon};

/// The word after `slalom` that runs it. It is not for people, so help leaves it out.
pub const COMMAND: &str = "keep-sandbox";
/// How long the command has to end after SIGTERM or SIGHUP.
const GRACE: Duration = Duration::from_secs(5);

struct Keeper<'a> {
    /// The `slalom sandbox` process.
    parent: Pid,
    folder: &'a Path,
    signals: Signals,
    /// The caller's process group, unless that lies outside this PID namespace and so could not be joined again.
    group: Option<Pid>,
}

pub fn main(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let misuse = || Failure::error(format_args!("{COMMAND} is run by `slalom sandbox`"));
    let [parent, folder, command @ ..] = &arguments[..] else {
        return Err(misuse());
    };
    let parent = parent
        .to_str()
        .and_then(|text| text.parse().ok())
        .map(Pid::from_raw)
        .ok_or_else(misuse)?;
    let site = Site::Cluster(Path::new(folder).join("slurm.conf"));
    let folder = site
        .sandbox()
        .filter(|_| !command.is_empty())
        .ok_or_else(misuse)?;
    let ended = Keeper::new(parent, folder).and_then(|keeper| keeper.keep(&site, command));
    cleanup::end_all(&[]);
    if let Err(error) = std::fs::remove_dir_all(folder) {
        output::hint(format_args!("cannot remove {}: {error}", folder.display()));
    }
    ended.map_err(cannot_start)
}

impl<'a> Keeper<'a> {
    fn new(parent: Pid, folder: &'a Path) -> anyhow::Result<Self> {
        let (signals, group) = (
            Signals::catch()?,
            Some(getpgrp()).filter(|group| group.as_raw() != 0),
        );
        if group.is_some() {
            setpgid(Pid::this(), Pid::this())?;
        }
        prctl::set_child_subreaper(true)?;
        prctl::set_pdeathsig(Signal::SIGCHLD)?;
        let _ = prctl::set_name(c"slalom-keeper");
        Ok(Self {
            parent,
            folder,
            signals,
            group,
        })
    }

    fn keep(&self, site: &Site, command: &[OsString]) -> anyhow::Result<u8> {
        let client = Client::new(Contact::read(site)?);
        let mut daemon = launch::spawn(daemon::COMMAND, self.folder)?;
        if let Some(signal) = self.await_nodes(&client, &mut daemon)? {
            return Ok(status_after(signal as i32));
        }
        match self.spawn(command) {
            Ok(pid) => self.await_end(pid, Pid::from_raw(daemon.id().cast_signed())),
            Err(error) => {
                output::error(format_args!(
                    "cannot run {}: {}",
                    command[0].display(),
                    error.desc()
                ));
                Ok(if error == Errno::ENOENT { 127 } else { 126 })
            }
        }
    }

    /// The parent's death counts as SIGKILL.
    fn next_signal(&self, patience: Option<Duration>) -> nix::Result<Option<Signal>> {
        let is_orphan = || getppid() != self.parent;
        let signal = if is_orphan() {
            None
        } else {
            self.signals.next(patience)?
        };
        Ok(if is_orphan() {
            Some(Signal::SIGKILL)
        } else {
            signal
        })
    }

    /// Or gives the signal that came first.
    fn await_nodes(&self, client: &Client, daemon: &mut Child) -> anyhow::Result<Option<Signal>> {
        let began = Instant::now();
        loop {
            let is_up = launch::is_up(client);
            // Listing thousands of nodes is work, so the longer they take the less often they are asked for.
            let pause = if is_up {
                Duration::ZERO
            } else {
                Duration::from_millis(1) + began.elapsed() / 8
            };
            match self.next_signal(Some(pause))? {
                Some(TYPED) => return Ok(Some(Signal::SIGINT)),
                None if !is_up => {}
                signal => return Ok(signal),
            }
            anyhow::ensure!(
                daemon.try_wait()?.is_none(),
                "{}",
                launch::last_words(self.folder)
            );
            anyhow::ensure!(began.elapsed() < START_WITHIN, "its nodes did not come up");
        }
    }

    /// Not by `std::process`, whose child would inherit the blocking of signals.
    fn spawn(&self, command: &[OsString]) -> nix::Result<Pid> {
        let text = |word: OsString| CString::new(word.into_vec()).or(Err(Errno::EINVAL));
        let words = command
            .iter()
            .cloned()
            .map(text)
            .collect::<nix::Result<Vec<_>>>()?;
        let variables =
            std::env::vars_os().map(|(name, value)| text([name, value].join("=".as_ref())));
        let variables = variables.collect::<nix::Result<Vec<_>>>()?;
        let mut attributes = PosixSpawnAttr::init()?;
        let mut flags =
            PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF;
        attributes.set_sigmask(&SigSet::empty())?;
        attributes.set_sigdefault(&Signal::SIGPIPE.into())?;
        if let Some(group) = self.group {
            flags |= PosixSpawnFlags::POSIX_SPAWN_SETPGROUP;
            attributes.set_pgroup(group)?;
        }
        attributes.set_flags(flags)?;
        match posix_spawnp(
            &words[0],
            &PosixSpawnFileActions::init()?,
            &attributes,
            &words,
            &variables,
        ) {
            // A script with no #! line, which a shell runs itself.
            Err(Errno::ENOEXEC) => self.spawn(
                &[
                    &["/bin/sh", "-c", r#""$0" "$@""#].map(OsString::from),
                    command,
                ]
                .concat(),
            ),
            spawned => spawned,
        }
    }

    fn await_end(&self, command: Pid, daemon: Pid) -> anyhow::Result<u8> {
        let mut ending: Option<(Signal, Instant)> = None;
        loop {
            while let Reaped::Child { pid, exit, .. } = reap() {
                if pid == command {
                    return Ok(exit.shell_status());
                }
                if pid == daemon && !exit.is_success() {
                    output::hint(format_args!(
                        "the sandbox's cluster died: {}",
                        launch::last_words(self.folder)
                    ));
                }
            }
            if let Some((signal, _)) = ending.filter(|(_, since)| since.elapsed() >= GRACE) {
                return Ok(status_after(signal as i32));
            }
            match self
                .next_signal(ending.map(|(_, since)| GRACE.saturating_sub(since.elapsed())))?
            {
                Some(Signal::SIGKILL) => return Ok(status_after(Signal::SIGKILL as i32)),
                None | Some(TYPED) => {}
                Some(signal) => {
                    let _ = kill(command, signal);
                    if let Signal::SIGTERM | Signal::SIGHUP = signal {
                        ending.get_or_insert((signal, Instant::now()));
                    }
                }
            }
        }
    }
}
