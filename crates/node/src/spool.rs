//! The node's folder on disk, from which a new agent knows each step as running, ended, lost or
//! never started.
//!
//! ```text
//! agent.lock                       held by the agent that uses this spool
//! steps/JOB.ATTEMPT.STEP           a step's record
//! steps/JOB.ATTEMPT.STEP.socket    where its supervisor waits for a new agent
//! steps/JOB.ATTEMPT.STEP.output    what a failed Prolog or Epilog printed
//! steps/incarnation                see `Incarnation`
//! scripts/                         the scripts of running batch jobs
//! ```
//!
//! The agent creates and locks a step's record, and passes the descriptor on, so the lock is held
//! without a gap until the supervisor is done. The supervisor writes its pid before it starts
//! anything, which also reserves the room for the step's end. Once the lock is free the content is
//! final. Nothing is synced: what a crash of the host loses is covered by a new incarnation.
//!
//! If the spool is deleted, the supervisors that still run keep their records open, and the agent
//! reads them through /proc.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nix::unistd::{Pid, Uid, User, geteuid};
use slalom_daemon::lock;
use slalom_model::{Attempt, Hook, StepEnd, StepId, StepKey};
use slalom_os::open_files::open_files_in;
use slalom_protocol::frame;
use slalom_transport::local;

use crate::supervisor::is_supervisor;

/// A record starts with its supervisor's pid, as a frame padded to this size. The step's end
/// follows as another frame.
const PID_BYTES: usize = 16;

#[derive(Clone)]
pub struct Spool {
    folder: PathBuf,
    /// The records that were found deleted, held open so that they outlast their supervisors.
    deleted_records: Arc<Mutex<BTreeMap<StepKey, File>>>,
}

/// A random token that changes whenever the records may have been lost. By it the controller knows
/// whether a step that the agent does not report was never received, or was lost.
pub struct Incarnation {
    pub token: String,
    /// The host has booted, or the spool was lost, since an agent last ran.
    pub is_new: bool,
}

/// What a step's record says of it.
#[derive(Debug, PartialEq, Eq)]
pub enum RecordState {
    /// The record is locked, but no supervisor has written its pid yet.
    Starting,
    Running(Pid),
    /// The record is unlocked and has no pid, so nothing ran and the step may be launched again.
    NeverStarted,
    Ended(Box<StepEnd>),
    /// Its supervisor, which had this pid, died.
    Lost(Pid),
}

/// A step's record, locked.
pub struct Record(pub File);

impl Record {
    /// Writes this process's pid. A supervisor does so before it starts anything.
    pub fn mark_started(&self) -> io::Result<()> {
        let mut pid = frame::encode(&Pid::this().as_raw());
        pid.resize(PID_BYTES, 0);
        self.0.write_all_at(&pid, 0)
    }

    pub fn write_end(&self, end: &StepEnd) -> io::Result<()> {
        self.0.write_all_at(&frame::encode(end), PID_BYTES as u64)
    }
}

fn record_name(step: StepKey) -> String {
    format!("{}.{}.{}", step.attempt.job, step.attempt.number, step.step)
}

fn socket_name(step: StepKey) -> String {
    format!("{}.socket", record_name(step))
}

/// The reverse of [`record_name`]. `None` for any other file's name.
fn step_named(name: &str) -> Option<StepKey> {
    let [job, number, step] = name.split('.').collect::<Vec<_>>()[..] else {
        return None;
    };
    let hook = Hook::ALL
        .into_iter()
        .find(|hook| hook.to_string() == step)
        .map(StepId::Hook);
    let broadcast = step
        .strip_prefix("sbcast")
        .and_then(|number| number.parse().ok())
        .map(StepId::Broadcast);
    Some(StepKey {
        attempt: Attempt {
            job: job.parse().ok()?,
            number: number.parse().ok()?,
        },
        step: hook.or(broadcast).or(step.parse().ok())?,
    })
}

/// Whether any supervisor of that spool is at work.
pub fn has_running_steps(folder: &Path) -> bool {
    let spool = Spool::at(folder);
    let steps = spool.recorded_steps().unwrap_or_default();
    steps
        .into_iter()
        .any(|step| matches!(spool.supervisor_of(step), Ok(Some(_))))
}

