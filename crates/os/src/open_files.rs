//! The files that other processes have open, as /proc shows them.
//!
//! A file that was deleted lives on while a process has it open. So a daemon's lock, or a step's
//! record, can be found again after a cleaner or an `rm -r` has removed it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::Pid;

use crate::processes::numbered_entries;

/// What the kernel adds to the path of a file that no longer has a name.
const DELETED_SUFFIX: &[u8] = b" (deleted)";

pub struct OpenFile {
    pub holder: Pid,
    descriptor: String,
    /// Where the file is, or last was.
    pub path: PathBuf,
    pub is_deleted: bool,
}

impl OpenFile {
    /// A path by which the file can be opened while its holder keeps it open.
    pub fn path_in_proc(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", self.holder, self.descriptor).into()
    }

    /// Whether its holder has a lock on it through this descriptor.
    pub fn is_locked(&self) -> bool {
        let details =
            fs::read_to_string(format!("/proc/{}/fdinfo/{}", self.holder, self.descriptor));
        details.is_ok_and(|details| details.lines().any(|line| line.starts_with("lock:")))
    }
}

/// The files directly in `folder` that the chosen processes have open.
pub fn open_files_in(folder: &Path, is_chosen: impl Fn(Pid) -> bool) -> Vec<OpenFile> {
    let folder = without_links(folder);
    let mut found = Vec::new();
    for holder in numbered_entries("/proc").filter(|pid| is_chosen(*pid)) {
        let Ok(descriptors) = fs::read_dir(format!("/proc/{holder}/fd")) else {
            continue;
        };
        for entry in descriptors.flatten() {
            let Ok(target) = fs::read_link(entry.path()) else {
                continue;
            };
            let target = target.as_os_str().as_bytes();
            let former = target.strip_suffix(DELETED_SUFFIX);
            let path = PathBuf::from(OsStr::from_bytes(former.unwrap_or(target)));
            if path.parent() == Some(&folder) && sees_same_folder(holder, &folder) {
                let descriptor = entry.file_name().to_string_lossy().into_owned();
                found.push(OpenFile {
                    holder,
                    descriptor,
                    path,
                    is_deleted: former.is_some(),
                });
            }
        }
    }
    found
}

/// As /proc spells it. The end of the path need not exist any more.
fn without_links(path: &Path) -> PathBuf {
    match (fs::canonicalize(path), path.parent(), path.file_name()) {
        (Ok(real), ..) => real,
        (Err(_), Some(parent), Some(name)) => without_links(parent).join(name),
        (Err(_), ..) => path.to_owned(),
    }
}

/// Whether the path means the same to that process as to this one. In a container it may name
/// another cluster's folder.
///
/// Their mount namespaces say nothing: a sandboxed terminal, or a login with a private /tmp, has
/// its own too. A folder that was deleted is judged by what is left above it.
pub fn sees_same_folder(pid: Pid, folder: &Path) -> bool {
    let identity = |pid: Pid, path: &Path| {
        let found = fs::metadata(
            Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").ok()?),
        )
        .ok()?;
        Some((found.dev(), found.ino()))
    };
    for path in without_links(folder).ancestors() {
        match (identity(pid, path), identity(Pid::this(), path)) {
            (None, None) => {}
            (theirs, ours) => return theirs == ours,
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deleted_file_is_found_with_its_content_and_its_lock() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("record");
        fs::write(&path, "kept").unwrap();
        let file = fs::File::open(&path).unwrap();
        let find = || open_files_in(folder.path(), |pid| pid == Pid::this()).remove(0);
        assert!(!find().is_deleted && !find().is_locked());

        file.lock().unwrap();
        fs::remove_file(&path).unwrap();
        let found = find();
        assert!(found.is_deleted && found.is_locked() && found.path.ends_with("record"));
        assert_eq!(fs::read_to_string(found.path_in_proc()).unwrap(), "kept");
    }
}
