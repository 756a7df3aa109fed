//! What a process inherits from whoever starts it, and how a daemon gets rid of that.
//!
//! Most of it can be undone: [`reset_on_start`] does so. A nice value, hard limits and a sandbox's
//! filters cannot be undone without privilege. Those are the [`Restrictions`], which only a start
//! from a freer process lifts.
#![allow(unsafe_code)]

use std::ffi::c_ulong;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, ptr};

use nix::fcntl::{OFlag, open};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;
use nix::sys::stat::{Mode, umask};
use nix::unistd::Pid;
use slalom_model::IndexSet;

use crate::limits::LIMITS;
use crate::pinning::Pinning;

/// The soft limits of a fresh login. Every other is the same as its hard limit.
const USUAL_SOFT_LIMITS: [(Resource, u64); 3] = [
    (Resource::RLIMIT_CORE, 0),
    (Resource::RLIMIT_NOFILE, 1024),
    (Resource::RLIMIT_STACK, 8 << 20),
];
/// Those that `--propagate` has no name for.
const OTHER_LIMITS: [Resource; 6] = [
    Resource::RLIMIT_LOCKS,
    Resource::RLIMIT_MSGQUEUE,
    Resource::RLIMIT_NICE,
    Resource::RLIMIT_RTPRIO,
    Resource::RLIMIT_RTTIME,
    Resource::RLIMIT_SIGPENDING,
];
const IOPRIO_WHO_PROCESS: i32 = 1;
/// SCHED_IDLE yields more than any nice value does.
const IDLE_NICENESS: i32 = 20;

/// Gives the program the CPUs, priorities, soft limits, umask and signals of a fresh login, as far
/// as the kernel allows.
pub fn reset_on_start(command: &mut Command) {
    let pinning = Pinning::new(ordinary_cpus().as_ref(), None, false);
    let reset = move || {
        // The kernel keeps it within the cpuset.
        let _ = pinning.apply();
        reset_soft_limits();
        reset_priorities();
        umask(Mode::S_IWGRP | Mode::S_IWOTH);
        for signal in 1..=libc::SIGRTMAX() {
            restore_default_action(signal);
        }
        Ok(SigSet::empty().thread_set_mask()?)
    };
    // SAFETY: between fork and exec, `reset` only makes system calls, on values that were prepared
    // for it.
    unsafe { command.pre_exec(reset) };
}

/// All CPUs but those that `isolcpus` keeps for special work.
fn ordinary_cpus() -> Option<IndexSet> {
    let read = |name| {
        fs::read_to_string(format!("/sys/devices/system/cpu/{name}"))
            .ok()?
            .trim()
            .parse()
            .ok()
    };
    let present: IndexSet = read("present")?;
    let isolated: IndexSet = read("isolated").unwrap_or_default();
    Some(
        present
            .iter()
            .filter(|cpu| !isolated.contains(*cpu))
            .collect(),
    )
}

fn reset_soft_limits() {
    for resource in LIMITS
        .iter()
        .map(|(_, resource)| *resource)
        .chain(OTHER_LIMITS)
    {
        let Ok((_, hard)) = getrlimit(resource) else {
            continue;
        };
        let usual = USUAL_SOFT_LIMITS
            .iter()
            .find(|(listed, _)| *listed == resource);
        let soft = usual.map_or(hard, |(_, soft)| hard.min(*soft));
        let _ = setrlimit(resource, soft, hard);
    }
}

/// Each call may be refused, which leaves that attribute as it was.
fn reset_priorities() {
    // SAFETY: the calls take numbers, a null pointer where the kernel allows one, and a pointer to
    // a live `sched_param`, for which zero is valid.
    unsafe {
        libc::sched_setscheduler(0, libc::SCHED_OTHER, &std::mem::zeroed());
        libc::setpriority(libc::PRIO_PROCESS, 0, 0);
        libc::syscall(libc::SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, 0);
        libc::syscall(
            libc::SYS_set_mempolicy,
            libc::MPOL_DEFAULT,
            ptr::null::<c_ulong>(),
            0_usize,
        );
        libc::personality(0);
    }
    if let Ok(score) = open(
        c"/proc/self/oom_score_adj",
        OFlag::O_WRONLY | OFlag::O_CLOEXEC,
        Mode::empty(),
    ) {
        let _ = nix::unistd::write(score, b"0");
    }
}