impl Spool {
    pub fn at(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            deleted_records: Arc::default(),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn steps(&self) -> PathBuf {
        self.folder.join("steps")
    }

    /// A path by which the record can be opened, even if it has been deleted.
    fn record(&self, step: StepKey) -> PathBuf {
        match lock(&self.deleted_records).get(&step) {
            Some(record) => format!("/proc/self/fd/{}", record.as_raw_fd()).into(),
            None => self.steps().join(record_name(step)),
        }
    }

    pub fn script(&self, step: StepKey) -> PathBuf {
        self.folder.join(format!(
            "scripts/job{}.{}.slurm_script",
            step.attempt.job, step.attempt.number
        ))
    }

    /// Makes what is missing, with fixed modes: owners must be able to reach their scripts,
    /// whatever the agent's umask.
    pub fn make_folders(&self) -> io::Result<()> {
        let missing: Vec<&Path> = self
            .folder
            .ancestors()
            .take_while(|folder| !folder.exists())
            .collect();
        let steps = self.steps();
        let scripts = self.folder.join("scripts");
        let wanted = missing.into_iter().rev().map(|folder| (folder, 0o755));
        for (folder, mode) in wanted.chain([(&*steps, 0o700), (&*scripts, 0o711)]) {
            DirBuilder::new()
                .recursive(true)
                .mode(mode)
                .create(folder)?;
            fs::set_permissions(folder, Permissions::from_mode(mode))?;
        }
        Ok(())
    }

    /// Fails if an untrusted user owns the folder, or anyone can write to it. They could put links
    /// there for root to follow. SlurmUser is trusted as root is.
    pub fn check_private(&self, slurm_user: &str) -> io::Result<()> {
        let is_slurm_user =
            |uid| matches!(User::from_name(slurm_user), Ok(Some(user)) if user.uid == uid);
        let is_trusted = |uid: Uid| uid.is_root() || uid == geteuid() || is_slurm_user(uid);
        let is_open = |found: &fs::Metadata| {
            let is_world_writable = found.is_dir() && found.mode() & libc::S_IWOTH != 0;
            is_world_writable || !is_trusted(found.uid().into())
        };
        if ![self.folder.symlink_metadata(), self.folder.metadata()]
            .iter()
            .flatten()
            .any(is_open)
        {
            return Ok(());
        }
        let advice = "look at what is in it, then give it to SlurmdUser with mode 755";
        Err(io::Error::other(format!(
            "another user can write to the spool {}; {advice}",
            self.folder.display()
        )))
    }

    /// Makes the spool this agent's for as long as the file is open. `WouldBlock` means that it is
    /// another's.
    pub fn claim(&self) -> io::Result<File> {
        self.make_folders()?;
        let lock = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(self.folder.join("agent.lock"))?;
        lock.try_lock()?;
        Ok(lock)
    }

    /// Reads the incarnation, or makes a new one if there is none for this boot. It is kept among
    /// the records, so that whatever loses them loses it too.
    pub fn incarnation(&self, boot_id: &str) -> Incarnation {
        let path = self.steps().join("incarnation");
        let kept = fs::read_to_string(&path).unwrap_or_default();
        if let Some((boot, token)) = kept
            .strip_suffix('\n')
            .and_then(|line| line.split_once(' '))
            && boot == boot_id
        {
            return Incarnation {
                token: token.to_owned(),
                is_new: false,
            };
        }
        let token = hex::encode(slalom_protocol::random::<8>());
        // If it cannot be saved the next agent makes another, which errs on the safe side.
        let _ = fs::write(&path, format!("{boot_id} {token}\n"));
        Incarnation {
            token,
            is_new: true,
        }
    }

    pub fn check_writable(&self) -> io::Result<()> {
        self.make_folders()?;
        let probe = self.steps().join("probe");
        fs::write(&probe, [0; PID_BYTES]).and(fs::remove_file(&probe))
    }

    /// Creates and locks the step's record. It fails if there is one already.
    pub fn create_record(&self, step: StepKey) -> io::Result<Record> {
        let create = || {
            File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(self.record(step))
        };
        let file = match create() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.make_folders().and_then(|()| create())?
            }
            created => created?,
        };
        file.try_lock()?;
        Ok(Record(file))
    }

    /// The steps that have a record, in order, including deleted records that a supervisor still
    /// has open.
    pub fn recorded_steps(&self) -> io::Result<Vec<StepKey>> {
        self.find_deleted_records();
        let mut steps: Vec<StepKey> = lock(&self.deleted_records).keys().copied().collect();
        match fs::read_dir(self.steps()) {
            Ok(entries) => steps.extend(
                entries
                    .flatten()
                    .filter_map(|entry| step_named(entry.file_name().to_str()?)),
            ),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        steps.sort_unstable();
        steps.dedup();
        Ok(steps)
    }

    fn find_deleted_records(&self) {
        for found in open_files_in(&self.steps(), is_supervisor) {
            let step = found
                .path
                .file_name()
                .and_then(|name| step_named(name.to_str()?));
            if found.is_deleted
                && let Some(step) = step
                && let Ok(record) = File::open(found.path_in_proc())
                // The supervisor may have closed it meanwhile, and used the descriptor for another
                // file.
                && record.metadata().is_ok_and(|file| file.is_file() && file.nlink() == 0)
            {
                lock(&self.deleted_records).entry(step).or_insert(record);
            }
        }
    }

    pub fn record_state(&self, step: StepKey) -> io::Result<RecordState> {
        let mut file = File::open(self.record(step))?;
        let is_locked = match file.try_lock_shared() {
            Ok(()) => false,
            Err(TryLockError::WouldBlock) => true,
            Err(TryLockError::Error(error)) => return Err(error),
        };
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let pid = frame::read(&mut &bytes[..], PID_BYTES as u32)
            .ok()
            .filter(|pid| *pid > 1)
            .map(Pid::from_raw);
        let end = frame::read(
            &mut bytes.get(PID_BYTES..).unwrap_or_default(),
            frame::NO_LIMIT,
        )
        .ok();
        Ok(match (pid, end) {
            (None, _) if is_locked => RecordState::Starting,
            (None, _) => RecordState::NeverStarted,
            (Some(pid), _) if is_locked => RecordState::Running(pid),
            (Some(_), Some(end)) => RecordState::Ended(end),
            (Some(pid), None) => RecordState::Lost(pid),
        })
    }

    /// The pid of the step's supervisor, if it is running.
    ///
    /// Unlike [`Self::record_state`] it never locks an empty record, which the agent may be about
    /// to lock.
    pub fn supervisor_of(&self, step: StepKey) -> io::Result<Option<Pid>> {
        let state = fs::metadata(self.record(step)).and_then(|record| match record.len() {
            0 => Ok(RecordState::Starting),
            _ => self.record_state(step),
        });
        match state {
            Ok(RecordState::Running(supervisor)) => Ok(Some(supervisor)),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(None),
        }
    }

    /// Deletes the step's record.
    pub fn forget(&self, step: StepKey) {
        lock(&self.deleted_records).remove(&step);
        let _ = fs::remove_file(self.record(step));
        if let StepId::Hook(_) = step.step {
            let _ = fs::remove_file(self.hook_output_file(step));
        }
    }

    fn hook_output_file(&self, step: StepKey) -> PathBuf {
        self.steps().join(format!("{}.output", record_name(step)))
    }

    /// Keeps what a failed hook printed. Its supervisor has no log, so the agent logs it.
    pub fn save_hook_output(&self, step: StepKey, output: &str) {
        let _ = fs::write(self.hook_output_file(step), output);
    }

    pub fn hook_output(&self, step: StepKey) -> String {
        fs::read_to_string(self.hook_output_file(step)).unwrap_or_default()
    }

    /// A supervisor listens only once its agent has gone, so an ordinary step costs no socket file.
    pub fn listen(&self, step: StepKey) -> io::Result<UnixListener> {
        local::listen_in(&self.steps(), &socket_name(step))
    }

    pub fn connect(&self, step: StepKey) -> io::Result<UnixStream> {
        local::connect_in(&self.steps(), &socket_name(step))
    }

    pub fn has_socket(&self, step: StepKey) -> bool {
        self.steps().join(socket_name(step)).exists()
    }

    pub fn remove_socket(&self, step: StepKey) {
        let _ = fs::remove_file(self.steps().join(socket_name(step)));
    }
}

