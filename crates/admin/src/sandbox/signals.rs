//! The signals that a sandbox catches, and passes on to its command exactly once.
//!
//! `slalom sandbox` forwards them to the keeper, which forwards them to the command.

use std::os::fd::AsFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal::{
    self, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTTOU, SIGURG, SIGUSR1, SIGUSR2,
};
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};

/// Tells the keeper of a Ctrl-C or `Ctrl-\`. It is not passed on: a command that has started got
/// that from the terminal already, and srun counts them.
pub const KEYBOARD_INTERRUPT: Signal = SIGURG;
const FORWARDED: [Signal; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

/// A shell reports a death by signal as this plus the signal's number.
const SIGNALLED_STATUS_BASE: u8 = 128;

pub struct Signals(SignalFd);

impl Signals {
    /// Blocks the signals, to read them from a descriptor. One that the caller has chosen to
    /// ignore, as nohup does, stays ignored.
    pub fn catch() -> anyhow::Result<Self> {
        let ignored_mask = ignored_signals_mask()?;
        let is_ignored = |signal: Signal| ignored_mask & (1 << (signal as i32 - 1)) != 0;
        if is_ignored(SIGCHLD) {
            stop_ignoring_sigchld()?;
        }
        let mut caught = SIGCHLD | KEYBOARD_INTERRUPT;
        for signal in FORWARDED {
            if !is_ignored(signal) {
                caught.add(signal);
            }
        }
        // SIGTTOU, because the keeper writes to the terminal from outside its foreground group.
        (caught | SIGTTOU).thread_block()?;
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        Ok(Self(SignalFd::with_flags(&caught, flags)?))
    }

    /// Waits for a signal. `None` if none came in time, or if only a child has ended.
    pub fn next(&self, timeout: Option<Duration>) -> nix::Result<Option<Signal>> {
        Ok(self.read(timeout)?.as_ref().and_then(unless_sigchld))
    }

    /// Waits for a signal, and returns the one to send to the keeper. `None` if a child has ended.
    pub fn next_to_forward(&self) -> nix::Result<Option<Signal>> {
        let Some(info) = self.read(None)? else {
            return Ok(None);
        };
        let is_from_terminal = info.ssi_code == libc::SI_KERNEL;
        match unless_sigchld(&info) {
            Some(SIGINT | SIGQUIT) if is_from_terminal => Ok(Some(KEYBOARD_INTERRUPT)),
            signal => Ok(signal),
        }
    }

    fn read(&self, timeout: Option<Duration>) -> nix::Result<Option<siginfo>> {
        let timeout = match timeout {
            Some(duration) => duration.try_into().unwrap_or(PollTimeout::MAX),
            None => PollTimeout::NONE,
        };
        let mut descriptors = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
        match poll(&mut descriptors, timeout) {
            Ok(_) | Err(Errno::EINTR) => self.0.read_signal(),
            Err(error) => Err(error),
        }
    }
}

/// Bit N - 1 is set if this process ignores signal N.
fn ignored_signals_mask() -> std::io::Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let hexadecimal = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = hexadecimal.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok());
    Ok(mask.unwrap_or(0))
}

/// While SIGCHLD is ignored, the kernel discards the children's exit statuses. This installs
/// tokio's handler, which needs no unsafe code and stays after its runtime is dropped.
fn stop_ignoring_sigchld() -> std::io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};

    let runtime = crate::runtime::single_threaded()?;
    runtime.block_on(async { signal(SignalKind::child()).map(drop) })
}

fn unless_sigchld(info: &siginfo) -> Option<Signal> {
    Signal::try_from(info.ssi_signo.cast_signed())
        .ok()
        .filter(|signal| *signal != SIGCHLD)
}

/// The exit status that a shell reports for a process that this signal killed.
pub fn exit_status_for(signal: i32) -> u8 {
    SIGNALLED_STATUS_BASE.saturating_add(signal as u8)
}
