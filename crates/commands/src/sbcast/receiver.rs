//! A broadcast's task on one node: it writes its input under a hidden name, and names it once all is there.

use std::ffi::OsString;
use std::fs::{self, File, FileTimes, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::sys::signal::{SigSet, Signal};
use slalom_console::Failure;
use slalom_protocol::step::CopyPlace;

/// On a node this is the supervisor's own program, wherever that is installed. Called so, Slalom runs [`receive`].
pub const RECEIVER: &str = "/proc/self/exe";

/// The first argument, in JSON. The second is the destination, and a third names a library of the program there.
pub struct Delivery {
    pub size_bytes: u64,
    pub mode: u32,
    pub accessed_and_modified: Option<(SystemTime, SystemTime)>,
    pub force: bool,
    pub ends_with_node: bool,
}

pub fn receive(arguments: Vec<OsString>) -> Result<u8, Failure> {
    let misunderstood = || Failure::error("this sbcast is from another version of Slalom");
    let [delivery, destination, library @ ..] = &arguments[..] else {
        return Err(misunderstood());
    };
    let delivery =
        Delivery::from_argument(delivery.as_encoded_bytes()).ok_or_else(misunderstood)?;
    let (node, mut destination) = (
        std::env::var("SLURMD_NODENAME").unwrap_or_default(),
        destination.clone(),
    );
    if delivery.ends_with_node {
        destination.push(&node);
    }
    let mut destination = PathBuf::from(destination);
    if let [name] = library {
        let folder = CopyPlace::libraries_of(&destination);
        // If it cannot be made, storing the file says why.
        let _ = fs::create_dir(&folder);
        destination = folder.join(name);
    }
    let partial = destination.with_file_name(format!(
        ".sbcast-{:x}",
        u64::from_be_bytes(slalom_protocol::random())
    ));
    let (endings, doomed) = (
        SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]),
        partial.clone(),
    );
    let _ = endings.thread_block();
    std::thread::spawn(move || {
        let _ = endings.wait().map(|_| fs::remove_file(doomed));
        std::process::exit(1);
    });
    let stored = delivery.store(&partial, &destination);
    let _ = fs::remove_file(partial);
    stored.map(|()| 0).map_err(|error| {
        let failure = Failure::error(format_args!(
            "{node}: cannot write {}: {error}",
            destination.display()
        ));
        if error.kind() == io::ErrorKind::AlreadyExists {
            failure.hint("--force replaces the file")
        } else {
            failure
        }
    })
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
        if destination.is_dir() {
            return Err(io::Error::from_raw_os_error(libc::EISDIR));
        }
        if !self.force && destination.symlink_metadata().is_ok() {
            return Err(io::Error::from_raw_os_error(libc::EEXIST));
        }
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(partial)?;
        let arrived = io::copy(&mut io::stdin().lock(), &mut file)?;
        if arrived != self.size_bytes {
            return Err(io::Error::other(format!(
                "{arrived} bytes came in place of {}",
                self.size_bytes
            )));
        }
        file.set_permissions(Permissions::from_mode(self.mode))?;
        if let Some((accessed, modified)) = self.accessed_and_modified {
            file.set_times(
                FileTimes::new()
                    .set_accessed(accessed)
                    .set_modified(modified),
            )?;
        }
        // A network file system may report a full disk only now.
        file.sync_data()?;
        // A program cannot be run while it is open for writing.
        drop(file);
        if self.force {
            fs::rename(partial, destination)
        } else {
            fs::hard_link(partial, destination)
        }
    }
}