#[cfg(test)]
mod tests {
    use slalom_model::{ExitStatus, JobId};

    use super::*;

    const STEP: StepKey = StepKey {
        attempt: Attempt {
            job: JobId(12),
            number: 1,
        },
        step: StepId::Numbered(3),
    };

    /// The state once the lock is free. A process that another test is starting holds our
    /// descriptors for a moment.
    fn once_free(spool: &Spool) -> RecordState {
        loop {
            match spool.record_state(STEP).unwrap() {
                RecordState::Starting | RecordState::Running(_) => {}
                state => return state,
            }
        }
    }

    #[test]
    fn a_record_tells_the_state_of_its_step_wherever_its_supervisor_stopped() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool::at(folder.path());
        let _lock = spool.claim().unwrap();
        let end = crate::end_now(ExitStatus::code(3), None);
        let cases = [
            RecordState::NeverStarted,
            RecordState::Lost(Pid::this()),
            RecordState::Ended(Box::new(end.clone())),
        ];
        for (writes, expected) in cases.into_iter().enumerate() {
            let record = spool.create_record(STEP).unwrap();
            assert_eq!(spool.record_state(STEP).unwrap(), RecordState::Starting);
            if writes > 0 {
                record.mark_started().unwrap();
                assert_eq!(
                    spool.record_state(STEP).unwrap(),
                    RecordState::Running(Pid::this())
                );
            }
            if writes > 1 {
                record.write_end(&end).unwrap();
            }
            drop(record);
            assert_eq!(spool.recorded_steps().unwrap(), [STEP]);
            assert_eq!(once_free(&spool), expected);
            spool.forget(STEP);
        }
    }

    #[test]
    fn the_incarnation_lasts_until_a_reboot_and_a_spool_has_one_agent() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool::at(&folder.path().join("new/spool"));
        let _lock = spool.claim().unwrap();
        assert_eq!(spool.claim().unwrap_err().kind(), io::ErrorKind::WouldBlock);
        let first = spool.incarnation("boot");
        let second = spool.incarnation("boot");
        assert!(first.is_new && !second.is_new && first.token == second.token);
        assert_ne!(spool.incarnation("next").token, first.token);
    }
}
