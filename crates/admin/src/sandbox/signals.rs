//! The signals that a sandbox hears, and passes on to its command exactly once.

use std::os::fd::AsFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::SigSet;
use nix::sys::signal::Signal::{
    self, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTTOU, SIGURG, SIGUSR1, SIGUSR2,
};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};

/// Tells the keeper of a Ctrl-C. A command that has started got that from the terminal, and srun counts them.
pub const TYPED: Signal = SIGURG;
const PASSED_ON: [Signal; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

pub struct Signals(SignalFd);

impl Signals {
    /// One that the caller has chosen to ignore, as nohup does, stays ignored.
    pub fn catch() -> anyhow::Result<Self> {
        let status = std::fs::read_to_string("/proc/self/status")?;
        let mask = status
            .lines()
            .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
        let is_ignored =
            |signal: Signal| mask.is_some_and(|mask| (mask >> (signal as i32 - 1)) & 1 == 1);
        if is_ignored(SIGCHLD) {
            // The kernel would discard the children's statuses. tokio's handler stays when its runtime has gone.
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_io()
                .build()?;
            runtime.block_on(async {
                tokio::signal::unix::signal(tokio::signal::unix::SignalKind::child()).map(drop)
            })?;
        }
        let heard: SigSet = PASSED_ON
            .into_iter()
            .filter(|own| !is_ignored(*own))
            .chain([SIGCHLD, TYPED])
            .collect();
        // The keeper writes to the terminal from outside its foreground group.
        (heard | SIGTTOU).thread_block()?;
        Ok(Self(SignalFd::with_flags(
            &heard,
            SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK,
        )?))
    }

    fn read(&self, patience: Option<Duration>) -> nix::Result<Option<siginfo>> {
        let timeout = patience.map_or(PollTimeout::NONE, |time| {
            time.try_into().unwrap_or(PollTimeout::MAX)
        });
        match poll(
            &mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)],
            timeout,
        ) {
            Ok(_) | Err(Errno::EINTR) => self.0.read_signal(),
            Err(error) => Err(error),
        }
    }

    /// `None` if none came in time, or only a child has ended.
    pub fn next(&self, patience: Option<Duration>) -> nix::Result<Option<Signal>> {
        Ok(self.read(patience)?.as_ref().and_then(named))
    }

    pub fn next_for_keeper(&self) -> nix::Result<Option<Signal>> {
        Ok(self.read(None)?.and_then(|caught| match named(&caught)? {
            SIGINT | SIGQUIT if caught.ssi_code == libc::SI_KERNEL => Some(TYPED),
            signal => Some(signal),
        }))
    }
}

fn named(caught: &siginfo) -> Option<Signal> {
    Signal::try_from(caught.ssi_signo.cast_signed())
        .ok()
        .filter(|signal| *signal != SIGCHLD)
}

/// As a shell reports it.
pub fn status_after(signal: i32) -> u8 {
    128_u8.saturating_add(signal as u8)
}
