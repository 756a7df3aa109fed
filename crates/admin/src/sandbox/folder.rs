//! A sandbox's temporary folder, which has its configuration, its state and links to its commands.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use slalom_config::{SANDBOX_PREFIX, SandboxFiles, Site};
use tempfile::TempDir;

use crate::catalog;

/// Creates an empty folder that only this user can enter.
pub fn create() -> anyhow::Result<TempDir> {
    let parent = surrounding_sandbox_folder().unwrap_or_else(system_temporary_folder);
    let parent = std::path::absolute(parent)?;
    let created = tempfile::Builder::new()
        .prefix(SANDBOX_PREFIX)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(&parent);
    created.map_err(|error| {
        let parent = parent.display();
        let cause = error.kind();
        anyhow::anyhow!("no folder can be made in {parent} (TMPDIR): {cause}")
    })
}

/// A sandbox within a sandbox has its folder inside the outer one's. The outer one may have to
/// kill it, and then removes both folders.
fn surrounding_sandbox_folder() -> Option<PathBuf> {
    let site = Site::of_surrounding_sandbox()?;
    let folder = site.sandbox()?;
    folder.exists().then(|| folder.to_owned())
}

/// TMPDIR, or /tmp if that is unusable: a folder on PATH cannot have a colon, and `%n` in the path
/// of a spool stands for the node.
fn system_temporary_folder() -> PathBuf {
    let folder = std::env::temp_dir();
    let bytes = folder.as_os_str().as_bytes();
    if bytes.is_empty() || bytes.contains(&b':') || bytes.contains(&b'%') {
        return "/tmp".into();
    }
    folder
}

/// Writes the configuration, and makes `state` and a `bin` with links to `program`.
pub fn fill(folder: &Path, blueprint: &SandboxFiles, program: &Path) -> io::Result<()> {
    for (name, text) in &blueprint.files {
        fs::write(folder.join(name), text)?;
    }
    let bin = folder.join("bin");
    fs::create_dir(&bin)?;
    fs::create_dir(folder.join("state"))?;
    for name in catalog::program_names() {
        symlink(program, bin.join(name))?;
    }
    Ok(())
}
