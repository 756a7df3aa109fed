//! One task: its program, and the helpers that run before and after it, one at a time.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::Resource;
use nix::unistd::{AccessFlags, Pid, eaccess};
use slalom_model::environment::Environment;
use slalom_model::{Bytes, ExitStatus, Signal};

use super::containment::spawn_in;
use super::identity::Identity;
use super::notice;
use super::usage::TaskUsage;
use crate::assignment::Assignment;
use crate::binding::TaskBinding;
use crate::cgroup::Cgroup;
use crate::kernel::pinning;
use crate::kernel::spawn::{Command, Spawner, send_signal};
use crate::step::TaskEvent;

/// For a task's prolog or epilog, unless slurm.conf sets a limit.
const HOOK_TIMEOUT_SECONDS: u32 = 600;
const CAPTURE_LIMIT_BYTES: u64 = 16 << 20;
const PLAIN_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// It parts the variables from whatever the profile prints.
const LOGIN_MARK: &str = "SLALOM_LOGIN=";

pub enum Stage {
    /// The owner's login shell, whose variables go under the task's.
    Login,
    Prolog(Bytes),
    /// Copies a prolog's `print` lines to the task's output. That may block, so the supervisor does not do it itself.
    Print(File),
    Program {
        words: Vec<Bytes>,
        /// A batch script's first line, for explaining a failure.
        interpreter: Option<Bytes>,
        on_terminal: bool,
    },
    Epilog(Bytes),
    /// One program of the node's Prolog or Epilog, which share a deadline.
    Site {
        path: Bytes,
        deadline: Option<Instant>,
    },
}

/// What starting any of a step's processes takes.
pub struct Launcher<'a> {
    pub spawner: &'a mut Spawner,
    pub assignment: &'a Assignment,
    pub identity: &'a Identity,
    pub limits: &'a [(Resource, u64)],
    pub search_path: &'a [u8],
}

struct Running {
    pid: Pid,
    stage: Stage,
    captured: Option<File>,
    deadline: Option<Instant>,
    is_overdue: bool,
}

pub struct Task {
    pub rank: u32,
    stages: VecDeque<Stage>,
    running: Option<Running>,
    pub environment: Environment,
    /// The program's end of its `PMI_FD`.
    pub pmi: Option<std::os::fd::OwnedFd>,
    /// Closed once the last stage has them, so that the task's pipes end when it does.
    stdio: Option<[Rc<File>; 3]>,
    /// The program's pid, which is also its process group.
    pub group: Option<Pid>,
    pub exit: Option<ExitStatus>,
    /// Why the program could not be started.
    pub failure: Option<String>,
    pub usage: TaskUsage,
    pub cgroup: Option<Cgroup>,
    pub binding: TaskBinding,
    /// The program waits for a debugger.
    pub starts_stopped: bool,
}

impl Task {
    pub fn new(rank: u32, stages: VecDeque<Stage>, environment: Environment, stdio: [Rc<File>; 3]) -> Self {
        let (stdio, usage) = (Some(stdio), TaskUsage::default());
        Self {
            rank,
            stages,
            running: None,
            environment,
            stdio,
            pmi: None,
            group: None,
            exit: None,
            failure: None,
            cgroup: None,
            binding: TaskBinding::default(),
            starts_stopped: false,
            usage,
        }
    }

    pub fn bound(mut self, mut binding: TaskBinding) -> Self {
        self.environment.set_all(std::mem::take(&mut binding.variables));
        Self { binding, ..self }
    }

    pub fn pid(&self) -> Option<Pid> {
        self.running.as_ref().map(|running| running.pid)
    }

    pub fn is_done(&self) -> bool {
        self.running.is_none() && self.stages.is_empty()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.running.as_ref()?.deadline
    }

    pub fn enforce_deadline(&mut self, now: Instant) {
        if let Some(running) = &mut self.running
            && running.deadline.take_if(|deadline| *deadline <= now).is_some()
        {
            running.is_overdue = true;
            send_signal(Pid::from_raw(-running.pid.as_raw()), Signal::KILL);
        }
    }

    /// Starts nothing more. A program that has not started counts as ended by `signal`.
    pub fn abandon(&mut self, signal: Signal) -> Option<TaskEvent> {
        self.stages.clear();
        self.stdio = None;
        let exit = ExitStatus::signal(signal.0 as u8);
        (self.group.is_none() && self.exit.is_none()).then(|| TaskEvent::Exited(*self.exit.insert(exit)))
    }

