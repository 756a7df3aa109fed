//! The task that receives a copy on one node.
//!
//! It writes its standard input to a hidden file beside the destination, and gives that file its
//! real name only when it is complete. So a failed copy leaves nothing behind.

use std::ffi::OsString;
use std::fs::{self, File, FileTimes, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::sys::signal::{SigSet, Signal};
use slalom_console::Failure;
use slalom_protocol::step::CopyDestination;

/// The task's program: on a node, that is the supervisor's own binary, wherever it is installed.
/// When Slalom is started by this name, it runs [`receive`].
pub const RECEIVER: &str = "/proc/self/exe";

/// What the receiver must know about the file that it gets.
pub struct Delivery {
    pub size_bytes: u64,
    pub mode: u32,
    /// The times to set, for `--preserve`.
    pub accessed_and_modified: Option<(SystemTime, SystemTime)>,
    pub force: bool,
    /// Whether the node's name is appended to the destination.
    pub ends_with_node: bool,
}

/// The arguments are a [`Delivery`] in JSON, the destination, and perhaps a library's name. With
/// that name, the file is a library of the program at the destination.
pub fn receive(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let wrong_version = || Failure::error("this sbcast is from another version of Slalom");
    let [delivery, destination, library @ ..] = &arguments[..] else {
        return Err(wrong_version());
    };
    let delivery =
        Delivery::from_argument(delivery.as_encoded_bytes()).ok_or_else(wrong_version)?;
    let node = std::env::var("SLURMD_NODENAME").unwrap_or_default();
    let mut destination = destination.clone();
    if delivery.ends_with_node {
        destination.push(&node);
    }
    let mut destination = PathBuf::from(destination);
    let mut result = Ok(());
    if let [name] = library {
        let folder = CopyDestination::libraries_of(&destination);
        result = make_own_folder(&folder);
        destination = folder.join(name);
    }

    let suffix = u64::from_be_bytes(slalom_protocol::random());
    let partial = destination.with_file_name(format!(".sbcast-{suffix:x}"));
    remove_on_signal(partial.clone());
    let result = result.and_then(|()| delivery.store(&partial, &destination));
    let _ = fs::remove_file(partial);
    let Err(error) = result else {
        return Ok(0);
    };
    // As in Slurm, the status is the error's number.
    let status = error
        .raw_os_error()
        .and_then(|number| u8::try_from(number).ok());
    let mut failure = Failure::error(format_args!("REQUEST_FILE_BCAST({node}): {error}"))
        .hint(format_args!(
            "{node}: cannot write {}",
            destination.display()
        ))
        .status(status.unwrap_or(1));
    if error.kind() == io::ErrorKind::AlreadyExists {
        failure = failure.hint("--force replaces the file");
    }
    Err(failure)
}

/// Whoever can write in the folder chooses the code that the program loads. So it is private, and
/// one that another user has made is refused.
fn make_own_folder(folder: &Path) -> io::Result<()> {
    match fs::DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        result => return result,
    }
    if folder.symlink_metadata()?.uid() != nix::unistd::geteuid().as_raw() {
        return Err(io::Error::from_raw_os_error(libc::EACCES));
    }
    Ok(())
}

/// If the task is told to end, it removes the file and exits.
fn remove_on_signal(path: PathBuf) {
    let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    let _ = signals.thread_block();
    std::thread::spawn(move || {
        if signals.wait().is_ok() {
            let _ = fs::remove_file(path);
        }
        std::process::exit(1);
    });
}

impl Delivery {
    pub fn to_argument(&self) -> serde_json::Result<String> {
        serde_json::to_string(&(
            self.size_bytes,
            self.mode,
            self.accessed_and_modified,
            self.force,
            self.ends_with_node,
        ))
    }

    fn from_argument(text: &[u8]) -> Option<Self> {
        let (size_bytes, mode, accessed_and_modified, force, ends_with_node) =
            serde_json::from_slice(text).ok()?;
        Some(Self {
            size_bytes,
            mode,
            accessed_and_modified,
            force,
            ends_with_node,
        })
    }

    fn store(&self, partial: &Path, destination: &Path) -> io::Result<()> {
        if !self.force && destination.symlink_metadata().is_ok() {
            return Err(io::Error::from_raw_os_error(libc::EEXIST));
        }
        if destination.is_dir() {
            return Err(io::Error::from_raw_os_error(libc::EISDIR));
        }
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(partial)?;
        let received = io::copy(&mut io::stdin().lock(), &mut file)?;
        if received != self.size_bytes {
            let cause = format!("{received} bytes came in place of {}", self.size_bytes);
            return Err(io::Error::other(cause));
        }
        file.set_permissions(Permissions::from_mode(self.mode))?;
        if let Some((accessed, modified)) = self.accessed_and_modified {
            let times = FileTimes::new()
                .set_accessed(accessed)
                .set_modified(modified);
            file.set_times(times)?;
        }
        // A network file system may report a full disk only now.
        file.sync_data()?;
        // A program cannot be run while it is open for writing.
        drop(file);
        if self.force {
            fs::rename(partial, destination)
        } else {
            // Unlike a rename, this fails if the destination has appeared meanwhile.
            fs::hard_link(partial, destination)
        }
    }
}
