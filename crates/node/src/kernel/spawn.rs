//! Starts a program without copying the supervisor, and collects it when it ends.
//!
//! The child borrows its parent's memory until `execve`, as with `vfork`, so it only makes system calls on values
//! that were prepared for it.
#![allow(unsafe_code)]

use std::convert::Infallible;
use std::ffi::{c_char, c_int, c_void};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::{io, mem, ptr};

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;
use nix::unistd::{Gid, Pid, Uid};
use slalom_model::environment::Environment;
use slalom_model::{Bytes, ExitStatus};

use super::cgroup_entry::{CgroupEntry, fork_into};

const STACK_BYTES: usize = 64 << 10;
/// Only the child knows its value in time.
const OWN_PID: &str = "SLURM_TASK_PID";
const PID_DIGITS: usize = 10;

pub struct Command<'a> {
    pub program: &'a [u8],
    /// With the program's own name first.
    pub arguments: &'a [Bytes],
    pub environment: &'a Environment,
    /// These become 0, 1, 2 and so on, so none may have the number of an earlier place.
    pub descriptors: &'a [BorrowedFd<'a>],
    /// One more, with the number that it gets.
    pub extra: Option<(BorrowedFd<'a>, c_int)>,
    /// Leads a session whose terminal is its input. Otherwise it leads a process group.
    pub on_terminal: bool,
    /// Stops before its first instruction, with no tracer, so that a debugger can take it.
    pub starts_stopped: bool,
    /// Soft limits, which are held to the hard ones.
    pub limits: &'a [(Resource, u64)],
    pub niceness: Option<i32>,
    /// Made its real, effective and saved ids.
    pub owner: Option<(Uid, Gid)>,
    pub cgroup: Option<&'a CgroupEntry>,
    pub pinning: &'a slalom_os::pinning::Pinning,
}

pub struct Spawner {
    stack: Vec<u8>,
    /// What programs get. A supervisor takes the hard limit for itself, since every task costs it three pipes.
    open_files_limit: u64,
}

/// Strings as `execve` takes them.
#[derive(Default)]
struct Strings {
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Strings {
    fn push(&mut self, parts: &[&[u8]]) {
        self.starts.push(self.bytes.len());
        parts
            .iter()
            .for_each(|part| self.bytes.extend_from_slice(part));
        self.bytes.push(0);
    }

    fn pointers(&mut self) -> Vec<*mut c_char> {
        let base = self.bytes.as_mut_ptr().cast::<c_char>();
        self.starts
            .iter()
            .map(|start| base.wrapping_add(*start))
            .chain([ptr::null_mut()])
            .collect()
    }
}

struct Child<'a> {
    command: &'a Command<'a>,
    /// The program's path, then its arguments.
    words: &'a [*mut c_char],
    /// The first is [`OWN_PID`], with room for its digits.
    variables: &'a [*mut c_char],
    open_files_limit: u64,
    failure: Option<Errno>,
}

impl Spawner {
    pub fn new() -> io::Result<Self> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
        Ok(Self {
            stack: Vec::with_capacity(STACK_BYTES),
            open_files_limit: soft,
        })
    }

    /// The caller has every signal blocked. A child that failed is still there to be reaped.
    pub fn spawn(&mut self, command: &Command) -> Result<Pid, Errno> {
        let (mut words, mut variables) = (Strings::default(), Strings::default());
        words.push(&[command.program]);
        command
            .arguments
            .iter()
            .for_each(|argument| words.push(&[argument]));
        variables.push(&[OWN_PID.as_bytes(), b"=", &[0; PID_DIGITS]]);
        for (name, value) in command
            .environment
            .iter()
            .filter(|(name, _)| *name != OWN_PID.as_bytes())
        {
            variables.push(&[name, b"=", value]);
        }
        let (words, variables) = (&words.pointers(), &variables.pointers());
        let mut child = Child {
            command,
            words,
            variables,
            open_files_limit: self.open_files_limit,
            failure: None,
        };
        let top = self
            .stack
            .as_mut_ptr()
            .wrapping_add(STACK_BYTES)
            .map_addr(|address| address & !15);
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        let pid = match command.cgroup {
            Some(CgroupEntry::Folder(cgroup)) => {
                fork_into(cgroup, || child.become_program())?.as_raw()
            }
            // SAFETY: CLONE_VFORK holds this thread until the child has called execve or ended, so the stack, `child`
            // and the strings outlive its use of them and nothing else touches them. No signal handler can run in it.
            _ => Errno::result(unsafe {
                libc::clone(run_child, top.cast(), flags, (&raw mut child).cast())
            })?,
        };
        if command.starts_stopped && child.failure.is_none() {
            leave_stopped(pid);
        }
        child.failure.map_or(Ok(Pid::from_raw(pid)), Err)
    }
}

/// A traced child halts once `execve` is through. It is let go with STOP in place of that trap.
fn leave_stopped(pid: libc::pid_t) {
    // SAFETY: `siginfo_t` is plain numbers, and the pointer is to a live one. WNOWAIT leaves a child that has died to
    // `reap`. PTRACE_DETACH takes the signal as a number.
    unsafe {
        let mut news: libc::siginfo_t = mem::zeroed();
        libc::waitid(
            libc::P_PID,
            pid.cast_unsigned(),
            &mut news,
            libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT,
        );
        libc::ptrace(libc::PTRACE_DETACH, pid, 0_usize, libc::SIGSTOP as usize);
    }
}