    /// Starts the next stage, if none is running.
    pub fn advance(&mut self, launcher: &mut Launcher) -> Option<TaskEvent> {
        let mut event = None;
        while self.running.is_none()
            && let Some(stage) = self.stages.pop_front()
        {
            match (self.start(&stage, launcher), &stage) {
                (Ok((pid, captured, limit)), _) => {
                    if let Stage::Program { .. } = stage {
                        (self.group, self.pmi, event) = (Some(pid), None, Some(TaskEvent::Started));
                        self.binding.reports.iter().for_each(|report| self.say(&report.line(pid.as_raw())));
                    }
                    self.running = Some(Running {
                        pid,
                        stage,
                        captured,
                        is_overdue: false,
                        deadline: limit.map(|limit| Instant::now() + limit),
                    });
                }
                (Err(pinning::REFUSED), _) => {
                    let cpus = self.binding.cpus.as_ref().map_or(String::new(), |cpus| format!(" CPUs {cpus} or its"));
                    let cause =
                        format!("the kernel will not bind the task to its{cpus} memory nodes: the job has no such");
                    event = Some(self.fail(cause, 1));
                }
                (Err(error), Stage::Program { words, interpreter, .. }) => {
                    let cause = match interpreter {
                        Some(line) => format!("cannot run the script with its interpreter, {line}: {}", error.desc()),
                        None => format!("execve(): {}: {}", words[0], error.desc()),
                    };
                    event = Some(self.fail(cause, error as u8));
                }
                (Err(error), Stage::Prolog(path)) => {
                    event = Some(self.fail(format!("cannot run the task prolog {path}: {}", error.desc()), 1));
                }
                (Err(error), Stage::Epilog(path)) => {
                    self.say(&notice::error(format_args!("cannot run the task epilog {path}: {}", error.desc())));
                }
                (Err(error), Stage::Site { path, .. }) => {
                    event = Some(self.fail(format!("cannot run {path}: {}", error.desc()), 1));
                }
                (Err(error), Stage::Print(_)) => {
                    self.say(&notice::error(format_args!("cannot run cat: {}", error.desc())))
                }
                (Err(_), Stage::Login) => self.take_login(&[], launcher.assignment),
            }
        }
        // An epilog may yet have to be reported as overdue.
        if self.stages.is_empty() && !matches!(self.running, Some(Running { stage: Stage::Epilog(_), .. })) {
            (self.stdio, self.environment) = Default::default();
        }
        event
    }

    /// The running stage has been reaped.
    pub fn stage_ended(&mut self, exit: ExitStatus, assignment: &Assignment) -> Option<TaskEvent> {
        let Running { pid, stage, captured, is_overdue, .. } = self.running.take()?;
        let how =
            || if is_overdue { "ran out of time".into() } else { format!("ended with status {}", exit.shell_status()) };
        if let Stage::Site { .. } = stage {
            send_signal(Pid::from_raw(-pid.as_raw()), Signal::KILL);
        }
        let mut printed = Vec::new();
        if let Some(mut file) = captured {
            let _ = file.rewind().and_then(|()| file.take(CAPTURE_LIMIT_BYTES).read_to_end(&mut printed));
        }
        match stage {
            Stage::Program { .. } => return Some(TaskEvent::Exited(*self.exit.insert(exit))),
            // It was told to end, which is no fault of its own.
            Stage::Site { .. } if self.exit.is_some() => {}
            Stage::Site { .. } if exit.is_success() => self.exit = self.stages.is_empty().then_some(exit),
            Stage::Site { path, .. } => return Some(self.fail(format!("{path} {}", how()), exit.shell_status())),
            Stage::Epilog(path) if is_overdue => {
                self.say(&notice::error(format_args!("the task epilog {path} {}", how())))
            }
            _ if self.stages.is_empty() => {}
            Stage::Login => self.take_login(&printed, assignment),
            Stage::Prolog(path) if !exit.is_success() => {
                return Some(self.fail(format!("the task prolog {path} {}", how()), 1));
            }
            Stage::Prolog(_) => self.obey_prolog(&printed),
            Stage::Print(_) | Stage::Epilog(_) => {}
        }
        None
    }

