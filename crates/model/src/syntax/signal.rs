//! Signals by name or number, and the value of `--signal`: `B:USR1@90`.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use super::SyntaxError;
use super::number::digits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Signal(#[n(0)] pub i32);

const HIGHEST_NUMBER: i32 = 64;
/// For `--signal` without `@`.
const DEFAULT_SECONDS_BEFORE: &str = "60";

macro_rules! named_signals {
    ($($name:ident)*) => { &[$((stringify!($name), libc::$name)),*] };
}

const NAMES: &[(&str, i32)] = named_signals! {
    SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2
    SIGPIPE SIGALRM SIGTERM SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU SIGXFSZ
    SIGVTALRM SIGPROF SIGWINCH SIGIO SIGPWR SIGSYS
};

/// As the C library words them.
const DESCRIPTIONS: &[(i32, &str)] = &[
    (libc::SIGHUP, "Hangup"),
    (libc::SIGINT, "Interrupt"),
    (libc::SIGQUIT, "Quit"),
    (libc::SIGILL, "Illegal instruction"),
    (libc::SIGTRAP, "Trace/breakpoint trap"),
    (libc::SIGABRT, "Aborted"),
    (libc::SIGBUS, "Bus error"),
    (libc::SIGFPE, "Floating point exception"),
    (libc::SIGKILL, "Killed"),
    (libc::SIGUSR1, "User defined signal 1"),
    (libc::SIGSEGV, "Segmentation fault"),
    (libc::SIGUSR2, "User defined signal 2"),
    (libc::SIGPIPE, "Broken pipe"),
    (libc::SIGALRM, "Alarm clock"),
    (libc::SIGTERM, "Terminated"),
    (libc::SIGXCPU, "CPU time limit exceeded"),
    (libc::SIGXFSZ, "File size limit exceeded"),
    (libc::SIGVTALRM, "Virtual timer expired"),
    (libc::SIGPROF, "Profiling timer expired"),
    (libc::SIGIO, "I/O possible"),
    (libc::SIGPWR, "Power failure"),
    (libc::SIGSYS, "Bad system call"),
];
/// The C library keeps the two before it for itself.
const FIRST_REAL_TIME: i32 = 34;

/// Each name without its `SIG`, and its number.
fn names() -> impl Iterator<Item = (&'static str, i32)> {
    NAMES
        .iter()
        .map(|(name, number)| (&name["SIG".len()..], *number))
}

impl Signal {
    pub const CONT: Self = Self(libc::SIGCONT);
    pub const INT: Self = Self(libc::SIGINT);
    pub const KILL: Self = Self(libc::SIGKILL);
    pub const STOP: Self = Self(libc::SIGSTOP);
    pub const TERM: Self = Self(libc::SIGTERM);

    /// What is said of a process that it has ended, such as `Segmentation fault`.
    pub fn description(self) -> String {
        match DESCRIPTIONS.iter().find(|(number, _)| *number == self.0) {
            Some((_, description)) => (*description).to_owned(),
            None if self.0 >= FIRST_REAL_TIME => {
                format!("Real-time signal {}", self.0 - FIRST_REAL_TIME)
            }
            None => format!("Signal {}", self.0),
        }
    }
}

impl FromStr for Signal {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let upper = text.trim().to_ascii_uppercase();
        if let Some(number @ 1..=HIGHEST_NUMBER) = digits(&upper) {
            return Ok(Self(number));
        }
        let typed = upper.strip_prefix("SIG").unwrap_or(&upper);
        if let Some((_, number)) = names().find(|(name, _)| *name == typed) {
            return Ok(Self(number));
        }
        let expected = "a signal: write a name such as USR1, or a number from 1 to 64";
        Err(SyntaxError::not(text, expected))
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match names().find(|(_, number)| *number == self.0) {
            Some((name, _)) => formatter.pad(name),
            None => self.0.fmt(formatter),
        }
    }
}

/// A signal that warns a job of its end: `[{R|B}:]SIGNAL[@SECONDS]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct WarningSignal {
    #[n(0)]
    pub signal: Signal,
    #[n(1)]
    pub seconds_before: u32,
    /// `B`: only the batch shell gets it, and not the steps.
    #[n(2)]
    pub batch_only: bool,
    /// `R`: the job may run in a reservation with MaxStartDelay, whose own jobs then preempt it.
    #[n(3)]
    pub on_reservation_end: bool,
}

impl FromStr for WarningSignal {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let wrong = || {
            SyntaxError::not(
                text,
                "a warning signal: write [B:]SIGNAL[@SECONDS], with up to 65535 seconds",
            )
        };
        let upper = text.trim().to_ascii_uppercase();
        let (flags, rest) = upper.rsplit_once(':').unwrap_or(("", &upper));
        let (signal, seconds) = rest
            .split_once('@')
            .unwrap_or((rest, DEFAULT_SECONDS_BEFORE));
        if !flags.chars().all(|flag| "BR:".contains(flag)) {
            return Err(wrong());
        }
        Ok(Self {
            signal: signal.parse()?,
            seconds_before: digits::<u16>(seconds).ok_or_else(wrong)?.into(),
            batch_only: flags.contains('B'),
            on_reservation_end: flags.contains('R'),
        })
    }
}

impl fmt::Display for WarningSignal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flags = match (self.on_reservation_end, self.batch_only) {
            (true, true) => "RB:",
            (true, false) => "R:",
            (false, true) => "B:",
            (false, false) => "",
        };
        write!(formatter, "{flags}{}@{}", self.signal, self.seconds_before)
    }
}