/// Sets a signal to SIG_DFL by the raw system call. The C library refuses to do this for its own
/// two signals, which its `posix_spawn` leaves ignored.
pub fn restore_default_action(signal: i32) {
    let action = [0_u64; 8];
    let mask_bytes = size_of::<u64>();
    // SAFETY: `action` is larger than the kernel's struct, in which all zeros mean SIG_DFL. KILL
    // and STOP just fail.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigaction,
            signal,
            action.as_ptr(),
            ptr::null_mut::<u8>(),
            mask_bytes,
        )
    };
}

/// What a process can lift neither for itself nor for its children.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Restrictions {
    /// Never below 0, since a daemon does not keep a negative one.
    niceness: i32,
    /// It has `no_new_privs`, which every unprivileged seccomp or Landlock sandbox needs, and which
    /// breaks `sudo`.
    is_sandboxed: bool,
    /// In the order of [`LIMITS`].
    limits: Vec<Limit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Limit {
    soft: u64,
    hard: u64,
}

impl Restrictions {
    /// `None` if the process is gone, or is another user's.
    pub fn of(pid: Pid) -> Option<Self> {
        let mut limits = Vec::new();
        for (_, resource) in LIMITS {
            let mut limit = libc::rlimit {
                rlim_cur: 0,
                rlim_max: 0,
            };
            // SAFETY: with no new limit it only writes the present one, to a live `rlimit`.
            if unsafe { libc::prlimit(pid.as_raw(), *resource as _, ptr::null(), &mut limit) } != 0
            {
                return None;
            }
            limits.push(Limit {
                soft: limit.rlim_cur,
                hard: limit.rlim_max,
            });
        }
        // SAFETY: both take only numbers.
        let (policy, niceness) = unsafe {
            (
                libc::sched_getscheduler(pid.as_raw()),
                libc::getpriority(libc::PRIO_PROCESS, pid.as_raw().cast_unsigned()),
            )
        };
        let niceness = if policy == libc::SCHED_IDLE {
            IDLE_NICENESS
        } else {
            niceness.max(0)
        };
        let is_sandboxed = if pid == Pid::this() {
            nix::sys::prctl::get_no_new_privs().ok()?
        } else {
            crate::processes::status_field(pid, "NoNewPrivs").is_some_and(|value| value == "1")
        };
        Some(Self {
            niceness,
            is_sandboxed,
            limits,
        })
    }

    /// Less restricted than `other` in some way, and more in none.
    pub fn are_looser_than(&self, other: &Self) -> bool {
        self.are_nowhere_tighter_than(other) && !other.are_nowhere_tighter_than(self)
    }

    fn are_nowhere_tighter_than(&self, other: &Self) -> bool {
        self.niceness <= other.niceness
            && (other.is_sandboxed || !self.is_sandboxed)
            && self
                .limits
                .iter()
                .zip(&other.limits)
                .all(|(ours, theirs)| ours.hard >= theirs.hard)
    }

    /// Whether a child of `parent` would have to do with less than this process is using.
    pub fn would_be_tightened_by(&self, parent: &Self) -> bool {
        if self.is_sandboxed != parent.is_sandboxed {
            return parent.is_sandboxed;
        }
        self.niceness < parent.niceness
            || self
                .limits
                .iter()
                .zip(&parent.limits)
                .any(|(ours, theirs)| ours.soft > theirs.hard)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(niceness: i32, soft: u64, hard: u64) -> Restrictions {
        Restrictions {
            niceness,
            is_sandboxed: false,
            limits: vec![Limit { soft, hard }],
        }
    }

    #[test]
    fn restrictions_are_looser_only_if_nothing_is_tighter() {
        assert!(with(0, 10, 20).are_looser_than(&with(5, 10, 20)));
        assert!(with(0, 10, 30).are_looser_than(&with(0, 10, 20)));
        assert!(!with(0, 20, 20).are_looser_than(&with(0, 10, 20)));
        assert!(!with(5, 10, 30).are_looser_than(&with(0, 10, 20)));
    }

    #[test]
    fn only_what_a_process_uses_can_be_tightened() {
        assert!(with(5, 30, 30).would_be_tightened_by(&with(0, 10, 20)));
        assert!(!with(5, 10, 30).would_be_tightened_by(&with(0, 10, 20)));
        let sandboxed = Restrictions {
            is_sandboxed: true,
            ..with(0, 30, 30)
        };
        assert!(with(5, 10, 20).would_be_tightened_by(&sandboxed));
        assert!(!sandboxed.would_be_tightened_by(&with(5, 10, 20)));
    }
}