    fn say(&self, line: &str) {
        self.stdio.iter().for_each(|[_, _, error]| notice::write(error, line));
    }

    pub fn fail(&mut self, cause: String, code: u8) -> TaskEvent {
        self.say(&notice::error(&cause));
        self.stages.clear();
        self.failure = Some(cause);
        TaskEvent::NotStarted(*self.exit.insert(ExitStatus::code(code)))
    }

    /// Gives the process, the file that catches its output, and how long it may take.
    fn start(&self, stage: &Stage, launcher: &mut Launcher) -> Result<(Pid, Option<File>, Option<Duration>), Errno> {
        let [input, output, error] = self.stdio.as_ref().ok_or(Errno::EBADF)?.each_ref().map(|file| file.as_fd());
        let (environment, assignment) = (&self.environment, launcher.assignment);
        let nothing = || File::options().read(true).write(true).open("/dev/null").map_err(errno);
        let found =
            |name: &Bytes| find_program(name, [environment.get("PATH").unwrap_or_default(), launcher.search_path]);
        let pmi = self.pmi.as_ref().filter(|_| matches!(stage, Stage::Program { .. }));
        let mut run = |program: &[u8], arguments: &[Bytes], environment, descriptors: &[_], on_terminal| {
            let (limits, owner) = (launcher.limits, launcher.identity.owner);
            spawn_in(self.cgroup.as_ref(), launcher.identity, |cgroup| {
                launcher.spawner.spawn(&Command {
                    program,
                    arguments,
                    environment,
                    descriptors,
                    extra: pmi.map(|pmi| (pmi.as_fd(), super::mpi::PMI_DESCRIPTOR)),
                    on_terminal,
                    starts_stopped: self.starts_stopped && matches!(stage, Stage::Program { .. }),
                    limits,
                    owner,
                    cgroup,
                    pinning: &self.binding.pinning,
                })
            })
        };
        let in_context = |context: &str| {
            let mut own = environment.clone();
            own.set("SLURM_SCRIPT_CONTEXT", context);
            own
        };
        let limit = |seconds: Option<u32>| Some(Duration::from_secs(seconds.unwrap_or(HOOK_TIMEOUT_SECONDS).into()));
        let (null, captured, login, own);
        Ok(match stage {
            Stage::Site { path, deadline } => {
                let pid = run(path, std::slice::from_ref(path), environment, &[input, output, error], false)?;
                (pid, None, deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())))
            }
            Stage::Program { words, on_terminal, .. } => {
                (run(&found(&words[0])?, words, environment, &[input, output, error], *on_terminal)?, None, None)
            }
            Stage::Login => {
                (null, captured, login) = (nothing()?, scratch_file()?, plain_login(assignment));
                let shell = &assignment.account.shell;
                let name = format!("-{}", shell.as_path().file_name().unwrap_or_default().to_string_lossy());
                let script = format!("/usr/bin/printf '\\0{LOGIN_MARK}\\0'; /usr/bin/env -0");
                let descriptors = [null.as_fd(), captured.as_fd(), null.as_fd()];
                let pid = run(shell, &[name.into(), "-c".into(), script.into()], &login, &descriptors, false)?;
                (pid, Some(captured), Some(Duration::from_secs(assignment.node.login_timeout_seconds.max(1).into())))
            }
            Stage::Prolog(path) => {
                (null, captured, own) = (nothing()?, scratch_file()?, in_context("prolog_task"));
                let descriptors = [null.as_fd(), captured.as_fd(), error];
                let pid = run(&found(path)?, std::slice::from_ref(path), &own, &descriptors, false)?;
                (pid, Some(captured), limit(assignment.node.prolog_timeout_seconds))
            }
            Stage::Print(text) => {
                (run(b"/bin/cat", &["cat".into()], environment, &[text.as_fd(), output, error], false)?, None, None)
            }
            Stage::Epilog(path) => {
                (null, own) = (nothing()?, in_context("epilog_task"));
                let descriptors = [null.as_fd(), output, error];
                let pid = run(&found(path)?, std::slice::from_ref(path), &own, &descriptors, false)?;
                (pid, None, limit(assignment.node.epilog_timeout_seconds))
            }
        })
    }

    fn take_login(&mut self, printed: &[u8], assignment: &Assignment) {
        let mut entries = printed.split(|byte| *byte == 0);
        if !entries.any(|entry| entry == LOGIN_MARK.as_bytes()) {
            let (shell, seconds) = (&assignment.account.shell, assignment.node.login_timeout_seconds);
            let problem = format!("the login shell {shell} failed, or took more than {seconds} s (GetEnvTimeout)");
            self.say(&notice::hint(format_args!("{problem}; the job runs without its variables")));
        }
        let mut login = Environment::parse(entries);
        ["PWD", "SHLVL", "_"].iter().for_each(|name| login.unset(name));
        login.underlay(plain_login(assignment));
        self.environment.underlay(login);
    }

    fn obey_prolog(&mut self, printed: &[u8]) {
        let text = apply_prolog(printed, &mut self.environment);
        let saved = || -> io::Result<File> {
            let mut file = scratch_file()?;
            file.write_all(&text).and_then(|()| file.rewind()).map(|()| file)
        };
        match (!text.is_empty()).then(saved) {
            Some(Ok(file)) => self.stages.push_front(Stage::Print(file)),
            Some(Err(error)) => self.say(&notice::error(format_args!("cannot print for the task prolog: {error}"))),
            None => {}
        }
    }
}

