//! Puts Slalom's commands within reach of a job that starts from a login environment.
//!
//! Such a job (`--export=NONE`, scrontab) has the PATH of a login, which may lead to another
//! Slurm's commands, or to none. A job that has come from Slurm is served in the same way. The
//! agent keeps links to its own program in the spool, and the supervisor puts that folder first. It
//! holds nothing else, so it hides none of the user's programs.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

/// A PATH is searched for this command alone, which stands for all.
const SAMPLE_COMMAND: &str = "srun";

pub fn folder_in(spool: &Path) -> PathBuf {
    spool.join("bin")
}

/// The links that an agent keeps.
pub struct CommandLinks {
    folder: PathBuf,
    /// As it was at the agent's start. After an upgrade the kernel calls the running program
    /// deleted.
    program: PathBuf,
    names: Vec<&'static str>,
}

impl CommandLinks {
    pub fn new(spool: &Path, names: Vec<&'static str>) -> io::Result<Self> {
        Ok(Self {
            folder: folder_in(spool),
            program: std::env::current_exe()?,
            names,
        })
    }

    /// Makes the links that are missing, or that lead to another copy of the program.
    pub fn make(&self) -> io::Result<()> {
        for name in &self.names {
            let link = self.folder.join(name);
            if fs::read_link(&link).is_ok_and(|target| target == self.program) {
                continue;
            }
            fs::create_dir_all(&self.folder)?;
            fs::set_permissions(&self.folder, Permissions::from_mode(0o755))?;
            // Running jobs use the link, so it is replaced in one step.
            let draft = self.folder.join(".new");
            let _ = fs::remove_file(&draft);
            symlink(&self.program, &draft)?;
            fs::rename(&draft, &link)?;
        }
        Ok(())
    }
}

/// `path` with `folder` in front, unless it leads to the same commands already. A script that comes
/// before those is a site's wrapper for them, and stays in front.
pub fn put_on_path(folder: &Path, path: &[u8]) -> Vec<u8> {
    let our_program = fs::canonicalize(folder.join(SAMPLE_COMMAND)).ok();
    let folders = std::env::split_paths(OsStr::from_bytes(path));
    let mut found = folders.filter_map(|folder| fs::canonicalize(folder.join(SAMPLE_COMMAND)).ok());
    if our_program.is_none() || found.find(|program| !is_script(program)) == our_program {
        return path.to_vec();
    }
    [folder.as_os_str().as_bytes(), path].join(&b':')
}

fn is_script(program: &Path) -> bool {
    let mut start = [0; 2];
    program.is_file()
        && File::open(program)
            .and_then(|mut file| file.read_exact(&mut start))
            .is_ok()
        && start == *b"#!"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_links_come_first_unless_the_path_leads_to_the_same_program_or_its_wrapper() {
        let root = tempfile::tempdir().unwrap();
        let folder = |name: &str| root.path().join(name);
        for spool in ["spool", "installed"] {
            CommandLinks::new(&folder(spool), vec!["srun"])
                .unwrap()
                .make()
                .unwrap();
        }
        for (name, text) in [("slurm", "\x7fELF"), ("wrapper", "#!/bin/sh\n")] {
            fs::create_dir(folder(name)).unwrap();
            fs::write(folder(name).join("srun"), text).unwrap();
        }
        let is_extended = |names: &[&str]| {
            let path = std::env::join_paths(names.iter().map(|name| folder(name))).unwrap();
            put_on_path(&folder("spool/bin"), path.as_bytes())
                .starts_with(folder("spool/bin").as_os_str().as_bytes())
        };
        assert!(
            is_extended(&["absent"])
                && is_extended(&["slurm", "installed/bin"])
                && is_extended(&["wrapper"])
        );
        assert!(
            !is_extended(&["installed/bin", "slurm"])
                && !is_extended(&["wrapper", "installed/bin"])
        );
    }
}
