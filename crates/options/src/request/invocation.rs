//! Where a request comes from: all that it may take from a process besides its options.
//!
//! The code that turns options into a request reads variables, folders, files and limits only
//! through an [`Invocation`]. So a server that builds requests for its callers cannot leak its own
//! into their jobs.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::{Mode, umask};
use slalom_console::input;
use slalom_model::Bytes;

const USUAL_UMASK: u32 = 0o022;

pub enum Invocation {
    /// A command that the job's owner runs.
    ThisProcess,
    /// A caller of slurmrestd, who has a folder but no variables, files or limits here.
    Remote { folder: PathBuf },
}

impl Invocation {
    pub fn variable(&self, name: &str) -> Option<OsString> {
        match self {
            Self::ThisProcess => std::env::var_os(name),
            Self::Remote { .. } => None,
        }
    }

    pub fn variables(&self) -> Vec<(OsString, OsString)> {
        match self {
            Self::ThisProcess => std::env::vars_os().collect(),
            Self::Remote { .. } => Vec::new(),
        }
    }

    pub fn folder(&self) -> io::Result<PathBuf> {
        match self {
            Self::ThisProcess => std::env::current_dir(),
            Self::Remote { folder } => Ok(folder.clone()),
        }
    }

    /// A full path does not need the folder, which may be gone.
    pub fn absolute(&self, path: &Path) -> io::Result<PathBuf> {
        if path.is_absolute() {
            std::path::absolute(path)
        } else {
            std::path::absolute(self.folder()?.join(path))
        }
    }

    pub fn read_file(&self, path: &Path, limit_bytes: u64) -> io::Result<Vec<u8>> {
        match self {
            Self::ThisProcess => input::read_bounded(path, limit_bytes),
            Self::Remote { .. } => {
                Err(io::Error::other("the server reads no file for its callers"))
            }
        }
    }

    /// It sets the umask for a moment, so call it before any thread may create a file.
    pub fn umask(&self) -> u32 {
        match self {
            Self::ThisProcess => {
                let current = umask(Mode::S_IRWXG | Mode::S_IRWXO);
                umask(current);
                current.bits()
            }
            Self::Remote { .. } => USUAL_UMASK,
        }
    }

    pub fn soft_limit(&self, resource: Resource) -> Option<u64> {
        match self {
            Self::ThisProcess => getrlimit(resource).ok().map(|(soft, _)| soft),
            Self::Remote { .. } => None,
        }
    }

    pub fn niceness(&self) -> i32 {
        match self {
            Self::ThisProcess => slalom_os::limits::own_niceness(),
            Self::Remote { .. } => 0,
        }
    }

    pub fn session_id(&self) -> u32 {
        match self {
            Self::ThisProcess => {
                nix::unistd::getsid(None).map_or(0, |session| session.as_raw().unsigned_abs())
            }
            Self::Remote { .. } => 0,
        }
    }

    /// The whole command line, as accounting shows it.
    pub fn command_line(&self) -> Bytes {
        match self {
            Self::ThisProcess => Bytes(
                std::env::args_os()
                    .map(OsString::into_vec)
                    .collect::<Vec<_>>()
                    .join(&b' '),
            ),
            Self::Remote { .. } => Bytes::default(),
        }
    }
}
