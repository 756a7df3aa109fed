//! Signals read from a descriptor, so that one `poll` can wait for them and for the job.

use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use slalom_console::Failure;

use super::cannot_wait;

/// While the job waits, any of these cancels it and ends the command.
pub const ENDING_SIGNALS: [Signal; 6] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// Until this is dropped, its signals are blocked in the thread that made it, and so in any thread
/// or child process that the thread starts.
pub struct Signals {
    pending: SignalFd,
    earlier_mask: SigSet,
}

impl Signals {
    pub fn catch(signals: impl IntoIterator<Item = Signal>) -> Result<Self, Failure> {
        let set: SigSet = signals.into_iter().collect();
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let pending = SignalFd::with_flags(&set, flags).map_err(cannot_wait)?;
        let earlier_mask = set
            .thread_swap_mask(SigmaskHow::SIG_BLOCK)
            .map_err(cannot_wait)?;
        Ok(Self {
            pending,
            earlier_mask,
        })
    }

    /// Takes a signal that has arrived, without waiting.
    pub(super) fn take(&self) -> nix::Result<Option<Signal>> {
        match self.pending.read_signal()? {
            Some(caught) => Signal::try_from(caught.ssi_signo.cast_signed()).map(Some),
            None => Ok(None),
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pending.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        let _ = self.earlier_mask.thread_set_mask();
    }
}
