//! Starts the process of one of a task's stages.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::Resource;
use nix::unistd::Pid;
use slalom_model::Bytes;

use super::environment::{LOGIN_MARK, plain_login};
use super::{Stage, Task};
use crate::assignment::Assignment;
use crate::kernel::spawn::{Command, Spawner};
use crate::supervisor::confinement::spawn_in;
use crate::supervisor::identity::Identity;
use crate::supervisor::mpi::PMI_DESCRIPTOR;

/// For a task's prolog or epilog, unless slurm.conf sets a limit.
const HOOK_TIMEOUT_SECONDS: u32 = 600;

/// What starting any of a step's processes takes.
pub struct Launcher<'a> {
    pub spawner: &'a mut Spawner,
    pub assignment: &'a Assignment,
    pub identity: &'a Identity,
    pub limits: &'a [(Resource, u64)],
    pub niceness: Option<i32>,
    pub search_path: &'a [u8],
}

impl Task {
    /// Gives the process, the file that catches its output, and how long it may take.
    pub(super) fn start(
        &self,
        stage: &Stage,
        launcher: &mut Launcher,
    ) -> Result<(Pid, Option<File>, Option<Duration>), Errno> {
        let [input, output, error] = self
            .stdio
            .as_ref()
            .ok_or(Errno::EBADF)?
            .each_ref()
            .map(|file| file.as_fd());
        let (environment, assignment) = (&self.environment, launcher.assignment);
        let null_device = || {
            File::options()
                .read(true)
                .write(true)
                .open("/dev/null")
                .map_err(errno)
        };
        let paths = [
            environment.get("PATH").unwrap_or_default(),
            launcher.search_path,
        ];
        let pmi = self
            .pmi
            .as_ref()
            .filter(|_| matches!(stage, Stage::Program { .. }));
        let mut run =
            |program: &[u8], arguments: &[Bytes], environment, descriptors: &[_], on_terminal| {
                let (limits, niceness, owner) =
                    (launcher.limits, launcher.niceness, launcher.identity.owner);
                spawn_in(self.cgroup.as_ref(), launcher.identity, |cgroup| {
                    launcher.spawner.spawn(&Command {
                        program,
                        arguments,
                        environment,
                        descriptors,
                        extra: pmi.map(|pmi| (pmi.as_fd(), PMI_DESCRIPTOR)),
                        on_terminal,
                        starts_stopped: self.starts_stopped
                            && matches!(stage, Stage::Program { .. }),
                        limits,
                        niceness,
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
        let limit = |seconds: Option<u32>| {
            Some(Duration::from_secs(
                seconds.unwrap_or(HOOK_TIMEOUT_SECONDS).into(),
            ))
        };
        let (null, captured, login, own);
        Ok(match stage {
            Stage::NodeHook { path, deadline } => {
                let pid = run(
                    path,
                    std::slice::from_ref(path),
                    environment,
                    &[input, output, error],
                    false,
                )?;
                (
                    pid,
                    None,
                    deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())),
                )
            }
            Stage::Program {
                words, on_terminal, ..
            } => {
                let start = |found: &Bytes| {
                    run(
                        found,
                        words,
                        environment,
                        &[input, output, error],
                        *on_terminal,
                    )
                };
                (start_found(&words[0], paths, start)?, None, None)
            }
            Stage::Login => {
                (null, captured, login) =
                    (null_device()?, scratch_file()?, plain_login(assignment));
                let shell = &assignment.account.shell;
                let name = format!(
                    "-{}",
                    shell
                        .as_path()
                        .file_name()
                        .unwrap_or_default()
                        .to_string_lossy()
                );
                let script = format!("/usr/bin/printf '\\0{LOGIN_MARK}\\0'; /usr/bin/env -0");
                let descriptors = [null.as_fd(), captured.as_fd(), null.as_fd()];
                let pid = run(
                    shell,
                    &[name.into(), "-c".into(), script.into()],
                    &login,
                    &descriptors,
                    false,
                )?;
                (
                    pid,
                    Some(captured),
                    Some(Duration::from_secs(
                        assignment.node.login_timeout_seconds.max(1).into(),
                    )),
                )
            }
            Stage::TaskProlog(path) => {
                (null, captured, own) =
                    (null_device()?, scratch_file()?, in_context("prolog_task"));
                let descriptors = [null.as_fd(), captured.as_fd(), error];
                let pid = start_found(path, paths, |found| {
                    run(found, std::slice::from_ref(path), &own, &descriptors, false)
                })?;
                (
                    pid,
                    Some(captured),
                    limit(assignment.node.prolog_timeout_seconds),
                )
            }
            Stage::Print(text) => (
                run(
                    b"/bin/cat",
                    &["cat".into()],
                    environment,
                    &[text.as_fd(), output, error],
                    false,
                )?,
                None,
                None,
            ),
            Stage::TaskEpilog(path) => {
                (null, own) = (null_device()?, in_context("epilog_task"));
                let descriptors = [null.as_fd(), output, error];
                let pid = start_found(path, paths, |found| {
                    run(found, std::slice::from_ref(path), &own, &descriptors, false)
                })?;
                (pid, None, limit(assignment.node.epilog_timeout_seconds))
            }
        })
    }
}

fn errno(error: io::Error) -> Errno {
    Errno::try_from(error).unwrap_or(Errno::EIO)
}

pub(super) fn scratch_file() -> Result<File, Errno> {
    memfd_create(c"slalom", MFdFlags::MFD_CLOEXEC).map(File::from)
}

/// Calls `start` with the program that `name` stands for. A bare name is looked for along `paths`, and last in the
/// working directory.
///
/// As in a shell, a file that may not be run is passed over. Only trying tells: an ACL, a mount option or a file server
/// may allow or forbid what the mode bits do not.
fn start_found<T>(
    name: &Bytes,
    paths: [&[u8]; 2],
    mut start: impl FnMut(&Bytes) -> Result<T, Errno>,
) -> Result<T, Errno> {
    if name.contains(&b'/') {
        return start(name);
    }
    let folders = paths
        .into_iter()
        .flat_map(|path| path.split(|byte| *byte == b':'))
        .filter(|folder| !folder.is_empty());
    let mut failure = Errno::ENOENT;
    for folder in folders.chain([&b"."[..]]) {
        let candidate = Bytes([folder, b"/", name].concat());
        if !candidate.as_path().is_file() {
            continue;
        }
        match start(&candidate) {
            Err(Errno::EACCES) => failure = Errno::EACCES,
            started => return started,
        }
    }
    Err(failure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_found_on_the_callers_path_when_the_task_has_none() {
        let find = |name: &str, paths| start_found(&name.into(), paths, |path| Ok(path.clone()));
        assert_eq!(find("sh", [b"", b"/absent::/bin"]), Ok("/bin/sh".into()));
        assert_eq!(find("absent", [b"/bin", b""]), Err(Errno::ENOENT));
    }
}