extern "C" fn run_child(child: *mut c_void) -> c_int {
    // SAFETY: `spawn` passed a `Child`, and does not use it while we run.
    let child = unsafe { &mut *child.cast::<Child>() };
    let Err(failure) = child.become_program();
    child.failure = Some(failure);
    127
}

fn limit(resource: Resource, soft: u64) -> nix::Result<()> {
    let (present, hard) = getrlimit(resource)?;
    if present == soft {
        Ok(())
    } else {
        setrlimit(resource, soft.min(hard), hard)
    }
}

impl Child<'_> {
    fn become_program(&self) -> Result<Infallible, Errno> {
        let command = self.command;
        // First, since a cpuset resets the affinity of what enters it.
        command.cgroup.map_or(Ok(()), CgroupEntry::enter)?;
        for (place, descriptor) in (0..).zip(command.descriptors) {
            // SAFETY: the child has its own table of descriptors, in which nothing owns these places.
            Errno::result(unsafe { libc::dup2(descriptor.as_raw_fd(), place) })?;
        }
        if let Some((descriptor, place)) = command.extra {
            // SAFETY: likewise. If it had that number already, `dup2` has left it to be closed by `execve`.
            Errno::result(unsafe {
                libc::dup2(descriptor.as_raw_fd(), place).min(libc::fcntl(place, libc::F_SETFD, 0))
            })?;
        }
        if command.on_terminal {
            nix::unistd::setsid()?;
            // SAFETY: TIOCSCTTY takes a number, not a pointer.
            Errno::result(unsafe { libc::ioctl(0, libc::TIOCSCTTY, 0) })?;
        } else {
            nix::unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
        }
        if !command
            .limits
            .iter()
            .any(|(resource, _)| *resource == Resource::RLIMIT_NOFILE)
        {
            limit(Resource::RLIMIT_NOFILE, self.open_files_limit)?;
        }
        command
            .limits
            .iter()
            .try_for_each(|(resource, soft)| limit(*resource, *soft))?;
        if let Some(niceness) = command.niceness {
            // SAFETY: it takes only numbers. If the kernel will not have it, the program is as nice as the agent.
            unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, niceness) };
        }
        if let Some((uid, gid)) = command.owner {
            for (call, id) in [
                (libc::SYS_setresgid, gid.as_raw()),
                (libc::SYS_setresuid, uid.as_raw()),
            ] {
                // SAFETY: both take three numbers. The C library's own versions would act on the parent's threads.
                Errno::result(unsafe { libc::syscall(call, id, id, id) })?;
            }
        }
        command.pinning.apply()?;
        self.write_pid();
        SigSet::empty().thread_set_mask()?;
        if command.starts_stopped {
            // SAFETY: PTRACE_TRACEME looks at no argument.
            Errno::result(unsafe { libc::ptrace(libc::PTRACE_TRACEME, 0, 0_usize, 0_usize) })?;
        }
        // SAFETY: both lists end in a null pointer, and every other entry points to a string that ends in NUL.
        unsafe {
            libc::execve(
                self.words[0],
                self.words[1..].as_ptr().cast(),
                self.variables.as_ptr().cast(),
            )
        };
        Err(Errno::last())
    }

    fn write_pid(&self) {
        let pid = nix::unistd::getpid().as_raw().unsigned_abs();
        let digits = pid.checked_ilog10().unwrap_or(0) + 1;
        for place in 0..digits {
            let digit = b'0' + (pid / 10_u32.pow(digits - 1 - place) % 10) as u8;
            // SAFETY: the first variable has PID_DIGITS bytes after its `=`, which is enough for any u32.
            unsafe {
                self.variables[0]
                    .cast::<u8>()
                    .add(OWN_PID.len() + 1 + place as usize)
                    .write(digit)
            };
        }
    }
}

pub enum Reaped {
    Child {
        pid: Pid,
        exit: ExitStatus,
        usage: Box<libc::rusage>,
    },
    OthersRun,
    NoneLeft,
}

/// Never waits.
pub fn reap() -> Reaped {
    // SAFETY: `rusage` is plain numbers, for which zero is valid.
    let (mut status, mut usage) = (0, unsafe { mem::zeroed() });
    // SAFETY: both pointers are to live values of the right types.
    let pid = unsafe { libc::wait4(-1, &mut status, libc::WNOHANG | libc::__WALL, &mut usage) };
    let exit = match pid {
        0 => return Reaped::OthersRun,
        ..0 => return Reaped::NoneLeft,
        _ if libc::WIFSIGNALED(status) => ExitStatus::signal(libc::WTERMSIG(status) as u8),
        _ => ExitStatus::code(libc::WEXITSTATUS(status) as u8),
    };
    Reaped::Child {
        pid: Pid::from_raw(pid),
        exit,
        usage: Box::new(usage),
    }
}

/// Unlike nix's `kill`, it takes real-time signals too. A process that is gone needs none.
pub fn send_signal(target: Pid, signal: slalom_model::Signal) {
    // SAFETY: `kill` takes only numbers.
    unsafe { libc::kill(target.as_raw(), signal.0) };
}