fn errno(error: io::Error) -> Errno {
    Errno::try_from(error).unwrap_or(Errno::EIO)
}

fn scratch_file() -> Result<File, Errno> {
    memfd_create(c"slalom", MFdFlags::MFD_CLOEXEC).map(File::from)
}

/// What `login` itself sets.
fn plain_login(assignment: &Assignment) -> Environment {
    let (account, mut environment) = (&assignment.account, Environment::default());
    ["USER", "LOGNAME"].into_iter().for_each(|name| environment.set(name, assignment.launch.job.owner.user.as_str()));
    environment.set("HOME", &account.home[..]);
    environment.set("SHELL", &account.shell[..]);
    environment.set("PATH", PLAIN_PATH);
    environment
}

/// Carries out `export` and `unset` lines, and gives the text of the `print` lines.
fn apply_prolog(printed: &[u8], environment: &mut Environment) -> Vec<u8> {
    let mut text = Vec::new();
    for line in printed.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_start) {
        if let Some(words) = line.strip_prefix(b"print ") {
            text.extend([words, b"\n"].concat());
        } else if let Some(name) = line.strip_prefix(b"unset ") {
            environment.unset(name.trim_ascii());
        } else if let Some(entry) = line.strip_prefix(b"export ") {
            Environment::parse([entry]).iter().for_each(|(name, value)| environment.set(name.trim_ascii(), value));
        }
    }
    text
}

/// A bare name is looked for along `paths`, and last in the working directory.
fn find_program(name: &Bytes, paths: [&[u8]; 2]) -> Result<Bytes, Errno> {
    if name.contains(&b'/') {
        return Ok(name.clone());
    }
    let folders =
        paths.into_iter().flat_map(|path| path.split(|byte| *byte == b':')).filter(|folder| !folder.is_empty());
    let mut failure = Errno::ENOENT;
    for candidate in folders.chain([&b"."[..]]).map(|folder| Bytes([folder, b"/", name].concat())) {
        let path: &Path = candidate.as_path();
        if path.is_file() {
            match eaccess(path, AccessFlags::X_OK) {
                Ok(()) => return Ok(candidate),
                Err(error) => failure = error,
            }
        }
    }
    Err(failure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prolog_exports_unsets_and_prints() {
        let mut environment = Environment::parse([&b"OLD=1"[..]]);
        let text = apply_prolog(b"export A=b=c d\n  unset OLD \nprint  two\nother\nprint last", &mut environment);
        assert_eq!(text, b" two\nlast\n");
        assert_eq!(environment, Environment::parse([&b"A=b=c d"[..]]));
    }

    #[test]
    fn a_program_is_found_on_the_callers_path_when_the_task_has_none() {
        assert_eq!(find_program(&"sh".into(), [b"", b"/absent::/bin"]), Ok("/bin/sh".into()));
        assert_eq!(find_program(&"passwd".into(), [b"/etc", b""]), Err(Errno::EACCES));
        assert_eq!(find_program(&"absent".into(), [b"/bin", b""]), Err(Errno::ENOENT));
    }
}
